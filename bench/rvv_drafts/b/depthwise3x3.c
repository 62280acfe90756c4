#include <riscv_vector.h>

/* 3x3 depthwise convolution, planar, with one pixel of zero padding. */
// @workload C=4 H=28 W=56 img[C*H*W] k[C*9] res[C*H*W]
void depthwise3x3(int C, int H, int W, const float *img, const float *k, float *res)
{
    int c, oy, ox, ky, kx;
    for (c = 0; c < C; c++)
        for (oy = 0; oy < H; oy++)
            for (ox = 0; ox < W; ox++) {
                float s = 0;
                for (ky = 0; ky < 3; ky++) {
                    int iy = oy + ky - 1;
                    if (iy < 0 || iy >= H) continue;
                    for (kx = 0; kx < 3; kx++) {
                        int ix = ox + kx - 1;
                        if (ix < 0 || ix >= W) continue;
                        s += img[(c * H + iy) * W + ix] * k[c * 9 + ky * 3 + kx];
                    }
                }
                res[(c * H + oy) * W + ox] = s;
            }
}
