"""What every prior has in common."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

import numpy as np

from bayesglm.arrays import Array
from bayesglm.errors import PriorError
from bayesglm.priors.densities import StandardDensity


@dataclass(frozen=True, eq=False)
class Prior:
    """Base class of all priors. They are immutable, so any number of models can share one."""

    def __str__(self) -> str:
        """The prior as it is written, with its numbers rounded."""
        shown = []
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, bool):
                shown += [f"{field.name}=True"] * value
            elif value is not None:
                shown.append(brief(value))
        return f"{type(self).__name__}({', '.join(shown)})"

    def _require_number(self, name: str, *, positive: bool) -> None:
        """Check one argument and store it as a float."""
        value = getattr(self, name)
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value.item()
        low = 0 if positive else -math.inf
        if (
            isinstance(value, bool)
            or not isinstance(value, Real)
            or not low < float(value) < math.inf
        ):
            wanted = "a positive, finite number" if positive else "a finite number"
            raise PriorError(f"{type(self).__name__}: {name} must be {wanted}, not {value!r}.")
        object.__setattr__(self, name, float(value))


class PositivePrior(Prior, ABC):
    """Base class of priors for a positive parameter, such as sigma."""

    @abstractmethod
    def on_log_scale(self) -> tuple[float, float, StandardDensity]:
        """The `loc`, `scale` and density for which (log(x) - loc) / scale has that density."""

    @abstractmethod
    def cdf(self, x: Array | float) -> Array:
        """The probability of a value up to the positive number `x`."""

    @abstractmethod
    def quantile(self, probability: Array | float) -> Array:
        """The inverse of `cdf`."""

    def natural(self, t: Array | float) -> Array:
        """The parameter, from the unbounded value that stands for it."""
        return np.exp(t)

    def log_density(self, x: Array | float) -> Array:
        """The log density at the positive number `x`."""
        loc, scale, density = self.on_log_scale()
        log_x = np.log(x)
        return density.evaluate((log_x - loc) / scale, 0).value - math.log(scale) - log_x


def brief(value: Any) -> str:
    """A prior's argument in a few characters."""
    if isinstance(value, float):
        return f"{value:.4g}" if not 1e4 <= abs(value) < 1e6 else f"{value:.0f}"
    if np.ndim(value) > 0:
        return "[...]"
    return repr(value) if isinstance(value, str) else str(value)


def is_unknown(hyperparameter: Any) -> bool:
    """Whether a hyperparameter is left to the data: given a prior, or "learn"."""
    return isinstance(hyperparameter, Prior) or (
        isinstance(hyperparameter, str) and hyperparameter == "learn"
    )
