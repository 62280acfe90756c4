"""One connection by the user's own `ssh`, with a POSIX shell at its far end.

The login shell, which may be any kind, is only ever given the word `sh`. Scripts follow on standard input, and each
name in them has been through `quote`.
"""

import asyncio
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from io import BytesIO
from typing import BinaryIO

from modelblaster.targets.errors import DeviceError, HostError, LinkLostError

# Everything of ours is under $root there.
_PRELUDE = 'umask 077; root="${XDG_CACHE_HOME:-$HOME/.cache}/modelblaster/remote"; cd /'
_URL = re.compile(
    r"ssh://(?:(?P<user>\w[\w.@-]*)@)?(?:(?P<host>\w[\w.-]*)|\[(?P<six>[\da-fA-F:.]+)\])(?::(?P<port>\d{1,5}))?/?", re.A
)
# On the command line these overrule the user's configuration; all else in it applies.
# A master connection that is open is used, but ours never becomes one: the user's own sessions would end with it.
_OPTIONS = (
    "ForwardAgent=no ForwardX11=no ClearAllForwardings=yes RemoteCommand=none Compression=yes "
    "ControlMaster=no LogLevel=ERROR ConnectTimeout=8 ServerAliveInterval=4 ServerAliveCountMax=3"
)
_GREETING_SECONDS = 30.0
_SCRIPT_SECONDS = 60.0
_CHUNK = 1 << 18


def ssh_arguments(url: str) -> list[str]:
    """No part can pass for an option, or mean anything to the shell that runs a `ProxyCommand`."""
    if not (parts := _URL.fullmatch(url)) or not 0 < int(parts["port"] or 22) < 65536:
        raise DeviceError(f"{url!r} is not of the form ssh://[USER@]HOST[:PORT]")
    options = [each for flag, key in (("-l", "user"), ("-p", "port")) if parts[key] for each in (flag, parts[key])]
    return [*options, parts["host"] or parts["six"]]


