#include <riscv_vector.h>

#define LANES 4  // float32x4_t in the original

// PReLU with a slope for each plane. Translated line by line from NEON.
// @workload planes=8 size=512 in[planes*size] slope[planes] out[planes*size]
void prelu_neon_port(const float *in, const float *slope, float *out, int planes, int size)
{
    for (int q = 0; q < planes; q++)
    {
        const float *ptr = in + q * size;
        float *outptr = out + q * size;
        int nn = size / LANES;
        int remain = size - nn * LANES;
        for (; nn > 0; nn--)
        {
            vfloat32m1_t _p = __riscv_vle32_v_f32m1(ptr, LANES);
            vbool32_t _lemask = __riscv_vmfle_vf_f32m1_b32(_p, 0.f, LANES);
            vfloat32m1_t _ps = __riscv_vfmul_vf_f32m1(_p, slope[q], LANES);
            __riscv_vse32_v_f32m1(outptr, __riscv_vmerge_vvm_f32m1(_p, _ps, _lemask, LANES), LANES);
            ptr += LANES;
            outptr += LANES;
        }
        for (; remain > 0; remain--)
        {
            *outptr = *ptr <= 0.f ? *ptr * slope[q] : *ptr;
            ptr++;
            outptr++;
        }
    }
}
