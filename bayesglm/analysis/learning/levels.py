"""Give a model coefficients for the new levels of its group terms, with its priors as they are."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array
from bayesglm.data.design.base import Columns, ColumnStatistics
from bayesglm.data.formula import Table
from bayesglm.data.formula.expression import Grouping
from bayesglm.data.formula.factors import Learned, learn_factor
from bayesglm.fitting.parameters import lay_out
from bayesglm.fitting.spec import ModelSpec
from bayesglm.priors.compiled import ModelPrior, compile_prior
from bayesglm.priors.target import Coefficients, Target


def with_new_levels(model: ModelSpec, table: Table) -> ModelSpec:
    """The model of a table that its reader read, in which new levels had only the spare columns."""
    before: Any = model.reader
    rows = table.complete
    learned = {
        each.expression: learn_factor(each.expression, rows, known=each.learned)
        if isinstance(each.expression, Grouping)
        else Learned(each, each.read(rows))
        for each in before.predictors
    }
    codings = tuple(coding.with_levels(learned) for coding in before.codings)
    reader = replace(
        before,
        kinds=_with_categories(before, rows.variables),
        predictors=tuple(each.factor for each in learned.values()),
        codings=codings,
    )
    values = {expression: each.values for expression, each in learned.items()}
    designs = tuple(coding.design(values, len(rows.index)) for coding in codings)
    sources = list(map(_sources, before.columns, reader.columns))
    centring = {
        at: {
            "basis": _widened(among.basis, len(sources[at])),
            "statistics": _gathered(among.statistics, sources[at]),
        }
        for at, among in enumerate(model.coefficients)
    }
    places = zip(model.layout.places, lay_out(model.family, reader).places, strict=True)
    starts = {old.start: new.start for old, new in places}
    return type(model).restored(
        reader,
        replace(table, designs=designs),
        tuple(map(_gathered, model.statistics, sources)),
        model.family,
        model.response,
        lambda size, coefficients: _prior(model, size, coefficients, sources, starts),
        centring,
        updated=True,
        _source=model._source.without_rows(),
        _given_family=model._given_family,
        _choices=model._choices,
    )


def _with_categories(reader: Any, variables: Any) -> dict[Any, Any]:
    """The kinds of the columns, with those that name groups seen afresh."""
    groupings = (f.expression for f in reader.predictors if isinstance(f.expression, Grouping))
    names = {name for each in groupings for name in each.columns}
    return {
        name: kind.of(variables[name]) if name in names else kind
        for name, kind in reader.kinds.items()
    }


def _sources(old: Columns, new: Columns) -> Array:
    """The old column that each new one continues; for a new level, that is the spare one."""
    found = np.arange(len(new.names))
    for term, pool in new.pools.items():
        if pool.spare is not None:
            was = old.pools[term]
            place = dict(zip(was.levels, was.shrunk, strict=True))
            continued = [place.get(each, was.spare) for each in pool.levels]
            found[pool.members] = np.r_[continued, was.spare]
    return found


def _gathered(statistics: ColumnStatistics, sources: Array) -> ColumnStatistics:
    return ColumnStatistics(*(values[sources] for values in vars(statistics).values()))


def _widened(basis: sparse.csr_array | None, width: int) -> sparse.csr_array | None:
    """Group terms come last, and are never recombined."""
    if basis is None:
        return None
    return sparse.block_diag([basis, sparse.eye_array(width - basis.shape[0])], format="csr")


def _prior(
    model: ModelSpec,
    size: int,
    coefficients: tuple[Coefficients, ...],
    sources: list[Array],
    starts: dict[int, int],
) -> ModelPrior:
    before, designs = model.prior, []
    for old, new, source in zip(model.coefficients, coefficients, sources, strict=True):
        own = (each for each in before.assignments if each.target.among.start == old.start)
        designs.append([replace(each, target=_moved(each.target, new, source)) for each in own])
    extras = [replace(each, position=starts[each.position]) for each in before.extras]
    if cuts := before.cuts:
        average = np.zeros(size)
        average[: len(sources[0])] = cuts.average[sources[0]]
        cuts = replace(cuts, average=average, start=starts.get(cuts.start, size))
    prior = compile_prior(size, designs, extras, None, cuts=cuts)
    hypers = zip(prior.hypers, before.hypers, strict=True)
    return replace(prior, hypers=tuple(replace(new, unknown=old.unknown) for new, old in hypers))


def _moved(target: Target, among: Coefficients, source: Array) -> Target:
    """The same coefficients and the new levels of their terms, with terms in the same order."""
    rank = np.full(len(target.among.names), -1)
    rank[target.chosen] = np.arange(len(target))
    leader = source.copy()
    for pool in among.columns.pools.values():
        if pool.spare is not None:
            leader[pool.members] = source[pool.spare]
    chosen = np.flatnonzero(rank[target.among.in_every_vector(source)] >= 0)
    order = rank[target.among.in_every_vector(leader)][chosen]
    return Target(among, chosen[np.argsort(order, kind="stable")])
