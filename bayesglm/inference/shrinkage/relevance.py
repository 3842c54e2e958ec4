"""Learn a prior scale for each coefficient, one at a time in closed form.

Given the others, one scale has a single best value, which is often exactly zero (Tipping and
Faul, 2003). A swept matrix holds all that each step needs, and changes by rank one.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.linalg import blas

from bayesglm.arrays import Array
from bayesglm.errors import FitError, InputError
from bayesglm.inference.fit import Learned
from bayesglm.inference.hyper.conditioning import prior_given, units
from bayesglm.inference.hyper.search import peak
from bayesglm.inference.log_joint import LogJoint, prior_terms
from bayesglm.inference.newton import Curvature
from bayesglm.inference.problem import Problem
from bayesglm.inference.shrinkage.conditional import Conditional
from bayesglm.inference.shrinkage.quadratic import Quadratic
from bayesglm.inference.variational import closest_gaussian
from bayesglm.priors.joint import LOG_FACTOR_LIMIT
from bayesglm.progress import report

_MOST_ROUNDS, _MOST_PASSES = 300, 4
_NEGLIGIBLE_NATS, _SETTLED_NATS = 1e-9, 1e-6


def learn_scales(problem: Problem, rng: np.random.Generator) -> Learned:
    """A parameter vector whose scales maximise the evidence, with the rest at their peak."""
    if not np.isin(problem.prior.local, problem.prior.learned).all():
        raise InputError(
            "ARD cannot share a model with Horseshoe or SpikeSlab. Use one of them for all terms."
        )
    model = Quadratic.of(problem, rng)
    theta = model.start.copy()
    theta[model.local] = 0.0
    per_spread = model.normals(theta[None])[1][0, model.sparse]
    theta[model.local] = -LOG_FACTOR_LIMIT
    for round_ in range(_MOST_ROUNDS):
        report("Learning the scales", round_ / _MOST_ROUNDS)
        tableau = _Tableau(model, theta)
        gain = sum(tableau.improve() for _ in range(_MOST_PASSES))
        factors = np.log(tableau.variances[model.sparse]) / 2 - np.log(per_spread)
        theta[model.local] = factors.clip(min=-LOG_FACTOR_LIMIT)
        if model.has_sigma and len(model.shared) == 1:
            gain += _improve_sigma(model, theta, *tableau.moments())
        elif len(model.shared):
            gain += _improve_shared(model, theta)
        _require_noise(model, theta)
        if model.rows is not None:
            model = _averaged(model, theta, 1 / (1 + round_ // 15))
        if settled := round_ > 0 and gain < _SETTLED_NATS:
            break
    kept = int((theta[model.local] > -LOG_FACTOR_LIMIT).sum())
    doubt = "" if settled else f"ARD's scales were still moving after {_MOST_ROUNDS} rounds."
    if model.has_sigma and len(model.local) >= model.count and 2 * kept > model.count:
        doubt = (
            f"ARD keeps {kept} columns for {model.count:g} rows, so it fits the noise: sigma and "
            "the intervals are too small."
        )
    return Learned(theta, doubt and f"{doubt} Use Horseshoe or SpikeSlab.")


class _Tableau:
    """The matrix [[precision, gradient], [gradient, .]], swept on the coefficients in the model.

    For those it holds minus the posterior covariance and the mean; for the others, the precision
    and the gradient that are left once those are integrated out.
    """

    def __init__(self, model: Quadratic, theta: Array) -> None:
        loc, scale = (each[0] for each in model.normals(theta[None]))
        self.variances, self._sparse = scale**2, model.sparse
        matrix = model.matrix(theta).copy()
        matrix[-1] = matrix[:, -1] = -matrix @ model.padded(loc[None])[0]
        self._floor = 1e-12 * np.diag(matrix)
        on = np.flatnonzero(scale > 0)
        own = np.diag(model.is_dependent[on] / self.variances[on])
        inner = matrix[np.ix_(on, on)] + own
        covariance = Curvature.of(inner).covariance if len(on) else inner
        cross = covariance @ matrix[on]
        table = matrix - matrix[on].T @ cross
        table[on], table[:, on] = cross, cross.T
        table[np.ix_(on, on)] = -covariance
        self._table = np.asfortranarray(table)

    def improve(self) -> float:
        """Set each scale that would gain anything, the most promising first; return the gain."""
        pivots, slopes = np.diag(self._table)[self._sparse], self._table[self._sparse, -1]
        # Squared z scores; a coefficient that is out of the model needs more than 1 to come in.
        scores = slopes**2 / np.maximum(np.abs(pivots), 1e-300)
        order = np.argsort(-scores)
        total = 0.0
        for at in self._sparse[order[((scores > 1) | (self.variances[self._sparse] > 0))[order]]]:
            variance, gain = self._best(at)
            if gain > _NEGLIGIBLE_NATS:
                self._set(at, variance)
                total += gain
        return total

    def moments(self) -> tuple[Array, Array, Array]:
        """The coefficients in the model, their means less their priors', and their covariance."""
        on = np.flatnonzero(self.variances > 0)
        return on, self._table[on, -1], -self._table[np.ix_(on, on)]

    def _best(self, at: int) -> tuple[float, float]:
        """One coefficient's best prior variance, and what that adds to the log evidence."""
        old = self.variances.item(at)
        precision, gradient = self._table.item(at, at), self._table.item(at, -1)
        if old > 0 and precision < 0:
            precision, gradient = -1 / precision - 1 / old, -gradient / precision
        if not precision > self._floor[at]:
            return 0.0, float(old > 0)
        ratio = gradient * gradient / precision
        now = ratio * (1 - 1 / (1 + old * precision)) - math.log1p(old * precision)
        if ratio <= 1:
            # A scale that is on its way to zero gains next to nothing by the last step.
            return 0.0, max(-now / 2, 2 * _NEGLIGIBLE_NATS * (old > 0))
        return (ratio - 1) / precision, (ratio - 1 - math.log(ratio) - now) / 2

    def _set(self, at: int, variance: float) -> None:
        table, old = self._table, self.variances[at]
        column, self.variances[at] = table[:, at].copy(), variance
        if old > 0 and variance > 0:
            change = 1 / variance - 1 / old
            blas.dger(change / (1 - change * column[at]), column, column, a=table, overwrite_a=1)
            return
        pivot = column[at] + (1 / variance if variance > 0 else 0.0)
        blas.dger(-1 / pivot, column, column, a=table, overwrite_a=1)
        table[at] = table[:, at] = column / (pivot if variance > 0 else -pivot)
        table[at, at] = -1 / pivot - (1 / old if old > 0 else 0.0)


