// Model-written first drafts in assorted styles, for counting hints. They are read, never run.
#define IDX(i, j, k) (((i) * ny + (j)) * nz + (k))
kernel void heat3d(global const float *u, global float *v, int nx, int ny, int nz, float a) {
  int i = get_global_id(0), j = get_global_id(1), k = get_global_id(2);
  if (i < 1 || j < 1 || k < 1 || i >= nx - 1 || j >= ny - 1 || k >= nz - 1) return;
  v[IDX(i,j,k)] = u[IDX(i,j,k)] + a * (u[IDX(i-1,j,k)] + u[IDX(i+1,j,k)] + u[IDX(i,j-1,k)] + u[IDX(i,j+1,k)] + u[IDX(i,j,k-1)] + u[IDX(i,j,k+1)] - 6 * u[IDX(i,j,k)]);
}
kernel void fir(global const float *x, global const float *h, global float *y, int taps) {
  size_t n = get_global_id(0); float acc = 0; for (int t = 0; t < taps; t++) acc += h[t] * x[n + t]; y[n] = acc;
}
kernel void median3(global const uchar *in, global uchar *out, int w, int h) {
  int x = get_global_id(0), y = get_global_id(1); uchar v[9]; int n = 0;
  for (int dy = -1; dy <= 1; dy++) for (int dx = -1; dx <= 1; dx++) v[n++] = in[clamp(y + dy, 0, h - 1) * w + clamp(x + dx, 0, w - 1)];
  for (int i = 1; i < 9; i++) { uchar t = v[i]; int j = i; while (j > 0 && v[j - 1] > t) { v[j] = v[j - 1]; j--; } v[j] = t; }
  out[y * w + x] = v[4];
}
kernel void assign(global const float *pts, global const float *ctr, global int *lab, int n, int k, int d) {
  int i = get_global_id(0); if (i >= n) return; float best = INFINITY;
  for (int c = 0; c < k; c++) { float s = 0; for (int f = 0; f < d; f++) s += pown(pts[i * d + f] - ctr[c * d + f], 2); if (s < best) { best = s; lab[i] = c; } }
}
kernel void blackScholes(global const float *S, global const float *K, global const float *T, global float *call, float r, float v) {
  int i = get_global_id(0); float d1 = (log(S[i] / K[i]) + (r + 0.5 * v * v) * T[i]) / (v * sqrt(T[i])), d2 = d1 - v * sqrt(T[i]);
  call[i] = S[i] * 0.5 * erfc(-d1 * 0.70710678) - K[i] * exp(-r * T[i]) * 0.5 * erfc(-d2 * 0.70710678);
}
kernel void colMax(global const float *a, global float *m, int rows, int cols) {
  int c = get_global_id(0); float b = a[c]; for (int r = 1; r < rows; r++) b = fmax(b, a[r * cols + c]); m[c] = b;
}
kernel void letters(global const char *s, global int *bins, int n) {
  int i = get_global_id(0); if (i < n && s[i] >= 'a' && s[i] <= 'z') atomic_inc(&bins[s[i] - 'a']);
}
kernel void rotate90(global const uint *in, global uint *out, int w, int h) {
  int x = get_global_id(0), y = get_global_id(1); out[x * h + (h - 1 - y)] = in[y * w + x];
}
kernel void potential(global const float4 *atoms, global float *grid, int na, int w, float step) {
  int x = get_global_id(0), y = get_global_id(1); float e = 0;
  for (int a = 0; a < na; a++) { float dx = x * step - atoms[a].x, dy = y * step - atoms[a].y; e += atoms[a].w / sqrt(dx * dx + dy * dy + atoms[a].z * atoms[a].z); }
  grid[y * w + x] = e;
}
kernel void bilinear(global const float *src, global float *dst, int sw, int sh, int dw, int dh) {
  int x = get_global_id(0), y = get_global_id(1); if (x >= dw || y >= dh) return;
  float fx = (float)x * (sw - 1) / dw, fy = (float)y * (sh - 1) / dh; int ix = fx, iy = fy; fx -= ix; fy -= iy;
  dst[y * dw + x] = mix(mix(src[iy * sw + ix], src[iy * sw + ix + 1], fx), mix(src[(iy + 1) * sw + ix], src[(iy + 1) * sw + ix + 1], fx), fy);
}
kernel void dotSerial(global const float *a, global const float *b, global float *out, int n) {
  if (get_global_id(0) == 0) { float s = 0; for (int i = 0; i < n; i++) s += a[i] * b[i]; *out = s; }
}
kernel void cumsumRows(global float *a, int rows, int cols) {
  int r = get_global_id(0); for (int c = 1; c < cols; c++) a[r * cols + c] += a[r * cols + c - 1];
}
kernel void gram(global const float *x, global float *g, int n, int d) {
  int i = get_global_id(1), j = get_global_id(0); float s = 0; for (int k = 0; k < d; k++) s += x[i * d + k] * x[j * d + k]; g[i * n + j] = s;
}
kernel void threshold(global const uchar *in, global uchar *out, uchar t) { size_t i = get_global_id(0); out[i] = in[i] > t ? 255 : 0; }
kernel void depthwise(global const float *in, global const float *w, global float *out, int C, int H, int W, int K) {
  int x = get_global_id(0), y = get_global_id(1), c = get_global_id(2); float s = 0;
  for (int p = 0; p < K; p++) for (int q = 0; q < K; q++) s += in[(c * (H + K - 1) + y + p) * (W + K - 1) + x + q] * w[(c * K + p) * K + q];
  out[(c * H + y) * W + x] = s;
}
kernel void piSlices(global float *part, int per, float dx) {
  int g = get_global_id(0); part[g] = 0; for (int i = g * per; i < (g + 1) * per; i++) { float x = (i + 0.5) * dx; part[g] += 4.0 / (1.0 + x * x); }
}
kernel void sad(global const uchar *l, global const uchar *r, global int *disp, int w, int maxd) {
  int x = get_global_id(0), y = get_global_id(1), best = 1 << 30;
  for (int d = 0; d < maxd && d <= x; d++) { int s = 0; for (int j = 0; j < 7; j++) for (int i = 0; i < 7; i++) s += abs(l[(y + j) * w + x + i] - r[(y + j) * w + x + i - d]); if (s < best) { best = s; disp[y * w + x] = d; } }
}
kernel void normalise(global float *v, global const float *norm, int n) { int i = get_global_id(0); if (i < n) v[i] = v[i] / sqrt(norm[0]); }
kernel void horner(global const float *c, global const float *x, global float *y, int deg) {
  int i = get_global_id(0); float s = 0; for (int k = 0; k <= deg; k++) s += c[k] * pow(x[i], (float)k); y[i] = s;
}
kernel void outer(global const float *u, global const float *v, global float *m, int n) {
  int i = get_global_id(0); for (int j = 0; j < n; j++) m[i * n + j] = u[i] * v[j];
}
