typedef short voxel_t;

// For each pixel, the brightest voxel through a CT volume and how many voxels exceed a threshold.
// @workload nx=384 ny=384 nz=112 threshold=300 volume[nx*ny*nz]=ints(-1024,3072) brightest[nx*ny] thickness[nx*ny]
// @workload[gpu] nx=768 ny=768 nz=256
// @launch global=(nx,ny) local=(16,16)
__kernel void ct_slab_projection(__global const voxel_t *volume, __global voxel_t *brightest, __global int *thickness,
                                 int nx, int ny, int nz, int threshold)
{
    int x = get_global_id(0);
    int y = get_global_id(1);
    if (x >= nx || y >= ny) return;

    voxel_t peak = SHRT_MIN;
    int count = 0;
    int z = 0;
    while (z < nz) {
        voxel_t hu = volume[(z * ny + y) * nx + x];
        peak = max(peak, hu);
        if (hu > threshold) count++;
        z++;
    }
    brightest[y * nx + x] = peak;
    thickness[y * nx + x] = count;
}
