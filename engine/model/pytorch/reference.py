"""What the original gives for one trial: eagerly, in float64, and on nudged inputs as far as that is needed."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import torch
from torch import nn
from torch.utils import _pytree as pytree

from modelblaster.engine.model.pytorch.calling import Call, leaves_of
from modelblaster.engine.model.pytorch.subject import State, Subject, one_line, run, state_of
from modelblaster.engine.model.pytorch.tolerance import Doubts, Expected, Leeway, gap, sampled
from modelblaster.engine.model.pytorch.trials import like, nudged
from modelblaster.engine.model.pytorch.watching import Watch
from modelblaster.engine.model.pytorch.widening import Widening, wide

# Each is a seed and a size in ulps. One of two opposite nudges tips any comparison that is near enough to a tie.
_PROBES = ((1, 1), (2, 1), (3, 1), (4, 8), (4, -8), (5, 64), (5, -64), (6, 64), (6, -64))

_LARGE = 1 << 24  # elements


class Original:
    """What one call shows of the model."""

    def __init__(self, subject: Subject, least_ulp: float) -> None:
        self.model, self.state = subject.model, state_of(subject.model)
        call = subject.inputs(subject.seed).map(torch.clone)
        versions = [each._version for each in call.tensors]
        with subject.blamed(), Watch() as watch:
            result, _ = run(self.model, self.state, call, subject.seed)
        self.changed_inputs = [at for at, each in enumerate(call.tensors) if each._version != versions[at]]
        self.leeway, self.is_fussy, self.is_random = (
            Leeway(watch.longest_sum, least_ulp),
            watch.is_fussy,
            watch.is_random,
        )
        tensors = [each for each in leaves_of(result).values() if isinstance(each, torch.Tensor)]
        self.gives_integers = not all(each.is_floating_point() for each in tensors)
        reals = [each.dtype for each in (*call.tensors, *self.state.values()) if each.is_floating_point()]
        self.dtype = next(iter(reals), torch.float32)
        self.why_narrow = ""  # if it cannot run in float64

    def protected(self, call: Call) -> Call:
        return call.holding(
            [each.clone() if at in self.changed_inputs else each for at, each in enumerate(call.tensors)]
        )

    def effects(self, result: Any, state: State, call: Call) -> dict[str, Any]:
        """All that a call gives or may change, by name."""
        found = leaves_of(result) | {f"input {at + 1}": call.tensors[at] for at in self.changed_inputs}
        return found | {
            path: state.get(path) for path, each in self.state.items() if not isinstance(each, nn.Parameter)
        }


class Reference:
    def __init__(self, original: Original, state: State, call: Call, seed: int) -> None:
        self._original, self.state, self.call, self.seed = original, state, call, seed
        exact = self._in_float64()
        result, eager = self._run(state, call)
        self.layout = layout_of(result)
        self.outputs = [name for name in eager if name not in state]
        if not exact or not self._is_same_draw(eager, exact):
            exact = {name: each.float() if _is_narrow(each) else each for name, each in eager.items()}
        self.expected = {
            name: Expected(each, exact[name], original.leeway) if isinstance(each, torch.Tensor) else each
            for name, each in eager.items()
        }

    def difference(self, got: Mapping[str, Any]) -> str | None:
        """The first thing that rounding does not explain, in words."""
        for name, expected in self.expected.items():
            if reason := _other_kind(name, expected, got[name], name in self.outputs):
                return reason
        tensors = [name for name, each in self.expected.items() if isinstance(each, Expected)]
        doubts = {name: found for name in tensors if (found := Doubts(self.expected[name], got[name]))}
        for seed, ulps in _PROBES:
            if not doubts:
                return None
            other = self._nudged(seed, ulps)
            for name, each in list(doubts.items()):
                if ulps == 1:
                    self.expected[name].pool(other[name])
                if each.is_partial and ulps == 1:
                    each = doubts[name] = Doubts(self.expected[name], got[name])
                if not each.is_partial:
                    each.explain(other[name], ulps)
                if not each:
                    del doubts[name]
            del other
        return next((each.describe(name) for name, each in doubts.items()), None)

    def _run(self, state: State, call: Call) -> tuple[Any, dict[str, Any]]:
        call = self._original.protected(call)
        result, after = run(self._original.model, state, call, self.seed)
        return result, self._original.effects(result, after, call)

    def _nudged(self, seed: int, ulps: float) -> dict[str, Any]:
        least = self._original.leeway.least_ulp
        torch.manual_seed(self.seed + 1000 * seed)
        state = {path: nudged(each, ulps, least) for path, each in self.state.items()}
        return self._run(state, self.call.map(lambda each: nudged(each, ulps, least)))[1]

    def _in_float64(self) -> dict[str, Any] | None:
        original = self._original
        if original.why_narrow:
            return None
        try:
            state = {path: like(each, wider := wide(each), wider.dtype) for path, each in self.state.items()}
            call = self.call.map(wide)
            with Widening(original.dtype):
                exact = self._run(state, call)[1]
            del state, call
            return exact if original.dtype is torch.float64 else pytree.tree_map_only(torch.Tensor, _rounded, exact)
        except torch.OutOfMemoryError:
            original.why_narrow = "it needs too much memory"
        except Exception as error:
            with suppress(Exception):  # else it is these inputs that the model refuses
                self._run(self.state, self.call)
                original.why_narrow = one_line(error)
        return None

    def _is_same_draw(self, eager: Mapping[str, Any], exact: Mapping[str, Any]) -> bool:
        """A fused kernel, as for attention, draws its dropout otherwise than the steps that float64 takes."""
        for name in self.outputs if self._original.is_random else ():
            if isinstance(eager[name], torch.Tensor) and eager[name].is_floating_point():
                wanted = sampled(exact[name])
                if gap(sampled(eager[name]), wanted).median() > 0.05 * wanted.abs().median():
                    return False
        return True


def layout_of(value: Any) -> Any:
    """Its containers, by the names of their classes: the folder's copy of the original has classes of its own."""
    if isinstance(value, list | tuple):
        return type(value).__name__, [layout_of(each) for each in value]
    return type(value).__name__, list(leaves_of(value))


def _is_narrow(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point() and value.element_size() < 4


def _rounded(tensor: torch.Tensor) -> torch.Tensor:
    """Half the memory. A small result keeps its digits, as the model may return float64 of its own accord."""
    return tensor.float() if tensor.dtype is torch.float64 and tensor.numel() > _LARGE else tensor


def _other_kind(name: str, expected: Any, got: Any, is_output: bool) -> str | None:
    if not isinstance(expected, Expected):
        return (
            None if type(got) is type(expected) and got == expected else f"{name} is {got!r:.60}, expected {expected!r}"
        )
    if not isinstance(got, torch.Tensor):
        return f"{name} is not a tensor"
    if (got.dtype, got.shape, got.device) != (expected.dtype, expected.shape, expected.device):
        found, wanted = (f"{each.dtype}{list(each.shape)} on {each.device}" for each in (got, expected))
        return f"{name} is {found}, expected {wanted}"
    if is_output and expected.is_contiguous and not got.is_contiguous():
        return f"{name} is not contiguous, as the original's is"
    return None
