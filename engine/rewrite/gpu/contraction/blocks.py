"""What the writers of a product share: a block of threads for each tile of rows by columns."""

from modelblaster.engine.ir.build import Builder
from modelblaster.engine.ir.expressions import as_expr
from modelblaster.engine.ir.launch import Launch
from modelblaster.engine.rewrite.gpu.contraction.grid import Tiled, begin, launch_of, place_block
from modelblaster.engine.rewrite.gpu.contraction.product import Product


class BlockWriter:
    def __init__(self, code: Builder, product: Product, kernel: str, tile: tuple[int, int], threads: int) -> None:
        self.code, self.product = code, product
        self.tiles = [code.launch_constant(kernel, "ROWS", tile[0]), code.launch_constant(kernel, "COLS", tile[1])]
        self.threads = code.launch_constant(kernel, "THREADS", threads)
        self.sharing = as_expr(1)  # blocks that work on one tile

    @property
    def launch(self) -> Launch:
        sides = zip(self.product.sides, self.tiles, strict=True)
        return launch_of(self.code, self.threads, self.product.batch, *sides, sharing=self.sharing)

    def _begin_block(self) -> list[Tiled]:
        """Opens the kernel, and gives this block's tile on each side."""
        code, product = self.code, self.product
        begin(code, product.form)
        sides = zip(product.sides, self.tiles, strict=True)
        return place_block(code, product.batch, product.form, *sides, sharing=self.sharing)
