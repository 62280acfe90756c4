"""Whether a folder's `ModelNew` is the original: the trials, in order, and the verdict."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import nn

from modelblaster.engine.model.pytorch import trials
from modelblaster.engine.model.pytorch.calling import Call, leaves_of
from modelblaster.engine.model.pytorch.candidates import Candidate, Candidates
from modelblaster.engine.model.pytorch.evidence import Evidence
from modelblaster.engine.model.pytorch.reference import Original, Reference, layout_of
from modelblaster.engine.model.pytorch.subject import State, Subject, one_line, run, state_of
from modelblaster.engine.model.pytorch.tolerance import Expected, chunks, flat, sampled
from modelblaster.engine.model.pytorch.trials import Inputs, Weights
from modelblaster.engine.model.pytorch.watching import tensors_in
from modelblaster.engine.precision import Precision
from modelblaster.engine.verify.results import Confirmation, Failure, Verdict
from modelblaster.targets.errors import BuildError

KERNELBENCH = "KernelBench's allclose"

_TF32_ULP = 2.0**-10
_CACHED_BYTES = 1 << 31
_VLENS = (256, 128, 512, 1024)
_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


class _WrongError(Exception):
    def __init__(self, reason: str, failure: Failure = Failure.WRONG) -> None:
        super().__init__(reason)
        self.failure = failure


class Checker:
    def __init__(self, subject: Subject, candidates: Candidates, precision: Precision) -> None:
        self._subject, self._candidates, self._is_strict = subject, candidates, precision is Precision.STRICT
        self._is_on_gpu = subject.device.type == "cuda"
        self._original: Original | None = None
        self._quick: Reference | None = None

    def check(self, folder: Path, thorough: bool) -> Confirmation:
        self._original = self._original or Original(self._subject, 0 if self._is_strict else _TF32_ULP)
        try:
            with _without_tf32() if self._is_on_gpu and self._is_strict else nullcontext():
                # A CUDA graph keeps the flags that it was captured under, so the model that is timed is another.
                candidate = self._candidates.load(folder) if self._is_on_gpu else self._candidates.get(folder)
                if not thorough:
                    return self._glance(_Examination(self._subject, self._original, candidate))
                confirmation, theirs = _Examination(self._subject, self._original, candidate).thorough()
            del candidate
            checks = (*confirmation.checks, self._as_kernelbench(folder) if self._is_on_gpu else theirs)
            return Confirmation(confirmation.verdict, confirmation.reason, None, None, checks, confirmation.assumptions)
        except BuildError as error:
            return Confirmation(Verdict.DIFFERS, str(error), Failure.COMPILE_ERROR)
        except _WrongError as error:
            return Confirmation(Verdict.DIFFERS, str(error), error.failure)

    def _glance(self, examination: "_Examination") -> Confirmation:
        reference = self._quick or examination.quick_reference()
        outputs = [each.exact for each in reference.expected.values() if isinstance(each, Expected)]
        if sum(each.nbytes for each in (*reference.call.tensors, *outputs, *outputs)) < _CACHED_BYTES:
            self._quick = reference
        try:
            examination.glance(reference)
        except _WrongError:
            self._quick = None  # it may have written to the inputs
            raise
        return Confirmation(Verdict.SAME, checks=("one trial with fresh weights",))

    def _as_kernelbench(self, folder: Path) -> str:
        """Under the default flags, by which cuDNN uses TF32."""
        subject = self._subject
        call, state = subject.inputs(subject.seed), state_of(subject.model)
        candidate = self._candidates.ready(folder, call)
        candidate.take("own", state)
        wanted, _ = run(subject.model, state, call.map(torch.clone), subject.seed)
        torch.manual_seed(subject.seed)
        return _allclose(leaves_of(wanted), leaves_of(candidate(call)))


class _Examination:
    """Of one candidate. Its inputs stay at one address, as a CUDA graph needs and a remembered answer would."""

    def __init__(self, subject: Subject, original: Original, candidate: Candidate) -> None:
        self._subject, self._original, self._candidate = subject, original, candidate
        self._evidence = Evidence()
        self._may_be_signed = not original.is_fussy
        self._tried: list[trials.Trial] = []
        self._weights: Weights | None = None
        self._state: State = {}
        self._call: Call | None = None
        self._earlier: list[torch.Tensor] = []  # what the last call returned
        self._theirs = ""

    def quick_reference(self) -> Reference:
        weights, inputs = trials.QUICK
        seed = self._subject.seed + 100
        state = self._drawn(weights, seed)
        if self._may_be_signed:
            reference = Reference(self._original, state, self._filled(inputs, seed), seed)
            if _is_mostly_finite(reference):
                return reference
            del reference
        return Reference(self._original, state, self._filled(trials.OWN, seed), seed)

    def glance(self, reference: Reference) -> None:
        self._candidate.take("quick", reference.state)
        self._compare(reference, *self._answer(reference.call, reference.seed), "with fresh weights")

    def thorough(self) -> tuple[Confirmation, str]:
        """The verdict, and what KernelBench's own test says."""
        for trial in trials.THOROUGH:
            self._try(*trial)
        if self._original.gives_integers:
            self._try(trials.THOROUGH[-1][0], trials.TIED)
        for trial in trials.RESCUES:
            if not self._evidence.is_ample:
                self._try(*trial)
        if unproved := self._evidence.unproved:
            reason = f"{unproved[0]} is NaN or lost in rounding in every trial, so a wrong model would pass"
            return Confirmation(Verdict.UNKNOWN, reason), self._theirs
        kinds = ", ".join(dict.fromkeys(inputs.name for _, inputs in self._tried))
        narrow = self._original.why_narrow
        checks = (
            f"{len(self._tried)} trials with {len({each for each, _ in self._tried})} sets of weights; inputs: {kinds}",
            f"against eager, as float64 does not run ({narrow})" if narrow else "against float64, by eager's own error",
            "buffers updated alike; inputs, weights and earlier outputs left alone",
        )
        fixed = (f"{name} is a constant or a copy of an input, as in every trial" for name in self._evidence.fixed)
        return Confirmation(Verdict.SAME, checks=checks, assumptions=tuple(fixed)), self._theirs

    def _try(self, weights: Weights, inputs: Inputs) -> None:
        seed, follows = self._subject.seed + len(self._tried), weights is self._weights
        inputs = trials.OWN if self._original.is_fussy else inputs if self._may_be_signed else inputs.unsigned()
        if not follows:
            self._weights, self._state = weights, self._drawn(weights, seed)
            self._candidate.take(weights.name, self._state)
        os.environ["RVV_VLEN"] = str(_VLENS[len(self._tried) % len(_VLENS)])
        self._tried.append((weights, inputs))
        state, call = self._state, self._filled(inputs, seed)
        if len(self._tried) == len(trials.THOROUGH):
            self._call = call = call.map(torch.clone)  # for once, somewhere else
        layout, got = self._answer(call, seed)
        # It goes on from its own buffers, and so the original must.
        self._state = state | {path: got[path].clone() for path in state if isinstance(got.get(path), torch.Tensor)}
        try:
            reference = Reference(self._original, state, call, seed)
        except torch.OutOfMemoryError:
            raise
        except Exception:
            if len(self._tried) == 1:
                raise
            self._weights = None  # values that the original refuses
            return
        self._compare(reference, layout, got, f"with {weights.name} weights and {inputs.name} inputs")
        self._evidence.add(
            reference, got, only_inputs_changed=follows or not any(map(trials.is_variable, call.tensors))
        )
        self._may_be_signed &= inputs is not trials.SIGNED or _is_mostly_finite(reference)
        if len(self._tried) == 1:
            wanted = {name: getattr(reference.expected[name], "eager", None) for name in reference.outputs}
            self._theirs = _allclose(wanted, got)

    def _drawn(self, weights: Weights, seed: int) -> State:
        state = self._original.state
        stored = {id(each) for each in self._subject.model.state_dict(keep_vars=True).values()}
        torch.manual_seed(seed + (1 << 20))
        return weights.draw(state, {path for path, each in state.items() if id(each) in stored})

    def _filled(self, inputs: Inputs, seed: int) -> Call:
        own = self._subject.inputs(seed)
        if self._call is None or [each.shape for each in own.tensors] != [each.shape for each in self._call.tensors]:
            self._call = own.map(torch.empty_like)
        for slot, values in zip(self._call.tensors, own.tensors, strict=True):
            inputs.apply(slot.copy_(values))
        return self._call

    def _answer(self, call: Call, seed: int) -> tuple[Any, dict[str, Any]]:
        given = self._original.protected(call)
        self._candidate.insist(given)
        state = self._candidate.state
        untouched = {f"input {at + 1}": each for at, each in enumerate(call.tensors)}
        untouched |= {path: each for path, each in state.items() if isinstance(each, nn.Parameter)}
        untouched |= {f"output {at + 1} of the call before": each for at, each in enumerate(self._earlier)}
        sums = {name: _checksum(each) for name, each in untouched.items()}
        torch.manual_seed(seed)
        try:
            result = self._candidate(given)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            raise _WrongError(one_line(error), Failure.CRASH) from error
        if name := next((name for name, each in untouched.items() if _checksum(each) != sums[name]), None):
            raise _WrongError(f"it writes to {name}")
        self._earlier = tensors_in(list(leaves_of(result).values()))
        return layout_of(result), self._original.effects(result, self._candidate.state, given)

    def _compare(self, reference: Reference, layout: Any, got: Mapping[str, Any], trial: str) -> None:
        if layout != reference.layout:
            raise _WrongError(f"it returns a {layout[0]} that is not laid out as the original's {reference.layout[0]}")
        if found := reference.difference(got):
            raise _WrongError(f"{found}, {trial}")