def _improve_sigma(
    model: Quadratic, theta: Array, on: Array, mean: Array, covariance: Array
) -> float:
    """Take one step in log sigma, from the evidence's exact slope; return the expected gain."""
    noise, inner = model.weights(theta[None])[1, 0], model.grams[1][np.ix_(on, on)]
    squares = mean @ inner @ mean + 2 * mean @ model.grams[1][on, -1] + model.grams[1][-1, -1]
    misfit, free = noise * squares, model.count - noise * np.vdot(inner, covariance)
    near = np.tile(theta, (3, 1))
    near[:, model.size] += [-1e-4, 0, 1e-4]
    low, middle, high = model.log_priors(near)[:, model.size]
    slope = misfit - free + (high - low) / 2e-4
    step = np.clip(slope / (misfit + free + abs(high - 2 * middle + low) / 1e-8), -1, 1)
    theta[model.size] += step
    return float(slope * step / 2)


def _improve_shared(model: Quadratic, theta: Array) -> float:
    """Move sigma and any other shared hyperparameters towards their peak; return the gain."""

    def log_densities(points: Array) -> Array:
        trials = np.tile(theta, (len(points), 1))
        trials[:, model.shared] = points
        return Conditional.at(model, trials).log_density

    before = log_densities(theta[None, model.shared])[0]
    found = peak(log_densities, theta[model.shared], units(model.problem, model.shared), 1e-7)
    theta[model.shared] = found.theta
    return float(found.last.log_density - before)


def _require_noise(model: Quadratic, theta: Array) -> None:
    if model.has_sigma and model.count * np.exp(2 * theta[model.size]) < (
        1e-12 * model.grams[1][-1, -1]
    ):
        raise FitError(
            "ARD keeps enough columns to reproduce the response exactly, so sigma falls to zero. "
            "State the noise, as in Gaussian(sigma=1.0), or use Horseshoe or SpikeSlab."
        )


def _averaged(model: Quadratic, theta: Array, step: float) -> Quadratic:
    """The quadratic averaged over the best Gaussian, whose mean goes into `theta`.

    Its best scales are then those of the variational bound. A `step` below one damps a cycle.
    """
    size, prior = model.size, model.problem.prior
    assert model.rows is not None
    inner = prior_terms(prior_given(prior, np.arange(size, prior.size), theta))
    target = LogJoint(model.rows.terms + inner)
    scale = model.normals(theta[None])[1][0]
    for part in model.dependent:
        scale[part.columns] = np.exp(part.at(theta)[1])
    curvature = Curvature.of(model.grams[0][:-1, :-1] + np.diag(model.is_dependent / scale**2))
    mean = Conditional.at(model, theta[None]).parameters(np.zeros((1, size)))[0, :size]
    if not np.isfinite(target.evaluate(mean, 0)[0]):
        mean = model.problem.start[:size]
    # Quadrature over a kink leaves ripples, which a finer search would chase.
    tolerance = 1e-7 if model.problem.smooth else 1e-4
    best = closest_gaussian(target, mean, curvature, 9, tolerance, 30)
    theta[:size] = best.mean
    value, gradient, precision, _ = model.steady.average(best.mean, best.curvature.covariance, 9)
    slopes = model.grams[0] @ model.padded(best.mean[None])[0]
    gradient = step * gradient - (1 - step) * slopes[:-1]
    precision = step * precision + (1 - step) * model.grams[0][:-1, :-1]
    return model.expanded(best.mean, value, gradient, precision)
