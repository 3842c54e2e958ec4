"""Read `endog` and `exog`: a response and a ready design matrix."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesglm.arrays import Array
from bayesglm.data.design.base import Columns, Design
from bayesglm.data.design.compressed import CompressedDesign
from bayesglm.data.design.products import Product, ProductDesign
from bayesglm.data.formula import vectors
from bayesglm.data.formula.complete import Argument, CompleteRows, complete_rows
from bayesglm.data.formula.exog import Exog, as_array, as_exog
from bayesglm.data.formula.expression import bare_column
from bayesglm.data.formula.factors import Factor, learn_factor
from bayesglm.data.formula.frames import as_frame, as_vector, is_frame
from bayesglm.data.formula.messages import which_rows
from bayesglm.data.formula.response import join_response
from bayesglm.data.formula.table import Reader, Table
from bayesglm.data.formula.variables import Variable, read_variable
from bayesglm.errors import DataError, DataWarning, warn


@dataclass(frozen=True, eq=False)
class ArrayReader(Reader):
    """The columns of `exog`.

    Attributes
    ----------
    names : tuple of str
    named : bool
        Whether the names are the user's, so that a new frame must have them.
    intercept : int or None
        The position of the constant column, and `constant` its value.
    sparse_at : ndarray
        The columns that a sparse `exog` keeps sparse.
    """

    schema = "exog"

    names: tuple[str, ...]
    named: bool
    intercept: int | None
    constant: float
    sparse_at: Array
    sources: Mapping[str, str | None]
    response: tuple[Factor, ...]
    formula = None
    dispersion_formula = None

    @cached_property
    def columns(self) -> tuple[Columns, ...]:
        terms = {name: slice(at, at + 1) for at, name in enumerate(self.names)}
        return (Columns(self.names, terms, self.intercept),)

    @property
    def variables(self) -> Mapping[str, tuple[str, ...]]:
        return {name: () if at == self.intercept else (name,) for at, name in enumerate(self.names)}

    def read(
        self,
        new: Any,
        *,
        response: bool = False,
        weights: bool = False,
        offset: Any = None,
        exposure: Any = None,
    ) -> Table:
        """Read new rows of `exog`; with `response`, a pair (endog, exog) or a frame with both."""
        paired = response and isinstance(new, tuple) and len(new) == 2
        matrix = new[1] if paired else new
        name = None if is_frame(matrix) else getattr(matrix, "name", None)
        if self.named and name in self.names and name not in getattr(matrix, "index", ()):
            matrix = matrix.to_frame()  # a Series named after a column is no row
        exog = as_exog(matrix, len(self.names))
        factors = self.response if response else ()
        keys = [factor.expression.columns[0] for factor in factors]
        outcomes: list[Variable] = []
        if paired:
            exog = _labelled_like(exog, new[0])
            outcomes = list(_read_endog(new[0], exog.frame.index).values())
        elif all(key in exog.frame.counts for key in keys):
            outcomes = [read_variable(key, exog.frame.column(key)) for key in keys]
        if len(outcomes) != len(keys):
            raise DataError("The new rows need a response like the model's: pass (endog, exog).")
        frame = exog.frame
        given = vectors.for_new_data(self.sources, frame, weights, offset=offset, exposure=exposure)
        found = self._match(exog) | dict(zip(keys, outcomes, strict=True))
        rows = complete_rows(vectors.gather(given, frame) | found, frame.index)
        self._check_constant(exog, rows)
        values = [factor.read(rows) for factor in factors]
        observed = join_response(factors, values, rows) if factors else None
        return Table.assemble((self.design(exog, rows),), observed, rows, given)

    def design(self, exog: Exog, rows: CompleteRows) -> Design:
        """The design of the complete rows."""
        columns, n_rows = self.columns[0], len(rows.index)
        if exog.entries is None:
            parts: list[Any] = [
                () if at == self.intercept else (rows.variables[name],)
                for at, name in enumerate(self.names)
            ]
            return ProductDesign(columns, n_rows, tuple(map(Product, parts)))
        entries = _kept(exog.entries, rows)
        if self.constant != 1:
            entries.data[entries.indices == self.intercept] = 1
        dense_at = np.setdiff1d(np.arange(len(self.names)), self.sparse_at)
        split = entries[:, dense_at], entries[:, self.sparse_at]
        return CompressedDesign(columns, n_rows, *split, dense_at, self.sparse_at)

    def _match(self, exog: Exog) -> dict[Hashable, Variable]:
        """A frame's columns by name, where the constant one may be left out; else by position."""
        keys = {str(key): key for key in exog.frame.names}
        needed = [
            name for at, name in enumerate(self.names) if at != self.intercept or name in keys
        ]
        if exog.named and (self.named or all(name in keys for name in needed)):
            return exog.variables([keys.get(name, name) for name in needed], needed)
        if len(exog.frame.names) != len(self.names):
            hint = ", the constant included" if self.intercept is not None else ""
            raise DataError(
                f"The new exog has {len(exog.frame.names)} columns, but the model has "
                f"{len(self.names)}{hint}."
            )
        return exog.variables(exog.frame.names, self.names)

    def _check_constant(self, exog: Exog, rows: CompleteRows) -> None:
        if self.intercept is None:
            return
        name = self.names[self.intercept]
        if exog.entries is None and name not in rows.variables:
            return
        if (wrong := _column(exog, rows, self.intercept, name) != self.constant).any():
            raise DataError(
                f"The column {name!r} is the model's intercept, so it must be {self.constant:g}, "
                f"but is not in {which_rows(rows.index, wrong)}."
            )


