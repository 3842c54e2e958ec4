"""A Gaussian at a mode from part of the Hessian, or from a curvature that stands in for it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesglm.arrays import Array
from bayesglm.errors import InputError
from bayesglm.inference.large.forms import from_blocks, sds
from bayesglm.objective.bounds import Bounds
from bayesglm.objective.density import Density, Function, as_shape
from bayesglm.posterior.factored import Factor, Factored


@dataclass(frozen=True, eq=False)
class Form:
    """Which correlations to keep, and the user's `curvature` function if there is one."""

    name: str
    blocks: tuple[Array, ...]
    curvature: Function | None

    @property
    def ignored(self) -> str:
        """What the form leaves out, in words."""
        return {
            "diagonal": "all correlations between parameters",
            "block": "correlations between blocks",
            "kronecker": "correlations between layers, and those that the factors cannot express",
        }[self.name]

    def gaussian(self, density: Density, u: Array) -> Factored:
        """Laplace's approximation at `u`."""
        if self.curvature is None:
            return self._differenced(density, u)
        given = self.curvature(density.bounds.natural(u).copy())
        if self.name == "kronecker":
            return _kronecker(u, given, density.precision)
        factor, added = density.chain(u)
        diagonal, blocks = self._parts(given, len(u))
        diagonal, found = diagonal * factor**2 + added, []
        for at, block in zip(self.blocks, blocks, strict=True):
            block = (block + block.T) / 2 * factor[at] * factor[at, None] + np.diag(added[at])
            diagonal[at] = np.diag(block)
            found.append((at, block))
        return from_blocks(u, diagonal, found)

    def _parts(self, given: Any, size: int) -> tuple[Array, list[Array]]:
        """The diagonal and blocks, from those alone or from a whole matrix."""
        if self.name == "block" and isinstance(given, list | tuple):
            if len(given) != len(self.blocks):
                raise InputError(
                    f"curvature returned {len(given)} matrices for {len(self.blocks)} blocks."
                )
            pairs = zip(given, self.blocks, strict=True)
            return np.zeros(size), [as_shape("curvature", m, (len(at),) * 2) for m, at in pairs]
        if self.name == "diagonal" and np.ndim(given) < 2:
            return as_shape("curvature", given, (size,)), []
        whole = as_shape("curvature", given, (size, size))
        return np.diag(whole), [whole[np.ix_(at, at)] for at in self.blocks]

    def _differenced(self, density: Density, u: Array) -> Factored:
        """Differences within each block, so that the whole Hessian is never held."""
        diagonal, blocks = np.zeros(len(u)), []
        alone = np.setdiff1d(np.arange(len(u)), np.concatenate([[], *self.blocks]))
        for at in (*self.blocks, *alone[:, None]):
            block = _block(density, u, at)
            diagonal[at] = np.diag(block)
            if len(at) > 1:
                blocks.append((at, block))
        return from_blocks(u, diagonal, blocks)


def _block(density: Density, u: Array, at: Array) -> Array:
    def whole(values: Array) -> Array:
        theta = u.copy()
        theta[at] = values
        return theta

    def slope(values: Array) -> Array:
        return density.evaluate(whole(values), 1)[1][at]

    unbounded = np.full(len(at), np.inf)
    part = Density(
        lambda values: density.value(whole(values)),
        slope if density.gradient else None,
        None,
        Bounds(-unbounded, unbounded),
        np.zeros(len(at)),
        density.axes[at],
    )
    return part.evaluate(u[at], 2)[2]


def _kronecker(u: Array, layers: Sequence[Any], precision: Array) -> Factored:
    """Each layer's curvature is `kron(rows, columns)`; the prior adds to its eigenvalues."""
    if not isinstance(layers, list | tuple) or not all(
        isinstance(each, list | tuple) and len(each) == 2 for each in layers
    ):
        raise InputError(
            "With hessian='kronecker', curvature must return a list with a pair of square "
            "matrices for each layer."
        )
    sides = [
        [as_shape("curvature", side, (len(np.atleast_1d(side)),) * 2) for side in layer]
        for layer in layers
    ]
    ends = np.cumsum([len(rows) * len(columns) for rows, columns in sides])
    if (total := ends[-1] if len(ends) else 0) != len(u):
        raise InputError(
            f"The Kronecker factors cover {total:,} parameters, but there are {len(u):,}."
        )
    factors = []
    for (rows, columns), end in zip(sides, ends, strict=True):
        if not np.isfinite(rows.sum() + columns.sum()):
            raise InputError("curvature returned values that are not finite.")
        (by_row, left), (by_column, right) = np.linalg.eigh(rows), np.linalg.eigh(columns)
        at = np.arange(end - len(rows) * len(columns), end).reshape(len(rows), len(columns))
        prior = (left**2).T @ precision[at] @ right**2
        factors.append(Factor(at, left, right, sds(np.outer(by_row, by_column) + prior)))
    return Factored(u, np.zeros(len(u)), tuple(factors))
