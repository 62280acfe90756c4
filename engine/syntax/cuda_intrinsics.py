"""CUDA's functions whose result depends on their arguments' values alone, and its type. Their names are regular."""

import re

from modelblaster.engine.ir.types import BOOL, DOUBLE, FLOAT, INT, LONG, SIZE, UINT, Scalar, Type

_HALF, _BFLOAT = Type(Scalar.F16), Type(Scalar.BF16)
_NAMED = {
    **{"float": FLOAT, "double": DOUBLE, "int": INT, "uint": UINT, "hiint": INT, "loint": INT},
    **{"ll": LONG, "longlong": LONG, "ull": SIZE, "short": Type(Scalar.I16), "ushort": Type(Scalar.U16)},
    **{"half": _HALF, "bfloat16": _BFLOAT},
    **{"float2": FLOAT.vector(2), "half2": _HALF.vector(2), "bfloat162": _BFLOAT.vector(2)},
}
_FROM = "|".join([*_NAMED, "floats", "halves", "hiloint", "lows?", "highs?"])
_CONVERSION = re.compile(rf"__(?:{_FROM})(?:2|_as_)({'|'.join(_NAMED)})(?:_r[nzud])?")
_ROUNDED = "(?:add|sub|mul|div|rcp|sqrt)_r[nzud]"
_SPECIAL = "rcbrt|rhypot|erfcx|erfcinv|normcdfinv|logb|[jy][01]|r?norm[34]d"
_COMPARISON = "(?:eq|ne|[lg][te])u?"
_FIXED = {
    FLOAT: re.compile(rf"__f{_ROUNDED}|__fmaf_r[nzud]|__frsqrt_rn|__saturatef|fdividef|(?:{_SPECIAL})f"),
    DOUBLE: re.compile(rf"__d{_ROUNDED}|__fma_r[nzud]"),
    INT: re.compile(r"__(?:popc|clz|ffs)(?:ll)?|__mul24|__mulhi"),
    UINT: re.compile(
        r"__brev|__umul24|__umulhi|__byte_perm|__u?sad|__funnelshift_[lr]c?"
        r"|__v(?:abs|add|avg|cmp|hadd|max|min|neg|sad|set|sub)[a-z]*[24]"
    ),
    LONG: re.compile(r"__mul64hi"),
    SIZE: re.compile(r"__umul64hi|__brevll"),
    BOOL: re.compile(rf"__h{_COMPARISON}|__hb{_COMPARISON}2|__hisnan"),
}
_ALIKE = re.compile(
    rf"__h(?:add|sub|mul|div|fma|neg|abs|max|min)2?(?:_sat|_relu|_rn|_nan)?|__h2div|__h{_COMPARISON}2"
    r"|h2?(?:exp|exp2|exp10|log|log2|log10|sqrt|rsqrt|rcp|sin|cos|tanh|ceil|floor|rint|trunc)"
)
_DOT = re.compile(r"__dp4a|__dp2a_(?:lo|hi)")


def result_type(name: str, args: tuple[Type, ...]) -> Type | None:
    """None if `name` is not one of them."""
    if found := _CONVERSION.fullmatch(name):
        return _NAMED[found[1]]
    if _ALIKE.fullmatch(name):
        return args[0].value
    if _DOT.fullmatch(name):
        return UINT if args[-1].is_unsigned else INT
    return next((of for of, names in _FIXED.items() if names.fullmatch(name)), None)
