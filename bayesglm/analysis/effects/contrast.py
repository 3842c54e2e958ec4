"""The mean response with a variable set to each of some values, and their comparison."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesglm.analysis.effects.averaging import Averager
from bayesglm.analysis.effects.scenario import Scenario
from bayesglm.analysis.effects.table import Effects, by_class
from bayesglm.analysis.effects.variables import Variables, shown
from bayesglm.errors import InputError

if TYPE_CHECKING:
    from bayesglm.fitting.fit import FittedModel

_MOST_VALUES = 200


def contrast(
    results: FittedModel,
    variable: Any,
    values: Iterable[Any] | None = None,
    *,
    at: Mapping[Any, Any] | None = None,
) -> Effects:
    """Set a variable to each of some values in every fitted row, and compare the average means.

    For a binomial model these are risks, risk differences and risk ratios.

    Parameters
    ----------
    variable : str
        A column of the data.
    values : list, optional
        From 2 to 200 values; the first is the reference. By default the levels of a factor or
        0/1 column, and the lower and upper quartiles of a number.
    at : dict, optional
        Values at which to hold other variables in every row, such as ``{"age": 40}``.

    Returns
    -------
    Effects
        Its `summary_frame(alpha)` has rows under "mean", "difference" and, where the means are
        positive, "ratio".
    """
    known = Variables(results.model)
    known.require(variable)
    held = known.held(at)
    if variable in held:
        raise InputError(f"{variable!r} cannot be both compared and held. Remove it from at=.")
    averager = Averager.of(results, by_size=results.model.family.discrete)
    chosen = _values(known, averager, variable, values)
    means = {
        shown(value): averager.average(
            [(Scenario(known, {**held, variable: value}), 1.0)], averager.means
        )
        for value in chosen
    }
    restore = averager.cloud.restore
    (reference, base), *others = means.items()
    rows = [("mean", label, restore(mean)) for label, mean in means.items()]
    rows += [("difference", f"{label} vs {reference}", restore(x - base)) for label, x in others]
    notes = []
    if results.model.family.support[0] < 0 and any(
        (x <= 0).any() for _, _, x in rows[: len(means)]
    ):
        notes.append("There are no ratios, because a mean may be zero or negative.")
    else:
        with np.errstate(all="ignore"):
            for label, mean in others:
                ratio = np.exp(restore(np.log(mean / base)))
                rows.append(("ratio", f"{label} vs {reference}", ratio))
    effects = [each for row in rows for each in by_class(results, *row)]
    pairs = [(each.kind, each.label) for each in effects]
    index = pd.MultiIndex.from_tuples(pairs, names=["kind", str(variable)])
    title = f"Contrasts of {variable}"
    return Effects.of(results, title, effects, index, averager.cloud.weights, held, notes)


def _values(known: Variables, averager: Averager, name: Any, values: Any) -> list[Any]:
    if values is None:
        values = known.levels(name)
    if values is None:
        column = known.column(name).to_numpy()
        values = np.quantile(column, [0.25, 0.75], weights=averager.counts, method="inverted_cdf")
        if values[0] == values[1]:
            raise InputError(
                f"Both quartiles of {name!r} are {values[0]:g}. Say which values to compare, as in "
                f"contrast({name!r}, [{column.min():g}, {column.max():g}])."
            )
    several = isinstance(values, Iterable) and not isinstance(values, str | set | Mapping)
    chosen = list(values) if several else [values]
    if not 2 <= len(chosen) <= _MOST_VALUES or len(set(map(shown, chosen))) < len(chosen):
        raise InputError(
            f"values must be a list of 2 to {_MOST_VALUES} different values of {name!r}, with the "
            f"reference first; got {values if len(chosen) < 6 else len(chosen)!r}."
        )
    return [known.checked(name, value) for value in chosen]
