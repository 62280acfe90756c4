#define BLOCK 32

// y = W x, where W is stored as signed bytes with one scale for each block of a row.
// @workload rows=2048 blocks=64 weights[rows*blocks*BLOCK]=ints(-127,128) scales[rows*blocks] x[blocks*BLOCK] y[rows]
// @launch global=(rows) local=(64)
__kernel void block_gemv(__global const char *weights, __global const float *scales, __global const float *x,
                         __global float *y, int rows, int blocks)
{
    int r = get_global_id(0);
    if (r >= rows) return;

    __global const char *w = weights + (size_t)r * blocks * BLOCK;
    float total = 0;
    for (int b = 0; b < blocks; b++, w += BLOCK) {
        float part = 0;
        for (int i = 0; i < BLOCK; i++)
            part += w[i] * x[b * BLOCK + i];
        total += part * scales[r * blocks + b];
    }
    y[r] = total;
}
