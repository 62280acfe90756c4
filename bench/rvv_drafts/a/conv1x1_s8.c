#include <riscv_vector.h>
#include <stdint.h>

static inline int8_t requantize(int32_t acc, int32_t multiplier, int shift, int32_t zero_point)
{
    int32_t v = (int32_t)(((int64_t)acc * multiplier + (1LL << 30)) >> 31);
    v = (v >> shift) + zero_point;
    return (int8_t)(v < -128 ? -128 : v > 127 ? 127 : v);
}

// A pointwise convolution, channels last.
// @workload pixels=36 c_in=48 c_out=32 in_offset=3 shift=7 out_offset=-5 input[pixels*c_in] filter[c_out*c_in] bias[c_out]=ints(-2000,2000) multiplier[c_out]=ints(1073741824,2000000000) output[pixels*c_out]
// @require shift>=0 && shift<31
void conv1x1_s8(const int8_t *input, const int8_t *filter, const int32_t *bias, const int32_t *multiplier, int8_t *output,
                int pixels, int c_in, int c_out, int32_t in_offset, int shift, int32_t out_offset)
{
    for (int p = 0; p < pixels; ++p) {
        for (int oc = 0; oc < c_out; ++oc) {
            int32_t acc = bias[oc];
            for (int ic = 0; ic < c_in; ++ic) {
                acc += (input[p * c_in + ic] + in_offset) * filter[oc * c_in + ic];
            }
            output[p * c_out + oc] = requantize(acc, multiplier[oc], shift, out_offset);
        }
    }
}
