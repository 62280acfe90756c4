#include <cuda_runtime.h>
#include <math.h>

__device__ float pixel(const float *img, int x, int y, int w, int h)
{
    return (x < 0 || y < 0 || x >= w || y >= h) ? 0.0f : img[y * w + x];
}

// The size of an image's gradient.
// @workload w=8192 h=6144 img[w*h] mag[w*h]
__global__ void sobel(const float *img, float *mag, int w, int h)
{
    const float kx[3][3] = {{-1, 0, 1}, {-2, 0, 2}, {-1, 0, 1}};
    int y = blockIdx.x * blockDim.x + threadIdx.x;
    int x = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= w || y >= h) return;
    float gx = 0, gy = 0;
    for (int j = 0; j < 3; j++)
        for (int i = 0; i < 3; i++) {
            float v = pixel(img, x + i - 1, y + j - 1, w, h);
            gx += kx[j][i] * v;
            gy += kx[i][j] * v;
        }
    mag[y * w + x] = sqrt(gx * gx + gy * gy);
}

extern "C" void run(const float *img, float *mag, int w, int h)
{
    sobel<<<dim3((h + 15) / 16, (w + 15) / 16), dim3(16, 16)>>>(img, mag, w, h);
}
