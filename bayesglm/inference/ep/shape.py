"""What the corrections do to a fixed point's Gaussian, in units of its own sds.

In those units they vary slowly with the hyperparameters, so one node can lend them to another.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayesglm.arrays import Array
from bayesglm.inference import tolerances
from bayesglm.inference.ep.contrasts import covariance_change
from bayesglm.inference.ep.levels import LevelShapes
from bayesglm.inference.ep.propagation import FixedPoint
from bayesglm.posterior.arrow import ArrowGaussian, CornishFisher
from bayesglm.posterior.crossings import Crossings

NEGLIGIBLE_SKEWNESS = 0.01
# A 95% limit moves by this many sds for each unit of a series' first term.
_LIMIT_PER_TERM = 1.96**2 - 1


@dataclass(frozen=True, eq=False)
class CoreShape:
    """The corrections along some directions of the core.

    Attributes
    ----------
    directions, loadings : ndarray
        R x p combinations with unit variance, and the core's covariance with each.
    shift, widening, series : ndarray
        What each adds to its mean, to its variance and to its shape.
    axes, contrasts, excess : ndarray
        Uncorrelated combinations, the core's covariance with each, and what their own gains.
    ridges : tuple of ndarray
        As in `CornishFisher`.
    log_mass : float
        What it all adds to the log evidence.
    crossings : Crossings or None
        As in `CornishFisher`, for the sds that the shape was found with.
    """

    directions: Array
    loadings: Array
    shift: Array
    widening: Array
    series: Array
    axes: Array
    contrasts: Array
    excess: Array
    ridges: tuple[Array, Array, Array]
    log_mass: float
    crossings: Crossings | None

    def carried(self, covariance: Array) -> CoreShape:
        """The same, for another covariance of the core."""
        directions, loadings, _ = standardised(self.directions, covariance)
        axes = uncorrelated(self.axes, covariance)
        return replace(
            self, directions=directions, loadings=loadings, axes=axes, contrasts=axes @ covariance
        )

    def posterior(self, point: FixedPoint, levels: LevelShapes) -> ArrowGaussian:
        """The corrected posterior of the coefficients."""
        loadings = self.loadings
        before, step = point.covariance, self.shift @ loadings
        change = (loadings.T * self.widening) @ loadings
        change += self.contrasts.T @ covariance_change(self.excess) @ self.contrasts
        after = replace(before, core=before.core + change)
        center = point.theta[: len(point.gaussian.mean)]
        center = center + before.partition.join(step, before.follow(step))
        kept = np.abs(self.series).max(axis=0) > NEGLIGIBLE_SKEWNESS / 6
        # Corrections far past their limits can narrow a direction to nothing.
        directions, _, vary = standardised(self.directions[kept], after.core)
        units, series = after.unit(levels.directions), self.series[:, kept][:, vary]
        expansion = CornishFisher(
            directions, series, units, levels.series, self.ridges, self.crossings
        )
        return ArrowGaussian(center, after, expansion)

    def effects(self, covariance: Array) -> Array:
        """How far it moves the evidence and each coefficient, as shares of the targets."""
        sd = np.sqrt(np.diag(covariance))
        links, contrasts = self.loadings / sd, self.contrasts / sd
        widening = self.widening @ links**2
        widening += (contrasts * (covariance_change(self.excess) @ contrasts)).sum(axis=0)
        return np.r_[
            self.log_mass / tolerances.evidence(0),
            self.shift @ links / tolerances.MEAN_TARGET,
            widening / 2 / tolerances.SD_TARGET,
            self.series[0] @ (links**2 * links) * _LIMIT_PER_TERM / tolerances.QUANTILE_TARGET,
        ]


class Corrected(NamedTuple):
    """A shape, and the measurements that its verdict rests on; see `Correction`."""

    shape: CoreShape
    left_over: Array
    events: float
    se: float
    figures: Mapping[str, float]


@dataclass(frozen=True, eq=False)
class Lenders:
    """The nodes that were corrected in full.

    The `effects` of neighbours differ by up to `change`, over distances of up to `span`. A row can
    be skewed where no coefficient of its curve is, so a borrower's rows must have like `leverages`.
    """

    nodes: tuple[Array, ...] = ()
    found: tuple[Corrected, ...] = ()
    effects: tuple[Array, ...] = ()
    leverages: tuple[Array, ...] = ()
    change: float = 0.0
    span: float = 1e-9

    def joined(self, node: Array, found: Corrected, point: FixedPoint) -> Lenders:
        """With one more."""
        effects = found.shape.effects(point.gaussian.covariance.core)
        change, span = self.change, self.span
        if self.nodes:
            at, distance = self._nearest(node)
            change, span = (
                max(change, np.abs(effects - self.effects[at]).max()),
                max(span, distance),
            )
        # Ridges are not in units of sds.
        if len(found.shape.ridges[0]) or not np.isfinite(effects).all():
            change = np.inf
        nodes, every = (*self.nodes, node), (*self.found, found)
        leverages = (*self.leverages, np.concatenate(point.leverage))
        return Lenders(nodes, every, (*self.effects, effects), leverages, change, span)

    def lend(self, node: Array, point: FixedPoint) -> Corrected | None:
        """The nearest one's corrections, once every direction has been tried, if they serve."""
        if len(self.nodes) <= max(len(node), 2):
            return None
        at, distance = self._nearest(node)
        skewness = np.abs(np.concatenate(point.leverage) - self.leverages[at]).max()
        of_rows = skewness / 6 * _LIMIT_PER_TERM / tolerances.QUANTILE_TARGET
        if max(self.change * max(distance / self.span, 1), of_rows) > tolerances.LENT_CORRECTION:
            return None
        shape = self.found[at].shape.carried(point.gaussian.covariance.core)
        return self.found[at]._replace(shape=shape)

    def _nearest(self, node: Array) -> tuple[int, float]:
        distances = np.linalg.norm(np.array(self.nodes) - node, axis=1)
        return int(distances.argmin()), distances.min()


def uncorrelated(combinations: Array, covariance: Array) -> Array:
    """Combinations with the same span, and the identity for their covariance."""
    lower = np.linalg.cholesky(combinations @ covariance @ combinations.T)
    return np.linalg.solve(lower, combinations)


def standardised(combinations: Array, covariance: Array) -> tuple[Array, Array, Array]:
    """Those that vary, with unit variance; the covariance times them; and which they are."""
    loadings = combinations @ covariance
    variances = np.vecdot(loadings, combinations)
    sd = np.sqrt(variances[kept := variances > 1e-200])[:, None]
    return combinations[kept] / sd, loadings[kept] / sd, kept
