#include <cuda_runtime.h>

// @workload n=1000000 x[n] total[1]=zeros
__global__ void grid_sum(const float *x, float *total, int n)
{
    extern __shared__ float warps[];
    const int stride = gridDim.x * blockDim.x;
    float sum = 0.0f;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += stride) sum += fabsf(x[i]);
    for (int gap = 16; gap > 0; gap /= 2) sum += __shfl_down_sync(~0u, sum, gap);
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x < blockDim.x / 32) atomicAdd(total, warps[threadIdx.x]);
}

void run(const float *x, float *total, int n, int units) { grid_sum<<<4 * units, 256, 32>>>(x, total, n); }
