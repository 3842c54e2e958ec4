"""Differences and ratios of mean responses between chosen values of a variable."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bayesglm.analysis.effects.averaging import measure
from bayesglm.analysis.effects.estimable import (
    is_estimable,
    null_direction,
    one_sided,
    unseen_cells,
)
from bayesglm.analysis.effects.marginal import Margins
from bayesglm.analysis.effects.question import (
    Answer,
    Question,
    by_class,
    cautions,
    pairs_of,
    response_transform,
)
from bayesglm.analysis.effects.scenario import Scenario
from bayesglm.analysis.effects.variables import Variables, shown
from bayesglm.analysis.estimand import Estimand
from bayesglm.errors import InputError
from bayesglm.fitting.fit import FittedModel

_LOG_BASES = {"log": np.e, "log2": 2.0, "log10": 10.0}
_MOST_VALUES = 200


def contrasts(
    results: FittedModel,
    estimand: Estimand,
    variable: Any,
    values: Any,
    pairs: str,
    at: Any,
    **population: Any,
) -> Answer:
    """The mean response with a variable at each of some values, and their comparisons."""
    model, known = results.model, Variables(results.model)
    known.require(variable)
    if variable in known.held(at):
        raise InputError(f"{variable!r} cannot be both compared and held. Remove it from at=.")
    chosen = _values(known, estimand, variable, values)
    compared = {
        (a, b): f"{shown(chosen[a])} vs {shown(chosen[b])}" for a, b in pairs_of(len(chosen), pairs)
    }
    question = Question.of(estimand, at, {variable: chosen[0]}, **population)
    question.require_room(len(chosen) + 2 * len(compared))
    scenario = question.scenario
    found, cubature = measure(
        results, scenario, lambda each: {"": Margins(question, each).means(variable, chosen)}
    )
    means, restore = found[""], cubature.restore
    rows = [("mean", shown(x), restore(mean)) for x, mean in zip(chosen, means, strict=True)]
    rows += [("difference", to, restore(means[a] - means[b])) for (a, b), to in compared.items()]
    cases = (question.case(variable, value) for value in chosen)
    estimable = is_estimable(cases, null_direction(model), scenario.counts)
    notes = unseen_cells(known, scenario, {**question.at, variable: None})
    if scenario.subgroups.shape[1] and known.levels(variable):
        notes += one_sided(known, scenario, variable, chosen)
    notes += cautions(model, [] if estimable else [variable])
    transform = "" if estimand.inverse else response_transform(model)
    if transform in _LOG_BASES and model.family.link.name == "identity":
        notes.append(
            f"Means and differences are of {model.response.name}. Ratios undo the logarithm, so "
            "they compare geometric means."
        )
        rows += [("ratio", label, _LOG_BASES[transform] ** x) for _, label, x in rows[len(means) :]]
    elif transform:
        notes.append(
            f"There are no ratios, because those of {model.response.name} would not be ratios of "
            "the response before its transform. For those, use back_transform=True."
        )
    elif model.family.support[0] < 0 and any((x <= 0).any() for _, _, x in rows[: len(means)]):
        notes.append("There are no ratios, because a mean may be zero or negative.")
    else:
        with np.errstate(all="ignore"):
            for (a, b), label in compared.items():
                rows.append(("ratio", label, np.exp(restore(np.log(means[a] / means[b])))))
    effects = [each for row in rows for each in by_class(results, *row)]
    return Answer(effects, cubature.weights, question, notes)


def _values(known: Variables, estimand: Estimand, name: Any, values: Any) -> list[Any]:
    if values is None:
        values = known.levels(name)
    if values is None:
        column = known.column(name).to_numpy()
        counts = Scenario.of(estimand).counts
        values = np.quantile(column, [0.25, 0.75], weights=counts, method="inverted_cdf")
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
