"""A posterior's independent parts, and which of them can give a predictor's points row by row."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.predictors import Layout
from bayesglm.posterior.base import Posterior
from bayesglm.posterior.independent import Independent
from bayesglm.posterior.mixture import Mixture
from bayesglm.posterior.row_points import RowPoints

# Among more parameters, whole points are no longer evenly spread, and each level has its own error.
MOST_EVEN = 32
# Of more, so many points take longer to make than some hundred rows do to use them.
_MOST_WHOLE = 200


@dataclass(frozen=True, eq=False)
class Parts:
    """One part or more, each under the number of its first predictor.

    Attributes
    ----------
    posteriors, positions : dict
        Each part, and where its parameters are among all.
    mixtures : dict
        Those that are mixtures over all but that predictor's coefficients.
    """

    posteriors: dict[int, Posterior]
    positions: dict[int, Array]
    mixtures: dict[int, Mixture]

    @classmethod
    def of(cls, whole: Posterior, layout: Layout) -> Parts:
        """Those of a posterior over a layout's parameters and any hyperparameters."""
        posteriors, positions = {0: whole}, {0: np.arange(len(whole.mean))}
        if isinstance(whole, Independent):
            firsts = [place.start for place in layout.places]
            positions = {firsts.index(own[0]): own for own in whole.positions}
            posteriors = dict(zip(positions, whole.parts, strict=True))
        widths = [place.stop - place.start for place in layout.places]
        mixed = ((k, each) for k, each in posteriors.items() if isinstance(each, Mixture))
        mixtures = {k: each for k, each in mixed if len(each.conditionals[0].mean) == widths[k]}
        return cls(posteriors, positions, mixtures)

    @property
    def by_rows(self) -> bool:
        """Whether `row_points` spare many parameters, and leave few to be held whole."""
        spared = sum(len(self.positions[k]) for k in self.mixtures)
        return spared > MOST_EVEN and sum(map(len, self.positions.values())) - spared <= _MOST_WHOLE

    def row_points(
        self, count: int, remembered: Callable[..., Any]
    ) -> tuple[Array, Array, Array, dict[int, RowPoints]]:
        """The last four fields of `Points`; each mixture's own points are `remembered`."""
        values, positions, by_rows, rng = [], [], {}, np.random.default_rng(0)
        for k, part in self.posteriors.items():
            # The parts' points follow one sequence, so they are shuffled to be independent.
            order = rng.permutation(count) if k else np.arange(count)
            if k in self.mixtures:
                points, held = remembered(RowPoints.of, self.mixtures[k], count)
                by_rows[k] = points.take(order)
            else:
                held = part.sample(count, rng)
            values.append(held[order])
            positions.append(self.positions[k][-held.shape[1] :])
        return np.hstack(values), np.full(count, 1 / count), np.concatenate(positions), by_rows
