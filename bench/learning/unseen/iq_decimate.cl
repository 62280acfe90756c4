// Low-pass filters interleaved I/Q samples with real taps and keeps one sample in `factor`.
// @workload n_out=250000 factor=4 n_taps=96 iq[2*(n_out*factor+n_taps)] taps[n_taps] out[2*n_out]
// @workload[gpu] n_out=4000000
// @launch global=(n_out) local=(128)
__kernel void iq_decimate(__global const float *restrict iq, __global const float *restrict taps, __global float *restrict out,
                          int n_out, int factor, int n_taps)
{
	int m = get_global_id(0);
	if (m >= n_out)
		return;

	int newest = m * factor + n_taps - 1;
	float re = 0.f, im = 0.f;
	for (int t = 0; t < n_taps; t++) {
		re += taps[t] * iq[2 * (newest - t)];
		im += taps[t] * iq[2 * (newest - t) + 1];
	}
	out[2 * m] = re;
	out[2 * m + 1] = im;
}
