// @workload batch=3 length=70 width=40 x[batch*length*width] mean[width] spread[width]
// @launch global=(width*8) local=(8)
__kernel void column_stats(__global const float *x, __global float *mean, __global float *spread,
                           int batch, int length, int width)
{
    __local float sums[8], squares[8];
    int c = get_group_id(0), lid = get_local_id(0);
    float s = 0, q = 0;
    for (int b = 0; b < batch; b++)
        for (int t = lid; t < length; t += get_local_size(0)) {
            float v = x[(b * length + t) * width + c];
            s += v;
            q += v * v;
        }
    sums[lid] = s;
    squares[lid] = q;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lid != 0) return;
    for (int k = 1; k < 8; k++) {
        s += sums[k];
        q += squares[k];
    }
    mean[c] += s;
    spread[c] = sqrt(q);
}
