"""Random effects of their own for levels that a fit has not seen."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.products import Product
from bayesglm.data.design.rows import Rows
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
    model: ModelSpec, rows: Rows, theta: Array, rng: np.random.Generator
) -> list[NewLevels]:
    """Draw each new level from the population, once for each row of `theta`."""
    found = []
    for predictor, (at, place) in enumerate(
        zip(model.layout.designs, model.layout.places, strict=True)
    ):
        design: Any = None if at is None else rows.designs[at]
        for pool in design.columns.pools.values() if design else ():
            # An updated model holds its own rows in other designs, and they have no new level.
            if pool.spare is None or not hasattr(design, "products"):
                continue
            spare = design.products[pool.spare - len(design.columns.names)]
            level_of_row = spare.parts[0].codes - len(pool.levels)
            if (count := level_of_row.max(initial=0) + 1) > 1:
                position = place.start + pool.spare
                drawn = _from_population(model, position, theta, count, rng)
                changes = drawn - theta[:, [position]]
                found.append(NewLevels(predictor, spare, changes, level_of_row.clip(min=0)))
    return found


def redrawn(
    model: ModelSpec, terms: Iterable[str], theta: Array, rng: np.random.Generator
) -> Array:
    """Parameter vectors in which some of the mean's group terms have another new level."""
    for term in sorted(terms):
        theta = theta.copy()
        for place in model.layout.places[: len(model.family.mean_labels)]:
            position = place.start + model.reader.columns[0].pools[term].spare
            theta[:, position] = _from_population(model, position, theta, 1, rng)[:, 0]
    return theta


def set_apart(eta: list[Array], levels: list[NewLevels], rows: slice) -> list[Array]:
    """The draws x rows predictors of some rows, with each new level's own effect."""
    eta = list(eta)
    for each in levels:
        change = each.changes[:, each.level_of_row[rows]] * each.spare.block(rows)
        eta[each.predictor] = eta[each.predictor] + change
    return eta


def _from_population(
    model: ModelSpec, position: int, theta: Array, count: int, rng: np.random.Generator
) -> Array:
    parts = model.prior.joint.parts
    part = next(each for each in parts if each.mixing is None and position in each.columns)
    own = part.columns == position
    loc, log_scale = (each[..., own] for each in part.at(theta))
    return loc + np.exp(log_scale) * part.density.sample((len(theta), count), rng)
