"""Random effects of their own for levels that a fit has not seen."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesglm.analysis.forecast import bridge_of, joint_changes
from bayesglm.analysis.population import populations
from bayesglm.arrays import Array
from bayesglm.data.design.products import Product
from bayesglm.data.design.rows import Rows
from bayesglm.data.formula.series import NewTimes
from bayesglm.fitting.spec import ModelSpec


@dataclass(frozen=True, eq=False)
class NewLevels:
    """What sets the new levels of one term apart, since its one spare column serves them all.

    Attributes
    ----------
    predictor : int
    spare : Product
        The spare column.
    changes : ndarray
        For each draw and new level, its effect less the spare coefficient.
    level_of_row : ndarray of int
    """

    predictor: int
    spare: Product
    changes: Array
    level_of_row: Array


def draw_new_levels(
    model: ModelSpec, rows: Rows, theta: Array, rng: np.random.Generator, shared: Any = ()
) -> list[NewLevels]:
    """Draw each new level from the population, once for each row of `theta`.

    The spare coefficients at the positions `shared` are left to serve all rows.
    """
    spares, series = {}, {}
    for predictor, (at, place) in enumerate(
        zip(model.layout.designs, model.layout.places, strict=True)
    ):
        design: Any = None if at is None or at >= len(rows.designs) else rows.designs[at]
        # An updated model holds its own rows in other designs, and they have no new level.
        for pool in design.columns.pools.values() if hasattr(design, "products") else ():
            if pool.kind == "group" and place.start + pool.spare not in shared:
                spare = design.products[pool.spare - len(design.columns.names)]
                level_of_row = spare.parts[0].codes - len(pool.levels)
                if level_of_row.max(initial=0) > 0:
                    spares[place.start + pool.spare] = predictor, spare, level_of_row.clip(min=0)
                    if isinstance(times := spare.parts[0], NewTimes):
                        series[place.start + pool.spare] = (
                            bridge_of(model, at or 0, pool, times),
                            times.new,
                        )
    found = []
    for population in populations(model.prior.joint, np.array(list(spares), int), theta):
        count = max(spares[position][2].max() for position in population.positions) + 1
        drawn = population.sample(count, rng)
        for at, position in enumerate(population.positions):
            predictor, spare, level_of_row = spares[position]
            changes = drawn[:, at] - theta[:, [position]]
            if position in series:
                own = level_of_row.max() + 1
                changes = joint_changes(
                    *series[position], theta, drawn[:, at, :own], theta[:, [position]]
                )
            found.append(NewLevels(predictor, spare, changes, level_of_row))
    return found


def redrawn(
    model: ModelSpec, terms: Iterable[str], theta: Array, rng: np.random.Generator
) -> Array:
    """Parameter vectors in which some of the mean's group terms have another new level."""
    places, pools = (
        model.layout.places[: len(model.family.mean_labels)],
        model.reader.columns[0].pools,
    )
    spares = np.array([place.start + pools[term].spare for term in terms for place in places], int)
    for population in populations(model.prior.joint, spares, theta):
        theta = theta.copy()
        theta[:, population.positions] = population.sample(1, rng)[..., 0]
    return theta


def set_apart(eta: list[Array], levels: list[NewLevels], rows: slice) -> list[Array]:
    """The draws x rows predictors of some rows, with each new level's own effect."""
    eta = list(eta)
    for each in levels:
        change = each.changes[:, each.level_of_row[rows]] * each.spare.block(rows)
        eta[each.predictor] = eta[each.predictor] + change
    return eta