class Shell:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    def __init__(self, name: str, url: str) -> None:
        self.name, self.url = name, url
        self._mark = secrets.token_hex(8)
        self._is_greeted = False

    async def connect(self, *, interactive: bool = False) -> None:
        """Only if `interactive` may ssh ask about a host key or for a passphrase."""
        if not (ssh := shutil.which("ssh")):
            raise HostError("there is no ssh here: install OpenSSH's client (apt install openssh-client)")
        asking = "StrictHostKeyChecking=ask" if interactive else "StrictHostKeyChecking=yes BatchMode=yes"
        options = [f"-o{each}" for each in f"{asking} {_OPTIONS}".split()]
        ours, theirs = socket.socketpair()
        self.reader, self.writer = await asyncio.open_connection(sock=ours, limit=1 << 22)
        self._errors = tempfile.TemporaryFile("a+b")  # noqa: SIM115 - closed with the connection
        with theirs:
            self._ssh = subprocess.Popen(
                [ssh, "-T", *options, *ssh_arguments(self.url), "sh"],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=self._errors,
                # A jump host's ssh is not given our options. With no terminal and no helper, it cannot ask either.
                env=None if interactive else os.environ | {"SSH_ASKPASS_REQUIRE": "never"},
                start_new_session=not interactive,
            )
        try:
            await self._tell(f"{_PRELUDE}; echo; echo {self._mark}", None if interactive else _GREETING_SECONDS)
        except BaseException:
            self.close()
            raise
        self._is_greeted = True

    async def run(self, script: str, timeout: float = _SCRIPT_SECONDS) -> tuple[bool, str]:
        """Whether it succeeded, and all that it printed."""
        output, status = await self._tell(f'( {script}\n) </dev/null 2>&1; printf "\\n{self._mark}%s\\n" $?', timeout)
        return status == "0", output.strip()

    async def need(self, script: str, what: str) -> str:
        succeeded, output = await self.run(script)
        if not succeeded:
            raise HostError(f"cannot {what} on {self.name}: {last_line(output)}")
        return output

    async def put(self, data: bytes | BinaryIO, then: str, what: str) -> None:
        """Runs a script that finds the data in the file "$sent", which is then deleted."""
        stream = BytesIO(data) if isinstance(data, bytes) else data
        size = stream.seek(0, os.SEEK_END)
        stream.seek(0)
        await self.need('mkdir -p "$root" && command -v head', what)
        # If the data cannot be stored the shell must end, or it would take the rest of it for commands.
        storing = f'head -c {size} >"$sent" && [ $(wc -c <"$sent") = {size} ] || {{ rm -f "$sent"; exit 1; }}'
        await self._tell(f'sent="$root/sent.{self._mark}"; echo {self._mark}; {storing}; echo {self._mark}')
        while chunk := stream.read(_CHUNK):
            async with self.watched(_SCRIPT_SECONDS):
                self.writer.write(chunk)
                await self.writer.drain()
        await self._tell("", 5 * _SCRIPT_SECONDS)  # ssh holds some megabytes that are yet to cross
        await self.need(f'({then}); status=$?; rm -f "$sent"; exit $status', what)

    async def become(self, command: str) -> None:
        """From here on, `reader` and `writer` are the command's."""
        await self._tell(f"echo {self._mark}; exec {command}")

    @asynccontextmanager
    async def watched(self, seconds: float | None) -> AsyncIterator[None]:
        """Turns a failure of the streams into the reason for it."""
        try:
            async with asyncio.timeout(seconds):
                yield
        except TimeoutError:
            self.close()
            raise LinkLostError(f"{self.name} did not answer within {seconds:.0f} s") from None
        except (OSError, EOFError, asyncio.LimitOverrunError):
            raise await self.why_lost() from None

    async def why_lost(self) -> HostError:
        with suppress(subprocess.TimeoutExpired):
            await asyncio.to_thread(self._ssh.wait, 1)
        status, said = self._ssh.poll(), self._said()
        self.close()
        if self._is_greeted:
            cause = last_line(said) or "it was closed, or fell silent"  # ssh tells of a time-out only if verbose
            return LinkLostError(f"the connection to {self.name} dropped: {cause}")
        return self._refusal(said, status)

    def close(self) -> None:
        with suppress(RuntimeError):  # the event loop has ended
            self.writer.transport.abort()
        self._errors.close()
        if self._ssh.poll() is None:
            with suppress(ProcessLookupError, PermissionError):  # without a terminal it leads a group, with any proxy
                os.killpg(self._ssh.pid, signal.SIGKILL)
            self._ssh.kill()
        self._ssh.wait()

    async def _tell(self, line: str, timeout: float | None = _SCRIPT_SECONDS) -> tuple[str, str]:
        """What is printed before the mark, and after it on its line. The shell reads ahead, so we never write ahead."""
        async with self.watched(timeout):
            self.writer.write(os.fsencode(line and f"{line}\n"))
            before = await self.reader.readuntil(self._mark.encode())
            after = await self.reader.readuntil(b"\n")
        return before[: -len(self._mark)].decode(errors="replace"), after.decode(errors="replace").strip()

    def _said(self) -> str:
        if self._errors.closed:
            return ""
        self._errors.seek(max(self._errors.seek(0, os.SEEK_END) - 4000, 0))
        return self._errors.read().decode(errors="replace")

    def _refusal(self, said: str, status: int | None) -> HostError:
        """What is not a `LinkLostError` is not tried again."""
        command, cause = " ".join(["ssh", *ssh_arguments(self.url)]), last_line(said)
        if re.search("HOST IDENTIFICATION HAS CHANGED|has changed and you have requested|REVOKED", said):
            return HostError(f"the host key of {self.name} has changed: find out why; `{command}` shows the details")
        if "Host key verification failed" in said:
            return HostError(f"the host key of {self.name} is not in known_hosts: run `{command}` once, and check it")
        if re.search("Permission denied|Too many authentication failures", said):
            advice = f"`{command}` must work without a prompt, by a key in ssh-agent or a ControlMaster"
            return HostError(f"{self.name} refused the login ({cause.rstrip('.')}): {advice}")
        if status not in (None, 255) and (status or 0) >= 0:
            return HostError(f"{self.name} gives no POSIX shell: {cause or f'`sh` ended with status {status}'}")
        kind = HostError if re.search("Bad configuration|bad configuration|Bad owner", said) else LinkLostError
        return kind(f"cannot reach {self.name}: {cause or 'the connection was closed'}")


def last_line(output: str) -> str:
    return output.strip().rpartition("\n")[2].strip()[:300]
