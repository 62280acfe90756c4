#include <riscv_vector.h>
#include <stddef.h>

/* Applies a plane rotation to two vectors, in place. */
// @workload count=4096 c=0.8 s=0.6 x[count] y[count]
void givens_rotate(float *x, float *y, size_t count, float c, float s) {
  size_t vl;
  for (size_t k = 0; k < count; k += vl) {
    vl = __riscv_vsetvl_e32m1(count - k);
    vfloat32m1_t vc = __riscv_vfmv_v_f_f32m1(c, vl);
    vfloat32m1_t vs = __riscv_vfmv_v_f_f32m1(s, vl);
    vfloat32m1_t a = __riscv_vle32_v_f32m1(x + k, vl);
    vfloat32m1_t b = __riscv_vle32_v_f32m1(y + k, vl);
    __riscv_vse32(x + k, __riscv_vfadd(__riscv_vfmul(vc, a, vl), __riscv_vfmul(vs, b, vl), vl), vl);
    __riscv_vse32(y + k, __riscv_vfsub(__riscv_vfmul(vc, b, vl), __riscv_vfmul(vs, a, vl), vl), vl);
  }
}
