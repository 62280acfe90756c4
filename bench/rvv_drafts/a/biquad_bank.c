#include <riscv_vector.h>
#include <stddef.h>

// One biquad for each channel of interleaved audio. c holds b0, b1, b2, a1, a2.
// @workload frames=100 channels=32 in[frames*channels] out[frames*channels] c[5]=uniform(-0.4,0.4) state[2*channels]
void biquad_bank(const float *in, float *out, const float *c, float *state, size_t frames, size_t channels)
{
    for (size_t ch = 0; ch < channels; ch++) {
        float z1 = state[ch], z2 = state[channels + ch];
        for (size_t t = 0; t < frames; t++) {
            float x = in[t * channels + ch];
            float y = c[0] * x + z1;
            z1 = c[1] * x - c[3] * y + z2;
            z2 = c[2] * x - c[4] * y;
            out[t * channels + ch] = y;
        }
        state[ch] = z1;
        state[channels + ch] = z2;
    }
}
