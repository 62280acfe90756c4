"""The `__constant__` and `__device__` variables through which a CUDA kernel takes inputs or leaves results."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise

from modelblaster.engine.ir.expressions import Alias, OpaqueExpr
from modelblaster.engine.ir.types import Space
from modelblaster.engine.ir.unit import Symbol
from modelblaster.engine.syntax.dependencies import Dependencies
from modelblaster.engine.syntax.grids import CHANGES, may_change
from modelblaster.engine.syntax.items import Item
from modelblaster.engine.syntax.records import spread
from modelblaster.engine.syntax.scope import File, Scope, Variable


def symbols_of(file: File, kernel: Item, dependencies: Dependencies, params: Collection[str]) -> tuple[Symbol, ...]:
    if not file.variables:
        return ()
    used = dependencies.of(dependencies.words(kernel) - {*params, *kernel.names})
    users = [kernel, *(each for each in used if isinstance(each, Item) and each.body)]
    words = [word for each in users for word in file.code.words[each.body : each.last + 1]]
    symbols = (
        _symbol(file, item, each, may_change({each.element.id}, words))
        for item, variables in file.variables.items()
        for each in variables
        if item in used and each.element.id not in params and each.element.id in words
    )
    return tuple(filter(None, symbols))


def bind_assigned(scope: Scope, symbols: Sequence[Symbol]) -> None:
    """A scalar in the device's memory that the kernel itself assigns is read as a buffer of one element."""
    words = scope.file.code.words[scope.item.body : scope.item.last]
    assigned = {word for word, after in pairwise(words) if after in CHANGES}
    for variable in (each.variable for each in symbols if each.length == 1 and each.name in assigned):
        is_scalar = isinstance(meaning := scope.find(variable.id), OpaqueExpr) and meaning.type.bytes
        if is_scalar and variable.type.lanes == 1 and not variable.type.volatile:
            scope.bind(variable.id, Alias(variable.id, replace(variable, spelling=f"(&{variable.id})")[0]))


def _symbol(file: File, item: Item, variable: Variable, is_changed: bool) -> Symbol | None:
    """None for a table that has its values from its declaration."""
    element, of, is_constant = variable.element, variable.element.type, "__constant__" in item.head
    is_set = _is_set_by_host(element.id, file.code.text) or not variable.is_initialised
    if not is_set and (is_constant or variable.initial is None or not is_changed):
        return None
    name = "::".join([*item.namespaces, element.id])
    if variable.length is None and of.depth:
        return Symbol(name, replace(element, of=replace(of, space=Space.GLOBAL)))
    if variable.length is None and is_constant:
        return Symbol(name, spread([replace(element, of=replace(of.value, const=True))], file.code.language)[0])
    space = Space.CONSTANT if is_constant else Space.GLOBAL
    contents = replace(of, depth=of.depth + 1, space=space, const=is_constant, restrict=True)
    is_counter = variable.length is None and is_changed and (of.is_integer or not is_set)
    return Symbol(
        name, replace(element, of=contents), variable.length or 1, variable.initial or 0 if is_counter else None
    )


def _is_set_by_host(name: str, text: str) -> bool:
    setter = rf"(?:ToSymbol\w*\s*\(|SymbolAddress\s*\([^;]*?,)\s*[\w:]*?\b{re.escape(name)}\b"
    return bool(re.search(setter, text))
