"""Guesses that would take too long to time, or could not be launched."""

from modelblaster.engine.ir.evaluate import evaluate
from modelblaster.targets.device import DeviceKind
from tests.workload.subjects import sizes, subject_of

GPU = DeviceKind.GPU


def test_one_block_that_walks_a_whole_buffer_gets_a_short_one():
    case = subject_of(
        """
        __global__ void merge(char *seen, const char *more, int n) {
            for (int i = 0; i + threadIdx.x < n; i += blockDim.x) seen[i + threadIdx.x] |= more[i + threadIdx.x];
        }
        void run(char *a, char *b, int n) { merge<<<1, 32>>>(a, b, n); }
        """,
        GPU,
    ).cases[0]
    assert case.scalars["n"] <= 32 << 16


def test_a_kernel_that_names_no_block_gets_one():
    case = subject_of("__global__ void clear(float *x) { x[threadIdx.x] = 0; }", GPU).cases[0]
    assert case.launch.threads(case.scalars)[0] == sizes(case)["x"] == 256


def test_a_host_template_is_followed_to_the_launch_for_its_type():
    subject = subject_of(
        """
        template <class T> __global__ void fill(T *x, int n) { if (threadIdx.x < n) x[threadIdx.x] = 1; }
        template <class T> void run(void *x, int n) {
            for (int i = 0; i < 100; i++) {
                int threads = 4096;
                do { threads /= 2; } while (threads > 64 * sizeof(T));
                if (std::is_same<T, float>::value) fill<float><<<1, threads, n * sizeof(T)>>>((float *)x, n);
                else fill<double><<<1, threads, n * sizeof(T)>>>((double *)x, n);
            }
        }
        int main() { void *x; run<float>(x, 100); run<double>(x, 100); }
        """,
        GPU,
    )
    assert [evaluate(case.launch.block[0], case.scalars) for case in subject.cases] == [256, 512]
