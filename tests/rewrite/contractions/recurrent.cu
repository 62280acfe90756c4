// A gated cell: three products into two sums, with the state's weights in both layouts.
// @workload B=40 D=24 H=72 x[B*D] h[B*H] Wx[H*D] Wh[H*H] Wg[H*H] bias[H] next[B*H]
__global__ void recurrent(const float *x, const float *h, const float *Wx, const float *Wh, const float *Wg,
                          const float *bias, float *next, int B, int D, int H)
{
    const int unit = blockIdx.x * blockDim.x + threadIdx.x, sample = blockIdx.y;
    if (unit >= H || sample >= B) return;
    float pre = bias[unit];
    // The input.
    for (int k = 0; k < D; k++) pre += x[sample * D + k] * Wx[unit * D + k];
    // The state.
    for (int k = 0; k < H; k++) pre += h[sample * H + k] * Wh[unit * H + k];
    float gate = 1.0f;
    const float *column = Wg + unit;
    for (int j = 0; j < H; j++) gate += h[sample * H + j] * column[j * H];
    next[sample * H + unit] = pre * gate;
}

void run(const float *x, const float *h, const float *Wx, const float *Wh, const float *Wg, const float *bias,
         float *next, int B, int D, int H)
{
    recurrent<<<dim3((H + 63) / 64, B), 64>>>(x, h, Wx, Wh, Wg, bias, next, B, D, H);
}
