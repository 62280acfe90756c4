__global__ void add_twice(const float *x, float *y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += 2.0f * x[i];
}

extern "C" void launch(const float *x, float *y, int n) { add_twice<<<(n + 255) / 256, 256>>>(x, y, n); }
