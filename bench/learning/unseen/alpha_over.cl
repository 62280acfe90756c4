typedef uchar u8;

// Composites an RGBA overlay onto an RGB frame in place.
// @workload pixels=2560*1920 overlay[4*pixels] frame[3*pixels]
// @workload[gpu] pixels=8192*8192
// @launch global=(pixels) local=(64)
__kernel void alpha_over(__global const u8 *overlay, __global u8 *frame, int pixels)
{
    int p = get_global_id(0);
    if (p >= pixels) return;

    int alpha = overlay[4 * p + 3];
    for (int ch = 0; ch < 3; ch++) {
        int mixed = overlay[4 * p + ch] * alpha + frame[3 * p + ch] * (255 - alpha);
        frame[3 * p + ch] = (u8)((mixed + 127) / 255);
    }
}
