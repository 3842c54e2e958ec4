"""A hurdle model as two smaller ones: whether a response is zero, and how large it is otherwise.

The likelihood is the product of theirs (Mullahy 1986), and so is the posterior if the prior is.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.predictors import Layout
from bayesglm.data.design.rows import Observations, Rows
from bayesglm.inference.fit import Check, Evidence, Fit
from bayesglm.inference.hyper.conditioning import given, prior_given
from bayesglm.inference.problem import Problem
from bayesglm.posterior.independent import Independent
from bayesglm.priors.joint import JointPrior, PriorPart

# The log odds of a zero at which a positive response has its own part's density, to rounding.
_NEVER_ZERO = -50.0


@dataclass(frozen=True, eq=False)
class Halves:
    """The `problems` of the positive responses and of the zeros, and their parameters' places."""

    problems: tuple[Problem, Problem]
    positions: tuple[Array, Array]

    @classmethod
    def of(cls, problem: Problem) -> Halves | None:
        """None unless it is a hurdle with a formula for its zeros, and has its rows in memory."""
        rows, prior, place = problem.rows, problem.prior, problem.layout.places[-1]
        family, design, y = problem.family.zero_part, problem.layout.designs[-1], rows.observed.y
        if family is None or design is None or y is None:
            return None
        if prior.learned or (tied := _tied_to(prior, np.r_[place])).min() < place.start:
            return None
        rest, theta = np.setdiff1d(np.arange(prior.size), tied), problem.start.copy()
        theta[place.start], frequency = _NEVER_ZERO, rows.observed.frequency
        times = (y > 0) * (1.0 if frequency is None else frequency)
        counted = replace(rows.observed, frequency=times)
        positive = given(replace(problem, rows=replace(rows, observed=counted)), tied, theta)
        observed = Observations(1.0 * (y == 0), frequency=frequency)
        zeros = Problem(
            Rows((rows.designs[design],), (rows.centers[design],), observed),
            Layout((0,), (slice(0, place.stop - place.start),)),
            family,
            replace(prior_given(prior, rest, theta), log_jacobian=0.0),
            problem.start[tied],
        )
        first, second = (
            replace(each, momentless=tuple(np.flatnonzero(np.isin(own, problem.momentless))))
            for each, own in ((positive, rest), (zeros, tied))
        )
        return cls((first, second), (rest, tied))

    def joined(self, first: Fit, second: Fit) -> Fit:
        """The whole model's fit, from theirs by levels."""
        parts: Any = first.posterior, second.posterior
        check, evidence = self._check(first.check, second.check), None
        if (one := first.evidence) and (other := second.evidence):
            se = float(np.hypot(one.se, other.se))
            evidence = Evidence(one.value + other.value, se, one.doubt or other.doubt)
        return Fit(first.method, Independent(parts, self.positions), check, evidence)

    def _check(self, *checks: Check) -> Check:
        """The worse of each figure, and the verdict of a half that failed, if either did."""
        names = [name for each in checks for name in each.figures]
        figures = {name: max(each.figures.get(name, 0) for each in checks) for name in names}
        doubtful: list[int] = []
        for each, own in zip(checks, self.positions, strict=True):
            if not each.passed:
                doubtful += own[list(each.doubtful) or slice(None)].tolist()
        verdict = min(checks, key=lambda each: each.passed).verdict
        return Check(not doubtful, verdict, figures, tuple(sorted(doubtful)))


def _tied_to(prior: JointPrior, positions: Array) -> Array:
    """Some parameters, with all those that the prior links to them."""
    count = 0
    while len(positions) > count:
        count, linked = len(positions), map(_involved, prior.parts)
        touching = [each for each in linked if np.isin(each, positions).any()]
        positions = np.unique(np.concatenate([positions, *touching]))
    return positions


def _involved(part: PriorPart) -> Array:
    single = [at for at in (part.scaled_by, part.shifted_by) if at is not None]
    several = [each.positions for each in (part.scaling, part.correlation) if each is not None]
    return np.concatenate([part.columns, single, *several]).astype(int)
