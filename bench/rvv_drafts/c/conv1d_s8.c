#include <riscv_vector.h>
#include <stdint.h>

// A quantised 1-D convolution, channels last, as in a keyword spotter. The reference version.
// @workload steps=24 taps=3 cin=32 cout=32 zero_point=3 shift=9 input[(steps+taps-1)*cin] filter[cout*taps*cin] bias[cout]=ints(-1000,1000) output[steps*cout]
// @require shift>=0 && shift<31
void conv1d_s8(const int8_t *input, const int8_t *filter, const int32_t *bias, int8_t *output,
               int steps, int taps, int cin, int cout, int zero_point, int shift)
{
    for (int t = 0; t < steps; ++t) {
        for (int oc = 0; oc < cout; ++oc) {
            int32_t acc = bias[oc];
            for (int k = 0; k < taps; ++k)
                for (int ic = 0; ic < cin; ++ic)
                    acc += (input[(t + k) * cin + ic] - zero_point) * filter[(oc * taps + k) * cin + ic];
            acc >>= shift;
            if (acc > 127) acc = 127;
            if (acc < -128) acc = -128;
            output[t * cout + oc] = (int8_t)acc;
        }
    }
}
