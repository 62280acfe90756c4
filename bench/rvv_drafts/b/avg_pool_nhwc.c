#include <riscv_vector.h>
#include <stdint.h>

// Average pooling with square windows that do not overlap, channels last, rounding to nearest.
// @workload out_h=6 out_w=6 win=3 depth=48 input[out_h*win*out_w*win*depth] output[out_h*out_w*depth]
// @require win>0 && win<100
void avg_pool_nhwc(const int8_t *input, int8_t *output, int out_h, int out_w, int win, int depth)
{
    const int in_w = out_w * win;
    for (int y = 0; y < out_h; ++y) {
        for (int x = 0; x < out_w; ++x) {
            for (int ch = 0; ch < depth; ++ch) {
                int32_t acc = 0;
                int n = 0;
                for (int fy = 0; fy < win; ++fy) {
                    for (int fx = 0; fx < win; ++fx) {
                        acc += input[((y * win + fy) * in_w + x * win + fx) * depth + ch];
                        ++n;
                    }
                }
                acc = acc > 0 ? (acc + n / 2) / n : (acc - n / 2) / n;
                output[(y * out_w + x) * depth + ch] = (int8_t)acc;
            }
        }
    }
}
