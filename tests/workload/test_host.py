"""What the host code says about a kernel, read by a dry run."""

import random
from textwrap import dedent

import pytest

from modelblaster.engine.errors import NeedsInputError
from modelblaster.engine.verify.shapes import PRIMES, Shapes
from modelblaster.engine.workload.case import Fill, Origin
from modelblaster.engine.workload.subject import launch_text
from modelblaster.targets.device import DeviceKind
from tests.workload.subjects import sizes, subject_of

GPU = DeviceKind.GPU
ROWS = """
    __global__ void scale_rows(float *y, const float *x, int rows, int cols, float gain) {
        int r = blockIdx.x * blockDim.x + threadIdx.x;
        if (r < rows) for (int c = 0; c < cols; c++) y[r * cols + c] = gain * x[r * cols + c];
    }
    void launch(float *y, float *x, int rows, int cols, int threads) {
        scale_rows<<<(rows + threads - 1) / threads, threads>>>(y, x, rows, cols, 1.0f - powf(0.5f, 2));
    }
    int main(int argc, char **argv) {
        int rows = argc > 1 ? atoi(argv[1]) : ROWS, cols = COLS;
        float *x, *y;
        cudaMalloc(&x, rows * cols * sizeof(float));
        cudaMalloc(&y, rows * cols * sizeof(float));
        launch(y, x, rows, cols, 128);
    }
"""
TILES = """
    __kernel void mirror(__global const float *in, __global float *out, __local float *tile, int width) {
        int at = get_group_id(1) * width + get_global_id(0);
        tile[get_local_id(0)] = in[at];
        barrier(CLK_LOCAL_MEM_FENCE);
        out[at] = tile[get_local_size(0) - 1 - get_local_id(0)] * GAIN;
    }
"""
TILES_HOST = """
    #define SIDE 64
    int main(void) {
        int width = 2048, height = 1024;
        char options[100];
        sprintf(options, "-DGAIN=%d", 3);
        cl_program program = load("mirror.cl");
        clBuildProgram(program, 1, &device, options, NULL, NULL);
        cl_kernel k = clCreateKernel(program, "mirror", &err);
        cl_mem in = clCreateBuffer(context, 0, sizeof(float) * width * height, NULL, &err);
        cl_mem out = clCreateBuffer(context, 0, sizeof(float) * width * height, NULL, &err);
        clSetKernelArg(k, 0, sizeof(cl_mem), &in);
        clSetKernelArg(k, 1, sizeof(cl_mem), &out);
        clSetKernelArg(k, 2, SIDE * sizeof(float), NULL);
        clSetKernelArg(k, 3, sizeof(int), &width);
        size_t global[2] = {width, height}, local[2] = {SIDE, 1};
        clEnqueueNDRangeKernel(queue, k, 2, NULL, global, local, 0, NULL, NULL);
    }
"""


def rows_of(rows, cols):
    return subject_of(ROWS.replace("ROWS", str(rows)).replace("COLS", str(cols)), GPU)


def in_workspace(folder, name, text, hosts, kind=DeviceKind.CPU):
    for host, code in {**hosts, name: text}.items():
        (folder / host).parent.mkdir(exist_ok=True)
        (folder / host).write_text(dedent(code))
    return subject_of(text, kind, path=folder / name, workspace=folder)


def test_sizes_and_the_block_come_through_the_calls_from_main():
    subject = rows_of(3000, 1001)
    assert subject.cases[0].scalars == {"rows": 3000, "cols": 1001, "gain": 0.75, "threads": 128}
    assert subject.cases[0].launch_origin is Origin.SITE
    assert "after line" in subject.guesses[0]


def test_too_large_a_program_loses_rows_and_keeps_their_length():
    subject = rows_of(8192, 50257)
    assert (subject.cases[0].scalars["rows"], subject.cases[0].scalars["cols"]) == (2048, 50257)
    assert "has rows=8192" in subject.guesses[0]


def test_a_toy_size_grows_until_more_than_the_launch_is_timed():
    assert min(sizes(rows_of(32, 32).cases[0]).values()) > 1 << 23


