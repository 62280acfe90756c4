"""Reads an enum as the integer type that holds it, with the values that it names."""

from collections.abc import Iterator
from dataclasses import replace

from tree_sitter import Node as Syntax

from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Expr, as_expr
from modelblaster.engine.ir.types import INT, UINT, UNKNOWN, Type, range_of
from modelblaster.engine.syntax.expressions import ExpressionReader
from modelblaster.engine.syntax.keywords import ATTRIBUTES
from modelblaster.engine.syntax.typenames import read_specifiers


def enumerators(reader: ExpressionReader, enum: Syntax) -> Iterator[tuple[str, Expr]]:
    body = enum.child_by_field_name("body")
    last, since = as_expr(0), 0
    for enumerator in body.named_children if body else ():
        if (given := enumerator.child_by_field_name("value")) is not None:
            last, since = reader.read(given), 0
        yield reader.tree.word(enumerator), last + since
        since += 1


def is_scoped(reader: ExpressionReader, enum: Syntax) -> bool:
    return reader.code.words[reader.tree.range(enum)[0] + 1] in ("class", "struct")


def enum_type(reader: ExpressionReader, enum: Syntax) -> Type:
    """Unknown unless every value is known, and no attribute may change its size."""
    first, last = reader.tree.range(enum)
    values: dict[str, int] = {}
    with reader.scope.nested():
        for name, value in enumerators(reader, enum):
            if not isinstance(number := try_evaluate(value), int):
                return UNKNOWN
            values[name] = number
            reader.scope.bind(name, as_expr(number))
    if not values or not ATTRIBUTES.isdisjoint(reader.code.words[first : last + 2]):
        return UNKNOWN
    if base := enum.child_by_field_name("base"):
        holders = [read_specifiers(reader.scope, *reader.tree.range(base)).type.element]
    else:
        holders = [INT, UINT]
    holder = next(
        (of for of in holders if of.is_integer and all(each in range_of(of) for each in values.values())), None
    )
    return replace(holder, enumerators=tuple(values.items())) if holder else UNKNOWN
