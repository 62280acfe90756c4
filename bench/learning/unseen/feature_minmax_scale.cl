// Rescales each column of a table to [0, 1]; a constant column becomes zero.
// @workload n_samples=3000 n_features=1200 X[n_samples*n_features] X_scaled[n_samples*n_features]
// @workload[gpu] n_samples=16000 n_features=4000
// @launch global=(n_features)
__kernel void feature_minmax_scale(__global const float *X, __global float *X_scaled, int n_samples, int n_features)
{
    int f = get_global_id(0);
    if (f >= n_features)
        return;

    float lo = INFINITY, hi = -INFINITY;
    for (int s = 0; s < n_samples; s++) {
        float v = X[s * n_features + f];
        if (v < lo) lo = v;
        if (v > hi) hi = v;
    }
    float range = hi > lo ? hi - lo : 1.0f;
    for (int s = 0; s < n_samples; s++)
        X_scaled[s * n_features + f] = (X[s * n_features + f] - lo) / range;
}
