#include <math.h>
#include <riscv_vector.h>
#include <stddef.h>

// Linear light to sRGB.
// @workload n=3000 linear[n]=uniform(0,1) encoded[n]
void gamma_correct(const float *restrict linear, float *restrict encoded, size_t n)
{
    for (size_t i = 0; i != n; ++i) {
        const float c = linear[i];
        encoded[i] = c <= 0.0031308f ? 12.92f * c : 1.055f * powf(c, 1.0f / 2.4f) - 0.055f;
    }
}
