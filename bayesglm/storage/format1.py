"""Read format 1, which release 0.1.0 wrote: a list of records, one for each of its objects.

No other module knows this format. A record becomes one of today's objects where there is a
counterpart, and is otherwise taken apart for the sections of the present format. A class that
changes must keep these files answering as they did: convert its old fields here.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from bayesglm.analysis.learning.joining import JoinedVariables
from bayesglm.data.design import compressed, parts, products, stacked
from bayesglm.data.design.response import RawResponse
from bayesglm.data.formula import Table
from bayesglm.data.formula.complete import CompleteRows
from bayesglm.fitting.fit import FittedModel
from bayesglm.linalg import matrix
from bayesglm.priors import ZellnerG
from bayesglm.storage.codec import LIBRARY, Decoder
from bayesglm.storage.document import restore
from bayesglm.storage.plain import FORMS
from bayesglm.storage.schema import kind_of

# Today's schema names. Families, links and all tags that are not listed below have kept theirs.
_RENAMED = {
    "design.columns": "formula.columns",
    "design.numbers": "numbers",
    "design.pool": "formula.pooled_columns",
    "fit.carried_check": "check.carried",
    "fit.check": "check",
    "fit.evidence": "evidence",
    "fit.linear_data": "least_squares",
    "formula.argument": "argument",
    "formula.array_reader": "exog",
    "formula.bspline": "transform.bs",
    "formula.bumps": "basis.rbf",
    "formula.coding": "formula.side",
    "formula.contrast": "formula.patsy_contrast",
    "formula.cubic_spline": "transform.cr",
    "formula.curve": "term.curve",
    "formula.formula_reader": "formula",
    "formula.groups": "term.groups",
    "formula.kind": "formula.column_type",
    "formula.knots": "transform.knots",
    "formula.labels": "labels",
    "formula.natural_spline": "transform.ns",
    "formula.patsy_transform": "transform.own",
    "formula.piece": "formula.contrast",
    "formula.polynomial": "transform.poly",
    "formula.relevel": "transform.relevel",
    "formula.smooth": "basis.s",
    "formula.standardize": "transform.scale",
    "formula.tensor": "transform.te",
    "formula.waves": "basis.gp",
    "link.cloglog": "link.clog_log",
    "link.loglog": "link.log_log",
    "posterior.linear_posterior": "posterior.linear",
    "prior.laplace_density": "density.laplace",
    "prior.log_cauchy_density": "density.log_cauchy",
    "prior.log_gamma_density": "density.log_gamma",
    "prior.logit_density": "density.logit",
    "prior.normal_density": "density.normal",
    "prior.spectral": "prior.gp",
    "prior.student_density": "density.student_t",
    "prior.switch_density": "density.bernoulli",
}
# The rows, which this format holds as finished designs.
_ROWS: dict[str, type] = {
    "design.compressed_design": compressed.CompressedDesign,
    "design.contrasts": parts.Contrasts,
    "design.dense": matrix.Dense,
    "design.expanded": parts.Expanded,
    "design.filled_design": stacked.FilledDesign,
    "design.indicators": parts.Indicators,
    "design.mixed": matrix.Mixed,
    "design.product": products.Product,
    "design.product_design": products.ProductDesign,
    "design.raw_response": RawResponse,
    "design.sparse": matrix.Sparse,
    "design.stacked_design": stacked.StackedDesign,
    "formula.complete_rows": CompleteRows,
    "formula.table": Table,
    "results.joined_variables": JoinedVariables,
}
# These are only read for their fields, if at all: today they are built again from the rest.
_TAKEN_APART = """
    design.column_statistics design.layout design.observations design.rows family.response fit.fit
    fit.reduced_rows model.model model.prior_choices model.rowless_model model.source
    prior.assignment prior.coefficients prior.extra_prior prior.hyper prior.joint_prior
    prior.local_scales prior.model_prior prior.prior_part prior.shared_scale prior.spectrum
    prior.target prior.unknown results.point_mass results.removed results.removed_design
    results.results
