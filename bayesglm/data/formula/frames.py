"""One face on the tables that users bring; only the columns asked for are converted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.data.formula.messages import no_column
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
            raise DataError(no_column(name, self.names))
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
    return foreign or isinstance(data, pd.DataFrame | Mapping)


def as_frame(data: Any) -> Frame:
    """Accept a pandas or polars frame, an Arrow table, a dict of columns, or records."""
    if is_frame(data) and library_of(data) == "polars":
        return Frame(data.columns, pd.RangeIndex(len(data)), lambda name: as_vector(data[name]))
    if is_frame(data) and library_of(data) == "pyarrow":
        names = [name for name in data.column_names if not name.startswith("__index_level_")]
        return Frame(names, pd.RangeIndex(len(data)), lambda name: as_vector(data[name]))
    frame = data if isinstance(data, pd.DataFrame) else _to_pandas(data)
    if frame.columns.nlevels > 1:
        raise DataError("The data have several levels of column names. Flatten them to one.")
    return Frame(frame.columns.tolist(), frame.index, frame.__getitem__)


def as_vector(values: Any) -> Any:
    """A polars or Arrow column as pandas would hold it; anything else as it is."""
    if library_of(values) == "pyarrow":
        column = pd.Series(values.to_pandas())
        return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
    if library_of(values) != "polars":
        return values
    if type(values.dtype).__name__ == "Enum":
        return pd.Categorical(values.to_numpy(), values.dtype.categories.to_list())
    return values.to_numpy()


def _to_pandas(data: Any) -> pd.DataFrame:
    if is_partitioned(data):
        raise DataError(
            "This takes rows in memory, not a Dask collection. Pass a part of it, such as "
            "data.head(1000) or data.compute()."
        )
    if isinstance(data, pd.Series):
        return data.to_frame().T
    records = isinstance(data, list) and all(isinstance(row, Mapping) for row in data)
    if records or (isinstance(data, np.ndarray) and data.dtype.names):
        return pd.DataFrame(data)
    if not isinstance(data, Mapping):
        raise DataError(
            "The data must be a pandas or polars DataFrame, an Arrow table or a dict of columns, "
            f"not {type(data).__name__}."
        )
    columns = {name: as_vector(values) for name, values in data.items()}
    one_row = all(map(pd.api.types.is_scalar, columns.values()))
    try:
        return pd.DataFrame(columns, index=[0] if one_row else None)
    except (ValueError, TypeError) as error:
        raise DataError(f"The dict must hold columns of one length: {error}.") from None
