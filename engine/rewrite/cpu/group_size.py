"""A fast path can test the size of its group, and so may rely on one that is only a guess."""

from contextlib import suppress
from dataclasses import replace

from modelblaster.engine.forms.cooperation.alone import same_block
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.find_nest import find_nest
from modelblaster.engine.forms.nest import Nest
from modelblaster.engine.ir.expressions import as_expr
from modelblaster.engine.workload.case import Origin, Subject


def nest_in_groups(subject: Subject, split: bool) -> Nest:
    """For groups of any size if that loses nothing, and else for those of the workload.

    Knowing the size makes one index of `group * 256 + local`, and shows what a tile in local memory holds.
    """
    try:
        nest = find_nest(subject, same_launch=True, split=split)
    except DeclinedError:
        return _for_one_size(subject, split)
    if len({each.source.dim for each in nest.dimensions}) < len(nest.dimensions):
        with suppress(DeclinedError):
            return min(nest, _for_one_size(subject, split), key=lambda each: len(each.dimensions))
    return nest


def _for_one_size(subject: Subject, split: bool) -> Nest:
    first = subject.cases[0]
    if (shape := first.launch.block_shape(first.scalars)) is None:
        return find_nest(subject, same_launch=True, split=split)
    launch = replace(first.launch, block=tuple(map(as_expr, shape)))
    cases = tuple(replace(each, launch=launch, launch_origin=Origin.ANNOTATION) for each in subject.cases)
    nest = find_nest(pinned := replace(subject, cases=cases), same_launch=True, split=split)
    slow = f"its groups are {' x '.join(map(str, shape))}: otherwise it is right, but no faster"
    return replace(nest, conditions=(*same_block(pinned), *nest.conditions), assumptions=(*nest.assumptions, slow))
