"""The density of the hyperparameters when everything else in the log joint is quadratic.

That is exact for a linear Gaussian model with Normal priors, and a first approximation otherwise.
A quadratic in w is held as the matrix M of -[w, 1]' M [w, 1] / 2.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesglm.arrays import Array
from bayesglm.inference.linear_data import LinearData
from bayesglm.inference.matrices import cholesky_each, sum_of_squares
from bayesglm.inference.newton import Curvature
from bayesglm.inference.terms import NormalTerm
from bayesglm.priors.joint import JointPrior, PriorPart

_BATCH_VALUES = 400_000


@dataclass(frozen=True, eq=False)
class Surrogate:
    """A function of the parameters after the first `len(origin)`, which are integrated out.

    Attributes
    ----------
    prior : JointPrior
    origin : ndarray
        w is measured from here.
    fixed : ndarray
        The quadratic that no hyperparameter affects.
    constant : float
    noisy : ndarray or None
        A quadratic to divide by sigma^2, whose log sigma is the first hyperparameter.
    count : float
        The number of observations in `noisy`.
    """

    prior: JointPrior
    origin: Array
    fixed: Array
    constant: float
    noisy: Array | None = None
    count: float = 0.0

    @classmethod
    def linear(cls, data: LinearData, prior: JointPrior, sigma: float | None) -> Surrogate:
        """For a linear Gaussian likelihood; other priors than the Normal are taken as Normal."""
        size = len(data.origin)
        plain = [part for part in prior.parts if part.columns[0] < size and not part.depends]
        normal = NormalTerm.of([part for part in plain if part.scaled_by is None], size)
        fixed = sum_of_squares(normal.rows, normal.targets - normal.rows @ data.origin)
        noisy, constant = (
            sum_of_squares(data.design, data.response),
            data.constant + normal.constant,
        )
        if sigma is None:
            return cls(prior, data.origin, fixed, constant, noisy, data.count)
        return cls(
            prior, data.origin, fixed + noisy / sigma**2, constant - data.count * np.log(sigma)
        )

    @classmethod
    def expanded(
        cls,
        prior: JointPrior,
        origin: Array,
        about: Array,
        value: float,
        gradient: Array,
        precision: Array,
    ) -> Surrogate:
        """From a second-order expansion of all but the priors that depend on hyperparameters."""
        gap = origin - about
        pulled = gradient - precision @ gap
        fixed = np.block([[precision, -pulled[:, None]], [-pulled, 0.0]])
        return cls(prior, origin, fixed, value + gap @ (gradient + pulled) / 2)

    @property
    def cost(self) -> float:
        wide, thin = len(self._split[0]), len(self._split[1])
        return 100 + wide**2 * (1 + (wide / 3 + 2 * thin) / 200) + thin

    def evaluate(self, theta: Array, order: int) -> tuple[Array]:
        """The log density at each row of `theta`; there are no derivatives."""
        wide, thin = map(len, self._split)
        batch = max(_BATCH_VALUES // (wide * (wide + thin)), 1)
        heights = np.concatenate(
            [self._heights(theta[at : at + batch]) for at in range(0, len(theta), batch)]
        )
        return (np.where(np.isfinite(heights), heights, -np.inf),)

    def conditional(self, hyper: Array) -> tuple[Array, Curvature]:
        """The mean and precision of the other parameters at one value of the hyperparameters."""
        noise, diagonal, edge, _, _ = self._varying(hyper[None])
        matrix = self.fixed + noise[0] * self._noisy + self._mixed(hyper[None], slice(None))[0]
        curvature = Curvature.of(matrix[:-1, :-1] + np.diag(diagonal[0, :-1]))
        return self.origin - curvature.solve(matrix[-1, :-1] + edge[0, :-1]), curvature

    def whitening(self, hyper: Array) -> tuple[Array, Array]:
        """For each row of hyperparameters, the L and s that make `w @ L + s` standard Normal."""
        noise, diagonal, edge, _, _ = self._varying(hyper)
        matrix = self.fixed + noise[:, None, None] * self._noisy + self._mixed(hyper, slice(None))
        np.einsum("mii->mi", matrix)[:] += diagonal
        matrix[:, -1] += edge
        # The corner only has to keep the matrix positive definite.
        matrix[:, -1, -1] = 1e300
        lower = cholesky_each(matrix)
        return lower[:, :-1, :-1], lower[:, -1, :-1]

    def log_hyperprior(self, hyper: Array) -> Array:
        """The log prior density of each row of hyperparameters."""
        total, size = np.zeros(len(hyper)), len(self.origin)
        for part in self.prior.parts:
            if part.columns[0] >= size:
                standard = (hyper[:, part.columns - size] - part.loc) / part.scale
                total += (part.density.evaluate(standard, 0).value - np.log(part.scale)).sum(axis=1)
        return total

    def _heights(self, hyper: Array) -> Array:
        noise, diagonal, edge, corner, total = self._varying(hyper)
        wide, thin = self._split
        fixed, noisy = self._blocks
        scaled = noise[:, None, None]
        matrix = fixed[0] + scaled * noisy[0] + self._mixed(hyper, wide)
        np.einsum("mii->mi", matrix)[:] += diagonal[:, wide]
        matrix[:, -1] += edge[:, wide]
        matrix[:, -1, -1] += corner
        if len(thin):
            # The levels of one factor touch no other level, so they are eliminated one by one.
            pivots = fixed[2] + noise[:, None] * noisy[2] + diagonal[:, thin]
            between = fixed[1] + scaled * noisy[1]
            between[:, -1] += edge[:, thin]
            matrix -= (between / pivots[:, None]) @ between.swapaxes(1, 2)
            total -= np.log(pivots).sum(axis=1) / 2
        corner = matrix[:, -1, -1].copy()
        # A huge corner and a trace of extra diagonal keep every factorisation from failing.
        matrix[:, -1, -1] = 1e280
        np.einsum("mii->mi", matrix)[:] *= 1 + 1e-11
        lower = cholesky_each(matrix)
        total -= np.log(np.einsum("mii->mi", lower)[:, :-1]).sum(axis=1)
        return total - (corner - (lower[:, -1, :-1] ** 2).sum(axis=1)) / 2

    def _varying(self, hyper: Array) -> tuple[Array, Array, Array, Array, Array]:
        """1 / sigma^2; what independent priors add to M's diagonal, edge and corner; the rest."""
        size, theta = len(self.origin), self._padded(hyper)
        log_sigma = hyper[:, 0].clip(-150, 150) if self.noisy is not None else np.zeros(len(hyper))
        diagonal, edge = np.zeros((2, len(hyper), size + 1))
        corner = np.zeros(len(hyper))
        total = self.constant + size * np.log(2 * np.pi) / 2 - self.count * log_sigma
        total = total + self.log_hyperprior(hyper)
        for part in self.prior.parts:
            if part.depends:
                precision, gap = self._normal(part, theta)
                total = total + np.log(precision / (2 * np.pi)).sum(axis=1) / 2
                if part.mixing is None:
                    diagonal[:, part.columns], edge[:, part.columns] = precision, -precision * gap
                    corner += (precision * gap**2).sum(axis=1)
        return np.exp(-2 * log_sigma), diagonal, edge, corner, total

    def _mixed(self, hyper: Array, kept: Array | slice) -> Array:
        """What dependent priors on combinations of the parameters add to some rows and columns."""
        total = np.zeros((1, 1, 1))
        for part in self.prior.parts:
            if part.depends and part.mixing is not None:
                precision, gap = self._normal(part, self._padded(hyper))
                rows = np.zeros((*gap.shape, len(self.origin) + 1))
                rows[..., part.columns], rows[..., -1] = part.mixing, -gap
                rows = rows[..., kept]
                total = total + (rows * precision[..., None]).swapaxes(1, 2) @ rows
        return total

    def _normal(self, part: PriorPart, theta: Array) -> tuple[Array, Array]:
        loc, log_scale = part.at(theta)
        origin = self.origin[part.columns]
        gap = loc - (origin if part.mixing is None else part.mixing @ origin)
        # A prior far tighter than its distance from the origin would leave only rounding error.
        precision = np.minimum(np.exp(-2 * log_scale), 1e9 / (gap**2 + 1e-250))
        return precision, np.broadcast_to(gap, precision.shape)

    def _padded(self, hyper: Array) -> Array:
        return np.hstack([np.zeros((len(hyper), len(self.origin))), hyper])

    @cached_property
    def _noisy(self) -> Array:
        return np.zeros_like(self.fixed) if self.noisy is None else self.noisy

    @cached_property
    def _split(self) -> tuple[Array, Array]:
        """M's positions: most of them, then those of the largest part whose block is diagonal."""
        pattern = (self.fixed != 0) | (self._noisy != 0)
        np.fill_diagonal(pattern, False)
        dependent = [part for part in self.prior.parts if part.depends]
        candidates = [
            part.columns
            for part in dependent
            if not pattern[np.ix_(part.columns, part.columns)].any()
        ]
        mixed = any(part.mixing is not None for part in dependent)
        thin = max([] if mixed else candidates, key=len, default=np.empty(0, int))
        return np.delete(np.arange(len(pattern)), thin), thin

    @cached_property
    def _blocks(self) -> list[tuple[Array, Array, Array]]:
        wide, thin = self._split
        return [
            (matrix[np.ix_(wide, wide)], matrix[np.ix_(wide, thin)], matrix[thin, thin])
            for matrix in (self.fixed, self._noisy)
        ]
