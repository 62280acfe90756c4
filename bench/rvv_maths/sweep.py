"""The worst error of each RVV maths helper under qemu: `python -m bench.rvv_maths.sweep [POINTS]`.

It tries bit patterns spread over the whole type, ordinary values, and those round each edge, against a wider type.
"""

import math
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from modelblaster.engine.ir.expressions import Name
from modelblaster.engine.ir.printer import show
from modelblaster.engine.ir.scalable import vector_type
from modelblaster.engine.ir.types import SIZE, Scalar, Type
from modelblaster.engine.rewrite.rvv.maths import Maths
from modelblaster.engine.vector.naming import Naming
from modelblaster.targets.rvv.toolchain import TRIPLE, find_qemu, installed_llvms

REFERENCES = {
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "tanh", "log", "log2", "log10", "log1p")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sqrt", "hypot", "divide")},
    **{name: getattr(np, f"arc{name[1:]}") for name in ("asin", "acos", "atan", "atan2")},
    **{"exp_nonpositive": np.exp, "expm1_nonpositive": np.expm1, "pow": np.power, "divide_by": np.divide},
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": np.vectorize(math.erf),
    "rsqrt": lambda x: 1 / np.sqrt(x),
}
HELPERS = [(name, each) for each in (Scalar.F32, Scalar.F64) for name in REFERENCES if Maths.supports(name, each)]
_TYPES = {Scalar.F32: (np.float32, np.uint32, np.float64), Scalar.F64: (np.float64, np.uint64, np.longdouble)}
_EDGES = (0, 2**-126, 2**-24, 0.25, 0.5**0.5, 1, math.pi / 2, 2, math.pi, 4, 9, 20, 87.33655, 88.72284, 103.97208, 104)
_EDGES += (128, 150, 708.3964, 709.7827, 745.1332, 2**17, 1e17, math.inf)
_LANES = 32  # a helper may take its slow way for a whole vector, and a scalar operand is the first lane's
_RUN = """
static void run_BITS(int helper)
{
    static TYPE a[2 * LANES];
    for (const size_t vl = LANES; fread(a, sizeof a, 1, stdin); fwrite(a, sizeof *a, vl, stdout)) {
        vfloatBITSm4_t x = __riscv_vle32_v_fBITSm4(a, vl), y = __riscv_vle32_v_fBITSm4(a + vl, vl);
        TYPE first = a[vl];
        CHOICES
        __riscv_vse32_v_fBITSm4(a, x, vl);
    }
}
""".replace("e32", "eBITS").replace("LANES", str(_LANES))
_MAIN = "int main(int argc, char **argv) { (*argv[1] == 'd' ? run_64 : run_32)(atoi(argv[2])); }"


def call_to(maths, name, scalar, lmul=4):
    recipe, of = Maths.recipe(name, scalar), vector_type(scalar, lmul)
    second = Name("first", of=Type(scalar)) if recipe.scalars else Name("y", of=of)
    args = (Name("x", of=of), second)[: len(recipe.params)]
    op = name.removesuffix("_nonpositive")
    return maths.call(op, *args, Name("vl", of=SIZE), nonpositive=op != name)


def build(folder):
    maths, runs = Maths(Naming()), []
    for scalar, spelling in ((Scalar.F32, "float"), (Scalar.F64, "double")):
        calls = {at: call_to(maths, name, each) for at, (name, each) in enumerate(HELPERS) if each is scalar}
        choices = "\n".join(f"if (helper == {at}) x = {show(call)};" for at, call in calls.items())
        runs.append(_RUN.replace("BITS", scalar[1:]).replace("TYPE", spelling).replace("CHOICES", choices))
    includes = [f"#include <{name}.h>" for name in ("math", "riscv_vector", "stdio", "stdlib")]
    source = "\n\n".join([*includes, *maths.preamble, *runs, _MAIN])
    llvm, program = next(installed_llvms()), Path(folder) / "sweep"
    flags = [f"--target={TRIPLE}", "-march=rv64gcv", "-O1", "-static", f"--ld-path={llvm.linker}", "-Werror"]
    subprocess.run([llvm.clang, *flags, "-xc", "-", "-lm", "-o", program], input=source.encode(), check=True)
    return program


def arguments(name, scalar, points):
    """Neighbours in the first operand are alike, and the second is one value for each vector."""
    real, bits, _ = _TYPES[scalar]
    rng, signs = np.random.default_rng(0), np.array([[1.0], [-1.0]])
    spread = np.sort(rng.integers(0, np.iinfo(bits).max, points // 2, bits)).view(real)
    ordinary = (signs * np.geomspace(1e-3, 1e3, points // 4)).astype(real).ravel()
    edges = (signs * _EDGES).astype(real).ravel()
    near = (edges.view(bits)[:, None] + np.arange(-_LANES, _LANES).astype(bits)).ravel().view(real)
    x = np.concatenate([near, spread, ordinary])
    x = np.where(np.isnan(x), real("nan"), x)
    x = x[~(x > 0)] if name.endswith("nonpositive") else x
    x = np.resize(x, (-(-x.size // _LANES), _LANES))
    pools = (ordinary[abs(ordinary) < 30], ordinary, spread, edges)
    y = np.array([rng.choice(pools[row % len(pools)]) for row in range(len(x))], real)
    return x, np.broadcast_to(np.where(np.isnan(y), real("nan"), y)[:, None], x.shape)


def worst(program, name, scalar, points):
    """The largest error in ulp, and where. A wrong infinity or NaN counts as an infinite one."""
    (x, y), (real, _, wide) = arguments(name, scalar, points), _TYPES[scalar]
    command = [
        *find_qemu().command(512, ones=True),
        program,
        "fd"[real is np.float64],
        str(HELPERS.index((name, scalar))),
    ]
    output = subprocess.run(command, input=np.hstack([x, y]).tobytes(), capture_output=True, check=True).stdout
    got, operands = np.frombuffer(output, real), [x.ravel(), y.ravel()][: len(Maths.recipe(name, scalar).params)]
    with np.errstate(all="ignore"):
        exact = REFERENCES[name](*(each.astype(wide) for each in operands))
        rounded = exact.astype(real)
        error = np.abs(got - exact) / np.spacing(np.abs(rounded)) - (np.abs(operands[-1]) if name == "pow" else 0)
    same = (got == rounded) | (np.isnan(got) & np.isnan(rounded))
    error = np.where(np.isfinite(error), error, np.where(same, 0, np.inf))
    if name in ("divide", "divide_by", "sqrt", "atan2"):  # their comments except these
        error[np.abs(operands[0]) < np.finfo(real).tiny / np.finfo(real).eps] = 0
    return float(error.max()), [float(each[error.argmax()]) for each in operands]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        built = build(scratch)
        for helper in HELPERS:
            ulp, where = worst(built, *helper, int(sys.argv[1]) if sys.argv[1:] else 200_000)
            print(f"{helper[0]:18} {helper[1]} {ulp:5.2f} ulp at {where}", flush=True)
