"""Combinations of special functions whose terms cancel when written out, and an inverse."""

from collections.abc import Callable

import numpy as np
from scipy import special

from bayesglm.arrays import Array
from bayesglm.links.curves import Curve

# Stirling's series: log gamma(a) exceeds its leading terms by the sum of coefficient / a ** power.
_COEFFICIENTS = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188])
_POWERS = np.arange(1, 10, 2)
_SERIES_FROM = 20.0
# These leave a relative error of 1e-12.
_HALVINGS = 50
# Sorting the rows costs about half of what one parameter vector does.
_BATCH = 4


def gamma_normalizer(a: Array, log_a: Array | None = None) -> Curve:
    """a log(a) - a - log gamma(a), and its derivatives in log(a).

    Given `log_a`, the result holds where a itself underflows.
    """
    log_a, large = np.log(a) if log_a is None else log_a, np.asarray(a > _SERIES_FROM)
    if large.all():
        return _by_series(a, log_a)
    if not large.any():
        return _directly(a, log_a)
    return _piecewise(a, log_a, large)


def normalizer_drop(a: Array, step: Array | float) -> Curve:
    """`gamma_normalizer` at a, less that at a + step, and its derivatives in log(a)."""
    total = a + step
    here, there = gamma_normalizer(a), gamma_normalizer(total)
    yield next(here) - next(there)
    share, slope = a / total, next(there)
    yield next(here) - share * slope
    yield next(here) - share * (share * next(there) + step / total * slope)


def once_each(curve: Callable[..., Curve], a: Array, counts: Array) -> Curve:
    """A `curve` of a batch's m x n or m x 1 values and n `counts`, once for rows that agree.

    Rows have few dispersions between them where those depend on factors or groups alone.
    """
    if np.ndim(a) != 2 or np.ndim(counts) != 1 or (len(a) < _BATCH and a.shape[1] > 1):
        return curve(a, counts)
    shared, counts = a.shape[1] == 1, np.broadcast_arrays(counts, a[0])[0]
    keys, codes = np.unique(counts if shared else a[0] * (counts + np.pi), return_inverse=True)
    kept = np.empty(len(keys), int)
    kept[codes] = np.arange(len(codes))
    few = a if shared else a.take(kept, axis=1), counts[kept]
    if not shared and (2 * len(kept) > len(codes) or not _repeat(few, codes, (a, counts))):
        return curve(a, counts)
    return (term.take(codes, axis=-1) for term in curve(*few))


def _repeat(few: tuple[Array, ...], codes: Array, every: tuple[Array, ...]) -> bool:
    return all((a.take(codes, axis=-1) == b).all() for a, b in zip(few, every, strict=True))


def invert(excess: Callable[[Array], Array], support: tuple[float, float], whole: bool) -> Array:
    """The least value in the support at which a falling function is zero or less, by bisection.

    Counts are bracketed by doubling. Other values are bisected on a log scale, from 1e-150 to
    1e150 of either sign, so that their units do not matter.
    """
    first = excess(np.array(max(support[0], -np.finfo(float).max)))
    if whole:
        low, high = np.full(first.shape, -1.0), np.zeros(first.shape)
        while (short := (excess(high) > 0) & (high < 2.0**53)).any():
            low, high = np.where(short, high, low), np.where(short, 2 * high + 1, high)
        while (high - low > np.maximum(1, 1e-15 * high)).any():
            short = excess(middle := np.ceil((low + high) / 2)) > 0
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return np.where(np.isnan(first), np.nan, high)
    low, high = (np.full(first.shape, np.arcsinh(end * 1e150).clip(-700, 700)) for end in support)
    for _ in range(_HALVINGS):
        short = excess(np.sinh(middle := (low + high) / 2) / 1e150) > 0
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return np.where(
        first <= 0, support[0], np.where(np.isnan(first), np.nan, np.sinh(high) / 1e150)
    )


def _piecewise(a: Array, log_a: Array, large: Array) -> Curve:
    small = ~large
    curves = _by_series(a[large], log_a[large]), _directly(a[small], log_a[small])
    for pair in zip(*curves, strict=True):
        found = np.empty(a.shape)
        found[large], found[small] = pair
        yield found


def _directly(a: Array, log_a: Array) -> Curve:
    """Written in a + 1, so that nothing overflows as a falls to zero."""
    above = a + 1
    yield above * log_a - a - special.gammaln(above)
    gap = a * (log_a - special.digamma(above))
    yield gap + 1
    yield gap + a * (1 - a * _trigamma(above))


def _by_series(a: Array, log_a: Array) -> Curve:
    square = 1 / (a * a)
    for order, leading in enumerate([0.5 * (log_a - np.log(2 * np.pi)), 0.5, 0.0]):
        *lower, total = _COEFFICIENTS * (-_POWERS) ** order
        for coefficient in reversed(lower):
            total = total * square + coefficient
        yield leading - total / a


def _trigamma(x: Array) -> Array:
    """For x of at least one: a recurrence up to Stirling's series, several times SciPy's speed."""
    total = sum(1 / (x + step) ** 2 for step in range(12))
    inverse = 1 / (x + 12)
    square, series = inverse * inverse, 0.0
    for coefficient in (_COEFFICIENTS * _POWERS * (_POWERS + 1))[::-1]:
        series = (series + coefficient) * square
    return total + inverse * (1 + inverse / 2 + series)
