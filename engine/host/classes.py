"""The program's own structs and function types, as far as their tokens show them."""

from collections.abc import Iterator
from typing import NamedTuple

from modelblaster.engine.host.program import Definition, Program
from modelblaster.engine.ir.types import Type
from modelblaster.engine.syntax.functions import template_params
from modelblaster.engine.syntax.tokens import OPENERS, closing_angle, closing_bracket, is_word, split_at_commas
from modelblaster.engine.syntax.typenames import read_specifiers

_MAX_ALIASES = 4


class Constructor(NamedTuple):
    params: list[str]
    fields: dict[str, range]  # the tokens that each is initialised with


def constructor_of(struct: Definition, arity: int) -> Constructor | None:
    """Only its initialisers are read."""
    words = struct.file.code.words
    for at in _members(struct):
        if words[at] != struct.item.names[0] or words[at + 1] != "(" or not (end := closing_bracket(words, at + 1)):
            continue
        params = [_declared(words, each) for each in split_at_commas(words, at + 2, end)]
        if len(params) == arity and words[end + 1] == ":":
            fields, at = {}, end + 1
            while words[at] in (":", ",") and (end := closing_bracket(words, at + 2)):
                fields[words[at + 1]], at = range(at + 3, end), end + 1
            return Constructor(params, fields)
    return None


def fields_of(struct: Definition) -> list[str]:
    """In the order in which braces set them."""
    words = struct.file.code.words
    return [words[at] for at in _members(struct) if is_word(words[at]) and words[at + 1] in (";", ",", "=", "[")]


def parameter_types(program: Program, alias: str, given: tuple[Type, ...] = (), room: int = _MAX_ALIASES) -> list[Type]:
    """Of the functions that a `typedef` or a `using` points to. `given` are its template arguments."""
    if (definition := program.types.get(alias)) is None or not room:
        return []
    words, item, scope = definition.file.code.words, definition.item, definition.scope()
    for param, of in zip(template_params(definition.file, item), given, strict=False):
        scope.bind(param.name, of)
    if (end := next((at for at in range(item.start, item.last) if words[at : at + 2] == [")", "("]), None)) is not None:
        params = split_at_commas(words, end + 2, closing_bracket(words, end + 1) or end)
        named = [(each, len(each) > 1 and _declared(words, each)) for each in params]
        typed = (each[:-1] if name and name not in scope else each for each, name in named)
        return [read_specifiers(scope, each[0], each[-1]).type for each in typed if each]
    at = next((at for at in range(item.start, item.last) if words[at] in program.types and words[at] != alias), None)
    if at is None:
        return []
    arguments = split_at_commas(words, at + 2, closing_angle(words, at + 1) or at) if words[at + 1] == "<" else ()
    given = tuple(read_specifiers(scope, each[0], each[-1]).type for each in arguments if each)
    return parameter_types(program, words[at], given, room - 1)


def _members(struct: Definition) -> Iterator[int]:
    """The tokens directly inside its braces."""
    words, item = struct.file.code.words, struct.item
    at = next((at for at in range(item.start, item.last) if words[at] == "{"), item.last) + 1
    while at < item.last:
        yield at
        at = ((words[at] in OPENERS and closing_bracket(words, at)) or at) + 1


def _declared(words: list[str], param: range) -> str:
    """A parameter's name, or nothing if its last word is none."""
    end = next((at for at in param if words[at] == "="), param.stop)
    return words[end - 1] if is_word(words[end - 1]) else ""
