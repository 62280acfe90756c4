"""A program as stages of C, between the operations that stay in PyTorch, and where each stage keeps its tensors."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from modelblaster.engine.model.graph import refs_in
from modelblaster.engine.model.program import Call, Launch, Program, Step

ALIGNMENT = 64  # bytes: a cache line


@dataclass(frozen=True)
class Stage:
    """Launches that follow one another. The storages that it neither takes nor gives lie in the arena."""

    name: str
    launches: tuple[Launch, ...]
    takes: tuple[str, ...]
    gives: tuple[str, ...]  # one that an earlier step began to fill is also taken

    @property
    def own(self) -> list[str]:
        return [each for each in _written(self.launches) if each not in self.gives]


Parts = tuple[Stage | Call, ...]


def stages_of(program: Program) -> tuple[Parts, Parts]:
    """Of the set-up, and of a call."""
    setup, steps = _runs(program.setup), _runs(program.steps)
    kept = [*refs_in(program.outputs), *(value for _, value in program.updates)]
    users = Counter(each for run in (*setup, *steps) for each in _touched(run, program))
    users.update(program.views[each].storage for each in kept)
    filled = {each.name for each in program.sources}

    def parts(runs: Sequence[tuple[Step, ...]], title: str) -> Parts:
        count, done, number = sum(isinstance(run[0], Launch) for run in runs), list[Stage | Call](), 0
        for run in runs:
            if launches := tuple(each for each in run if isinstance(each, Launch)):
                number += 1
                takes = tuple(each for each in _touched(run, program) if each in filled)
                gives = tuple(each for each in _written(run) if users[each] > 1)
                done.append(Stage(f"{title}_{number}" if count > 1 else title, launches, takes, gives))
            done += (each for each in run if isinstance(each, Call))
            filled.update(_written(run))
        return tuple(done)

    return parts(setup, "setup"), parts(steps, "forward")


def _runs(steps: Sequence[Step]) -> list[tuple[Step, ...]]:
    """Each call alone, and the launches between them together."""
    return [tuple(run) for _, run in groupby(steps, lambda step: id(step) if isinstance(step, Call) else None)]


def _written(steps: Iterable[Step]) -> list[str]:
    names = (name for step in steps for name in (step.writes if isinstance(step, Launch) else step.node.results))
    return list(dict.fromkeys(filter(None, names)))


def _touched(steps: Sequence[Step], program: Program) -> list[str]:
    read = [
        name
        for step in steps
        for name in (step.reads if isinstance(step, Launch) else [program.views[e].storage for e in step.node.operands])
    ]
    return list(dict.fromkeys([*read, *_written(steps)]))


def place(stage: Stage, sizes: Mapping[str, int], reuse: bool) -> tuple[dict[str, int], int]:
    """The offset in the arena of each of the stage's own storages, and the bytes that they need together.

    The largest goes first, into the lowest gap among those that are in use at the same time.
    """
    moments = {
        name: [at for at, each in enumerate(stage.launches) if name in (*each.reads, *each.writes)]
        for name in stage.own
    }
    offsets: dict[str, int] = {}
    ends: dict[str, int] = {}
    for name in sorted(moments, key=lambda name: -sizes[name]):
        first, last, size = moments[name][0], moments[name][-1], -(-sizes[name] // ALIGNMENT) * ALIGNMENT
        rivals = (each for each in offsets if not reuse or (moments[each][0] <= last and first <= moments[each][-1]))
        start = 0
        for rival in sorted(rivals, key=offsets.__getitem__):
            if start + size <= offsets[rival]:
                break
            start = max(start, ends[rival])
        offsets[name], ends[name] = start, start + size
    return offsets, max(ends.values(), default=0)
