"""Ways of writing a kernel that must be seen through, and look-alikes that must not be."""

import pytest

from modelblaster.engine.forms.contraction import find_contraction
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.find_nest import find_nest
from modelblaster.engine.forms.inner_axes import with_inner_axes
from modelblaster.engine.forms.reduce import find_reduce
from modelblaster.engine.ir.printer import show
from tests.forms.reading import subject_of
from tests.forms.test_meaning import check
from tests.workload.subjects import subject_of as from_file

ROW = "int i = blockIdx.x * blockDim.x + threadIdx.x; if (i >= M) return;"
CELL = """int j = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y * blockDim.y + threadIdx.y;
          if (!(i < M && j < N)) return;"""
FLAT = "int at = blockIdx.x * blockDim.x + threadIdx.x;"
ROWS, CELLS, ALL = "(M + 3) / 4, 4", "dim3((N + 3) / 4, (M + 3) / 4), dim3(4, 4)", "(M * N * K + 3) / 4, 4"


def kernel(body, launch, arguments="x, w, y", helpers=""):
    return subject_of(f"""
#define AT(r, c, n) ((r) * (n) + (c))
#define TILE 4
typedef float real;
__device__ inline int index_of(int r, int c, int n) {{ return r * n + c; }}
{helpers}
// @workload M=5 N=7 K=3 a=2 x[M*N*K+M] w[3*M*N*K] y[M*N*K]
__global__ void draft(const real *x, const real *w, real *y, int M, int N, int K, float a)
{{
{body}
}}
void run(real *x, real *w, real *y, int M, int N, int K, float a) {{ draft<<<{launch}>>>({arguments}, M, N, K, a); }}
""")


def axes(nest):
    return " ".join(f"{axis.name.id}:{show(axis.start)}:{show(axis.stop).replace(' ', '')}" for axis in nest.axes)


