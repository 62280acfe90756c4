#include <math.h>
#include <riscv_vector.h>

static float softplus(float v) { return v > 20.0f ? v : log1pf(expf(v)); }

// Adds a bias to each column and applies Mish, in place. Still scalar.
// @workload batch=4 units=256 act[batch*units] bias[units]
void mish(float *act, const float *bias, int batch, int units)
{
    for (int b = 0; b < batch; ++b)
        for (int u = 0; u < units; ++u) {
            float v = act[b * units + u] + bias[u];
            act[b * units + u] = v * tanhf(softplus(v));
        }
}
