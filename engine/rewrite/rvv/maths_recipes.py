"""How each function is worked out on a vector of floats. `bench/rvv_maths/fit.py` derives the polynomials.

RISC-V arithmetic only ever gives the positive quiet NaN. So an unsigned minimum of the bits clamps a result from below
and keeps its NaNs, which `vfmax` would not.
"""

import math
import struct
from collections.abc import Callable

from modelblaster.engine.ir.expressions import Expr, Literal, Name
from modelblaster.engine.ir.types import UINT, Scalar
from modelblaster.engine.rewrite.rvv.maths_code import Code, Recipe, literal

EXP = (0.9999997, 0.4999915, 0.16667648, 0.04189784, 0.008289718)  # (e^r - 1) / r
EXPM1 = (0.49999997, 0.16666546, 0.04166744, 0.008366254, 0.0013870283)  # (e^r - 1 - r) / r^2
# (log(1 + f) - f) / f^2
LOG = (-0.4999999, 0.33333945, -0.25001773, 0.19962235, -0.16570394, 0.14916497, -0.14307193, 0.08737724)
ERF = (  # log(erfc(a)) / a
    *(-1.1283792, -0.63661504, -0.102832586, 0.019404348, -0.00038283697),
    *(-0.0010532216, 0.0002619776, -4.746066e-06, -4.2808097e-06),
)
_LOG2E, _LN2, _LN2_REST = 1.442695, 0.6931472, -1.9046542e-09
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in a float's low bits
_BIAS = 127
_SQRT_HALF = 0.70710677


def _bits(value: float) -> Literal:
    (bits,) = struct.unpack("<I", struct.pack("<f", value))
    return Literal(bits, f"0x{bits:08x}", of=UINT)


def _hex(value: float) -> Expr:
    digits, _, power = value.hex().partition("p")
    return literal(value, f"{digits.rstrip('0').rstrip('.')}p{power.lstrip('+')}f")


def _at_least(code: Code, x: Name, limit: float) -> None:
    code.say(f"At least {limit:g}. Unlike vfmax, a minimum of the bits keeps the NaN that arithmetic gives.")
    bits = code.let("bits", code.op("vminu", code.cast(x, Scalar.U32), _bits(limit)))
    code.set(x, code.cast(bits, Scalar.F32))


def _split(code: Code, x: Name, bias: int, limits: tuple[float, float] | None = None) -> tuple[Name, Name]:
    """Gives r, and a vector with n + `bias` in its low bits."""
    code.say(f"x = n ln 2 + r. The addition rounds to a whole number, and leaves n + {bias} in k's low bits.")
    k = code.let("k", code.op("vfmul", x, _LOG2E))
    if limits:
        code.set(k, code.op("vfmin", code.op("vfmax", k, limits[0]), limits[1]))
    code.update(k, "vfadd", _ROUNDER + bias)
    n = code.let("n", code.op("vfsub", k, _ROUNDER + bias))
    r = code.let("r", code.op("vfnmsac", x, _LN2, n))
    code.update(r, "vfnmsac", _LN2_REST, n)
    if limits:
        _at_least(code, r, -1.0)
    return r, k


def _power(code: Code, exponent: Name) -> Expr:
    """The float whose exponent field is the low bits of `exponent`."""
    if exponent.type.scalar is Scalar.F32:
        return code.cast(code.let("power", code.op("vsll", code.cast(exponent, Scalar.U32), 23)), Scalar.F32)
    return code.cast(code.op("vsll", exponent, 23), Scalar.F32)


def _exp_nonpositive(code: Code, x: Name) -> None:
    _at_least(code, x, -104.0)
    r, k = _split(code, x, _BIAS + 32)
    code.say("e^r / 2^32 times 2^(n + 32): both are normal numbers, so a denormal result is rounded once.")
    scale = code.let("scale", _power(code, k))
    terms = [literal(each * 2**-32, f"{each}f * 0x1p-32f") for each in EXP]
    code.give(code.op("vfmul", code.polynomial([_hex(2.0**-32), *terms], r), scale))


def _exp(code: Code, x: Name) -> None:
    r, k = _split(code, x, 2 * _BIAS, (-151.0, 129.0))
    _scaled_exp(code, r, k)


def _exp2(code: Code, x: Name) -> None:
    code.say("x = n + r / ln 2. The addition rounds to a whole number, and leaves n + 254 in k's low bits.")
    k = code.let("k", code.op("vfmin", code.op("vfmax", x, -152.0), 129.0))
    code.update(k, "vfadd", _ROUNDER + 2 * _BIAS)
    r = code.let("r", code.op("vfsub", x, code.op("vfsub", k, _ROUNDER + 2 * _BIAS)))
    code.update(r, "vfmul", _LN2)
    _at_least(code, r, -1.0)
    _scaled_exp(code, r, k)


