"""The few summaries of a response that default priors and starting values rest on."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from functools import partial

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.rows import Observations, Outcome
from bayesglm.links import Link

# From some rows to their values on the scale of the mean, and the weights of those.
Weighted = Callable[[Observations], tuple[Array, Array | None]]


@dataclass(frozen=True)
class Moments:
    """Summaries of a response on the scale of its mean, with each row counted by its weight.

    Attributes
    ----------
    mean, sd : float
        The sd is the sample sd, and exactly zero for a constant response.
    count : float
        The total weight.
    offset : float
        The one offset that stands for all of the rows'.
    size : float
        The average number of trials, or the average weight that divides the variance.
    """

    mean: float
    sd: float
    count: float
    offset: float
    size: float

    @classmethod
    def of(cls, observed: Observations, link: Link, weighted: Weighted) -> Moments:
        """The summaries of the values that `weighted` gives, and of the offset and size."""
        parts = observed.each_part(partial(_of_part, link, weighted))
        if len(parts) == 1:
            return parts[0][0]
        means, sds, counts, offsets, sizes = np.array([astuple(each) for each, _ in parts]).T
        count, mean = float(counts.sum()), float(np.average(means, weights=counts))
        sd = 0.0
        if sds.any() or np.ptp(means) > 1e-14 * abs(mean):  # a constant's means differ by rounding
            within, between = sds * np.sqrt(counts - (counts > 1)), (means - mean) * np.sqrt(counts)
            sd = math.hypot(*within, *between) / math.sqrt(count - (count > 1))
        size = float(np.average(sizes, weights=[n_rows for _, n_rows in parts]))
        return cls(mean, sd, count, link.typical_offset(offsets, counts), size)

    @classmethod
    def of_values(
        cls, y: Array, weights: Array | None, observed: Observations, link: Link
    ) -> Moments:
        """The same for rows in memory."""
        count = float(len(y) if weights is None else weights.sum())
        mean = float(np.average(y, weights=weights))
        reach = float(np.ptp(y if weights is None else y[weights > 0]))
        sd = 0.0
        if reach > 0:  # in units of the range, squares neither overflow nor vanish
            variance = np.average(((y - mean) / reach) ** 2, weights=weights)
            sd = reach * float(np.sqrt(variance * (count / (count - 1) if count > 1 else 1)))
        offset, size = observed.offset, observed.size
        return cls(
            mean,
            sd,
            count,
            0.0 if offset is None else link.typical_offset(offset, weights),
            1.0 if size is None else float(np.average(size, weights=observed.frequency)),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Recorded(Observations):
    """Observations that may be in partitions, with one column of their response as `y`."""

    source: Observations
    column: int

    @classmethod
    def of(cls, source: Observations, column: int) -> Observations:
        """The same rows, seen through that column."""
        if isinstance(source.y, np.ndarray):
            return replace(source, y=source.y[:, column])
        vectors = source.y, source.size, source.frequency, source.offset
        return cls(*vectors, source=source, column=column)

    def each_part(self, work: Callable[[Observations], Outcome]) -> list[Outcome]:
        return self.source.each_part(partial(_of_column, work, self.column))

    def median(self, of: Callable[[Observations], Array]) -> float:
        return self.source.median(partial(_of_column, of, self.column))


def _of_column(work: Callable[[Observations], Outcome], column: int, part: Observations) -> Outcome:
    return work(Recorded.of(part, column))


def as_given(observed: Observations) -> tuple[Array, Array | None]:
    """The response, counted by its frequencies."""
    assert observed.y is not None
    return observed.y, observed.frequency


def offset_range(observed: Observations) -> Array:
    """The least and greatest offset."""
    if observed.offset is None:
        return np.zeros(2)
    ends = observed.each_part(_offset_ends)
    return np.array([np.min(ends), np.max(ends)])


def _offset_ends(part: Observations) -> tuple[float, float]:
    assert part.offset is not None
    return part.offset.min(), part.offset.max()


def _of_part(link: Link, weighted: Weighted, part: Observations) -> tuple[Moments, float]:
    y, weights = weighted(part)
    n_rows = len(y) if part.frequency is None else part.frequency.sum()
    return Moments.of_values(y, weights, part, link), n_rows
