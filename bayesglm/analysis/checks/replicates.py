"""The observations that a check or a plot looks at, and data sets simulated in their place."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral

import numpy as np

from bayesglm.analysis.estimand import Estimand
from bayesglm.analysis.means import expected_means
from bayesglm.analysis.predictive import Predictive
from bayesglm.analysis.predictive_model import PredictiveModel
from bayesglm.analysis.residuals import normal_scores
from bayesglm.arguments import check_draws
from bayesglm.arrays import Array
from bayesglm.errors import InputError, UndefinedError
from bayesglm.families.two_part import TwoPart
from bayesglm.fitting.fit import FittedModel
from bayesglm.fitting.spec import ModelSpec

MAX_ROWS = 10_000
_FEWEST_DRAWS = 20
# The most values, draws times rows, in one array.
_BUDGET = 2**19


def is_binary(model: ModelSpec) -> bool:
    """Whether every response is a single success or failure."""
    family, size = model.family, model.rows.observed.size
    single = size is None or bool((size == 1).all())
    return family.counts_successes and single


def choose_rows(model: ModelSpec, most: int, rng: np.random.Generator) -> Array:
    """The row of each of at most `most` observations; a frequency weight repeats its row."""
    if isinstance(most, bool) or not isinstance(most, Integral) or most < 2:
        raise InputError(f"max_rows must be a whole number of at least 2; got {most!r}.")
    total = max(round(model.nobs), 1)
    if total <= most:
        units = np.arange(total)
    else:
        edges = np.linspace(0, total, most + 1).astype(np.int64)
        units = rng.integers(edges[:-1], edges[1:])
    if (frequency := model.rows.observed.frequency) is None:
        return units
    ends = np.cumsum(frequency)
    return np.searchsorted(ends, (units + 0.5) * ends[-1] / total)


@dataclass(frozen=True, eq=False)
class Subsample:
    """Observations of a fit, by their rows."""

    results: FittedModel
    positions: Array

    @classmethod
    def of(cls, results: FittedModel, most: int, rng: np.random.Generator) -> Subsample:
        """At most `most` observations."""
        return cls(results, choose_rows(results.model, most, rng))

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def note(self) -> str:
        """A sentence that says how many observations were left out; empty if none was."""
        total = round(self.results.model.nobs)
        return f"Uses a random {len(self):,} of {total:,} rows." if len(self) < total else ""

    @cached_property
    def y(self) -> Array:
        """The responses, on the scale of the mean; for classes, their codes."""
        observed = self.results.model.rows.observed.take(self.positions)
        assert observed.y is not None
        family = self.results.model.family
        return family.on_mean_scale(family.recorded(observed.y), observed.size)

    @cached_property
    def fitted(self) -> Array:
        """The posterior mean responses; for classes, a row of probabilities for each."""
        return self.over(expected_means)

    def over(self, work: Callable[[Predictive], Array]) -> Array:
        """`work` for one block of observations after another, joined along the last axis."""
        model = self.results.model
        source = PredictiveModel.of(Estimand.of(model), self.results.fit.posterior)
        step = model.rows.block_rows
        parts = (self.positions[at : at + step] for at in range(0, len(self), step))
        with np.errstate(all="ignore"):
            found = [work(Predictive(source, model.rows.take(part))) for part in parts]
        return np.concatenate(found, axis=-1)


@dataclass(frozen=True, eq=False)
class Replicates:
    """m simulated data sets of n rows, on the scale of the mean.

    Attributes
    ----------
    y : ndarray
        m x n.
    mean, variance : ndarray
        Each row's, under the parameters that made the data set; classes add a leading axis.
        The variance is NaN where the family has none.
    observed : ndarray or None
        For a censored or truncated response, the data's quantile residuals under each of those
        parameters. `y` is then standard Normal, as they should be (Gelman et al. 2005).
    positive : ndarray or None
        For a family with a zero part, each row's probability of a positive response.
    """

    y: Array
    mean: Array
    variance: Array
    observed: Array | None = None
    positive: Array | None = None


def replicate(sample: Subsample, draws: int, rng: np.random.Generator) -> Iterator[Replicates]:
    """`draws` data sets, less any whose parameters give some row no distribution."""
    model, posterior = sample.results.model, sample.results.fit.posterior
    check_draws(draws, len(posterior.mean))
    if draws < _FEWEST_DRAWS:
        raise InputError(f"A check needs at least {_FEWEST_DRAWS} draws; got {draws}.")
    theta, step, kept = posterior.sample(draws, rng), max(_BUDGET // len(sample), 1), 0
    for first in range(0, draws, step):
        y, *moments = sample.over(partial(_simulate, theta[first : first + step], rng))
        valid = np.isfinite(y).all(axis=1)
        if model.family.has_classes:
            mean = np.stack(moments)[:, valid]
            batch = Replicates(y[valid], mean, mean * (1 - mean))
        elif model.family.limited:
            scores = y[valid]
            batch = Replicates(
                rng.standard_normal(scores.shape), 0 * scores, 1 + 0 * scores, scores
            )
        else:
            mean, variance, *more = (each[valid] for each in moments)
            batch = Replicates(y[valid], mean, variance, None, *more)
        kept += len(batch.y)
        if len(batch.y):
            yield batch
    if kept < _FEWEST_DRAWS // 2:
        raise UndefinedError(
            f"Nearly every draw puts some row outside the domain of the {model.family.link.name} "
            "link, so no data can be simulated. Use a link without limits."
        )


def lost_note(draws: int, kept: int) -> str:
    """A sentence on the draws that `replicate` left out; empty if there were none."""
    lost = f"{draws - kept:,} of {draws:,} draws gave some row no finite response"
    return f"{lost}, and are left out." if kept < draws else ""


def _simulate(theta: Array, rng: np.random.Generator, predictive: Predictive) -> Array:
    family, eta, size = predictive.family, predictive.at(theta), predictive.size
    if family.limited:
        bottom, top = family.cdf_step(predictive.y, eta, size)
        return normal_scores(bottom, top, rng)[None]
    y = family.on_mean_scale(family.sample(eta, size, rng), size)
    if family.has_classes:
        return np.stack([y, *family.mean(eta)])
    try:
        variance = family.variance(eta, size)
    except UndefinedError:
        variance = np.array(np.nan)
    moments = [family.mean(eta), variance]
    if isinstance(family, TwoPart):
        moments.append(-np.expm1(family.log_density(np.zeros(1), eta, size)))
    return np.stack(np.broadcast_arrays(y, *moments))
