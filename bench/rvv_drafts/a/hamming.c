#include <riscv_vector.h>
#include <stdint.h>

// The number of bits in which each stored descriptor differs from the query.
// @workload n=64 words=64 db[n*words] query[words] distance[n]
void hamming(const uint32_t *db, const uint32_t *query, int32_t *distance, int n, int words)
{
    for (int i = 0; i < n; i++) {
        int d = 0;
        for (int w = 0; w < words; w++)
            d += __builtin_popcount(db[i * words + w] ^ query[w]);
        distance[i] = d;
    }
}
