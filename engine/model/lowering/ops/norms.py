"""Softmax and the normalisations."""

from collections.abc import Sequence
from typing import Any

from modelblaster.engine.model.lowering.ops.pointwise import elementwise
from modelblaster.engine.model.lowering.ops.reductions import as_type, dims_of, exponentials, moments
from modelblaster.engine.model.lowering.ops.shapes import reshaped
from modelblaster.engine.model.lowering.ops.table import Site, lowers
from modelblaster.engine.model.lowering.terms import Term, apply
from modelblaster.engine.model.lowering.values import UnsupportedError, Value, working_type


@lowers("_softmax")
def _softmax(site: Site, x: Value, dim: int, *_: Any) -> Value:
    peak, total = exponentials(site.memory, x, dims_of(x, dim))
    scale = elementwise(lambda term: 1 / term, total, hint="scale")
    return elementwise(lambda a, top, k: apply("exp", a - top) * k, x, peak, scale, dtype=site.result.dtype)


@lowers("_log_softmax")
def _log_softmax(site: Site, x: Value, dim: int, *_: Any) -> Value:
    peak, total = exponentials(site.memory, x, dims_of(x, dim))
    logarithm = elementwise(lambda term: apply("log", term), total, hint="log_sum")
    return elementwise(lambda a, top, k: a - top - k, x, peak, logarithm, dtype=site.result.dtype)


def _normalised(x: Value, mean: Value, variance: Value, eps: float, gain: Value | None, bias: Value | None) -> Value:
    def formula(x: Term, mean: Term, scale: Term, gain: Term | None, bias: Term | None) -> Term:
        return (x - mean) * scale * (gain or 1) + (bias or 0)

    scale = elementwise(lambda term: apply("rsqrt", term + eps), variance, dtype=working_type(x.dtype), hint="rstd")
    return elementwise(formula, x, mean, scale, gain, bias)


def _only_first(site: Site) -> None:
    if any(site.used[1:3]):
        raise UnsupportedError("the statistics that it saves for gradients are used")


def _per_channel(x: Value | None, shape: Sequence[int]) -> Value | None:
    return x and reshaped(x, shape)


@lowers("native_layer_norm")
def _layer_norm(
    site: Site, x: Value, shape: Sequence[int], gain: Value | None, bias: Value | None, eps: float
) -> list[Value]:
    _only_first(site)
    return [_normalised(x, *moments(site.memory, x, range(x.rank - len(shape), x.rank)), eps, gain, bias)]


@lowers("native_group_norm")
def _group_norm(site: Site, x: Value, gain: Value | None, bias: Value | None, *sizes: Any) -> list[Value]:
    _only_first(site)
    batch, channels, _plane, groups, eps = sizes
    grouped = reshaped(x, [batch, groups, channels // groups, *x.shape[2:]])
    shape = [groups, channels // groups] + [1] * (x.rank - 2)
    mean, variance = moments(site.memory, grouped, range(2, grouped.rank))
    result = _normalised(grouped, mean, variance, eps, _per_channel(gain, shape), _per_channel(bias, shape))
    return [reshaped(result, x.shape)]


@lowers("_native_batch_norm_legit_functional")
def _batch_norm(site: Site, x: Value, gain: Value | None, bias: Value | None, *settings: Any) -> list[Value | None]:
    _only_first(site)
    running_mean, running_variance, is_training, momentum, eps = settings
    shape = [x.shape[1]] + [1] * (x.rank - 2)
    gain, bias = _per_channel(gain, shape), _per_channel(bias, shape)
    if not is_training:
        result = _normalised(x, reshaped(running_mean, shape), reshaped(running_variance, shape), eps, gain, bias)
        return [result, None, None, *map(site.memory.copy, (running_mean, running_variance))]
    mean, variance = moments(site.memory, x, [0, *range(2, x.rank)])
    count = x.size // x.shape[1]

    def moved(old: Value | None, new: Value, weight: float) -> Value | None:
        flat = reshaped(as_type(new, working_type(x.dtype)), x.shape[1:2])
        return old and elementwise(lambda a, b: a * (1 - momentum) + b * weight, old, flat, hint="new_" + old.hint)

    updates = (
        moved(running_mean, mean, momentum),
        moved(running_variance, variance, momentum * count / max(count - 1, 1)),
    )
    return [_normalised(x, mean, variance, eps, gain, bias), None, None, *updates]


@lowers("_native_batch_norm_legit.no_stats")
def _batch_norm_alone(site: Site, x: Value, gain: Value | None, bias: Value | None, *rest: Any) -> list[Value | None]:
    return _batch_norm(site, x, gain, bias, None, None, True, *rest[1:])


@lowers("_native_batch_norm_legit_no_training")
def _batch_norm_frozen(site: Site, x: Value, gain: Value | None, bias: Value | None, *rest: Any) -> list[Value | None]:
    return _batch_norm(site, x, gain, bias, *rest[:2], False, *rest[2:])


@lowers("native_dropout")
def _dropout(site: Site, x: Value, share: float, is_training: bool | None) -> list[Value]:
    if (share and is_training is not False) or any(site.used[1:]):
        raise UnsupportedError("it draws from PyTorch's random numbers")
    return [site.memory.copy(x)]
