"""The Gaussian that a quadratic gives the coefficients, at many values of the hyperparameters."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesglm.arrays import Array
from bayesglm.inference.shrinkage.quadratic import Quadratic
from bayesglm.linalg.batched import cholesky_each

_BATCH_VALUES = 1_000_000


@dataclass(frozen=True, eq=False)
class Conditional:
    """One Gaussian per row: theta = loc + scale z, where lower' z - pulled is standard Normal.

    Dividing by the prior's scales keeps the matrices well behaved however small those are.

    Attributes
    ----------
    hyper : ndarray
    loc : ndarray
    kept : ndarray of int
        The parameters that the other arrays describe: all whose scale is not zero, and as many
        more as give each row the same number.
    scale, lower, pulled : ndarray
    height : ndarray
        The hyperparameters' log density, with the Gaussian integrated out.
    """

    hyper: Array
    loc: Array
    kept: Array
    scale: Array
    lower: Array
    pulled: Array
    height: Array

    @classmethod
    def at(cls, model: Quadratic, theta: Array) -> Conditional:
        """The Gaussians at the hyperparameters in the rows of `theta`."""
        loc, scale = model.normals(theta)
        width = max(int((scale > 0).sum(axis=1).max()), 1)
        kept = np.argsort(scale == 0, axis=1, kind="stable")[:, :width]
        square: tuple[Array | slice, ...] = (kept[:, :, None], kept[:, None, :])
        if width == model.size:
            kept, square = np.broadcast_to(np.arange(width), kept.shape), (slice(width),) * 2
        padded, scale = model.padded(loc), np.take_along_axis(scale, kept, axis=1)
        matrix, slopes = model.fixed[square], padded @ model.fixed
        height = model.log_priors(theta).sum(axis=1)
        if model.noisy is not None:
            noise = model.noise_precision(theta)
            matrix = matrix + noise[:, None, None] * model.noisy[square]
            slopes += noise[:, None] * (padded @ model.noisy)
            height += model.count * np.log(noise) / 2
        matrix = matrix * scale[:, :, None]
        matrix *= scale[:, None, :]
        diagonal = np.einsum("mii->mi", matrix)
        # A trace of extra diagonal outweighs rounding where columns are collinear.
        diagonal[:] = diagonal * (1 + 1e-14) + model.is_dependent[kept]
        lower = cholesky_each(matrix)
        pulled = _forward(lower, -scale * np.take_along_axis(slopes, kept, axis=1))
        height += ((pulled * pulled).sum(axis=1) - (slopes * padded).sum(axis=1)) / 2
        height += (~model.is_dependent).sum() * np.log(2 * np.pi) / 2
        height -= np.log(np.einsum("mii->mi", lower)).sum(axis=1)
        height = np.where(height < np.inf, height, -np.inf)
        return cls(theta[:, model.size :], loc, kept, scale, lower, pulled, height)

    def parameters(self, normals: Array) -> Array:
        """The whole parameter vectors that rows of standard Normal values stand for."""
        z = _backward(self.lower, self.pulled + np.take_along_axis(normals, self.kept, axis=1))
        return np.hstack([self.loc + self._spread(self.scale * z), self.hyper])

    def normals(self, theta: Array, spare: Array) -> Array:
        """The inverse of `parameters`; coefficients that are switched off take `spare` values."""
        gaps = np.take_along_axis(theta[:, : spare.shape[1]] - self.loc, self.kept, axis=1)
        on = self.scale > 0
        z = gaps / np.where(on, self.scale, 1.0)
        found = (z[:, None] @ self.lower)[:, 0] - self.pulled
        return np.where(self._spread(on) > 0, self._spread(found), spare)

    def pull(self, gradient: Array) -> Array:
        """Turn a gradient in the parameters into one in the Normal values."""
        own = self.scale * np.take_along_axis(gradient, self.kept, axis=1)
        return self._spread(_forward(self.lower, own))

    def _spread(self, values: Array) -> Array:
        whole = np.zeros(self.loc.shape)
        np.put_along_axis(whole, self.kept, values, axis=1)
        return whole


def completed(model: Quadratic, theta: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draw coefficients for many rows of hyperparameters; also return the rows' heights."""
    widest = (model.normals(theta)[1] > 0).sum(axis=1).max()
    batch = max(_BATCH_VALUES // (widest**2 + 8 * model.size), 8)
    drawn, heights = [], []
    for first in range(0, len(theta), batch):
        bells = Conditional.at(model, theta[first : first + batch])
        drawn.append(bells.parameters(rng.standard_normal(bells.loc.shape)))
        heights.append(bells.height)
    return np.vstack(drawn), np.concatenate(heights)


def _forward(lower: Array, values: Array) -> Array:
    found = np.empty(values.shape)
    for at in range(values.shape[1]):
        known = np.vecdot(lower[:, at, :at], found[:, :at])
        found[:, at] = (values[:, at] - known) / lower[:, at, at]
    return found


def _backward(lower: Array, values: Array) -> Array:
    found = values.copy()
    for at in reversed(range(values.shape[1])):
        found[:, at] /= lower[:, at, at]
        found[:, :at] -= lower[:, at, :at] * found[:, at, None]
    return found
