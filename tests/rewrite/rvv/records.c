// Arrays of structs: by subscript, through a pointer, and by a copy.
#include <riscv_vector.h>
#include <stdint.h>

typedef struct { float re, im; } Complex;
struct Pixel { uint8_t r, g, b; };

// @workload n=70 a[n] z[n] pixels[n] grey[n] total[1]
void records(const Complex *a, Complex *z, const struct Pixel *pixels, uint8_t *grey, Complex *total, int n)
{
    for (int i = 0; i < n; i++) {
        Complex old = z[i];
        z[i].re = old.re * a[i].re - old.im * a[0].im;
        z[i].im = old.re + a[n - 1 - i].im;
    }
    for (int i = 0; i < n; i++) {
        const struct Pixel *p = &pixels[i];
        grey[i] = (p->r + 2 * p->g + p->b) / 4;
    }
    float sum = 0;
    for (int i = 0; i < n; i++) sum += a[i].im;
    total->im = sum;
}
