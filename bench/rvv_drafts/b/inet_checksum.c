#include <riscv_vector.h>
#include <stddef.h>
#include <stdint.h>

// The ones' complement checksum of each packet.
// @workload packets=16 words=700 data[packets*words] check[packets]
void inet_checksum(const uint16_t *data, uint16_t *check, size_t packets, size_t words)
{
    for (size_t p = 0; p < packets; p++) {
        uint32_t sum = 0;
        size_t n = words;
        do {
            size_t vl = __riscv_vsetvl_e16m1(n);
            vuint32m1_t folded = __riscv_vwredsumu_vs_u16m1_u32m1(__riscv_vle16_v_u16m1(data, vl), __riscv_vmv_s_x_u32m1(0, 1), vl);
            sum += __riscv_vmv_x_s_u32m1_u32(folded);
            data += vl;
            n -= vl;
        } while (n > 0);
        while (sum >> 16)
            sum = (sum & 0xffff) + (sum >> 16);
        check[p] = (uint16_t)~sum;
    }
}
