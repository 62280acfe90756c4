"""A guess at the launch of a kernel that nothing launches: one thread for each value that its guards let through."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from modelblaster.engine.errors import RECORD, NeedsInputError
from modelblaster.engine.ir.access import Use
from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Binary, Call, Expr, Name, Thread, ThreadId, as_expr
from modelblaster.engine.ir.launch import Launch
from modelblaster.engine.ir.polynomial import Monomial, Poly
from modelblaster.engine.ir.ranges import counted
from modelblaster.engine.ir.statements import Barrier, Body
from modelblaster.engine.ir.types import INT
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.ir.walk import find, names_in
from modelblaster.engine.workload.annotations import BufferNote
from modelblaster.engine.workload.blocks import implied_block
from modelblaster.engine.workload.bounds import Bounds
from modelblaster.engine.workload.expression import MalformedError, Parser
from modelblaster.engine.workload.reach import Reach
from modelblaster.engine.workload.spelling import ceiling
from modelblaster.targets.language import Language

_WITHIN_BLOCK = (Thread.LOCAL, Thread.LOCAL_SIZE)
_BLOCKS = {1: (256,), 2: (16, 16), 3: (8, 8, 4)}


@dataclass(frozen=True)
class LaunchGuesser:
    unit: Unit
    kernel: Kernel
    reaches: list[Reach]
    notes: Mapping[str, BufferNote]
    known: Mapping[str, Expr]
    scalars: Collection[str]

    def prefers(self, site: Launch, values: Collection[str]) -> bool:
        """Whether a launch over host variables beats a guess. A guard says more than a free number of blocks."""
        free = names_in(site.size) - names_in(site.block or ()) - set(self.scalars)
        repeats = any(try_evaluate(each) != 1 for each in site.size[max(self._rank, 1) :])  # which no guess would show
        return not free or repeats or not self._is_guarded or (self._strides and free <= set(values))

    def guess(self, seen: Launch | None, values: Collection[str] = ()) -> Launch:
        """`seen` is the host's, from a dry run. Where nothing limits a dimension, its size is a new scalar."""
        required = required_block(self.unit, self.kernel, self.known)
        if seen and (not self._is_guarded or (self._strides and self.prefers(seen, values))):
            return _padded(seen, self._rank)
        if self._folded:
            return self._folded
        is_passed_on = self.unit.functions or any(reach.access.use is Use.ESCAPE for reach in self.reaches)
        if self._rank == 0 and not is_passed_on:
            return Launch((as_expr(1),), (as_expr(1),), in_blocks=False)
        is_implied = not self._is_free and not _dynamic(self.unit, self.kernel)
        block = required or (implied_block(self._code, self.reaches, self._rank) if is_implied else None)
        if self._rank == 0 or (block is None and not self._is_free):
            fact = (
                f"what `{self.kernel.name}` computes depends on how it is launched, which no host code in reach shows"
            )
            raise NeedsInputError.asking(fact, self.kernel.name, blank_launch(self.unit, self.kernel), otherwise=RECORD)
        rank = 3 if block and any(try_evaluate(each) != 1 for each in block[self._rank :]) else self._rank
        size = tuple(
            _guarded(dim, self.reaches, self._bounds, block)
            or _fitted(dim, self.reaches, self._bounds, self.notes)
            or self._unlimited(dim, block)
            for dim in range(rank)
        )
        if block is None and seen and seen.block and all(map(try_evaluate, seen.block)):
            block = (*seen.block, as_expr(1), as_expr(1))
        # A driver that has to divide `n - 1` chooses a local size that no one would, and the original would seem slow.
        is_ragged = self._is_guarded and not seen and any(each.op == "-" for each in find(size, Binary))
        if block is None and (self.unit.language is Language.CUDA or is_ragged):
            block = tuple(map(as_expr, _BLOCKS[rank]))
        return Launch(size, block and block[:rank], in_blocks=False)

    def _unlimited(self, dim: int, block: tuple[Expr, ...] | None) -> Expr:
        """Where a whole block works on one row, it is the rows that are counted."""
        group = _atom(Thread.GROUP, dim)[0]
        is_within = all(each.kind in _WITHIN_BLOCK for each in find(self._code, ThreadId) if each.dim == dim)
        if block and dim and is_within:
            return block[dim]  # further blocks would only repeat the work
        if is_within and not block and self._rank == 1 and self.unit.language is Language.CUDA:
            return as_expr(*_BLOCKS[1])
        indices = [each.last for each in self.reaches if each.last]
        ids = {each for poly in indices for each in find(poly.atoms, ThreadId)}
        if block and group in ids and not any(_spans_blocks(each, dim, self._bounds, block) for each in indices):
            rows = _rows(dim, self.reaches, self._bounds)
            return (rows or Name(fresh_name(f"groups_{'xyz'[dim]}", self.unit.identifiers), of=INT)) * block[dim]
        return Name(fresh_name(f"threads_{'xyz'[dim]}", self.unit.identifiers), of=INT)

    @cached_property
    def _folded(self) -> Launch | None:
        """For a guarded index that runs on through the grid's rows. There are two, so that a variant must do so too."""
        across = [_atom(Thread.GROUP, 1)[0], _atom(Thread.GROUP_COUNT, 0)[0]]
        if self._rank != 2 or any(each.kind is Thread.LOCAL and each.dim for each in find(self._code, ThreadId)):
            return None

        def in_first_row(poly: Poly) -> Poly:
            return Poly(frozenset(term for term in poly.terms if not all(each in term[0] for each in across)))

        reaches = [replace(each, last=None, facts=[*map(in_first_row, each.facts)]) for each in self.reaches]
        if all(a.facts == b.facts for a, b in zip(reaches, self.reaches, strict=True)) or self._cooperates:
            return None
        size = _guarded(0, reaches, self._bounds, None) if _uses_global_ids_alone(reaches) else None
        two, block = as_expr(2), (as_expr(*_BLOCKS[1]), as_expr(1))
        return Launch((ceiling(size, two), two), block, in_blocks=False) if size else None

    @cached_property
    def _code(self) -> Body:
        """The kernel's statements, and those of the helpers that it calls."""
        code, met = list(self.kernel.body), set[str]()
        helpers = self.unit.followed
        for statement in code:
            for name in sorted({each.name for each in find(statement, Call)} & helpers.keys() - met):
                met.add(name)
                code += helpers[name].body
        return tuple(code)

    @cached_property
    def _bounds(self) -> Bounds:
        return Bounds(self.scalars, None, lambda _: None)

    @cached_property
    def _rank(self) -> int:
        return max((each.dim + 1 for each in find(self._code, ThreadId)), default=0)

    @cached_property
    def _is_free(self) -> bool:
        """Whether it seems to compute the same however its threads are grouped into blocks."""
        return not self._cooperates and _uses_global_ids_alone(self.reaches)

    @cached_property
    def _cooperates(self) -> bool:
        return any(True for _ in find(self._code, Barrier)) or _dynamic(self.unit, self.kernel)

    @cached_property
    def _is_guarded(self) -> bool:
        limited = (_guarded(dim, self.reaches, self._bounds, None) for dim in range(self._rank))
        return (self._rank > 0 and self._is_free and all(limited)) or self._folded is not None

    @cached_property
    def _strides(self) -> bool:
        counts = (each.kind in (Thread.GLOBAL_SIZE, Thread.GROUP_COUNT) for each in find(self._code, ThreadId))
        return any(counts) and not self._folded


