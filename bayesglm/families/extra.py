"""A family's parameters other than its mean."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayesglm.arrays import Array
from bayesglm.errors import InputError, PriorError
from bayesglm.links.curves import quiet
from bayesglm.priors.base import PositivePrior, Prior
from bayesglm.priors.bounded import Truncated

Hyperparameter: TypeAlias = float | Prior | Literal["learn"] | None


@dataclass(frozen=True)
class Extra:
    """A positive parameter such as sigma, whose predictor is its logarithm.

    Attributes
    ----------
    name : str
    value : float, Prior, "learn" or None
        A number fixes it, a prior integrates over it, "learn" maximises the marginal likelihood,
        and None stands for the family's default prior.
    """

    name: str
    value: Hyperparameter = None

    # What its predictor is of it, in words.
    link: ClassVar[str] = "log"

    def __post_init__(self) -> None:
        value: Any = self.value
        if isinstance(value, Real) and not isinstance(value, bool) and 0 < float(value) < math.inf:
            object.__setattr__(self, "value", float(value))
        elif isinstance(value, Prior):
            if not isinstance(value, PositivePrior):
                raise PriorError(
                    f"{self.name} is positive, so {value!r} cannot be its prior. Use one such as "
                    "bg.priors.Exponential, HalfNormal or LogNormal."
                )
        elif not (value is None or (isinstance(value, str) and value == "learn")):
            hint = " Noise that varies by row goes in var_weights." if np.ndim(value) else ""
            raise InputError(
                f"{self.name} must be a positive number, a prior or 'learn', not {value!r}.{hint}"
            )

    @property
    def fixed(self) -> float | None:
        """The number that it is fixed to, if any."""
        return self.value if isinstance(self.value, float) else None

    @quiet
    def natural(self, t: ArrayLike) -> Array:
        """The parameter, from its predictor."""
        return np.exp(t)

    @quiet
    def unconstrained(self, x: ArrayLike) -> Array:
        """The predictor, from the parameter."""
        return np.log(x)


@dataclass(frozen=True)
class BoundedExtra(Extra):
    """A parameter between two positive numbers, whose predictor is the logit of its place there."""

    low: float = 1.0
    high: float = 2.0

    link = "scaled logit"

    def __post_init__(self) -> None:
        super().__post_init__()
        within = f"strictly between {self.low:g} and {self.high:g}"
        if self.fixed is not None and not self.low < self.fixed < self.high:
            raise InputError(f"{self.name} must be {within}, not {self.fixed:g}.")
        if isinstance(self.value, PositivePrior) and not isinstance(self.value, Truncated):
            cut = Truncated(self.value, self.low, self.high)
            if not cut.mass > 1e-6:
                raise PriorError(
                    f"{self.name} lies {within}, which its prior {self.value} all but rules out. "
                    "Choose one with weight there."
                )
            object.__setattr__(self, "value", cut)

    def natural(self, t: ArrayLike) -> Array:
        return self.low + (self.high - self.low) * special.expit(t)

    def unconstrained(self, x: ArrayLike) -> Array:
        return special.logit(np.subtract(x, self.low) / (self.high - self.low))


@dataclass(frozen=True)
class Chance(Extra):
    """A probability, which is reported as the coefficients of its logit, as in `zero:Intercept`.

    Attributes
    ----------
    meaning : str
        What it is the probability of.
    """

    meaning: str = ""

    link = "logit"

    def natural(self, t: ArrayLike) -> Array:
        return special.expit(t)

    def unconstrained(self, x: ArrayLike) -> Array:
        return special.logit(x)


@dataclass(frozen=True)
class Gap(Extra):
    """A distance that places the cuts between ordered classes. The cuts are what is reported."""

    link = "identity"

    def natural(self, t: ArrayLike) -> Array:
        return np.asarray(t)

    unconstrained = natural  # type: ignore[assignment]
