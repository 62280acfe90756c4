#include <math.h>
#include <riscv_vector.h>

// Inference, with a ReLU. Written for the intrinsics of version 0.10.
// @workload C=12 HW=400 eps=0.001 data[C*HW] mean[C] var[C]=uniform(0.5,2) gamma[C] beta[C]
void batch_norm_nchw(float *data, const float *mean, const float *var, const float *gamma, const float *beta, int C, int HW, float eps)
{
    for (int q = 0; q < C; q++)
    {
        float *ptr = data + q * HW;
        int n = HW;
        while (n > 0)
        {
            size_t vl = vsetvl_e32m1(n);
            vfloat32m1_t _p = vle32_v_f32m1(ptr, vl);
            _p = vfsub_vf_f32m1(_p, mean[q], vl);
            _p = vfdiv_vf_f32m1(_p, sqrtf(var[q] + eps), vl);
            _p = vfadd_vf_f32m1(vfmul_vf_f32m1(_p, gamma[q], vl), beta[q], vl);
            vse32_v_f32m1(ptr, vfmax_vf_f32m1(_p, 0.f, vl), vl);
            ptr += vl;
            n -= vl;
        }
    }
}
