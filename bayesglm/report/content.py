"""Decide what a fit's summary says."""

from __future__ import annotations

from collections.abc import Mapping

import pandas as pd

from bayesglm.analysis.diagnostics import diagnose
from bayesglm.analysis.groups import groupings
from bayesglm.analysis.residuals import log_likelihood
from bayesglm.analysis.survival import censoring_counts
from bayesglm.arguments import check_alpha
from bayesglm.errors import UndefinedError
from bayesglm.families.extra import Chance
from bayesglm.families.limited import Limited
from bayesglm.fitting.fit import FittedModel
from bayesglm.fitting.parameters import parameter_of
from bayesglm.fitting.spec import ModelSpec
from bayesglm.inference.fit import Evidence, Fit
from bayesglm.report.formats import Section
from bayesglm.report.summary import Summary
from bayesglm.report.table import SHOWN_OF_LONG, long_terms, tabulate
from bayesglm.text import percent

_LONGEST_FORMULA = 400
_MOST_LISTED = 8


def summary(
    results: FittedModel,
    alpha: float = 0.05,
    exp: bool = False,
    labels: Mapping[str, str] | None = None,
) -> Summary:
    """A report to print, show in a notebook or export.

    Parameters
    ----------
    alpha : float
        The probability outside each equal-tailed interval.
    exp : bool
        Show exp(coefficient), such as odds or rate ratios, by its median and limits.
    labels : dict, optional
        Readable names for some of the parameters.
    """
    check_alpha(alpha)
    model, estimates, exp = results.model, results.estimates, bool(exp)
    table, headings, sections = tabulate(results, alpha, exp, labels)
    kind = "Maximum-likelihood GLM" if estimates.maximum_likelihood else "Bayesian GLM"
    return Summary(
        title=f"{kind}: {model.family.name.replace('_', ' ')} family, "
        f"{model.family.link.name.replace('_', ' ')} link",
        facts=_facts(results),
        table=table,
        headings=headings,
        sections=sections,
        notes=_notes(results, alpha, exp) + _legend(table, sections, model),
    )


def _facts(results: FittedModel) -> tuple[tuple[str, tuple[str, ...]], ...]:
    model = results.model
    formulas = [model.reader.formula] if model.reader.formula else []
    for at, text in enumerate(model.reader.side_formulas.values(), 1):
        extra = parameter_of(model.family, model.layout, at)
        formulas.append(f"{extra.link}({extra.name}) ~ {text.split('~')[-1].strip()}")
    fixed = [f"{name} = {value:.6g}" for name, value in model.fixed_hyperparameters.items()]
    chances = [
        f"{extra.name} is the probability of {extra.meaning}"
        for extra in model.family.extras
        if isinstance(extra, Chance)
    ]
    facts = {
        "Formula": [_shortened(formula) for formula in formulas],
        "Modelled": [modelled(model, by_link=True), *chances],
        "Rows": _rows(model) + _censoring(results),
        "Priors": [] if results.fit.maximum_likelihood else model.prior_lines(),
        "Fixed": fixed if results.fit.maximum_likelihood else [],
        "Method": [method_line(results.fit)],
    }
    if results.fit.maximum_likelihood:
        facts["Fit"] = [f"log likelihood {log_likelihood(results):.2f}"]
    elif not results.fit.evidence_at_hand:
        facts["Evidence"] = ["not yet computed; ask for log_marginal_likelihood"]
    else:
        facts["Evidence"] = [evidence_line(results.fit.evidence, bool(model.prior.joint.learned))]
    return tuple((topic, tuple(lines)) for topic, lines in facts.items() if lines)


def _shortened(formula: str) -> str:
    formula = " ".join(formula.split())
    if len(formula) <= _LONGEST_FORMULA:
        return formula
    return formula[:_LONGEST_FORMULA].rsplit(" ", 1)[0] + " ... (shortened)"


def _rows(model: ModelSpec) -> list[str]:
    table = model.table
    used = f"{model.rows.n_rows:,} used"
    if table.freq_weights is not None:
        used += f", standing for {model.nobs:,.10g} by frequency weights"
    if table.var_weights is not None:
        used += ", with variance weights"
    dropped = table.n_dropped
    if not dropped:
        return [f"{used}, none dropped"]
    counts = sorted((pair for pair in table.missing.items() if pair[1]), key=lambda pair: -pair[1])
    causes = [f"{name} {count:,}" for name, count in counts[:_MOST_LISTED]]
    if len(counts) > _MOST_LISTED:
        causes.append(f"{len(counts) - _MOST_LISTED:,} more columns")
    reasons = [f"missing: {', '.join(causes)}"] if causes else []
    if table.freq_weights is not None and dropped > sum(table.missing.values()):
        reasons.append("the others of weight zero" if causes else "of weight zero")
    return [f"{used}, {dropped:,} dropped" + (f" ({'; '.join(reasons)})" if reasons else "")]


