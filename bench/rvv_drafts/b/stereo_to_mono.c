#include <riscv_vector.h>
#include <stddef.h>
#include <stdint.h>

// Interleaved 16-bit stereo to mono floats in [-1, 1).
// @workload nFrames=4000 pcm[2*nFrames] mono[nFrames]
void stereo_to_mono(const int16_t *pcm, float *mono, size_t nFrames)
{
    for (size_t f = 0; f < nFrames;) {
        size_t vl = __riscv_vsetvl_e32m1(nFrames - f);
        vint16mf2_t vLeft = __riscv_vlse16_v_i16mf2(&pcm[2 * f], 2 * sizeof(int16_t), vl);
        vint16mf2_t vRight = __riscv_vlse16_v_i16mf2(&pcm[2 * f + 1], 2 * sizeof(int16_t), vl);
        vfloat32m1_t vSum = __riscv_vfadd_vv_f32m1(__riscv_vfwcvt_f_x_v_f32m1(vLeft, vl), __riscv_vfwcvt_f_x_v_f32m1(vRight, vl), vl);
        __riscv_vse32_v_f32m1(&mono[f], __riscv_vfdiv_vv_f32m1(vSum, __riscv_vfmv_v_f_f32m1(65536.0f, vl), vl), vl);
        f += vl;
    }
}
