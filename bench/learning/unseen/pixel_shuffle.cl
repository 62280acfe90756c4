// Depth to space for super-resolution: [C*r*r][H][W] becomes [C][H*r][W*r].
// @workload C=3 H=360 W=320 r=3 input[C*r*r*H*W] output[C*r*r*H*W]
// @workload[gpu] H=1440 W=1280
// @launch global=(C*r*r*H*W) local=(256)
// @require r>0
__kernel void pixel_shuffle(__global const float* input, __global float* output, int C, int H, int W, int r) {
    int gid = get_global_id(0);
    int outW = W * r;
    int outH = H * r;
    if (gid < C * outH * outW) {
        int ox = gid % outW;
        int oy = (gid / outW) % outH;
        int c = gid / (outW * outH);
        int plane = c * r * r + (oy % r) * r + ox % r;
        output[gid] = input[(plane * H + oy / r) * W + ox / r];
    }
}
