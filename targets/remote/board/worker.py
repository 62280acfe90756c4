"""A worker in two halves: timed launches run on the board, and all others in a worker here, under the emulator.

Every write reaches both halves, and a read comes from the one that last ran a launch on the buffer. So what the
board computes in a timed launch is checked like any other result.
"""

import asyncio
import os
import struct
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from modelblaster.targets import generator, protocol
from modelblaster.targets.compiler import Compiler
from modelblaster.targets.device import Device
from modelblaster.targets.errors import HostError, LaunchError, WorkerLostError, WorkerTimeoutError
from modelblaster.targets.plan import Machine, Program
from modelblaster.targets.protocol import Message
from modelblaster.targets.remote.board.keeper import TIMED_OUT, Keeper, Op, Order, copying
from modelblaster.targets.remote.board.twins import Twin
from modelblaster.targets.remote.transport import Channel
from modelblaster.targets.rvv import runner
from modelblaster.targets.rvv.compiler import for_hardware

_BLOCK = 1 << 14
_REMEMBERED_BLOCKS = 1024
_NOTHING = np.empty(0, np.uint8)

Reply = tuple[Message, NDArray[np.uint8]]


class BoardWorker:
    sandboxed = False  # `doctor` asks the board itself

    def __init__(self, device: Device, here: Channel, keeper: Keeper) -> None:
        self._device, self._here, self._keeper = device, here, keeper
        self._twins: dict[int, Twin] = {}
        self._programs: dict[str, Program] = {}
        self._files: dict[str, int] = {}  # of the programs that have been sent
        self._blocks: dict[tuple[int, int], bytes] = {}  # that have come back, by size and digest

    @property
    def alive(self) -> bool:
        return self._here.alive

    @property
    def log(self) -> str:
        return self._here.log

    async def request(
        self, message: Message, payload: bytes | memoryview = b"", *, timeout: float, limit: int = 0
    ) -> Reply:
        try:
            return await self._there(message, timeout) or await self._ask_here(message, bytes(payload), timeout, limit)
        except (WorkerLostError, HostError, asyncio.CancelledError):
            self.kill()
            raise

    async def finish(self) -> None:
        self.kill()

    def kill(self) -> None:
        self._here.kill()
        self._remove(list(self._twins), list(self._programs))

    async def close(self) -> None:
        self.kill()
        await self._here.close()

    async def _there(self, message: Message, timeout: float) -> Reply | None:
        """None if it is for the half here."""
        match message:
            case {"op": "run", "timed": True, "plans": plans}:
                return {"seconds": [await self._time(plan, message, timeout) for plan in plans]}, _NOTHING
            case {"op": "fill", "id": id, "recipe": recipe}:
                self._twins[id].fill(0, self._twins[id].size, recipe)
                self._twins[id].deferred_fill = message
                return {}, _NOTHING
            case {"op": "read", "id": id, "start": start, "size": size} if self._twins[id].is_latest:
                _, guess = await self._here.request(message, timeout=timeout, limit=size)
                return {}, await self._read(self._twins[id], start, guess)
            case {"op": "digest", "id": id} if (twin := self._twins[id]).is_latest:
                return {"digest": sum(await self._digests(twin, 0, twin.size, max(twin.size, 1)))}, _NOTHING
            case {"op": "copy"}:
                await self._keeper.do(self._copying(message))
        return None

    async def _ask_here(self, message: Message, payload: bytes, timeout: float, limit: int) -> Reply:
        for twin in self._named_in(message):
            if fill := twin.deferred_fill:
                twin.deferred_fill = None
                await self._here.request(fill, timeout=max(timeout, 60))
            if message["op"] in ("run", "run each"):
                twin.ran_here()
        if message["op"] == "load":
            program = await self._built(message, payload)
            self._programs[message["key"]], payload = program, program.binary
        reply = await self._here.request(message, payload, timeout=timeout, limit=limit)
        match message:
            case {"op": "allocate", "id": id, "size": size, "guard": guard, "offset": offset}:
                self._twins[id] = Twin.of(next(self._keeper.files), size, guard, offset)
            case {"op": "write", "id": id, "start": start}:
                self._twins[id].write(start, payload, message.get("drawn"))
            case {"op": "free", "ids": ids}:
                self._remove(ids, [])
            case {"op": "unload", "key": key}:
                self._remove([], [key])
        return reply

    def _named_in(self, message: Message) -> list[Twin]:
        launches = (launch for plan in message.get("plans", ()) for launch in plan)
        ids = [each.get("buffer") for launch in launches for each in launch["arguments"]]
        ids += [*(id for id, *_ in message.get("spans", ())), message.get("id")]
        ids += [message["target"], message["source"]] if "target" in message else []
        return [self._twins[id] for id in ids if id in self._twins]

    async def _built(self, message: Message, binary: bytes) -> Program:
        source = protocol.source_from(message["source"])
        if binary:
            return Program(source, binary, message["symbols"])
        async with Compiler(self._device) as compiler:
            return await compiler.build(source)

    async def _time(self, plan: list[Message], options: Message, timeout: float) -> float:
        seconds = 0.0
        for number, launch in enumerate(plan):
            file, request = await self._file_of(launch["key"]), self._harness_request(launch)
            orders = [order for pair in options["restore"] if not number for order in self._copying(pair)]
            for twin in self._named_in({"plans": [[launch]]}):
                orders += twin.catch_up()
                twin.is_latest = True
            run = Order(Op.RUN, file, int(options["flush"] and not number), round(1e3 * timeout), request)
            error, reply = await self._keeper.do([*orders, run])
            if error == TIMED_OUT:
                raise WorkerTimeoutError(f"no answer within {timeout:.3g} s")
            seconds += 1e-9 * harness_reply(reply, runner.RETURNED)
        return seconds

    def _harness_request(self, launch: Message) -> bytes:
        entries = self._programs[launch["key"]].source.entries
        if launch["entry"] not in entries:
            raise LaunchError(f"{launch['entry']} is not among the program's entries")
        extents = [*launch["extents"], *[0] * len(launch["arguments"])]
        arguments = [
            self._twins[each["buffer"]].pointer(extent) if "buffer" in each else bytes.fromhex(each["value"])
            for each, extent in zip(launch["arguments"], extents, strict=False)
        ]
        return runner.request(entries.index(launch["entry"]), arguments, Machine(*launch["machine"]), timed=True)

    async def _file_of(self, key: str) -> int:
        if key not in self._files:
            self._files[key] = await self._keeper.put_program(for_hardware(self._programs[key]))
        return self._files[key]

    def _copying(self, pair: Message) -> list[Order]:
        target, source = self._twins[pair["target"]], self._twins[pair["source"]]
        target.is_latest = source.is_latest
        copy = copying(target.file, target.origin, target.size, source.file, source.origin)
        return [*target.catch_up(), *source.catch_up(), copy]

    async def _digests(self, twin: Twin, start: int, size: int, block: int) -> list[int]:
        asking = Order(Op.DIGEST, twin.file, twin.origin + start, size, struct.pack("<q", block))
        return [each for (each,) in struct.iter_unpack("<Q", (await self._keeper.do([*twin.catch_up(), asking]))[1])]

    async def _read(self, twin: Twin, start: int, guess: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Inputs and guard bands are as the half here has them, so only blocks that are new have to cross."""
        digests, runs = await self._digests(twin, start, guess.size, _BLOCK), list[tuple[int, int]]()
        data = guess.copy()
        blocks = [(at, data[at : at + _BLOCK]) for at in range(0, data.size, _BLOCK)]
        for (at, block), digest in zip(blocks, digests, strict=True):
            if known := self._blocks.get((block.size, digest)):
                block[:] = np.frombuffer(known, np.uint8)
            elif generator.digest(block) != digest:
                first = runs.pop()[0] if runs and runs[-1][1] == at else at
                runs.append((first, at + block.size))
        for first, end in runs:
            _, raw = await self._keeper.do([Order(Op.READ, twin.file, twin.origin + start + first, end - first)])
            data[first:end] = np.frombuffer(raw, np.uint8)
            for at in range(first, end, _BLOCK):
                self._blocks[min(_BLOCK, end - at), digests[at // _BLOCK]] = raw[at - first : at - first + _BLOCK]
        self._blocks = dict(list(self._blocks.items())[-_REMEMBERED_BLOCKS:])
        return data

    def _remove(self, ids: Iterable[int], keys: Iterable[str]) -> None:
        files = [twin.file for id in ids if (twin := self._twins.pop(id)).exists]
        for key in keys:
            self._programs.pop(key, None)
            files += [self._files.pop(key)] if key in self._files else []
        self._keeper.post([Order(Op.REMOVE, file) for file in files])


def harness_reply(reply: bytes, wanted: int) -> int:
    """The keeper passes on the harness's own, or else the status with which the program ended."""
    if len(reply) != 4:
        return runner.number_in(reply, wanted, 0)
    return runner.number_in(b"", wanted, os.waitstatus_to_exitcode(int.from_bytes(reply, "little")))
