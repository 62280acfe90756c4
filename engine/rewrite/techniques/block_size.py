"""Another block shape for a kernel that does not care which it has."""

import math
from collections.abc import Iterator, Sequence

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.access import Access, accesses
from modelblaster.engine.ir.effects import has_opaque
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Binary, Call, Expr, Name, Node, Thread, ThreadId, as_expr
from modelblaster.engine.ir.launch import Launch
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.printer import show
from modelblaster.engine.ir.statements import Barrier
from modelblaster.engine.ir.types import INT, Space
from modelblaster.engine.ir.walk import children, expand, find
from modelblaster.engine.rewrite.local.launches import sole_launch
from modelblaster.engine.rewrite.sites import sites_can_follow
from modelblaster.engine.rewrite.technique import Context, Params, Rewrite, Stage, Technique
from modelblaster.engine.workload.case import Subject
from modelblaster.engine.workload.spelling import as_ceiling, ceiling
from modelblaster.targets.device import DeviceKind

_LINES = ((256, 1), (128, 1), (512, 1), (64, 1), (1024, 1), (32, 1))
_PLANES = ((32, 8), (64, 4), (32, 4), (128, 2), (32, 16), (16, 16), (8, 32), (4, 32))
_MOST_ROWS = 65535  # blocks along y


class BlockSize(Technique):
    """Changes only the launch, of a kernel that uses nothing but global indices and ignores spare threads."""

    name = "block-size"
    summary = "Launch the kernel with another block shape"
    stage = Stage.FINISH
    kind = DeviceKind.GPU

    def space(self, context: Context) -> Sequence[Params]:
        totals, block = _shape(context.subject)
        shapes = _LINES if len(totals) == 1 else _PLANES
        limit = context.device.max_block // math.prod(block[2:])
        return [{"x": x, "y": y} for x, y in shapes if x * y <= limit and (x, y) != (*block, 1)[:2]]

    def apply(self, context: Context, params: Params) -> Rewrite:
        subject = context.subject
        totals, old = _shape(subject)
        block = (*(params["x"], params["y"])[: len(totals)], *old[len(totals) :])
        if math.prod(block) > context.device.max_block or (len(totals) == 1 and params["y"] != 1):
            raise DeclinedError(f"a block of {params['x']} by {params['y']} does not suit this launch")
        current = sole_launch(subject)
        grid = (
            *(ceiling(total, as_expr(size)) for total, size in zip(totals, block, strict=False)),
            *current.size[len(totals) :],
        )
        launch = Launch(grid, tuple(map(as_expr, block)), in_blocks=True, shared=current.shared)
        if not sites_can_follow(subject, launch):
            raise DeclinedError("its launches cannot be edited")
        is_taller = len(totals) > 1 and block[1] < old[1]
        return Rewrite(
            note=f"Blocks of {_spelled(block)} threads suit the device better than {_spelled(old)}.",
            launch=launch,
            assumptions=(f"`{show(totals[1])}` is at most {_MOST_ROWS * block[1]:,}",) if is_taller else (),
        )


def _spelled(block: Sequence[int]) -> str:
    return " x ".join(map(str, block)).removesuffix(" x 1")


def _shape(subject: Subject) -> tuple[list[Expr], tuple[int, ...]]:
    """The threads needed along each dimension that may change, and the present block."""
    launch = sole_launch(subject)
    _check_ignores_blocks(subject)
    block = tuple(int(try_evaluate(each) or 0) for each in launch.block or ())
    if not all(block):
        raise DeclinedError("its block size is not a constant")
    changes = [each for each in accesses(subject.kernel) if each.buffer.type.space is not Space.PRIVATE]
    totals: list[Expr] = []
    for dim, (count, size) in enumerate(zip(launch.size[:2], block, strict=False)):
        rounded = as_ceiling(count) or ((count, as_expr(1)) if size == 1 else None)
        if rounded is None or try_evaluate(rounded[1]) != size:
            raise DeclinedError("its grid is not a size divided by the block's and rounded up")
        if not all(_is_below(each, dim, rounded[0]) for each in changes):
            raise DeclinedError(f"threads past `{show(rounded[0])}` may do work, and their number would change")
        totals.append(rounded[0])
    return totals, block


def _check_ignores_blocks(subject: Subject) -> None:
    body = subject.kernel.body
    cooperates = any(find(body, Barrier)) or any(name.type.space is Space.LOCAL for name in find(body, Name))
    unknown = any(not call.pure and not call.is_atomic for call in find(body, Call))
    if cooperates or unknown or has_opaque(body):
        raise DeclinedError("the threads of a block may work together")
    if stray := next((each for statement in body for each in _stray(statement)), None):
        raise DeclinedError(f"it uses `{show(stray)}` other than in a global index")


def _global(dim: int) -> Poly:
    return Poly.of(ThreadId(Thread.GLOBAL, dim, of=INT))


def _stray(node: Node) -> Iterator[Expr]:
    if isinstance(node, Binary) and node.type.is_integer and any(Poly.of(node) == _global(d) for d in range(3)):
        return
    if isinstance(node, ThreadId):
        yield node
    for part in children(node):
        yield from _stray(part)


def _is_below(access: Access, dim: int, total: Expr) -> bool:
    """Whether only threads whose global index is under `total` get to it."""
    index, poly = _global(dim), access.scope.poly
    for guard in map(expand, access.guards):
        if isinstance(guard, Binary) and guard.op in ("<", ">", "<=", ">="):
            below, above = (guard.left, guard.right) if guard.op[0] == "<" else (guard.right, guard.left)
            room = (Poly.of(total) - poly(above) + poly(below) - index - ("=" in guard.op)).constant
            if room is not None and room >= 0 and not poly(above).names & access.scope.changing:
                return True
    return False


TECHNIQUE = BlockSize()
