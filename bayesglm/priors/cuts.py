"""The prior of the cuts between ordered classes."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from bayesglm.arrays import Array
from bayesglm.priors.densities import NormalDensity, StandardDensity
from bayesglm.priors.independent import Normal
from bayesglm.priors.joint import PriorPart


@dataclass(frozen=True, eq=False)
class CutPrior:
    """Cuts that are sorted draws from Normal(loc, scale), with every column at its mean.

    Their average is independent of the gaps between them, so each is a part of its own. The
    likelihood rules out a negative gap.

    Attributes
    ----------
    average : ndarray
        The weight of each parameter in the average cut.
    start : int
        The position of the first gap.
    logged : ndarray of bool
        Whether each gap's parameter is its logarithm.
    """

    names: tuple[str, ...]
    loc: float
    scale: float
    default: bool
    average: Array
    start: int
    logged: Array

    def __str__(self) -> str:
        return f"sorted {Normal(self.loc, self.scale)}"

    def parts(self) -> tuple[list[PriorPart], float]:
        """The parts, and the log of the constant that makes them a density of sorted cuts."""
        count, used, one = len(self.names), np.flatnonzero(self.average), np.ones(1)
        sd, weights = self.scale / math.sqrt(count) * one, self.average[None, used]
        parts = [PriorPart(used, weights, self.loc * one, sd, NormalDensity())]
        if len(used) == 1:
            parts = [replace(parts[0], mixing=None, loc=self.loc / weights[0])]
        differences = np.diff(np.eye(count), axis=0)
        root = np.linalg.cholesky(np.linalg.inv(differences @ differences.T)).T
        gaps, ones = self.start + np.arange(count - 1), np.ones(count - 1)
        if self.logged.any():
            density = _GapDensity(root.T @ root, self.scale, self.logged)
            parts.append(PriorPart(gaps, None, 0 * ones, ones, density))
        elif count > 1:
            parts.append(PriorPart(gaps, root, 0 * ones, self.scale * ones, NormalDensity()))
        return parts, float(np.log(np.diag(root)).sum()) + math.lgamma(count + 1)


@dataclass(frozen=True, eq=False)
class _GapDensity(StandardDensity):
    """The Normal part of the gaps, when some are `logged`. All of them are on the last axis.

    The values add up to their joint log density, and the slopes are its gradient. The curvatures
    are the diagonal of its Hessian: the rest is slight beside the data's, and only shapes steps.
    """

    precision: Array
    scale: float
    logged: Array

    def _value(self, z: Array) -> Array:
        gaps, score = self._gaps(z)
        return z * self.logged - gaps * score / 2 - math.log(2 * math.pi * self.scale**2) / 2

    def _slope(self, z: Array) -> Array:
        gaps, score = self._gaps(z)
        return np.where(self.logged, 1 - gaps * score, -score)

    def _curvature(self, z: Array) -> Array:
        (gaps, score), own = self._gaps(z), np.diag(self.precision) / self.scale**2
        return -np.where(self.logged, gaps * (score + gaps * own), own)

    def sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        gaps = np.diff(np.sort(rng.normal(0, self.scale, (*shape[:-1], shape[-1] + 1))))
        return np.where(self.logged, np.log(gaps), gaps)

    def _gaps(self, z: Array) -> tuple[Array, Array]:
        gaps = np.where(self.logged, np.exp(z.clip(max=50)), z)
        return gaps, gaps @ self.precision / self.scale**2
