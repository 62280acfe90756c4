"""The shape of a launch, in terms of a kernel's scalar parameters."""

from collections.abc import Mapping
from dataclasses import dataclass

from modelblaster.engine.ir.evaluate import evaluate
from modelblaster.engine.ir.expressions import Expr

WARP = 32  # the threads that run in step in CUDA, and a fair guess for any other GPU


@dataclass(frozen=True)
class Launch:
    size: tuple[Expr, ...]  # for each dimension, blocks if `in_blocks` and else threads
    block: tuple[Expr, ...] | None  # as many as `size`; None lets an OpenCL driver choose
    in_blocks: bool
    shared: Expr | None = None  # bytes of dynamic shared memory

    def block_shape(self, scalars: Mapping[str, float]) -> tuple[int, ...] | None:
        return None if self.block is None else tuple(int(evaluate(each, scalars)) for each in self.block)

    def threads(self, scalars: Mapping[str, float]) -> tuple[int, ...]:
        """The threads launched along each dimension: always whole blocks."""
        size = [int(evaluate(each, scalars)) for each in self.size]
        block = self.block_shape(scalars) or (1,) * len(size)
        return tuple((n if self.in_blocks else -(-n // max(b, 1))) * b for n, b in zip(size, block, strict=True))
