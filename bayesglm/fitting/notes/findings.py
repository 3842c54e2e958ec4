"""Everything that leaves some of a model's coefficients without an estimate from the data alone."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.rows import Block
from bayesglm.errors import FitError
from bayesglm.families.extra import Chance
from bayesglm.fitting.coded import CodedModel
from bayesglm.fitting.notes.aliasing import Aliasing, find_aliasing
from bayesglm.fitting.notes.levels import PureLevels, pure_levels
from bayesglm.fitting.notes.moments import posterior_tails
from bayesglm.fitting.notes.separation import (
    Separation,
    clearly_overlapping,
    find_separation,
)
from bayesglm.phrases import listing
from bayesglm.posterior.base import Posterior
from bayesglm.priors.independent import Flat
from bayesglm.priors.target import Coefficients

# A likelihood that levels off passes for flat at a distant point, where the sd is far above this.
_WIDEST_LOGIT_SD = 1000.0


@dataclass(frozen=True)
class Findings:
    """What was found among some coefficients."""

    aliasing: list[Aliasing]
    levels: list[PureLevels]
    separation: Separation | None


def examine(model: CodedModel, chosen: list[Array] | None = None) -> Findings:
    """Examine the chosen coefficients of each design; by default, all of them."""
    chosen = chosen or [np.arange(len(among.names)) for among in model.coefficients]
    aliasing = [
        found
        for design, among in enumerate(model.coefficients)
        for vector in _distinct_vectors(chosen[design], among.width)
        for found in find_aliasing(model, design, vector)
    ]
    free, mean = chosen[0], model.coefficients[0]
    too_wide = len(free) > model.rows.n_rows * len(model.family.mean_labels)
    if not len(free) or too_wide or not model.family.separable or clearly_overlapping(model, free):
        return Findings(aliasing, [], None)
    unpooled = len(mean.names) - mean.columns.pooled().sum()
    levels = pure_levels(model) if len(free) == unpooled else []
    return Findings(aliasing, levels, find_separation(model, free, levels))


def remarks(model: CodedModel, posterior: Posterior) -> list[str]:
    """What the family has to say about the extra parameters that all rows share."""
    found = []
    for group in model.parameters:
        if group.kind == "extra" and group.transform is not None:
            median = posterior.marginals(group.matrix, group.place).quantile(np.array([0.5]))
            value = group.transform(median).item()
            found.append(model.family.remark(group.label, value, model.rows.observed))
    return [each for each in found if each]


def _distinct_vectors(chosen: Array, width: int) -> list[Array]:
    """The chosen coefficients class by class, without repeating a set of columns."""
    vectors = np.split(chosen, np.flatnonzero(np.diff(chosen // width)) + 1)
    return list({(each % width).tobytes(): each for each in vectors[::-1] if len(each)}.values())


def require_estimate(model: CodedModel, use_prior: bool) -> None:
    """Refuse to fit coefficients that neither the data nor a prior hold to a finite size."""
    chosen = [_flat(model, among) for among in model.coefficients] if use_prior else None
    if chosen and not any(map(len, chosen)):
        return
    if not use_prior:
        model.family.require_estimate(model.rows.observed)
    found = examine(model, chosen)
    missing = (
        "a flat prior gives no estimate" if use_prior else "maximum likelihood has no estimate"
    )
    remedy = "use a proper prior, such as the default"
    if not use_prior:
        remedy = "fit with priors, by method='auto'"
    for aliased in found.aliasing:
        raise FitError(f"{aliased}, so {missing}. Drop what is redundant, or {remedy}.")
    for separated in filter(None, [*found.levels, found.separation]):
        raise FitError(
            f"{separated}. Coefficients can then grow without limit, so {missing}: {remedy}."
        )
    tails = posterior_tails(model) if use_prior else {}
    if names := [name for name, index in tails.items() if index <= 0]:
        raise FitError(
            f"The data are separated, and a flat prior beside a heavy-tailed one leaves "
            f"{listing(names)} without a posterior: {remedy}."
        )


def require_finite(model: CodedModel, estimate: Posterior) -> None:
    """Refuse a maximum-likelihood fit that has run off to certainty in a zero part."""
    extras, design = model.family.free_extras, model.layout.designs[-1]
    if not extras or not isinstance(extras[-1], Chance) or design is None:
        return
    place = model.layout.places[-1]

    def unbounded(block: Block) -> tuple[Array]:
        return ((estimate.marginals(block.matrices[design], place).sd > _WIDEST_LOGIT_SD).sum(),)

    if count := int(model.rows.sum(unbounded)[0]):
        raise FitError(
            f"The probability of {extras[-1].meaning} runs to 0 or 1 in {count:,} "
            f"row{'s' * (count != 1)}, so maximum likelihood has no estimate. Simplify "
            "zero_formula, or fit with priors, by method='auto'."
        )


def _is_improper(prior: object) -> bool:
    return isinstance(prior, Flat) and not prior.has_evidence


def _flat(model: CodedModel, among: Coefficients) -> Array:
    """The coefficients with flat priors.

    A default intercept goes with them: its prior would hold them only at some absurd size.
    """
    own = [each for each in model.prior.assignments if each.target.among is among]
    flat = [each.target.chosen for each in own if _is_improper(each.prior)]
    if not flat:
        return np.array([], int)
    flat += [each.target.chosen[each.target.is_intercept] for each in own if each.default]
    return np.sort(np.concatenate(flat))
