"""A quotient that host code rounds up by testing the remainder, as in `if (n % t != 0) blocks++`."""

from collections.abc import Callable

from tree_sitter import Node as Syntax

from modelblaster.engine.ir.effects import is_pure, reads_memory
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Binary, Cast, Expr, Select, Unary, as_expr
from modelblaster.engine.ir.walk import expand, expand_all, transform
from modelblaster.engine.syntax.tree import Tree, part

_WRAPPERS = ("else_clause", "compound_statement", "expression_statement")


def rounded_up(tree: Tree, node: Syntax, read: Callable[[Syntax], Expr]) -> tuple[Syntax, Expr] | None:
    """The variable and its new value, if an `if` does nothing but round a quotient up."""
    test, other = part(node, "condition").named_children, node.child_by_field_name("alternative")
    if len(test) != 1 or "%" not in tree.words[slice(*tree.range(test[0]))]:
        return None
    arms = [_only_update(tree, each, read) for each in (part(node, "consequence"), other) if each]
    updates = [each for each in arms if each]
    if len(updates) < len(arms) or len({tree.spelling(target) for target, _ in updates}) > 1:
        return None
    target, then = updates[0]
    ceiling = chosen_ceiling(read(test[0]), then, updates[1][1] if other else read(target))
    return None if ceiling is None else (target, ceiling)


def _only_update(tree: Tree, node: Syntax, read: Callable[[Syntax], Expr]) -> tuple[Syntax, Expr] | None:
    """The target and the new value, if an arm is one assignment or increment."""
    while node.type in _WRAPPERS and len(node.named_children) == 1:
        node = node.named_children[0]
    if node.type not in ("update_expression", "assignment_expression"):
        return None
    op = tree.word(part(node, "operator"))
    if node.type == "update_expression":
        return part(node, "argument"), Binary(op[0], read(part(node, "argument")), as_expr(1))
    target, value = part(node, "left"), read(part(node, "right"))
    return target, value if op == "=" else Binary(op[:-1], read(target), value)


def chosen_ceiling(condition: Expr, then: Expr, otherwise: Expr) -> Expr | None:
    """`(n + t - 1) / t`, if the choice is between `n / t` and one more, by whether anything remains."""
    if (tested := _remainder(condition)) is None:
        return None
    remainder, remains = tested
    more, exact = (then, otherwise) if remains else (otherwise, then)
    quotient, one = _plain(Binary("/", remainder.left, remainder.right)), as_expr(1)
    if _plain(exact) != quotient or _plain(more) not in (Binary("+", quotient, one), Binary("+", one, quotient)):
        return None
    return (remainder.left + remainder.right - 1) // remainder.right


def with_ceilings(expr: Expr) -> Expr:
    """Also for `n / t + (n % t ? 1 : 0)` and `n / t + !!(n % t)`."""

    def rule(each: Expr) -> Expr | None:
        match each:
            case Select(condition, then, otherwise):
                return chosen_ceiling(condition, then, otherwise)
            case Binary("+", left, Select(condition, then, otherwise)):
                return chosen_ceiling(condition, left + then, left + otherwise)
            case Binary("+", left, (Unary("!", _) | Binary("!=" | ">", _, _)) as condition):
                return chosen_ceiling(condition, Binary("+", left, as_expr(1)), left)
        return None

    return transform(expr, rule)


def _remainder(condition: Expr) -> tuple[Binary, bool] | None:
    """The remainder that is tested, and whether the test holds when there is one."""
    match expand(condition):
        case Unary("!", inner) if found := _remainder(inner):
            return found[0], not found[1]
        case Binary("!=" | ">" | "==" as op, inner, zero) if try_evaluate(zero) == 0 and (found := _remainder(inner)):
            return found[0], found[1] != (op == "==")
        case Binary("%", _, _) as rest if rest.type.is_integer and is_pure(rest) and not reads_memory(rest):
            return rest, True
    return None


def _plain(value: Expr) -> Expr:
    """Without the conversions between wide integers that storing it in a variable makes."""

    def rule(each: Expr) -> Expr | None:
        is_wide = isinstance(each, Cast) and each.type.is_integer and each.type.bytes >= 4
        return _plain(each.operand) if isinstance(each, Cast) and is_wide and each.operand.type.is_integer else None

    return transform(expand_all(value), rule)
