"""Some effects with their uncertainty, as numbers and as a report."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.analysis.checks.sensitivity import PRUNED
from bayesglm.analysis.effects.averaging import describe
from bayesglm.analysis.effects.marginal import Effect, Estimands, contrasts, marginal_effects
from bayesglm.analysis.effects.variables import shown
from bayesglm.analysis.parameters import COLUMNS
from bayesglm.arguments import check_alpha, display_names
from bayesglm.arrays import Array
from bayesglm.errors import AccuracyWarning, warn
from bayesglm.fitting.fit import FittedModel
from bayesglm.phrases import listing
from bayesglm.report.content import modelled
from bayesglm.report.formats import Section
from bayesglm.report.summary import Summary
from bayesglm.text import percent, probability, to_spread

_TITLES = {
    "slope": "Slopes, per unit",
    "mean": "Means",
    "difference": "Differences",
    "ratio": "Ratios",
}


@dataclass(frozen=True, eq=False, repr=False)
class Effects:
    """Effects on the mean response. It prints as text and shows as HTML in a notebook.

    Attributes
    ----------
    notes : tuple of str
        Reference levels, variables left out, and cautions.
    """

    title: str
    facts: tuple[tuple[str, tuple[str, ...]], ...]
    effects: tuple[Effect, ...]
    index: pd.Index
    weights: Array
    notes: tuple[str, ...]
    has_moments: bool
    maximum_likelihood: bool

    @classmethod
    def of(cls, results: FittedModel, title: str, found: Estimands) -> Effects:
        """Describe some effects of a fit, and warn of any that have no value."""
        model, (effects, index, weights, at, notes) = results.model, found
        if not results.fit.check.passed:
            notes.insert(0, f"NOT RELIABLE. {results.fit.check.verdict}")
        has_moments = np.isfinite(model.family.support).all() or not (
            np.isnan(results.estimates.sd[results.estimates.coefficients]).any()
        )
        if null := [each.label for each in effects if each.kind != "mean" and _is_null(each)]:
            notes.append(f"The effect is exactly zero for {listing(dict.fromkeys(null))}.")
        if not has_moments:
            notes.append("Some coefficients have no posterior sd. Use the medians and the limits.")
        facts = {"Effect on": modelled(model), "Averaged over": f"{model.nobs:,} observations"}
        if at:
            facts["Held at"] = ", ".join(f"{name} = {shown(value)}" for name, value in at.items())
        if any(np.isnan(describe(each.values, weights, 0.05)[2]) for each in effects):
            notes.append(
                f"Some effects are NaN: in some rows the {model.family.link.name} link may give "
                "no finite mean. Keep nearer to the data, or use narrower priors or another link."
            )
            warn(notes[-1], AccuracyWarning)
        return cls(
            title,
            tuple((topic, (line,)) for topic, line in facts.items()),
            tuple(effects),
            index,
            weights,
            tuple(notes),
            bool(has_moments),
            results.fit.maximum_likelihood,
        )

    @property
    def margeff(self) -> pd.Series:
        """The effects' posterior means, or their estimates under `method="mle"`."""
        return self.summary_frame()["mean"]

    @property
    def margeff_se(self) -> pd.Series:
        """The effects' posterior sds, or their standard errors under `method="mle"`."""
        return self.summary_frame()["sd"]

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """The `lower` and `upper` limits of each effect, with `alpha / 2` in each tail."""
        return self.summary_frame(alpha)[["lower", "upper"]]

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The `mean`, `sd`, `median`, `lower`, `upper` and `prob_positive` of each effect.

        For a ratio, `prob_positive` is the probability that it is above one.
        """
        check_alpha(alpha)
        found = np.array(
            [describe(x.values, self.weights, alpha, x.kind == "ratio") for x in self.effects]
        )
        if not self.has_moments:
            found[:, :2] = np.nan
        return pd.DataFrame(found, self.index, COLUMNS)

    def summary(self, alpha: float = 0.05, labels: Mapping[str, str] | None = None) -> Summary:
        """A report to print or export, with readable `labels` for some of its rows."""
        frame = self.summary_frame(alpha)
        names = display_names(labels, [each.label for each in self.effects])
        limits = percent(alpha / 2), percent(1 - alpha / 2)
        headings = dict(zip(COLUMNS, ("mean", "sd", "median", *limits, "P(>0)"), strict=True))
        notes = self.notes
        if self.maximum_likelihood:
            headings = {"mean": "estimate", "sd": "std err", "lower": limits[0], "upper": limits[1]}
        elif any(each.kind == "ratio" for each in self.effects):
            notes += ("For a ratio, the last column is the probability that it is above 1.",)
        rows = []
        for each, name, row in zip(self.effects, names, frame.to_dict("records"), strict=True):
            numbers = [row[column] for column in headings if column != "prob_positive"]
            spread = (row["upper"] - row["lower"]) / 4
            cells = to_spread(
                numbers, min(spread, row["lower"]) if each.kind == "ratio" else spread
            )
            if "prob_positive" in headings:
                signed = each.kind != "mean" and not _is_null(each)
                cells.append(probability(row["prob_positive"]) if signed else "")
            rows.append((each.kind, (name, *cells)))
        rows.sort(key=lambda pair: list(_TITLES).index(pair[0]))
        sections = tuple(
            Section(_TITLES[kind], tuple(row for _, row in members))
            for kind, members in groupby(rows, key=lambda pair: pair[0])
        )
        if self.index.nlevels > 1:
            names = [f"{x.kind} {name}" for x, name in zip(self.effects, names, strict=True)]
        table = frame[list(headings)].set_axis(names)
        return Summary(self.title, self.facts, table, tuple(headings.values()), sections, notes)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def get_margeff(
    results: FittedModel, variables: Any = None, *, at: Mapping[Any, Any] | None = None
) -> Effects:
    """The effect of each variable on the mean response, averaged over the fitted rows.

    A number gets the slope per unit. A factor or 0/1 column gets the difference of each level
    from the reference. A variable moves in every transform, interaction and offset that holds it.

    Parameters
    ----------
    variables : str or list of str, optional
        Columns of the data. By default all those in the mean's terms, except for the groups of
        ``(1 | g)`` and factors of more than 30 levels. The limit is 1,000.
    at : dict, optional
        Values at which to hold some variables in every row, such as ``{"age": 40}``.

    Returns
    -------
    Effects
        It prints as a table; `summary_frame(alpha)` gives the numbers.
    """
    return Effects.of(results, "Average marginal effects", marginal_effects(results, variables, at))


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
        positive, "ratio". For ``log(y) ~ ...`` the ratios are of the geometric means of y.
    """
    return Effects.of(results, f"Contrasts of {variable}", contrasts(results, variable, values, at))


def _is_null(effect: Effect) -> bool:
    return bool((abs(effect.values - (effect.kind == "ratio")) < PRUNED).all())
