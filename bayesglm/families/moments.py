"""The few summaries of a response that default priors and starting values rest on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesglm.arrays import Array
from bayesglm.design.rows import Observations
from bayesglm.links import Link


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
    def of(cls, y: Array, weights: Array | None, observed: Observations, link: Link) -> Moments:
        """The summaries of `y`, and of the offset and size that go with it."""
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
