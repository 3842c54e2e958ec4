"""A curve's own part of the linear predictor."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array
from bayesglm.fitting.fit import FittedModel
from bayesglm.fitting.parameters import ParameterGroup
from bayesglm.linalg.matrix import Dense, Matrix, Sparse
from bayesglm.linalg.quadrature import systematic_picks
from bayesglm.posterior.draws import Draws

# Rows enough to find a curve's average far more closely than its band.
_ROWS = 20_000
_WIDEST_DENSE = 2000
# So many draws place a 95% limit to 0.03 sd, which is finer than a drawn line.
_DRAWS, _AT_ONCE = 8192, 256


@dataclass(frozen=True, eq=False)
class PartialEffect:
    """One curve of a term, for one class and one level of its `by`.

    Attributes
    ----------
    results : FittedModel
    term : str
    detail : str
        The class and the level, or the number that multiplies the curve.
    inputs : tuple of str
    x : ndarray
        The inputs in its fitted rows, or in rows spread through them with the extremes: d x n.
    basis : object
    group : ParameterGroup
    columns : ndarray of int
        Its columns in the group's design.
    average : ndarray
        Each basis function's mean over those rows; zero if a number multiplies the curve.
    constant : ndarray of int or None
        The column of that number's own term, if it has one, which is part of its slope.
    """

    results: FittedModel
    term: str
    detail: str
    inputs: tuple[str, ...]
    x: Array
    basis: Any
    group: ParameterGroup
    columns: Array
    average: Array
    constant: Array | None

    def quantiles(self, x: Array, probabilities: Array) -> Array:
        """Of the curve at d x m inputs, less its average, which belongs with the intercept."""
        posterior, place = self.results.fit.posterior, self.group.place
        if isinstance(draws := getattr(posterior, "free", posterior), Draws):
            picks = systematic_picks(draws.weights, _DRAWS, np.random.default_rng(0))
            posterior = Draws(draws.values[picks], np.full(_DRAWS, 1 / _DRAWS))
        pieces = np.split(x, range(_AT_ONCE, x.shape[1], _AT_ONCE), axis=1)
        return np.hstack(
            [
                posterior.marginals(self._rows(each), place).quantile(probabilities)
                for each in pieces
            ]
        )

    def _rows(self, x: Array) -> Matrix:
        assert self.group.design is not None
        printing = self.results.model.coefficients[self.group.design].printing
        constant = self.columns[:0] if self.constant is None else self.constant
        values = np.c_[self.basis.at(x).T - self.average, np.ones((x.shape[1], len(constant)))]
        rows = sparse.csr_array(values) @ printing[np.r_[self.columns, constant]]
        wide = rows.shape[1] > _WIDEST_DENSE
        return Sparse(rows.tocsr()) if wide else Dense(rows.toarray().T.copy())


def partial_effects(results: FittedModel) -> Iterator[PartialEffect]:
    """Every curve of every formula."""
    model = results.model
    reader: Any = model.reader
    for group in (each for each in model.parameters if each.design is not None and reader.formula):
        coding = reader.codings[group.design]
        for curve in coding.curves:
            factors = {factor.expression: factor for factor in reader.predictors}
            counts = model.rows.observed.whole().frequency
            counts = np.ones(model.rows.n_rows) if counts is None else counts
            x = np.array(
                [factors[each].read(model.table.complete).floats() for each in curve.inputs]
            )
            codes = factors[curve.by[0]].read(model.table.complete) if curve.levels else 0
            columns = np.r_[coding.columns.terms[curve.name]].reshape(-1, curve.basis.width)
            details = [f"class {group.label}"] * (model.family.by_class and not group.design)
            constant = None
            if curve.by and not curve.levels:
                details.append(f"per unit of {curve.by[0].name}")
                constant = np.r_[coding.columns.terms.get(curve.by[0].name, slice(0))]
            for at, own in enumerate(columns):
                if not len(rows := np.flatnonzero((codes == at) & (counts > 0))):
                    continue
                ends = rows[np.r_[x[:, rows].argmin(axis=1), x[:, rows].argmax(axis=1)]]
                if len(rows) > _ROWS:
                    rows = np.random.default_rng(0).choice(rows, _ROWS, replace=False)
                yield PartialEffect(
                    results,
                    f"{group.label}:{curve.name}" if group.design else curve.name,
                    ", ".join([*details, *map(str, curve.levels[at : at + 1])]),
                    tuple(each.name for each in curve.inputs),
                    x[:, np.union1d(rows, ends)],
                    curve.basis,
                    group,
                    own,
                    np.average(curve.basis.at(x[:, rows]), 1, counts[rows]) * (constant is None),
                    constant,
                )
