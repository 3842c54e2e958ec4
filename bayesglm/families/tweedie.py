"""Amounts that are often exactly zero, such as claims, spending or rainfall."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import special

from bayesglm.arrays import Array, Jet
from bayesglm.data.design.response import RawResponse
from bayesglm.data.design.rows import Observations
from bayesglm.errors import PriorError
from bayesglm.families import tweedie_series
from bayesglm.families.base import Family
from bayesglm.families.extra import BoundedExtra, Extra, Hyperparameter
from bayesglm.families.moments import Moments
from bayesglm.families.poisson import poisson_draws
from bayesglm.families.response import require
from bayesglm.links.curves import quiet
from bayesglm.priors.base import Prior
from bayesglm.priors.bounded import Truncated
from bayesglm.priors.positive import LogNormal


@dataclass(frozen=True, kw_only=True)
class Tweedie(Family):
    """A Poisson sum of Gamma amounts, with variance ``dispersion * mu ** power / var_weights``.

    Parameters
    ----------
    link : {"log"} or Link
    dispersion : float, Prior or "learn", optional
        The default prior is ``LogNormal((2 - power) * log(mean(y)), 2.5)``, with 1.5 for a power
        that is not fixed.
    power : float, Prior, "learn" or None
        Between 1 and 2; a prior is truncated to that range. None infers it under the prior
        ``LogNormal(log(1.5), 0.25)``.
    """

    dispersion: Hyperparameter = None
    power: Hyperparameter = 1.5

    links = ("log",)
    support = (0.0, math.inf)
    takes_var_weights = True
    written_in = "log_mean"

    def evaluate(self, y: Array, eta: list[Array], size: Array | None, order: int) -> Jet:
        # The series is summed once for all the derivatives wanted, so it must know how many.
        return self._jet(partial(self.density, order=order), y, eta, size, order)

    def density(
        self, y: Array, at: list[Array], size: Array | None, order: int = 2
    ) -> Iterator[Any]:
        log_mu, log_dispersion, logit = at
        log_dispersion = log_dispersion if size is None else log_dispersion - np.log(size)
        a, b = special.expit(-logit), special.expit(logit)  # 2 - power and power - 1
        some = np.asarray(y > 0, float)
        log_y = np.log(np.where(some, y, 1))
        log_count = a * log_y - np.log(a) - log_dispersion
        count, gap = np.exp(log_count), log_mu - log_y
        loss = count * _loss_per_event(some, gap, a, b)
        if fixed := self.extras[1].fixed is not None:
            series = tweedie_series.curve(log_count, float(a / b))
        else:
            series = iter(tweedie_series.series(log_count, a / b, order))
        yield some * next(series) - loss

        events, amount = count * np.exp(a * gap), (some * a / b) * count * np.exp(-b * gap * some)
        slope, by_count = b * amount - a * events, some * next(series)
        gradient = [slope, loss - by_count]
        if not fixed:
            ab = a * b
            # How fast the logs of the count, and of the three terms of the loss, move with logit.
            moves = b - ab * log_y
            terms = events, amount, -some * count / b
            rates = b - ab * log_mu, -a - ab * log_mu, moves - a
            loss_slope = sum(term * rate for term, rate in zip(terms, rates, strict=True))
            gradient.append(by_count * moves - some * next(series) - loss_slope)
        yield gradient

        twice = some * next(series)
        hessian = [[-a * a * events - b * b * amount, -slope], [-slope, twice - loss]]
        if not fixed:
            mixed, by_shape = some * next(series), some * next(series)
            turn, own_turn = ab * (1 - (a - b) * log_mu), ab * (1 - (a - b) * log_y)
            turns = zip(terms, rates, (turn, turn, own_turn + ab), strict=True)
            corner = (twice * moves - 2 * mixed) * moves + by_shape + by_count * own_turn
            corner = corner - sum(
                term * (rate * rate + curvature) for term, rate, curvature in turns
            )
            edge = [b * amount * (rates[1] + a) - a * events * (rates[0] - b)]
            edge.append(loss_slope - twice * moves + mixed)
            hessian = [[*hessian[0], edge[0]], [*hessian[1], edge[1]], [*edge, corner]]
        yield hessian

    def constant(self, y: Array, size: Array | None) -> Array:
        return -np.log(np.where(y > 0, y, 1))

    @quiet
    def variance(self, eta: list[Array], size: Array | None = None) -> Array:
        dispersion, power = self.extra_values(eta)
        return dispersion * self.mean(eta) ** power / (1 if size is None else size)

    @quiet
    def cdf(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        count, shape, scale = self._compound(eta, size)
        below = tweedie_series.distribution(np.maximum(y, 0) / scale, count, shape)
        return below * np.greater_equal(y, 0)

    @quiet
    def sf(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        count, shape, scale = self._compound(eta, size)
        above = tweedie_series.distribution(np.maximum(y, 0) / scale, count, shape, upper=True)
        return np.where(np.less(y, 0), 1.0, above)

    @quiet
    def sample(self, eta: list[Array], size: Array | None, rng: np.random.Generator) -> Array:
        count, shape, scale = self._compound(eta, size)
        return scale * rng.standard_gamma(np.abs(poisson_draws(count, rng) * shape))

    @quiet
    def unit_deviance(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        power, unit = self.extra_values(eta)[1], np.where(y > 0, y, 1)
        gap, a = next(self.link.log_mean(eta[0])) - np.log(unit), 2 - power
        loss = _loss_per_event(np.asarray(y > 0, float), gap, a, power - 1)
        return 2 * (1 if size is None else size) * unit**a / a * np.maximum(loss, 0)

    @cached_property
    def extras(self) -> tuple[Extra, ...]:
        return Extra("dispersion", self.dispersion), BoundedExtra("power", self.power, 1.0, 2.0)

    def check_support(self, raw: RawResponse) -> Array:
        fix = "Correct those rows, or use a family that allows them, such as 'gaussian'."
        require(raw.values >= 0, raw, f"be zero or positive for the {self.name} family", fix)
        return np.asarray(raw.values, float)

    def default_prior(self, extra_name: str, observed: Observations) -> Prior:
        if extra_name == "power":
            return Truncated(LogNormal(math.log(1.5), 0.25), 1.0, 2.0)
        moments = self.varying_moments(extra_name, observed)
        return LogNormal(loc=math.log(self._unit(moments)), scale=2.5)

    def anchor(self, observed: Observations) -> tuple[float, float]:
        if self.moments(observed).mean == 0:
            raise PriorError(
                "The response is always 0, so it gives the default priors no scale. Pass explicit "
                "priors: prior=, prior_intercept= and Tweedie(dispersion=...)."
            )
        return super().anchor(observed)

    def guess_extras(self, moments: Moments) -> list[float]:
        spread = (moments.sd / moments.mean) ** 2 if moments.sd else 1.0
        return [min(spread, 10) * self._unit(moments) or 1.0, 1.5]

    def _unit(self, moments: Moments) -> float:
        """The dispersion at which a typical row's sd equals its mean."""
        return moments.size * moments.mean ** (2 - (self.extras[1].fixed or 1.5))

    def _compound(self, eta: list[Array], size: Array | None) -> tuple[Array, Array, Array]:
        """The expected number of events, and the shape and scale of each one's amount."""
        mu, (dispersion, power) = self.mean(eta), self.extra_values(eta)
        dispersion, a, b = dispersion / (1 if size is None else size), 2 - power, power - 1
        return mu**a / (a * dispersion), a / b, dispersion * b * mu**b


def _loss_per_event(some: Array, gap: Array, a: Array, b: Array) -> Array:
    """Half the deviance over y^a / a, where `gap` is log(mu / y); y counts as 1 unless `some`."""
    return np.where(some, np.expm1(a * gap) + a / b * np.expm1(-b * gap), np.exp(a * gap))
