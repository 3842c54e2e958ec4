"""Integrate over the hyperparameters, with a fit of the rest at each of a few nodes.

This follows Rue, Martino and Chopin (2009). The nodes integrate polynomials as a large importance
sample of the hyperparameters does. Their fits then correct that sample, and check it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations_with_replacement
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import logsumexp, ndtr

from bayesglm.arrays import Array
from bayesglm.inference import importance, tolerances
from bayesglm.inference.accuracy import normalised
from bayesglm.inference.conjugate import is_linear
from bayesglm.inference.fit import Check, Evidence, Fit
from bayesglm.inference.goal import Goal, Reported, logged_parameters
from bayesglm.inference.hyper.conditioning import prior_given, units
from bayesglm.inference.hyper.emulator import Axes
from bayesglm.inference.hyper.exploration import Explorer, Slope, StandIn, Surrogate
from bayesglm.inference.hyper.search import scan
from bayesglm.inference.importance import Weighted
from bayesglm.inference.log_joint import Likelihood, LogJoint, prior_terms
from bayesglm.inference.newton import Curvature
from bayesglm.inference.problem import Problem
from bayesglm.inference.sampled import Budget
from bayesglm.linalg.quadrature import normal_rule
from bayesglm.posterior.base import Posterior
from bayesglm.posterior.draws import Draws
from bayesglm.posterior.mixture import Mixture
from bayesglm.priors.tails import heavy_scales
from bayesglm.progress import out_of_time, report

_VERDICTS = {
    "conjugate": "Exact given the hyperparameters, which are integrated numerically.",
    "ep": "Expectation propagation has settled, and what its corrections leave out is small.",
}
_CLOSE = "Close to Gaussian given the hyperparameters, which are integrated numerically."


class Fitted(NamedTuple):
    """A fit given the hyperparameters.

    Attributes
    ----------
    posterior : Posterior
    log_evidence : float
        As `Conditional.slope` gives it.
    correction, se : float
        What the fit adds to that, and the error that is left.
    errors : ndarray
        Each parameter's estimated error, as a share of what its check allows.
    figures : mapping of str to float
    """

    posterior: Posterior
    log_evidence: float
    correction: float
    se: float
    errors: Array
    figures: Mapping[str, float]


class Conditional(Protocol):
    """A way to fit the first `size` parameters given the others."""

    size: int

    def slope(self, hyper: Array) -> Slope:
        """The log evidence, less the likelihood's constants, and its gradient."""

    def mean(self, hyper: Array) -> Array:
        """A rough posterior mean."""

    def fit(self, hyper: Array) -> Fitted:
        """The posterior."""

    def surrogate(self, hyper: Array) -> Surrogate | None:
        """A cheap stand-in for the log evidence near `hyper`, if there is one."""


