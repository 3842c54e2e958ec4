"""The posterior and evidence of a model given its prior's hyperparameters, by a dense Gaussian."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from bayesglm.arrays import Array
from bayesglm.errors import FitError
from bayesglm.inference import gaussian_routes, tolerances
from bayesglm.inference.corrected import Correction
from bayesglm.inference.ep.fixed_sites import FixedSites
from bayesglm.inference.ep.prior import NormalPrior, origin_of
from bayesglm.inference.ep.rows import Quadratic
from bayesglm.inference.fit import Check, Fit
from bayesglm.inference.gaussian_fit import GaussianFit, first_fit, improve
from bayesglm.inference.hyper.conditioning import given, prior_given, units
from bayesglm.inference.hyper.integration import Fitted, Integral, Slope
from bayesglm.inference.log_joint import Likelihood, LogJoint, prior_terms
from bayesglm.inference.modal import ModalTask, mode_in_memory
from bayesglm.inference.newton import Curvature, Mode, climb
from bayesglm.inference.problem import Problem
from bayesglm.inference.subsample import Subsample
from bayesglm.inference.task import Reported
from bayesglm.inference.terms import Averages, TaylorTerm
from bayesglm.linalg.arrow import ArrowCovariance, ArrowPrecision, Partition

Route: TypeAlias = Callable[[ModalTask], Fit] | None

_RESOLUTION, _MOST_ANCHORS = 5, 4
# The most numbers kept for warm starts: 160 MB.
_MOST_REMEMBERED = 2e7


class NearGaussian:
    """The variational Gaussian (Opper and Archambeau 2009) finds the hyperparameters.

    Priors that depend on them are taken as Normal for that. At the nodes, the true density is
    fitted by `route`, or by default by Laplace's approximation with higher-order terms.
    Many rows are folded about the mode at the hyperparameters of the parameter vector `anchor`.
    """

    def __init__(
        self, problem: Problem, route: Route, rng: np.random.Generator, anchor: Array | None = None
    ) -> None:
        self.problem, self.size = problem, problem.layout.size
        self._route, self._rng = route, rng
        self._anchor = problem.start if anchor is None else anchor
        dependent = tuple(part for part in problem.prior.parts if part.depends)
        self._prior = NormalPrior(dependent, Partition.of(self.size))
        self._origin = origin_of(problem, self.size)
        self._earlier: list[tuple[Array, Quadratic, GaussianFit]] = []

    def slope(self, hyper: Array) -> Slope:
        """The evidence lower bound and its gradient."""
        found = self.at(hyper)
        covariance = ArrowCovariance.dense(found.curvature.covariance)
        gradient, information = self._prior.score(np.r_[found.mean, hyper], covariance)
        moments = found.mean, covariance.variances
        return Slope(found.bound, gradient[self.size :], np.diag(information[self.size :]), moments)

    def fit(self, hyper: Array) -> Fitted:
        """The posterior under the true priors."""
        rough, found = self.at(hyper), self._fit(hyper)
        assert found.evidence is not None
        se = np.hypot(np.nan_to_num(found.evidence.se, nan=1.0), self.rows.error_variance)
        # A node may fail if it carries under a tenth of the weight.
        errors = np.full(self.size, max(10.0 * (not found.check.passed), self._fold_error(hyper)))
        gain = found.evidence.value - rough.bound
        return Fitted(found.posterior, rough.bound, gain, se, errors, found.check.figures)

    def drift(self, hyper: Array) -> float:
        """How far the posterior is from where the rows were folded, in the rows' variances."""
        return self._drift(self.mean(hyper))

    def mean(self, hyper: Array) -> Array:
        """A rough posterior mean."""
        return self.at(hyper).mean

    def promising(self, hyper: Array) -> bool:
        """Whether a corrected Gaussian is accurate at some values of the hyperparameters."""
        problem = self.problem
        normal = all(part.density.gaussian for part in self._prior.parts)
        if not (normal and problem.smooth) or problem.family.heavy_tailed:
            return False
        found = self._corrected(hyper) if self.drift(hyper) <= tolerances.DRIFT_AT_NODES else None
        return found is not None and found.small

    def surrogate(self, hyper: Array) -> FixedSites | None:
        """The log evidence if the likelihood were quadratic, where that repays its cost."""
        found = self.fixed_sites(hyper)
        return (
            found
            if found is not None and found.cost <= tolerances.CHEAP_EVIDENCE * len(hyper)
            else None
        )

    def fixed_sites(self, hyper: Array) -> FixedSites | None:
        """The log evidence if all but the dependent priors stayed as they are at `hyper`."""
        return FixedSites.of(self._prior, self._origin, self._state(hyper)[0], hyper)

    def at(self, hyper: Array) -> GaussianFit:
        """The closest Gaussian."""
        return self._state(hyper)[1]

    @property
    def origin(self) -> Array:
        """The mode at the anchor."""
        return self._first[0].last.origin

    @property
    def rows(self) -> Subsample:
        """The likelihood in memory."""
        return self._first[1]

    def _drift(self, mean: Array) -> float:
        if not self.rows.error_variance:
            return 0.0
        moved = mean - self.origin
        return float(moved @ self._of_rows @ moved) / self.size

    @cached_property
    def _of_rows(self) -> Array:
        """The precision at the origin, less that of the priors which the anchor sets."""
        return self._first[0].last.precision - self._normal(self._anchor[self.size :]).precision

    def _fold_error(self, hyper: Array) -> float:
        """After a long drift, its error in a mean or in the density, as a share of their limits."""
        if self.drift(hyper) <= tolerances.DRIFT_AT_NODES:
            return 0.0
        found, terms = self.at(hyper), (self.rows.terms, (Likelihood(self._inner),))
        folded, whole = (LogJoint(each).evaluate(found.mean, 1) for each in terms)
        shifts = found.curvature.solve(whole[1] - folded[1])
        shifts /= np.sqrt(np.diag(found.curvature.covariance)) * tolerances.MEAN_TARGET
        return max(abs(shifts).max(), abs(whole[0] - folded[0]) / tolerances.MOST_SUBSAMPLE_ERROR)

    def _state(self, hyper: Array) -> tuple[Quadratic, GaussianFit]:
        if self._earlier:
            gaps = np.abs(np.array([each[0] for each in self._earlier]) - hyper).sum(axis=1)
            _, sites, nearest = self._earlier[gaps.argmin()]
            if not gaps.min():
                return sites, nearest
        normal, last = self._normal(hyper), self._first[0].last
        mean, curvature, inside = last.origin, last.curvature, last.origin
        if self._earlier:
            curvature, inside = Curvature.of(sites.precision.core + normal.precision), nearest.mean
            mean = self._origin + curvature.solve(sites.vector + normal.gradient)
        found = _closest(LogJoint((*self._steady, normal)), mean, curvature, inside)
        if not self._drift(found.mean) < tolerances.RUNAWAY_DRIFT:
            raise FitError("The stand-in for the rows has no peak here. Use method='ep'.")
        precision = found.averages.precision - normal.precision
        # A repair would fill in the zeros between levels, so a merely singular matrix is kept.
        if not (repaired := Curvature.of(precision + 1e-6 * normal.precision)).definite:
            precision = repaired.matrix
        vector = found.averages.gradient - normal.evaluate(found.mean, 1)[1]
        vector = vector + precision @ (found.mean - self._origin)
        sites = Quadratic(ArrowPrecision(precision, (), np.empty((0, 0, 1))), vector)
        kept = max(int(_MOST_REMEMBERED / (6 * self.size**2 + 8 * self._cost)), 1)
        self._earlier = [*self._earlier[-kept:], (hyper, sites, found)]
        return sites, found

    def _fit(self, hyper: Array) -> Fit:
        if self._route in (None, gaussian_routes.corrected_laplace):
            found = self._corrected(hyper)
            if found is not None and found.settled:
                return Fit(
                    "", found.posterior, Check(found.small, "", found.figures), found.evidence
                )
        target, smooth = self._target(hyper), self.problem.smooth
        # At a kink, Newton's steps come close but never settle.
        mode = climb(target, self.at(hyper).mean, *(() if smooth else (0.01, 10)))
        modal = ModalTask(target, self._reported, lambda: 0.0, modes=(mode,), smooth=smooth)
        return (self._route or gaussian_routes.corrected_laplace)(modal)

    def _corrected(self, hyper: Array) -> Correction | None:
        found = self.at(hyper)
        return Correction.of(self._target(hyper), found.mean, found.curvature, self._reported)

    def _target(self, hyper: Array) -> LogJoint:
        prior, theta = self.problem.prior, np.r_[self._origin, hyper]
        inner = prior_given(prior, np.arange(self.size, prior.size), theta)
        return LogJoint(self.rows.terms + prior_terms(inner))

    def _normal(self, hyper: Array) -> TaylorTerm:
        found = self._prior.at(np.r_[self._origin, hyper], self._origin)
        count = sum(len(part.scale) for part in self._prior.parts)
        value = found.constant - count * np.log(2 * np.pi) / 2
        return TaylorTerm(self._origin, value, found.vector, found.precision.core)

    @cached_property
    def _inner(self) -> Problem:
        outer = np.arange(self.size, self.problem.prior.size)
        return given(replace(self.problem, start=self._anchor), outer, self._anchor)

    @cached_property
    def _first(self) -> tuple[Mode, Subsample]:
        found = mode_in_memory(Likelihood(self._inner), prior_terms(self._inner.prior), self._rng)
        found[0].require_resolution()
        return found

    @cached_property
    def _steady(self) -> tuple:
        parts = tuple(each for each in self.problem.prior.parts if each.columns[0] < self.size)
        return self.rows.terms + prior_terms(replace(self._inner.prior, parts=parts))

    @cached_property
    def _cost(self) -> float:
        return LogJoint(self._steady).cost

    @cached_property
    def _reported(self) -> Reported:
        return Reported.of(self._inner)


