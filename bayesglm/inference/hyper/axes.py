"""The coordinates in which the hyperparameters' density is emulated, and those that are sampled."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logsumexp

from bayesglm.arrays import Array
from bayesglm.inference.conjugate import is_linear
from bayesglm.inference.hyper.additive import Curved
from bayesglm.inference.hyper.covariances import Covariance
from bayesglm.inference.hyper.plateaus import Plateaus
from bayesglm.inference.hyper.squeeze import Squeeze
from bayesglm.inference.problem import Problem
from bayesglm.inference.task import logged_parameters
from bayesglm.priors.joint import PriorPart, SharedScale

_LOG_RATIOS = np.array([-1.0, 0.0, 1.0, 2.2])


def lone_scales(problem: Problem, first: int) -> Array:
    """Among the parameters from `first` on, the log scales that each govern a term by itself."""
    found = [
        part.scaling.positions - first
        for part in problem.prior.parts
        if isinstance(part.scaling, SharedScale)
        and part.correlation is None
        and not _trades(problem, part)
    ]
    return np.unique(np.concatenate([np.empty(0, int), *found]))


def _trades(problem: Problem, part: PriorPart) -> bool:
    """Whether a part has so many effects that its variance is hard to tell from the noise's."""
    return is_linear(problem) and len(part.loc) > problem.rows.n_rows / 2


