"""A judge that outlives a dropped connection."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from typing import Self, TypeVar

from modelblaster.engine.verify.judging import Judging
from modelblaster.engine.verify.results import Baseline, Confirmation, Screening
from modelblaster.engine.workload.case import Subject
from modelblaster.targets.errors import HostError, LinkLostError
from modelblaster.targets.remote.transport import PAUSES

T = TypeVar("T")

MOST_DROPS = 3  # in one episode


class Persisting:
    """A step that a drop interrupts has no outcome, and is done again by a new judge. So none is counted twice.

    When the host stays away every method raises `HostError`, which is no candidate's fault.
    """

    def __init__(self, make: Callable[[], Judging]) -> None:
        self._make = make
        self._stack = AsyncExitStack()
        self._judge: Judging | None = None
        self._seating: asyncio.Task[Judging] | None = None
        self._drops: list[str] = []
        self._misses = 0  # vain tries to come back since the last drop
        self._failure = ""

    @property
    def parallelism(self) -> int:
        return self._judge.parallelism if self._judge else 1

    @property
    def warnings(self) -> list[str]:
        own = self._judge.warnings if self._judge else []
        if self._failure or not self._drops:
            return [*own, *[f"the search ended early: {self._failure}"] * bool(self._failure and self._judge)]
        times = "" if len(self._drops) == 1 else f" ({len(self._drops)} drops in all)"
        seating = self._seating
        is_back = seating and seating.done() and not seating.cancelled() and not seating.exception()
        return [*own, f"{self._drops[0]}{times}; {'the search went on' if is_back else 'it was not back in time'}"]

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._seating:
            self._seating.cancel()
            await asyncio.gather(self._seating, return_exceptions=True)
        await self._stack.aclose()

    async def baseline(self) -> Baseline:
        return await self._do(lambda judge: judge.baseline())

    async def prepare(self, candidate: Subject) -> None:
        with suppress(HostError):  # `screen` will meet it too
            await self._do(lambda judge: judge.prepare(candidate))

    async def screen(self, candidate: Subject, best: float | None = None) -> Screening:
        return await self._do(lambda judge: judge.screen(candidate, best))

    async def confirm(self, candidate: Subject, deadline: float | None = None, *, timed: bool = True) -> Confirmation:
        return await self._do(lambda judge: judge.confirm(candidate, deadline, timed=timed))

    def confirm_seconds(self) -> float:
        return self._judge.confirm_seconds() if self._judge else 0.0

    async def _do(self, step: Callable[[Judging], Awaitable[T]]) -> T:
        while not self._failure:
            seating = self._seating = self._seating or asyncio.create_task(self._seat())
            try:
                return await step(await asyncio.shield(seating))
            except LinkLostError as error:
                if seating is self._seating:  # else a step beside this one has noticed first
                    self._seating = None
                    self._count(error, is_drop=not (self._drops and seating.exception()))
            except HostError as error:
                self._failure = str(error)
        raise HostError(self._failure)

    def _count(self, error: LinkLostError, *, is_drop: bool) -> None:
        """One absence is one drop, however many tries it outlasts."""
        self._drops += [str(error)] * is_drop
        self._misses = 0 if is_drop else self._misses + 1
        if len(self._drops) > MOST_DROPS:
            self._failure = f"{error} ({len(self._drops)} drops in this episode)"
        elif self._misses > len(PAUSES):
            self._failure = f"{error} (tried {self._misses} times)"

    async def _seat(self) -> Judging:
        await self._stack.aclose()
        await asyncio.sleep((0, *PAUSES)[self._misses])
        judge = await self._stack.enter_async_context(self._make())
        await judge.baseline()
        self._judge = judge
        return judge
