"""Quotients and square roots from estimates. The divider takes as long as forty other operations on each register."""

from modelblaster.engine.ir.expressions import Binary, Expr, Name
from modelblaster.engine.ir.logic import negate
from modelblaster.engine.ir.types import Scalar
from modelblaster.engine.rewrite.rvv.maths_code import Code, Recipe


def _steps(code: Code) -> int:
    """Each doubles the estimate's seven bits, and so does the correction that follows them."""
    return 1 if code.of.scalar is Scalar.F32 else 2


def _divide(code: Code, a: Name, b: Name) -> None:
    y = code.let("y", code.op("vfrec7", b))
    for name in ("error", "smaller")[: _steps(code)]:
        code.update(y, "vfmacc", y, code.let(name, code.op("vfrsub", code.op("vfmul", b, y), 1.0)))
    q = code.let("q", code.op("vfmul", a, y))
    code.say("Infinities, NaN and a divisor at or near zero all leave q infinite or NaN.")
    _corrected(code, a, b, q, y, _is_not_finite(code, q))


def _divide_by(code: Code, a: Name, b: Name) -> None:
    y = code.let("y", Binary("/", code.number(1.0), b))
    q = code.let("q", code.op("vfmul", a, y))
    usual = Binary("&&", b > code.power_of_two(-40), b < code.power_of_two(40))
    _corrected(code, a, b, q, y, Binary("||", _is_not_finite(code, q), negate(usual)))


def _is_not_finite(code: Code, q: Name) -> Expr:
    return code.any(code.let("odd", code.not_finite(q)))


def _corrected(code: Code, a: Name, b: Name, q: Name, y: Name, is_unusual: Expr) -> None:
    with code.builder.when(is_unusual):
        code.give(code.op("vfdiv", a, b))
    code.give(code.op("vfnmsac", q, y, code.let("excess", code.op("vfmsac", a, b, q))))


def _sqrt(code: Code, x: Name) -> None:
    code.say("root tends to sqrt(x), and half to 0.5 / sqrt(x).")
    half = code.let("half", code.op("vfrsqrt7", x))
    root = code.let("root", code.op("vfmul", x, half))
    code.update(half, "vfmul", 0.5)
    for name in ("error", "smaller")[: _steps(code)]:
        error = code.let(name, code.op("vfrsub", code.op("vfmul", root, half), 0.5))
        code.update(root, "vfmacc", root, error)
        code.update(half, "vfmacc", half, error)
    code.say("Zero and infinity give NaN. As bits, this bound is below that for them, and above every other result.")
    unsigned, power = (Scalar.U32, 75) if code.of.scalar is Scalar.F32 else (Scalar.U64, 538)
    bound = code.let("bound", code.op("vfadd", code.op("vfmul", x, code.power_of_two(power)), 0.0))
    code.update(root, "vfmacc", half, code.op("vfnmsac", x, root, root))
    bits = code.let("bits", code.op("vminu", code.cast(root, unsigned), code.cast(bound, unsigned)))
    code.give(code.cast(bits, code.of.scalar))


def _hypot(code: Code, a: Name, b: Name) -> None:
    limit = 60 if code.of.scalar is Scalar.F32 else 500
    size = code.let("size", code.op("vfadd", code.op("vfabs", a), code.op("vfabs", b)))
    code.say("The squares must neither overflow nor vanish, unless both are zero.")
    code.set(size, code.op("vfmerge", size, 1.0, code.op("vmfeq", size, 0.0)))
    usual = code.let(
        "usual", code.op("vfmin", code.op("vfmax", size, code.power_of_two(10 - limit)), code.power_of_two(limit))
    )
    code.by_library("hypot", code.op("vmfne", size, usual), a, b)
    code.give(code.helper("sqrt", code.op("vfmacc", code.op("vfmul", a, a), b, b)))


ROOT_RECIPES = {
    "hypot": Recipe(_hypot, "hypot(a, b), within 2 ulp.", 5, ("a", "b"), 26),
    "divide": Recipe(
        _divide, "a / b within 1 ulp unless a is tiny, by refining an estimate: vfdiv is slow.", 5, ("a", "b"), 12
    ),
    "divide_by": Recipe(
        _divide_by, "a / b within 1 ulp unless a is tiny: vfdiv is slow.", 3, ("a", "b"), 6, scalars=("b",)
    ),
    "sqrt": Recipe(
        _sqrt, "sqrt(x) within 1 ulp unless x is tiny, by refining an estimate: vfsqrt is slow.", 4, cycles=13
    ),
}