SEEN_THROUGH = {
    "macro and helper": (
        CELL + "real s = 0; for (int k = 0; k < K; k++) s += x[AT(i, k, K)] * w[index_of(k, j, N)]; y[i * N + j] = s;",
        CELLS, "j:0:N i:0:M", "contraction",
    ),
    "bumped pointers": (
        CELL + """x += i * K; const real *b = &w[j]; real s = 0;
        for (int k = 0; k != K; k++, b += N) s += *x++ * *b; y[i * N + j] = s;""",
        CELLS, "j:0:N i:0:M", "contraction",
    ),
    "old style": (
        """int tx = threadIdx.x, ty = threadIdx.y; int j = blockIdx.x * TILE + tx;
        int i = blockIdx.y * TILE + ty; int k;
        if ((i < M) && (j < N)) { y[i * N + j] *= a;
        for (k = 0; k < K; k++) { y[i * N + j] += x[i * K + k] * w[k * N + j]; } }""",
        CELLS, "j:0:N i:0:M", "contraction",
    ),
    "padding": (
        CELL + """real s = 0; for (int d = -1; d <= 1; d++) { int at = j + d; if (at < 0 || at >= N) continue;
        for (int k = 0; k < K; k++) s += x[k * N + at] * w[(i * K + k) * 3 + d + 1]; } y[i * N + j] = s;""",
        CELLS, "j:0:N i:0:M", "contraction",
    ),
    "peeled digits": (
        FLAT + """int total = M * N * K; if (at >= total) return;
        int t = at; int k = t % K; t /= K; int j = t % N; t /= N; y[at] = x[t] + w[j * K + k];""",
        ALL, "t3:0:M j:0:N k:0:K", "map",
    ),
    "remainder first": (
        FLAT + "int i = at / (N * K), rest = at % (N * K), j = rest / K; if (i < M) y[at] = x[i] * w[j];",
        ALL, "i:0:M j:0:N inner:0:K", "map",
    ),
    "block for each row": (
        "int i = blockIdx.x; for (int j = threadIdx.x; j < N; j += blockDim.x) y[i * N + j] = x[i] + j;",
        "M, 4", "i:0:M j:0:N", "map",
    ),
    "offset index": (
        "int i = 1 + threadIdx.x + blockDim.x * blockIdx.x; if (i + 1 < M) y[i] = x[i - 1] - x[i + 1];",
        ROWS, "i:1:M-1", "map",
    ),
    "no guard": (FLAT + "y[at] = x[at];", "M / 4, 4", "at:0:M/4*4", "map"),
    "short launch": (FLAT + "if (at < M) y[at] = x[at];", "M / 4, 4", "at:0:M", "map"),
    "first element starts the maximum": (
        ROW + """real best = x[i * N]; int where = 0;
        for (int j = 1; j < N; ++j) { real v = x[i * N + j]; if (best < v) { where = j; best = v; } } y[i] = where;""",
        ROWS, "i:0:M", "reduce",
    ),
    "while with a running index": (
        ROW + "int j = 0, at = i; real s = 1; while (j < N) { s *= x[at]; at += M; j = j + 1; } y[i] = s;",
        ROWS, "i:0:M", "reduce",
    ),
    "blocks numbered across a grid's rows": (
        "int bx = blockIdx.x, i = (bx + blockIdx.y * gridDim.x) * blockDim.x + threadIdx.x; if (i < M) y[i] += x[i];",
        "dim3(2, (M + 3) / 4), 2", "i:0:M", "map",
    ),
    "blocks and threads both numbered": (
        """int block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
           int i = block * (blockDim.x * blockDim.y) + threadIdx.y * blockDim.x + threadIdx.x;
           if (i < M) y[i] += x[i];""",
        "dim3(1, 2, (M + 7) / 8), dim3(2, 2)", "i:0:M", "map",
    ),
    "an offset index with no guard": (
        "int i = blockIdx.x * blockDim.x + threadIdx.x + 1; y[i] += x[i - 1];", "2, 2", "i:1:5", "map",
    ),
    "temporary declared outside": (
        ROW + "real s = 0, v; for (int j = 0; j < N; j++) { if (j % 2) v = x[j]; else v = w[j]; s += v; } y[i] = s;",
        ROWS, "i:0:M", "reduce",
    ),
}  # fmt: skip


@pytest.mark.parametrize("idiom", SEEN_THROUGH)
def test_sees_through(idiom):
    body, launch, expected_axes, form = SEEN_THROUGH[idiom]
    subject = kernel(body, launch)
    assert axes(find_nest(subject)) == expected_axes
    assert form in check(subject)


def along(body):
    return ROW + f"real s = 0; for (int j = 0; j < N; j++) {{ {body} }} y[i * N] += s;"


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (ROW + "real s = 0; for (int j = 0; j < N; j++) { s += x[j]; y[i * N + j] = s; }", "`s` carries"),
        (along("s = s * a + x[j];"), "`s` carries"),
        (along("s += x[j]; s *= a;"), "two different ways"),
        (along("if (s < a) s += x[j];"), "`s` carries"),
        (along("if (x[j] > 0) s = w[j];"), "`s` carries"),
        (along("s += x[j]; if (x[j] < 0) break;"), "left early"),
        (along("y[i * N + j] = x[j];"), "another iteration"),
        (ROW + "for (int j = 0; j < N; j++) for (int k = 0; k < K; k++) y[i * N * K + j + k] += x[k];", "another iter"),
        (ROW + "for (int j = 1; j < N; j++) y[i * N + j] += y[i * N + j - 1];", "another thread may write"),
        (ROW + "int n = 0; for (int j = 0; j < N; j++) n += x[j] * 3; y[i] = n;", "`n` carries"),
    ],
)
def test_look_alikes_are_not_reductions(body, reason):
    with pytest.raises(DeclinedError, match=reason):
        find_reduce(find_nest(kernel(body, ROWS)))


