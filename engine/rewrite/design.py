"""A design is a list of steps: a value that can be stored, replayed on another kernel and tuned."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.rewrite.beside import add_beside
from modelblaster.engine.rewrite.edit import apply_rewrite, goes_beside
from modelblaster.engine.rewrite.registry import techniques
from modelblaster.engine.rewrite.technique import Context, Stage
from modelblaster.engine.rewrite.type_guards import with_type_guards
from modelblaster.engine.workload.case import Subject
from modelblaster.targets.language import Language


@dataclass(frozen=True)
class Step:
    technique: str
    params: tuple[tuple[str, int], ...] = ()


@dataclass(frozen=True)
class Variant:
    subject: Subject
    steps: tuple[Step, ...]
    notes: tuple[str, ...]
    assumptions: tuple[str, ...]


def realise(context: Context, steps: Sequence[Step]) -> Variant:
    """Applies the steps in the order of their stages, each to the last one's result. Raises `DeclinedError`."""
    known = techniques()
    if unknown := [step.technique for step in steps if step.technique not in known]:
        raise DeclinedError(f"there is no technique called `{unknown[0]}`")
    if sum(known[step.technique].stage is Stage.SCHEDULE for step in steps) > 1:
        raise DeclinedError("a design has at most one schedule")
    ordered = tuple(sorted(steps, key=lambda step: known[step.technique].stage))
    subject = context.subject
    notes: list[str] = []
    assumptions: list[str] = []
    for step in ordered:
        rewrite = known[step.technique].apply(replace(context, subject=subject), dict(step.params))
        rewrite = with_type_guards(subject, rewrite)
        if notes and goes_beside(subject, rewrite):
            # The earlier steps belong in the new kernel too, and the user's must stay as it is.
            return realise(replace(context, subject=add_beside(context.subject)), ordered)
        if known[step.technique].stage is Stage.SCHEDULE and _is_called(subject) and not goes_beside(subject, rewrite):
            raise DeclinedError("another function calls it, perhaps not in every work-item or with the same arguments")
        subject = apply_rewrite(subject, rewrite)
        notes.append(rewrite.note)
        assumptions += rewrite.assumptions
    return Variant(subject, ordered, tuple(notes), tuple(dict.fromkeys(assumptions)))


def _is_called(subject: Subject) -> bool:
    """A schedule moves work between work-items, which holds only if the host launches the kernel."""
    return subject.unit.language is Language.OPENCL and subject.kernel.name in subject.unit.escaping
