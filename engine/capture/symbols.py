"""A CUDA kernel's name, from the symbol that it is launched by."""

import ctypes
import re
from contextlib import suppress

_NUMBER = re.compile(r"(?:\([\w: ]+\))?(-?\b\d+)(?:u|ul|ull|l|ll)?\b")
_FIRST_NAME = re.compile(r"_ZL?(\d+)")


def demangled(symbol: str) -> str:
    """As in "stats::row_sum<float, 4>": without the result and the parameters."""
    signature = _signature(symbol) if symbol.startswith("_Z") else None
    if signature is None:
        length = _FIRST_NAME.match(symbol)
        return symbol[length.end() :][: int(length[1])] if length else symbol
    name, depth = signature.replace("(anonymous namespace)::", "").removeprefix("void "), 0
    for at, letter in enumerate(name):
        depth += (letter == "<") - (letter == ">")
        if letter == "(" and not depth:
            return name[:at]
    return name


def template_arguments(entry: str) -> list[str]:
    """In a form that is the same as a compiler and as a launch site would mostly spell them."""
    text = _NUMBER.sub(r"\1", entry.partition("<")[2].removesuffix(">"))
    words = [" ".join(each.split()) for each in text.split(",") if each]
    return [{"true": "1", "false": "0"}.get(word, word) for word in words]


def _signature(symbol: str) -> str | None:
    with suppress(OSError, AttributeError):
        demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
        demangle.restype = ctypes.c_void_p
        if address := demangle(symbol.encode(), None, None, None):
            text = ctypes.string_at(address).decode(errors="replace")
            ctypes.CDLL(None).free(ctypes.c_void_p(address))
            return text
    return None
