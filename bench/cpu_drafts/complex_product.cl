typedef float2 cfloat;

static cfloat times(cfloat a, cfloat b)
{
    return (cfloat)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

// C = A B for complex matrices in column-major order.
// @workload m=256 n=256 k=256 A[m*k] B[k*n] C[m*n]
// @launch global=(m,n) local=(16,16)
__kernel void complex_product(__global const cfloat *A, __global const cfloat *B, __global cfloat *C,
                              uint m, uint n, uint k)
{
    size_t row = get_global_id(0), col = get_global_id(1);
    if (row < m && col < n) {
        cfloat total = (cfloat)(0.0f, 0.0f);
        for (uint l = 0; l < k; l++)
            total += times(A[row + l * m], B[l + col * k]);
        C[row + col * m] = total;
    }
}
