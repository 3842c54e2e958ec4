"""From a model's specification to a fitted model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from bayesglm.arrays import Array
from bayesglm.errors import AccuracyWarning, InputError, warn
from bayesglm.fitting import notes
from bayesglm.fitting.estimates import Estimates
from bayesglm.fitting.pooled import degrees_of_freedom
from bayesglm.fitting.spec import ModelSpec
from bayesglm.inference import plan
from bayesglm.inference.fit import MAY_BE_OFF, Check, Fit
from bayesglm.phrases import listing

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel:
    """A specification, its approximate posterior and its notes. `Results` is its public face."""

    model: ModelSpec
    fit: Fit
    notes: tuple[str, ...] | Callable[[], tuple[str, ...]] = ()
    known: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        vars(self).update(self.known)

    @classmethod
    def of(cls, model: ModelSpec, fit: Fit) -> Self:
        """A fit with its notes, and a warning if it failed its check."""
        if fit.check.doubtful:
            fit = replace(fit, check=_naming(model, fit.check))
        if not fit.check.passed:
            warn(fit.check.verdict, AccuracyWarning)
        return cls(model, fit, partial(notes.describe, model, fit))

    @cached_property
    def estimates(self) -> Estimates:
        """Every reported parameter's distribution, as plain arrays."""
        return Estimates(self.model, self.fit)

    @cached_property
    def names(self) -> pd.Index:
        """The reported parameters' names."""
        return pd.Index(self.estimates.names)

    @cached_property
    def edf_shares(self) -> Array:
        """Each parameter's share of the effective degrees of freedom."""
        return degrees_of_freedom(self.model, self.fit.posterior)

    def serves(self, method: str) -> bool:
        """Whether this fit can stand in for a new one by the method that a user asks for."""
        return plan.is_automatic(method) and self.fit.check.passed

    def cached(self, key: str, compute: Callable[[], Value]) -> Value:
        """A figure that is worked out once, or is `known` from a save without the rows."""
        if key not in vars(self):
            vars(self)[key] = compute()
        return vars(self)[key]


def doubtful(model: ModelSpec, check: Check) -> tuple[str, ...]:
    """The reported parameters that depend on any that missed their check."""
    if check.passed:
        return ()
    at_fault = np.full(model.prior.joint.size, not check.doubtful, float)
    # Random weights cannot cancel in a combination.
    at_fault[list(check.doubtful)] = np.random.default_rng(0).uniform(1, 2, len(check.doubtful))
    return tuple(
        group.names[at]
        for group in model.parameters
        for at in np.flatnonzero(group.matrix.dot(at_fault[group.place]) + (not check.doubtful))
    )


def _naming(model: ModelSpec, check: Check) -> Check:
    names, count = doubtful(model, check), sum(len(group.names) for group in model.parameters)
    if len(names) in (0, count) or not check.verdict.startswith(MAY_BE_OFF):
        return check
    rest = check.verdict.removeprefix(MAY_BE_OFF)
    others = (
        f"The other {count - len(names):,} hold" if count > len(names) + 1 else "The other holds"
    )
    verdict = f"{MAY_BE_OFF} for {listing(names, 6)}{rest} {others}; see diagnostics.doubtful."
    return replace(check, verdict=verdict)


def run(model: ModelSpec, method: str, **options: Any) -> Fit:
    """The outcome of a route, once the model is known to have an estimate."""
    if not plan.uses_prior(method) and model.prior.hypers:
        raise InputError(
            "method='mle' uses no prior, so it cannot estimate "
            f"{model.prior.hypers[0].names[0]}. Use method='auto'."
        )
    notes.require_estimate(model, use_prior=plan.uses_prior(method))
    fit = plan.fit(model.problem, method, **options)
    if fit.maximum_likelihood:
        notes.require_finite(model, fit.posterior)
    return fit
