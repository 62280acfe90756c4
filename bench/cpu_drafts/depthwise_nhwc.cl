// A depthwise convolution with padding over an NHWC image, then ReLU6.
// @workload H=112 W=112 C=96 R=5 image[H*W*C] filter[R*R*C] bias[C] result[H*W*C]
// @launch global=(H*W*C) local=(64)
kernel void depthwise_nhwc(global const float *image, global const float *filter, global const float *bias,
                           global float *result, int H, int W, int C, int R)
{
    int id = get_global_id(0);
    if (id >= H * W * C) return;
    int c = id % C, x = id / C % W, y = id / (C * W);

    float acc = bias[c];
    for (int dy = 0; dy < R; dy++) {
        int sy = y + dy - R / 2;
        if (sy < 0 || sy >= H) continue;
        for (int dx = 0; dx < R; dx++) {
            int sx = x + dx - R / 2;
            if (sx < 0 || sx >= W) continue;
            acc = mad(image[(sy * W + sx) * C + c], filter[(dy * R + dx) * C + c], acc);
        }
    }
    result[id] = clamp(acc, 0.0f, 6.0f);
}
