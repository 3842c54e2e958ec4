"""Exact order statistics of values that never meet, found some bits at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from bayesglm.arrays import Array

# Applies a function of (values, weights) to each partition.
Spread = Callable[[Callable[[Array, Any], Any]], Iterable[Any]]

_BITS = 13
_SIGN = np.uint64(1 << 63)


def quantiles(spread: Spread, probabilities: Array) -> Array:
    """As `np.quantile` gives them, for the values repeated as often as their weights."""

    def neighbours(count: float) -> Array:
        places = probabilities * (count - 1)
        return np.r_[np.floor(places), np.ceil(places)]

    found, count = _ranked(spread, neighbours)
    below, above = found.reshape(2, -1)
    return below + (above - below) * (probabilities * (count - 1) % 1)


def median(spread: Spread) -> float:
    """The middle of the values that have half of the weight on either side."""
    found, _ = _ranked(spread, lambda total: np.array([np.nextafter(total / 2, 0), total / 2]))
    return float(found.mean())


def _ranked(spread: Spread, ranks_among: Callable[[float], Array]) -> tuple[Array, float]:
    """For each rank, the least value with more than that weight up to it; and the total weight."""
    prefixes, ranks, total = np.zeros(1, np.uint64), np.empty(0), 0.0
    for shift in range(4 * _BITS, -1, -_BITS):
        distinct, which = np.unique(prefixes, return_inverse=True)
        counts: Any = sum(spread(partial(_histograms, distinct, shift)))
        if not len(ranks):
            total = float(counts.sum())
            ranks = ranks_among(total)
        running = np.pad(counts[which].cumsum(axis=1), [(0, 0), (1, 0)])
        # Rounding in fractional weights must not carry a rank past the last value.
        ranks = np.minimum(ranks, np.nextafter(running[:, -1], 0))
        passed = running <= ranks[:, None]
        ranks = ranks - (running * passed).max(axis=1)
        prefixes = (prefixes << _BITS) | (passed.sum(axis=1) - 1).astype(np.uint64)
    return np.where(prefixes & _SIGN, prefixes ^ _SIGN, ~prefixes).view(np.float64), total


def _histograms(prefixes: Array, shift: int, values: Array, weights: Array | None) -> Array:
    """Among the values that begin with each prefix, the weight of each pattern of the next bits."""
    bits = np.ascontiguousarray(values, np.float64).view(np.uint64)
    keys = np.where(bits & _SIGN, ~bits, bits | _SIGN) >> shift  # in the order of the values
    leading, digits = keys >> _BITS, (keys % 2**_BITS).astype(np.intp)
    found = np.empty((len(prefixes), 2**_BITS))
    for row, prefix in zip(found, prefixes, strict=True):
        among = leading == prefix
        row[:] = np.bincount(digits[among], None if weights is None else weights[among], len(row))
    return found
