"""A model as a quadratic in the coefficients, their Normal priors, and an exact remainder."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from bayesglm.arrays import Array
from bayesglm.data.design.rows import Rows
from bayesglm.errors import FitError, InputError
from bayesglm.inference.conjugate import is_linear
from bayesglm.inference.hyper.conditioning import given
from bayesglm.inference.linear_data import LinearData, reduce_rows
from bayesglm.inference.log_joint import Likelihood, LogJoint, prior_terms
from bayesglm.inference.modal import mode_in_memory
from bayesglm.inference.newton import Curvature
from bayesglm.inference.problem import Problem
from bayesglm.inference.subsample import Subsample
from bayesglm.inference.terms import NormalTerm, Term
from bayesglm.inference.tolerances import MOST_SHRUNK
from bayesglm.priors.joint import JointPrior, PriorPart

# Squaring the data leaves no digits for a residual below this share of the response.
_LEAST_RESIDUAL = 1e-6


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The likelihood and the fixed priors as -[u, 1]' M [u, 1] / 2, with u = theta - origin.

    M is held as square roots, so that with fewer rows than columns it need never be formed.
    The parameters after the first `size` count as hyperparameters.

    Attributes
    ----------
    problem : Problem
    origin : ndarray
        Zero for the coefficients under a sparse prior.
    roots : tuple of ndarray
        Each adds root @ root.T to M. A second is divided by sigma^2, and log sigma is then the
        first hyperparameter.
    constant : float
        Added to the last entry of M.
    start : ndarray
        A whole parameter vector at which the posterior density is positive.
    count : float
        The number of observations in the second root.
    rows : Fold or None
        The likelihood, unless the quadratic is exact.
    """

    problem: Problem
    origin: Array
    roots: tuple[Array, ...]
    constant: float
    start: Array
    count: float = 0.0
    rows: Subsample | None = None

    @classmethod
    def of(cls, problem: Problem, rng: np.random.Generator) -> Quadratic:
        """Exact for a linear Gaussian model, and otherwise an expansion near the posterior."""
        dependent = [part for part in problem.prior.parts if part.depends]
        if not all(part.density.gaussian and part.mixing is None for part in dependent):
            raise InputError(
                "Beside ARD, Horseshoe or SpikeSlab, another prior can have an unknown scale or "
                "loc only if it is Normal and does not cover the intercept. Give it a number."
            )
        linear = is_linear(problem)
        size = problem.layout.places[0].stop if linear else problem.layout.size
        origin = problem.start[:size].copy()
        for part in dependent:
            origin[part.columns] = part.at(problem.start)[0]
        if linear:
            read = _unreduced if problem.rows.n_rows < size else reduce_rows
            return cls._linear(problem, read(problem.rows, origin))
        inner = given(problem, np.arange(size, problem.prior.size), problem.start)
        mode, rows = mode_in_memory(Likelihood(inner), prior_terms(inner.prior), rng)
        start = np.r_[mode.theta, problem.start[size:]]
        found = cls(problem, origin, (), 0.0, start, rows=rows)
        return found.refitted(mode.theta[None], mode.last.curvature.covariance)

    @classmethod
    def _linear(cls, problem: Problem, data: LinearData) -> Quadratic:
        size, sigma = len(data.origin), problem.family.known_sigma
        normal = NormalTerm.of(_plain(problem.prior, size).parts, size)
        fixed = np.vstack([normal.rows.T, normal.rows @ data.origin - normal.targets])
        constant = -2 * (data.constant + normal.constant + problem.prior.log_jacobian)
        noisy = np.ascontiguousarray(np.vstack([data.design.T, -data.response]))
        if sigma is not None:
            constant += 2 * data.count * np.log(sigma)
            root = np.hstack([fixed, noisy / sigma])
            return cls(problem, data.origin, (root,), constant, problem.start)
        _require_noise(data)
        return cls(problem, data.origin, (fixed, noisy), constant, problem.start, data.count)

    @property
    def has_sigma(self) -> bool:
        """Whether an unknown sigma divides part of M."""
        return len(self.roots) == 2

    @cached_property
    def grams(self) -> tuple[Array, ...]:
        """Each root's part of M in full, the first with the constant."""
        found = tuple(root @ root.T for root in self.roots)
        found[0][-1, -1] += self.constant
        return found

    def block(self, index: int, kept: Array) -> Array:
        """The square part of one of `grams` for each row of positions in `kept`."""
        if self.size > MOST_SHRUNK:
            root = self.roots[index]
            return np.array([(some := root[own]) @ some.T for own in kept])
        if kept.shape[1] == self.size:
            return self.grams[index][:-1, :-1]
        return self.grams[index].take(kept[:, :, None] * (self.size + 1) + kept[:, None, :])

    def weights(self, theta: Array) -> Array:
        """What multiplies each of `grams`, with a column for each row of `theta`."""
        found = np.ones((len(self.roots), len(theta)))
        if self.has_sigma:
            found[1] = np.exp(-2 * theta[:, self.size].clip(-150, 150))
        return found

    def precisions(self, theta: Array) -> Array:
        """For each row of `theta`, the diagonal of M less its last entry."""
        return self.weights(theta).T @ self._diagonals

    @cached_property
    def _diagonals(self) -> Array:
        return np.array([np.vecdot(root[:-1], root[:-1]) for root in self.roots])

    @property
    def size(self) -> int:
        """The number of parameters that the quadratic is in."""
        return len(self.origin)

    @cached_property
    def dependent(self) -> tuple[PriorPart, ...]:
        """The Normal priors that depend on hyperparameters."""
        return tuple(part for part in self.problem.prior.parts if part.depends)

    @cached_property
    def plain_terms(self) -> tuple[Term, ...]:
        """The priors that do not."""
        return prior_terms(_plain(self.problem.prior, self.size))

    @cached_property
    def steady(self) -> LogJoint:
        """What the quadratic stands in for, where it is not exact."""
        assert self.rows is not None
        return LogJoint(self.rows.terms + self.plain_terms)

    def expanded(self, about: Array, value: float, gradient: Array, precision: Array) -> Quadratic:
        """The same model, with the quadratic that has these derivatives at `about`."""
        curvature, gap = Curvature.of(precision), self.origin - about
        slope = gradient - curvature.matrix @ gap
        target = solve_triangular(curvature.lower, slope, lower=True, check_finite=False)
        constant = -2 * value - gap @ (gradient + slope) - target @ target
        return replace(self, roots=(np.vstack([curvature.lower, -target]),), constant=constant)

    def refitted(self, points: Array, covariance: Array) -> Quadratic:
        """The quadratic that suits some points; `covariance` smooths over any kinks."""
        values, gradients = self.steady.evaluate(points, 1)
        some = points[:: -(-len(points) // 16)]
        if self.problem.smooth:
            precisions = [self.steady.evaluate(point, 2)[2] for point in some]
        else:
            precisions = [self.steady.average(point, covariance, 5).precision for point in some]
        precisions = [each for each in precisions if np.isfinite(each).all()]
        precision = np.mean(precisions or [self.steady.evaluate(points[0], 2)[2]], axis=0)
        return self.expanded(points.mean(axis=0), values.mean(), gradients.mean(axis=0), precision)

    def remainder(self, theta: Array, order: int = 0) -> tuple[Array, ...]:
        """What the quadratic leaves out at each row of `theta`, and up to `order` its gradient."""
        if self.rows is None:
            return (np.zeros(len(theta)),)
        value, *gradient = self.steady.evaluate(theta[:, : self.size], order)
        padded = self.padded(theta)
        slopes = padded @ self.grams[0]
        value = value + (slopes * padded).sum(axis=1) / 2
        return np.where(value < np.inf, value, -np.inf), *(g + slopes[:, :-1] for g in gradient)

    def padded(self, theta: Array) -> Array:
        """[u, 1] for each row of `theta`."""
        return np.hstack([theta[:, : self.size] - self.origin, np.ones((len(theta), 1))])

    def matrix(self, theta: Array) -> Array:
        """M at one parameter vector."""
        return np.tensordot(self.weights(theta[None])[:, 0], self.grams, 1)

    def log_priors(self, theta: Array) -> Array:
        """Each hyperparameter's log prior density, in its place in the rows of `theta`."""
        found = np.zeros(theta.shape)
        for part in self.problem.prior.parts:
            if part.columns[0] >= self.size:
                standard = (theta[:, part.columns] - part.loc) / part.scale
                jet = part.density.evaluate(standard, 0)
                found[:, part.columns] = jet.value - np.log(part.scale)
        return found

    def normals(self, theta: Array) -> tuple[Array, Array]:
        """The dependent priors' locations and scales; `origin` and 1 for other parameters."""
        loc = np.tile(self.origin, (len(theta), 1))
        scale = np.ones(loc.shape)
        for part in self.dependent:
            scale[:, part.columns] = part.scales(theta)
            if part.shifted_by is not None:
                loc[:, part.columns] = part.at(theta)[0]
        return loc, scale

    @cached_property
    def is_dependent(self) -> Array:
        """Which parameters those priors cover."""
        return np.isin(np.arange(self.size), np.concatenate([p.columns for p in self.dependent]))

    @cached_property
    def local(self) -> Array:
        """The hyperparameters that each belong to one coefficient."""
        return self.problem.prior.local

    @cached_property
    def sparse(self) -> Array:
        """Those coefficients."""
        return np.concatenate([part.columns for part in self.dependent if part.local is not None])

    @cached_property
    def is_sparse(self) -> Array:
        """The same, as a mask."""
        return np.isin(np.arange(self.size), self.sparse)

    @cached_property
    def shared(self) -> Array:
        """The other hyperparameters."""
        return np.setdiff1d(np.arange(self.size, self.problem.prior.size), self.local)


def _plain(prior: JointPrior, size: int) -> JointPrior:
    parts = (part for part in prior.parts if not part.depends and part.columns[0] < size)
    return JointPrior(size, tuple(part for part in parts if part.density.proper))


def _unreduced(rows: Rows, origin: Array) -> LinearData:
    """The weighted rows themselves, which are fewer than a triangular factor's."""
    block = rows.take(slice(0, rows.n_rows))
    observed, design = block.observed, block.matrices[0].to_array()
    counts = np.ones(block.n_rows) if observed.frequency is None else observed.frequency
    residual = observed.y - design @ origin - (0 if observed.offset is None else observed.offset)
    log_size = 0.0 if observed.size is None else counts @ np.log(observed.size)
    roots, count = np.sqrt(observed.weights(block.n_rows)), counts.sum()
    constant = (log_size - count * np.log(2 * np.pi)) / 2
    return LinearData(origin, design * roots[:, None], residual * roots, count, constant, 0.0)


def _require_noise(data: LinearData) -> None:
    size = len(data.origin)
    if len(data.response) <= size or data.count <= size + 1:
        return
    floor = max(_LEAST_RESIDUAL * np.linalg.norm(data.response), data.rounding)
    # The last row of the triangle is no larger than the residual, and equals it at full rank.
    if not data.design[-1].any() and abs(data.response[-1]) > floor:
        return
    design = data.design / np.maximum(np.linalg.norm(data.design, axis=0), 1e-300)
    fitted, _, rank, _ = np.linalg.lstsq(design, data.response, rcond=1e-10)
    if rank < len(data.response) and np.linalg.norm(design @ fitted - data.response) <= floor:
        raise FitError(
            "The predictors reproduce the response to six digits, so nothing measures the noise. "
            "Remove any predictor that is a copy of the response, or state the noise, as in "
            "Gaussian(sigma=1.0)."
        )
