#include <cuda_runtime.h>
#include <math.h>

// Rotates pairs of each head's features by an angle that depends on the position.
// @workload T=4096 heads=64 D=128 q[T*heads*D] cosines[T*D/2] sines[T*D/2] out[T*heads*D]
// @require D%2==0
__global__ void rope(const float *q, const float *cosines, const float *sines, float *out, int T, int heads, int D)
{
    int t = blockIdx.x, h = threadIdx.x;
    int half = D / 2;
    for (int j = 0; j < half; j++) {
        int at = (t * heads + h) * D + j;
        float c = cosines[t * half + j], s = sines[t * half + j];
        float lo = q[at], hi = q[at + half];
        out[at] = lo * c - hi * s;
        out[at + half] = hi * c + lo * s;
    }
}

extern "C" void run(const float *q, const float *cosines, const float *sines, float *out, int T, int heads, int D)
{
    rope<<<T, heads>>>(q, cosines, sines, out, T, heads, D);
}
