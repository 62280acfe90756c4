"""Operations on each element by itself."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from modelblaster.engine.model.graph import Shape
from modelblaster.engine.model.lowering.index import Index, Point
from modelblaster.engine.model.lowering.ops.table import Site, lowers
from modelblaster.engine.model.lowering.terms import Constant, Position, Term, apply, cast, constant, is_float, select
from modelblaster.engine.model.lowering.values import Read, UnsupportedError, Value, working_type

_RANKS = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64")
_MATHS = """exp exp2 expm1 log log2 log10 log1p sqrt rsqrt sin cos tan asin acos atan sinh cosh tanh erf erfc
    asinh acosh atanh atan2 hypot copysign fmax fmin"""
_ROUNDINGS = {"floor": "floor", "ceil": "ceil", "trunc": "trunc", "round.default": "rint"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def broadcast(point: Point, shape: Shape) -> Point:
    return tuple(i if n > 1 else Index() for i, n in zip(point[len(point) - len(shape) :], shape, strict=True))


def elementwise(function: Callable[..., Term], *args: Any, dtype: str = "", within: str = "", hint: str = "") -> Value:
    """Tensors among `args` reach `function` as terms of the type `within`, by default that of the result."""
    values = tuple(each for each in args if isinstance(each, Value))
    rank = max(each.rank for each in values)
    shape = tuple(map(max, zip(*((1,) * (rank - each.rank) + each.shape for each in values), (1,) * rank, strict=True)))
    dtype = dtype or values[0].dtype

    def formula(read: Read, point: Point) -> Term:
        inner = working_type(within or dtype)
        given = (cast(read(x, broadcast(point, x.shape)), inner) if isinstance(x, Value) else x for x in args)
        return cast(function(*given), working_type(dtype))

    return Value(shape, dtype, values, formula, hint=hint)


def _arithmetic(function: Callable[..., Term], site: Site, *args: Any) -> Value:
    if not is_float(site.result.dtype) and site.result.dtype not in ("int32", "int64"):
        raise UnsupportedError(f"arithmetic in {site.result.dtype} is not generated")
    return elementwise(function, *args, dtype=site.result.dtype)


def _real(function: Callable[..., Term], site: Site, *args: Any) -> Value:
    if not is_float(site.result.dtype):
        raise UnsupportedError("it is generated only for floating point")
    return _arithmetic(function, site, *args)


def _test(function: Callable[..., Term], site: Site, *args: Any) -> Value:
    """As in PyTorch, a number or a tensor without dimensions decides the type only if it is of a higher kind."""
    tensors = [each for each in args if isinstance(each, Value)]
    leading = [each for each in tensors if each.rank] or tensors
    within = max((each.dtype for each in leading), key=_RANKS.index)
    if not is_float(within):
        weak = [x.dtype if isinstance(x, Value) else "float32" if isinstance(x, float) else "int64" for x in args]
        within = max(weak, key=_RANKS.index)
    elif working_type(within) != within:
        raise UnsupportedError(f"a comparison in {within} depends on how each step was rounded")
    return elementwise(function, *args, dtype="bool", within=within)


def sigmoid(x: Term) -> Term:
    return 1 / (1 + apply("exp", -x))


def _gelu(x: Term, approximate: str) -> Term:
    if approximate == "tanh":
        return 0.5 * x * (1 + apply("tanh", math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x))))
    return 0.5 * x * (1 + apply("erf", x * math.sqrt(0.5)))


def _clamp(x: Term, low: Term | float | None, high: Term | float | None) -> Term:
    for bound, op in ((low, "<"), (high, ">")):
        x = x if bound is None else _extreme(op, x, constant(bound, x.dtype))
    return x


def _extreme(loses: str, x: Term, y: Term) -> Term:
    """A NaN on either side is the result."""
    x, y = (y, x) if isinstance(x, Constant) else (x, y)
    beaten = apply(loses, x, y)
    is_number = not is_float(y.dtype) or (isinstance(y, Constant) and not math.isnan(y.value))
    return select(beaten if is_number else apply("||", beaten, apply("!=", y, y)), y, x)


def _power(x: Term | float, y: Term | float) -> Term:
    if isinstance(x, Term) and not isinstance(y, Term):
        square = x * x
        cheap: dict[float, Term] = {1: x, 2: square, 3: square * x, 4: square * square, -1: 1 / x, -2: 1 / square}
        cheap |= {0.5: apply("sqrt", x), -0.5: apply("rsqrt", x)}
        return cheap.get(y) or apply("pow", x, y)
    return apply("pow", x, y)


def _rest(x: Term, y: Term | float) -> Term:
    return apply("fmod" if is_float(x.dtype) else "%", x, y)


def _remainder(x: Term, y: Term | float) -> Term:
    """It has the divisor's sign."""
    rest = _rest(x, y)
    differs = apply("!=", rest < 0, constant(y, x.dtype) < 0)
    return select(apply("&&", apply("!=", rest, 0), differs), rest + y, rest)


def _modulo(function: Callable[..., Term], site: Site, x: Value, y: Value | float) -> Value:
    if not is_float(site.result.dtype) and (isinstance(y, Value) or y <= 0):
        raise UnsupportedError("its integer divisor may be zero")
    return _arithmetic(function, site, x, y)