def anchored(
    problem: Problem, route: Route, rng: np.random.Generator
) -> tuple[Integral, NearGaussian]:
    """An integral whose rows, if they are folded, are so about its peak."""
    anchor = peak = None
    last, reach = (
        problem.start[outer := slice(problem.layout.size, None)],
        3 * units(problem, outer),
    )
    for _ in range(_MOST_ANCHORS):
        integral = Integral(problem, dense := NearGaussian(problem, route, rng, anchor), rng, peak)
        if dense.drift(peak := integral.peak[0]) <= tolerances.DRIFT_AT_PEAK:
            break
        # Far from its origin, a fold's own mean and peak may be anywhere.
        peak = peak.clip(last - reach, last + reach)
        anchor, last = np.r_[dense.origin, peak], peak
    return integral, dense


def _closest(target: LogJoint, mean: Array, curvature: Curvature, inside: Array) -> GaussianFit:
    """From a guess or, if that reaches where the density is zero, from `inside`."""
    found = first_fit(target, mean, curvature, _RESOLUTION)
    if not found.finite:
        near = climb(target, inside, 0.05 * len(mean), 30).last
        found = first_fit(target, near.origin, near.curvature, _RESOLUTION)
        if not found.finite:  # against the edge there is no room to average
            plain = Averages(near.log_density - len(mean) / 2, near.gradient, near.precision, ())
            return GaussianFit(near.origin, near.curvature, plain)
    for count, found in enumerate(improve(target, found, _RESOLUTION)):  # noqa: B020
        if found.gain < 1e-3 or count == 20:
            break
    return found
