#include <riscv_vector.h>
#include <stddef.h>

// Copies the scores that pass the threshold, in order, and counts them.
// @workload n=4000 threshold=0.25 scores[n] kept[n] n_kept[1]
void keep_above(const float *scores, size_t n, float threshold, float *kept, size_t *n_kept)
{
    size_t k = 0;
    for (size_t i = 0; i < n; i++) {
        if (scores[i] > threshold)
            kept[k++] = scores[i];
    }
    *n_kept = k;
}
