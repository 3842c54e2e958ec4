"""Choose the rows that stand for all in an average, and measure the error that this leaves."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayesglm.arrays import Array

# A difference that is this much smaller than what it is taken of is rounding.
_ROUNDING = 1e-7


class RowSample(NamedTuple):
    """Some rows, and the share of all rows that each stands for (Horvitz and Thompson 1952).

    A total by the weights `halves` varies as the error of one by `shares` does (Wolter 2007).
    """

    chosen: Array
    shares: Array
    halves: Array

    def calibrated(self, values: Array, totals: Array) -> RowSample:
        """With the nearest shares that give the k `totals` (Deville and Särndal 1992)."""
        room, lacking = abs(self.halves), totals - values @ self.shares
        usable = np.isfinite(lacking)
        change = np.linalg.lstsq(values[usable] * room, lacking[usable], _ROUNDING)[0]
        return self._replace(shares=self.shares + room * change)


class Bends(NamedTuple):
    """Each row's share in an average, and the size and the sign of its bends away from a plane."""

    shares: Array
    sizes: Array
    signs: Array

    @classmethod
    def even(cls, shares: Array) -> Bends:
        """With no bend yet."""
        return cls(shares, 0 * shares, 0 * shares)

    def plus(self, curvature: Array) -> Bends:
        """With those of one more function, which count as much as any other's."""
        own = self.shares * np.nan_to_num(curvature, posinf=0, neginf=0)
        own /= abs(own).sum() or 1
        return Bends(self.shares, self.sizes + abs(own), self.signs + own)

    def sample(self, size: int) -> RowSample:
        """About `size` rows, the same on every call."""
        # Half of the sample ignores the bends. A row that is due once or more is simply taken.
        chances = np.minimum(size / 2 * (self.sizes / (self.sizes.sum() or 1) + self.shares), 1)
        # A systematic sample in order of bend holds its due of each size and sign.
        order = np.argsort(np.copysign(self.sizes, self.signs), kind="stable")
        taken = order[np.diff(np.floor(np.cumsum(chances[order]) + 0.5), prepend=0) > 0]
        chosen = taken[ranks := taken.argsort()]
        shares = self.shares[chosen] / chances[chosen]
        return RowSample(chosen, shares, shares * (-1) ** ranks * np.sqrt(1 - chances[chosen]))


def noise_share(values: Array, errors: Array, relative: bool) -> float:
    """The worst error in sds, of cases x outputs x subgroups x points and their differences.

    If `relative`, the cases count only by their differences.
    """
    found, both = 0.0, np.stack([values, errors], axis=-2)
    for within, sizes in _contrasts(both, values.std(axis=-1))[relative:]:
        for each, size in _contrasts(within.swapaxes(0, 2), sizes.swapaxes(0, 2)):
            shares = np.sqrt(np.mean(each[..., 1, :] ** 2, axis=-1))
            shares /= each[..., 0, :].std(axis=-1) + _ROUNDING * size
            found = shares.max(initial=found, where=np.isfinite(shares))
    return float(found)


def _contrasts(values: Array, sizes: Array) -> list[tuple[Array, Array]]:
    """The values as they are, less their neighbour's, and less the first's; with their sizes."""
    pairs = (np.s_[1:], np.s_[:-1]), (np.s_[2:], np.s_[:1])
    return [(values, sizes), *((values[a] - values[b], sizes[a] + sizes[b]) for a, b in pairs)]
