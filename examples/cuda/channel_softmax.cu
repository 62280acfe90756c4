#include <cuda_runtime.h>
#include <math.h>

// Softmax over the channels of each pixel of NCHW images.
// @workload N=32 C=21 HW=65536 x[N*C*HW] y[N*C*HW]
__global__ void channel_softmax(const float *x, float *y, int N, int C, int HW)
{
    int n = blockIdx.x * blockDim.x + threadIdx.x, p = blockIdx.y * blockDim.y + threadIdx.y;
    if (n >= N || p >= HW) return;
    int base = n * C * HW + p;
    float m = x[base];
    for (int c = 1; c < C; c++) m = fmaxf(m, x[base + c * HW]);
    float z = 0.f;
    for (int c = 0; c < C; c++) z += expf(x[base + c * HW] - m);
    for (int c = 0; c < C; c++) y[base + c * HW] = expf(x[base + c * HW] - m) / z;
}

extern "C" void run(const float *x, float *y, int N, int C, int HW)
{
    dim3 block(16, 16);
    dim3 grid((N + block.x - 1) / block.x, (HW + block.y - 1) / block.y);
    channel_softmax<<<grid, block>>>(x, y, N, C, HW);
}
