"""Sample hyperparameters and coefficients together, in coordinates without a funnel."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from bayesglm.arrays import Array
from bayesglm.inference import importance
from bayesglm.inference.ep.fixed_sites import FixedSites
from bayesglm.inference.hyper.conditioning import units
from bayesglm.inference.hyper.dense import NearGaussian
from bayesglm.inference.hyper.integration import Integral
from bayesglm.inference.hyper.standardised import Standardised
from bayesglm.inference.log_joint import Likelihood, LogJoint, prior_terms
from bayesglm.inference.newton import Curvature
from bayesglm.inference.proposal import Proposal
from bayesglm.inference.task import Reported, SamplingTask
from bayesglm.inference.walls import Walls
from bayesglm.priors.kernel import Spectrum


def standardised(
    integral: Integral, dense: NearGaussian, bounded: bool = False
) -> tuple[SamplingTask, Proposal]:
    """The log joint in standardised coordinates, and a rough picture of it.

    If some coefficients are `bounded`, those that are not pooled remain their own coordinates.
    """
    problem, (peak, outer) = integral.problem, integral.peak
    inner = dense.at(peak)
    center, reported = np.r_[inner.mean, peak], Reported.of(problem)
    prior, likelihood = prior_terms(problem.prior), Likelihood(problem)
    dependent = tuple(part for part in problem.prior.parts if part.depends)
    steady = LogJoint(dense.rows.terms + prior)
    following = np.array(() if bounded else reported.unpooled, int)
    target = Standardised.of(steady, dependent, center, inner.curvature.covariance, following)
    # Given the hyperparameters, the map is linear.
    origin = target.coordinates(center[None])
    steps = target.parameters(origin + np.eye(dense.size, len(center))) - center
    # A plateau must have a finite width.
    outer = Curvature.of(outer.matrix + np.diag(0.1 / units(problem, slice(dense.size, None)) ** 2))
    steps = steps[:, : dense.size]
    curvature = block_diag(steps @ inner.curvature.matrix @ steps.T, outer.matrix)
    variance, jumps = dense.rows.error_variance, None
    waves = [part.columns for part in dependent if isinstance(part.scaling, Spectrum)]
    # Waves overlap on the data, so no scaling of each one frees them from the length scale.
    if waves and (sites := dense.fixed_sites(peak)) is not None:
        density = replace(integral.stand_in(peak), surrogate=sites)
        pilot = importance.adapt(density, Proposal.around([(peak, outer)]), integral.rng)
        jumps = _WholeStates(pilot.proposal, sites, target)
    task = SamplingTask(
        target,
        replace(_as_curves(reported, waves), parameters=target.parameters),
        likelihood.left_out if problem.prior.has_evidence else None,
        replace(target, steady=LogJoint((likelihood, *prior))) if variance else None,
        variance,
        funnelled=True,
        jumps=jumps,
        curved_walls=bool(Walls.around(likelihood, inner.mean, inner.curvature)),
    )
    return task, Proposal.around([(origin[0], Curvature.of(curvature))])


@dataclass(frozen=True, eq=False)
class _WholeStates:
    """Hyperparameters from `outer`, then the rest from the sites' Gaussian given them.

    Points and densities are in the coordinates of `target`.
    """

    outer: Proposal
    sites: FixedSites
    target: Standardised

    def draw(self, count: int, rng: np.random.Generator, even: bool = True) -> Array:
        hyper = self.outer.draw(count, rng, even)
        lower, shift = self.sites.whitening(hyper)
        w = rng.standard_normal(shift.shape) - shift
        # NumPy has no triangular solve for a stack of matrices.
        for at in reversed(range(w.shape[1])):
            w[:, at] /= lower[:, at, at]
            w[:, :at] -= lower[:, at, :at] * w[:, at, None]
        return self.target.coordinates(np.hstack([self.sites.origin + w, hyper]))

    def log_density(self, theta: Array) -> Array:
        inner, hyper = np.hsplit(self.target.parameters(theta), [len(self.sites.origin)])
        lower, shift = self.sites.whitening(hyper)
        z = ((inner - self.sites.origin)[:, None] @ lower)[:, 0] + shift
        normal = np.log(np.einsum("mii->mi", lower)) - (z * z + np.log(2 * np.pi)) / 2
        return self.outer.log_density(hyper) + normal.sum(axis=1) + self.target.log_jacobian(theta)


def _as_curves(reported: Reported, waves: list[Array]) -> Reported:
    """Check each `gp()` term's values across its domain in place of its waves.

    A short wave is almost zero except at rare length scales, so no run could pin down its sd.
    """
    combinations = reported.combinations.copy()
    for columns in waves:
        steps = np.arange(1, len(columns) + 1)
        sines = np.sin(np.pi * np.outer(steps, steps) / (len(steps) + 1))
        combinations[np.ix_(columns, columns)] = sines
    return replace(reported, combinations=combinations)
