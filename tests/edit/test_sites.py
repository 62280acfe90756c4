import shutil
import subprocess

import pytest

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.rewrite.edit import apply_rewrite
from tests.edit.rewrites import relaunch
from tests.workload.subjects import awkward, subject_of

KERNEL = """__global__ void bump(float *x, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] += 1;
}
"""

HOSTS = {
    "variables keep their names and form": (
        "int threads = 64;\nint blocks = (n + threads - 1) / threads;\nbump<<<blocks, threads>>>(x, n);",
        ("cdiv(n,256)", "256"),
        "int threads = 256;\nint blocks = (n + threads - 1) / threads;\nbump<<<blocks, threads>>>(x, n);",
    ),
    "an int becomes a dim3": (
        "const int t = 64, b = (n + 63) / 64;\nbump<<<b, t>>>(x, n);",
        ("cdiv(n,64) 2", "32 8"),
        "const dim3 t(32, 8), b((n + 63) / 64, 2);\nbump<<<b, t>>>(x, n);",
    ),
    "helpers of the old launch go, and their neighbours stay": (
        "int t = 128, reps = 3;  // 4 warps\nint bx = (n + t - 1) / t;\ndim3 grid(bx), block(t);\n"
        "bump<<<grid, block>>>(x, n);\nfor (int r = 0; r < reps; r++) bump<<<grid, block>>>(x, n);",
        ("cdiv(n,1024)", "256"),
        "int reps = 3;\ndim3 grid((n + 1023) / 1024), block(256);\n"
        "bump<<<grid, block>>>(x, n);\nfor (int r = 0; r < reps; r++) bump<<<grid, block>>>(x, n);",
    ),
    "each site has its own arguments, in parentheses where needed": (
        "bump<<<(n + m + 63) / 64, 64>>>(x, n + m);\nbump<<<((m >> 1) + 63) / 64, 64, 0, stream>>>(x, m >> 1);",
        ("2*n", "64"),
        "bump<<<2 * (n + m), 64>>>(x, n + m);\nbump<<<2 * (m >> 1), 64, 0, stream>>>(x, m >> 1);",
    ),
    "a difference is taken in the parameter's type": (
        "size_t all = n;\nbump<<<8, 64>>>(x, all);\nbump<<<8, 64>>>(x, n * m);",
        ("(n-1)/256+1", "256"),
        "size_t all = n;\nbump<<<((int)all - 1) / 256 + 1, 256>>>(x, all);\n"
        "bump<<<((n * m) - 1) / 256 + 1, 256>>>(x, n * m);",
    ),
    "a variable that other code reads keeps its value": (
        "int t = 64;\nbump<<<(n + t - 1) / t, t>>>(x, n);\ncudaMemset(x, 0, t);",
        ("n", "256"),
        "int t = 64;\nbump<<<n, 256>>>(x, n);\ncudaMemset(x, 0, t);",
    ),
    "a grid declared before its argument moves to the site": (
        "dim3 grid(4096), block(64);\nint count = n * m;\nbump<<<grid, block>>>(x, count);",
        ("cdiv(n,512)", "64"),
        "dim3 block(64);\nint count = n * m;\nbump<<<(count + 511) / 512, block>>>(x, count);",
    ),
    "so does one whose argument changes in a loop": (
        "int blocks = 4096;\nwhile (n) { bump<<<blocks, 64>>>(x, n); n /= 2; }",
        ("cdiv(n,512)", "64"),
        "while (n) { bump<<<(n + 511) / 512, 64>>>(x, n); n /= 2; }",
    ),
    "min is not left ambiguous": (
        "size_t all = n;\nbump<<<(all + 63) / 64, 64>>>(x, all);\nbump<<<(m + 63) / 64, 64>>>(x, m);",
        ("min(n,99)", "64"),
        "size_t all = n;\nbump<<<all < 99 ? all : 99, 64>>>(x, all);\nbump<<<min(m, 99), 64>>>(x, m);",
    ),
    "shared memory is added before the stream, or replaced": (
        "size_t bytes = 64;\nbump<<<n, 64>>>(x, n);\nbump<<<m, 64, bytes, stream>>>(x, m);",
        ("n", "64", "4*n"),
        "bump<<<n, 64, 4 * n>>>(x, n);\nbump<<<m, 64, 4 * m, stream>>>(x, m);",
    ),
}


def program(host):
    return f"{KERNEL}\nvoid run(float *x, int n, int m, cudaStream_t stream)\n{{\n{host}\n}}\n"


def edited(text, *launch, index=0, **rest):
    subject = subject_of(text, index=index)
    return apply_rewrite(subject, relaunch(subject, *launch, **rest))


