"""The constants and functions that each language comes with."""

import math
import re
import sys
from dataclasses import replace
from functools import reduce

from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Call, Cast, Construct, Expr, Literal, Thread, ThreadId
from modelblaster.engine.ir.types import BOOL, DOUBLE, FLOAT, INT, LONG, SIZE, UINT, UNKNOWN, Scalar, Type, common_type
from modelblaster.engine.syntax.builtin_types import builtin_types
from modelblaster.engine.syntax.cuda_intrinsics import result_type
from modelblaster.engine.syntax.keywords import words
from modelblaster.engine.syntax.pointers import HALF_ACCESS, element_at, half_place, vector_load
from modelblaster.engine.vector.intrinsics import resolve
from modelblaster.targets.language import Language

_HALF, _BFLOAT = Type(Scalar.F16), Type(Scalar.BF16)
_REALS = {
    **{"M_PI": math.pi, "M_PI_2": math.pi / 2, "M_PI_4": math.pi / 4, "M_1_PI": 1 / math.pi, "M_2_PI": 2 / math.pi},
    **{"M_2_SQRTPI": 2 / math.sqrt(math.pi), "M_SQRT2": math.sqrt(2), "M_SQRT1_2": math.sqrt(0.5), "M_E": math.e},
    **{"M_LN2": math.log(2), "M_LN10": math.log(10), "M_LOG2E": 1 / math.log(2), "M_LOG10E": 1 / math.log(10)},
}
_FLT_MAX = (2 - 2**-23) * 2**127
_CONSTANTS: dict[Type, dict[str, float]] = {
    FLOAT: {
        **{name + "_F": value for name, value in _REALS.items()},
        **{"INFINITY": math.inf, "HUGE_VALF": math.inf, "CUDART_INF_F": math.inf, "NAN": math.nan},
        **{"FLT_MAX": _FLT_MAX, "MAXFLOAT": _FLT_MAX, "FLT_MIN": 2**-126, "FLT_EPSILON": 2**-23},
    },
    DOUBLE: {**_REALS, "HUGE_VAL": math.inf, "DBL_MAX": sys.float_info.max, "DBL_EPSILON": 2**-52, "DBL_MIN": 2**-1022},
    INT: {
        "INT_MAX": 2**31 - 1,
        "INT_MIN": -(2**31),
        "SHRT_MAX": 2**15 - 1,
        "UCHAR_MAX": 255,
        **{f"INT{bits}_MAX": 2 ** (bits - 1) - 1 for bits in (8, 16, 32)},
        **{f"INT{bits}_MIN": -(2 ** (bits - 1)) for bits in (8, 16, 32)},
        **{"UINT8_MAX": 255, "UINT16_MAX": 65535, "SHRT_MIN": -(2**15), "SCHAR_MAX": 127, "SCHAR_MIN": -128},
        **{f"__RISCV_VXRM_{mode}": at for at, mode in enumerate(("RNU", "RNE", "RDN", "ROD"))},
        **{f"__RISCV_FRM_{mode}": at for at, mode in enumerate(("RNE", "RTZ", "RDN", "RUP", "RMM"))},
        "NULL": 0,
        "warpSize": 32,
    },
    UINT: {"UINT_MAX": 2**32 - 1, "UINT32_MAX": 2**32 - 1},
    LONG: {
        **dict.fromkeys(("LONG_MAX", "LLONG_MAX", "INT64_MAX"), 2**63 - 1),
        **dict.fromkeys(("LONG_MIN", "LLONG_MIN", "INT64_MIN"), -(2**63)),
    },
    SIZE: {"SIZE_MAX": 2**64 - 1, "UINT64_MAX": 2**64 - 1},
    BOOL: {"true": 1, "false": 0},
}
CONSTANTS = {name: Literal(value, name, of=of) for of, table in _CONSTANTS.items() for name, value in table.items()}
CONSTANTS["nullptr"] = Literal(0, "nullptr", of=INT)

