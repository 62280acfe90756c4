"""Takes a batch's jobs to their ends, here or on a cluster, and keeps the journal as it goes."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Generic

from modelblaster.engine.errors import DEBUG, InputError, internal_error
from modelblaster.kb.errors import KnowledgeError
from modelblaster.kb.shipped import open_knowledge
from modelblaster.server.batch.job import Ending, Job, Kind, Listener, O, R, State, Watch, decode, encode
from modelblaster.server.batch.journal import Journal
from modelblaster.server.batch.pool import Nodes, Pool
from modelblaster.server.batch.station import LostError
from modelblaster.targets.errors import DeviceError, HostError
from modelblaster.targets.home import knowledge_path

ATTEMPTS = 3  # at one job, which may be what kills its nodes


@dataclass
class _Run(Generic[O, R]):
    job: Job[O, R]
    ending: Ending[R] = field(default_factory=Ending)
    order: O | None = None
    state: State = field(default_factory=dict)
    started: float | None = None

    @property
    def name(self) -> str:
        return str(self.job.path.resolve())


@dataclass
class Batch(Generic[O, R]):
    kind: Kind[O, R]
    jobs: Sequence[Job[O, R]]
    journal: Journal
    tell: Callable[[str], None]
    is_whole: bool = True  # every job has had its chance

    async def run_here(self) -> None:
        """A cancellation ends it early, and is not raised."""
        with suppress(asyncio.CancelledError):
            async with self.kind.lasting():
                for job in self.jobs:
                    await self._see_through(_Run(job), self._perform_here)

    async def run_on(self, nodes: Nodes, patience: float) -> None:
        """Jobs whose files overlap go one after the other, in their order."""
        tasks: list[asyncio.Task[None]] = []
        async with AsyncExitStack() as stack:
            try:
                store = await stack.enter_async_context(open_knowledge(knowledge_path()))
            except KnowledgeError as error:
                store = None
                self.tell(f"{error}. This batch runs without it, and saves nothing")
            for warning in store.warnings if store else ():
                self.tell(warning)
            pool = Pool(nodes, self.kind.name, {each for job in self.jobs for each in job.devices}, store, self.tell)
            try:
                await stack.enter_async_context(pool.running(patience))
                for job in self.jobs:
                    pairs = zip(self.jobs, tasks, strict=False)
                    before = [task for other, task in pairs if job.footprint.must_follow(other.footprint)]
                    tasks.append(asyncio.create_task(self._after(before, _Run(job), pool)))
                    await asyncio.sleep(0)
                for task in asyncio.as_completed(tasks):
                    await task
            except asyncio.CancelledError:
                self.is_whole = False
            finally:
                for each in tasks:
                    each.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)

    async def _after(self, before: list[asyncio.Task[None]], run: _Run[O, R], pool: Pool) -> None:
        if before:
            await asyncio.wait(before)
        await self._see_through(run, partial(self._perform_on, pool) if run.job.devices else self._perform_here)
        self.is_whole &= not (run.ending.failure and pool.loss)

    async def _see_through(self, run: _Run[O, R], perform: Callable[[_Run[O, R]], Awaitable[R]]) -> None:
        ending = run.ending
        try:
            self._begin(run)
            if not ending.resumed:
                ending.result = await perform(run)
        except InputError as error:
            ending.error = str(error)
        except DeviceError as error:
            ending.failure = str(error)
            self.is_whole &= not isinstance(error, HostError)
        except Exception as error:
            if isinstance(error, BrokenPipeError) or os.environ.get(DEBUG):
                raise
            ending.error = f"{run.job.path}: {internal_error(error)} ({DEBUG}=1 shows where)"
        except asyncio.CancelledError:
            self.is_whole, ending.interrupted = False, True
            if run.started is not None:
                self._finish(run)
            raise
        self._finish(run)

    def _begin(self, run: _Run[O, R]) -> None:
        """Takes up what the journal has, if the files are still as they were."""
        ending, was = run.ending, run.state
        run.order, run.state = run.job.begin()
        if run.state == was:
            return
        if was:
            ending.result = None
        elif entry := self.journal.recall(run.name, run.state):
            if entry.after and not entry.is_done:
                return  # what it had verified is in the file now, and the rest is sought from there
            with suppress(ValueError):
                ending.result = decode(self.kind.result, entry.result)
                ending.resumed, ending.is_applied = entry.is_done, entry.after is not None
                ending.node, ending.seconds = entry.node, entry.seconds
        elif run.name in self.journal.entries:
            self.tell(f"{run.job.path} or something that it uses has changed, so it is done again")

    def _start(self, run: _Run[O, R], node: str | None, watch: Watch) -> Listener[R]:
        run.ending.node = node
        run.ending.attempts += 1
        run.started = run.started or time.monotonic()

        def on_result(result: R) -> None:
            run.ending.result = result
            self._note(run, is_done=False)

        return Listener(watch, on_result)

    async def _perform_here(self, run: _Run[O, R]) -> R:
        assert run.order
        with run.job.watch(run.order, None) as watch:
            return await self.kind.perform(run.order, run.ending.result, self._start(run, None, watch))

    async def _perform_on(self, pool: Pool, run: _Run[O, R]) -> R:
        job, ending = run.job, run.ending
        while True:
            try:
                async with pool.station(run.name, job.devices) as (station, device):
                    self._begin(run)  # again, as the wait may have been long
                    assert run.order
                    with job.watch(run.order, station.slot.name) as watch:
                        listener = self._start(run, station.slot.name, watch)
                        work = run.order, ending.result, job.footprint, device, listener
                        result, overhead = await station.run(self.kind, *work)
                    ending.overhead += overhead
                    return result
            except LostError as error:
                if ending.attempts == ATTEMPTS:
                    raise DeviceError(
                        f"given up after {ATTEMPTS} attempts, the last on {ending.node}: {error}"
                    ) from None
                self.tell(
                    f"{job.path}: lost {ending.node}: {error}; trying again ({ending.attempts + 1} of {ATTEMPTS})"
                )

    def _finish(self, run: _Run[O, R]) -> None:
        ending = run.ending
        ending.seconds += time.monotonic() - run.started if run.started else 0
        is_done = not (ending.error or ending.failure or ending.interrupted)
        is_done = is_done and ending.result is not None and ending.result.is_settled
        if not ending.resumed and ending.result is not None:
            self._note(run, is_done=is_done)  # first, so that a fault in writing loses nothing
        after = run.job.finish(ending, run.order)
        if after is not None and not ending.is_applied and ending.result is not None:
            self._note(run, is_done=is_done, after=after)

    def _note(self, run: _Run[O, R], *, is_done: bool, after: State | None = None) -> None:
        ending = run.ending
        with suppress(ValueError):  # a name that is not UTF-8
            result = encode(self.kind.result, ending.result)
            facts = {"node": ending.node, "seconds": ending.seconds}
            self.journal.note(run.name, before=run.state, after=after, is_done=is_done, result=result, **facts)
