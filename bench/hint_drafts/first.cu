// Model-written first drafts in assorted styles, for counting hints. They are read, never run.
#include <cuda_runtime.h>
#include <math.h>
struct Particle { float x, y, z, vx, vy, vz, mass; };
__global__ void drift(Particle *p, float dt, int n) {
  int i = threadIdx.x + blockIdx.x * blockDim.x;
  if (i < n) { p[i].x += p[i].vx * dt; p[i].y += p[i].vy * dt; p[i].z += p[i].vz * dt; }
}
__global__ void batchnormMean(const float *x, float *mean, int N, int C, int HW) {
  int c = blockIdx.x * blockDim.x + threadIdx.x;
  if (c >= C) return;
  float s = 0;
  for (int n = 0; n < N; ++n) for (int i = 0; i < HW; ++i) s += x[(n * C + c) * HW + i];
  mean[c] = s / (N * HW);
}
__global__ void sumAll(const float *x, float *total, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) atomicAdd(total, x[i]);
}
__global__ void rgb2hsvValue(const unsigned char *rgb, float *v, int w, int h) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= w || y >= h) return;
  int o = 3 * (y * w + x);
  v[y * w + x] = max(rgb[o], max(rgb[o + 1], rgb[o + 2])) / 255.0;
}
__global__ void mandelbrot(int *out, int w, int h, int maxIter) {
  int px = blockIdx.x * blockDim.x + threadIdx.x, py = blockIdx.y * blockDim.y + threadIdx.y;
  if (px >= w || py >= h) return;
  float cr = -2.0 + 3.0 * px / w, ci = -1.5 + 3.0 * py / h, zr = 0, zi = 0; int it = 0;
  while (it < maxIter && sqrt(zr * zr + zi * zi) < 2.0) { float t = zr * zr - zi * zi + cr; zi = 2 * zr * zi + ci; zr = t; it++; }
  out[py * w + px] = it;
}
__global__ void crossEntropy(const float *logits, const int *label, float *loss, int B, int V) {
  int b = blockIdx.x * blockDim.x + threadIdx.x;
  if (b < B) { const float *row = logits + (size_t)b * V; float m = -1e30f, z = 0.f;
    for (int v = 0; v < V; v++) m = fmaxf(m, row[v]);
    for (int v = 0; v < V; v++) z += expf(row[v] - m);
    loss[b] = logf(z) + m - row[label[b]]; }
}
__global__ void reduceInterleaved(const float *in, float *out, int n) {
  __shared__ float s[256]; unsigned t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  s[t] = i < n ? in[i] : 0; __syncthreads();
  for (unsigned k = 1; k < blockDim.x; k *= 2) { if (t % (2 * k) == 0) s[t] += s[t + k]; __syncthreads(); }
  if (t == 0) out[blockIdx.x] = s[0];
}
__global__ void csrSpmv(int rows, const int *ptr, const int *col, const float *val, const float *x, float *y) {
  int r = blockDim.x * blockIdx.x + threadIdx.x;
  if (r < rows) { float d = 0; for (int j = ptr[r]; j < ptr[r + 1]; j++) d += val[j] * x[col[j]]; y[r] = d; }
}
__global__ void adam(float *w, const float *g, float *m, float *v, int n, int t, float lr) {
  int i = blockIdx.x * blockDim.x + threadIdx.x; if (i >= n) return;
  m[i] = 0.9f * m[i] + 0.1f * g[i]; v[i] = 0.999f * v[i] + 0.001f * g[i] * g[i];
  w[i] -= lr * (m[i] / (1 - powf(0.9f, t))) / (sqrtf(v[i] / (1 - powf(0.999f, t))) + 1e-8f);
}
__global__ void prefixNaive(const float *x, float *y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) { float s = 0; for (int j = 0; j <= i; j++) s += x[j]; y[i] = s; }
}
__global__ void nchwToNhwc(const float *src, float *dst, int N, int C, int H, int W) {
  int idx = blockIdx.x * blockDim.x + threadIdx.x; if (idx >= N * C * H * W) return;
  int w = idx % W, h = idx / W % H, c = idx / (W * H) % C, n = idx / (W * H * C);
  dst[((n * H + h) * W + w) * C + c] = src[idx];
}
__global__ void life(const char *a, char *b, int n) {
  int r = blockIdx.x * blockDim.x + threadIdx.x, c = blockIdx.y * blockDim.y + threadIdx.y;
  if (r >= n || c >= n) return; int k = 0;
  for (int i = -1; i <= 1; i++) for (int j = -1; j <= 1; j++) if (i || j) k += a[((r + i + n) % n) * n + (c + j + n) % n];
  b[r * n + c] = k == 3 || (k == 2 && a[r * n + c]);
}
__global__ void rope(float *q, int T, int H, int D) {
  int t = blockIdx.x, h = threadIdx.x;
  for (int d = 0; d < D; d += 2) { float f = t / powf(10000.f, (float)d / D); float *p = q + (t * H + h) * D + d;
    float a = p[0], b = p[1]; p[0] = a * cosf(f) - b * sinf(f); p[1] = a * sinf(f) + b * cosf(f); }
}
__global__ void biasGrad(const float *dy, float *db, int B, int C) {
  int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < B * C) atomicAdd(&db[i % C], dy[i]);
}
__global__ void dft(const float2 *x, float2 *X, int n) {
  int k = blockIdx.x * blockDim.x + threadIdx.x; if (k >= n) return;
  X[k].x = 0; X[k].y = 0;
  for (int j = 0; j < n; j++) { float a = -2 * M_PI * j * k / n; X[k].x += x[j].x * cos(a) - x[j].y * sin(a); X[k].y += x[j].x * sin(a) + x[j].y * cos(a); }
}
__global__ void floydStep(int *d, int k, int n) {
  int i = blockIdx.y * blockDim.y + threadIdx.y, j = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n && j < n && d[i * n + k] + d[k * n + j] < d[i * n + j]) d[i * n + j] = d[i * n + k] + d[k * n + j];
}
__global__ void embedding(const int *tok, const float *table, float *out, int T, int D) {
  int t = blockIdx.x * blockDim.x + threadIdx.x; if (t >= T) return;
  for (int d = 0; d < D; d++) out[t * D + d] = table[tok[t] * D + d];
}
__global__ void rankSort(const int *key, int *sorted, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x; if (i >= n) return; int r = 0;
  for (int j = 0; j < n; j++) r += key[j] < key[i] || (key[j] == key[i] && j < i);
  sorted[r] = key[i];
}
__global__ void swiglu(const float *a, const float *b, float *y, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) y[i] = a[i] / (1.f + expf(-a[i])) * b[i];
}
__global__ void countPositive(const float *x, int *count, int *where, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n && x[i] > 0) where[atomicAdd(count, 1)] = i;
}
