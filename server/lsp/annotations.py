"""What is wrong in a file's annotations, and where."""

import logging
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from modelblaster.engine.errors import BLANKS, InputError, NeedsInputError
from modelblaster.engine.ir.expressions import Span
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.project.launchers import with_launchers
from modelblaster.engine.syntax.excerpts import Piece
from modelblaster.engine.syntax.pieces import Role
from modelblaster.engine.syntax.tokens import WORD
from modelblaster.engine.workload.files import Folders
from modelblaster.engine.workload.flags import flags_for
from modelblaster.engine.workload.lines import Line, lines_in, lines_of
from modelblaster.targets.device import DeviceKind
from modelblaster.targets.language import Language

_BLAME = re.compile(r"line (\d+): (.*)", re.DOTALL)
_OTHER_LINE = re.compile(r", on line \d+")  # which would be a line of the excerpt
_MOST_FAULTS = 8  # above one kernel
_SET = re.compile(r"(\w+)\s*=(?!=)")
_BLANK = re.compile(rf"=({'|'.join(BLANKS)})\b")
_QUOTED = re.compile(r"`(\w+)`")


@dataclass(frozen=True)
class Fault:
    span: Span
    message: str
    is_about_file: bool = False


def looks_sound(unit: Unit, kernel: Kernel, kind: DeviceKind, workspace: Path | None, flags: Sequence[str]) -> bool:
    """Without the kernel's body: inferring from that takes longer than all the hints, and only confirms a fault."""
    return not lines_of(unit, kernel) or not _error(unit, replace(kernel, body=()), kind, workspace, flags)


def grounds_of(kernel: Kernel, head: str, holder: Piece, pieces: Sequence[Piece]) -> Hashable:
    """All that `looks_sound` rests on. `head` is the text of the kernel's piece, `holder`, as far as its body."""
    words, kept = set(WORD.findall(head)), []
    pending = [each for each in pieces if each is not holder or each.macros]
    while bearing := [each for each in pending if _bears_on(each, kernel.name, words)]:
        kept += bearing
        pending = [each for each in pending if each not in bearing]
        words.update(*(each.words for each in bearing))
    if any("##" in each.text or "load(" in each.text for each in kept) or "load(" in head:
        return object()  # a pasted name could be any, and a file can change
    return head, kernel.undefined, tuple(kept)


def _bears_on(piece: Piece, kernel: str, words: set[str]) -> bool:
    declared = piece.macros | piece.names
    return not declared or piece.role is Role.BRANCHED or kernel in piece.words or not declared.isdisjoint(words)


def faults_of(
    unit: Unit, kernel: Kernel, kind: DeviceKind, workspace: Path | None, flags: Sequence[str]
) -> list[Fault]:
    """The first on each line that would stop an episode, once the file's `@build` lines are right."""
    faults: list[Fault] = []
    lost: set[str] = set()  # what the faulty lines set: another line is not to blame for missing it
    for _ in range(_MOST_FAULTS):
        if (found := _first_fault(unit, kernel, kind, workspace, flags)) is None:
            break
        fault, line = found
        if lost.isdisjoint(set(WORD.findall(fault.message)).intersection(WORD.findall(line.text))):
            faults.append(fault)
        lost.update(set(_SET.findall(line.text)).difference(each.id for each in kernel.params))
        start, end = line.span
        unit = replace(unit, text=unit.text[:start] + " " * (end - start) + unit.text[end:])
    return sorted(faults, key=lambda fault: fault.span)


def _first_fault(
    unit: Unit, kernel: Kernel, kind: DeviceKind, workspace: Path | None, flags: Sequence[str]
) -> tuple[Fault, Line] | None:
    lines = [line for line in lines_of(unit, kernel) if line.tag != "build"]
    if not lines or looks_sound(unit, kernel, kind, workspace, flags):
        return None
    if build_faults(unit.text, unit.language, unit.path, workspace):
        return None
    error = _error(unit, kernel, kind, workspace, flags)
    if "is not a parameter" in error and unit.language is Language.CUDA and not unit.sites_of(kernel):
        unit = with_launchers(unit, workspace, flags)  # it may be a variable of a launch in another file
        kernel = next((each for each in unit.kernels if each.span == kernel.span), kernel)
        error = _error(unit, kernel, kind, workspace, flags)
    return _placed(error, lines)


def _error(unit: Unit, kernel: Kernel, kind: DeviceKind, workspace: Path | None, flags: Sequence[str]) -> str:
    from modelblaster.engine.workload.subject import make_subject  # slow to load, and most files need none of it

    try:
        make_subject(unit, kernel, kind, workspace, flags)
    except NeedsInputError:
        pass
    except InputError as error:
        return str(error)
    except Exception:  # a fault of ours in inferring must not cost the file its hints
        logging.getLogger(__name__).exception("cannot check the annotations of %s", kernel.name)
    return ""


def build_lines(text: str) -> list[Line]:
    return [line for line in lines_in(text) if line.tag == "build"] if "@build" in text else []


def build_faults(text: str, language: Language, path: Path | None, workspace: Path | None) -> list[Fault]:
    faults = []
    for line in build_lines(text):
        if (blank := _BLANK.search(text, *line.span)) and not re.search(rf"(define\s+|-D){blank[1]}\b", text):
            faults.append(Fault(Span(*blank.span(1)), f"@build: fill in `{blank[1]}`"))
            continue
        try:
            flags_for(f"// @build{line.text}", language, Folders.of(path, workspace))
        except InputError as error:
            faults.append(Fault(line.span, str(error).removeprefix("line 1: ")))
    return faults


def _placed(error: str, lines: Sequence[Line]) -> tuple[Fault, Line] | None:
    """On the word that the message is about, if the line has it; else on the line."""
    blame = _BLAME.match(error)
    line = next((each for each in lines if blame and each.number == int(blame[1])), None)
    if blame is None or line is None:
        return None
    span, message = line.span, _OTHER_LINE.sub("", blame[2])
    name = _QUOTED.match(message.partition(": ")[2])
    if name and name[1] in BLANKS:
        message = f"@{line.tag}: fill in `{name[1]}`"
    if found := name and re.search(rf"\b{name[1]}\b", line.text):
        start = span.end - len(line.text)
        span = Span(start + found.start(), start + found.end())
    return Fault(span, message, "load(" in line.text), line