def test_a_band_is_no_contraction():
    body = CELL + "real s = 0; for (int k = j; k <= i; k++) s += x[i * M + k] * w[k * N + j]; y[i * N + j] = s;"
    with pytest.raises(DeclinedError, match="range of `k` differs"):
        find_contraction(with_inner_axes(find_nest(kernel(body, CELLS))))


def test_a_capped_grid_is_not_taken_to_cover_the_data():
    nest = find_nest(kernel(FLAT + "if (at < M) y[at] = x[at];", "min((M + 3) / 4, 65535), 4"))
    assert "65535" in show(nest.body[0].condition)


@pytest.mark.parametrize(
    ("store", "launch"),
    [
        ("y[i] += x[i];", "dim3(1, 2), 2"),
        ("y[i] += blockIdx.y;", "dim3(2, M), 2"),
        ("y[i] += gridDim.x;", "dim3(2, M), 2"),
        ("y[i] += blockIdx.x * gridDim.y + blockIdx.y;", "dim3(2, M), 2"),
    ],
)
def test_a_grid_of_several_rows_keeps_its_limit_and_its_shape(store, launch):
    index = "int i = (blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x;"
    assert "map" in check(kernel(f"{index} if (i < M) {store}", launch))


def test_a_helper_in_a_header_is_written_out_unless_builds_may_differ(tmp_path):
    def nest(helper):
        (tmp_path / "put.cuh").write_text(f"__device__ void put(float *y, int i) {{\n{helper}\n}}\n")
        text = f'#include "put.cuh"\n__global__ void fill(float *y, int M) {{ {ROW} put(y, i); }}'
        return find_nest(from_file(text, path=tmp_path / "fill.cu"))

    assert axes(nest("y[i] = 1;  // was: void put(float *y) { *y = 1; }")) == "i:0:M"
    with pytest.raises(DeclinedError, match="`put` may depend"):
        nest("#if __CUDA_ARCH__ >= 800\ny[i] = 1;\n#else\ny[i] = 2;\n#endif")


def test_a_sum_carried_along_a_strided_loop_stays_with_its_thread():
    body = FLAT + "real s = 0; for (int i = at; i < M; i += gridDim.x * blockDim.x) { s += x[i]; y[i] = s; }"
    assert "map" in check(kernel(body, "1, 2"))


def test_threads_that_repeat_one_another_are_declined():
    with pytest.raises(DeclinedError, match="does not tell apart"):
        find_nest(kernel("atomicAdd(&y[blockIdx.x], a);", "M, 4"))


@pytest.mark.parametrize(
    "body",
    [
        "y[i] = x[i + 1];",
        "y[i] = 1; y[i] += x[i];",
        "for (int k = 0; k < K; k++) y[i] += x[i];",
        "for (int j = 0; j < N; j++) y[i * N + j] = x[i * N + j] - x[i * N];",
    ],
)
def test_one_buffer_passed_twice_is_declined_if_a_store_may_reach_a_read(body):
    with pytest.raises(DeclinedError, match="one buffer as both"):
        find_nest(kernel(ROW + body, ROWS, "y, w, y"))


def test_a_row_may_be_normalised_in_place():
    body = "real s = 0; for (int j = 0; j < N; j++) s += x[i * N + j];"
    body += "for (int k = 0; k < N; k++) y[i * N + k] = x[i * N + k] / s;"
    assert "reduce" in check(kernel(ROW + body, ROWS, "y, w, y"))


def test_a_side_of_the_grid_that_repeats_the_work_is_not_guessed_away():
    subject = subject_of("""__global__ void total(const float *x, float *y, int n) {
        for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) atomicAdd(y, x[i]);
    }
    void run(float *x, float *y, int n, int blocks) { total<<<dim3(blocks, 2), 64>>>(x, y, n); }""")
    with pytest.raises(DeclinedError, match="along y that it does not tell apart"):
        find_nest(subject)
