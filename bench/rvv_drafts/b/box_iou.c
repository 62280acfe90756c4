#include <riscv_vector.h>
#include <stddef.h>

#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define MIN(a, b) ((a) < (b) ? (a) : (b))

// Intersection over union of every anchor with every target. A box is x, y, width, height.
// @workload n_anchors=300 n_targets=8 anchors[4*n_anchors]=uniform(0.1,1) targets[4*n_targets]=uniform(0.1,1) iou[n_targets*n_anchors]
void box_iou(const float *anchors, size_t n_anchors, const float *targets, size_t n_targets, float *iou)
{
    for (size_t t = 0; t < n_targets; t++) {
        const float *g = &targets[4 * t];
        for (size_t i = 0; i < n_anchors; i++) {
            const float *a = &anchors[4 * i];
            float w = MIN(a[0] + a[2], g[0] + g[2]) - MAX(a[0], g[0]);
            float h = MIN(a[1] + a[3], g[1] + g[3]) - MAX(a[1], g[1]);
            float inter = w > 0 && h > 0 ? w * h : 0;
            iou[t * n_anchors + i] = inter / (a[2] * a[3] + g[2] * g[3] - inter);
        }
    }
}
