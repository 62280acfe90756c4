"""Finds a Python on a host that can run the worker, or makes one. Nothing is installed outside our own folder."""

import asyncio
import json
import secrets
import sysconfig
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from shlex import join, quote

from packaging.requirements import Requirement

from modelblaster.targets.errors import HostError
from modelblaster.targets.remote import packages
from modelblaster.targets.remote.shell import Shell, last_line
from modelblaster.targets.remote.transport import Setup

# A login over ssh reads few start-up files, so conda, uv and pyenv are not on its PATH.
_PLACES = (
    '"$root"/python-*/bin/python python3 python3.14 python3.13 python3.12 python3.11 "$HOME"/.local/bin/python3* '
    '"$HOME"/miniforge3/bin/python "$HOME"/miniconda3/bin/python "$HOME"/anaconda3/bin/python /opt/conda/bin/python '
    '"$HOME"/.local/share/uv/python/*/bin/python3 "$HOME"/.pyenv/versions/*/bin/python3'
)
_ASK_VERSION = quote("import sys; print('python %d.%d' % sys.version_info[:2] + ' ' + sys.executable)")
_OLDEST = (3, 11)
_MOST_TRIED = 4
_PIP_SECONDS = 900.0
_WITH_PIP = "-m ensurepip"


@dataclass(frozen=True)
class Python:
    """As `census.py` prints it."""

    executable: str
    version: str
    abi: str
    machine: str
    glibc: str
    site: str
    cuda: int
    packages: dict[str, str]

    @property
    def needs(self) -> list[Requirement]:
        return packages.needed(self.cuda)

    @property
    def lacks(self) -> list[str]:
        """A Python that the user prepared may have NVRTC from a toolkit, so only modules are asked for."""
        wanted = (each for each in self.needs if each.name in packages.MODULES)
        return [each.name for each in wanted if not each.specifier.contains(self.packages.get(each.name, "0"), True)]


async def provide_python(shell: Shell, setup: Setup) -> str:
    """The path of one that has all that the worker imports."""
    found = []
    for executable in (await _recent_pythons(shell, setup.python))[:_MOST_TRIED]:
        found.append(await _census(shell, quote(executable)))
        if not found[-1].lacks:
            return found[-1].executable
    base = next((each for each in found if "/modelblaster/remote/" not in each.executable), found[0])
    setup.say(f"Python {base.version} on {shell.name} lacks {', '.join(base.lacks)}; making an environment for them")
    return await _Environment(shell, base, setup.say).make()


async def _recent_pythons(shell: Shell, named: str | None) -> list[str]:
    places = _PLACES if named is None else _from_home(named)
    _, output = await shell.run(f'for each in {places}; do "$each" -c {_ASK_VERSION} 2>/dev/null; done')
    lines = (line.split(" ", 2) for line in output.splitlines() if line.startswith("python "))
    versions = {path: tuple(map(int, version.split("."))) for _, version, path in lines}
    if recent := [path for path, version in versions.items() if version >= _OLDEST]:
        return recent
    newest = ".".join(map(str, max(versions.values(), default=())))
    has = f"only Python {newest}" if newest else "no Python"
    raise HostError(
        f"{shell.name} has {has}{f' at {named}' if named else ''}, and the worker needs 3.11 or later: install one "
        "there (apt install python3.11, or without root: uv python install 3.12), or name one with --python"
    )


def _from_home(path: str) -> str:
    """As a login would take it: a bare name is sought on the PATH, and a relative path starts at the home."""
    return quote(path) if path.startswith("/") or "/" not in path else f'"$HOME"/{quote(path.removeprefix("~/"))}'


async def _census(shell: Shell, quoted_python: str) -> Python:
    text = Path(__file__).with_name("census.py").read_text()
    pairs = join(f"{name}={module}" for name, module in packages.MODULES.items())
    output = await shell.need(f"{quoted_python} -P -c {quote(text)} {pairs}", "run Python")
    try:
        return Python(**json.loads(next(line for line in reversed(output.splitlines()) if line.startswith("{"))))
    except (ValueError, TypeError, StopIteration):
        raise HostError(f"cannot run Python on {shell.name}: {last_line(output)}") from None


class _Environment:
    """A virtual environment of our own, filled in the first of three ways that works."""

    def __init__(self, shell: Shell, base: Python, say: Callable[[str], None]) -> None:
        self._shell, self._base, self._say = shell, base, say
        self._folder = f'"$root"/sent.python-{secrets.token_hex(4)}'  # an earlier one stays until this one works
        self._wanted = [str(each) for each in base.needs]

    async def make(self) -> str:
        shell, base, reasons = self._shell, self._base, []
        for fill in (self._copy_ours, self._install_there, self._download_here):
            # Debian's Python has no ensurepip, and needs none for this.
            making = f"{quote(base.executable)} -m venv --clear --without-pip {self._folder}"
            await shell.need(making, "make a Python environment")
            reason = await fill((await _census(shell, f"{self._folder}/bin/python")).site)
            if not reason and not (made := await _census(shell, f"{self._folder}/bin/python")).lacks:
                final = f'"$root"/{quote(f"python-{base.version}-{base.machine}")}'
                moving = f"rm -rf {final} && mv {self._folder} {final} && printf %s {final}/bin/python"
                return await shell.need(moving, "keep the Python environment")
            reasons.append(reason or f"{', '.join(made.lacks)} did not import")
        await shell.run(f"rm -rf {self._folder}")
        raise HostError(
            f"cannot put the worker's packages on {shell.name} ({'; '.join(reasons)}): in an environment there, "
            f"run `pip install {join(self._wanted)}`, and name its Python with --python"
        )

    async def _copy_ours(self, site: str) -> str:
        """Needs no network at either end."""
        if self._base.abi != sysconfig.get_config_var("SOABI"):
            return f"this machine's are not for Python {self._base.version} on {self._base.machine}"
        try:
            await self._send(await asyncio.to_thread(packages.installed_files, self._base.needs), site)
        except LookupError as error:
            return str(error)
        return ""

    async def _install_there(self, site: str) -> str:
        self._say(f"installing them with pip on {self._shell.name}")
        base, own = quote(self._base.executable), f"{self._folder}/bin/python"
        options = join([*packages.PIP_INSTALL, "--upgrade", "--target", site, *self._wanted])
        script = f"if {own} {_WITH_PIP} >/dev/null 2>&1; then {own} {options}; else {base} {options}; fi"
        succeeded, output = await self._shell.run(script, _PIP_SECONDS)
        return "" if succeeded else f"pip there: {packages.complaint(output)}"

    async def _download_here(self, site: str) -> str:
        base = self._base
        self._say(f"downloading them here, for Python {base.version} on {base.machine}")
        with tempfile.TemporaryDirectory() as folder:
            if complaint := await packages.download(self._wanted, Path(folder), base.version, base.machine, base.glibc):
                return f"pip here: {complaint}"
            await self._send(((each.name, each) for each in Path(folder).iterdir()), site)
        return ""

    async def _send(self, files: Iterable[tuple[str, Path]], site: str) -> None:
        with tempfile.TemporaryFile() as archive:
            await asyncio.to_thread(packages.write_archive, files, archive)
            self._say(f"sending {archive.tell() / 1e6:.0f} MB of packages to {self._shell.name}")
            await self._shell.put(archive, f'tar -xmof "$sent" -C {quote(site)}', "unpack the packages")
