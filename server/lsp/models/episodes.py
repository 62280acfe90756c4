"""The search for a faster model, as the editor sees it: a progress bar, then a message."""

import asyncio
import logging

from lsprotocol import types

from modelblaster.engine.episode.results import Status
from modelblaster.engine.model.loop import report
from modelblaster.engine.model.loop.results import DEFAULT_BUDGET, ModelResult
from modelblaster.server.lsp import wording
from modelblaster.server.lsp.analysis import Analysis
from modelblaster.server.lsp.document import Document, Running
from modelblaster.server.lsp.episodes import begin, options_for, store_record, turn
from modelblaster.server.lsp.models.finding import NAME
from modelblaster.server.lsp.models.record import ModelRecord, stamp_of
from modelblaster.server.lsp.preferences import Argument
from modelblaster.server.lsp.process import run_in_child
from modelblaster.server.lsp.session import Session
from modelblaster.server.lsp.wire import ModelRequest, Reply, Request
from modelblaster.targets.home import cache_dir
from modelblaster.targets.language import Language


def start(session: Session, document: Document, analysis: Analysis, asked: Argument) -> None:
    assert analysis.model
    if NAME in document.episodes and not document.episodes[NAME].is_stopping:
        return session.editor.say(f"{NAME} is already being optimised.")
    running = document.episodes[NAME] = Running(analysis.model.footprint, is_estimated=False)
    running.task = session.editor.spawn(
        _episode(session, document, running, _request(session, document, analysis, asked))
    )
    session.publish(document)


async def keep(session: Session, document: Document, record: ModelRecord) -> None:
    """A result stands although a later episode has failed."""
    last = document.model_record
    if record.result.folder or not (last and last.result.folder and last.footprint == record.footprint):
        document.model_record = record
    await store_record(session, document, record)


def _request(session: Session, document: Document, analysis: Analysis, asked: Argument) -> Request:
    preferences = session.preferences
    budget = asked.budget or preferences.model_budget or preferences.budget or DEFAULT_BUDGET
    path = document.file or cache_dir() / "untitled.py"
    chosen = {each: preferences.devices.get(each) or analysis.settings.devices.get(each) for each in Language}
    return Request(
        text=analysis.text.source,
        path=path,
        kernel=NAME,
        device=asked.device or analysis.device,
        options=options_for(session, analysis, asked.model_copy(update={"budget": budget, "technique": None})),
        workspace=None,
        build_flags=(),
        model=ModelRequest(
            evaluating=asked.eval,
            out=path.parent / asked.out if asked.out else None,
            devices={language: each for language, each in chosen.items() if each},
        ),
    )


async def _episode(session: Session, document: Document, running: Running, request: Request) -> None:
    assert request.model
    editor, replies = session.editor, list[Reply]()
    bar = begin(session, running, request, sent=", and the model's operations and shapes")
    try:
        async with turn(session, document, running, request, bar) as show:
            replies.append(await run_in_child(request, show, on_parting=replies.append))
    except asyncio.CancelledError:
        pass  # what had been confirmed by then has come as a parting reply
    except Exception as error:
        logging.getLogger(__name__).exception("the episode for %s failed", request.path)
        replies.append(Reply(error=str(error)))
    result = None
    if replies:
        result = replies[-1].model or ModelResult(request.path.stem, Status.FAILED, reason=replies[-1].error)
    if document.episodes.get(NAME) is running:
        del document.episodes[NAME]
    if result:
        is_saved = bool(request.model.out and result.folder)
        record = ModelRecord(running.footprint, result, request.model.evaluating, stamp_of(result.folder), is_saved)
        await keep(session, document, record)
    session.publish(document)
    bar.end(report.headline(result) if result else "cancelled")
    if running.why_stopped:
        editor.say(f"Stopped optimising {NAME}: {running.why_stopped}.")
    if result:
        for warning in result.warnings:
            editor.say(warning, types.MessageType.Warning)
        editor.say(_outcome(result), wording.MESSAGE_TYPES[result.status])


def _outcome(result: ModelResult) -> str:
    if result.status is Status.IMPROVED:
        return f"{result.name}: a verified ModelNew is {report.headline(result)}. It is in {result.folder}"
    return f"{result.name} {'failed' if result.status is Status.FAILED else 'is unchanged'}: {result.reason}"
