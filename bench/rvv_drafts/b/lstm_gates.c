#include <math.h>
#include <riscv_vector.h>
#include <stddef.h>

static float logistic(float z) { return 1.0f / (1.0f + expf(-z)); }

// The elementwise half of an LSTM step. gates holds input, forget, cell and output, one after another.
// @workload hidden=512 gates[4*hidden] cell[hidden] h[hidden]
void lstm_gates(const float *gates, float *cell, float *h, size_t hidden)
{
    const float *gi = gates, *gf = gates + hidden, *gc = gates + 2 * hidden, *go = gates + 3 * hidden;
    for (size_t u = 0; u < hidden; u++) {
        cell[u] = logistic(gf[u]) * cell[u] + logistic(gi[u]) * tanhf(gc[u]);
        h[u] = logistic(go[u]) * tanhf(cell[u]);
    }
}
