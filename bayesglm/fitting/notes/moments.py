"""Posterior moments that do not exist, because heavy-tailed priors alone bound some direction.

Along a cone of dimension d in which the likelihood never falls, independent priors with tail
indices v_j leave the posterior a tail of index sum(v_j + 1) - d. A flat prior has v = -1.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.rows import Block
from bayesglm.fitting.coded import CodedModel
from bayesglm.fitting.notes.separation import (
    WIDEST_DESIGN,
    clearly_overlapping,
    find_separation,
    margins,
)
from bayesglm.fitting.notes.subspace import basis, thinned
from bayesglm.priors.independent import Flat, LocationScale
from bayesglm.priors.sparse import SparsePrior
from bayesglm.priors.tails import heavy_scales

_MOST_PAIRS = 50


def missing_moments(model: CodedModel) -> dict[str, int]:
    """The parameters known to have no mean (1), or a mean but no sd (2)."""
    tails, scales = posterior_tails(model), heavy_scales(model.prior.joint)
    for hyper in model.prior.hypers:
        if hyper.place.start in scales and not hyper.unknown.hidden:
            tails[hyper.names[0]] = scales[hyper.place.start]
    return {name: 1 if index <= 1 else 2 for name, index in tails.items()}


def posterior_tails(model: CodedModel) -> dict[str, float]:
    """The coefficients found to have a tail index of 2 or less; at 0 there is no posterior."""
    among = model.coefficients[0]
    tails = _tail_indices(model)
    if not ((tails > 0) & (tails <= 3)).any() or len(tails) > WIDEST_DESIGN:
        return {}
    least = np.full(len(tails), np.inf)
    groups = model.parameters[: len(model.family.mean_labels)]
    reported = np.concatenate([group.place.start + np.asarray(group.columns) for group in groups])
    for direction, index in _unbounded(model, tails):
        printed = np.concatenate([group.at(direction) for group in groups])
        size = np.abs(printed) * among.unit[reported % among.width]
        moves = reported[size > 1e-9 * size.max()]
        least[moves] = np.minimum(least[moves], index)
    return {among.names[at]: least[at] for at in np.flatnonzero(least <= 2)}


def _tail_indices(model: CodedModel) -> Array:
    among = model.coefficients[0]
    tails = np.full(len(among.names), np.inf)
    for each in model.prior.assignments:
        if each.target.among is among and isinstance(each.prior, LocationScale):
            tails[each.target.chosen] = each.prior.density.tail_index
        elif each.target.among is among and isinstance(each.prior, SparsePrior):
            tails[each.target.chosen] = each.prior.tail_index
        elif (
            each.target.among is among
            and isinstance(each.prior, Flat)
            and not each.prior.has_evidence
        ):
            tails[each.target.chosen] = -1
    return tails


def _unbounded(model: CodedModel, tails: Array) -> Iterator[tuple[Array, float]]:
    """Directions that the likelihood does not bound, each with the posterior's tail index."""
    heavy = np.flatnonzero(tails <= 3)
    if clearly_overlapping(model, heavy) or not model.family.separable:
        # Without separation, only a column that the data say nothing about is left.
        among = model.coefficients[0]
        singles, sets = heavy[among.statistics.spread[heavy % among.width] == 0], []
    else:
        singles, sets = heavy, _small_sets(model, heavy)
    for chosen, direction in _solitary(model, singles):
        yield direction, tails[chosen]
    for members in sets:
        if found := find_separation(model, members):
            dimension = len(members) if found.complete else 1
            yield found.direction, (tails[members] + 1).sum() - dimension


def _small_sets(model: CodedModel, heavy: Array) -> list[Array]:
    """Each coefficient with its intercept, and the fewest that were found to separate."""
    among = model.coefficients[0]
    sets = []
    if among.columns.intercept is not None:
        intercepts = heavy - heavy % among.width + among.columns.intercept
        paired = np.isin(intercepts, heavy) & (intercepts != heavy)
        sets = list(np.c_[intercepts, heavy][paired][:_MOST_PAIRS])
    if found := find_separation(model, heavy):
        sets.append(heavy[found.direction[heavy] != 0])
    return sets


def _solitary(model: CodedModel, candidates: Array) -> Iterator[tuple[int, Array]]:
    """The coefficients that can each go to infinity alone."""

    def harms(directions: Array, block: Block) -> tuple[Array]:
        change, one_sided = margins(model, block, directions)
        up, down = change > 1e-9, change < -1e-9
        either = (up | down) & ~one_sided
        return (np.array([(down | either).sum(axis=(1, 2)), (up | either).sum(axis=(1, 2))]),)

    for first in range(0, len(candidates), 100):
        chosen = candidates[first : first + 100]
        directions = np.vstack([basis(model, np.array([at])) for at in chosen])
        sample = model.rows.take(thinned(model.rows.n_rows, 500))
        free = harms(directions, sample)[0].min(axis=0) == 0
        if free.any():
            free[free] = model.rows.sum(partial(harms, directions[free]))[0].min(axis=0) == 0
        yield from zip(chosen[free], directions[free], strict=True)