def _scaled_exp(code: Code, r: Name, k: Name) -> None:
    code.say("e^r")
    p = code.polynomial((1.0, *EXP), r)
    code.say("Times 2^n in two halves, so that overflow and underflow come out as they should.")
    half = code.let("half", code.op("vsrl", code.cast(k, Scalar.U32), 1))
    rest = code.let("rest", code.op("vsub", code.cast(k, Scalar.U32), half))
    code.update(p, "vfmul", _power(code, half))
    code.give(code.op("vfmul", p, _power(code, rest)))


def _small_expm1(code: Code, r: Name) -> None:
    code.say("r becomes e^r - 1.")
    p = code.polynomial(EXPM1, r)
    code.update(r, "vfmacc", code.op("vfmul", p, r), r)


def _expm1_nonpositive(code: Code, x: Name) -> None:
    _at_least(code, x, -20.0)
    r, k = _split(code, x, _BIAS)
    _small_expm1(code, r)
    scale = code.let("scale", _power(code, k))
    code.give(code.op("vfmacc", code.op("vfsub", scale, 1.0), scale, r))


def _expm1(code: Code, x: Name) -> None:
    r, k = _split(code, x, _BIAS - 1, (-30.0, 128.0))
    _small_expm1(code, r)
    code.say("Half the result first, since 2^n may overflow where the result does not.")
    half = code.let("half", _power(code, k))
    code.set(r, code.op("vfmacc", code.op("vfsub", half, 0.5), half, r))
    code.give(code.op("vfsgnj", code.op("vfadd", r, r), x))


def _quotient(code: Code, a: Name, b: Name) -> None:
    y = code.let("y", code.op("vfrec7", b))
    code.update(y, "vfmul", code.op("vfrsub", code.op("vfmul", b, y), 2.0))
    q = code.let("q", code.op("vfmul", a, y))
    code.give(code.op("vfmacc", q, code.op("vfnmsac", a, b, q), y))


def _rsqrt(code: Code, x: Name) -> None:
    y = code.let("y", code.op("vfrsqrt7", x))
    code.say("Two Newton steps. At zero and infinity y is exact already, and vfmax drops the factor's NaN.")
    for name in ("first", "second"):
        factor = code.let(name, code.op("vfmul", code.op("vfmul", x, y), y))
        code.set(factor, code.op("vfadd", code.op("vfmul", factor, -0.5), 1.5))
        code.update(y, "vfmul", code.op("vfmax", factor, 0.5))
    code.give(y)


def _sigmoid(code: Code, x: Name) -> None:
    code.say("With e = exp(-|x|), it is 1 / (1 + e) above zero and e / (1 + e) below.")
    e = code.let("e", code.helper("exp_nonpositive", code.op("vfmin", x, code.op("vfmul", x, -1.0))))
    step = code.let("step", code.op("vfmin", code.op("vfmul", x, _hex(2.0**30)), 1.0))
    code.give(code.helper("quotient", code.op("vfmax", e, step), code.op("vfadd", e, 1.0)))


def _tanh(code: Code, x: Name) -> None:
    code.say("With e = exp(-2 |x|) - 1, it is -e / (e + 2), in which nothing cancels for a small x.")
    e = code.let("e", code.helper("expm1_nonpositive", code.op("vfmul", code.op("vfabs", x), -2.0)))
    code.give(code.helper("quotient", code.op("vfsgnj", e, x), code.op("vfadd", e, 2.0)))


def _erf(code: Code, x: Name) -> None:
    code.say("1 - exp(|x| p(|x|)), which rounds to 1 from 4 on.")
    a = code.let("a", code.op("vfmin", code.op("vfabs", x), 4.0))
    p = code.polynomial(ERF, a)
    code.update(p, "vfmul", code.op("vfabs", x))
    code.give(code.op("vfsgnj", code.helper("expm1_nonpositive", p), x))


def _parts(code: Code, x: Name) -> tuple[Name, Name]:
    """The n and f of log(x) = n ln 2 + f."""
    code.say("x = 2^n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2). A denormal x is scaled up first.")
    tiny = code.let("tiny", code.op("vmflt", x, _hex(2.0**-126)))
    f = code.let("f", code.op("vmerge", x, code.op("vfmul", x, _hex(2.0**23)), tiny))
    k = code.let("k", code.op("vsub", code.cast(f, Scalar.I32), _bits(_SQRT_HALF)))
    code.update(k, "vsra", 23)
    bits = code.let("bits", code.op("vsub", code.cast(f, Scalar.I32), code.op("vsll", k, 23)))
    code.set(f, code.op("vfsub", code.cast(bits, Scalar.F32), 1.0))
    n = code.let("n", code.to_float(code.op("vmerge", k, code.op("vsub", k, 23), tiny)))
    code.say("f becomes log(1 + f).")
    p = code.polynomial(LOG, f)
    code.update(f, "vfmacc", code.op("vfmul", p, f), f)
    return n, f


