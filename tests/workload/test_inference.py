import re

import numpy as np
import pytest

from modelblaster.engine.errors import NeedsInputError
from modelblaster.engine.ir.evaluate import evaluate
from modelblaster.engine.ir.types import Scalar
from modelblaster.engine.workload.case import Origin
from modelblaster.engine.workload.subject import launch_text
from modelblaster.targets.device import DeviceKind
from tests.workload.subjects import ROOT, awkward, sizes, subject_of

NAMES = "attn_scores bias_gelu conv2d gemm gemv layernorm nbody saxpy softmax transpose"
DRAFTS = [ROOT / f"examples/opencl/{name}.cl" for name in NAMES.split()]


@pytest.mark.parametrize("path", DRAFTS, ids=lambda path: path.stem)
def test_guesses_agree_with_what_the_drafts_say(path):
    (stated,) = subject_of(path.read_text()).cases
    subject = subject_of(re.sub("// @.*\n", "", path.read_text()))
    (guessed,) = subject.cases
    odd = dict(zip(stated.scalars, [5, 7, 11, 13, 17, 19, 23, 29], strict=False))
    assert sizes(guessed, **odd) == sizes(stated, **odd)
    assert all(evaluate(a, odd) <= b for a, b in zip(guessed.launch.size, stated.launch.threads(odd), strict=True))
    assert {guessed.launch_origin, *(each.origin for each in guessed.buffers.values())} == {Origin.GUESS}
    assert len(subject.guesses) == 3


def kernel(body, header="", params="__global const float *x, __global float *y, int n, int m"):
    return subject_of(f"{header}\n__kernel void k({params})\n{{\nint i = get_global_id(0);\n{body}\n}}\n")


@pytest.mark.parametrize(
    ("body", "threads", "x", "y"),
    [
        (
            "if (i >= n) return; x += i * m; float s = 0; for (int j = m - 1; j >= 0; j--) s += x[j]; y[i] = s;",
            10,
            70,
            10,
        ),
        ("for (int j = i; j < n; j += get_global_size(0)) y[j] = x[2 * j + 1];", 10, 20, 10),
        ("while (i < n) { y[i] = x[i]; i += get_global_size(0); }", None, 10, 10),
        ("if (i < n) y[i] = x[min(i + m, n - 1)];", 10, 10, 10),
        ("if (i < n) y[i] = i > 0 && i + 1 < n ? x[i + 1] : 0;", 10, 10, 10),
        ("if (i < n) y[i] = x[n - 1 - i];", 10, 10, 10),
        ("if (i < n) for (int j = 0; j <= i; j++) y[i] += x[i * n + j];", 10, 100, 10),
        ("if (i < n) y[i] = ((__global const float4 *)x)[i].w;", 10, 40, 10),
        ("if (4 * i + 3 < n) vstore4(vload4(i, x), i, y);", 2, 10, 10),
        ("if (i < n * m) { int rest = i; int c = rest % m; rest /= m; y[c * n + rest] = x[i]; }", 70, 70, 70),
        ("if (i < n * m) y[i % m * n + i / m] = x[i];", 70, 70, 70),
    ],
)
def test_sizes_follow_from_guards_and_indices(body, threads, x, y):
    (case,) = kernel(body).cases
    assert sizes(case, n=10, m=7) == {"x": x, "y": y}
    assert threads is None or case.launch.threads({"n": 10, "m": 7}) == (threads,)


def test_hundreds_of_rival_indices_still_give_a_size():
    (case,) = kernel("if (i < n) {" + "".join(f"y[i * {j} + {9999 - j * j}] = 0;" for j in range(100)) + "}").cases
    assert sizes(case, n=1024)["y"] == 1023 * 99 + 9999 - 99 * 99 + 1


def test_a_helper_is_followed():
    helper = (
        "float total(__global const float *p, int n) { float s = 0; for (int i = 0; i < n; i++) s += p[i]; return s; }"
    )
    (case,) = kernel("if (i < n) y[i] = total(x + i * m, m);", helper).cases
    assert sizes(case, n=10, m=7) == {"x": 70, "y": 10}


