"""A kernel that numbers its blocks or threads across several dimensions, and uses nothing but that number, has one."""

from dataclasses import replace
from functools import partial, reduce
from operator import mul

from modelblaster.engine.forms.launches import launch_count
from modelblaster.engine.forms.threads import COUNTS, without_parts
from modelblaster.engine.ir.expressions import Alias, Binary, Expr, Node, Thread, ThreadId, as_expr
from modelblaster.engine.ir.launch import Launch
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.statements import Body
from modelblaster.engine.ir.walk import children, expand, find, transform, transform_body
from modelblaster.engine.workload.case import Subject


def flattened(subject: Subject, body: Body) -> tuple[Subject, Body]:
    """`blockIdx.y * gridDim.x + blockIdx.x` becomes `blockIdx.x`, in launches that have as many blocks in one row.

    The subject is only for reading those launches.
    """
    for kind, count in COUNTS.items():
        ids = [each for each in find(body, ThreadId) if each.kind in (kind, count)]
        rank = max((each.dim + 1 for each in ids if each.kind is kind), default=1)
        if rank == 1 or not any(each.kind is count for each in ids):
            continue
        joined = without_parts(body, partial(_is_part, kind=kind, rank=rank))
        launches = [_flat_launch(case.launch, kind, rank) for case in subject.cases]
        if all(launches) and all(_is_flat(each, kind, rank) for each in joined):
            cases = (replace(case, launch=new) for case, new in zip(subject.cases, launches, strict=True) if new)
            subject, body = replace(subject, cases=tuple(cases)), _in_first_row(joined, kind, rank)
    return subject, body


def _is_part(value: Expr, kind: Thread, rank: int) -> bool:
    return not _is_flat(value, kind, rank)


def _is_flat(node: Node, kind: Thread, rank: int) -> bool:
    """Whether it is the same for a thread as for the one with its number in a launch of one row."""
    if isinstance(node, Alias):
        return _is_flat(expand(node), kind, rank)
    if isinstance(node, ThreadId):
        return node.dim >= rank or {kind, COUNTS[kind]}.isdisjoint(_moves_with(node.kind))
    if isinstance(node, Binary) and node.type.is_integer and node.op in ("+", "-", "*"):
        others = (each for each in find(node, ThreadId) if each.kind not in (kind, COUNTS[kind]))
        numbered = transform(node, lambda each: _numbered(each, kind, rank))
        if all(_is_flat(each, kind, rank) for each in others) and Poly.of(node) == Poly.of(numbered):
            return True
    return all(_is_flat(each, kind, rank) for each in children(node))


def _moves_with(kind: Thread) -> set[Thread]:
    """A global index moves with a group's and a local one, and the other way round."""
    whole = {Thread.GLOBAL, Thread.GLOBAL_SIZE}
    return set(Thread) if kind in whole else {kind, *whole}


def _numbered(expr: Expr, kind: Thread, rank: int) -> Expr | None:
    if not isinstance(expr, ThreadId) or expr.kind not in (kind, COUNTS[kind]) or expr.dim >= rank:
        return None
    if expr.dim:
        return as_expr(int(expr.kind is not kind))
    counts: list[Expr] = [replace(expr, kind=COUNTS[kind], dim=dim) for dim in range(rank)]
    if expr.kind is not kind:
        return reduce(mul, counts)
    return sum((reduce(mul, counts[:dim], replace(expr, dim=dim)) for dim in range(1, rank)), start=expr)


def _in_first_row(body: Body, kind: Thread, rank: int) -> Body:
    def rule(each: Expr) -> Expr | None:
        return _numbered(each, kind, rank) if isinstance(each, ThreadId) and each.dim else None

    return transform_body(body, rule)


def _flat_launch(launch: Launch, kind: Thread, rank: int) -> Launch | None:
    def along(which: Thread) -> tuple[Expr, ...] | None:
        counts = [count for dim in range(3) if (count := launch_count(launch, which, dim)) is not None]
        if len(counts) < 3:
            return None
        is_joined = which is COUNTS[kind]
        return (reduce(mul, counts[:rank]), *[as_expr(1)] * (rank - 1), *counts[rank:]) if is_joined else tuple(counts)

    if kind is Thread.GLOBAL:
        size = along(Thread.GLOBAL_SIZE)
        return Launch(size, None, in_blocks=False) if size else None
    grid, block = along(Thread.GROUP_COUNT), along(Thread.LOCAL_SIZE)
    return Launch(grid, block, in_blocks=True) if grid and block else None
