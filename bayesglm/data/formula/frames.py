"""One face on the tables that users bring; only the columns asked for are converted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesglm.data.formula.messages import no_column
from bayesglm.data.formula.variables import is_long
from bayesglm.errors import DataError


@dataclass(frozen=True, eq=False)
class Frame:
    """Named columns and row labels."""

    names: list[Hashable]
    index: pd.Index
    fetch: Callable[[Any], Any]

    @cached_property
    def counts(self) -> Mapping[Hashable, int]:
        """How many columns bear each name."""
        return Counter(self.names)

    def column(self, name: Hashable) -> Any:
        """The column of that name, as a Series or an array."""
        if name not in self.counts:
            if name in self.index.names:
                raise DataError(
                    f"{name!r} is in the index of the data, not a column. Use data.reset_index()."
                )
            raise DataError(no_column(name, self.names, new=True))
        if self.counts[name] > 1:
            raise DataError(
                f"The data have {self.counts[name]} columns named {name!r}. Rename or drop the "
                "duplicates."
            )
        return self.fetch(name)


def library_of(value: Any) -> str:
    """The package that defines a value's type, found without importing it."""
    return type(value).__module__.partition(".")[0]


def is_partitioned(data: Any) -> bool:
    """Whether `data` is a Dask collection."""
    return library_of(data) == "dask"


def is_frame(data: Any) -> bool:
    """Whether `data` is a table with named columns."""
    foreign = library_of(data) in ("polars", "pyarrow") and len(getattr(data, "shape", ())) == 2
    # SciPy's DOK format is a dict too.
    return foreign or (isinstance(data, pd.DataFrame | Mapping) and not sparse.issparse(data))


def as_frame(data: Any, known: Container[Hashable] | None = None) -> Frame:
    """Accept a pandas or polars frame, an Arrow table, a dict of columns, or records.

    A named Series is one column. Among new data, for a model with `known` columns, one labelled
    with text is a row, unless only its name is that of such a column.
    """
    if isinstance(data, pd.Series):
        column = isinstance(data.name, str)
        if column and known is not None and data.index.inferred_type == "string":
            column = data.name in known and data.name not in data.index
        data = data.to_frame() if column else data.to_frame().T
    elif library_of(data) == "polars" and hasattr(data, "to_frame"):
        data = data.to_frame()
    if is_frame(data) and library_of(data) == "polars":
        return Frame(data.columns, pd.RangeIndex(len(data)), lambda name: as_vector(data[name]))
    if is_frame(data) and library_of(data) == "pyarrow":
        names = [name for name in data.column_names if not name.startswith("__index_level_")]
        # pandas declared the order of its dictionaries; another source may have only encoded them.
        read = _from_arrow if data.schema.pandas_metadata else as_vector
        return Frame(names, pd.RangeIndex(len(data)), lambda name: read(data[name]))
    frame = data if isinstance(data, pd.DataFrame) else _to_pandas(data)
    if frame.columns.nlevels > 1:
        raise DataError("The data have several levels of column names. Flatten them to one.")
    return Frame(frame.columns.tolist(), frame.index, frame.__getitem__)


def as_vector(values: Any) -> Any:
    """A polars or Arrow column as pandas would hold it; anything else as it is."""
    if library_of(values) == "pyarrow":
        encoded = hasattr(values.type, "index_type")
        return pd.arrays.ArrowExtensionArray(values) if encoded else _from_arrow(values)
    if library_of(values) == "polars":
        return _from_polars(values)
    if sparse.issparse(values) and values.shape[1:] in ((), (1,), (2,)):
        return values.toarray()
    return values


def _from_arrow(values: Any) -> Any:
    column = pd.Series(values.to_pandas())
    if column.dtype.kind == "f" and "int" in str(values.type):
        return pd.arrays.ArrowExtensionArray(values)  # nulls would turn them into floats
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _from_polars(values: Any) -> Any:
    dtype = values.dtype
    if type(dtype).__name__ == "Enum":
        codes = values.to_physical().cast(int).fill_null(-1).to_numpy()
        return pd.Categorical.from_codes(codes, dtype.categories.to_list(), ordered=True)
    if zone := getattr(dtype, "time_zone", None):
        return pd.DatetimeIndex(values.to_numpy(), tz="UTC").tz_convert(zone).array
    if str(dtype).endswith("Int128"):  # NumPy has no such type
        return np.array(values.to_list(), object)
    if str(dtype).endswith("Int64") and values.null_count():
        return pd.arrays.IntegerArray(values.fill_null(0).to_numpy(), values.is_null().to_numpy())
    return values.to_numpy()


def _to_pandas(data: Any) -> pd.DataFrame:
    if is_partitioned(data):
        raise DataError(
            "This takes rows in memory, not a Dask collection. Pass a part of it, such as "
            "data.head(1000) or data.compute()."
        )
    if isinstance(data, np.ndarray) and data.dtype.names:
        return pd.DataFrame(data)
    if isinstance(data, list) and all(isinstance(row, Mapping) for row in data):
        frame = pd.DataFrame(data)
        return _with_every_digit(frame, lambda name: [row.get(name) for row in data])
    if not is_frame(data):
        hint = " Call .collect() first." if hasattr(data, "collect") else ""
        raise DataError(
            "The data must be a pandas or polars DataFrame, an Arrow table or a dict of columns, "
            f"not {type(data).__name__}.{hint}"
        )
    columns = {
        name: (_from_arrow if library_of(values) == "pyarrow" else as_vector)(values)
        for name, values in data.items()
    }
    one_row = all(map(pd.api.types.is_scalar, columns.values()))
    try:
        frame = pd.DataFrame(columns, index=[0] if one_row else None)
    except (ValueError, TypeError) as error:
        raise DataError(f"The dict must hold columns of one length: {error}.") from None
    return _with_every_digit(frame, columns.get)


def _with_every_digit(frame: pd.DataFrame, given: Callable[[Any], Any]) -> pd.DataFrame:
    """pandas makes floats of a list of whole numbers in which one is missing."""
    for name, column in frame.items():
        if column.dtype == np.float64 and is_long(column.to_numpy()):
            values = given(name)
            if isinstance(values, list | tuple | np.ma.MaskedArray):
                frame[name] = pd.Series(
                    list(values) if isinstance(values, tuple | list) else values.tolist(),
                    frame.index,
                    object,
                )
    return frame
