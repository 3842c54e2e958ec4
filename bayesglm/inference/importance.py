"""Importance sampling from an adapted Student-t mixture, with evenly spread points.

The mixture adapts by weighted EM (Cappé and others 2008) and has a defensive component (Hesterberg
1995). Pareto k checks the weights (Vehtari and others 2024).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesglm.arrays import Array
from bayesglm.errors import FitError
from bayesglm.inference.accuracy import (
    Emphasis,
    effective_size,
    monte_carlo_error,
    normalised,
    pareto_k,
)
from bayesglm.inference.fit import Evidence, Fit
from bayesglm.inference.proposal import Proposal
from bayesglm.inference.sampled import Budget, natural, verdict, with_leeway
from bayesglm.inference.task import SamplingTask
from bayesglm.inference.terms import Differentiable
from bayesglm.inference.tolerances import (
    EFFECTIVE_BESIDE_RIDGES,
    FEWEST_EFFECTIVE,
    LEAST_EFFICIENCY,
    MOST_FOR_MIXTURE,
    MOST_PARETO_K,
    WIDE_LOG_SD,
)
from bayesglm.posterior.draws import Draws
from bayesglm.progress import out_of_time, report

# Few groups keep the gain from even points; in many dimensions that is small, and more groups
# give steadier standard errors.
_FEW_GROUPS, _MANY_GROUPS = 8, 32
_FIRST_DRAWS = 4096
_MOST_DRAWS = 2**17
# Enough to show a skewness to about 0.05.
_LEANING_DRAWS = 8192
# In sds: how far out a Normal density matters.
_NORMAL_REACH = 3.5


@dataclass(frozen=True, eq=False)
class Weighted:
    """Points from a proposal, in independent groups, with their log importance ratios."""

    proposal: Proposal
    theta: Array
    log_ratios: Array

    @classmethod
    def draw(
        cls, target: Differentiable, proposal: Proposal, count: int, rng: np.random.Generator
    ) -> Weighted:
        """Draw and weigh `count` points."""
        theta = proposal.draw(count, rng)
        batch = max(int(5e7 / target.cost), 64)
        log_densities = []
        for first in range(0, count, batch):
            report("Importance sampling", first / count)
            log_densities.append(target.evaluate(theta[first : first + batch], 0)[0])
        log_ratios = np.concatenate(log_densities) - proposal.log_density(theta)
        if not np.isfinite(log_ratios.max()):
            raise FitError(
                "The likelihood is zero at almost every point near the mode. Choose a link that "
                "allows any linear predictor, such as 'log' or 'logit'."
            )
        return cls(proposal, theta, log_ratios)

    def joined(self, other: Weighted) -> Weighted:
        """Both sets of points, which come from the same proposal, with their groups merged."""

        def merged(one: Array, two: Array) -> Array:
            halves = [part.reshape(runs, -1, *part.shape[1:]) for part in (one, two)]
            return np.concatenate(halves, axis=1).reshape(-1, *one.shape[1:])

        runs = self.groups if len(self.theta) > _FIRST_DRAWS else 1
        ratios = merged(self.log_ratios, other.log_ratios)
        return Weighted(self.proposal, merged(self.theta, other.theta), ratios)

    @property
    def groups(self) -> int:
        """The number of equal, consecutive runs whose disagreement measures the error."""
        few = _FEW_GROUPS * (1 + (len(self.theta) > _FIRST_DRAWS))
        return few if self.proposal.size <= 12 else _MANY_GROUPS

    @cached_property
    def weights(self) -> Array:
        """Weights that sum to one."""
        return normalised(self.log_ratios)

    @cached_property
    def kept(self) -> Draws:
        """The points with weight; the others may lie where the model cannot be evaluated."""
        kept = self.weights > 1e-12
        return Draws(self.theta[kept], self.weights[kept] / self.weights[kept].sum())

    @property
    def efficiency(self) -> float:
        """The effective share of the points."""
        return effective_size(self.weights) / len(self.weights)

    @cached_property
    def tail_shape(self) -> float:
        """Pareto k; zero for weights so even that their tail cannot matter."""
        return pareto_k(self.log_ratios) if self.weights.max() * len(self.weights) > 3 else 0.0

    def tempered(self, fewest: float) -> Array:
        """The weights, flattened until they have an effective size of `fewest`."""
        weights, power = self.weights, 1.0
        while effective_size(weights) < fewest and power > 1e-6:
            power *= 0.7
            weights = normalised(power * self.log_ratios)
        return weights

    def evidence(self) -> Evidence:
        """The log integral of the target."""
        peak = self.log_ratios.max()
        means = np.exp(self.log_ratios - peak).reshape(self.groups, -1).mean(axis=1)
        se = means.std(ddof=1) / np.sqrt(self.groups) / means.mean()
        uneven = self.tail_shape > MOST_PARETO_K
        doubt = "The log marginal likelihood rests on a few draws." if uneven else ""
        return Evidence(float(peak + np.log(means.mean())), float(se), doubt)


def adapt(target: Differentiable, proposal: Proposal, rng: np.random.Generator) -> Weighted:
    """Improve a proposal on pilot draws; return the last pilot with the proposal to use next."""
    size = proposal.size
    count = 512 if size <= 6 else 1024 if size <= 100 else 2048
    pilot = Weighted.draw(target, proposal, count, rng)
    for _ in range(3):
        proposal = pilot.proposal.refitted(pilot.theta, pilot.tempered(2 * size + 20))
        if pilot.efficiency > 0.3 or (size > MOST_FOR_MIXTURE and pilot.efficiency < 0.03):
            break
        previous, pilot = pilot, Weighted.draw(target, proposal, count, rng)
        if pilot.efficiency < 1.3 * previous.efficiency:
            break
    return Weighted(proposal, pilot.theta, pilot.log_ratios)


def leaning(
    target: Differentiable,
    pilot: Weighted,
    combinations: Array,
    reaches: Array,
    rng: np.random.Generator,
) -> Weighted:
    """A pilot whose proposal is tilted along some combinations, since skewed ones waste points.

    Each whose density `reaches` very many sds out gets a component that is stretched to match.
    """
    for tilted in False, True, True:
        pilot = Weighted.draw(target, pilot.proposal, _LEANING_DRAWS, rng)
        weights = pilot.tempered(_LEANING_DRAWS / 16)
        found = pilot.proposal.refitted(pilot.theta, weights)
        if not tilted:
            along = Draws(pilot.theta @ combinations.T, weights)
            skewness = weights @ ((along.values - along.mean) / np.sqrt(along.variances)) ** 3
            found = Proposal(tuple(b.leaning(combinations, skewness) for b in found.components))
        pilot = replace(pilot, proposal=found)
    main, wider = max(found.components, key=lambda component: component.share), []
    for axis, stretch in zip(combinations @ main.root, reaches / _NORMAL_REACH, strict=True):
        if stretch > 2:
            root = main.root + (stretch - 1) * np.outer(main.root @ axis, axis) / (axis @ axis)
            wider.append(replace(main, root=root))
    return replace(pilot, proposal=found.joined(wider, 0.3)) if wider else pilot


def with_far_tails(target: Differentiable, proposal: Proposal, logged: Array) -> Proposal:
    """Add a component wherever the square of a logged parameter has its mass far out.

    That is so when the likelihood levels off and leaves a lognormal prior's tail.
    """
    main, found = max(proposal.components, key=lambda component: component.share), []
    covariance = main.root @ main.root.T
    for at in logged[np.diag(covariance)[logged] > WIDE_LOG_SD**2]:
        # The others may follow it, or have stopped doing so.
        ways = np.array([covariance[at] / covariance[at, at], np.arange(len(covariance)) == at])
        steps = np.arange(0, 24, 0.5)
        points = main.center + np.vstack(
            [np.outer(steps, way) for way in ways]
            + [np.outer(steps, ways[1]) + np.outer(np.tanh(steps / 2), 2 * (ways[0] - ways[1]))]
        )
        tilted = np.nan_to_num(target.evaluate(points, 0)[0], nan=-np.inf) + 2 * points[:, at]
        far = points[:, at] - main.center[at] > 3 * covariance[at, at] ** 0.5
        if far.any() and tilted[far].max() > tilted.max() - 3:
            center = points[np.argmax(np.where(far, tilted, -np.inf))]
            width = max(2 / covariance[at, at] ** 0.5, 1)
            root = np.linalg.cholesky(covariance + width**2 * covariance[at, at] * np.diag(ways[1]))
            found.append(replace(main, center=center, root=root, tilts=np.empty(0)))
    return proposal.joined(found, 0.25) if found else proposal


def _with_remote_parts(task: SamplingTask, proposal: Proposal) -> Proposal:
    """Add a component at each of the task's `remote` values, for up to half of the points."""
    main, found = max(proposal.components, key=lambda component: component.share), []
    for at, value in task.remote:
        center = np.where(np.arange(proposal.size) == at, value, main.center)
        found.append(replace(main, center=center))
    return proposal.joined(found, min(len(found) / 5, 0.5)) if found else proposal


