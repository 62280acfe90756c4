#include <riscv_vector.h>
#include <stddef.h>
#include <stdint.h>

// The sum of squares of each frame of 16-bit audio, for voice detection.
// @workload frames=12 frame_len=320 pcm[frames*frame_len] energy[frames]
void frame_energy_s16(const int16_t *pcm, int64_t *energy, unsigned frames, unsigned frame_len)
{
    for (unsigned f = 0; f < frames; f++) {
        int64_t total = 0;
        size_t left = frame_len;
        while (left > 0) {
            size_t vl = __riscv_vsetvl_e16m1(left);
            vint16m1_t s = __riscv_vle16_v_i16m1(pcm, vl);
            vint32m2_t squares = __riscv_vwmul_vv_i32m2(s, s, vl);
            vint64m1_t part = __riscv_vwredsum_vs_i32m2_i64m1(squares, __riscv_vmv_v_x_i64m1(0, 1), vl);
            total += __riscv_vmv_x_s_i64m1_i64(part);
            pcm += vl;
            left -= vl;
        }
        energy[f] = total;
    }
}
