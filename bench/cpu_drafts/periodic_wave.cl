#define AT(y, x) ((((y) + ny) % ny) * nx + ((x) + nx) % nx)

__constant float WEIGHTS[3] = {-2.5f, 1.3333333f, -0.0833333f};

// One leapfrog step of the wave equation on a torus, fourth order in space. It overwrites the older field.
// @workload ny=1536 nx=1536 now[ny*nx] speed[ny*nx] older[ny*nx]
// @launch global=(nx,ny) local=(32,4)
// @require nx>=2 && ny>=2
__kernel void periodic_wave(__global const float *now, __global const float *speed, __global float *older,
                            int ny, int nx)
{
    const int x = get_global_id(0);
    const int y = get_global_id(1);
    if (x >= nx || y >= ny) return;

    float laplacian = 2.0f * WEIGHTS[0] * now[AT(y, x)];
    for (int r = 1; r <= 2; r++)
        laplacian += WEIGHTS[r] * (now[AT(y, x - r)] + now[AT(y, x + r)] + now[AT(y - r, x)] + now[AT(y + r, x)]);
    older[AT(y, x)] = 2.0f * now[AT(y, x)] - older[AT(y, x)] + speed[AT(y, x)] * laplacian;
}
