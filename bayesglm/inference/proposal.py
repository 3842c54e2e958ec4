"""A mixture of multivariate Student-t distributions to sample from and to adapt."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Protocol

import numpy as np
from scipy.special import gammainccinv, gammaln, ndtr

from bayesglm.arrays import Array
from bayesglm.inference.accuracy import effective_size
from bayesglm.inference.newton import Curvature
from bayesglm.linalg.quadrature import even_normals, systematic_picks

# The mean of sqrt(1 + z^2) under a standard Normal.
_MEAN_HYPOTENUSE = 1.3545
_SCORES = np.linspace(-6.2, 6.2, 400)


@dataclass(frozen=True, eq=False)
class StudentComponent:
    """A Student-t with scale matrix `root @ root.T`, and its share of a mixture.

    Along each of the first few axes, a tilt t stretches one tail by e^t and the other by e^-t.
    """

    share: float
    center: Array
    root: Array
    df: float
    tilts: Array = field(default_factory=lambda: np.empty(0))

    def leaning(self, combinations: Array, skewness: Array) -> StudentComponent:
        """Turn the first axes to the most skewed of some combinations, and tilt them to match."""
        axes, tilts = np.empty((0, len(self.center))), []
        for at in np.argsort(-np.abs(skewness))[: np.sum(np.abs(skewness) > 0.25)][:24]:
            axis = combinations[at] @ self.root
            axis = axis / np.linalg.norm(axis)
            axis = axis - (axes @ axis) @ axes
            if (length := np.linalg.norm(axis)) > 0.7:
                axes = np.vstack([axes, axis / length])
                tilts.append(_tilt(skewness[at]) * length)
        if not tilts:
            return self
        rotation = np.linalg.qr(axes.T, mode="complete").Q
        rotation[:, : len(axes)] = axes.T
        return replace(self, root=self.root @ rotation, tilts=np.array(tilts))

    def log_density(self, theta: Array) -> Array:
        """The log density times the share, for each row of `theta`."""
        inverse, constant = self._inverse
        z = inverse @ self._steps(theta)
        if count := len(self.tilts):
            (shift, unit), tilts = (each[:, None] for each in self._standard), self.tilts[:, None]
            tilted = shift + unit * z[:count]
            hypotenuse = np.sqrt(1 + tilted**2)
            z[:count] = tilted * np.cosh(tilts) - hypotenuse * np.sinh(tilts)
            slopes = np.cosh(tilts) - tilted / hypotenuse * np.sinh(tilts)
            constant = constant + np.log((slopes * unit).prod(axis=0))
        radii = np.einsum("pm,pm->m", z, z)
        return constant - (self.df + len(self.center)) / 2 * np.log(1 + radii / self.df)

    def from_normals(self, radial: Array, normals: Array) -> Array:
        """The points that standard Normal values stand for."""
        z = np.multiply(normals.T, _stretches(radial, self.df), order="C")
        if count := len(self.tilts):
            (shift, unit), tilts = (each[:, None] for each in self._standard), self.tilts[:, None]
            tilted = z[:count] * np.cosh(tilts) + np.sqrt(1 + z[:count] ** 2) * np.sinh(tilts)
            z[:count] = (tilted - shift) / unit
        return (self.root @ z + self.center[:, None]).T

    def refitted(self, theta: Array, weights: Array) -> StudentComponent:
        """Move towards the moments of weighted points, as far as their number justifies."""
        share = weights.sum()
        weights = weights / share
        count, size, tilted = effective_size(weights), len(self.center), len(self.tilts)
        z = self._inverse[0] @ self._steps(theta)
        mean = z @ weights
        z -= mean[:, None]
        moments = (z * weights) @ z.T
        trust = count / (count + 5 + size**2 / 2)
        spread = trust * moments + (1 - trust) * np.eye(size)
        # The tilted axes are few, so the points say enough about each of them.
        variances, own_trust = np.diag(moments)[:tilted] + 1e-12, count / (count + 20)
        stretch = np.ones(size)
        stretch[:tilted] = np.sqrt((1 + own_trust * (variances - 1)) / np.diag(spread)[:tilted])
        skewness = (z[:tilted] ** 2 * z[:tilted]) @ weights / variances**1.5
        tilts = self.tilts + count / (count + 100) * (_tilt(skewness) - self.tilts)
        center = self.center + self.root @ mean * count / (count + 2 + size)
        root = self.root @ (stretch[:, None] * np.linalg.cholesky(spread))
        return StudentComponent(share, center, root, self.df, tilts)

    def _steps(self, theta: Array) -> Array:
        """From the center to each point, as p x m: NumPy is slow along a short last axis."""
        return np.subtract(theta.T, self.center[:, None], order="C")

    @cached_property
    def _standard(self) -> tuple[Array, Array]:
        """Each tilted axis's mean, and a little less than its sd, to leave room in its tail."""
        sinh = np.sinh(self.tilts)
        return _MEAN_HYPOTENUSE * sinh, np.sqrt(1 + (3 - _MEAN_HYPOTENUSE**2) * sinh**2) / 1.1

    @cached_property
    def _inverse(self) -> tuple[Array, float]:
        size = len(self.center)
        units = np.linalg.norm(self.root, axis=1)
        standard = self.root / units[:, None]
        log_volume = np.linalg.slogdet(standard)[1] + np.log(units).sum()
        constant = gammaln((self.df + size) / 2) - gammaln(self.df / 2)
        constant += np.log(self.share) - log_volume - size * np.log(self.df * np.pi) / 2
        return np.linalg.inv(standard) / units, constant


