"""The kernel with independent threads that computes what a cooperating one does."""

from contextlib import suppress
from dataclasses import replace

from modelblaster.engine.forms.cooperation.staging import unstaged
from modelblaster.engine.forms.cooperation.table import cooperates
from modelblaster.engine.forms.cooperation.teams import without_teams
from modelblaster.engine.forms.cooperation.tiles import untiled, with_constants
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.launches import Launches
from modelblaster.engine.forms.normalise.inline import inline_helpers
from modelblaster.engine.forms.normalise.kernel import with_plain_control, with_plain_indices
from modelblaster.engine.ir.effects import assigned, declared, has_opaque
from modelblaster.engine.ir.expressions import Binary, Expr, Name, Thread, ThreadId
from modelblaster.engine.ir.statements import DYNAMIC, Barrier, Body, Declare, For
from modelblaster.engine.ir.types import SIZE
from modelblaster.engine.ir.walk import find
from modelblaster.engine.workload.case import Subject


def alone(subject: Subject, also_transposes: bool = False) -> Subject:
    """Any kernel that neither stages tiles nor reduces rows in teams comes back as it is.

    A tile that only turns the data round is what a GPU's schedule would write too, so it stays unless asked for.
    The result is only for reading: its text is still the user's.
    """
    unit, kernel = subject.unit, subject.kernel
    if not any(cooperates(each.body) for each in (kernel, *unit.functions.values())):
        return subject
    taken = set(unit.identifiers)
    body = inline_helpers(unit, kernel, taken)
    dynamic = {each.name for each in find(body, Declare) if each.shape == (DYNAMIC,)}  # all name one memory
    if has_opaque(body) or not cooperates(body) or len(dynamic) > 1:
        return subject
    body = with_plain_control(body, subject, taken)
    if (plain := _without_tiles(body, subject, taken)) is None:
        try:
            subject, plain = without_teams(subject, body, frozenset(taken))
        except DeclinedError:
            return subject
    elif not also_transposes and not any(map(_carried, find(plain, For))):
        return subject
    unit = replace(unit, identifiers=frozenset(taken | declared(plain)))
    return replace(subject, unit=unit, kernel=replace(kernel, body=plain))


def _without_tiles(body: Body, subject: Subject, taken: set[str]) -> Body | None:
    block = Launches(subject).block
    try:
        plain = with_plain_indices(with_constants(body, block), subject, taken, _walks(body))
        return untiled(unstaged(plain, block))
    except DeclinedError:
        return None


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
