"""Merges the partial results of threads that share a reduction, leaving each of them with the whole."""

from collections.abc import Sequence
from dataclasses import dataclass

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.reductions import Reduction
from modelblaster.engine.ir.build import Builder
from modelblaster.engine.ir.evaluate import evaluate
from modelblaster.engine.ir.expressions import Binary, Call, Expr, Literal, Name, as_expr
from modelblaster.engine.ir.launch import WARP
from modelblaster.engine.ir.statements import Assign, Barrier, Declare, For
from modelblaster.engine.ir.types import INT, UINT, Scalar, Space
from modelblaster.engine.rewrite.gpu import subgroups
from modelblaster.targets.language import Language

_FOLD = 16  # partial results that every thread can afford to read
_IN_LANES = (16, 32)  # so many warps' results are quicker to merge by shuffles than for every thread to read
_EVERY_LANE = Literal(0xFFFFFFFF, "0xffffffff", of=UINT)
_FULL_BARRIER = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)"


@dataclass(frozen=True)
class Team:
    """The `size` threads that share a reduction. A block has `teams` of them."""

    lane: Expr
    size: Expr
    team: Expr | None = None
    teams: Expr | None = None
    interleaved: bool = False  # neighbouring threads belong to different teams
    orders_memory: bool = False  # what its threads read before a merge, one of them writes after it
    subgroups: bool = False  # OpenCL: it is a whole one-dimensional work-group, and may reduce in subgroups

    @property
    def count(self) -> int:
        return int(evaluate(self.size, {}))

    def shuffles(self, language: Language) -> bool:
        return language is Language.CUDA and not self.interleaved

    def needs_barriers(self, language: Language) -> bool:
        return not self.shuffles(language) or self.count > WARP


def check_mergeable(reductions: Sequence[Reduction]) -> None:
    for name in variables_of(reductions):
        if name.type.depth or name.type.lanes > 1 or name.type.scalar is Scalar.UNKNOWN:
            raise DeclinedError(f"`{name.id}` is not a plain number, so threads cannot exchange it")


def merge(code: Builder, team: Team, reductions: Sequence[Reduction]) -> None:
    """In OpenCL this declares local memory, so it belongs in the kernel's outermost block."""
    if not reductions or team.count == 1:
        return
    if team.subgroups and all(map(subgroups.is_built_in, reductions)):
        _through_subgroups(code, team, reductions)
        return
    if not team.shuffles(code.language):
        _through_memory(code, team, reductions)
        return
    across_lanes(code, reductions, team.size if team.count <= WARP else as_expr(WARP))
    if team.count > WARP:
        parts = _Parts(code, team, reductions, team.size // WARP)
        with code.when(Binary("==", team.lane % WARP, as_expr(0))):
            parts.put(team.lane // WARP)
        code.barrier()
        if team.count // WARP in _IN_LANES:
            parts.take(team.lane % (team.size // WARP))
            across_lanes(code, reductions, team.size // WARP)
        else:
            parts.gather(team.size // WARP)


def variables_of(reductions: Sequence[Reduction]) -> list[Name]:
    return [name for each in reductions for name in (each.variable, *each.payload)]


def absorb(code: Builder, reduction: Reduction, other: dict[Name, Expr]) -> None:
    """Folds another thread's partial result into this one's."""
    own = reduction.variable
    if reduction.payload:
        position = reduction.position
        with code.when(reduction.beats(other[own], own, position and other[position], position)):
            for name in (own, *reduction.payload):
                code.assign(name, other[name])
    elif reduction.op in ("+", "*", "^", "&", "|"):
        code.assign(own, other[own], reduction.op)
    else:
        code.assign(own, reduction.combine(own, other[own]))


def across_lanes(code: Builder, reductions: Sequence[Reduction], width: Expr) -> None:
    """Within each run of `width` lanes of a warp, which is a power of two."""
    inner = code.scratch()
    gap = inner.name("gap")
    for reduction in reductions:
        other: dict[Name, Expr] = {}
        # A shuffle must run exactly once, and in every lane.
        once = reduction.op not in ("&&", "||") and (reduction.op not in ("max", "min") or reduction.function)
        for name in variables_of([reduction]):
            shuffle = Call("__shfl_xor_sync", (_EVERY_LANE, name, gap), of=name.type.value)
            other[name] = shuffle if once else inner.let(f"other_{name.id}", shuffle, name.type)
        absorb(inner, reduction, other)
    code.add(For((Declare(gap, width // 2),), gap > 0, (Assign(gap, as_expr(2), "/"),), inner.body))


def _through_subgroups(code: Builder, team: Team, reductions: Sequence[Reduction]) -> None:
    for reduction in reductions:
        subgroups.reduce_in_subgroup(code, reduction)
    parts = _Parts(code, team, reductions, team.size)  # a subgroup may be as small as one work-item
    with code.when(Binary("==", subgroups.LANE, as_expr(0))):
        parts.put(subgroups.NUMBER)
    code.add(Barrier(_FULL_BARRIER if team.orders_memory else None))
    parts.gather(subgroups.COUNT)


def _through_memory(code: Builder, team: Team, reductions: Sequence[Reduction]) -> None:
    barrier = Barrier(_FULL_BARRIER if team.orders_memory and code.language is Language.OPENCL else None)
    parts = _Parts(code, team, reductions, team.size)
    parts.put(team.lane)
    code.add(barrier)
    if team.count <= _FOLD:
        parts.gather(team.size)
        return
    few = 8 if team.count <= 128 else _FOLD
    with code.when(team.lane < few):
        parts.fold(team.lane + few, team.size, few)
        parts.put(team.lane)
    code.barrier()
    parts.gather(as_expr(few))


class _Parts:
    """Partial results in shared memory. Each merge has its own, which saves a barrier between merges."""

    def __init__(self, code: Builder, team: Team, reductions: Sequence[Reduction], count: Expr) -> None:
        self._code, self._team, self._reductions = code, team, reductions
        shape = [count] if team.teams is None else [count, team.teams] if team.interleaved else [team.teams, count]
        self._arrays = {
            name: code.array(
                f"{name.id}_parts", INT if name.type.scalar is Scalar.BOOL else name.type, *shape, space=Space.LOCAL
            )
            for name in variables_of(reductions)
        }

    def _at(self, part: Expr) -> dict[Name, Expr]:
        team = self._team.team
        if team is None:
            return {name: array[part] for name, array in self._arrays.items()}
        outer, inner = (part, team) if self._team.interleaved else (team, part)
        return {name: array[outer][inner] for name, array in self._arrays.items()}

    def put(self, part: Expr) -> None:
        for name, slot in self._at(part).items():
            self._code.assign(slot, name)

    def fold(self, start: Expr, stop: Expr, step: int = 1) -> None:
        with self._code.loop("part", start, stop, step) as part:
            for reduction in self._reductions:
                absorb(self._code, reduction, self._at(part))

    def take(self, part: Expr) -> None:
        for name, slot in self._at(part).items():
            self._code.assign(name, slot)

    def gather(self, count: Expr) -> None:
        self.take(as_expr(0))
        self.fold(as_expr(1), count)
