"""The rows and columns of a summary's table."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesglm.analysis.parameters import (
    COLUMNS,
    estimates_at,
    figures,
    inclusion_probabilities,
    relevance,
)
from bayesglm.arguments import display_names
from bayesglm.arrays import Array
from bayesglm.errors import UndefinedError
from bayesglm.families.extra import Chance, Extra
from bayesglm.fitting.fit import FittedModel
from bayesglm.fitting.parameters import ParameterGroup
from bayesglm.fitting.pooled import is_pooled, pooled_terms
from bayesglm.fitting.spec import ModelSpec
from bayesglm.report.formats import Section
from bayesglm.report.groups import group_rows
from bayesglm.text import percent, probability, to_spread

_POOLED = "Curves, each by its prior_scale"
# Nobody reads a longer list, and to print it takes seconds.
_LONGEST_TERM, SHOWN_OF_LONG = 10_000, 10


class Row(NamedTuple):
    """A row's section and name, and by column its numbers and how they print."""

    title: str
    name: str
    values: dict[str, float]
    cells: dict[str, str]
    printed: str = ""


def tabulate(
    results: FittedModel, alpha: float, exp: bool, labels: Mapping[str, str] | None
) -> tuple[pd.DataFrame, tuple[str, ...], tuple[Section, ...]]:
    """The numbers, the printed headings, and the printed rows in their sections."""
    columns = _columns(alpha, exp, results.fit.maximum_likelihood)
    by_name = _parameter_rows(results, alpha, exp, labels, list(columns))
    _mark_sparsity(results, by_name)
    pooled = _pooled_rows(results, by_name, exp)
    rows = [*by_name.values(), *pooled]
    for key, heading in ("inclusion", "P(in)"), ("edf", "edf"):
        if any(key in row.values for row in rows):
            columns[key] = key, heading
    values = np.array([[row.values.get(key, np.nan) for key in columns] for row in rows])
    table = pd.DataFrame(values, [row.name for row in rows], [name for name, _ in columns.values()])
    sections = tuple(
        Section(
            title,
            tuple(
                (row.printed or row.name, *(row.cells.get(key, "") for key in columns))
                for row in own
            ),
        )
        for title, own in groupby(rows, key=lambda row: row.title)
    )
    return table, tuple(heading for _, heading in columns.values()), sections


def _columns(alpha: float, exp: bool, maximum_likelihood: bool) -> dict[str, tuple[str, str]]:
    """The columns of `summary_frame` that are shown, each with its name and printed heading."""
    limits = {"lower": ("lower", percent(alpha / 2)), "upper": ("upper", percent(1 - alpha / 2))}
    if maximum_likelihood:
        error = {} if exp else {"sd": ("se", "std err")}
        return {"mean": ("estimate", "estimate"), **error, **limits}
    median = {"median": ("median", "median")}
    if exp:
        return {**median, **limits, "prob_positive": ("prob_above_one", "P(>1)")}
    moments = {"mean": ("mean", "mean"), "sd": ("sd", "sd")}
    return {**moments, **median, **limits, "prob_positive": ("prob_positive", "P(>0)")}


def _parameter_rows(
    results: FittedModel, alpha: float, exp: bool, labels: Mapping[str, str] | None, keys: list[str]
) -> dict[str, Row]:
    """A row for each parameter, except the coefficients of curves and group terms."""
    model, estimates = results.model, results.estimates
    listed = np.flatnonzero(~is_pooled(model) & ~estimates.local & ~_left_out(model))
    if not len(listed):
        return {}
    some = estimates_at(results, listed)
    shown = display_names(labels, estimates.names)
    numeric = [key for key in keys if key != "prob_positive"]
    columns = dict(zip(COLUMNS, figures(some, alpha), strict=True))
    numbers, positive = np.transpose([columns[key] for key in numeric]), columns["prob_positive"]
    lower, upper = some.quantile(np.array([0.25, 0.75]))
    spreads = np.fmin(some.sd, upper - np.where(np.isinf(lower), 0, lower))
    rows = {}
    for row, at in enumerate(listed):
        group = estimates.groups[at]
        ratio = exp and _is_ratio(group, model)
        with np.errstate(over="ignore"):
            own = np.exp(numbers[row]) if ratio else numbers[row]
        values = dict(zip(numeric, own, strict=True))
        cells = dict(zip(numeric, _cells(own, spreads[row], ratio), strict=True))
        if ratio or (not exp and group.kind in ("coefficient", "dispersion")):
            values["prob_positive"], cells["prob_positive"] = (
                positive[row],
                probability(positive[row]),
            )
        if estimates.learned[at]:
            values = {key: values[key] for key in ("mean", "median") if key in values}
            cells = {keys[0]: f"{values[keys[0]]:.4g}", keys[1]: "learned"}
        rows[estimates.names[at]] = Row(_title(group, model, exp), shown[at], values, cells)
    return rows


