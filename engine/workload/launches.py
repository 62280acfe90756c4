"""A guess at the launch of a kernel that nothing launches: one thread for each value that its guards let through."""

import re
from collections.abc import Collection, Mapping

from modelblaster.engine.errors import NeedsInputError
from modelblaster.engine.ir.access import Use
from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Expr, Name, Thread, ThreadId, as_expr
from modelblaster.engine.ir.launch import Launch
from modelblaster.engine.ir.polynomial import Monomial, Poly
from modelblaster.engine.ir.ranges import counted
from modelblaster.engine.ir.statements import Barrier
from modelblaster.engine.ir.types import INT
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.ir.walk import find
from modelblaster.engine.workload.annotations import BufferNote
from modelblaster.engine.workload.bounds import Bounds
from modelblaster.engine.workload.expression import MalformedError, Parser
from modelblaster.engine.workload.reach import Reach
from modelblaster.targets.language import Language

_BLOCKS = {1: (256,), 2: (16, 16), 3: (8, 8, 4)}


def guess_launch(
    unit: Unit,
    kernel: Kernel,
    reaches: list[Reach],
    notes: Mapping[str, BufferNote],
    known: Mapping[str, Expr],
    scalars: Collection[str],
) -> Launch:
    """Where nothing limits a dimension, its size is a new scalar."""
    rank = max((each.dim + 1 for each in find(kernel.body, ThreadId)), default=0)
    if rank == 0 and not any(reach.access.use is Use.ESCAPE for reach in reaches) and not unit.functions:
        return Launch((as_expr(1),), (as_expr(1),), in_blocks=False)
    block = required_block(unit, kernel, known)
    bounds = Bounds(scalars, None, lambda _: None)
    cooperates = any(True for _ in find(kernel.body, Barrier))
    if rank == 0 or (block is None and (cooperates or not _uses_global_ids_alone(reaches))):
        fact = f"what `{kernel.name}` computes depends on how it is launched, which no host code in reach shows"
        raise NeedsInputError.asking(fact, kernel.name, blank_launch(unit.language))
    rank = 3 if block and any(try_evaluate(each) != 1 for each in block[rank:]) else rank
    size = tuple(
        _guarded(dim, reaches, bounds, block)
        or _fitted(dim, reaches, bounds, notes)
        or Name(fresh_name(f"threads_{'xyz'[dim]}", unit.identifiers), of=INT)
        for dim in range(rank)
    )
    if block is None and unit.language is Language.CUDA:
        block = tuple(map(as_expr, _BLOCKS[rank]))
    return Launch(size, block and block[:rank], in_blocks=False)


def blank_launch(language: Language) -> str:
    return "launch grid=(GRID) block=(BLOCK)" if language is Language.CUDA else "launch global=(GLOBAL) local=(LOCAL)"


def required_block(unit: Unit, kernel: Kernel, known: Mapping[str, Expr]) -> tuple[Expr, ...] | None:
    written = unit.text[slice(*kernel.block_bound)] if kernel.block_bound else ""
    if not (match := re.search(r"reqd_work_group_size\s*(\(.*)", written, re.DOTALL)):
        return None
    try:
        block = Parser(match[1], known).arguments()
    except MalformedError:
        return None
    return block if len(block) == 3 and all(try_evaluate(each) for each in block) else None


def _atom(kind: Thread, dim: int) -> Monomial:
    return (ThreadId(kind, dim, of=INT),)


def _step(poly: Poly, dim: int, bounds: Bounds) -> Poly | None:
    """How far `poly` moves from one thread to the next."""
    return bounds.split(poly).get(_atom(Thread.LOCAL, dim))


def _uses_global_ids_alone(reaches: list[Reach]) -> bool:
    """Whether every index is the same however the threads are grouped into blocks."""
    polys = (each for reach in reaches for each in (reach.last, *reach.facts) if each)
    return all(
        _atom(Thread.LOCAL_SIZE, atom.dim)[0] in monomial
        for poly in polys
        for monomial, _ in poly.terms
        for atom in monomial
        if isinstance(atom, ThreadId) and atom.kind is Thread.GROUP
    )


def _guarded(dim: int, reaches: list[Reach], bounds: Bounds, block: tuple[Expr, ...] | None) -> Expr | None:
    sizes = []
    for reach in reaches:
        scope = reach.access.scope
        spans = filter(None, map(counted, reach.access.loops))
        for fact in [*reach.facts, *(scope.poly(span.stop) - scope.poly(span.start) - 1 for span in spans)]:
            parts = bounds.split(fact)
            group = next((factor for each, factor in parts.items() if _atom(Thread.GROUP, dim)[0] in each), None)
            dims = {atom.dim if isinstance(atom, ThreadId) else -1 for each in parts for atom in each}
            if group is None or dims != {dim} or bounds.is_positive(group):
                continue
            count = (parts.get((), Poly()) + group * -1).expr() // (group * -1).expr()
            per_group = block[dim] if block and _atom(Thread.GROUP, dim) in parts else 1
            sizes.append(count * per_group)
    # A guard round only part of the work, such as `if (i < 16)`, says less than the widest one.
    return max(sizes, key=lambda size: try_evaluate(size, dict.fromkeys(bounds.scalars, 1 << 20)) or 0, default=None)


def _fitted(dim: int, reaches: list[Reach], bounds: Bounds, notes: Mapping[str, BufferNote]) -> Expr | None:
    """Without a guard: as many threads as fit in the next stride of an index, or in an annotated buffer."""
    for reach in sorted(reaches, key=lambda each: not each.access.changes):
        if reach.last is None or not (step := _step(reach.last, dim, bounds)):
            continue
        note = notes.get(reach.buffer)
        strides = [each for other in range(3) if other != dim and (each := _step(reach.last, other, bounds))]
        whole = [Poly.of(note.elements)] if note and note.elements else []
        for outer in [*sorted(strides, key=lambda each: sum(len(term[0]) for term in each.terms)), *whole]:
            if (count := outer.divided_by(step)) and count.constant != 1:
                return count.expr()
    return None
