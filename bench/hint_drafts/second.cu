// Model-written first drafts in assorted styles, for counting hints. They are read, never run.
#include <cstdint>
#define GID (blockIdx.x * blockDim.x + threadIdx.x)
template <typename T> __global__ void groupNorm(const T* x, T* y, int groups, int len) {
  const int g = GID; if (g >= groups) return; T mu = 0, var = 0;
  for (int i = 0; i < len; ++i) mu += x[g * len + i]; mu /= len;
  for (int i = 0; i < len; ++i) var += (x[g * len + i] - mu) * (x[g * len + i] - mu);
  for (int i = 0; i < len; ++i) y[g * len + i] = (x[g * len + i] - mu) / sqrt(var / len + 1e-5);
}
__global__ void bmm(const float* A, const float* B, float* C, int M, int N, int K) {
  int b = blockIdx.z, r = blockIdx.x * 16 + threadIdx.x, c = blockIdx.y * 16 + threadIdx.y; if (r >= M || c >= N) return;
  A += b * M * K; B += b * K * N; float s = 0; int k = 0; while (k < K) { s += A[r * K + k] * B[k * N + c]; ++k; } C[(b * M + r) * N + c] = s;
}
__global__ void avgPool(const float* in, float* out, int C, int H, int W, int S) {
  int i = GID, OW = W / S, OH = H / S; if (i >= C * OH * OW) return; int x = i % OW, y = i / OW % OH, c = i / OW / OH; float s = 0;
  for (int p = 0; p < S; p++) for (int q = 0; q < S; q++) s += in[(c * H + y * S + p) * W + x * S + q]; out[i] = s / (S * S);
}
__global__ void sobel(const uint8_t* im, uint8_t* e, int w, int h) {
  int x = GID, y = blockIdx.y * blockDim.y + threadIdx.y; if (x < 1 || y < 1 || x > w - 2 || y > h - 2) return; const uint8_t* p = im + y * w + x;
  int gx = p[-w + 1] + 2 * p[1] + p[w + 1] - p[-w - 1] - 2 * p[-1] - p[w - 1], gy = p[w - 1] + 2 * p[w] + p[w + 1] - p[-w - 1] - 2 * p[-w] - p[-w + 1];
  e[y * w + x] = min(255, abs(gx) + abs(gy));
}
__global__ void mse(const float* a, const float* b, float* out, int n) { for (int i = GID; i < n; i += gridDim.x * blockDim.x) atomicAdd(out, (a[i] - b[i]) * (a[i] - b[i]) / n); }
__global__ void reverse(float* a, int n) { int i = GID; if (i < n / 2) { float t = a[i]; a[i] = a[n - 1 - i]; a[n - 1 - i] = t; } }
__global__ void dequant(const int8_t* q, const float* scale, float* w, int n, int group) { int i = GID; if (i < n) w[i] = q[i] * scale[i / group]; }
__global__ void hamming(const uint32_t* a, const uint32_t* b, int* d, int na, int nb, int words) {
  int i = blockIdx.y * blockDim.y + threadIdx.y, j = GID; if (i >= na || j >= nb) return; d[i * nb + j] = 0;
  for (int w = 0; w < words; w++) d[i * nb + j] += __popc(a[i * words + w] ^ b[j * words + w]);
}
__global__ void transposeShared(const float* in, float* out, int n) {
  __shared__ float t[32][32]; int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y; t[threadIdx.y][threadIdx.x] = in[y * n + x]; __syncthreads();
  out[(blockIdx.x * 32 + threadIdx.y) * n + blockIdx.y * 32 + threadIdx.x] = t[threadIdx.x][threadIdx.y];
}
__global__ void lstmGates(const float* z, float* c, float* h, int B, int H) {
  int i = GID; if (i >= B * H) return; const float* g = z + (i / H) * 4 * H + i % H;
  c[i] = c[i] / (1.0 + exp(-g[H])) + tanh(g[2 * H]) / (1.0 + exp(-g[0])); h[i] = tanh(c[i]) / (1.0 + exp(-g[3 * H]));
}
__global__ void pagerank(const int* off, const int* src, const float* pr, const int* deg, float* nx, int n) {
  int v = GID; if (v >= n) return; nx[v] = 0.15f / n; for (int e = off[v]; e < off[v + 1]; ++e) nx[v] += 0.85f * pr[src[e]] / deg[src[e]];
}
__global__ void topOne(const float* s, int* idx, int rows, int cols) {
  int r = blockIdx.x; if (threadIdx.x) return; int b = 0; for (int c = 1; c < cols; c++) if (s[r * cols + c] > s[r * cols + b]) b = c; idx[r] = b;
}
__global__ void leakyRelu(float* x, int n) { int i = GID; if (i < n) x[i] = x[i] > 0 ? x[i] : 0.01 * x[i]; }
__global__ void upsample2(const float* in, float* out, int w, int h) { int x = GID, y = blockIdx.y; if (x < 2 * w) out[y * 2 * w + x] = in[(y / 2) * w + x / 2]; }
__global__ void autocorr(const float* x, float* r, int n, int lags) { int l = GID; if (l >= lags) return; float s = 0; for (int i = 0; i + l < n; i++) s += x[i] * x[i + l]; r[l] = s; }
