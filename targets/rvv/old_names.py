"""The intrinsics as they were named before version 0.11, without `__riscv_`. Current compilers have dropped them."""

import re

_RENAMED = {
    "vfredsum": "vfredusum",
    "vfwredsum": "vfwredusum",
    "vpopc": "vcpop",
    "vmandnot": "vmandn",
    "vmornot": "vmorn",
    "vmcpy": "vmmv",
    "vle1": "vlm",
    "vse1": "vsm",
}
_REDUCTION = re.compile(r"vf?w?red\w+")
# They took a destination, whose tail the compilers of the time left undisturbed.
_WITH_DESTINATION = re.compile(r"vf?w?n?m(acc|sac|add|sub)(u|su|us)?(_.*)?|vf?mv_s(_.*)?|vslide(up|down)(_.*)?")
_FIXED_POINT = re.compile(r"va(add|sub)u?|vsmul|vssr[al]|vnclipu?")
_SEGMENT = re.compile(r"v([ls])(s?)seg(\d)e\d+")
_WITHOUT_MASKED_OFF = re.compile(r"vs(s|ox|ux)?(seg\d)?ei?\d+|vcpop|vfirst")
_GIVES_MASK = re.compile(r"vm[sf](eq|ne|[lg][te]u?|[bio]f)")


def definitions(name: str) -> list[str]:
    """Macros that may stand for the name, the likeliest first. Some files keep today's arguments under old names."""
    if (bare := name.removeprefix("__riscv_")) != name:  # version 0.11 had the prefix, and no tuples yet
        return [f"#define {name}{form}\n" for form in _old_forms(bare.partition("_")[0], bare)]
    old_operation, *rest = name.split("_")
    operation = _RENAMED.get(old_operation, old_operation)
    current = "_".join([operation, *rest])
    has_policy = re.search(r"_(tu|tum|tumu|mu)$", name)
    forms = [*([] if has_policy else _old_forms(operation, current)), f"(...) __riscv_{current}(__VA_ARGS__)"]
    if not has_policy and not current.endswith("_m") and len(rest) <= 1:  # an overload may be given a mask
        forms += [_with_policy(current, _masked_policy(operation))]
    return [f"#define {name}{form}\n" for form in forms]


def _old_forms(operation: str, name: str) -> list[str]:
    if name.endswith("_m") and name.count("_") > 1:
        if _FIXED_POINT.fullmatch(operation):
            return [f"(m, off, a, b, vl) __riscv_{name[:-2]}_tumu(m, off, a, b, __RISCV_VXRM_RNU, vl)"]
        return [] if _WITHOUT_MASKED_OFF.fullmatch(operation) else [_with_policy(name[:-2], _masked_policy(operation))]
    if _REDUCTION.fullmatch(operation) or _WITH_DESTINATION.fullmatch(name):
        return [_with_policy(name, "tu")]
    if operation in ("vmerge", "vfmerge"):
        return [f"(m, a, b, vl) __riscv_{name}(a, b, m, vl)"]
    if operation == "vcompress":
        return [f"(m, into, a, vl) __riscv_{name}_tu(into, a, m, vl)"]
    if _FIXED_POINT.fullmatch(operation):
        return [f"(a, b, vl) __riscv_{name}(a, b, __RISCV_VXRM_RNU, vl)"]
    if (segment := _SEGMENT.fullmatch(operation)) and name != operation:
        return [_segment(name, is_load=segment[1] == "l", strided=bool(segment[2]), count=int(segment[3]))]
    return []


def _masked_policy(operation: str) -> str:
    return "tum" if _REDUCTION.fullmatch(operation) else "mu" if _GIVES_MASK.fullmatch(operation) else "tumu"


def _with_policy(name: str, policy: str) -> str:
    return f"(...) __riscv_{name}_{policy}(__VA_ARGS__)"


def _segment(name: str, *, is_load: bool, strided: bool, count: int) -> str:
    """Fields were separate arguments, and are now a tuple."""
    fields, place = ", ".join(f"f{at}" for at in range(count)), "base, step" if strided else "base"
    of = name.rpartition("_")[2]
    if is_load:
        moves = "".join(f"*(f{at}) = __riscv_vget_{of}(modelblaster_fields, {at}); " for at in range(count))
        load = f"__riscv_{name}x{count}({place}, vl)"
        return f"({fields}, {place}, vl) ({{ __typeof__({load}) modelblaster_fields = {load}; {moves}}})"
    made = f"__riscv_vcreate_v_{of}x{count}({fields})"
    return f"({place}, {fields}, vl) __riscv_{name}x{count}({place}, {made}, vl)"
