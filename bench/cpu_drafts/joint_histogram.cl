int bin_of(float value, float low, float high, int bins)
{
    int bin = (int)floor((value - low) / (high - low) * bins);
    return min(max(bin, 0), bins - 1);
}

// Counts pairs of intensities in two images, as for mutual information. Masked pixels are left out.
// @workload width=2048 height=1024 bins=32 low=-1 high=1 fixed[width*height] moving[width*height] mask[width*height]=ints(0,8) counts[bins*bins]
// @launch global=(width,height) local=(16,16)
// @require high>low
__kernel void joint_histogram(__global const float *fixed, __global const float *moving, __global const uchar *mask,
                              volatile __global uint *counts, int width, int height, int bins, float low, float high)
{
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    if (at.x >= width || at.y >= height) return;

    int pixel = at.y * width + at.x;
    if (mask[pixel])
        atomic_inc(&counts[bin_of(fixed[pixel], low, high, bins) * bins + bin_of(moving[pixel], low, high, bins)]);
}
