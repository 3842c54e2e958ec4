"""A mixture of multivariate Student-t distributions to sample from and to adapt."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import gammainccinv, gammaln, ndtr

from bayesglm.arrays import Array
from bayesglm.inference.accuracy import effective_size
from bayesglm.inference.newton import Curvature
from bayesglm.posterior.rules import even_normals, systematic_picks


@dataclass(frozen=True, eq=False)
class StudentBell:
    """A Student-t with scale matrix `root @ root.T`, and its share of a mixture."""

    share: float
    center: Array
    root: Array
    df: float

    def log_density(self, theta: Array) -> Array:
        """The log density times the share, for each row of `theta`."""
        inverse, constant = self._inverse
        z = (theta - self.center) @ inverse.T
        radii = np.einsum("mp,mp->m", z, z)
        return constant - (self.df + len(self.center)) / 2 * np.log1p(radii / self.df)

    def from_normals(self, radial: Array, normals: Array) -> Array:
        """The points that standard Normal values stand for."""
        stretch = np.exp(np.interp(radial, *_log_stretches(self.df)))
        return self.center + (normals * stretch[:, None]) @ self.root.T

    def refitted(self, theta: Array, weights: Array) -> StudentBell:
        """Move towards the moments of weighted points, as far as their number justifies."""
        share = weights.sum()
        weights = weights / share
        count, size = effective_size(weights), len(self.center)
        z = (theta - self.center) @ self._inverse[0].T
        mean = weights @ z
        z = (z - mean) * np.sqrt(weights)[:, None]
        trust = count / (count + 5 + size**2 / 2)
        spread = trust * z.T @ z + (1 - trust) * np.eye(size)
        center = self.center + self.root @ mean * count / (count + 2 + size)
        return StudentBell(share, center, self.root @ np.linalg.cholesky(spread), self.df)

    @cached_property
    def _inverse(self) -> tuple[Array, float]:
        size = len(self.center)
        units = np.linalg.norm(self.root, axis=1)
        standard = self.root / units[:, None]
        log_volume = np.linalg.slogdet(standard)[1] + np.log(units).sum()
        constant = gammaln((self.df + size) / 2) - gammaln(self.df / 2)
        constant += np.log(self.share) - log_volume - size * np.log(self.df * np.pi) / 2
        return np.linalg.inv(standard) / units, constant


@dataclass(frozen=True, eq=False)
class Proposal:
    """A mixture whose shares sum to one."""

    bells: tuple[StudentBell, ...]

    @classmethod
    def around(cls, gaussians: Sequence[tuple[Array, Curvature]]) -> Proposal:
        """Equal shares around some Gaussians, with tails as heavy as the dimension can afford."""
        share = 1 / len(gaussians)
        return cls(
            tuple(StudentBell(share, at, bend.root, len(at) + 3.0) for at, bend in gaussians)
        )

    @property
    def size(self) -> int:
        """The number of parameters."""
        return len(self.bells[0].center)

    def draw(self, count: int, rng: np.random.Generator, even: bool = True) -> Array:
        """Points that are evenly spread, or else independent."""
        shape = count, self.size + 2
        normals = even_normals(*shape, rng) if even else rng.standard_normal(shape)
        if len(self.bells) == 1:
            return self.bells[0].from_normals(normals[:, 0], normals[:, 1:-1])
        edges = np.cumsum([bell.share for bell in self.bells])[:-1]
        chosen = np.searchsorted(edges, ndtr(normals[:, 0]))
        theta = np.empty((count, self.size))
        for index, bell in enumerate(self.bells):
            own = normals[chosen == index]
            theta[chosen == index] = bell.from_normals(own[:, 1], own[:, 2:])
        return theta

    def log_density(self, theta: Array) -> Array:
        """The log density at each row of `theta`."""
        if len(self.bells) == 1:
            return self.bells[0].log_density(theta)
        parts = np.array([bell.log_density(theta) for bell in self.bells])
        highest = parts.max(axis=0)
        return highest + np.log(np.exp(parts - highest).sum(axis=0))

    def refitted(self, theta: Array, weights: Array) -> Proposal:
        """One EM step towards weighted points; every bell keeps a small share."""
        if len(self.bells) == 1:
            return Proposal((replace(self.bells[0].refitted(theta, weights), share=1.0),))
        parts = np.array([bell.log_density(theta) for bell in self.bells])
        claims = np.exp(parts - parts.max(axis=0))
        claims *= weights / claims.sum(axis=0)
        pairs = zip(self.bells, claims, strict=True)
        bells = [bell.refitted(theta, own) for bell, own in pairs if own.sum() > 1e-12]
        return Proposal._shared(bells, np.array([bell.share + 0.03 for bell in bells]))

    def split(self, theta: Array, weights: Array, extra: int, rng: np.random.Generator) -> Proposal:
        """Add bells at some of the weighted points, to be refitted."""
        main = max(self.bells, key=lambda bell: bell.share)
        centers = theta[systematic_picks(weights, extra, rng)]
        bells = [*self.bells, *(replace(main, center=at, root=0.7 * main.root) for at in centers)]
        return Proposal._shared(bells, np.ones(len(bells)))

    def defended(self, df: float) -> Proposal:
        """Give a tenth of the points to a wide, heavy-tailed bell over the whole mixture."""
        shares = np.array([bell.share for bell in self.bells])
        center = shares @ np.array([bell.center for bell in self.bells])
        columns = [np.column_stack([b.root, b.center - center]) * b.share**0.5 for b in self.bells]
        root = np.linalg.qr(np.hstack(columns).T).R.T
        guard = StudentBell(1.0, center, 1.3 * root, df)
        return Proposal._shared([*self.bells, guard], np.r_[shares, 1 / 9])

    @classmethod
    def _shared(cls, bells: Sequence[StudentBell], sizes: Array) -> Proposal:
        pairs = zip(bells, sizes / sizes.sum(), strict=True)
        return cls(tuple(replace(bell, share=share) for bell, share in pairs))


@lru_cache
def _log_stretches(df: float) -> tuple[Array, Array]:
    """A table from a Normal score to the log of the factor that turns a Normal into a Student-t."""
    scores = np.linspace(-6.2, 6.2, 400)
    return scores, -np.log(gammainccinv(df / 2, ndtr(scores)) * 2 / df) / 2
