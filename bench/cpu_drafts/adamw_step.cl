// One step of AdamW, in place.
// @workload count=2000000 step=10 rate=0.001 beta1=0.9 beta2=0.999 decay=0.01 param[count] grad[count] first[count] second[count]=uniform(0,1)
// @launch global=(count) local=(256)
__kernel void adamw_step(__global float *param, __global const float *grad, __global float *first,
                         __global float *second, ulong count, int step, float rate, float beta1, float beta2,
                         float decay)
{
    size_t i = get_global_id(0);
    if (i >= count) return;

    first[i] = mix(grad[i], first[i], beta1);
    second[i] = beta2 * second[i] + (1 - beta2) * grad[i] * grad[i];
    float m = first[i] / (1 - pow(beta1, (float)step));
    float v = second[i] / (1 - pow(beta2, (float)step));
    param[i] -= rate * (m / (sqrt(v) + 1e-8f) + decay * param[i]);
}
