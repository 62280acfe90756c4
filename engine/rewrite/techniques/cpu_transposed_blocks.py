"""Permutes through blocks that are transposed in registers, on a CPU."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import permutations, product

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.inner_axes import with_inner_axes
from modelblaster.engine.forms.nest import stride
from modelblaster.engine.forms.normalise.declarations import drop_unused
from modelblaster.engine.ir.access import Access, Use
from modelblaster.engine.ir.effects import declared, reads_memory
from modelblaster.engine.ir.expressions import Binary, Expr, Index, Name, Unary
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.ranges import Range
from modelblaster.engine.ir.statements import Evaluate, If
from modelblaster.engine.ir.types import LONG, VOID, Scalar, Type
from modelblaster.engine.ir.walk import names_in, substitute, transform_body
from modelblaster.engine.rewrite.cpu.layout import Layout
from modelblaster.engine.rewrite.cpu.limits import smaller
from modelblaster.engine.rewrite.cpu.reading import cpu_nest
from modelblaster.engine.rewrite.cpu.share import Share
from modelblaster.engine.rewrite.cpu.tiles import Cut, point, tiles
from modelblaster.engine.rewrite.cpu.vectorise import vectorise
from modelblaster.engine.rewrite.cpu.vectors import has_vectors
from modelblaster.engine.rewrite.technique import Context, Params, Rewrite, Stage, Technique
from modelblaster.targets.device import DeviceKind

_TILE_LENGTH = 2048
_LINE_BYTES = 64


@dataclass(frozen=True)
class _Permute:
    layout: Layout
    stored: Range  # the axis along which outputs are neighbours
    loaded: Range  # and the one along which `crossing` are
    crossing: tuple[Access, ...]

    @property
    def lanes(self) -> int:
        """A whole cache line if the axes allow, even where that takes several registers."""
        size = max(each.element.type.bytes for each in self.layout.nest.accesses)
        line = min(_LINE_BYTES // size, 16)
        shortest = min(map(self.layout.extent, (self.stored, self.loaded)))
        return next((lanes for lanes in (16, 8) if lanes <= min(line, shortest)), 4)


class CpuTransposedBlocks(Technique):
    """For a map whose input lies along one axis and whose output along another: a transpose, a rotation, any permute.

    Loads a square block with whole vectors, transposes it in registers and stores whole vectors. A tile is `blocks`
    blocks thick. With `stream`, large outputs bypass the cache. Declines unless such a load runs at every point.
    """

    name = "cpu-transposed-blocks"
    summary = "Transpose square blocks in registers, so that both loads and stores are whole vectors"
    stage = Stage.SCHEDULE
    kind = DeviceKind.CPU

    def space(self, context: Context) -> Sequence[Params]:
        found = _read(context)
        streams = (1, 0) if found.layout.streamable and found.layout.extent(found.stored) % found.lanes == 0 else (0,)
        return [{"stream": stream, "blocks": blocks} for stream, blocks in product(streams, (1, 2, 4))]

    def apply(self, context: Context, params: Params) -> Rewrite:
        found = _read(context)
        layout, count = found.layout, found.lanes
        share = Share(context, layout.nest, count)
        code = share.code
        # Streamed lines are written whole, in any order. Otherwise it is the stores that must run on.
        thin, long = (found.stored, found.loaded) if params["stream"] else (found.loaded, found.stored)
        others = layout.outermost_first(each for each in layout.nest.axes if each not in (thin, long))
        strips = layout.points // layout.extent(long) // (count * params["blocks"])
        lanes = code.constant("LANES", count)
        thickness = code.constant("TILE_THICKNESS", count * params["blocks"])
        length = code.constant("TILE_LENGTH", layout.tile(layout.extent(long), strips, _TILE_LENGTH, count))
        with tiles(share, [*map(Cut, others), Cut(thin, thickness, lanes), Cut(long, length, lanes)]) as ranges:
            outer, inner = ranges[long.name.id], ranges[thin.name.id]
            with (
                code.loop(code.name(f"{outer.name.id}_at", LONG), outer.start, outer.stop, lanes) as a,
                code.loop(code.name(f"{inner.name.id}_at", LONG), inner.start, inner.stop, lanes) as b,
            ):
                steps = {outer.name.id: replace(outer, start=a), inner.name.id: replace(inner, start=b)}
                _block(share, found, steps[found.stored.name.id], steps[found.loaded.name.id], lanes, params["stream"])
        note = f"Transposes blocks of {count} by {count} in registers, so that loads and stores are whole vectors"
        about = [
            f"One work-group's share of {context.subject.kernel.name}, in blocks that are transposed in registers."
        ]
        return share.rewrite(note + ", and stores past the cache" * params["stream"] + ".", about)


def _block(share: Share, found: _Permute, stored: Range, loaded: Range, lanes: Expr, stream: int) -> None:
    code, library, layout = share.code, share.library, found.layout
    code.comment("The last block steps back to fit, and so overlaps the one before.", blank=False)
    code.add(point(stored, smaller(stored.start, stored.stop - lanes)))
    corner = code.let(f"{loaded.name.id}_corner", smaller(loaded.start, loaded.stop - lanes), loaded.name.type)
    blocks: dict[Expr, Name] = {}
    backwards = {each.node for each in found.crossing if stride(each, loaded.name) == Poly.of(-1)}
    for access in found.crossing:
        on = access.element.type
        blocks[access.node] = block = code.array(f"{access.buffer.id}_block", Type(on.scalar, library.lanes), lanes)
        with code.loop("lane", 0, lanes, unroll=True) as lane:
            lowest = corner + lanes - 1 if access.node in backwards else corner
            first = substitute(access.element, {stored.name.id: stored.name + lane, loaded.name.id: lowest})
            code.assign(block[lane], library.call("load", Unary("&", first), on=on))
        code.add(Evaluate(library.call("transpose", block, on=Type(on.scalar), returns=VOID)))
    with code.loop("lane", 0, lanes, unroll=True) as lane:
        code.add(point(loaded, corner + lane))
        scalars = {node: Name(each.id, of=each.type.vector(1)) for node, each in blocks.items()}
        rows = {
            node: Name(each.id, of=replace(each.type, depth=1))[lanes - 1 - lane if node in backwards else lane]
            for node, each in scalars.items()
        }
        body = drop_unused(transform_body(layout.nest.body, rows.get))
        if not layout.repeatable:
            body = (If(Binary("&&", stored.name >= stored.start, loaded.name >= loaded.start), body),)
        streamed = layout.streamable if stream else frozenset()
        code.add(*vectorise(library, body, stored.name, share.taken, {b.id: b for b in blocks.values()}, streamed))


def _read(context: Context) -> _Permute:
    layout = Layout(context, with_inner_axes(cpu_nest(context)))
    nest, near = layout.nest, (Poly.of(1), Poly.of(-1))
    writes = [each for each in nest.accesses if each.changes]
    for stored, loaded in permutations((each for each in nest.axes if layout.extent(each) >= 4), 2):
        if not writes or any(each.use is not Use.WRITE or stride(each, stored.name) not in near for each in writes):
            continue
        crossing = {
            each.node: each
            for each in nest.accesses
            if stride(each, loaded.name) in near and stride(each, stored.name) not in (Poly(), *near)
            if _can_load_ahead(each, layout)
        }
        if crossing:
            return _Permute(layout, stored, loaded, tuple(crossing.values()))
    raise DeclinedError("it does not read along one axis and write along another")


def _can_load_ahead(access: Access, layout: Layout) -> bool:
    element, nest = access.element, layout.nest
    if access.guards or access.loops or not isinstance(element, Index) or element.type != access.node.type:
        return False
    if not has_vectors(element.type) or element.type.lanes > 1 or element.type.scalar is Scalar.BOOL:
        return False
    same = [each for each in nest.accesses if each.buffer == access.buffer]
    steady = all(not each.changes and (each.node != access.node or each.element == element) for each in same)
    return steady and not reads_memory(element.index) and not names_in(element) & declared(nest.body)


TECHNIQUE = CpuTransposedBlocks()
