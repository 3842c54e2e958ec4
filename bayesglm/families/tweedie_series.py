"""The sums over the number of events behind the Tweedie distribution.

A response is the total of a Poisson number of Gamma amounts, each with the same `shape`. Where the
mean equals the response y, the log density is `R - log(y)`, and R depends on just two things: the
shape, and `count`, the expected number of events. For a fixed shape it is thus one curve, which
is tabulated once.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import special

from bayesglm.arrays import Array
from bayesglm.families.special import gamma_normalizer
from bayesglm.links.curves import Curve, quiet

# Beyond this log count (more for a small shape), R rises with slope one half to within 1e-9.
_SADDLEPOINT = 18.0
_REACH_SDS = 8.5
_MOST_TERMS = 1024
_MOST_VALUES = 2**15
_TABLE_REACH, _TABLE_STEP, _LARGEST_TABULATED_SHAPE = 14.0, 0.04, 50.0


def series(log_count: Array, shape: Array, order: int) -> Array:
    """R, its two first derivatives in log count and log shape, and its three second ones.

    They are stacked, and those above `order` are left out.
    """
    log_count, shape = np.broadcast_arrays(log_count, shape)
    cap = _SADDLEPOINT + np.log1p(1 / shape)
    capped, shapes = np.minimum(log_count, cap).ravel(), shape.ravel()

    def work(events: Array, stride: Array, rows: Array) -> Array:
        gap, each = capped[rows] - np.log(events), shapes[rows]
        excess = np.expm1(gap)
        loss, amounts = events * (excess - gap), gamma_normalizer(events * each)
        logs = next(amounts) - (1 + each) * loss + _log_poisson_peak(events)
        top = logs.max(axis=0)
        shares = np.exp(logs - top)
        total = shares.sum(axis=0)
        found = [top + np.log(total * stride)]
        if order == 0:
            return np.array(found)
        shares /= total
        by_count, by_shape = -(1 + each) * events * excess, next(amounts) - each * loss
        found += [(shares * by_count).sum(axis=0), (shares * by_shape).sum(axis=0)]
        if order == 2:
            by_count, by_shape = by_count - found[1], by_shape - found[2]
            found += [
                (shares * by_count**2).sum(axis=0) - (1 + each) * np.exp(capped[rows]),
                (shares * by_count * by_shape).sum(axis=0) + found[1] * each / (1 + each),
                (shares * (by_shape**2 + next(amounts) - each * loss)).sum(axis=0),
            ]
        return np.array(found)

    found = _over_events(np.exp(capped), shapes, 1 + shapes, (1, 3, 6)[order], work)
    found = found.reshape(len(found), *shape.shape)
    found[0] += np.maximum(log_count - cap, 0) / 2
    return found


def curve(log_count: Array, shape: float) -> Curve:
    """R and its derivatives in the log count, for one shape."""
    if shape > _LARGEST_TABULATED_SHAPE:
        yield from (series(log_count, np.array(shape), k)[at] for k, at in enumerate([0, 1, 3]))
        return
    coefficients, step = _table(shape)
    place = np.asarray((log_count + _TABLE_REACH) / step)
    outside = ~((place >= 0) & (place < coefficients.shape[1]))
    if beyond := outside.any():
        place = np.where(outside, 0, place)
        exact = series(np.asarray(log_count)[outside], np.array(shape), 2)[[0, 1, 3]]
    cell = place.astype(np.intp)
    fraction, terms = place - cell, [row.take(cell) for row in coefficients]
    for order in range(3):
        total = np.array(terms[-1])
        for term in terms[-2::-1]:
            total *= fraction
            total += term
        if beyond:
            total[outside] = exact[order]
        yield total
        terms = [term * (power / step) for power, term in enumerate(terms[1:], 1)]


def distribution(scaled: Array, count: Array, shape: Array, upper: bool = False) -> Array:
    """The probability that the total of amounts with scale one is at most `scaled`, or above it."""
    arrays = np.broadcast_arrays(scaled, count, shape)
    values, counts, shapes = (array.ravel() for array in arrays)

    def work(events: Array, stride: Array, rows: Array) -> Array:
        gap = np.log(counts[rows] / events)
        chances = np.exp(_log_poisson_peak(events) - events * (np.expm1(gap) - gap))
        tail = (special.gammaincc if upper else special.gammainc)(
            events * shapes[rows], values[rows]
        )
        return (chances * tail).sum(axis=0, keepdims=True) * stride

    likeliest = counts
    if upper:  # a total far above its mean comes of more events than are expected
        ratio = np.nan_to_num(values / (counts * shapes), nan=1.0, posinf=1.0)
        likeliest = counts * np.maximum(ratio, 1) ** (shapes / (1 + shapes))
    some = _over_events(likeliest, shapes, np.ones(len(counts)), 1, work)[0]
    total = np.exp(-counts) * (not upper) + np.where(counts == 0, 0, some)
    return np.minimum(total, 1).reshape(arrays[0].shape)


def _over_events(
    count: Array, shape: Array, sharpness: Array, outputs: int, work: Callable[..., Array]
) -> Array:
    """`work(events, stride, rows)` on the numbers of events that matter for each row.

    The terms form a bell with variance `count / sharpness`. Where it is wide, every `stride`-th
    term gives the sum to rounding error, so the cost does not grow with the count.
    """
    reach = _REACH_SDS * np.sqrt(count / sharpness)
    first = np.maximum(np.floor(count - reach), 1)
    span = np.ceil(count + reach + 1 + 12 / sharpness) - first
    stride = np.where(first > 1, np.floor(np.sqrt(count / (1 + shape)) / 1.4), 1)
    stride = np.maximum(stride, np.ceil(span / _MOST_TERMS))
    lengths = 8 * np.ceil((span / stride + 1) / 8)
    found = np.full((outputs, len(count)), np.nan)
    for length in np.unique(lengths[np.isfinite(lengths)]):
        alike = np.flatnonzero(lengths == length)
        for rows in np.array_split(alike, int(len(alike) * length / _MOST_VALUES) + 1):
            events = first[rows] + stride[rows] * np.arange(length)[:, None]
            found[:, rows] = work(events, stride[rows], rows)
    return found


def _log_poisson_peak(events: Array) -> Array:
    """The log Poisson probability of a number that equals the mean."""
    if (most := events.max()) < events.size / 2:
        every = np.arange(1, most + 1)
        return (next(gamma_normalizer(every)) - np.log(every))[events.astype(np.intp) - 1]
    return next(gamma_normalizer(events)) - np.log(events)


@lru_cache(maxsize=8)
@quiet
def _table(shape: float) -> tuple[Array, float]:
    """For each cell, the quintic that matches R and two derivatives at both ends; and the step."""
    step = _TABLE_STEP / (1 + shape)
    nodes = step * np.arange(int(2 * _TABLE_REACH / step)) - _TABLE_REACH
    value, slope, curvature = series(nodes, np.array(shape), 2)[[0, 1, 3]]
    slope, curvature = slope * step, curvature * step**2
    low = [value[:-1], slope[:-1], curvature[:-1] / 2]
    left = [np.diff(value) - low[1] - low[2], np.diff(slope) - curvature[:-1], np.diff(curvature)]
    high = np.array([[10, -4, 0.5], [-15, 7, -1], [6, -3, 0.5]]) @ left
    return np.vstack([low, high]), step