@pytest.mark.parametrize("name", HOSTS)
def test_the_host_code_follows_the_launch(name):
    before, launch, after = HOSTS[name]
    assert edited(program(before), *launch).unit.text == program(after)


def test_both_instantiations_change_and_the_shared_block_keeps_its_value():
    result = edited(awkward("templated.cu"), "rows", "WIDE", constants={"WIDE": 256})
    expected = awkward("templated.cu").replace("<<<CEIL_DIV(rows, block.x), block,", "<<<rows, WIDE,", 2)
    expected = expected.replace("__(128)", "__(WIDE)").replace("template <", "constexpr int WIDE = 256;\n\ntemplate <")
    assert result.unit.text == expected
    assert [case.launch.block_shape({}) for case in result.cases] == [(256,), (256,)]


def test_a_site_that_cannot_see_the_constants_gets_numbers():
    site = "void run(float *x, int n) { inner::bump<<<n, 1>>>(x, n); }\n"
    result = edited(f"namespace inner {{\n{KERNEL}}}\n{site}", "cdiv(n,WIDE)", "WIDE", constants={"WIDE": 256})
    assert "inner::bump<<<(n + 255) / 256, 256>>>" in result.unit.text


def test_a_constant_that_only_shaped_the_old_launch_goes_unless_other_files_may_use_it(tmp_path):
    text = "constexpr int BLOCK = 64;\n\n" + program("bump<<<(n + BLOCK - 1) / BLOCK, BLOCK>>>(x, n);")
    assert edited(text, "n", "32").unit.text == program("bump<<<n, 32>>>(x, n);")
    header = subject_of(text, path=tmp_path / "bump.cuh")
    assert "BLOCK = 64" in apply_rewrite(header, relaunch(header, "n", "32")).unit.text


@pytest.mark.parametrize(
    "host",
    [
        "bump<<<99, 64>>>(x, n++);",
        "bump<<<99, 64>>>(x, next_size());",
        "bump<<<m, 64>>>(x, n);",
        "bump<<<n, 64>>>(x, n);\ncudaFuncSetCacheConfig(bump, cudaFuncCachePreferL1);",
        "#define SHAPE n, 64\nbump<<<SHAPE>>>(x, n);",
        "#define GO(size) bump<<<size, 64>>>(x, size)\nGO(n);",
        "bump<<<n, 64>>>(x, n);\n#ifdef TWICE\nbump<<<n, 64>>>(x, n);\n#endif",
    ],
)
def test_a_launch_that_cannot_be_edited_safely_is_left_alone(host):
    result = edited(program(host), "cdiv(n,512)", "128")
    assert (result.kernel.name, result.added) == ("bump_fast", True)
    assert result.unit.text.startswith(KERNEL) and result.unit.text.endswith(program(host).removeprefix(KERNEL))
    assert "//     bump_fast<<<(n + 511) / 512, 128>>>(x, n);\n" in result.unit.text


def test_a_template_gets_a_template_beside_it_with_the_same_instantiations():
    template = "template <typename T>\n" + KERNEL.replace("float", "T")
    hosts = "".join(f"void run({of} *x, int n) {{ bump<<<n, 64>>>(x, n++); }}\n" for of in ("float", "double"))
    result = edited(template + hosts, "cdiv(n,512)", "128")
    assert [case.entry for case in result.cases] == ["bump_fast<float>", "bump_fast<double>"]
    assert "//     bump_fast<T><<<(n + 511) / 512, 128>>>(x, n);\n" in result.unit.text


def test_a_launch_names_no_type_that_only_the_kernel_sees():
    template = "template <typename Index>\n" + KERNEL.replace("int n", "Index n")
    result = edited(template + "void run(float *x, size_t n) { bump<long><<<8, 64>>>(x, n); }\n", "(n-1)/64+1", "64")
    assert "<<<((long long)n - 1) / 64 + 1, 64>>>" in result.unit.text


def test_a_template_with_a_specialisation_gets_no_copy():
    template = "template <typename T>\n" + KERNEL.replace("float", "T")
    special = "template <> __global__ void bump<char>(char *x, int n) {}\n"
    with pytest.raises(DeclinedError, match="its specialisations"):
        edited(template + special + "void run(float *x, int n) { bump<<<n, 64>>>(x, n); }\n", "n", "128")


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
def test_nvcc_has_no_warning_for_any_of_them(tmp_path):
    texts = [edited(program(before), *launch, bound_block=True).unit.text for before, launch, _ in HOSTS.values()]
    (tmp_path / "all.cu").write_text("".join(f"namespace case{at} {{\n{text}}}\n" for at, text in enumerate(texts)))
    built = subprocess.run(["nvcc", "-c", "all.cu"], cwd=tmp_path, capture_output=True, text=True)
    assert (built.returncode, built.stderr) == (0, "")
