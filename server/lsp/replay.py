"""Makes an offer's edit afresh for a file that changed elsewhere. Shifting it could define a name or a helper twice."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from modelblaster.engine.episode.results import OtherFile
from modelblaster.engine.errors import InputError, NeedsInputError
from modelblaster.engine.forms.declined import DeclinedError
from modelblaster.engine.ir.expressions import Alias, Span
from modelblaster.engine.ir.statements import Declare
from modelblaster.engine.ir.unit import Kernel, Unit
from modelblaster.engine.ir.walk import find
from modelblaster.engine.llm.errors import ForbiddenError
from modelblaster.engine.llm.splicing import splice
from modelblaster.engine.rewrite.design import Step, realise
from modelblaster.engine.rewrite.technique import Context
from modelblaster.engine.syntax.conditionals import code_only
from modelblaster.engine.workload.case import Subject
from modelblaster.engine.workload.lines import lines_of
from modelblaster.engine.workload.subject import make_candidate, make_subject, read_beside
from modelblaster.server.lsp.footprint import footprint, name_of
from modelblaster.server.lsp.launchers import Texts
from modelblaster.server.lsp.reading import Setup
from modelblaster.server.lsp.record import Edit, Record

_TOKEN = re.compile(r"\.?\w+|\S")


def replay(offer: Record, setup: Setup, alone: Unit, unit: Unit) -> Edit | None:
    """The files after the offer's steps, or None unless that gives the very code that was verified.

    `alone` is the file by itself, and `unit` has its launches in other files. Both are read whole, so that nothing
    here rests on the excerpts that hints are made from.
    """
    device, result = offer.device, offer.result
    assert device and result.text
    try:
        if footprint(alone, offer.name) != footprint(setup.read(offer.basis), offer.name):
            return None
        subject = _subject(offer, setup, unit)
        edited = _beside(subject, {each.path: each.after for each in result.others})
        verified, _ = read_beside(edited, result.text)
        if result.proposal:
            replayed = splice(Context(subject, device), result.proposal, _as_verified(offer, setup, subject)).subject
        else:
            replayed = realise(Context(subject, device), [Step(*step) for step in result.steps]).subject
    except (DeclinedError, ForbiddenError, InputError, NeedsInputError):
        return None
    shapes = (_shape(verified, each) for each in verified.kernels if each.name == result.entry)
    if _shape(replayed.unit, replayed.kernel) not in shapes:
        return None
    pairs = zip(unit.launchers, replayed.unit.launchers, strict=True)
    return Edit(replayed.unit.text, tuple(OtherFile(a.path, a.text, b.text) for a, b in pairs if a.text != b.text))


def _subject(offer: Record, setup: Setup, unit: Unit) -> Subject:
    assert offer.device
    kernel = [each for each in unit.kernels if name_of(each) == offer.name][offer.overload]
    return make_subject(unit, kernel, offer.device.kind, setup.workspace, setup.flags)


def _beside(subject: Subject, texts: Texts) -> Subject:
    """Only to read another text by, since its own launches are not read again."""
    launchers = tuple(replace(each, text=texts.get(each.path, each.text)) for each in subject.unit.launchers)
    return replace(subject, unit=replace(subject.unit, launchers=launchers))


def _as_verified(offer: Record, setup: Setup, now: Subject) -> Subject:
    """A model's text may use what a rule had written, and is held against this as it then was against that."""
    result = offer.result
    assert result.text
    unit, _ = read_beside(_beside(now, {each.path: each.before for each in result.others}), offer.basis)
    original = _beside(_subject(offer, setup, unit), {each.path: each.after for each in result.others})
    return make_candidate(original, result.text, offer.entry)


def _shape(unit: Unit, kernel: Kernel) -> list[object]:
    """The tokens of a kernel, its launches and all that it uses.

    New names must avoid those in the file, so declared names are numbered. Keywords and built-ins stay as they are.
    """
    declared = _declared(unit, kernel)
    codes = {None: code_only(unit.text)} | {each.path: code_only(each.text) for each in unit.launchers if each.kernels}

    def tokens(spans: Iterable[Span], numbers: dict[str, str], file: Path | None = None) -> list[str]:
        code = codes[file]
        words = (word for start, end in spans for word in _TOKEN.findall(code, start, end))
        return [numbers.setdefault(word, f"@{len(numbers)}") if word in declared else word for word in words]

    numbers: dict[str, str] = {}
    own = tokens([kernel.span], numbers)
    for site in unit.sites_of(kernel):
        own += tokens([site.span, *(each.declaration for each in site.variables)], numbers, site.file)
    used = sorted(tokens([span], dict(numbers)) for span in kernel.depends)  # a helper that is reused lies elsewhere
    return [own, used, [(line.tag, line.text) for line in lines_of(unit, kernel)]]


def _declared(unit: Unit, kernel: Kernel) -> set[str]:
    names = {each.name for site in unit.sites_of(kernel) for each in site.variables}
    for function in (kernel, *(each for each in unit.functions.values() if each.span in kernel.depends)):
        names |= {function.name, *(each.id for each in function.params)}
        names |= {each.name.id for each in find(function.body, Declare)}
    used = " ".join(unit.text[start:end] for start, end in kernel.depends)
    return names | {each.name for each in find(kernel.body, Alias)}.intersection(_TOKEN.findall(used))
