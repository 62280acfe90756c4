"""Scales a host's sizes that are too large to time often, or so small that only the launch would be timed."""

from collections.abc import Callable, Collection, Iterator, Mapping

Values = dict[str, float]

_TOY, _AMPLE = 1 / 256, 1 / 4  # shares of the budget
_SCALABLE = 16  # a smaller size is more likely a count of channels or taps
_MAX_BATCH_CUT = 8  # past this, there may be too few threads to stand for the real launch


def rescaled(
    values: Values,
    limits: Mapping[str, int],
    batches: Collection[str],
    cost: Callable[[Mapping[str, float]], float | None],
    most: float,
) -> Values:
    """Doubles or halves the sizes in `limits`. `cost` is a share of the budget, or None for values that cannot run.

    `batches` shrink first, since the best schedule depends more on the length of a row than on the number of rows.
    """
    if (now := cost(values)) is None:
        return values
    first, grows = values, now < _TOY
    while (now < _AMPLE) if grows else (now > most):
        for moved in _larger(values, limits) if grows else _smaller(values, limits, batches, first):
            after = cost(moved)
            if after is not None and (now * 1.1 < after <= most if grows else after < now * 0.9):
                values, now = moved, after
                break
        else:
            break
    return values


def _larger(values: Values, limits: Mapping[str, int]) -> Iterator[Values]:
    sizes = sorted((name for name in limits if values[name] >= _SCALABLE), key=lambda name: (values[name], name))
    for names in (sizes, *([name] for name in sizes)):
        yield values | {name: min(2 * values[name], limits[name]) for name in names}


def _smaller(values: Values, limits: Mapping[str, int], batches: Collection[str], first: Values) -> Iterator[Values]:
    sizes = sorted(limits, key=lambda name: (-values[name], name))
    cut = [name for name in sizes if name in batches and values[name] // 2 >= max(first[name] / _MAX_BATCH_CUT, 2)]
    large = [name for name in sizes if values[name] >= _SCALABLE]
    for names in (*([name] for name in (*cut, *large)), large):
        yield values | {name: values[name] // 2 for name in names}
