"""A check that shares no code with the verifier's. It is coarser, and there to catch what that lets through."""

import math
from pathlib import Path

import torch

from modelblaster.engine.model.pytorch.calling import Call
from modelblaster.engine.model.pytorch.candidates import load_model_new
from modelblaster.engine.model.pytorch.subject import Subject
from modelblaster.engine.model.pytorch.watching import tensors_in

Results = list[tuple[tuple[torch.Size, torch.dtype], torch.Tensor]]  # of each output and buffer, its kind and a sample

_LOOKED_AT = 1 << 24  # elements of a tensor
_MULTIPLE = 8  # PyTorch's own channels-last kernels reach 5 times its error on a deep network
_MEANINGLESS = 0.02  # an error of eager's that arbitrates nothing, as in a chaotic or random model


def second_opinion(subject: Subject, folder: Path) -> tuple[str, dict[str, float]]:
    """What is wrong, if anything; and where float64 had to arbitrate, the relative error of each side."""
    original, new = subject.build(subject.module.Model), subject.build(load_model_new(folder))
    torch.manual_seed(subject.seed + 1)
    for each in original.parameters():
        each.add_(torch.randn_like(each) * 0.1 * (each.abs().mean() + 0.1 * (each.dim() < 2)))
    new.load_state_dict(original.state_dict())
    errors: dict[str, float] = {}
    for seed in (subject.seed + 2, subject.seed + 3):
        call = subject.inputs(seed)
        if seed > subject.seed + 2 and subject.device.type == "cpu":  # on a GPU, a value out of range may be fatal
            call = call.map(lambda each: (each - each.mean()) * 4 if each.is_floating_point() else each)
        if (folder / "verified.json").exists() and (reason := new.why_fallback(*call.args, **call.kwargs)):
            return f"it falls back: {reason}", errors
        before = original.state_dict() | {name: each.clone() for name, each in original.named_buffers()}
        wanted, got = _results(original, call, seed), _results(new, call, seed)
        if [kind for kind, _ in wanted] != [kind for kind, _ in got]:
            return "the shapes or types differ", errors
        if found := _difference(wanted, got):
            errors = _errors(subject, before, call, seed, {"eager": wanted, "ours": got})
            if not errors["ours"] <= _MULTIPLE * errors["eager"]:
                return found, errors
            if errors["eager"] > _MEANINGLESS:
                raise ArithmeticError(f"{found}, but float64 cannot arbitrate: the relative errors are {errors}")
    return "", errors


def _results(model: torch.nn.Module, call: Call, seed: int, *, allow_tf32: bool = False) -> Results:
    call = call.map(torch.clone)
    torch.manual_seed(seed)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=allow_tf32):
        tensors = tensors_in((model(*call.args, **call.kwargs), [*model.buffers()]))
    samples = (each.flatten()[:: each.numel() // _LOOKED_AT | 1].to(torch.float64, copy=True) for each in tensors)
    return [((each.shape, each.dtype), sample) for each, sample in zip(tensors, samples, strict=True)]


def _difference(wanted: Results, got: Results) -> str:
    for at, (((_, dtype), a), (_, b)) in enumerate(zip(wanted, got, strict=True)):
        share = (0.03 if dtype.itemsize == 2 else 1e-3) * dtype.is_floating_point
        strays = ~torch.isclose(b, a, share, share * _size(a) + 1e-6, equal_nan=True)
        if (count := int(strays.sum())) > len(a) // 10_000:  # a tie may fall either way
            first = int(strays.nonzero()[0])
            return f"{count} of {len(a)} elements of tensor {at} differ, as {b[first]:.6g} for {a[first]:.6g}"
    return ""


def _errors(
    subject: Subject, state: dict[str, torch.Tensor], call: Call, seed: int, sides: dict[str, Results]
) -> dict[str, float]:
    """Root mean square, in the tensor where ours is worst. That of eager with TF32 shows what a leak of it would be."""

    def fresh() -> torch.nn.Module:
        (model := subject.build(subject.module.Model)).load_state_dict(state, strict=False)
        return model

    if subject.device.type == "cuda":
        sides = sides | {"tf32": _results(fresh(), call, seed, allow_tf32=True)}
    try:
        exact = _results(fresh().double(), call.map(lambda x: x.double() if x.is_floating_point() else x), seed)
    except RuntimeError:
        return {"eager": 0, "ours": math.inf}
    each = [
        {name: _size(side[at][1] - values) / (_size(values) or 1) for name, side in sides.items()}
        | ({} if torch.equal(sides["ours"][at][1].isfinite(), sides["eager"][at][1].isfinite()) else {"ours": math.inf})
        for at, (_, values) in enumerate(exact)
    ]
    return max(each, key=lambda errors: errors["ours"])


def _size(values: torch.Tensor) -> float:
    return float(values.nan_to_num(0, 0, 0).square().mean().sqrt()) if len(values) else 0
