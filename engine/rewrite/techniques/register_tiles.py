"""Shared tiles under register tiles, for products of any kind on a GPU."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

from modelblaster.engine.forms.assumptions import REORDERED_SUMS
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.build import Builder
from modelblaster.engine.rewrite.gpu.cluster import MOST_BLOCKS, PREAMBLE, Cluster, has_clusters
from modelblaster.engine.rewrite.gpu.contraction.product import Product, find_products
from modelblaster.engine.rewrite.gpu.contraction.register_tiles import Shape, TileWriter, objection_to, result_bytes
from modelblaster.engine.rewrite.technique import Context, Params, Rewrite, Stage, Technique
from modelblaster.targets.device import DeviceKind
from modelblaster.targets.language import Language

_MAX_SETTINGS = 26
_LEAST_TURNS = 4  # tiles of steps for each block of a cluster
_LANES = 128  # multiply-adds that a multiprocessor does in a cycle
_LATENCY = 1200  # cycles from one tile to the next, when a block has nothing to hide them behind

# Each shape with its speed on a large product, as a share of the best one's, and the orders to try.
_SHAPES = (
    (Shape(128, 128, 16, 8, 8, blocks=2), 1.0, (2, 3, 1, 0)),
    (Shape(128, 128, 16, 8, 16, blocks=2), 0.98, (0, 1)),
    (Shape(128, 128, 16, 16, 8, blocks=2), 0.96, (2, 1)),
    (Shape(64, 128, 16, 8, 8, blocks=3), 0.97, (1, 2)),
    (Shape(128, 64, 16, 8, 8, blocks=3), 0.96, (1, 2)),
    (Shape(128, 128, 16, 8, 8, buffers=1, blocks=2), 0.95, (2, 0)),
    (Shape(128, 128, 8, 8, 8, blocks=2), 0.93, (3, 0)),
    (Shape(128, 128, 16, 8, 8, vectors=0, blocks=2), 0.9, (0,)),
    (Shape(64, 64, 16, 8, 4), 0.87, (0,)),
    (Shape(64, 64, 16, 4, 4), 0.76, (0,)),
    (Shape(64, 64, 8, 4, 4, buffers=1), 0.6, (0,)),
    (Shape(32, 128, 16, 4, 8), 0.86, (0,)),
    (Shape(128, 32, 16, 8, 4), 0.84, (0,)),
    (Shape(16, 128, 16, 4, 4), 0.6, (0,)),
    (Shape(128, 16, 16, 4, 4), 0.6, (0,)),
    (Shape(32, 64, 32, 4, 4), 0.7, (0,)),
    (Shape(32, 32, 16, 4, 4), 0.63, (0,)),
    (Shape(32, 32, 8, 4, 4, buffers=1), 0.5, (0,)),
    (Shape(64, 64, 32, 8, 8, buffers=1, slices=4), 0.8, (0,)),
    (Shape(64, 64, 32, 8, 4, buffers=1, slices=2), 0.75, (0,)),
    (Shape(32, 64, 64, 8, 4, buffers=1, slices=4), 0.65, (0,)),
    (Shape(64, 32, 64, 8, 4, buffers=1, slices=4), 0.65, (0,)),
    (Shape(32, 32, 64, 4, 4, slices=4), 0.55, (0,)),
    (Shape(16, 32, 64, 4, 4, slices=8), 0.45, (0,)),
    (Shape(16, 32, 128, 4, 4, buffers=1, slices=8), 0.4, (0,)),
    (Shape(32, 16, 128, 4, 4, buffers=1, slices=8), 0.4, (0,)),
    (Shape(16, 16, 128, 4, 4, slices=16), 0.3, (0,)),
)


class RegisterTiles(Technique):
    """A block stages tiles of both operands in shared memory, and each thread keeps a tile of results in registers.

    It serves matrix products in any layout, batches of them, convolutions (as products whose operand is gathered)
    and distances, and several such sums in a row.
    The reduction runs in the author's order, unless the outputs are so few that groups of threads,
    or the blocks of a `cluster`, share it out. It declines where an operand serves only one output, or where a guard
    inside the loop differs along both sides of a tile.
    """

    name = "register-tiles"
    summary = "Stage tiles of the operands in shared memory, and compute a tile of results in each thread"
    stage = Stage.SCHEDULE
    kind = DeviceKind.GPU

    def space(self, context: Context) -> Sequence[Params]:
        product = find_products(context)
        costs = {
            (shape, cluster): _cycles(shape, cluster, speed, product, context)
            for shape, speed in _candidates(product, context)
            if not objection_to(shape, product, context.device)
            for cluster in _clusters(shape, product, context)
        }
        if not costs:
            raise DeclinedError("no tile of its operands fits this device")
        ranked = sorted(costs, key=costs.__getitem__)[:_MAX_SETTINGS]
        near = (each for each in ranked if costs[each] <= 2 * costs[ranked[0]])
        return [asdict(shape) | ({"cluster": cluster} if cluster > 1 else {}) for shape, cluster in near]

    def apply(self, context: Context, params: Params) -> Rewrite:
        product, subject, blocks = find_products(context), context.subject, params.get("cluster", 1)
        shape = Shape(**{name: value for name, value in params.items() if name != "cluster"})
        if blocks > 1 and shape.slices == 1:
            raise DeclinedError("blocks share a tile's steps only where their threads do")
        if objection := objection_to(shape, product, context.device):
            raise DeclinedError(objection)
        code = Builder.for_unit(subject.unit, product.form.nest.names)
        cluster = Cluster.declared(code, context, blocks) if blocks > 1 else None
        writer = TileWriter(code, product, shape, subject.kernel.name, cluster)
        writer.write()
        reordered = [REORDERED_SUMS] if shape.slices > 1 and REORDERED_SUMS in product.form.assumptions else []
        return Rewrite(
            note=f"A block computes {shape.rows} x {shape.cols} results from tiles in shared memory and a thread "
            f"{shape.each_rows} x {shape.each_cols} in registers, so each element that is read serves many results.",
            body=code.body,
            patches=(cluster.attribute,) if cluster else (),
            preamble=(PREAMBLE,) if cluster else (),
            launch=writer.launch,
            bound_block=True,
            min_blocks=shape.blocks or None,
            constants=code.constants,
            assumptions=(*product.assumptions, *reordered),
        )


def _candidates(product: Product, context: Context) -> Iterator[tuple[Shape, float]]:
    # OpenCL cannot ask for two blocks a multiprocessor, and wide results would spill to make room for them.
    hinted = context.subject.unit.language is Language.CUDA and result_bytes(product) == 4
    for shape, speed, orders in _SHAPES:
        crowded = not hinted and shape.blocks * shape.threads >= 512
        for rank, order in enumerate(orders):
            yield replace(shape, order=order, blocks=shape.blocks * hinted), speed - 0.015 * rank - 0.04 * crowded


def _clusters(shape: Shape, product: Product, context: Context) -> list[int]:
    """How many blocks may share a tile: one, or as many as give each multiprocessor one block or two."""
    if shape.slices == 1 or not has_clusters(context):
        return [1]
    most = min(MOST_BLOCKS, product.sizes[-1] // (_LEAST_TURNS * shape.depth))
    tiles, units = product.tiles(shape.rows, shape.cols), context.device.compute_units
    return sorted({1, *(max(min(each * units // tiles, most), 1) for each in (1, 2))})


def _cycles(shape: Shape, cluster: int, speed: float, product: Product, context: Context) -> float:
    """An estimate for the busiest multiprocessor, good only for ranking shapes."""
    for each in product.staged:
        if not each.is_dense:  # finding an element takes arithmetic, and its place takes registers
            effort = 20 if each.guards else 6
            speed /= 1 + effort * shape.tile(each) / (shape.rows * shape.cols)
            speed /= 1.25 if each.guards and shape.tile(each) * shape.depth > 8 * shape.threads else 1
    busy = product.busiest(context.device, shape.rows, shape.cols, cluster) * shape.depth / _LANES / speed
    alone = _LATENCY + shape.rows * shape.cols * shape.depth / _LANES / speed
    return -(-product.sizes[-1] // (shape.depth * cluster)) * max(busy, alone) + _LATENCY * (cluster - 1)


TECHNIQUE = RegisterTiles()
