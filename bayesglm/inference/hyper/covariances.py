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

from bayesglm.arrays import Array
from bayesglm.inference.proposal import StudentComponent
from bayesglm.priors.correlations import LARGEST_ATANH, cholesky_factor
from bayesglm.priors.joint import JointPrior

# The least and the most of an effect's seen variance that is taken to be its own.
_SHARES = 0.1, 0.9
# Uneven levels act as if they had less noise. On seven tables, powers of 0.5 to 0.7 served alike.
_UNEVEN = 2 / 3
_STEP = 1e-5
# Past this sd of a log scale, the plateau at zero lies under nine nats below the peak.
_MAY_FADE = 0.12
# How far the log scale falls, its sd there, and the share of its partials that is left.
_FADING = (0.8, 0.45, 1.0), (2.2, 1.2, 0.3)
# That of a partial under the default prior.
_FREE_SD = 0.5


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

    @cached_property
    def shares(self) -> Array:
        """How much of each effect's variance with its noise is its own, at the peak."""
        # Without noise, n levels would give a log sd a variance of 1 / 2n.
        return ((2 * self.levels * self.sds**2) ** (-_UNEVEN / 2)).clip(*_SHARES)

    def steps(self, hyper: Array) -> Array:
        """Each row's coordinates, which at the peak are zero and move as the hyperparameters do."""
        return self._rooted(hyper) @ self._inverse_slopes

    def reordered(self, hyper: Array, back: bool = False) -> Array:
        """The partials that the effects would have in their `order`, or the inverse of that."""
        rows, found = self._factor(hyper)[:, self.order.argsort() if back else self.order].T, []
        while rows.shape[1] > 1:
            found.append(partials := np.einsum("km,kjm->jm", rows[:, 0], rows[:, 1:]))
            rows = rows[:, 1:] - rows[:, :1] * partials
            rows /= np.linalg.norm(rows, axis=0) + 1e-300
        most = np.tanh(LARGEST_ATANH)
        return np.arctanh(np.vstack(found).clip(-most, most)).T

    def log_volume(self, hyper: Array) -> Array:
        """The log Jacobian of the plain correlations (Lewandowski, Kurowicka and Joe 2009)."""
        values, size = hyper[:, self.partials], len(self.scales)
        return -np.logaddexp(values, -values) @ (size - np.triu_indices(size, 1)[0])

    def plateaus(self, main: StudentComponent) -> Iterator[StudentComponent]:
        """Proposals for `reordered` points at which an effect fades, and so frees its partials."""
        pairs = np.array(np.triu_indices(len(self.scales), 1))
        for rank, effect in enumerate(self.order):
            scale, own = self.scales[effect], self.partials[(pairs == rank).any(axis=0)]
            for fall, sd, kept in _FADING if self.sds[effect] > _MAY_FADE else ():
                center, covariance = main.center.copy(), main.root @ main.root.T
                center[scale], center[own] = self.peak[scale] - fall, kept * center[own]
                covariance[freed := np.r_[scale, own]] = covariance[:, freed] = 0
                covariance[freed, freed] = np.r_[sd, np.full(len(own), _FREE_SD)] ** 2
                yield replace(main, center=center, root=np.linalg.cholesky(covariance))

    def _rooted(self, hyper: Array) -> Array:
        values, axes = np.linalg.eigh(self._whitener @ self._seen(hyper) @ self._whitener)
        values = values.clip(min=1e-12)
        # This bends as the inverse cube root does, but has no bound.
        roots = (np.log(values) + 4 - 4 / np.sqrt(values)) / 3
        first, second = np.triu_indices(len(self.scales))
        return (axes * roots[:, None] @ axes.mT)[:, first, second]

    def _seen(self, hyper: Array) -> Array:
        sds = np.sqrt(self.shares) * np.exp((hyper - self.peak)[:, self.scales].clip(max=12))
        factor = self._factor(hyper) * sds[..., None]
        return factor @ factor.mT + np.diag(1 - self.shares)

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