def test_without_a_guard_the_strides_and_the_annotated_sizes_give_the_launch():
    body = "int r = get_global_id(1); y[r * m + i] = x[r * m + i];"
    assert launch_text(kernel(body, "// @workload y[n*m]")) == "global=(m,n)"
    (case,) = kernel(body).cases
    assert sizes(case)["y"] == np.prod(case.launch.threads(case.scalars))


def test_guessed_scalars_suit_the_device_the_requirements_and_a_window():
    text = """
        // @require n%4==0 && n<=65536*16
        __kernel void blur(__global const float *x, __global float *y, int n, int taps, float by)
        {
            int i = get_global_id(0);
            if (i < n) for (int t = 0; t < taps; t++) y[i] += by * x[i + t];
        }"""
    assert subject_of(text).cases[0].scalars == {"n": 1 << 20, "taps": 3, "by": 0.5}
    cpu, gpu = (subject_of(text.replace("@require", ""), kind).cases[0].scalars["n"] for kind in DeviceKind)
    assert cpu < gpu


def test_a_strided_window_is_guessed_small():
    params = "__global const float *x, __global float *y, int n, int size, int stride, int pad"
    body = "if (i < (n + 2 * pad - size) / stride + 1) for (int t = 0; t < size; t++) y[i] += x[i * stride + t];"
    assert kernel(body, params=params).cases[0].scalars == {"n": 1 << 22, "size": 3, "stride": 2, "pad": 1}


@pytest.mark.parametrize("index", ["bin[i] & 63", "clamp(bin[i], 0, 63)", "(uint)bin[i] % 64"])
def test_data_that_the_kernel_confines_needs_no_range(index):
    params = "__global const int *bin, __global int *count, int n"
    assert sizes(kernel(f"if (i < n) atomic_inc(&count[{index}]);", params=params).cases[0])["count"] == 64


def test_a_range_of_indices_sizes_what_they_index():
    params = "__global const int *at, __global const float *x, __global float *y, int n, int m"
    with pytest.raises(NeedsInputError, match=re.escape("// @workload at[n]=ints(0,m)")):
        kernel("if (i < n) y[i] = x[at[i]];", "// @workload x[m]", params)
    (case,) = kernel("if (i < n) y[i] = x[i * m + at[i]];", "// @workload at=ints(0,m)", params).cases
    assert sizes(case, n=10, m=7) == {"at": 10, "x": 70, "y": 10}


def test_sparse_data_is_asked_for_and_then_used(tmp_path):
    with pytest.raises(NeedsInputError, match=r"`start` and `column`.*load\("):
        subject_of(awkward("sparse.cl"))
    np.save(tmp_path / "start.npy", [0, 2, 5])
    np.save(tmp_path / "column.npy", [0, 8, 1, 2, 3])
    line = '// @workload rows=2 start=load("start.npy") column=load("column.npy")\n'
    (case,) = subject_of(line + awkward("sparse.cl"), path=tmp_path / "sparse.cl").cases
    assert sizes(case) == {"start": 3, "column": 5, "value": 5, "x": 9, "y": 2}


def test_a_macro_from_the_host_is_asked_for_and_then_used():
    with pytest.raises(NeedsInputError, match=r"WIDTH comes from the host.*// @build -DWIDTH=VALUE"):
        subject_of(awkward("host_macros.cl"))
    (case,) = subject_of("// @build -DWIDTH=96\n" + awkward("host_macros.cl")).cases
    assert sizes(case, height=5) == {"m": 480, "energy": 96}


def test_a_kernel_that_depends_on_its_groups_is_asked_for_its_launch():
    body = "y[get_group_id(0)] = x[get_group_id(0) * m + get_local_id(0)];"
    with pytest.raises(NeedsInputError, match=r"// @launch global=\(GLOBAL\) local=\(LOCAL\)"):
        kernel(body)
    (case,) = kernel(body, "// @launch global=(n*m) local=(m)").cases
    assert sizes(case, n=10, m=7) == {"x": 70, "y": 10}
    assert case.scalars["m"] <= 256


