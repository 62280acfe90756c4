// Model-written first drafts in assorted styles, for counting hints. They are read, never run.
typedef struct { float re, im; } cpx;
__kernel void cmul(__global const cpx *a, __global const cpx *b, __global cpx *c) { int i = get_global_id(0); c[i].re = a[i].re * b[i].re - a[i].im * b[i].im; c[i].im = a[i].re * b[i].im + a[i].im * b[i].re; }
__kernel void dilate(__global const uchar *s, __global uchar *d, int w, int h, int r) { int x = get_global_id(0), y = get_global_id(1); uchar m = 0;
  for (int j = max(y - r, 0); j <= min(y + r, h - 1); j++) for (int i = max(x - r, 0); i <= min(x + r, w - 1); i++) m = max(m, s[j * w + i]); d[y * w + x] = m; }
__kernel void trmv(__global const float *L, __global const float *x, __global float *y, int n) { int i = get_global_id(0); float s = 0; for (int j = 0; j <= i; j++) s += L[i * n + j] * x[j]; y[i] = s; }
__kernel void yuv(__global const uchar *Y, __global const uchar *U, __global const uchar *V, __global uchar *rgb, int w) { int x = get_global_id(0), y = get_global_id(1), i = y * w + x, c = (y / 2) * (w / 2) + x / 2;
  rgb[3 * i] = convert_uchar_sat(Y[i] + 1.402f * (V[c] - 128)); rgb[3 * i + 1] = convert_uchar_sat(Y[i] - 0.344f * (U[c] - 128) - 0.714f * (V[c] - 128)); rgb[3 * i + 2] = convert_uchar_sat(Y[i] + 1.772f * (U[c] - 128)); }
__kernel void kde(__global const float *s, __global const float *q, __global float *p, int n, float h) { int i = get_global_id(0); float t = 0; for (int j = 0; j < n; j++) t += exp(-pow((q[i] - s[j]) / h, 2) / 2); p[i] = t / n; }
__kernel void minplus(__global const int *a, __global const int *b, __global int *c, int n) { int t = get_global_id(0), i = t / n, j = t % n, m = INT_MAX; for (int k = 0; k < n; k++) m = min(m, a[i * n + k] + b[k * n + j]); c[t] = m; }
__kernel void logSoftmax(__global float *x, const uint n) { __global float *r = x + get_global_id(0) * n; float m = r[0], s = 0; for (uint i = 1; i < n; i++) m = fmax(m, r[i]); for (uint i = 0; i < n; i++) s += exp(r[i] - m); for (uint i = 0; i < n; i++) r[i] -= m + log(s); }
__kernel void sor(__global float *g, int n, int colour, float w) { int i = get_global_id(0) + 1, j = get_global_id(1) + 1; if ((i + j) % 2 == colour) g[i * n + j] += w * (0.25f * (g[(i - 1) * n + j] + g[(i + 1) * n + j] + g[i * n + j - 1] + g[i * n + j + 1]) - g[i * n + j]); }
__kernel void gamma(__global float *p, float g) { int i = get_global_id(0); p[i] = pow(p[i], g); }
__kernel void crc(__global const uchar *d, __global uint *o, int len) { int i = get_global_id(0); uint c = ~0u; for (int k = 0; k < len; k++) { c ^= d[i * len + k]; for (int b = 0; b < 8; b++) c = c & 1 ? c >> 1 ^ 0xEDB88320 : c >> 1; } o[i] = ~c; }
__kernel void maxAll(__global const int *x, __global int *m) { atomic_max(m, x[get_global_id(0)]); }
__kernel void planar(__global const float *rgb, __global float *out, int n) { int i = get_global_id(0); for (int c = 0; c < 3; c++) out[c * n + i] = rgb[3 * i + c]; }
__kernel void verlet(__global float *x, __global float *v, __global const float *f, __global const float *m, float dt) { int i = get_global_id(0); v[i] += f[i] / m[i] * dt; x[i] += v[i] * dt; }
__kernel void movingAvg(__global const float *x, __global float *y, int w) { int i = get_global_id(0); float s = 0; for (int k = i; k < i + w; k++) s += x[k]; y[i] = s / w; }
__kernel void colStd(__global const float *a, __global const float *mean, __global float *sd, int m, int n) { int j = get_global_id(0); sd[j] = 0; for (int i = 0; i < n; i++) sd[j] += (a[i * m + j] - mean[j]) * (a[i * m + j] - mean[j]); sd[j] = sqrt(sd[j] / n); }
