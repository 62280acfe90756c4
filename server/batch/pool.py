"""The stations of a cluster, as nodes come and go, and the queue for them."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Protocol

from modelblaster.kb.errors import KnowledgeError
from modelblaster.kb.store import Store
from modelblaster.server.batch.station import LostError, Slot, Station, Streams, UnfitError
from modelblaster.targets.errors import DeviceError

LOSSES = 3  # in a row, after which a slot is given up
_WAIT_SECONDS = 600.0  # for a slot that other work holds, if no other would do
_SETTLE_SECONDS = 30.0  # for processors, which might yet offer a better kind of device
_NOTICE_SECONDS = 20.0


class Nodes(Protocol):
    async def slots(self) -> list[Slot]: ...

    async def connect(self, slot: Slot, arguments: Sequence[str]) -> Streams: ...


class Pool:
    def __init__(
        self, nodes: Nodes, kind: str, wanted: Collection[str], store: Store | None, tell: Callable[[str], None]
    ) -> None:
        """`wanted` are the ids and aliases of all devices that some job could use."""
        self._nodes, self._wanted, self._store, self._tell = nodes, set(wanted), store, tell
        self._arguments = [kind, *sorted({each.partition(":")[0] for each in wanted})]
        self._keepers: dict[Slot, asyncio.Task[None]] = {}
        self._opening: dict[Slot, float] = {}  # since when
        self._known: set[Slot] = set()  # those that have said what they have
        self._stations: list[Station] = []
        self._busy: set[Station] = set()
        self._jobs: dict[Slot, str] = {}  # which is there, or was when its agent was lost
        self._suspects: defaultdict[Slot, set[object]] = defaultdict(set)  # for its losses since it last finished a job
        self._ever: set[str] = set()  # a job for a GPU does not go to a CPU because the GPUs have died
        self._problems: dict[str, str] = {}  # why a node lacks a language
        self.loss = ""  # the latest
        self._changed = asyncio.Event()

    @asynccontextmanager
    async def running(self, patience: float) -> AsyncIterator[None]:
        """Raises `DeviceError` if the cluster cannot be reached."""
        try:
            async with asyncio.timeout(patience):
                self._update(await self._nodes.slots())
        except TimeoutError:
            raise DeviceError(f"Ray did not answer within {patience:g} s; check its address") from None
        watcher = asyncio.create_task(self._watch())
        try:
            yield
        finally:
            for task in (tasks := [watcher, *self._keepers.values()]):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    @asynccontextmanager
    async def station(self, job: str, devices: Sequence[str]) -> AsyncIterator[tuple[Station, str]]:
        """A free one, for the first of `devices` that the cluster has. Raises `DeviceError` if it has none left."""
        while not (found := self._free(devices)):
            with suppress(TimeoutError):
                async with asyncio.timeout(_SETTLE_SECONDS):
                    await self._changed.wait()
        self._busy.add(station := found[0])
        self._jobs[station.slot] = job
        try:
            yield found
            self._suspects[station.slot].clear()
        except LostError as error:
            station.close(error)
            raise
        finally:
            if not station.is_closed:
                del self._jobs[station.slot]
            self._busy.discard(station)
            self._wake()

    def _free(self, devices: Sequence[str]) -> tuple[Station, str] | None:
        best = next((each for each in devices if each in self._ever), None)
        waits = {slot: time.monotonic() - since for slot, since in self._opening.items()}
        unknown = ((slot, seconds) for slot, seconds in waits.items() if slot not in self._known)
        may_beat = (seconds < (_SETTLE_SECONDS if slot.gpu is None else _WAIT_SECONDS) for slot, seconds in unknown)
        if best != devices[0] and any(may_beat):
            return None
        suited = [each for each in self._stations if best in each.offers]
        if not suited and not any(seconds < _WAIT_SECONDS for seconds in waits.values()):
            raise DeviceError(self._why_none(devices, best))
        free = (each for each in suited if each not in self._busy and not each.is_closed)
        return next(((each, best) for each in free), None) if best else None

    def _why_none(self, devices: Sequence[str], best: str | None) -> str:
        if self._opening:
            return f"other work has held the cluster's devices for {_WAIT_SECONDS // 60:g} minutes"
        if best:
            return f"the cluster has no {best} device left: {self.loss}"
        problem = "; ".join(filter(None, (self._problems.get(devices[-1].partition(":")[0]), self.loss)))
        return f"the cluster has no {' or '.join(devices)} device" + (f": {problem}" if problem else "")

    async def _watch(self) -> None:
        try:
            while True:
                self._update(await self._nodes.slots())
        except DeviceError as error:
            self._update([], str(error))

    def _update(self, slots: list[Slot], why: str = "the node died") -> None:
        for_gpu = any(each != "opencl:cpu" and not each.startswith("rvv") for each in self._wanted)
        for slot in slots:
            if slot not in self._keepers and (self._wanted != {"cuda"} if slot.gpu is None else for_gpu):
                self._opening[slot] = time.monotonic()
                self._keepers[slot] = asyncio.create_task(self._keep(slot))
        for station in (each for each in self._stations if each.slot not in slots):
            station.close(UnfitError(why))

    async def _keep(self, slot: Slot) -> None:
        """Has an agent in the slot. All losses under one job count as one, or a file could cost the rest a device."""
        try:
            while True:
                self._opening[slot] = time.monotonic()
                try:
                    return await self._staff(slot)
                except LostError as error:
                    self.loss = f"{slot.name}: {error}"
                    self._suspects[slot].add(self._jobs.pop(slot, error))
                    if isinstance(error, UnfitError) or len(self._suspects[slot]) >= LOSSES:
                        return self._tell(f"going on without {self.loss}")
        finally:
            self._opening.pop(slot, None)
            self._wake()

    async def _staff(self, slot: Slot) -> None:
        station = Station(slot, await self._nodes.connect(slot, self._arguments), self._tell)
        notice = f"waiting for {slot.name}, which other work on the cluster may hold"
        timer = asyncio.get_running_loop().call_later(_NOTICE_SECONDS, self._tell, notice)
        if slot in self._known:
            timer.cancel()
        try:
            await station.greet()
            timer.cancel()
            self._problems |= {language: f"{slot.name}: {why}" for language, why in station.problems.items() if why}
            if not station.offers & self._wanted:
                return
            try:
                await (station.teach(self._store) if self._store else asyncio.sleep(0))
            except (KnowledgeError, DeviceError) as error:
                self._tell(f"{error}. What {slot.name} learns is not saved")
            self._stations.append(station)
            self._known.add(slot)
            self._ever |= station.offers
            del self._opening[slot]
            self._wake()
            raise await station.listen()
        finally:
            timer.cancel()
            station.close()
            self._stations = [each for each in self._stations if each is not station]

    def _wake(self) -> None:
        """Waiters look again in the order in which they came."""
        self._changed.set()
        self._changed = asyncio.Event()
