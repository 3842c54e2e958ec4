"""The Gaussian of a prior part's coefficients given its hyperparameters, a level at a time.

Arrays have one or two axes for a level's effects, then one for points and one for levels.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesglm.arrays import Array
from bayesglm.inference.hyper.dependent import PartAt, Slopes
from bayesglm.priors.correlated import WithinLevels
from bayesglm.priors.joint import PriorPart

# A smaller share of the prior's precision is rounding error.
_LEAST_SEEN = 1e-6


def effects(part: PriorPart) -> int:
    """How many correlated coefficients each level has."""
    return part.correlation.size if isinstance(part.correlation, WithinLevels) else 1


class Conditional(NamedTuple):
    """Coefficients as `loc + root @ (center + w)` for standard Normal w.

    `shrink` is one over the prior's scales, and `prior` its precision within a level.
    """

    loc: Array
    shrink: Array
    prior: Array
    center: Array
    root: Array

    @property
    def log_jacobian(self) -> Array:
        """The log determinant of the derivative of `coefficients`."""
        return np.log(self.root.diagonal()).sum(axis=(1, 2))

    def coefficients(self, w: Array) -> Array:
        """Those that each row of `w` stands for."""
        return _flat(self.loc + _times(self.root, self.center + _by_effect(w, len(self.loc))))

    def coordinates(self, coefficients: Array) -> Array:
        """The inverse of `coefficients`."""
        w = _by_effect(coefficients, len(self.loc)) - self.loc
        for at in reversed(range(len(w))):
            w[at] /= self.root[at, at]
            w[:at] -= self.root[:at, at] * w[at]
        return _flat(w - self.center)

    def pullback(self, w: Array, slopes: Slopes) -> Slopes:
        """A function's slopes, with `log_jacobian` added and w held still (Murray 2016)."""
        size, root = len(self.loc), self.root
        y = _times(root.swapaxes(0, 1), _by_effect(slopes.coefficients, size))
        moved, w = _times(root, y), _by_effect(w, size)
        # Minus the slopes in the prior's precision, first through the mean and then the root.
        against = moved[:, None] * _times(root, self.center)
        earlier = np.zeros(y.shape)
        for at, column in enumerate(root.swapaxes(0, 1)):
            own = y[at] * column
            against += (w[at] * (earlier + own / 2) + column / 2)[:, None] * column
            earlier += own
        by_loc = slopes.loc + _flat(_times(self.prior, moved))
        by_log_scale = _flat(((against + against.swapaxes(0, 1)) * self.prior).sum(axis=1))
        found = Slopes(_flat(y), by_loc, slopes.log_scale + by_log_scale, slopes.table)
        if size == 1:
            return found
        by_table = np.vecdot(against * self.shrink, self.shrink[:, None]).reshape(size**2, -1)
        return found._replace(table=slopes.table - by_table.T)


@dataclass(frozen=True, eq=False)
class Cavity:
    """What the rest of the model says of each level's coefficients, as a Gaussian."""

    precision: Array
    score: Array

    @classmethod
    def of(cls, part: PriorPart, theta: Array, precisions: Array) -> Cavity:
        """Divide a Gaussian about `theta`, with `precisions` by level, by the prior."""
        loc, shrink, prior = _by_level(PartAt.of(part, theta[None]))
        units = shrink[:, None] * shrink
        values, axes = np.linalg.eigh(((precisions[:, :, None] - prior) / units).T)
        seen = values * (values > _LEAST_SEEN)
        precision = ((axes * seen[..., None, :]) @ axes.mT).T * units
        mean = _by_effect(theta[None, part.columns], len(loc))
        return cls(precision, _times(precision, mean) + _times(prior, mean - loc))

    def given(self, at: PartAt) -> Conditional:
        """Times the prior at some values of the hyperparameters."""
        loc, shrink, prior = _by_level(at)
        root = _inverse_root(self.precision + prior)
        center = _times(root.swapaxes(0, 1), self.score - _times(self.precision, loc))
        return Conditional(loc, shrink, prior, center, root)


def _by_level(at: PartAt) -> tuple[Array, Array, Array]:
    """The prior's locations, one over its scales, and its precision within each level."""
    size = effects(at.part)
    loc, shrink = _by_effect(at.loc, size), _by_effect(at.shrink, size)
    precision = shrink[:, None] * shrink
    if size > 1:
        precision *= at.precision[0].T.reshape(size, size, -1, 1)
    return loc, shrink, precision


def _inverse_root(precision: Array) -> Array:
    """The upper triangular roots of some precisions' inverses, a column at a time."""
    root = np.zeros(precision.shape)
    root[0, 0] = 1 / np.sqrt(precision[0, 0])
    for at in range(1, len(root)):
        earlier = root[:at, :at]
        shared = _times(earlier.swapaxes(0, 1), precision[at, :at])
        root[at, at] = 1 / np.sqrt(precision[at, at] - (shared * shared).sum(axis=0))
        root[:at, at] = -root[at, at] * _times(earlier, shared)
    return root


def _times(matrices: Array, vectors: Array) -> Array:
    total = matrices[:, 0] * vectors[0]
    for at in range(1, len(vectors)):
        total += matrices[:, at] * vectors[at]
    return total


def _by_effect(values: Array, size: int) -> Array:
    return np.ascontiguousarray(values.reshape(len(values), size, -1).swapaxes(0, 1))


def _flat(values: Array) -> Array:
    return values.swapaxes(0, 1).reshape(values.shape[1], -1)
