"""Times whose logarithm has a location and a scale: accelerated failure time models.

See Kalbfleisch and Prentice (2002), The Statistical Analysis of Failure Time Data.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from bayesglm.arrays import Array, Jet
from bayesglm.data.design.response import RawResponse
from bayesglm.data.design.rows import Observations
from bayesglm.errors import InputError
from bayesglm.families.base import Family
from bayesglm.families.extra import Hyperparameter
from bayesglm.families.jets import located
from bayesglm.families.moments import Moments, as_given
from bayesglm.families.response import require
from bayesglm.links import CLogLog, Identity, Link, Log, Logit, Probit
from bayesglm.links.curves import Curve, quiet
from bayesglm.priors import positive
from bayesglm.priors.base import Prior


@dataclass(frozen=True)
class LogLocationScale(Family):
    """z = (log y - eta) / scale has the distribution function `law.inverse`."""

    law: ClassVar[Link]
    # 1 / scale is the extra parameter to this power.
    power: ClassVar[int] = 1

    links = ("log",)
    support = (0.0, math.inf)
    written_in = "eta"
    mean_uses_extras = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if type(self.link) is not Log:
            raise InputError(f"The {self.name} family takes only the 'log' link.")

    @abstractmethod
    def _standard(self, z: Array) -> Curve:
        """The curve of the log density of z."""

    @abstractmethod
    def _log_moment(self, t: Array) -> Array:
        """log E exp(t z)."""

    def density(self, y: Array, at: list[Array], size: Array | None) -> Iterator[Any]:
        log_rate = self.power * at[1]
        rate = np.exp(log_rate)
        z = (np.log(y) - at[0]) * rate
        terms = located(self._standard(z), z, rate, self.power)
        yield next(terms) + log_rate
        first, second = next(terms)
        yield [first, second + self.power]
        yield next(terms)

    def log_tail(
        self, y: Array, eta: list[Array], size: Array | None, order: int, upper: bool
    ) -> Jet:
        def tail(y: Array, at: list[Array], size: Array | None) -> Iterator[Any]:
            rate = np.exp(self.power * at[1])
            z = (np.log(y) - at[0]) * rate
            curve = self.law.log_complement if upper else self.law.log_mean
            return located(curve(z), z, rate, self.power)

        return self._jet(tail, y, eta, size, order)

    @quiet
    def constant(self, y: Array, size: Array | None) -> Array:
        return -np.log(y)

    @quiet
    def mean(self, eta: list[Array]) -> Array:
        return np.exp(eta[0] + self._log_moment(self._scale(eta)))

    @quiet
    def variance(self, eta: list[Array], size: Array | None = None) -> Array:
        first, second = (self._log_moment(k * self._scale(eta)) for k in (1, 2))
        found = self.mean(eta) ** 2 * np.expm1(second - 2 * first)
        return np.where(np.isinf(second), np.inf, found)

    @quiet
    def spread(self, eta: list[Array], size: Array | None = None) -> Array:
        return np.exp(eta[0]) * self._scale(eta)

    @quiet
    def cdf(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        return self.law.inverse(self._z(y, eta))

    @quiet
    def sf(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        return np.exp(next(self.law.log_complement(self._z(y, eta))))

    @quiet
    def isf(self, above: Array | float, eta: list[Array], size: Array | None = None) -> Array:
        return np.exp(eta[0] + self._scale(eta) * self.law(1 - np.asarray(above)))

    def sample(self, eta: list[Array], size: Array | None, rng: np.random.Generator) -> Array:
        return self.isf(rng.random(np.broadcast(*eta).shape), eta)

    @property
    def ratio_name(self) -> str | None:
        return "time ratio"

    @property
    def location(self) -> str:
        return "the median" if self.law.symmetric else "the 63rd percentile"

    @property
    def known_noise(self) -> float | None:
        return None

    def check_support(self, raw: RawResponse) -> Array:
        fix = "Correct those rows. For amounts with true zeros, use family='hurdle_log_normal'."
        require(raw.values > 0, raw, f"be positive for the {self.name} family", fix)
        return np.asarray(raw.values, float)

    def anchor(self, observed: Observations) -> tuple[float, float]:
        logs = Moments.of(observed, Identity(), _logs)
        return logs.mean - logs.offset, 1.0

    def start(self, observed: Observations) -> list[float]:
        logs = Moments.of(observed, Identity(), _logs)
        # Wide enough that no row starts far in a tail, however few or alike the rows are.
        extra = -self.power * math.log(max(logs.sd, 0.1))
        return [logs.mean - logs.offset] + [extra] * len(self.free_extras)

    def default_prior(self, extra_name: str, observed: Observations) -> Prior:
        self.varying_moments(extra_name, observed)
        return positive.LogNormal(0.0, 1.5) if self.power > 0 else positive.Exponential(1.0)

    def _scale(self, eta: list[Array]) -> Array:
        return self.extra_values(eta)[0] ** -self.power

    def _z(self, y: Array, eta: list[Array]) -> Array:
        return (np.log(np.maximum(y, 0)) - eta[0]) / self._scale(eta)


@dataclass(frozen=True, kw_only=True)
class Weibull(LogLocationScale):
    """A time with survival function ``exp(-(y / exp(eta)) ** shape)``.

    Parameters
    ----------
    link : {"log"}
    shape : float, Prior or "learn", optional
        Above one the hazard rises, and below one it falls. It is one over the scale of R's
        `survreg`. The default prior is ``LogNormal(0, 1.5)``.
    """

    shape: Hyperparameter = None

    law = CLogLog()

    def _standard(self, z: Array) -> Curve:
        hazard = np.exp(z)
        yield z - hazard
        yield 1 - hazard
        yield -hazard

    def _log_moment(self, t: Array) -> Array:
        return special.gammaln(1 + t)


@dataclass(frozen=True, kw_only=True)
class LogLogistic(LogLocationScale):
    """A time with median ``exp(eta)`` and survival function ``1 / (1 + (y / median) ** shape)``.

    Parameters
    ----------
    link : {"log"}
    shape : float, Prior or "learn", optional
        At one or less the mean is infinite. The default prior is ``LogNormal(0, 1.5)``.
    """

    shape: Hyperparameter = None

    law = Logit()

    def _standard(self, z: Array) -> Curve:
        above = self.law.log_complement(z)
        yield z + 2 * next(above)
        yield 1 + 2 * next(above)
        yield 2 * next(above)

    def _log_moment(self, t: Array) -> Array:
        return np.where(t >= 1, np.inf, -np.log(np.sinc(t)))

    def remark(self, extra_name: str, median: float, observed: Observations) -> str | None:
        if median > 2:  # the variance is then finite
            return None
        return (
            f"The shape is about {median:.2g}, and at 1 or less the mean is infinite. Means and "
            "effects on them rest on the far tail; use predict(which='median') or survival()."
        )


@dataclass(frozen=True, kw_only=True)
class LogNormal(LogLocationScale):
    """A time or amount whose logarithm is Normal, with mean eta and sd `sigma`.

    Parameters
    ----------
    link : {"log"}
    sigma : float, Prior or "learn", optional
        The default prior is ``Exponential(1)``.
    """

    sigma: Hyperparameter = None

    law = Probit()
    power = -1

    def _standard(self, z: Array) -> Curve:
        yield -(z * z + math.log(2 * math.pi)) / 2
        yield -z
        yield -1.0

    def _log_moment(self, t: Array) -> Array:
        return t * t / 2


def _logs(part: Observations) -> tuple[Array, Array]:
    """The logs of the positive responses; a hurdle's zeros have no weight."""
    y, weights = as_given(part)
    counts = (y > 0) * (1.0 if weights is None else weights)
    # Some weight, for a partition of zeros alone.
    return np.log(y + (y == 0)), counts if counts.any() else counts + 1e-300
