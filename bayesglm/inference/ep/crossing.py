"""What a level's integral misses where its rows also lie in thin levels of another term.

It takes the rows to be independent given z. But z is their total, so each row's share of the other
term pulls the rest the opposite way. And a row skews the sum of its two effects more than it does
either. The rows' third cumulants give the leading terms of both (Opper, Paquet and Winther 2013).
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from bayesglm.arrays import Array
from bayesglm.inference.ep.product import Product
from bayesglm.inference.ep.rows import Batch
from bayesglm.inference.ep.rules import Spread
from bayesglm.posterior.crossings import Crossings

# Less skewness moves no predicted limit by a fifth of its allowance, though the link triples it.
_SLIGHT_SKEWNESS = 0.02


class Pairs(NamedTuple):
    """As in `Crossings`, but in any order, and with each row's skewness and its sd apart."""

    keys: Array
    skewness: Array
    sd: Array

    @classmethod
    def joined(cls, parts: Iterable[Pairs]) -> Pairs:
        """Those of any number of batches."""
        none = cls(np.empty(0, int), np.empty(0), np.empty(0))
        return cls(*map(np.concatenate, zip(none, *parts, strict=True)))

    def crossings(self) -> Crossings | None:
        """With the rows of each pair added up."""
        keys, places = np.unique(self.keys, return_inverse=True)
        return (
            Crossings(keys, np.bincount(places, self.skewness * self.sd**3)) if len(keys) else None
        )


@dataclass(frozen=True, eq=False)
class Crossed:
    """A batch's rows, with their sites' precisions and their own predictors' third cumulants."""

    gaussian: Product
    batch: Batch
    spread: Spread
    w: Array
    thirds: Array

    @property
    def log_mass(self) -> float:
        """What the levels' integrals lack of the log evidence."""
        return float(self.thirds @ (self._from_others - self._cubes([self._with_z], [1]))) / 12

    def pairs(self, plain: Array) -> Pairs:
        """The rows that owe most of the core's variance to one effect, unless that is `plain`."""
        rows, covariance, with_z = self.batch.rows, self.gaussian.covariance, self._with_z
        own_sd = np.sqrt(covariance.own.variances[0, 0, rows.level])
        own = rows.values[0] * own_sd / self._sd
        through_core = with_z - own * own_sd * self.gaussian.axes[0, 1, 0, rows.level]
        # The core's own series hold whatever passes through it.
        wanted = self._from_others - self._cubes([with_z, self._opposed, own], [1, -1, -1])
        wanted += self.thirds * (1 - (1 - own * own) ** 3)
        lacking = wanted - self._totals(self.thirds * with_z**3) * (with_z**3 - through_core**3)
        row, column = rows.indicators
        kept = np.diag(covariance.core)[column] > np.square(self.spread.shared)[row] / 2
        kept &= (abs(lacking[row]) > _SLIGHT_SKEWNESS) & ~plain[column]
        row, column = row[kept], column[kept]
        keys = rows.level[row] * len(covariance.core) + column
        return Pairs(keys, lacking[row] / np.bincount(row)[row], self._sd[row])

    @cached_property
    def _from_others(self) -> Array:
        """The skewness that each row has from the others of its level."""
        return self._cubes([self._with_z, self._opposed], [1, -1])

    def _cubes(self, factors: list[Array], signs: list[int]) -> Array:
        """The others' total of `thirds` times a cubed correlation: a signed sum of products."""
        found = np.zeros(len(self.thirds))
        for a, b, c in product(range(len(signs)), repeat=3):
            terms = self.thirds * (own := factors[a] * factors[b] * factors[c])
            found += signs[a] * signs[b] * signs[c] * own * (self._totals(terms) - terms)
        return found

    @cached_property
    def _opposed(self) -> Array:
        """Given z, two rows' correlation is minus the product of these."""
        loads = (self.w * self.spread.rest) ** 2
        square = self._totals(loads) + 1e-150
        scale = np.maximum(square - self._totals(loads**2) / square, square / 2)
        return self.w * self.spread.rest**2 / (self._sd * np.sqrt(scale))

    @cached_property
    def _with_z(self) -> Array:
        return self.spread.link / self._sd

    @cached_property
    def _sd(self) -> Array:
        return np.maximum(self.spread.sd, 1e-150)

    def _totals(self, values: Array) -> Array:
        return np.add.reduceat(values, self.batch.starts).repeat(self.batch.sizes)
