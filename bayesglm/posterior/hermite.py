"""Skewed distributions whose quantile function is a short Hermite series in the Normal score.

A standardised quantity is c1 z + c2 He2(z) + ... + c5 He5(z) (Cornish and Fisher 1938). Only c2 to
c5 are held, since unit variance fixes c1. By Mehler's formula, a quantity with correlation r to it
inherits c_m r^(m + 1).
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from numpy.polynomial.hermite_e import herme2poly, hermevander
from numpy.polynomial.polynomial import polyvander
from scipy.special import exprel, ndtri

from bayesglm.arrays import Array
from bayesglm.caching import unlocked_property
from bayesglm.posterior.normals import Normals

ORDERS = np.arange(2, 6)
_FACTORIALS = np.array([2.0, 6.0, 24.0, 120.0])
# Row m holds the powers' coefficients in He_m.
_POWERS = np.array([np.pad(herme2poly(np.eye(6)[m]), (0, 5 - m)) for m in range(1, 6)])
# A polynomial means little past this score, where the curve goes on as a straight line.
_REACH = 3.6
_LEAST_SLOPE = 0.05
_FINE_POINTS = 61
# The 95% limits, in which a series may miss by so many sds, and the terms that would move each.
_PINNED, _LEEWAY = np.array([-1.96, 1.96]), 0.03
_LEAST_CHANGE = np.linalg.pinv(hermevander(_PINNED, 5)[:, 2:] / _FACTORIALS**0.5)
_LEAST_CHANGE /= _FACTORIALS[:, None] ** 0.5
_BESIDE = np.array([-2.2, -1.7, 1.7, 2.2])
# Past these terms a cubic is far from monotone.
_MOST_SQUARE, _CUBIC_TERMS = 0.5, (-0.08, 0.4)


@dataclass(frozen=True, eq=False)
class HermiteCurves(Normals):
    """Distributions with given means and sds, and with `series` along a further first axis."""

    series: Array = field(kw_only=True)

    def at_scores(self, scores: Array) -> Array:
        z = np.ravel(scores)
        found = np.tensordot(polyvander(z, len(_POWERS)), self._powers, 1)
        if (far := np.abs(z) > _REACH).any():
            found[far] = self._curve(z[far].reshape((-1,) + (1,) * self.center.ndim))[0]
        return self.center + self.spread * found

    def scores(self, values: Array) -> tuple[Array, Array]:
        spread = np.maximum(self.spread, 1e-150)
        wanted = ((values - self.center) / spread).clip(-1e6, 1e6)
        z = wanted.clip(-2, 2)
        for _ in range(30):
            found, slope = self._curve(z)
            step = (wanted - found) / slope
            # Where the curve is flat, a full step would overshoot; past the reach it is exact.
            straight = (np.abs(z) >= _REACH) & (np.abs(z + step) >= _REACH) & (z * (z + step) > 0)
            z = z + np.where(straight, step, step.clip(-0.8, 0.8))
            if not (np.abs(step) > 1e-4).any():
                break
        return z, 1 / (slope * spread)

    def _curve(self, z: Array) -> tuple[Array, Array]:
        return _polynomial(self._powers, z)

    @unlocked_property
    def _powers(self) -> Array:
        return _powers(self.series)


def series_of(curves: Normals) -> Array:
    """Their own, or that of their lognormal shapes."""
    if isinstance(curves, HermiteCurves):
        return curves.series
    shape = np.zeros(curves.center.shape) if curves.skewness is None else curves.skewness / 3
    terms = np.array([shape ** (m - 1) / size for m, size in zip(ORDERS, _FACTORIALS, strict=True)])
    return terms / np.sqrt(exprel(shape * shape))


def terms_at(scores: Array) -> Array:
    """He1 to He5 at some Normal scores, a row each; they go on straight as the curves do."""
    inside = scores.clip(-_REACH, _REACH)
    terms = hermevander(inside, len(_POWERS))
    return terms[:, 1:] + (scores - inside)[:, None] * terms[:, :-1] * np.r_[1, ORDERS]


def whole_series(series: Array) -> Array:
    """With c1 before the others."""
    return np.concatenate([linear_term(_variance(series))[None], series])


def curved_terms(series: Array, z: Array) -> Array:
    """What the series' own terms add to Normal scores, whose last axes run along its own."""
    powers = np.tensordot(_POWERS[1:], series, (0, 0))
    found = powers[-1] * z
    for coefficient in powers[-2:0:-1]:
        found += coefficient
        found *= z
    found += powers[0]
    far = np.abs(z) > _REACH
    own = series.reshape(len(series), -1)[:, np.flatnonzero(far) % series[0].size]
    found[far] = _polynomial(_powers(own), z[far])[0] - linear_term(_variance(own)) * z[far]
    return found


def covariance_of_terms(series: Array, correlations: Array) -> Array:
    """That of the `curved_terms` of correlated scores, by Mehler's formula."""
    power, total = correlations, np.zeros(correlations.shape)
    for factorial, terms in zip(_FACTORIALS, series, strict=True):
        power = power * correlations
        total += factorial * terms[:, None] * terms * power
    return total


def combined(wanted: Array, overlap: Array, penalty: float) -> Array:
    """The series along correlated directions that together give each the one that is `wanted`.

    The directions run along the last axes. The `penalty` keeps almost equal ones from cancelling
    with huge terms.
    """
    found, power, ridge = np.zeros(wanted.shape), overlap**2, penalty * np.eye(overlap.shape[-1])
    for own, target in zip(found, wanted, strict=True):
        power = power * overlap
        if target.any():
            own[:] = np.linalg.solve(power + ridge, target[..., None])[..., 0] * (1 + penalty)
    return found


