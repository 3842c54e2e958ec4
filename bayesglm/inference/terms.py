"""The kinds of term that add up to a log joint density."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array, Jet
from bayesglm.data.design.predictors import Predictors
from bayesglm.data.design.rows import add_up
from bayesglm.inference.row_averages import Cubic, average_rows
from bayesglm.priors.joint import PriorPart

# Arrays of this many values stay in the processor's cache through a family's formulas.
_CACHED_VALUES = 20_000
_WIDEST_DENSE_PRODUCT = 400


class Averages(NamedTuple):
    """A term's value and derivatives, averaged over a Gaussian; third ones only if smooth."""

    value: float
    gradient: Array
    precision: Array
    cubics: tuple[Cubic, ...]


class Differentiable(Protocol):
    """A log density, or one summand of it."""

    @property
    def cost(self) -> float:
        """The work of one evaluation, in units of one row of a simple likelihood."""

    def evaluate(self, theta: Array, order: int) -> tuple[Any, ...]:
        """The value, then up to `order` the gradient and minus the Hessian.

        Below order 2, `theta` may hold one parameter vector per row.
        """


class Term(Differentiable, Protocol):
    """One that can also be averaged over a Gaussian."""

    def average(self, mean: Array, covariance: Array, resolution: int) -> Averages:
        """Expectations under a Gaussian, with about `resolution` nodes along each axis."""


@dataclass(frozen=True, eq=False)
class RowTerm:
    """A weighted sum over rows of a function of each row's predictors.

    `summed`, if given, is a quicker form of `jet` whose values need only have the right sum.
    """

    predictors: Predictors
    density: Callable[[list[Array], int], Jet]
    weights: Array | None = None
    smooth: bool = True
    summed: Callable[[list[Array], int], Jet] | None = None

    @property
    def cost(self) -> float:
        work = sum(1 + matrix.entries_per_row / 60 for matrix in self.predictors.matrices)
        return self.predictors.n_rows * work

    def jet(self, eta: list[Array], order: int) -> Jet:
        """Each row's weighted value and derivatives."""
        jet, weights = self.density(eta, order), self.weights
        if weights is None:
            return jet
        hessian = [[weights * entry for entry in row] for row in jet.hessian]
        return Jet(weights * jet.value, [weights * slope for slope in jet.gradient], hessian)

    def evaluate(self, theta: Array, order: int) -> tuple[Any, ...]:
        batch = max(_CACHED_VALUES // self.predictors.n_rows, 4)
        if theta.ndim == 2 and len(theta) > 1.5 * batch:
            parts = [
                self.evaluate(theta[at : at + batch], order) for at in range(0, len(theta), batch)
            ]
            return tuple(np.concatenate(pieces) for pieces in zip(*parts, strict=True))
        jet = (self.summed or self.jet)(self.predictors.at(theta), order)
        found = [jet.value.sum(axis=-1)]
        if order >= 1:
            found.append(self.predictors.pullback(jet.gradient, theta.shape))
        if order >= 2:
            found.append(self.predictors.precision(jet.hessian, len(theta)))
        return tuple(found)

    def average(self, mean: Array, covariance: Array, resolution: int) -> Averages:
        predictors = self.predictors
        spreads = predictors.covariances(covariance)
        value, slopes, hessians, third = average_rows(
            self.jet, predictors.at(mean), spreads, resolution, self.smooth
        )
        return Averages(
            value,
            predictors.pullback(list(slopes), mean.shape),
            predictors.precision(hessians, len(mean)),
            () if third is None else (Cubic(predictors, third, spreads[:, 0, 0]),),
        )


class _Quadratic:
    """A term with a constant Hessian, whose averages need no quadrature."""

    evaluate: Callable[[Array, int], tuple[Any, ...]]

    def average(self, mean: Array, covariance: Array, resolution: int) -> Averages:
        value, gradient, precision = self.evaluate(mean, 2)
        return Averages(value - np.vdot(precision, covariance) / 2, gradient, precision, ())


@dataclass(frozen=True, eq=False)
class NormalTerm(_Quadratic):
    """`constant - |rows @ theta - targets|^2 / 2`."""

    rows: Array
    targets: Array
    constant: float

    @classmethod
    def of(cls, parts: Sequence[PriorPart], size: int) -> NormalTerm:
        """The log density of Normal parts of a prior."""
        scale = np.concatenate([np.empty(0), *(part.scale for part in parts)])
        loc = np.concatenate([np.empty(0), *(part.loc for part in parts)])
        rows, targets, first = np.zeros((len(scale), size)), loc / scale, 0
        constant = -np.log(scale).sum() - len(scale) * np.log(2 * np.pi) / 2
        for part in parts:
            own, first = slice(first, first + len(part.scale)), first + len(part.scale)
            standardised = part.combinations() / part.scale[:, None]
            if part.correlation is not None:
                upper = np.linalg.cholesky(part.joint_precision(np.zeros(size)).toarray()).T
                standardised, targets[own] = upper @ standardised, upper @ targets[own]
                constant += np.log(np.diag(upper)).sum()
            rows[own, part.columns] = standardised
        return cls(rows, targets, constant)

    @property
    def cost(self) -> float:
        return self.rows.size / 60

    def evaluate(self, theta: Array, order: int) -> tuple[Any, ...]:
        gaps = self.targets - theta @ self.rows.T
        value = self.constant - np.einsum("...i,...i->...", gaps, gaps) / 2
        if order == 0:
            return (value,)
        return (
            (value, gaps @ self.rows, self._precision) if order == 2 else (value, gaps @ self.rows)
        )

    @cached_property
    def _precision(self) -> Array:
        count = len(self.rows)
        if count <= _WIDEST_DENSE_PRODUCT or np.count_nonzero(self.rows) > 8 * count:
            return self.rows.T @ self.rows
        thin = sparse.csr_array(self.rows)
        return (thin.T @ thin).toarray()


@dataclass(frozen=True, eq=False)
class TaylorTerm(_Quadratic):
    """A second-order expansion about `origin`."""

    origin: Array
    value: float
    gradient: Array
    precision: Array

    @property
    def cost(self) -> float:
        return self.precision.size / 60

    def evaluate(self, theta: Array, order: int) -> tuple[Any, ...]:
        # Any hyperparameters after its own coordinates are none of its concern.
        size, more = len(self.origin), theta.shape[-1] - len(self.origin)
        step = theta[..., :size] - self.origin
        gradient = self.gradient - step @ self.precision
        value = self.value + (step * (self.gradient + gradient)).sum(axis=-1) / 2
        if more and order:
            gradient = np.concatenate([gradient, np.zeros((*step.shape[:-1], more))], axis=-1)
        precision = np.pad(self.precision, (0, more)) if more and order == 2 else self.precision
        return (value, gradient, precision)[: order + 1]


def add_averages(averages: Sequence[Averages]) -> Averages:
    """The averages of a sum of terms."""
    return Averages(*add_up(averages))
