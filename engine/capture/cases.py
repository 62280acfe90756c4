"""One case from one recorded workload.

Its sizes are formulas, as any case's are, and all of them count as guesses: the program may run otherwise tomorrow.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

from modelblaster.engine.capture.arguments import Arguments
from modelblaster.engine.capture.formulas import Formulas, reproduces, solved
from modelblaster.engine.capture.steering import steering
from modelblaster.engine.errors import NeedsInputError
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Expr, Literal, Span, Thread, ThreadId
from modelblaster.engine.ir.launch import Launch
from modelblaster.engine.ir.types import DOUBLE, INT
from modelblaster.engine.ir.unit import Kernel
from modelblaster.engine.ir.walk import names_in, transform_body
from modelblaster.engine.workload.annotations import Annotations, BufferNote, Given, Workload, parts_of
from modelblaster.engine.workload.case import Buffer, Case, Fill, Origin, Recording
from modelblaster.engine.workload.cases import CaseMaker
from modelblaster.engine.workload.evidence import Evidence
from modelblaster.engine.workload.lines import Line
from modelblaster.engine.workload.runs import Run
from modelblaster.engine.workload.sightings import Sighting
from modelblaster.targets.device import DeviceKind

T = TypeVar("T")

NOT_KEPT = "its indices were not kept (see --max-size)"
_NO_LINE = Line("workload", "", 0, Span(0, 0))
_ROOMY = 2  # times what the kernel reaches: a larger buffer is a pool, and only its front is used


class _OnDemand(Mapping[str, T]):
    """Works out only what is asked for, and remembers which those were."""

    def __init__(self, names: Sequence[str], make: Callable[[str], T | None]) -> None:
        self._names, self._make = names, make
        self.given: dict[str, T] = {}

    def __getitem__(self, name: str) -> T:
        if name not in self._names or (value := self._make(name)) is None:
            raise KeyError(name)
        return self.given.setdefault(name, value)

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._names if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


@dataclass(frozen=True)
class _Seen(Evidence):
    """A real launch says more than a dry run of the host code."""

    seen: Sighting = field(default_factory=Sighting)

    def sighting(self, run: Run) -> Sighting:
        return self.seen


@dataclass
class CapturedCase:
    evidence: Evidence
    kind: DeviceKind
    annotations: Annotations
    seen: Sequence[Arguments]  # the launch that was copied, then others that were merged with it
    limits: list[Expr] = field(default_factory=list)  # on the scalars of the case that was made last

    @cached_property
    def _formulas(self) -> Formulas:
        return Formulas(self.seen, self.evidence.unit.identifiers)

    @cached_property
    def _kernel(self) -> Kernel:
        """With the global offset added to its ids, which are otherwise taken to start from 0."""
        kernel, offset = self.evidence.kernel, self._formulas.offset

        def moved(expr: Expr) -> Expr | None:
            is_global = isinstance(expr, ThreadId) and expr.kind is Thread.GLOBAL and expr.dim < len(offset)
            return expr + offset[expr.dim] if isinstance(expr, ThreadId) and is_global else None

        return replace(kernel, body=transform_body(kernel.body, moved)) if offset else kernel

    def at(self, run: Run) -> Case | None:
        """None unless this launch site or `@launch` line starts the threads that were recorded."""
        own = self.seen[0]
        if (launch := run.launch or run.open_launch) is None or any(own.call.offset):
            return None
        stated = self._stated(names_in(parts_of(launch)))
        values = {name: value for name, each in stated.items() if (value := try_evaluate(each.expr)) is not None}
        values |= solved(launch, own.call) | own.scalars
        homes = ({own.buffers[e].argument.allocation for e in group if e in own.buffers} for group in run.aliases)
        if not reproduces(launch, values, own.call) or not _passes(run, values) or any(len(each) > 1 for each in homes):
            return None
        if len(run.sites) == 1:  # the source shows only that they come from one buffer, and not whether they meet
            run = replace(run, aliases=())
        return self._make(replace(run, launch=launch, origin=run.origin if run.launch else Origin.SITE), values)

    def guessed(self, run: Run) -> Case:
        run = replace(run, launch=None, open_launch=None, origin=Origin.GUESS, passed={})
        launch = next(filter(None, map(self._formulas.launch, self._models(run))))
        return self._make(replace(run, launch=launch), self.seen[0].scalars)

    def _models(self, run: Run) -> Iterator[Launch | None]:
        """With equal sizes the numbers cannot tell rows from columns, so the kernel and the host code come first."""
        with suppress(NeedsInputError):
            yield self._symbolic(run, self.seen[0].scalars, {})[0].launch
        hosts = self.evidence.sighting(run).launch
        names = names_in(hosts.size) if hosts else set()
        if hosts and (not names or names & self.seen[0].scalars.keys()):  # the host's own variables tell nothing
            yield hosts
        yield None

    def _make(self, run: Run, values: Mapping[str, float]) -> Case:
        own = self.seen[0]
        case, unread = self._symbolic(run, values, {})
        if unread & own.buffers.keys():
            case, _ = self._symbolic(run, values, self._suspected_indices(unread))
        buffers = {name: self._with_fractions(name, each) for name, each in case.buffers.items()}
        extents = {name: int(try_evaluate(each.elements, case.scalars) or 0) for name, each in buffers.items()}
        # A bound that is made from the largest index may be far too high.
        limits = names_in(each.bounds[1] for each in buffers.values() if each.bounds) - own.scalars.keys()
        unread |= {e for e in own.buffers if names_in(buffers[e].elements) & limits and extents[e] > own.room(e)}
        counts = {name: self._count(name, None if name in unread else extents[name]) for name in own.memory}
        files = {name: each.file for name, each in own.buffers.items() if each.file and each.stored >= counts[name]}
        if any(buffers[name].bounds and name not in files for name in own.buffers):
            raise NeedsInputError(NOT_KEPT)
        recording = Recording(counts, files, own.aliases, frozenset(unread), own.nulls, self._formulas.offset)
        return replace(case, buffers=buffers, aliases=_merged([*run.aliases, *own.aliases]), recording=recording)

    def _suspected_indices(self, unread: set[str]) -> dict[str, BufferNote]:
        suspects, buffers = steering(self.evidence.unit, self.evidence.kernel), self.seen[0].buffers
        ranges = {e: self._range(e, unread) for e in buffers if e in suspects and buffers[e].has_integers}
        return {name: BufferNote(_NO_LINE, fill=Fill.INTS, bounds=each) for name, each in ranges.items() if each}

    def _symbolic(
        self, run: Run, values: Mapping[str, float], notes: Mapping[str, BufferNote]
    ) -> tuple[Case, set[str]]:
        """Also gives the buffers whose sizes the kernel's indices do not show."""
        own, evidence = self.seen[0], self.evidence
        sizes = _OnDemand(list(own.memory), self._formulas.elements)
        seen = Sighting(sizes=sizes, ranges=_OnDemand(list(own.buffers), self._range))
        witness = _Seen(evidence.unit, self._kernel, evidence.workspace, evidence.flags, seen)
        maker = CaseMaker(evidence.unit, self._kernel, self.kind, self.annotations, evidence=witness)
        bounds = (each for note in notes.values() for each in note.bounds or ())
        wanted = names_in([*parts_of(run.launch), *self._formulas.offset, *bounds])
        case = maker.make(self._workload(values, wanted, notes), run)
        if self._formulas.invented.keys() & case.scalars.keys() - wanted:  # these came up on the way
            case = maker.make(self._workload(values, set(case.scalars), notes), run)
        self.limits = maker.limits
        return case, set(sizes.given)

    def _workload(self, values: Mapping[str, float], wanted: set[str], notes: Mapping[str, BufferNote]) -> Workload:
        numbers = {**values, **{name: each for name, each in self._formulas.invented.items() if name in wanted}}
        given = {n: Given(Literal(v, of=DOUBLE if isinstance(v, float) else INT), _NO_LINE) for n, v in numbers.items()}
        return Workload(self._stated(names_in(each.expr for each in self.annotations.requires)) | given, notes)

    def _stated(self, names: set[str]) -> dict[str, Given]:
        """`@launch` and `@require` lines may use names that only `@workload` sets."""
        return {name: each for name, each in self.annotations.workloads[0].scalars.items() if name in names}

    def _range(self, name: str, among: Iterable[str] = ()) -> tuple[Expr, Expr] | None:
        spread = self.seen[0].buffers[name].spread(self.seen[0].room(name), self._limit)
        return self._formulas.range(name, spread, among) if spread else None

    @property
    def _limit(self) -> int:
        return max((each.argument.size for each in self.seen[0].memory.values()), default=0)

    def _with_fractions(self, name: str, buffer: Buffer) -> Buffer:
        """Positions that are not whole numbers stay within what was seen."""
        held = self.seen[0].buffers.get(name)
        spread = held.spread(self.seen[0].room(name), self._limit) if held and buffer.bounds else None
        if spread is None or spread.is_whole or buffer.bounds is None:
            return buffer
        high = buffer.bounds[1] - 1 if names_in(buffer.bounds[1]) else Literal(spread.most, of=DOUBLE)
        return replace(buffer, fill=Fill.UNIFORM, bounds=(Literal(min(spread.least, 1.0), of=DOUBLE), high))

    def _count(self, name: str, extent: int | None) -> int:
        held, room = self.seen[0].memory[name], self.seen[0].room(name)
        if extent is None:
            return min(room, held.stored or room)
        if extent <= room <= _ROOMY * extent and (held.stored >= room or not held.stored):
            return room
        return min(extent, held.elements) if held.argument.kind == "buffer" else room


def _passes(run: Run, values: Mapping[str, float]) -> bool:
    """Whether the site's own constants and relations hold. A real number may have been rounded on the way."""
    pairs = ((try_evaluate(each, values), values.get(name)) for name, each in run.passed.items())
    return all(ours == real for ours, real in pairs if isinstance(real, int) and ours is not None)


def _merged(groups: Sequence[tuple[str, ...]]) -> tuple[tuple[str, ...], ...]:
    merged: list[tuple[str, ...]] = []
    for group in groups:
        touching = [each for each in merged if set(each) & set(group)]
        joined = tuple(dict.fromkeys(name for each in (*touching, group) for name in each))
        merged = [*(each for each in merged if each not in touching), joined]
    return tuple(merged)
