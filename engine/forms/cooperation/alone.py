"""The kernel with independent threads that computes what a cooperating one does."""

from contextlib import suppress
from dataclasses import replace

from modelblaster.engine.forms.cooperation.lanes import is_shared
from modelblaster.engine.forms.cooperation.staging import unstaged
from modelblaster.engine.forms.cooperation.table import cooperates, is_collective
from modelblaster.engine.forms.cooperation.teams import without_teams
from modelblaster.engine.forms.cooperation.tiles import untiled, with_constants
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.launches import Launches
from modelblaster.engine.forms.normalise.inline import inline_helpers
from modelblaster.engine.forms.normalise.kernel import with_plain_control, with_plain_indices
from modelblaster.engine.ir.effects import assigned, declared, has_opaque
from modelblaster.engine.ir.expressions import Binary, Expr, Name, Thread, ThreadId
from modelblaster.engine.ir.statements import DYNAMIC, Assign, Barrier, Body, Declare, For
from modelblaster.engine.ir.types import SIZE
from modelblaster.engine.ir.walk import find, names_in, walk
from modelblaster.engine.workload.case import Subject


def alone(subject: Subject, also_transposes: bool = False) -> Subject:
    """A kernel whose threads do not cooperate comes back as it is. Raises `DeclinedError` if they cannot be followed.

    A tile that only turns the data round is what a GPU's schedule would write too, so it stays unless asked for.
    The result is only for reading: its text is still the user's.
    """
    unit, kernel = subject.unit, subject.kernel
    if not any(cooperates(each.body) for each in (kernel, *unit.followed.values())):
        return subject
    taken = set(unit.identifiers)
    body = inline_helpers(unit, kernel, taken)
    dynamic = {each.name for each in find(body, Declare) if each.shape == (DYNAMIC,)}  # all name one memory
    if has_opaque(body) or not cooperates(body) or len(dynamic) > 1:
        return subject
    body = with_plain_control(body, subject, taken)
    try:
        plain = _without_tiles(body, subject, taken)
        if not also_transposes and not any(map(_carried, find(plain, For))):
            return subject
    except DeclinedError as as_tiles:
        try:
            subject, plain = without_teams(subject, body, frozenset(taken))
        except DeclinedError as as_teams:
            raise (as_teams if _merges(body) else as_tiles) from None
    unit = replace(unit, identifiers=frozenset(taken | declared(plain)))
    return replace(subject, unit=unit, kernel=replace(kernel, body=plain))


def _without_tiles(body: Body, subject: Subject, taken: set[str]) -> Body:
    block = Launches(subject).block
    plain = with_plain_indices(with_constants(body, block), subject, taken, _walks(body))
    return untiled(unstaged(plain, block))


def _merges(body: Body) -> bool:
    """Whether threads pass on what they have worked out, which is more like a reduction than like copying tiles."""
    stores = (each for each in find(body, Assign) if any(map(is_shared, find(each.target, Name))))
    changing = assigned(body) - assigned(each for loop in find(body, For) for each in loop.step)
    worked_out = any(each.op or names_in(each.value) & changing for each in stores)
    return worked_out or any(map(is_collective, walk(body)))


def _carried(loop: For) -> list[Name]:
    names = assigned(loop.body) - declared(loop.body)
    return [each for each in find(loop.body, Name) if each.id in names]


def _walks(body: Body) -> bool:
    """Whether a loop over tiles moves pointers or indices along with its counter."""
    loops = (each for each in find(body, For) if any(find(each, Barrier)))
    return any(name.type.depth or name.type.is_integer for loop in loops for name in _carried(loop))


def same_block(subject: Subject) -> tuple[Expr, ...]:
    """That a block is as the launches in view have it, which `alone` takes for granted."""
    found = []
    for dim in range(len(subject.cases[0].launch.size)):
        with suppress(DeclinedError):
            size = ThreadId(Thread.LOCAL_SIZE, dim, of=SIZE)
            found.append(Binary("==", size, Launches(subject).count(size)))
    return tuple(found)
