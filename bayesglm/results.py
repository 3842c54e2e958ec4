"""The results of a fit: a thin face over its posterior."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.analysis import arguments
from bayesglm.analysis.arviz import to_arviz
from bayesglm.analysis.checks.predictive import check
from bayesglm.analysis.checks.sensitivity import prior_sensitivity
from bayesglm.analysis.comparison.loo import loo
from bayesglm.analysis.diagnostics import Diagnostics, diagnose
from bayesglm.analysis.effects.contrast import contrast
from bayesglm.analysis.effects.explained import r2
from bayesglm.analysis.effects.marginal import get_margeff
from bayesglm.analysis.effects.statement import prob
from bayesglm.analysis.evidence import evidence_of
from bayesglm.analysis.groups import degrees_of_freedom, group_effects
from bayesglm.analysis.inclusion import inclusion_probabilities, relevance
from bayesglm.analysis.intervals import COLUMNS, credible_limits
from bayesglm.analysis.learning.active import most_informative
from bayesglm.analysis.learning.update import update
from bayesglm.analysis.plugin import PointMass, mode_theta, reported_theta
from bayesglm.analysis.predicting import get_prediction, log_predictive_density, predict, simulate
from bayesglm.analysis.residuals import Residuals
from bayesglm.arrays import Array
from bayesglm.fitting.fit import FittedModel
from bayesglm.posterior.base import Posterior
from bayesglm.report.content import summarize
from bayesglm.report.plots.boundary import plot_decision_boundary
from bayesglm.report.plots.check import plot_check
from bayesglm.report.plots.coefficients import plot_coefficients
from bayesglm.report.plots.diagnostics import plot_diagnostics
from bayesglm.report.plots.evidence import plot_evidence
from bayesglm.report.plots.fit import plot_fit
from bayesglm.report.plots.joint import plot_joint
from bayesglm.report.plots.posterior import plot_posterior
from bayesglm.report.plots.sensitivity import plot_sensitivity
from bayesglm.report.summary import Summary
from bayesglm.storage.files import save

_FRAME_COLUMNS = pd.Index(COLUMNS)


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
        return self._by_coefficient(self.estimates.at(self._mode.theta))

    def cov_params(self, columns: str | Iterable[str] | None = None) -> pd.DataFrame:
        """The posterior covariance of the coefficients, or of those named in `columns`."""
        chosen = self.estimates.coefficients
        if columns is not None:
            known = [self.estimates.names[at] for at in chosen]
            chosen = chosen[arguments.positions_of(columns, known)]
        names = self._names[chosen]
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

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The `mean`, `sd`, `median`, `lower`, `upper` and `prob_positive` of every unknown."""
        arguments.check_alpha(alpha)
        estimates = self.estimates
        quantiles = estimates.quantile(np.array([0.5, alpha / 2, 1 - alpha / 2]))
        values = np.vstack([estimates.mean, estimates.sd, quantiles, estimates.prob_positive()])
        return pd.DataFrame(values.T, self._names.view(), _FRAME_COLUMNS.view(), copy=False)

    def sample(self, draws: int = 4000, seed: int | np.random.Generator = 0) -> pd.DataFrame:
        """Random draws from the joint posterior: one row per draw, one column per unknown."""
        arguments.check_draws(draws, len(self._names))
        theta = self.fit.posterior.sample(draws, arguments.generator(seed))
        return pd.DataFrame(self.estimates.at(theta), columns=self._names.view())

    @property
    def hyperparameters(self) -> pd.Series:
        """Each parameter that is not a coefficient: its fixed value, or its posterior mean."""
        others = np.delete(np.arange(len(self._names)), self.estimates.coefficients)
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

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """Whether the fit is `reliable`, the figures behind that verdict, and `notes`."""
        return diagnose(self.estimates, self.notes() if callable(self.notes) else self.notes)

    def prior_summary(self) -> pd.DataFrame:
        """The prior of each parameter, with defaults worked out."""
        return self.model.prior_summary()

    def summary(
        self, alpha: float = 0.05, exp: bool = False, labels: Mapping[str, str] | None = None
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
        return summarize(self, alpha, bool(exp), labels)

    # The fitted rows

    @property
    def nobs(self) -> float:
        """The number of rows used, each counted by its frequency weight."""
        return self.model.nobs

    @property
    def fittedvalues(self) -> pd.Series:
        """The posterior mean response of each row used, as `predict()` gives it."""
        return self.predict()

    @cached_property
    def llf(self) -> float:
        """The log likelihood at `params` and `hyperparameters`."""
        return self._residuals.log_likelihood()

    @cached_property
    def deviance(self) -> float:
        """The deviance at `params`, not divided by the dispersion."""
        return self._residuals.deviance()

    @cached_property
    def edf_shares(self) -> Array:
        """Each parameter's share of the effective degrees of freedom."""
        return degrees_of_freedom(self.model, self.fit.posterior)

    @property
    def resid_response(self) -> pd.Series:
        """The response less `fittedvalues`; per trial for a Binomial response."""
        observed, fitted = self.model.rows.observed.whole(), self.fittedvalues
        assert observed.y is not None
        if fitted.ndim == 2:
            return (observed.y[:, None] == np.arange(fitted.shape[1])) - fitted
        response = self.model.family.on_mean_scale(observed.y, observed.size)
        return self._by_row(response - fitted.to_numpy())

    @property
    def resid_pearson(self) -> pd.Series:
        """Each row's error at `params`, in sds of its response, dispersion included."""
        return self._by_row(self._residuals.pearson())

    @property
    def resid_deviance(self) -> pd.Series:
        """The signed square root of each row's share of `deviance`."""
        return self._by_row(self._residuals.signed_deviance())

    @property
    def resid_quantile(self) -> pd.Series:
        """Residuals that are standard Normal under the model; seeded and random for counts."""
        return self._by_row(self._residuals.quantile(np.random.default_rng(0)))

    # The work of these lives in modules of its own

    predict = predict
    get_prediction = get_prediction
    simulate = simulate
    log_predictive_density = log_predictive_density
    inclusion_probabilities = property(inclusion_probabilities)
    relevance = property(relevance)
    group_effects = group_effects
    get_margeff = get_margeff
    contrast = contrast
    prob = prob
    r2 = r2
    check = check
    prior_sensitivity = prior_sensitivity
    loo = loo
    update = update
    most_informative = most_informative
    save = save
    to_arviz = to_arviz

    plot_coefficients = plot_coefficients
    plot_posterior = plot_posterior
    plot_joint = plot_joint
    plot_fit = plot_fit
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

    @cached_property
    def _names(self) -> pd.Index:
        return pd.Index(self.estimates.names)

    @cached_property
    def _mode(self) -> PointMass:
        return PointMass(mode_theta(self.estimates))

    @cached_property
    def _residuals(self) -> Residuals:
        return Residuals(self.model, reported_theta(self.estimates))

    def _posterior(self, plugin: bool) -> Posterior:
        return self._mode if plugin else self.fit.posterior

    def _by_coefficient(self, values: Array) -> pd.Series:
        chosen = self.estimates.coefficients
        return pd.Series(values[chosen], self._names[chosen])

    def _limits(self, limits: Array) -> pd.DataFrame:
        chosen = self.estimates.coefficients
        return pd.DataFrame(limits.T[chosen], self._names[chosen], ["lower", "upper"])

    def _by_row(self, values: Array) -> pd.Series:
        return pd.Series(values, self.model.table.index)
