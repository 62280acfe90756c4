"""Whether the trials that passed prove anything, or would have passed a model that did not do the work."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from modelblaster.engine.model.pytorch.reference import Reference
from modelblaster.engine.model.pytorch.tolerance import Expected, gap, sample_of, sampled

_MARGIN = 4  # times the allowance, by which a lazy answer must miss
_AMPLE = 0.2  # of the elements
_LEAST = 0.002


@dataclass
class _Record:
    """Of one output. The shares are the best of any trial."""

    last: torch.Tensor
    telling: float = 0  # elements that are neither zero, nor an input's, nor as in the trial before
    lively: float = 0  # those that are not saturated either, where only the input has changed
    is_fixed: bool = True  # a constant or a copy, to within rounding of the numbers that it is made from
    is_finite: bool = False


class Evidence:
    def __init__(self) -> None:
        self._records: dict[str, _Record] = {}

    @property
    def is_ample(self) -> bool:
        return all(each.lively >= _AMPLE for each in self._records.values())

    @property
    def unproved(self) -> list[str]:
        """Outputs that are NaN or rounding noise in every trial."""
        weak = {name: each for name, each in self._records.items() if each.telling < _LEAST}
        return [name for name, each in weak.items() if not (each.is_fixed and each.is_finite)]

    @property
    def fixed(self) -> list[str]:
        return [name for name, each in self._records.items() if each.telling < _LEAST and each.is_fixed]

    def add(self, reference: Reference, got: Mapping[str, Any], *, only_inputs_changed: bool) -> None:
        for name in reference.outputs:
            if isinstance(expected := reference.expected[name], Expected) and expected.exact.numel():
                copies = [sampled(each) for each in reference.call.tensors if each.shape == expected.shape]
                self._add(name, expected, sampled(got[name]), copies, only_inputs_changed)

    def _add(self, name: str, expected: Expected, got: torch.Tensor, copies: list[torch.Tensor], follows: bool) -> None:
        exact = sampled(expected.exact).double()
        margin = torch.zeros_like(exact)
        if expected.is_real:
            allowed = expected.allowed(sample_of(expected.exact))
            margin = _MARGIN * torch.maximum(allowed, gap(got, exact))

        def missed_by(answer: torch.Tensor) -> float:
            return float(((gap(answer, exact) > margin) & exact.isfinite()).double().mean())

        is_first, record = name not in self._records, self._records.setdefault(name, _Record(exact))
        lazy = [torch.zeros_like(exact), *(each for each in copies if each.shape == exact.shape)]
        telling = min(map(missed_by, [*lazy, record.last]))
        record.telling = max(record.telling, telling)
        if follows:
            record.lively = max(record.lively, min(telling, _unsaturated(exact, margin) if expected.is_real else 1))
        # Judged by float64 alone: eager's noise can hide a result, but cannot make one constant.
        is_alike = [torch.allclose(each.double(), exact, 1e-6, 1e-9, equal_nan=True) for each in (*lazy, record.last)]
        record.is_fixed &= is_first or any(is_alike)
        record.is_finite |= bool(exact.isfinite().any())
        record.last = exact


def _unsaturated(exact: torch.Tensor, margin: torch.Tensor) -> float:
    """The share that lies clear of both extremes."""
    finite = exact[exact.isfinite()]
    if len(finite) < 8:
        return 1
    return float(((exact - finite.min() > margin) & (finite.max() - exact > margin)).double().mean())
