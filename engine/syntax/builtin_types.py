"""The type names that each language comes with."""

from collections.abc import Mapping, Sequence
from functools import cache

from modelblaster.engine.ir.records import Field, Record
from modelblaster.engine.ir.scalable import all_types, name_of
from modelblaster.engine.ir.types import Scalar, Type
from modelblaster.targets.cuda.torch import NAMESPACES
from modelblaster.targets.language import Language

S = Scalar
_STEMS = {
    **{"char": S.I8, "uchar": S.U8, "short": S.I16, "ushort": S.U16, "int": S.I32, "uint": S.U32},
    **{"long": S.I64, "ulong": S.U64, "half": S.F16, "float": S.F32, "double": S.F64},
}
_SHARED = {
    **_STEMS,
    **{"void": S.VOID, "bool": S.BOOL, "signed": S.I32, "unsigned": S.U32, "_Float16": S.F16},
    **{"size_t": S.U64, "ssize_t": S.I64, "ptrdiff_t": S.I64, "intptr_t": S.I64, "uintptr_t": S.U64},
    **{f"int{bits}_t": S(f"i{bits}") for bits in (8, 16, 32, 64)},
    **{f"uint{bits}_t": S(f"u{bits}") for bits in (8, 16, 32, 64)},
}
_CUDA_HALVES = {"__half": S.F16, "half": S.F16, "__nv_bfloat16": S.BF16, "nv_bfloat16": S.BF16}
_TORCH_HALVES = {"Half": S.F16, "BFloat16": S.BF16}
_CUDA_STEMS = {**_STEMS, "longlong": S.I64, "ulonglong": S.U64}
DIM3 = Type(S.UNKNOWN, spelling="dim3")
INTEGER_WORDS = frozenset({"signed", "unsigned", "char", "short", "int", "long"})


@cache
def builtin_types(language: Language) -> Mapping[str, Type]:
    types = {name: Type(scalar) for name, scalar in _SHARED.items()}
    if language is Language.OPENCL:
        types |= {f"{stem}{n}": Type(scalar, n) for stem, scalar in _STEMS.items() for n in (2, 3, 4, 8, 16)}
    elif language is Language.CUDA:
        types |= {f"{stem}{n}": Type(scalar, n) for stem, scalar in _CUDA_STEMS.items() for n in (2, 4)}
        # Three lanes take the room of three here, and of four in the IR.
        types |= {f"{stem}3": _triple(scalar) for stem, scalar in _CUDA_STEMS.items()} | {"dim3": _triple(S.U32)}
        types |= dict.fromkeys(("cuComplex", "cuFloatComplex", "cufftComplex"), Type(S.F32, 2))
        types |= dict.fromkeys(("cuDoubleComplex", "cufftDoubleComplex"), Type(S.F64, 2))
        types |= {"cufftReal": Type(S.F32), "cufftDoubleReal": Type(S.F64), "clock_t": Type(S.I64)}
        types |= {name: Type(scalar) for name, scalar in _CUDA_HALVES.items()}
        types |= {f"{space}::{name}": Type(scalar) for space in NAMESPACES for name, scalar in _TORCH_HALVES.items()}
        types |= {name + "2": Type(scalar, 2) for name, scalar in _CUDA_HALVES.items()}
    else:
        types |= {f"float{bits}_t": Type(S(f"f{bits}")) for bits in (16, 32, 64)} | {"__fp16": Type(S.F16)}
        types |= {"_Bool": Type(S.BOOL), "__bf16": Type(S.BF16), "char": Type(S.U8)}
        types |= {name_of(of): of for of in all_types()}
    return types


def _triple(scalar: Scalar) -> Type:
    return Type(S.UNKNOWN, record=Record(tuple(Field(name, Type(scalar)) for name in "xyz")))


def integer_type(words: Sequence[str], language: Language) -> Type:
    """For `unsigned long long` and its like."""
    if language is Language.RVV and list(words) == ["char"]:
        return Type(S.U8)  # RISC-V's plain char is unsigned
    bits = 8 if "char" in words else 16 if "short" in words else 64 if "long" in words else 32
    return Type(Scalar(f"{'u' if 'unsigned' in words else 'i'}{bits}"))


@cache
def builtin_fields(name: str) -> Mapping[str, Type]:
    """The fields of CUDA's three-lane structs."""
    scalar = S.U32 if name == "dim3" else _CUDA_STEMS.get(name[:-1]) if name.endswith("3") else None
    return dict.fromkeys("xyz", Type(scalar)) if scalar else {}
