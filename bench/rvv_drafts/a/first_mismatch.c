#include <riscv_vector.h>
#include <stddef.h>
#include <stdint.h>

// For each record, how many leading bytes it shares with the key.
// @workload records=24 width=256 table[records*width]=ints(0,1) key[width]=ints(0,1) shared[records]
void first_mismatch(const uint8_t *table, const uint8_t *key, uint32_t *shared, size_t records, size_t width)
{
    for (size_t r = 0; r < records; r++) {
        size_t i;
        for (i = 0; i < width; i++)
            if (table[r * width + i] != key[i])
                break;
        shared[r] = (uint32_t)i;
    }
}
