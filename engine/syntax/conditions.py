"""The conditions of `#if`: their values, and the macros with which they might hold."""

from collections.abc import Container, Iterator, Sequence
from itertools import combinations, product

from tree_sitter import Node as Syntax

from modelblaster.engine.errors import InputError
from modelblaster.engine.ir.expressions import Binary, Expr, Select, Unary, as_expr
from modelblaster.engine.limits import MAX_TREE_DEPTH
from modelblaster.engine.syntax.numbers import read_number
from modelblaster.engine.syntax.tokens import is_word

_ARCHITECTURE = "__CUDA_ARCH__"


def settings_for(words: Sequence[str], defined: Container[str]) -> Iterator[dict[str, str]]:
    """For one or two of a condition's names. Those that a compiler or a device would define are not the host's."""
    names = [word for word in dict.fromkeys(words) if is_word(word) and word not in defined]
    names = [name for name in names if not name.startswith(("_", "cl_", "CL_")) and name != "defined"]
    numbers = [int(word) for word in words if word.isdecimal() and len(word) < 10]
    values = [str(each) for each in dict.fromkeys([*numbers, 1, *(each + 1 for each in numbers)])]
    for chosen in (*combinations(names[:8], 1), *combinations(names[:8], 2)):
        yield from (dict(zip(chosen, each, strict=True)) for each in product(values, repeat=len(chosen)))
    if _ARCHITECTURE in words and _ARCHITECTURE in defined:
        yield from ({_ARCHITECTURE: str(each + step)} for step in (0, -10, 10) for each in numbers if each > 10)


def read_condition(node: Syntax, depth: int) -> Expr:
    if depth > MAX_TREE_DEPTH:
        raise InputError(f"an #if condition is nested more than the limit of {MAX_TREE_DEPTH} deep")
    parts = [read_condition(child, depth + 1) for child in node.named_children]
    match node.type, parts:
        case "binary_expression", [left, right]:
            return Binary(node.children[1].type, left, right)
        case "unary_expression", [operand]:
            return Unary(node.children[0].type, operand)
        case "conditional_expression", [condition, then, otherwise]:
            return Select(condition, then, otherwise)
        case "parenthesized_expression", [inner]:
            return inner
    return read_number((node.text or b"").decode()) or as_expr(0)
