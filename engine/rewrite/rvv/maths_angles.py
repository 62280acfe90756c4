"""Sines and arctangents. `bench/rvv_maths/fit.py` derives the polynomials for floats."""

import math
from functools import partial

from modelblaster.engine.ir.expressions import Name
from modelblaster.engine.ir.types import Scalar
from modelblaster.engine.rewrite.rvv.elements import bits, signed, unsigned
from modelblaster.engine.rewrite.rvv.maths_code import Code, Recipe

SINE = (-0.16666658, 0.008333027, -0.00019806511, 2.5985514e-06)  # (sin(r) / r - 1) / r^2, in r^2
ATAN = (  # (atan(t) / t - 1) / t^2, in t^2
    *(-0.33333153, 0.19993769, -0.14211024, 0.10665893),
    *(-0.075519934, 0.043209426, -0.01636652, 0.0029203598),
)
_PI_IN_PARTS = {
    Scalar.F32: (3.1415927, -8.742278e-08, -3.430249e-15),
    Scalar.F64: (math.pi, 1.2246467991473532e-16, -2.9947698097183397e-33),
}
_PI, _HALF_PI = 3.1415927, 1.5707964


def _wave(op: str, code: Code, x: Name) -> None:
    own, is_cosine = code.of.scalar, op == "cos"
    code.by_library(op, code.op("vmfgt", code.op("vfabs", x), code.power_of_two(17)), x)
    code.say("x = n pi + r. The addition rounds to a whole number, whose last bit gives the sign.")
    rounder = 1.5 * 2 ** (23 if own is Scalar.F32 else 52)
    turns = code.op("vfmul", x, 0.31830987 if own is Scalar.F32 else 1 / math.pi)
    k = code.let("k", code.op("vfadd", code.op("vfadd", turns, 0.5) if is_cosine else turns, rounder))
    whole = code.op("vfsub", k, rounder)
    n = code.let("n", code.op("vfsub", whole, 0.5) if is_cosine else whole)
    for part in _PI_IN_PARTS[own]:
        code.update(x, "vfnmsac", part, n)
    sign = code.let("sign", code.op("vsll", code.cast(k, unsigned(bits(own))), bits(own) - 1))
    code.update(x, "vfsgnjx", code.cast(sign, own))
    square = code.let("square", code.op("vfmul", x, x))
    taylor = [code.ratio((-1) ** n, math.factorial(2 * n + 1)) for n in range(1, 11)]
    p = code.polynomial(SINE if own is Scalar.F32 else taylor, square)
    code.give(code.op("vfmacc", x, code.op("vfmul", p, square), x))


def _tan(code: Code, x: Name) -> None:
    code.give(code.helper("divide", code.helper("sin", x), code.helper("cos", x)))


def _arctangent(code: Code, t: Name, is_steep: Name) -> Name:
    """Of `t` from 0 to 1, or of its reciprocal."""
    square = code.let("square", code.op("vfmul", t, t))
    p = code.polynomial(ATAN, square)
    code.update(t, "vfmacc", code.op("vfmul", p, square), t)
    return code.let("angle", code.op("vmerge", t, code.op("vfrsub", t, _HALF_PI), is_steep))


def _atan2(code: Code, y: Name, x: Name) -> None:
    code.by_library("atan2", code.not_finite(code.op("vfadd", x, y)), y, x)
    rise, run = code.let("rise", code.op("vfabs", y)), code.let("run", code.op("vfabs", x))
    steep = code.let("steep", code.op("vmfgt", rise, run))
    longer = code.let("longer", code.op("vfmax", code.op("vfmax", rise, run), code.power_of_two(-149)))
    angle = _arctangent(code, code.let("t", code.helper("divide", code.op("vfmin", rise, run), longer)), steep)
    left = code.let("left", code.op("vmslt", code.cast(x, signed(32)), 0))
    code.give(code.op("vfsgnj", code.op("vmerge", angle, code.op("vfrsub", angle, _PI), left), y))


def _atan(code: Code, x: Name) -> None:
    code.give(code.helper("atan2", x, code.filled(1.0)))


def _other_side(code: Code, x: Name) -> Name:
    square = code.let("square", code.op("vfmul", code.op("vfrsub", x, 1.0), code.op("vfadd", x, 1.0)))
    return code.let("side", code.helper("sqrt", square))


def _asin(code: Code, x: Name) -> None:
    code.give(code.helper("atan2", x, _other_side(code, x)))


def _acos(code: Code, x: Name) -> None:
    code.give(code.helper("atan2", _other_side(code, x), x))


WAVE_RECIPES = {
    "sin": Recipe(partial(_wave, "sin"), "sin(x), within 3 ulp.", 4, cycles=24),
    "cos": Recipe(partial(_wave, "cos"), "cos(x), within 3 ulp.", 4, cycles=26),
    "tan": Recipe(_tan, "tan(x), within 5 ulp.", 6, cycles=60),
}
ARC_RECIPES = {
    "atan2": Recipe(_atan2, "atan2(y, x), within 3 ulp unless y is tiny.", 8, ("y", "x"), 50),
    "atan": Recipe(_atan, "atan(x), within 3 ulp.", 8, cycles=50),
    "asin": Recipe(_asin, "asin(x), within 4 ulp.", 8, cycles=65),
    "acos": Recipe(_acos, "acos(x), within 4 ulp.", 8, cycles=65),
}
