"""Whether a tensor is the float64 result, give or take a small multiple of eager's own rounding error."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch

MULTIPLE = 16
_NARROW_MULTIPLE = 4  # a 16-bit result is rounded once, from a better one
_LARGEST_MULTIPLE = 128
_LARGEST_SHARED = 2.0**-12  # relative error that one element may borrow from the others
_NEAR_OVERFLOW = 2.0**-16
_CHUNK = 1 << 25
_SAMPLE = 1 << 15
_MOST_DOUBTS = 1 << 25


@dataclass(frozen=True)
class Leeway:
    longest_sum: int = 1
    least_ulp: float = 0  # for relaxed precision

    @property
    def drift(self) -> float:
        """Equal terms all round the same way, so that their sum in a row strays by up to n / 4 ulps of itself."""
        return max(1, min(self.longest_sum / 4, _LARGEST_MULTIPLE) / self.multiple(torch.float32))

    def multiple(self, dtype: torch.dtype) -> float:
        """A sum of n terms in a row strays by up to half the root of n ulps, where eager's tree of sums does not."""
        if dtype.itemsize < 4:
            return _NARROW_MULTIPLE
        return MULTIPLE if self.least_ulp else min(max(MULTIPLE, math.sqrt(self.longest_sum) / 2), _LARGEST_MULTIPLE)


def flat(tensor: torch.Tensor) -> torch.Tensor:
    return (torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor).reshape(-1)


def chunks(tensor: torch.Tensor) -> Iterator[slice]:
    """So that comparing gigabytes takes little more."""
    return (slice(start, start + _CHUNK) for start in range(0, tensor.numel(), _CHUNK))


def sample_of(tensor: torch.Tensor) -> slice:
    return slice(None, None, tensor.numel() // _SAMPLE | 1)


def sampled(tensor: torch.Tensor) -> torch.Tensor:
    return (elements := flat(tensor))[sample_of(elements)]


class Expected:
    """One tensor of one trial. `exact` is the float64 result, which may have been rounded to 32 bits."""

    def __init__(self, eager: torch.Tensor, exact: torch.Tensor, leeway: Leeway) -> None:
        self.shape, self.dtype, self.device, self.is_contiguous = (
            eager.shape,
            eager.dtype,
            eager.device,
            eager.is_contiguous(),
        )
        self.eager, self.exact = flat(eager), flat(exact)
        self.is_real = self.eager.is_floating_point()
        self._leeway, self.multiple = leeway, leeway.multiple(self.eager.dtype)

    @cached_property
    def _shared(self) -> list[float]:
        """The absolute and the relative error that any element may have: its own may be small by luck."""
        number, size = torch.finfo(self.eager.dtype), sampled(self.exact).abs().nan_to_num(0, 0, 0)
        ulp = number.eps / 2 if number.bits < 32 else max(number.eps * self._leeway.drift, self._leeway.least_ulp)
        least = number.tiny * (number.eps if self.dtype is torch.float16 else 1)
        floor = max(least, self._leeway.least_ulp * float(size.mean()))
        return list(map(max, (floor, ulp), self._typical_errors(self.eager)))

    def pool(self, other: torch.Tensor) -> None:
        """Takes in another result that rounding could have given."""
        if self.is_real:
            self._shared[:] = map(max, self._shared, self._typical_errors(other))

    def allowed(self, where: slice | torch.Tensor) -> torch.Tensor:
        exact, (floor, relative) = self.exact[where], self._shared
        shared = exact.abs().nan_to_num_(0, 0, 0).mul_(relative).clamp_(min=floor)
        return torch.maximum(gap(self.eager[where], exact), shared).mul_(self.multiple)

    def strays(self, got: torch.Tensor, where: slice | torch.Tensor) -> torch.Tensor:
        """`got` holds only those elements."""
        if not self.is_real:
            return (got != self.exact[where]) & (got != self.eager[where])
        exact = self.exact[where]
        found = gap(got, exact) > self.allowed(where)
        if self.eager.element_size() >= 4:  # this near the largest number, a step on the way may overflow
            found &= ~(got.isinf() & (exact * got.sign() > torch.finfo(self.eager.dtype).max * _NEAR_OVERFLOW))
        return found

    def _typical_errors(self, other: torch.Tensor) -> tuple[float, float]:
        exact = sampled(self.exact)
        error, size = gap(sampled(other), exact).double(), exact.abs().double()
        usable = error.isfinite() & size.isfinite() & ((size > 0) | (error > 0))
        if not usable.any():
            return 0, 0
        error, size = error[usable], size[usable]
        # Not the largest, which may be a branch that fell the other way.
        floor = error.quantile(0.99 if len(error) >= 1000 else 0.9, interpolation="lower")
        return float(floor), min(float((error / size).median()), _LARGEST_SHARED)


def gap(got: torch.Tensor, exact: torch.Tensor) -> torch.Tensor:
    """Nothing between two NaNs or equal infinities, and infinite between either and anything else."""
    got = got.to(exact.dtype)
    distance = (got - exact).abs_().nan_to_num_(math.inf, math.inf)
    return distance.masked_fill_((got == exact) | (got.isnan() & exact.isnan()), 0)


class Doubts:
    """The elements that eager's error does not explain, until a run on nudged inputs does."""

    def __init__(self, expected: Expected, got: torch.Tensor) -> None:
        self._expected, got = expected, flat(got)
        found = [torch.empty(0, dtype=torch.int64, device=got.device)]
        for chunk in chunks(got):
            if sum(map(len, found)) <= _MOST_DOUBTS and not torch.equal(got[chunk], expected.eager[chunk]):
                found.append(expected.strays(got[chunk], chunk).nonzero().flatten() + chunk.start)
        self._where = torch.cat(found)
        self._got = got[self._where]
        self.is_partial = len(self._where) > _MOST_DOUBTS

    def __bool__(self) -> bool:
        return bool(len(self._where))

    def explain(self, other: torch.Tensor, ulps: float) -> None:
        """A larger nudge counts for less. It is there to tip comparisons that rounding could tip."""
        expected, where, got = self._expected, self._where, self._got
        exact, seen = expected.exact[where], flat(other)[where]
        if expected.is_real:
            weight = max(expected.multiple / abs(ulps), 2)
            remaining = expected.strays(got, where) & (gap(got, exact) > gap(seen, exact) * weight)
        else:
            remaining = (got < torch.minimum(exact, seen)) | (got > torch.maximum(exact, seen))
        self._where, self._got = where[remaining], got[remaining]

    def describe(self, name: str) -> str:
        expected, exact = self._expected, self._expected.exact[self._where]
        worst = int(gap(self._got, exact).argmax()) if expected.is_real else 0
        got, wanted = self._got[worst].item(), exact[worst].item()
        digits = next((each for each in (4, 6, 9) if f"{got:.{each}g}" != f"{wanted:.{each}g}"), 17)
        index = torch.unravel_index(self._where[worst].cpu() // (1 + expected.dtype.is_complex), expected.shape or (1,))
        place = f"[{', '.join(str(int(each)) for each in index)}]" if expected.shape else ""
        return f"{name}{place} is {got:.{digits}g}, expected {wanted:.{digits}g}"
