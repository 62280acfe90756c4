"""What to optimise, and how it is called. Every format is brought to KernelBench's form, as Python text."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from modelblaster.engine.model.graph import Tensor


@dataclass(frozen=True)
class Problem:
    """`text` defines `Model`, `get_inputs` and, if it needs them, `get_init_inputs` and `get_keyword_inputs`."""

    path: Path  # absolute: what the user named. Modules beside it can be imported
    text: str
    attachments: tuple[Path, ...] = ()  # files that the text opens, by name, beside its own `__file__`
    evaluating: bool = False  # whether `eval()` is called; else the model stays as constructed, as in KernelBench

    @property
    def name(self) -> str:
        return self.path.parent.name if self.path.suffix == ".json" else self.path.stem


@dataclass(frozen=True)
class Interface:
    """The call that was exported and verified. Expressions are Python, over `forward`'s parameters."""

    parameters: str = "*args, **kwargs"  # those of `forward` after `self`: "x, states, scale=2.0"
    arguments: str = "*args, **kwargs"  # to pass them all on: "x, states, scale"
    # All the other input, as expressions and literals: {"len(states)": "2", "scale": "2.0"}. Containers come first.
    values: Mapping[str, str] = field(default_factory=dict)
    tensors: Mapping[str, Tensor] = field(default_factory=dict)  # by expression, which is the path of its `Source`
    result: str = "{0}"  # to format with `Graph.outputs`: "({0}, [{1}])". The user's classes are under `original.`
    constructor: Mapping[str, str] = field(default_factory=dict)  # its arguments that are literals, defaults included
    training: tuple[bool, ...] = ()  # the flag of each of `model.modules()`
    any_mode: bool = False  # whether it computes the same after `train()` and after `eval()`
    structure: Mapping[str, str] = field(default_factory=dict)  # as the runtime describes the module, before any call
    local_files: tuple[str, ...] = ()  # modules that it imports from beside `Problem.path`, relative to that folder
    assigned: tuple[str, ...] = ()  # buffers and attributes to which `forward` gives a new tensor


class NotExportableError(Exception):
    """The model runs, but cannot be made into a graph. The message is one line."""

    def __init__(self, message: str, interface: Interface | None = None) -> None:
        super().__init__(message)
        self.interface = interface or Interface()
