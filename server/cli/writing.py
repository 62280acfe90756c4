"""Writes results so that a file is always whole, old or new, and a result is never lost."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from modelblaster.engine.errors import InputError
from modelblaster.engine.syntax.source import SourceFile


def check_writable(target: Path) -> None:
    """Tries it now, as finding out after the episode would waste the wait."""
    try:
        if target.is_dir():
            raise InputError(f"cannot write {target}: it is a folder")
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"cannot write {target}: it is read-only")
        if target.is_file() or not target.exists():
            tempfile.TemporaryFile(dir=target.resolve().parent).close()
    except (OSError, RuntimeError) as error:
        raise InputError(f"cannot write {target}: {getattr(error, 'strerror', error)}") from None


@dataclass(frozen=True)
class Edit:
    source: SourceFile  # as it was read
    text: str
    target: Path | None

    @property
    def is_over_source(self) -> bool:
        return self.target is not None and self.target.resolve() == self.source.path.resolve()

    @property
    def content(self) -> bytes:
        return self.source.encode(self.text)


def replacing(path: Path, content: bytes) -> Edit:
    """Of a file that holds no source of ours, and need not exist. Latin-1 carries any bytes."""
    raw = path.read_bytes() if path.is_file() else b""
    return Edit(SourceFile(path, raw, raw.decode("latin-1"), "latin-1", b"", ()), content.decode("latin-1"), None)


def write_results(edits: Sequence[Edit]) -> None:
    """All or none, as a kernel is wrong without its launches. Raises `InputError`, naming where they were kept."""
    targets = {edit.target: edit for edit in edits if edit.target}
    drafts: dict[Path, Path] = {}
    target = None
    try:
        for target, edit in targets.items():
            if target.exists() and not target.is_file():
                target.write_bytes(edit.content)  # a pipe or a device, which must not be replaced
            else:
                drafts[target] = _beside(target.resolve())
                _write_draft(drafts[target], target, edit.content)
        for target, edit in targets.items():
            if edit.is_over_source and not (target.exists() and target.read_bytes() == edit.source.raw):
                others = " with the others" * (len(targets) > 1)
                raise InputError(f"{target} changed meanwhile and was left alone{others}; {rescue_all(edits)}")
        _replace_all(drafts)
    except OSError as error:
        raise InputError(f"cannot write {error.filename2 or target}: {error.strerror}; {rescue_all(edits)}") from None
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()


def _beside(target: Path) -> Path:
    return target.with_name(f".modelblaster-{secrets.token_hex(4)}")


def _write_draft(draft: Path, target: Path, content: bytes) -> None:
    with draft.open("xb") as file:
        if target.exists():
            with suppress(OSError, AttributeError):
                os.chown(draft, target.stat().st_uid, target.stat().st_gid)
            shutil.copymode(target, draft)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _replace_all(drafts: Mapping[Path, Path]) -> None:
    """Each old file is kept until the last new one is in place, and put back if one cannot be."""
    kept: dict[Path, Path] = {}
    done: list[Path] = []
    try:
        for target in (each.resolve() for each in list(drafts)[:-1] if each.exists()):
            kept[target] = _beside(target)
            _write_draft(kept[target], target, target.read_bytes())
        for target, draft in drafts.items():
            draft.replace(target.resolve())
            done.append(target.resolve())
    except BaseException:
        for target in done if len(done) < len(drafts) else ():
            if target in kept:
                kept.pop(target).replace(target)
            else:
                target.unlink()
        raise
    finally:
        for copy in kept.values():
            copy.unlink(missing_ok=True)


def rescue_all(edits: Sequence[Edit], *, beside: bool = True) -> str:
    return "; ".join(_rescue(edit.content, edit.target or edit.source.path, beside) for edit in edits)


def _rescue(content: bytes, target: Path, beside: bool) -> str:
    """Saves a result that may not go to `target`, and says where."""
    is_device = target.exists() and not target.is_file()
    for folder in (target.parent, None) if beside and not is_device else (None,):
        with suppress(OSError):
            handle, name = tempfile.mkstemp(target.suffix, f"{target.stem}.optimized-", folder)
            try:
                with os.fdopen(handle, "wb") as file:
                    file.write(content)
            except OSError:
                Path(name).unlink()
                raise
            return f"the result is in {name}"
    return "the result could not be saved anywhere, but its diff was printed"
