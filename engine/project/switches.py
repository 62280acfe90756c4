"""The macros that a portable library's build defines to turn its RISC-V vector code on."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from modelblaster.engine.syntax.tokens import WORD

_HEADER = "riscv_vector.h"
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w+)(.*)", re.MULTILINE)
_COMMENT = re.compile(r"//.*|/\*.*")
_FOR_RISCV = re.compile(r"risc_?v|rvv", re.IGNORECASE)


def vector_switches(texts: Mapping[Path, str], flags: Sequence[str]) -> list[str]:
    """`-D` flags for the conditions round the includes that lead to the intrinsics. `texts` are a file and its headers.

    A condition is left alone if the compiler, the flags or the code define any name in it.
    """
    if not any(_HEADER in text for text in texts.values()):
        return []
    includes = {path: list(_guarded_includes(text)) for path, text in texts.items()}
    everything = " ".join([*flags, *texts.values()])
    wanted, leading = list[str](), [_HEADER]
    for name in leading:
        for path, found in includes.items():
            for conditions in (conditions for header, conditions in found if header == name):
                wanted += [switch for each in conditions for switch in _switches(each, everything)]
                leading += [path.name] * (path.name not in leading)
    return [f"-D{name}" for name in dict.fromkeys(wanted)]


def _guarded_includes(text: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each header's file name, with the conditions that must hold. One that must fail is left empty."""
    conditions: list[str] = []
    for kind, rest in _DIRECTIVE.findall(text):
        if kind in ("elif", "else", "endif"):
            del conditions[-1:]
        if kind in ("if", "ifdef", "ifndef", "elif", "else"):
            conditions.append(_COMMENT.sub("", rest) if kind not in ("ifndef", "else") else "")
        elif kind == "include" and (name := re.search(r"[^/<\"]+(?=[>\"])", rest.strip()[1:])):
            yield name[0], tuple(conditions)


def _switches(condition: str, everything: str) -> list[str]:
    names = [name for name in WORD.findall(condition) if name != "defined"]
    if "||" in condition and any(name.startswith("__riscv") for name in names):
        return []
    own = [name for name in names if not name.startswith("_")]
    if re.search(r"[!<>=]", condition) or any(
        re.search(rf"(-[DU]|#\s*define\s)\s*{each}\b", everything) for each in own
    ):
        return []
    return [name for name in own if _FOR_RISCV.search(name)][: 1 if "||" in condition else None]
