#include <cuda_runtime.h>
#include <math.h>

// A padded 3x3 convolution of channels-last images, with bias and a leaky ReLU.
// @workload B=16 H=56 W=56 Ci=64 Co=128 img[B*H*W*Ci] filt[9*Ci*Co] bias[Co] out[B*H*W*Co]
__global__ void conv_nhwc(const float *img, const float *filt, const float *bias, float *out,
                          int B, int H, int W, int Ci, int Co)
{
    int id = blockIdx.x * blockDim.x + threadIdx.x;
    if (id >= B * H * W * Co) return;
    int co = id % Co; id /= Co;
    int x = id % W;   id /= W;
    int y = id % H;
    int b = id / H;
    float acc = bias[co];
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++) {
            int yy = y + dy, xx = x + dx;
            if (yy < 0 || yy >= H || xx < 0 || xx >= W) continue;
            for (int ci = 0; ci < Ci; ci++)
                acc += img[((b * H + yy) * W + xx) * Ci + ci] * filt[(((dy + 1) * 3 + dx + 1) * Ci + ci) * Co + co];
        }
    out[((b * H + y) * W + x) * Co + co] = acc > 0 ? acc : 0.1f * acc;
}

extern "C" void run(const float *img, const float *filt, const float *bias, float *out,
                    int B, int H, int W, int Ci, int Co)
{
    conv_nhwc<<<(B * H * W * Co + 255) / 256, 256>>>(img, filt, bias, out, B, H, W, Ci, Co);
}
