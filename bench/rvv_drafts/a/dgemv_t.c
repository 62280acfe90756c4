#include <riscv_vector.h>

typedef long BLASINT;
#define VSETVL(n) __riscv_vsetvl_e64m1(n)
#define VEC_T vfloat64m1_t
#define VLEV __riscv_vle64_v_f64m1
#define VFMUL __riscv_vfmul_vv_f64m1
#define VFREDSUM __riscv_vfredosum_vs_f64m1_f64m1

/* y += alpha * A' x, with A in columns */
// @workload m=200 n=40 lda=200 alpha=0.5 a[lda*n] x[m] y[n]
// @require lda>=m
int dgemv_t(BLASINT m, BLASINT n, double alpha, const double *a, BLASINT lda, const double *x, double *y)
{
	BLASINT i, j;
	size_t gvl;
	VEC_T va, vx, vsum;

	if (m <= 0 || n <= 0) return 0;
	for (j = 0; j < n; j++) {
		vsum = __riscv_vfmv_v_f_f64m1(0, 1);
		for (i = 0; i < m; i += gvl) {
			gvl = VSETVL(m - i);
			va = VLEV(&a[i], gvl);
			vx = VLEV(&x[i], gvl);
			vsum = VFREDSUM(VFMUL(va, vx, gvl), vsum, gvl);
		}
		y[j] += alpha * __riscv_vfmv_f_s_f64m1_f64(vsum);
		a += lda;
	}
	return 0;
}
