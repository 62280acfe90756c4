// Model-written kernels for sparse.c.

__kernel void multiply(__global const int *starts, __global const int *columns, __global const float *weights,
                       __global const float *x, __global float *y, int rows) {
    int row = get_global_id(0);
    if (row < rows) {
        y[row] = 0.0f;
        for (int at = starts[row]; at < starts[row + 1]; at++)
            if (columns[at] >= 0) y[row] += weights[at] * x[columns[at]];
    }
}

__kernel void blend(__global const float *x, __global float *y, float kept, int n) {
    int i = get_global_id(0);
    if (i < n) y[i] = kept * y[i] + GAIN * x[i];
}

__kernel void group_sums(__global const float *x, __global float *sums, __local float *part) {
    int own = get_local_id(0);
    part[own] = x[get_global_id(0)];
    for (int step = get_local_size(0) / 2; step > 0; step /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (own < step) part[own] += part[own + step];
    }
    if (own == 0) sums[get_group_id(0)] = part[0];
}
