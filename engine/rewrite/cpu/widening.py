"""Integers that change width. Indices are kept in 64 bits, which the compiler can turn into moving pointers."""

from dataclasses import replace

from modelblaster.engine.ir.expressions import COMPARISONS, Binary, Expr, Index, Name, Node, ThreadId
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.statements import Body, Declare, For, Stmt
from modelblaster.engine.ir.types import INT, LONG, Scalar
from modelblaster.engine.ir.walk import children, find, map_bodies, names_in, substitute_body, walk


def narrowed_in(body: Body) -> set[str]:
    """The variables that keep only the low half of a `long`, which their author may mean: ticks wrap round so."""
    return {each.name.id for each in find(body, Declare) if _is_narrowed(each) and not any(find(each, ThreadId))}


def widened(body: Body, kept: set[str]) -> Body:
    """Each `int` that is given a `long` becomes one, if it only ever goes into subscripts, limits and other locals."""
    done: list[Stmt] = []
    while body:
        first = body[0]
        declare = first.init[0] if isinstance(first, For) and first.init else first
        if isinstance(declare, Declare) and _is_narrowed(declare) and declare.name.id not in kept:
            reach = 1 if isinstance(first, For) else len(body)
            if all(_only_counts(each, declare.name.id, False) for each in body[:reach]):
                wide = replace(declare.name, of=replace(LONG, const=declare.name.type.const))
                body = substitute_body(body[:reach], {wide.id: wide}) + body[reach:]
        done.append(map_bodies(body[0], lambda inner: widened(inner, kept)))
        body = body[1:]
    return tuple(done)


def may_jump(declare: Declare, later: Body) -> bool:
    """Whether it is 64 bits wide and holds a `uint`, such as `seed + i`, that may wrap round between two lanes.

    One that goes on into a subscript does not, or that element would not exist.
    """
    of = declare.name.type
    if of.depth or of.bytes < 8 or all(each.type.scalar is not Scalar.U32 for each in find(declare, Expr)):
        return False
    following = [declare.name]

    def follows(value: Expr) -> bool:
        return value.type.is_integer and any(Poly.of(value).coefficient(each) for each in following)

    for node in walk(later):
        match node:
            case Index(_, index) if follows(index):
                return False
            case Binary("+" | "-", _, offset) if node.type.depth and follows(offset):
                return False
            case Declare(name, Expr() as value) if name.type.is_integer and follows(value):
                following.append(name)
    return True


def _is_narrowed(declare: Declare) -> bool:
    return declare.name.type == INT and declare.value is not None and declare.value.type.value == LONG


def _is_signed(expr: Expr) -> bool:
    return expr.type.value in (INT, LONG) and not expr.type.depth


def _only_counts(node: Node, name: str, allowed: bool) -> bool:
    """`allowed` says whether `node` may itself become a `long`."""
    match node:
        case Name(found):
            return allowed or found != name
        case Index(base, index):
            return _only_counts(base, name, False) and _only_counts(index, name, True)
        case Binary(op, left, right) if _is_signed(left) and _is_signed(right):
            allowed = op in COMPARISONS or (allowed and op in "+-*")
        case Declare(variable):
            allowed = variable.type.lanes == 1 and _is_signed(variable)
        case For(init, condition, step, body):
            counting = [each for each in step if getattr(each, "target", None) != Name(name, of=INT)]
            return all(_only_counts(each, name, False) for each in (*init, condition, *counting, *body))
        case _:
            allowed = False
    return name not in names_in(node) or all(_only_counts(each, name, allowed) for each in children(node))
