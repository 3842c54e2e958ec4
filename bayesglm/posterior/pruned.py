"""A stand-in for a Gaussian whose core holds the many levels of a crossed term.

A row is hardly correlated with any of those levels' skewed directions but its own, so it is spared
the others.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesglm.arrays import Array
from bayesglm.linalg.arrow import SplitRows, TabulatedCovariance, times_rows
from bayesglm.linalg.matrix import Matrix, Mixed
from bayesglm.posterior.arrow import ArrowGaussian
from bayesglm.posterior.hermite import ORDERS
from bayesglm.posterior.mixture import MOST_LINKS, Mixture

# With fewer such levels, all of them cost little more than the search for a row's own.
_FEWEST_THIN = 32


def pruned(whole: Any, survey: Matrix) -> Any:
    """An `ArrowGaussian` or a `Mixture` of them, for rows like a survey's; else the same."""
    if isinstance(whole, Mixture):
        parts = tuple(pruned(each, survey) for each in whole.conditionals)
        return whole if parts == whole.conditionals else replace(whole, conditionals=parts)
    if not (isinstance(whole, ArrowGaussian) and isinstance(survey, Mixed)):
        return whole
    spread = whole.spread
    thin = np.isin(spread.partition.core, survey.sparse_at)
    if thin.sum() < _FEWEST_THIN or not 0 < spread.partition.levels.size * len(thin) <= MOST_LINKS:
        return whole
    spread = TabulatedCovariance(spread.partition, spread.core, spread.lean, spread.own)
    return Pruned(whole.center, spread, whole.expansion, thin=thin)


@dataclass(frozen=True, eq=False, kw_only=True)
class Pruned(ArrowGaussian):
    """A direction that is mostly one of the core's `thin` columns serves only that one's rows."""

    thin: Array

    def _through_core(self, rows: SplitRows, unit: Array) -> Array:
        assert self.expansion is not None
        common, owned = self._directions
        found = common._through_core(rows, unit)
        row, column = rows.indicators
        row, own = row[kept := owned[column] >= 0], owned[column[kept]]
        shared = times_rows(rows.core.take(row), self._loadings, own)
        for values, table in zip(rows.values, self._with_levels, strict=True):
            shared -= values[row] * table[rows.level[row], own]
        shared *= unit[row]
        for total, order, terms in zip(found, ORDERS, self.expansion.core_series, strict=True):
            total += np.bincount(row, terms[own] * shared ** (order + 1), len(unit))
        return found

    @cached_property
    def _directions(self) -> tuple[ArrowGaussian, Array]:
        """With only those that serve all rows, and each column's own one, or -1."""
        assert self.expansion is not None
        directions, series = self.expansion.core_directions, self.expansion.core_series
        shares = directions * self._loadings * self.thin
        column, owned = shares.argmax(axis=1), np.full(len(self.thin), -1)
        mostly = np.flatnonzero(shares.max(axis=1) > 0.5)
        owned[column[mostly[::-1]]] = mostly[::-1]
        rest = np.setdiff1d(np.arange(len(column)), owned)
        common = replace(
            self.expansion, core_directions=directions[rest], core_series=series[:, rest]
        )
        return ArrowGaussian(self.center, self.spread, common), owned

    @cached_property
    def _with_levels(self) -> list[Array]:
        return [(lean @ self._loadings.T).astype(np.float32) for lean in self.spread.lean]
