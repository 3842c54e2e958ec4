"""The posterior and the evidence of the mean's coefficients, given all other parameters."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesglm.arrays import Array
from bayesglm.inference import tolerances
from bayesglm.inference.ep.cells import Cells
from bayesglm.inference.ep.corrections import Correction
from bayesglm.inference.ep.fixed_sites import FixedSites
from bayesglm.inference.ep.prior import NormalPrior, inner_parts, origin_of
from bayesglm.inference.ep.propagation import FixedPoint, Product, propagate
from bayesglm.inference.ep.rows import Batch, Quadratic, SortedRows
from bayesglm.inference.hyper.integration import Fitted, Slope
from bayesglm.inference.linear_data import reduce_rows
from bayesglm.inference.problem import Problem
from bayesglm.linalg.arrow import ArrowPrecision, Partition
from bayesglm.posterior.arrow import ArrowGaussian
from bayesglm.posterior.gaussian import Gaussian

# The most numbers kept for warm starts: 160 MB.
_MOST_REMEMBERED = 2e7


def propagates(problem: Problem) -> bool:
    """Whether the mean has one predictor with Normal priors, and few parameters lie beside it."""
    layout, prior, size = problem.layout, problem.prior, problem.layout.places[0].stop
    outer = [part for part in prior.parts if part.columns.max() >= size]
    return (
        0 not in layout.designs[1:]
        and prior.size - size <= tolerances.MOST_OUTER
        and not len(prior.local)
        and all(part.density.gaussian for part in inner_parts(problem))
        and not any(part.depends or part.columns.min() < size for part in outer)
    )


@dataclass(frozen=True, eq=False)
class Exact:
    """For a linear Gaussian response, whose sites are its rows: one pass finds them for good.

    The attributes are those of `FixedSites`.
    """

    prior: NormalPrior
    origin: Array
    sites: Quadratic
    squares: float
    count: float
    sigma: float | None

    @classmethod
    def of(cls, problem: Problem, by_levels: bool) -> Exact:
        """With the widest term's levels eliminated, or else from dense cross-products."""
        sigma, size = problem.family.known_sigma, problem.layout.places[0].stop
        if not by_levels:
            prior = NormalPrior(inner_parts(problem), Partition.of(size))
            data = reduce_rows(problem.rows, origin_of(problem, size))
            gram = ArrowPrecision(data.design.T @ data.design, (), np.empty((0, 0, 1)))
            sites = Quadratic(gram, data.response @ data.design)
            return cls(prior, data.origin, sites, data.response @ data.response, data.count, sigma)
        rows, found, squares, count = SortedRows.of(problem), [], 0.0, 0.0
        for batch in rows.batches:
            observed, n_rows = batch.others.observed, len(batch.positions)
            assert observed.y is not None
            weights, residuals = observed.weights(n_rows), observed.y - observed.offset
            found.append(np.array([weights, weights * residuals]))
            squares += found[-1][1] @ residuals
            count += n_rows if observed.frequency is None else observed.frequency.sum()
        return cls(rows.prior, rows.origin, rows.quadratic(found), squares, count, sigma)

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return len(self.origin)

    def slope(self, hyper: Array) -> Slope:
        """The log evidence and its gradient."""
        gaussian, theta, log_evidence = self._solved(hyper)
        gradient, information = self.prior.score(theta, gaussian.covariance)
        if self.sigma is None:
            squares = self.squares - 2 * self.sites.vector @ gaussian.mean
            squares += self.sites.precision.square(*self.prior.partition.split(gaussian.mean))
            fitted = self.size - gaussian.prior.trace(gaussian.covariance)
            gradient[self.size] += squares * np.exp(-2 * hyper[0]) + fitted - self.count
            information[self.size] += 2 * max(self.count - fitted, 0)
        return Slope(log_evidence, gradient[self.size :], np.diag(information[self.size :]))

    def mean(self, hyper: Array) -> Array:
        """The posterior mean."""
        return self._solved(hyper)[1][: self.size]

    def fit(self, hyper: Array) -> Fitted:
        """The exact posterior."""
        gaussian, theta, log_evidence = self._solved(hyper)
        center, covariance = theta[: self.size], gaussian.covariance
        posterior = (
            ArrowGaussian(center, covariance)
            if covariance.lean
            else Gaussian(center, covariance.core)
        )
        errors = gaussian.prior.neglected(covariance) / tolerances.NEGLECTED_COUPLING
        return Fitted(posterior, log_evidence, 0.0, 0.0, errors, {})

    def surrogate(self, hyper: Array) -> FixedSites | None:
        """The log evidence for many values at once, where that is cheap."""
        found = FixedSites.of(self.prior, self.origin, self.sites, hyper)
        if found is None or found.cost > tolerances.CHEAP_EVIDENCE * len(hyper):
            return None
        return replace(found, squares=self.squares, count=self.count, sigma=self.sigma)

    def _solved(self, hyper: Array) -> tuple[Product, Array, float]:
        log_sigma = hyper[0] if self.sigma is None else np.log(self.sigma)
        prior, factor = (
            self.prior.at(np.r_[self.origin, hyper], self.origin),
            np.exp(-2 * log_sigma),
        )
        gaussian = Product.of(self.prior.partition, prior, self.sites, factor)
        log_evidence = gaussian.log_mass - self.squares * factor / 2 - self.count * log_sigma
        return gaussian, np.r_[self.origin + gaussian.mean, hyper], float(log_evidence)


