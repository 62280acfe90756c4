"""A warp or a block for each row, in place of one thread."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.launch import WARP
from modelblaster.engine.rewrite.gpu.alignment import WIDEST
from modelblaster.engine.rewrite.gpu.cluster import MOST_BLOCKS, has_clusters
from modelblaster.engine.rewrite.gpu.column_totals import column_totals
from modelblaster.engine.rewrite.gpu.holding import reused, stage_rows
from modelblaster.engine.rewrite.gpu.layout import distinct, power_of_two
from modelblaster.engine.rewrite.gpu.online import fused_online
from modelblaster.engine.rewrite.gpu.passes import Traffic
from modelblaster.engine.rewrite.gpu.rows import RowShape, share_rows
from modelblaster.engine.rewrite.gpu.sweeps import Rows, find_rows
from modelblaster.engine.rewrite.technique import Context, Params, Rewrite, Stage, Technique
from modelblaster.targets.device import DeviceKind
from modelblaster.targets.language import Language

_SMALLEST_BLOCK = 128
_HELD_BYTES = (64, 128, 32, 256, 16)  # of each stream, in each thread; the likeliest first
_THREAD_BYTES = 256
_ROUNDS = (
    (2, 1),
    (2, 2),
    (1, 1),
    (4, 2),
    (2, 0.5),
    (4, 1),
    (1, 0.5),
)  # vectors a thread, and rows over a full device's
_BUSY_THREADS = 960  # on each multiprocessor, to keep memory busy
_ROOMY_BLOCK, _ROOMY_BYTES = 512, 64 * 1024  # up to these, blocks overlap one another's waits
_REGISTER_BYTES = 160 * 1024  # what a block can spend on its row and still leave room to work


class ShareRows(Technique):
    """Threads share a row and merge their partial results, with any associative operator, an argmax's included.

    `threads` in each of `blocks` blocks share a row, and `rows` share a block. `vector` elements move at a time.
    `held` vectors a thread stay in registers between passes, or else `batch` are loaded at once.
    With `online`, a maximum and the sum of exponentials after it take one pass.
    Where every row adds to the same columns, a block takes `rounds` rows in turn and makes those atomics once.
    """

    name = "share-rows"
    summary = "A warp or a block shares each row, reading it in vectors and keeping it in registers between passes"
    stage = Stage.SCHEDULE
    kind = DeviceKind.GPU
    subgroups = False

    def space(self, context: Context) -> Sequence[Params]:
        rows = _rows(context)
        held, streamed = list(_held(rows)), list(_streamed(rows, online=0))
        online: list[Params] = []
        with suppress(DeclinedError):
            online = list(_streamed(fused_online(rows), online=1))[:6]
        # A row that fills a multiprocessor's registers keeps other blocks out. One pass that only reads is faster.
        is_crowded = bool(held) and held[0]["threads"] * held[0]["blocks"] > _ROOMY_BLOCK
        first = online[:2] if is_crowded and not _stores(rows) else []
        streamed = [*online, *streamed]
        return distinct([*_in_rounds(rows), *first, *held[:3], *streamed[:3], *held[3:], *streamed[3:]])

    def apply(self, context: Context, params: Params) -> Rewrite:
        rows = _rows(context)
        shape = RowShape(params["threads"], params["rows"], params["blocks"], subgroups=self.subgroups)
        traffic = Traffic(params["vector"], params["held"], params["batch"], params.get("rounds", 1))
        team = shape.threads * shape.blocks
        note = f"{team} threads share each row, so they read neighbouring elements and fill the device"
        if params["online"]:
            rows, note = fused_online(rows), f"{note}, and find the maximum and the sum in one pass"
        if traffic.held:
            note += "; the row stays in registers, so memory is read once"
        if traffic.rounds > 1:
            note += f"; a block adds up {traffic.rounds} rows before it makes each column's atomic"
        return share_rows(rows, shape, traffic, note + ".")


def _rows(context: Context) -> Rows:
    rows = find_rows(context)
    if rows.waste_along_rows() > 2 * rows.layout.waste(rows.layout.axes[0].name, rows.nest.accesses):
        raise DeclinedError("its loops run across memory, not along it")
    return rows


def _stores(rows: Rows) -> bool:
    return any(access.changes for sweep in rows.sweeps for access in sweep.accesses)


def _lanes(rows: Rows) -> int:
    along = [each for each in rows.main.accesses if rows.layout.step(each, rows.main.span.name) == 1]
    sizes = [each.element.type.stored_bytes for each in along]
    lanes = WIDEST // max(min(sizes, default=WIDEST), 1)
    while lanes > 1 and not stage_rows(rows, lanes):
        lanes //= 2
    return lanes


def _setting(rows: Rows, threads: int, lanes: int, /, **others: int) -> Params:
    context = rows.layout.context
    part_of_warp = threads <= WARP or threads < context.device.warp
    shares_block = part_of_warp and (context.subject.unit.language is Language.CUDA or not rows.exits)
    if rows.layout.is_of_blocks(rows.layout.axes[0]):
        threads, shares_block = max(threads, WARP), False
    count = max(min(_SMALLEST_BLOCK, context.device.max_block) // threads, 1) if shares_block else 1
    return {
        "threads": threads,
        "rows": count,
        "blocks": 1,
        "vector": lanes,
        "held": 0,
        "batch": 1,
        "online": 0,
        **others,
    }


def _held(rows: Rows) -> Iterator[Params]:
    context, lanes = rows.layout.context, _lanes(rows)
    if not (kept := reused(stage_rows(rows, lanes))):
        return
    size = max(stream.buffer.type.bytes for stream in kept)
    total = rows.length * size * max(sum(stream.loaded for stream in kept), 1)
    for wanted in _HELD_BYTES if total <= _ROOMY_BYTES else (128, 64, 256):
        workers = power_of_two(rows.length * size / wanted, max(2, 32 // (lanes * size)))
        threads, blocks = min(workers, context.device.max_block), 1
        if workers > _ROOMY_BLOCK and has_clusters(context) and total > _ROOMY_BYTES:
            blocks = min(workers // _ROOMY_BLOCK, MOST_BLOCKS)
            threads = min(_ROOMY_BLOCK, context.device.max_block)
        if total / blocks <= _REGISTER_BYTES and total / blocks / threads <= _THREAD_BYTES:
            yield _setting(rows, threads, lanes, blocks=blocks, held=-(-rows.length // (threads * blocks * lanes)))


def _in_rounds(rows: Rows) -> Iterator[Params]:
    device, lanes = rows.layout.context.device, _lanes(rows)
    staged = stage_rows(rows, lanes)
    if not (totals := column_totals(rows, staged)):
        return
    sizes = [*(each.updates.type.bytes for each in totals), *(each.buffer.type.bytes for each in reused(staged))]
    for vectors, longer in _ROUNDS:
        threads = power_of_two(rows.length / (lanes * vectors), WARP, device.max_block)
        held = -(-rows.length // (threads * lanes))
        filling = rows.layout.points * threads / (device.compute_units * _BUSY_THREADS)
        rounds = power_of_two(min(0.7 * filling * longer, rows.layout.extent(rows.layout.axes[0])), 2)  # the nearest
        if held * lanes * sum(sizes) <= min(2 * _THREAD_BYTES, _REGISTER_BYTES / threads):
            yield _setting(rows, threads, lanes, rows=1, held=held, rounds=rounds)


def _streamed(rows: Rows, online: int) -> Iterator[Params]:
    context, lanes, points = rows.layout.context, _lanes(rows), rows.layout.points
    device = context.device
    busy = device.compute_units * _BUSY_THREADS / points
    longest = power_of_two(rows.length / lanes, 2, device.max_block)
    usual = min(power_of_two(max(min(rows.length / lanes / 4, 256), busy), 8), longest)
    deep = 8 if lanes == 1 else 4
    batch = deep if _stores(rows) or lanes == 1 or busy > 256 else 1
    if points < device.compute_units and has_clusters(context):
        blocks = power_of_two(
            min(device.compute_units / points, rows.length / (usual * lanes * deep)), high=MOST_BLOCKS
        )
        for threads in (usual, max(usual // 2, 2)):
            yield _setting(rows, threads, lanes, blocks=blocks, batch=deep, online=online)
    for threads in (usual, usual * 2, usual // 2, usual * 4, WARP):
        yield _setting(rows, min(max(threads, 2), longest), lanes, batch=batch, online=online)
    for other in (1, deep // 2, deep, deep * 2):
        yield _setting(rows, usual, lanes, batch=other, online=online)


TECHNIQUE = ShareRows()
