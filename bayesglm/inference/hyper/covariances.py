"""Coordinates for the covariance matrix of three or more effects in each level.

The hyperparameters are log sds and partial correlations, but the data show the matrix plus the
noise of each level's estimates. Its likelihood is like a Wishart's, which is nearly Normal in the
inverse cube root (Sprott 1973). Given an effect that is barely seen, a partial correlation lies
in a funnel, so samples take such effects last.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from bayesglm.arrays import Array
from bayesglm.inference.proposal import StudentComponent
from bayesglm.priors.correlations import LARGEST_ATANH, cholesky_factor
from bayesglm.priors.joint import JointPrior

# The least and the most of an effect's seen variance that is taken to be its own.
_SHARES = 0.03, 0.85
# Uneven levels act as if they had less noise. On seven tables, powers of 0.5 to 0.7 served alike.
_UNEVEN = 2 / 3
_STEP = 1e-5
# Past this sd of a log scale, the plateau at zero lies under nine nats below the peak.
_MAY_FADE = 0.12
# How far a log scale falls on the way there, and its sd at that depth.
_FADING = (0.8, 0.45), (2.2, 1.2)
# A Normal's sd is its precision to the power -0.5, but with few levels that overdoes it.
_NARROWING = 0.4


@dataclass(frozen=True, eq=False)
class Covariance:
    """The positions of the log `scales` and the `partials`, and the values at the `peak`.

    Attributes
    ----------
    sds : ndarray
        Those of the log scales, at the peak.
    levels : int
    """

    scales: Array
    partials: Array
    peak: Array
    sds: Array
    levels: int

    @classmethod
    def each(cls, prior: JointPrior, first: int, peak: Array, sds: Array) -> Iterator[Covariance]:
        """Among the parameters from `first` on, which have these posterior `sds`."""
        for part in prior.parts:
            if part.scaling is None or part.correlation is None:
                continue
            scales, partials = part.scaling.positions - first, part.correlation.positions - first
            if 1 < len(partials) == len(scales) * (len(scales) - 1) // 2:
                yield cls(scales, partials, peak, sds[scales], len(part.loc) // len(scales))

    @property
    def positions(self) -> Array:
        """Those of all its hyperparameters."""
        return np.r_[self.scales, self.partials]

    @property
    def order(self) -> Array:
        """The effects, from the best known on."""
        return self.sds.argsort()

    def steps(self, hyper: Array) -> Array:
        """Each row's coordinates, which at the peak are zero and move as the hyperparameters do."""
        return self._rooted(hyper) @ self._inverse_slopes

    def sheared(self, hyper: Array) -> Array:
        """The partials of the effects in their `order`, standardised given the scales."""
        return (_partials(self._factor(hyper)[:, self.order]) - self._center) / self._spreads(hyper)

    def unsheared(self, points: Array) -> Array:
        """The inverse of `sheared`."""
        values = self._center + self._spreads(points) * points[:, self.partials]
        return _partials(cholesky_factor(values, len(self.scales))[:, self.order.argsort()])

    def log_jacobian(self, points: Array, hyper: Array) -> Array:
        """That of `unsheared`, through plain correlations (Lewandowski, Kurowicka and Joe 2009)."""
        sd = self._spreads(points)
        before, after = self._center + sd * points[:, self.partials], hyper[:, self.partials]
        cosines = np.logaddexp(after, -after) - np.logaddexp(before, -before)
        return cosines @ (len(self.scales) - self._pairs[0]) + np.log(sd).sum(axis=1)

    def plain(self, hyper: Array) -> Array:
        """The correlations as they are reported."""
        factor, (first, second) = self._factor(hyper), self._pairs
        return (factor @ factor.mT)[:, first, second]

    def plateaus(self, main: StudentComponent) -> Iterator[StudentComponent]:
        """Proposals for the points at which an effect fades."""
        for scale in self.scales[self.sds > _MAY_FADE]:
            for fall, sd in _FADING:
                center, covariance = main.center.copy(), main.root @ main.root.T
                covariance[scale] = covariance[:, scale] = 0
                center[scale], covariance[scale, scale] = self.peak[scale] - fall, sd**2
                root = np.linalg.cholesky(covariance)
                yield replace(main, center=center, root=root, tilts=np.empty(0))

    def _spreads(self, hyper: Array) -> Array:
        """Roughly, the sd of each partial in the `order` given the scales, under LKJ(2)."""
        shares = expit(logit(self._shares) + 2 * (hyper - self.peak)[:, self.scales])[:, self.order]
        first, second = self._pairs
        data = self.levels * shares[:, first] * shares[:, second]
        return (data + len(self.scales) + 2 - first) ** -_NARROWING

    @cached_property
    def _center(self) -> Array:
        return _partials(self._factor(self.peak[None])[:, self.order])

    @cached_property
    def _shares(self) -> Array:
        """How much of each effect's variance with its noise is its own, at the peak."""
        # Without noise, n levels would give a log sd a variance of 1 / 2n.
        return (1 / (np.sqrt(2 * self.levels) * self.sds)).clip(*_SHARES)

    @property
    def _pairs(self) -> tuple[Array, ...]:
        return np.triu_indices(len(self.scales), 1)

    def _rooted(self, hyper: Array) -> Array:
        values, axes = np.linalg.eigh(self._whitener @ self._seen(hyper) @ self._whitener)
        values = values.clip(min=1e-12)
        # This bends as the inverse cube root does, but has no bound.
        roots = (np.log(values) + 4 - 4 / np.sqrt(values)) / 3
        return (axes * roots[:, None] @ axes.mT)[:, *np.triu_indices(len(self.scales))]

    def _seen(self, hyper: Array) -> Array:
        shares = self._shares**_UNEVEN
        sds = np.sqrt(shares) * np.exp((hyper - self.peak)[:, self.scales].clip(max=12))
        factor = self._factor(hyper) * sds[..., None]
        return factor @ factor.mT + np.diag(1 - shares)

    def _factor(self, hyper: Array) -> Array:
        return cholesky_factor(hyper[:, self.partials], len(self.scales))

    @cached_property
    def _whitener(self) -> Array:
        values, axes = np.linalg.eigh(self._seen(self.peak[None])[0])
        return axes / np.sqrt(values) @ axes.T

    @cached_property
    def _inverse_slopes(self) -> Array:
        moved = self.peak + _STEP * np.eye(len(self.peak))[self.positions]
        return np.linalg.pinv(self._rooted(moved) / _STEP)


def _partials(factors: Array) -> Array:
    """The inverse of `cholesky_factor`, for any square root of each correlation matrix."""
    rows, found = factors.T, []
    while rows.shape[1] > 1:
        found.append(cosines := np.einsum("km,kjm->jm", rows[:, 0], rows[:, 1:]))
        rows = rows[:, 1:] - rows[:, :1] * cosines
        rows /= np.linalg.norm(rows, axis=0) + 1e-300
    most = np.tanh(LARGEST_ATANH)
    return np.arctanh(np.vstack(found).clip(-most, most)).T
