#include <riscv_vector.h>
#include <stdint.h>

// acc = A times B transposed, on 16-bit fixed point.
// @workload m=24 n=24 k=96 a[m*k]=ints(-2000,2000) bt[n*k]=ints(-2000,2000) acc[m*n]
void gemm_s16_nt(const int16_t *a, const int16_t *bt, int32_t *acc, uint32_t m, uint32_t n, uint32_t k)
{
    for (uint32_t row = 0; row < m; row++)
        for (uint32_t col = 0; col < n; col++) {
            const int16_t *pa = a + row * k, *pb = bt + col * k;
            int32_t sum = 0;
            for (size_t todo = k, vl; todo > 0; todo -= vl, pa += vl, pb += vl) {
                vl = __riscv_vsetvl_e16mf2(todo);
                vint32m1_t wa = __riscv_vsext_vf2(__riscv_vle16_v_i16mf2(pa, vl), vl);
                vint32m1_t wb = __riscv_vsext_vf2(__riscv_vle16_v_i16mf2(pb, vl), vl);
                vint32m1_t part = __riscv_vredsum(__riscv_vmul(wa, wb, vl), __riscv_vmv_v_x_i32m1(0, vl), vl);
                sum += __riscv_vmv_x(part);
            }
            acc[row * n + col] = sum;
        }
}
