#include <math.h>
#include <riscv_vector.h>

/* Rotary position embedding, in place, on the two halves of each head. */
// @workload n_tokens=6 n_heads=4 head_dim=64 q[n_tokens*n_heads*head_dim] inv_freq[head_dim/2]=uniform(0.001,1)
// @require head_dim%2==0
void rope(float *q, const float *inv_freq, int n_tokens, int n_heads, int head_dim)
{
    const int half = head_dim / 2;
    for (int pos = 0; pos < n_tokens; pos++) {
        for (int h = 0; h < n_heads; h++) {
            float *v = q + (pos * n_heads + h) * head_dim;
            for (int i = 0; i < half; i++) {
                float theta = pos * inv_freq[i];
                float c = cosf(theta), s = sinf(theta);
                float lo = v[i], hi = v[i + half];
                v[i] = lo * c - hi * s;
                v[i + half] = lo * s + hi * c;
            }
        }
    }
}
