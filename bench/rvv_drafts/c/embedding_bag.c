#include <riscv_vector.h>
#include <stdint.h>

// The weighted sum of the table rows that each bag names. Plain C for now.
// @workload bags=8 per_bag=12 dim=96 vocab=200 table[vocab*dim] ids[bags*per_bag]=ints(0,vocab) weights[bags*per_bag] out[bags*dim]
void embedding_bag(const float *table, const int32_t *ids, const float *weights, float *out,
                   int bags, int per_bag, int dim, int vocab)
{
    for (int b = 0; b < bags; b++) {
        for (int d = 0; d < dim; d++) {
            float acc = 0.f;
            for (int k = 0; k < per_bag; k++)
                acc += weights[b * per_bag + k] * table[ids[b * per_bag + k] * dim + d];
            out[b * dim + d] = acc;
        }
    }
}