def test_a_union_is_named_as_the_obstacle():
    with pytest.raises(NeedsInputError, match="`p` is of type `Point`"):
        kernel("p[i].x = 0;", "typedef union { float x; int bits; } Point;", "__global Point *p")


def test_each_instantiation_is_a_case_with_its_own_types():
    first, second = subject_of(awkward("templated.cu")).cases
    assert (first.entry, second.entry) == ("stats::row_sum<float, false>", "stats::row_sum<__nv_bfloat16, true>")
    assert (first.params, second.params[1].type.scalar) == ((), Scalar.BF16)


def test_sites_give_aliases_and_constants_and_twins_count_once():
    assert subject_of(awkward("in_place.cu")).cases[0].aliases == (("in", "out"),)
    cases = subject_of("""
        __global__ void add(float *x, int n, float by) { if (threadIdx.x < n) x[threadIdx.x] += by; }
        void run(float *x) { add<<<1, 64>>>(x, 50, 2); add<<<1, 32>>>(x, 20, 2); add<<<1, 64>>>(x, 50, 2); }
    """).cases
    assert [(case.scalars, case.sites) for case in cases] == [({"n": 50, "by": 2}, (0, 2)), ({"n": 20, "by": 2}, (1,))]


def test_a_flat_index_covers_whole_batches_and_a_window_stays_small():
    case = subject_of("""
        __kernel void pool(__global const float *x, __global float *y, int total, int h, int w, int out_h, int out_w,
                           int kernel_size, int stride, float eps) {
            int i = get_global_id(0);
            for (; i < total; i += get_global_size(0)) {
                int col = i % out_w, row = i / out_w % out_h, plane = i / out_w / out_h;
                float sum = eps;
                for (int r = row * stride; r < min(row * stride + kernel_size, h); r++)
                    if (col * stride < w) sum += x[(plane * h + r) * w + col * stride];
                y[i] = sum;
            }
        }
    """).cases[0]
    values = case.scalars
    assert values["total"] == 8 * values["out_h"] * values["out_w"] > 1 << 16
    assert (values["kernel_size"], values["stride"], values["eps"]) == (3, 2, 1e-5)
    assert sizes(case)["x"] == 8 * values["h"] * values["w"]


def test_an_index_that_runs_through_the_grids_rows_is_launched_with_two():
    subject = subject_of("""
        __global__ void halve(float *x, int n) {
            int i = (blockIdx.x + blockIdx.y * gridDim.x) * blockDim.x + threadIdx.x;
            if (i < n) x[i] /= 2;
        }
    """)
    assert launch_text(subject) == "grid=(cdiv(cdiv(n,2),256),2) block=(256,1)"


def test_a_helper_that_asks_for_the_threads_place_shapes_the_launch():
    subject = subject_of("""
        void copy(__global const float *x, __global float *y, int n) {
            int i = get_global_id(0);
            if (i < n) y[get_group_id(1) * n + i] = x[i];
        }
        __kernel void repeat(__global const float *x, __global float *y, int n) { copy(x, y, n); }
    """)
    assert launch_text(subject) == "global=(n,groups_y) local=(256,1)"


def test_an_index_is_followed_through_a_helper_and_a_pointer_moved_in_a_grid_stride_loop():
    case = subject_of("""
        __device__ int at(int row, int col, int width) { int first = row * width; return first + col; }
        __global__ void sums(const float *x, float *y, int rows, int cols) {
            for (int r = blockIdx.x * blockDim.x + threadIdx.x; r < rows; r += gridDim.x * blockDim.x) {
                y += 2 * r;
                for (int c = 0; c < cols; c++) y[1] += x[at(r, c, cols)];
            }
        }
    """).cases[0]
    assert sizes(case, rows=7, cols=5) == {"x": 35, "y": 14}


def test_a_streaming_store_reaches_one_element():
    case = subject_of("""
        __global__ void widen(const float *x, float *y, float *z, int n) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i >= n) return;
            __stcs(y + 2 * i, x[i]);
            __stcs(reinterpret_cast<float4 *>(z) + i, make_float4(0, 0, 0, 0));
        }
    """).cases[0]
    assert sizes(case, n=5) == {"x": 5, "y": 9, "z": 20}


