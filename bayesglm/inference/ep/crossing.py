"""What a level's integral misses where its rows also lie in thin levels of another term.

It takes the rows to be independent given its axes. But those are their totals, so each row's share
of the other term pulls the rest the opposite way. And a row skews the sum of its effects more than
it does any one. Third cumulants give the leading terms of both (Opper, Paquet and Winther 2013).
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bayesglm.arrays import Array
from bayesglm.inference.ep.product import Product
from bayesglm.inference.ep.rows import Batch
from bayesglm.inference.ep.rules import Spread, joined_runs
from bayesglm.posterior.crossings import Crossings

# Less skewness moves no predicted limit by a fifth of its allowance, though the link triples it.
_SLIGHT_SKEWNESS = 0.02
# A row with less of its variance off its level's axes is integrated well enough.
_SLIGHT_REST = 0.05
# In a larger level, each row is a small part of the totals, and its pairs would be many.
_MOST_PAIRED = 48
# An effect with less of the variance that a row owes to the core adds little to its shape.
_LEAST_SHARE = 0.15


class Crossed(NamedTuple):
    """What the log evidence lacks, and then the fields of `Crossings`."""

    log_mass: float
    keys: Array
    values: Array
    thirds: Array

    @classmethod
    def joined(cls, parts: Iterable[Crossed], depth: int) -> Crossed:
        """Those of any number of batches, in order, whose levels have so many effects."""
        none = cls(0.0, np.empty(0, int), np.empty((depth, 0)), np.empty(0))
        masses, *arrays = zip(none, *parts, strict=True)
        return cls(sum(masses), *map(np.hstack, arrays))

    @property
    def crossings(self) -> Crossings | None:
        """Unless there are none."""
        return Crossings(*self[1:]) if len(self.keys) else None


def crossed(
    gaussian: Product, batch: Batch, spread: Spread, thirds: Array, plain: Array
) -> Crossed:
    """From each row's own skewness, in a batch of levels. No `plain` coefficient is an effect."""
    rows, covariance, sd = batch.rows, gaussian.covariance, np.maximum(spread.sd, 1e-150)
    links = spread.links / sd
    loose = np.maximum.reduceat(1 - (links * links).sum(axis=0), batch.starts) > _SLIGHT_REST
    if not loose.any():
        return Crossed.joined((), len(rows.values))
    i, j = _pairs(batch, loose)
    moments, values = covariance.of_rows(rows), rows.values
    own = (moments.with_own[:, i] * values[:, j]).sum(axis=0) / (sd[i] * sd[j])
    leaning = np.einsum("abn,bn->an", covariance.of_lean[..., rows.level], values)
    core = rows.core.take(i).paired(covariance.core, rows.core.take(j))
    core -= (moments.with_lean[:, i] * values[:, j]).sum(axis=0)
    core -= ((moments.with_lean + leaning)[:, j] * values[:, i]).sum(axis=0)
    core /= sd[i] * sd[j]
    excess = (core + own) ** 3 - (links[:, i] * links[:, j]).sum(axis=0) ** 3
    log_mass = float(thirds[i] * thirds[j] * (i != j) @ excess) / 12

    # Whatever passes through the core is in its own series, and is left out of the levels'.
    leaned = (gaussian.axes[:, 0].take(rows.level, axis=-1) * moments.with_lean).sum(axis=1) / sd
    excess += (leaned[:, i] * links[:, j]).sum(axis=0) ** 3 - core**3
    lacking = np.bincount(i, thirds[j] * excess, len(sd))
    row, column = rows.indicators
    variances, shared = np.diag(covariance.core)[column], np.square(spread.shared)
    kept = (variances > _LEAST_SHARE * shared[row]) & ~plain[column]
    row, column, variances = row[kept], column[kept], variances[kept]
    shares = variances / np.bincount(row, variances)[row]
    # Those series are of one effect each, so they miss the like among several.
    apart = 1 - np.bincount(row, shares**3)[row]
    lacking = lacking[row] + (thirds * (shared / sd**2) ** 3)[row] * apart
    keys, at, counts = np.unique(rows.level[row] * len(covariance.core) + column, False, True, True)
    # A row that was paired with the others of its sum has their part already.
    lacking /= np.where(batch.sizes.repeat(batch.sizes)[row] <= _MOST_PAIRED, counts[at], 1)
    lacking *= loose.repeat(batch.sizes)[row]
    kept = abs(np.bincount(at, lacking)) > _SLIGHT_SKEWNESS
    means = np.array([np.bincount(at, each[row]) for each in values]) / counts
    found = np.bincount(at, lacking * shares * sd[row] ** 3)
    return Crossed(log_mass, keys[kept], means[:, kept], found[kept])


def _pairs(batch: Batch, chosen: Array) -> tuple[Array, Array]:
    """Each row of the chosen levels, with itself and, unless they are many, with the others."""
    row, _ = joined_runs(batch.starts[chosen], sizes := batch.sizes[chosen])
    few = (sizes <= _MOST_PAIRED).repeat(sizes)
    counts = np.where(few, sizes.repeat(sizes), 1)
    others, _ = joined_runs(np.where(few, batch.starts[chosen].repeat(sizes), row), counts)
    return row.repeat(counts), others
