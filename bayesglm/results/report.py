"""Decide what a fit's summary says."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesglm.arrays import Array
from bayesglm.results.arguments import check_alpha, display_names
from bayesglm.results.digits import percent, probability, to_spread
from bayesglm.results.formats import Section
from bayesglm.results.summary import Summary

if TYPE_CHECKING:
    from bayesglm.model import GLM
    from bayesglm.parameters import ParameterGroup
    from bayesglm.results.results import Results

_LONGEST_FORMULA = 400
_MOST_LISTED = 8


def summarize(
    results: Results, alpha: float, exp: bool, labels: Mapping[str, str] | None
) -> Summary:
    """The summary of a fit."""
    check_alpha(alpha)
    model, estimates = results.model, results.estimates
    names = display_names(labels, estimates.names)
    frame = results.summary_frame(alpha).set_axis(names)
    kinds = np.array([group.kind for group in estimates.groups])
    ratios = (kinds == "coefficient") & exp
    spreads = np.fmin(estimates.sd, np.diff(estimates.quantile(np.array([0.25, 0.75])), axis=0)[0])
    frame["prob_positive"] = frame["prob_positive"].where(
        ratios if exp else np.isin(kinds, ("coefficient", "dispersion"))
    )
    columns = _columns(alpha, exp, estimates.maximum_likelihood)
    values = frame[list(columns)].to_numpy(copy=True)
    numbers = len(columns) - ("prob_positive" in columns)
    with np.errstate(over="ignore"):
        values[ratios, :numbers] = np.exp(values[ratios, :numbers])
    rows = [
        (name, *_cells(row[:numbers], spread, ratio), *map(probability, row[numbers:]))
        for name, row, spread, ratio in zip(names, values, spreads, ratios, strict=True)
    ]
    titles = [_title(group, model, exp) for group in estimates.groups]
    sections = tuple(
        Section(title, tuple(row for _, row in members))
        for title, members in groupby(zip(titles, rows, strict=True), key=lambda pair: pair[0])
    )
    kind = "Maximum-likelihood GLM" if estimates.maximum_likelihood else "Bayesian GLM"
    return Summary(
        title=f"{kind}: {model.family.name.replace('_', ' ')} family, "
        f"{model.family.link.name.replace('_', ' ')} link",
        facts=_facts(results),
        table=pd.DataFrame(values, names, [name for name, _ in columns.values()]),
        headings=tuple(heading for _, heading in columns.values()),
        sections=sections,
        notes=_notes(results, alpha, exp),
    )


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


def _cells(values: Array, spread: float, ratio: bool) -> list[str]:
    if not ratio:
        return to_spread(values.tolist(), spread)
    # A ratio's uncertainty is relative, so each of its limits has its own last digit.
    return [to_spread([value], value * min(3 * spread, 0.2))[0] for value in values.tolist()]


def _title(group: ParameterGroup, model: GLM, exp: bool) -> str:
    if group.kind == "dispersion":
        return f"Coefficients of log {group.label}" + (" (not exponentiated)" if exp else "")
    classes = len(model.family.mean_labels) > 1
    if group.kind != "coefficient":
        if exp:
            return "Other parameters (not exponentiated)"
        return "Other parameters" if classes or model.reader.dispersion_formula else ""
    if exp:
        name = model.family.ratio_name
        what = f"{name.capitalize()}s" if name else "exp(coefficient)"
        return f"{what} for class {group.label}" if classes else what
    if classes:
        return f"Class {group.label}"
    return "Coefficients of the mean" if model.reader.dispersion_formula else ""


def _facts(results: Results) -> tuple[tuple[str, tuple[str, ...]], ...]:
    model, check = results.model, results.fit.check
    formulas = [model.reader.formula] if model.reader.formula else []
    formulas += [
        f"log({group.label}) ~ {(model.reader.dispersion_formula or '').split('~')[-1].strip()}"
        for group in model.parameters
        if group.kind == "dispersion"
    ]
    fixed = [f"{name} = {value:.6g}" for name, value in model.fixed_hyperparameters.items()]
    trust = "reliable" if check.passed else "NOT RELIABLE"
    facts = {
        "Formula": [_shortened(formula) for formula in formulas],
        "Modelled": [_modelled(model)],
        "Rows": _rows(model),
        "Priors": [] if results.estimates.maximum_likelihood else model.prior_lines(),
        "Fixed": fixed if results.estimates.maximum_likelihood else [],
        "Method": [f"{results.method}, {trust}. {check.verdict}"],
    }
    if results.estimates.maximum_likelihood:
        facts["Fit"] = [f"log likelihood {results.llf:.2f}"]
    else:
        facts["Evidence"] = [_evidence(results)]
    return tuple((topic, tuple(lines)) for topic, lines in facts.items() if lines)


def _shortened(formula: str) -> str:
    formula = " ".join(formula.split())
    if len(formula) <= _LONGEST_FORMULA:
        return formula
    return formula[:_LONGEST_FORMULA].rsplit(" ", 1)[0] + " ... (shortened)"


def _modelled(model: GLM) -> str:
    response = model.response
    if len(model.family.mean_labels) > 1:
        return f"the probability of each class of {response.name}"
    if response.event is not None:
        return f"the probability that {response.name} is {response.event}"
    if model.family.discrete and model.family.support[1] == 1:
        return f"the probability of success per trial in {response.name}"
    offset = "" if model.rows.observed.offset is None else ", given its offset or exposure"
    return f"the mean of {response.name}{offset}"


def _rows(model: GLM) -> list[str]:
    table = model.table
    used = f"{len(table.index):,} used"
    if table.freq_weights is not None:
        used += f", standing for {table.freq_weights.sum():,.10g} by frequency weights"
    if table.var_weights is not None:
        used += ", with variance weights"
    dropped = len(table.input_index) - len(table.index)
    if not dropped:
        return [f"{used}, none dropped"]
    counts = sorted((pair for pair in table.missing.items() if pair[1]), key=lambda pair: -pair[1])
    causes = [f"{name} {count:,}" for name, count in counts[:_MOST_LISTED]]
    if len(counts) > _MOST_LISTED:
        causes.append(f"{len(counts) - _MOST_LISTED:,} more columns")
    return [f"{used}, {dropped:,} dropped" + (f" (missing: {', '.join(causes)})" if causes else "")]


def _evidence(results: Results) -> str:
    evidence = results.fit.evidence
    if evidence is None:
        return "no marginal likelihood, since a prior is flat"
    words = f"log marginal likelihood {evidence.value:.2f}"
    if results.model.prior.joint.learned:
        words += ", maximised over the learned values"
    if evidence.se >= 0.005:
        words += f" (standard error {evidence.se:.2f})"
    return words + (", DOUBTFUL: see the notes" if evidence.doubt else "")


def _notes(results: Results, alpha: float, exp: bool) -> tuple[str, ...]:
    model, diagnostics = results.model, results.diagnostics
    notes = [note for note in diagnostics.notes if note != diagnostics.verdict]
    level = percent(1 - alpha)
    if results.estimates.maximum_likelihood:
        notes.append(f"No prior is used. The limits are {level} Wald confidence limits.")
    else:
        if results.fit.evidence is not None and results.fit.evidence.doubt:
            notes.append(results.fit.evidence.doubt)
        edge = int(exp)
        notes.append(
            f"The limits enclose {level} of the posterior, with equal tails. P(>{edge}) is the "
            f"posterior probability that the value is above {edge}."
        )
    name = model.family.ratio_name
    if exp and name is None:
        notes.append(
            f"With the {model.family.link.name} link, exp(coefficient) is not a ratio of odds, "
            "rates or means."
        )
    elif exp and model.reader.columns[0].intercept is not None:
        notes.append("The intercept is the baseline, with every other column at zero, not a ratio.")
    return tuple(notes)
