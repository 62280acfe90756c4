"""The kernels of every plan that a search has met, and the time of every step."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from statistics import fmean, median_low

from modelblaster.engine.episode.states import NEAR_LIMIT
from modelblaster.engine.model.loop.builds import Build, Entrant, Lowered
from modelblaster.engine.model.loop.costs import Costs, bytes_of, operations_of
from modelblaster.engine.model.loop.regions import call_key
from modelblaster.engine.model.loop.results import Version
from modelblaster.engine.model.loop.shelf import Shelf
from modelblaster.engine.model.loop.slots import Sizes, Slot, code_of
from modelblaster.engine.model.loop.workloads import cut
from modelblaster.engine.model.program import Call, Launch, Step
from modelblaster.kb.recall import Steps

OPTIMISM = 0.85  # of the time that a new step is forecast to take: a trial costs less than a missed gain


class Kernels:
    def __init__(self, costs: Costs, shelf: Shelf) -> None:
        self.costs, self.shelf = costs, shelf
        self._slots: dict[str, Slot] = {}  # by the draft's text
        self._calls: dict[Hashable, float] = {}
        self._like_calls: dict[Hashable, float] = {}  # whatever their layouts and biases

    def slot(self, lowered: Lowered, name: str) -> Slot:
        kernel = lowered.program.kernels[name]
        if kernel.text not in self._slots:
            launches = lowered.launches.get(name, [])
            moved = max((bytes_of(each, lowered) for each in launches), default=0)
            operations = max((operations_of(each, lowered) for each in launches), default=0)
            draft = Version(cut(kernel.text, self.costs.device, moved, operations))
            self._slots[kernel.text] = Slot(kernel, draft, draft)
            self.shelf.restore(self._slots[kernel.text])
        return self._slots[kernel.text]

    def best(self, lowered: Lowered) -> Build:
        return Build(lowered, {name: self.slot(lowered, name).best for name in lowered.program.kernels})

    def drafts(self, lowered: Lowered) -> Build:
        return Build(lowered, {name: self.slot(lowered, name).draft for name in lowered.program.kernels})

    def shelve(self, build: Build) -> None:
        """Keeps a confirmed model's kernels for later runs."""
        for name, version in build.versions.items():
            if (slot := self.slot(build.lowered, name)).episodes or version.steps:
                self.shelf.keep(slot, slot.latest(version))

    def hint(self, slot: Slot) -> Steps:
        code = code_of(slot.kernel)
        kin = (each for each in self._slots.values() if each.best.steps and code_of(each.kernel) == code)
        return next((each.best.steps for each in kin), ())

    def lined_up(self, lowered: Lowered, entrants: Sequence[Entrant]) -> Build:
        """Each kernel's first entrant takes its place, and the others run beside that."""
        first = {each.kernel: each.version for each in reversed(entrants)}
        rivals = tuple(each for each in entrants if each.version != first[each.kernel])
        return replace(self.best(lowered).with_versions(first), rivals=rivals)

    def note(self, build: Build, profile: Iterable[float]) -> None:
        lowered, files = build.lowered, build.files()
        launches: defaultdict[tuple[str, Sizes], list[float]] = defaultdict(list)
        calls: defaultdict[tuple[Hashable, Hashable], list[float]] = defaultdict(list)
        for (step, file), seconds in zip(build.lineup(), profile, strict=True):
            if isinstance(step, Launch):
                launches[file, step.sizes].append(seconds)
            else:
                calls[call_key(step, lowered.program), _likeness(step, lowered)].append(seconds)
        for (file, sizes), samples in launches.items():
            self.slot(lowered, files[file].kernel).note(files[file].version, sizes, median_low(samples))
        for (key, likeness), samples in calls.items():
            self._like_calls[likeness] = self._calls[key] = min(fmean(samples), self._calls.get(key, fmean(samples)))

    def seconds(self, step: Step, lowered: Lowered, version: Version | None = None) -> float | None:
        if isinstance(step, Call):
            return self._calls.get(call_key(step, lowered.program))
        slot = self._slots.get(lowered.program.kernels[step.kernel].text)
        return slot.seconds([step], version) if slot else None

    def profile(self, build: Build) -> list[float]:
        """0 for a step that has not been timed."""
        steps = build.lowered.program.steps
        versions = (build.versions[each.kernel] if isinstance(each, Launch) else None for each in steps)
        return [self.seconds(step, build.lowered, each) or 0.0 for step, each in zip(steps, versions, strict=True)]

    def is_timed(self, lowered: Lowered) -> bool:
        return all(self.seconds(step, lowered) is not None for step in lowered.program.steps)

    def total(self, lowered: Lowered, steps: Iterable[Step] | None = None) -> float:
        return sum(self.seconds(step, lowered) or 0.0 for step in (lowered.program.steps if steps is None else steps))

    def expected(self, step: Step, lowered: Lowered) -> float:
        """What it has been seen to take, if it has had its chance, and otherwise a forecast."""
        if isinstance(step, Call):
            seen = self.seconds(step, lowered) or self._like_calls.get(_likeness(step, lowered))
        else:
            slot = self._slots.get(lowered.program.kernels[step.kernel].text)
            seen = slot.seconds([step]) if slot and slot.heats else None
        return seen or OPTIMISM * self.costs.expected(step, lowered)

    def floor(self, lowered: Lowered, name: str) -> float:
        return sum(self.costs.floor(each, lowered) for each in lowered.launches[name])

    def slack(self, lowered: Lowered, name: str) -> float:
        """The seconds that tuning could save; 0 for a kernel that is near the device's limits."""
        seconds, floor = self.total(lowered, lowered.launches[name]), self.floor(lowered, name)
        return seconds - floor if seconds * NEAR_LIMIT > floor else 0.0


def _likeness(call: Call, lowered: Lowered) -> Hashable:
    [node] = lowered.nodes(call)
    return node.kind.removeprefix("add"), lowered.plan.graph.tensors[node.name], operations_of(call, lowered)
