"""Join what the user said about priors with what the family and the data supply."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.predictors import Layout
from bayesglm.data.design.rows import Block, Observations, Rows
from bayesglm.errors import PriorError
from bayesglm.families import Extra, Family
from bayesglm.priors.assign import (
    Assignment,
    Priors,
    assign_dispersion,
    assign_mean,
    with_defaults,
)
from bayesglm.priors.base import PositivePrior, Prior
from bayesglm.priors.compiled import ExtraPrior, ModelPrior, compile_prior
from bayesglm.priors.defaults import LogOf, dispersion_defaults, mean_defaults
from bayesglm.priors.multivariate import ZellnerG
from bayesglm.priors.pooled import with_pools
from bayesglm.priors.target import Coefficients, ConjugatePrior, Noise


@dataclass(frozen=True, eq=False)
class PriorChoices:
    """The three arguments through which coefficients get their priors."""

    prior: Priors = None
    prior_intercept: Prior | None = None
    prior_dispersion: Priors = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, dict):  # the caller may go on changing theirs
                object.__setattr__(self, name, dict(value))


def given_columns(choices: PriorChoices, among: Coefficients, design: int) -> Array:
    """Whether the user gave each column of a design a prior, in any class."""
    chosen = (
        assign_dispersion(among, choices.prior_dispersion)
        if design
        else assign_mean(among, choices.prior, choices.prior_intercept)
    )
    given = np.zeros(among.width, bool)
    for each in chosen:
        given[each.target.columns] = True
    return given


def build_prior(
    choices: PriorChoices,
    family: Family,
    rows: Rows,
    layout: Layout,
    coefficients: Sequence[Coefficients],
    nobs: float,
) -> ModelPrior:
    """Every parameter's prior."""
    observed, mean = rows.observed, coefficients[0]
    chosen = assign_mean(mean, choices.prior, choices.prior_intercept)
    anchor = cache(partial(family.anchor, observed))
    chosen = with_pools(mean, chosen, lambda: anchor()[1])
    designs = [with_defaults(mean, chosen, mean_defaults(mean, anchor))]
    if len(coefficients) > 1:
        first = family.extras[0]
        designs.append(_dispersion(coefficients[1], choices.prior_dispersion, first, family, rows))
    elif choices.prior_dispersion is not None:
        raise PriorError(
            "prior_dispersion is for the coefficients of a dispersion_formula, and there is none. "
            "An extra parameter's prior goes in the family, as in Gaussian(sigma=HalfNormal(1))."
        )
    classes = len(family.mean_labels)
    if isinstance(choices.prior, ConjugatePrior):
        _require_conjugacy(choices.prior, family, coefficients)
        gram = _gram(rows) if isinstance(choices.prior, ZellnerG) else None
        noise = Noise(layout.places[classes].start, gram, nobs)
        sigma = ExtraPrior(family.extras[0].name, noise.log_sigma, choices.prior.sigma_prior)
        return compile_prior(layout.size, designs, [sigma], noise)
    shared = zip(family.free_extras, layout.designs[classes:], layout.places[classes:], strict=True)
    extras = [
        _extra_prior(extra, place.start, family, observed)
        for extra, design, place in shared
        if design is None
    ]
    return compile_prior(layout.size, designs, extras, None, partial(_typical, family, observed))


def _typical(family: Family, observed: Observations) -> float:
    """A plausible effect on the mean's predictor, where the search for a scale begins."""
    try:
        return family.anchor(observed)[1]
    except PriorError:
        return 1.0


def _extra_prior(extra: Extra, position: int, family: Family, observed: Observations) -> ExtraPrior:
    if extra.value == "learn":
        return ExtraPrior(extra.name, position, None, learned=True)
    return ExtraPrior(extra.name, position, _prior_of(extra, family, observed), extra.value is None)


def _prior_of(extra: Extra, family: Family, observed: Observations) -> PositivePrior:
    prior = family.default_prior(extra.name, observed) if extra.value is None else extra.value
    if not isinstance(prior, PositivePrior):
        raise PriorError(
            f"{extra.name}={prior!r} sets one value for all rows, so it cannot go with a "
            f"dispersion_formula. Leave out {extra.name}=."
        )
    return prior


def _dispersion(
    among: Coefficients, prior: Priors, extra: Extra, family: Family, rows: Rows
) -> list[Assignment]:
    """The dispersion formula's priors; the parameter's own prior falls on its intercept."""
    defaults = dispersion_defaults(partial(_prior_of, extra, family, rows.observed))
    chosen = with_pools(among, assign_dispersion(among, prior), lambda: 1.0)
    assignments = [
        replace(each, term=f"{extra.name}:{each.term}" if each.term else extra.name)
        for each in with_defaults(among, chosen, defaults)
    ]
    if extra.value is None:
        return assignments
    if not any(isinstance(each.prior, LogOf) for each in assignments):
        raise PriorError(
            f"{extra.name}={extra.value} would be the prior of the dispersion formula's intercept, "
            f"which is absent or has one in prior_dispersion. Leave out {extra.name}=."
        )
    return [
        Assignment(each.prior, each.target) if isinstance(each.prior, LogOf) else each
        for each in assignments
    ]


def _require_conjugacy(
    prior: ConjugatePrior, family: Family, coefficients: Sequence[Coefficients]
) -> None:
    name = type(prior).__name__
    if any(pool.kind != "rbf" for pool in coefficients[0].columns.pools.values()):
        raise PriorError(
            f"{name} cannot go with s(), gp() or group terms, which have priors of their own. Use "
            "Normal or MultivariateNormal here."
        )
    if not family.linear_gaussian or len(coefficients) > 1:
        raise PriorError(
            f"{name} is for the gaussian family with the identity link and no dispersion_formula. "
            "Use Normal or MultivariateNormal here."
        )
    if family.extras[0].value is not None:
        raise PriorError(
            f"{name} sets the prior of sigma itself. Leave out sigma=, or use MultivariateNormal."
        )


def _gram(rows: Rows) -> Array:
    def work(block: Block) -> tuple[Array]:
        return (block.matrices[0].gram(block.observed.weights(block.n_rows)),)

    return rows.sum(work)[0]
