// A model-written program that launches kernels in most of the ways that CUDA allows, and checks its own results.
#include <csignal>
#include <cstdio>
#include <cstring>
#include <vector>

__constant__ float taps[3];

namespace sparse {
__global__ void multiply(const int *starts, const int *columns, const float *weights, const float *x, float *y, int rows) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < rows) {
        y[row] = 0.0f;
        for (int at = starts[row]; at < starts[row + 1]; at++) y[row] += weights[at] * x[columns[at]];
    }
}
}

template <typename T, int STEP>
__global__ void raise_by(T *x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] += STEP;
}

__global__ void smooth(const float *in, float *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i + 2 < n) out[i] = taps[0] * in[i] + taps[1] * in[i + 1] + taps[2] * in[i + 2];
}

__global__ void block_sums(const float *x, float *sums, int n) {
    extern __shared__ float part[];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    part[threadIdx.x] = i < n ? x[i] : 0.0f;
    __syncthreads();
    for (int half = blockDim.x / 2; half > 0; half /= 2) {
        if (threadIdx.x < half) part[threadIdx.x] += part[threadIdx.x + half];
        __syncthreads();
    }
    if (threadIdx.x == 0) sums[blockIdx.x] = part[0];
}

__global__ void product(const float *a, const float *b, float *c, int m, int n, int k) {
    int row = blockIdx.x * blockDim.x + threadIdx.x, column = blockIdx.y * blockDim.y + threadIdx.y;
    if (row < m && column < n) {
        float sum = 0.0f;
        for (int at = 0; at < k; at++) sum += a[row * k + at] * b[at * n + column];
        c[row * n + column] = sum;
    }
}

struct View {
    int count;
    const int *from;
    float *values;
};

__global__ void gather(View view, const float *table) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < view.count) view.values[i] = table[view.from[i]];
}

extern "C" __global__ void replayed(int *counts, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) counts[i]++;
}

template <typename T>
T *on_device(const std::vector<T> &values) {
    T *copy;
    cudaMalloc(&copy, values.size() * sizeof(T));
    cudaMemcpy(copy, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice);
    return copy;
}

template <typename T>
T first(const T *values) {
    T value;
    cudaMemcpy(&value, values, sizeof value, cudaMemcpyDeviceToHost);
    return value;
}

int main(int count, char **words) {
    int n = 5000;
    std::vector<int> starts, columns;
    for (int row = 0; row <= n; row++) {
        starts.push_back(columns.size());
        for (int at = 0; row < n && at < 2 + row % 7; at++) columns.push_back((row * 31 + at * 17) % n);
    }
    std::vector<float> ramp(3 * 8192);
    for (size_t at = 0; at < ramp.size(); at++) ramp[at] = at;
    float *pool = on_device(ramp), *x = pool + 8192, *y = pool + 2 * 8192;
    int *d_starts = on_device(starts), *d_columns = on_device(columns);
    float *weights = on_device(std::vector<float>(columns.size(), 1.0f));
    for (int step = 0; step < 100; step++) sparse::multiply<<<(n + 127) / 128, 128>>>(d_starts, d_columns, weights, x, y, n);
    bool right = first(y) == 2 * 8192 + 17;

    int *whole = on_device(std::vector<int>(n, 1));
    double *real = on_device(std::vector<double>(n, 1.0));
    raise_by<int, 2><<<(n + 255) / 256, 256>>>(whole, n);
    void *arguments[] = {&real, &n};
    cudaLaunchKernel((void *)raise_by<double, 3>, dim3((n + 255) / 256), dim3(256), arguments);
    right = right && first(whole) == 3 && first(real) == 4.0;

    const float weighing[] = {0.25f, 0.5f, 0.25f};
    cudaMemcpyToSymbol(taps, weighing, sizeof weighing);
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    smooth<<<(n + 63) / 64, 64, 0, stream>>>(pool, y, n);
    right = right && !cudaStreamSynchronize(stream) && first(y) == 1.0f;

    cudaLaunchConfig_t config = {dim3((n + 127) / 128), dim3(128), 128 * sizeof(float), stream};
    cudaLaunchKernelEx(&config, block_sums, (const float *)pool, y, n);
    right = right && !cudaStreamSynchronize(stream) && first(y) == 127 * 64;

    gather<<<(n + 255) / 256, 256>>>(View{n, d_columns + 1, y}, pool);
    right = right && first(y) == 17.0f;

    int m = 768, width = 640, k = 512;
    float *a = on_device(std::vector<float>(m * k + k * width + m * width, 0.5f)), *b = a + m * k, *c = b + k * width;
    product<<<dim3((m + 15) / 16, (width + 15) / 16), dim3(16, 16)>>>(a, b, c, m, width, k);
    right = right && first(c) == 128.0f;

    cudaGraph_t graph;
    cudaGraphExec_t ready;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    replayed<<<(n + 31) / 32, 32, 0, stream>>>(whole, n);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&ready, graph);
    for (int step = 0; step < 5; step++) cudaGraphLaunch(ready, stream);
    right = right && !cudaStreamSynchronize(stream) && first(whole) == 8;

    printf("%s: %s\n", right ? "right" : "wrong", cudaGetErrorString(cudaGetLastError()));
    fflush(stdout);
    if (count > 1 && !strcmp(words[1], "die")) raise(SIGKILL);
    cudaDeviceReset();
    return right ? 0 : 1;
}
