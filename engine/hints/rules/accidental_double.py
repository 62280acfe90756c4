"""A literal without `f` is a double, and pulls the float arithmetic around it into double precision."""

import struct
from collections.abc import Iterator

from modelblaster.engine.hints.borrowing import rewrite_by, within
from modelblaster.engine.hints.rule import ALL_LANGUAGES, Finding, Fix, Hint, Rule
from modelblaster.engine.hints.view import View
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Binary, Call, Expr, Literal, Name, Select, ThreadId, Unary
from modelblaster.engine.ir.statements import Assign, Declare, Stmt
from modelblaster.engine.ir.types import Scalar
from modelblaster.engine.ir.walk import children, expand, walk
from modelblaster.targets.device import DeviceKind

_FLOAT_MAX = 3.4e38
_LARGE = 2**24  # from here on a float has no fractions
_GROWING = {"exp", "exp2", "exp10", "expm1", "sinh", "cosh"}
_SHRINKING = {"log", "log2", "log10", "log1p", "sqrt", "rsqrt", "cbrt"}


def find(view: View) -> Iterator[Finding]:
    for place in view.flow.doubles:
        statement = place.statement
        for expr in () if _is_double(_destination(statement)) else children(statement):
            for region in _double_regions(expr) if isinstance(expr, Expr) else ():
                if message := _describe(view, region, statement, is_whole=region is expr):
                    message = f"In `{place.call.name}`, {message}" if place.call else message
                    is_rare = (view.cooperates or view.is_deliberate) and not place.long_loop
                    yield Finding(region, place.anchor, message, is_minor=is_rare)


def mend(view: View, hint: Hint) -> Iterator[Fix]:
    statements = (place.statement for place in view.flow.doubles)
    here = [each for each in statements if each.span and each.span.start <= hint.span.start < each.span.end]
    if any(_needs_double(node) for node in walk(here) if isinstance(node, Expr) and _is_double(node)):
        return
    if patches := within(rewrite_by(view, "float-literals"), hint.span):
        yield Fix("Compute in single precision", patches)


def _needs_double(expr: Expr) -> bool:
    """Whether it may cancel what float would have rounded, or bring back into range what float would have lost."""
    match expr:
        case Literal(value):
            return abs(value) >= _LARGE
        case Binary() if not _has_float(expr) and _varies(expr):
            return True  # an integer may have more digits than a float
        case Binary("-", left, right):
            return any(_is_double(each) and try_evaluate(each) is None for each in (left, right))
        case Binary("/", left, right):
            return _may_overflow(left) and try_evaluate(right) is None
        case Call(args=args):
            return expr.op in _SHRINKING and any(map(_may_overflow, args))
    return False


def _may_overflow(expr: Expr) -> bool:
    return any(isinstance(each, Call) and each.op in _GROWING and _is_double(each) for each in walk(expr))


def _describe(view: View, region: Expr, statement: Stmt, is_whole: bool) -> str | None:
    doubles = [node for node in walk(expand(region)) if isinstance(node, Expr) and _is_double(node)]
    doubles = [node for node in doubles if node is expand(node)]
    if not all(isinstance(node, Literal | Unary | Binary | Call | Select) for node in doubles):
        return None  # a variable or a cast: the author means it
    literals = [node for node in doubles if isinstance(node, Literal)]
    count = sum(isinstance(node, Binary | Call) and _has_float(node) for node in doubles)
    if not count and (kept := _destination(statement)) is not None and kept.type.scalar is Scalar.F32 and is_whole:
        count = sum(isinstance(node, Binary | Call) and _varies(node) for node in doubles)  # from integers to a float
    if is_whole and isinstance(statement, Assign) and statement.op and statement.target.type.scalar is Scalar.F32:
        count += 1
    if not literals or not count:
        return None
    inexact = [literal for literal in literals if not _fits_float(literal.value)]
    if count == 1 and not inexact:
        return None  # rounding once to double and then to float gives the same, so compilers narrow it
    culprit = (inexact or literals)[0]
    text = culprit.text or repr(culprit.value)
    fix = f"`{text}f`" if text[-1] in "0123456789." else f"`(float){text}`"
    cost = "at half the vector width" if view.kind is DeviceKind.CPU else "2 to 64 times slower on a GPU"
    operations = "an operation here runs" if count == 1 else f"{count} operations here run"
    others = ", and likewise the other literals" if len(literals) > 1 else ""
    return f"`{text}` is a double, so {operations} in double precision, {cost}. Write {fix}{others}."


def _double_regions(expr: Expr) -> Iterator[Expr]:
    if _is_double(expr):
        yield expr
    else:
        for part in children(expr):
            if isinstance(part, Expr):
                yield from _double_regions(part)


def _destination(statement: Stmt) -> Expr | None:
    if isinstance(statement, Declare):
        return statement.name
    return statement.target if isinstance(statement, Assign) else None


def _is_double(expr: Expr | None) -> bool:
    return expr is not None and expr.type.scalar is Scalar.F64


def _has_float(expr: Expr) -> bool:
    return any(isinstance(n, Expr) and n.type.scalar is Scalar.F32 and not isinstance(n, Literal) for n in walk(expr))


def _varies(expr: Expr) -> bool:
    return any(isinstance(each, Name | ThreadId) and each.type.is_integer for each in walk(expr))


def _fits_float(value: float) -> bool:
    return abs(value) < _FLOAT_MAX and bool(struct.unpack("f", struct.pack("f", value))[0] == value)


RULE = Rule(
    "accidental-double",
    find,
    mend=mend,
    what="Float arithmetic that a literal such as `0.7` widens to double precision.",
    why="C converts the float to match the literal, and the result back. Most GPUs have one double-precision unit "
    "for every 32 or 64 single ones, and a CPU's vectors hold half as many doubles.",
    quiet="`= 0.0` and `x * 0.5`, which cost nothing; `double` variables and casts, which are meant.",
    techniques=("float-literals",),
    cause="double-precision",
    languages=ALL_LANGUAGES,
    slow="""
__kernel void fahrenheit(__global float *t)
{
    int i = get_global_id(0);
    t[i] = 1.8 * t[i] + 32.0;
}""",
    fast="""
__kernel void fahrenheit(__global float *t)
{
    int i = get_global_id(0);
    t[i] = 1.8f * t[i] + 32.0f;
}""",
)
