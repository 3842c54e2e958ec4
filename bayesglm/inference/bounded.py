"""Sample coefficients that have bounds, in coordinates that have none.

Expectation propagation finds a Gaussian site for each bound (Cunningham, Hennig and Lacoste-Julien
2011). With those sites for its bounds, the model is an ordinary one that lies where the bounded
posterior does. Each bounded quantity is then sampled as a Normal score of its truncated cavity.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayesglm.arrays import Array
from bayesglm.errors import FitError, InputError, UndefinedError
from bayesglm.inference.hyper.conditioning import given
from bayesglm.inference.log_joint import Likelihood, LogJoint, prior_terms
from bayesglm.inference.newton import Expansion
from bayesglm.inference.problem import Problem
from bayesglm.inference.proposal import Proposal
from bayesglm.inference.task import SamplingTask
from bayesglm.inference.terms import Differentiable
from bayesglm.inference.tolerances import MOST_SAMPLED
from bayesglm.linalg.quadrature import normal_rule
from bayesglm.priors.bounded import CutDensity
from bayesglm.priors.densities import NormalDensity
from bayesglm.priors.joint import JointPrior, PriorPart

_MOST_ROUNDS, _SWEEPS, _MOST_STEPS = 8, 4, 100
# The sites are good enough once an update moves no mean by more than this many sds.
_SETTLED = 0.5
# No cavity is taken to be more than a thousand times as wide as the posterior.
_LEAST_SHARE = 1e-6


def has_bounds(prior: JointPrior) -> bool:
    """Whether any coefficient is bounded."""
    return any(isinstance(part.density, CutDensity) for part in prior.parts)


def require_route(prior: JointPrior, samples: bool) -> None:
    """Refuse what cannot keep to the bounds."""
    if not samples:
        raise InputError(
            "A Gaussian posterior would cross the bounds of a prior with lower= or upper=. Use "
            "method='auto', 'importance' or 'mcmc', and leave out hessian=."
        )
    if prior.learned or len(prior.local):
        raise InputError(
            "A prior with lower= or upper= cannot go with 'learn', ARD, Horseshoe or SpikeSlab. "
            "Give unknown scales a prior, as in Normal(0, HalfNormal(1))."
        )
    if prior.size > MOST_SAMPLED:
        raise InputError(
            f"A model with bounded coefficients is sampled, which takes up to {MOST_SAMPLED:,} "
            f"parameters; this one has {prior.size:,}. Leave out the bounds, or merge levels."
        )


@dataclass(frozen=True, eq=False)
class Box:
    """A problem without its bounds, which hold `rows @ theta` between `low` and `high`.

    Each of those quantities can stand in for the parameter at its pivot, by a shear.
    """

    free: Problem
    rows: Array
    pivots: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, problem: Problem) -> Box:
        """The free prior is scaled up by what the bounds cut off, so the evidence is the same."""
        prior, parts, rows, ends, log_mass = problem.prior, [], [], [], 0.0
        for part in prior.parts:
            if not isinstance(cut := part.density, CutDensity):
                parts.append(part)
                continue
            parts += [replace(part, density=cut.whole)] if cut.whole.proper else []
            rows.append(np.zeros((len(part.loc), prior.size)))
            rows[-1][:, part.columns] = part.combinations()
            ends += [(cut.lower, cut.upper)] * len(part.loc)
            if cut.whole.proper:
                log_mass += cut.log_mass(part.loc, part.scale).sum()
            elif np.isfinite(width := cut.upper - cut.lower):
                log_mass += len(part.loc) * np.log(width)
        matrix, moving = np.vstack(rows), np.zeros(prior.size, bool)
        for part in prior.parts:
            moving[part.columns] |= part.depends
        if matrix[:, moving].any():
            raise InputError(
                "A bounded intercept cannot go with curves or with unknown prior scales of the "
                "slopes. Bound it at the column means, with centered=True."
            )
        alone = np.count_nonzero(matrix, axis=1) == 1
        taken = matrix[alone].any(axis=0) & ~alone[:, None]
        prior = replace(prior, parts=tuple(parts), log_jacobian=prior.log_jacobian - log_mass)
        pivots = ((matrix == 1) & ~taken).argmax(axis=1)
        return cls(replace(problem, prior=prior), matrix, pivots, *np.transpose(ends))

    def sheared(self, theta: Array) -> Array:
        """Parameter vectors with the bounded quantities at their pivots."""
        found = theta.copy()
        found[..., self.pivots] = theta @ self.rows.T
        return found

    def unsheared(self, values: Array) -> Array:
        """The inverse of `sheared`."""
        found = values.copy()
        found[..., self.pivots] -= values @ self.shear.T
        return found

    @cached_property
    def shear(self) -> Array:
        """`rows` without their pivots."""
        found = self.rows.copy()
        found[np.arange(len(found)), self.pivots] = 0
        return found

    def with_sites(self, center: Array, sd: Array) -> Problem:
        """The free problem, with a Normal site on each quantity whose `sd` is finite."""
        if not (held := np.isfinite(sd)).any():
            return self.free
        columns = np.flatnonzero(self.rows[held].any(axis=0))
        sites = PriorPart(
            columns, self.rows[held][:, columns], center[held], sd[held], NormalDensity()
        )
        prior = replace(self.free.prior, parts=(*self.free.prior.parts, sites))
        return replace(self.free, prior=prior)


def unbounded(
    problem: Problem, picture: Callable[[Problem], tuple[SamplingTask, Proposal]]
) -> tuple[SamplingTask, Proposal]:
    """The log joint in unbounded coordinates, and a rough picture of it.

    `picture` gives those two for a model without bounds.
    """
    box = Box.of(problem)
    center, sd = np.zeros(len(box.low)), np.full(len(box.low), np.inf)
    for rounds in range(_MOST_ROUNDS):
        task, proposal = picture(box.with_sites(center, sd))
        main = proposal.components[0]
        mean, root, cavities, sites = _propagated(box, main.center, main.root, center, sd)
        spread = np.linalg.norm(box.rows @ root, axis=1)
        moved = np.abs(box.rows @ (mean - main.center)) / spread
        if moved.max() < _SETTLED or rounds == _MOST_ROUNDS - 1:
            break
        center, sd = sites
    target = _Scored(task.target, box, cavities[0], cavities[1], center, sd)

    def scaled(steps: Array) -> Array:
        found = box.sheared(steps)
        found[..., box.pivots] /= spread
        return found

    origin = box.sheared(mean)
    origin[box.pivots] = 0
    components = (replace(main, center=mean, root=root), *proposal.components[1:])
    proposal = Proposal(
        tuple(
            replace(b, center=origin + scaled(b.center - mean), root=scaled(b.root.T).T)
            for b in components
        )
    )
    inner = task.reported.parameters or np.asarray
    return SamplingTask(
        target,
        replace(task.reported, parameters=lambda u: inner(target.parameters(u)[0])),
        task.constant,
        task.exact and replace(target, inner=task.exact),
        task.subsample_variance,
        task.funnelled,
        proposal if task.multimodal else None,
        curved_walls=bool(task.walls) or task.curved_walls,
    ), proposal


def _propagated(
    box: Box, mean: Array, root: Array, center: Array, sd: Array
) -> tuple[Array, Array, Array, Array]:
    """A Gaussian's mean and root once its sites are updated; then the cavities, and the sites."""
    nodes, weights = normal_rule(20)
    root, (cavities, sites) = root.copy(), np.array([[center, sd], [center, sd]])
    for at in np.tile(np.arange(len(center)), _SWEEPS):
        now, axis = box.rows[at] @ mean, box.rows[at] @ root
        variance, held = axis @ axis, sites[1, at] ** -2.0
        precision = max(1 / variance - held, _LEAST_SHARE / variance)
        cavities[:, at] = now + held * (now - sites[0, at]) / precision, precision**-0.5
        values = _truncated(nodes, cavities[0, at], cavities[1, at], box.low[at], box.high[at])[0]
        after = weights @ values
        narrowed = weights @ (values - after) ** 2
        added = 1 / narrowed - precision
        sites[:, at] = 0, np.inf
        if added > 1e-3 * precision:
            sites[:, at] = after + precision * (after - cavities[0, at]) / added, added**-0.5
        gain = root @ axis / variance
        mean = mean + gain * (after - now)
        root += np.outer(gain, axis) * (np.sqrt(narrowed / variance) - 1)
    return mean, root, cavities, sites


