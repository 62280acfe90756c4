"""The program that serves us on a board, and the connection to it. `keeper.c` is the other side."""

import asyncio
import errno
import hashlib
import itertools
import os
import struct
import subprocess
import tempfile
from collections.abc import Sequence
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from modelblaster.targets.errors import DeviceError, HostError, LinkLostError, WorkerCrashError, WorkerMemoryError
from modelblaster.targets.protocol import MAX_BINARY
from modelblaster.targets.remote.board.delta import delta
from modelblaster.targets.remote.shell import Shell, last_line
from modelblaster.targets.remote.wire import BEAT_SECONDS, SILENT_BEATS
from modelblaster.targets.rvv.toolchain import TRIPLE, Llvm

_HERE = Path(__file__).parent
_SOURCES = (_HERE / "keeper.c", _HERE / "support.h", _HERE.parent.parent / "portable" / "support.cl")
_REQUEST, _REPLY = struct.Struct("<5q"), struct.Struct("<2q")
_LAST_PROGRAM = 1  # the file that holds a copy of it

Op = IntEnum("Op", "BEAT STOP LOCK UNLOCK CREATE REMOVE WRITE XOR COPY FILL READ DIGEST RUN", start=0)
# As Linux numbers them, which this machine may not.
BUSY, TIMED_OUT = 11, 110


class Order(NamedTuple):
    op: Op
    file: int = 0
    start: int = 0
    size: int = 0
    payload: bytes = b""

    @property
    def frame(self) -> bytes:
        return _REQUEST.pack(*self[:4], len(self.payload)) + self.payload


def copying(target: int, start: int, size: int, source: int, source_start: int) -> Order:
    return Order(Op.COPY, target, start, size, struct.pack("<2q", source, source_start))


class Keeper:
    """Orders go in batches, each one round trip. Cancelling a batch stops its program, and keeps the stream in step."""

    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self.files = itertools.count(_LAST_PROGRAM + 1)
        self._turn = asyncio.Lock()
        self._last_program = b""
        self._loss = ""
        self._background: set[asyncio.Task[tuple[int, bytes]]] = set()
        self._beating = asyncio.create_task(self._beat())

    @property
    def alive(self) -> bool:
        return not self._loss

    async def do(self, orders: Sequence[Order]) -> tuple[int, bytes]:
        """The error number and the reply of the last. Only that may be a `RUN`, and be busy or time out."""
        under_way = asyncio.Event()
        task = self._start(orders, under_way)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            if orders[-1].op is Op.RUN and not task.done():
                self._shell.writer.write(Order(Op.STOP).frame) if under_way.is_set() else task.cancel()
            raise

    def post(self, orders: Sequence[Order]) -> None:
        """For tidying up: nobody waits, and a failure does not matter."""
        if orders and self.alive:
            self._start(orders, asyncio.Event())

    async def put_program(self, binary: bytes) -> int:
        """Its file. It goes as a change to the last one, since most of each is the C library."""
        file, size = next(self.files), len(binary)
        copies, difference = delta(self._last_program, binary)
        orders = [Order(Op.CREATE, file, size=size)]
        orders += [copying(file, start, length, _LAST_PROGRAM, source) for start, length, source in copies]
        orders += [Order(Op.XOR, file, 0, size, difference), Order(Op.CREATE, _LAST_PROGRAM, size=size)]
        orders += [copying(_LAST_PROGRAM, 0, size, file, 0), Order(Op.READ, file)]
        self._last_program = binary
        try:
            await self.do(orders)
        except (WorkerCrashError, WorkerMemoryError):
            self._last_program = b""
            raise
        return file

    def _start(self, orders: Sequence[Order], under_way: asyncio.Event) -> asyncio.Task[tuple[int, bytes]]:
        self._background.add(task := asyncio.create_task(self._exchange(orders, under_way)))
        task.add_done_callback(self._background.discard)
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return task

    async def _exchange(self, orders: Sequence[Order], under_way: asyncio.Event) -> tuple[int, bytes]:
        async with self._turn:
            if self._loss:
                raise LinkLostError(self._loss)
            under_way.set()
            self._shell.writer.write(b"".join(each.frame for each in orders))
            try:
                replies = [await self._reply(each) for each in orders]
            except HostError as error:
                self._loss = str(error)
                self._beating.cancel()
                raise
        for number, _ in replies:
            if number in (errno.ENOSPC, errno.ENOMEM, errno.EFBIG):
                raise WorkerMemoryError(f"{self._shell.name} has no room for the buffers")
            if number not in (0, BUSY, TIMED_OUT):
                raise WorkerCrashError(f"a file on {self._shell.name} cannot be used ({os.strerror(number)})")
        return replies[-1]

    async def _reply(self, order: Order) -> tuple[int, bytes]:
        # ssh notices a dead link. This is for a board that has stopped, with a megabyte a second for what is slow.
        seconds = SILENT_BEATS * BEAT_SECONDS + order.size / (1e3 if order.op is Op.RUN else 1e6)
        async with self._shell.watched(seconds + len(order.payload) / 1e4):
            number, length = _REPLY.unpack(await self._shell.reader.readexactly(_REPLY.size))
        if not 0 <= length <= MAX_BINARY:
            raise LinkLostError(f"what {self._shell.name} sent cannot be understood")
        async with self._shell.watched(seconds + length / 1e4):
            return number, await self._shell.reader.readexactly(length)

    async def _beat(self) -> None:
        try:
            while not self._shell.writer.is_closing():
                self._shell.writer.write(Order(Op.BEAT).frame)
                await asyncio.sleep(BEAT_SECONDS)
            self._loss = str(await self._shell.why_lost())
        finally:
            self._loss = self._loss or f"the connection to {self._shell.name} was closed"
            self._shell.close()


def version(llvm: Llvm) -> str:
    return hashlib.sha256(b"".join([llvm.label.encode(), *(each.read_bytes() for each in _SOURCES)])).hexdigest()[:16]


def build(llvm: Llvm) -> bytes:
    """For any 64-bit RISC-V Linux. Our own source, so it needs no worker."""
    options = ["-march=rv64gc", "-O2", "-w", "-ffp-contract=off", "-fno-strict-aliasing", "-static", "-s"]
    options += [f"--target={TRIPLE}", f"--ld-path={llvm.linker}", "-Wl,--gc-sections"]
    with tempfile.TemporaryDirectory() as folder:
        command = [llvm.clang, *options, str(_SOURCES[0]), "-o", "keeper"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode:
            raise DeviceError(f"{llvm.label} cannot build the program for the board: {last_line(done.stderr)}")
        return Path(folder, "keeper").read_bytes()