@contextmanager
def _without_tf32() -> Iterator[None]:
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    before = matmul.allow_tf32, cudnn.allow_tf32
    matmul.allow_tf32 = cudnn.allow_tf32 = False
    try:
        yield
    finally:
        matmul.allow_tf32, cudnn.allow_tf32 = before


def _checksum(tensor: torch.Tensor) -> int:
    bits = flat(tensor).view(_INTEGERS[flat(tensor).element_size()])
    return sum(int(bits[each].sum()) for each in chunks(bits))


def _is_mostly_finite(reference: Reference) -> bool:
    outputs = [each for name in reference.outputs if isinstance(each := reference.expected[name], Expected)]
    return all(sampled(each.eager).isfinite().float().mean() > 0.75 for each in outputs if each.eager.numel())


def _allclose(wanted: Mapping[str, Any], got: Mapping[str, Any]) -> str:
    """It decides nothing: it passes zeros for a long softmax, and fails a result for being better than TF32's."""
    pairs = [(flat(each), flat(got[name])) for name, each in wanted.items() if isinstance(each, torch.Tensor)]
    own = 1e-2 if any(each.element_size() == 2 for each, _ in pairs) else 1e-4
    for limit in dict.fromkeys((own, 1e-2)):
        if all(torch.allclose(a[at].double(), b[at].double(), limit, limit) for a, b in pairs for at in chunks(a)):
            return f"{KERNELBENCH} passes" + (f" at {limit:g}, but not at {own:g}" if limit != own else "")
    return f"{KERNELBENCH} fails"