def _truncated(u: Array, center: Array, sd: Array, low: Array, high: Array) -> tuple[Array, ...]:
    """A truncated Normal's quantile at Normal scores, the log of its slope, and that log's own."""
    a, b = (low - center) / sd, (high - center) / sd

    def log_below(u: Array, a: Array, b: Array) -> Array:
        log = special.log_ndtr
        return np.logaddexp(log(a) + log(-u), log(b) + log(u))

    # Each tail is read from its own side, where it keeps its digits.
    below, above = log_below(u, a, b), log_below(-u, -b, -a)
    z = np.where(below < above, 1, -1) * special.ndtri_exp(np.minimum(below, above))
    near, far = special.log_ndtr(np.where(a > -b, [-a, -b], [b, a]))
    log_slope = near + np.log(-np.expm1(far - near)) + (z - u) * (z + u) / 2
    return (center + sd * z).clip(low, high), log_slope + np.log(sd), z * np.exp(log_slope) - u


@dataclass(frozen=True, eq=False)
class _Scored:
    """`inner` less its sites, with each bounded quantity as a score of its truncated cavity."""

    inner: Differentiable
    box: Box
    center: Array
    sd: Array
    site_center: Array
    site_sd: Array

    @property
    def cost(self) -> float:
        return self.inner.cost + 20 * len(self.sd)

    def parameters(self, u: Array) -> tuple[Array, ...]:
        """The coordinates of `inner`, then the results of `_truncated`."""
        box, values = self.box, u.copy()
        found = _truncated(u[..., box.pivots], self.center, self.sd, box.low, box.high)
        values[..., box.pivots] = found[0]
        return box.unsheared(values), *found

    def evaluate(self, theta: Array, order: int) -> tuple[Any, ...]:
        x, bounded, log_slope, curvature = self.parameters(theta)
        value, *gradient = self.inner.evaluate(x, order)
        z, sd = (bounded - self.site_center) / self.site_sd, self.site_sd
        value = value + (log_slope + z * z / 2).sum(axis=-1)
        value += np.log(np.sqrt(2 * np.pi) * sd[np.isfinite(sd)]).sum()
        if order:
            pivots = self.box.pivots
            slopes = gradient[0] = gradient[0] - gradient[0][..., pivots] @ self.box.shear
            slopes[..., pivots] = (slopes[..., pivots] + z / sd) * np.exp(log_slope) + curvature
        return np.where(value < np.inf, value, -np.inf), *gradient


