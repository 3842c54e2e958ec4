"""Responses with more zeros than their family gives: zero-inflated and hurdle models."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import special

from bayesglm.arrays import Array, Jet
from bayesglm.data.design.response import RawResponse
from bayesglm.data.design.rows import Observations
from bayesglm.errors import DataError, FitError
from bayesglm.families.base import Family
from bayesglm.families.binomial import Binomial
from bayesglm.families.compound import Compound
from bayesglm.families.extra import Chance, Extra, Hyperparameter
from bayesglm.families.gamma import Gamma
from bayesglm.families.jets import combine, one_minus, symmetric, through
from bayesglm.families.moments import as_given
from bayesglm.families.negative_binomial import NegativeBinomial
from bayesglm.families.poisson import Poisson
from bayesglm.families.response import require
from bayesglm.families.times import LogNormal
from bayesglm.links import Logit
from bayesglm.links.curves import quiet

_REDRAWS = 8


@dataclass(frozen=True)
class TwoPart(Compound):
    """Zero with the probability `zero`, whose logit is the last predictor; else a plain family."""

    part: ClassVar[type[Family]]
    # What `zero` is the probability of.
    zero_means: ClassVar[str]

    links = ("log",)
    support = (0.0, math.inf)
    discrete = True
    mean_uses_extras = True

    @cached_property
    def plain(self) -> Family:
        return self.part(**{f.name: getattr(self, f.name) for f in dataclasses.fields(self)})

    @cached_property
    def extras(self) -> tuple[Extra, ...]:
        return *self.plain.extras, Chance("zero", meaning=self.zero_means)

    @property
    def location(self) -> str:
        return f"{self.plain.location} of the {'count' if self.discrete else 'positive'} part"

    def _kept(self, eta: list[Array]) -> Array | float:
        """The share of the plain family's distribution that the second part uses."""
        return 1.0

    @quiet
    def mean(self, eta: list[Array]) -> Array:
        return np.exp(next(Logit().log_complement(eta[-1])) + np.log(self.conditional_mean(eta)))

    @quiet
    def conditional_mean(self, eta: list[Array]) -> Array:
        """The mean of a response that does not come from the zero part."""
        kept = self._kept(eta[:-1])
        return np.where(kept == 0, 1.0, self.plain.mean(eta[:-1]) / kept)  # in the limit, all ones

    @property
    def predictions(self) -> Mapping[str, Callable[[list[Array]], Array]]:
        own = {"zero": _zero, "conditional": self.conditional_mean}
        return {**super().predictions, **own}

    @quiet
    def variance(self, eta: list[Array], size: Array | None = None) -> Array:
        mu, share = self.plain.mean(eta[:-1]), self._share(eta)
        return share * (self.plain.variance(eta[:-1], size) + (1 - share) * mu * mu)

    def cdf(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        return 1 - self.sf(y, eta, size)

    @quiet
    def sf(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        above = self._share(eta) * self.plain.sf(np.maximum(y, 0), eta[:-1], size)
        return np.where(np.less(y, 0), 1.0, above)

    def sample(self, eta: list[Array], size: Array | None, rng: np.random.Generator) -> Array:
        *rest, logit = np.broadcast_arrays(*eta)
        drawn = self._second_part(rest, size, rng)
        return np.where(rng.random(logit.shape) < special.expit(logit), 0.0, drawn)

    def start(self, observed: Observations) -> list[float]:
        zeros, total = np.sum(observed.each_part(_count_zeros), axis=0)
        return [*self.plain.start(observed), float(special.logit((zeros + 0.5) / (total + 1)))]

    def require_estimate(self, observed: Observations) -> None:
        if not np.sum(observed.each_part(_count_zeros), axis=0)[0]:
            raise FitError(
                "The response is never 0, so maximum likelihood has no estimate of the zero part. "
                f"Use family={self.plain.name!r}, or fit with priors, by method='auto'."
            )

    def _share(self, eta: list[Array]) -> Array:
        """The factor on the plain family's density at positive responses."""
        return special.expit(-eta[-1]) / self._kept(eta[:-1])

    def _second_part(self, eta: list[Array], size: Array | None, rng: np.random.Generator) -> Array:
        return self.plain.sample(eta, size, rng)


@dataclass(frozen=True)
class ZeroInflated(TwoPart):
    """A count that is an extra zero or else comes from a plain family (Lambert 1992)."""

    zero_means = "an extra zero"

    @property
    def plateaus(self) -> Mapping[str, int]:
        return {**self.plain.plateaus, "zero": -1}

    @quiet
    def evaluate(self, y: Array, eta: list[Array], size: Array | None, order: int) -> Jet:
        *rest, logit = eta
        count, zero = self.plain.evaluate(y, rest, size, order), y == 0
        off = Logit().log_complement(logit)
        # The odds of the less likely source of a zero; one exponential serves every derivative.
        odds = np.exp(-np.abs(count.value - logit)) * zero
        extra, total = zero & (logit > count.value), 1 + odds
        value = np.fmax(np.where(extra, logit, count.value) + np.log(total) + next(off), -np.inf)
        if order == 0:
            return Jet(value)
        # The probability that the row came from the counts.
        weight = np.where(extra, odds, 1.0) / total
        slopes = [weight * each for each in count.gradient]
        gradient = [*slopes, 1 - weight + next(off)]
        if order == 1:
            return Jet(value, gradient)
        last, others = len(rest), 1 - weight

        def entry(a: int, b: int) -> Array:
            if a < last:
                return weight * count.hessian[a][b] + others * slopes[a] * count.gradient[b]
            return -others * slopes[b] if b < last else weight * others + next(off)

        return Jet(value, gradient, symmetric(entry, last + 1))

    def constant(self, y: Array, size: Array | None) -> Array:
        return self.plain.constant(y, size)

    def start(self, observed: Observations) -> list[float]:
        *rest, logit = super().start(observed)
        return [*rest, float(special.logit(special.expit(logit) / 2))]


@dataclass(frozen=True)
class Hurdle(TwoPart):
    """Zero, or else a positive draw from a plain family (Cragg 1971; Mullahy 1986)."""

    zero_means = "any zero"

    @property
    def zero_part(self) -> Family:
        return Binomial()

    @quiet
    def evaluate(self, y: Array, eta: list[Array], size: Array | None, order: int) -> Jet:
        *rest, logit = eta
        zero = y == 0
        amount = self.plain.evaluate(y + zero, rest, size, order)
        if self.discrete:
            none = self.plain.evaluate(np.zeros(1), rest, size, order)
            amount = combine(np.subtract, amount, through(one_minus(none.value), none))
        amount = combine(lambda each: np.where(zero, 0.0, each), amount)
        crossing = Logit().log_probability(zero * 1.0, None, logit)
        value = amount.value + next(crossing)
        value = np.where(value < np.inf, value, -np.inf)
        if order == 0:
            return Jet(value)
        gradient, apart = [*amount.gradient, next(crossing)], np.zeros(())
        if order == 1:
            return Jet(value, gradient)
        rows = [[*row, apart] for row in amount.hessian]
        return Jet(value, gradient, [*rows, [*[apart] * len(rest), next(crossing)]])

    def constant(self, y: Array, size: Array | None) -> Array:
        return np.where(y == 0, 0.0, self.plain.constant(y + (y == 0), size))

    def check_support(self, raw: RawResponse) -> Array:
        if self.discrete:
            return self.plain.check_support(raw)
        needs = f"be zero or positive for the {self.name} family"
        require(raw.values >= 0, raw, needs, "Correct those rows, or choose another family.")
        return np.asarray(raw.values, float)

    def boundary(self, y: Array, size: Array | None) -> Array:
        # A count of one is as low as the second part goes, and a zero says nothing of that part.
        return -1.0 * (y <= self.discrete)

    @property
    def extremes(self) -> tuple[str, str]:
        return ("no count above 1", "") if self.discrete else super().extremes

    def anchor(self, observed: Observations) -> tuple[float, float]:
        zeros, total = np.sum(observed.each_part(_count_zeros), axis=0)
        if zeros == total:
            raise DataError("The response is always 0, so no row is past the hurdle.")
        return super().anchor(observed)

    @quiet
    def isf(self, above: Array | float, eta: list[Array], size: Array | None = None) -> Array:
        within = above / self._share(eta)
        return np.where(within >= 1, 0.0, self.plain.isf(np.minimum(within, 1), eta[:-1], size))

    def _second_part(self, eta: list[Array], size: Array | None, rng: np.random.Generator) -> Array:
        drawn = self.plain.sample(eta, size, rng)
        # Drawing again is far quicker than inverting, unless nearly every draw is zero.
        for _ in range(_REDRAWS * self.discrete):
            at = np.nonzero(drawn == 0)
            drawn[at] = self.plain.sample([each[at] for each in eta], None, rng)
        if self.discrete and (again := drawn == 0).any():
            own = [each[again] for each in eta]
            above = self._kept(own) * (1 - rng.random(again.sum()))
            drawn[again] = np.maximum(self.plain.isf(above, own), 1)
        return drawn


@dataclass(frozen=True)
class ZeroInflatedPoisson(ZeroInflated):
    """A Poisson count, or an extra zero whose logit follows `zero_formula`.

    Parameters
    ----------
    link : {"log"} or Link
        Of the counts' mean, before the extra zeros.
    """

    part = Poisson


@dataclass(frozen=True, kw_only=True)
class ZeroInflatedNegativeBinomial(ZeroInflated):
    """A negative binomial count, or an extra zero whose logit follows `zero_formula`.

    Parameters
    ----------
    link : {"log"} or Link
        Of the counts' mean, before the extra zeros.
    alpha : float, Prior or "learn", optional
        As for `NegativeBinomial`.
    """

    alpha: Hyperparameter = None

    part = NegativeBinomial


@dataclass(frozen=True)
class HurdlePoisson(Hurdle):
    """Zero, with a logit that follows `zero_formula`, or else a positive Poisson count.

    Parameters
    ----------
    link : {"log"} or Link
        Of the counts' mean, before their zeros are cut off.
    """

    part = Poisson

    def _kept(self, eta: list[Array]) -> Array:
        return -np.expm1(-self.plain.mean(eta))


@dataclass(frozen=True, kw_only=True)
class HurdleNegativeBinomial(Hurdle):
    """Zero, with a logit that follows `zero_formula`, or else a positive negative binomial count.

    Parameters
    ----------
    link : {"log"} or Link
        Of the counts' mean, before their zeros are cut off.
    alpha : float, Prior or "learn", optional
        As for `NegativeBinomial`.
    """

    alpha: Hyperparameter = None

    part = NegativeBinomial

    @quiet
    def _kept(self, eta: list[Array]) -> Array:
        alpha = np.clip(self.plain.extra_values(eta)[0], 1e-100, 1e100)  # 0 and inf give NaN
        return -np.expm1(np.log1p(alpha * self.plain.mean(eta)) / -alpha)


@dataclass(frozen=True, kw_only=True)
class HurdleGamma(Hurdle):
    """Zero, with a logit that follows `zero_formula`, or else a Gamma amount.

    Parameters
    ----------
    link : {"log"} or Link
        Of the mean of the positive amounts.
    shape : float, Prior or "learn", optional
        As for `Gamma`.
    """

    shape: Hyperparameter = None

    part = Gamma
    discrete = False


@dataclass(frozen=True, kw_only=True)
class HurdleLogNormal(Hurdle):
    """Zero, with a logit that follows `zero_formula`, or else a log-normal amount.

    Parameters
    ----------
    link : {"log"}
        Of the median of the positive amounts.
    sigma : float, Prior or "learn", optional
        As for `LogNormal`.
    """

    sigma: Hyperparameter = None

    part = LogNormal
    discrete = False

    @property
    def ratio_name(self) -> str | None:
        return "ratio"


def _zero(eta: list[Array]) -> Array:
    return special.expit(np.broadcast_arrays(*eta)[-1])


def _count_zeros(part: Observations) -> tuple[float, float]:
    y, weights = as_given(part)
    weights = np.ones(len(y)) if weights is None else weights
    return weights @ (y == 0), weights.sum()
