"""The means of many rows, from a rough summary and what was learned of its error."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesglm.analysis.classes import nearly_normal
from bayesglm.analysis.correction import Rough, RowSpace
from bayesglm.analysis.cubic import ProductForm
from bayesglm.analysis.derived import by_cumulants
from bayesglm.analysis.predictive import Predictive
from bayesglm.analysis.predictive_model import PredictiveModel
from bayesglm.analysis.regression import Regression
from bayesglm.analysis.sigma import by_sigma_points, of_curves
from bayesglm.analysis.softmax import by_telling_parts
from bayesglm.arrays import Array
from bayesglm.data.design.rows import Block
from bayesglm.linalg.matrix import Matrix
from bayesglm.posterior.collapse import common_curves
from bayesglm.posterior.pruned import pruned
from bayesglm.posterior.sketch import sketchers

# About how many values a row's coordinates and figures take.
_WIDTH = 32
# Such means keep their digits, even if a threshold or a group's spread moves them on.
_RARE, _VAST = 1e-6, 1e100


@dataclass(frozen=True, eq=False)
class Quick:
    """Summaries that take a few operations for a row, however rough they are.

    Attributes
    ----------
    source : PredictiveModel
        With a sketch for its posterior, if that has any.
    tails : ndarray
        The probabilities of the limits. Without them, only the mean is given.
    reach : float
        The `Predictive.width` up to which `source` is as good as the posterior.
    skews : ProductForm or None
        The third moments of unordered classes' log odds.
    farthest : float
        The size of a predictor past which a derived mean is only extrapolated.
    """

    source: PredictiveModel
    tails: Array
    reach: float = np.inf
    skews: ProductForm | None = None
    farthest: float = np.inf

    @classmethod
    def of(cls, source: PredictiveModel, tails: Array, survey: Block) -> Quick | None:
        """For rows like those of a survey; None if the source has no such summaries."""
        source = replace(source, mixed_curves=_mixed_curves(source, survey))
        if source.family.has_classes:
            return cls(source, tails)
        found = cls(source, tails)
        if source.sketch is not None:
            found = cls(
                replace(source.sketch, mixed_curves=source.mixed_curves), tails, source.reach
            )
        elif makers := sketchers(source.posterior, source.layout.places[0], survey.matrices[0]):
            found = cls(replace(source, posterior=makers[0].plainest()), tails, -1.0)
        if source.estimand is None:
            return None if source.restricted or found.reach == np.inf else found
        return found

    def for_wide_rows(self) -> Quick:
        """Rougher, but finite where a mean is at an end of its range."""
        family = self.source.family
        link = self.source.scale[0] if family.by_class else family.link
        ends = [_RARE, 1 - _RARE] if np.isfinite(family.support).all() else [_VAST]
        return replace(self, farthest=float(abs(link(np.array(ends))).min()))

    def rough(self, predictive: Predictive) -> Rough:
        """The summary of some rows of `source`."""
        source = self.source
        if source.by_softmax:
            found = by_telling_parts(predictive, self.tails, self.skews)
        elif source.family.has_classes or source.estimand is not None:
            found = by_sigma_points(predictive, self.tails, self.farthest)
        else:
            found = _by_normal_curves(predictive, self.tails)
        return found._replace(figures=found.figures[: 4 if len(self.tails) else 1])

    def needless(self, predictive: Predictive, rough: Rough) -> Array:
        """Which of some rows, with this summary, are quick without a correction."""
        if self.source.family.has_classes:
            return nearly_normal(self.source, rough, self.tails) & (self.source.estimand is None)
        near = np.full(predictive.n_rows, self.reach == np.inf)
        if 0 < self.reach < np.inf:
            near = predictive.width <= self.reach
        if self.source.estimand is None or not near.any():
            return near
        return near & ~np.isnan(by_cumulants(predictive, self.tails)[0])

    def corrected(self, rough: Rough, errors: Array) -> Array:
        """The figures of a `rough` summary without their errors."""
        found = rough.less(errors, *self.source.scale)
        if self.source.family.has_classes:
            found[0] /= found[0].sum(axis=0)
        return found


def _mixed_curves(source: PredictiveModel, survey: Block) -> Callable[[Matrix], Any] | None:
    """Quick curves for the first predictor of a derived mean, if the posterior is a mixture.

    A row's tails then depend on the scales of its terms, in more ways than some rows can show.
    """
    mixture = source.parts.mixtures.get(0)
    needed = source.estimand or source.family.has_classes
    if not needed or mixture is None:
        return None
    return common_curves(
        pruned(mixture, matrix := survey.matrices[0]), source.layout.places[0], matrix
    )


def _by_normal_curves(predictive: Predictive, tails: Array) -> Rough:
    center, curves = predictive.center[0], predictive.marginals
    family, bounded = predictive.family, predictive.source.bounded
    figures = of_curves(
        lambda eta: family.mean([eta]), center, curves.sd, 0 * center, tails, bounded
    )
    return Rough(figures, center, curves.sd, getattr(curves, "series", figures[:0])[:2])


@dataclass(frozen=True, eq=False)
class Corrected:
    """Quick summaries less their `errors`, for rows whose width is within `reach`."""

    quick: Quick
    space: RowSpace
    errors: Regression
    reach: float = np.inf

    def figures(self, predictive: Predictive) -> Array:
        """The mean and, if there are tails, the sd and the limits; NaN for rows past its range."""
        source = self.quick.source
        sketched = predictive.source.posterior is source.posterior and self.quick.reach < np.inf
        curves = source.estimand is None
        rows = Predictive(
            source, predictive.block, predictive.curves if sketched and curves else None
        )
        return rows.in_pieces(_WIDTH, self._of_piece, curves)

    def _of_piece(self, piece: Predictive) -> Array:
        rough = self.quick.rough(piece)
        errors = self.errors.at(self.space.at(rough, piece.block))
        errors[..., ~(rough.width <= self.reach)] = np.nan
        return self.quick.corrected(rough, errors)
