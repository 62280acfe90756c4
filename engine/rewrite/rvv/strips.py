"""One scalar loop as a strip-mined vector loop, with what goes before and after it."""

from dataclasses import dataclass, replace
from functools import cached_property

from modelblaster.engine.forms.normalise.declarations import drop_unused
from modelblaster.engine.forms.reductions import Reduction
from modelblaster.engine.ir.access import scope_for
from modelblaster.engine.ir.effects import assigned, declared
from modelblaster.engine.ir.expressions import Binary, Cast, Expr, Select, as_expr
from modelblaster.engine.ir.logic import all_of
from modelblaster.engine.ir.ranges import Range
from modelblaster.engine.ir.scope import Scope
from modelblaster.engine.ir.statements import Assign, Body, Declare, For
from modelblaster.engine.ir.types import SIZE, common_type
from modelblaster.engine.ir.walk import find, names_in
from modelblaster.engine.rewrite.rvv import padding, straighten
from modelblaster.engine.rewrite.rvv.carries import reductions_beside, with_carries
from modelblaster.engine.rewrite.rvv.code import Op, Temp, widest
from modelblaster.engine.rewrite.rvv.dependence import Freedom
from modelblaster.engine.rewrite.rvv.extremes import with_extremes
from modelblaster.engine.rewrite.rvv.folds import Fold
from modelblaster.engine.rewrite.rvv.jam import STORED, jammed
from modelblaster.engine.rewrite.rvv.lanes import Lanes, Rounding
from modelblaster.engine.rewrite.rvv.memory import Place, Places
from modelblaster.engine.rewrite.rvv.pointers import with_pointers
from modelblaster.engine.rewrite.rvv.searches import Stop
from modelblaster.engine.rewrite.rvv.statements import Statements

NAN_CLAMPED = "a NaN may be dropped where values are compared to choose one"


@dataclass(frozen=True)
class Task:
    loop: For
    span: Range
    scope: Scope
    freedom: Freedom
    rounding: Rounding
    taken: frozenset[str]
    is_current: bool  # the intrinsics are those of version 1.0, with tuples and rounding modes
    separate: frozenset[str]  # the buffers that no other argument overlaps
    continues: bool = False  # the counter is declared already, and has its first value
    maxima: frozenset[tuple[Place | None, Expr]] = frozenset()

    @cached_property
    def body(self) -> Body:
        return with_carries(self.loop.body, self.span.name, self.separate)

    @cached_property
    def reductions(self) -> tuple[Reduction, ...]:
        return reductions_beside(self.body, self.span.name)

    @property
    def searches(self) -> bool:
        return any(isinstance(each, Stop) for each in self.loop.body)

    @property
    def is_ordered(self) -> bool:
        """Whether a vector must be done with before the next is begun."""
        return self.freedom.in_order or self.body != self.loop.body


@dataclass(frozen=True)
class Strips:
    task: Task
    vl: Temp
    vlmax: Temp
    before: Body
    strip: Body  # for `vl` iterations
    full: Body  # for `copies` whole vectors
    copies: int  # none if `strip` does everything
    after: Body
    assumptions: tuple[str, ...]

    @cached_property
    def widths(self) -> list[int]:
        """The bits in the widest element of each operation."""
        return [width for op in find((*self.before, *self.strip, *self.after), Op) if (width := widest(op.name))]

    @cached_property
    def _element(self) -> str:
        """The width to set the length for. Any gives the same; the commonest saves changing it."""
        return f"{{e{max(set(self.widths), key=lambda each: (self.widths.count(each), each))}}}"

    @cached_property
    def opening(self) -> Body:
        if not self.before and not self.copies:
            return ()
        return Declare(self.vlmax, Op(f"vsetvlmax_{self._element}", (), of=SIZE)), *self.before

    @cached_property
    def loops(self) -> Body:
        span = self.task.span
        wanted: Expr = span.stop - span.name
        if guard := all_of(self.task.freedom.guards):
            wanted = Select(guard, wanted, as_expr(1))
        remark = ("// One at a time where the elements overlap.",) if guard else ()
        head = Assign(self.vl, Op(f"vsetvl_{self._element}", (wanted,), of=SIZE), comments=remark)
        start, vl = () if self.task.continues else (Declare(span.name, span.start),), Declare(self.vl)
        strips = For(
            (*start, vl), Binary("<", span.name, span.stop), (Assign(span.name, self.vl, "+"),), (head, *self.strip)
        )
        if not self.copies:
            return (strips,)
        step = self.copies * self.vlmax
        whole = For((), has_room(span, step), (Assign(span.name, step, "+"),), self.full)
        return *start, whole, replace(strips, init=(vl,), comments=("// The rest.",))


