"""One running copy of a built program. `harness.c` is the other side."""

import os
import signal
import struct
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from modelblaster.targets.errors import DeviceError, FaultError
from modelblaster.targets.plan import Machine
from modelblaster.targets.rvv.toolchain import find_qemu, is_riscv_host, missing

_REQUEST, _REPLY = struct.Struct("<5q"), struct.Struct("<4q")
READY, RETURNED, _SIGNALLED, _ROUNDING_CHANGED = range(4)
_STAND_IN_VLEN = 256
_ALIGNMENT = 4096


class Pointer(NamedTuple):
    file: int  # names a file in the runner's folder
    length: int  # of that file
    origin: int
    extent: int  # bytes from the origin that are the function's


class Runner:
    def __init__(self, command: Sequence[str], folder: Path, keep: Sequence[int] = ()) -> None:
        """It inherits the descriptors in `keep`."""
        try:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=folder, pass_fds=keep, bufsize=0
            )
        except OSError as error:
            raise DeviceError(f"cannot start {command[0]}: {error.strerror}") from error

    def wait_until_ready(self) -> int:
        """Gives the VLEN."""
        return self._reply(READY)

    def send(self, entry: int, arguments: Sequence[Pointer | bytes], machine: Machine, timed: bool) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # the reply will tell why
            self._process.stdin.write(request(entry, arguments, machine, timed))

    def hang_up(self) -> None:
        """It ends once it has answered."""
        assert self._process.stdin
        self._process.stdin.close()

    def seconds(self) -> float:
        """Waits for the call. After a `FaultError` the runner is gone."""
        return self._reply(RETURNED) * 1e-9

    def close(self) -> None:
        with self._process:
            self._process.kill()

    def _reply(self, wanted: int) -> int:
        assert self._process.stdout
        raw = os.read(self._process.stdout.fileno(), _REPLY.size)
        try:
            return number_in(raw, wanted, 0 if raw else self._process.wait())
        except FaultError:
            self.close()
            raise


def layout(size: int, guard: int, offset: int) -> tuple[int, int]:
    """Where a buffer starts in its file, and that file's length."""
    origin = -(-guard // _ALIGNMENT) * _ALIGNMENT + offset
    return origin, origin + size + max(guard, 1)


def request(entry: int, arguments: Sequence[Pointer | bytes], machine: Machine, timed: bool) -> bytes:
    packed = (
        struct.pack("<4q8s", *each, b"") if isinstance(each, Pointer) else struct.pack("<32x8s", each)
        for each in arguments
    )
    return _REQUEST.pack(entry, machine.fence, machine.splits, timed, len(arguments)) + b"".join(packed)


def number_in(reply: bytes, wanted: int, exit_status: int) -> int:
    """Any other reply than the one `wanted`, or none, is a `FaultError`."""
    status, number, argument, offset = (
        _REPLY.unpack(reply) if len(reply) == _REPLY.size else (None, -exit_status, -1, 0)
    )
    if status == wanted:
        return int(number)
    if status == _ROUNDING_CHANGED:
        raise FaultError("it leaves the caller's rounding mode changed")
    if number not in signal.valid_signals():
        raise FaultError(f"it ends the program with status {-number}")
    raise FaultError(str(signal.strsignal(number)).lower(), None if argument < 0 else (argument, offset))


def emulator(vlen: int, ones: bool) -> list[str]:
    if qemu := find_qemu():
        return qemu.command(vlen, ones)
    raise missing("there is no qemu-riscv64 7.2 or later")


def native_launcher(vlen: int = _STAND_IN_VLEN) -> list[str]:
    return [] if is_riscv_host() else emulator(vlen, ones=False)


def write_program(path: Path, binary: bytes) -> None:
    path.write_bytes(binary)
    path.chmod(0o700)


def native_vlen(binary: bytes) -> int:
    """Raises `FaultError` if the host has no vector unit."""
    with tempfile.TemporaryDirectory() as folder:
        write_program(path := Path(folder, "program"), binary)
        runner = Runner([*native_launcher(), str(path)], Path(folder))
        try:
            return runner.wait_until_ready()
        finally:
            runner.close()
