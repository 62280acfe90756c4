#include <riscv_vector.h>
#include <stdint.h>

// Rows of a sparse matrix with the same number of entries each, times a vector.
// @workload nrows=120 per_row=24 ncols=500 values[nrows*per_row] columns[nrows*per_row]=ints(0,ncols) x[ncols] y[nrows]
void ell_spmv(int nrows, int per_row, int ncols, const double *values, const int32_t *columns, const double *x, double *y)
{
    for (int row = 0; row < nrows; row++) {
        double dot = 0.0;
        for (int k = row * per_row; k < (row + 1) * per_row; k++)
            dot += values[k] * x[columns[k]];
        y[row] = dot;
    }
}
