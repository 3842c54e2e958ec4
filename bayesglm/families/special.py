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
    log_a, large = np.log(a), a > _SERIES_FROM
    inverse = 1 / a
    square = inverse * inverse

    def remainder(order: int) -> Array:
        *rest, total = (_COEFFICIENTS * (-_POWERS) ** order).tolist()
        for coefficient in reversed(rest):
            total = total * square + coefficient
        return total * inverse

    # Written in a + 1, so that nothing overflows as a falls to zero.
    direct = (a + 1) * log_a - a - special.gammaln(a + 1)
    yield np.where(large, 0.5 * (log_a - np.log(2 * np.pi)) - remainder(0), direct)
    gap = a * (log_a - special.digamma(a + 1))
    yield np.where(large, 0.5 - remainder(1), gap + 1)
    yield np.where(large, -remainder(2), gap + a * (1 - a * special.zeta(2, a + 1)))
