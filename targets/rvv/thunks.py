"""The C that lets the harness call a file's functions, static ones included, with arguments that it is sent."""

import re
from collections.abc import Sequence

from modelblaster.targets.errors import BuildError

THUNK = "modelblaster_call"
CPLUSPLUS = "-xc++"  # among a source's flags
POINTER = "*"
C_TYPES = {
    "bool": "unsigned char",
    "i8": "signed char",
    "u8": "unsigned char",
    "i16": "short",
    "u16": "unsigned short",
    "i32": "int",
    "u32": "unsigned",
    "i64": "long",
    "u64": "unsigned long",
    "f16": "_Float16",
    "bf16": "__bf16",
    "f32": "float",
    "f64": "double",
}

_ENTRY = re.compile(r"([\w:]+)\((.*)\)(?: -> (.+))?")
_PRELUDE = """
#line 1 "call"
#ifdef __cplusplus
struct modelblaster_pointer { void *to; template <class T> operator T *() const { return (T *)to; } };
#define MODELBLASTER_POINTER(to) modelblaster_pointer{to}
extern "C" {
#else
#define MODELBLASTER_POINTER(to) to
#endif
"""
# Addresses differ from run to run, so a returned pointer is given as the nearest buffer below it and an offset.
_PLACE = """
    const char *modelblaster_at = (const char *){call}, *modelblaster_base = 0;
    long modelblaster_which = 0;
    {tests}
    *(long *){result} = modelblaster_which ? modelblaster_which * 1000000000L + (modelblaster_at - modelblaster_base)
                                           : modelblaster_at != 0;
"""
# C would drop the imaginary part without a word, and a wrong one would pass.
COMPLEX = "it returns a complex number, which cannot be compared; return the parts through a pointer"
_NOT_COMPLEX = f'_Static_assert(__builtin_classify_type({{}}) != 9, "{COMPLEX}");'
_NEARER = """if ((const char *){0} <= modelblaster_at && (const char *){0} > modelblaster_base)
        modelblaster_base = (const char *){0}, modelblaster_which = {1};"""


def entry(name: str, params: Sequence[str], returns: str | None = None) -> str:
    """How a source names a function: "dot(*, *, long) -> float". A result is stored through one more argument."""
    return f"{name}({', '.join(params)})" + (f" -> {returns}" if returns else "")


def thunks(entries: Sequence[str]) -> str:
    """To follow the file's text."""
    table = ", ".join([*(f"{THUNK}{number}" for number in range(len(entries))), "0"])
    return (
        _PRELUDE
        + "".join(_thunk(number, each) for number, each in enumerate(entries))
        + "extern void (*const modelblaster_entries[])(void **);\n"
        + f"void (*const modelblaster_entries[])(void **) = {{{table}}};\n#ifdef __cplusplus\n}}\n#endif\n"
    )


def _thunk(number: int, entry: str) -> str:
    if not (found := _ENTRY.fullmatch(entry)):
        raise BuildError(f"{entry} is not a function's name with its parameters")
    name, params, returns = found[1], [each for each in found[2].split(", ") if each], found[3]
    *slots, result = (f"modelblaster_slots[{at}]" for at in range(len(params) + 1))
    arguments = (
        f"MODELBLASTER_POINTER({slot})" if param == POINTER else f"*({param} *){slot}"
        for param, slot in zip(params, slots, strict=True)
    )
    call = f"modelblaster_function({', '.join(arguments)})"
    if returns == POINTER:
        tests = (_NEARER.format(slot, at + 1) for at, slot in enumerate(slots) if params[at] == POINTER)
        body = _PLACE.format(call=call, tests="\n    ".join(tests), result=result)
    elif returns:
        body = f"{_NOT_COMPLEX.format(call)}\n    *({returns} *){result} = {call};"
    else:
        body = f"{call};"
    # The volatile pointer keeps the function whole, and the `asm` makes it return here, where its trace ends.
    return (
        f"void {THUNK}{number}(void **modelblaster_slots) {{\n"
        f"    __typeof__(&{name}) volatile modelblaster_function = &{name};\n"
        f'    {body}\n    __asm__ volatile("");\n}}\n'
    )
