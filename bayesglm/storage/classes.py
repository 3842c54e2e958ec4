"""The only classes that a file can build, each under a tag that never changes.

When a class moves or is renamed, change its place here and keep its tag.
"""

from __future__ import annotations

from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from importlib import import_module
from inspect import get_annotations
from typing import Any

_PLACES = {
    "model.model": "model.GLM",
    "model.rowless_model": "storage.rowless.RowlessGLM",
    "model.source": "storage.source.SavedSource",
    "model.prior_choices": "fitting.priors.PriorChoices",
    "results.results": "results.Results",
    "results.point_mass": "analysis.plugin.PointMass",
    "results.joined_variables": "analysis.learning.joining.JoinedVariables",
    "results.removed": "analysis.learning.removed.Removed",
    "results.removed_design": "analysis.learning.removed.RemovedDesign",
    "design.pool": "data.design.base.Pool",
    "design.columns": "data.design.base.Columns",
    "design.column_statistics": "data.design.base.ColumnStatistics",
    "design.compressed_design": "data.design.compressed.CompressedDesign",
    "design.dense": "data.design.matrix.Dense",
    "design.sparse": "data.design.matrix.Sparse",
    "design.mixed": "data.design.matrix.Mixed",
    "design.numbers": "data.design.parts.Numbers",
    "design.indicators": "data.design.parts.Indicators",
    "design.contrasts": "data.design.parts.Contrasts",
    "design.expanded": "data.design.parts.Expanded",
    "design.layout": "data.design.predictors.Layout",
    "design.product": "data.design.products.Product",
    "design.product_design": "data.design.products.ProductDesign",
    "design.raw_response": "data.design.response.RawResponse",
    "design.observations": "data.design.rows.Observations",
    "design.rows": "data.design.rows.Rows",
    "design.filled_design": "data.design.stacked.FilledDesign",
    "design.stacked_design": "data.design.stacked.StackedDesign",
    "formula.array_reader": "data.formula.array_reader.ArrayReader",
    "formula.smooth": "data.formula.bases.Smooth",
    "formula.waves": "data.formula.bases.HilbertBasis",
    "formula.bumps": "data.formula.bases.RadialBasis",
    "formula.piece": "data.formula.coding.Piece",
    "formula.coding": "data.formula.coding.Coding",
    "formula.argument": "data.formula.complete.Argument",
    "formula.complete_rows": "data.formula.complete.CompleteRows",
    "formula.expression": "data.formula.expression.Expression",
    "formula.grouping": "data.formula.expression.Grouping",
    "formula.factor": "data.formula.factors.Factor",
    "formula.formula_reader": "data.formula.formula_reader.FormulaReader",
    "formula.relevel": "data.formula.functions.Relevel",
    "formula.kind": "data.formula.kinds.Kind",
    "formula.groups": "data.formula.pools.Groups",
    "formula.curve": "data.formula.pools.Curve",
    "formula.contrast": "data.formula.scope.Contrast",
    "formula.knots": "data.formula.splines.Knots",
    "formula.bspline": "data.formula.splines.BSpline",
    "formula.natural_spline": "data.formula.splines.NaturalSpline",
    "formula.cubic_spline": "data.formula.splines.CubicSpline",
    "formula.tensor": "data.formula.splines.Tensor",
    "formula.table": "data.formula.table.Table",
    "formula.standardize": "data.formula.transforms.Standardize",
    "formula.polynomial": "data.formula.transforms.Polynomial",
    "formula.patsy_transform": "data.formula.transforms.PatsyTransform",
    "formula.labels": "data.formula.variables.Labels",
    "family.beta": "families.Beta",
    "family.binomial": "families.Binomial",
    "family.categorical": "families.Categorical",
    "family.exponential": "families.Exponential",
    "family.gamma": "families.Gamma",
    "family.gaussian": "families.Gaussian",
    "family.inverse_gaussian": "families.InverseGaussian",
    "family.laplace": "families.Laplace",
    "family.negative_binomial": "families.NegativeBinomial",
    "family.poisson": "families.Poisson",
    "family.student_t": "families.StudentT",
    "family.tweedie": "families.Tweedie",
    "family.response": "families.Response",
    "link.identity": "links.Identity",
    "link.inverse": "links.Inverse",
    "link.negative_inverse": "links.NegativeInverse",
    "link.inverse_squared": "links.InverseSquared",
    "link.sqrt": "links.Sqrt",
    "link.log": "links.Log",
    "link.logit": "links.Logit",
    "link.probit": "links.Probit",
    "link.cauchit": "links.Cauchit",
    "link.cloglog": "links.CLogLog",
    "link.loglog": "links.LogLog",
    "link.softmax": "links.Softmax",
    "prior.assignment": "priors.assign.Assignment",
    "prior.truncated": "priors.bounded.Truncated",
    "prior.logit_density": "priors.bounded.LogitDensity",
    "prior.extra_prior": "priors.compiled.ExtraPrior",
    "prior.model_prior": "priors.compiled.ModelPrior",
    "prior.log_of": "priors.defaults.LogOf",
    "prior.normal_density": "priors.densities.NormalDensity",
    "prior.student_density": "priors.densities.StudentDensity",
    "prior.laplace_density": "priors.densities.LaplaceDensity",
    "prior.log_gamma_density": "priors.densities.LogGammaDensity",
    "prior.log_cauchy_density": "priors.densities.LogCauchyDensity",
    "prior.switch_density": "priors.densities.SwitchDensity",
    "prior.flat": "priors.independent.Flat",
    "prior.normal": "priors.independent.Normal",
    "prior.student_t": "priors.independent.StudentT",
    "prior.cauchy": "priors.independent.Cauchy",
    "prior.laplace": "priors.independent.Laplace",
    "prior.shared_scale": "priors.joint.SharedScale",
    "prior.local_scales": "priors.joint.LocalScales",
    "prior.prior_part": "priors.joint.PriorPart",
    "prior.joint_prior": "priors.joint.JointPrior",
    "prior.kernel": "priors.kernel.Kernel",
    "prior.spectral": "priors.kernel.Spectral",
    "prior.spectrum": "priors.kernel.Spectrum",
    "prior.multivariate_normal": "priors.multivariate.MultivariateNormal",
    "prior.normal_inverse_gamma": "priors.multivariate.NormalInverseGamma",
    "prior.zellner_g": "priors.multivariate.ZellnerG",
    "prior.shared_flat": "priors.multivariate._SharedFlat",
    "prior.exponential": "priors.positive.Exponential",
    "prior.half_normal": "priors.positive.HalfNormal",
    "prior.half_cauchy": "priors.positive.HalfCauchy",
    "prior.log_normal": "priors.positive.LogNormal",
    "prior.gamma": "priors.positive.Gamma",
    "prior.inverse_gamma": "priors.positive.InverseGamma",
    "prior.root_inverse_gamma": "priors.positive.RootInverseGamma",
    "prior.ard": "priors.sparse.ARD",
    "prior.horseshoe": "priors.sparse.Horseshoe",
    "prior.spike_slab": "priors.sparse.SpikeSlab",
    "prior.coefficients": "priors.target.Coefficients",
    "prior.target": "priors.target.Target",
    "prior.unknown": "priors.unknown.Unknown",
    "prior.hyper": "priors.unknown.Hyper",
    "fit.carried_check": "inference.carry.CarriedCheck",
    "fit.evidence": "inference.fit.Evidence",
    "fit.check": "inference.fit.Check",
    "fit.fit": "inference.fit.Fit",
    "fit.linear_data": "inference.linear_data.LinearData",
    "fit.reduced_rows": "inference.linear_data.ReducedRows",
    "posterior.draws": "posterior.draws.Draws",
    "posterior.factor": "posterior.factored.Factor",
    "posterior.factored": "posterior.factored.Factored",
    "posterior.skew": "posterior.gaussian.Skew",
    "posterior.gaussian": "posterior.gaussian.Gaussian",
    "posterior.grid": "posterior.grid.Grid",
    "posterior.row_space": "posterior.lifted.RowSpace",
    "posterior.lifted": "posterior.lifted.Lifted",
    "posterior.given_sigma": "posterior.linear.GivenSigma",
    "posterior.linear_posterior": "posterior.linear.LinearPosterior",
    "posterior.mixture": "posterior.mixture.Mixture",
    "posterior.peaks": "posterior.peaks.Peaks",
    "posterior.pinned": "posterior.pinned.Pinned",
    "posterior.selection": "posterior.selection.Selection",
}


def _find(place: str) -> type:
    module, _, name = place.rpartition(".")
    return getattr(import_module(f"bayesglm.{module}"), name)


CLASSES = {tag: _find(place) for tag, place in _PLACES.items()}
TAGS = {kind: tag for tag, kind in CLASSES.items()}


@cache
def field_names(kind: type) -> tuple[str, ...]:
    """The attributes that make up an instance."""
    if is_dataclass(kind):
        return tuple(each.name for each in fields(kind))
    return tuple(name for base in reversed(kind.__mro__) for name in get_annotations(base))


def defaults(kind: type) -> dict[str, Any]:
    """What a field means when a file is older than the field."""
    if issubclass(kind, tuple):
        return dict(getattr(kind, "_field_defaults", {}))
    found = {name: getattr(kind, name) for name in field_names(kind) if hasattr(kind, name)}
    for each in fields(kind) if is_dataclass(kind) else ():
        if each.default_factory is not MISSING:
            found[each.name] = each.default_factory()
    return found