def _padded(launch: Launch, rank: int) -> Launch:
    """With each dimension that the kernel reads, so that verification varies it."""
    ones = (as_expr(1),) * (rank - len(launch.size))
    return replace(launch, size=(*launch.size, *ones), block=launch.block and (*launch.block, *ones))


def _dynamic(unit: Unit, kernel: Kernel) -> bool:
    return bool(re.search(r"\bextern\s+__shared__", unit.text[slice(*kernel.body_span)]))


def blank_launch(unit: Unit, kernel: Kernel) -> str:
    if unit.language is not Language.CUDA:
        return "launch global=(GLOBAL) local=(LOCAL)"
    return "launch grid=(GRID) block=(BLOCK)" + " shared=BYTES" * _dynamic(unit, kernel)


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


def _spans_blocks(poly: Poly, dim: int, bounds: Bounds, block: tuple[Expr, ...]) -> bool:
    """Whether an index runs on from one block's threads to the next's."""
    group, size = _atom(Thread.GROUP, dim), _atom(Thread.LOCAL_SIZE, dim)
    step = _step(poly, dim, bounds)
    is_global = any(group[0] in monomial and size[0] in monomial for monomial, _ in poly.terms)
    return is_global or bool(step and bounds.split(poly).get(group) == step * block[dim])


def _rows(dim: int, reaches: list[Reach], bounds: Bounds) -> Expr | None:
    """As many blocks as fit in the step of those along the next dimension."""
    for reach in sorted(reaches, key=lambda each: not each.access.changes):
        steps = bounds.split(reach.last or Poly())
        inner, outer = steps.get(_atom(Thread.GROUP, dim)), steps.get(_atom(Thread.GROUP, dim + 1))
        if inner and outer and (count := outer.divided_by(inner)) and count.names:
            return count.expr()
    return None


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
            groups = {each.dim for each in fact.atoms if isinstance(each, ThreadId) and each.kind is Thread.GROUP}
            is_eased = any(each and bounds.is_positive(factor) for each, factor in parts.items())
            if group is None or groups != {dim} or is_eased:
                continue
            count = (parts.get((), Poly()) + group * -1).expr() // (group * -1).expr()
            per_group = block[dim] if block and _atom(Thread.GROUP, dim) in parts else 1
            sizes.append(count * per_group)
    # A guard round only part of the work, such as `if (i < 16)`, says less than the widest one.
    large = dict.fromkeys(bounds.scalars, 1 << 20)
    return max(sizes, key=lambda size: (bool(names_in(size)), try_evaluate(size, large) or 0), default=None)


def _fitted(dim: int, reaches: list[Reach], bounds: Bounds, notes: Mapping[str, BufferNote]) -> Expr | None:
    """Without a guard: as many threads as fit in the next stride of an index, or in an annotated buffer."""
    for reach in sorted(reaches, key=lambda each: not each.access.changes):
        if reach.last is None or not (step := _step(reach.last, dim, bounds)):
            continue
        note = notes.get(reach.buffer)
        strides = [each for other in range(3) if other != dim and (each := _step(reach.last, other, bounds))]
        whole = [Poly.of(note.elements) * reach.per] if note and note.elements else []
        for outer in [*sorted(strides, key=lambda each: sum(len(term[0]) for term in each.terms)), *whole]:
            if (count := outer.divided_by(step)) and count.constant != 1:
                return count.expr()
    return None
