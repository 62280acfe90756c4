"""Writes a program as two Python functions, `setup` and `steps`, with an assignment for each step."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from modelblaster.engine.model.graph import Node, Ref, Role, Source, refs_in
from modelblaster.engine.model.output.c_program_stages import Stage, stages_of
from modelblaster.engine.model.output.lifetimes import Line, assign_slots, bytes_of, last_uses, reads_of, writes_of
from modelblaster.engine.model.output.spelling import (
    Calls,
    Invocation,
    is_name,
    keyworded,
    literal,
    member,
    quoted,
    returns_several,
    spell_view,
    tupled,
)
from modelblaster.engine.model.program import Call, Launch, Program, Storage, View, dense_strides
from modelblaster.targets.language import Language

_TAKEN = ("run", "w", "folded", "torch", "F", "_", "dict")
_METHODS = (
    "buffer",
    "call",
    "constant",
    "dense",
    "device",
    "empty",
    "fetch",
    "forget",
    "profile",
    "save",
    "stage",
    "tuned_convolution",
)
_MOST_WRITTEN_OUT = 16  # values of a literal tensor
_WORTH_FREEING = 4 << 20  # bytes


@dataclass(frozen=True)
class Functions:
    setup: str  # empty if there is nothing to set up
    steps: str
    buffers: Sequence[int]
    constants: Mapping[str, Sequence[float]]  # the values of long literals
    # These are storages.
    folded: Collection[str]  # what the set-up reads
    used: Collection[str]
    launched: Collection[str]  # what kernels are given


def write_functions(program: Program, inputs: Sequence[str], reuse_buffers: bool, autotune: bool) -> Functions:
    """`inputs` are the expressions of the tensors that `steps` takes."""
    setup: Sequence[Line]
    steps: Sequence[Line]
    setup, steps = stages_of(program) if program.language is Language.RVV else (program.setup, program.steps)
    outputs = [program.views[each].storage for each in refs_in(program.outputs)]
    kept = [*outputs, *(program.views[value].storage for _, value in program.updates)]
    needed = last_uses(steps, program, [*kept, *(source for source, _ in program.updates)])
    used = {*needed, *last_uses(setup, program, ())}
    literals = [each for each in program.sources if each.role is Role.LITERAL and each.name in used]
    made = dict.fromkeys([*(each.name for each in literals), *(name for each in setup for name in writes_of(each))])
    handed = [each for each in made if each in needed]

    first = _Body(program, autotune, {})
    for source in literals:
        first.add_literal(source)
    first.add_all(setup, handed)
    on_host = {*kept, *(name for each in steps if isinstance(each, Call) for name in reads_of(each, program))}
    first.fetch(each for each in handed if each in on_host)
    first.lines += Invocation("dict", [f"{first.names[each]}={first.names[each]}" for each in handed]).lines("return ")

    slots, sizes = assign_slots(steps, program, kept, outputs) if reuse_buffers else ({}, [])
    second = _Body(program, autotune, slots)
    second.names |= {each: f"folded.{first.names[each]}" for each in handed}
    parameters = ["run", "w", *["folded"] * bool(handed), *map(second.add_input, inputs)]
    second.add_all(steps, kept)
    second.finish(kept)
    return Functions(
        _function("setup", ["run", "w"], _SETUP, first.lines) if handed else "",
        _function("steps", parameters, _STEPS, second.lines),
        sizes,
        first.constants,
        {name for each in setup for name in reads_of(each, program)},
        used,
        {name for each in (*setup, *steps) if not isinstance(each, Call) for name in reads_of(each, program)},
    )


_SETUP = "What depends on the weights alone. It runs again when they change."
_STEPS = "One call. `run.NAME` launches the kernel of kernels/NAME, and `w` holds the model's weights."


def _function(name: str, parameters: Sequence[str], about: str, lines: Sequence[str]) -> str:
    return "\n".join([*Invocation(f"def {name}", parameters, ":").lines(indent=""), f'    """{about}"""', *lines])


class _Body:
    def __init__(self, program: Program, autotune: bool, slots: Mapping[str, int]) -> None:
        self.lines: list[str] = []
        self.constants: dict[str, Sequence[float]] = {}
        weights = (each for each in program.sources if each.role not in (Role.INPUT, Role.LITERAL))
        self.names = {each.name: member("w", each.path) for each in weights}  # the expression of each storage
        self._program, self._slots = program, slots
        self._calls = Calls(program.views, self._view, autotune)
        self._viewed = {each.storage for each in program.views.values()}
        self._taken = set(_TAKEN)
        self._own: list[str] = []  # the storages that this function makes
        self._unfetched: set[str] = set()

    def add_input(self, path: str) -> str:
        name = self._fresh(path)
        self.names |= {
            each.name: name for each in self._program.sources if (each.role, each.path) == (Role.INPUT, path)
        }
        return name

    def add_literal(self, source: Source) -> None:
        storage = self._program.storages[source.name]
        name = self._name(source.name, ["constant"])
        if len(source.values) > _MOST_WRITTEN_OUT:
            self.constants[name], values = source.values, f"run.constant({quoted(name)})"
        else:
            values = literal(source.values if storage.shape else source.values[0])
        shape = f".view({', '.join(map(str, storage.shape))})" if len(storage.shape) > 1 else ""
        call = Invocation("torch.tensor", [values, f"dtype=torch.{storage.dtype}", "device=run.device"], shape)
        self.lines += call.lines(f"{name} = ")

    def add_all(self, lines: Sequence[Line], kept: Iterable[str]) -> None:
        last, dead = last_uses(lines, self._program, kept), list[str]()
        for at, line in enumerate(lines):
            self._add(line)
            touched = dict.fromkeys([*reads_of(line, self._program), *writes_of(line)])
            dead += (each for each in touched if last[each] == at and each in self._own and each not in self._slots)
            if sum(bytes_of(self._program.storages[each]) for each in dead) >= _WORTH_FREEING and at + 1 < len(lines):
                self.lines.append(f"    del {', '.join(self.names[each] for each in dead)}")
                dead.clear()

    def fetch(self, storages: Iterable[str]) -> None:
        if wanted := [each for each in dict.fromkeys(storages) if each in self._unfetched]:
            self.lines += Invocation("run.fetch", [self.names[each] for each in wanted]).lines()
            self._unfetched.difference_update(wanted)

    def finish(self, kept: Sequence[str]) -> None:
        program, changed = self._program, {source for source, _ in self._program.updates}
        self.fetch(kept)
        if changed and self._unfetched and not any(each.startswith("    run.fetch") for each in self.lines[-1:]):
            self.lines.append("    run.fetch()")  # a kernel may still be reading what is about to change
        outputs = []
        for view in (program.views[each.name] for each in program.outputs if isinstance(each, Ref)):
            outputs.append(self._view(view) + ".clone()" * (view.storage not in self._own))
            if view.storage in changed:
                name = self._fresh("before")
                self.lines.append(f"    {name} = {outputs[-1]}")
                outputs[-1] = name
        self._update(changed)
        self.lines += (
            Invocation("", outputs).lines("return ") if len(outputs) > 1 else [f"    return {tupled(outputs)}"]
        )

    def _update(self, changed: Collection[str]) -> None:
        """One copy for each dtype: with several in a list, CUDA would launch a kernel for each tensor."""
        groups: dict[str, dict[str, str]] = {}
        for source, value in self._program.updates:
            view = self._program.views[value]
            text = self._view(view)
            if view.storage in changed:
                name = self._fresh("before")
                self.lines.append(f"    {name} = {text}.clone()")
                text = name
            groups.setdefault(self._program.storages[source].dtype, {})[self.names[source]] = text
        for group in groups.values():
            lists = [f"[{', '.join(group)}]", f"[{', '.join(group.values())}]"]
            self.lines += Invocation("torch._foreach_copy_", lists).lines()

    def _add(self, line: Line) -> None:
        if isinstance(line, Launch):
            call, targets = self._launch(line), [self._name(each, _titles(line.nodes)) for each in line.writes]
            is_tuple = len(targets) > 1
            self._unfetched.update(line.writes if self._program.language is Language.OPENCL else ())
        elif isinstance(line, Stage):
            call = Invocation("run.stage", [quoted(line.name), *(self.names[each] for each in line.takes)])
            makers = {name: each.nodes for each in line.launches for name in each.writes}
            targets, is_tuple = [self._name(each, _titles(makers[each])) for each in line.gives], True
        else:
            self.fetch(reads_of(line, self._program))
            node = line.node
            call = self._calls.invocation(
                node, [self._program.storages[each] if each else None for each in node.results]
            )
            targets = [self._name(each, _titles([node])) if each else "_" for each in node.results]
            is_tuple = returns_several(node)
        self.lines += call.lines(f"{tupled(targets) if is_tuple and len(targets) < 2 else ', '.join(targets)} = ")

    def _launch(self, launch: Launch) -> Invocation:
        is_plain = is_name(launch.kernel) and launch.kernel not in _METHODS and not launch.kernel.startswith("_")
        outs = [self.names.get(each) or self._allocation(each) for each in launch.writes]
        # The runtime takes sizes by position too.
        sizes = [keyworded(name + "_" * (name == "out"), value) for name, value in launch.sizes]
        return Invocation(
            f"run.{launch.kernel}" if is_plain else f"run[{quoted(launch.kernel)}]",
            [
                *(self.names[each] for each in launch.reads),
                f"out={outs[0] if len(outs) == 1 else tupled(outs)}",
                *sizes,
            ],
        )

    def _allocation(self, name: str) -> str:
        storage = self._program.storages[name]
        if name not in self._viewed:  # kernels take it flat, so it is simply given the shape that it has in memory
            storage = Storage(
                tuple(storage.shape[each] for each in storage.order), storage.dtype, tuple(sorted(storage.order))
            )
        arguments = [str(storage.shape), *[f"torch.{storage.dtype}"] * (storage.dtype != "float32")]
        if (strides := dense_strides(storage.shape, storage.order)) != dense_strides(storage.shape):
            arguments.append(f"strides={strides}")
        if name in self._slots:
            return str(Invocation("run.buffer", [str(self._slots[name]), *arguments]))
        return str(Invocation("run.empty", arguments))

    def _view(self, view: View) -> str:
        return spell_view(self.names[view.storage], self._program.storages[view.storage], view)

    def _name(self, storage: str, titles: Sequence[str]) -> str:
        if storage not in self.names:
            self.names[storage] = self._fresh(*titles)
            self._own.append(storage)
        return self.names[storage]

    def _fresh(self, *titles: str) -> str:
        """The first that is free, or else the last with a number."""
        words = [re.sub(r"\W+", "_", each, flags=re.ASCII).strip("_") or "tensor" for each in titles]
        words = [f"layer_{each}" if each[0].isdigit() else each for each in words]
        name = next(each for each in _numbered(words) if is_name(each) and each not in self._taken)
        self._taken.add(name)
        return name


def _numbered(words: Sequence[str]) -> Iterator[str]:
    yield from words
    number = 1
    while number := number + 1:
        yield f"{words[-1]}_{number}"


def _titles(nodes: Sequence[Node]) -> list[str]:
    """Names for what these compute, the best first."""
    operation = next((each.origin or each.kind for each in reversed(nodes)), "tensor")
    module = next((each.module for each in nodes if each.module), "")
    return [module, f"{module}_{operation}"] if module else [operation]
