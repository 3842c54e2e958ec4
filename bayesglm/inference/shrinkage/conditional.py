"""The Gaussian that a quadratic gives the coefficients, at many values of the hyperparameters."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesglm.arrays import Array
from bayesglm.inference.shrinkage.quadratic import Quadratic
from bayesglm.linalg.batched import cholesky_each

_BATCH_VALUES = 1_000_000
_LOG_2PI = np.log(2 * np.pi)


class ActiveSet(NamedTuple):
    """Limits the Gaussian to the `width` parameters that their priors shrink least.

    Johndrow, Orenstein and Bhattacharya (2020) drop the others from the factorisation too. Here
    that costs no accuracy, because they are conditioned on. Each is partially non-centred
    (Papaspiliopoulos, Roberts and Skold, 2007): it is held as a standard score in the posterior
    that it would have, were its unshrunk estimate the one in `estimates`. `unshrunk` is the share
    of that estimate that each typically keeps.
    """

    width: int
    estimates: Array
    unshrunk: Array


@dataclass(frozen=True, eq=False)
class Conditional:
    """One Gaussian per row: theta = loc + scale z, where lower' z - shift is standard Normal.

    Dividing by the prior's scales keeps the matrices well behaved however small those are.

    Attributes
    ----------
    hyper : ndarray
    loc : ndarray
    kept : ndarray of int
        The parameters that the next three arrays describe: the active set, or else all whose
        scale is not zero and as many more as give each row the same number.
    scale, lower, shift : ndarray
    scores : ndarray or None
        Standard Normal values, of which those outside the active set are conditioned on.
    log_density : ndarray
        That of the hyperparameters given those scores, with the Gaussian integrated out.
    """

    hyper: Array
    loc: Array
    kept: Array
    scale: Array
    lower: Array
    shift: Array
    scores: Array | None
    log_density: Array

    @classmethod
    def at(
        cls,
        model: Quadratic,
        theta: Array,
        active: ActiveSet | None = None,
        scores: Array | None = None,
        keep: bool = False,
    ) -> Conditional:
        """The Gaussians at the hyperparameters in the rows of `theta`.

        Coefficients outside the active set follow `scores` or, to `keep` them, stay as in `theta`.
        """
        loc, scale = model.normals(theta)
        width, weights = max(int((scale > 0).sum(axis=1).max()), 1), model.weights(theta)
        log_density = model.log_priors(theta).sum(axis=1) - model.constant / 2
        if active is None:
            kept = np.argsort((scale == 0) & (width < model.size), axis=1, kind="stable")[:, :width]
        else:
            assert scores is not None
            precision = model.precisions(theta)
            ratio = precision * scale * scale
            np.copyto(ratio, np.inf, where=~model.is_sparse)
            width = min(width, active.width)
            kept = np.sort(np.argpartition(ratio, -width, axis=1)[:, -width:], axis=1)
            # From here on, what is kept counts as having no data and no score.
            each = np.arange(len(theta))[:, None]
            ratio[each, kept] = precision[each, kept] = 0
            variance = 1 / (1 + ratio)
            mean, sd = variance * scale * precision * active.estimates, np.sqrt(variance)
            if keep:
                free = scale == 0
                found = ((theta[:, : model.size] - loc) / (scale + free) - mean) / sd
                free[each, kept] = True
                scores = np.where(free, scores, found)
            z = mean + sd * scores
            log_density += (np.vecdot(scores, scores) - np.vecdot(z, z)) / 2 + np.log(sd).sum(1)
            z[each, kept] = 0
            loc += scale * z

        padded, scale = model.padded(loc), np.take_along_axis(scale, kept, axis=1)
        matrix, slopes = np.zeros((len(theta), width, width)), np.zeros(scale.shape)
        for index, (root, weight) in enumerate(zip(model.roots, weights, strict=True)):
            residuals = padded @ root
            log_density -= weight * np.vecdot(residuals, residuals) / 2
            slopes += weight[:, None] * np.take_along_axis(residuals @ root.T, kept, axis=1)
            matrix += weight[:, None, None] * model.block(index, kept)
        log_density += model.count * np.log(weights[-1]) / 2
        matrix *= scale[:, :, None]
        matrix *= scale[:, None, :]
        diagonal = np.einsum("mii->mi", matrix)
        # A trace of extra diagonal outweighs rounding where columns are collinear.
        diagonal[:] = diagonal * (1 + 1e-14) + model.is_dependent[kept]
        lower = cholesky_each(matrix)
        shift = _forward(lower, -scale * slopes)
        log_density += (np.vecdot(shift, shift) + (~model.is_dependent).sum() * _LOG_2PI) / 2
        log_density -= np.log(np.einsum("mii->mi", lower)).sum(axis=1)
        log_density = np.where(log_density < np.inf, log_density, -np.inf)
        return cls(theta[:, model.size :], loc, kept, scale, lower, shift, scores, log_density)

    def parameters(self, normals: Array) -> Array:
        """The whole parameter vectors that rows of standard Normal values stand for."""
        z = _backward(self.lower, self.shift + np.take_along_axis(normals, self.kept, axis=1))
        return np.hstack([self.loc + self._spread(self.scale * z), self.hyper])

    def normals(self, theta: Array, spare: Array) -> Array:
        """The inverse of `parameters`; coefficients that are switched off take `spare` values."""
        gaps = np.take_along_axis(theta[:, : spare.shape[1]] - self.loc, self.kept, axis=1)
        on = self.scale > 0
        z = gaps / np.where(on, self.scale, 1.0)
        found = (z[:, None] @ self.lower)[:, 0] - self.shift
        return np.where(self._spread(on) > 0, self._spread(found), spare)

    def gradient(self, by_parameters: Array) -> Array:
        """Turn a gradient in the parameters into one in the Normal values."""
        own = self.scale * np.take_along_axis(by_parameters, self.kept, axis=1)
        return self._spread(_forward(self.lower, own))

    def _spread(self, values: Array) -> Array:
        whole = np.zeros(self.loc.shape)
        np.put_along_axis(whole, self.kept, values, axis=1)
        return whole


def completed(model: Quadratic, theta: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draw coefficients for many rows of hyperparameters; also return the rows' log densities."""
    widest = (model.normals(theta)[1] > 0).sum(axis=1).max()
    batch = max(_BATCH_VALUES // (widest**2 + 8 * model.size), 8)
    drawn, log_densities = [], []
    for first in range(0, len(theta), batch):
        given = Conditional.at(model, theta[first : first + batch])
        drawn.append(given.parameters(rng.standard_normal(given.loc.shape)))
        log_densities.append(given.log_density)
    return np.vstack(drawn), np.concatenate(log_densities)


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
