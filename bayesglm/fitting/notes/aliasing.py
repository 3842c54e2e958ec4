"""Columns whose coefficients the data cannot tell apart."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array
from bayesglm.data.design.rows import Block
from bayesglm.fitting.coded import CodedModel
from bayesglm.fitting.notes.cone import null_space
from bayesglm.fitting.notes.subspace import informative, intercept_shifts, term_numbers, thinned
from bayesglm.linalg.matrix import Mixed, Sparse
from bayesglm.phrases import listing

_WIDEST_GRAM = 3000
# Narrower designs have a cheap Gram matrix, and a sample of their rows usually settles the matter.
_WIDE = 300
# A sample of this many rows a column shows most designs to have no dependence.
_ROWS_PER_COLUMN = 80


@dataclass(frozen=True)
class Aliasing:
    """A finding in words, and the coefficients that it concerns."""

    finding: str
    names: tuple[str, ...]

    def __str__(self) -> str:
        return self.finding


def find_aliasing(model: CodedModel, design: int, chosen: Array) -> list[Aliasing]:
    """Linear dependence among the chosen coefficients of one predictor."""
    among, n_rows = model.coefficients[design], model.rows.n_rows
    if len(chosen) > n_rows:
        finding = f"The model has more coefficients ({len(chosen):,}) than rows ({n_rows:,})"
        return [Aliasing(finding, tuple(among.names[at] for at in chosen))]
    columns = chosen % among.width
    constant = among.statistics.spread[columns] == 0
    involved = None
    if among.width >= _WIDE and n_rows > 4 * (enough := _ROWS_PER_COLUMN * among.width):
        involved = _dependent_beside_factor(model, design, chosen, thinned(n_rows, enough))
    if involved is None or involved.any():
        involved = _dependent_beside_factor(model, design, chosen)
    if involved is None and among.width <= _WIDEST_GRAM:
        involved = _dependent(model, design, chosen)
    if involved is None:
        involved = constant & (among.statistics.mean[columns] == 0)
    involved &= columns != (-1 if among.columns.intercept is None else among.columns.intercept)
    if among.columns.intercept is None:
        constant &= among.statistics.mean[columns] == 0
    found = []
    for mask, one, several in [
        (involved & constant, "is constant", "are constant"),
        (involved & ~constant, "does not vary in the rows that count", "are linearly dependent"),
    ]:
        if names := tuple(among.names[at] for at in chosen[mask]):
            subject = f"Column{'s' * (len(names) > 1)} {listing(names, 8)}"
            found.append(Aliasing(f"{subject} {several if len(names) > 1 else one}", names))
    return found


def _dependent_beside_factor(
    model: CodedModel, design: int, chosen: Array, sample: Array | None = None
) -> Array | None:
    """As `_dependent`, in one pass and with no table of the widest factor's levels by levels.

    Its columns share no row, so they are regressed out one by one. None if that does not apply.
    """
    among = model.coefficients[design]
    columns, intercept = chosen % among.width, among.columns.intercept
    if among.width < _WIDE or not (intercept is None or intercept in columns):
        return None
    numbers = term_numbers(among)[columns] + 1
    wide = numbers == np.bincount(numbers).argmax()
    like = model.rows.take(slice(0, 1)).matrices[design]
    if not isinstance(like, Mixed):
        return None
    wide &= np.isin(columns, like.sparse_at)
    if (~wide).sum() > _WIDEST_GRAM:
        return None
    thin = np.isin(like.sparse_at, columns)
    order = np.r_[like.dense_at, like.sparse_at[thin]]

    def work(block: Block) -> tuple[Any, ...]:
        matrix: Any = block.matrices[design]
        counts = informative(block.observed, block.n_rows).astype(float)
        entries = Sparse(matrix.sparse.entries[:, thin])
        between = sparse.csr_array(entries.cross(counts, matrix.dense))
        return matrix.dense.gram(counts), between, entries.weighted_product(counts)

    corner, between, rest = (
        model.rows.sum(work) if sample is None else work(model.rows.take(sample))
    )
    gram = sparse.block_array(
        [[sparse.csr_array(corner), between.T], [between, rest]], format="csr"
    )
    at = np.argsort(order)[np.searchsorted(np.sort(order), columns)]
    lengths = np.sqrt(gram.diagonal()[at])
    empty = lengths <= 1e-5 * among.unit[columns]
    scale = sparse.diags_array(~empty / np.where(empty, 1, lengths))
    gram = scale @ gram[at][:, at] @ scale
    if gram[wide][:, wide].count_nonzero() > (wide & ~empty).sum():
        return None
    cross = gram[wide][:, ~wide]
    values, vectors = np.linalg.eigh((gram[~wide][:, ~wide] - cross.T @ cross).toarray())
    null = vectors[:, values < 1e-11]  # the subtraction leaves more rounding than a plain Gram has
    involved = np.empty(len(columns), bool)
    involved[~wide], involved[wide] = (
        (part**2).sum(axis=1) > 1e-10 for part in (null, cross @ null)
    )
    return involved | empty


def _dependent(model: CodedModel, design: int, chosen: Array) -> Array:
    """Which chosen coefficients take part in a dependence. A sample of rows usually shows none."""
    among, rows = model.coefficients[design], model.rows
    columns, intercept = chosen % among.width, among.columns.intercept
    unit = among.unit[columns]

    def work(block: Block) -> tuple[Array]:
        counts = informative(block.observed, block.n_rows)
        return (block.matrices[design].gram(counts.astype(float)),)

    def involved(gram: Array, n_rows: int) -> Array:
        part = gram[np.ix_(columns, columns)]
        if intercept is not None and intercept not in columns:
            shift = intercept_shifts(model, among, chosen)
            cross = np.outer(
                shift, gram[intercept, columns] + shift * gram[intercept, intercept] / 2
            )
            part = part + cross + cross.T
        vectors, _ = null_space(part / np.outer(unit, unit), 1e-10 * n_rows)
        return (vectors**2).sum(axis=1) > 1e-10

    sample = thinned(rows.n_rows, max(500, 10 * len(chosen)))
    if len(sample) < rows.n_rows:
        suspects = involved(*work(rows.take(sample)), len(sample))
        if not suspects.any():
            return suspects
    return involved(rows.sum(work)[0], rows.n_rows)
