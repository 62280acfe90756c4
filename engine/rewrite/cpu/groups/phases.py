"""Cuts a kernel into phases: runs of steps that one loop over the work-items can take."""

from dataclasses import dataclass

from modelblaster.engine.ir.access import accesses_in
from modelblaster.engine.ir.build import Builder
from modelblaster.engine.ir.effects import is_pure, reads_memory
from modelblaster.engine.ir.expressions import Name
from modelblaster.engine.ir.ranges import Range
from modelblaster.engine.ir.statements import Assign, Barrier, Body, Declare, Stmt
from modelblaster.engine.ir.walk import map_bodies, names_in, substitute_body
from modelblaster.engine.rewrite.cpu.groups.guards import narrowed
from modelblaster.engine.rewrite.cpu.groups.indices import Indices
from modelblaster.engine.rewrite.cpu.groups.uniform import is_outline


@dataclass(frozen=True)
class Phase(Stmt):
    """`steps` for each work-item in `axes`. They use indices that they do not declare; see `Indices`."""

    steps: Body
    axes: tuple[Range, ...]
    is_narrow: bool = False


def in_phases(body: Body, indices: Indices, code: Builder) -> Body:
    """What the group does once, with a `Phase` for all else. New names come from `code`."""
    uniformity, done, run = indices.uniformity, list[Stmt](), list[Stmt]()

    def close() -> None:
        if run:
            done.append(Phase(tuple(run), uniformity.group.axes))
            run.clear()

    for each in body:
        if isinstance(each, Declare) and each.name.id in indices.declares:
            continue
        if isinstance(each, Barrier):
            close()
        elif is_outline(each):
            close()
            done.append(map_bodies(each, lambda inner: in_phases(inner, indices, code)))
        elif uniformity.is_common(each):
            if not _may_go_first(each, run):
                close()
            elif isinstance(each, Assign) and isinstance(old := each.target, Name) and old.id in names_in(run):
                done.append(Declare(before := code.name(f"{old.id}_before", old.type), old))
                run[:] = substitute_body(run, {old.id: before})
            done.append(each)
        elif found := narrowed(each, indices):
            close()
            done.append(Phase(found.body, found.axes, found.is_narrow, comments=each.comments))
        else:
            run.append(each)
    close()
    return tuple(done)


def _may_go_first(step: Stmt, run: list[Stmt]) -> bool:
    """Whether a step of the whole group can be taken before the work-items' steps that precede it."""
    stores = not is_pure(run) or any(each.changes for each in accesses_in(tuple(run)))
    sets_variable = isinstance(step, Declare) or (isinstance(step, Assign) and isinstance(step.target, Name))
    return sets_variable and not (stores and reads_memory(step))
