import re
import subprocess

import pytest

from bench.rvv_maths import sweep
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.expressions import Name
from modelblaster.engine.ir.scalable import vector_type
from modelblaster.engine.ir.types import SIZE, Scalar
from modelblaster.engine.rewrite.rvv.maths import Maths
from modelblaster.engine.rewrite.rvv.maths_recipes import RECIPES
from modelblaster.engine.syntax.reader import read_unit
from modelblaster.engine.vector.naming import Naming
from modelblaster.targets.language import Language
from modelblaster.targets.rvv.toolchain import TRIPLE, installed_llvms

VL = Name("vl", of=SIZE)


def vector(lmul, scalar=Scalar.F32):
    return Name("v", of=vector_type(scalar, lmul))


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return sweep.build(tmp_path_factory.mktemp("sweep"))


@pytest.mark.parametrize(("name", "scalar"), sweep.HELPERS)
def test_a_helper_is_as_accurate_as_its_comment_says_over_its_whole_type(program, name, scalar):
    promised = int(re.search(r"within (\d) ulp", Maths.recipe(name, scalar).comment)[1])
    error, where = sweep.worst(program, name, scalar, points=4000)
    assert error <= promised, where


@pytest.mark.parametrize("overloaded", [False, True])
def test_no_helper_spills_at_the_largest_lmul_that_its_stated_need_allows(overloaded):
    maths = Maths(Naming(overloaded=overloaded))
    names = [name for name in RECIPES if name in sweep.REFERENCES and name != "pow"]  # it may call the C library
    calls = [sweep.call_to(maths, name, Scalar.F32, 8 if RECIPES[name].live <= 4 else 4) for name in names]
    kept = [f"void *keep_{call.name} = {call.name};" for call in calls]
    source = "\n".join(["#include <riscv_vector.h>", *maths.preamble, *kept])
    command = [next(installed_llvms()).clang, f"--target={TRIPLE}", "-march=rv64gcv", "-O3", "-S", "-xc", "-", "-o-"]
    assembly = subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout
    assert "vfrec7" in assembly and not re.search(r"vs\dr\.v", assembly)
    assert ("vfmul_vf" in source) != overloaded


def test_a_helper_that_the_file_has_is_reused_and_a_namesake_is_avoided():
    maths = Maths(Naming())
    maths.call("exp", vector(4), VL)
    for above, wanted in ((maths.preamble[0], "exp_f32m4"), ("int exp_f32m4;", "vector_exp_f32m4")):
        unit = read_unit(f"#include <riscv_vector.h>\n{above}\nvoid f(float *x) {{ for (;;) x[0] = 1; }}", Language.RVV)
        assert Maths(Naming(), unit, unit.kernels[-1]).call("exp", vector(4), VL).name == wanted


def test_other_functions_of_doubles_are_declined():
    with pytest.raises(DeclinedError, match="no vector `erf` for f64"):
        Maths(Naming()).call("erf", vector(4, Scalar.F64), VL)