class Jumps(Protocol):
    """A distribution from which a chain can be offered a new state."""

    def draw(self, count: int, rng: np.random.Generator, even: bool = True) -> Array:
        """Points that are evenly spread, or else independent."""

    def log_density(self, theta: Array) -> Array:
        """The log density at each row of `theta`."""


@dataclass(frozen=True, eq=False)
class Proposal:
    """A mixture whose shares sum to one."""

    components: tuple[StudentComponent, ...]

    @classmethod
    def around(cls, gaussians: Sequence[tuple[Array, Curvature]]) -> Proposal:
        """Equal shares around some Gaussians, with tails as heavy as the dimension can afford."""
        share = 1 / len(gaussians)
        return cls(
            tuple(
                StudentComponent(share, at, curvature.root, len(at) + 3.0)
                for at, curvature in gaussians
            )
        )

    @property
    def size(self) -> int:
        """The number of parameters."""
        return len(self.components[0].center)

    def draw(self, count: int, rng: np.random.Generator, even: bool = True) -> Array:
        """Points that are evenly spread, or else independent."""
        shape = count, self.size + 2
        normals = even_normals(*shape, rng) if even else rng.standard_normal(shape)
        if len(self.components) == 1:
            return self.components[0].from_normals(normals[:, 0], normals[:, 1:-1])
        edges = np.cumsum([component.share for component in self.components])[:-1]
        chosen = np.searchsorted(edges, ndtr(normals[:, 0]))
        theta = np.empty((count, self.size))
        for index, component in enumerate(self.components):
            own = normals[chosen == index]
            theta[chosen == index] = component.from_normals(own[:, 1], own[:, 2:])
        return theta

    def log_density(self, theta: Array) -> Array:
        """The log density at each row of `theta`."""
        if len(self.components) == 1:
            return self.components[0].log_density(theta)
        parts = np.array([component.log_density(theta) for component in self.components])
        highest = parts.max(axis=0)
        return highest + np.log(np.exp(parts - highest).sum(axis=0))

    def refitted(self, theta: Array, weights: Array) -> Proposal:
        """One EM step towards weighted points; every component keeps a small share."""
        if len(self.components) == 1:
            return Proposal((replace(self.components[0].refitted(theta, weights), share=1.0),))
        parts = np.array([component.log_density(theta) for component in self.components])
        claims = np.exp(parts - parts.max(axis=0))
        claims *= weights / claims.sum(axis=0)
        pairs = zip(self.components, claims, strict=True)
        components = [
            component.refitted(theta, own) for component, own in pairs if own.sum() > 1e-12
        ]
        return Proposal._shared(
            components, np.array([component.share + 0.03 for component in components])
        )

    def split(self, theta: Array, weights: Array, extra: int, rng: np.random.Generator) -> Proposal:
        """Add components at some of the weighted points, to be refitted."""
        main = max(self.components, key=lambda component: component.share)
        centers = theta[systematic_picks(weights, extra, rng)]
        components = [
            *self.components,
            *(replace(main, center=at, root=0.7 * main.root) for at in centers),
        ]
        return Proposal._shared(components, np.ones(len(components)))

    def joined(self, others: Sequence[StudentComponent], share: float) -> Proposal:
        """Give a share of the points to some more components."""
        shares = [component.share * (1 - share) for component in self.components]
        return Proposal._shared(
            [*self.components, *others], np.r_[shares, np.full(len(others), share / len(others))]
        )

    def defended(self, df: float) -> Proposal:
        """Give a tenth of the points to a wide, heavy-tailed component over the whole mixture."""
        shares = np.array([component.share for component in self.components])
        center = shares @ np.array([component.center for component in self.components])
        columns = [
            np.column_stack([b.root, b.center - center]) * b.share**0.5 for b in self.components
        ]
        root = np.linalg.qr(np.hstack(columns).T).R.T
        guard = StudentComponent(1.0, center, 1.3 * root, df)
        return Proposal._shared([*self.components, guard], np.r_[shares, 1 / 9])

    @classmethod
    def _shared(cls, components: Sequence[StudentComponent], sizes: Array) -> Proposal:
        pairs = zip(components, sizes / sizes.sum(), strict=True)
        return cls(tuple(replace(component, share=share) for component, share in pairs))


def _tilt(skewness: Array) -> Array:
    return np.clip(0.6 * skewness, -0.7, 0.7)


def _stretches(scores: Array, df: float) -> Array:
    """For Normal scores, the factors that turn a Normal into a Student-t."""
    logs, places = _log_stretches(df), (scores - _SCORES[0]) / (_SCORES[1] - _SCORES[0])
    # `np.interp` would search the even grid for each score.
    at = (places := places.clip(0, len(logs) - 1.000001)).astype(np.intp)
    return np.exp(logs[at] + (places - at) * np.diff(logs)[at])


@lru_cache
def _log_stretches(df: float) -> Array:
    return -np.log(gammainccinv(df / 2, ndtr(_SCORES)) * 2 / df) / 2
