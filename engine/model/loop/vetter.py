"""Holds a build to the original, and if it fails, finds the part that is to blame."""

from collections.abc import Callable, Sequence

from modelblaster.engine.model.loop.builds import Build, Lowered, RefusedError
from modelblaster.engine.model.loop.culprits import first_culprit, named_in
from modelblaster.engine.model.loop.journal import note
from modelblaster.engine.model.loop.kernels import Kernels
from modelblaster.engine.model.loop.lowerer import Lowerer
from modelblaster.engine.model.loop.workbench import Workbench
from modelblaster.engine.model.program import Launch
from modelblaster.engine.verify.results import Verdict

MOST_CULPRITS = 3  # are sought one by one, and then all the suspects go

Builder = Callable[[Lowered], Build]


class UnknowableError(RefusedError):
    """The check could not tell, which no part of the build is to blame for."""


class Vetter:
    def __init__(self, kernels: Kernels, bench: Workbench, lowerer: Lowerer) -> None:
        self.kernels, self.bench, self.lowerer = kernels, bench, lowerer
        self.broken: dict[str, str] = {}  # nodes whose drafts fail, and how
        self.warnings: list[str] = []

    async def fault(self, build: Build, *, thorough: bool) -> str | None:
        try:
            found = await self.bench.check(build, thorough=thorough)
        except RefusedError as error:
            return str(error)
        if found.verdict is Verdict.UNKNOWN and not found.failure:
            if thorough:
                raise UnknowableError(f"it cannot be checked: {found.reason}")
            return None
        return None if found.verdict is Verdict.SAME else found.reason

    async def vet(self, plan: Lowered, *, thorough: bool) -> Build:
        """With the best versions that pass. Raises `RefusedError` if even the drafts fail."""
        rounds = 0
        while fault := await self.fault(build := self.kernels.best(plan), thorough=thorough):
            suspects = [name for name, version in build.versions.items() if version.steps]
            if (rounds := rounds + 1) <= MOST_CULPRITS:
                culprit = named_in(fault, suspects) or await self._worst_version(build, suspects, thorough)
                suspects = [culprit] if culprit else []
            if not suspects:
                raise RefusedError(fault)
            for name in suspects:
                self.warnings.append(f"{name} by {build.versions[name].label} was dropped: {fault}")
                note(self.warnings[-1])
                self.kernels.slot(plan, name).ban(build.versions[name], fault, plan.launches.get(name, []))
        return build

    async def _worst_version(self, build: Build, suspects: Sequence[str], thorough: bool) -> str | None:
        async def fails(names: Sequence[str]) -> bool:
            trial = self.kernels.drafts(build.lowered).with_versions({name: build.versions[name] for name in names})
            return bool(await self.fault(trial, thorough=thorough))

        return await first_culprit(suspects, fails)

    async def mend(self, plan: Lowered, built: Builder, *, thorough: bool) -> Lowered:
        """Leaves to PyTorch the steps whose drafts fail. Raises `RefusedError` if that does not help."""
        rounds = 0
        while fault := await self.fault(built(plan), thorough=thorough):
            steps = [each for each in (*plan.program.setup, *plan.program.steps) if isinstance(each, Launch)]
            if (rounds := rounds + 1) <= MOST_CULPRITS:
                name = named_in(fault, plan.program.kernels)
                culprit = name or await self._worst_kernel(plan, steps, built, thorough)
                steps = [each for each in steps if each.kernel == culprit]
            nodes = {node.name for step in steps for node in step.nodes} - plan.plan.strategy.library
            if not nodes:
                raise RefusedError(fault)
            nodes = nodes.intersection(self.broken) or nodes  # those that failed alone are why it fails fused
            self.broken |= dict.fromkeys(nodes, f"the kernel generated for it failed its check: {fault}")
            plan = await self.lowerer(plan.plan.with_strategy(library=plan.plan.strategy.library | nodes))
        return plan

    async def _worst_kernel(self, plan: Lowered, steps: Sequence[Launch], built: Builder, thorough: bool) -> str | None:
        async def fails(names: Sequence[str]) -> bool:
            trial = await self.without(plan, [each for each in steps if each.kernel not in names])
            return bool(await self.fault(built(trial), thorough=thorough))

        return await first_culprit(list(dict.fromkeys(each.kernel for each in steps)), fails)

    async def without(self, plan: Lowered, steps: Sequence[Launch]) -> Lowered:
        library = plan.plan.strategy.library.union(node.name for step in steps for node in step.nodes)
        return await self.lowerer(plan.plan.with_strategy(library=library))
