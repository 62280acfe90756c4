"""An episode as the editor sees it: a progress bar, then an offer or a message."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import replace

from lsprotocol import types

from modelblaster.engine.episode.results import Options, Progress, Result, Status
from modelblaster.server.lsp import store, wording
from modelblaster.server.lsp.analysis import Analysis
from modelblaster.server.lsp.document import Document, Running
from modelblaster.server.lsp.launchers import reach_in
from modelblaster.server.lsp.models.record import ModelRecord
from modelblaster.server.lsp.preferences import Argument
from modelblaster.server.lsp.process import run_in_child
from modelblaster.server.lsp.progress import ProgressBar
from modelblaster.server.lsp.reader import Reader
from modelblaster.server.lsp.record import Record
from modelblaster.server.lsp.session import Session
from modelblaster.server.lsp.wire import Reply, Request
from modelblaster.targets.language import Language


async def start(
    session: Session, document: Document, analysis: Analysis, names: Iterable[str], asked: Argument
) -> None:
    names = list(dict.fromkeys(names))
    await session.off_loop(analysis.prepare, names)
    for name in names:
        if name in document.episodes and not document.episodes[name].is_stopping:
            session.editor.say(f"{name} is already being optimised.")
            continue
        running = document.episodes[name] = Running(analysis.footprint(name), analysis.language is Language.RVV)
        request = request_for(session, analysis, name, asked)
        running.task = session.editor.spawn(_episode(session, document, analysis, running, request))
    session.publish(document)


def options_for(session: Session, analysis: Analysis, asked: Argument) -> Options:
    budget = asked.budget or session.preferences.budget or Options.budget
    llm = analysis.settings.llm if session.preferences.llm and asked.llm and not asked.technique else None
    return Options(
        budget,
        asked.max_evals or session.preferences.max_evals,
        technique=asked.technique,
        llm=llm and replace(llm, editor_key=session.editor.api_key),  # down a pipe, so it is in no environment
    )


def request_for(session: Session, analysis: Analysis, name: str, asked: Argument) -> Request:
    assert analysis.setup
    return Request(
        text=analysis.text.source,
        path=analysis.path,
        kernel=name,
        device=asked.device or analysis.device,
        options=options_for(session, analysis, asked),
        workspace=analysis.setup.workspace,
        build_flags=analysis.setup.flags,
        opened={} if analysis.language is Language.RVV else session.opened(),
    )


def begin(session: Session, running: Running, request: Request, sent: str = "") -> ProgressBar:
    """`sent` is what a language model gets besides kernels."""
    editor, name = session.editor, request.kernel
    bar = ProgressBar(editor, f"Optimising {name}", running.stop)
    if not bar.is_supported:
        editor.say(f"Optimising {name}, for up to {request.options.budget:g} s.")
    if (llm := request.options.llm) and not llm.problem():
        editor.say_once(f"ModelBlaster is {llm.notice()}{sent}. The setting `modelblaster.llm` switches that off.")
    return bar


async def _episode(session: Session, document: Document, basis: Analysis, running: Running, request: Request) -> None:
    editor, name = session.editor, request.kernel
    bar, record = begin(session, running, request), None
    try:
        reach, reply = await _run(session, document, basis, running, request, bar)
        record = await _keep(session, document, await asyncio.to_thread(record_of, basis, name, reply, reach))
    except asyncio.CancelledError:
        pass
    except Exception as error:
        logging.getLogger(__name__).exception("the episode for %s failed", name)
        editor.say(f"{name} failed: {error}", types.MessageType.Error)
    if document.episodes.get(name) is running:
        del document.episodes[name]
    session.publish(document)
    bar.end(wording.headline(record) if record else "cancelled" if running.is_stopping else "failed")
    if record:
        _announce(session, document, record)  # last, as some editors show both on one line
        session.refresh_all()  # the hints' evidence has grown
    elif running.why_stopped:
        editor.say(f"Stopped optimising {name}: {running.why_stopped}.")


async def _run(
    session: Session, document: Document, basis: Analysis, running: Running, request: Request, bar: ProgressBar
) -> tuple[str | None, Reply]:
    """Gives the digest of the kernel's launches in other files too, as they were at the start."""
    async with turn(session, document, running, request, bar) as show:
        reach = None
        if basis.setup and basis.language is Language.CUDA:
            reach = await session.in_background(reach_in, basis.setup, request.text, request.kernel, request.opened)
        return reach, await run_in_child(request, show)


@asynccontextmanager
async def turn(
    session: Session, document: Document, running: Running, request: Request, bar: ProgressBar
) -> AsyncIterator[Callable[[Progress], None]]:
    """Waits for the device, and gives a way to show progress."""

    def show(progress: Progress) -> None:
        running.progress = progress
        bar.say(wording.progress_text(progress, running.is_estimated or progress.estimated), progress.fraction)
        session.tell_state(document)

    if session.device_turn.locked():
        bar.say(wording.WAITING)
    async with session.device_turn:
        show(Progress(request.kernel, "starting", 0.0))
        yield show


def record_of(basis: Analysis, name: str, reply: Reply, reach: str | None) -> Record:
    results = reply.results or [Result(name, Status.FAILED, reply.error)]
    # Of several overloads the first that improved is offered, since each later text builds on it.
    overload = next((at for at, each in enumerate(results) if each.status is Status.IMPROVED), 0)
    record = Record(name, overload, basis.footprint(name) or "", reply.device, results[overload], reach=reach)
    if record.result.text is None or basis.setup is None:
        return record
    variants = (each for each in Reader().read(record.result.text, basis.setup) if each.name == record.entry)
    return replace(record, basis=basis.text.source, applied=next((each.reading.footprint for each in variants), None))


async def store_record(session: Session, document: Document, record: Record | ModelRecord) -> None:
    try:
        if document.file and record.result.status in (Status.IMPROVED, Status.UNCHANGED):
            await asyncio.to_thread(store.save, document.file, record)
    except OSError as error:
        session.editor.warn_once(f"Results will be lost when the editor closes: cannot write {error.filename}")


async def _keep(session: Session, document: Document, record: Record) -> Record:
    await store_record(session, document, record)
    analysis = await session.analysis(document)
    document.add(record)
    if analysis.language is Language.CUDA:  # a launch in another file may have changed meanwhile
        document.neighbours = session.offers.neighbours(document)
        await session.offers.check(document, analysis, [record])
    return record


def _announce(session: Session, document: Document, record: Record) -> None:
    editor, analysis = session.editor, document.latest
    for warning in record.result.warnings:
        editor.warn_once(warning)
    if record.is_offer and analysis and (not record.kernel_in(analysis) or record.id in document.refused):
        edited = f"What {record.name} rests on" if record.kernel_in(analysis) else record.name
        gain = wording.gain(record)
        editor.say(f"{edited} was edited while it was being optimised. Undo that to get the {gain} variant.")
    elif not (record.is_offer and editor.can("experimental.modelblaster.announce")):
        editor.say(wording.outcome(record), wording.MESSAGE_TYPES[record.result.status])
