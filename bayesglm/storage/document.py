"""A fitted model as the sections of a file, and back. docs/saving.md describes each section.

A file holds what the user said and what was learned from the data. All else is built again.
"""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from bayesglm.analysis import residuals
from bayesglm.analysis.groups import groupings
from bayesglm.analysis.learning.update import reduction
from bayesglm.analysis.plugin import PointMass, mode
from bayesglm.analysis.survival import censoring_counts
from bayesglm.analysis.variance import row_averages
from bayesglm.data.design.base import ColumnStatistics
from bayesglm.data.formula import Table
from bayesglm.errors import BayesGLMError, DataWarning
from bayesglm.families import Response
from bayesglm.fitting.fit import FittedModel
from bayesglm.fitting.priors import PriorChoices
from bayesglm.fitting.remnant import Remnant
from bayesglm.fitting.source import Source
from bayesglm.fitting.spec import ModelSpec
from bayesglm.inference.fit import Fit
from bayesglm.priors.assign import Assignment
from bayesglm.priors.compiled import ExtraPrior, ModelPrior, compile_prior
from bayesglm.priors.cuts import CutPrior
from bayesglm.priors.target import Coefficients, Noise, Target
from bayesglm.storage.rows import describe_rows, restore_rows
from bayesglm.storage.schema import build, fields_of

_FIGURES = "llf", "deviance", "edf_shares", "censoring", "row_averages"


def describe(results: FittedModel, remove_data: bool) -> dict[str, Any]:
    """The sections of the file."""
    model = results.model
    sections = {
        "call": {
            "arguments": model._source.named(),
            "family": model._given_family,
            "priors": fields_of(model._choices),
            "updated": model.updated,
        },
        "terms": model.reader,
        "columns": tuple(map(fields_of, model.statistics)),
        "family": model.family,
        "response": {name: getattr(model.response, name) for name in ("name", "event", "levels")},
        "priors": _describe_priors(model.prior, model.coefficients),
        "fit": fields_of(results.fit, "find_evidence", "evidence_work", "peakless")
        | {"evidence": results.fit.evidence},
        "notes": results.notes() if callable(results.notes) else results.notes,
    }
    if model.remnant is None and not remove_data:
        return sections | {"rows": describe_rows(model.reader, model.table)}
    remnant = model.remnant or model.less_rows(reduction(results))
    return sections | {"removed_rows": fields_of(remnant), "figures": _figures(results)}


def restore(sections: Mapping[str, Any], table: Table | None = None) -> FittedModel:
    """The inverse of `describe`. A `table` stands in for the section "rows"."""
    call, reader, fit = sections["call"], sections["terms"], dict(sections["fit"])
    # Whatever the rows call for was said when they were first read.
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        if "rows" in sections:
            table = restore_rows(reader, sections["rows"])
        model = ModelSpec.restored(
            reader,
            table or build(Remnant, sections["removed_rows"]),
            tuple(build(ColumnStatistics, each) for each in sections["columns"]),
            sections["family"],
            build(Response, sections["response"], y=None, size=None),
            lambda size, coefficients: _restore_priors(sections["priors"], size, coefficients),
            {
                at: {"basis": basis, "statistics": build(ColumnStatistics, columns)}
                for at, basis, columns in sections["priors"].get("centring", ())
            },
            updated=call["updated"],
            _source=Source.loaded(call["arguments"], reader.formula is not None),
            _given_family=call["family"],
            _choices=build(PriorChoices, call["priors"]),
        )
    evidence, figures = fit.pop("evidence"), sections.get("figures", {})
    known = {name: figures[name] for name in _FIGURES if name in figures}
    if "mode" in figures:
        known["_mode"] = PointMass(figures["mode"])
    return FittedModel(model, build(Fit, fit, find_evidence=evidence), sections["notes"], known)


def _describe_priors(prior: ModelPrior, designs: Sequence[Coefficients]) -> dict[str, Any]:
    """The priors as they came out at the fit, so that no later default can change them."""
    return {
        "coefficients": tuple(
            tuple(
                fields_of(each, "target") | {"covers": each.target.chosen}
                for each in prior.assignments
                if each.target.among.start == design.start
            )
            for design in designs
        ),
        "centring": tuple(
            (at, design.basis, fields_of(design.statistics))
            for at, design in enumerate(designs)
            if design.basis is not None
        ),
        "parameters": tuple(map(fields_of, prior.extras)),
        "cuts": prior.cuts and fields_of(prior.cuts),
        "conjugate": prior.noise and fields_of(prior.noise),
        "start": prior.start,
    }


def _restore_priors(
    saved: Mapping[str, Any], size: int, designs: Sequence[Coefficients]
) -> ModelPrior:
    def assignment(among: Coefficients, covers: Any, **fields: Any) -> Assignment:
        return build(Assignment, fields, target=Target(among, covers))

    assignments = [
        [assignment(among, **each) for each in own]
        for among, own in zip(designs, saved["coefficients"], strict=True)
    ]
    extras = [build(ExtraPrior, each) for each in saved["parameters"]]
    noise = saved["conjugate"] and build(Noise, saved["conjugate"])
    cuts = saved.get("cuts") and build(CutPrior, saved["cuts"])
    prior = compile_prior(size, assignments, extras, noise, cuts=cuts)
    hypers = (
        replace(each, unknown=replace(each.unknown, start=saved["start"][each.positions - size]))
        for each in prior.hypers
    )
    return replace(prior, hypers=tuple(hypers))


def _figures(results: FittedModel) -> dict[str, Any]:
    """What a summary shows that needs the rows."""
    known, model = results.known, results.model
    wanted = {
        "llf": lambda: residuals.log_likelihood(results),
        "deviance": lambda: residuals.deviance(results),
        "mode": lambda: mode(results).theta,
    }
    pools = (pool for columns in model.reader.columns for pool in columns.pools.values())
    if any(pool.kind != "group" for pool in pools):
        wanted["edf_shares"] = lambda: results.edf_shares
    if groupings(model):
        wanted["row_averages"] = lambda: row_averages(results)
    if model.family.limited:
        wanted["censoring"] = lambda: censoring_counts(results)
    found = {}
    for name, find in wanted.items():
        with suppress(BayesGLMError):  # not every fit has a mode or a deviance
            found[name] = known[name] if name in known else find()
    return found
