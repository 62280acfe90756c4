"""How a product is cut up for the tensor cores."""

from dataclasses import dataclass

from modelblaster.engine.ir.launch import WARP
from modelblaster.engine.rewrite.gpu.contraction.vectors import WIDEST

FRAGMENT = 16  # outputs along either side that one load serves
SLICE = 32  # bytes along the depth that one instruction multiplies


@dataclass(frozen=True)
class Shape:
    rows: int
    cols: int
    warp_rows: int
    warp_cols: int
    slices: int = 2  # instructions along the depth of a tile
    stages: int = 3
    blocks: int = 0
    rounded: int = 0  # each tile's sums start from zero, and are added to the totals outside the tensor cores

    @property
    def threads(self) -> int:
        return self.rows // self.warp_rows * (self.cols // self.warp_cols) * WARP

    @property
    def shared_bytes(self) -> int:
        return self.stages * (self.rows + self.cols) * self.slices * SLICE

    @property
    def divides(self) -> bool:
        sizes = (self.rows, self.cols, self.warp_rows, self.warp_cols, self.slices)
        if any(size.bit_count() != 1 or size < 2 for size in sizes) or self.stages < 2:
            return False
        if not (FRAGMENT <= self.warp_rows <= self.rows and FRAGMENT <= self.warp_cols <= self.cols):
            return False
        smaller = min(self.rows, self.cols)
        return smaller >= WARP and smaller * self.slices * SLICE >= self.threads * WIDEST
