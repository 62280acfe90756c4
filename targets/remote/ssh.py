"""`ssh://` hosts: a server, which runs our Python, or a RISC-V board, which needs none."""

import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from modelblaster.targets import lock
from modelblaster.targets.device import Device
from modelblaster.targets.doctor import Finding
from modelblaster.targets.language import Language
from modelblaster.targets.remote.board.host import Board
from modelblaster.targets.remote.dialler import dial
from modelblaster.targets.remote.hosts import Host
from modelblaster.targets.remote.link import Link
from modelblaster.targets.remote.server import Server
from modelblaster.targets.remote.shell import Shell, last_line, ssh_arguments
from modelblaster.targets.remote.transport import Channel, Setup, Transport, despite_drops


def transport(host: Host) -> Transport:
    ssh_arguments(host.url)
    return Ssh(host)


class Ssh(Transport):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._end = Server(host) if "python" in host.details else Board(host)

    async def install(self, setup: Setup) -> Mapping[str, Any]:
        """The connection stays open for what follows, so that the user is asked for a passphrase once at most."""
        from modelblaster.targets.remote.python import provide_python

        shell = await dial(self.host, interactive=setup.interactive)
        try:
            machine = last_line(await shell.need("uname -m", "run uname"))
            details = {"machine": machine}
            if machine == "riscv64" and not setup.python:
                self._end = Board(self.host, shell)
            else:
                details["python"] = await provide_python(shell, setup)
                self._end = Server(replace(self.host, details=details), shell)
            details["folder"] = await _folder_id(shell)
        except BaseException:
            shell.close()
            raise
        return details

    async def uninstall(self) -> None:
        shell = await dial(self.host)
        try:
            await shell.need('rm -rf "$root"', "delete our folder")
        finally:
            shell.close()

    async def devices(self, language: Language) -> list[Device]:
        return await despite_drops(lambda: self._end.devices(language))

    async def open(self, device: Device, *, compile_only: bool, specialise: bool) -> Channel:
        return await self._end.open(device, compile_only=compile_only, specialise=specialise)

    @asynccontextmanager
    async def exclusive(self, device: Device) -> AsyncIterator[None]:
        """The lock here orders our own tasks, so only the outermost hold has to take the one there."""
        adopted = self.host.adopt(device)
        if lock.is_held(adopted):
            yield
        else:
            async with lock.exclusive(adopted), self._end.exclusive(device):
                yield

    @property
    def has_agent(self) -> bool:
        return isinstance(self._end, Server)

    async def agent(self) -> Link:
        assert isinstance(self._end, Server)
        return await self._end.link()

    async def diagnose(self) -> list[Finding]:
        return await self._end.diagnose()


async def _folder_id(shell: Shell) -> str:
    """The same for all hosts that share one home, as a cluster's do."""
    script = f'mkdir -p "$root" && cd "$root" && {{ [ -s id ] || echo {secrets.token_hex(8)} >id; }} && cat id'
    return last_line(await shell.need(script, "make our folder"))
