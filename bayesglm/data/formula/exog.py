"""A design matrix as the user built it: a frame, an array or a sparse matrix."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesglm.data.design.parts import Numbers
from bayesglm.data.formula.complete import Argument
from bayesglm.data.formula.frames import Frame, as_frame, as_vector, is_frame, library_of
from bayesglm.data.formula.limits import MAX_EXOG_COLUMNS
from bayesglm.data.formula.text import refuse_misread
from bayesglm.data.formula.variables import Variable, as_numbers, read_variable, take
from bayesglm.errors import DataError
from bayesglm.phrases import listing


@dataclass(frozen=True, eq=False)
class Exog:
    """The columns of `exog`; an array's are named by position.

    Attributes
    ----------
    frame : Frame
    named, labelled : bool
        Whether the user named the columns, and labelled the rows.
    entries : csr_array or None
        A copy of a sparse matrix.
    """

    frame: Frame
    named: bool
    labelled: bool
    entries: sparse.csr_array | None = None

    def variables(self, keys: Sequence[Hashable], names: Sequence[str]) -> dict[Hashable, Variable]:
        """The columns `keys`, under `names`. Row sums stand in for a sparse matrix."""
        if self.entries is not None:
            return {Argument("exog"): Numbers(abs(self.entries).sum(axis=1))}
        pairs = zip(keys, names, strict=True)
        return {name: _numbers(name, self.frame.column(key)) for key, name in pairs}


def as_exog(exog: Any, width: int | None = None) -> Exog:
    """Accept `exog`. A vector is one column, or one row if the model's `width` is more than 1."""
    if isinstance(exog, pd.Series):
        exog = exog.to_frame(exog.name or "x1") if width in (None, 1) else exog.to_frame().T
    if is_frame(exog):
        frame = as_frame(exog)
        _check_width(len(frame.names))
        named = any(isinstance(name, str) for name in frame.names)
        return Exog(frame, named, labelled=library_of(exog) not in ("polars", "pyarrow"))
    matrix = exog if sparse.issparse(exog) else as_array("exog", exog)
    if matrix.ndim > 2:
        raise DataError(f"exog must be a vector or a matrix, but has shape {matrix.shape}.")
    if matrix.ndim == 1:
        matrix = matrix.reshape((-1, 1) if width in (None, 1) else (1, -1))
    _check_width(matrix.shape[1])
    frame = Frame(
        list(range(matrix.shape[1])), pd.RangeIndex(matrix.shape[0]), lambda at: matrix[:, at]
    )
    if not sparse.issparse(matrix):
        return Exog(frame, False, False)
    if matrix.dtype.kind == "c":
        raise DataError("exog holds complex numbers. Use their real and imaginary parts.")
    entries = sparse.csr_array(matrix, dtype=np.float64, copy=True)
    entries.sum_duplicates()
    entries.eliminate_zeros()
    return Exog(frame, False, False, entries)


def as_array(name: str, values: Any) -> Any:
    """A vector or matrix, keeping any mask."""
    try:
        values = as_vector(values)
        array = values if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
    except ValueError:
        raise DataError(f"The rows of {name} differ in length.") from None
    if array.ndim not in (1, 2):
        hint = " For a formula, call bayesglm.glm." if isinstance(values, str) else ""
        raise DataError(f"{name} must be a vector or a matrix, but has shape {array.shape}.{hint}")
    return array


def _check_width(width: int) -> None:
    if not width:
        raise DataError("exog has no columns.")
    if width > MAX_EXOG_COLUMNS:
        raise DataError(f"exog has {width:,} columns; the limit is {MAX_EXOG_COLUMNS:,}.")


def _numbers(name: str, column: Any) -> Numbers:
    variable = read_variable(name, column)
    if isinstance(variable, Numbers):
        return variable
    if variable.kind in ("boolean", "long") and (numbers := as_numbers(variable)):
        return numbers
    refuse_misread(name, take(variable, variable.codes >= 0))
    raise DataError(
        f"The column {name!r} of exog holds levels: {listing(variable.levels.tolist(), 3)}. Use "
        "bayesglm.glm with a formula, which codes factors, or convert it to numbers."
    )
