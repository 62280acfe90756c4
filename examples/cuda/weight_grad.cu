#include <cuda_runtime.h>
#include <math.h>

// The gradient of a linear layer's weights: few outputs, each a sum over the whole batch.
// @workload rows=32768 in_dim=256 out_dim=192 dy[rows*out_dim] x[rows*in_dim] dw[out_dim*in_dim]
__global__ void weight_grad(float *dw, const float *dy, const float *x, int rows, int in_dim, int out_dim)
{
    const int idx = threadIdx.x + blockIdx.x * blockDim.x;
    if (idx >= out_dim * in_dim) return;
    const int o = idx / in_dim, i = idx - o * in_dim;
    dw[idx] = 0.f;
    for (int r = 0; r < rows; ++r)
        dw[idx] += dy[r * out_dim + o] * x[r * in_dim + i];
}

extern "C" void run(float *dw, const float *dy, const float *x, int rows, int in_dim, int out_dim)
{
    int total = out_dim * in_dim;
    weight_grad<<<(total + 127) / 128, 128>>>(dw, dy, x, rows, in_dim, out_dim);
}
