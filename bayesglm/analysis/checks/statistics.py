"""What a predictive check measures. Each statistic maps m data sets of n rows to m numbers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from bayesglm.analysis.checks.proportional import UnequalSlopes
from bayesglm.analysis.checks.replicates import Replicates, Subsample, is_binary
from bayesglm.arrays import Array
from bayesglm.errors import InputError

Statistic: TypeAlias = Callable[[Array, Replicates], Array]


def _skewness(y: Array, replicates: Replicates) -> Array:
    gaps = y - y.mean(axis=1, keepdims=True)
    squares = gaps * gaps
    variance = squares.mean(axis=1)
    return np.where(variance > 0, (squares * gaps).mean(axis=1) / variance**1.5, 0)


def _squared_residuals(y: Array, replicates: Replicates) -> Array:
    return np.where(y == replicates.mean, 0, (y - replicates.mean) ** 2 / replicates.variance)


def _dispersion(y: Array, replicates: Replicates) -> Array:
    if (chance := replicates.positive) is None:
        return _squared_residuals(y, replicates).mean(axis=1)
    # A zero part has most of the variance, and would hide too much spread in the rest.
    mean = replicates.mean / chance
    variance = np.maximum(replicates.variance / chance - (1 - chance) * mean**2, 1e-12 * mean**2)
    squares = np.where(y > 0, (y - mean) ** 2 / variance, 0)
    return squares.sum(axis=1) / np.maximum((y > 0).sum(axis=1), 1)


_OF_NUMBERS: dict[str, Statistic] = {
    "mean": lambda y, replicates: y.mean(axis=1),
    "sd": lambda y, replicates: y.std(axis=1),
    "skewness": _skewness,
    "min": lambda y, replicates: y.min(axis=1),
    "max": lambda y, replicates: y.max(axis=1),
    "zeros": lambda y, replicates: (y == 0).mean(axis=1),
    "dispersion": _dispersion,
    "max_residual": lambda y, replicates: np.sqrt(_squared_residuals(y, replicates).max(axis=1)),
}
NEED_VARIANCE = ("dispersion", "max_residual")


def choose(sample: Subsample, wanted: Any) -> dict[str, Statistic]:
    """The statistics that the user asked for, by name; for None, those that suit the response."""
    model = sample.results.model
    if model.family.has_classes:
        levels = enumerate(model.response.levels or ())
        known: dict[str, Statistic] = {f"share[{n}]": partial(_share, code) for code, n in levels}
        if slopes := model.family.cut_names and UnequalSlopes.of(sample):
            known["unequal_slopes"] = slopes
    elif model.family.limited:
        known = {name: _OF_NUMBERS[name] for name in ("mean", "sd", "skewness", "max_residual")}
    else:
        known = {"mean": _OF_NUMBERS["mean"]} if is_binary(model) else dict(_OF_NUMBERS)
    if model.family.has_classes or is_binary(model):
        known["miscalibration"] = partial(_miscalibration, probability_bins(sample))
    if wanted is None:
        # Where zero can occur, the share of zeros says more than the minimum does.
        zeros = model.family.discrete or (model.family.support[0] == 0 and (sample.y == 0).any())
        return {name: each for name, each in known.items() if name != ("zeros", "min")[bool(zeros)]}
    if not isinstance(wanted, Mapping):
        several = isinstance(wanted, Iterable) and not isinstance(wanted, str)
        wanted = _named(list(wanted) if several else [wanted])
    chosen = {}
    for name, each in wanted.items():
        if not callable(each) and not (isinstance(each, str) and each in known):
            raise InputError(
                f"There is no statistic {each!r} for this response. Give a function of the "
                f"responses, or one of: {', '.join(known)}."
            )
        chosen[str(name)] = partial(_apply, name, each) if callable(each) else known[each]
    if not chosen:
        raise InputError("No statistic is named. Name at least one, or leave the argument out.")
    return chosen


def probability_bins(sample: Subsample) -> Array:
    """For each class, or the one event, each row's bin among similar fitted probabilities."""
    count = int(np.clip(len(sample) ** 0.5 / 1.5, 3, 10))
    shares = np.arange(1, count) / count
    # Rounding keeps rows with the same predictors in one bin.
    fitted = np.atleast_2d(sample.fitted).round(12)
    return np.stack([np.searchsorted(np.quantile(each, shares), each) for each in fitted])


def outcomes(y: Array, count: int) -> Array:
    """Whether each response is of each of `count` classes; a lone class is the event, 1."""
    return np.stack([y == code for code in (range(count) if count > 1 else [1])])


def membership(bins: Array) -> Array:
    """The n x b indicators of the bins that hold a row."""
    return (bins[:, None] == np.unique(bins)).astype(float)


def _share(code: int, y: Array, replicates: Replicates) -> Array:
    return (y == code).mean(axis=1)


def _miscalibration(bins: Array, y: Array, replicates: Replicates) -> Array:
    """The mean square of each bin's surplus of events, in sds (Hosmer and Lemeshow 1980)."""
    shape = len(bins), *y.shape
    gaps, variances = outcomes(y, len(bins)) - replicates.mean, replicates.variance.reshape(shape)
    squares = [
        (gap @ inside) ** 2 / np.maximum(variance @ inside, 1e-12)
        for gap, variance, inside in zip(gaps, variances, map(membership, bins), strict=True)
    ]
    return np.hstack(squares).mean(axis=1)


def _named(statistics: list[Any]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for position, each in enumerate(statistics, 1):
        name = each if isinstance(each, str) else getattr(each, "__name__", "<lambda>")
        name = "statistic" if name == "<lambda>" else name
        named[f"{name} {position}" if name in named else name] = each
    return named


def _apply(name: str, function: Callable[[Array], Any], y: Array, replicates: Replicates) -> Array:
    # The observed data come as one row repeated, and need just one call.
    distinct = y[:1] if y.strides[0] == 0 else y
    found = np.array([function(each.copy()) for each in distinct])
    if found.ndim != 1 or found.dtype.kind not in "fiub":
        raise InputError(
            f"The statistic {name!r} must return one number for an array of responses."
        )
    return np.broadcast_to(found.astype(float), len(y))
