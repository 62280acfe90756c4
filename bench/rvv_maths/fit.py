"""Derives the polynomials of the RVV maths helpers: `python -m bench.rvv_maths.fit`."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]
Function = Callable[[Numbers], Numbers]

_erf, _erfc = np.vectorize(math.erf), np.vectorize(math.erfc)
_HALF_LN2 = math.log(2) / 2 * 1.0001  # rounding may leave the reduced argument just outside

# What the polynomial stands for, the result's relative change for a unit error in it, the interval and the terms.
TARGETS: dict[str, tuple[Function, Function, tuple[float, float], int]] = {
    "EXP": (lambda r: np.expm1(r) / r, lambda r: r / np.exp(r), (-_HALF_LN2, _HALF_LN2), 5),
    "EXPM1": (lambda r: (np.expm1(r) - r) / r**2, lambda r: r**2 / np.expm1(r), (-_HALF_LN2, _HALF_LN2), 5),
    "LOG": (lambda f: (np.log1p(f) - f) / f**2, lambda f: f**2 / np.log1p(f), (0.5**0.5 - 1, 2**0.5 - 1), 8),
    "ERF": (lambda a: np.log(_erfc(a)) / a, lambda a: a * _erfc(a) / _erf(a), (1e-4, 4.0), 9),
    "SINE": (lambda s: (np.sinc(s**0.5 / math.pi) - 1) / s, lambda s: s / np.sinc(s**0.5 / math.pi), (1e-4, 2.6), 4),
    "ATAN": (lambda s: (np.arctan(s**0.5) / s**0.5 - 1) / s, lambda s: s**1.5 / np.arctan(s**0.5), (1e-4, 1.0), 8),
}


def minimax(basis: Numbers, wanted: Numbers) -> Numbers:
    """Lawson's method: least squares, with weight moved to where the error is largest."""
    weights = np.ones(len(wanted))
    for _ in range(300):
        root = np.sqrt(weights)
        found = np.linalg.lstsq(basis * root[:, None], wanted * root, rcond=None)[0]
        weights *= np.abs(basis @ found - wanted) + 1e-30
        weights /= weights.sum()
    return np.asarray(found, np.float64)


def fit(name: str) -> tuple[list[float], float]:
    """Coefficients from the constant term up, each rounded to a float before the rest are fitted again."""
    function, weight, (low, high), terms = TARGETS[name]
    x = low + (high - low) * (1 - np.cos(np.linspace(0, math.pi, 1000))) / 2
    basis, rest = np.vander(x, terms, increasing=True) * weight(x)[:, None], function(x) * weight(x)
    coefficients = []
    for term in range(terms):
        coefficients.append(float(np.float32(minimax(basis[:, term:], rest)[0])))
        rest = rest - coefficients[-1] * basis[:, term]
    return coefficients, float(np.abs(rest).max())


if __name__ == "__main__":
    for each in TARGETS:
        fitted, error = fit(each)
        print(f"{each} = ({', '.join(str(np.float32(value)) for value in fitted)})  # relative error {error:.1e}")
