#include <cuda_runtime.h>
#include <math.h>

// Group normalisation of NCHW images.
// @workload N=64 C=128 HW=4096 G=32 eps=1e-5 x[N*C*HW] y[N*C*HW] gamma[C] beta[C]
__global__ void group_norm(const float *x, float *y, const float *gamma, const float *beta,
                           int N, int C, int HW, int G, float eps)
{
    int n = blockIdx.x, g = threadIdx.x;
    if (n >= N || g >= G) return;
    int per = C / G;
    float mean = 0.0f;
    for (int c = g * per; c < (g + 1) * per; c++)
        for (int p = 0; p < HW; p++) mean += x[(n * C + c) * HW + p];
    mean /= per * HW;
    float var = 0.0f;
    for (int c = g * per; c < (g + 1) * per; c++)
        for (int p = 0; p < HW; p++) {
            float d = x[(n * C + c) * HW + p] - mean;
            var += d * d;
        }
    float inv = 1.0f / sqrtf(var / (per * HW) + eps);
    for (int c = g * per; c < (g + 1) * per; c++)
        for (int p = 0; p < HW; p++)
            y[(n * C + c) * HW + p] = (x[(n * C + c) * HW + p] - mean) * inv * gamma[c] + beta[c];
}

extern "C" void run(const float *x, float *y, const float *gamma, const float *beta,
                    int N, int C, int HW, int G, float eps)
{
    group_norm<<<N, G>>>(x, y, gamma, beta, N, C, HW, G, eps);
}
