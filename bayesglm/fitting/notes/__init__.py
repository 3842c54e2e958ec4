"""Plain words on where the prior, not the data, decides a result."""

from __future__ import annotations

from itertools import compress

import numpy as np

from bayesglm.arrays import Array
from bayesglm.families import Ordinal
from bayesglm.fitting.coded import CodedModel
from bayesglm.fitting.notes.conflict import conflicting
from bayesglm.fitting.notes.defaults import overruling
from bayesglm.fitting.notes.findings import (
    Findings,
    examine,
    remarks,
    require_estimate,
    require_finite,
)
from bayesglm.fitting.notes.moments import missing_moments
from bayesglm.fitting.notes.populations import confounded_groups, wide_populations
from bayesglm.fitting.notes.resolution import coarse_curves
from bayesglm.inference.fit import Fit
from bayesglm.phrases import listing
from bayesglm.priors.target import Coefficients

__all__ = ["describe", "missing_moments", "require_estimate", "require_finite"]


def describe(model: CodedModel, fit: Fit) -> tuple[str, ...]:
    """The notes on a fit. Maximum likelihood has none: it refuses what would call for one."""
    if fit.maximum_likelihood:
        return ()
    found = examine(model, [_unpooled(among) for among in model.coefficients])
    notes = [f"{each}, so only the prior identifies {_its(each.names)}." for each in found.aliasing]
    notes += [
        f"{each}. The data give the direction of the effect, and the prior sets its size."
        for each in filter(None, [*found.levels, found.separation])
    ]
    # Separated data pull against every prior, however reasonable.
    unbounded = _unbounded(model, found)
    names = [] if found.separation else conflicting(model, fit.posterior, unbounded)
    if names:
        listed = listing(names, 6)
        subject = f"priors of {listed} are" if len(names) > 1 else f"prior of {listed} is"
        notes.append(
            f"The {subject} in conflict with the data, which point to values that were all but "
            "ruled out. Check the units and scales in prior_summary()."
        )
    confounded = confounded_groups(model)
    if not (found.separation or confounded):
        aliased = (name for each in found.aliasing for name in each.names)
        notes += overruling(model, fit.posterior, {*unbounded, *aliased, *names})
    notes += confounded + _empty_classes(model)
    for find in coarse_curves, wide_populations, remarks:
        notes += find(model, fit.posterior)
    return (*notes, *_peakless(model, fit))


def _empty_classes(model: CodedModel) -> list[str]:
    """Unordered classes need no such note, since an empty one separates the data."""
    if not isinstance(family := model.family, Ordinal):
        return []
    empty = list(compress(family.levels, family.tally(model.rows.observed) == 0))
    note = f"No row counts for class {listing(empty)}, so the prior alone gives it a probability."
    return [f"{note} Leave it out unless it can occur."] if empty else []


def _peakless(model: CodedModel, fit: Fit) -> list[str]:
    at_limit = np.zeros(model.prior.joint.size)
    at_limit[list(fit.peakless)] = 1
    return [
        f"The evidence has no peak in {name}, so its learned value stands for zero or infinity, "
        "and intervals can be far too narrow. Give it a prior in place of 'learn'."
        for group in model.parameters
        if fit.peakless and group.derived is None
        for name in compress(group.names, group.matrix.dot(at_limit[group.place]))
    ]


def _unpooled(among: Coefficients) -> Array:
    """Curves and groups are meant to lean on their priors, so they call for no note."""
    return among.in_every_vector(np.flatnonzero(~among.columns.pooled()))


def _its(names: tuple[str, ...]) -> str:
    return "its coefficient" if len(names) == 1 else "the separate coefficients"


def _unbounded(model: CodedModel, found: Findings) -> set[str]:
    """Coefficients that the data push for ever, and which any prior must therefore resist."""
    among = model.coefficients[0]
    names = {
        name
        for each in found.levels
        if each.term
        for name in among.names[among.columns.terms[each.term]]
    }
    if found.levels and among.columns.intercept is not None:
        names.add(among.names[among.columns.intercept])
    return names
