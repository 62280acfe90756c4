"""The commands. Each takes one object, and all that a plugin shows comes from them."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException, JsonRpcInvalidParams

from modelblaster.engine.errors import InputError
from modelblaster.engine.ir.expressions import Span
from modelblaster.server.lsp import episodes, wording
from modelblaster.server.lsp.analysis import Analysis
from modelblaster.server.lsp.document import Document
from modelblaster.server.lsp.editor import Change, plain
from modelblaster.server.lsp.models.finding import is_python
from modelblaster.server.lsp.names import Command
from modelblaster.server.lsp.offers import Side
from modelblaster.server.lsp.preferences import Argument, parse
from modelblaster.server.lsp.process import list_devices, run_in_child
from modelblaster.server.lsp.record import Record
from modelblaster.server.lsp.report import markdown, report_of
from modelblaster.server.lsp.session import Session
from modelblaster.server.lsp.standing import Standing, standings
from modelblaster.server.lsp.state import state_of
from modelblaster.server.lsp.workload import annotation_change, annotations_for, first_stop, why_not_annotated
from modelblaster.targets.home import cache_dir

STALE = "The kernel, or a launch of it, has changed since this variant was verified. Optimise it again."
NO_MODEL = "is not a Python file with `Model`, `get_inputs` and `get_init_inputs`"


def refusal(message: str) -> JsonRpcException:
    return JsonRpcException(plain(message), types.LSPErrorCodes.RequestFailed.value)


async def execute(session: Session, command: Command, arguments: tuple[Any, ...]) -> object:
    try:
        asked = parse(Argument, None if arguments[1:] else next(iter(arguments), {}), "the command's one argument")
    except InputError as error:
        raise JsonRpcInvalidParams(str(error)) from None
    document = session.documents.get(asked.uri) if command is not Command.CANCEL else None
    if document and (analysis := await session.analysis(document)).model:
        from modelblaster.server.lsp.models import commands  # which builds on this module

        return await commands.execute(session, document, analysis, command, asked)
    return await _COMMANDS[command](session, asked)


@dataclass(frozen=True)
class _Target:
    """The kernels that an argument picks: by name, or else by line, or else all."""

    document: Document
    analysis: Analysis
    kernels: list[Standing]
    asked: Argument

    @property
    def missing(self) -> str:
        if is_python(self.document.file, self.document.language_id):
            return f"{self.analysis.path.name} {NO_MODEL}"
        kernel = f"kernel `{self.asked.kernel}`" if self.asked.kernel else "kernel"
        return self.analysis.refusal or f"{self.analysis.path.name} has no complete {kernel}"

    def first(self, has: Callable[[Standing], object] = bool, lacking: str = "") -> Standing:
        if not self.kernels:
            raise refusal(self.missing)
        if (found := next(filter(has, self.kernels), None)) is None:
            raise refusal(f"{self.analysis.path.name if self.kernels[1:] else self.kernels[0].kernel.name} {lacking}")
        return found

    def offer(self) -> Record:
        if self.asked.offer:
            offer = next(
                (each for each in self.document.records if each.id == self.asked.offer and each.is_offer), None
            )
        else:
            offer = self.first(lambda each: each.offer, "has no faster variant on offer. Optimise it first.").offer
        if offer is None:
            raise refusal(STALE)
        return offer

    def reported(self) -> Standing:
        return self.first(lambda each: each.record, "has not been optimised as it is now, so there is no report.")


def _document(session: Session, asked: Argument) -> Document:
    if asked.uri not in session.documents:
        raise JsonRpcInvalidParams(f"{asked.uri} is not open" if asked.uri else "the command's argument needs a `uri`")
    return session.documents[asked.uri]


async def _target(session: Session, asked: Argument) -> _Target:
    document = _document(session, asked)
    analysis = await session.analysis(document)
    kernels = standings(document, analysis)
    if asked.kernel:
        kernels = [each for each in kernels if asked.kernel in (each.kernel.name, each.kernel.reading.kernel.name)]
    elif asked.line is not None:
        ends = (analysis.text.offset(types.Position(asked.line, column)) for column in (0, 1 << 30))
        touched = analysis.at(Span(*ends))
        kernels = [each for each in kernels if each.kernel in touched] or kernels
    return _Target(document, analysis, kernels, asked)


async def optimize(session: Session, asked: Argument) -> None:
    target = await _target(session, asked)
    if not target.kernels:
        return session.editor.say(target.missing, types.MessageType.Warning)
    await episodes.start(session, target.document, target.analysis, (k.kernel.name for k in target.kernels), asked)


async def techniques(session: Session, asked: Argument) -> list[dict[str, str]]:
    target = await _target(session, asked)
    request = episodes.request_for(session, target.analysis, target.first().kernel.name, asked)
    reply = await run_in_child(request.model_copy(update={"only_lists": True}), lambda _: None)
    if reply.error:
        raise refusal(reply.error)
    return [{"name": name, "summary": summary} for name, summary in reply.techniques.items()]


async def choose_technique(session: Session, asked: Argument) -> None:
    name = (await _target(session, asked)).first().kernel.name
    asked = asked.model_copy(update={"kernel": name})
    choices = [types.MessageActionItem(each["name"]) for each in await techniques(session, asked)]
    if not choices:
        return session.editor.say(f"No technique applies to {name}.")
    question = types.ShowMessageRequestParams(types.MessageType.Info, plain(f"Optimise {name} with:"), choices)
    if chosen := await session.editor.window_show_message_request_async(question):
        await optimize(session, asked.model_copy(update={"technique": chosen.title}))


async def cancel(session: Session, asked: Argument) -> None:
    """A kernel that is half typed can still be named."""
    names = {asked.kernel} if asked.kernel else None
    if asked.uri and names is None and asked.line is not None:
        target = await _target(session, asked)
        names = {each.kernel.name for each in target.kernels} if target.kernels else None
    for document in [_document(session, asked)] if asked.uri else session.documents.values():
        for name, running in document.episodes.items():
            if names is None or not names.isdisjoint((name, name.rpartition("::")[2])):
                running.stop("cancelled")


async def preview(session: Session, asked: Argument) -> dict[str, object]:
    target = await _target(session, asked)
    offer = target.offer()
    own, *others = await _sides(session, target.document, offer)
    return own.preview | {
        "kernel": offer.name,
        "offer": offer.id,
        "title": plain(wording.apply_title(offer)),
        "others": [each.preview for each in others],
    }


async def apply(session: Session, asked: Argument) -> dict[str, bool]:
    target = await _target(session, asked)
    offer = target.offer()
    sides = await _sides(session, target.document, offer)
    is_made = await _make(session, [each.change for each in sides], wording.apply_title(offer))
    if is_made and offer.others:
        session.editor.say(f"Also edited {wording.files(offer.others)}. Save them too.")
    return {"applied": is_made}


async def discard(session: Session, asked: Argument) -> None:
    target = await _target(session, asked)
    document, name = target.document, target.offer().name
    document.drop([each for each in document.records if each.name == name and each.is_offer])
    session.publish(document)


async def annotate(session: Session, asked: Argument) -> dict[str, bool]:
    target = await _target(session, asked)
    analysis, standing = target.analysis, target.first()
    edits = await annotations_for(session, analysis, standing)
    if analysis.buffer is not target.document.buffer:
        return await annotate(session, asked)
    if not edits:
        raise refusal(await why_not_annotated(session, analysis, standing))
    change = annotation_change(session, asked.uri, analysis, edits)
    is_made = await _make(session, [change], f"Write the @workload of {standing.kernel.name}")
    if is_made and not session.editor.takes_snippets:
        await session.editor.select(asked.uri, first_stop(analysis, standing.kernel, edits))
    return {"applied": is_made}


async def go_to_blank(session: Session, asked: Argument) -> None:
    target = await _target(session, asked)
    await session.editor.select(asked.uri, first_stop(target.analysis, target.first().kernel))


async def report(session: Session, asked: Argument) -> dict[str, object]:
    return {"uri": asked.uri, **report_of((await _target(session, asked)).reported())}


async def show_report(session: Session, asked: Argument) -> None:
    standing = (await _target(session, asked)).reported()
    assert standing.record
    await show_page(session, standing.record.result.kernel, markdown(standing))


async def show_page(session: Session, name: str, text: str) -> None:
    page = cache_dir() / "reports" / f"{name[:100]}.md"
    try:
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text(text, "utf-8")
    except OSError as error:
        raise refusal(f"cannot write {page}: {error.strerror}") from None
    await session.editor.show(page, "The report")


async def not_a_model(session: Session, asked: Argument) -> None:
    raise refusal(f"{(await _target(session, asked)).analysis.path.name} {NO_MODEL}")


async def state(session: Session, asked: Argument) -> dict[str, object]:
    target = await _target(session, asked)
    return state_of(target.document, target.analysis)


async def devices(session: Session, asked: Argument) -> object:
    try:
        return await list_devices()
    except InputError as error:
        raise refusal(str(error)) from None


async def _sides(session: Session, document: Document, offer: Record) -> list[Side]:
    if (sides := await session.offers.sides(document, offer)) is None:
        raise refusal(STALE)
    return sides


async def _make(session: Session, changes: list[Change], label: str) -> bool:
    if not session.editor.can("workspace.apply_edit"):
        raise refusal("This editor takes no edits from commands. Use the code action on the kernel.")
    params = types.ApplyWorkspaceEditParams(session.editor.edit(*changes), plain(label))
    return (await session.editor.workspace_apply_edit_async(params)).applied


_COMMANDS: dict[Command, Callable[[Session, Argument], Awaitable[object]]] = {
    Command.OPTIMIZE: optimize,
    Command.CHOOSE_TECHNIQUE: choose_technique,
    Command.CANCEL: cancel,
    Command.PREVIEW: preview,
    Command.APPLY: apply,
    Command.DISCARD: discard,
    Command.ANNOTATE: annotate,
    Command.GO_TO_BLANK: go_to_blank,
    Command.REPORT: report,
    Command.SHOW_REPORT: show_report,
    Command.STATE: state,
    Command.DEVICES: devices,
    Command.TECHNIQUES: techniques,
    Command.OPEN_MODEL: not_a_model,
    Command.SAVE_MODEL: not_a_model,
}