def long_terms(model: ModelSpec) -> list[tuple[int, str, slice]]:
    """The design, name and columns of each plain term that is too long to list."""
    return [
        (design, term, place)
        for design, columns in enumerate(model.reader.columns)
        for term, place in columns.terms.items()
        if place.stop - place.start > _LONGEST_TERM and term not in columns.pools
    ]


def _left_out(model: ModelSpec) -> Array:
    """Whether each reported parameter is past the first few of a long term."""
    found, terms = (
        [np.zeros(len(group.names), bool) for group in model.parameters],
        long_terms(model),
    )
    for own, group in zip(found, model.parameters, strict=True):
        for place in (place for design, _, place in terms if design == group.design):
            own |= np.isin(np.asarray(group.columns), np.r_[place][SHOWN_OF_LONG:])
    return np.concatenate(found)


def _mark_sparsity(results: FittedModel, rows: dict[str, Row]) -> None:
    with suppress(UndefinedError):
        for name, chance in inclusion_probabilities(results).items():
            if name in rows:
                rows[name].values["inclusion"] = chance
                rows[name].cells["inclusion"] = probability(chance)
    with suppress(UndefinedError):
        pruned = relevance(results)["pruned"]
        for name in rows.keys() & set(pruned.index[pruned]):
            rows[name] = rows[name]._replace(cells={next(iter(rows[name].cells)): "pruned"})


def _pooled_rows(results: FittedModel, others: dict[str, Row], exp: bool) -> list[Row]:
    """The rows of the scales and correlations of curves and groups, taken from `others`."""
    terms, found = [each for each in pooled_terms(results.model) if each.pool.kind != "group"], []
    title = _POOLED + " (not exponentiated)" * exp
    shares = results.edf_shares if terms else None
    if results.fit.maximum_likelihood:
        shares = np.ones(results.model.layout.size)
    for term in terms:
        scale = f"prior_scale[{term.name}]"
        row = others.pop(scale, Row(title, scale, {}, {}))
        if shares is not None:
            row.values["edf"] = shares[term.positions].sum()
            row.cells["edf"] = f"{row.values['edf']:.1f}"
        found.append(row._replace(title=title, name=term.name if row.name == scale else row.name))
        for name in (f"prior_scale_{x}[{term.name}]" for x in term.pool.inputs):
            found += [others.pop(name)._replace(title=title)] if name in others else []
    for key, title, name, printed in group_rows(results.model, exp):
        if (row := others.pop(key, Row(title, key, {}, {}))).name != key:
            name = printed = row.name
        found.append(row._replace(title=title, name=name, printed=printed))
    return found


def _cells(values: Array, spread: float, ratio: bool) -> list[str]:
    if not ratio:
        return to_spread(values.tolist(), spread)
    # A ratio's uncertainty is relative, so each of its limits has its own last digit.
    return [to_spread([value], value * min(3 * spread, 0.2))[0] for value in values.tolist()]


def _is_ratio(group: ParameterGroup, model: ModelSpec) -> bool:
    """Whether `exp=True` applies: to the mean's coefficients, and to those of a logit."""
    return group.kind == "coefficient" or isinstance(_described(group, model), Chance)


def _described(group: ParameterGroup, model: ModelSpec) -> Extra | None:
    own = (extra for extra in model.family.extras if extra.name == group.label)
    return next(own) if group.kind == "dispersion" else None


def _title(group: ParameterGroup, model: ModelSpec, exp: bool) -> str:
    family, as_is = model.family, " (not exponentiated)" * exp
    if isinstance(extra := _described(group, model), Chance):
        what = "odds ratios" if exp else "log odds"
        return f"{extra.name.capitalize()} part: {what} of {extra.meaning}"
    if extra:
        return f"Coefficients of {extra.link} {extra.name}{as_is}"
    if group.kind == "cut":
        return f"Cuts{as_is}"
    classes, parts = family.by_class, any(each.kind == "dispersion" for each in model.parameters)
    if group.kind != "coefficient":
        return f"Other parameters{as_is}" if exp or family.has_classes or parts else ""
    if exp:
        name = model.family.ratio_name
        what = f"{name.capitalize()}s" if name else "exp(coefficient)"
        if parts and family.location.endswith("part"):
            return f"{what} of {family.location.partition(' of ')[2]}"
        return f"{what} for class {group.label}" if classes else what
    if classes:
        return f"Class {group.label}"
    return f"Coefficients of {family.location}" if parts else ""