@dataclass(frozen=True, eq=False)
class Integral:
    """The integral over a problem's hyperparameters; each stage is found when first needed."""

    problem: Problem
    conditional: Conditional
    rng: np.random.Generator

    @cached_property
    def peak(self) -> tuple[Array, Curvature]:
        """The hyperparameters' mode, and their curvature about it."""
        start = self.problem.start[self._outer]
        known = self.stand_in(start) if is_linear(self.problem) else None
        if known is not None and known.surrogate is not None and known.surrogate.exact:
            # A cheap evidence allows a wide search, in case it has several modes.
            start = scan(lambda points: known.evaluate(points, 0)[0], start, self._units)
        peak, rough = self.explorer.climb(start)
        return peak, self.explorer.measure(peak, rough)

    def fit(self, method: str) -> Fit:
        """The mixture over the nodes, under the name `method`."""
        size, prior = self.conditional.size, self.problem.prior
        if size == prior.size:
            only = self.conditional.fit(np.empty(0))
            evidence = Evidence(only.log_evidence + only.correction, only.se)
            return self._finished(method, only.posterior, only.errors, only.figures, evidence)

        stand_in, pilot, error = self.explorer.explore(
            self.stand_in(self.peak[0]), self.peak[1], self.rng
        )
        outer = self._sample(stand_in, pilot)
        sample, total = outer.posterior, outer.evidence
        assert isinstance(sample, Draws)
        assert total is not None
        nodes, fits = few_nodes(sample, self._units), []
        for hyper in nodes.values:
            report("Integrating the hyperparameters", len(fits) / len(nodes.weights))
            if fits and out_of_time():
                nodes = Draws(
                    nodes.values[: len(fits)], normalised(np.log(nodes.weights[: len(fits)]))
                )
                error = np.inf
                break
            fits.append(self.conditional.fit(hyper))

        found, corrections, se = np.transpose([each[1:4] for each in fits])
        gaps = (
            found + self._prior.evaluate(nodes.values, 0)[0] - stand_in.evaluate(nodes.values, 0)[0]
        )
        tilt, misfit = _polynomial(sample, nodes, gaps + corrections)
        hyper = Draws(sample.values, normalised(np.log(sample.weights) + tilt))
        weights = normalised(np.log(nodes.weights) + gaps + corrections)
        spreads = [
            np.sqrt(np.cov(each, aweights=nodes.weights, bias=True)) for each in (gaps, corrections)
        ]
        figures = dict(fits[weights.argmax()].figures)
        figures |= {
            "emulator_error": max(error / 2, spreads[0], misfit),
            "evidence_tilt": spreads[1],
        }
        doubt = max(
            figures["emulator_error"] / tolerances.EMULATOR_ERROR,
            figures["evidence_tilt"] / tolerances.EVIDENCE_TILT,
            0.0 if outer.check.passed else 2.0,
        )
        errors = np.r_[weights @ [each.errors for each in fits], np.full(prior.size - size, doubt)]
        # A coefficient is no surer than the hyperparameters that move it.
        posterior = self._mixture(Draws(nodes.values, weights), fits, hyper)
        errors[:size] = np.maximum(errors[:size], min(doubt, 1e3) * posterior.reliance())
        value = total.value + logsumexp(gaps + corrections, b=nodes.weights)
        evidence = Evidence(float(value), float(np.hypot(total.se, weights @ se)))
        return self._finished(method, posterior, errors, figures, evidence)

    def _sample(self, stand_in: StandIn, pilot: Weighted) -> Fit:
        size, count = self.conditional.size, pilot.proposal.size
        momentless = tuple(at - size for at in heavy_scales(self.problem.prior) if at >= size)
        # Where draws are cheap, they are held to tighter targets than usual.
        slack = 0.6 if stand_in.cost < tolerances.CHEAP_EVIDENCE and count <= 4 else 1.0
        reported = Reported(
            np.eye(count), logged_parameters(self.problem)[size:], slack, momentless
        )
        return importance.fit(
            Goal(stand_in, reported, lambda: 0.0), pilot, Budget(tolerances.HYPER_WORK), self.rng
        )[0]

    def _mixture(self, nodes: Draws, fits: list[Fitted], hyper: Draws) -> Mixture:
        family, sigma = self.problem.family, None
        if family.linear_gaussian and self.problem.layout.designs[1:] in ((), (None,)):
            if family.known_sigma is not None:
                sigma = np.full(len(fits), family.known_sigma)
            elif self.conditional.size < self.problem.layout.size:
                sigma = np.exp(nodes.values[:, 0])
        return Mixture(
            nodes, tuple(each.posterior for each in fits), hyper, sigma, interpolated=True
        )

    def _finished(
        self,
        method: str,
        posterior: Posterior,
        errors: Array,
        figures: Mapping[str, float],
        evidence: Evidence,
    ) -> Fit:
        figures = {name: float(value) for name, value in figures.items()}
        check = Check(True, _VERDICTS.get(method, _CLOSE), figures)
        if (at_fault := ~(errors <= 1)).any():
            fault = "the posterior is too far from Gaussian"
            if at_fault[self.conditional.size :].all():
                fault = "the hyperparameters could not be integrated accurately"
            advice = "Give them tighter priors, or merge the levels that have few rows."
            if method not in _VERDICTS:
                advice = "Use method='auto'."
            check = Check.failed(fault, advice, figures, at_fault)
        if not self.problem.prior.has_evidence:
            return Fit(method, posterior, check, None)
        value, allowed = (
            evidence.value + Likelihood(self.problem).left_out(),
            tolerances.evidence(len(errors)),
        )
        doubt = f"The log marginal likelihood is uncertain by about {evidence.se:.2g}."
        return Fit(
            method,
            posterior,
            check,
            Evidence(value, evidence.se, doubt * (not evidence.se <= allowed / 2)),
        )

    def stand_in(self, hyper: Array) -> StandIn:
        """The hyperparameters' log density near some values, before anything is emulated."""
        scales = logged_parameters(self.problem)[self._outer]
        scales[: self.problem.layout.size - self.conditional.size] = False
        lower = self.peak[1].lower if "peak" in vars(self) else np.eye(len(hyper))
        return StandIn(self._prior, self.conditional.surrogate(hyper), Axes(hyper, scales, lower))

    @property
    def _outer(self) -> slice:
        return slice(self.conditional.size, None)

    @cached_property
    def _units(self) -> Array:
        return units(self.problem)[self._outer]

    @cached_property
    def _prior(self) -> LogJoint:
        inner = np.arange(self.conditional.size)
        return LogJoint(prior_terms(prior_given(self.problem.prior, inner, self.problem.start)))

    @cached_property
    def explorer(self) -> Explorer:
        """What evaluates the hyperparameters' log density."""
        return Explorer(self.conditional.slope, self._prior, self._units)


