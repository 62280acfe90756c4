"""Writes a function under a plan."""

from collections import defaultdict
from dataclasses import dataclass, fields, replace
from functools import partial

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.expressions import Binary, Call, as_expr
from modelblaster.engine.ir.logic import all_of
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import counted
from modelblaster.engine.ir.statements import Assign, Body, Declare, For, Stmt
from modelblaster.engine.ir.walk import find, map_bodies
from modelblaster.engine.rewrite.rvv import cost
from modelblaster.engine.rewrite.rvv.as_built import Constants, guarded
from modelblaster.engine.rewrite.rvv.code import Grouping, MathsOp, Merge, Op, Temp
from modelblaster.engine.rewrite.rvv.jam import jammed
from modelblaster.engine.rewrite.rvv.plans import Loops, Plan
from modelblaster.engine.rewrite.rvv.sites import Numbered, Surroundings
from modelblaster.engine.rewrite.rvv.spelling import Unspelled, finished
from modelblaster.engine.rewrite.rvv.strips import Strips, Task, has_room
from modelblaster.engine.rewrite.technique import Params, Rewrite

_WORTH_A_HELPER = 0.015  # of the function's cycles
_LONGEST_EDGE = 24  # statements
_WORTH_EDGES = 1.2  # times the cycles with masks, by the cost model
_MOST_UNROLLED = 28  # operations in a round


@dataclass(frozen=True)
class Setting:
    lmul: int = 0  # the most for any loop, of its widest type; 0 to go by the cost model
    unroll: int = 0  # whole vectors a round, before a loop for the rest; 0 for that loop alone
    rows: int = 1
    depth: int = 0  # steps a round, for a loop inside the vector loop
    split: int = 1  # whether edges may get scalar loops of their own, in place of masks
    exact: int = 0  # whether to round as the author's code does

    @staticmethod
    def of(params: Params) -> "Setting":
        return Setting(**{each.name: params[each.name] for each in fields(Setting) if each.name in params})


