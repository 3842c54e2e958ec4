"""The posterior and the evidence of the mean's coefficients, given all other parameters."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from bayesglm.arrays import Array
from bayesglm.inference import tolerances
from bayesglm.inference.ep.cells import Cells
from bayesglm.inference.ep.corrections import Correction
from bayesglm.inference.ep.fixed_sites import FixedSites
from bayesglm.inference.ep.propagation import FixedPoint, Gaussian, propagate
from bayesglm.inference.ep.rows import Batch, SortedRows
from bayesglm.inference.hyper.integration import Fitted, Slope
from bayesglm.posterior.arrow import ArrowGaussian

# The most numbers kept for warm starts: 160 MB.
_MOST_REMEMBERED = 2e7


class Exact:
    """For a linear Gaussian response, whose sites are its rows: one pass finds them for good."""

    def __init__(self, rows: SortedRows) -> None:
        self.rows, self.size = rows, len(rows.origin)
        sites, self._squares, self._count = [], 0.0, 0.0
        for batch in rows.batches:
            observed, n_rows = batch.others.observed, len(batch.positions)
            weights, residuals = observed.weights(n_rows), observed.y - observed.offset  # type: ignore[operator]
            sites.append(np.array([weights, weights * residuals]))
            self._squares += sites[-1][1] @ residuals
            self._count += n_rows if observed.frequency is None else observed.frequency.sum()
        self._sites = rows.quadratic(sites)

    def slope(self, hyper: Array) -> Slope:
        """The log evidence and its gradient."""
        gaussian, theta, log_evidence = self._solved(hyper)
        gradient, information = self.rows.prior.score(theta, gaussian.covariance)
        if self.rows.problem.family.known_sigma is None:
            mean, sites = gaussian.mean, self._sites
            squares = self._squares - 2 * sites.vector @ mean
            squares += sites.precision.square(*self.rows.partition.split(mean))
            fitted = self.size - gaussian.prior.trace(gaussian.covariance)
            gradient[self.size] += squares * np.exp(-2 * hyper[0]) + fitted - self._count
            information[self.size] += 2 * max(self._count - fitted, 0)
        return Slope(log_evidence, gradient[self.size :], np.diag(information[self.size :]))

    def fit(self, hyper: Array) -> Fitted:
        """The exact posterior."""
        gaussian, theta, log_evidence = self._solved(hyper)
        posterior = ArrowGaussian(theta[: self.size], gaussian.covariance)
        errors = gaussian.prior.neglected(gaussian.covariance) / tolerances.NEGLECTED_COUPLING
        return Fitted(posterior, log_evidence, 0.0, 0.0, errors, {})

    def surrogate(self, hyper: Array) -> FixedSites | None:
        """The log evidence for many values at once, where that is cheap."""
        found = FixedSites.of(self.rows, self._sites, hyper)
        if found is None or found.cost > tolerances.CHEAP_EVIDENCE * len(hyper):
            return None
        return replace(found, squares=self._squares, count=self._count)

    def _solved(self, hyper: Array) -> tuple[Gaussian, Array, float]:
        rows, known = self.rows, self.rows.problem.family.known_sigma
        log_sigma = hyper[0] if known is None else np.log(known)
        prior, factor = rows.prior.at(np.r_[rows.origin, hyper], rows.origin), np.exp(-2 * log_sigma)
        gaussian = Gaussian.of(rows, prior, self._sites, factor)
        log_evidence = gaussian.log_mass - self._squares * factor / 2 - self._count * log_sigma
        return gaussian, np.r_[rows.origin + gaussian.mean, hyper], float(log_evidence)


class Propagated:
    """By expectation propagation, each time from the sites of the nearest earlier values."""

    def __init__(self, rows: SortedRows) -> None:
        self.rows, self.size = rows, len(rows.origin)
        self._earlier: list[FixedPoint] = []
        self._fitted = 0

    def slope(self, hyper: Array) -> Slope:
        """The log evidence before its corrections, and its gradient."""
        point, layout = self.at(hyper), self.rows.problem.layout
        gradient, diagonal = self.rows.prior.score(point.theta, point.gaussian.covariance)
        gradient, information = gradient[self.size :], np.diag(diagonal[self.size :])

        def scores(batch: Batch, found: Array) -> Array:
            pairs = zip(layout.designs[1:], found, strict=True)
            matrices = batch.others.matrices
            return np.vstack([s if at is None else matrices[at - 1].to_array().T * s for at, s in pairs])

        if count := layout.size - self.size:
            for batch, own in zip(self.rows.batches, self.rows.each(scores, point.scores), strict=True):
                frequency = batch.others.observed.frequency
                gradient[:count] += own.sum(axis=1)
                information[:count, :count] += (own if frequency is None else own / frequency) @ own.T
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
            "log_mass": found.log_mass,
        }
        left, mass = found.left_over
        figures |= {"left_over": left.max(), "left_mass": mass}
        errors = np.zeros(self.size)
        return Fitted(found.posterior, point.log_evidence, found.log_mass, 0.0, errors, figures)

    def surrogate(self, hyper: Array) -> FixedSites | None:
        """The log evidence if the sites stayed as they are at `hyper`, where that repays its cost."""
        if len(hyper) - (self.rows.problem.layout.size - self.size) < 3:
            return None
        found = FixedSites.of(self.rows, self.at(hyper).gaussian.sites, hyper)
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
