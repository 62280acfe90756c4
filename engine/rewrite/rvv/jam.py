"""Several iterations of a loop as one: their statements alternate, and the loops inside them are shared."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.ir.effects import assigned, declared
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import (
    Binary,
    Call,
    Cast,
    Expr,
    Index,
    Literal,
    Name,
    Node,
    Operand,
    arithmetic,
    as_expr,
)
from modelblaster.engine.ir.logic import all_of, conjuncts
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import counted, own_jumps
from modelblaster.engine.ir.statements import Assign, Body, Declare, For, If, Stmt
from modelblaster.engine.ir.types import INT
from modelblaster.engine.ir.walk import find, map_bodies, names_in, rebuild, substitute, substitute_body
from modelblaster.engine.rewrite.rvv.elements import converted
from modelblaster.engine.rewrite.rvv.memory import label_of
from modelblaster.engine.rewrite.rvv.straighten import VERSION, varying_names, versioned

STORED = f"{VERSION}stored"  # ends the name of a value that is computed before its neighbours' are stored


def jammed(
    body: Body, counter: Name, offsets: Sequence[Operand], taken: set[str], in_lanes: Callable[[Stmt | None], bool]
) -> Body:
    """`body` for each of `counter + offset`, which must be independent. What they have in common is done once.

    `in_lanes` tells which loops will be vectorised; it is asked about None for `body` itself.
    """
    own = varying_names(body, counter) & declared(body)
    differing = own | (assigned(body) - declared(body)) | {counter.id}
    spans = ((loop, counted(loop)) for loop in find(body, For) if in_lanes(loop))
    by_lane = {name for loop, span in spans if span for name in varying_names(loop.body, span.name)}
    renamings = []
    for n in range(len(offsets)):
        renamings.append({name: fresh_name(f"{name}{'_' * name[-1].isdigit()}{n}", taken) for name in sorted(own)})
        taken.update(renamings[-1].values())

    def copy(statement: Stmt, n: int) -> Stmt:
        (moved,) = substitute_body((_renamed(statement, renamings[n]),), {counter.id: counter + offsets[n]})
        return _silent(moved) if n else moved

    def together(branch: If) -> Expr | None:
        """The test that every copy of a branch is taken, if they would then share a load."""
        shared = (each for each in find(branch.then, Index) if not names_in(each) & differing)
        if branch.otherwise or in_lanes(None) or not any(names_in(each) & by_lane for each in shared):
            return None
        if names_in(branch.condition) & by_lane or not _is_convex(branch.condition, body, counter):
            return None
        ends = (copy(If(branch.condition, ()), n) for n in (0, len(offsets) - 1))
        return all_of(dict.fromkeys(test for end in find(ends, If) for test in conjuncts(end.condition)))

    def visit(part: Body, stores_last: bool) -> Body:
        done: list[Stmt] = []
        for statement in part:
            stores = isinstance(statement, Assign) and not isinstance(statement.target, Name)
            if stores or names_in(map_bodies(statement, lambda _: ())) & differing:
                copies = [copy(statement, n) for n in range(len(offsets))]
                if stores_last and isinstance(statement, If) and (every := together(statement)):
                    done.append(If(every, visit(statement.then, True), tuple(map(_silent, copies))))
                else:
                    done += _values_first(copies, taken) if stores_last else copies
            else:
                done.append(map_bodies(statement, partial(visit, stores_last=stores_last or in_lanes(statement))))
        return tuple(done)

    return visit(body, in_lanes(None))


def _is_convex(condition: Expr, body: Body, counter: Name) -> bool:
    """Whether what holds for two values of the counter holds for all between them."""
    declares, changing = list(find(body, Declare)), assigned(body)
    counts = Counter(each.name.id for each in declares)
    for each in reversed(declares):
        if each.value is not None and counts[each.name.id] == 1 and each.name.id not in changing:
            condition = substitute(condition, {each.name.id: converted(each.value, each.name.type.scalar)})
    may_wrap = any(isinstance(each, Index | Call | Cast) or each.type.is_unsigned for each in find(condition, Expr))
    if may_wrap or names_in(condition) & (varying_names(body, counter) - {counter.id}):
        return False
    return all(
        isinstance(test, Binary) and test.op in ("<", "<=", ">", ">=") and _is_linear(test.left - test.right, counter)
        for test in conjuncts(condition)
    )


def _is_linear(value: Expr, counter: Name) -> bool:
    return value.type.is_integer and Poly.of(value).coefficient(counter) is not None


def _values_first(copies: list[Stmt], taken: set[str]) -> list[Stmt]:
    """The compiler would not move a load above a store, which might overlap it."""
    values: list[Stmt] = []
    stores: list[Stmt] = []
    for n, each in enumerate(copies):
        if (
            not isinstance(each, Assign)
            or isinstance(each.target, Name)
            or (isinstance(each.value, Name) and not each.op)
        ):
            return copies
        name = Name(fresh_name(f"{label_of(each.target)}_new{n}{STORED}", taken), of=each.target.type.value)
        taken.add(name.id)
        value = Binary(each.op, each.target, each.value) if each.op else each.value
        values.append(Declare(name, value, comments=each.comments, trailing=each.trailing))
        stores.append(Assign(each.target, name))
    return values + stores


def _renamed(statement: Stmt, names: dict[str, str]) -> Stmt:
    values: dict[str, Expr] = {
        each.id: replace(each, id=names[each.id]) for each in find(statement, Name) if each.id in names
    }
    return substitute_body((statement,), values)[0]


def _silent(statement: Stmt) -> Stmt:
    quiet = replace(statement, comments=(), trailing=None, blank_before=False)
    return map_bodies(quiet, lambda body: tuple(map(_silent, body)))


def unrolled(loop: For, most: int) -> Body | None:
    """A short loop of known length, written out."""
    span = counted(loop)
    limits = [try_evaluate(each) for each in (span.start, span.stop, span.step)] if span else [None]
    if span is None or None in limits or any(own_jumps(loop.body)) or not isinstance(loop.init[0], Declare):
        return None
    values = range(*(int(each or 0) for each in limits))
    if not 0 < len(values) <= most:
        return None
    done: list[Stmt] = []
    for n, value in enumerate(values):
        names = {name: versioned(name) for name in sorted(declared(loop.body))}
        number = (
            as_expr(value)
            if span.name.type.scalar is INT.scalar
            else Literal(value, str(value), of=span.name.type.value)
        )
        part = substitute_body((_renamed(each, names) for each in loop.body), {span.name.id: number})
        done += [folded(_silent(each) if n else each) for each in part]
    return (replace(done[0], comments=(*loop.comments, *done[0].comments)), *done[1:]) if done else ()


def folded(statement: Stmt) -> Stmt:
    """Without the `+ 0`, `* 1` and `+ 1 - 1` that a counter's values leave."""

    def change(node: Node) -> Node:
        new = rebuild(node, change)
        if (
            isinstance(new, Binary)
            and new.op in ("+", "-", "*")
            and new.left.type.is_integer
            and new.right.type.is_integer
        ):
            plain = arithmetic(new.op, new.left, new.right)
            return plain if plain.type == new.type and plain != new else new
        return new

    return rebuild(statement, change)
