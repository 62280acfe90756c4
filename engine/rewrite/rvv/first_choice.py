"""The schedule that the cost model likes best, for a kernel that there is no time to search."""

from contextlib import suppress

from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.rewrite.design import Step, Variant, realise
from modelblaster.engine.rewrite.technique import Context
from modelblaster.engine.rewrite.techniques import rvv_register_blocks, rvv_vectorise
from modelblaster.engine.workload.case import Subject
from modelblaster.targets.device import Device


def first_choice(subject: Subject, device: Device) -> Variant | None:
    """None if every schedule declines. Nothing is run: the caller must check and time it."""
    context, options = Context(subject, device), []
    for technique in (rvv_vectorise.TECHNIQUE, rvv_register_blocks.TECHNIQUE):
        with suppress(DeclinedError):
            params = technique.space(context)[0]
            options.append((technique.writer(context, params).cycles, Step(technique.name, tuple(params.items()))))
    for _, step in sorted(options, key=lambda each: each[0]):
        with suppress(DeclinedError):
            return realise(context, [step])
    return None