@dataclass(frozen=True)
class Choice:
    strips: Strips
    grouping: Grouping

    @property
    def lmul(self) -> int:
        return max(max(self.strips.widths) // self.grouping.ratio, 1)


class Writer:
    def __init__(self, loops: Loops, plan: Plan, setting: Setting) -> None:
        self.loops, self.plan, self.setting = loops, plan, setting
        self.cycles = 0.0  # by the cost model
        self.most_rows = 0.0  # that the workload could put in a block
        self.has_edges = False
        self.choices: list[Choice] = []
        self._assumptions = list(loops.reading.assumptions)
        self._body = self._write(self._opened(loops.body), loops.top)

    @property
    def shape(self) -> tuple[object, ...]:
        """Two settings with the same shape write the same code."""
        return tuple((id(each.strips), each.grouping) for each in self.choices)

    @property
    def operations(self) -> int:
        return max(sum(not cost.is_free(op) for op in find(each.strips.strip, Op)) for each in self.choices)

    @property
    def has_inner_loops(self) -> bool:
        return any(any(find(each.strips.strip, For)) for each in self.choices)

    @property
    def shares_loads(self) -> bool:
        """Whether a block loads less than its rows would one by one."""
        loads: dict[int, list[int]] = defaultdict(list)
        for each in self.choices:
            count = sum(op.name.startswith("vl") for op in find(cost.usual(each.strips.strip), Op))
            loads[getattr(each.strips.task.loop, "number", 0)].append(count)
        return any(len(each) > 1 and each[0] < each[1] * self.setting.rows for each in loads.values())

    @property
    def rounds_freely(self) -> bool:
        """Whether `exact` could write anything else."""
        return any(each.type.is_float for choice in self.choices for each in find(choice.strips.task.loop, Binary))

    @property
    def description(self) -> str:
        counters = list(dict.fromkeys(f"`{each.strips.task.span.name.id}`" for each in self.choices))
        lmuls = " and ".join(map(str, sorted({each.lmul for each in self.choices})))
        which = f"loop{'s' * (len(self.plan.lanes) > 1)} over {' and '.join(counters)}"
        text = f"the {which} in vectors of any length at LMUL {lmuls}"
        if copies := max(each.strips.copies for each in self.choices):
            text += f", {copies} a round" if copies > 1 else ", with the length set once"
        return text + ", merging reductions once after the loop" * any(each.strips.after for each in self.choices)

    def rewrite(self, note: str) -> Rewrite:
        body, preamble = self._finished()
        rewrite = Rewrite(note, body, preamble=preamble, assumptions=tuple(dict.fromkeys(self._assumptions)))
        return guarded(self.loops.subject, rewrite, self._body_not_knowing)

    def _finished(self) -> tuple[Body, tuple[str, ...]]:
        return finished(self._body, self.loops.subject, self.loops.naming)

    def _body_not_knowing(self, constants: Constants) -> Body | None:
        loops = self.loops.not_knowing(constants)
        if loops is None or loops.sites.keys() != self.loops.sites.keys() or not self.plan.lanes <= loops.tasks.keys():
            return None
        if any(loops.row_freedom(each) is None for each in self.plan.rows):
            return None
        try:
            other = Writer(loops, self.plan, self.setting)
            return other._finished()[0] if set(other._assumptions) <= set(self._assumptions) else None
        except DeclinedError:
            return None

    def _opened(self, body: Body) -> Body:
        chosen = self.plan.lanes
        return tuple(
            self.loops.tasks[each.number].loop
            if isinstance(each, Numbered) and each.number in chosen
            else map_bodies(each, self._opened)
            for each in body
        )

    def _write(self, body: Body, around: Surroundings) -> Body:
        done: list[Stmt] = []
        for statement in body:
            number = statement.number if isinstance(statement, Numbered) else 0
            if isinstance(statement, Numbered) and number in self.plan.lanes:
                own = self._in_lanes(statement, around)
            elif isinstance(statement, Numbered) and number in self.plan.rows:
                own = self._in_blocks(statement, around)
            else:
                inside = around.inside(statement)
                self.cycles += inside.runs * (1 + cost.scalar_cycles(map_bodies(statement, lambda _: ())))
                own = (map_bodies(statement, partial(self._write, around=inside)),)
            if any(self.loops.homes[each] == number for each in self.plan.lanes):
                last = self.choices[-1]
                saved = sum(cost.saved_by_halving(each, last.grouping) for each in find(last.strips.after, Merge))
                halves = saved * around.runs > _WORTH_A_HELPER * self.loops.least_cycles
                ending = Unspelled(last.strips.after, last.grouping, halves)
                own = (Unspelled(last.strips.opening, last.grouping), *own, ending)
            done += _introduced(own, statement) if number else own
            around = around.past(statement)
        return tuple(done)

    def _in_blocks(self, loop: Numbered, around: Surroundings) -> Body:
        span, freedom, rows = counted(loop), self.loops.row_freedom(loop.number), self.setting.rows
        assert span is not None and freedom is not None
        self._assumptions += freedom.assumptions
        blocks, rest = divmod(cost.trips(loop, around.sizes), rows)
        self.most_rows = max(self.most_rows, blocks * rows + rest)
        inside = around.inside(loop)
        together = jammed(loop.body, span.name, range(rows), set(self.loops.taken), self.plan.has_lanes)
        scope = Surroundings.of(together, {}).scope
        jam = replace(
            inside,
            scope=replace(inside.scope, changing=inside.scope.changing | scope.changing),
            runs=around.runs * blocks,
        )
        condition = all_of([has_room(span, as_expr(rows)), *freedom.guards])
        assert condition is not None
        remark = f"// {rows} values of {span.name.id} at a time, which share what they load."
        return (
            Declare(span.name, span.start),
            For(
                (), condition, (Assign(span.name, as_expr(rows), "+"),), self._write(together, jam), comments=(remark,)
            ),
            For((), loop.condition, loop.step, self._write(loop.body, replace(inside, runs=around.runs * rest))),
        )

    def _in_lanes(self, loop: Numbered, around: Surroundings) -> Body:
        task = self.loops.tasks[loop.number]
        rounding = replace(task.rounding, free=False, refines=False) if self.setting.exact else task.rounding
        task, span = replace(task, loop=loop, scope=around.scope, rounding=rounding), task.span
        if task.searches:
            own = self.loops.sites[loop.number].loop
            skipping = self._vectorised(replace(task, continues=True), loop.number, around)
            remark = "// Only the iteration that leaves the loop remains, if there is one."
            return *own.init, skipping, For((), own.condition, own.step, own.body, comments=(remark,))
        inside = around.inside(loop)
        interior = self.loops.interior(task, inside.sizes) if self.setting.split else None
        # The edges keep the author's short loops, unless they are for several rows.
        edge = self.loops.sites[loop.number].loop.body if loop == self.loops.tasks[loop.number].loop else loop.body
        if interior is None or len(list(find(edge, Stmt))) > _LONGEST_EDGE:
            return (self._vectorised(task, loop.number, around),)
        inner = replace(loop, condition=span.name < interior.stop, body=interior.body)
        edges = cost.nest_cycles(loop.body, inside.sizes) * interior.edges
        masked, plain = (self._least(each, loop.number, around) for each in (task, replace(task, loop=inner)))
        if edges + plain > _WORTH_EDGES * masked:
            return (self._vectorised(task, loop.number, around),)
        self.has_edges = True
        self.cycles += edges * around.runs
        head: list[Stmt] = [Declare(span.name, span.start)]
        stop = interior.stop
        if isinstance(stop, Call):
            stop = Temp.new(f"{span.name.id}_stop", span.name.type.value, changes=True)
            head.append(Declare(stop, interior.stop))
        if interior.before is not None:
            head.append(For((), Binary("&&", loop.condition, interior.before), loop.step, edge))
        task = replace(task, loop=inner, span=replace(span, stop=stop), continues=True)
        middle = self._vectorised(task, loop.number, around)
        remark = "// Away from the edges, nothing needs testing."
        middle = replace(middle, code=(replace(middle.code[0], comments=(remark,)), *middle.code[1:]))
        rest = () if Poly.of(interior.stop) == Poly.of(span.stop) else (For((), loop.condition, loop.step, edge),)
        return *head, middle, *rest

    def _least(self, task: Task, number: int, around: Surroundings) -> float:
        return min(self.loops.cycles(number, self.loops.strips(task, 0), around.sizes).values())

    def _vectorised(self, task: Task, number: int, around: Surroundings) -> Unspelled:
        setting, trips = self.setting, cost.trips(task.loop, around.sizes)
        strips = self.loops.strips(task, 0)
        cycles = self.loops.cycles(number, strips, around.sizes)
        options = [Choice(strips, each) for each in cycles]
        choice = likeliest = min(options, key=lambda each: cycles[each.grouping])
        if setting.lmul:
            useful = (each for each in options if self.loops.vlen / each.grouping.ratio < 2 * trips)
            choice = next((each for each in useful if each.lmul <= setting.lmul), options[-1])
        choice = self._unrolled(choice, trips) if around.runs else choice
        if setting.unroll and setting.rows == 1 and not choice.strips.copies:
            choice = likeliest  # shorter vectors were only to make room for the copies
        self.cycles += around.runs * cycles[choice.grouping]
        self._assumptions += choice.strips.assumptions
        self.choices.append(choice)
        loops = _deepened(choice.strips.loops, setting.depth if around.runs else 0)
        return Unspelled(loops, choice.grouping)

    def _unrolled(self, choice: Choice, trips: float) -> Choice:
        """Only a light loop gains, and only one that runs several rounds."""
        task, copies = choice.strips.task, self.setting.unroll
        ops = [each for each in find(choice.strips.strip, Op) if not cost.is_free(each)]
        light = len(ops) * copies <= _MOST_UNROLLED and not any(isinstance(each, MathsOp) for each in ops)
        rounds = trips * choice.grouping.ratio / self.loops.vlen / max(copies, 1)
        if (
            not copies
            or task.searches
            or not light
            or rounds < 2
            or task.freedom.guards
            or (task.is_ordered and copies > 1)
        ):
            return choice
        strips = self.loops.strips(task, copies)
        return Choice(strips, choice.grouping) if choice.grouping in self.loops.groupings(strips) else choice


def _introduced(body: Body, loop: Stmt) -> Body:
    """A loop's comments go above all that it has become."""
    first, *rest = (each for each in body if not isinstance(each, Unspelled) or each.code)
    if isinstance(first, Numbered):
        return first, *rest
    remarks = (*loop.comments, *filter(None, [loop.trailing]))
    rest = [
        replace(each, comments=(), trailing=None, blank_before=False) if isinstance(each, Numbered) else each
        for each in rest
    ]
    if isinstance(first, Unspelled):
        return replace(first, code=_introduced(first.code, loop)), *rest
    return replace(first, comments=remarks + first.comments, blank_before=loop.blank_before), *rest


def _deepened(loops: Body, depth: int) -> Body:
    """Has the compiler unroll the innermost of the author's loops, so that steps share their addresses."""

    def visit(statement: Stmt) -> Stmt:
        if isinstance(statement, Numbered) and not any(find(statement.body, For)):
            return replace(statement, pragma=f"GCC unroll {depth}")
        return map_bodies(statement, lambda body: tuple(map(visit, body)))

    return tuple(map(visit, loops)) if depth > 1 else loops
