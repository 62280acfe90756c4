#include <riscv_vector.h>

// A += alpha x y', a column at a time although A is in rows.
// @workload M=64 N=96 alpha=0.3 x[M] y[N] A[M*N]
void rank1_update(int M, int N, float alpha, const float *x, const float *y, float *A)
{
    for (int j = 0; j < N; j++) {
        size_t gvl;
        for (int i = 0; i < M; i += gvl) {
            gvl = vsetvl_e32m2(M - i);
            vfloat32m2_t column = vlse32_v_f32m2(&A[i * N + j], N * sizeof(float), gvl);
            column = vfmacc_vf_f32m2(column, alpha * y[j], vle32_v_f32m2(&x[i], gvl), gvl);
            vsse32_v_f32m2(&A[i * N + j], N * sizeof(float), column, gvl);
        }
    }
}
