// Nests whose rows can be taken together, beside some whose rows cannot.
#include <math.h>
#include <riscv_vector.h>
#include <stdint.h>

// @workload m=9 n=40 k=6 ld=41 a[m*k] b[k*n] q[m*n] v[n] c[m*ld+n] t[m*n] dots[m] lower[m] running[m*n] total[1]
// @require ld>=0
void rows(const float *a, const float *b, const int8_t *q, const int8_t *v, float *c, float *t, int32_t *dots,
          int32_t *lower, float *running, int32_t *total, int m, int n, int k, int ld)
{
    for (int i = 0; i < m; i++)  // the rows overlap if `ld` is small
        for (int j = 0; j < n; j++) {
            float sum = c[i * ld + j];
            for (int p = 0; p < k; p++) sum += a[i * k + p] * b[p * n + j];
            c[i * ld + j] = sum > 0 ? sum : 0.5f * sum;
        }
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) {
            float least = INFINITY;
            for (int p = 0; p < k; p++) least = fminf(least, a[i * k + p] + b[j * k + p]);
            t[i * n + j] = least;
        }
    for (int i = 0; i < m; i++) {
        dots[i] = 0;
        for (int j = 0; j < n; j++) dots[i] += q[i * n + j] * v[j];
    }
    for (int i = 0; i < m; i++) {  // each row has its own length
        int32_t sum = 0;
        for (int j = i; j < n; j++) sum += q[i * n + j] * v[j];
        lower[i] = sum;
    }
    for (int i = 1; i < m; i++)  // each row needs the one before
        for (int j = 0; j < n; j++) running[i * n + j] += running[(i - 1) * n + j] * 0.5f;

    for (int at = 0; at < m * n; at++) t[at] += v[at % n] * a[at / n * k];  // two loops in one
    for (int i = 0; i < m; i++)                                             // and one in two
        for (int j = 0; j < n; j++) running[i * n + j] *= q[i * n + j];
    for (int i = 0; i < m; i++)  // a padded filter over every second element
        for (int j = 0; j < n; j++) {
            float sum = t[i * n + j];
            for (int p = 0; p < k; p++)
                for (int tap = 0; tap < 2; tap++) {
                    int at = 2 * j + 5 * tap - 4;
                    if (at >= 0 && at < n - 3) sum += b[p * n + at] * a[i * k + p];
                }
            t[i * n + j] = sum;
        }

    int32_t all = 0;
    for (int i = 0; i < m; i++)
        for (int j = 1; j < n; j++) all += q[i * n + j];
    *total = all;
}
