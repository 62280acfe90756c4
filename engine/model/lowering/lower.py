"""From a graph to a program."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.model.graph import RECURRENT, Graph, refs_in
from modelblaster.engine.model.lowering.drafts import Draft, draft
from modelblaster.engine.model.lowering.grouping import go_together, loops_of
from modelblaster.engine.model.lowering.loops import Loops
from modelblaster.engine.model.lowering.reading import Reading
from modelblaster.engine.model.lowering.sharing import concatenate_in_place, store_what_is_shared
from modelblaster.engine.model.lowering.values import Reader, Value
from modelblaster.engine.model.program import Call, Kernel, Launch, Program, Step, Strategy
from modelblaster.targets.language import Language

_LIBRARY = re.compile("|".join(["(add|badd)?b?mm|convolution|cum(sum|prod)|.*scaled_dot_product.*", *RECURRENT]))
_MOST_WORDS = 4  # operations in a kernel's name


def library_nodes(graph: Graph) -> frozenset[str]:
    """Those for which PyTorch has tuned code on a GPU, which a generated kernel has to beat."""
    return frozenset(node.name for node in graph.nodes if _LIBRARY.fullmatch(node.kind))


def lower(graph: Graph, language: Language, strategy: Strategy) -> Program:
    reading = Reading(graph, language, strategy)
    memory, sources = reading.memory, {each.name for each in graph.sources}
    kept = {reading.views[name].storage for name in (*refs_in(reading.outputs), *(new for _, new in reading.updates))}
    store_what_is_shared(memory)
    if strategy.fuse:
        results = (name for call in reading.calls.values() for name in call.node.results)
        concatenate_in_place(memory, {*sources, *filter(None, results), *(v.storage for v in reading.views.values())})
    varying = kept | {home.name for value, home in memory.homes.items() if value not in reading.constants}
    tasks = _needed([_task(reading, [each]) for each in _in_order(reading)], kept)
    for task in tasks:
        task.is_setup = strategy.fold and varying.isdisjoint((*task.reads, *task.writes))
        varying.update(() if task.is_setup else task.writes)
    tasks = _needed(_grouped(reading, tasks), kept)
    kernels = _Kernels(reading)
    steps = [(task, task.call or kernels.launch(task)) for task in tasks]
    used = sources | kept | {name for task in tasks for name in (*task.reads, *task.writes)}
    return Program(
        language=language,
        sources=graph.sources,
        storages={home.name: home.storage for home in memory.homes.values() if home.name in used},
        views={name: view for name, view in reading.views.items() if view.storage in used},
        kernels=kernels.files(),
        setup=tuple(step for task, step in steps if task.is_setup),
        steps=tuple(step for task, step in steps if not task.is_setup),
        outputs=reading.outputs,
        updates=reading.updates,
    )


@dataclass
class _Task:
    """A step, before its kernel is written."""

    values: list[Value]
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    call: Call | None = None
    loops: Loops | None = None
    parts: list[Value] = field(default_factory=list)  # every tensor that it works out
    is_setup: bool = False


def _in_order(reading: Reading) -> list[Value]:
    """Counters that depend on nothing else, such as batch norm's, go last, where one kernel can take many."""

    def is_counter(value: Value) -> bool:
        return not value.rank and value in ends and all(each.formula is None for each in value.operands)

    names = {value for _, value in reading.graph.updates if not reading.graph.users[value]}
    ends = {reading.values[name] for name in names}
    made = (each for each in reading.memory.homes if each.formula or each in reading.calls)
    return sorted(made, key=lambda each: (is_counter(each), each.serial))


def _task(reading: Reading, values: list[Value]) -> _Task:
    if call := reading.calls.get(values[0]):
        reads = _distinct(reading.views[name].storage for name in call.node.operands)
        return _Task(values, reads, tuple(filter(None, call.node.results)), call)
    reader = Reader(reading.memory.homes)
    loops = loops_of(reading.memory, values, reader)
    reads, writes = _distinct(each.storage for each in loops.loads), tuple(each.storage for each, _ in loops.stores)
    return _Task(values, reads, writes, None, loops, [value for value, _ in reader.terms])