def test_a_kernel_that_nothing_launches_takes_its_neighbours_sizes():
    unused = (
        "__global__ void fill(float *y, int rows, int cols) { y[threadIdx.x + blockIdx.x * blockDim.x] = rows * cols; }"
    )
    case = subject_of(ROWS.replace("ROWS", "3000").replace("COLS", "1001") + unused, GPU, index=1).cases[0]
    assert (case.scalars["rows"], case.scalars["cols"]) == (3000, 1001)


def test_an_opencl_launch_is_a_guess_however_plain_the_host(tmp_path):
    subject = in_workspace(tmp_path, "mirror.cl", TILES.replace("GAIN", "2"), {"main.c": TILES_HOST})
    case = subject.cases[0]
    assert launch_text(subject) == "global=(width,height) local=(64,1)"
    assert case.scalars == {"width": 2048, "height": 1024}
    assert sizes(case)["tile"] == 64
    assert {case.launch_origin, *(each.origin for each in case.buffers.values())} == {Origin.GUESS}
    assert "after main.c:" in subject.guesses[0]


def test_a_macro_of_the_host_is_asked_for_with_its_value(tmp_path):
    with pytest.raises(NeedsInputError) as raised:
        in_workspace(tmp_path, "mirror.cl", TILES, {"main.c": TILES_HOST})
    assert list(raised.value.lines) == ["// @build -DGAIN=3"]


def test_the_host_of_another_kernel_of_that_name_is_no_evidence(tmp_path):
    hosts = {"main.c": TILES_HOST.replace("mirror.cl", "other.cl")}
    subject = in_workspace(tmp_path, "mirror.cl", TILES.replace("GAIN", "2"), hosts)
    assert "main.c" not in " ".join(subject.guesses)


def test_the_driver_api_is_followed(tmp_path):
    kernel = """
        extern "C" __global__ void rotate(float *x) {
            extern __shared__ float own[];
            own[threadIdx.x] = x[blockIdx.x * blockDim.x + threadIdx.x];
            __syncthreads();
            x[blockIdx.x * blockDim.x + threadIdx.x] = own[(threadIdx.x + 1) % blockDim.x];
        }
    """
    host = """
        int main() {
            int n = 1 << 24;
            CUfunction f; CUdeviceptr x;
            cuModuleGetFunction(&f, module, "rotate");
            cuMemAlloc(&x, n * sizeof(float));
            void *args[] = {&x};
            cuLaunchKernel(f, n / 128, 1, 1, 128, 1, 1, 512, 0, args, 0);
        }
    """
    subject = in_workspace(tmp_path, "rotate.cu", kernel, {"main.cpp": host}, GPU)
    assert launch_text(subject) == "grid=(n/128) block=(128) shared=512"


def test_indices_take_the_range_that_the_host_fills_them_with():
    case = subject_of(
        """
        __global__ void embed(float *out, const float *table, const int *ids, int n, int width) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n * width) out[i] = table[ids[i / width] * width + i % width];
        }
        int main() {
            int n = 4096, width = 256, words = 5000;
            std::vector<int> host(n);
            for (int i = 0; i < n; i++) host[i] = rand() % words;
            int *ids; float *out, *table;
            cudaMalloc(&ids, n * sizeof(int));
            cudaMemcpy(ids, host.data(), n * sizeof(int), cudaMemcpyHostToDevice);
            embed<<<(n * width + 255) / 256, 256>>>(out, table, ids, n, width);
        }
        """,
        GPU,
    ).cases[0]
    assert (case.buffers["ids"].fill, case.buffers["ids"].origin) == (Fill.INTS, Origin.GUESS)
    assert sizes(case)["table"] == 5000 * 256


def test_each_instantiation_that_the_program_reaches_is_a_case():
    subject = subject_of(
        """
        typedef float (*Op)(float);
        __device__ float twice(float x) { return 2 * x; }
        __device__ float square(float x) { return x * x; }
        template <Op op> __global__ void apply(float *x, int n) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n) x[i] = op(x[i]);
        }
        template <Op op> void run(float *x, int n) { apply<op><<<(n + 255) / 256, 256>>>(x, n); }
        int main(int argc, char **argv) {
            float *x;
            cudaMalloc(&x, 4 << 22);
            if (argc > 1) run<twice>(x, 1 << 22); else run<square>(x, 1 << 21);
        }
        """,
        GPU,
    )
    assert {case.entry: case.scalars["n"] for case in subject.cases} == {
        "apply<twice>": 1 << 22,
        "apply<square>": 1 << 21,
    }


