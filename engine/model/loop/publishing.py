"""Puts a model's folder in place, whole or not at all. Only files that we wrote, and that are as we left them, go."""

import hashlib
import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from modelblaster.engine.errors import InputError

MANIFEST = ".modelblaster-files.json"
ENTRY = "model_new.py"  # leaves first and comes last, so a folder that was cut short cannot be loaded


def check_destination(out: Path) -> None:
    """Raises `InputError` now, as finding out after the search would waste the wait."""
    try:
        nearest = next(each for each in (out.absolute(), *out.absolute().parents) if os.path.lexists(each))
        if not nearest.is_dir():
            raise InputError(f"cannot write {out}: {nearest} is not a folder")
        tempfile.TemporaryFile(dir=nearest).close()
        if obstacle := _obstacle(out, {ENTRY: ""}):
            raise InputError(f"{obstacle}; move it away, or give another --out")
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from None


def publish(folder: Path, out: Path) -> tuple[Path, str]:
    """Where it went, and if that is not `out`, why. Raises `InputError` if it can go nowhere."""
    try:
        files = {name: _digest(folder / name) for name in _files_in(folder)}
        if not (trouble := _obstacle(out, files)):
            _install(folder, files, out)
            return out, ""
    except OSError as error:
        trouble = f"cannot write {out}: {error.strerror}"
    for parent in (out.resolve().parent, None):
        with suppress(OSError):
            place = Path(tempfile.mkdtemp(prefix=f"{out.resolve().name}.optimized-", dir=parent))
            _install(folder, {name: _digest(folder / name) for name in _files_in(folder)}, place)
            return place, f"{trouble}, so {out} was left alone; the result is in {place}"
    raise InputError(f"{trouble}, and the result could not be saved anywhere else")


def _files_in(folder: Path) -> list[str]:
    paths = (each.relative_to(folder) for each in sorted(folder.rglob("*")) if each.is_file())
    return [each.as_posix() for each in paths if "__pycache__" not in each.parts]


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _ours(out: Path) -> dict[str, str]:
    """What the manifest lists and is still there. It may have come with a clone, so it can name nothing outside."""
    try:
        listed = dict(json.loads((out / MANIFEST).read_bytes())["files"])
        inside = (name for name in listed if (out / name).resolve().is_relative_to(out.resolve()))
        return {name: listed[name] for name in inside if (out / name).is_file()}
    except (OSError, ValueError, TypeError, KeyError):
        return {}


def _obstacle(out: Path, files: Mapping[str, str]) -> str:
    ours = _ours(out)
    for name in dict.fromkeys([*ours, *files]):
        if not os.path.lexists(path := out / name):
            continue
        if (digest := _digest(path) if path.is_file() else None) not in (ours.get(name, ""), files.get(name, "")):
            return (
                f"{path} {'has been edited since we wrote it' if name in ours and digest else 'is not ours to replace'}"
            )
    return ""


def _install(folder: Path, files: Mapping[str, str], out: Path) -> None:
    is_new, ours = not out.exists(), _ours(out)
    # A file of the user's that happens to be what we would write stays theirs.
    files = {name: digest for name, digest in files.items() if name in ours or not (out / name).exists()}
    out.parent.mkdir(parents=True, exist_ok=True)
    stage = (out.parent if is_new else out) / f".modelblaster-{secrets.token_hex(4)}"
    try:
        for name in files:
            (stage / "new" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(folder / name, stage / "new" / name)
        (stage / "new").mkdir(parents=True, exist_ok=True)
        (stage / "new" / MANIFEST).write_text(json.dumps({"files": files}, indent=1) + "\n")
        if is_new:
            (stage / "new").rename(out)
            return
        old = sorted([*ours, *[MANIFEST] * (out / MANIFEST).exists()], key=lambda name: name != ENTRY)
        new = sorted([MANIFEST, *files], key=lambda name: name == ENTRY)
        _move_all([*((out / n, stage / "old" / n) for n in old), *((stage / "new" / n, out / n) for n in new)])
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def _move_all(moves: Iterable[tuple[Path, Path]]) -> None:
    done: list[tuple[Path, Path]] = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.rename(target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            target.rename(source)
        raise
