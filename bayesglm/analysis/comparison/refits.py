"""Fits without some rows, under the full fit's coding and priors, and how they predict those."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayesglm.analysis.comparison.groups import Groups
from bayesglm.analysis.predictive import Predictive
from bayesglm.analysis.predictive_model import PredictiveModel
from bayesglm.analysis.responses import log_density
from bayesglm.arrays import Array
from bayesglm.errors import FitError
from bayesglm.fitting.fit import FittedModel
from bayesglm.inference import plan
from bayesglm.inference.accuracy import effective_size, normalised
from bayesglm.inference.ep.leave_out import Cavities, HurdleCavities
from bayesglm.inference.fit import Fit
from bayesglm.inference.hyper.conditioning import given
from bayesglm.inference.problem import Problem
from bayesglm.inference.quadrature.leave_out import LevelRatios
from bayesglm.posterior.base import Posterior
from bayesglm.posterior.pinned import Pinned

# An average over fewer effective points may be off by more than 0.1.
FEWEST_POINTS = 100
# A log density with a larger sd over the hyperparameters moves them past the reach of their nodes.
DOUBTFUL_SWAY, UNRELIABLE_SWAY = 0.7, 1.2


def row_counts(results: FittedModel) -> Array:
    """How many observations each row stands for."""
    rows = results.model.rows
    return np.ones(rows.n_rows) if rows.observed.frequency is None else rows.observed.frequency


def cavities_of(
    problem: Problem, posterior: Posterior
) -> Cavities | HurdleCavities | LevelRatios | None:
    """What leaves rows out of their levels without a refit, if the model has levels for that."""
    if isinstance(posterior, Pinned):
        problem, posterior = given(problem, posterior.positions, posterior.mean), posterior.free
    return Cavities.of(problem, posterior) or LevelRatios.of(problem, posterior)


@dataclass(frozen=True, eq=False)
class Refit:
    """A fit in which each row counts `frequency` times."""

    results: FittedModel
    frequency: Array
    fit: Fit

    @classmethod
    def of(cls, results: FittedModel, frequency: Array) -> Refit | None:
        """None if those rows give no posterior."""
        model = results.model
        if np.array_equal(frequency, row_counts(results)):
            return cls(results, frequency, results.fit)
        if not frequency.any():
            return None
        rows = replace(model.rows, observed=replace(model.rows.observed, frequency=frequency))
        try:
            return cls(
                results, frequency, plan.fit(replace(model.problem, rows=rows), progress=False)
            )
        except FitError:
            return None

    def of_rows(self, positions: Array) -> tuple[Array, Array]:
        """The log density of one more observation of some rows, and whether each is rough."""
        blocks = self.results.model.rows.blocks(positions)
        with np.errstate(all="ignore"):
            value, rough = np.hstack([log_density(Predictive(self._source, b)) for b in blocks])
        return value, (rough > 0) | ~np.isfinite(value)

    def of_groups(self, groups: Groups, unseen: Array) -> tuple[Array, Array]:
        """The joint log density of each group that was left out, and whether it is rough."""
        model = self.results.model
        with plan.working(False):
            if cavities := cavities_of(model.problem, self.fit.posterior):
                value, sway = cavities.of_groups(groups.codes, unseen)
                return value, ~(sway <= UNRELIABLE_SWAY)
            source, found = self._source, []
            for logs in groups.log_likelihoods(source, model.rows, unseen):
                terms = logs + np.log(source.cubature[1])
                found.append((special.logsumexp(terms), effective_size(normalised(terms))))
        value, size = np.transpose(found)
        return value, ~(size >= FEWEST_POINTS)

    def by_evidence(self, added: Array) -> float:
        """The log density of some more observations of each row; NaN if there is no sound one.

        A ratio of evidences holds however far in the tail they lie; draws do not reach there.
        """
        if self.results.model.prior.joint.learned or np.isnan(before := _evidence(self.fit)):
            return np.nan
        more = Refit.of(self.results, self.frequency + added)
        return np.nan if more is None else _evidence(more.fit) - before

    @property
    def _source(self) -> PredictiveModel:
        model = self.results.model
        return PredictiveModel(model.family, model.layout, self.fit.posterior)


def _evidence(fit: Fit) -> float:
    """The log evidence; NaN unless it is as accurate as "auto" makes it."""
    if not fit.check.passed or fit.uncorrected:
        return np.nan
    return np.nan if fit.evidence is None or fit.evidence.doubt else float(fit.evidence.value)
