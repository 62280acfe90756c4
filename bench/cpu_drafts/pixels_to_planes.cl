// Turns a batch of interleaved 8-bit images into normalised planes of floats: NHWC to NCHW.
// @workload N=8 H=384 W=384 C=3 pixels[N*H*W*C] mean[C] deviation[C]=uniform(0.2,0.3) planes[N*C*H*W]
// @launch global=(W,H,N*C) local=(16,8,1)
__kernel void pixels_to_planes(__global const uchar *pixels, __constant float *mean, __constant float *deviation,
                               __global float *planes, int N, int H, int W, int C)
{
    int w = get_global_id(0), h = get_global_id(1), plane = get_global_id(2);
    int n = plane / C, c = plane % C;
    if (w < W && h < H && n < N)
        planes[((n * C + c) * H + h) * W + w] = (pixels[((n * H + h) * W + w) * C + c] / 255.0f - mean[c]) / deviation[c];
}
