#include <riscv_vector.h>
#include <stddef.h>

static inline float column_dot(const float *u, const float *v, size_t length, ptrdiff_t stride)
{
    float sum = 0;
    while (length) {
        size_t vl = __riscv_vsetvl_e32m1(length);
        vfloat32m1_t a = __riscv_vlse32_v_f32m1(u, stride * sizeof(float), vl);
        vfloat32m1_t b = __riscv_vlse32_v_f32m1(v, stride * sizeof(float), vl);
        vfloat32m1_t r = __riscv_vfredusum_vs_f32m1_f32m1(__riscv_vfmul_vv_f32m1(a, b, vl), __riscv_vfmv_s_f_f32m1(sum, 1), vl);
        sum = __riscv_vfmv_f_s_f32m1_f32(r);
        u += vl * stride;
        v += vl * stride;
        length -= vl;
    }
    return sum;
}

// G = X'X / samples, as in a style loss.
// @workload samples=64 features=48 X[samples*features] G[features*features]
void gram_matrix(const float *X, float *G, size_t samples, size_t features)
{
    for (size_t p = 0; p < features; ++p)
        for (size_t q = 0; q < features; ++q)
            G[p * features + q] = column_dot(X + p, X + q, samples, features) / samples;
}
