#include <math.h>
#include <riscv_vector.h>
#include <stddef.h>

// The correlation of each series with a reference. To be vectorised.
// @workload series=8 len=512 data[series*len] ref[len] r[series]
void pearson_rows(const float *data, const float *ref, float *r, size_t series, size_t len)
{
    float ref_mean = 0;
    for (size_t t = 0; t < len; t++)
        ref_mean += ref[t];
    ref_mean /= len;

    for (size_t s = 0; s < series; s++) {
        const float *row = &data[s * len];
        float mean = 0;
        for (size_t t = 0; t < len; t++)
            mean += row[t];
        mean /= len;

        float sxy = 0, sxx = 0, syy = 0;
        for (size_t t = 0; t < len; t++) {
            float dx = row[t] - mean, dy = ref[t] - ref_mean;
            sxy += dx * dy;
            sxx += dx * dx;
            syy += dy * dy;
        }
        r[s] = sxy / sqrtf(sxx * syy + 1e-12f);
    }
}
