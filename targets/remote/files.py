"""Sends the data files that a workload names to a host, which keeps them by their contents."""

import asyncio
import hashlib
import os
from pathlib import Path

from modelblaster.targets.errors import HostError
from modelblaster.targets.home import data_dir
from modelblaster.targets.remote.link import Link

_CHUNK = 1 << 22


async def send_file(link: Link, path: Path) -> Path:
    """Where it is there. One that cannot be read keeps its path, so that the far end says so in the usual words."""
    try:
        stream = path.open("rb")
    except OSError:
        return path
    with stream:
        name = (await asyncio.to_thread(hashlib.file_digest, stream, "sha256")).hexdigest()[:32]
        stream.seek(0)
        there, is_there = await link.call(_place_of, name)
        while not is_there:
            start, chunk = stream.tell(), stream.read(_CHUNK)
            await link.call(_store, Path(there), start, chunk, is_there := len(chunk) < _CHUNK)
    return Path(there)


# These run at the far end.


async def _place_of(name: str) -> tuple[str, bool]:
    path = data_dir() / "data" / name
    if is_there := path.exists():
        path.touch()
    return str(path), is_there


async def _store(path: Path, start: int, chunk: bytes, is_last: bool) -> None:
    draft = path.with_suffix(f".{os.getpid()}")
    try:
        path.parent.mkdir(exist_ok=True)
        with draft.open("ab" if start else "wb") as stream:
            stream.write(chunk)
        if is_last:
            draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise HostError(f"cannot store the workload's data in {path.parent} on the host: {error.strerror}") from None
