"""Writes each phase as loops over the work-items, in vectors where it can."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.normalise.declarations import drop_unused
from modelblaster.engine.ir.build import Builder
from modelblaster.engine.ir.effects import is_pure
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Expr
from modelblaster.engine.ir.ranges import Range
from modelblaster.engine.ir.statements import Block, Body, Declare
from modelblaster.engine.ir.walk import map_bodies
from modelblaster.engine.rewrite.cpu.fast_path import FastPath
from modelblaster.engine.rewrite.cpu.groups.carrying import Carrier
from modelblaster.engine.rewrite.cpu.groups.indices import Indices
from modelblaster.engine.rewrite.cpu.groups.memory import without_local_atomics
from modelblaster.engine.rewrite.cpu.groups.phases import Phase
from modelblaster.engine.rewrite.cpu.limits import wide
from modelblaster.engine.rewrite.cpu.vectorise import vectorise


@dataclass
class Loops:
    path: FastPath
    indices: Indices
    carrier: Carrier
    lanes: Expr | None  # None for no vectors
    vectorised: int = field(default=0, init=False)  # how many phases

    def body(self, body: Body) -> Body:
        parts = (self._phase(each) if isinstance(each, Phase) else (map_bodies(each, self.body),) for each in body)
        return tuple(statement for part in parts for statement in part)

    def _phase(self, phase: Phase) -> Body:
        work = drop_unused((*self.indices.declares.values(), *self.carrier.round(phase.steps)))
        axes = zip(phase.axes, self.indices.uniformity.group.axes, strict=True)
        if not work or any(try_evaluate(stop <= own.start) for own, whole in axes for stop in (own.stop, whole.stop)):
            return ()
        across, *others = phase.axes
        body = self._row(across, work, phase.is_narrow)
        for axis in others:
            body = self._over(axis, body)
        whole = body[0] if len(body) == 1 and not isinstance(body[0], Declare) else Block(body)
        return (replace(whole, comments=(*phase.comments, *whole.comments), blank_before=True),)

    def _row(self, axis: Range, work: Body, is_narrow: bool) -> Body:
        lanes, count = self.path.library.lanes, try_evaluate(axis.extent)
        vectors = None
        if self.lanes is not None and not is_narrow and is_pure(work) and (count is None or count >= lanes):
            vectors = self._in_vectors(axis, work)
        plain = without_local_atomics(work, self.indices.uniformity.group.arrays)
        if vectors is None or self.lanes is None:
            return self._over(axis, plain)
        if count is not None and not count % lanes:
            return (replace(axis, step=self.lanes).loop(vectors),)
        code, name = self.path.code.scratch(), axis.name.id
        axis = self._settled(axis, code)
        rest = code.let(f"{name}_rest", axis.stop - axis.extent % self.lanes, axis.name.type)
        return (
            *code.body,
            replace(axis, stop=rest, step=self.lanes).loop(vectors),
            replace(axis, start=rest).loop(plain),
        )

    def _in_vectors(self, axis: Range, work: Body) -> Body | None:
        with suppress(DeclinedError), self.path.library.on_trial():
            vectors = vectorise(self.path.library, work, axis.name, self.path.taken)
            self.vectorised += 1
            return vectors
        return None

    def _over(self, axis: Range, work: Body) -> Body:
        if try_evaluate(axis.extent) == 1:
            return drop_unused((Declare(axis.name, axis.start), *work))
        code = self.path.code.scratch()
        axis = self._settled(axis, code)
        return *code.body, axis.loop(work)

    def _settled(self, axis: Range, code: Builder) -> Range:
        """With limits that are within the group and in order, so that they fit the axis's own type."""
        size = next(each.stop for each in self.indices.uniformity.group.axes if each.name == axis.name)
        start, stop, name = axis.start, axis.stop, axis.name
        if try_evaluate(start) is None:
            start = code.let(f"{name.id}_start", code.call("clamp", wide(start), wide(0), wide(size)), name.type)
        if try_evaluate(axis.extent) is None and stop != size:
            stop = code.let(f"{name.id}_end", code.call("clamp", wide(stop), wide(start), wide(size)), name.type)
        return replace(axis, start=start, stop=stop)
