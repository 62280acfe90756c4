"""What is known about one version of a buffer, from reading it. Nothing is compiled or run."""

import logging
import re
import time
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path

from lsprotocol import types

from modelblaster.engine.capture.store import stamp as capture_stamp
from modelblaster.engine.errors import InputError
from modelblaster.engine.hints.check import review
from modelblaster.engine.hints.rule import Hint
from modelblaster.engine.ir.expressions import Span
from modelblaster.engine.ir.unit import Unit
from modelblaster.engine.limits import MAX_FILE_BYTES
from modelblaster.engine.project.database import recorded_flags
from modelblaster.engine.project.flags import file_flags
from modelblaster.engine.syntax.mending import mended
from modelblaster.engine.syntax.quoted import unquoted
from modelblaster.engine.syntax.source import language_of
from modelblaster.server.lsp.annotations import Fault, build_faults
from modelblaster.server.lsp.models.finding import LANGUAGE, FoundModel, find_model, is_python
from modelblaster.server.lsp.preferences import Preferences
from modelblaster.server.lsp.reader import Reader, UnfinishedError
from modelblaster.server.lsp.reading import Found, Setup
from modelblaster.server.lsp.text import Text
from modelblaster.server.settings import WORKSPACE_FILE, Settings, find_workspace, load_settings
from modelblaster.targets.device import DeviceKind
from modelblaster.targets.discovery import kind_of_id
from modelblaster.targets.home import config_dir
from modelblaster.targets.language import Language

_SUFFIXES = {"cuda": ".cu", "cuda-cpp": ".cu", "opencl": ".cl"}  # by language id, for a buffer with no file
_KINDS = {Language.CUDA: DeviceKind.GPU, Language.RVV: DeviceKind.CPU}
_ABOUT_HEADERS = re.compile(r"#[ \t]*include.*|@build.*")
_SEARCH_AGAIN = 60  # seconds

_Stamp = tuple[int, int, int] | None


@dataclass(frozen=True)
class Analysis:
    version: int
    buffer: Text  # as the editor has it
    text: Text  # as the engine sees it
    path: Path
    setup: Setup | None = None  # None unless it is a kernel file
    settings: Settings = field(default_factory=Settings)
    device: str | None = None
    kind: DeviceKind | None = None  # of that device, if its id tells
    kernels: Sequence[Found] = ()
    hints: Sequence[Hint] = ()
    faults: Sequence[Fault] = ()  # in annotations
    refusal: str = ""  # why the buffer was not read
    model: FoundModel | None = None  # in a Python file
    recorded: tuple[str, ...] = ()  # its flags in compile_commands.json
    captures: tuple[str, ...] = ()  # those that the user had
    stamps: Mapping[Path, _Stamp] = field(default_factory=dict)  # of the settings and headers that were read

    @property
    def language(self) -> Language | None:
        return self.setup.language if self.setup else None

    def named(self, name: str) -> list[Found]:
        """Its overloads."""
        return self._by_name.get(name, [])

    def footprint(self, name: str) -> str | None:
        if self.model:
            return self.model.footprint
        return next((each.reading.footprint for each in self.named(name)), None)

    def prepare(self, names: Iterable[str]) -> None:
        """Works out these kernels' footprints now, so that asking for them later costs nothing."""
        for name in names:
            self.footprint(name)

    def at(self, span: Span) -> list[Found]:
        """The kernels that a selection touches, counting the comments above them."""
        return [each for each in self.kernels if span.start <= each.span.end and each.extent.start <= span.end]

    def edit(self, span: Span, text: str) -> types.TextEdit:
        return types.TextEdit(self.text.range(span), text.replace("\n", self.buffer.line_end))

    def is_outdated(self) -> bool:
        workspace = self.setup and self.setup.workspace
        if workspace and (self.recorded, self.captures) != (recorded_flags(self.path, workspace), capture_stamp()):
            return True
        return any(_stamp(path) != stamp for path, stamp in self.stamps.items())

    @cached_property
    def whole(self) -> Unit:
        """The file read in one go, as an episode reads it. That is too slow for the reading thread."""
        assert self.setup
        return self.setup.read(self.text.source)

    @cached_property
    def _by_name(self) -> dict[str, list[Found]]:
        found: dict[str, list[Found]] = {}
        for each in self.kernels:
            found.setdefault(each.name, []).append(each)
        return found


