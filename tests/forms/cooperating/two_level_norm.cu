#include <cuda_runtime.h>

#define ALL 0xffffffffu

template <typename T> __device__ T warp_sum(T value)
{
    for (int offset = warpSize / 2; offset > 0; offset /= 2) value += __shfl_down_sync(ALL, value, offset);
    return value;
}

__device__ float block_sum(float value)
{
    static __shared__ float warps[32];
    int lane = threadIdx.x % warpSize, warp = threadIdx.x / warpSize;
    value = warp_sum(value);
    if (lane == 0) warps[warp] = value;
    __syncthreads();
    value = threadIdx.x < blockDim.x / warpSize ? warps[lane] : 0;
    if (warp == 0) value = warp_sum(value);
    return value;
}

// @workload rows=40 cols=1000 x[rows*cols] y[rows*cols]
__global__ void two_level_norm(const float *x, float *y, int rows, int cols)
{
    __shared__ float scale;
    const float *in = x + (size_t)blockIdx.x * cols;
    float sum = 0;
    for (int i = threadIdx.x; i < cols; i += blockDim.x) sum += in[i] * in[i];
    float mean = block_sum(sum) / cols;
    if (threadIdx.x == 0) scale = rsqrtf(mean + 1e-6f);
    __syncthreads();
    for (int i = threadIdx.x; i < cols; i += blockDim.x) y[(size_t)blockIdx.x * cols + i] = in[i] * scale;
}

void run(const float *x, float *y, int rows, int cols) { two_level_norm<<<rows, 256>>>(x, y, rows, cols); }
