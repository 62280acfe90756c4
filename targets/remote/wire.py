"""Both ends of a connection between two Pythons: frames of packed values, and a heartbeat."""

import asyncio
import json
from collections.abc import Callable
from typing import Any

from modelblaster.targets import protocol
from modelblaster.targets.remote.packing import Packer, Unpacker

BEAT_SECONDS = 5.0
SILENT_BEATS = 6  # in a row, after which the other end is taken for dead
_CHUNK = 1 << 16


class SilenceError(Exception):
    """The other end has stopped, though the stream is open."""


class Wire:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, unpacker: Unpacker) -> None:
        self._reader, self._writer, self._packer, self._unpacker = reader, writer, Packer(), unpacker
        self._silent_beats = 0

    def send(self, verb: str, number: int = 0, value: object = None) -> None:
        """Never waits, so frames stay whole and in order whatever is cancelled."""
        if not self._writer.is_closing():
            table, raw = self._packer.pack(value)
            self._writer.write(protocol.frame({"verb": verb, "number": number, "value": table}, len(raw)) + raw)

    async def listen(self, on_frame: Callable[[str, int, Any], None]) -> None:
        """Until the stream ends, or the other end falls silent."""
        tasks = [asyncio.create_task(self._receive(on_frame)), asyncio.create_task(self._beat())]
        try:
            await next(asyncio.as_completed(tasks))
        finally:
            for task in tasks:
                task.cancel()

    async def _receive(self, on_frame: Callable[[str, int, Any], None]) -> None:
        while True:
            text_size, raw_size = protocol.LENGTHS.unpack(await self._read(protocol.LENGTHS.size))
            if max(text_size, raw_size) > protocol.MAX_BINARY:
                raise ValueError("a frame is too long")
            frame = json.loads(await self._read(text_size))
            on_frame(frame["verb"], frame["number"], self._unpacker.unpack(frame["value"], await self._read(raw_size)))

    async def _read(self, size: int) -> bytes:
        parts = []
        for start in range(0, size, _CHUNK):
            parts.append(await self._reader.readexactly(min(_CHUNK, size - start)))
            self._silent_beats = 0
        return b"".join(parts)

    async def _beat(self) -> None:
        """Beats are counted, not seconds, so that our own pauses are not held against the other end."""
        while self._silent_beats < SILENT_BEATS:
            await asyncio.sleep(BEAT_SECONDS)
            self._silent_beats += 1
            self.send("beat")
        raise SilenceError(f"it has been silent for {SILENT_BEATS * BEAT_SECONDS:.0f} s")
