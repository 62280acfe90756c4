#include <math.h>
#include <riscv_vector.h>

// The mean Huber loss, and its gradient.
// @workload count=3000 delta=0.6 pred[count] truth[count] grad[count]
float huber_loss(const float *pred, const float *truth, float *grad, long count, float delta)
{
	float loss = 0.0f;

	for (long i = 0; i < count; i++) {
		float err = pred[i] - truth[i];

		if (fabsf(err) <= delta) {
			loss += 0.5f * err * err;
			grad[i] = err / count;
		} else {
			loss += delta * (fabsf(err) - 0.5f * delta);
			grad[i] = (err > 0 ? delta : -delta) / count;
		}
	}
	return count ? loss / count : 0.0f;
}
