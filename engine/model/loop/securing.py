"""Confirms the baseline, and then each model that beats it. Nothing else is ever written for the user."""

import math
from collections.abc import Callable
from dataclasses import replace

from modelblaster.engine.model.loop.builds import Build, RefusedError
from modelblaster.engine.model.loop.journal import note
from modelblaster.engine.model.loop.slots import MARGIN
from modelblaster.engine.model.loop.standing import Secured, Standing
from modelblaster.engine.model.loop.trials import Trials, is_doubtful
from modelblaster.engine.model.loop.vetter import UnknowableError

THOROUGH_RUNS = 8  # of the model, in a thorough check
WORTH_SECURING = 1.1  # a gain since the last confirmation that is worth another before the end
WIDE = 1.2  # the ratio of an interval's ends
PATIENCE = 4  # times the usual time for pairs
SPACING = 4  # times what a confirmation costs must have passed since the last, and be left


class Securer:
    def __init__(self, trials: Trials, standing: Standing, announce: Callable[[str], None]) -> None:
        self.trials, self.standing, self.announce = trials, standing, announce
        self.kernels, self.bench, self.vetter, self.budget = trials.kernels, trials.bench, trials.vetter, trials.budget
        self.on_gain: Callable[[], None] = lambda: None
        self._compared: Build | None = None  # the one that `standing.latest` is of
        self._is_decided = False
        self._judged: Build | None = None  # the last that was secured, or found too slow to be
        self._judged_at: float | None = None

    def best_so_far(self) -> float | None:
        """The speed-up that the working plan should have, by the profile."""
        latest, baseline = self.standing.latest, self.standing.baseline
        if not self.standing.plans or not self.kernels.is_timed(self.standing.working):
            return None
        total = max(self.kernels.total(self.standing.working), 1e-9)
        if latest and self._compared:
            return latest.before / max(latest.after - sum(self.kernels.profile(self._compared)) + total, total / 2)
        return sum(self.kernels.profile(baseline)) / total if baseline else None

    async def meet_baseline(self) -> None:
        """One that is slow to check is left until it is known to be needed, which it seldom is."""
        self.announce("timing the plain lowering")
        clock, is_estimated = self.budget.clock, self.bench.device.estimated
        self.standing.baseline = plain = self.kernels.drafts(self.standing.working)
        self.bench.pinned = {plain}
        try:
            if self.budget.spare > 0:
                self.kernels.note(plain, await self.bench.profile(plain))
        except RefusedError as error:
            note(f"the plain lowering does not run: {error}")
        seconds = sum(self.kernels.profile(plain))
        self.budget.baseline_seconds = 0.0 if is_estimated else seconds
        cost = self.budget.took["profile"] if is_estimated else THOROUGH_RUNS * seconds
        if not seconds or not (self.budget.is_suspended or clock.budget / 20 < cost < clock.left / 2):
            await self.secure_baseline()

    async def secure_baseline(self) -> None:
        """Raises `RefusedError` if it is wrong, even with what can be left to PyTorch."""
        self.announce("checking the plain lowering")
        standing = self.standing
        standing.plans[0] = await self.vetter.mend(standing.plans[0], self.kernels.drafts, thorough=True)
        standing.baseline = plain = self.kernels.drafts(standing.plans[0])
        self.bench.pinned = {plain}
        standing.secured = Secured(plain, await self.bench.folder(plain), await self.bench.check(plain, thorough=True))
        if not self.kernels.is_timed(plain.lowered) and (self.budget.clock.left > 0 or not self.bench.device.estimated):
            self.kernels.note(plain, await self.bench.profile(plain))

    async def compare(self, build: Build, *, is_decisive: bool = True) -> None:
        """With the baseline, which also tells how long a whole call takes."""
        if build != self._compared or not self._is_decided:
            self.standing.latest = await self.trials.compare(build, self.standing.baseline, is_decisive=is_decisive)
            self.budget.is_behind = not self.standing.latest.is_faster
            self.trials.proposer.overhead = max(self.standing.latest.after - sum(self.kernels.profile(build)), 0.0)
            self._compared, self._is_decided = build, is_decisive or not is_doubtful(self.standing.latest)

    async def secure_if_due(self) -> None:
        """So that little is lost to Ctrl-C or to a late failure, where that takes little of the budget."""
        judged, working, clock = self._judged, self.standing.working, self.budget.clock
        then = sum(self.kernels.profile(judged)) if judged and judged.lowered is working else math.inf
        since = clock.left if self._judged_at is None else clock.elapsed - self._judged_at
        if (
            then > WORTH_SECURING * self.kernels.total(working)
            and min(since, clock.left) > SPACING * self.budget.confirmation
        ):
            await self.secure()

    async def secure(self) -> None:
        """Times the working plan against the baseline, and if it is the best yet, checks it in full."""
        standing = self.standing
        while (build := self.kernels.best(standing.working)) != self._judged and not self._is_baseline(build):
            self.announce("checking the whole model")
            try:
                if not self.kernels.is_timed(build.lowered):
                    heats = self.trials.heats
                    await heats.run(build.lowered, heats.fresh(build.lowered))
                    continue
                await self.compare(build)
                if self._is_best_yet():
                    if await self.vetter.vet(build.lowered, thorough=True) != build:
                        continue
                    await self._keep(build)
                self._judged = build
            except UnknowableError:
                raise
            except RefusedError as error:
                await self._retreat(build, str(error))
        self._judged_at = self.budget.clock.elapsed

    async def sharpen(self) -> None:
        """Spends time that is left over on the figure that will be reported."""
        secured = self.standing.secured
        if not secured or not (held := secured.comparison) or self.budget.spare < PATIENCE * self.budget.took["time"]:
            return
        if held.interval[1] > WIDE * held.interval[0]:
            found = await self.trials.compare(secured.build, self.standing.baseline, PATIENCE)
            if found.is_faster:
                self.standing.secured = replace(secured, comparison=found)
            elif found.speedup < MARGIN:
                self.standing.secured, self.standing.latest = None, found

    def _is_baseline(self, build: Build) -> bool:
        """Perhaps by a plan whose choices make no difference to it."""
        plain, program = self.standing.baseline, build.program
        has_reuse = build.lowered.plan.reuse_buffers and len(program.steps) > 1
        return plain is not None and plain.program == program and not has_reuse

    def _is_best_yet(self) -> bool:
        """The profile has said that it is, so only a clear word from the timing overrules that."""
        latest, held = self.standing.latest, self.standing.secured and self.standing.secured.comparison
        return bool(latest and latest.is_faster and not (held and latest.interval[1] * MARGIN < held.interval[0]))

    async def _keep(self, build: Build) -> None:
        standing = self.standing
        folder, confirmation = await self.bench.folder(build), await self.bench.check(build, thorough=True)
        self.bench.pinned = {standing.baseline, build}
        standing.secured = Secured(build, folder, confirmation, standing.latest, standing.lineage())
        self.on_gain()
        self.announce("looking for better")

    async def _retreat(self, build: Build, reason: str) -> None:
        """No kernel's schedule is to blame, so the last change is, or else a draft."""
        standing = self.standing
        note(f"the working plan failed: {reason}")
        if standing.secured and standing.secured.build.lowered is standing.working:
            raise RefusedError(f"a faster model failed its check: {reason}")
        if (self.trials.proposer.has_library or self.vetter.broken) and len(standing.plans) <= 2:
            standing.plans[-1] = await self.vetter.mend(standing.working, self.kernels.best, thorough=True)
            if standing.working is not build.lowered:
                return
        if len(standing.plans) == 1:
            raise RefusedError(f"a faster model failed its check: {reason}")
        standing.retreat(reason)
