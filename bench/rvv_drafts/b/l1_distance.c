#include <riscv_vector.h>
#include <stddef.h>

#define RV(op) __riscv_##op
typedef vfloat64m1_t vdouble;

// @workload len=3000 p[len] q[len]
double l1_distance(const double *p, const double *q, size_t len)
{
    vdouble total = RV(vfmv_s_f_f64m1)(0.0, 1);
    size_t left = len;
    while (left != 0) {
        const size_t step = RV(vsetvl_e64m1)(left);
        vdouble gap = RV(vfsub_vv_f64m1)(RV(vle64_v_f64m1)(p, step), RV(vle64_v_f64m1)(q, step), step);
        vbool64_t negative = RV(vmflt_vf_f64m1_b64)(gap, 0.0, step);
        gap = RV(vfneg_v_f64m1_mu)(negative, gap, gap, step);
        total = RV(vfredosum_vs_f64m1_f64m1)(gap, total, step);
        p += step, q += step, left -= step;
    }
    return RV(vfmv_f_s_f64m1_f64)(total);
}