def _as_mixture(task: SamplingTask, sample: Weighted, rng: np.random.Generator) -> Proposal:
    """A mixture that follows a curved or lopsided posterior better than one component can."""
    fewest, logged = 20 * sample.proposal.size, task.reported.with_moments
    df = 1.0 if len(task.reported.momentless) else 3.0
    proposal = sample.proposal.split(sample.theta, sample.tempered(fewest), 5, rng)
    for stage in range(3):
        if stage:
            sample = Weighted.draw(task.target, proposal.defended(df), _FIRST_DRAWS, rng)
        stress = Emphasis.of(sample.theta, sample.weights, logged).at(sample.theta)
        weights = replace(sample, log_ratios=sample.log_ratios + stress).tempered(fewest)
        for _ in range(4):
            proposal = proposal.refitted(sample.theta, weights)
    return _with_remote_parts(task, proposal.defended(df))


def fit(
    task: SamplingTask,
    pilot: Weighted,
    budget: Budget,
    rng: np.random.Generator,
    hasty: bool = False,
) -> tuple[Fit, Weighted]:
    """Add draws until they are accurate enough; when `hasty`, stop if that will take long."""
    target, size = task.target, pilot.proposal.size
    most = budget.most_draws(target.cost + 20 * size, size, _MOST_DRAWS)
    first = -(-budget.draws // _MANY_GROUPS) * _MANY_GROUPS if budget.draws else _FIRST_DRAWS
    proposal = with_far_tails(target, pilot.proposal, task.reported.with_moments)
    sample = Weighted.draw(target, _with_remote_parts(task, proposal), first, rng)
    may_mix = size <= MOST_FOR_MIXTURE
    while True:
        count = len(sample.weights)
        values = task.reported.values(sample.theta, sample.weights)
        shares, error = monte_carlo_error(values, sample.weights, sample.groups)
        # Standard errors come out too small when the weights have a heavy tail.
        shares *= (1 + 1.5 * np.clip(sample.tail_shape - 0.3, 0, 0.4)) / task.reported.slack
        shares = shares.clip(min=(FEWEST_EFFECTIVE / count / sample.efficiency) ** 0.5)
        share = shares.max()
        steady = sample.tail_shape <= MOST_PARETO_K
        plenty = not task.remote or count * sample.efficiency >= EFFECTIVE_BESIDE_RIDGES
        if (share <= 1 and steady and plenty) or out_of_time():
            break
        # Where the weights are even already, twice as many draws cost less than a mixture.
        if may_mix and (not steady or share > (2.0 if sample.efficiency > 0.75 else 1.4)):
            sample, may_mix = (
                Weighted.draw(target, _as_mixture(task, sample, rng), first, rng),
                False,
            )
            continue
        needed = count * with_leeway(task, shares).max() ** 2
        hopeless = sample.efficiency < LEAST_EFFICIENCY or needed > 2 * most
        if 2 * count > most or (hasty and (hopeless or (not steady and count >= 4 * first))):
            break
        sample = sample.joined(Weighted.draw(target, sample.proposal, count, rng))

    figures = {
        "pareto_k": sample.tail_shape,
        "effective_size": effective_size(sample.weights),
        "monte_carlo_error": error,
    }
    fault = ""
    if not steady:
        fault = f"a few draws carry most of the weight (Pareto k is {sample.tail_shape:.2f})"
    check = verdict(task, draws := sample.kept, figures, fault, shares, rng)
    seed = rng.integers(2**63)
    find = task.evidence(
        lambda: refined_evidence(target, sample, most, np.random.default_rng(seed))
    )
    work = most * target.cost * (sample.evidence().se > 0.01)
    return Fit("importance", natural(task, draws), check, find, work), sample


def refined_evidence(
    target: Differentiable, sample: Weighted, most: int, rng: np.random.Generator
) -> Evidence:
    """The log integral of the target, with more draws if it is not yet precise."""
    while (found := sample.evidence()).se > 0.01 and 2 * len(sample.weights) <= most:
        sample = sample.joined(Weighted.draw(target, sample.proposal, len(sample.weights), rng))
    return found
