"""The launches that a file shows, as far as their shapes are constants."""

import math
from dataclasses import dataclass

from modelblaster.engine.errors import InputError
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Expr, Node, Span
from modelblaster.engine.ir.launch import Launch
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.ir.walk import names_in


@dataclass(frozen=True)
class KnownLaunch:
    block: tuple[int, int, int] | None
    blocks: int | None
    node: Node  # where it is said, if that is part of the kernel or its comments; else the kernel's name


def known_launches(unit: Unit, kernel: Kernel) -> list[KnownLaunch]:
    found = [_known(site.launch, kernel.name_span) for site in unit.sites_of(kernel)]
    has_line = unit.text.find("@launch", kernel.header.start, kernel.name_span.start) >= 0
    is_bound = kernel.block_bound and unit.text.find("reqd_work_group_size", *kernel.block_bound) >= 0
    if has_line or is_bound:
        from modelblaster.engine.workload.annotations import known_names, parts_of, read_launch
        from modelblaster.engine.workload.launches import required_block

        try:
            # Finding the constants takes as long as all the rules, and most lines name only parameters.
            scalars = {each.id: each for each in kernel.params if not each.type.depth}
            launch, line = read_launch(unit, kernel, scalars)
            if not names_in(parts_of(launch)) <= scalars.keys():
                launch, line = read_launch(unit, kernel, known_names(unit, kernel, {}))
        except InputError:
            return found
        if launch and line:
            found.append(_known(launch, line.span))
        elif kernel.block_bound and (block := _shape(required_block(unit, kernel, known_names(unit, kernel, {})))):
            found.append(KnownLaunch(block, None, Node(span=kernel.block_bound)))
    return found


def _known(launch: Launch | None, span: Span) -> KnownLaunch:
    block, size = (_shape(launch.block), _shape(launch.size)) if launch else (None, None)
    if launch and size and not launch.in_blocks:
        size = block and (-(-size[0] // block[0]), -(-size[1] // block[1]), -(-size[2] // block[2]))
    return KnownLaunch(block, math.prod(size) if size else None, Node(span=span))


def _shape(extents: tuple[Expr, ...] | None) -> tuple[int, int, int] | None:
    values = [try_evaluate(each) or 0 for each in extents or ()]
    if not values or not all(1 <= value < math.inf for value in values):
        return None
    x, y, z, *_ = (*map(int, values), 1, 1)
    return x, y, z
