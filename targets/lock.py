"""Keeps other processes' work off a piece of hardware while it is being timed."""

import asyncio
import fcntl
import os
import re
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from modelblaster.targets.device import Device, DeviceKind
from modelblaster.targets.errors import DeviceError

PATIENCE_SECONDS = 600
_POLL_SECONDS = 0.005
_TURN_SECONDS = 0.5  # for how long untimed requests may follow one another ahead of a timing job that waits
_IDLE_SECONDS = 0.02  # a longer pause between them ends their turn


@dataclass(eq=False)
class _Turn:
    """A shared hold. It outlasts a request, or a thousand small ones would each wait for a whole timing job."""

    name: str
    file: BinaryIO
    ends: float
    users: int = 0
    timer: asyncio.TimerHandle | None = None


_held: ContextVar[dict[str, bool] | None] = ContextVar("held", default=None)
_timing: Counter[str] = Counter()  # the hardware that this process holds exclusively
_turns: set[_Turn] = set()


@asynccontextmanager
async def exclusive(device: Device) -> AsyncIterator[None]:
    """For timing. Re-entrant within a task and the tasks that it starts meanwhile."""
    name = _name(device)
    outer = _held.get() or {}
    if is_held(device):
        yield
        return
    end_turn(device)
    with await _take(device, fcntl.LOCK_EX):
        held = outer | {name: True}
        _held.set(held)
        _timing[name] += 1
        try:
            yield
        finally:
            _timing[name] -= 1
            held[name] = False  # also for tasks that copied this context and live on
            _held.set(outer)


@asynccontextmanager
async def shared(device: Device) -> AsyncIterator[None]:
    """For untimed work on a GPU. It never waits for its own process's timing job, which may be waiting for it."""
    name = _name(device)
    if device.kind is not DeviceKind.GPU or _timing[name]:  # compilers disturb a CPU's timings regardless
        yield
        return
    turn = next((each for each in _turns if each.name == name and time.monotonic() < each.ends), None)
    if turn is None:
        end_turn(device)
        file = await _take(device, fcntl.LOCK_SH, excused=lambda: bool(_timing[name]))
        turn = _Turn(name, file, 0 if _timing[name] else time.monotonic() + _TURN_SECONDS)
        _turns.add(turn)
    turn.users += 1
    try:
        yield
    finally:
        turn.users -= 1
        if turn.timer:
            turn.timer.cancel()
        turn.timer = asyncio.get_running_loop().call_later(_IDLE_SECONDS, _end_if_idle, turn)


def is_held(device: Device) -> bool:
    """Whether this task is inside `exclusive`."""
    return bool((_held.get() or {}).get(_name(device)))


def end_turn(device: Device) -> None:
    """Gives up a shared hold that nothing is using. Call it before the event loop ends."""
    for turn in [each for each in _turns if each.name == _name(device)]:
        _end_if_idle(turn)


def _end_if_idle(turn: _Turn) -> None:
    if not turn.users:
        _turns.discard(turn)
        turn.file.close()


def _name(device: Device) -> str:
    """All CPU runtimes share the cores, and CUDA and OpenCL share a card."""
    hardware = "cpu" if device.kind is DeviceKind.CPU else device.bus or device.at_home.id
    return re.sub(r"\W", "-", f"{device.host}-{hardware}" if device.host else hardware)


async def _take(device: Device, mode: int, excused: Callable[[], bool] = bool) -> BinaryIO:
    """The locked file. Whoever waits holds the queue, so the holders cannot come straight back and starve them."""
    file = _open(_name(device))
    try:
        with _open(f"{_name(device)}-queue") as queue:
            async with asyncio.timeout(PATIENCE_SECONDS):
                for each, how in ((queue, fcntl.LOCK_EX), (file, mode)):
                    while not excused() and not _try_lock(each, how):
                        await asyncio.sleep(_POLL_SECONDS)
    except BaseException as error:
        file.close()
        if isinstance(error, TimeoutError):
            raise DeviceError(f"another process has kept {device.id} for {PATIENCE_SECONDS // 60} minutes") from None
        raise
    return file


def _try_lock(file: BinaryIO, mode: int) -> bool:
    """Where locking is impossible, paired timing is still sound, only noisier."""
    try:
        if file.name != os.devnull:
            fcntl.flock(file, mode | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True


def _open(name: str) -> BinaryIO:
    # /tmp is common to all homes and users. The second place is for when that file is not ours to open.
    with suppress(OSError):
        return _open_at(Path("/tmp", f"modelblaster-{name}.lock"))
    with suppress(OSError):
        return _open_at(Path(tempfile.gettempdir(), f"modelblaster-{name}-{os.getuid()}.lock"))
    return Path(os.devnull).open("rb", buffering=0)


def _open_at(path: Path) -> BinaryIO:
    with suppress(FileExistsError):
        path.touch(exist_ok=False)
        path.chmod(0o666)
    return os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0)
