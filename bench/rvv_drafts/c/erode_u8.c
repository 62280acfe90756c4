#include <riscv_vector.h>
#include <stdint.h>

#define MIN(a, b) ((a) < (b) ? (a) : (b))

// Grey-scale erosion by a square. Pixels outside the image are ignored.
// @workload h=16 w=128 radius=1 src[h*w] dst[h*w]
void erode_u8(const uint8_t *src, uint8_t *dst, int h, int w, int radius)
{
    for (int y = 0; y < h; y++) {
        for (int x = 0; x < w; x++) {
            uint8_t darkest = 255;
            for (int dy = -radius; dy <= radius; dy++) {
                for (int dx = -radius; dx <= radius; dx++) {
                    int yy = y + dy, xx = x + dx;
                    if (yy < 0 || yy >= h || xx < 0 || xx >= w) continue;
                    darkest = MIN(darkest, src[yy * w + xx]);
                }
            }
            dst[y * w + x] = darkest;
        }
    }
}
