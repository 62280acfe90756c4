"""A kernel as the nest that the CPU schedules start from."""

from dataclasses import replace
from functools import lru_cache, reduce
from itertools import product

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.identity import Keyed
from modelblaster.engine.forms.nest import Nest, stride
from modelblaster.engine.forms.normalise.declarations import drop_unused
from modelblaster.engine.ir.access import Use, scope_for
from modelblaster.engine.ir.effects import is_pure, reads_memory
from modelblaster.engine.ir.expressions import Binary, Call, Cast, Expr
from modelblaster.engine.ir.logic import all_of, conjuncts
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.scope import Scope
from modelblaster.engine.ir.statements import Declare, If
from modelblaster.engine.ir.types import LONG
from modelblaster.engine.ir.walk import substitute
from modelblaster.engine.rewrite.cpu.as_built import with_branches_taken
from modelblaster.engine.rewrite.cpu.builtins import without_sincos
from modelblaster.engine.rewrite.cpu.byte_steps import in_elements
from modelblaster.engine.rewrite.cpu.components import in_components
from modelblaster.engine.rewrite.cpu.flags import with_fields_counted, with_flags_settled
from modelblaster.engine.rewrite.cpu.float_atomics import with_float_atomics
from modelblaster.engine.rewrite.cpu.group_size import nest_in_groups
from modelblaster.engine.rewrite.cpu.helpers import with_records_in_sight
from modelblaster.engine.rewrite.cpu.layout import Layout
from modelblaster.engine.rewrite.cpu.limits import wide
from modelblaster.engine.rewrite.cpu.structs import in_fields
from modelblaster.engine.rewrite.cpu.unordered import NO_RACES, unordered_nest
from modelblaster.engine.rewrite.technique import Context
from modelblaster.targets.device import DeviceKind
from modelblaster.targets.language import Language


def check_cpu(context: Context) -> None:
    if context.device.kind is not DeviceKind.CPU or context.subject.unit.language is not Language.OPENCL:
        raise DeclinedError("it is for OpenCL on a CPU")


def cpu_nest(context: Context, split: bool = True, in_step: bool = False) -> Nest:
    """`in_step` is for a schedule that only runs the points side by side, and so needs no proof that they are apart."""
    check_cpu(context)
    if isinstance(found := _found(Keyed((id(context.subject), context.device), context), split), str):
        raise DeclinedError(found)
    if NO_RACES in found.assumptions and not in_step:
        raise DeclinedError("it reads the buffer that it writes, where another thread may write")
    return found


@lru_cache(maxsize=4)  # every schedule asks again for each setting, and this is most of what a setting costs
def _found(key: Keyed[Context], split: bool) -> Nest | str:
    try:
        return _read(key.value, split)
    except DeclinedError as error:
        return str(error)


def _read(context: Context, split: bool) -> Nest:
    subject, aligned = in_elements(with_branches_taken(context.subject))
    subject = with_float_atomics(subject)
    subject = with_records_in_sight(subject)
    subject = replace(subject, kernel=replace(subject.kernel, body=without_sincos(subject.kernel.body)))
    subject, conditions = with_flags_settled(subject)
    try:
        nest = _clipped(context, nest_in_groups(subject, split))
        nest = replace(nest, conditions=(*nest.conditions, *_within_rows(context, nest)))
    except DeclinedError as unproven:
        try:
            nest = unordered_nest(subject)
        except DeclinedError:
            raise unproven from None
    conditions += (*aligned, *nest.conditions)
    nest = _in_whole_rows(context, replace(nest, conditions=conditions))
    return in_components(in_fields(with_fields_counted(subject, nest)))


def _within_rows(context: Context, nest: Nest) -> list[Expr]:
    """Where no guard ends a row, a wider launch stores into the next one. The kernel's own code keeps that race."""
    layout, found = Layout(context, nest), dict[Expr, None]()
    unguarded = (each for each in nest.dimensions if nest.scope.poly(each.needed) == Poly.of(each.launched))
    for each, store, other in product(unguarded, nest.accesses, nest.axes):
        width = stride(store, other.name) if store.use is Use.WRITE and other.name not in each.axes else None
        is_row = stride(store, each.axes[-1]) == Poly.of(1)
        if width and is_row and (layout.size(width) or 0) >= (layout.size(each.launched) or 1):
            found[wide(each.launched) <= width.expr()] = None
    return list(found)


def _in_whole_rows(context: Context, nest: Nest) -> Nest:
    """Drops a guard on a flat index, such as `i < n`, if in the workload it cuts no row short."""
    *head, guarded = nest.body or (None,)
    declares = [each for each in head if isinstance(each, Declare) and is_pure(each) and not reads_memory(each)]
    if not isinstance(guarded, If) or guarded.otherwise or len(declares) < len(head):
        return nest
    scope = reduce(Scope.declaring, declares, scope_for(nest.body, nest.scope))
    layout, last = Layout(context, nest), {axis.name.id: wide(axis.stop) - 1 for axis in nest.axes}
    kept, conditions = conjuncts(guarded.condition), []
    for each, guard in product(nest.dimensions, tuple(kept)):
        if isinstance(guard, Binary) and guard.op == "<" and guard.right == each.needed and guard in kept:
            final = substitute(each.position, last)
            whole = (layout.size(final) or 0) + 1 == layout.size(each.needed)
            if whole and len(each.axes) > 1 and scope.poly(guard.left) == scope.poly(each.position):
                kept.remove(guard)
                conditions.append(final < each.needed)
    if not conditions:
        return nest
    rest = all_of(kept)
    body = drop_unused((*declares, *((replace(guarded, condition=rest),) if rest else guarded.then)))
    return replace(nest, body=body, conditions=(*nest.conditions, *conditions))


def _clipped(context: Context, nest: Nest) -> Nest:
    """Where the workload's own launch stops short of a guard, the launch is the axis's limit too."""
    layout = Layout(context, nest)
    for at, each in enumerate(nest.dimensions):
        short = (layout.size(each.launched) or 0) < (layout.size(each.needed) or 0)
        if short and len(each.axes) == 1 and not each.strided:
            axis = nest.axis(each.axes[0].id)
            launched = Cast(each.launched, of=LONG) + (Poly.of(axis.name) - each.position).expr()
            stop = Call("min", (Cast(axis.stop, of=LONG), launched), "min", pure=True, of=LONG)
            axes = tuple(replace(axis, stop=stop) if other is axis else other for other in nest.axes)
            dimensions = (*nest.dimensions[:at], replace(each, needed=each.launched), *nest.dimensions[at + 1 :])
            nest = replace(nest, axes=axes, dimensions=dimensions)
    return nest
