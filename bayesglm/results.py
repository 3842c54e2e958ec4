"""The public face of a fitted model."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesglm import arguments
from bayesglm.analysis import residuals
from bayesglm.analysis.arviz import to_arviz
from bayesglm.analysis.checks.predictive import check
from bayesglm.analysis.checks.sensitivity import prior_sensitivity
from bayesglm.analysis.comparison.kfold import kfold
from bayesglm.analysis.comparison.loo import loo
from bayesglm.analysis.diagnostics import Diagnostics, diagnose, evidence_of
from bayesglm.analysis.effects.explained import r2
from bayesglm.analysis.effects.statement import prob
from bayesglm.analysis.groups import group_effects
from bayesglm.analysis.learning.active import most_informative
from bayesglm.analysis.learning.update import update
from bayesglm.analysis.parameters import (
    credible_limits,
    inclusion_probabilities,
    relevance,
    summary_frame,
)
from bayesglm.analysis.plugin import mode
from bayesglm.analysis.prediction import Prediction, get_prediction, log_predictive_density, predict
from bayesglm.analysis.simulation import sample_predictions, simulate
from bayesglm.analysis.survival import survival
from bayesglm.analysis.variance import variance_components
from bayesglm.arrays import Array
from bayesglm.data.partitioned.table import settle
from bayesglm.fitting.fit import FittedModel
from bayesglm.fitting.spec import ModelSpec
from bayesglm.inference.fit import Fit
from bayesglm.report.content import summary
from bayesglm.report.plots.boundary import plot_decision_boundary
from bayesglm.report.plots.check import plot_check
from bayesglm.report.plots.coefficients import plot_coefficients
from bayesglm.report.plots.diagnostics import plot_diagnostics
from bayesglm.report.plots.evidence import plot_evidence
from bayesglm.report.plots.fit import plot_fit
from bayesglm.report.plots.groups import plot_groups
from bayesglm.report.plots.joint import plot_joint
from bayesglm.report.plots.posterior import plot_posterior
from bayesglm.report.plots.sensitivity import plot_sensitivity
from bayesglm.report.plots.survival import plot_survival
from bayesglm.report.plots.terms import plot_terms
from bayesglm.report.questions import average_prediction, contrast, get_margeff
from bayesglm.report.summary import Summary
from bayesglm.storage.files import save

__all__ = ["Diagnostics", "Prediction", "Results", "Summary"]


class Results(FittedModel):
    """A fitted model, as `GLM.fit` returns it. Everything is computed when first asked for.

    Attributes
    ----------
    model : GLM
    fit : Fit
        The posterior, its evidence and its accuracy check.
    notes : tuple of str, or a callable that returns one
        The model's cautions; `diagnostics.notes` has them all.
    known : mapping
        The values of cached properties that need rows, in results saved without them.
    """

    @classmethod
    def of(cls, model: ModelSpec, fit: Fit) -> Self:
        """A fit with its notes, and whatever must be worked out while its cluster lives."""
        results = super().of(model, fit)
        settle(results)
        return results

    # Coefficients

    @property
    def params(self) -> pd.Series:
        """The coefficients' posterior means, or their estimates under `method="mle"`."""
        return self._by_coefficient(self.estimates.mean)

    @property
    def bse(self) -> pd.Series:
        """The coefficients' posterior sds, or their standard errors under `method="mle"`."""
        return self._by_coefficient(self.estimates.sd)

    @property
    def mode(self) -> pd.Series:
        """The coefficients' posterior mode, given the reported `hyperparameters`."""
        return self._by_coefficient(self.estimates.at(mode(self).theta))

    def cov_params(self, columns: str | Iterable[str] | None = None) -> pd.DataFrame:
        """The posterior covariance of the coefficients, or of those named in `columns`."""
        chosen = self.estimates.coefficients
        if columns is not None:
            known = [self.estimates.names[at] for at in chosen]
            chosen = chosen[arguments.positions_of(columns, known)]
        names = self.names[chosen]
        return pd.DataFrame(self.estimates.covariance(chosen), names, names)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """The `lower` and `upper` limits of each coefficient, with `alpha / 2` in each tail."""
        arguments.check_alpha(alpha)
        return self._limits(self.estimates.quantile(np.array([alpha / 2, 1 - alpha / 2])))

    def credible_interval(self, prob: float = 0.95, kind: str = "eti") -> pd.DataFrame:
        """The `lower` and `upper` limits of each coefficient.

        Parameters
        ----------
        prob : float
            The posterior probability between the limits.
        kind : {"eti", "hdi"}
            Equal tails, or the highest density, which gives the shortest interval.
        """
        return self._limits(credible_limits(self.estimates.quantile, prob, kind))

    # Every unknown

    summary_frame = summary_frame

    def sample(self, draws: int = 4000, seed: int | np.random.Generator = 0) -> pd.DataFrame:
        """Random draws from the joint posterior: one row per draw, one column per unknown."""
        arguments.check_draws(draws, len(self.names))
        values = self.estimates.sample(draws, arguments.generator(seed))
        return pd.DataFrame(values, columns=self.names.view(), copy=False)

    @property
    def hyperparameters(self) -> pd.Series:
        """Each parameter that is not a coefficient: its fixed value, or its posterior mean."""
        others = np.delete(np.arange(len(self.names)), self.estimates.coefficients)
        found = {self.estimates.names[at]: self.estimates.typical[at] for at in others}
        return pd.Series({**self.model.fixed_hyperparameters, **found}, dtype=float)

    # Evidence and trust

    @property
    def log_marginal_likelihood(self) -> float:
        """The log probability of the data under the model and prior, with all constants."""
        return float(evidence_of(self.estimates).value)

    @property
    def log_marginal_likelihood_se(self) -> float:
        """The numerical standard error of `log_marginal_likelihood`."""
        return float(evidence_of(self.estimates).se)

    @property
    def method(self) -> str:
        """The route that ran."""
        return self.fit.method

    @property
    def diagnostics(self) -> Diagnostics:
        """Whether the fit is `reliable`, the figures behind that verdict, and `notes`."""
        return diagnose(self)

    def prior_summary(self) -> pd.DataFrame:
        """The prior of each parameter, with defaults worked out."""
        return self.model.prior_summary()

    summary = summary

    # The fitted rows

    @property
    def nobs(self) -> float:
        """The number of rows used, each counted by its frequency weight."""
        return self.model.nobs

    @property
    def fittedvalues(self) -> pd.Series:
        """The posterior mean response of each row used, as `predict()` gives it."""
        return self.predict()

    @property
    def llf(self) -> float:
        """The log likelihood at `params` and `hyperparameters`."""
        return residuals.log_likelihood(self)

    @property
    def deviance(self) -> float:
        """The deviance at `params`, not divided by the dispersion."""
        return residuals.deviance(self)

    resid_response = property(residuals.response)
    resid_pearson = property(residuals.pearson)
    resid_deviance = property(residuals.signed_deviance)
    resid_quantile = property(residuals.quantile)

    # The work of these lives in modules of its own

    predict = predict
    get_prediction = get_prediction
    simulate = simulate
    sample_predictions = sample_predictions
    log_predictive_density = log_predictive_density
    inclusion_probabilities = property(inclusion_probabilities)
    relevance = property(relevance)
    group_effects = group_effects
    variance_components = variance_components
    get_margeff = get_margeff
    contrast = contrast
    average_prediction = average_prediction
    prob = prob
    r2 = r2
    survival = survival
    check = check
    prior_sensitivity = prior_sensitivity
    loo = loo
    kfold = kfold
    update = update
    most_informative = most_informative
    save = save
    to_arviz = to_arviz

    plot_coefficients = plot_coefficients
    plot_posterior = plot_posterior
    plot_joint = plot_joint
    plot_fit = plot_fit
    plot_groups = plot_groups
    plot_terms = plot_terms
    plot_survival = plot_survival
    plot_decision_boundary = plot_decision_boundary
    plot_check = plot_check
    plot_diagnostics = plot_diagnostics
    plot_evidence = plot_evidence
    plot_sensitivity = plot_sensitivity

    def __repr__(self) -> str:
        trust = "" if self.fit.check.passed else ", NOT RELIABLE"
        return (
            f"<Results: {self.model.family.name} family, {self.model.rows.n_rows:,} rows, "
            f"method {self.method}{trust}; see summary()>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self.fit, self.notes, self.known)

    def _by_coefficient(self, values: Array) -> pd.Series:
        chosen = self.estimates.coefficients
        return pd.Series(values[chosen], self.names[chosen])

    def _limits(self, limits: Array) -> pd.DataFrame:
        chosen = self.estimates.coefficients
        return pd.DataFrame(limits.T[chosen], self.names[chosen], ["lower", "upper"])
