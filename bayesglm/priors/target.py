"""Coefficients as a prior sees them, and what a prior for coefficients must supply."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array
from bayesglm.data.design.base import Columns, ColumnStatistics
from bayesglm.priors.base import PositivePrior, Prior
from bayesglm.priors.densities import StandardDensity
from bayesglm.priors.joint import PriorPart
from bayesglm.priors.unknown import Unknown


@dataclass(frozen=True, eq=False)
class Coefficients:
    """The coefficients of one design: a vector for each predictor that uses it.

    Attributes
    ----------
    columns : Columns
    statistics : ColumnStatistics
        Of the columns that are fitted.
    names : tuple of str
        The reported names, one vector after another.
    start : int
        The position of the first one in the parameter vector.
    basis : sparse matrix or None
        Where products and powers are centred, the fitted columns are the written ones times this.
    """

    columns: Columns
    statistics: ColumnStatistics
    names: tuple[str, ...]
    start: int = 0
    basis: sparse.csr_array | None = None

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.columns.names)

    @cached_property
    def unit(self) -> Array:
        """Each column's spread; for a constant column its size, and one for a column of zeros."""
        spread, size = self.statistics.spread, np.abs(self.statistics.mean)
        return np.where(spread > 0, spread, np.where(size > 0, size, 1.0))

    @cached_property
    def printing(self) -> sparse.csr_array:
        """The map from one vector of parameters to its printed coefficients."""
        values, rows, columns = np.ones(self.width), *np.diag_indices(self.width)
        if self.basis is not None:
            rows, columns, values = sparse.find(self.basis)
        used = np.flatnonzero(center := self.statistics.center)
        intercepts = np.full(len(used), self.columns.intercept or 0)
        places = np.append(rows, intercepts), np.append(columns, used)
        return sparse.csr_array((np.append(values, -center[used]), places), (self.width,) * 2)

    @cached_property
    def recentred(self) -> Array:
        """Whether each column's parameter is its coefficient with products and powers centred."""
        found = np.zeros(self.width, bool)
        if self.basis is not None:
            entries = self.basis.tocoo()
            found[entries.row[entries.row != entries.col]] = True
        return found & (np.arange(self.width) != self.columns.intercept)

    def in_every_vector(self, columns: Array) -> Array:
        """The positions, counted from `start`, of all coefficients of some columns."""
        return (np.arange(0, len(self.names), self.width)[:, None] + columns).ravel()

    def intercept_row(self, centered: bool) -> Array:
        """Weights that turn a vector of parameters into its intercept.

        That is the printed intercept or, if `centered`, the linear predictor at the column means.
        """
        statistics, intercept = self.statistics, self.columns.intercept
        row = statistics.mean * centered - statistics.center
        if self.basis is not None and not centered:
            row += self.basis[[intercept]].toarray()[0]
        row[intercept] = 1.0
        return row


@dataclass(frozen=True, eq=False)
class Target:
    """The coefficients that one prior covers.

    Attributes
    ----------
    among : Coefficients
    chosen : ndarray of int
        Their positions in `among.names`.
    """

    among: Coefficients
    chosen: Array

    def __len__(self) -> int:
        return len(self.chosen)

    @property
    def names(self) -> list[str]:
        """The reported names."""
        return [self.among.names[at] for at in self.chosen]

    @property
    def positions(self) -> Array:
        """The positions in the parameter vector."""
        return self.chosen + self.among.start

    @cached_property
    def columns(self) -> Array:
        """The design column of each coefficient."""
        return self.chosen % self.among.width

    @cached_property
    def is_intercept(self) -> Array:
        """Whether each coefficient is an intercept."""
        intercept = self.among.columns.intercept
        return self.columns == (-1 if intercept is None else intercept)

    def where(self, keep: Array) -> Target:
        """Some of the coefficients."""
        return Target(self.among, self.chosen[keep])


class Noise(NamedTuple):
    """What a conjugate prior needs of a linear Gaussian model.

    Attributes
    ----------
    log_sigma : int
        The position of log sigma in the parameter vector.
    gram : ndarray or None
        X'WX of the centred design, for the g-prior.
    nobs : float
    """

    log_sigma: int
    gram: Array | None
    nobs: float


class Marginal(NamedTuple):
    """One-dimensional priors of k coefficients: k locations, k scales and a density."""

    loc: Array
    scale: Array
    density: StandardDensity


class CoefficientPrior(Prior, ABC):
    """Base class of priors for regression coefficients."""

    # Whether the marginal likelihood has a meaning under this prior.
    has_evidence: ClassVar[bool] = True

    @abstractmethod
    def part(self, target: Target, noise: Noise | None) -> PriorPart | None:
        """The prior on the coefficients as they are printed; None where it is flat."""

    @property
    def hierarchical(self) -> bool:
        """Whether it has hyperparameters that are not fixed."""
        return False

    def unknowns(self, target: Target, typical: float) -> tuple[Unknown, ...]:
        """Its hyperparameters; `typical` is a plausible effect on the linear predictor."""
        return ()

    def linked(self, part: PriorPart, positions: Sequence[Array]) -> PriorPart:
        """`part`, made to depend on its unknowns, which are at the given positions."""
        return part

    def marginal(self, target: Target) -> Marginal | None:
        """Each coefficient's own prior, where it has a closed form."""
        return None

    @property
    def labels(self) -> tuple[str, ...] | None:
        """The coefficients that the prior's arguments name, if they are labelled."""
        return None

    @property
    def elementwise(self) -> bool:
        """Whether it treats every coefficient alike, however many there are."""
        return True

    @property
    def at_means(self) -> bool:
        """Whether an intercept's prior is on the linear predictor at the column means."""
        return False


class ConjugatePrior(CoefficientPrior):
    """Base class of priors that cover a Gaussian model's coefficients and its sigma together."""

    @property
    @abstractmethod
    def sigma_prior(self) -> PositivePrior | None:
        """The prior on sigma; None where it is flat in log sigma."""

    @property
    def intercept_prior(self) -> CoefficientPrior | None:
        """The prior that it imposes on the intercept, if any."""
        return None