def has_room(span: Range, step: Expr) -> Expr:
    """Whether `step` more iterations are left, in a form that cannot overflow."""
    of = common_type(span.name.type, span.stop.type)
    if not of.is_unsigned or (of.bytes < 8 and span.start == as_expr(0)):
        return span.stop - span.name >= step
    return (span.name if of.bytes == 8 else Cast(span.name, of=SIZE)) + step <= span.stop


def strip_mined(task: Task, copies: int) -> Strips:
    """Raises `DeclinedError` if something in the loop has no vector form."""
    counter, body = task.span.name, task.body
    length = SIZE if task.searches else counter.type.value
    vl = Temp.new("vl", length, changes=True)
    vlmax = Temp.new("vlmax", replace(SIZE if length.is_unsigned else length, const=True), changes=True)
    folds = [Fold(each, vlmax) for each in task.reductions]
    strip, assumptions = _translated(task, body, vl, folds)
    if copies > 1:
        body = jammed(body, counter, [n * vlmax for n in range(copies)], set(task.taken), lambda _: True)
    full = _translated(task, body, vlmax, folds)[0] if copies else ()
    ending = Lanes(counter, vlmax, set(), Scope(), task.rounding)
    for fold in folds:
        fold.finish(ending)
    before = tuple(Declare(name, first) for fold in folds for name, first in fold.starting())
    after = tuple(ending.code.statements)
    return Strips(task, vl, vlmax, before, strip, full, copies, after, (*task.freedom.assumptions, *assumptions))


def _translated(task: Task, body: Body, vl: Temp, folds: list[Fold]) -> tuple[Body, list[str]]:
    """Also gives what it assumes."""
    counter = task.span.name
    by_name = {name.id: fold for fold in folds for name in (fold.reduction.variable, *fold.reduction.payload)}
    varying = straighten.varying_names(body, counter) | by_name.keys()
    if task.rounding.free:
        body = straighten.in_float(body, varying)
    chosen = straighten.single_assignments(straighten.with_selects(body, varying, declared(body)), varying)
    body = with_extremes(chosen, varying, by_name.keys())
    lanes = Lanes(counter, vl, varying, scope_for(body, replace(task.scope, changing=frozenset())), task.rounding)
    lanes.separate, lanes.has_modes, lanes.runs_ahead = task.separate, task.is_current, task.searches
    lanes.places = Places(task.is_current, task.freedom.in_order or bool(task.freedom.guards))
    lanes.maxima = frozenset(each for each in task.maxima if not names_in(each[1]) & assigned(body))
    body = with_pointers(lanes, body, set(task.taken) | names_in(body))
    body = straighten.forwarded(body, varying, {name for name in varying if STORED in name} | _indices(lanes, body))
    body = with_extremes(body, varying, by_name.keys())  # a mask that had a name shows its test only now
    lanes.assumptions += [NAN_CLAMPED] * (_float_choices(body) < _float_choices(chosen))
    Statements(lanes, by_name, assigned(body)).write(body)
    return padding.hoisted(drop_unused(tuple(lanes.code.statements))), lanes.assumptions


def _float_choices(body: Body) -> int:
    return sum(each.type.is_float for each in find(body, Select))


def _indices(lanes: Lanes, body: Body) -> set[str]:
    """The integers that move evenly with the counter, and so stay scalars."""
    counters = declared(each for loop in find(body, For) for each in loop.init)
    probe = replace(lanes, scope=replace(lanes.scope, changing=lanes.scope.changing - counters))
    for declare in find(body, Declare):
        probe.declare(declare)
    return {name for name, value in probe.scope.values.items() if lanes.varies(value)}
