"""Explicit instantiations, which are all that a library says of the types that its templates are for."""

from collections.abc import Iterator, Sequence

from tree_sitter import Node as Syntax

from modelblaster.engine.host.calls import Function, TemplateArgs
from modelblaster.engine.host.program import Definition
from modelblaster.engine.host.state import State
from modelblaster.engine.host.values import Cell, Memory, Pointer, Routine
from modelblaster.engine.syntax.functions import template_params
from modelblaster.engine.syntax.tokens import closing_angle, split_at_commas


def instantiate(state: State, instance: Definition) -> None:
    """Calls the function, or those of the class, with no value known."""
    item, words, caller = instance.item, instance.file.code.words, Function.of(state, instance)
    if item.params is None:
        if (opening := next((at for at in range(item.first, item.last) if words[at] == "<"), None)) is not None:
            _enter_class(state, *caller.named_in(opening - 1, closing_angle(words, opening) or opening), None)
    elif (owner := _owner(instance)) is not None:
        _enter_class(state, *caller.named_in(owner, item.name_at - 2), words[item.name_at])
    else:
        name, given = caller.named_in(item.name_at, item.params - 1)
        caller.invoke(Routine(name), () if given else list(_typed_arguments(caller, item.params)), given)


def _typed_arguments(caller: Function, opening: int) -> Iterator[Cell]:
    """For the template's arguments to be deduced from."""
    for tokens in split_at_commas(caller.words, opening + 1, caller.frame.definition.item.last - 1):
        star = next((at for at in tokens if caller.words[at] == "*"), None)
        of = caller.type_of(tokens[0], star - 1) if star else None
        yield Cell("argument", value=Pointer(Memory(), of) if of else None)


def _owner(method: Definition) -> int | None:
    """Where the class is named, in `Layer<T>::forward`."""
    item, words = method.item, method.file.code.words
    if words[item.name_at - 1] != "::":
        return None
    openings = (at for at in range(item.start, item.name_at) if words[at] == "<")
    return next((at - 1 for at in openings if closing_angle(words, at) == item.name_at - 2), None)


def _enter_class(state: State, name: str, given: TemplateArgs, method: str | None) -> None:
    program = state.program
    for own in sorted(program.launching & program.functions.keys() if method is None else {method}):
        for each in program.functions.get(own, ()):
            if (at := _owner(each)) is not None and each.file.code.words[at] == name:
                Function.of(state, each).enter([], _matched(each, at, given))
    for each in program.templates:
        if each.file.code.words[each.item.start + 1] == name and not program.launching.isdisjoint(each.words):
            for node in _methods(each.tree.root):
                function = Function.of(state, each)
                function.bind(_matched(each, each.item.start + 1, given))
                function.run_body(node, [])


def _matched(definition: Definition, name_at: int, given: TemplateArgs) -> TemplateArgs:
    """What its own template's parameters stand for, if it is written for `Class<Device, T>`."""
    words = definition.file.code.words
    if words[name_at + 1] != "<":
        return given
    parts = split_at_commas(words, name_at + 2, closing_angle(words, name_at + 1) or name_at)
    meanings = dict(zip(("".join(words[each.start : each.stop]) for each in parts), given, strict=False))
    return [meanings.get(each.name) for each in template_params(definition.file, definition.item)]


def _methods(node: Syntax) -> Sequence[Syntax]:
    if node.type == "function_definition":
        head = node.child_by_field_name("declarator")
        return [node] if head and head.type == "function_declarator" else []
    return [each for child in node.named_children for each in _methods(child)]