def _distinct(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


def _needed(tasks: Sequence[_Task], kept: set[str]) -> list[_Task]:
    """Less the steps, and the stores, whose results nothing reads."""
    needed, found = set(kept), []
    for task in reversed(tasks):
        if needed.isdisjoint(task.writes) and not (task.call and task.call.node.is_random):
            continue
        if task.loops and not needed.issuperset(task.writes):
            loops = replace(task.loops, stores=tuple(each for each in task.loops.stores if each[0].storage in needed))
            reads, writes = (each.storage for each in loops.loads), (each for each in task.writes if each in needed)
            task = replace(task, loops=loops, reads=_distinct(reads), writes=tuple(writes))
        needed.update(task.reads)
        found.append(task)
    return found[::-1]


def _grouped(reading: Reading, tasks: Sequence[_Task]) -> list[_Task]:
    def may_join(first: _Task, second: _Task) -> bool:
        nodes = [reading.nodes.get(task.values[0]) for task in (first, second)]
        is_allowed = reading.strategy.fuse or (nodes[0] and nodes[1] and nodes[0].group == nodes[1].group)
        is_barred = any(reading.memory.names.get(each) in reading.strategy.stored for each in first.values)
        return bool(is_allowed and not is_barred and first.loops and second.loops and not second.is_setup)

    setup, found = [task for task in tasks if task.is_setup], list[_Task]()
    for task in (task for task in tasks if not task.is_setup):
        if found and may_join(found[-1], task) and go_together(reading.memory, found[-1].values + task.values):
            found[-1] = _task(reading, found[-1].values + task.values)
        else:
            found.append(task)
    return setup + found


class _Kernels:
    """Equal drafts are one kernel, which is named after the first and timed at the sizes of the heaviest."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.named: dict[Draft, tuple[str, str]] = {}
        self.heaviest: dict[Draft, tuple[int, tuple[tuple[str, int], ...]]] = {}

    def launch(self, task: _Task) -> Step:
        assert task.loops
        loops = task.loops.tidied()
        found, sizes = draft(loops, self.reading.language, self.reading.memory.hints)
        if found not in self.named:
            folded = [part for part in task.parts if any(fold.owner is part for fold in loops.folds)]
            self.named[found] = self._title(self._words(task.parts) or ("copy",), self._words(folded))
        work = math.prod(axis.extent for axis in (*loops.rows, *(loops.folds[0].over if loops.folds else ())))
        self.heaviest[found] = max(self.heaviest.get(found, (0, sizes)), (work, sizes))
        nodes = {node.name: node for each in task.parts if (node := self.reading.nodes.get(each))}
        reads = _distinct(each.storage for each in loops.loads)
        return Launch(self.named[found][0], reads, task.writes, sizes, tuple(nodes.values()))

    def _words(self, parts: Sequence[Value]) -> tuple[str, ...]:
        nodes = (node for each in parts if not each.is_view and (node := self.reading.nodes.get(each)))
        return _distinct(re.sub(r"\W", "_", node.origin or node.kind).strip("_").lower() for node in nodes)

    def _title(self, words: Sequence[str], heavy: Sequence[str]) -> tuple[str, str]:
        """A long name keeps the operations that loop, then the last, then the first."""
        kept = _distinct((*heavy, words[-1], *words))[:_MOST_WORDS]
        name = "_".join(each for each in words if each in kept)
        name = fresh_name(name if "_" in name else f"{name}_kernel", {each for each, _ in self.named.values()})
        return name, ", ".join(words) + "."

    def files(self) -> dict[str, Kernel]:
        return {
            name: Kernel(name, found.text(name, summary, self.heaviest[found][1]))
            for found, (name, summary) in self.named.items()
        }
