"""Keeps a copy of our own code on a host. It is named by its contents, so the two ends never differ in version."""

import asyncio
import io
import tarfile
from functools import cache
from importlib.resources import files
from pathlib import Path
from shlex import quote

from modelblaster.targets.errors import HostError
from modelblaster.targets.remote.shell import Shell, last_line
from modelblaster.targets.remote.start import PARTS, code_files, version_of

_UNUSED_DAYS = 7


async def start_agent(shell: Shell, python: str) -> None:
    """The shell becomes the agent. A copy that is missing, of another version or damaged is replaced first."""
    contents = await asyncio.to_thread(_contents)
    version = version_of(contents)
    folder = f'"$root"/code/{version}'
    start = f"{quote(python)} -P {folder}/modelblaster/targets/remote/start.py"
    asking = f"{start} version && touch {folder}"
    if last_line((await shell.run(asking))[1]) != version:
        await _check_python(shell, python)
        unpacking = 'mkdir -p "$sent.d" "$root"/code && tar -xmzf "$sent" -C "$sent.d"'
        placing = f'[ "$({start} version)" = {version} ] || {{ rm -rf {folder} && mv "$sent.d" {folder}; }}'
        archive = await asyncio.to_thread(_archive, contents)
        await shell.put(archive, f'{unpacking} && {{ {placing}; }} && rm -rf "$sent.d"', "put the worker")
        await shell.run(sweeping('"$root"/code/* "$root"/data/* "$root"/sent.*'))
        if (found := last_line((await shell.run(asking))[1])) != version:
            raise HostError(f"the worker on {shell.name} is not of this version, even when sent afresh: {found}")
    await shell.become(f'env MODELBLASTER_HOME="$root" {start}')


def sweeping(patterns: str) -> str:
    """A script that deletes what has not been used for a week."""
    return f"find {patterns} -prune -mtime +{_UNUSED_DAYS} -exec rm -rf {{}} +"


async def _check_python(shell: Shell, python: str) -> None:
    test = "import sys; v = sys.version_info[:2]; sys.exit(v < (3, 11) and 'it is %d.%d, not 3.11 or later' % v)"
    works, output = await shell.run(f"{quote(python)} -c {quote(test)}")
    if not works:
        raise HostError(f"{python} on {shell.name} cannot be used ({last_line(output)}): {adding_again(shell)}")


def adding_again(shell: Shell) -> str:
    return f"run `modelblaster devices add {shell.name} {shell.url}` again"


@cache
def _contents() -> dict[str, bytes]:
    folders = (Path(str(files(f"modelblaster.{part}"))) for part in PARTS)
    return {name: path.read_bytes() for folder in folders for name, path in code_files(folder)}


def _archive(contents: dict[str, bytes]) -> bytes:
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz", compresslevel=6) as archive:
        for name, content in {"__init__.py": b"", **contents}.items():
            member = tarfile.TarInfo(f"modelblaster/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()