def _logarithm(code: Code, x: Name, combine: Callable[[Name, Name], Expr]) -> None:
    y = code.let("y", combine(*_parts(code, x)))
    code.say("Infinity stays. Zero gives -infinity and anything below it NaN, as -|1 / sqrt(x)| does.")
    code.update(y, "vfmax", code.op("vfsub", x, _hex(math.ldexp(2 - 2**-23, 127))))
    edge = code.let("edge", code.op("vfsgnj", code.op("vfrsqrt7", x), -1.0))
    code.give(code.op("vmerge", edge, y, code.op("vmfgt", x, 0.0)))


def _log(code: Code, x: Name) -> None:
    _logarithm(code, x, lambda n, f: code.op("vfmacc", f, _LN2, n))


def _log2(code: Code, x: Name) -> None:
    _logarithm(code, x, lambda n, f: code.op("vfmacc", n, _LOG2E, f))


def _log10(code: Code, x: Name) -> None:
    _logarithm(code, x, lambda n, f: code.op("vfmacc", code.op("vfmul", f, 0.4342945), 0.30103, n))


def _log1p(code: Code, x: Name) -> None:
    y = code.let("y", code.helper("log", code.op("vfadd", x, 1.0)))
    code.say("Plus what rounding 1 + x lost, over 1 + x. That matters only near 1, where 2 - u serves for 1 / u.")
    small = code.let("small", code.op("vfmin", x, 1.0))
    u = code.let("u", code.op("vfadd", small, 1.0))
    lost = code.let("lost", code.op("vfsub", small, code.op("vfsub", u, 1.0)))
    code.give(code.op("vfsgnj", code.op("vfmacc", y, lost, code.op("vfrsub", u, 2.0)), x))


def _pow(code: Code, x: Name, y: Name) -> None:
    code.say("As bits, a negative x is above infinity.")
    odd = code.let("odd", code.op("vmsgeu", code.cast(x, Scalar.U32), _bits(math.inf)))
    size = code.let("size", code.op("vfabs", y))
    usual = code.let("usual", code.op("vfmin", code.op("vfmax", size, _hex(2.0**-60)), _hex(2.0**20)))
    code.by_library("pow", code.either(odd, code.op("vmfne", size, usual)), x, y)
    n, f = _parts(code, x)
    code.say("y log2(x) in two parts, which keep the digits that the whole number would push out.")
    code.set(n, code.op("vfmerge", n, _hex(-(2.0**100)), code.op("vmfeq", x, 0.0)))
    high = code.let("high", code.op("vfmul", y, n))
    low = code.let("low", code.op("vfmacc", code.op("vfmsac", high, y, n), code.op("vfmul", y, _LOG2E), f))
    k = code.let("whole", code.op("vfmin", code.op("vfmax", code.op("vfadd", high, low), -152.0), 129.0))
    code.update(k, "vfadd", _ROUNDER + 2 * _BIAS)
    r = code.let("r", code.op("vfadd", code.op("vfsub", high, code.op("vfsub", k, _ROUNDER + 2 * _BIAS)), low))
    code.set(r, code.op("vfmax", code.op("vfmul", r, _LN2), -1.0))
    _scaled_exp(code, r, k)


RECIPES = {
    "pow": Recipe(_pow, "x^y, within 3 ulp and one more for each unit of y.", 7, ("x", "y"), 70),
    "exp": Recipe(_exp, "e^x, within 3 ulp.", 3),
    "exp_nonpositive": Recipe(_exp_nonpositive, "e^x for a computed x that is at most 0, within 3 ulp.", 3),
    "exp2": Recipe(_exp2, "2^x, within 3 ulp.", 3),
    "expm1": Recipe(_expm1, "e^x - 1, within 2 ulp.", 4),
    "expm1_nonpositive": Recipe(_expm1_nonpositive, "e^x - 1 for a computed x that is at most 0, within 2 ulp.", 3),
    "quotient": Recipe(_quotient, "a / b for b from 1 to 2, by refining an estimate: vfdiv is slow.", 4, ("a", "b")),
    "rsqrt": Recipe(_rsqrt, "1 / sqrt(x), within 3 ulp.", 3),
    "sigmoid": Recipe(_sigmoid, "1 / (1 + e^-x), within 4 ulp.", 4),
    "tanh": Recipe(_tanh, "tanh(x), within 3 ulp.", 4),
    "erf": Recipe(_erf, "erf(x), within 4 ulp.", 4),
    "log": Recipe(_log, "The natural logarithm, within 2 ulp.", 5),
    "log2": Recipe(_log2, "The logarithm to base 2, within 3 ulp.", 5),
    "log10": Recipe(_log10, "The logarithm to base 10, within 4 ulp.", 5),
    "log1p": Recipe(_log1p, "log(1 + x), within 3 ulp.", 6),
}