@lowers("div")
def _divide(site: Site, x: Value, y: Value | float, rounding: str | None = None) -> Value:
    if rounding is None:
        return _real(lambda a, b: a / b, site, x, y)
    if is_float(site.result.dtype) or isinstance(y, Value) or y <= 0:
        raise UnsupportedError("a rounded quotient is generated only for integers over a positive constant")
    return _arithmetic(lambda a, b: (a - _remainder(a, b) if rounding == "floor" else a) / b, site, x, y)


@lowers("where.self")
def choose(site: Site, condition: Value, x: Value, y: Value) -> Value:
    def formula(read: Read, point: Point) -> Term:
        test, *arms = (read(each, broadcast(point, each.shape)) for each in (condition, x, y))
        return select(test, *(cast(arm, working_type(site.result.dtype)) for arm in arms))

    return Value(site.result.shape, site.result.dtype, (condition, x, y), formula)


@lowers("_to_copy")
def convert(site: Site, x: Value, *_: Any) -> Value:
    dtype = site.result.dtype
    if dtype == x.dtype:
        return site.memory.copy(x)
    value = elementwise(lambda term: term, x, dtype=dtype, within=x.dtype)
    if working_type(dtype) != dtype:  # the user asks for the rounding, which only a store does
        site.memory.store(value)
    return value


def filled(shape: Shape, dtype: str, number: float) -> Value:
    return Value(shape, dtype, (), lambda read, point: constant(number, working_type(dtype)))


@lowers("full", "full_like")
def _full(site: Site, _like: Any, number: float, *_: Any) -> Value:
    return filled(site.result.shape, site.result.dtype, number)


@lowers("scalar_tensor")
def _scalar(site: Site, number: float, *_: Any) -> Value:
    return filled((), site.result.dtype, number)


@lowers("empty", "empty_like", "empty_permuted", "empty_strided")
def _empty(site: Site, *_: Any) -> Value:
    return filled(site.result.shape, site.result.dtype, 0)


@lowers("arange.start_step")
def _arange(site: Site, start: float, _end: float, step: float, *_: Any) -> Value:
    dtype = working_type(site.result.dtype)

    def formula(read: Read, point: Point) -> Term:
        if isinstance(start, int) and isinstance(step, int):
            return cast(Position("int64", point[0] * step + start), dtype)
        return cast(Position("int64", point[0]), dtype) * step + start

    return Value(site.result.shape, site.result.dtype, (), formula)


def _also_on_truths(function: Callable[..., Term], op: str, site: Site, x: Value, y: Any, *alpha: float) -> Value:
    if site.result.dtype == "bool" and all(alpha):
        return _logical(op, site, x, y)
    return _arithmetic(function, site, x, y, *alpha)


def _logical(op: str, site: Site, *args: Any) -> Value:
    if site.result.dtype != "bool":
        raise UnsupportedError("operations on the bits of integers are not generated")
    return elementwise(partial(apply, op), *args, dtype="bool")


_ARITHMETIC: dict[str, Callable[..., Term]] = {
    "sub": lambda x, y, alpha: x - alpha * y,
    "neg": lambda x: -x,
    "abs": lambda x: apply("fabs", x) if is_float(x.dtype) else select(x < 0, -x, x),
    "sign": lambda x: cast(x > 0, x.dtype) - cast(x < 0, x.dtype),
    "relu": lambda x: select(x < 0, 0, x),
    "hardtanh": _clamp,
    "clamp": _clamp,
    "maximum": partial(_extreme, "<"),
    "minimum": partial(_extreme, ">"),
}
_REAL: dict[str, Callable[..., Term]] = {
    **{name: partial(apply, name) for name in _MATHS.split()},
    **{name: partial(apply, function) for name, function in _ROUNDINGS.items()},
    "reciprocal": lambda x: 1 / x,
    "pow": _power,
    "sigmoid": sigmoid,
    "gelu": _gelu,
    "leaky_relu": lambda x, slope: select(x > 0, x, x * slope),
    "elu": lambda x, alpha, scale, rate: select(x > 0, x * scale, apply("expm1", x * rate) * (alpha * scale)),
}
_TESTS: dict[str, Callable[..., Term]] = {
    **{name: partial(apply, op) for name, op in _COMPARISONS.items()},
    "isnan": lambda x: apply("!=", x, x),
    "isinf": lambda x: apply("==", apply("fabs", x), math.inf) if is_float(x.dtype) else constant(0, "bool"),
}
_MODULI: dict[str, Callable[..., Term]] = {"fmod": _rest, "remainder": _remainder}
for _how, _table in ((_arithmetic, _ARITHMETIC), (_real, _REAL), (_test, _TESTS), (_modulo, _MODULI)):
    for _name, _function in _table.items():
        lowers(_name)(partial(_how, _function))
for _name, _op in {"and": "&&", "or": "||", "xor": "!=", "not": "!"}.items():
    lowers(f"logical_{_name}", f"bitwise_{_name}")(partial(_logical, _op))
lowers("add")(partial(_also_on_truths, lambda x, y, alpha: x + alpha * y, "||"))
lowers("mul")(partial(_also_on_truths, lambda x, y: x * y, "&&"))
