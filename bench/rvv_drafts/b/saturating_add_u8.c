#include <riscv_vector.h>
#include <stdint.h>

// Sixteen bytes at a time, from the SSE2 version.
// @workload bytes=12000 lhs[bytes] rhs[bytes] sum[bytes]
void saturating_add_u8(const uint8_t *lhs, const uint8_t *rhs, uint8_t *sum, unsigned bytes)
{
    unsigned blocks = bytes / 16;
    while (blocks--) {
        vuint8m1_t l = __riscv_vle8_v_u8m1(lhs, 16);
        vuint8m1_t r = __riscv_vle8_v_u8m1(rhs, 16);
        __riscv_vse8_v_u8m1(sum, __riscv_vsaddu_vv_u8m1(l, r, 16), 16);
        lhs += 16;
        rhs += 16;
        sum += 16;
    }
    for (unsigned rest = bytes % 16; rest; rest--) {
        unsigned s = *lhs++ + *rhs++;
        *sum++ = s > 255 ? 255 : s;
    }
}
