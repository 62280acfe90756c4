"""A job's files on their way to a node. Contents travel once, by digest, and are laid out afresh for each job."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from modelblaster.engine.capture.store import captures_dir
from modelblaster.engine.limits import MAX_FILE_BYTES
from modelblaster.engine.llm.endpoint import Endpoint
from modelblaster.server.batch.job import Footprint, digest, file_digest, flag_under, under
from modelblaster.server.settings import WORKSPACE_FILE

Content = Path | bytes
_INDEX = "capture.json"


@dataclass(frozen=True)
class Parcel:
    workspace: str
    cwd: str
    files: dict[str, str]  # digests, by absolute path
    links: dict[str, str]
    folders: list[str]
    flags: dict[str, tuple[str, ...]]
    captured: dict[str, str]  # digests, by path within the folder of captures


def pack(footprint: Footprint, llm: Endpoint | None) -> tuple[Parcel, dict[str, Content]]:
    """With what each digest stands for."""
    contents: dict[str, Content] = {}

    def add(content: Content) -> str:
        name = digest(content) if isinstance(content, bytes) else file_digest(content)
        contents[name] = content
        return name

    files = {
        str(path): add(path if path in footprint.writes else _without_key(llm, path))
        for path in footprint.reads | footprint.nearby
        if file_digest(path)
    }
    captured = {
        str(path.relative_to(folder.parent)): add(_without_key(llm, path))
        for folder, buffers in footprint.captures.items()
        for path in (folder / _INDEX, *folder.glob("sources/*"), *(folder / "buffers" / each for each in buffers))
        if file_digest(path)
    }
    steps = {step for route in footprint.routes for step in _steps(route)}
    links = {str(each): str(each.resolve()) for each in steps if each.is_symlink()}
    folders = [str(each.resolve()) for each in steps if each.is_dir()]
    flags = {str(path): each for path, each in footprint.flags.items()}
    return Parcel(str(footprint.workspace), str(Path.cwd()), files, links, folders, flags, captured), contents


def _without_key(llm: Endpoint | None, path: Path) -> Content:
    """The key may stand in a host script, or in the command line of a capture."""
    with suppress(OSError):
        if llm and llm.key and path.stat().st_size <= MAX_FILE_BYTES:
            text = path.read_bytes().decode("latin-1")
            return path if (hidden := llm.without_key(text)) == text else hidden.encode("latin-1")
    return path


def _steps(route: Path) -> Iterator[Path]:
    """Each is resolved but for its last part."""
    at = Path("/")
    with suppress(OSError, RuntimeError):
        for part in route.parts[1:]:
            step = at.parent if part == ".." else at / part
            at = step.resolve()
            yield step


def unpack(parcel: Parcel, store: Path, root: Path) -> None:
    """`store` has the contents. Each file goes to its absolute path under `root`, so that relative ones still hold."""
    for folder in (parcel.workspace, parcel.cwd, *parcel.folders):
        under(root, folder).mkdir(parents=True, exist_ok=True)
    for path, name in parcel.files.items():
        _place(store / name, under(root, path))
    for path, end in parcel.links.items():
        under(root, path).symlink_to(under(root, end))
    under(root, parcel.workspace).joinpath(WORKSPACE_FILE).touch()  # its settings are in the order already
    entries = [
        {"file": str(under(root, path)), "arguments": ["cc", *(flag_under(root, flag) for flag in flags)]}
        for path, flags in parcel.flags.items()
    ]
    under(root, parcel.workspace).joinpath("compile_commands.json").write_text(json.dumps(entries))
    shutil.rmtree(captures_dir(), ignore_errors=True)
    for path, name in parcel.captured.items():
        _place(store / name, target := captures_dir() / path)
        if target.name == _INDEX:
            index = _moved_capture(target.read_bytes(), root)
            target.unlink()
            target.write_text(index)


def _place(content: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(content, target)
    except OSError:
        shutil.copyfile(content, target)


def _moved_capture(index: bytes, root: Path) -> str:
    capture = json.loads(index)
    for kernel in capture["kernels"]:
        for each in kernel.get("definitions", ()):
            each["file"] = each["file"] and str(under(root, each["file"]))
        for each in kernel["workloads"]:
            each["flags"] = [flag_under(root, flag) for flag in each.get("flags", ())]
    return json.dumps(capture)