def read_arrays(
    endog: Any,
    exog: Any,
    *,
    offset: Any = None,
    exposure: Any = None,
    freq_weights: Any = None,
    var_weights: Any = None,
    missing: str = "drop",
) -> tuple[Reader, Table]:
    """Read a response and a design matrix. No intercept is added; a constant column is one.

    Parameters
    ----------
    endog : array_like
        One column, or two of successes and failures.
    exog : array_like, DataFrame or sparse matrix
    offset, exposure, freq_weights, var_weights : str or array_like, optional
        One value per row, or the name of a column of `exog`.
    missing : {"drop", "raise"}

    Returns
    -------
    Reader
        Reads new rows of `exog` the same way.
    Table
        The training data.
    """
    matrix = _labelled_like(as_exog(exog), endog)
    frame = matrix.frame
    given = vectors.by_role(offset, exposure, freq_weights, var_weights)
    names = [str(key) if matrix.named else f"x{at + 1}" for at, key in enumerate(frame.names)]
    found = matrix.variables(frame.names, names)
    if len(set(names)) < len(names):
        raise DataError("Some columns of exog have the same name. Rename them.")
    outcomes = _read_endog(endog, frame.index)
    if clash := [name for name in outcomes if name in found]:
        outcomes = _renamed_apart(outcomes, found, clash[0])
    variables = vectors.gather(given, frame) | outcomes | found
    rows = complete_rows(variables, frame.index, str(missing))
    intercept, constant = _find_constant(matrix, rows, names)
    if intercept is not None and not matrix.named:
        numbered = [*names[:intercept], "const", *names[intercept:-1]]
        rows = _renamed(rows, dict(zip(names, numbered, strict=True)))
        names = numbered
    if intercept is not None and constant != 1:
        warn(
            f"The column {names[intercept]!r} is {constant:g} in every row, so it is taken as the "
            "intercept: its coefficient is that of a column of ones.",
            DataWarning,
        )
    sparse_at = np.empty(0, int)
    if matrix.entries is not None:
        counts = np.bincount(_kept(matrix.entries, rows).indices, minlength=len(names))
        sparse_at = np.flatnonzero(2 * counts <= len(rows.index))
    learned = [learn_factor(bare_column(str(key), key), rows, True) for key in outcomes]
    factors = tuple(part.factor for part in learned)
    sources = vectors.sources(given)
    reader = ArrayReader(
        tuple(names), matrix.named, intercept, constant, sparse_at, sources, factors
    )
    response = join_response(factors, [part.values for part in learned], rows)
    return reader, Table.assemble((reader.design(matrix, rows),), response, rows, given)


def _labelled_like(exog: Exog, endog: Any) -> Exog:
    """Rows without labels of their own take those of `endog`."""
    has_labels = isinstance(endog, pd.Series | pd.DataFrame)
    if exog.labelled or not has_labels or len(endog) != len(exog.frame.index):
        return exog
    return replace(exog, frame=replace(exog.frame, index=endog.index))


def _read_endog(endog: Any, index: pd.Index) -> dict[Hashable, Variable]:
    if is_frame(endog):
        frame = as_frame(endog)
        columns = {str(name): frame.column(name) for name in frame.names}
    elif isinstance(as_vector(endog), pd.Series | pd.api.extensions.ExtensionArray):
        columns = {str(getattr(endog, "name", None) or "y"): endog}
    elif (array := as_array("endog", endog)).ndim == 1 or array.shape[1] == 1:
        columns = {"y": array}
    else:
        names = ["successes", "failures"] if array.shape[1] == 2 else []
        columns = dict(zip(names, array.T, strict=False))
    if len(columns) not in (1, 2):
        raise DataError("endog must be one column, or two of successes and failures.")
    return {
        name: read_variable(name, vectors.aligned("endog", column, index))
        for name, column in columns.items()
    }


def _renamed_apart(
    outcomes: Mapping[Hashable, Variable], found: Mapping[Hashable, Variable], name: Hashable
) -> dict[Hashable, Variable]:
    """A response may share a name with a column of `exog`, but not its values."""
    both = [getattr(variable, "values", None) for variable in (outcomes[name], found[name])]
    if np.array_equal(*both):  # type: ignore[arg-type]
        raise DataError(f"The response {name!r} is also a column of exog. Drop it from exog.")
    return {Argument(str(key)): variable for key, variable in outcomes.items()}


def _renamed(rows: CompleteRows, names: Mapping[Any, str]) -> CompleteRows:
    variables = {names.get(key, key): variable for key, variable in rows.variables.items()}
    missing = {names.get(key, key): count for key, count in rows.missing.items()}
    return replace(rows, variables=variables, missing=missing)


def _find_constant(exog: Exog, rows: CompleteRows, names: list[str]) -> tuple[int | None, float]:
    """The first column of ones, or else the first other non-zero constant, with its value."""
    if exog.entries is None:
        columns: list[Any] = [rows.variables[name] for name in names]
        head = np.array([column.stored(slice(0, 64)) for column in columns], dtype=np.float64).T
    else:
        # Few enough rows that a million columns of them stay small.
        head = _kept(exog.entries, rows)[: max(min(2**21 // len(names), 64), 4)].toarray()
    candidates = np.flatnonzero((head == head[0]).all(axis=0) & (head[0] != 0)).tolist()
    for at in sorted(candidates, key=lambda at: head[0, at] != 1):
        if (_column(exog, rows, at, names[at]) == head[0, at]).all():
            return at, float(head[0, at])
    return None, 1.0


def _column(exog: Exog, rows: CompleteRows, at: int, name: str) -> Array:
    if exog.entries is None:
        return vectors.floats(name, rows.variables[name])
    return _kept(exog.entries[:, [at]], rows).toarray()[:, 0]


def _kept(entries: sparse.csr_array, rows: CompleteRows) -> sparse.csr_array:
    return entries if rows.kept is None else entries[rows.kept]
