"""Coordinates in which a prior's scale and its coefficients make no funnel.

This is partial non-centring (Papaspiliopoulos, Roberts and Skold 2007), along axes that stay about
independent whatever the hyperparameters (Kleppe 2019).
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array
from bayesglm.inference.hyper.cavity import Cavity, Conditional, effects
from bayesglm.inference.hyper.dependent import PartAt
from bayesglm.inference.terms import Differentiable
from bayesglm.linalg.levels import as_array
from bayesglm.priors.correlated import EffectScales, WithinLevels
from bayesglm.priors.joint import PriorPart, SharedScale

# More levels know their scale well, and a turn of them all would cost more than it gains.
_MOST_TURNED = 100
# A product with a basis that has a smaller share of entries is quicker as a sparse one.
_SPARSE_SHARE = 0.06


@dataclass(frozen=True, eq=False)
class Standardised:
    """The log joint with each dependent coefficient measured from its conditional mean, in sds.

    That is the non-centred form where the prior dominates, and the centred where the data do.

    Attributes
    ----------
    steady : Differentiable
        All but the `dependent` parts of the prior.
    shift, basis : ndarray, and ndarray or sparse array
        The cavities are those of a y for which the parameters are `shift + y @ basis`. That map
        keeps volumes, and the density of each dependent part.
    """

    steady: Differentiable
    dependent: tuple[PriorPart, ...]
    cavities: Mapping[PriorPart, Cavity]
    shift: Array
    basis: Any

    @classmethod
    def of(
        cls,
        steady: Differentiable,
        dependent: tuple[PriorPart, ...],
        center: Array,
        covariance: Array,
        following: Array,
    ) -> Standardised:
        """From a Gaussian given the hyperparameters in `center`.

        The coefficients at `following` are measured from their regression on the dependent ones.
        """
        direct = [part for part in dependent if part.mixing is None]
        pooled = np.concatenate([np.empty(0, int), *(part.columns for part in direct)])
        basis, turned, cavities = np.eye(len(center)), center.copy(), {}
        for part in direct:
            columns = part.columns
            turn, precisions = _axes(part, center, covariance[np.ix_(columns, columns)])
            basis[np.ix_(columns, columns)] = turn
            turned[columns] = part.loc + np.linalg.solve(turn.T, center[columns] - part.loc)
            cavities[part] = Cavity.of(part, turned, precisions)
        sd = np.sqrt(covariance[pooled, pooled])[:, None]
        correlation = covariance[np.ix_(pooled, pooled)] / sd / sd.T
        slopes = np.linalg.solve(correlation, covariance[np.ix_(pooled, following)] / sd) / sd
        basis[np.ix_(pooled, following)] = basis[np.ix_(pooled, pooled)] @ slopes
        held = sparse.csr_array(basis) if (basis != 0).mean() < _SPARSE_SHARE else basis
        return cls(steady, dependent, cavities, center - turned @ basis, held)

    @cached_property
    def cost(self) -> float:
        return self.steady.cost + 4 * sum(len(part.columns) for part in self.dependent)

    def parameters(self, x: Array) -> Array:
        """The parameter vectors that the rows of `x` stand for."""
        return self.shift + _coefficients(x, self._given(self._parts(x))) @ self.basis

    def coordinates(self, theta: Array) -> Array:
        """The inverse of `parameters`."""
        x = (theta - self.shift) @ self._inverse
        for part, own in self._given(self._parts(x)).items():
            x[:, part.columns] = own.coordinates(x[:, part.columns])
        return x

    def log_jacobian(self, x: Array) -> Array:
        """The log determinant of the derivative of `parameters`."""
        given = self._given(self._parts(x)).values()
        return sum((own.log_jacobian for own in given), np.zeros(len(x)))

    def evaluate(self, theta: Array, order: int) -> tuple[Any, ...]:
        x, parts = theta, self._parts(theta)
        theta = self.shift + (y := _coefficients(x, given := self._given(parts))) @ self.basis
        value, *gradient = self.steady.evaluate(theta, order)
        for at in (at for at in parts if at.part not in given):
            value = value + _added(at, theta, x, None, *gradient)
        gradient = [each @ self.basis.T for each in gradient]
        for at in (at for at in parts if at.part in given):
            value = (
                value + given[at.part].log_jacobian + _added(at, y, x, given[at.part], *gradient)
            )
        return np.where(value < np.inf, value, -np.inf), *gradient

    def _parts(self, x: Array) -> list[PartAt]:
        return [PartAt.of(part, x) for part in self.dependent]

    def _given(self, parts: list[PartAt]) -> dict[PriorPart, Conditional]:
        return {at.part: own.given(at) for at in parts if (own := self.cavities.get(at.part))}

    @cached_property
    def _inverse(self) -> Array:
        return np.linalg.inv(as_array(self.basis))


def _coefficients(x: Array, given: Mapping[PriorPart, Conditional]) -> Array:
    y = x.copy()
    for part, own in given.items():
        y[:, part.columns] = own.coefficients(x[:, part.columns])
    return y


def _added(
    at: PartAt, values: Array, x: Array, given: Conditional | None, gradient: Array | None = None
) -> Array:
    """A part's log density. Its slopes join `gradient`, and if it is `given`, become those in x."""
    columns = at.part.columns
    log_density, slopes = at.log_density(values[:, columns], int(gradient is not None))
    if gradient is not None and slopes is not None:
        slopes = slopes._replace(coefficients=slopes.coefficients + gradient[:, columns])
        slopes = slopes if given is None else given.pullback(x[:, columns], slopes)
        gradient[:, columns] = slopes.coefficients
        at.pullback(slopes, gradient)
    return log_density


def _axes(part: PriorPart, theta: Array, covariance: Array) -> tuple[Array, Array]:
    """A turn of the levels that leaves the prior as it is; the precision within each, once turned.

    The levels' average shares the intercept's data, so it follows the prior's scale however well
    their differences are known. Principal axes keep such directions apart.
    """
    size, scale = effects(part), np.exp(part.at(theta)[1])
    count = len(scale) // size
    blocks = (covariance / scale / scale[:, None]).reshape(size, count, size, count)
    axes = np.eye(count)
    if count <= _MOST_TURNED and _isotropic(part):
        axes = np.linalg.eigh(np.einsum("aiaj->ij", blocks))[1]
    within = np.einsum("aibg,ig->gab", blocks @ axes, axes)
    units = scale.reshape(size, count)
    turn = np.kron(np.eye(size), axes.T) * scale / scale[:, None]
    return turn, np.linalg.inv(within).T / units / units[:, None]


def _isotropic(part: PriorPart) -> bool:
    return (
        part.density.gaussian
        and part.shifted_by is None
        and isinstance(part.scaling, SharedScale | EffectScales | None)
        and isinstance(part.correlation, WithinLevels | None)
    )
