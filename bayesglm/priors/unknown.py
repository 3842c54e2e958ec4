"""A prior's own hyperparameters: those given a prior, or "learn", in place of a number."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesglm.arrays import Array
from bayesglm.priors.base import PositivePrior, Prior
from bayesglm.priors.densities import StandardDensity


class Derived(NamedTuple):
    """A reported `function` of a hyperparameter and of the `earlier` ones before it."""

    earlier: int
    function: Callable[[Array], Array]

    def inputs(self, place: slice) -> slice:
        """Where the function's arguments are, given the last one's place."""
        return slice(place.start - self.earlier, place.stop)


@dataclass(frozen=True, eq=False)
class Unknown:
    """One hyperparameter, or a vector of them, as a prior declares it.

    Attributes
    ----------
    name : str
        Such as "prior_scale"; the term's name is added where the prior belongs to a term.
    prior : Prior or None
        As the user wrote it; None where the value is learned.
    law : tuple or None
        The `loc`, `scale` and density of its place in the parameter vector.
    start : ndarray
        Starting values for that place, one per entry.
    logged : bool
        Whether the parameter vector holds its logarithm.
    labels : tuple of str or None
        What each entry of a vector belongs to.
    hidden : bool
        Whether it is only a device of the computation, and is not reported.
    correlation : int
        For a correlation, the side of its matrix. The parameter vector holds an atanh.
    derived : Derived or None
        Where what is reported depends on other hyperparameters too.
    default : bool or None
        Whether `prior` is the default, if that differs within one prior for coefficients.
    """

    name: str
    prior: Prior | None
    law: tuple[float, float, StandardDensity] | None
    start: Array
    logged: bool = True
    labels: tuple[str, ...] | None = None
    hidden: bool = False
    correlation: int = 0
    derived: Derived | None = None
    default: bool | None = None

    @property
    def transform(self) -> Callable[[Array], Array] | None:
        """The increasing function, if any, from its place in the vector to what is reported."""
        if self.correlation and self.derived is None:
            return np.tanh
        return np.exp if self.logged else None


def prefix_of(among: Any) -> str:
    """What comes before the names of some `Coefficients`' terms, such as "sigma:"."""
    return among.names[0].removesuffix(among.columns.names[0]) if among.start else ""


def unknown_scale(name: str, given: PositivePrior | str, guess: float) -> Unknown:
    """A positive hyperparameter that has a prior, or is learned."""
    if isinstance(given, str):
        return Unknown(name, None, None, np.log([guess]))
    start = np.clip(guess, given.quantile(1e-6), given.quantile(0.5))
    return Unknown(name, given, given.on_log_scale(), np.log([start]))


@dataclass(frozen=True, eq=False)
class Hyper:
    """An unknown with its reported names and its place in the parameter vector."""

    unknown: Unknown
    names: tuple[str, ...]
    place: slice
    default: bool

    @classmethod
    def of(cls, unknown: Unknown, term: str | None, first: int, default: bool) -> Hyper:
        """Place an unknown at `first`."""
        labels = unknown.labels or (term,)
        names = tuple(
            unknown.name if each is None else f"{unknown.name}[{each}]" for each in labels
        )
        default = default if unknown.default is None else unknown.default
        return cls(unknown, names, slice(first, first + len(unknown.start)), default)

    @property
    def positions(self) -> Array:
        """Its positions in the parameter vector."""
        return np.arange(self.place.start, self.place.stop)
