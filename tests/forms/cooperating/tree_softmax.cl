#define WG 16
// @workload rows=9 cols=150 x[rows*cols] y[rows*cols]
// @launch global=(rows*WG) local=(WG)
__kernel void tree_softmax(__global const float *x, __global float *y, int rows, int cols)
{
    __local float scratch[WG];
    const int row = get_group_id(0), tid = get_local_id(0);
    int j;
    if (row >= rows) return;
    x += row * cols;
    y += row * cols;

    // The largest of the row.
    float top = -INFINITY;
    for (j = tid; j < cols; j += WG) top = fmax(top, x[j]);
    scratch[tid] = top;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int half_width = WG / 2; half_width > 0; half_width >>= 1) {
        if (tid < half_width && scratch[tid + half_width] > scratch[tid]) scratch[tid] = scratch[tid + half_width];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    top = scratch[0];
    barrier(CLK_LOCAL_MEM_FENCE);

    scratch[tid] = 0.0f;
    for (j = tid; j < cols; j += get_local_size(0)) {
        y[j] = exp(x[j] - top);
        scratch[tid] += y[j];
    }
    for (int gap = 1; gap < get_local_size(0); gap *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        int at = 2 * gap * tid;
        if (at < WG) scratch[at] += scratch[at + gap];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (j = tid; j < cols; j += WG) y[j] /= scratch[0];
}
