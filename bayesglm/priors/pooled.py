"""The priors of curves and group terms, whose coefficients share an unknown scale."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesglm.data.design.base import Pool
from bayesglm.errors import PriorError
from bayesglm.priors.assign import Assignment
from bayesglm.priors.independent import Normal
from bayesglm.priors.kernel import Kernel
from bayesglm.priors.positive import Exponential
from bayesglm.priors.target import CoefficientPrior, Coefficients, Target

# A spline's scale is set by its broadest bend, so fine detail needs several times the usual unit.
_SMOOTH_UNITS = 5.0


def with_pools(
    among: Coefficients, chosen: list[Assignment], unit: Callable[[], float]
) -> list[Assignment]:
    """The user's assignments and the pooled terms' defaults; `unit` is the predictor's scale."""
    chosen = list(chosen)
    for term, pool in among.columns.pools.items():
        members = among.in_every_vector(pool.members)
        own = [each for each in chosen if np.isin(each.target.chosen, members).any()]
        if pool.kind == "gp":
            chosen = [each for each in chosen if each not in own]
            chosen.append(_process(term, pool, Target(among, members), own, unit))
            continue
        for each in own:
            if pool.kind == "group" and not (each.prior.elementwise and each.prior.has_evidence):
                raise PriorError(
                    f"{term} needs a proper prior that treats all levels alike, such as "
                    f"Normal(0, HalfNormal(1)), not {each.prior}. For unpooled levels write C(g)."
                )
            members = members[~np.isin(members, each.target.chosen)]
        if len(members):
            chosen.append(Assignment(_default(pool, unit()), Target(among, members), True, term))
    return chosen


def _default(pool: Pool, unit: float) -> CoefficientPrior:
    return Normal(0.0, Exponential(unit / pool.unit * (_SMOOTH_UNITS if pool.kind == "s" else 1)))


def _process(
    term: str, pool: Pool, target: Target, own: list[Assignment], unit: Callable[[], float]
) -> Assignment:
    given = own[0] if own else Assignment(Kernel(), target, True)
    if not isinstance(given.prior, Kernel) or len(own) > 1 or len(given.target) != len(target):
        raise PriorError(
            f"The prior of {term} is its kernel. Write {{{term!r}: Kernel(amplitude=..., "
            "length_scale=...)}, each a number, a prior or 'learn'."
        )
    needed = given.prior.amplitude is None and pool.basis.amplitude is None
    prior = given.prior.completed(pool.basis, pool.inputs, unit() if needed else 1.0)
    return replace(given, prior=prior, target=target, term=term)
