"""Offsets, exposures and weights: each is a column's name or a vector with a value per row."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.arrays import Array
from bayesglm.data.formula.complete import Argument, CompleteRows
from bayesglm.data.formula.frames import Frame, as_vector
from bayesglm.data.formula.messages import no_column, which_rows
from bayesglm.data.formula.text import refuse_misread
from bayesglm.data.formula.transforms import as_counts
from bayesglm.data.formula.variables import Variable, as_labels, as_numbers, read_variable, take
from bayesglm.errors import DataError
from bayesglm.phrases import listing


def by_role(offset: Any, exposure: Any, freq_weights: Any, var_weights: Any) -> dict[str, Any]:
    """The four arguments under their names."""
    return {
        "offset": offset,
        "exposure": exposure,
        "freq_weights": freq_weights,
        "var_weights": var_weights,
    }


def sources(given: Mapping[str, Any]) -> dict[str, str | None]:
    """For each role in use, the name of its column; None where it came as a vector."""
    return {
        role: value if isinstance(value, str) else None
        for role, value in given.items()
        if value is not None
    }


def for_new_data(
    remembered: Mapping[str, str | None], frame: Frame, weights: bool, **passed: Any
) -> dict[str, Any]:
    """What fills each role for new rows: the value passed, or else the remembered column."""
    given = dict(passed)
    for role in [*passed, "var_weights"] if weights else passed:
        if given.get(role) is not None or role not in remembered:
            continue
        given[role] = column = remembered[role]
        if column is None:
            cure = f"Pass {role}=" if role in passed else "Build the model with a column's name"
            raise DataError(
                f"The model was given {role} as a vector, so new rows need their own. {cure} "
                "to supply it."
            )
        if column not in frame.counts:
            instead = f", or pass {role}=" if role in passed else ""
            raise DataError(
                f"The model takes {role} from the column {column!r}, which the new data lack. "
                f"Add the column{instead}."
            )
    return given


def gather(given: Mapping[str, Any], frame: Frame) -> dict[Hashable, Variable]:
    """The variables behind the roles in use."""
    found: dict[Hashable, Variable] = {}
    for role, value in given.items():
        if isinstance(value, str):
            if value not in frame.counts:
                raise DataError(f"{role}= names a column. {no_column(value, frame.names)}")
            found[value] = read_variable(value, frame.column(value))
        elif value is not None:
            found[Argument(role)] = read_variable(role, aligned(role, value, frame.index))
    return found


def checked(given: Mapping[str, Any], rows: CompleteRows) -> dict[str, Array]:
    """Each role's values for the rows in use."""
    found = {}
    for role, column in sources(given).items():
        name = role if column is None else f"{role} (column {column!r})"
        key: Hashable = Argument(role) if column is None else column
        values = found[role] = floats(key, rows.variables[key])
        if role == "offset":
            continue
        wrong = values < 0 if role == "freq_weights" else values <= 0
        if wrong.any():
            rule = "not be negative" if role == "freq_weights" else "be positive"
            raise DataError(
                f"{name} must {rule}, but is {values[wrong][0]:g} in "
                f"{which_rows(rows.index, wrong)}. Correct or remove those rows."
            )
        if role == "freq_weights" and not values.any():
            raise DataError(f"No rows are left: {name} is zero in every row.")
    return found


def counted(rows: CompleteRows, frequency: Hashable | None) -> CompleteRows:
    """The rows less those whose weight, in the variable `frequency`, is zero."""
    if frequency is None or (weights := floats(frequency, rows.variables[frequency])).all():
        return rows
    at = np.flatnonzero(weights)
    return replace(
        rows,
        variables={name: take(variable, at) for name, variable in rows.variables.items()},
        index=rows.index[at],
        kept=at if rows.kept is None else rows.kept[at],
    )


def counts(rows: CompleteRows, frequency: Hashable | None) -> Array | None:
    """How often each of the `counted` rows counts when a transform is learned."""
    if frequency is None:
        return None
    weights = floats(frequency, rows.variables[frequency])
    return as_counts(weights, weights.mean())


def floats(name: Hashable, variable: Variable) -> Array:
    """The values of a variable that must be numeric."""
    if numbers := as_numbers(variable):
        return numbers.floats()
    refuse_misread(name, variable)
    values = as_labels(variable).levels.tolist()
    raise DataError(f"{name!r} must hold numbers, but holds {listing(values, 3)}.")


def aligned(name: str, values: Any, index: pd.Index) -> Any:
    """One value per row: a Series is matched by label, anything else by position."""
    values = as_vector(values)
    if isinstance(values, Mapping):
        values = pd.Series(values)
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if not pd.api.types.is_list_like(values):
        values = np.full(len(index), values)
    elif not hasattr(values, "shape"):
        values = pd.Series(list(values)).to_numpy()
    if values.ndim == 2 and values.shape[1] == 1:
        values = np.asanyarray(values).reshape(-1)
    if values.shape != (len(index),):
        raise DataError(
            f"{name} must have one value for each of the {len(index):,} rows, but has shape "
            f"{values.shape}."
        )
    if not isinstance(values, pd.Series) or values.index.equals(index):
        return values
    comparable = index.is_unique and values.index.is_unique
    if (
        not comparable
        or index.nlevels != values.index.nlevels
        or not index.isin(values.index).all()
    ):
        raise DataError(
            f"The index of {name} does not match that of the data, so its values cannot be matched "
            "to rows. Give both the same index, or pass .to_numpy() to match by position."
        )
    return values.reindex(index)
