"""Sketches of draws whose rows take their shapes from those of near rows.

Under a link with a limited domain, or along a ridge, a mean is no smooth function of a row, but its
predictor's shape is. So that is learned, out to the tails that decide whether the row has a mean.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import ndtri

from bayesglm.analysis.correction import directions
from bayesglm.analysis.examples import Examples, of_all_sizes
from bayesglm.analysis.regression import Regression
from bayesglm.analysis.skews import Skews
from bayesglm.arrays import Array
from bayesglm.linalg.matrix import Matrix
from bayesglm.posterior.draws import NEVER_DRAWN, OUTSIDE
from bayesglm.posterior.hermite import HermiteCurves
from bayesglm.posterior.sketch import OfDraws, Sketch

# About how many rows each sketch adds to those learned from.
_NEW_ROWS = (96, 192, 384)
# The bulk of a curve counts by its probability, and its ends and limits by these weights.
_BULK, _FOR_ENDS, _FOR_LIMITS = np.linspace(-2.6, 2.6, 14), 0.5, 3.0
# These give a limit to 0.01 of the predictor's sd.
_DRAWS = 2**16


class _DrawnCurves(HermiteCurves):
    """Curves that end where draws do, since nothing was learned of what lies beyond."""

    def at_scores(self, scores: Array) -> Array:
        return super().at_scores(np.clip(scores, *ndtri([NEVER_DRAWN, 1 - NEVER_DRAWN])))


def learned_sketches(
    drawn: OfDraws, skews: Skews, survey: Matrix, alpha: float, rng: np.random.Generator
) -> Iterator[Sketch]:
    """Ever better sketches, for rows like those of a survey."""
    drawn, plainest = replace(drawn, n_draws=_DRAWS), drawn.plainest()
    sd, points = plainest.curves(survey).sd, directions(skews, survey).T
    scores = np.r_[_BULK, ndtri([OUTSIDE, 1 - OUTSIDE, alpha / 2, 1 - alpha / 2])]
    weights = np.r_[np.exp(-(_BULK**2) / 4), np.repeat([_FOR_ENDS, _FOR_LIMITS], 2)]

    def curves(shapes: Regression, matrix: Matrix) -> HermiteCurves:
        normal, series = plainest.curves(matrix), shapes.at(directions(skews, matrix).T)
        # A row unlike all of them has no width, so it is left to the draws.
        spread = np.where(np.isnan(series[0]), np.nan, normal.spread)
        return _DrawnCurves(normal.center, spread, series=series)

    def series(rows: Array) -> Array:
        return drawn.series(survey.take(rows).to_array() / sd[rows, None], scores, weights)

    taken = Examples.among(points, series)
    for count in _NEW_ROWS:
        if not (more := taken.plus(of_all_sizes(sd, count, rng), count // 2, sd)):
            return
        taken, even = more, np.ones_like(more.answers)
        shapes = Regression.of(taken.centres, taken.answers, even, taken.gaps.max(), None)
        yield replace(plainest, curves=partial(curves, shapes))
