"""Element types and scalar operations in the loop IR."""

import math
import struct
from collections.abc import Sequence

from modelblaster.engine.ir.build import Builder, number
from modelblaster.engine.ir.expressions import Binary, Cast, Expr, Select, Unary
from modelblaster.engine.ir.types import BOOL, DOUBLE, FLOAT, INT, LONG, Scalar, Type
from modelblaster.engine.model.lowering.terms import Apply, Constant
from modelblaster.targets.language import Language

TYPES = {
    "bool": BOOL,
    "uint8": Type(Scalar.U8),
    "int8": Type(Scalar.I8),
    "int16": Type(Scalar.I16),
    "int32": INT,
    "int64": LONG,
    "float16": Type(Scalar.F16),
    "bfloat16": Type(Scalar.BF16),
    "float32": FLOAT,
    "float64": DOUBLE,
}
HALVES = {"float16": "half", "bfloat16": "bfloat16"}  # as CUDA's conversions name them


def has_type(language: Language, dtype: str) -> bool:
    return dtype in TYPES and (language is Language.CUDA or dtype not in HALVES)


def element_type(dtype: str) -> Type:
    return TYPES["uint8" if dtype == "bool" else dtype]


def literal(term: Constant) -> Expr:
    of = TYPES[term.dtype]
    if of.is_integer and term.value == -(1 << 8 * of.bytes - 1):  # C has no literal for it
        return Binary("-", number(term.value + 1, of), number(1, of))
    return number(_shortest(term.value) if term.dtype == "float32" else term.value, of)


def _shortest(value: float) -> float:
    """The fewest digits that give the same float."""
    try:
        bits = struct.pack("f", value)
    except OverflowError:
        return math.copysign(math.inf, value)
    (rounded,) = struct.unpack("f", bits)
    shorter = (float(f"{rounded:.{digits}g}") for digits in range(1, 9))
    return next((each for each in shorter if abs(each) < 3.4e38 and struct.pack("f", each) == bits), float(rounded))


def converted(value: Expr, source: str, target: str) -> Expr:
    if source in HALVES:
        return Cast(value, f"__{HALVES[source]}2float", of=FLOAT)
    if target in HALVES:
        return Cast(value, f"__float2{HALVES[target]}", of=TYPES[target])
    if target == "bool":
        return Binary("!=", value, number(0, TYPES[source]))
    if source == "bool":
        return Select(value, number(1, TYPES[target]), number(0, TYPES[target]))
    return Cast(value, of=TYPES[target])


def operation(code: Builder, term: Apply, args: Sequence[Expr]) -> Expr:
    match term.op:
        case "cast":
            return converted(args[0], term.args[0].dtype, term.dtype)
        case "select":
            return Select(*args)
        case "neg" | "!":
            return Unary("-" if term.op == "neg" else "!", args[0])
        case "rsqrt" if code.language is Language.RVV:
            return Binary("/", number(1, args[0].type), code.call("sqrt", *args))
    return code.call(term.op, *args) if term.op[0].isalpha() else Binary(term.op, *args)
