"""The requests that need an open device."""

from typing import Any

import numpy as np

from modelblaster.targets.errors import FaultError, LaunchError
from modelblaster.targets.generator import Recipe
from modelblaster.targets.plan import Local, Machine, Program
from modelblaster.targets.protocol import Message, describe_error, source_from
from modelblaster.targets.worker.backend import Backend, Call, Modelled, Struct
from modelblaster.targets.worker.support import Allocation, Support


class Session:
    def __init__(self, backend: Backend[Any]) -> None:
        self._backend = backend
        self._support = Support(backend)
        self._buffers: dict[int, Allocation] = {}

    def answer(self, message: Message, payload: bytes) -> tuple[Message, bytes | memoryview]:
        backend, buffers = self._backend, self._buffers
        match message:
            case {"op": "load", "key": key, "source": source, "symbols": symbols}:
                return {"reports": backend.load(key, Program(source_from(source), payload, symbols))}, b""
            case {"op": "unload", "key": key}:
                backend.unload(key)
            case {"op": "allocate", "id": id, "size": size, "guard": guard, "offset": offset}:
                buffers[id] = Allocation(backend.allocate(size, guard, offset), size, offset)
            case {"op": "free", "ids": ids}:
                for id in ids:
                    backend.free(buffers.pop(id).memory)
            case {"op": "fill", "id": id, "recipe": recipe}:
                self._support.fill(buffers[id], Recipe(**recipe | {"specials": tuple(recipe["specials"])}))
            case {"op": "write", "id": id, "start": start}:
                backend.write(buffers[id].memory, start, np.frombuffer(payload, np.uint8))
            case {"op": "read", "id": id, "start": start, "size": size}:
                return {}, self._support.read(buffers[id], start, size).data
            case {"op": "copy"}:
                self._copy(message)
            case {"op": "digest", "id": id}:
                return {"digest": self._support.digest(buffers[id])}, b""
            case {"op": "rehearse"}:
                self._support.rehearse()
            case {"op": "run", "plans": plans}:
                return {"seconds": [self._run(plan, message) for plan in plans]}, b""
            case {"op": "run each", "plans": plans, "spans": spans}:
                return self._run_each(plans, [(buffers[id], start, size) for id, start, size in spans])
            case {"op": "estimate", "launch": launch} if isinstance(backend, Modelled):
                cycles, mix = backend.estimate(self._call(launch))
                return {"cycles": cycles, "mix": mix}, b""
            case _:
                raise ValueError(f"unknown request {message['op']!r}")
        return {}, b""

    def _copy(self, pair: Message) -> None:
        target, source = self._buffers[pair["target"]], self._buffers[pair["source"]]
        if source.size and target is not source:
            self._backend.copy(target.memory, source.memory, source.size)

    def _run(self, plan: list[Message], options: Message) -> float:
        calls = [self._call(launch) for launch in plan]
        for pair in options["restore"]:
            self._copy(pair)
        if options["flush"]:
            self._support.flush()
        return self._backend.run(calls)

    def _run_each(self, plans: list[list[Message]], spans: list[tuple[Allocation, int, int]]) -> tuple[Message, bytes]:
        before = [self._support.read(*span) for span in spans]
        distinct: dict[bytes, int] = {}
        outcomes: list[int | Message] = []
        for plan in plans:
            for (buffer, start, _), data in zip(spans, before, strict=True):
                self._backend.write(buffer.memory, start, data)
            try:
                self._backend.run([self._call(launch) for launch in plan])
            except FaultError as error:
                outcomes.append(describe_error(error))
            else:
                after = b"".join(self._support.read(*span).data for span in spans)
                outcomes.append(distinct.setdefault(after, len(distinct)))
        return {"outcomes": outcomes}, b"".join(distinct)

    def _call(self, launch: Message) -> Call[Any]:
        grid, block = launch["grid"], launch["block"]
        shapes = [grid] if block is None else [grid, block]
        if not all(1 <= len(shape) <= 3 and min(shape) >= 0 for shape in shapes) or 0 in (block or ()):
            raise LaunchError(f"cannot launch {launch['entry']} with size {grid} and block {block}")
        arguments = [self._argument(argument) for argument in launch["arguments"]]
        machine, extents = Machine(*launch["machine"]), launch["extents"]
        symbols = {entry: self._argument(argument) for entry, argument in launch.get("symbols", {}).items()}
        shared, offset = launch["shared"], launch.get("offset", ())
        return Call(launch["key"], launch["entry"], arguments, grid, block, shared, machine, extents, symbols, offset)

    def _argument(self, argument: Message) -> Any:
        if "buffer" in argument:
            return self._buffers[argument["buffer"]].memory
        if "pointers" in argument:
            pointers = {at: self._buffers[each].memory for at, each in argument["pointers"]}
            return Struct(bytes.fromhex(argument["value"]), pointers)
        if "image" in argument:
            return self._backend.image(self._buffers[argument["image"]].memory, argument["scalar"], argument["lanes"])
        return Local(argument["local"]) if "local" in argument else bytes.fromhex(argument["value"])
