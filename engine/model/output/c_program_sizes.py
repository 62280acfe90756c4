"""Sizes at which a launch can be traced, and which keep what its schedule depends on."""

from collections.abc import Iterator, Mapping

from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Binary, Expr, Index
from modelblaster.engine.ir.ranges import counted
from modelblaster.engine.ir.statements import Assign, Block, Body, Declare, For, If
from modelblaster.engine.ir.walk import expand, find, names_in
from modelblaster.engine.rewrite.rvv.cost import after
from modelblaster.engine.vector.intrinsics import intrinsics_in
from modelblaster.engine.workload.budgets import iteration_cost
from modelblaster.engine.workload.case import Subject

Sizes = Mapping[str, float]

AMPLE = 2e4  # innermost iterations, from which more rounds of an outer loop tell nothing new
MOST = 1.2e6
_IN_VECTORS = 32  # times as many take no longer to trace
_LEAST_PADDED = 16  # rows, so that few of them are at an edge


def traceable(subject: Subject, sizes: Sizes) -> tuple[Sizes, float]:
    """The sizes, and the factor by which the work has shrunk. Outer loops only repeat, so they go first."""
    body = subject.kernel.body
    weight = 1 / _IN_VECTORS if intrinsics_in(body) else iteration_cost(subject.kernel)
    tested = _sizes_in(body, {name for each in find(body, If) for name in names_in(each.condition)})

    def halved(now: Sizes, name: str, least: int, most: float) -> Sizes | None:
        half = {**now, name: int(now[name]) // 2}
        is_due = half[name] >= least and most < _iterations(body, now) * weight > _iterations(body, half) * weight > 0
        return half if is_due and all(try_evaluate(each, half) for each in subject.requires) else None

    small = sizes
    for name in _only_repeating(body, sizes):
        while half := halved(small, name, _LEAST_PADDED if name in tested else 1, AMPLE):
            small = half
    while half := next(filter(None, (halved(small, each, 1, MOST) for each in _longest_first(small))), None):
        small = half
    return small, 1 if small == sizes else _iterations(body, sizes) / _iterations(body, small)


def _longest_first(sizes: Sizes) -> list[str]:
    return sorted(sizes, key=lambda name: -sizes[name])


def _only_repeating(body: Body, sizes: Sizes) -> Iterator[str]:
    """The sizes of the loops that hold others and gather nothing, if no other loop has them; the outermost first."""
    repeats: dict[str, bool] = {}
    for loop in find(body, For):
        stores = any(isinstance(each.target, Index) for each in find(loop.body, Assign))
        stores = stores or any(each.is_store for _, each in intrinsics_in(loop.body))
        is_plain = (span := counted(loop)) is not None and try_evaluate(span.step) == 1 and any(find(loop.body, For))
        for name in sorted(_sizes_in(body, names_in(loop.condition)) & sizes.keys()):
            repeats[name] = repeats.get(name, True) and is_plain and stores
    return (name for name, only in repeats.items() if only)


def _sizes_in(body: Body, names: set[str]) -> set[str]:
    """With those that the function's own variables among them are made from."""
    for each in reversed(list(find(body, Declare))):
        names = names | names_in(each.value) if each.name.id in names and each.value else names
    return names


def _iterations(body: Body, known: Sizes) -> float:
    """In proportion to the work, whether a loop steps by ones, by vectors or by blocks of rows."""
    total = 0.0
    for statement in body:
        if isinstance(statement, For):
            for each in statement.init:
                known = after(each, known)
            total += _extent(statement.condition, known) * max(_iterations(statement.body, known), 1)
        elif isinstance(statement, If):
            total += max(_iterations(arm, known) for arm in (statement.then, statement.otherwise))
        elif isinstance(statement, Block):
            total += _iterations(statement.body, known)
        known = after(statement, known)
    return total


def _extent(condition: Expr, known: Sizes) -> float:
    """With the counter at its start, `i < n` and `n - i >= rows` both give `n`."""
    match expand(condition):
        case Binary("&&", left, right):
            return min(_extent(left, known), _extent(right, known))
        case Binary("<" | "<=", _, limit) | Binary(">" | ">=", limit, _):
            return max(try_evaluate(limit, known) or 1, 0)
    return 1
