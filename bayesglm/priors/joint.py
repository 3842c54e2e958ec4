"""The prior over the whole parameter vector, in the one form that the routes read.

Every prior is a product of independent densities on linear combinations of the parameters.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bayesglm.arrays import Array, Jet


class Density(Protocol):
    """A density on the real line, applied element by element."""

    @property
    def gaussian(self) -> bool:
        """Whether it is the standard Normal."""

    @property
    def proper(self) -> bool:
        """Whether it integrates to one."""

    @property
    def smooth(self) -> bool:
        """Whether its logarithm has no kink."""

    @property
    def heavy_tailed(self) -> bool:
        """Whether its tails are heavy enough to give the posterior a second mode."""

    def evaluate(self, z: Array, order: int) -> Jet:
        """The log density with all constants, and its derivatives up to `order`."""

    def sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        """Random draws."""


@dataclass(frozen=True, eq=False)
class PriorPart:
    """k independent quantities `(mixing @ theta[columns] - loc) / scale` with one density.

    Attributes
    ----------
    columns : ndarray of int
        The parameters involved.
    mixing : ndarray or None
        k x len(columns); None for the identity.
    loc, scale : ndarray
        k values each.
    density : Density
    scaled_by : int or None
        A parameter whose exponential multiplies `scale`, as log sigma does in a conjugate prior.
    """

    columns: Array
    mixing: Array | None
    loc: Array
    scale: Array
    density: Density
    scaled_by: int | None = None

    def combinations(self) -> Array:
        """`mixing` as an array."""
        return np.eye(len(self.columns)) if self.mixing is None else self.mixing


@dataclass(frozen=True, eq=False)
class JointPrior:
    """The product of its parts; a parameter in no part has a flat prior.

    Attributes
    ----------
    size : int
        The length of the parameter vector.
    parts : tuple of PriorPart
    log_jacobian : float
        The log determinant of the map from the parameters to the parts' combinations.
    has_evidence : bool
        False where a flat prior leaves the marginal likelihood without meaning.
    """

    size: int
    parts: tuple[PriorPart, ...]
    log_jacobian: float = 0.0
    has_evidence: bool = True
