"""Join what the user said about priors with what the family and the data supply."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.predictors import Layout
from bayesglm.data.design.rows import Block, Observations, Rows
from bayesglm.data.formula.sides import DISPERSION, argument_of
from bayesglm.errors import PriorError
from bayesglm.families import Extra, Family, Ordinal
from bayesglm.families.extra import Chance
from bayesglm.fitting.parameters import parameter_of, shared_name
from bayesglm.fitting.source import by_parameter
from bayesglm.priors.assign import (
    Assignment,
    Priors,
    assign_dispersion,
    assign_mean,
    with_defaults,
)
from bayesglm.priors.base import PositivePrior, Prior
from bayesglm.priors.compiled import ExtraPrior, ModelPrior, compile_prior
from bayesglm.priors.cuts import CutPrior
from bayesglm.priors.defaults import WIDTH, LogOf, dispersion_defaults, mean_defaults
from bayesglm.priors.independent import LocationScale, Normal
from bayesglm.priors.multivariate import ZellnerG
from bayesglm.priors.pooled import with_pools
from bayesglm.priors.target import Coefficients, ConjugatePrior, Noise

_ARGUMENTS = "prior_dispersion", "prior_zero", "parameter_priors"


@dataclass(frozen=True, eq=False)
class PriorChoices:
    """The arguments through which coefficients get their priors."""

    prior: Priors = None
    prior_intercept: Prior | None = None
    prior_dispersion: Priors = None
    prior_zero: Priors = None
    parameter_priors: Mapping[str, Priors] | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, dict):  # the caller may go on changing theirs
                object.__setattr__(self, name, dict(value))

    def of_parameters(self, family: Family, layout: Layout) -> dict[str, tuple[Priors, str]]:
        """For the coefficients of the family's parameters, by name: a prior, and its argument."""
        found = {}
        described = {parameter_of(family, layout, at).name for at in filter(None, layout.designs)}
        described |= {extra.name for extra in family.extras if isinstance(extra, Chance)}
        given = by_parameter(_ARGUMENTS, *(getattr(self, name) for name in _ARGUMENTS))
        for key, prior in given.items():
            argument = (
                f"prior_{key}" if key in (DISPERSION, "zero") else f"parameter_priors[{key!r}]"
            )
            name = family.extras[0].name if key == DISPERSION and family.extras else key
            if name not in described or (key == DISPERSION and name == "zero"):
                raise PriorError(
                    f"{argument} is for the coefficients of a {argument_of(key)}, and there is "
                    "none. An extra parameter's prior goes in the family, as in "
                    "Gaussian(sigma=HalfNormal(1))."
                )
            found[name] = prior, argument
        return found


def given_columns(
    choices: PriorChoices, family: Family, layout: Layout, among: Coefficients, design: int
) -> Array:
    """Whether the user gave each column of a design a prior, in any class."""
    given = np.zeros(among.width, bool)
    for each in _chosen(choices, family, layout, among, design):
        given[each.target.columns] = True
    return given


def _chosen(
    choices: PriorChoices, family: Family, layout: Layout, among: Coefficients, design: int
) -> list[Assignment]:
    if design:
        given = choices.of_parameters(family, layout).get(parameter_of(family, layout, design).name)
        return assign_dispersion(among, *given) if given else []
    chosen = assign_mean(among, choices.prior, choices.prior_intercept)
    if family.cut_names and any(each.target.is_intercept.any() for each in chosen):
        raise PriorError(
            "The cuts take the place of the intercept, so it has no prior. Give theirs as in "
            "family=Ordinal(cuts=Normal(0, 5))."
        )
    return chosen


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
    given = choices.of_parameters(family, layout)
    anchor = cache(partial(family.anchor, observed))
    chosen = with_pools(mean, _chosen(choices, family, layout, mean, 0), lambda: anchor()[1])
    designs = [with_defaults(mean, chosen, mean_defaults(mean, anchor))]
    for at, among in enumerate(coefficients[1:], 1):
        chosen = _chosen(choices, family, layout, among, at)
        designs.append(_side(among, chosen, parameter_of(family, layout, at), family, rows))
    classes = len(family.mean_labels)
    if isinstance(choices.prior, ConjugatePrior):
        _require_conjugacy(choices.prior, family, coefficients)
        gram = _gram(rows) if isinstance(choices.prior, ZellnerG) else None
        noise = Noise(layout.places[classes].start, gram, nobs)
        sigma = ExtraPrior(family.extras[0].name, noise.log_sigma, choices.prior.sigma_prior)
        return compile_prior(layout.size, designs, [sigma], noise)
    shared = zip(family.free_extras, layout.designs[classes:], layout.places[classes:], strict=True)
    typical = partial(_typical, family, observed)
    if isinstance(family, Ordinal):
        slopes = [each for each in designs[0] if not each.target.is_intercept.any()]
        cuts = _cut_prior(family, mean, mean_defaults(mean, anchor).intercept)
        return compile_prior(layout.size, [slopes], [], None, typical, cuts)
    extras = [
        _chance_prior(extra, place.start, *given.get(extra.name, (None, "")))
        if isinstance(extra, Chance)
        else _extra_prior(extra, place.start, family, observed)
        for extra, design, place in shared
        if design is None
    ]
    return compile_prior(layout.size, designs, extras, None, typical)


def _cut_prior(family: Ordinal, mean: Coefficients, default: Callable[[], Any]) -> CutPrior:
    prior, count = family.cuts or default(), len(family.cut_names)
    logged = np.isin(np.arange(count - 1), family.thin)
    # The average cut, with every column at its mean.
    if family.anchored:
        average = np.r_[-mean.intercept_row(centered=True), np.zeros(count - 1)]
    else:
        average = np.r_[-mean.statistics.mean, np.zeros(count - 1), 1.0]
    return CutPrior(
        family.cut_names, prior.loc, prior.scale, family.cuts is None, average, mean.width, logged
    )


def _chance_prior(extra: Extra, position: int, prior: Any, argument: str) -> ExtraPrior:
    """The prior of a probability that all rows share, as that of an intercept."""
    name = shared_name(extra)
    if isinstance(prior, Mapping) and len(prior) == 1:
        prior = prior.get(name, prior.get("Intercept", prior))
    if prior is None:
        return ExtraPrior(name, position, Normal(0.0, WIDTH), default=True)
    if not isinstance(prior, LocationScale) or {type(prior.loc), type(prior.scale)} != {float}:
        raise PriorError(
            f"Without {argument_of(extra.name)}, {argument} is for {name} alone, and must be a "
            f"prior of two numbers, such as Normal(0, 1). Or pass {argument_of(extra.name)}='~ 1'."
        )
    return ExtraPrior(name, position, prior)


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
            f"dispersion_formula or another formula for it. Leave out {extra.name}=."
        )
    return prior


def _side(
    among: Coefficients, chosen: list[Assignment], extra: Extra, family: Family, rows: Rows
) -> list[Assignment]:
    """The priors of a parameter's formula; the parameter's own prior falls on its intercept."""
    defaults = dispersion_defaults(partial(_prior_of, extra, family, rows.observed))
    if isinstance(extra, Chance):
        defaults = mean_defaults(among, lambda: (0.0, 1.0))
    chosen = with_pools(among, chosen, lambda: 1.0)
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
