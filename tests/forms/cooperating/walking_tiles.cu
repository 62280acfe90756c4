#include <cuda_runtime.h>

constexpr int SIDE = 16;

// @workload M=128 N=192 K=96 A[M*K] B[K*N] C[M*N]
// @require M % 16 == 0 && N % 16 == 0 && K % 16 == 0
__global__ void walking_tiles(const float *A, const float *B, float *C, int M, int N, int K)
{
    __shared__ float a[SIDE * SIDE], b[SIDE * SIDE];
    const int r = threadIdx.x / SIDE, c = threadIdx.x % SIDE;
    A += blockIdx.y * SIDE * K;
    B += blockIdx.x * SIDE;
    float sum = 0;
    for (int done = 0; done < K; done += SIDE) {
        a[r * SIDE + c] = A[r * K + c];
        b[r * SIDE + c] = B[r * N + c];
        __syncthreads();
        A += SIDE;
        B += SIDE * N;
        for (int k = 0; k < SIDE; ++k) sum += a[r * SIDE + k] * b[k * SIDE + c];
        __syncthreads();
    }
    C[(blockIdx.y * SIDE + r) * N + blockIdx.x * SIDE + c] = sum;
}

void run(const float *A, const float *B, float *C, int M, int N, int K)
{
    walking_tiles<<<dim3(N / SIDE, M / SIDE), SIDE * SIDE>>>(A, B, C, M, N, K);
}
