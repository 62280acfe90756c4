"""The Reduce schedule: a team of threads shares each row, and merges its results after each pass."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.normalise.declarations import drop_unused
from modelblaster.engine.forms.reductions import Reduction
from modelblaster.engine.ir.build import Builder, number
from modelblaster.engine.ir.effects import root_of
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Binary, Expr, Select, Thread, as_expr
from modelblaster.engine.ir.launch import WARP
from modelblaster.engine.ir.logic import all_of
from modelblaster.engine.ir.ranges import Range
from modelblaster.engine.ir.statements import Assign, Barrier, Body, Continue, Declare, Evaluate, If, Return, Stmt
from modelblaster.engine.ir.types import BOOL, Space
from modelblaster.engine.ir.walk import map_bodies, names_in
from modelblaster.engine.rewrite.gpu.cluster import PREAMBLE, Cluster
from modelblaster.engine.rewrite.gpu.grid import Grid, Tiled, declare, return_unless
from modelblaster.engine.rewrite.gpu.merge import Team, merge
from modelblaster.engine.rewrite.gpu.passes import PassWriter, Traffic
from modelblaster.engine.rewrite.gpu.sweeps import Rows, Sweep
from modelblaster.engine.rewrite.technique import Rewrite


@dataclass(frozen=True)
class RowShape:
    threads: int  # to a row, in each block
    rows: int  # to a block
    blocks: int = 1  # to a row
    interleaved: bool = False  # neighbouring threads take neighbouring rows, which are then columns in memory
    subgroups: bool = False  # OpenCL, with one row to a block


def share_rows(rows: Rows, shape: RowShape, traffic: Traffic, note: str) -> Rewrite:
    if shape.threads * shape.rows > rows.layout.context.device.max_block:
        raise DeclinedError(f"a block of {shape.threads * shape.rows} threads is too large for this device")
    if traffic.rounds > 1 and (shape.rows > 1 or shape.blocks > 1 or shape.threads < WARP):
        raise DeclinedError("only a whole block can take rows in turn")
    return _RowWriter(rows, shape, traffic).rewrite(note)


class _RowWriter:
    def __init__(self, rows: Rows, shape: RowShape, traffic: Traffic) -> None:
        self._rows, context = rows, rows.layout.context
        self._code = code = Builder.for_unit(context.subject.unit, rows.nest.names)
        kernel, words = context.subject.kernel.name, ("PARTS", "COLUMNS") if shape.interleaved else ("THREADS", "ROWS")
        size = code.launch_constant(kernel, words[0], shape.threads)
        teams = code.launch_constant(kernel, words[1], shape.rows) if shape.rows > 1 else None
        self._cluster = cluster = Cluster.declared(code, context, shape.blocks) if shape.blocks > 1 else None
        self._passes = PassWriter(code, rows, size * cluster.size if cluster else size, traffic)
        first, *outer = rows.layout.axes
        self._rounds = code.launch_constant(kernel, "ROUNDS", traffic.rounds) if self._passes.totals else None
        self._tiles = [Tiled(first, teams or self._rounds or as_expr(1)), *map(Tiled, outer)]
        self._grid = Grid(context.subject, rows.nest, self._tiles, cluster.launched if cluster else as_expr(1))
        block = [size] if teams is None else [teams, size] if shape.interleaved else [size, teams]
        self._launch = self._grid.launch(*block)
        code.add(*rows.nest.uniform)
        along = int(shape.interleaved and teams is not None)
        team = teams and code.let("team", code.thread(Thread.LOCAL, 1 - along))
        lane = code.let("lane", code.thread(Thread.LOCAL, along))
        self._worker = code.let("worker", cluster.rank * size + lane) if cluster else lane
        self._team = Team(lane, size, team, teams, shape.interleaved, self._reads_what_it_writes(), shape.subgroups)
        self._live = self._place()
        if self._live and rows.exits:
            raise DeclinedError("some rows leave early, so they cannot share a block's barriers")
        first_worker = Binary("==", self._worker, as_expr(0))
        self._leader = all_of([self._live, first_worker]) or first_worker

    def _reads_what_it_writes(self) -> bool:
        plain = [each for each in self._rows.nest.accesses if not each.loops]
        written = {each.buffer for each in plain if each.changes}
        return any(each.buffer in written for each in plain if not each.changes)

    def _place(self) -> Expr | None:
        """Names the row. Gives the test for a real one, if threads past the last must stay for the barriers."""
        code, team = self._code, self._team
        corners = self._grid.corners(code)
        first, *outer = self._tiles
        for tile in outer:
            declare(code, tile.axis.name, corners[tile.axis.name.id])
        bounds = self._grid.has_work({tile: tile.axis.name for tile in outer})
        axis, corner = first.axis, corners[first.axis.name.id]
        if self._rounds:
            self._first_row = code.let(f"{axis.name.id}0", corner, first.index_type)
            return_unless(code, [*bounds, *self._grid.has_work({first: self._first_row})])
            return None
        merges = any(sweep.reductions for sweep in self._rows.sweeps)
        if team.team is None or not (merges and (self._cluster or team.needs_barriers(code.language))):
            declare(code, axis.name, corner + (team.team or 0))
            own_bounds = self._grid.has_work({first: axis.name}) if team.team is None else first.holds(axis.name)
            return_unless(code, [*bounds, *own_bounds])
            return None
        corner = code.let(f"{axis.name.id}0", corner, first.index_type)
        return_unless(code, [*bounds, *self._grid.has_work({first: corner})])
        code.comment("Threads past the end have nothing to do, but must reach every barrier.", blank=False)
        live = code.let("live", corner + team.team < axis.stop, BOOL)
        declare(code, axis.name, Select(live, corner + team.team, corner))
        return live

    def rewrite(self, note: str) -> Rewrite:
        code, cluster = self._code, self._cluster
        self._passes.begin(self._worker, self._live)
        if self._rounds:
            with self._passes.gathering():
                self._rows_in_turn(self._rounds)
        else:
            self._row(Return())
        gathered = (text for each in self._passes.totals for text in each.updates.assumptions)
        return Rewrite(
            note,
            drop_unused(code.body),
            patches=(cluster.attribute,) if cluster else (),
            launch=self._launch,
            bound_block=True,
            constants=code.constants,
            preamble=(*self._passes.preamble, *([PREAMBLE] if cluster else [])),
            assumptions=tuple(dict.fromkeys((*self._rows.assumptions, *gathered))),
        )

    def _row(self, leave: Stmt) -> None:
        code, steps = self._code, self._rows.steps
        last = max(at for at, step in enumerate(steps) if isinstance(step, Sweep))
        for at, step in enumerate(steps[: last + 1]):
            for leaving in (each for place, each in self._rows.exits if place == at):
                code.add(replace(leaving, then=(*_stores_by(self._leader, leaving.then), leave)))
            if isinstance(step, Sweep):
                self._sweep(step, steps[:at])
            else:
                code.add(*_stores_by(self._leader, (step,)))
        if tail := [step for step in steps[last + 1 :] if isinstance(step, Stmt)]:
            with code.when(self._leader):
                code.add(*tail)

    def _rows_in_turn(self, rounds: Expr) -> None:
        code, axis, first = self._code, self._tiles[0].axis, self._first_row
        end = code.let(f"{axis.name.id}_end", Select(axis.stop - first < rounds, axis.stop, first + rounds), first.type)

        def loop(body: Body) -> Stmt:
            shared = [each for each in body if isinstance(each, Declare) and each.name.type.space is Space.LOCAL]
            code.add(*shared)  # OpenCL allows them only in the outermost block
            wait = (Barrier(trailing="// the last row's partial results have been read"),) if shared else ()
            return Range(axis.name, first, end).loop((*wait, *(each for each in body if each not in shared)))

        with code.nested(loop):
            self._row(Continue())

    def _sweep(self, sweep: Sweep, before: tuple[Stmt | Sweep, ...]) -> None:
        code = self._code
        for reduction in sweep.reductions:
            if reduction.identity is not None and not _starts_from_identity(reduction, before):
                with code.when(Binary("!=", self._worker, as_expr(0))):
                    code.assign(reduction.variable, reduction.identity)
        self._passes.write(sweep)
        if sweep.rescale is None:
            self._merge(sweep.reductions)
        else:
            top, total = sweep.reductions
            own = code.let(f"own_{top.variable.id}", top.variable)
            self._merge([top])
            factor = replace(sweep.rescale, args=(own - top.variable,))
            code.assign(total.variable, Select(Binary("==", own, top.variable), number(1, own.type), factor), "*")
            self._merge([total])
        if sweep.reductions:
            code.blank()

    def _merge(self, reductions: Sequence[Reduction]) -> None:
        merge(self._code, self._team, reductions)
        if self._cluster and reductions:
            self._cluster.merge(self._code, self._team, reductions)


def _starts_from_identity(reduction: Reduction, before: tuple[Stmt | Sweep, ...]) -> bool:
    for step in reversed(before):
        if reduction.variable.id in names_in(step.loop if isinstance(step, Sweep) else step):
            first = step.value if isinstance(step, Declare) and step.name == reduction.variable else None
            return first is not None and try_evaluate(first) == try_evaluate(reduction.identity or first)
    return False


def _stores_by(leader: Expr, body: Body) -> Body:
    """Every thread of a team runs the statements between passes, but one alone changes memory."""

    def guarded(statement: Stmt) -> Stmt:
        root = root_of(statement.target) if isinstance(statement, Assign) else None
        stores = isinstance(statement, Assign) and root is not None and root.type.depth and root != statement.target
        if stores or isinstance(statement, Evaluate):
            bare = replace(statement, comments=(), blank_before=False)
            return If(leader, (bare,), comments=statement.comments, blank_before=statement.blank_before)
        return map_bodies(statement, lambda part: _stores_by(leader, part))

    return tuple(map(guarded, body))
