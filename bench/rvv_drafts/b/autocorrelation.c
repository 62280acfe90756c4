#include <riscv_vector.h>

// r[lag] for the first few lags of one frame of speech.
// @workload N=640 order=16 frame[N] r[order+1]
void autocorrelation(const float frame[], int N, int order, float r[])
{
    for (int lag = order; lag >= 0; lag--) {
        float d = 0;
        for (int i = lag; i < N; i++)
            d += frame[i] * frame[i - lag];
        r[lag] = d;
    }
}
