"""A kernel whose teams of threads each reduce a row, as the kernel with one thread for each row."""

from contextlib import suppress
from dataclasses import replace

from modelblaster.engine.forms.cooperation.lanes import Team
from modelblaster.engine.forms.cooperation.serial import Serial
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.forms.launches import Launches
from modelblaster.engine.ir.build import cdiv, fresh_name
from modelblaster.engine.ir.expressions import Expr, Name, Thread, ThreadId, as_expr
from modelblaster.engine.ir.launch import WARP, Launch
from modelblaster.engine.ir.polynomial import Poly
from modelblaster.engine.ir.statements import Body
from modelblaster.engine.ir.types import INT, Space
from modelblaster.engine.ir.walk import find
from modelblaster.engine.workload.case import Subject
from modelblaster.targets.language import Language

_LARGEST = 1024


def without_teams(subject: Subject, body: Body, taken: frozenset[str]) -> tuple[Subject, Body]:
    """The subject under launches with one thread for each team, and that thread's body."""
    blocks = {(*(case.launch.block_shape(case.scalars) or (0,)), 1, 1)[:3] for case in subject.cases}
    if not all(0 < block[0] <= _LARGEST for block in blocks):
        raise DeclinedError("its threads cooperate, in groups whose size the driver chooses")
    has_memory = any(name.type.space is Space.LOCAL for name in find(body, Name))
    calls = (each for each in find(body, Expr) if getattr(each, "name", "").startswith("work_group"))
    if (has_memory or any(calls)) and any(block[1:] != (1, 1) for block in blocks):
        raise DeclinedError("its threads cooperate along more than one dimension")
    lane, count = Name(fresh_name("lane", taken), of=INT), None
    with suppress(DeclinedError):
        count = Launches(subject).count(ThreadId(Thread.LOCAL_SIZE, 0))
    if subject.unit.language is Language.CUDA and not has_memory and not any(block[0] % WARP for block in blocks):
        with suppress(DeclinedError):
            return _as(subject, body, taken, {Team(lane, WARP, True, as_expr(WARP))})
    return _as(subject, body, taken, {Team(lane, block[0], False, count) for block in blocks})


def _as(subject: Subject, body: Body, taken: frozenset[str], teams: set[Team]) -> tuple[Subject, Body]:
    serial, *others = {Serial(team, body, subject.kernel.params, {*taken, team.lane.id}).body() for team in teams}
    if others:
        raise DeclinedError("what it computes depends on its block size, which is not always the same")
    cases = tuple(replace(case, launch=_of_teams(case.launch, next(iter(teams)))) for case in subject.cases)
    return replace(subject, cases=cases), serial


def _of_teams(launch: Launch, team: Team) -> Launch:
    assert launch.block
    sizes = launch.size if launch.in_blocks else tuple(map(_quotient, launch.size, launch.block))
    across = _quotient(launch.block[0], as_expr(WARP)) if team.is_warp else as_expr(1)
    return Launch(sizes, (across, *launch.block[1:]), in_blocks=True)


def _quotient(total: Expr, size: Expr) -> Expr:
    exact = Poly.of(total).divided_by(Poly.of(size))
    return cdiv(total, size) if exact is None else exact.expr()
