// Adds a residual and normalises each token, with Welford's running mean and variance.
// @workload tokens=1024 hidden=1024 eps=0.00001 x[tokens*hidden] residual[tokens*hidden] weight[hidden] out[tokens*hidden]
// @launch global=(tokens) local=(32)
__kernel void welford_norm(__global const float *x, __global const float *residual, __global const float *weight,
                           __global float *out, int tokens, int hidden, float eps)
{
    int token = get_global_id(0);
    if (token >= tokens) return;
    x += token * hidden;
    residual += token * hidden;
    out += token * hidden;

    float mean = 0.0f, m2 = 0.0f;
    for (int i = 0; i < hidden; i++) {
        float v = x[i] + residual[i];
        float delta = v - mean;
        mean += delta / (i + 1);
        m2 += delta * (v - mean);
    }
    float inverse = rsqrt(m2 / hidden + eps);
    for (int i = 0; i < hidden; i++)
        out[i] = (x[i] + residual[i] - mean) * inverse * weight[i];
}
