#define TILE 4
// @workload M=37 N=45 K=22 A[M*K] B[K*N] C[M*N]
// @launch global=(N,M) local=(TILE,TILE)
__kernel void tiled_product(__global const float *A, __global const float *B, __global float *C, int M, int N, int K)
{
    __local float left[TILE][TILE], right[TILE][TILE];
    int tx = get_local_id(0), ty = get_local_id(1);
    int row = get_global_id(1), col = get_global_id(0);
    float sum = 0.0f;
    for (int t = 0; t < (K + TILE - 1) / TILE; t++) {
        if (row < M && t * TILE + tx < K)
            left[ty][tx] = A[row * K + t * TILE + tx];
        else
            left[ty][tx] = 0.0f;
        int depth = t * TILE + ty;
        right[ty][tx] = depth < K && col < N ? B[depth * N + col] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < TILE; k++) sum += left[ty][k] * right[k][tx];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (row < M && col < N) C[row * N + col] = sum;
}
