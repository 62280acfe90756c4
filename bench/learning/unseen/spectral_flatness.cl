// The geometric mean over the arithmetic mean of each frame's power spectrum.
// @workload frames=6000 bins=513 power[frames*bins]=uniform(0.001,10) flatness[frames]
// @workload[gpu] frames=120000
// @launch global=(frames) local=(64)
__kernel void spectral_flatness(__global const float *power, __global float *flatness, int frames, int bins)
{
    const int frame = get_global_id(0);
    if (frame >= frames) return;

    __global const float *spectrum = power + frame * bins;
    float log_sum = 0.0f;
    float sum = 0.0f;
    for (int k = 0; k < bins; ++k) {
        float p = spectrum[k] + 1e-10f;
        log_sum += log(p);
        sum += p;
    }
    flatness[frame] = exp(log_sum / bins) / (sum / bins);
}
