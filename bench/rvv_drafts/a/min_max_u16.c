#include <riscv_vector.h>
#include <stddef.h>
#include <stdint.h>

// @workload len=8000 depth[len] range[2]
void min_max_u16(const uint16_t *depth, size_t len, uint16_t *range) {
  uint16_t lo = UINT16_MAX, hi = 0;
  while (len) {
    size_t vl = __riscv_vsetvl_e16m1(len);
    vuint16m1_t d = __riscv_vle16_v_u16m1(depth, vl);
    lo = __riscv_vmv_x(__riscv_vredminu(d, __riscv_vmv_s_x_u16m1(lo, 1), vl));
    hi = __riscv_vmv_x(__riscv_vredmaxu(d, __riscv_vmv_s_x_u16m1(hi, 1), vl));
    depth += vl;
    len -= vl;
  }
  range[0] = lo;
  range[1] = hi;
}