def few_nodes(sample: Draws, units: Array) -> Draws:
    """Nodes and weights that integrate polynomials in the Normal scores; heaviest first."""
    count, widths = len(units), np.sqrt(np.diag(sample.covariance)) / units
    # A wide scale makes long tails in what it governs, which only outlying nodes can show.
    degrees = np.array([2, 4, 6, 9])[np.searchsorted([tolerances.NARROW_LOG_SD, 0.2, 0.45], widths)]
    if count == 1:
        scores, weights = normal_rule(degrees[0] // 2 + 1 + (degrees[0] > 6))
        order, marginal = np.argsort(-weights), sample.coordinates()
        return Draws(marginal.quantile(ndtr(scores[order])), weights[order])
    if degrees.max() == 2:
        # The corners of a regular simplex have the sample's mean and covariance.
        corners = np.linalg.qr(np.ones((count + 1, 1)), mode="complete").Q[:, 1:] * np.sqrt(
            count + 1
        )
        values = sample.mean + corners @ np.linalg.cholesky(sample.covariance).T
        return Draws(values, np.full(count + 1, 1 / (count + 1)))

    from scipy.optimize import nnls

    orders = _orders(count, 3 if count == 2 and degrees.min() > 2 else 2)
    highest = degrees.clip(max=7 if count == 2 else 5)
    pure = [
        np.eye(count, dtype=int)[at] * m for at in range(count) for m in range(3, highest[at] + 1)
    ]
    scores = sample.normal_scores(sample.values)
    features = _features(scores, np.unique(np.vstack([orders, *pure]), axis=0))
    # Points far in the tails would be chosen first, and are the hardest to fit at.
    inner = np.flatnonzero(np.abs(scores).max(axis=1) < 3.2)[: max(1024, 12 * features.shape[1])]
    lengths = np.linalg.norm(features[inner], axis=1)
    weights = nnls(
        (features[inner] / lengths[:, None]).T, sample.weights @ features, maxiter=20_000
    )[0]
    weights /= lengths
    order = np.argsort(-weights)[: np.count_nonzero(weights > 1e-9)]
    return Draws(sample.values[inner[order]], weights[order] / weights[order].sum())


def _polynomial(sample: Draws, nodes: Draws, gaps: Array) -> tuple[Array, float]:
    """A polynomial through the gaps at the nodes, at every point, and its root mean square miss."""
    count, root = nodes.values.shape[1], np.sqrt(nodes.weights)
    degree = max(d for d in range(4 if count == 1 else 3) if len(_orders(count, d)) <= len(gaps))
    orders = _orders(count, degree)
    features = _features(sample.normal_scores(nodes.values), orders)
    fitted = np.linalg.lstsq(features * root[:, None], gaps * root, rcond=1e-3)[0]
    misfit = np.linalg.norm((features @ fitted - gaps) * root)
    return _features(sample.normal_scores(sample.values), orders) @ fitted, float(misfit)


def _orders(count: int, degree: int) -> Array:
    """The powers of each variable in every monomial up to a total degree."""
    picks = combinations_with_replacement(range(count + 1), degree)
    return np.array(
        [np.bincount(np.array(pick, int), minlength=count + 1)[:count] for pick in picks]
    )


def _features(scores: Array, orders: Array) -> Array:
    """Products of Chebyshev polynomials of those orders, one column each."""
    single = np.polynomial.chebyshev.chebvander(scores.T / 3.5, orders.max()).swapaxes(1, 2)
    return reduce(np.multiply, (own[order] for own, order in zip(single, orders.T, strict=True))).T
