"""A random sample of a table's rows, from which a stand-in learns and on which it is checked."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.rows import Block, Rows

_SURVEYED_ROWS = 16_384
# So many of the rows that pass a test are enough to learn from; rarer ones cost little.
_ENOUGH_FOUND, _MOST_SEARCHED = 4096, 16 * _SURVEYED_ROWS
# A search stops once the whole table seems to hold fewer.
_TOO_RARE = 512


class Survey(NamedTuple):
    """A `block` of rows, and about how many of the table's it stands for."""

    block: Block
    n_rows: int

    @classmethod
    def of(cls, rows: Rows, rng: np.random.Generator) -> Survey:
        """Of all the rows."""
        some = rng.choice(rows.n_rows, min(_SURVEYED_ROWS, rows.n_rows), replace=False)
        return cls(rows.take(np.sort(some)), rows.n_rows)

    @classmethod
    def where(cls, rows: Rows, test: Callable[[Block], Array], rng: np.random.Generator) -> Survey:
        """Of those that pass a test, which takes a longer search the rarer they are."""
        order, found, seen = rng.permutation(rows.n_rows), np.empty(0, int), 0
        while seen < min(rows.n_rows, _MOST_SEARCHED) and len(found) < _ENOUGH_FOUND:
            some = np.sort(order[seen : seen + _SURVEYED_ROWS])
            found, seen = np.r_[found, some[test(rows.take(some))]], seen + len(some)
            if len(found) * rows.n_rows < _TOO_RARE * seen:
                break
        return cls(rows.take(np.sort(found)), len(found) * rows.n_rows // seen)

    def take(self, rows: Array) -> Survey:
        """Some of its rows, and their share of the table's."""
        return Survey(self.block.take(rows), self.n_rows * len(rows) // self.block.n_rows)
