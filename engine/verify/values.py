"""The kinds of values that buffers are filled with."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from modelblaster.engine.ir.evaluate import evaluate
from modelblaster.engine.workload.case import Buffer, Fill, Origin
from modelblaster.targets.generator import Distribution
from modelblaster.targets.scalars import FLOATS, STORAGE

GUESS_SLACK = 4  # how far past a guessed extent or range a trial goes


@dataclass(frozen=True)
class Values:
    words: str
    floats: Distribution
    integers: Distribution = Distribution(-100, 256)  # noqa: RUF009
    order: int = 0
    tied: bool = False
    beyond_half: bool = False  # half precision cannot hold them, or their products
    assumption: str | None = None
    cancels: bool = False  # their differences are tiny beside them


def _among(words: str, special: float, rate: float, assumption: str) -> Values:
    return Values(words, Distribution(-1, 1, specials=(special,), rate=rate), assumption=assumption)


SIGNED = Values("", Distribution(-1, 1))
POSITIVE = Values("positive inputs", Distribution(0.05, 1), Distribution(1, 8))
LARGE = Values("inputs in [-200, 200)", Distribution(-200, 200), Distribution(-40_000, 70_000))
NEGATIVE = Values("inputs in [-2000, -200)", Distribution(-2000, -200), Distribution(-2000, -1), beyond_half=True)
SHIFTED = Values(
    "inputs in [999, 1001)", Distribution(999, 1001), Distribution(2**24, 2**24 + 100), beyond_half=True, cancels=True
)
TIES = Values("inputs among -1, 0, 1 and 2", Distribution(-1, 3, levels=4), Distribution(-1, 3), tied=True)
CONSTANT = Values("all inputs equal", Distribution(1, 1), Distribution(1, 1), tied=True)
ASCENDING = Values("ascending inputs", Distribution(-100, 100), order=1)
LEAST = Values("all inputs as low as they can be", SIGNED.floats, Distribution(-(2**63), -(2**63)))
GREATEST = Values("all inputs as high as they can be", SIGNED.floats, Distribution(2**64, 2**64))
SIGNED_ZEROS = Values("zeros of both signs among the inputs", Distribution(specials=(0.0, -0.0), rate=0.4), tied=True)
PAST_INT = Values("inputs of up to 1e10", Distribution(-1e10, 1e10, octaves=14), tied=True, beyond_half=True)

# Each reaches a code path that ordinary values do not, so they are tried on long rows as well.
HARSH = (LARGE, NEGATIVE, SHIFTED, TIES)

# No magnitude is so far from 1 that a product of four values leaves the range of a float.
FINITE = (
    *HARSH,
    POSITIVE,
    CONSTANT,
    Values("inputs in [-12, 12)", Distribution(-12, 12), Distribution(-12, 12)),
    Values("inputs in [99, 101)", Distribution(99, 101), Distribution(99, 101)),
    Values("huge inputs", Distribution(-1e6, 1e6), Distribution(-(2**63), 2**64), beyond_half=True),
    Values("small inputs", Distribution(-1e-3, 1e-3), Distribution(0, 2), beyond_half=True),
    Values("tiny inputs", Distribution(-1e-8, 1e-8), Distribution(-1, 2), beyond_half=True),
    Values("inputs of all magnitudes", Distribution(-1e4, 1e4, octaves=30), beyond_half=True),
    Values("inputs that are multiples of 0.5", Distribution(-8, 8, levels=32), Distribution(-8, 8), tied=True),
    Values("mostly zeros", Distribution(specials=(0,), rate=0.7), Distribution(-100, 256, specials=(0,), rate=0.7)),
    Values("a few outliers", Distribution(specials=(300, -300), rate=0.02), tied=True),
    ASCENDING,
    Values("descending inputs", Distribution(-100, 100), order=-1),
)

NON_FINITE = (
    _among("-inf among the inputs", -math.inf, 0.4, "no input is -INFINITY"),
    _among("+inf among the inputs", math.inf, 0.02, "no input is +INFINITY"),
    _among("NaN among the inputs", math.nan, 0.02, "no input is NaN"),
)


def sprinkled(constants: tuple[float, ...]) -> Values:
    """Ordinary values, with a kernel's constants or scalars among them."""
    whole = tuple(int(each) for each in constants if 0 <= each < 2**31 or -(2**31) < each < 0)
    return Values(
        "inputs that include " + ", ".join(f"{each:g}" for each in constants),
        Distribution(specials=constants, rate=0.3),
        replace(SIGNED.integers, specials=whole, rate=0.3),
        tied=True,
        beyond_half=True,
    )


def all_equal(value: float) -> Values:
    """An integer type takes the nearest that it can hold."""
    only = Distribution(value, value)
    return Values(f"all inputs {value:g}", only, only, tied=True, beyond_half=abs(value) > 200)


def beyond(limit: float) -> Values:
    """Values that all lie past a constant, as they must to show that it is no identity for a maximum."""
    low, high = sorted((limit * 1.25, limit * 2))
    assumption = f"inputs do not lie beyond {limit:g}" if abs(limit) > 1e15 else None
    spread = Distribution(low, high)
    return Values(f"inputs beyond {limit:g}", spread, spread, beyond_half=True, assumption=assumption)


def distribution_for(
    buffer: Buffer, scalar: str, scalars: Mapping[str, float], values: Values, slack: bool = False
) -> Distribution:
    """`values`, as far as the range that the workload gives this buffer allows."""
    is_float = scalar in FLOATS
    wanted = values.floats if is_float else values.integers
    if buffer.fill is Fill.ZEROS:
        return Distribution(0, 0)
    if buffer.bounds is None:
        free = _within_half(wanted) if scalar == "f16" else wanted
        return free if is_float else _keeping(free, *_limits(scalar))
    low, high = (evaluate(bound, scalars) for bound in buffer.bounds)
    if slack and buffer.origin is Origin.GUESS:
        high = low + (high - low) * GUESS_SLACK
    high = max(low, high)
    whole = buffer.fill.is_whole
    if wanted.low == wanted.high:
        return Distribution(max(low, high - 1), max(low, high - 1)) if whole else Distribution(low, low)
    if values.floats.levels and not whole:
        return Distribution(low, high, levels=values.floats.levels)
    levels = max(int(high - low), 1) if whole and is_float else 0
    if values.floats.levels:
        return Distribution(low, high, levels, specials=(low, max(low, high - 1)), rate=0.8)
    specials = tuple(each for each in wanted.specials if not whole or float(each).is_integer())
    return _keeping(Distribution(low, high, levels, specials=specials, rate=wanted.rate), low, high)


def _keeping(distribution: Distribution, low: float, high: float) -> Distribution:
    return replace(distribution, specials=tuple(each for each in distribution.specials if low <= each < high))


def _limits(scalar: str) -> tuple[int, int]:
    count = 2 if scalar == "bool" else 256 ** STORAGE[scalar].itemsize
    return (-count // 2, count // 2) if scalar[0] == "i" else (0, count)


def _within_half(distribution: Distribution) -> Distribution:
    specials = tuple(each for each in distribution.specials if abs(each) < 65504 or not math.isfinite(each))
    return replace(distribution, specials=specials)