def test_a_guard_says_nothing_of_a_local_that_hides_its_variable():
    (case,) = kernel(
        "if (i >= n) return; int row = i; for (int j = 0; j < m; j++) { int i = row * m + j; y[i] = x[i]; }"
    ).cases
    assert sizes(case, n=10, m=7) == {"x": 70, "y": 70}


def test_a_factor_that_stretches_two_axes_is_2():
    body = "if (i < n) y[i] = x[i / (w * s) % (h * s) / s * w + i % (w * s) / s];"
    (case,) = kernel(body, params="__global const float *x, __global float *y, int n, int w, int h, int s").cases
    assert case.scalars["s"] == 2 < case.scalars["w"]


def test_the_sides_of_an_area_that_a_thread_loops_over_make_one_size():
    body = "if (i < n) for (int j = 0; j < w * h; j++) y[i] += x[i * w * h + j];"
    (case,) = kernel(body, params="__global const float *x, __global float *y, int n, int w, int h").cases
    assert case.scalars["w"] * case.scalars["h"] <= 2 * case.scalars["n"]


@pytest.mark.parametrize(
    ("body", "x"),
    [
        ("int j = i + m; if (j >= n) j = n - 1; y[i] = x[j];", 10),
        ("int a = i, b; if (a >= m - 1) { a = b = m - 1; } else b = a + 1; y[i] = x[a * m + b];", 49),
        ("int at; for (int j = 0; j < m; j++) { at = i * m + j; y[i] += x[at]; }", 70),
        ("int j = i; if (j % 2 == 0) { j /= 2; y[i] = x[j]; }", 5),
        ("__global const float *row = x + i * m; y[i] = total(row, m);", 70),
        ("__global const float *row = m > 2 ? x + i * m : 0; y[i] = row ? row[m - 1] : 0;", 70),
        ("y[i] = x[clipped(i + 3, m)];", 7),
        ("float at = y[i] * m; if (at >= 0 && at < m) y[i] = sampled(x, at);", 7),
    ],
)
def test_an_index_is_followed_through_assignments_and_into_helpers(body, x):
    total = """float total(__global const float *p, int m)
        { float s = 0; for (int j = 0; j < m; j++) s += p[j]; return s; }
        int clipped(int j, int m) { if (j < 0) j = 0; if (j >= m) return m - 1; return j; }
        float sampled(__global const float *p, float at) { int low = floor(at); return p[low]; }"""
    assert sizes(kernel(f"if (i >= n) return; {body}", total).cases[0], n=10, m=7) == {"x": x, "y": 10}


def indexed(body):
    params = "__global const float *x, __global float *y, __global const int *at, int n, int m"
    return kernel(f"if (i >= n) return; int j = at[i]; {body}", params=params)


@pytest.mark.parametrize(
    ("body", "low"), [("y[i] = x[i * m + j];", 0), ("if (j >= 0) y[i] = x[j] + x[j + 2 * m];", -1)]
)
def test_indices_within_a_row_take_its_length(body, low):
    bounds = indexed(body).cases[0].buffers["at"].bounds
    assert [evaluate(each, {"m": 7}) for each in bounds] == [low, 7]


@pytest.mark.parametrize("body", ["y[i] = x[j];", "y[i / 4 * m + j] = x[i];", "if (j != 255) y[i] = x[i * m + j];"])
def test_indices_that_may_have_a_structure_are_asked_for(body):
    with pytest.raises(NeedsInputError, match="contents of `at`"):
        indexed(body)


def test_a_clipped_window_counts_as_its_width_and_halves_the_output():
    body = """if (i >= n) return; int first = i % out_w * stride - pad, last = min(first + kernel_w, w);
        for (int j = max(first, 0); j < last; j++) y[i] += x[i / out_w * w + j];"""
    params = "__global const float *x, __global float *y, int n, int w, int out_w, int kernel_w, int stride, int pad"
    scalars = kernel(body, params=params).cases[0].scalars
    assert scalars["w"] == 2 * scalars["out_w"] >= 2**17
