"""Integrate over the hyperparameters, with a fit of the rest at each of a few nodes.

This follows Rue, Martino and Chopin (2009). The nodes integrate polynomials as a large importance
sample of the hyperparameters does. Their fits then correct that sample, and check it.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.special import logsumexp

from bayesglm.arrays import Array
from bayesglm.errors import FitError
from bayesglm.inference import importance, tolerances
from bayesglm.inference.accuracy import normalised, reweighting_error
from bayesglm.inference.conjugate import is_linear
from bayesglm.inference.fit import ON_THE_EDGE, Check, Evidence, Fit
from bayesglm.inference.hyper.additive import Curved
from bayesglm.inference.hyper.axes import Axes, lone_scales
from bayesglm.inference.hyper.conditioning import prior_given, units
from bayesglm.inference.hyper.exploration import Explorer, Sheared, Slope, StandIn, Surrogate
from bayesglm.inference.hyper.nodes import few_nodes, rests_on_tail
from bayesglm.inference.hyper.search import scan
from bayesglm.inference.importance import Weighted
from bayesglm.inference.log_joint import Likelihood, LogJoint, prior_terms
from bayesglm.inference.newton import Curvature
from bayesglm.inference.problem import Problem
from bayesglm.inference.proposal import Proposal
from bayesglm.inference.sampled import Budget
from bayesglm.inference.task import Reported, SamplingTask, logged_parameters
from bayesglm.linalg.interpolation import interpolate
from bayesglm.posterior.base import Posterior
from bayesglm.posterior.draws import Draws
from bayesglm.posterior.mixture import Mixture
from bayesglm.priors.tails import heavy_scales
from bayesglm.progress import out_of_time, report

_USUAL_ATTEMPTS, _MOST_ATTEMPTS = 3, 5
# The share of the points that go where an effect of a level fades.
_FOR_PLATEAUS = 0.2
_VERDICTS = {
    "conjugate": "Exact given the hyperparameters, which are integrated numerically.",
    "quadrature": "Each level's effects, then all other parameters, are integrated numerically.",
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
    """A way to fit `size` coefficients given the other parameters."""

    @property
    def size(self) -> int:
        """The number of parameters that it fits."""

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
    """The integral over a problem's hyperparameters; each stage is found when first needed.

    The conditional fits the first parameters, or those at `inner`. The mixture then has these
    first, and serves only for its sample of the others.
    """

    problem: Problem
    conditional: Conditional
    rng: np.random.Generator
    start: Array | None = None
    inner: Array | None = None

    @cached_property
    def peak(self) -> tuple[Array, Curvature]:
        """The hyperparameters' mode, and their curvature about it."""
        peak, rough, curved = self._climbed
        return peak, self.explorer.measure(peak, rough, curved.combinations)

    def fit(self, method: str) -> Fit:
        """The mixture over the nodes, under the name `method`."""
        size, prior = self.conditional.size, self.problem.prior
        if size == prior.size:
            only = self.conditional.fit(np.empty(0))
            evidence = Evidence(only.log_evidence + only.correction, only.se)
            return self._finished(method, only.posterior, only.errors, only.figures, evidence)

        # Nodes that contradict the stand-in show where to explore further.
        proposal, tries = None, list[tuple[float, Fit]]()
        for count in range(1, _MOST_ATTEMPTS + 1):
            found, contradicted, proposal = self._attempt(method, proposal)
            tries.append((found.check.figures["emulator_error"] / tolerances.MEAN_TARGET, found))
            lost = count > 1 and min(tries[-1][0], tries[-2][0]) > tolerances.LOST_EMULATOR
            enough = count >= _USUAL_ATTEMPTS and found.check.passed
            if not contradicted or enough or lost or out_of_time():
                break
        # The last emulator may have invented a mode, which earlier ones had not.
        failed = (each for each in reversed(tries) if not each[1].check.passed)
        return found if found.check.passed else min(failed, key=itemgetter(0))[1]

    def _attempt(self, method: str, proposal: Proposal | None) -> tuple[Fit, bool, Proposal | None]:
        """A fit, whether to try again, and a proposal that would be slow to find again."""
        size, prior = self.conditional.size, self.problem.prior
        (peak, curvature), explorer = self.peak, self.explorer
        patience = tolerances.LINEAR_PATIENCE if is_linear(self.problem) else 1
        stand_in, pilot, error = explorer.explore(
            self.stand_in(peak), curvature, self._reported, self.rng, patience, proposal
        )
        outer = self._sample(stand_in, pilot)
        sample, total = outer.posterior, outer.evidence
        assert isinstance(sample, Draws)
        assert total is not None
        nodes, fits, whole = self._fitted_nodes(sample, stand_in)
        error = error if whole else np.inf

        # The nodes test the stand-in, and then join it.
        values, corrections, se = np.transpose([each[1:4] for each in fits])
        gaps = values + self._prior.evaluate(nodes.values, 0)[0] - stand_in.at(nodes.values)
        tilt, moved = np.zeros(len(sample.weights)), 0.0
        if corrections.any():
            points = stand_in.axes.at(nodes.values), stand_in.axes.at(sample.values)
            tilt = interpolate(*points, corrections)
        if stand_in.emulator is not None:
            change = explorer.emulated(stand_in).at(sample.values) - stand_in.at(sample.values)
            tilt, after = tilt + change, normalised(np.log(sample.weights) + change)
            moved = reweighting_error(self._reported.values(sample.values), sample.weights, after)
        hyper = Draws(sample.values, normalised(np.log(sample.weights) + tilt))
        weights = normalised(np.log(nodes.weights) + gaps + corrections)
        missed, varied = np.sqrt(np.diag(Draws(np.c_[gaps, corrections], weights).covariance))
        missed /= tolerances.MEAN_TARGET * max(len(peak), 2) ** 0.5
        # They may agree with it, and still bend the new emulator where none of them lies.
        missed = max(missed, moved)
        cheap = self.problem.rows.n_rows <= tolerances.MOST_ROWS_FOR_MORE_ROUNDS
        contradicted = error <= tolerances.UNSETTLED_EMULATOR < missed * (1 + cheap / 2)
        # A search that ended on a ripple often settles if it goes on.
        contradicted |= cheap and tolerances.UNSETTLED_EMULATOR < error < tolerances.LOST_EMULATOR
        posterior = self._mixture(Draws(nodes.values, weights), fits, hyper)
        contradicted |= self._misjudged_tail(posterior, gaps)
        error = max(error, missed)
        figures = dict(fits[weights.argmax()].figures)
        figures |= {"emulator_error": error * tolerances.MEAN_TARGET, "evidence_tilt": varied}
        doubt = max(
            error / tolerances.UNSETTLED_EMULATOR,
            varied / tolerances.EVIDENCE_TILT,
            0.0 if outer.check.passed else 2.0,
            self._lumpiness(posterior),
        )
        errors = np.r_[weights @ [each.errors for each in fits], np.full(prior.size - size, doubt)]
        if not doubt <= 1:
            # A coefficient is no surer than the hyperparameters that move it.
            errors[:size] = np.maximum(errors[:size], min(doubt, 1e3) * posterior.reliance())
        value = total.value + logsumexp(tilt, b=sample.weights)
        evidence = Evidence(float(value), float(np.hypot(total.se, weights @ se)))
        found = self._finished(method, posterior, errors, figures, evidence)
        proposal = pilot.proposal if stand_in.axes.matrices else None
        return found, contradicted and stand_in.emulator is not None, proposal

    def _fitted_nodes(self, sample: Draws, stand_in: StandIn) -> tuple[Draws, list[Fitted], bool]:
        """Nodes that stand for a sample, their fits, and whether all of them could be fitted."""
        affordable = self.problem.rows.n_rows <= tolerances.MOST_ROWS_FOR_FINE_NODES
        close = affordable * (tolerances.MOST_FOR_FINE_NODES + is_linear(self.problem))
        logged, earlier, fits = self._reported.logged, None, dict[bytes, Fitted]()
        scalings = (part.scaling for part in self.problem.prior.parts)
        reshaped = any(each is not None and each.reshapes for each in scalings)
        # The first nodes show what the coefficients do in a tail, and are then weighted to suit.
        twice = affordable and not reshaped and rests_on_tail(sample, logged)
        for _ in range(1 + twice):
            options = close, self.explorer.conditionals(), self._fine, self._extras, earlier
            nodes = few_nodes(sample, self._units, logged, *options, reshaped)
            self._fit_each(nodes.values, fits, watched=twice or stand_in.emulator is not None)
            done = np.array([hyper.tobytes() in fits for hyper in nodes.values])
            if not done.all() or out_of_time():
                break
            earlier = nodes.values
        nodes = Draws(nodes.values[done], nodes.weights[done] / nodes.weights[done].sum())
        return nodes, [fits[hyper.tobytes()] for hyper in nodes.values], bool(done.all())

    def _fit_each(self, nodes: Array, fits: dict[bytes, Fitted], watched: bool) -> None:
        """Add to `fits`, as far as time and overflow allow; the first node must have one."""
        for at, hyper in enumerate(nodes):
            report("Integrating the hyperparameters", at / len(nodes))
            if hyper.tobytes() in fits or (at and out_of_time()):
                continue
            with suppress(*(FitError, np.linalg.LinAlgError) * bool(at)):
                if np.isnan((found := self.conditional.fit(hyper)).correction):
                    raise FitError("The evidence overflows near its peak. Use tighter priors.")
                fits[hyper.tobytes()] = found
            if watched:
                self.explorer.at(hyper)

    def _misjudged_tail(self, posterior: Mixture, gaps: Array) -> bool:
        """Whether the stand-in missed a node that is too light to move the hyperparameters.

        A coefficient's sd can still rest on that node; with few rows, a rate's sd often does.
        """
        nodes, n_rows = posterior.nodes, self.problem.rows.n_rows
        missed = abs(gaps - nodes.weights @ gaps).max() > tolerances.MISSED_IN_TAIL
        if not missed or self._fine or n_rows > tolerances.MOST_ROWS_FOR_FINE_NODES:
            return bool(missed and self._fine)
        foreseen = Draws(nodes.values, normalised(np.log(nodes.weights) - gaps))
        ratios = np.sqrt(replace(posterior, nodes=foreseen).variances / posterior.variances)
        return bool((abs(ratios - 1) > tolerances.MOVED_BY_TAIL * tolerances.SD_TARGET).any())

    def _lumpiness(self, posterior: Mixture) -> float:
        """The most that a row's variance lies between the nodes, over what is allowed.

        A few narrow components make poor tails. Nodes are chosen for the coefficients' limits, and
        lie evenly along a single hyperparameter, but nothing else guards those of a row.
        """
        problem = self.problem
        located = any(part.shifted_by is not None for part in problem.prior.parts)
        several = self._fine and posterior.nodes.values.shape[1] > 1
        if self.inner is not None or not (located or several):
            return 0.0
        rows = problem.rows.take(slice(0, tolerances.FEW_ROWS)).matrices[0]
        found: Any = posterior.marginals(rows, problem.layout.places[0])
        within = found.weights @ found.parts.spread**2
        between = ((found.sd**2 - within) / (found.sd**2 + 1e-300)).max()
        return float(between / (tolerances.BETWEEN_LOCATIONS if located else tolerances.BETWEEN))

    @property
    def _fine(self) -> bool:
        return self.problem.rows.n_rows < tolerances.FEW_ROWS and not is_linear(self.problem)

    def _sample(self, stand_in: StandIn, pilot: Weighted) -> Fit:
        # Draws are held to tighter targets where they are cheap, or will be drawn from again.
        cheap = stand_in.cost < tolerances.CHEAP_EVIDENCE and pilot.proposal.size <= 2
        slack = 0.6 if cheap else 1.0 if self.inner is None else 0.8
        axes, size, work = stand_in.axes, pilot.proposal.size, tolerances.HYPER_WORK
        reported = replace(self._reported, slack=slack, parameters=axes.reported)
        task = SamplingTask(Sheared(stand_in), reported, lambda: 0.0)
        if axes.matrices and size > tolerances.MOST_FOR_MIXTURE:
            pilot = importance.leaning(task.target, pilot, np.eye(size), np.zeros(size), self.rng)
            work = tolerances.MCMC_WORK  # since chains over all the levels would come next
        main = max(pilot.proposal.components, key=lambda component: component.share)
        if faded := [own for each in axes.matrices for own in each.plateaus(main)]:
            pilot = replace(pilot, proposal=pilot.proposal.joined(faded, _FOR_PLATEAUS))
        found, sample = importance.fit(task, pilot, Budget(work), self.rng)
        return replace(
            found, posterior=replace(sample.kept, values=axes.unsheared(sample.kept.values))
        )

    @cached_property
    def _reported(self) -> Reported:
        size, logged = self.conditional.size, logged_parameters(self.problem)[self._outer]
        momentless = tuple(at - size for at in heavy_scales(self.problem.prior) if at >= size)
        return Reported(np.eye(len(logged)), logged, momentless=momentless)

    def _mixture(self, nodes: Draws, fits: list[Fitted], hyper: Draws) -> Mixture:
        family, sigma = self.problem.family, None
        if family.linear_gaussian and self.problem.layout.designs[1:] in ((), (None,)):
            if family.known_sigma is not None:
                sigma = np.full(len(fits), family.known_sigma)
            elif self.conditional.size < self.problem.layout.size:
                sigma = np.exp(nodes.values[:, 0])
        conditionals = tuple(each.posterior for each in fits)
        return Mixture(nodes, conditionals, hyper, sigma, interpolated=True, extras=self._extras)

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
            if self.problem.family.has_edge and figures.get("outside", 0) > tolerances.OUTSIDE:
                fault, advice = ON_THE_EDGE
            if method not in _VERDICTS:
                advice = "Use method='auto'."
            check = Check.failed(fault, advice, figures, at_fault)
        if not self.problem.prior.has_evidence:
            return Fit(method, posterior, check, None)
        value, se = evidence.value + Likelihood(self.problem).left_out(), evidence.se
        doubt = f"The log marginal likelihood is uncertain by about {se:.2g}."
        sure = se <= tolerances.evidence(len(errors)) / 2
        return Fit(method, posterior, check, Evidence(value, se, "" if sure else doubt))

    def stand_in(self, hyper: Array) -> StandIn:
        """The hyperparameters' log density near some values, before anything is emulated."""
        lower, curved = np.eye(len(hyper)), Curved(np.empty((0, len(hyper))))
        if "peak" in vars(self):
            lower, curved = self.peak[1].lower, self._climbed[2]
        axes = Axes.of(self.problem, self._outer, hyper, lower, curved)
        return StandIn(self._prior, self.conditional.surrogate(hyper), axes)

    @cached_property
    def _climbed(self) -> tuple[Array, Curvature, Curved]:
        """The mode, a rough curvature, and what gets curves."""
        start = self.problem.start[self._outer] if self.start is None else self.start
        known = self.stand_in(start) if is_linear(self.problem) else None
        if known is not None and known.surrogate is not None and known.surrogate.exact:
            # A cheap evidence allows a wide search, in case it has several modes.
            start = scan(known.at, start, self._units)
        peak, rough = self.explorer.climb(start)
        lone = lone_scales(self.problem, self.conditional.size)
        return peak, rough, Curved.of(self.problem, self._outer, rough.covariance, lone)

    @property
    def _extras(self) -> int:
        return max(self.problem.layout.size - self.conditional.size, 0)

    @property
    def _inner(self) -> Array:
        return np.arange(self.conditional.size) if self.inner is None else self.inner

    @cached_property
    def _outer(self) -> Array:
        return np.delete(np.arange(self.problem.prior.size), self._inner)

    @cached_property
    def _units(self) -> Array:
        return units(self.problem, self._outer)

    @cached_property
    def _prior(self) -> LogJoint:
        problem = self.problem
        return LogJoint(prior_terms(prior_given(problem.prior, self._inner, problem.start)))

    @cached_property
    def explorer(self) -> Explorer:
        """What evaluates the hyperparameters' log density."""
        return Explorer(self.conditional.slope, self._prior, self._units)
