"""Lowers each plan once. A large graph takes seconds, so several of its plans are lowered side by side."""

import asyncio
import time

from modelblaster.engine.model.changes.change import Plan
from modelblaster.engine.model.loop.assistants import Assistants
from modelblaster.engine.model.loop.builds import Lowered, RefusedError
from modelblaster.engine.model.loop.errands import Lowering
from modelblaster.engine.model.loop.journal import our_fault
from modelblaster.engine.model.lowering.lower import lower
from modelblaster.engine.model.program import Program, Strategy
from modelblaster.targets.language import Language

LARGE = 40  # nodes


class Lowerer:
    def __init__(self, language: Language, assistants: Assistants) -> None:
        self._language, self._assistants = language, assistants
        self.took = 0.0  # seconds, for the first
        self._programs: dict[tuple[int, Strategy], tuple[Plan, asyncio.Task[Program]]] = {}

    async def __call__(self, plan: Plan) -> Lowered:
        """Raises `RefusedError`. Plans that differ only in how they are run share one `Program`."""
        started = time.monotonic()
        program = await asyncio.shield(self.start(plan))
        self.took = self.took or time.monotonic() - started
        return Lowered(plan, program)

    def start(self, plan: Plan) -> asyncio.Task[Program]:
        if (key := (id(plan.graph), plan.strategy)) not in self._programs:
            self._programs[key] = plan, asyncio.create_task(self._lower(plan))  # the plan keeps that id in use
        return self._programs[key][1]

    async def close(self) -> None:
        for _, task in self._programs.values():
            task.cancel()
        await asyncio.gather(*(task for _, task in self._programs.values()), return_exceptions=True)

    async def _lower(self, plan: Plan) -> Program:
        if len(plan.graph.nodes) >= LARGE and self._assistants.size > 2:
            async with self._assistants.turn():
                program: Program = await self._assistants.ask(Lowering(plan.graph, self._language, plan.strategy))
                return program
        try:
            return await asyncio.to_thread(lower, plan.graph, self._language, plan.strategy)
        except Exception as error:
            raise RefusedError(f"the lowering met {our_fault(error)}") from None