def test_equal_sizes_are_not_taken_for_one(tmp_path):
    host = TILES_HOST.replace("int main(void) {", "void run(int width, int height) {")
    host = host.replace("int width = 2048, height = 1024;", "") + "int main(void) { int n = 2048; run(n, n); }"
    subject = in_workspace(tmp_path, "mirror.cl", TILES.replace("GAIN", "2"), {"main.c": host})
    assert launch_text(subject) == "global=(width,height) local=(64,1)"


@pytest.mark.parametrize(
    "mischief",
    ["while (1) rows++;", "main(argc, argv);", "rows = 1 / (cols - cols);", "rows = rows << 9999;", "} ) ( ] {"],
)
def test_host_code_that_makes_no_sense_does_not_stop_its_kernel(mischief):
    text = ROWS.replace("ROWS", "3000").replace("COLS", "1001").replace("float *x, *y;", f"float *x, *y; {mischief}")
    assert min(sizes(subject_of(text, GPU).cases[0]).values()) > 1000


def test_a_pointer_that_a_loop_moves_is_followed():
    case = subject_of("""
        __kernel void sums(__global const float *x, __global float *y, int rows, int cols) {
            int c = get_global_id(0);
            if (c >= cols) return;
            float sum = 0;
            for (int r = 0; r < rows; r += 2) { sum += x[c] + x[c + cols]; x += 2 * cols; }
            y[c] = sum + x[c];
        }
    """).cases[0]
    assert sizes(case, rows=6, cols=10) == {"x": 70, "y": 10}


def test_a_line_to_fill_in_names_no_guessed_quantity():
    with pytest.raises(NeedsInputError) as raised:
        subject_of("__kernel void mark(__global const int *at, __global float *x) { x[at[get_global_id(0)]] = 1; }")
    assert raised.value.lines[0].startswith("// @workload at[ELEMENTS]=ints(0,LIMIT)")


def test_a_type_that_the_hosts_options_choose_is_asked_for_with_them(tmp_path):
    kernel = "#ifdef SINGLE\ntypedef float real;\n#endif\n" + dedent(TILES).replace("float", "real")
    host = TILES_HOST.replace("char options[100];", "std::ostringstream options;")
    host = host.replace('sprintf(options, "-DGAIN=%d", 3);', 'options << "-DSINGLE -DSIDE=" << SIDE;')
    with pytest.raises(NeedsInputError) as raised:
        in_workspace(
            tmp_path,
            "mirror.cl",
            kernel.replace("GAIN", "2"),
            {"main.cc": host.replace("options, NULL", "options.str().c_str(), NULL")},
        )
    assert list(raised.value.lines) == ["// @build -DSINGLE -DSIDE=64"]


def test_a_block_that_a_host_variable_sets_is_verified_at_other_sizes():
    shapes = Shapes(rows_of(3000, 1001), 0, random.Random(0), 1e6)
    assert {shapes.draw(PRIMES)["threads"] for _ in range(60)} == {32, 64, 96, 128, 512, 1024}


def test_fields_and_constant_variables_take_the_hosts_values():
    case = subject_of(
        """
        struct Grid { int nx, ny; float *t; };
        __constant__ float rate;
        __global__ void cool(Grid g, int2 skip) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i >= skip.y && i < g.nx * g.ny) g.t[i] *= rate;
        }
        void step(Grid g) { cool<<<(g.nx * g.ny + 255) / 256, 256>>>(g, make_int2(0, g.nx)); }
        int main() {
            Grid g;
            g.nx = 3000; g.ny = 2001;
            float r = 0.125f;
            cudaMemcpyToSymbol(rate, &r, sizeof r);
            step(g);
        }
        """,
        GPU,
    ).cases[0]
    assert case.scalars == {"g.nx": 3000, "g.ny": 2001, "skip.x": 0, "skip.y": 3000, "rate": 0.125}


