"""Find the directions of the core in which a posterior may be skewed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array
from bayesglm.inference.ep.rows import Batch, SortedRows
from bayesglm.linalg.arrow import combined
from bayesglm.linalg.levels import as_array
from bayesglm.linalg.matrix import Matrix

_GLANCE_ROWS = 4096


@dataclass(frozen=True, eq=False)
class Cells:
    """The sets of rows that the factors in the core make, whatever their coding.

    A thin level is skewed in its own mean predictor. That holds for a reference level too, which
    has no column, and for each cell of an interaction.

    Attributes
    ----------
    codes : list of ndarray
        For each batch, the cell of each row under each factor; -1 for none.
    count : int
    plain : ndarray
        Combinations of the core for the coefficients that belong to no factor.
    """

    codes: list[Array]
    count: int
    plain: Array

    @classmethod
    def of(cls, rows: SortedRows) -> Cells:
        """Those of the core's `factors`."""
        columns, slots = rows.problem.rows.designs[0].columns, rows.partition.slots
        width = len(rows.partition.core)
        terms = {name: slots[at] for name, at in columns.terms.items() if (slots[at] < width).all()}
        plain, codes, count = np.ones(width, bool), [], 0
        for own, found in factors(terms, [batch.rows.core for batch in rows.batches]):
            codes.append(found + count)
            count, plain[own] = count + int(found.max()) + 1, False
        # Rows without a level are the reference level of an eliminated factor.
        lone = [np.full(len(b.positions), not b.has_levels) for b in rows.batches]
        if 0 < np.concatenate(lone).sum() < rows.n_rows:
            codes.append(np.where(np.concatenate(lone), count, -1))
            count += 1
        ends = np.cumsum([len(batch.positions) for batch in rows.batches])
        table = np.reshape(codes, (len(codes), rows.n_rows)).astype(np.int32)
        return cls(np.split(table, ends[:-1], axis=1), count, np.eye(width)[plain])

    def directions(self, rows: SortedRows, lean: Sequence[Any], weights: list[Array]) -> Array:
        """Each cell's mean predictor as a combination of the core, then the plain coefficients."""

        def totals(batch: Batch, codes: Array, by_row: Array) -> Array:
            at = np.nonzero(codes >= 0)
            cell, row, weights = codes[at], at[1], by_row[at[1]]
            members = sparse.csr_array((weights, (cell, row)), (self.count, len(by_row)))
            found = combined(members, batch.rows.core, dense=True)
            for values, each in zip(
                batch.rows.values if batch.has_levels else (), lean, strict=False
            ):
                layout = weights * values[row], (cell, batch.rows.level[row])
                found -= as_array(sparse.csr_array(layout, (self.count, each.shape[0])) @ each)
            return found

        if not self.count:
            return self.plain
        return np.vstack([sum(rows.each(totals, self.codes, weights)), self.plain])


def factors(terms: Mapping[str, Array], blocks: Sequence[Matrix]) -> Iterator[tuple[Array, Array]]:
    """The columns and the rows' cells of each term with about as many distinct rows as columns."""
    rng = np.random.default_rng(0)
    for name, own in terms.items():
        within = [at for other, at in terms.items() if {*other.split(":")} < {*name.split(":")}]
        used = np.concatenate([own, *within])
        # A random combination of some columns tells their distinct rows apart.
        mark = np.zeros(blocks[0].shape[1])
        mark[used] = rng.uniform(1, 2, len(used))
        glance = blocks[0].take(slice(0, _GLANCE_ROWS)).dot(mark)
        if len(np.unique(glance.astype(np.float32))) > len(used) + 2:
            continue
        marks = np.concatenate([block.dot(mark) for block in blocks])
        distinct, found = np.unique(marks.astype(np.float32), return_inverse=True)
        if 1 < len(distinct) <= len(used) + 2:
            yield own, found