def _censoring(results: FittedModel) -> list[str]:
    if not isinstance(family := results.model.family, Limited):
        return []
    names = ["seen exactly", "right-censored", "left-censored", "within intervals", "truncated"]
    if family.form == "Surv":
        names = ["events", "censored", "", "", "with delayed entry"]
    try:
        counts = zip(censoring_counts(results), names, strict=True)
    except UndefinedError:  # the rows are gone
        return []
    return [", ".join(f"{n:,.10g} {name}" for n, name in counts if n or name == "events")]


def _legend(
    table: pd.DataFrame, sections: tuple[Section, ...], model: ModelSpec
) -> tuple[str, ...]:
    """What the rows, columns and marks of special terms and priors mean."""
    headings = table.columns.tolist()
    marks = {cell for section in sections for row in section.rows for cell in row[1:3]}
    notes = {
        "A group's sd is its term's prior_scale. See group_effects() and "
        "variance_components().": groupings(model),
        "A curve's prior_scale is the size of its bends (for gp, its amplitude), and edf is "
        "its effective degrees of freedom.": "edf" in headings,
        "P(in) is the posterior probability that the coefficient is not zero.": "inclusion"
        in headings,
        "A learned value maximises the evidence, and is then taken as known.": "learned" in marks,
        "A pruned coefficient has a learned prior scale of zero; see relevance.": "pruned" in marks,
    }
    cut = (
        f"Only the first {SHOWN_OF_LONG} of the {place.stop - place.start:,} coefficients of "
        f"{term} are shown; summary_frame() has them all."
        for _, term, place in long_terms(model)
    )
    return *cut, *(note for note, applies in notes.items() if applies)


def _notes(results: FittedModel, alpha: float, exp: bool) -> tuple[str, ...]:
    model, diagnostics = results.model, diagnose(results)
    notes = [note for note in diagnostics.notes if note != diagnostics.verdict]
    level = percent(1 - alpha)
    if results.fit.maximum_likelihood:
        notes.append(f"No prior is used. The limits are {level} Wald confidence limits.")
    else:
        if results.fit.evidence_at_hand and (found := results.fit.evidence) and found.doubt:
            notes.append(found.doubt)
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
    elif exp and not model.family.cut_names and model.reader.columns[0].intercept is not None:
        notes.append("The intercept is the baseline, with every other column at zero, not a ratio.")
    return tuple(notes)


def modelled(model: ModelSpec, by_link: bool = False) -> str:
    """What a model's mean is or, if `by_link`, what its formula's coefficients move."""
    response, family = model.response, model.family
    if family.cut_names and by_link:
        levels = " < ".join(map(str, response.levels or ()))
        return (
            f"{model.response_name}, with {levels}; a positive coefficient favours higher classes"
        )
    if family.has_classes:
        return f"the probability of each class of {model.response_name}"
    if response.event is not None:
        return f"the probability that {model.response_name} is {response.event}"
    if family.counts_successes:
        return f"the probability of success per trial in {model.response_name}"
    offset = "" if model.rows.observed.offset is None else ", given its offset or exposure"
    seen = ", as if seen in full" * family.limited
    return f"{family.location if by_link else 'the mean'} of {model.response_name}{offset}{seen}"


def method_line(fit: Fit) -> str:
    """The route, and what its check found."""
    trust = "reliable" if fit.check.passed else "NOT RELIABLE"
    return f"{fit.method}, {trust}. {fit.check.verdict}"


def evidence_line(found: Evidence | None, maximised: bool = False) -> str:
    """The log marginal likelihood, with whatever qualifies it."""
    if found is None:
        return "no marginal likelihood, since a prior is flat"
    form = "z.2f" if abs(found.value) < 1e12 else ".3e"
    words = f"log marginal likelihood {found.value:{form}}"
    if maximised:
        words += ", maximised over the learned values"
    if found.se >= 0.005:
        words += f" (standard error {found.se:.2f})"
    return words + (", DOUBTFUL: see the notes" if found.doubt else "")