def linear_term(variance: Array) -> Array:
    """The c1 that makes a unit variance, given that of the higher terms."""
    return np.sqrt((1 - variance).clip(min=0.1))


def from_cumulants(skewness: Array, kurtosis: Array) -> Array:
    """The series of a distribution that is close to Normal."""
    zeros = np.zeros(np.shape(skewness))
    return np.array([skewness / 6, kurtosis / 24 - skewness**2 / 18, zeros, zeros])


def with_moments(skewness: Array, kurtosis: Array) -> Array:
    """The cubic that has these cumulants (Fleishman 1978), which `from_cumulants` overshoots."""
    d = (kurtosis / 24 - skewness**2 / 18).clip(*_CUBIC_TERMS)
    d /= np.sqrt(1 + 18 * d.clip(min=0))
    c = (skewness / (6 + 36 * d)).clip(-_MOST_SQUARE, _MOST_SQUARE)
    cc, dd = c * c, d * d
    b = linear_term(2 * cc + 6 * dd)
    bb, bd = b * b, b * d
    third = c * (6 * bb + 36 * bd + 8 * cc + 108 * dd)
    fourth = bd * (24 * bb + 216 * bd + 576 * cc + 1296 * dd) + 3240 * dd * dd
    fourth += cc * (48 * (bb + cc) + 2160 * dd)
    # One of Newton's steps, with the derivatives' leading terms, matches a kurtosis of 5 to 1%.
    step = (skewness - third) / (6 + 36 * d)
    d += (kurtosis - fourth - 96 * c * step) / (24 + 432 * abs(d) + 576 * cc + 2500 * dd)
    c, d = (c + step).clip(-_MOST_SQUARE, _MOST_SQUARE), d.clip(*_CUBIC_TERMS)
    return np.array([c, d, 0 * c, 0 * c])


def from_weights(nodes: Array, weights: Array) -> tuple[Array, Array, Array, Array]:
    """The means, variances and series of distributions, a column each, on a rule's nodes.

    Last comes each series' misfit: its worst error beside the 95% limits, in sds.
    """
    mean = nodes @ weights
    apart = nodes[:, None] - mean
    variance = np.maximum((weights * apart**2).sum(axis=0), 1e-12)
    if len(nodes) <= 9:
        cubes = weights * apart**2 * apart
        skewness, fourth = cubes.sum(axis=0) / variance**1.5, (cubes * apart).sum(axis=0)
        series = from_cumulants(skewness, fourth / variance**2 - 3)
        return mean, variance, series, np.zeros(len(mean))
    # This logarithm of the depth is smooth both in a Normal tail and where the density plunges.
    depth = np.log(weights.max(axis=0)) - np.log(np.maximum(weights, 1e-200))
    density = np.exp(8 - np.exp(_refinement(len(nodes)) @ np.log(8 + depth)))
    below = (density.cumsum(axis=0) - density / 2) / density.sum(axis=0)
    z = ndtri(below.clip(1e-14, 1 - 1e-14))
    # By parts, c_m is the integral of phi(z) He_(m - 1)(z) / m! over the quantity.
    terms = np.einsum("gn,gnm->mn", np.exp(-z * z / 2), hermevander(z, len(ORDERS))[..., 1:])
    step = np.ptp(nodes) / (len(density) - 1) / np.sqrt(2 * np.pi * variance)
    series = terms * step / _FACTORIALS[:, None]

    def missed(scores: Array) -> Array:
        at, each = (z < scores[:, None, None]).sum(axis=1).clip(1, len(z) - 1), np.arange(len(mean))
        beyond = (z[at, each] - scores[:, None]) / (z[at, each] - z[at - 1, each] + 1e-12)
        wanted = nodes[0] + np.ptp(nodes) * (at - beyond.clip(0, 1)) / (len(z) - 1) - mean
        return wanted / np.sqrt(variance) - _polynomial(_powers(series), scores[:, None])[0]

    # Five terms cannot follow a shoulder, so the least change makes them meet the 95% limits.
    errors = missed(_PINNED)
    series += _LEAST_CHANGE @ (errors - errors.clip(-_LEEWAY, _LEEWAY))
    return mean, variance, series, np.abs(missed(_BESIDE)).max(axis=0)


def _variance(series: Array) -> Array:
    return np.tensordot(_FACTORIALS, series**2, 1)


def _powers(series: Array) -> Array:
    return np.tensordot(_POWERS, whole_series(series), (0, 0))


def _polynomial(powers: Array, z: Array) -> tuple[Array, Array]:
    """The value and the slope, by Horner's rule."""
    inside = z.clip(-_REACH, _REACH)
    value, slope = powers[-1] * inside + powers[-2], powers[-1]
    for coefficient in powers[-3::-1]:
        slope = slope * inside + value
        value = value * inside + coefficient
    slope = np.maximum(slope, _LEAST_SLOPE)
    return value + slope * (z - inside), slope


@lru_cache
def _refinement(count: int) -> Array:
    """Cubic interpolation from an even grid to the fine one over the same span."""
    at = np.linspace(0, count - 1, max(_FINE_POINTS, count))
    first = (at.astype(int) - 1).clip(0, count - 4)
    lagrange = np.vander(at - first, 4) @ np.linalg.inv(np.vander(np.arange(4.0), 4))
    found = np.zeros((len(at), count))
    np.put_along_axis(found, first[:, None] + np.arange(4), lagrange, axis=1)
    return found