""".split()  # noqa: SIM905
_VECTORS = "offset", "exposure", "freq_weights", "var_weights"


def read(document: Mapping[str, Any], decoder: Decoder) -> FittedModel:
    """The fitted model of a file."""
    results = _last(document["records"], decoder)
    model, fit, known = results.model, results.fit, dict(results.known)
    sections = {
        "call": {
            # An argument that was given as a vector is left out.
            "arguments": dict.fromkeys(_VECTORS, True) | model._source.arguments,
            "family": model._given_family,
            "priors": vars(model._choices),
            "updated": model.updated,
        },
        "terms": model.reader,
        "columns": tuple(map(vars, model.statistics)),
        "family": model.family,
        "response": _some(model.response, "name", "event", "levels"),
        "priors": _priors(model),
        "fit": _some(fit, "method", "posterior", "check") | {"evidence": fit.find_evidence},
        "notes": results.notes,
    }
    if not hasattr(model, "start"):
        return restore(sections, model.table)
    if "_mode" in known:
        known["mode"] = known.pop("_mode").theta
    return restore(sections | {"removed_rows": _removed_rows(model), "figures": known})


def _last(records: Sequence[Any], decoder: Decoder) -> Any:
    """Each record refers only to earlier ones, and the last is the results."""
    built: list[Any] = []

    def each(fields: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value(node) for name, node in fields.items()}

    def value(node: Any) -> Any:
        match node:
            case list():
                return list(map(value, node))
            case {"ref": at}:
                return built[at]
            case {"array": at}:
                return decoder.array(at)
            case {"library": name}:
                return LIBRARY[name]
            case {"supplied": name}:
                return decoder.supplied[name]
            case {"class": tag, "fields": fields}:
                return _record(tag, each(fields), decoder)
            case {"own": name, "fields": fields}:
                return decoder.own(name, each(fields))
            case {"tuple": items}:
                return tuple(map(value, items))
            case dict():
                ((tag, pieces),) = node.items()
                return FORMS[tag].build(*map(value, pieces))
        return node

    for record in records:
        built.append(value(record))
    return built[-1]


def _record(tag: str, fields: dict[str, Any], decoder: Decoder) -> Any:
    if tag in _TAKEN_APART:
        return SimpleNamespace(**fields)
    return decoder.record(_ROWS.get(tag) or kind_of(_RENAMED.get(tag, tag)), fields)


def _some(record: Any, *names: str) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}


def _priors(model: Any) -> dict[str, Any]:
    prior = model.prior
    return {
        "coefficients": [
            [
                _some(each, "prior", "default", "term") | {"covers": each.target.chosen}
                for each in prior.assignments
                if each.target.among.start == design.start
            ]
            for design in model.coefficients
        ],
        "parameters": list(map(vars, prior.extras)),
        "conjugate": _conjugate(model),
        "start": np.concatenate([np.empty(0), *(each.unknown.start for each in prior.hypers)]),
    }


def _conjugate(model: Any) -> dict[str, Any] | None:
    """What a prior that scales with sigma took from the rows of the first fit."""
    part = next((each for each in model.prior.joint.parts if each.scaled_by is not None), None)
    if part is None:
        return None
    gram, nobs = None, model.nobs
    if isinstance(model._choices.prior, ZellnerG):
        gram, nobs = np.eye(part.scaled_by), part.scale[0] ** 2
        gram[np.ix_(part.columns, part.columns)] = part.mixing.T @ part.mixing
    return {"log_sigma": part.scaled_by, "gram": gram, "nobs": nobs}


def _removed_rows(model: Any) -> dict[str, Any]:
    table, rows = model.table, model.table.complete
    vectors = _some(table, "offset", "freq_weights", "var_weights")
    vectors["size"] = model.rows.observed.size
    return {
        "used": rows.index.length,
        "dropped": rows.input_index.length - rows.index.length,
        "nobs": model.nobs,
        "missing": rows.missing,
        "variables": tuple(rows.variables),
        "vectors": tuple(name for name, vector in vectors.items() if vector is not None),
        "trials": _trials(model.reader.response[0].expression),
        "start": model.start,
        "missing_moments": model._missing_moments,
        "reduced": model.rows.reduced,
    }


def _trials(response: Any) -> tuple[Any, ...]:
    """The column of trials was not recorded, but the code of cbind(s, n - s) shows it."""
    s, n = (f"Q({response.columns[at]!r})" for at in (0, -1))
    is_total = response.code == f"cbind({s}, _counted({n}) - _counted({s}))"
    return response.columns[-1:] if is_total else ()
