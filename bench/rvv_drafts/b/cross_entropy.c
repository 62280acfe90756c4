#include <float.h>
#include <math.h>
#include <riscv_vector.h>

// The loss of each sample from its logits and its label.
// @workload B=8 V=500 logits[B*V] label[B]=ints(0,V) losses[B]
void cross_entropy(float *losses, const float *logits, const int *label, int B, int V)
{
    for (int b = 0; b < B; b++) {
        const float *z = logits + b * V;
        float maxval = z[0];
        for (int v = 1; v < V; v++) {
            if (z[v] > maxval) {
                maxval = z[v];
            }
        }
        float denom = 0.0f;
        for (int v = 0; v < V; v++) {
            denom += exp(z[v] - maxval);
        }
        losses[b] = logf(denom) + maxval - z[label[b]];
    }
}