def analyse(
    buffer: Text, version: int, file: Path | None, language_id: str, preferences: Preferences, reader: Reader
) -> Analysis:
    """Raises `UnfinishedError` if the reader gives way."""
    path = file or Path("untitled" + _SUFFIXES.get(language_id, ""))
    analysis = Analysis(version, buffer, buffer.normalised(), path)
    try:
        if is_python(file, language_id):
            return _with_model(analysis, file, preferences)
        text = mended(analysis.text.source[: MAX_FILE_BYTES + 1])
        if language := language_of(path, text):
            analysis = _with_settings(analysis, language, file and find_workspace(file), preferences)
            text = mended(unquoted(text)) if language is Language.OPENCL and 'R"' in text else text
            return _with_kernels(analysis, text, preferences, reader)
    except UnfinishedError:
        raise
    except InputError as error:
        return replace(analysis, refusal=str(error))
    except Exception:  # half-typed code must never raise a pop-up on each key
        logging.getLogger(__name__).exception("cannot read %s", path)
    return analysis


def _with_model(bare: Analysis, file: Path | None, preferences: Preferences) -> Analysis:
    if (model := find_model(bare.text.source)) is None:
        return bare
    stamps, settings = _settings(file and find_workspace(file))
    return replace(
        bare, model=model, settings=settings, stamps=stamps, device=preferences.devices.get(LANGUAGE) or None
    )


def _settings(workspace: Path | None) -> tuple[dict[Path, _Stamp], Settings]:
    files = [config_dir() / "config.toml", *([workspace / WORKSPACE_FILE] if workspace else [])]
    stamps = {path: _stamp(path) for path in files}  # first, so that a write in between is seen at the next look
    return stamps, load_settings(workspace, lenient=True)


def _with_settings(bare: Analysis, language: Language, workspace: Path | None, preferences: Preferences) -> Analysis:
    stamps, settings = _settings(workspace)
    device = preferences.devices.get(language) or settings.devices.get(language)
    kind = _KINDS.get(language) or (kind_of_id(device) if device else None)
    recorded = recorded_flags(bare.path, workspace) if workspace else ()
    captures, source = capture_stamp(), bare.text.source
    stamp = (*_ABOUT_HEADERS.findall(source), recorded, captures, time.monotonic() // _SEARCH_AGAIN)
    flags = _flags(bare.path, _Stamped(stamp, source), workspace, settings.build_flags)
    setup = Setup(bare.path, workspace, language, kind or DeviceKind.GPU, flags)
    bare = replace(bare, recorded=recorded, captures=captures, stamps=stamps)
    return replace(bare, setup=setup, settings=settings, device=device, kind=kind)


@dataclass(frozen=True)
class _Stamped:
    stamp: Hashable
    text: str = field(compare=False)


@lru_cache(maxsize=16)
def _flags(path: Path, source: _Stamped, workspace: Path | None, given: tuple[str, ...]) -> tuple[str, ...]:
    """A header that is missing is sought in the whole workspace, which no key should wait for."""
    return file_flags(path, source.text, workspace, given)


def _with_kernels(analysis: Analysis, text: str, preferences: Preferences, reader: Reader) -> Analysis:
    setup = analysis.setup
    assert setup
    if len(text) > MAX_FILE_BYTES:
        raise InputError(f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    kernels = reader.read(text, setup)
    hints = [hint.moved(each.shift) for each in kernels for hint in each.reading.hints]
    disabled = analysis.settings.disabled_hints.union(preferences.hints.disable)
    faults = build_faults(text, setup.language, setup.path, setup.workspace)
    for each in kernels:
        faults += [replace(fault, span=each.place(fault.span) or each.name_span) for fault in each.reading.faults]
    return replace(
        analysis,
        kernels=kernels,
        hints=review(hints, text, setup.language, setup.kind, analysis.device, disabled),
        faults=faults,
        stamps={**analysis.stamps, **{path: _stamp(path) for path in reader.headers}},
    )


def _stamp(path: Path) -> _Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
