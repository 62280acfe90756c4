"""PyTorch's `AT_DISPATCH_` macros, each of which runs a lambda once, with `scalar_t` as one of several types."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from modelblaster.engine.ir.types import Type
from modelblaster.engine.syntax.builtin_types import builtin_types
from modelblaster.engine.syntax.tokens import closing_bracket, split_at_commas
from modelblaster.targets.language import Language

_MACRO = re.compile(r"AT_DISPATCH(?:_CASE)?(?:_(\w+?)_TYPES)?(?:_AND(\d?|_HALF))?")
_TYPES = {
    **{"Float": "float", "Double": "double", "Half": "at::Half", "BFloat16": "at::BFloat16", "Bool": "bool"},
    **{"Int": "int32_t", "Long": "int64_t", "Short": "int16_t", "Char": "int8_t", "Byte": "uint8_t"},
}
_INTEGERS = ("Int", "Long", "Short", "Char", "Byte")
_FAMILIES = {
    "FLOATING": ("Float", "Double"),
    "REDUCED_FLOATING": ("Half", "BFloat16"),
    "INTEGRAL": _INTEGERS,
    "ALL": ("Float", "Double", *_INTEGERS),
    "INDEX": ("Int", "Long"),
    None: (),
}


class Dispatch(NamedTuple):
    body: range  # the tokens of its lambda
    name: str  # of the type that it sets
    types: tuple[Type, ...]


def dispatches_in(words: Sequence[str], first: int, last: int) -> Iterator[Dispatch]:
    """One with a type that we cannot run, such as a complex one, is left out: its launches are then not understood."""
    for at in (at for at in range(first, last) if words[at].startswith("AT_DISPATCH")):
        macro, closing = _MACRO.fullmatch(words[at]), closing_bracket(words, at + 1)
        if not macro or not closing or macro[1] not in _FAMILIES:
            continue
        opening = next((each for each in range(at, closing) if words[each] == "[" and words[each - 1] in "(,"), closing)
        extra = 1 if macro[1] is None else 0 if macro[2] in (None, "_HALF") else int(macro[2] or 1)
        listed = [words[each[-1]].removeprefix("k") for each in split_at_commas(words, at + 2, opening) if each]
        names = [*_FAMILIES[macro[1]], *listed[:extra], *["Half"] * (macro[2] == "_HALF")]
        if names and set(names) <= _TYPES.keys():
            types = (replace(builtin_types(Language.CUDA)[_TYPES[each]], spelling=_TYPES[each]) for each in names)
            yield Dispatch(range(opening, closing), "index_t" if macro[1] == "INDEX" else "scalar_t", tuple(types))


def instances_at(dispatches: Sequence[Dispatch], token: int) -> list[dict[str, Type]]:
    """Each way in which the dispatches round a token can set their types. One, with none set, if there are none."""
    around = [each for each in dispatches if token in each.body]
    names = [each.name for each in around]
    return [dict(zip(names, types, strict=True)) for types in product(*(each.types for each in around))]