def test_a_library_is_taken_with_the_types_that_it_instantiates():
    subject = subject_of(
        """
        template <typename T> __global__ void negate(T *x, int n) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n) x[i] = -x[i];
        }
        template <typename T> void run(T *x, int n) { negate<T><<<(n + 255) / 256, 256>>>(x, n); }
        template void run<float>(float *, int);
        template void run<double>(double *, int);
        """,
        GPU,
    )
    assert [case.entry for case in subject.cases] == ["negate<float>", "negate<double>"]


def test_a_block_from_a_function_is_a_host_variable_like_any_other():
    text = (
        ROWS.replace("ROWS", "3000")
        .replace("COLS", "1001")
        .replace("scale_rows<<<", "threads = capped(threads); scale_rows<<<")
    )
    case = subject_of("int capped(int n) { while (n > 64) n /= 2; return n; }" + text, GPU).cases[0]
    assert (case.launch_origin, case.scalars["threads"]) == (Origin.SITE, 64)


def test_a_dispatch_on_types_reaches_a_launch_in_a_template():
    subject = subject_of(
        """
        template <typename T> __global__ void negate(T *x, int n) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n) x[i] = -x[i];
        }
        template <typename T> void run(T *x, int n) { negate<T><<<(n + 255) / 256, 256>>>(x, n); }
        void forward(Tensor x) {
            AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "negate", [&] {
                run<scalar_t>(x.data_ptr<scalar_t>(), x.numel());
            });
        }
        """,
        GPU,
    )
    assert [case.entry for case in subject.cases] == ["negate<float>", "negate<double>"]


def test_an_opencl_host_shows_a_shared_buffer_and_a_global_offset(tmp_path):
    def under(host):
        return in_workspace(tmp_path, "mirror.cl", TILES.replace("GAIN", "2"), {"main.c": host})

    in_place = under(TILES_HOST.replace("&out)", "&in)"))
    assert in_place.cases[0].aliases == (("in", "out"),)
    assert "the host passes one buffer as in and out" in in_place.guesses
    shifted = TILES_HOST.replace("2, NULL, global", "2, start, global").replace("size_t ", "size_t start[2] = {0, 0}, ")
    assert under(shifted).cases[0].aliases == ()
    with pytest.raises(NeedsInputError, match=r"main.c:\d+ gives `mirror` a global offset"):
        under(shifted.replace("{0, 0}", "{SIDE, 0}"))


@pytest.mark.parametrize("vast", ["1e999", "1e308 * 1.0", "(size_t)1e308 + 1"])
def test_a_real_that_no_integer_holds_is_just_unknown(vast):
    assert subject_of(ROWS.replace("ROWS", "64").replace("COLS", vast), GPU).cases


@pytest.mark.parametrize(
    "host",
    [
        "template <class T> void Layer<T>::run(T *x, int n) { GO } template void Layer<double>::run(double *, int);",
        "template <class T> void Layer<Card, T>::run(T *x, int n) { GO } template class Layer<Card, double>;",
        "template <class T> struct Op { void operator()(T *x, int n) { GO } }; template struct Op<double>;",
        "template <class T> void run(T *x, int n) { GO } template void run(double *x, int n);",
    ],
)
def test_an_instantiation_of_a_class_or_by_deduction_gives_the_type(host):
    text = "template <class U> __global__ void negate(U *x, int n) { int i = threadIdx.x; if (i < n) x[i] = -x[i]; }\n"
    subject = subject_of(text + host.replace("GO", "negate<T><<<1, n>>>(x, n);"), GPU)
    assert [case.entry for case in subject.cases] == ["negate<double>"]


def test_a_guessed_size_keeps_within_the_rows_that_a_grid_may_have():
    subject = subject_of(
        """
        __global__ void fill(float *x, int rows) { x[blockIdx.y * 8 + threadIdx.x] = rows; }
        void run(float *x, int rows) { fill<<<dim3(1, rows), 8>>>(x, rows); }
        """,
        GPU,
    )
    assert 1 << 14 < subject.cases[0].scalars["rows"] < 1 << 16
