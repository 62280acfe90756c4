"""Built-in functions on vectors."""

from collections.abc import Callable
from dataclasses import replace

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.expressions import Call, Expr
from modelblaster.engine.ir.types import INT, Scalar, Type
from modelblaster.engine.rewrite.cpu.library import Library

TESTS = frozenset({"isnan", "isinf", "isfinite", "signbit"})

# On a vector these mean something else than they do lane by lane.
_ACROSS_LANES = frozenset({"dot", "length", "distance", "normalize", "cross", "any", "all"})
_INTEGER_SECOND = frozenset({"pown", "rootn", "ldexp"})
_BIT_COUNTS = frozenset({"popcount", "clz"})
_OWN = frozenset({"exp", "expm1", "tanh", "log", "log1p", "erf", "sin", "cos"})


def vector_call(library: Library, call: Call, vector: Callable[[Expr, Type], Expr]) -> Expr:
    """The call with each argument made a vector by `vector`."""
    op, of = call.op or "", call.type.vector(library.lanes)
    if op.removeprefix("fast_") in _ACROSS_LANES or any(arg.type.lanes > 1 for arg in call.args):
        raise DeclinedError(f"`{call.name}` has no lane-by-lane form")
    if op.startswith(("as_", "convert_")):
        stem, scalar, *modes = call.name.split("_")
        name = "_".join([stem, f"{scalar}{library.lanes}", *modes])
        return Call(name, (vector(call.args[0], call.args[0].type),), name, pure=True, of=of)
    if op == "abs":
        return replace(call, args=(vector(call.args[0], call.args[0].type),), of=of)
    types = (call.type, INT) if op in _INTEGER_SECOND else (call.type,) * len(call.args)
    args = tuple(replace(vector(arg, each), parens=False) for arg, each in zip(call.args, types, strict=True))
    if op in _BIT_COUNTS:
        return library.call("count_bits", *args, on=call.type, tag=f"_{op}", function=op)
    if of.scalar is Scalar.F32 and (op in _OWN or (op == "pow" and library.has_doubles)):
        return library.call(op, *args, on=call.type)
    return replace(call, args=args, of=of)
