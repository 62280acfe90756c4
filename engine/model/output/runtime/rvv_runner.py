"""Runs the stages of the C program for RISC-V."""

import json
from pathlib import Path

import torch

from modelblaster.engine.model.output.runtime.plan import Plan
from modelblaster.engine.model.output.runtime.runner import Runner, Tensors
from modelblaster.engine.model.output.runtime.rvv import CProgram
from modelblaster.engine.model.output.runtime.weights import Weights


class RvvRunner(Runner):
    def __init__(self, plan: Plan, weights: Weights, device: torch.device) -> None:
        super().__init__(plan, weights, device)
        self._program: CProgram = plan.built.setdefault(device, CProgram(plan.folder))
        self._manifest = json.loads((plan.folder / "stages.json").read_text(encoding="utf-8"))
        self._directory: Path | None = None  # where what each stage takes is being saved

    def stage(self, name: str, *tensors: torch.Tensor) -> list[torch.Tensor]:
        own = self._manifest["stages"][name]
        flat = {key: each.as_strided((each.numel(),), (1,)) for key, each in zip(own["takes"], tensors, strict=True)}
        if self._directory:
            self._program.save(self._directory, flat)
        given = self._program.run(name, flat)
        return [self._shaped(key, given[key]) for key in own["gives"]]

    def profile(self, inputs: Tensors) -> list[float]:
        return self._program.cycles()

    def save(self, directory: Path, inputs: Tensors) -> None:
        self._directory = directory
        try:
            self.forget()
            self._each_step(inputs, lambda: None)
        finally:
            self._directory = None

    def _shaped(self, name: str, flat: torch.Tensor) -> torch.Tensor:
        shape, order = (self._manifest["tensors"][name][each] for each in ("shape", "order"))
        return flat.view([shape[each] for each in order]).permute([order.index(each) for each in range(len(shape))])
