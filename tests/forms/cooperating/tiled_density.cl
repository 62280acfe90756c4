// @workload n=150 x[n] weight[n] density[n]
// @launch global=(n) local=(8)
__kernel void tiled_density(__global const float *x, __global const float *weight, __global float *density, int n)
{
    __local float place[8], mass[8];
    int i = get_global_id(0), lid = get_local_id(0);
    float own = i < n ? x[i] : 0.0f, total = 0.0f;
    for (int first = 0; first < n; first += 8) {
        if (first + lid < n) {
            place[lid] = x[first + lid];
            mass[lid] = weight[first + lid];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        int count = min(8, n - first);
        for (int j = 0; j < count; j++) total += mass[j] / (1.0f + (place[j] - own) * (place[j] - own));
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (i < n) density[i] = total;
}
