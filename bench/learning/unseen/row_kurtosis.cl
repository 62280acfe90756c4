#define SQR(v) ((v) * (v))

// The excess kurtosis of each vibration trace.
// @workload traces=4096 len=2000 signal[traces*len]=uniform(-1,1) kurt[traces]
// @workload[gpu] traces=16384 len=4000
// @launch global=(traces) local=(32)
__kernel void row_kurtosis(__global const float *signal, __global float *kurt, unsigned int traces, unsigned int len)
{
  size_t r = get_global_id(0);
  if (r < traces) {
    unsigned int i;
    float mu = 0, m2 = 0, m4 = 0;
    for (i = 0; i < len; i++)
      mu += signal[r * len + i];
    mu /= len;
    for (i = 0; i < len; i++) {
      float d2 = SQR(signal[r * len + i] - mu);
      m2 += d2;
      m4 += SQR(d2);
    }
    kurt[r] = len * m4 / SQR(m2) - 3.0f;
  }
}
