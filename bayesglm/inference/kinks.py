"""The mode of a likelihood with kinks, as the limit of smooth ones."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

import numpy as np

from bayesglm.arrays import Array, Jet
from bayesglm.errors import FitError
from bayesglm.inference.hyper.conditioning import given
from bayesglm.inference.log_joint import Likelihood, LogJoint, prior_terms
from bayesglm.inference.newton import climb
from bayesglm.inference.problem import Problem

_WIDTHS = 10.0 ** -np.arange(1, 9)


@runtime_checkable
class Roundable(Protocol):
    """A family that can round off its kink."""

    def rounded(self, y: Array, eta: list[Array], size: Array | None, width: float) -> Jet:
        """Each row's smoothed log density, with two derivatives."""


@dataclass(frozen=True, eq=False)
class _Rounded:
    family: Roundable
    width: float

    smooth = True

    def evaluate(self, y: Array, eta: list[Array], size: Array | None, order: int) -> Jet:
        jet = self.family.rounded(y, eta, size, self.width)
        return Jet(jet.value, jet.gradient if order else (), jet.hessian if order > 1 else ())


def ever_sharper(problem: Problem) -> list[tuple[float, Problem]]:
    """The problem with its family's kink rounded over ever smaller widths; empty without one."""
    family = problem.family
    if family.smooth or not isinstance(family, Roundable):
        return []
    return [
        (width, replace(problem, family=_Rounded(family, width)))  # type: ignore[arg-type]
        for width in _WIDTHS
    ]


def kinked_mode(problem: Problem, start: Array, fixed: Array) -> Array | None:
    """The mode with `theta[fixed]` held as in `start`; None unless the family has a kink."""
    if not (stages := ever_sharper(problem)):
        return None
    theta, free = start.copy(), np.delete(np.arange(len(start)), fixed)
    for width, smoothed in stages:
        inner = given(smoothed, fixed, start)
        target = LogJoint((Likelihood(inner), *prior_terms(inner.prior)))
        mode = climb(target, theta[free], width / 10, 100)
        theta[free] = mode.last.origin
        if not mode.last.decrement < 1e-2:
            raise FitError(
                "The search for the mode did not settle, as when the terms fit the response "
                "exactly. Use the posterior means or medians from method='auto'."
            )
    return theta
