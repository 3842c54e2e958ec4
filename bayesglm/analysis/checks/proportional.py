"""Whether each predictor moves every cut of an ordinal response alike, as in Brant (1990)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesglm.analysis.checks.replicates import Replicates, Subsample
from bayesglm.arrays import Array

_MOST_COLUMNS = 50


@dataclass(frozen=True, eq=False)
class UnequalSlopes:
    """For each column, a chi-square of its trend in the residuals of each cut, less a common one.

    Attributes
    ----------
    x : ndarray
        The centred columns, one to a row.
    forms : ndarray
        Each column's quadratic form in its trends.
    terms : dict of str to ndarray
        Each term's columns.
    """

    x: Array
    forms: Array
    terms: dict[str, Array]

    @classmethod
    def of(cls, sample: Subsample) -> UnequalSlopes | None:
        """None if there is only one cut, or no plain predictor."""
        model = sample.results.model
        columns = model.reader.columns[0]
        plain = ~columns.pooled() & (model.statistics[0].spread > 0)
        chosen = np.flatnonzero(plain)[:_MOST_COLUMNS]
        if len(model.family.cut_names) < 2 or not len(chosen):
            return None
        picks = 1.0 * (chosen[:, None] == np.arange(len(plain)))
        x = sample.over(lambda predictive: predictive.block.matrices[0].dot(picks))
        x -= x.mean(axis=1, keepdims=True)
        below = sample.fitted.cumsum(axis=0)[:-1].clip(1e-12, 1 - 1e-12)
        link, count = model.family.link, np.arange(len(below))
        crossed = np.einsum("jn,kn,ln->jkl", x * x, below, 1 - below, optimize=True)
        inverse = np.linalg.pinv(np.where(count[:, None] <= count, crossed, crossed.mT))
        common = (x * x) @ link.inverse_deriv(link(below)).T
        pulled = np.einsum("jkl,jl->jk", inverse, common)
        size = np.maximum((pulled * common).sum(axis=1), 1e-300)[:, None, None]
        inside = {
            name: (at.start <= chosen) & (chosen < at.stop) for name, at in columns.terms.items()
        }
        terms = {name: own for name, own in inside.items() if own.any()}
        return cls(x, inverse - pulled[:, None] * pulled[..., None] / size, terms)

    def __call__(self, y: Array, replicates: Replicates) -> Array:
        return self._scores(y, replicates.mean).max(axis=0)

    def worst(self, sample: Subsample) -> str:
        """The term whose slopes differ most in the data."""
        return list(self.terms)[self._scores(sample.y[None], sample.fitted[:, None]).argmax()]

    def _scores(self, y: Array, mean: Array) -> Array:
        """Each term's chi-square as a Normal score (Wilson and Hilferty 1931)."""
        below = mean.cumsum(axis=0)[:-1]
        trends = ((y <= np.arange(len(below))[:, None, None]) - below) @ self.x.T
        squares = np.einsum("kmj,jkl,lmj->jm", trends, self.forms, trends)
        inside = np.array(list(self.terms.values()))
        df = inside.sum(axis=1, keepdims=True) * (len(below) - 1)
        return (np.cbrt(inside @ squares / df) - 1 + 2 / (9 * df)) * np.sqrt(9 * df / 2)