def bounded_mode(problem: Problem, start: Array, fixed: Array) -> Array | None:
    """The mode with `theta[fixed]` held as in `start`; None unless a coefficient has a bound."""
    if not has_bounds(problem.prior):
        return None
    from scipy.optimize import lsq_linear

    box = Box.of(given(problem, fixed, start))
    if not box.free.smooth:
        raise UndefinedError(
            "No mode is found under both bounds and a Laplace prior or family. Use params or the "
            "medians."
        )
    target = LogJoint((Likelihood(box.free), *prior_terms(box.free.prior)))
    x = np.delete(start, fixed)
    back, ends = box.unsheared(np.eye(len(x))).T, np.full((2, len(x)), [[-np.inf], [np.inf]])
    for _ in range(_MOST_STEPS):
        # Newton's step within the box is a bounded least-squares problem.
        here, log_density = Expansion.of(target, x), target.evaluate(x, 0)[0]
        matrix, wanted = here.curvature.lower.T @ back, here.curvature.root.T @ here.gradient
        units = np.linalg.norm(matrix, axis=0)
        ends[:, box.pivots] = (np.array([box.low, box.high]) - box.rows @ x) * units[box.pivots]
        step = back @ (
            lsq_linear(matrix / units, wanted, ends, "bvls", max_iter=20 * len(x)).x / units
        )
        if step @ here.gradient < 1e-12 * (1 + abs(log_density)):
            values, theta = box.sheared(x + step), start.copy()
            values[box.pivots] = values[box.pivots].clip(box.low, box.high)
            theta[np.delete(np.arange(len(start)), fixed)] = box.unsheared(values)
            return theta
        tries = x + 0.5 ** np.arange(20)[:, None] * step
        x = tries[np.argmax(target.evaluate(tries, 0)[0] >= log_density)]
    raise FitError("The search for the mode did not settle. Use the posterior means or medians.")
