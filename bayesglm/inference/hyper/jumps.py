"""Offer a chain a whole new state, drawn from the surrogate."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesglm.arrays import Array
from bayesglm.inference.hyper.outline import Outline
from bayesglm.inference.hyper.standardised import Standardised
from bayesglm.inference.hyper.surrogate import Surrogate
from bayesglm.inference.proposal import Proposal


@dataclass(frozen=True, eq=False)
class SurrogateJumps:
    """Hyperparameters from `outer`, then the rest from the surrogate's Gaussian given them.

    Points and densities are in the coordinates of `target`.
    """

    outer: Proposal
    surrogate: Surrogate
    target: Standardised

    @classmethod
    def of(cls, outline: Outline, target: Standardised, rng: np.random.Generator) -> SurrogateJumps:
        """With a proposal for the hyperparameters adapted to the surrogate."""
        return cls(outline.pilot(rng).proposal, outline.surrogate, target)

    def draw(self, count: int, rng: np.random.Generator, even: bool = True) -> Array:
        hyper = self.outer.draw(count, rng, even)
        lower, shift = self.surrogate.whitening(hyper)
        w = rng.standard_normal(shift.shape) - shift
        # NumPy has no triangular solve for a stack of matrices.
        for at in reversed(range(w.shape[1])):
            w[:, at] /= lower[:, at, at]
            w[:, :at] -= lower[:, at, :at] * w[:, at, None]
        return self.target.coordinates(np.hstack([self.surrogate.origin + w, hyper]))

    def log_density(self, theta: Array) -> Array:
        inner, hyper = np.hsplit(self.target.parameters(theta), [len(self.surrogate.origin)])
        lower, shift = self.surrogate.whitening(hyper)
        z = ((inner - self.surrogate.origin)[:, None] @ lower)[:, 0] + shift
        normal = np.log(np.einsum("mii->mi", lower)) - (z * z + np.log(2 * np.pi)) / 2
        return self.outer.log_density(hyper) + normal.sum(axis=1) + self.target.log_jacobian(theta)
