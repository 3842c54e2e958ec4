"""The prior over the whole parameter vector, in the one form that the routes read.

Every prior is a product of independent densities on linear combinations of the parameters.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array, Jet, Selection

# The log of a factor on a scale stays within this of zero; the lower end stands for a scale of 0.
LOG_FACTOR_LIMIT = 80.0
_STEP = 1e-5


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

    @property
    def discrete(self) -> bool:
        """Whether it is a probability for each of the values 0 and 1, and not a density."""

    def evaluate(self, z: Array, order: int) -> Jet:
        """The log density with all constants, and its derivatives up to `order`."""

    def sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        """Random draws."""


class Scaling(Protocol):
    """How some hyperparameters multiply the scales of a part."""

    @property
    def positions(self) -> Array:
        """Where its h hyperparameters are in the parameter vector."""

    @property
    def reshapes(self) -> bool:
        """Whether one of them shifts variance among the coefficients, as a length scale does."""

    def log_factors(self, values: Array) -> Array:
        """From (..., h) hyperparameters to logs of factors that broadcast to (..., k)."""

    def pullback(self, values: Array, slopes: Array) -> Array:
        """From (..., k) derivatives in those logs to (..., h) in the hyperparameters."""


class Correlation(Protocol):
    """How the k standardised quantities of a Normal part depend on one another.

    Their precision is sparse, and its entries repeat: entry (first, second) is `table[kind]`.
    """

    @property
    def positions(self) -> Array:
        """Where its h hyperparameters are in the parameter vector."""

    @property
    def pattern(self) -> tuple[Array, Array, Array]:
        """The `first`, `second` and `kind` of each entry, in both triangles."""

    def precision(self, values: Array) -> tuple[Array, Array]:
        """From (..., h) hyperparameters to the (..., kinds) table and the (...) log determinant."""

    def correlate(self, values: Array, noise: Array) -> Array:
        """Draws of the quantities, from m x h hyperparameters and m x k standard Normals."""


@dataclass(frozen=True, eq=False)
class SharedScale:
    """One hyperparameter, the log of a factor on every scale."""

    positions: Array

    reshapes = False

    def log_factors(self, values: Array) -> Array:
        return values

    def pullback(self, values: Array, slopes: Array) -> Array:
        return slopes.sum(axis=-1, keepdims=True)


@dataclass(frozen=True, eq=False)
class LocalScales:
    """A hyperparameter for each scale, after `shared` (0 or 1) logs of a factor on all of them.

    Each is the log of a factor or, if `switches`, the factor itself: 0 or 1.
    """

    positions: Array
    shared: int = 0
    switches: bool = False

    reshapes = False

    def log_factors(self, values: Array) -> Array:
        own = values[..., self.shared :]
        if self.switches:
            own = np.where(own > 0.5, 0.0, -np.inf)
        return own + values[..., :1] if self.shared else own

    def pullback(self, values: Array, slopes: Array) -> Array:
        total = slopes.sum(axis=-1, keepdims=True)[..., : self.shared]
        return np.concatenate([total, slopes * (not self.switches)], axis=-1)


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
    scaling : Scaling or None
        Hyperparameters that multiply `scale`.
    shifted_by : int or None
        A hyperparameter that is added to `loc`.
    local : ndarray of int or None
        Under a sparse prior, the hyperparameter of `scaling` that each quantity has to itself.
    correlation : Correlation or None
        Given this, the quantities are jointly Normal, and not independent.
    """

    columns: Array
    mixing: Array | None
    loc: Array
    scale: Array
    density: Density
    scaled_by: int | None = None
    scaling: Scaling | None = None
    shifted_by: int | None = None
    local: Array | None = None
    correlation: Correlation | None = None

    @property
    def depends(self) -> bool:
        """Whether it depends on any of the prior's own hyperparameters."""
        correlated = self.correlation is not None and len(self.correlation.positions) > 0
        return correlated or self.scaling is not None or self.shifted_by is not None

    def at(self, theta: Array, among: Selection = slice(None)) -> tuple[Array, Array]:
        """The k locations and log scales, or some, at a parameter vector or each of a batch."""
        loc, log_scale = (
            self.loc[among],
            np.log(self.scale[among]) + np.zeros((*theta.shape[:-1], 1)),
        )
        if self.shifted_by is not None:
            loc = loc + theta[..., [self.shifted_by]]
        if self.scaled_by is not None:
            log_scale += theta[..., [self.scaled_by]]
        if self.scaling is not None:
            factors = self.scaling.log_factors(theta[..., self.scaling.positions])
            factors = factors if factors.shape[-1] == 1 else factors[..., among]
            log_scale += factors.clip(-LOG_FACTOR_LIMIT, LOG_FACTOR_LIMIT)
        return loc, log_scale

    def scales(self, theta: Array) -> Array:
        """The k scales, with exact zeros for coefficients that are switched off or pruned."""
        log_scale = self.at(theta)[1]
        if self.local is None:
            return np.exp(log_scale)
        return np.exp(log_scale) * (log_scale > np.log(self.scale) - LOG_FACTOR_LIMIT + 1e-6)

    def pullback(self, theta: Array, by_loc: Array, by_log_scale: Array, gradient: Array) -> None:
        """Add to `gradient` what derivatives in the results of `at` mean for hyperparameters."""
        if self.shifted_by is not None:
            gradient[..., self.shifted_by] += by_loc.sum(axis=-1)
        if self.scaling is not None:
            positions = self.scaling.positions
            gradient[..., positions] += self.scaling.pullback(theta[..., positions], by_log_scale)

    def joint_precision(self, theta: Array) -> sparse.csr_array:
        """The precision of the standardised quantities of a part with a `correlation`."""
        assert self.correlation is not None
        first, second, kind = self.correlation.pattern
        table = self.correlation.precision(theta[self.correlation.positions])[0]
        return sparse.csr_array((table[kind], (first, second)), 2 * (len(self.scale),))

    def correlation_slopes(self, theta: Array, moments: Array) -> Array:
        """The gradient of the log density in the correlation's hyperparameters, by differences.

        `moments` holds the total of z[first] * z[second] for each kind of entry.
        """
        assert self.correlation is not None
        count = len(self.correlation.positions)
        steps = _STEP * np.vstack([np.eye(count), -np.eye(count)])
        tables, logs = self.correlation.precision(
            theta[..., None, self.correlation.positions] + steps
        )
        twice = logs - np.vecdot(tables, moments[..., None, :])
        return (twice[..., :count] - twice[..., count:]) / (4 * _STEP)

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
    learned : tuple of int
        The hyperparameters that are set by maximising the marginal likelihood.
    """

    size: int
    parts: tuple[PriorPart, ...]
    log_jacobian: float = 0.0
    has_evidence: bool = True
    learned: tuple[int, ...] = ()

    @property
    def local(self) -> Array:
        """The hyperparameters that each belong to one coefficient."""
        found = [part.local for part in self.parts if part.local is not None]
        return np.concatenate([np.empty(0, int), *found])

    @property
    def switches(self) -> Array:
        """Those of them that are 0 or 1."""
        found = [part.columns for part in self.parts if part.density.discrete]
        return np.concatenate([np.empty(0, int), *found])
