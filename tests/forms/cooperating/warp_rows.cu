#include <cuda_runtime.h>

// @workload rows=70 cols=512 a[rows*cols] x[cols] y[rows]
__global__ void warp_rows(const float *a, const float *x, float *y, int rows, int cols)
{
    int thread = blockIdx.x * blockDim.x + threadIdx.x;
    int row = thread >> 5, lane = thread & 31;
    if (row >= rows) return;
    float dot = 0.0f;
    for (int j = lane; j < cols; j += 32) dot = fmaf(a[row * cols + j], x[j], dot);
#pragma unroll
    for (int mask = 16; mask; mask >>= 1) dot += __shfl_xor_sync(~0u, dot, mask);
    if (lane == 0) y[row] = dot;
}

void run(const float *a, const float *x, float *y, int rows, int cols)
{
    warp_rows<<<(rows + 3) / 4, 128>>>(a, x, y, rows, cols);
}
