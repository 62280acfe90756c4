#define BIAS 132
#define CLIP 32635

// Compresses 16-bit PCM to 8-bit mu-law.
// @workload samples=10000000 pcm[samples]=ints(-32768,32768) code[samples]
// @workload[gpu] samples=100000000
// @launch global=(samples) local=(256)
__kernel void mulaw_encode(__global const short *pcm, __global uchar *code, uint samples)
{
    uint i = get_global_id(0);
    if (i >= samples)
        return;

    int s = pcm[i];
    int sign_bit = 0;
    if (s < 0) {
        s = -s;
        sign_bit = 0x80;
    }
    if (s > CLIP)
        s = CLIP;
    s += BIAS;
    int exponent = 24 - clz(s);
    int mantissa = (s >> (exponent + 3)) & 0x0F;
    code[i] = (uchar)~(sign_bit | (exponent << 4) | mantissa);
}
