"""The schedule that gives each lane one point of the nest."""

from contextlib import nullcontext
from dataclasses import dataclass, replace

from modelblaster.engine.forms.nest import Nest
from modelblaster.engine.forms.normalise.declarations import drop_unused
from modelblaster.engine.ir.expressions import Binary, Expr, Select, Unary, as_expr
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import Range
from modelblaster.engine.ir.statements import Body
from modelblaster.engine.ir.types import LONG
from modelblaster.engine.rewrite.cpu.ahead import fetches
from modelblaster.engine.rewrite.cpu.jam import jam
from modelblaster.engine.rewrite.cpu.layout import Layout
from modelblaster.engine.rewrite.cpu.limits import smaller
from modelblaster.engine.rewrite.cpu.share import Share
from modelblaster.engine.rewrite.cpu.tiles import Cut, point, tiles
from modelblaster.engine.rewrite.cpu.turning import turned
from modelblaster.engine.rewrite.cpu.vectorise import vectorise

_TILE_WORK = 1 << 16  # accesses, enough to hide what a tile costs to set up
_LONG_ROW = 32  # vectors


@dataclass(frozen=True)
class Across:
    share: Share
    layout: Layout
    axis: Range  # along which the lanes lie
    vectors: int = 1  # along it, that go through the body's loops together
    row_axis: Range | None = None
    rows: int = 1  # along `row_axis`, likewise
    stream: bool = False
    fetch: bool = False
    turn: bool = False  # see `turning`; then `rows` and `vectors` are 1
    whole: Nest | None = None  # if the layout's nest is only its interior along `axis`; then `rows` is 1

    def write(self) -> None:
        code = self.share.code
        lanes = code.constant("LANES", self.share.library.lanes)
        copies = []
        if self.rows > 1:
            rows = code.constant("ROWS", self.rows, "that go through the loops together")
            copies.append(Range(code.name("r"), as_expr(0), rows))
        if self.vectors > 1:
            vectors = code.constant("VECTORS", self.vectors, "that go through the loops together")
            copies.append(Range(code.name("v"), as_expr(0), vectors))
        ahead = fetches(self.share, self.layout, self.axis.name) if self.fetch else ()
        with tiles(self.share, self._cuts(lanes, copies)) as ranges:
            span = ranges.pop(self.axis.name.id)
            tall = next(iter(ranges.values()), None)
            head: Body = ()
            if tall and self.rows > 1:
                head = (point(tall, smaller(tall.start + copies[0].name, tall.stop - 1)),)
            with code.loop(tall.name, tall.start, tall.stop) if tall and not head else nullcontext():
                streamed = self.layout.streamable if self.stream else frozenset()
                body = self.layout.nest.body
                if self.turn:
                    body = drop_unused(turned(self.layout.nest, span.name, self.share.library, code.scratch(), lanes))
                body = (*ahead, *vectorise(self.share.library, body, span.name, self.share.taken, streamed=streamed))
                if head or self._overlaps(bool(copies)):
                    self._border(span, before=span.start)
                    self._overlapping(span, lanes, copies, (*head, *body))
                    self._border(span, after=span.stop)
                else:
                    self._with_edges(span, lanes, copies, body)

    def _overlaps(self, jammed: bool) -> bool:
        """Whether to cover a row's end by repeating elements. A scalar loop is plainer, if it has little to do."""
        extent, lanes = self.layout.extent(self.axis), self.share.library.lanes
        return self.layout.repeatable and (
            jammed or (extent < _LONG_ROW * lanes and not (self.stream and extent % lanes == 0))
        )

    def _cuts(self, lanes: Expr, copies: list[Range]) -> list[Cut]:
        code, layout = self.share.code, self.layout
        extent, wanted = layout.extent(self.axis), max(_TILE_WORK // layout.work, 1)
        others = layout.outermost_first(each for each in layout.nest.axes if each not in (self.axis, self.row_axis))
        cuts = [Cut(each) for each in others]
        if self.row_axis:
            cuts.append(Cut(self.row_axis, copies[0].stop))
        elif cuts and wanted >= 2 * extent:
            rows = layout.extent(others[-1])
            height = layout.tile(rows, layout.points // extent // rows, wanted // extent)
            cuts[-1] = Cut(others[-1], code.constant("TILE_HEIGHT", height)) if height > 1 else cuts[-1]
        block = self.share.library.lanes * self.vectors
        width = layout.tile(extent, layout.points // extent // self.rows, wanted, block)
        return [*cuts, Cut(self.axis, code.constant("TILE_WIDTH", width), lanes)]

    def _overlapping(self, span: Range, lanes: Expr, copies: list[Range], body: Body) -> None:
        code = self.share.code
        at = code.name(f"{span.name.id}_at", LONG)
        step, place = (copies[-1].stop * lanes, at + copies[-1].name * lanes) if self.vectors > 1 else (lanes, at)
        code.comment("The last vector steps back to fit, and so repeats a few elements.", blank=False)
        with code.loop(at, span.start, span.stop, step):
            code.add(*jam((point(span, smaller(place, span.stop - lanes)), *body), copies))

    def _with_edges(self, span: Range, lanes: Expr, copies: list[Range], body: Body) -> None:
        code, name, tile = self.share.code, span.name.id, span
        step = copies[-1].stop * lanes if copies else lanes
        if self.stream and Poly.of(self.axis.start):
            code.comment("Only aligned vectors can be stored past the cache.", blank=False)
            aligned = code.let(f"{name}_aligned", Binary("&", span.start + lanes - 1, Unary("-", lanes)), LONG)
            span = replace(span, start=aligned)
        self._border(tile, before=span.start)
        rest = code.let(f"{name}_rest", span.stop - span.extent % step, LONG)
        if copies:
            with code.loop(code.name(f"{name}_at", LONG), span.start, rest, step) as at:
                code.add(*jam((point(span, at + copies[-1].name * lanes), *body), copies))
        else:
            code.add(replace(span, stop=rest, step=step).loop(body))
        self._border(tile, after=rest)

    def _border(self, tile: Range, before: Expr | None = None, after: Expr | None = None) -> None:
        """The points that vectors leave at one end of a tile, one by one. Outer tiles take the row's borders too."""
        start, stop = tile.start, tile.stop
        if self.whole is not None:
            row = self.whole.axis(tile.name.id)
            start = Select(Binary("==", start, self.axis.start), row.start, start)
            stop = Select(Binary("==", stop, self.axis.stop), row.stop, stop)
        span = Range(tile.name, start if after is None else after, stop if before is None else before)
        if span.start != span.stop:
            self.share.code.add(span.loop((self.whole or self.layout.nest).body))
