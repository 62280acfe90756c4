"""What the actor and the fixer are asked. This is all of the user's that leaves the machine for them."""

import re
from collections.abc import Iterator, Sequence

from modelblaster.engine.forms.in_place import shared_buffers
from modelblaster.engine.llm.brief import Brief
from modelblaster.engine.llm.framing import one_line, quoted
from modelblaster.engine.llm.proposal import Proposal
from modelblaster.engine.llm.splicing import LONGEST_SHOWN
from modelblaster.engine.llm.view import View
from modelblaster.engine.rewrite.technique import Context
from modelblaster.engine.workload.case import Case, Fill, Origin, Subject
from modelblaster.engine.workload.flags import defines_of
from modelblaster.engine.workload.spelling import spell, spell_launch
from modelblaster.targets.device import Device, DeviceKind
from modelblaster.targets.language import Language

MOST_LINES = 12  # of any one list
LONGEST_EXAMPLE = 8000  # characters


def actor_prompt(context: Context, brief: Brief) -> str:
    metrics = [f"state: {brief.state}", *(f"{name}: {value}" for name, value in brief.metrics.items())]
    advice = brief.advice
    sections = [
        *_task(context, brief),
        *_best(brief),
        f"## Profile of the {'fastest version' if brief.best else 'original'}\n" + _bullets(metrics, 30),
        _listing("Tried in this search", "attempts", brief.tried),
        _listing("Notes from earlier searches", "notes", advice.notes),
        _listing("Constraints found in earlier searches", "constraints", advice.constraints),
        advice.example and "## A verified example\n" + quoted("example", advice.example, LONGEST_EXAMPLE),
        _request(brief),
    ]
    return "\n\n".join(filter(None, sections))


def fixer_prompt(context: Context, brief: Brief, failed: Proposal, faults: Sequence[str]) -> str:
    """Each call stands alone, so that a repair costs no more than the one before."""
    launch = f"\nIts launch: {one_line(failed.launch)}" if failed.launch else ""
    sections = [
        *_task(context, brief),
        _listing("Constraints found in earlier searches", "constraints", brief.advice.constraints),
        f"## A version that failed\nTechnique: {failed.technique}{launch}\n"
        + quoted("failed", failed.code, LONGEST_SHOWN),
        "## Why it failed\n" + quoted("failure", faults[-1]),
        _listing("Why the versions before it failed", "earlier-failures", faults[:-1]),
        "## Your task\nFind the cause and repair it, keeping the speed. Mend the whole kind of fault, not only the "
        "case that is named. Give the complete code again, in the same form.",
    ]
    return "\n\n".join(filter(None, sections))


def _task(context: Context, brief: Brief) -> Iterator[str]:
    view = View(context.subject)
    yield "## The user's original\n" + quoted("original", view.text, LONGEST_SHOWN)
    if view.remarks.strip():
        yield "The comment above it, which stays in the file:\n" + quoted("comment", view.remarks)
    yield "## How it runs\n" + _bullets(list(dict.fromkeys(_workload(context.subject, view))), 40)
    yield "## The device\n" + _bullets(list(_device(context.device)))
    yield _listing("Checked on this device", "target-notes", brief.target_notes, 30)


def _best(brief: Brief) -> Iterator[str]:
    if best := brief.best:
        launch = "" if best.unit.language is Language.RVV else f"\nIts launch: {_launch(best.cases[0], best)}"
        heading = f"## The fastest version so far: {brief.speedup:.2f} times as fast as the original"
        yield f"{heading}{launch}\n" + quoted("fastest", View(best).text, LONGEST_SHOWN)


def _request(brief: Brief) -> str:
    goal = "Beat the fastest version so far: go on from it, or start afresh." if brief.best else "Make it faster."
    if (idea := brief.idea) is None:
        return f"## Your task\n{goal} Choose the technique yourself."
    lines = [
        f"{idea.name}: {idea.summary}",
        *[f"A built-in rule could not apply it: {idea.declined}"] * bool(idea.declined),
    ]
    return (
        f"## Your task\n{goal} This technique is suggested:\n{quoted('technique', _bullets(lines))}\n"
        "If it is the heart of your version, give its name. If it does not suit this kernel or you see a better way, "
        "use your own and give that a new name."
    )


