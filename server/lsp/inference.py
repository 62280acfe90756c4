"""What an episode would take for a kernel's workload. It reads the host code too, so it is done only when asked for."""

import logging
import re
from contextlib import suppress
from dataclasses import dataclass, field

from modelblaster.engine.errors import InputError, NeedsInputError
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.syntax.mending import mended
from modelblaster.engine.workload.case import Buffer, Case, Fill, Origin, Subject
from modelblaster.engine.workload.spelling import spell, spell_launch
from modelblaster.server.lsp.analysis import Analysis
from modelblaster.server.lsp.footprint import name_of
from modelblaster.server.lsp.launchers import Texts, launched
from modelblaster.server.lsp.reading import Found
from modelblaster.targets.device import DeviceKind
from modelblaster.targets.language import Language

Items = dict[str, dict[str, str]]  # by an annotation's tag, and then by name


@dataclass(frozen=True)
class Inference:
    items: Items = field(default_factory=dict)
    guesses: tuple[str, ...] = ()
    is_captured: bool = False
    missing: str = ""  # what cannot be inferred; `items` then has blanks for it


def infer(analysis: Analysis, kernel: Found, opened: Texts) -> Inference:
    """Empty if an annotation is malformed. Where the device is not known, there are sizes for a CPU and for a GPU."""
    from modelblaster.engine.workload.subject import make_subject  # slow to load

    setup = analysis.setup
    assert setup
    try:
        unit, own = _in_context(analysis, kernel, opened)
        if own is None:
            return Inference()
        subject = make_subject(unit, own, analysis.kind or DeviceKind.CPU, setup.workspace, setup.flags)
    except InputError:
        return Inference()
    except NeedsInputError as error:
        return Inference(items_in(error.lines), missing=str(error))
    except Exception:  # a fault of ours must not cost the hover, or the other actions
        logging.getLogger(__name__).exception("cannot infer the workload of %s", kernel.name)
        return Inference()
    on_gpu = None
    with suppress(InputError, NeedsInputError):
        on_gpu = None if analysis.kind else make_subject(unit, own, DeviceKind.GPU, setup.workspace, setup.flags)
    return Inference(_items(subject, on_gpu), subject.guesses, subject.cases[0].recording is not None)


def _in_context(analysis: Analysis, kernel: Found, opened: Texts) -> tuple[Unit, Kernel | None]:
    """Only CUDA has host code in the kernel's file, and so needs all of it."""
    setup, text = analysis.setup, analysis.text.source
    assert setup
    if setup.language is not Language.CUDA:
        unit = kernel.reading.alone()
        return unit, next((each for each in reversed(unit.kernels) if name_of(each) == kernel.name), None)
    unit = launched(setup, analysis.whole if (whole := mended(text)) == text else setup.read(whole), opened)
    return unit, next((each for each in unit.kernels if each.name_span == kernel.name_span), None)


def items_in(lines: tuple[str, ...]) -> Items:
    found: Items = {}
    for tag, *items in (line.partition("@")[2].split() for line in lines):
        found.setdefault(tag, {}).update({re.split(r"[=\[]", item)[0]: item for item in items})
    return found


def _items(subject: Subject, on_gpu: Subject | None) -> Items:
    case, language = subject.cases[0], subject.unit.language
    if case.recording:
        return {}  # nothing is guessed, and sizes without the recorded contents would be a worse workload
    own = _scalars(case) | {name: _buffer(name, each) for name, each in case.buffers.items()}
    items = {"workload": own}
    if on_gpu:
        items["workload[gpu]"] = {name: e for name, e in _scalars(on_gpu.cases[0]).items() if e != own.get(name)}
    if case.launch_origin is Origin.GUESS and language is not Language.RVV:
        items["launch"] = {"": spell_launch(case.launch, language)}
    return items


def _scalars(case: Case) -> dict[str, str]:
    return {name: f"{name}={value}" for name, value in case.scalars.items() if name not in case.passed}


def _buffer(name: str, buffer: Buffer) -> str:
    size = f"{name}[{spell(buffer.elements)}]"
    if buffer.bounds:
        return f"{size}={buffer.fill}({','.join(map(spell, buffer.bounds))})"
    return f"{size}=zeros" if buffer.fill is Fill.ZEROS else size
