#include <riscv_vector.h>
#include <stddef.h>

// y = p(x) by Horner's rule, with the highest coefficient first.
// @workload n=1024 terms=8 coeff[terms] x[n] y[n]
void polyval(const float *coeff, int terms, const float *x, float *y, size_t n)
{
    size_t i = 0;
    while (i < n) {
        size_t vl = __riscv_vsetvl_e32m1(n - i);
        vfloat32m1_t vx = __riscv_vle32_v_f32m1(x + i, vl);
        vfloat32m1_t p = __riscv_vfmv_v_f_f32m1(0.0f, vl);
        for (int t = 0; t < terms; t++) {
            p = __riscv_vfmul_vv_f32m1(p, vx, vl);
            p = __riscv_vfadd_vf_f32m1(p, coeff[t], vl);
        }
        __riscv_vse32_v_f32m1(y + i, p, vl);
        i += vl;
    }
}