@dataclass(frozen=True, eq=False)
class Axes:
    """Coordinates in which the evidence is smooth and of about unit width.

    They straighten its `plateaus`. As a scale goes to zero, a correlation matters only as a
    covariance, so it gives way to one; `pairs` holds the positions of the correlations, then of
    their two scales. The `matrices` of three or more effects have coordinates of their own.
    The data show only sums of the variances of the scales that are `traded`, such as those of the
    noise and of an effect for each row. These give way to the variances.
    Each row of `curved` is a combination with unit sd at the peak, which gets a curve of its own.
    The `lone` scales among those are sampled through their `squeezes`, once these are known.
    """

    peak: Array
    scales: Array
    plateaus: Plateaus
    traded: Array
    pairs: Array
    matrices: tuple[Covariance, ...]
    whitening: Array
    curved: Array
    lone: Array
    squeezes: tuple[Squeeze, ...] = ()

    @classmethod
    def of(cls, problem: Problem, outer: Array, peak: Array, lower: Array, curved: Curved) -> Axes:
        """For the parameters at `outer`, whose curvature has the Cholesky factor `lower`."""
        first, layout = problem.prior.size - len(outer), problem.layout
        scales, traded = logged_parameters(problem), np.zeros(problem.prior.size, bool)
        scales[: layout.size] = False
        pairs = [np.empty((3, 0), int)]
        for part in problem.prior.parts:
            if part.scaling is None:
                continue
            own = part.scaling.positions
            couples = own[np.array(np.triu_indices(len(own), 1))]
            if len(own) == 1 and _trades(problem, part):
                noise = np.intersect1d(outer, np.r_[layout.places[0].stop : layout.size])
                traded[noise] = traded[own] = len(noise) > 0
                couples = np.array([own, own])
            if part.correlation is not None and len(part.correlation.positions) == len(couples.T):
                pairs.append(np.vstack([part.correlation.positions, couples]))
        sds = np.linalg.norm(np.linalg.inv(lower), axis=0)
        matrices = tuple(Covariance.each(problem.prior, first, peak, sds))
        plateaus = Plateaus.of(problem, outer, (scales & ~traded)[outer], curved.designs)
        sd = np.linalg.norm(np.linalg.solve(lower, curved.combinations.T), axis=0)
        kinds = (scales | traded)[outer], plateaus, traded[outer], np.hstack(pairs) - first
        return cls(peak, *kinds, matrices, lower, curved.combinations / sd[:, None], curved.scales)

    def squeezed(self, log_density: Callable[[Array], Array], sds: Array) -> Axes:
        """With the `squeezes` that suit a density."""
        found = (Squeeze.of(log_density, self.peak, at, sds[at]) for at in self.lone)
        return replace(self, squeezes=tuple(found))

    @property
    def directions(self) -> Array:
        """The `curved` combinations, of the whitened coordinates."""
        return np.linalg.solve(self.whitening, self.curved.T).T

    def softened(self, hyper: Array) -> Array:
        """The coordinates before whitening, which have unit slope at the peak."""
        found, own = self.plateaus.steps(hyper, self.peak), self.pairs[0]
        found[:, self.traded] = np.expm1(2 * found[:, self.traded].clip(max=50)) / 2
        found[:, own] = np.tanh(hyper[:, own]) * self._fading(hyper) - np.tanh(self.peak[own])
        found[:, own] *= np.cosh(self.peak[own]) ** 2
        for each in self.matrices:
            found[:, each.positions] = each.steps(hyper)
        return found

    def at(self, hyper: Array) -> Array:
        """The coordinates of each row."""
        return self.softened(hyper) @ self.whitening

    def gradients(self, hyper: Array, gradients: Array) -> Array:
        """Gradients in the hyperparameters, as gradients in the coordinates."""
        steps = 1e-5 * np.eye(len(self.peak))
        jacobians = np.stack([self.at(hyper + e) - self.at(hyper - e) for e in steps], 1) / 2e-5
        return np.vecdot(np.linalg.pinv(jacobians, 1e-9), gradients[:, None])

    def sheared(self, hyper: Array) -> Array:
        """With the traded scales as their total and ratios, the `matrices` and the `squeezes`."""
        found = self._totalled(hyper)
        for each in self.matrices:
            found[:, each.partials] = each.sheared(hyper)
        for squeeze in self.squeezes:
            found[:, squeeze.position] = squeeze.squeezed(hyper)
        return found

    def _totalled(self, hyper: Array) -> Array:
        found, own = hyper.copy(), np.flatnonzero(self.traded)
        if len(own):
            found[:, own] -= hyper[:, own[:1]]
            found[:, own[0]] = logsumexp(2 * hyper[:, own], axis=1) / 2
        return found

    def unsheared(self, points: Array) -> Array:
        """The inverse of `sheared`."""
        found, own = points.copy(), np.flatnonzero(self.traded)
        if len(own):
            found[:, own[0]] = 0
            found[:, own] += points[:, own[:1]] - self._totalled(found)[:, own[:1]]
        for each in self.matrices:
            found[:, each.partials] = each.unsheared(points)
        for squeeze in self.squeezes:
            found[:, squeeze.position] = squeeze.stretched(points)
        return found

    def log_jacobian(self, points: Array, hyper: Array) -> Array | float:
        """That of `unsheared`, which gave `hyper`."""
        squeezed = sum(each.log_slope(points) for each in self.squeezes)
        return squeezed + sum(each.log_jacobian(points, hyper) for each in self.matrices)

    def reported(self, points: Array) -> Array:
        """`unsheared`, but with plain correlations for the partial ones."""
        found = self.unsheared(points)
        for each in self.matrices:
            found[:, each.partials] = each.plain(found)
        return found

    def ridge(self) -> Array:
        """The peak, then points that share the traded variances otherwise, with its covariances."""
        own = np.flatnonzero(self.traded)
        points = self.sheared(np.tile(self.peak, (1 + len(_LOG_RATIOS) * (len(own) > 1), 1)))
        points[1:, own[1:]] = _LOG_RATIOS[: len(points) - 1, None]
        hyper = self.unsheared(points)
        kept = np.tanh(self.peak[self.pairs[0]]) / self._fading(hyper[1:])
        hyper[1:, self.pairs[0]] = np.arctanh(kept.clip(-0.9, 0.9))
        return hyper

    def _fading(self, hyper: Array) -> Array:
        own = self.pairs[1:]
        steps = (hyper[:, own] - self.peak[own]).clip(max=50)
        return np.where(self.traded[own], np.exp(steps), 2 * expit(steps)).prod(axis=1)
