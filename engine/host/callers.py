"""The calls of a C function, in its own file, that give it one buffer for two arguments."""

import re
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.syntax.tokens import closing_bracket, is_comment, split_at_commas, tokenize

_NEAR = 16  # elements. Further on, a pointer more likely starts another part of the buffer
_CAST = re.compile(r"^\([\w:]+\*+\)")
_NOWHERE = re.compile(r"NULL|nullptr|0|.*(\+\+|--|\w\().*|.*\*")  # the last is a prototype's `float *`


class Overlap(NamedTuple):
    first: str  # parameters
    second: str
    is_shifted: bool  # by a few elements, as in `f(x + 1, x)`


def overlaps(unit: Unit, kernel: Kernel) -> list[Overlap]:
    found = []
    for args in _calls(unit, kernel):
        pointers = [
            (param.id, _place(arg)) for param, arg in zip(kernel.formals, args, strict=True) if param.type.depth
        ]
        for (a, (base, start)), (b, (other, at)) in combinations(pointers, 2):
            if base == other and abs(start - at) < _NEAR and not _NOWHERE.fullmatch(base):
                found.append(Overlap(a, b, start != at))
    return list(dict.fromkeys(found))


def _calls(unit: Unit, kernel: Kernel) -> Iterator[list[str]]:
    """The text of each one's arguments."""
    if unit.text.count(kernel.name) < 2:
        return
    words = [each.text for each in tokenize(unit.text) if each.text != "\n" and not is_comment(each.text)]
    for at, word in enumerate(words[:-1]):
        if word == kernel.name and words[at + 1] == "(" and (end := closing_bracket(words, at + 1)):
            args = ["".join(words[part.start : part.stop]) for part in split_at_commas(words, at + 2, end)]
            if len(args) == len(kernel.formals):
                yield args


def _place(argument: str) -> tuple[str, int]:
    """`&x[i + 1]` as `x+i` and 1."""
    text = _CAST.sub("", argument)
    if element := re.fullmatch(r"&(.+)\[([^\[\]]+)\]", text):
        text = f"{element[1]}+{element[2]}"
    shifted = re.fullmatch(r"(.+?)([+-]\d+)", text)
    return (shifted[1], int(shifted[2])) if shifted else (text, 0)
