"""Which loops of a function run in lanes, and which are taken several rows at a time."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.identity import Keyed
from modelblaster.engine.ir.effects import assigned, declared, is_pure
from modelblaster.engine.ir.ranges import Range
from modelblaster.engine.ir.statements import Body, Declare, For, Return, Stmt
from modelblaster.engine.ir.types import Scalar
from modelblaster.engine.ir.walk import find, map_bodies, names_in
from modelblaster.engine.rewrite.rvv import cost
from modelblaster.engine.rewrite.rvv.as_built import Constants, with_unknown
from modelblaster.engine.rewrite.rvv.code import Grouping
from modelblaster.engine.rewrite.rvv.dependence import Freedom
from modelblaster.engine.rewrite.rvv.interior import Interior, interior_of
from modelblaster.engine.rewrite.rvv.jam import jammed
from modelblaster.engine.rewrite.rvv.lanes import Rounding
from modelblaster.engine.rewrite.rvv.maxima import row_maxima
from modelblaster.engine.rewrite.rvv.opening import opened, tables_in
from modelblaster.engine.rewrite.rvv.reading import read
from modelblaster.engine.rewrite.rvv.searches import as_search
from modelblaster.engine.rewrite.rvv.sites import Numbered, Site, Surroundings, numbered, side_by_side, sites_in
from modelblaster.engine.rewrite.rvv.straighten import makes_whole
from modelblaster.engine.rewrite.rvv.strips import Strips, Task, strip_mined
from modelblaster.engine.rewrite.technique import Context
from modelblaster.engine.vector.naming import Naming
from modelblaster.targets.language import Language

_LEVELS = 3  # how far out from a vector loop its rows are looked for


@dataclass(frozen=True)
class Plan:
    """Loops, by number."""

    lanes: frozenset[int]
    rows: frozenset[int] = frozenset()

    def has_lanes(self, statement: Stmt | None) -> bool:
        return isinstance(statement, Numbered) and statement.number in self.lanes


class Loops:
    """What is known of one function's loops. Every setting of every schedule starts from it."""

    def __init__(self, context: Context) -> None:
        subject = context.subject
        self._context, self.subject, self.vlen = context, subject, 8 * context.device.vector_bytes
        self.reading = read(subject)
        self.naming = Naming.of(subject.unit, subject.kernel)
        self.taken = set(self.reading.taken)
        self.body = numbered(self.reading.body)
        self._tables = tables_in(self.body)
        steps = makes_whole(each for loop in find(self.body, For) for each in loop.body)
        doubles = Scalar.F64 in (subject.kernel.returns.scalar, *(each.type.scalar for each in subject.kernel.params))
        self.rounding = Rounding(not steps, not self.reading.is_lifted, doubles)
        self.top = Surroundings.of(self.body, subject.cases[0].scalars)
        self.sites = {site.loop.number: site for site in sites_in(self.body, self.top)}
        self.tasks: dict[int, Task] = {}  # for the loops that can run in lanes
        self.homes: dict[int, int] = {}  # for each of those, the loop round which its accumulators are kept
        self._groupings: dict[int, list[Grouping]] = {}
        self._cycles: dict[int, float] = {}
        self._strips: dict[tuple[For, Range, Rounding, bool, int], Strips] = {}
        self._interiors: dict[For, Interior | None] = {}
        self._rows: dict[int, Freedom | None] = {}
        self._unknown: dict[frozenset[str], Loops | None] = {}
        reasons = []
        for number, site in self.sites.items():
            try:
                self._try(number, site)
            except DeclinedError as reason:
                reasons.append((site.around.inside(site.loop).runs, str(reason)))
        if not self.tasks:
            raise DeclinedError(self.reading.obstacle or (max(reasons)[1] if reasons else "it has no loop"))

    def _try(self, number: int, site: Site) -> None:
        loop = opened(as_search(site.loop) or site.loop, self._tables)
        span, freedom = side_by_side(loop, site.around, self.reading)
        maxima = frozenset() if any(find(loop.body, For)) else row_maxima(span, site.earlier, site.around.scope)
        task = Task(
            loop,
            span,
            site.around.scope,
            freedom,
            self.rounding,
            frozenset(self.taken),
            self.naming.has_tuples,
            self.reading.separate,
            maxima=maxima,
        )
        strips = self.strips(task, 0)
        if not strips.widths:
            raise DeclinedError(f"the loop over `{span.name.id}` computes nothing that vectors could")
        self.homes[number] = self._home(site, strips)
        self._cycles[number] = min(self.cycles(number, strips, site.around.sizes).values())
        self.tasks[number] = task

    def _home(self, site: Site, strips: Strips) -> int:
        """A sum over rows and columns is merged once, not after each row."""
        home, found = site.loop, strips.task.reductions
        gathered = {each.variable.id for each in found}
        for outer in (
            (self.sites[each].loop for each in site.outer) if strips.before and not strips.task.is_ordered else ()
        ):
            (rest,) = _without((outer,), home.number)
            if any(each.payload for each in found) or names_in(rest) & gathered or not is_pure(rest):
                break
            if any(find(rest, Return)) or len(list(find(rest, For))) > 1:
                break
            home = outer
        return home.number

    def not_knowing(self, constants: Constants) -> "Loops | None":
        """The same loops, were those constants variables. None if none of them could then run in lanes."""
        if (key := frozenset(constants)) not in self._unknown:
            try:
                self._unknown[key] = Loops(replace(self._context, subject=with_unknown(self.subject, constants)))
            except DeclinedError:
                self._unknown[key] = None
        return self._unknown[key]

    def interior(self, task: Task, sizes: cost.Sizes) -> Interior | None:
        if task.loop not in self._interiors:
            # The edges would run after the lanes, and so would win ties that they should lose.
            places = any(each.payload for each in task.reductions)
            self._interiors[task.loop] = None if places else interior_of(task.loop, task.span, sizes)
        return self._interiors[task.loop]

    def groupings(self, strips: Strips) -> list[Grouping]:
        if id(strips) not in self._groupings:
            self._groupings[id(strips)] = cost.groupings(strips)
        return self._groupings[id(strips)]

    def cycles(self, number: int, strips: Strips, sizes: cost.Sizes) -> dict[Grouping, float]:
        """For one run of a vector loop under each grouping that suits it, the longest vectors first."""
        merges = self.sites[self.homes[number]].around.runs / (self.sites[number].around.runs or 1)
        return {each: cost.strips_cycles(strips, sizes, each, self.vlen, merges) for each in self.groupings(strips)}

    def strips(self, task: Task, copies: int) -> Strips:
        key = (task.loop, task.span, task.rounding, task.continues, copies)
        if key not in self._strips:
            self._strips[key] = strip_mined(task, copies)
        return self._strips[key]

    @cached_property
    def plans(self) -> list[Plan]:
        """The likeliest first: the cheapest, and the cheapest with each other loop in lanes."""
        found = {
            Plan(lanes): cycles for cycles, lanes in (self._best(self.body, self.top, each) for each in self.tasks)
        }
        return sorted(found, key=lambda plan: (found[plan], sorted(plan.lanes)))

    @cached_property
    def least_cycles(self) -> float:
        return min(self._best(self.body, self.top, each)[0] for each in self.tasks)

    def _best(self, body: Body, around: Surroundings, forced: int) -> tuple[float, frozenset[int]]:
        total, lanes = 0.0, frozenset[int]()
        for statement in body:
            options = []
            number = statement.number if isinstance(statement, Numbered) else 0
            if number in self.tasks and number not in self.sites[forced].outer:
                options.append((self._cycles[number] * around.runs, frozenset({number})))
            if number != forced:
                parts = [
                    self._best(getattr(statement, part, ()), around.inside(statement), forced)
                    for part in ("body", "then", "otherwise")
                ]
                own = (cost.scalar_cycles(map_bodies(statement, lambda _: ())) + 1) * around.inside(statement).runs
                options.append(
                    (own + sum(each[0] for each in parts), frozenset[int]().union(*(each[1] for each in parts)))
                )
            cycles, chosen = min(options, key=lambda each: each[0])
            total, lanes, around = total + cycles, lanes | chosen, around.past(statement)
        return total, lanes

    def blocked(self, plan: Plan) -> list[Plan]:
        """The plan with rows from the nearest loops round its vector loops, then from those further out."""
        options = [
            [each for each in self.sites[number].outer[:_LEVELS] if self._can_share(each, plan)]
            for number in plan.lanes
        ]
        found = []
        for level in range(_LEVELS):
            rows = {each[min(level, len(each) - 1)] for each in options if each}
            outer = {number for each in rows for number in self.sites[each].outer}
            found.append(replace(plan, rows=frozenset(rows - outer)))
        return [each for each in dict.fromkeys(found) if each.rows]

    def row_freedom(self, number: int) -> Freedom | None:
        if number not in self._rows:
            site = self.sites[number]
            try:
                carried = assigned(site.loop.body) - declared(site.loop.body)
                self._rows[number] = None if carried else side_by_side(site.loop, site.around, self.reading)[1]
            except DeclinedError:
                self._rows[number] = None
        return self._rows[number]

    def _can_share(self, number: int, plan: Plan) -> bool:
        """Whether neighbouring iterations can go through the vector loops in this loop together."""
        loop = self.sites[number].loop
        inner = [each for each in plan.lanes if number in self.sites[each].outer]
        guards = [guard for each in inner for guard in self.tasks[each].freedom.guards]
        if any(self.tasks[each].searches for each in inner):
            return False
        if self.row_freedom(number) is None or names_in(guards) & declared(loop):
            return False
        counter = next(find(loop.init, Declare)).name
        twice = jammed(loop.body, counter, (0, 1), set(self.taken), plan.has_lanes)
        return sum(each.number in inner for each in find(twice, Numbered)) == len(inner)


def _without(body: Body, number: int) -> Body:
    kept = (each for each in body if not (isinstance(each, Numbered) and each.number == number))
    return tuple(map_bodies(each, lambda inner: _without(inner, number)) for each in kept)


def loops_of(context: Context) -> Loops:
    if context.subject.unit.language is not Language.RVV:
        raise DeclinedError("it is for RISC-V vector code")
    return _loops(Keyed((id(context.subject), context.device), context))


@lru_cache(maxsize=4)
def _loops(context: Keyed[Context]) -> Loops:
    return Loops(context.value)
