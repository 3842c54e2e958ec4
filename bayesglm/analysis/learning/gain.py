"""What one more response would teach about its row's K predictors, taken as jointly Normal.

The predictors are `mean + root @ z` with z standard Normal. Each rule gives the expected
information in nats, and the share of the covariance of z that the response is expected to remove.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import entr

from bayesglm.arrays import Array
from bayesglm.families import Family
from bayesglm.posterior.rules import mirrored_normals

_NODES = 256
_SIMULATED = 1024
_MOST_CELLS = 1024


@dataclass(frozen=True, eq=False)
class Enumerated:
    """For a response with a few possible values: the mutual information, summed over them."""

    family: Family
    mean: Array
    size: Array | None
    outcomes: int

    def gains(self, rows: Array, root: Array) -> Array:
        """The information from each of some rows."""
        chance, weights = self._chances(rows, root)
        expected = (entr(chance) * weights).sum(axis=(0, 1))
        gains = entr((chance * weights).sum(axis=1)).sum(axis=0) - expected
        return np.where(np.isfinite(gains), gains, -np.inf)

    def explained(self, row: int, root: Array) -> Array:
        """The covariance, over the responses of one row, of the mean of z given each."""
        chance, weights = self._chances(np.array([row]), root[None])
        joint = (chance * weights)[..., 0]
        total = joint.sum(axis=1)
        means = (
            joint[total > 0] @ self._nodes / total[total > 0, None] - weights[:, 0] @ self._nodes
        )
        return (means.T * total[total > 0]) @ means

    def _chances(self, rows: Array, root: Array) -> tuple[Array, Array]:
        """Probabilities by outcome, node and row, and the weights of the nodes in each row."""
        eta = list(self.mean[rows].T[:, None] + np.einsum("nkj,sj->ksn", root, self._nodes))
        size = None if self.size is None else self.size[rows]
        chance = np.zeros((self.outcomes, len(self._nodes), len(rows)))
        for outcome in range(self.outcomes):
            y = np.full(len(rows), float(outcome))
            possible = y if size is None else np.minimum(y, size)
            chance[outcome] = np.exp(self.family.log_density(possible, eta, size)) * (y == possible)
        inside = np.abs(chance.sum(axis=0) - 1) < 1e-6  # of the link's domain
        return np.where(inside, chance, 0.0), inside / inside.sum(axis=0)

    @cached_property
    def _nodes(self) -> Array:
        return mirrored_normals(_NODES, self.mean.shape[1])


@dataclass(frozen=True, eq=False)
class Quadratic:
    """For any other response: that of a Gaussian one with the same Fisher information."""

    information: Array

    @classmethod
    def of(cls, family: Family, mean: Array, size: Array | None) -> Quadratic:
        """Work out the information at the mean predictors, once for each group of like rows."""
        examples, groups = _alike(mean if size is None else np.c_[mean, np.log(size)])
        found = [_fisher(family, mean[at], None if size is None else size[at]) for at in examples]
        return cls(np.array(found)[groups])

    def gains(self, rows: Array, root: Array) -> Array:
        """The information from each of some rows."""
        gains = np.linalg.slogdet(self._precision(rows, root)).logabsdet / 2
        return np.where(np.isfinite(gains), gains, -np.inf)

    def explained(self, row: int, root: Array) -> Array:
        """The covariance that the response of one row takes from z."""
        return np.eye(len(root)) - np.linalg.inv(self._precision(row, root))

    def _precision(self, rows: Array | int, root: Array) -> Array:
        return np.eye(root.shape[-1]) + root.swapaxes(-1, -2) @ self.information[rows] @ root


def square_root(covariance: Array) -> Array:
    """The symmetric root of each matrix, less any negative part that rounding left."""
    variances, axes = np.linalg.eigh(covariance)
    return (axes * np.sqrt(variances.clip(min=0))[..., None, :]) @ axes.swapaxes(-1, -2)


def _alike(values: Array) -> tuple[Array, Array]:
    """An example from each group of rows, and each row's group. Many rows are put on a grid."""
    if len(values) > _MOST_CELLS:
        spans = np.ptp(values, axis=0)
        cells = _MOST_CELLS ** (1 / max(int(np.count_nonzero(spans)), 1))
        values = np.rint((values - values.min(axis=0)) / np.where(spans > 0, spans, 1) * cells)
    _, examples, groups = np.unique(values, axis=0, return_index=True, return_inverse=True)
    return examples, groups.ravel()


def _fisher(family: Family, mean: Array, size: float | None) -> Array:
    """The K x K information; NaN outside the link's domain."""
    eta = [np.full(_SIMULATED, each) for each in mean]
    sizes = None if size is None else np.full(_SIMULATED, size)
    # The same random numbers for every row keep the noise out of their order.
    y = family.sample(eta, sizes, np.random.default_rng(0))
    regular = family.smooth and not family.heavy_tailed
    jet = family.evaluate(y, eta, sizes, 2 if regular else 1)
    if regular:  # the Hessian varies far less with the response than the gradient does
        found = -np.array([[np.mean(entry) for entry in row] for row in jet.hessian])
    else:
        found = np.array([[np.mean(a * b) for a in jet.gradient] for b in jet.gradient])
    if not (np.isfinite(found).all() and np.isfinite(y).all()):
        return np.full_like(found, np.nan)
    root = square_root(found)
    return root @ root
