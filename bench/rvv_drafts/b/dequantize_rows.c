#include <riscv_vector.h>
#include <stdint.h>

// Asymmetric 8-bit weights to floats, with a scale and a zero point for each row.
// @workload rows=12 cols=400 q[rows*cols] scale[rows] zero[rows] w[rows*cols]
void dequantize_rows(const uint8_t *q, const float *scale, const uint8_t *zero, float *w, int rows, int cols)
{
    for (int r = 0; r < rows; r++) {
        int c = 0;
        while (c < cols) {
            size_t vl = __riscv_vsetvl_e8mf4(cols - c);
            vuint8mf4_t raw = __riscv_vle8_v_u8mf4(q + r * cols + c, vl);
            vuint16mf2_t half = __riscv_vzext_vf2_u16mf2(raw, vl);
            vint32m1_t full = __riscv_vreinterpret_v_u32m1_i32m1(__riscv_vzext_vf2_u32m1(half, vl));
            full = __riscv_vsub_vv_i32m1(full, __riscv_vmv_v_x_i32m1(zero[r], vl), vl);
            vfloat32m1_t f = __riscv_vfcvt_f_x_v_f32m1(full, vl);
            __riscv_vse32_v_f32m1(w + r * cols + c, __riscv_vfmul_vf_f32m1(f, scale[r], vl), vl);
            c += vl;
        }
    }
}
