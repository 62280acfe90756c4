#include <riscv_vector.h>
#include <stdint.h>

#define GROUP 32

// Rows of 4-bit weights, two to a byte and with a scale for each group, times a vector of floats.
// @workload rows=16 groups=16 nibbles[rows*groups*16] scales[rows*groups] x[groups*32] out[rows]
void q4_dot(const uint8_t *nibbles, const float *scales, const float *x, float *out, int rows, int groups)
{
    for (int r = 0; r < rows; r++) {
        float acc = 0.0f;
        for (int g = 0; g < groups; g++) {
            const uint8_t *w = nibbles + (r * groups + g) * (GROUP / 2);
            float part = 0.0f;
            for (int j = 0; j < GROUP / 2; j++) {
                part += ((w[j] & 0x0F) - 8) * x[g * GROUP + j];
                part += ((w[j] >> 4) - 8) * x[g * GROUP + j + GROUP / 2];
            }
            acc += part * scales[r * groups + g];
        }
        out[r] = acc;
    }
}
