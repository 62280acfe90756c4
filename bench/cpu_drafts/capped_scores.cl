// Causal attention scores with grouped key heads and a soft cap. One work-item for each query.
// @workload heads=8 group=4 seq=256 dim=64 cap=30 q[seq*heads*dim] k[seq*(heads/group)*dim] scores[heads*seq*seq]
// @launch global=(seq,heads) local=(32,1)
// @require heads%group==0
__kernel void capped_scores(__global const float *q, __global const float *k, __global float *scores,
                            const int heads, const int group, const int seq, const int dim, const float cap)
{
    const int t = get_global_id(0);
    const int h = get_global_id(1);
    if (t >= seq || h >= heads) return;

    __global const float *query = q + (t * heads + h) * dim;
    __global float *row = scores + (h * seq + t) * seq;
    const float scale = 1.0f / sqrt((float)dim);
    for (int s = 0; s <= t; ++s) {
        __global const float *key = k + (s * (heads / group) + h / group) * dim;
        float product = 0.0f;
        for (int d = 0; d < dim; ++d) product += query[d] * key[d];
        row[s] = cap * tanh(product * scale / cap);
    }
    for (int s = t + 1; s < seq; ++s) row[s] = -INFINITY;
}
