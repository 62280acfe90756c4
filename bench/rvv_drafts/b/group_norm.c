#include <math.h>
#include <riscv_vector.h>

// Normalises each group of channels over its pixels, then scales each channel.
// @workload groups=4 per_group=4 pixels=196 eps=1e-5 in[groups*per_group*pixels] weight[groups*per_group] out[groups*per_group*pixels]
void group_norm(const float* in, const float* weight, float* out, int groups, int per_group, int pixels, float eps) {
  const int size = per_group * pixels;
  for (int g = 0; g < groups; ++g) {
    const float* src = in + g * size;
    float s1 = 0.f, s2 = 0.f;
    for (int i = 0; i < size; ++i) {
      s1 += src[i];
      s2 += src[i] * src[i];
    }
    const float mu = s1 / size;
    const float sigma = sqrtf(fmaxf(s2 / size - mu * mu, 0.f) + eps);
    for (int c = g * per_group; c < (g + 1) * per_group; ++c)
      for (int p = 0; p < pixels; ++p) out[c * pixels + p] = (in[c * pixels + p] - mu) / sigma * weight[c];
  }
}