CUDA_THREADS = {
    "threadIdx": Thread.LOCAL,
    "blockIdx": Thread.GROUP,
    "blockDim": Thread.LOCAL_SIZE,
    "gridDim": Thread.GROUP_COUNT,
}
_OPENCL_THREADS = {
    "get_global_id": Thread.GLOBAL,
    "get_local_id": Thread.LOCAL,
    "get_group_id": Thread.GROUP,
    "get_local_size": Thread.LOCAL_SIZE,
    "get_num_groups": Thread.GROUP_COUNT,
    "get_global_size": Thread.GLOBAL_SIZE,
}
_MATHS = words(
    """exp exp2 exp10 expm1 log log2 log10 log1p sqrt rsqrt cbrt pow sin cos tan asin acos atan atan2 sinh cosh tanh
    asinh acosh atanh sinpi cospi erf erfc erfinv normcdf tgamma lgamma fabs fmax fmin fdim fma fmod remainder floor
    ceil round trunc rint nearbyint copysign hypot ldexp scalbn nextafter"""
)
_OPENCL_ALIKE = words(  # pure, and of their arguments' type
    """mad clamp mix step smoothstep sign pown powr rootn degrees radians mad24 mul24 mul_hi add_sat sub_sat hadd rhadd
    rotate popcount clz bitselect cross normalize fast_normalize maxmag minmag"""
)
_OPENCL_LANEWISE = words("dot length distance fast_length fast_distance")
_TESTS = words("isnan isinf isfinite signbit any all")
_APPROXIMATE = re.compile(r"(?:native_|half_)(\w+)|__(exp|exp10|log|log2|log10|sin|cos|tan|pow|tanh)f|__f(divide)f")
_ATOMIC = re.compile(r"atom(?:ic)?_(\w+)|atomic(Add|Sub|Min|Max|And|Or|Xor|Exch|CAS|Inc|Dec)")
_CUDA_ATOMICS = {"Exch": "xchg", "CAS": "cmpxchg", "Inc": "inc_wrap", "Dec": "dec_wrap"}
_CONVERSIONS = {
    **{"__half2float": FLOAT, "__float2half": _HALF, "__float2half_rn": _HALF, "__int2float_rn": FLOAT},
    **{"__bfloat162float": FLOAT, "__float2bfloat16": _BFLOAT, "__float2bfloat16_rn": _BFLOAT},
}
_CONVERTS_FROM = {"__half2float": _HALF, "__bfloat162float": _BFLOAT, "__int2float_rn": INT}
_TO_LONG = re.compile(r"ll?(rint|round)f?")
_BITS = re.compile(r"__builtin_(?:popcount(l{0,2})|bswap(16|32|64))")
_SIZED_CONSTANT = re.compile(r"(U?)INT(8|16|32|64)_C")
_COLLECTIVE = re.compile(r"__shfl\w*_sync|__reduce_\w+_sync|(?:intel_)?(?:sub|work)_group_(?!barrier)\w+")


def builtin_call(name: str, args: tuple[Expr, ...], language: Language) -> Expr | None:
    """None if `name` is no built-in that is understood."""
    bare = name.removeprefix("cuda::").removeprefix("std::").removeprefix("::")
    if language is Language.RVV and (special := _plain_c(name, bare, args)) is not None:
        return special
    if not args:
        return None
    if language is Language.OPENCL and (special := _opencl(name, args)) is not None:
        return special
    if language is Language.CUDA and (special := _cuda(name, args)) is not None:
        return special
    if bare in _MATHS or bare in ("min", "max", "abs"):
        of = _common(args)
        floats = tuple(arg for arg in args if not arg.type.is_integer)
        if name in _MATHS and language is Language.RVV:
            of = DOUBLE
        elif bare in _MATHS:
            of = _common(floats) if floats else DOUBLE
        return Call(name, args, bare, pure=True, of=of)
    if bare[:-1] in _MATHS and bare.endswith("f") and language is not Language.OPENCL:
        return Call(name, args, bare[:-1], pure=True, of=FLOAT)
    if bare in _TESTS:
        return Call(name, args, bare, pure=True, of=INT if args[0].type.lanes == 1 or bare[0] == "a" else UNKNOWN)
    if match := _APPROXIMATE.fullmatch(name):
        of = _common(args) if match[1] else FLOAT
        return Call(name, args, "fast_" + (match[1] or match[2] or match[3]), pure=True, of=of)
    if (match := _ATOMIC.fullmatch(name)) and args[0].type.depth:
        op = match[1] or _CUDA_ATOMICS.get(match[2], match[2].lower())
        return Call(name, args, "atomic_" + op, of=args[0].type.value)
    if _COLLECTIVE.fullmatch(name):
        return Call(name, args, name, of=args[min(name.startswith("__"), len(args) - 1)].type.value)
    return None


