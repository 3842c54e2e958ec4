"""The posterior of any log density, on the parameters' original scale."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np
import pandas as pd

from bayesglm import arguments
from bayesglm.analysis.diagnostics import Diagnostics, with_warning
from bayesglm.analysis.parameters import COLUMNS, credible_limits
from bayesglm.arrays import Array
from bayesglm.errors import InputError, UndefinedError
from bayesglm.fitting.objective import FittedDensity
from bayesglm.inference.fit import Evidence
from bayesglm.posterior.base import Marginals
from bayesglm.posterior.draws import Draws
from bayesglm.report.content import evidence_line, method_line
from bayesglm.report.formats import Section
from bayesglm.report.summary import Summary
from bayesglm.text import percent, probability, to_spread

_POINTS = 16_384
_MOST_COVARIANCE_VALUES = 110_000_000


class ObjectiveResults(FittedDensity):
    """What `laplace_approximation` returns. Its methods mean what they do for a GLM.

    Attributes
    ----------
    names : tuple of str
    bounds : Bounds
    fit : Fit
        The posterior of the unconstrained parameters, its evidence and its accuracy check.
    centers, weights : ndarray
        Each mode of that posterior, and its share of Laplace's evidence.
    highest : ndarray or None
        The maximum of the density on the original scale.
    notes : tuple of str
    """

    @property
    def params(self) -> pd.Series:
        """The posterior means."""
        return pd.Series(self._moments[0], self.names)

    @property
    def bse(self) -> pd.Series:
        """The posterior sds."""
        return pd.Series(self._moments[1], self.names)

    @property
    def mode(self) -> pd.Series:
        """Where the density is highest, on the original scale."""
        if self.highest is None:
            raise UndefinedError(
                "The density rises without end towards a bound, so it has no mode."
            )
        return pd.Series(self.highest, self.names)

    @property
    def modes(self) -> pd.DataFrame:
        """The centre of each Gaussian, a row per mode, heaviest first, as in `weights`."""
        return pd.DataFrame(self.bounds.natural(self.centers), columns=self.names, copy=True)

    def cov_params(self, columns: str | Iterable[str] | None = None) -> pd.DataFrame:
        """The posterior covariance of all parameters, or of those named in `columns`."""
        chosen = np.arange(len(self.names))
        if columns is not None:
            chosen = chosen[arguments.positions_of(columns, self.names)]
        if len(chosen) * len(self.names) > _MOST_COVARIANCE_VALUES:
            raise InputError("That covariance is too large to hold. Name fewer columns.")
        if self.bounds.open:
            found = self.fit.posterior.covariance_of(
                1.0 * (chosen[:, None] == np.arange(len(self.names)))
            )
        else:
            points, weights = self.fit.posterior.points(_POINTS)
            found = Draws(self.bounds.natural(points)[:, chosen], weights).covariance
            # Points give the correlations; quadrature gives the sds more exactly.
            ratio = self._moments[1][chosen] / np.sqrt(np.diag(found))
            found = found * ratio * ratio[:, None]
        names = [self.names[at] for at in chosen]
        return pd.DataFrame(found, names, names)

    def quantile(self, probabilities: Array) -> Array:
        """Quantiles, with a row for each probability and a column for each parameter."""
        return self.bounds.natural(self._marginals.quantile(np.atleast_1d(probabilities)))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """The `lower` and `upper` limits, with `alpha / 2` in each tail."""
        return self.summary_frame(alpha)[["lower", "upper"]]

    def credible_interval(self, prob: float = 0.95, kind: str = "eti") -> pd.DataFrame:
        """The limits that hold `prob`: with equal tails ("eti"), or the shortest ("hdi")."""
        limits = credible_limits(self.quantile, prob, kind)
        return pd.DataFrame(limits.T, self.names, ["lower", "upper"])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The `mean`, `sd`, `median`, `lower`, `upper` and `prob_positive` of each parameter."""
        arguments.check_alpha(alpha)
        quantiles = self.quantile(np.array([0.5, alpha / 2, 1 - alpha / 2]))
        zero = self.bounds.unconstrained(np.zeros(len(self.names)))
        inside = np.isfinite(zero)
        positive = np.where(inside, 1 - self._marginals.cdf(np.where(inside, zero, 0)), zero < 0)
        return pd.DataFrame(np.vstack([*self._moments, quantiles, positive]).T, self.names, COLUMNS)

    def sample(self, draws: int = 4000, seed: int | np.random.Generator = 0) -> pd.DataFrame:
        """Random draws from the posterior: one row per draw, one column per parameter."""
        arguments.check_draws(draws, len(self.names))
        theta = self.fit.posterior.sample(draws, arguments.generator(seed))
        return pd.DataFrame(self.bounds.natural(theta), columns=self.names)

    @property
    def log_marginal_likelihood(self) -> float:
        """The log of the density's integral."""
        return with_warning(self._evidence).value

    @property
    def log_marginal_likelihood_se(self) -> float:
        """The numerical standard error of `log_marginal_likelihood`."""
        return with_warning(self._evidence).se

    @property
    def method(self) -> str:
        """The route that ran."""
        return self.fit.method

    @property
    def diagnostics(self) -> Diagnostics:
        """Whether the fit is `reliable`, the figures behind that verdict, and `notes`."""
        check = self.fit.check
        notes = self.notes if check.passed else (check.verdict, *self.notes)
        return Diagnostics(self.method, bool(check.passed), check.verdict, check.figures, notes)

    def summary(self, alpha: float = 0.05, labels: Mapping[str, str] | None = None) -> Summary:
        """A report to print, show in a notebook or export; `labels` renames parameters."""
        table = self.summary_frame(alpha).set_axis(arguments.display_names(labels, self.names))
        rows = tuple(
            (name, *to_spread(row[:5], row[1]), probability(row[5]))
            for name, row in zip(table.index, table.to_numpy().tolist(), strict=True)
        )
        shares = ", ".join(f"{each:.3f}" for each in self.weights)
        weighing = f", weighing {shares}" * (len(self.weights) > 1)
        facts = {
            "Modes": f"{len(self.weights)} found{weighing}",
            "Method": method_line(self.fit),
            "Evidence": evidence_line(self._evidence),
        }
        notes = (
            *self.notes,
            self._evidence.doubt,
            "The checks are local: a mode that no starting point leads to is missed.",
            f"The limits enclose {percent(1 - alpha)} of the posterior, with equal tails.",
        )
        return Summary(
            title="Posterior of a log density",
            facts=tuple((topic, (line,)) for topic, line in facts.items()),
            table=table,
            headings=(*COLUMNS[:3], percent(alpha / 2), percent(1 - alpha / 2), "P(>0)"),
            sections=(Section("", rows),),
            notes=tuple(filter(None, notes)),
        )

    def __repr__(self) -> str:
        trust = "" if self.fit.check.passed else ", NOT RELIABLE"
        return f"<ObjectiveResults: method {self.method}{trust}; see summary()>"

    @property
    def _evidence(self) -> Evidence:
        assert self.fit.evidence is not None
        return self.fit.evidence

    @cached_property
    def _marginals(self) -> Marginals:
        return self.fit.posterior.coordinates()

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        if self.bounds.open:
            return self._marginals.mean, self._marginals.sd
        return self._marginals.transformed_moments(self.bounds.natural)
