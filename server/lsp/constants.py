"""A new number in a `#define` changes no kernel's structure, so it is put into what has been read already."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import cast

from modelblaster.engine.hints.check import check_kernel
from modelblaster.engine.ir.expressions import Alias, Literal, Node
from modelblaster.engine.ir.statements import Body
from modelblaster.engine.ir.walk import rebuild
from modelblaster.engine.syntax.excerpts import Piece
from modelblaster.engine.syntax.pieces import Role
from modelblaster.engine.syntax.tokens import WORD
from modelblaster.server.lsp.reading import Key, Reading, Surroundings

# The group that matches tells the type: int, double or float.
_NUMBER = re.compile(
    r"(#[ \t]*define[ \t]+(?P<name>\w+)[ \t]+)"
    r"(?:(?P<int>0|[1-9]\d{0,8})|(?P<double>\d+\.\d*(?:e-?\d\d?)?|\d+e-?\d\d?)(?P<float>f)?)\s*(?://[^\\]*)?"
)
_FOLDING = re.compile(r"##|\b(?:sizeof|aligned|alignas|__align__|struct|enum|typedef|using)\b|#\s*(?:if|el)")


def renumbered(
    known: Mapping[Key, list[Reading]], keys: Iterable[Key], around: Surroundings
) -> dict[Key, list[Reading]]:
    """The readings that differ from known ones only by such a number, under their new keys."""
    last = {(at, pieces[at]): readings[0] for (at, pieces), readings in known.items() if len(readings) == 1}
    old = ((key, last.get((key[0], key[1][key[0]]))) for key in keys if key not in known)
    return {key: [new] for key, reading in old if reading and (new := _renumbered(reading, *key, around))}


def _renumbered(reading: Reading, holder: int, pieces: tuple[Piece, ...], around: Surroundings) -> Reading | None:
    changed = [pair for pair in zip(reading.current, pieces, strict=False) if pair[0] is not pair[1]]
    if len(changed) != 1 or len(pieces) != len(reading.current) or reading.faults:
        return None
    old, new = (_NUMBER.fullmatch(each.text) for each in changed[0])
    if not (old and new and old["name"] == new["name"] and old.lastgroup == new.lastgroup):
        return None
    name, kernel = new["name"], reading.kernel
    if not (users := _only_in_body(name, reading, holder, pieces, around)):
        return None
    value = int(new["int"]) if new["int"] else float(new["double"])
    written = new["int"] or new["double"] + (new["float"] or "")

    def renumber(node: Node) -> Node:
        if isinstance(node, Alias) and node.name == name and isinstance(node.template, Literal):
            return replace(node, template=replace(node.template, value=value, text=written))
        return rebuild(node, renumber)

    spelled = dict(kernel.spelled)
    for node, text in kernel.spelled.items():
        if any(each in text for each in users):
            spelled[renumber(node)] = spelled.pop(node)
    edited = replace(kernel, body=cast(Body, tuple(map(renumber, kernel.body))), spelled=spelled)
    unit = replace(reading.unit, kernels=tuple(edited if each is kernel else each for each in reading.unit.kernels))
    hints = check_kernel(unit, edited, around.setup.kind)
    return replace(reading, unit=unit, kernel=edited, hints=hints, current=pieces, is_alone=False, _memo={})


def _only_in_body(name: str, reading: Reading, holder: int, pieces: Sequence[Piece], around: Surroundings) -> set[str]:
    """The macro and those that use it, if just the kernel's body names them, and only in plain expressions."""
    defines = [each for each in pieces if each.role is Role.DIRECTIVE and each.macros]
    names = {name}
    while more := {macro for each in defines if not each.words.isdisjoint(names) for macro in each.macros} - names:
        names |= more
    own = pieces[holder]
    head = own.text[: reading.kernel.body_span.start - reading.starts[holder]]
    others = (each for each in pieces if each is not own and each not in defines)
    texts = (*around.headers, *around.setup.flags, around.builds)
    is_plain = (
        all(each.words.isdisjoint(names) for each in others)
        and names.isdisjoint(WORD.findall(head))
        and not any(each in text for each in names for text in texts)
        and not any(_FOLDING.search(each.text) for each in (own, *defines))
        and sum(name in each.macros for each in pieces) == 1
        and not (reading.kernel.unprintable or reading.kernel.branch or own.macros)
    )
    return names if is_plain else set()