def _common(args: tuple[Expr, ...]) -> Type:
    return reduce(common_type, (arg.type.value for arg in args))


def _plain_c(name: str, bare: str, args: tuple[Expr, ...]) -> Expr | None:
    if (intrinsic := resolve(name, args)) is not None:
        return Call(name, args, intrinsic.name, intrinsic.pure, of=intrinsic.result)
    if len(args) == 1 and bare in ("abs", "labs", "llabs") and args[0].type.is_integer:
        return Call(name, args, "abs", pure=True, of=INT if name == "abs" else common_type(args[0].type, INT))
    return _of_c_library(name, bare, args)


def _of_c_library(name: str, bare: str, args: tuple[Expr, ...]) -> Expr | None:
    if len(args) != 1:
        return None
    if match := _BITS.fullmatch(name):
        of = Type(Scalar(f"u{match[2] or (64 if match[1] else 32)}"))
        value = args if args[0].type.scalar is of.scalar else (Cast(args[0], of=of),)
        return Call(name, value, "bswap" if match[2] else "popcount", pure=True, of=of if match[2] else INT)
    if match := _TO_LONG.fullmatch(bare):
        return Call(name, args, "l" + match[1], pure=True, of=LONG)
    if match := _SIZED_CONSTANT.fullmatch(name):
        return Cast(args[0], name, of=common_type(Type(Scalar(f"{'u' if match[1] else 'i'}{match[2]}")), INT))
    return None


def _opencl(name: str, args: tuple[Expr, ...]) -> Expr | None:
    types = builtin_types(Language.OPENCL)
    if name in _OPENCL_THREADS and (dim := try_evaluate(args[0])) in (0, 1, 2):
        return ThreadId(_OPENCL_THREADS[name], int(dim or 0), of=SIZE)
    if (match := re.fullmatch(r"vload(2|3|4|8|16)", name)) and len(args) == 2:
        return vector_load(args[1], args[0], int(match[1]))
    if (match := HALF_ACCESS.fullmatch(name)) and len(args) == 2 and (place := half_place(match, *args)):
        return place if args[1].type.as_float else Cast(place, of=FLOAT)
    if (match := re.fullmatch(r"vloada?_half(\d*)", name)) and len(args) == 2:
        return Call(name, args, name, of=FLOAT.vector(int(match[1] or 1)))
    if (match := re.fullmatch(r"(convert|as)_([a-z]+\d*)(_\w+)?", name)) and match[2] in types:
        if match[1] == "convert" and not match[3]:
            return Cast(args[0], name, of=types[match[2]])
        return Call(name, args, name, pure=True, of=types[match[2]])
    if name in _OPENCL_ALIKE or name == "select":
        return Call(name, args, name, pure=True, of=_common(args[:2] if name == "select" else args))
    if name in _OPENCL_LANEWISE:
        return Call(name, args, name, pure=True, of=Type(args[0].type.scalar))
    if name == "abs":  # of a signed integer, it is unsigned
        of = args[0].type.value
        return Call(
            name, args, name, pure=True, of=Type(Scalar("u" + of.scalar[1:]), of.lanes) if of.is_integer else of
        )
    return None


def _cuda(name: str, args: tuple[Expr, ...]) -> Expr | None:
    if name in ("__ldg", "__ldcs", "__ldca") and args[0].type.depth == 1:
        return element_at(args[0], Literal(0, of=INT))
    if name in _CONVERSIONS:
        exact = args[0].type.value == _CONVERTS_FROM.get(name, FLOAT)
        of = _CONVERSIONS[name]
        return Cast(args[0], name, of=of) if exact else Call(name, args, name, pure=True, of=of)
    if name.startswith("make_") and (made := builtin_types(Language.CUDA).get(name[5:])):
        of = replace(made, spelling=name[5:])
        return Construct(args, of=of) if made.lanes == len(args) > 1 else Call(name, args, name, pure=True, of=of)
    if (result := result_type(name, tuple(arg.type for arg in args))) is not None:
        return Call(name, args, name, pure=True, of=result)
    return _of_c_library(name, name.removeprefix("std::"), args)
