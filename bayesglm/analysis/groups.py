"""The group terms of a fit, by grouping variable, and the effects of their levels."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesglm.analysis.parameters import Chosen, tabulated
from bayesglm.arguments import check_alpha
from bayesglm.errors import InputError, UndefinedError
from bayesglm.fitting.fit import FittedModel
from bayesglm.fitting.pooled import PooledTerm, pooled_terms
from bayesglm.fitting.spec import ModelSpec
from bayesglm.linalg.matrix import Sparse
from bayesglm.phrases import listing
from bayesglm.priors.assign import bare_name


class Component(NamedTuple):
    """An sd or a correlation: its short label, its parameter's name, and its terms' positions."""

    label: str
    parameter: str
    terms: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Grouping:
    """The terms of one formula that share their levels. `prefix` is "" for the mean's."""

    name: str
    prefix: str
    terms: tuple[PooledTerm, ...]

    @property
    def is_series(self) -> bool:
        """Whether it is an `ar1()` term, whose levels are times."""
        return self.terms[0].pool.gaps is not None

    @property
    def components(self) -> list[Component]:
        """Each effect's sd, then the correlations."""
        terms, pools = self.terms, [each.pool for each in self.terms]
        if self.is_series:
            names = ("sd", "prior_scale"), ("rho", "rho")
            return [Component(label, f"{kind}[{terms[0].name}]", (0,)) for label, kind in names]
        found = [
            Component(f"sd({each.pool.effect})", f"prior_scale[{each.name}]", (at,))
            for at, each in enumerate(terms)
        ]
        for a, b in combinations(range(len(terms)), 2):
            if pools[a].block is not None and pools[a].block == pools[b].block:
                pair = f"{pools[a].effect}, {pools[b].effect}"
                name = f"corr[{self.prefix}{pair} | {pools[a].grouping}]"
                found.append(Component(f"corr({pair})", name, (a, b)))
        return found


def groupings(model: ModelSpec) -> list[Grouping]:
    """Each grouping variable of each formula, and each `ar1()` term."""
    found: dict[tuple[str, str], list[PooledTerm]] = {}
    for term in (each for each in pooled_terms(model) if each.pool.kind == "group"):
        in_mean = term.name in model.reader.columns[0].pools
        prefix = "" if in_mean else term.name.partition(":")[0] + ":"
        name = prefix + term.pool.grouping if term.pool.gaps is None else term.name
        found.setdefault((name, prefix), []).append(term)
    return [Grouping(*key, tuple(terms)) for key, terms in found.items()]


def require_groupings(model: ModelSpec) -> list[Grouping]:
    """The `groupings`, of which there must be some."""
    if not (found := groupings(model)):
        raise UndefinedError("The model has no group effects. Add a term such as (1 | g).")
    return found


def chosen_terms(model: ModelSpec, term: Any) -> tuple[list[PooledTerm], bool]:
    """The group terms that a name stands for, and whether it is the name of just one."""
    every = require_groupings(model)
    terms = [each for each in pooled_terms(model) if each.pool.kind == "group"]
    if term is None:
        return terms, False
    name = bare_name(str(term))
    if named := [each for each in terms if bare_name(each.name) == name]:
        return named, True
    if named := [each for own in every if bare_name(own.name) == name for each in own.terms]:
        return named, False
    series = (own.terms[0] for own in every if own.is_series and not own.prefix)
    if named := [each for each in series if bare_name(each.pool.grouping) == name]:
        return named, False
    raise InputError(
        f"There is no group term {term!r}. The model has {listing([x.name for x in terms])}, "
        f"for the groups {listing([x.name for x in every])}."
    )


def level_names(term: PooledTerm) -> list[Any]:
    """Its levels, with those of `a:b` joined into text."""
    levels = term.pool.levels
    return [":".join(map(str, x)) for x in levels] if isinstance(levels[0], tuple) else list(levels)


def level_effects(results: FittedModel, term: PooledTerm, total: bool) -> Chosen:
    """The distribution of each level's effect in each class, or of that plus the common one."""
    if not total:
        return Chosen.at_positions(results, term.reported.ravel())
    model, parts = results.model, []
    for positions, reported in zip(term.positions, term.reported, strict=True):
        group = results.estimates.groups[reported[0]]
        assert group.design is not None
        names, printing = (
            model.reader.columns[group.design].names,
            model.coefficients[group.design].printing,
        )
        common = names.index(term.pool.effect) if term.pool.effect in names else -1
        if common not in np.asarray(group.columns):
            raise UndefinedError(
                f"{term.name} has no common coefficient {term.pool.effect!r} to add. Use "
                "total=False or, for a slope, put it outside the bracket as well."
            )
        rows = printing[positions - group.place.start] + printing[[common] * len(positions)]
        parts.append(replace(group, names=("",) * len(positions), matrix=Sparse(rows.tocsr())))
    return Chosen(model, results.fit, tuple(parts))


def group_effects(
    results: FittedModel, term: str | None = None, alpha: float = 0.05, total: bool = False
) -> pd.DataFrame:
    """Each level's departure from the typical group, on the scale of the linear predictor.

    Parameters
    ----------
    term : str, optional
        A grouping variable such as "g", or one group term such as "(1 | g)". By default, all.
    alpha : float
        The probability outside each equal-tailed interval.
    total : bool
        Add the common coefficient, which gives each level's own intercept or slope.

    Returns
    -------
    DataFrame
        The columns of `summary_frame`, indexed by `term` and `level`; for a variable by `effect`
        and `level`; for one term by `level` alone. With several classes, `class` comes before
        `level`.
    """
    check_alpha(alpha)
    terms, alone = chosen_terms(results.model, term)
    keys = [
        (each.name if term is None else each.pool.effect, label, level)
        for each in terms
        for label in results.model.family.mean_labels[: len(each.reported)]
        for level in level_names(each)
    ]
    index = pd.MultiIndex.from_tuples(
        keys, names=["term" if term is None else "effect", "class", "level"]
    )
    index = index.droplevel([0] * alone + [1] * (not results.model.family.by_class))
    frames = (
        tabulated(level_effects(results, each, total), pd.RangeIndex(each.reported.size), alpha)
        for each in terms
    )
    return pd.concat(frames).set_axis(index)
