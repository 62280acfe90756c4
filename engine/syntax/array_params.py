"""Finds the parameters that point to arrays: `float a[][N]`, `float (*a)[N]`, and either through a typedef."""

import math
from dataclasses import replace

from modelblaster.engine.ir.effects import is_pure
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expression_printer import ExpressionPrinter
from modelblaster.engine.ir.expressions import Expr, Name
from modelblaster.engine.ir.printer import dialect_of
from modelblaster.engine.ir.types import Scalar, Space, Type
from modelblaster.engine.ir.walk import names_in
from modelblaster.engine.syntax.expressions import ExpressionReader
from modelblaster.engine.syntax.grids import Grid, may_change
from modelblaster.engine.syntax.scope import Scope
from modelblaster.engine.syntax.typenames import Declarator
from modelblaster.targets.language import Language


def read_grid(reader: ExpressionReader, param: Name, declarator: Declarator) -> Grid | None:
    scope, code = reader.scope, reader.code
    if param.type.depth < 2 and param.type.spelling not in scope.file.arrays:
        return None
    if not declarator.name or not (code.language is Language.RVV or scope.file.passes_arrays):
        return None
    if (extents := _extents(reader, declarator)) is None:
        return None
    of = param.type
    if named := _named_array(scope, of.spelling) if of.scalar is Scalar.UNKNOWN else None:
        element, inner = named
        space = of.space if of.depth or code.language is Language.OPENCL else Space.GLOBAL
        of = replace(element, space=space, const=of.const or element.const, volatile=of.volatile or element.volatile)
        extents += inner
    rows = tuple(each for each in extents[1:] if each is not None)
    if not extents or len(rows) < len(extents) - 1 or not (of.stored_bytes or scope.is_type_parameter(of.spelling)):
        return None
    if not is_pure(rows) or may_change(names_in(rows), code.words[scope.item.body : scope.item.last]):
        return None
    of = replace(of, depth=1)
    pointer = ExpressionPrinter(dialect_of(code.language)).pointer(of)
    buffer = replace(param, of=of, spelling=f"(({pointer}){param.id})")
    return Grid(param.id, buffer, rows, is_vast=_is_vast(extents))


def _extents(reader: ExpressionReader, declarator: Declarator) -> list[Expr | None] | None:
    """One for each subscript. None if any but the first goes through a pointer."""
    words = reader.code.words[declarator.first : declarator.last + 1]
    extents = [each and reader.read(each) for each in declarator.extents]
    pointers = declarator.type.depth - len(extents)
    if not pointers:
        return extents if declarator.plain else None
    is_outermost = not extents or (words[:2] == ["(", "*"] and words[words.index(")") - 1] == declarator.name)
    return [None, *extents] if pointers == 1 and is_outermost and "&" not in words else None


def _named_array(scope: Scope, name: str | None) -> tuple[Type, tuple[Expr, ...]] | None:
    is_only = name and len(scope.file.meanings.get(name, ())) == 1 and scope.local(name) is None
    return scope.file.arrays.get(name or "") if is_only else None


def _is_vast(extents: list[Expr | None]) -> bool:
    """Whether an `int` may not count its elements. A first extent that is left out is taken to be like the others."""
    sizes = [(each and try_evaluate(each)) or 1 for each in extents]
    return math.prod([max(sizes) if extents[0] is None else sizes[0], *sizes[1:]]) >= 1 << 31
