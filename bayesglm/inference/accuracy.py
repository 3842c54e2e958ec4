"""Measures of how far to trust a set of draws."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayesglm.arrays import Array
from bayesglm.inference.tolerances import MEAN_TARGET, QUANTILE_TARGET, SD_TARGET, STANDARD_ERRORS

_LEVELS = np.array([0.025, 0.5, 0.975])
_HALF_WIDTHS = np.array([0.012, 0.05, 0.012])
_BINS, _BIN_SDS = 512, 0.025


def monte_carlo_error(values: Array, weights: Array, groups: int) -> tuple[Array, float]:
    """Each column's error as a share of what the targets allow, and the worst of a mean in sds.

    The rows of `values` fall into `groups` equal, consecutive and independent runs, whose
    disagreement gives the standard errors of each column's mean, sd, median and 95% limits.
    """
    count, by_group = values.shape[1], weights.reshape(groups, -1)
    z = np.subtract(values.T, (weights @ values)[:, None], order="C")
    squares = z * z
    variances = np.maximum(squares @ weights, 1e-300)
    z /= np.sqrt(variances)[:, None]
    shares_of_groups = by_group.sum(axis=-1)

    def se(terms: Array) -> Array:
        totals = np.vecdot(terms.reshape(count, groups, -1), by_group)
        apart = totals - totals.sum(axis=1, keepdims=True) * shares_of_groups
        return np.sqrt(np.vecdot(apart, apart) * groups / (groups - 1))

    of_mean = se(z)
    shares = [of_mean / MEAN_TARGET, se(squares) / variances / 2 / SD_TARGET]

    # A histogram places the quantiles well enough for this, and far faster than sorting.
    bins = np.fmin(np.fmax(z / _BIN_SDS + _BINS / 2, 0), _BINS - 1).astype(np.intp)
    below = np.cumsum([np.bincount(own, weights, _BINS) for own in bins], axis=1)
    for level, half_width in zip(_LEVELS, _HALF_WIDTHS, strict=True):
        lower, at, upper = ((below < level + side * half_width).sum(axis=1) for side in (-1, 0, 1))
        slope = np.maximum(upper - lower, 0.5) * _BIN_SDS / (2 * half_width)
        shares.append(se(bins <= at[:, None]) * slope / QUANTILE_TARGET)
    found = np.nan_to_num([STANDARD_ERRORS * np.max(shares, 0), of_mean], nan=np.inf, posinf=np.inf)
    return found[0], float(found[1].max())


def reweighting_error(values: Array, before: Array, after: Array) -> float:
    """How far other weights move any column's mean, sd or limits, as a share of the targets."""
    z = values - after @ values
    z /= np.maximum(np.sqrt(after @ (z * z)), 1e-300)
    change, order = before - after, z.argsort(axis=0)
    below, moved = after[order].cumsum(axis=0), change[order].cumsum(axis=0)
    shares = [np.abs(change @ z) / MEAN_TARGET, np.abs(change @ (z * z)) / (2 * SD_TARGET)]
    each, z = np.arange(z.shape[1]), np.take_along_axis(z, order, axis=0)
    for level, half_width in zip(_LEVELS, _HALF_WIDTHS, strict=True):
        lower, at, upper = (
            (below[:-1] < level + side * half_width).sum(axis=0) for side in (-1, 0, 1)
        )
        slope = (z[upper, each] - z[lower, each]) / (2 * half_width)
        shares.append(np.abs(moved[at, each]) * slope / QUANTILE_TARGET)
    return float(np.max(shares))


class Emphasis(NamedTuple):
    """How much more a point matters to the sds of the logged parameters than to their mass."""

    positions: Array
    log_mean: Array
    relative_sd: Array

    @classmethod
    def of(cls, theta: Array, weights: Array, positions: Array) -> Emphasis:
        """From a weighted sample."""
        middle = weights @ theta[:, positions]
        values = np.exp((theta[:, positions] - middle).clip(max=100))
        mean = weights @ values
        return cls(
            positions, middle + np.log(mean), np.sqrt(weights @ (values / mean - 1) ** 2) + 1e-9
        )

    def at(self, theta: Array) -> Array:
        """The log of that factor, at each row."""
        z = np.expm1((theta[:, self.positions] - self.log_mean).clip(max=100)) / self.relative_sd
        return np.log1p((z * z).max(axis=1, initial=0) / 4)


def normalised(log_weights: Array) -> Array:
    """Weights that sum to one."""
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def effective_size(weights: Array) -> float:
    """Kish's effective size of weights that sum to one."""
    return float(1 / (weights @ weights))


def pareto_k(log_weights: Array) -> float:
    """The shape of a generalised Pareto tail fitted to the largest weights.

    The estimator is that of Zhang and Stephens (2009), with the tail length and the shrinkage
    towards one half of Vehtari and others (2024).
    """
    length = int(np.ceil(min(len(log_weights) / 5, 3 * np.sqrt(len(log_weights)))))
    largest = np.sort(np.partition(log_weights, -length - 1)[-length - 1 :])
    largest = np.exp(largest - largest[-1])
    excess = largest[1:] - largest[0]
    quartile = excess[int(length / 4 + 0.5) - 1]
    if not quartile > 1e-200:
        return 0.0 if largest[0] > 0.5 else np.inf
    count = 30 + int(np.sqrt(length))
    rates = 1 / excess[-1] + (1 - np.sqrt(count / (np.arange(count) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-np.outer(rates, excess)).mean(axis=1)
    rate = normalised(length * (np.log(-rates / shapes) - shapes - 1)) @ rates
    return float((length * np.log1p(-rate * excess).mean() + 5) / (length + 10))


def nested_rhat(draws: Array, superchains: int) -> Array:
    """R-hat for many short chains (Margossian and others 2024), as chains x draws x quantities.

    The chains fall into `superchains` equal, consecutive groups, each from one starting point.
    """
    grouped = draws.reshape(superchains, len(draws) // superchains, *draws.shape[1:])
    chain_means = grouped.mean(axis=2)
    between = chain_means.mean(axis=1).var(axis=0, ddof=1)
    within = chain_means.var(axis=1, ddof=1) + grouped.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt(1 + between / within.mean(axis=0))
