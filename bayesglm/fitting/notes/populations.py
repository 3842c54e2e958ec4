"""Group terms that the data cannot tell apart, or that leave a new level without a usable mean."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesglm.data.formula.coding import Coding
from bayesglm.data.formula.series import Series
from bayesglm.fitting.coded import CodedModel
from bayesglm.fitting.pooled import pooled_terms
from bayesglm.posterior.base import Posterior

# Past this sd, the last 0.1% of the posterior adds a twentieth to the average of exp(sd^2 / 2).
_TAIL, _WIDEST = 0.999, 2.8


def wide_populations(model: CodedModel, posterior: Posterior) -> list[str]:
    """A note for each term whose sd may be so large that its tail rules a log link's mean."""
    if model.family.link.name != "log" or not model.reader.columns[0].pools:
        return []
    scales = {group.names[0]: group for group in model.parameters if group.kind == "hyper"}
    notes = []
    for term in pooled_terms(model):
        scale = scales.get(f"prior_scale[{term.name}]")
        if scale and term.pool.kind == "group" and term.name in model.reader.columns[0].pools:
            high = posterior.marginals(scale.matrix, scale.place).quantile(np.array([_TAIL]))
            if np.exp(high.item()) * term.pool.unit > _WIDEST:
                notes.append(
                    f"The sd of {term.name} may be large. Under the log link, the predicted mean "
                    "of a new level, and its sd, are then unstable: use the intervals, or give "
                    "the term a tighter prior."
                )
    return notes


class _Grouping(NamedTuple):
    """A term with an effect, or a slope, for each of `n_levels` levels."""

    name: str
    variables: tuple[Any, ...]
    slope: frozenset[tuple[str, str]]
    n_levels: int


def confounded_groups(model: CodedModel) -> list[str]:
    """A note for each group term that the data cannot tell from the noise or from another term."""
    family, notes = model.family, []
    # Counts have a variance of their own, so an effect per row is their overdispersion.
    binary = family.has_classes or (family.counts_successes and model.response.size is None)
    noisy = binary or (bool(family.free_extras) and family.known_noise is None)
    for design, coding in enumerate(getattr(model.reader, "codings", ())):
        groups = [
            _grouping(each.name, each.by, each.slope, len(each.levels), each.picks)
            for each in coding.groups
            if not isinstance(each, Series)  # its correlation tells it from the noise
        ]
        factors = list(_factors(coding)) if groups else []
        for at, own in enumerate(groups):
            if noisy and not design and not own.slope and own.n_levels == model.nobs:
                notes.append(
                    f"{own.name} has one row per level, so only the priors tell it from the noise. "
                    "Remove it or, if each row's noise is known, fix that in the family."
                )
            rivals = [each for each in groups[:at] if each.n_levels == own.n_levels]
            rivals += [each for each in factors if each.n_levels >= own.n_levels]
            notes += [
                f"{other.name} already tells apart all the groups of {own.name}, so only the "
                "priors divide the differences between the two terms. Keep one of them."
                for other in rivals
                if other.slope == own.slope and _determines(model, other, own)
            ]
    return notes


def _grouping(name: str, by: Any, slope: Any, count: int, picks: Any = ()) -> _Grouping:
    variables = tuple(dict.fromkeys(column for each in by for column in each.columns))
    columns = zip_longest((each.code for each in slope), map(str, picks), fillvalue="0")
    return _Grouping(name, variables, frozenset(columns), count)


def _factors(coding: Coding) -> Iterator[_Grouping]:
    """The plain terms of one factor, alone or times some numbers."""
    for product in coding.products:
        coded = [piece for piece in product if piece.contrast is not None]
        if len(coded) == 1 and (contrast := coded[0].contrast) is not None:
            name = ":".join(piece.expression.name for piece in product)
            slope = [piece.expression for piece in product if piece.contrast is None]
            yield _grouping(repr(name), [coded[0].expression], slope, len(contrast))


def _determines(model: CodedModel, finer: _Grouping, coarser: _Grouping) -> bool:
    """Whether each level of one term lies within a single level of another."""
    names = list(dict.fromkeys(finer.variables + coarser.variables))
    cells = model.each_part(lambda table, *_: table.select(names).drop_duplicates())
    return len(pd.concat(cells).drop_duplicates()) <= finer.n_levels
