"""How `exp` is worked out on a vector of doubles. The steps are those for floats, with Taylor's coefficients."""

import math

from modelblaster.engine.ir.expressions import Expr, Literal, Name
from modelblaster.engine.ir.types import Scalar, Type
from modelblaster.engine.rewrite.rvv.maths_code import Code, Recipe, literal

_DEGREE = 13
_LN2_REST = 2.3190468138462996e-17
_ROUNDER = 1.5 * 2**52 + 2 * 1023
_MINUS_ONE = Literal(0xBFF << 52, "0xbff0000000000000", of=Type(Scalar.U64))


def _exp(code: Code, x: Name) -> None:
    code.say("x = n ln 2 + r. The addition rounds to a whole number, and leaves n + 2046 in k's low bits.")
    k = code.let("k", code.op("vfmul", x, 1 / math.log(2)))
    code.set(k, code.op("vfmin", code.op("vfmax", k, -1076.0), 1025.0))
    code.update(k, "vfadd", _ROUNDER)
    n = code.let("n", code.op("vfsub", k, _ROUNDER))
    r = code.let("r", code.op("vfnmsac", x, math.log(2), n))
    code.update(r, "vfnmsac", _LN2_REST, n)
    code.say("At least -1. Unlike vfmax, a minimum of the bits keeps the NaN that arithmetic gives.")
    code.set(r, code.cast(code.let("bits", code.op("vminu", code.cast(r, Scalar.U64), _MINUS_ONE)), Scalar.F64))
    code.say("e^r")
    factorials = map(math.factorial, range(2, _DEGREE + 1))
    p = code.polynomial([1.0, 1.0, *(literal(1 / f, f"1.0 / {f}", Type(Scalar.F64)) for f in factorials)], r)
    code.say("Times 2^n in two halves, so that overflow and underflow come out as they should.")
    half = code.let("half", code.op("vsrl", code.cast(k, Scalar.U64), 1))
    rest = code.let("rest", code.op("vsub", code.cast(k, Scalar.U64), half))
    code.update(p, "vfmul", _power(code, half))
    code.give(code.op("vfmul", p, _power(code, rest)))


def _power(code: Code, exponent: Name) -> Expr:
    return code.cast(code.op("vsll", exponent, 52), Scalar.F64)


DOUBLE_RECIPES = {"exp": Recipe(_exp, "e^x, within 2 ulp.", 3)}
