"""Whether some fits describe the same observations, so that their densities compare."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesglm.analysis.comparison.loo import row_counts
from bayesglm.arrays import Array
from bayesglm.errors import InputError, UndefinedError
from bayesglm.fitting.fit import FittedModel

if TYPE_CHECKING:
    from bayesglm.fitting.spec import ModelSpec


def require_alike(fits: Mapping[Any, FittedModel]) -> None:
    """Refuse anything but two or more Bayesian fits to the same rows and response."""
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise InputError("Pass a dict of two or more fits by name, as in {'a': res_a, 'b': res_b}.")
    for name, results in fits.items():
        if not isinstance(results, FittedModel):
            raise InputError(
                f"{name!r} is a {type(results).__name__}. Pass what a model's fit() returns."
            )
        if results.estimates.maximum_likelihood:
            raise UndefinedError(
                f'{name!r} was fitted by method="mle", which gives no posterior and no evidence. '
                'Fit it with method="auto".'
            )
    (first, one), *others = fits.items()
    for name, other in others:
        if why := _difference(one, other):
            raise InputError(f"{first!r} and {name!r} cannot be compared: {why}")


def trials(model: ModelSpec) -> Array | None:
    """Each row's number of trials, if any has more than one."""
    size = model.rows.observed.size
    return size if size is not None and model.family.discrete and (size != 1).any() else None


def _difference(one: FittedModel, other: FittedModel) -> str:
    a, b = one.model, other.model
    if not a.table.index.equals(b.table.index):
        if a.table.missing != b.table.missing:
            columns = ", ".join(map(repr, {**a.table.missing, **b.table.missing}))
            return (
                f"they use different rows ({a.rows.n_rows:,} and {b.rows.n_rows:,}), because of "
                f"missing values in {columns}. Drop those rows before fitting either."
            )
        return (
            f"their rows ({a.rows.n_rows:,} and {b.rows.n_rows:,}) differ in number, labels or "
            "order. Fit both to the same data."
        )
    if not np.array_equal(row_counts(one), row_counts(other)):
        return "their freq_weights differ, so they describe different observations."
    if not _same_response(a, b):
        return (
            f"their responses, {a.response.name!r} and {b.response.name!r}, hold different values. "
            "Fit both to the same response, and use a link or family in place of a transform."
        )
    if _measure(a) != _measure(b):
        return (
            f"the {a.family.name} likelihood is {_measure(a)} and the {b.family.name} likelihood "
            f"is {_measure(b)}. A probability and a density have different units."
        )
    return ""


def _same_response(a: ModelSpec, b: ModelSpec) -> bool:
    sizes = trials(a), trials(b)
    if sizes[0] is not None and sizes[1] is not None and not np.array_equal(sizes[0], sizes[1]):
        return False
    ours, theirs, y = a.response.levels, b.response.levels, b.response.y
    if ours and theirs and set(ours) == set(theirs):  # the same classes, perhaps in another order
        y = np.array([ours.index(level) for level in theirs])[y.astype(np.intp)]
    return np.array_equal(a.response.y, y)


def _measure(model: ModelSpec) -> str:
    if model.family.discrete:
        return "discrete"
    low = model.family.support[0]
    return f"discrete at {low:g}" if (model.response.y == low).any() else "continuous"
