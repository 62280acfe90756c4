import os
import pickle
import resource

import numpy as np
import pytest

from modelblaster.engine.errors import InputError
from modelblaster.engine.ir.evaluate import evaluate
from modelblaster.engine.workload.case import Fill, Origin
from modelblaster.engine.workload.expression import parse_expression
from modelblaster.engine.workload.subject import launch_text
from modelblaster.targets.device import DeviceKind
from tests.workload.subjects import sizes, subject_of

KERNEL = """__kernel void scale(__global float *x, __global const int *label, int n, int m, float by)
{
    int i = get_global_id(0);
    if (i < n * m) x[i] *= by + label[i / m];
}
"""
FULL = "// @workload n=6 m=4 by=1.5 x[n*m] label[n]\n"


def read(header, kind=DeviceKind.CPU, **options):
    return subject_of(header + KERNEL, kind, **options)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2+3*4", 14),
        ("10-3-2", 5),
        ("-7/2", -3),
        ("-7%4", -3),
        ("1<<4+1", 32),
        ("cdiv(n,4)*4", 12),
        ("min(n,3)+max(n,3)", 12),
        ("n%4==1&&n>2", 1),
        ("n>9?1:2", 2),
        ("0x10+010+2u", 26),
        ("1e-2", 0.01),
        (".5f", 0.5),
    ],
)
def test_expressions_follow_c(text, value):
    assert evaluate(parse_expression(text), {"n": 9}) == value


def test_a_full_annotation_leaves_nothing_to_guess():
    subject = read(
        "// @workload n=6 m=2*n by=-1.5 x[n*m]=uniform(-1,1) label[n]=ints(0,m)\n"
        "// @launch global=(n*m) local=(32)\n"
        "// @require m%4==0\n"
    )
    (case,) = subject.cases
    assert case.scalars == {"n": 6, "m": 12, "by": -1.5}
    assert sizes(case) == {"x": 72, "label": 6}
    assert [each.fill for each in case.buffers.values()] == [Fill.UNIFORM, Fill.INTS]
    assert (case.launch.threads(case.scalars), case.launch_origin) == ((96,), Origin.ANNOTATION)
    assert [evaluate(each, {"m": 6}) for each in subject.requires] == [0]
    assert subject.guesses == ()


@pytest.mark.parametrize(
    "header",
    [
        "/// @workload n=6 m=4 by=1.5 x[n*m] label[n]\n",
        "/** Scales.\n * @param x the values, where n=3\n * @workload n=6 m=4 by=1.5 x[n*m] label[n]\n */\n",
        "/* @workload n=6 m=4 by=1.5 x[n*m] label[n] */\n",
        "//@workload\tn = 6, m = 4, by = 1.5f, x[ n * m ], label[n]  // a remark\n",
        FULL + "\n#define UNRELATED 1\n\n",
        "#define ROWS 6\n// @build -DCOLS=4\n// @workload n=ROWS m=COLS by=1.5 x[n*m] label[n]\n",
        "// @workload side=2 n=3*side m=2*side by=1.5 x[n*m] label[n]\n",
    ],
)
def test_the_ways_people_write_one(header):
    (case,) = read(header).cases
    assert (case.scalars["n"], case.scalars["m"], case.scalars["by"]) == (6, 4, 1.5)
    assert {each.origin for each in case.buffers.values()} == {Origin.ANNOTATION}


def test_each_line_is_a_case_and_a_device_line_overrides_the_one_above():
    header = FULL + "// @workload[gpu] n=600\n// @workload m=7\n// @workload[cpu] by=2\n"
    seen = {kind: [tuple(case.scalars.values()) for case in read(header, kind).cases] for kind in DeviceKind}
    assert seen == {DeviceKind.CPU: [(6, 4, 1.5), (6, 7, 2.0)], DeviceKind.GPU: [(600, 4, 1.5), (6, 7, 1.5)]}


def test_a_kernel_does_not_take_the_annotations_of_the_one_before():
    text = FULL + KERNEL + "\n" + KERNEL.replace("scale", "other")
    assert subject_of(text, index=1).cases[0].scalars["n"] != 6


