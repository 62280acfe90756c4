"""Completion inside annotations and suppression comments. Everywhere else it is left to clangd."""

import re
from collections.abc import Iterator
from dataclasses import replace

from lsprotocol import types

from modelblaster.engine.hints.registry import rules
from modelblaster.engine.ir.expressions import Span
from modelblaster.engine.workload.annotations import known_names
from modelblaster.server.lsp.analysis import Analysis
from modelblaster.server.lsp.reading import Reading
from modelblaster.server.lsp.session import Session
from modelblaster.targets.language import Language

TAGS = {
    "workload": "A case to time: `name=value` for scalars and `name[elements]` for buffers. The rest is inferred.",
    "launch": "How the kernel is launched: `global=(..) local=(..)`, or in CUDA `grid=(..) block=(..) shared=BYTES`.",
    "require": "A condition on the scalars that every caller meets, such as `K%4==0`. A variant may rely on it.",
    "build": "Compiler flags for the whole file, such as `-DTILE=16`.",
}
_FILLS = {
    "ints(": "whole numbers: ints(lo,hi), hi excluded",
    "ascending(": "whole numbers in order: ascending(lo,hi), hi excluded",
    "uniform(": "fractions: uniform(lo,hi)",
    "zeros": "all zero",
    'load("': 'from a file: load("x.npy")',
}
_FUNCTIONS = {"cdiv(": "a division that rounds up", "min(": "the least", "max(": "the greatest"}
_LAUNCH = {
    Language.OPENCL: {"global=(": "work-items in all", "local=(": "work-items in a group"},
    Language.CUDA: {"grid=(": "blocks", "block=(": "threads in a block", "shared=": "bytes of dynamic shared memory"},
}
_ANNOTATION = re.compile(r"[ \t]*(?://[/!]*|/\*[*!]*|\*)[ \t]*@(\w*)(.*?)([^\W\d][\w.]*|\w*)")
_SUPPRESSION = re.compile(r"modelblaster:\s*(ignore(?:-file)?\[(?:[\w-]*[\s,]+)*)?([\w-]*)$")
_Kind = types.CompletionItemKind
_Choice = tuple[str, str, _Kind]  # the text, and what it is


async def completion(session: Session, params: types.CompletionParams) -> list[types.CompletionItem] | None:
    document = session.documents.get(params.text_document.uri)
    if document is None:
        return None
    source, end = document.buffer.source, document.buffer.offset(params.position)
    typed = source[document.buffer.offset(types.Position(params.position.line, 0)) : end]
    if "@" not in typed and "modelblaster:" not in typed:
        return None  # at once, since editors wait for every server
    analysis = await session.analysis(document)
    at = analysis.text.offset(params.position)
    word, choices = _choices(analysis, typed, at) if analysis.language else ("", [])
    replaced = analysis.text.range(Span(at - len(word), at))
    return [
        types.CompletionItem(
            text.rstrip(' =[("'), kind=kind, detail=what, sort_text=f"{n:03}", text_edit=types.TextEdit(replaced, text)
        )
        for n, (text, what, kind) in enumerate(choices)
    ] or None


def _choices(analysis: Analysis, typed: str, at: int) -> tuple[str, list[_Choice]]:
    """The word that is being typed, and what it could become."""
    if match := _SUPPRESSION.search(typed):
        if match[1] is None:
            return match[2], _all({"ignore[": "on a line or a kernel", "ignore-file[": "in the file"}, _Kind.Keyword)
        suited = (rule for rule in rules() if analysis.language in rule.languages)
        return match[2], _all({rule.name: rule.what for rule in suited}, _Kind.EnumMember)
    kernel = next((each for each in analysis.kernels if at < each.span.end), None)
    if (match := _ANNOTATION.fullmatch(typed)) is None or (kernel and at > kernel.name_span.start):
        return "", []
    tag, before, word = match.groups()
    if not before:
        tags = (each for each in TAGS if each != "launch" or analysis.language in _LAUNCH)
        return tag, _all({f"{each} ": TAGS[each].replace("`", "") for each in tags}, _Kind.Keyword)
    return word, list(_within(tag, before, kernel.reading, analysis.text.source)) if kernel else []


def _within(tag: str, before: str, reading: Reading, source: str) -> Iterator[_Choice]:
    is_open = sum(map(before.count, "([")) > sum(map(before.count, ")]"))
    starts_item = not is_open and bool(re.search(r"(?:^|[\w)\]])[\s,]+$", before))
    given = set(re.findall(r"([\w.]+)\s*[=\[]", before))
    params = reading.kernel.inputs
    if tag == "build":
        names = reading.kernel.undefined if before.endswith(("-", "-D")) else ()
        yield from _all({f"{'D' * before.endswith('-')}{name}=": "not in this file" for name in names}, _Kind.Constant)
    elif tag == "workload" and before == "[":
        yield from _all({"cpu": "only on a CPU", "gpu": "only on a GPU"}, _Kind.EnumMember)
    elif tag == "workload" and starts_item:
        for each in (param for param in params if param.id not in given):
            yield (
                (f"{each.id}[", "buffer", _Kind.Variable)
                if each.type.depth
                else (f"{each.id}=", "scalar", _Kind.Variable)
            )
    elif tag == "workload" and any(re.search(rf"\b{p.id}(\[[^\]]*\])?=$", before) for p in params if p.type.depth):
        yield from _all(_FILLS, _Kind.Function)
    elif tag == "launch" and starts_item:
        keys = _LAUNCH.get(reading.unit.language, {})
        yield from _all({key: what for key, what in keys.items() if key.partition("=")[0] not in given}, _Kind.Property)
    elif tag in TAGS:
        scalars = {each.id: "scalar" for each in params if not each.type.depth}
        yield from _all(scalars, _Kind.Variable)
        constants = known_names(replace(reading.unit, text=source), reading.kernel, {}).keys() - scalars
        yield from _all(dict.fromkeys(sorted(constants), "constant"), _Kind.Constant)
        yield from _all(_FUNCTIONS, _Kind.Function)


def _all(choices: dict[str, str], kind: _Kind) -> list[_Choice]:
    return [(text, what, kind) for text, what in choices.items()]
