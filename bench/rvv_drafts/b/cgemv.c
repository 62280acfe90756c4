#include <riscv_vector.h>
#include <stddef.h>

// A complex matrix times a vector. Real and imaginary parts alternate.
// @workload nr=32 nc=96 mat[2*nr*nc] vec[2*nc] res[2*nr]
void cgemv(size_t nr, size_t nc, const float *mat, const float *vec, float *res)
{
    for (size_t r = 0; r < nr; ++r) {
        float re = 0.0f, im = 0.0f;
        for (size_t c = 0; c < nc; ++c, mat += 2) {
            re += mat[0] * vec[2 * c] - mat[1] * vec[2 * c + 1];
            im += mat[0] * vec[2 * c + 1] + mat[1] * vec[2 * c];
        }
        *res++ = re;
        *res++ = im;
    }
}
