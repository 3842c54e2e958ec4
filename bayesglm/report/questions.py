"""The questions that `Results` answers with a table of effects."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from bayesglm.analysis.effects.contrasts import contrasts
from bayesglm.analysis.effects.marginal import average_means, marginal_effects
from bayesglm.analysis.effects.question import Question
from bayesglm.analysis.estimand import Estimand, GroupsOption
from bayesglm.fitting.fit import FittedModel
from bayesglm.report.effects import Effects


def average_prediction(
    results: FittedModel,
    data: Any = None,
    by: Any = None,
    weights: Any = None,
    *,
    at: Mapping[Any, Any] | None = None,
    groups: GroupsOption = "observed",
    unseen: str = "error",
    back_transform: bool = False,
) -> Effects:
    """The mean response averaged over a population, or within its subgroups: poststratification.

    Parameters
    ----------
    data : DataFrame, optional
        The population's rows or cells; by default the fitted rows. Rows of one unseen level of a
        group term share one draw of its effect.
    by : str, list of str or vector, optional
        The columns whose combinations are the subgroups. The model need not use them.
    weights : str or vector, optional
        What each row counts for, such as a cell's size. By default a row of `data` counts once,
        and a fitted row by its frequency and trials.
    at : dict, optional
        Values at which to hold some variables in every row, such as ``{"age": 40}``.
    groups, unseen, back_transform
        As in `predict`.

    Returns
    -------
    Effects
        It prints as a table, and has `summary_frame`, `sample`, `differences` and `plot`.
    """
    estimand = Estimand.of(results.model, groups, unseen, back_transform)
    found = average_means(results, Question.of(estimand, at, {}, data=data, by=by, weights=weights))
    keys = {"label": "class"} if len(found.effects) > 1 else {}
    return Effects.of(results, "Average predictions", found, keys)


def get_margeff(
    results: FittedModel,
    variables: Any = None,
    *,
    at: Mapping[Any, Any] | None = None,
    by: Any = None,
    data: Any = None,
    weights: Any = None,
    groups: GroupsOption = "observed",
    back_transform: bool = False,
) -> Effects:
    """The effect of each variable on the mean response, averaged over the fitted rows or others.

    A number gets the slope per unit. A factor or 0/1 column gets the difference of each level
    from the reference. A variable moves in every transform, interaction and offset that holds it.

    Parameters
    ----------
    variables : str or list of str, optional
        Columns of the data. By default all those in the mean's terms, except for the groups of
        ``(1 | g)`` and factors of more than 30 levels. The limit is 1,000.
    at : dict, optional
        Values at which to hold some variables in every row, such as ``{"age": 40}``.
    by, data, weights, groups, back_transform
        As in `average_prediction`.

    Returns
    -------
    Effects
        It prints as a table; `summary_frame(alpha)` gives the numbers.
    """
    estimand = Estimand.of(results.model, groups, back_transform=back_transform)
    question = Question.of(estimand, at, {}, data=data, by=by, weights=weights)
    found = marginal_effects(results, question, variables)
    return Effects.of(results, "Average marginal effects", found, {"label": "variable"})


def contrast(
    results: FittedModel,
    variable: Any,
    values: Iterable[Any] | None = None,
    *,
    at: Mapping[Any, Any] | None = None,
    by: Any = None,
    data: Any = None,
    weights: Any = None,
    pairs: str = "reference",
    groups: GroupsOption = "observed",
    back_transform: bool = False,
) -> Effects:
    """Set a variable to each of some values in every row, and compare the average means.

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
    by, data, weights, groups, back_transform
        As in `average_prediction`.
    pairs : {"reference", "all"}
        Compare each value with the first, or with every earlier one.

    Returns
    -------
    Effects
        Its `summary_frame(alpha)` has rows under "mean", "difference" and, where the means are
        positive, "ratio". For ``log(y) ~ ...`` the ratios are of the geometric means of y.
    """
    estimand = Estimand.of(results.model, groups, back_transform=back_transform)
    found = contrasts(
        results, estimand, variable, values, pairs, at, data=data, by=by, weights=weights
    )
    keys = {"kind": "kind", "label": str(variable)}
    return Effects.of(results, f"Contrasts of {variable}", found, keys)
