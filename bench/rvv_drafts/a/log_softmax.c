#include <math.h>
#include <riscv_vector.h>

// The maximum and the last pass are in vectors. There is no vector expf.
// @workload batch=6 classes=600 logits[batch*classes] out[batch*classes]
void log_softmax(const float *logits, float *out, size_t batch, size_t classes)
{
    for (size_t b = 0; b < batch; b++) {
        const float *row = &logits[b * classes];
        float *dst = &out[b * classes];
        vfloat32m1_t vmax = __riscv_vfmv_s_f_f32m1(-INFINITY, 1);
        size_t vl;
        for (size_t i = 0; i < classes; i += vl) {
            vl = __riscv_vsetvl_e32m2(classes - i);
            vmax = __riscv_vfredmax_vs_f32m2_f32m1(__riscv_vle32_v_f32m2(row + i, vl), vmax, vl);
        }
        const float m = __riscv_vfmv_f_s_f32m1_f32(vmax);
        double sum = 0.0;
        for (size_t i = 0; i < classes; i++)
            sum += expf(row[i] - m);
        const float shift = m + logf((float)sum);
        for (size_t i = 0; i < classes; i += vl) {
            vl = __riscv_vsetvl_e32m2(classes - i);
            __riscv_vse32_v_f32m2(dst + i, __riscv_vfsub_vf_f32m2(__riscv_vle32_v_f32m2(row + i, vl), shift, vl), vl);
        }
    }
}
