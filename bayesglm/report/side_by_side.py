"""Several fits in one table, with a column for each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesglm.analysis.comparison.compare import Evidences, cautions, require_alike, require_fits
from bayesglm.analysis.comparison.groups import Groups
from bayesglm.analysis.comparison.loo import MAX_REFITS, Loo, cross_validate, total
from bayesglm.analysis.comparison.refits import row_counts
from bayesglm.arguments import check_alpha, check_choice, display_names
from bayesglm.errors import AccuracyWarning, InputError, UndefinedError, warn
from bayesglm.fitting.fit import FittedModel
from bayesglm.fitting.pooled import pooled_terms
from bayesglm.report.formats import Section
from bayesglm.report.summary import Summary
from bayesglm.report.table import tabulate
from bayesglm.text import columns, one_line, percent

# Longer names of models give way to numbers over the columns.
_LONGEST_HEADING = 18
_AS_IS = " (not exponentiated)"
_FIT = "Fit"


class Entry(NamedTuple):
    """One figure of one model: its numbers, and how it and its uncertainty print."""

    title: str
    name: str
    values: Mapping[str, float]
    cell: str
    below: str = ""
    key: str = ""  # its label among the numbers, where no title tells two like names apart


def table(
    fits: Mapping[Any, FittedModel],
    *,
    alpha: float = 0.05,
    exp: bool = False,
    labels: Mapping[str, str] | None = None,
    uncertainty: str = "interval",
    loo: bool = True,
    by: Any = None,
) -> Summary:
    """Models side by side, with their rows, evidence and leave-one-out scores.

    Parameters
    ----------
    fits : dict
        Results by name. They need not share their rows or response.
    alpha, exp, labels
        As for `Results.summary`.
    uncertainty : {"interval", "sd"}
        What stands under each estimate.
    loo : bool
        Whether to cross-validate, which may take refits.
    by : str, list of str or array_like, optional
        Groups to leave out whole, as in `Results.loo`.

    Returns
    -------
    Summary
        Its `table` has each model's `estimate`, `sd`, `lower` and `upper` at full precision.
    """
    check_alpha(alpha)
    check_choice("uncertainty", uncertainty, ("interval", "sd"))
    if exp and uncertainty == "sd":
        raise InputError(
            "A ratio is shown by its limits, so exp=True needs uncertainty='interval'."
        )
    require_fits(fits)
    names, exp = [str(name) for name in fits], bool(exp)
    headings = names
    if max(columns(one_line(name)) for name in names) > _LONGEST_HEADING:
        headings = [f"({at})" for at in range(1, len(names) + 1)]
        names = [f"{number} {name}" for number, name in zip(headings, names, strict=True)]
    entries = [list(_parameters(each, alpha, exp, uncertainty)) for each in fits.values()]
    known = list(dict.fromkeys(entry.name for own in entries for entry in own))
    shown = dict(zip(known, display_names(labels, known), strict=True))
    notes = [_legend(fits, alpha, exp, uncertainty)]
    for own, more in zip(entries, _figures(fits, loo, by, notes), strict=True):
        own += more

    merged: dict[str, dict[str, dict[int, Entry]]] = defaultdict(lambda: defaultdict(dict))
    for at, own in enumerate(entries):
        for entry in own:
            merged[entry.title][entry.name][at] = entry
    sections, index, values, keys = [], [], [], ["estimate", "sd", "lower", "upper"]
    for title in sorted(merged, key=lambda title: title == _FIT):
        rows = []
        for name in sorted(
            merged[title],
            key=lambda name: not name.startswith(("Rows", "Levels")) and title == _FIT,
        ):
            line = [merged[title][name].get(at, Entry("", "", {}, "")) for at in range(len(fits))]
            label, key = shown.get(name, name), max(each.key for each in line)
            index.append(label if key in ("", name) else key)
            values.append([each.values.get(part, np.nan) for each in line for part in keys])
            rows.append((label, *(each.cell for each in line)))
            if any(below := [each.below for each in line]):
                rows.append(("", *below))
        sections.append(Section(title, tuple(rows)))
    return Summary(
        title="Generalized linear models",
        facts=(("Models", tuple(map(_description, names, fits.values()))),),
        table=pd.DataFrame(values, index, pd.MultiIndex.from_product([list(map(str, fits)), keys])),
        headings=tuple(headings),
        sections=tuple(sections),
        notes=tuple(notes),
        by_model=True,
    )


def _description(name: str, results: FittedModel) -> str:
    model = results.model
    what = " ".join((model.reader.formula or str(model.response.name)).split())
    kind = f"{model.family.name} family, {model.family.link.name} link".replace("_", " ")
    return f"{name}: {what} ({kind}{', maximum likelihood' * results.fit.maximum_likelihood})"


def _parameters(results: FittedModel, alpha: float, exp: bool, uncertainty: str) -> Iterator[Entry]:
    """The rows of its summary, under titles that other models can share."""
    numbers, _, sections = tabulate(results, alpha, exp, None)
    keys = [{"se": "sd"}.get(key, key) for key in numbers.columns[1:]]
    keys.insert(0, "estimate")
    kinds = dict(zip(results.estimates.names, results.estimates.groups, strict=True))
    rows = ((section.title, row) for section in sections for row in section.rows)
    for (own_title, (name, *printed)), (key, *values) in zip(
        rows, numbers.itertuples(), strict=True
    ):
        cells, title = dict(zip(keys, printed, strict=True)), own_title
        if name in kinds and not own_title.startswith("Curves"):
            title = "Other parameters" + _AS_IS * exp
            if kinds[name].kind in ("coefficient", "dispersion") and not own_title.endswith(_AS_IS):
                title = "exp(coefficient)" if exp else "Coefficients"
        below = (
            f"[{cells['lower']}, {cells['upper']}]" if uncertainty != "sd" else f"({cells['sd']})"
        )
        if not cells["upper"]:
            below = "learned" if "learned" in printed else ""
        yield Entry(
            title, name, dict(zip(keys, values, strict=True)), cells["estimate"], below, key
        )


def _legend(fits: Mapping[Any, FittedModel], alpha: float, exp: bool, uncertainty: str) -> str:
    spread = "sds in parentheses"
    if uncertainty != "sd":
        spread = f"{percent(1 - alpha)} equal-tailed limits in brackets"
    words = f"Posterior {'medians' if exp else 'means'}, with {spread}."
    if any(results.fit.maximum_likelihood for results in fits.values()):
        words += " Under maximum likelihood: estimates, with standard errors or Wald limits."
    return words


def _figures(
    fits: Mapping[Any, FittedModel], loo: bool, by: Any, notes: list[str]
) -> Iterator[list[Entry]]:
    """Each model's figures of fit. Whatever qualifies them joins `notes`."""
    bayesian = {name: each for name, each in fits.items() if not each.fit.maximum_likelihood}
    alike, scores = len(bayesian) > 1, dict[Any, Loo]()
    try:
        if alike:
            require_alike(bayesian)
    except InputError as error:
        alike = False
        notes.append(f"The evidence and elpd do not rank these models. {error}")
    except UndefinedError:  # the rows are gone
        alike = False
    for name, results in bayesian.items() if loo else ():
        models = [each.model for each in (bayesian.values() if alike else [results])]
        with suppress(UndefinedError):
            groups = None if by is None else Groups.of(models, by)
            scores[name] = cross_validate(results, MAX_REFITS, groups)
    if scores:
        notes.append(
            f"LOO elpd is the log density of each {'row' if by is None else 'whole group'} given "
            "the others, added up, with its standard error. Higher is better."
        )
    best = max(
        scores.values(), key=lambda each: np.nan_to_num(each.elpd, nan=-np.inf), default=None
    )
    evidences, remarks = Evidences.of(fits), defaultdict(list)
    for (name, results), evidence, fault in zip(
        fits.items(), evidences.values, evidences.faults, strict=True
    ):
        model, score = results.model, scores.get(name)
        found = [Entry(_FIT, "Rows", {"estimate": model.nobs}, f"{model.nobs:,.10g}")]
        for term in pooled_terms(model):
            if term.pool.kind == "group":
                count, of = len(term.pool.levels), term.name.rpartition("| ")[2].removesuffix(")")
                found.append(Entry(_FIT, f"Levels of {of}", {"estimate": count}, f"{count:,}"))
        if np.isfinite(evidence):
            found.append(Entry(_FIT, "Log evidence", {"estimate": evidence}, f"{evidence:z,.1f}"))
        for remark in filter(None, [fault, *cautions(results)]) if name in bayesian else ():
            remarks[remark].append(str(name))
        if score and best:
            found.append(_with_error("LOO elpd", score.elpd, score.se))
            if alike:
                gaps = score.pointwise["elpd"].to_numpy() - best.pointwise["elpd"].to_numpy()
                counts = row_counts(results) if by is None else np.ones(len(gaps))
                found.append(_with_error("Gap to the best elpd", *total(gaps, counts)))
        if not results.fit.check.passed or (score and not score.reliable):
            why = (
                score.notes[0] if score and results.fit.check.passed else results.fit.check.verdict
            )
            notes.append(f"{name} is NOT RELIABLE. {why}")
            warn(notes[-1], AccuracyWarning)
        yield found
    if remarks:
        each = (f"{remark} ({', '.join(names)})" for remark, names in remarks.items())
        notes.append(f"Cautions on the log evidence: {'; '.join(each)}.")


def _with_error(name: str, value: float, se: float) -> Entry:
    return Entry(
        _FIT, name, {"estimate": value, "sd": se}, f"{value:z,.1f}", f"({se:,.1f})" if se else ""
    )