def test_a_cuda_launch_line_serves_where_there_is_no_site():
    subject = subject_of("""
        // @launch grid=(n+63)/64 block=(64,2) shared=4*n
        __global__ void clear(float *x, int n) { if (blockIdx.x * 64 + threadIdx.x < n) x[blockIdx.x * 64 + threadIdx.x] = 0; }
    """)  # noqa: E501
    assert launch_text(subject) == "grid=(cdiv(n,64),1) block=(64,2) shared=4*n"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("@workload n=", "expected a number or a name, found the end of the line"),
        ("@workload x[n", "expected `]`"),
        ("@workload n=12abc", "`12abc` is not a number"),
        ("@workload N=4", "`N` is not a parameter of `scale`; did you mean `n`?"),
        ("@workload labels[4]", "did you mean `label`?"),
        ("@workload x[rows]", "`rows` is not a scalar"),
        ("@workload n=1 n=2", "`n` is given twice"),
        ("@workload n=2.5", "`n` is an integer"),
        ("@workload n=1<<40", "`n` cannot hold"),
        ("@workload n=4/0", "`n` cannot be worked out"),
        ("@workload n=m m=n", "cannot be worked out"),
        ("@workload n=4 m=4 x[n-9]", "the size of `x` is -5"),
        ("@workload x=3", "the contents of the buffer `x`"),
        ("@workload label[4]=ints(3,3)", "is empty"),
        ("@workload label[4]=ints(0,1<<40)", "cannot hold"),
        ("@workload n=__import__('os').getpid()", "`__import__` is not a function here"),
        ("@workload n=" + "(" * 5000, "more than 100 terms"),
        ("@workload[tpu] n=4", "expected `cpu` or `gpu`"),
        ("@workload n=2000000000 m=2000000000", "the limit is 16 GiB"),
        ("@worklaod n=4", "write @workload"),
        ("@launch local=(4)", "`global=(..)` is missing"),
        ("@launch grid=(4) block=(4)", "expected `global=` or `local=`"),
        ("@launch global=(n,m) local=(4)", "`global` has 2 dimensions and `local` has 1"),
        ("@launch global=(n) local=(0)", "at least 1"),
        ("@require 1>2", "does not hold"),
        ("@require n>1 m>1", "expected an operator"),
        ("@build -Xclang -load", "`-Xclang` is not allowed"),
        ("@build '-DA=1 -load'", "is not allowed"),
        ("@build -include secret.h", "cannot be found"),
        ("@build @options.txt", "is not allowed"),
        ("@build --use_fast_math", "is not allowed"),
        ("@build -DA='", "no closing quotation"),
    ],
)
def test_a_fault_names_its_line_and_cause(line, cause):
    with pytest.raises(InputError) as raised:
        read(f"// Scales.\n// {line}\n")
    assert str(raised.value).startswith("line 2: ")
    assert cause in str(raised.value)


def test_build_lines_come_after_the_workspace_and_other_languages_flags_are_dropped(tmp_path):
    flags = ("-DA=1", "-DB", "--use_fast_math")
    subject = read("// @build -D A=2 -O3 -cl-mad-enable -I include\n", path=tmp_path / "k.cl", build_flags=flags)
    assert subject.build_flags == ("-DA=2", "-DB", "-cl-mad-enable", f"-I{tmp_path / 'include'}")


class TestLoad:
    @pytest.fixture
    def load(self, tmp_path):
        (tmp_path / "project/kernels").mkdir(parents=True)
        np.save(tmp_path / "outside.npy", np.arange(6))
        np.save(tmp_path / "project/inside.npy", np.arange(6))

        def load(name, size="[n]"):
            header = f'// @workload n=6 m=4 label{size}=load("{name}")\n'
            return read(header, path=tmp_path / "project/kernels/k.cl", workspace=tmp_path / "project")

        return load

    @pytest.mark.parametrize("size", ["[n]", ""])
    def test_reads_from_the_kernels_folder(self, load, tmp_path, size):
        (case,) = load("../inside.npy", size).cases
        assert (case.buffers["label"].file, sizes(case)["label"]) == (tmp_path / "project/inside.npy", 6)

    def test_stays_inside_the_workspace(self, load, tmp_path):
        (tmp_path / "project/kernels/link.npy").symlink_to(tmp_path / "outside.npy")
        (tmp_path / "project/kernels/up").symlink_to(tmp_path)
        for name in ("../../outside.npy", tmp_path / "outside.npy", "link.npy", "up/outside.npy"):
            with pytest.raises(InputError, match="outside the workspace"):
                load(name)

    def test_never_unpickles(self, load, tmp_path):
        class Marks:
            def __reduce__(self):
                return os.mkdir, (str(tmp_path / "unpickled"),)

        np.save(tmp_path / "project/objects.npy", np.array([Marks()] * 6, dtype=object))
        (tmp_path / "project/pickle.npy").write_bytes(pickle.dumps(Marks()))
        for name in ("../objects.npy", "../pickle.npy"):
            with pytest.raises(InputError, match=r"not a \.npy file of numbers"):
                load(name)
        assert not (tmp_path / "unpickled").exists()

    def test_refuses_data_that_does_not_fit(self, load, tmp_path):
        np.save(tmp_path / "project/floats.npy", np.ones(6))
        (tmp_path / "project/empty.npy").touch()
        (tmp_path / "project/cut.npy").write_bytes((tmp_path / "project/inside.npy").read_bytes()[:-8])
        for name, size, cause in [
            ("inside", "[m]", "holds 6"),
            ("floats", "[n]", "takes integers"),
            ("missing", "[n]", "no file"),
            ("empty", "[n]", "not a .npy"),
            ("cut", "[n]", "not a .npy"),
        ]:
            with pytest.raises(InputError, match=cause):
                load(f"../{name}.npy", size)


def test_a_memory_cap_lowers_the_limit(monkeypatch):
    text = "// @workload n=500000000 x[n]\n__kernel void k(__global float *x, int n) { x[get_global_id(0)] = n; }"
    monkeypatch.setattr(resource, "getrlimit", lambda _: (resource.RLIM_INFINITY,) * 2)
    assert subject_of(text).cases
    monkeypatch.setattr(resource, "getrlimit", lambda _: (4 << 30,) * 2)
    with pytest.raises(InputError, match=r"take 1\.9 GiB .* limit is 1\.3 GiB under this process's memory cap"):
        subject_of(text)
