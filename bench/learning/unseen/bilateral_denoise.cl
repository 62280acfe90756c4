#define RADIUS 2

// An edge-preserving 5x5 bilateral filter; taps outside the image are skipped.
// @workload width=512 height=384 sigmaSpace=1.5 sigmaRange=0.2 noisy[width*height]=uniform(0,1) clean[width*height]
// @workload[gpu] width=4096 height=3072
// @launch global=(width,height) local=(16,8)
__kernel void bilateral_denoise(__global const float* noisy, __global float* clean, int width, int height,
                                float sigmaSpace, float sigmaRange)
{
    int px = get_global_id(0), py = get_global_id(1);
    if (px >= width || py >= height) return;

    float centre = noisy[py * width + px];
    float total = 0.0f, weights = 0.0f;
    for (int dy = -RADIUS; dy <= RADIUS; dy++) {
        for (int dx = -RADIUS; dx <= RADIUS; dx++) {
            int sx = px + dx, sy = py + dy;
            if (sx < 0 || sy < 0 || sx >= width || sy >= height) continue;
            float v = noisy[sy * width + sx];
            float w = exp(-(dx * dx + dy * dy) / (2.0f * sigmaSpace * sigmaSpace)
                          - (v - centre) * (v - centre) / (2.0f * sigmaRange * sigmaRange));
            total += w * v;
            weights += w;
        }
    }
    clean[py * width + px] = total / weights;
}
