#include <riscv_vector.h>
#include <stdint.h>
#include <stdlib.h>

// @workload width=160 height=40 src[width*height] dst[width*height]
void sobel(const uint8_t* src, uint8_t* dst, int width, int height) {
    static const int kx[3][3] = {{-1, 0, 1}, {-2, 0, 2}, {-1, 0, 1}};
    static const int ky[3][3] = {{-1, -2, -1}, {0, 0, 0}, {1, 2, 1}};
    for (int y = 1; y < height - 1; y++) {
        for (int x = 1; x < width - 1; x++) {
            int gx = 0, gy = 0;
            for (int j = -1; j <= 1; j++) {
                for (int i = -1; i <= 1; i++) {
                    int p = src[(y + j) * width + x + i];
                    gx += p * kx[j + 1][i + 1];
                    gy += p * ky[j + 1][i + 1];
                }
            }
            int edge = abs(gx) + abs(gy);
            dst[y * width + x] = edge > 255 ? 255 : edge;
        }
    }
}
