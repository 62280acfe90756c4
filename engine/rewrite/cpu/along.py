"""The schedule that keeps one point to a worker, and runs the iterations of its loops in vector lanes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from modelblaster.engine.forms.assumptions import REORDERED_SUMS
from modelblaster.engine.forms.collisions import iterations_are_apart
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.independence import check_independent, inside, parallel_range
from modelblaster.engine.forms.nest import stride
from modelblaster.engine.forms.reduce import check_ties
from modelblaster.engine.forms.reductions import Reduction, find_reductions
from modelblaster.engine.ir.access import Access, accesses_in
from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.ir.effects import assigned, declared, reads_memory
from modelblaster.engine.ir.expressions import Binary, Call, Expr, Name, as_expr
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import Range
from modelblaster.engine.ir.statements import Body, Declare, For, If, Stmt
from modelblaster.engine.ir.types import INT, LONG
from modelblaster.engine.ir.walk import find, names_in, substitute, substitute_body
from modelblaster.engine.rewrite.cpu.ahead import can_name, fetch
from modelblaster.engine.rewrite.cpu.jam import jam
from modelblaster.engine.rewrite.cpu.layout import Layout
from modelblaster.engine.rewrite.cpu.library import Library
from modelblaster.engine.rewrite.cpu.limits import wide
from modelblaster.engine.rewrite.cpu.partials import Partials
from modelblaster.engine.rewrite.cpu.share import Share
from modelblaster.engine.rewrite.cpu.tiles import point
from modelblaster.engine.rewrite.cpu.vectorise import vector_name, vectorise


@dataclass(frozen=True)
class VectorLoop:
    loop: For
    span: Range
    reductions: tuple[Reduction, ...]
    accesses: tuple[Access, ...]
    assumptions: tuple[str, ...]
    trips: int | None  # in the workload

    @property
    def is_outer(self) -> bool:
        """Whether each lane runs loops of its own, and keeps what they find."""
        return not self.reductions and any(find(self.loop.body, For))


def vector_loops(layout: Layout, body: Body) -> list[VectorLoop]:
    """The loops that are best run in lanes, at any depth. One worker runs them in turn, so each stands alone."""
    found = accesses_in(body, layout.nest.scope)
    reasons: list[str] = []

    def best(statements: Body) -> tuple[float, list[VectorLoop]]:
        saved, chosen = 0.0, list[VectorLoop]()
        for each in statements:
            options = [best(each.then + each.otherwise if isinstance(each, If) else getattr(each, "body", ()))]
            try:
                if isinstance(each, For):
                    own = _vector_loop(layout, body, each, found)
                    scalar = sum(map(layout.repeats, own.accesses)) + 1
                    options.append((scalar - layout.cost(own.span.name, own.accesses) / layout.lanes / 2, [own]))
            except DeclinedError as reason:
                reasons.append(str(reason))
            gain, loops = max(options, key=lambda option: option[0])
            saved, chosen = saved + gain, chosen + loops
        return saved, chosen

    if not (loops := best(body)[1]):
        raise DeclinedError(reasons[0] if reasons else "it has no loop to run in vector lanes")
    return loops


def _vector_loop(layout: Layout, body: Body, loop: For, found: Sequence[Access]) -> VectorLoop:
    nest, span = layout.nest, parallel_range(loop)
    own = tuple(inside(loop, found))
    trips = (own[0].scope if own else nest.scope).poly(span.extent).value(layout.scalars)
    if trips is not None and trips < layout.lanes:
        raise DeclinedError(f"the loop over `{span.name.id}` is too short to fill a vector")
    if names_in((span.start, span.stop)) & {each.buffer.id for each in own if each.changes}:
        raise DeclinedError(f"the loop over `{span.name.id}` may change its own limits")
    reductions = find_reductions(loop.body, span.name)
    before = body[: next((n for n, each in enumerate(body) if each is loop), 0)]
    for reduction in reductions:
        check_ties(reduction, span, before)
    extents, assumptions = [nest.scope.poly(each.extent) for each in (*nest.axes, span)], tuple[str, ...]()
    try:
        assumptions = check_independent(loop, span, found, extents)
    except DeclinedError:
        if not iterations_are_apart(loop, span, own, nest):
            raise
    if any(each.op in "+*" and each.variable.type.is_float for each in reductions):
        assumptions += (REORDERED_SUMS,)
    trial = Library(layout.context.subject, layout.lanes)
    carried = {name.id: vector_name(trial, name) for each in reductions for name in (each.variable, *each.payload)}
    vectorise(trial, loop.body, span.name, set(nest.names), carried)
    return VectorLoop(loop, span, reductions, own, assumptions, trips)


@dataclass(frozen=True)
class Along:
    share: Share
    loops: Sequence[VectorLoop]
    lanes: Expr
    copies: Expr | None = None  # vectors of partial results, so that one step need not wait for the last
    streamed: frozenset[str] = frozenset()
    next_row: Name | None = None  # the axis whose next point's data to fetch ahead

    def write(self, body: Body) -> None:
        code = self.share.code
        for statement in body:
            if chosen := next((each for each in self.loops if each.loop is statement), None):
                self._vector(chosen)
            elif not any(each.loop is inner for inner in find(statement, For) for each in self.loops):
                code.add(statement)
            elif isinstance(statement, If):
                code.add(
                    replace(statement, then=self._apart(statement.then), otherwise=self._apart(statement.otherwise))
                )
            else:
                code.add(replace(statement, body=self._apart(statement.body)))  # type: ignore[attr-defined, call-arg]

    def _apart(self, body: Body) -> Body:
        with self.share.apart() as written:
            self.write(body)
        return tuple(written)

    def _vector(self, chosen: VectorLoop) -> None:
        code, library, span, loop = self.share.code, self.share.library, chosen.span, chosen.loop
        if self.copies is not None and chosen.is_outer:
            self._jammed(chosen, self.copies)
            return
        copies = self.copies if chosen.reductions else None
        step = self.lanes if copies is None else copies * self.lanes
        code.blank()
        rest = self._rest(chosen, step)
        partials = Partials(code, library, chosen.reductions, copies)
        body = vectorise(library, loop.body, span.name, self.share.taken, partials.vectors, self.streamed)
        body = (*self._fetches(chosen), *body)
        if copies is None:
            code.add(replace(span, stop=rest, step=step).loop(body))
        else:
            at = Name(fresh_name(f"{span.name.id}_at", code.taken | names_in(body)), of=span.name.type.value)
            with (
                code.loop(at, span.start, rest, step),
                code.loop("v", 0, copies, unroll=True) as v,
            ):
                code.add(point(span, at + v * self.lanes), *substitute_body(body, partials.at(v)))
        partials.merge()
        code.add(replace(span, start=rest).loop(loop.body))

    def _jammed(self, chosen: VectorLoop, copies: Expr) -> None:
        """Several vectors go through the inner loops together, then single ones, and then what is left."""
        code, span, loop = self.share.code, chosen.span, chosen.loop
        code.blank()
        blocks = self._rest(chosen, copies * self.lanes, "vector by vector")
        body = vectorise(self.share.library, loop.body, span.name, self.share.taken, streamed=self.streamed)
        at, v = (fresh_name(each, code.taken | names_in(body)) for each in (f"{span.name.id}_at", "v"))
        together = Range(Name(v, of=INT), as_expr(0), copies)
        with code.loop(Name(at, of=span.name.type.value), span.start, blocks, copies * self.lanes) as first:
            code.add(*jam((point(span, first + together.name * self.lanes), *body), [together]))
        rest = self._rest(replace(chosen, loop=replace(loop, comments=())), self.lanes)
        code.add(replace(span, start=blocks, stop=rest, step=self.lanes).loop(body))
        code.add(replace(span, start=rest).loop(loop.body))

    def _rest(self, chosen: VectorLoop, step: Expr, then: str = "one by one") -> Name:
        """Where whole vectors end and the scalar loop takes over. Passes over one range share it."""
        code, span = self.share.code, chosen.span
        plain = all(each.type.scalar is INT.scalar for each in (span.name, span.start, span.stop))
        stop = span.stop if plain else wide(span.stop)
        value = stop - (stop - (span.start if plain or not Poly.of(span.start) else wide(span.start))) % step
        steady = not names_in(value) & assigned(self.share.nest.body) and not reads_memory(value)
        known = next((each.name for each in code.body if isinstance(each, Declare) and each.value == value), None)
        if steady and known and known.type.const and known.type == (INT if plain else LONG):
            code.comment(*(text.removeprefix("//").strip() for text in chosen.loop.comments if text.startswith("//")))
            return known
        rest = code.name(f"{span.name.id}_rest", replace(INT if plain else LONG, const=True))
        code.add(Declare(rest, value, comments=chosen.loop.comments, trailing=f"// from here on, {then}"))
        return rest

    def _fetches(self, chosen: VectorLoop) -> list[Stmt]:
        """While the busiest loop works from the cache, memory would be idle: it asks for the next row meanwhile."""
        if self.next_row is None or chosen is not max(reversed(self.loops), key=_effort):
            return []
        nest, fetches = self.share.nest, dict[Name, Stmt]()
        for owner, access in ((each, access) for each in self.loops for access in each.accesses):
            down, counter = stride(access, self.next_row), owner.span.name
            wanted = down and stride(access, counter) == Poly.of(1) and access.buffer.id not in self.streamed
            if down and wanted and can_name(access, declared(nest.body) - {counter.id}):
                element = substitute(access.element, {counter.id: chosen.span.name})
                ahead = fetch(self.share.library, element, down.expr())
                fetches.setdefault(access.buffer, replace(ahead, trailing="// the next row"))
        return list(fetches.values())


def _effort(chosen: VectorLoop) -> int:
    body = chosen.loop.body
    return sum(1 for each in find(body, Binary) if each.type.is_float) + sum(4 for _ in find(body, Call))
