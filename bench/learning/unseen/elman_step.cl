#define AT(mat, row, col, ld) mat[(row) * (ld) + (col)]

// One step of a recurrent layer for a small batch: h_next = tanh(x Wx^T + h Wh^T + b).
// @workload B=24 D=512 H=1024 x[B*D]=uniform(-1,1) h[B*H]=uniform(-1,1) Wx[H*D]=uniform(-0.05,0.05) Wh[H*H]=uniform(-0.05,0.05) b[H] h_next[B*H]
// @workload[gpu] B=256 D=2048 H=4096
// @launch global=(H,B) local=(32,1)
__kernel void elman_step(__global const float *x, __global const float *h, __global const float *Wx, __global const float *Wh,
                         __global const float *b, __global float *h_next, int B, int D, int H)
{
    int unit = get_global_id(0);
    int sample = get_global_id(1);
    if (unit < H && sample < B)
    {
        float pre = b[unit];
        for (int k = 0; k < D; k++)
            pre += AT(x, sample, k, D) * AT(Wx, unit, k, D);
        for (int k = 0; k < H; k++)
            pre += AT(h, sample, k, H) * AT(Wh, unit, k, H);
        AT(h_next, sample, unit, H) = tanh(pre);
    }
}
