"""Whether the data can say anything about a counterfactual (Searle 1971, estimable functions)."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.analysis.effects.counterfactual import Counterfactual
from bayesglm.analysis.effects.scenario import Scenario
from bayesglm.analysis.effects.variables import Variables, shown
from bayesglm.arrays import Array
from bayesglm.data.design.rows import Block
from bayesglm.fitting.spec import ModelSpec
from bayesglm.phrases import listing

# Past this many columns the decomposition would cost more than the effects do.
_WIDEST = 2000
_ROWS = 16_384


def null_direction(model: ModelSpec) -> Array | None:
    """A generic change of the mean's coefficients that moves no fitted row; None if none does.

    Curves and groups are meant to lean on their priors, so they take no part.
    """
    free = np.flatnonzero(~model.reader.columns[0].pooled())
    if not len(free) or model.coefficients[0].width > _WIDEST:
        return None

    def gram(block: Block) -> tuple[Array]:
        counted = block.observed.weights(block.n_rows) > 0
        return (block.matrices[0].gram(counted.astype(float))[np.ix_(free, free)],)

    (total,) = model.rows.sum(gram)
    lengths = np.sqrt(np.diag(total))
    lengths[lengths == 0] = 1
    values, axes = np.linalg.eigh(total / np.outer(lengths, lengths))
    null = axes[:, values < 1e-14 * len(free)]  # what rounding leaves of a zero
    if not null.size:
        return None
    direction = np.zeros(model.coefficients[0].width)
    direction[free] = null @ np.random.default_rng(0).normal(size=null.shape[1]) / lengths
    return direction


def is_estimable(cases: Iterable[Counterfactual], direction: Array | None, counts: Array) -> bool:
    """Whether the `null_direction` leaves the changed rows alone, as it does the fitted ones."""
    if direction is None:
        return True
    used = np.flatnonzero(counts)
    used = used[:: -(-len(used) // _ROWS)]
    return all(abs(each.block(used).matrices[0].dot(direction)).max() < 1e-6 for each in cases)


def unseen_cells(known: Variables, scenario: Scenario, held: Mapping[Any, Any]) -> list[str]:
    """Notes on how much of another population lies in levels and combinations without rows."""
    if scenario.is_fitted:
        return []
    estimand, read = scenario.estimand, scenario.table.complete.variables
    names = [
        name
        for name in known.of_mean
        if name in read and name not in held and (known.is_cut(name) or not known.is_numeric(name))
        if not known.names_groups(name) or estimand.groups.get(name) == "observed"
    ]
    # Bands of a number, as in pd.cut(x, edges), are not cells of x itself.
    names = [name for name in names if known.names_groups(name) or known.levels(name)]
    if not names:
        return []
    ours, theirs = (each.select(names, True) for each in (known.model.table, scenario.table))

    def share(absent: Array) -> str:
        return f"{100 * scenario.counts[absent].sum() / scenario.counts.sum():.3g}% of the weight"

    notes, counted = [], scenario.counts > 0
    for name in filter(known.names_groups, names):
        if (absent := _absent(theirs[[name]], ours[[name]]) & counted).any():
            notes.append(
                f"The fit has not seen {theirs[name][absent].nunique():,} of the levels of {name} "
                f"({share(absent)}). Each is drawn from the population, once for all of its rows."
            )
    if len(names) > 1 and (absent := _absent(theirs, ours) & counted).any():
        notes.append(
            f"{share(absent)} is in combinations of {listing(names)} that no fitted row has. "
            "There the answer comes from the model's form."
        )
    return notes


def one_sided(known: Variables, scenario: Scenario, name: Any, values: list[Any]) -> list[str]:
    """A note on the subgroups in which no fitted row has one of the levels that are compared."""
    subgroups, model = scenario.subgroups, known.model
    if not subgroups.shape[1] or name in subgroups:
        return []
    column = known.column(name)
    if scenario.is_fitted:
        present = [np.isin(subgroups.index, scenario.codes[column == x]) for x in values]
    elif all(each in model.table.complete.variables for each in subgroups):
        ours = model.table.select(subgroups, True)
        present = [~_absent(subgroups, ours[(column == x).to_numpy()]) for x in values]
    else:
        return []
    lacking = subgroups[~np.all(present, axis=0)]
    labels = [", ".join(map(shown, row)) for row in lacking.itertuples(index=False)]
    note = (
        f"In the subgroups {listing(labels, 5)}, no fitted row has one of the values of {name} "
        "that are compared. There the effect comes from the model's form."
    )
    return [note] if labels else []


def _absent(rows: pd.DataFrame, among: pd.DataFrame) -> Array:
    both = pd.concat([among.astype(object), rows.astype(object)])
    codes = both.groupby(list(both), sort=False).ngroup().to_numpy()
    return ~np.isin(codes[len(among) :], codes[: len(among)])
