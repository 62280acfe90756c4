#include <riscv_vector.h>
#include <stddef.h>
#include <stdint.h>

// Multiplies the colours of each pixel by its alpha.
// @workload width=2048 src[4*width] dst[4*width]
void premultiply_rgba(const uint8_t *src, uint8_t *dst, int width)
{
    for (int x = 0; x < width;) {
        size_t vl = __riscv_vsetvl_e8m1(width - x);
        vuint8m1_t alpha = __riscv_vlse8_v_u8m1(src + 4 * x + 3, 4, vl);
        for (int channel = 0; channel < 3; channel++) {
            vuint8m1_t colour = __riscv_vlse8_v_u8m1(src + 4 * x + channel, 4, vl);
            vuint16m2_t wide = __riscv_vwmulu_vv_u16m2(colour, alpha, vl);
            wide = __riscv_vadd_vx_u16m2(wide, 255, vl);
            __riscv_vsse8_v_u8m1(dst + 4 * x + channel, 4, __riscv_vnsrl_wx_u8m1(wide, 8, vl), vl);
        }
        __riscv_vsse8_v_u8m1(dst + 4 * x + 3, 4, alpha, vl);
        x += vl;
    }
}
