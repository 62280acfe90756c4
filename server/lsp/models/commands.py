"""The commands, when they are about a model."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from modelblaster.engine.errors import InputError
from modelblaster.engine.model.loop.publishing import ENTRY, MANIFEST, publish
from modelblaster.server.lsp.analysis import Analysis
from modelblaster.server.lsp.commands import devices, refusal, show_page
from modelblaster.server.lsp.document import Document
from modelblaster.server.lsp.models import episodes
from modelblaster.server.lsp.models.finding import LANGUAGE, NAME
from modelblaster.server.lsp.models.record import ModelRecord, stamp_of
from modelblaster.server.lsp.models.showing import ModelView, markdown, report_of
from modelblaster.server.lsp.names import Command
from modelblaster.server.lsp.preferences import Argument
from modelblaster.server.lsp.session import Session
from modelblaster.targets.remote.hosts import split_id


async def execute(
    session: Session, document: Document, analysis: Analysis, command: Command, asked: Argument
) -> object:
    view = ModelView.of(document, analysis)
    match command:
        case Command.OPTIMIZE:
            episodes.start(session, document, analysis, asked)
        case Command.STATE:
            return view.state()
        case Command.REPORT:
            return report_of(view, _record(view))
        case Command.SHOW_REPORT:
            await show_page(session, _record(view).result.name, markdown(_record(view)))
        case Command.OPEN_MODEL:
            await _open(session, _record(view), asked.file)
        case Command.SAVE_MODEL:
            return await _save(session, document, _record(view), asked.out)
        case Command.DEVICES:
            return _for_models(await devices(session, asked))
        case _:
            raise refusal(f"That is for kernels. Optimising {NAME} writes a folder, whose kernels can be opened.")
    return None


def _for_models(listing: Any) -> object:
    """A model runs on a local device of any language."""
    local = (each for each in listing["devices"] if not split_id(each["id"])[0])
    return listing | {"devices": [each | {"language": LANGUAGE} for each in local]}


def _record(view: ModelView) -> ModelRecord:
    if view.record is None:
        raise refusal(f"{NAME} has not been optimised as it is now.")
    return view.record


def _folder(record: ModelRecord) -> Path:
    if record.result.folder is None:
        raise refusal(f"Nothing was written: {record.result.reason}")
    if (folder := record.intact_folder()) is None:
        raise refusal(f"{record.result.folder} has been deleted or written again since. Optimise {NAME} again.")
    return folder


async def _open(session: Session, record: ModelRecord, file: str | None) -> None:
    if file and file not in (each.file for each in record.result.partitions):
        raise refusal(f"{file} is not one of the model's kernels.")
    await session.editor.show(_folder(record) / (file or ENTRY), "It")


async def _save(session: Session, document: Document, record: ModelRecord, out: str | None) -> dict[str, str]:
    if document.file is None:
        raise refusal("Save this file first.")
    place = document.file.parent / (out or f"{document.file.stem}_optimized")
    try:
        place, trouble = await session.in_background(_copy, _folder(record), place)
    except (InputError, OSError) as error:
        raise refusal(str(error)) from None
    saved = replace(record, result=replace(record.result, folder=place), stamp=stamp_of(place), is_saved=True)
    if document.model_record is record:
        await episodes.keep(session, document, saved)
    session.publish(document)
    if trouble:
        session.editor.warn_once(trouble)
    else:
        session.editor.say(f"Wrote {place / ENTRY}")
    return {"folder": str(place)}


def _copy(folder: Path, place: Path) -> tuple[Path, str]:
    """With whatever its kernels have been given since."""
    if place.resolve() == folder.resolve():
        return folder, ""
    with tempfile.TemporaryDirectory() as scratch:
        return publish(shutil.copytree(folder, Path(scratch, "model"), ignore=shutil.ignore_patterns(MANIFEST)), place)
