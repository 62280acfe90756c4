// @workload n=5000 a[n] b[n] partial[(n+63)/64]
// @launch global=(n) local=(64)
__kernel void partial_dots(__global const float *a, __global const float *b, __global float *partial, int n)
{
    __local float cache[64];
    int i = get_global_id(0), lid = get_local_id(0);
    if (i < n)
        cache[lid] = a[i] * b[i];
    else
        cache[lid] = 0.0f;
    barrier(CLK_LOCAL_MEM_FENCE);
    int active = get_local_size(0) / 2;
    while (active > 1) {
        if (lid < active) cache[lid] += cache[lid + active];
        barrier(CLK_LOCAL_MEM_FENCE);
        active /= 2;
    }
    if (lid == 0) partial[get_group_id(0)] = cache[0] + cache[1];
}
