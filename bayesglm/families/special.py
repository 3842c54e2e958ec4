"""Combinations of special functions whose terms cancel when written out."""

import numpy as np
from scipy import special

from bayesglm.arrays import Array
from bayesglm.links.curves import Curve

# Stirling's series: log gamma(a) exceeds its leading terms by the sum of coefficient / a ** power.
_COEFFICIENTS = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188])
_POWERS = np.arange(1, 10, 2)
_SERIES_FROM = 20.0


def gamma_normalizer(a: Array) -> Curve:
    """a log(a) - a - log gamma(a), and its derivatives in log(a)."""
    large = np.asarray(a > _SERIES_FROM)
    if large.all():
        return _by_series(a)
    if not large.any():
        return _directly(a)
    return (np.where(large, *pair) for pair in zip(_by_series(a), _directly(a), strict=True))


def _directly(a: Array) -> Curve:
    """Written in a + 1, so that nothing overflows as a falls to zero."""
    log_a, above = np.log(a), a + 1
    yield above * log_a - a - special.gammaln(above)
    gap = a * (log_a - special.digamma(above))
    yield gap + 1
    yield gap + a * (1 - a * special.zeta(2, above))


def _by_series(a: Array) -> Curve:
    square = 1 / (a * a)
    for order, leading in enumerate([0.5 * np.log(a / (2 * np.pi)), 0.5, 0.0]):
        *lower, total = _COEFFICIENTS * (-_POWERS) ** order
        for coefficient in reversed(lower):
            total = total * square + coefficient
        yield leading - total / a