def _workload(subject: Subject, view: View) -> Iterator[str]:
    """Guessed extents and the test data's ranges are left out: a model would take them for promises."""
    for case in subject.cases:
        scalars = " ".join(
            f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in case.scalars.items()
        )
        instance = f" as {case.entry}" if "<" in case.entry else ""
        yield f"It is timed{instance}{f' with {scalars}' * bool(scalars)}, and checked with many other values"
        if subject.unit.language is not Language.RVV:
            yield f"Launch: {_launch(case, subject)}"
        stated = {name: each for name, each in case.buffers.items() if each.origin is Origin.ANNOTATION}
        if stated:
            yield "Buffer sizes, in elements: " + " ".join(f"{name}[{spell(e.elements)}]" for name, e in stated.items())
        for name, (low, high) in ((n, e.bounds) for n, e in stated.items() if e.bounds and e.fill.is_whole):
            order = "in ascending order" if stated[name].fill is Fill.ASCENDING else "in any order"
            yield f"{name} holds whole numbers from {spell(low)} up to but not including {spell(high)}, {order}"
    yield from (f"Requirement that every call meets: {spell(each)}" for each in subject.requires)
    for group in shared_buffers(subject):
        yield f"A launch passes ONE buffer as {' and '.join(group)}: be right for that, and use no restrict"
    if not shared_buffers(subject):
        yield "Buffers that are written overlap no other"
    for name, value in defines_of(subject.build_flags).items():
        if name in view.text:
            yield f"The build sets {name}={value} and may set it otherwise, so use it by name"
    if subject.kernel.name in subject.unit.escaping:
        yield "Other code uses this kernel too, so your version is added beside it"


def _launch(case: Case, subject: Subject) -> str:
    text = spell_launch(case.launch, subject.unit.language)
    if case.launch_origin is Origin.GUESS:
        return f"{text}. That is a guess: under it, be right for every group size and for more or fewer threads"
    if case.launch.block is None:
        return f"{text}. The driver chooses the local size, so be right for any"
    return text + "; global is rounded up to a multiple of local" * (subject.unit.language is Language.OPENCL)


def _device(device: Device) -> Iterator[str]:
    yield one_line(", ".join(filter(None, (device.name, device.architecture, device.compiler))))
    if device.language is Language.RVV:
        yield f"VLEN {device.vector_bytes * 8}" + "; cycles are estimated by a model of the core" * device.estimated
    elif device.kind is DeviceKind.CPU:
        yield f"{device.compute_units} cores, vectors of {device.vector_bytes} bytes"
    else:
        yield f"{device.compute_units} compute units, warps of {device.warp}"
        yield f"At most {device.max_block} threads and {device.local_memory} bytes of shared memory in a block"
    if features := sorted(each for each in device.features if not each.startswith(("cl_", "emulator"))):
        yield "Features: " + ", ".join(features)


def _listing(heading: str, label: str, lines: Sequence[str], most: int = MOST_LINES) -> str:
    return f"## {heading}\n{quoted(label, _bullets(lines, most), 8000)}" if lines else ""


def _bullets(lines: Sequence[str], most: int = MOST_LINES) -> str:
    return "\n".join(f"- {one_line(each, 500)}" for each in lines[:most])


def fault_for_fixer(reason: str, log: str, failed: Subject | None) -> str:
    """With the compiler's errors, and the lines that they mean: it counts those of the user's file."""
    if failed is None:
        return reason
    faults = [reason, *(each for each in log.splitlines() if each not in reason)][:MOST_LINES]
    places = (
        each for found in re.findall(r"\blines? ([\d, ]+)", " ".join(faults)) for each in re.findall(r"\d+", found)
    )
    lines, shown = dict(enumerate(failed.unit.text.split("\n"), 1)), View(failed).text
    quotes = {number: lines.get(int(number), "").strip() for number in places}
    return "\n".join(
        [*faults, *(f"line {number} is: {line}" for number, line in quotes.items() if line and line in shown)]
    )
