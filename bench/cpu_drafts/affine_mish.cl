inline float softplus(float v) { return v > 20.0f ? v : log1p(exp(v)); }

// A scale and a shift for each channel of an NCHW tensor, then Mish.
// @workload batch=4 channels=64 area=3136 x[batch*channels*area] gamma[channels] beta[channels] y[batch*channels*area]
// @launch global=(16384) local=(128)
__kernel void affine_mish(__global const float *x, __global const float *gamma, __global const float *beta,
                          __global float *y, int batch, int channels, int area)
{
    const int total = batch * channels * area;
    for (int at = get_global_id(0); at < total; at += get_global_size(0)) {
        int c = (at / area) % channels;
        float v = x[at] * gamma[c] + beta[c];
        y[at] = v * tanh(softplus(v));
    }
}
