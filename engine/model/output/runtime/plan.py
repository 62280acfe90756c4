"""What `model_new.py` says of its fast path, together with what verified.json and kernels/ hold."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from modelblaster.engine.model.output.runtime.fingerprint import fingerprint
from modelblaster.engine.model.output.runtime.kernel_file import KernelFile

_SUFFIXES = {"cuda": ".cu", "opencl": ".cl"}


@dataclass
class Plan:
    folder: Path
    steps: Callable[..., tuple[torch.Tensor, ...]]
    flatten: Callable[..., tuple[tuple[Any, ...], tuple[Any, ...]]]  # a call's tensors, and its other values
    inputs: Mapping[str, tuple[tuple[int, ...], torch.dtype]]
    values: Mapping[str, object] = field(default_factory=dict)
    constructor: Mapping[str, object] = field(default_factory=dict)
    setup: Callable[..., dict[str, torch.Tensor]] | None = None
    nest: Callable[..., Any] = lambda output: output
    buffers: Sequence[int] = ()  # the bytes of each
    cuda_graph: bool = False

    def __post_init__(self) -> None:
        verified = json.loads((self.folder / "verified.json").read_text(encoding="utf-8"))
        self.device: dict[str, str] = verified["device"]
        self.structure: dict[str, str] = verified["structure"]
        self.training: list[bool] | None = verified["training"]  # of each module, unless it makes no difference
        self.step_count: int = verified["steps"]
        self.weights: list[str] = verified["weights"]
        # Which of them the set-up reads, kernels are given, and the model changes.
        self.folded, self.aligned, self.updated = (set(verified[each]) for each in ("folded", "aligned", "updated"))
        self.attributes = set(verified["attributes"])  # those that `.cuda()` leaves on the host
        self.assigned = sorted(self.updated.intersection(verified.get("assigned", ())))  # not changed in place
        self.updated_inputs = set(verified["updated_inputs"])
        constants = self.folder / "constants.json"
        self.constants: dict[str, list[float]] = json.loads(constants.read_bytes()) if constants.is_file() else {}
        self.is_stale = fingerprint(self.folder / "original") != verified["original"]
        suffix = _SUFFIXES.get(self.device["language"])
        self.kernels = [
            KernelFile(self.folder / "kernels" / f"{name}{suffix}") for name in verified["kernels"] if suffix
        ]
        self.back_end: Callable[..., Any]  # set with the model's class
        self.built: dict[Any, Any] = {}  # by device, for all instances of the model
