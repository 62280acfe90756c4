"""The macros and typedefs by which a file names its vector types and intrinsics."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from modelblaster.engine.errors import InputError
from modelblaster.engine.ir.expressions import Call, Name
from modelblaster.engine.ir.scalable import name_of
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.ir.walk import walk
from modelblaster.engine.syntax.macros import Expander, Macro
from modelblaster.engine.syntax.tokens import Token, tokenize
from modelblaster.engine.vector.intrinsics import PREFIX, parse

VECTOR_TYPE = re.compile(r"v(?:(?:b?float|u?int)\d+mf?[1248](?:x[2-8])?|bool\d+)_t")
_LONGEST = 32  # tokens in a macro that only renames
_PROBE = "vadd_vv_i32m1"


@dataclass(frozen=True)
class Shorthand:
    name: str
    meaning: str  # a type's name, or an intrinsic's as the compiler sees it
    is_call: bool = False  # it brings its own empty parentheses: `#define VLMAX vsetvlmax_e32m1()`

    @property
    def macro(self) -> str:
        return self.name.partition("(")[0].strip()


@dataclass(frozen=True)
class Shorthands:
    named: tuple[Shorthand, ...] = ()
    pasting: tuple[tuple[str, bool], ...] = ()  # macros such as `RVV(name)`, and whether each adds the prefix

    @staticmethod
    def of(unit: Unit, kernel: Kernel) -> "Shorthands":
        """Those that hold throughout the kernel."""
        later = set(re.findall(r"#[ \t]*(?:define|undef)[ \t]+(\w+)", unit.text[kernel.span.start :]))
        expander = Expander()
        expander.macros = {name: Macro(name, *definition) for name, definition in unit.macros.items()}
        named, pasting = [], []
        telling = _telling(unit)
        for macro in expander.macros.values():
            if macro.name in later or len(macro.body) > _LONGEST or macro.name.startswith(("v", PREFIX)):
                continue
            if macro.name in telling and (shorthand := _shorthand(macro, expander)):
                named.append(shorthand)
            elif len(macro.params or ()) == 1:
                pasted = _expanded(f"{macro.name}({_PROBE})", expander)
                pasting += [(macro.name, pasted != [_PROBE])] * (pasted in ([_PROBE], [PREFIX + _PROBE]))
        named += [each for each in _in_use(unit, kernel, expander) if each.macro not in dict(pasting)]
        return Shorthands(tuple(dict.fromkeys(named)), tuple(pasting))


def _telling(unit: Unit) -> set[str]:
    """The macros that lead to the start of a vector's name. A library's headers have thousands that do not."""
    bodies = {name: each.body for name, each in unit.macros.items()}
    found = {word for word in set().union(*bodies.values()) if word.startswith(("v", "__riscv"))}
    while more := {name for name, body in bodies.items() if not found.isdisjoint(body)} - found:
        found |= more
    return found


def _in_use(unit: Unit, kernel: Kernel, expander: Expander) -> Iterator[Shorthand]:
    """Typedefs, and macros that paste a name from their arguments, such as `OP(vfadd_vv)`."""
    written: set[tuple[str, str]] = set()
    for node in walk([*kernel.params, *kernel.body]):
        if isinstance(node, Name) and node.type.is_scalable:
            written.add((node.type.spelling or "", name_of(node.type)))
        elif isinstance(node, Call) and node.op and node.spelling:
            written.add((node.spelling, node.name))
    for text, meaning in sorted(written):
        is_typedef = text.isidentifier() and text not in ("auto", meaning) and text not in unit.macros
        if is_typedef or ("(" in text and len(found := _expanded(text, expander)) == 1):
            yield Shorthand(text, meaning if is_typedef else found[0])


def _shorthand(macro: Macro, expander: Expander) -> Shorthand | None:
    params = [f"p{at}" for at, _ in enumerate(macro.params or ())]
    call = "" if macro.params is None else f"({','.join(params)})"
    first, *rest = _expanded(macro.name + call, expander) or [""]
    if not (parse(first) or (VECTOR_TYPE.fullmatch(first) and not rest and not call)):
        return None
    if not call:
        return Shorthand(macro.name, first, bool(rest)) if rest in ([], ["(", ")"]) else None
    return Shorthand(macro.name, first) if rest[:1] == ["("] and _bare(rest) == ",".join(params) else None


def _bare(words: Sequence[str]) -> str:
    return "".join(word for word in words if word not in "()")


def _expanded(text: str, expander: Expander) -> list[str]:
    try:
        return [piece.text for piece in expander.expand(tokenize(text)) if isinstance(piece, Token)]
    except InputError:
        return []
