"""The means of rows whose log odds or log rates are very uncertain, as on a level's ridge.

Such a mean is nearly a step, so its moments turn sharply from one row to the next. Its quantiles on
the link's scale do not. So those are learned, and the moments follow by quadrature.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, softmax

from bayesglm.analysis.correction import Rough, RowSpace
from bayesglm.analysis.predictive import Predictive
from bayesglm.analysis.quick import Corrected, Quick
from bayesglm.analysis.regression import Regression
from bayesglm.arrays import Array
from bayesglm.posterior.draws import NEVER_DRAWN

# The Normal scores of the quantiles that are learned, out to where draws end.
_LAST = -ndtri(NEVER_DRAWN)
_KNOTS = np.r_[-_LAST, np.linspace(-3.3, 3.3, 13), _LAST]
# So many nodes follow a step to 2% of its sd.
_GRID = np.linspace(-_LAST, _LAST, 128)
_WEIGHTS = softmax(-(_GRID**2) / 2)
# Nearer than these to an end of its range, a mean has lost its digits.
_TINY, _NEAR_ONE = 1e-300, 1e-13
# A mean climbs through most of its range within so many units of the link's scale.
_TURN = 3.0
# Beside a limit, the weight of the median; the moments rest less on quantiles farther out.
_FOR_MOMENTS = 0.5


class Guess(NamedTuple):
    """Some rows' means, sds and limits as `figures`.

    Attributes
    ----------
    sensitivity : ndarray
        How far an error in what was learned moves each row's figures.
    distance : ndarray
        From each row to the nearest that was learned from.
    """

    figures: Array
    sensitivity: Array
    distance: Array

    @property
    def doubt(self) -> Array:
        """What orders the rows from the surest to the least sure."""
        return self.sensitivity * self.distance


@dataclass(frozen=True, eq=False)
class Quantiles:
    """The quantiles of the means of `quick`'s rows, in sds from those of a Normal curve."""

    quick: Quick

    @cached_property
    def scores(self) -> Array:
        """Their Normal scores, with those of two limits last."""
        return np.r_[_KNOTS, ndtri(self.quick.tails if len(self.quick.tails) else [0.025, 0.975])]

    def of(self, rough: Rough, means: Array) -> Array:
        """From the means at the `scores`. Past an end of their range, a curve runs straight on."""
        source, order = self.quick.source, self.scores.argsort()
        link, normal = source.scale[0], self.linked(rough, np.zeros_like(means))
        ends = np.array([_TINY, 1 - _NEAR_ONE if source.bounded else 1 / _TINY])
        found, (low, high) = link(means.clip(*ends)), link(ends)
        for sign, end in (1, high), (-1, low):
            for rank, at in enumerate(inward := order[::sign]):
                onward = normal[at]
                if rank > 2:
                    last, back = inward[rank - 1], inward[rank - 3]
                    share = (onward - normal[last]) / (normal[last] - normal[back])
                    onward = found[last] + share * (found[last] - found[back])
                past = (sign * found[at] >= sign * end) & (sign * onward > sign * end)
                found[at] = np.where(past, onward, found[at])
        return (found - normal) / rough.spread

    def linked(self, rough: Rough, quantiles: Array) -> Array:
        """On the link's scale."""
        return rough.center + (quantiles.T + self.scores).T * rough.spread

    def sensitivities(self, rough: Rough, linked: Array) -> Array:
        """How much each quantile matters: most if it lies where a wide row's mean turns."""
        # A rate turns at a wall, against which its upper quantiles crowd.
        turn = 0.0 if self.quick.source.bounded else linked[len(_KNOTS) - 3]
        weights = np.r_[_FOR_MOMENTS * np.exp(-(_KNOTS**2) / 4), 1, 1]
        return (weights * (rough.spread / (abs(linked - turn) + _TURN)).T).T

    def guess(self, rough: Rough, quantiles: Array, gaps: Array) -> Guess:
        """For rows at these squared distances from those that were learned from."""
        inverse, linked = self.quick.source.scale[1], self.linked(rough, quantiles)
        values = inverse(np.tensordot(self._spline, linked[:-2], 1))
        values -= (mean := np.tensordot(_WEIGHTS, values, 1))
        sd = np.sqrt(np.tensordot(_WEIGHTS, np.square(values, out=values), 1))
        sd[np.isinf(mean)] = np.inf
        mean = mean / mean.sum(axis=0) if self.quick.source.family.has_classes else mean
        figures = np.array([mean, sd, *np.sort(inverse(linked[-2:]), axis=0)])
        sensitivity = self.sensitivities(rough, linked).reshape(-1, len(gaps)).max(axis=0)
        return Guess(figures[: len(rough.figures)], sensitivity, np.sqrt(gaps.clip(min=0)))

    @cached_property
    def _spline(self) -> Array:
        from scipy.interpolate import CubicSpline

        return CubicSpline(_KNOTS, np.eye(len(_KNOTS)), bc_type="natural")(_GRID)


@dataclass(frozen=True, eq=False)
class WideRows:
    """Learned quantiles, for rows whose doubt is within `reach`.

    They serve the rows of a width over `least`, unless a `narrow` correction does.
    """

    quantiles: Quantiles
    space: RowSpace
    learned: Regression
    reach: float = np.inf
    least: float = 0.0
    narrow: Corrected | None = None

    def guess(self, rough: Rough, points: Array) -> Guess:
        """For rows with this summary and these coordinates."""
        return self.quantiles.guess(rough, *self.learned.with_gaps(points))

    def figures(self, predictive: Predictive) -> Array:
        """The mean and, if there are tails, the sd and the limits; NaN for rows past its range."""
        if self.narrow is None:
            return self._own(predictive)
        found = self.narrow.figures(predictive)
        predictive.fill(found, np.isnan(found.reshape(-1, predictive.n_rows)[0]), self._own)
        return found

    def _own(self, predictive: Predictive) -> Array:
        source = self.quantiles.quick.source
        rows = Predictive(source, predictive.block)
        return rows.in_pieces(len(_GRID), self._of_piece, source.estimand is None)

    def _of_piece(self, piece: Predictive) -> Array:
        rough = self.quantiles.quick.rough(piece)
        guess = self.guess(rough, self.space.at(rough, piece.block))
        serves = (rough.width > self.least) & (guess.doubt <= self.reach)
        return np.where(serves, guess.figures, np.nan)
