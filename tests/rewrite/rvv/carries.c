// Values that pass between iterations, windows that move with the counter, constant filters and bits.
#include <math.h>
#include <riscv_vector.h>
#include <stdint.h>
#include <string.h>

// @workload n=70 x[n+8] w[n] b[n+8] y[5*n] z[4*n] kept[n] at[n] last[5]
void carries(const float *x, const uint32_t *w, const uint8_t *b, float *y, uint32_t *z, float *kept, int *at,
             float *last, int n)
{
    float x1 = 0.5f, x2 = -1, total = 2;
    for (int i = 0; i < n; i++) {  // a delay line, in place of x[i - 1] and x[i - 2]
        float now = x[i];
        y[i] = now - 2 * x1 + x2;
        x2 = x1;
        x1 = now;
    }
    for (int i = 0; i < n; i++) y[n + i] = total += fabsf(x[i]);
    uint32_t offset = 3, check = 0;
    for (int i = 0; i < n; i++) {
        z[i] = offset;
        offset -= b[i];
        check ^= offset;
    }
    int count = 0;
    for (int i = 0; i < n; i++)
        if (x[i] > 0 && isfinite(x[i])) {
            kept[count] = -x[i];
            at[count++] = i;
        }
    last[0] = x2, last[1] = total, last[2] = check % 1000, last[3] = count;

    for (int i = 3; i < n; i++) {
        float most = 0;
        for (int j = i - 3; j <= i + 4; j++) most = fmaxf(most, x[j]);
        y[2 * n + i] = most;
    }
    static const int16_t taps[2][2] = {{-3, 0}, {1, 200}};
    for (int i = 0; i < n; i++) {
        int sum = 0;
        for (int r = 0; r < 2; r++)
            for (int c = 0; c < 2; c++) sum += taps[r][c] * b[i + 4 * r + c];
        z[n + i] = (sum + 4) >> 3;
    }
    for (int i = 0; i < n; i++) z[2 * n + i] = __builtin_popcount(w[i]) + 64 * __builtin_popcount(b[i] & b[i + 1]);
    for (int i = 0; i < n; i++) z[3 * n + i] = __builtin_bswap32(w[i]) ^ ((b[i] >> 3) << 11 | (b[i] + b[i + 1] + 1) / 2);
    for (int i = 0; i < n; i++) {
        uint32_t bits = 0x3f000000 | b[i] << 16;
        memcpy(&y[3 * n + i], &bits, sizeof(float));
    }
    for (int i = 0; i < n; i++) y[4 * n + i] = x[i] > 0 ? powf(x[i], 0.4f) : atan2f(x[i], x[i + 1]);

    int same;
    for (same = 0; same < n; same++)
        if (b[same] > 250 || b[same] < 3) break;
    last[4] = same;
}
