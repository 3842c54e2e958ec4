"""The Gaussian that a prior and the rows' sites make, and its axes in each level."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesglm.arrays import Array
from bayesglm.inference.ep.prior import PriorAt
from bayesglm.inference.ep.rows import Batch, Quadratic
from bayesglm.inference.ep.rules import MOST_AXES, Spread, rotations
from bayesglm.linalg.arrow import ArrowCovariance, Partition
from bayesglm.linalg.levels import IndependentLevels


@dataclass(frozen=True, eq=False)
class Product:
    """The Gaussian product of a prior and some sites; its mean is measured from the origin."""

    prior: PriorAt
    sites: Quadratic
    mean: Array
    covariance: ArrowCovariance
    log_mass: float

    @classmethod
    def of(
        cls, partition: Partition, prior: PriorAt, sites: Quadratic, factor: float = 1
    ) -> Product:
        """With the sites raised to the power `factor`."""
        precision, vector = prior.precision.plus(sites.precision, factor), factor * sites.vector
        vector = vector + prior.vector
        mean, covariance, log_determinant = precision.solved(partition, vector, prior.coupling)
        log_mass = prior.constant + (vector @ mean - log_determinant) / 2
        return cls(prior, sites, mean, covariance, float(log_mass))

    @cached_property
    def axes(self) -> Array:
        """Each level's z and further axes, as d x 2 x d x L weights on `lean @ core` and `own`.

        Each comes from the total of the level's predictors, weighted by their information on one
        of its coefficients. They are uncorrelated, and zero once its rows can tell no more apart.
        Where there are many, each level's further axes are then rotated at random.
        """
        prior, covariance = self.prior.precision, self.covariance
        if not len(prior.blocks):
            return np.empty((1, 2, 0, 1))
        found = np.stack([prior.blocks, self.sites.precision.blocks], axis=1)
        if prior.chain is not None:
            found[0, 0, 0] += np.r_[prior.chain, 0] + np.r_[0, prior.chain]
            # A time without rows still passes on its neighbours' shapes.
            found[0, :, 0, found[0, 1, 0] == 0] = 0, 1
        found = covariance.unit(found)
        for at in range(1, len(found)):
            repeated = covariance.overlap(found[:at], found[at])
            found[at] -= np.einsum("jl,jsal->sal", repeated, found[:at])
            # Rounding leaves about this much of an axis that repeats the others.
            distinct = covariance.overlap(found[at], found[at]) > 1e-10
            found[at] = covariance.unit(found[at] * distinct)
        if len(found) > MOST_AXES:
            # Or else all levels would share the errors of one spherical rule, which would add up.
            turns = rotations(found.shape[-1], len(found) - 1)
            found[1:] = np.einsum("ljk,ksal->jsal", turns, found[1:])
        return found

    def spread(self, batch: Batch) -> Spread:
        """The distribution of a batch's predictors."""
        rows, moments = batch.rows, self.covariance.of_rows(batch.rows)
        if not batch.has_levels:
            link = np.sqrt(moments.variance)[None]
        else:
            lean, own = self.axes.take(rows.level, axis=-1).swapaxes(0, 1)
            link = (lean * moments.with_lean + own * moments.with_own).sum(axis=1)
        shared = np.sqrt((moments.variance - (rows.values * moments.with_own).sum(axis=0)).clip(0))
        return replace(
            Spread.of(rows.dot(*self._split_mean), moments.variance, link), shared=shared
        )

    @cached_property
    def _split_mean(self) -> tuple[Array, Array]:
        return self.covariance.partition.split(self.mean)


def widened(
    covariance: ArrowCovariance, gaussian: Product, tilted: list[tuple[Array, Array]]
) -> ArrowCovariance:
    """With some levels' `tilted` covariances, which were found on the axes of `gaussian`.

    Sites act along their rows alone, so they cannot match one in every direction.
    """
    if not tilted:
        return covariance
    at, found = (np.concatenate(each, axis=-1) for each in zip(*tilted, strict=True))
    own, variances = gaussian.covariance.own, covariance.own.variances.copy()
    loadings = own.within(gaussian.axes[:, 1])[..., at]
    added = np.einsum("jkl,kbl->jbl", found - np.eye(len(found))[..., None], loadings)
    variances[..., at] = own.variances[..., at] + np.einsum("jal,jbl->abl", loadings, added)
    return replace(covariance, own=IndependentLevels(variances))
