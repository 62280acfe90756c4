#include <math.h>
#include <riscv_vector.h>
#include <stddef.h>

// The Euclidean length of x, as in BLAS but without rescaling.
// @workload n=2048 x[n] norm[1]
void dnrm2(long n, const double *x, double *norm)
{
    vfloat64m1_t acc = __riscv_vfmv_s_f_f64m1(0.0, 1);
    long done = 0;
    while (done < n) {
        const size_t vl = __riscv_vsetvl_e64m1(n - done);
        const vfloat64m1_t v = __riscv_vle64_v_f64m1(&x[done], vl);
        acc = __riscv_vfredosum_vs_f64m1_f64m1(__riscv_vfmul_vv_f64m1(v, v, vl), acc, vl);
        done += vl;
    }
    norm[0] = sqrt(__riscv_vfmv_f_s_f64m1_f64(acc));
}
