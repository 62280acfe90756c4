"""How functions are worked out on a vector of doubles. The steps are much those for floats, with Taylor's series."""

import math

from modelblaster.engine.ir.expressions import Expr, Literal, Name
from modelblaster.engine.ir.types import Scalar, Type
from modelblaster.engine.rewrite.rvv.maths_code import Code, Recipe

_DEGREE = 13
_LN2_REST = 2.3190468138462996e-17
_ROUNDER = 1.5 * 2**52 + 2 * 1023
_SQRT_HALF = Literal(0x3FE6A09E667F3BCD, "0x3fe6a09e667f3bcd", of=Type(Scalar.I64))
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
    p = code.polynomial([1.0, 1.0, *(code.ratio(1, f) for f in factorials)], r)
    code.say("Times 2^n in two halves, so that overflow and underflow come out as they should.")
    half = code.let("half", code.op("vsrl", code.cast(k, Scalar.U64), 1))
    rest = code.let("rest", code.op("vsub", code.cast(k, Scalar.U64), half))
    code.update(p, "vfmul", _power(code, half))
    code.give(code.op("vfmul", p, _power(code, rest)))


def _power(code: Code, exponent: Name) -> Expr:
    return code.cast(code.op("vsll", exponent, 52), Scalar.F64)


def _log(code: Code, x: Name) -> None:
    normal = code.let(
        "normal", code.op("vfmin", code.op("vfmax", x, code.power_of_two(-1022)), code.power_of_two(1023))
    )
    code.by_library("log", code.op("vmfne", x, normal), x)
    code.say("x = 2^n m, with m between sqrt(1/2) and sqrt(2), and log(m) = 2 atanh(s).")
    k = code.let("k", code.op("vsra", code.op("vsub", code.cast(x, Scalar.I64), _SQRT_HALF), 52))
    m = code.let("m", code.cast(code.op("vsub", code.cast(x, Scalar.I64), code.op("vsll", k, 52)), Scalar.F64))
    s = code.let("s", code.helper("divide", code.op("vfsub", m, 1.0), code.op("vfadd", m, 1.0)))
    square = code.let("square", code.op("vfmul", s, s))
    p = code.polynomial([code.ratio(2, 2 * n + 1) for n in range(1, 10)], square)
    code.set(s, code.op("vfmacc", code.op("vfadd", s, s), code.op("vfmul", p, square), s))
    code.give(code.op("vfmacc", s, math.log(2), code.to_float(k)))


def _tanh(code: Code, x: Name) -> None:
    code.say("With e = exp(-2 |x|) - 1, it is -e / (e + 2). A series gives a small e without cancelling.")
    r = code.let("r", code.op("vfmul", code.op("vfabs", x), -2.0))
    large = code.let("large", code.op("vfsub", code.helper("exp", r), 1.0))
    p = code.polynomial([code.ratio(1, math.factorial(n)) for n in range(2, _DEGREE + 3)], r)
    small = code.let("small", code.op("vfmacc", r, code.op("vfmul", p, r), r))
    e = code.let("e", code.op("vmerge", large, small, code.op("vmfgt", r, -0.5)))
    code.give(code.op("vfsgnj", code.helper("divide", e, code.op("vfadd", e, 2.0)), x))


DOUBLE_RECIPES = {
    "exp": Recipe(_exp, "e^x, within 2 ulp.", 3, cycles=45),
    "log": Recipe(_log, "The natural logarithm, within 3 ulp.", 6, cycles=55),
    "tanh": Recipe(_tanh, "tanh(x), within 4 ulp.", 6, cycles=95),
}
