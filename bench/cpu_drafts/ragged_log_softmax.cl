// Log-softmax with a temperature over the first `lengths[row]` logits of each row. The padding becomes zero.
// @workload rows=1024 width=2000 temperature=0.7 logits[rows*width] lengths[rows]=ints(1,width+1) out[rows*width]
// @launch global=(rows) local=(64)
// @require temperature>0
__kernel void ragged_log_softmax(__global const float *logits, __global const int *lengths, __global float *out,
                                 int rows, int width, float temperature)
{
    int row = get_global_id(0);
    if (row >= rows) return;

    __global const float *in = &logits[row * width];
    int length = lengths[row];
    float peak = in[0];
    int j = 1;
    while (j < length) {
        if (in[j] > peak) peak = in[j];
        j++;
    }
    float mass = 0.0f;
    for (j = length - 1; j >= 0; j--)
        mass += exp((in[j] - peak) / temperature);
    for (j = 0; j < width; j++)
        out[row * width + j] = j < length ? (in[j] - peak) / temperature - log(mass) : 0.0f;
}