class Propagated:
    """By expectation propagation, each time from the sites of the nearest earlier values."""

    def __init__(self, rows: SortedRows) -> None:
        self.rows, self.size = rows, len(rows.origin)
        self._earlier: list[FixedPoint] = []

    @classmethod
    def of(cls, problem: Problem) -> Propagated:
        """For a model that `propagates`."""
        return cls(SortedRows.of(problem))

    def mean(self, hyper: Array) -> Array:
        """The posterior mean before its corrections."""
        return self.at(hyper).theta[: self.size]

    def slope(self, hyper: Array) -> Slope:
        """The log evidence before its corrections, and its gradient."""
        point, layout = self.at(hyper), self.rows.problem.layout
        gradient, diagonal = self.rows.prior.score(point.theta, point.gaussian.covariance)
        gradient, information = gradient[self.size :], np.diag(diagonal[self.size :])

        def scores(batch: Batch, found: Array) -> Array:
            pairs = zip(layout.designs[1:], found, strict=True)
            matrices = batch.others.matrices
            return np.vstack(
                [s if at is None else matrices[at - 1].to_array().T * s for at, s in pairs]
            )

        if count := layout.size - self.size:
            for batch, own in zip(
                self.rows.batches, self.rows.each(scores, point.scores), strict=True
            ):
                frequency = batch.others.observed.frequency
                gradient[:count] += own.sum(axis=1)
                information[:count, :count] += (
                    own if frequency is None else own / frequency
                ) @ own.T
        return Slope(point.log_evidence, gradient, information)

    def fit(self, hyper: Array) -> Fitted:
        """The corrected posterior, and how far each coefficient is from passing its check."""
        point = self.at(hyper)
        found = Correction(self.rows, point, self._cells.directions(self.rows, point))
        covariance, marginal = point.gaussian.covariance, found.marginal
        figures = {
            "residual": point.residual,
            "outside": max(each.outside for each in found.shapes),
            "skewness": 6 * np.abs(marginal.series[0]).max(initial=0),
            "level_skewness": 6 * np.abs(found.posterior.bends.level_series[0]).max(),
            "shift": np.abs(marginal.mean).max(initial=0),
            "widening": np.abs(np.log(marginal.variance)).max(initial=0),
        }
        left, mass = found.left_over
        figures["left_over"] = left.max()
        whole = max(
            point.residual / tolerances.UNSETTLED_SITES, figures["outside"] / tolerances.OUTSIDE
        )
        neglected = point.gaussian.prior.neglected(covariance) / tolerances.NEGLECTED_COUPLING
        errors = np.maximum(left / tolerances.LEFT_OVER, neglected).clip(min=whole)
        return Fitted(
            found.posterior, point.log_evidence, found.log_mass, abs(mass), errors, figures
        )

    def surrogate(self, hyper: Array) -> FixedSites | None:
        """The log evidence if the sites stayed as at `hyper`, where that repays its cost."""
        if len(hyper) - (self.rows.problem.layout.size - self.size) < 3:
            return None
        found = FixedSites.of(
            self.rows.prior, self.rows.origin, self.at(hyper).gaussian.sites, hyper
        )
        cheap = found is not None and found.cost <= tolerances.CHEAP_EVIDENCE * len(hyper)
        return found if cheap else None

    def at(self, hyper: Array) -> FixedPoint:
        """The fixed point at some values of the other parameters."""
        gaps = [np.abs(each.theta[self.size :] - hyper).sum() for each in self._earlier]
        nearest = self._earlier[np.argmin(gaps)] if gaps else None
        if nearest is not None and not min(gaps):
            return nearest
        found = propagate(self.rows, np.r_[self.rows.origin, hyper], nearest)
        numbers = 4 * self.rows.n_rows + 3 * len(self.rows.partition.core) ** 2
        self._earlier = [*self._earlier[-max(int(_MOST_REMEMBERED / numbers), 1) :], found]
        return found

    @cached_property
    def _cells(self) -> Cells:
        return Cells.of(self.rows)
