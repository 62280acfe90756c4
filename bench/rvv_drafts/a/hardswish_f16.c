#include <riscv_vector.h>
#include <stddef.h>

// Eight lanes at a time, as in the NEON version.
// @workload size=4096 src[size] dst[size]
void hardswish_f16(const _Float16 *src, _Float16 *dst, int size)
{
    const size_t vl = 8;
    int i = 0;
    for (; i + 7 < size; i += 8) {
        vfloat16m1_t _p = __riscv_vle16_v_f16m1(src + i, vl);
        vfloat16m1_t _t = __riscv_vfadd_vv_f16m1(_p, __riscv_vfmv_v_f_f16m1(3.f, vl), vl);
        _t = __riscv_vfmin_vf_f16m1(__riscv_vfmax_vf_f16m1(_t, 0.f, vl), 6.f, vl);
        _p = __riscv_vfdiv_vf_f16m1(__riscv_vfmul_vv_f16m1(_p, _t, vl), 6.f, vl);
        __riscv_vse16_v_f16m1(dst + i, _p, vl);
    }
    for (; i < size; i++) {
        _Float16 t = src[i] + (_Float16)3.f;
        t = t < 0 ? 0 : t > 6 ? 6 : t;
        dst[i] = src[i] * t / (_Float16)6.f;
    }
}
