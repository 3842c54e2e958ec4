"""The posterior and the evidence of the mean's coefficients, given all other parameters."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesglm.arrays import Array
from bayesglm.inference import tolerances
from bayesglm.inference.ep.cells import Cells
from bayesglm.inference.ep.corrections import Correction
from bayesglm.inference.ep.fixed_sites import FixedSites
from bayesglm.inference.ep.levels import level_shapes
from bayesglm.inference.ep.prior import NormalPrior, inner_parts, origin_of
from bayesglm.inference.ep.product import Product
from bayesglm.inference.ep.propagation import FixedPoint, Start, propagate, taylor_sites
from bayesglm.inference.ep.rows import Batch, Quadratic, SortedRows
from bayesglm.inference.ep.shape import Lenders
from bayesglm.inference.ep.thinning import is_sampled
from bayesglm.inference.ep.verdict import shares_of_limits
from bayesglm.inference.hyper.conditioning import units
from bayesglm.inference.hyper.integration import Fitted, Integral, Slope
from bayesglm.inference.linear_data import reduce_rows
from bayesglm.inference.problem import Problem
from bayesglm.linalg.arrow import ArrowPrecision, Partition
from bayesglm.posterior.arrow import ArrowGaussian
from bayesglm.posterior.gaussian import Gaussian

# The most numbers kept for warm starts: 160 MB.
_MOST_REMEMBERED = 2e7
_MOST_BLENDED, _FARTHEST_BLENDED = 5, 0.5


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
            return cls(
                prior, data.origin, sites, float(data.response @ data.response), data.count, sigma
            )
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
        outer = gradient[self.size :], np.diag(information[self.size :])
        return Slope(log_evidence, *outer, (gaussian.mean, gaussian.covariance.variances))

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
        most = tolerances.CHEAP_CHAIN if self.prior.chained else tolerances.CHEAP_EVIDENCE
        if found is None or found.cost > most * len(hyper):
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
        self._rough: list[Start] = []
        self._lenders, self._units = Lenders(), units(rows.problem, slice(self.size, None))

    @classmethod
    def of(cls, problem: Problem) -> Propagated:
        """For a model that `propagates`."""
        return cls(SortedRows.of(problem, merge=True))

    def mean(self, hyper: Array) -> Array:
        """The posterior mean before its corrections."""
        return self.at(hyper).theta[: self.size]

    def slope(self, hyper: Array) -> Slope:
        """The log evidence before its corrections, and its gradient."""
        point, layout = self.at(hyper), self.rows.problem.layout
        gradient, diagonal = self.rows.prior.score(point.theta, point.covariance)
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
        moments = point.gaussian.mean, point.covariance.variances
        return Slope(point.log_evidence, gradient, information, moments, self._crossed)

    def fit(self, hyper: Array) -> Fitted:
        """The corrected posterior, and how far each coefficient is from passing its check."""
        point = self.at(hyper)
        levels = level_shapes(self.rows, point)
        if (found := self._lenders.lend(node := hyper / self._units, point)) is None:
            found = Correction(self.rows, point, self._cells).corrected(levels)
            self._lenders = self._lenders.joined(node, found, point)
        figures = {
            "residual": point.residual,
            **found.figures,
            "level_skewness": levels.skewness.max(),
            "misfit": levels.misfit.max(),
        }
        errors = shares_of_limits(self.rows, point, found, levels.misfit, figures)
        posterior, log_mass = found.shape.posterior(point, levels), found.shape.log_mass
        return Fitted(posterior, point.log_evidence, log_mass, found.se, errors, figures)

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
        held = [each.theta[self.size :] for each in self._earlier]
        gaps = np.reshape(held, (len(held), len(hyper))) - hyper
        order = np.abs(gaps).sum(axis=1).argsort(kind="stable")
        earlier, gaps = [self._earlier[at] for at in order], gaps[order]
        if earlier and not gaps[0].any():
            return earlier[0]
        starts = self._starts(earlier, gaps)
        if len(earlier) > 1 and self.rows.n_rows >= tolerances.FEWEST_ROWS_TO_FREEZE:
            # Where a sweep is dear, the last fit says how quickly this one will close in.
            latest = self._earlier[-1].contraction
            starts = (each._replace(contraction=latest) for each in starts)
        found = propagate(self.rows, np.r_[self.rows.origin, hyper], starts)
        numbers = 5 * self.rows.n_rows + 3 * len(self.rows.partition.core) ** 2
        numbers += 2 * sum(each.size for each in found.gaussian.covariance.lean)
        fewest = np.clip(len(hyper), 2, _MOST_BLENDED - 1)
        self._earlier = [*earlier[: max(int(_MOST_REMEMBERED / numbers), fewest)], found]
        return found

    def frozen(self, hyper: Array, rough: bool = False) -> Frozen:
        """With the sites of some values of the prior's hyperparameters; Laplace's if `rough`."""
        rows, theta = self.rows, np.r_[self.rows.origin, hyper]
        if rough:
            sites, gaussian = taylor_sites(rows, theta, rows.prior.at(theta, rows.origin))
            self._rough, rest = [Start(sites, gaussian.sites, 1.0)], 0.0
        else:
            gaussian = (point := self.at(hyper)).gaussian
            rest = point.log_evidence - gaussian.log_mass
        return Frozen(rows.prior, rows.origin, gaussian.sites, -2 * rest, 0.0, 1.0, self)

    def _starts(self, earlier: list[FixedPoint], gaps: Array) -> Iterator[Start]:
        """The sites on a plane through the nearest earlier ones, then the very nearest."""
        near = earlier[: min(gaps.shape[1] + 1, _MOST_BLENDED)]
        if len(near) > 1 and np.abs(gaps[0]).max() < _FARTHEST_BLENDED:
            steps = gaps[1 : len(near)] - gaps[0]
            # The ridge keeps the plane from reaching far beyond its points.
            ridge = 0.03 * (gaps[0] @ gaps[0]) * np.eye(len(steps))
            weights = np.linalg.solve(steps @ steps.T + ridge, -steps @ gaps[0])
            weights = np.r_[1 - weights.sum(), weights]
            sites = [
                np.tensordot(weights, own, 1) for own in zip(*(e.sites for e in near), strict=True)
            ]
            total = Quadratic.blend([each.gaussian.sites for each in near], weights)
            yield Start(sites, total, max(each.contraction for each in near))
        for each in near[:1]:
            yield Start(each.sites, each.gaussian.sites, each.contraction)
        while self._rough:
            yield self._rough.pop()

    @cached_property
    def _crossed(self) -> bool:
        """Whether the core holds many groups, whose variances the sites match less well."""
        grouped = self.rows.problem.rows.designs[0].columns.pooled("group")
        return bool(grouped[self.rows.partition.core].sum() >= tolerances.FEWEST_CROSSED)

    @cached_property
    def _cells(self) -> Cells | None:
        return None if is_sampled(self.rows) else Cells.of(self.rows)


@dataclass(frozen=True, eq=False)
class Frozen(Exact):
    """Sites that hardly depend on the hyperparameters, held fixed to explore them without the rows.

    The nodes are fitted in full, and what that changes counts as part of their correction.
    """

    propagated: Propagated

    def fit(self, hyper: Array) -> Fitted:
        found, rough = self.propagated.fit(hyper), self._solved(hyper)[2]
        return found._replace(
            log_evidence=rough, correction=found.correction + found.log_evidence - rough
        )

    def surrogate(self, hyper: Array) -> None:
        return None


def with_frozen_sites(
    problem: Problem, conditional: Propagated, rng: np.random.Generator
) -> tuple[Array, Integral | None]:
    """A point near the prior's hyperparameters' peak, and an integral if frozen sites will do."""
    hyper, last = problem.start[conditional.size :], np.inf
    while True:
        integral = Integral(problem, conditional.frozen(hyper, rough=last == np.inf), rng, hyper)
        peak, curvature = integral.peak
        move, hyper = float(np.linalg.norm((peak - hyper) @ curvature.lower)), peak
        # Nodes for narrow hyperparameters are too few to show a wrong curvature.
        narrow = np.diag(curvature.covariance).max() < 1.5 * tolerances.NARROW_LOG_SD**2
        if not move <= tolerances.FROZEN_CONTRACTION * last or (narrow and last < np.inf):
            return peak, None
        if move < 1 and last < np.inf:
            return peak, integral
        last = max(move, 5) if last == np.inf else move
