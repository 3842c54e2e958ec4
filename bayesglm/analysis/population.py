"""The distribution from which the levels of group terms come."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayesglm.arrays import Array
from bayesglm.priors.joint import Density, JointPrior, PriorPart

_VALUES_AT_ONCE = 2**20


@dataclass(frozen=True, eq=False)
class Population:
    """A new level's d effects are `loc + root @ z`, for independent z with one density.

    Attributes
    ----------
    positions : ndarray of int
        The d spare coefficients, which stand for a new level.
    loc, root : ndarray
        m x d and m x d x d, for m parameter vectors.
    density : Density
    """

    positions: Array
    loc: Array
    root: Array
    density: Density

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """The m x d x `count` effects of new levels."""
        return self.loc[..., None] + self.root @ self.density.sample((*self.loc.shape, count), rng)


def populations(prior: JointPrior, spares: Array, theta: Array) -> Iterator[Population]:
    """The populations behind some spare coefficients; correlated ones share one."""
    for part in prior.parts:
        if part.mixing is None and len(own := np.flatnonzero(np.isin(part.columns, spares))):
            step = max(_VALUES_AT_ONCE // len(part.columns), 1)
            batches = (part.at(theta[at : at + step], own) for at in range(0, len(theta), step))
            loc, log_scale = np.concatenate([np.broadcast_arrays(*each) for each in batches], 1)
            root = np.exp(log_scale)[..., None] * _correlation_root(part, own, theta)
            yield Population(part.columns[own], loc, root, part.density)


def _correlation_root(part: PriorPart, own: Array, theta: Array) -> Array:
    if part.correlation is None:
        return np.eye(len(own))
    # A new level's effects are tied to one another, but to no other level's.
    first, second, kind = part.correlation.pattern
    block = np.union1d(own, second[np.isin(first, own)])
    among = np.isin(first, block) & np.isin(second, block)
    table = part.correlation.precision(theta[:, part.correlation.positions])[0]
    precision = np.zeros((len(theta), len(block), len(block)))
    rows, columns = np.searchsorted(block, [first[among], second[among]])
    precision[:, rows, columns] = table[..., kind[among]]
    at = np.searchsorted(block, own)
    return np.linalg.cholesky(np.linalg.inv(precision)[:, at[:, None], at])
