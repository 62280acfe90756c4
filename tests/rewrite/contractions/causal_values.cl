// Each position's weighted sum of the values up to its own.
// @workload heads=2 T=70 D=24 weights[heads*T*T] values[heads*T*D] mixed[heads*T*D]
// @launch global=(heads*T) local=(32)
__kernel void causal_values(__global const float *weights, __global const float *values, __global float *mixed,
                            int heads, int T, int D)
{
    int id = get_global_id(0);
    if (id >= heads * T) return;
    int h = id / T, t = id % T;
    __global float *out = mixed + (h * T + t) * D;
    for (int d = 0; d < D; d++) out[d] = 0.0f;
    for (int s = 0; s <= t; s++) {
        float weight = weights[(h * T + t) * T + s];
        for (int d = 0; d < D; d++) out[d] += weight * values[(h * T + s) * D + d];
    }
}
