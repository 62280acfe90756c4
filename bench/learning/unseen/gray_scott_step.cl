#define IDX(i, j) ((i) * cols + (j))

// One explicit step of Gray-Scott reaction-diffusion on a periodic grid.
// @workload rows=1400 cols=1400 Du=0.16 Dv=0.08 feed=0.035 kill=0.065 u[rows*cols]=uniform(0,1) v[rows*cols]=uniform(0,1) u_new[rows*cols] v_new[rows*cols]
// @workload[gpu] rows=5000 cols=5000
// @launch global=(cols,rows) local=(16,16)
__kernel void gray_scott_step(__global const float *u, __global const float *v, __global float *u_new, __global float *v_new,
                              int rows, int cols, float Du, float Dv, float feed, float kill)
{
    int j = get_global_id(0);
    int i = get_global_id(1);
    if (i >= rows || j >= cols) return;

    int up = (i + rows - 1) % rows, down = (i + 1) % rows;
    int left = (j + cols - 1) % cols, right = (j + 1) % cols;
    float uc = u[IDX(i, j)], vc = v[IDX(i, j)];
    float lap_u = u[IDX(up, j)] + u[IDX(down, j)] + u[IDX(i, left)] + u[IDX(i, right)] - 4.0f * uc;
    float lap_v = v[IDX(up, j)] + v[IDX(down, j)] + v[IDX(i, left)] + v[IDX(i, right)] - 4.0f * vc;
    float reaction = uc * vc * vc;
    u_new[IDX(i, j)] = uc + Du * lap_u - reaction + feed * (1.0f - uc);
    v_new[IDX(i, j)] = vc + Dv * lap_v + reaction - (feed + kill) * vc;
}
