"""A parameter vector at which every row has positive likelihood."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.predictors import Layout
from bayesglm.data.design.rows import Block, Rows
from bayesglm.errors import DataError
from bayesglm.families import Family
from bayesglm.priors.target import Coefficients

_SAMPLE_ROWS = 2000
_WIDEST_LEAST_SQUARES = 1000
_MOST_ROUNDS = 50


def feasible_start(
    family: Family, rows: Rows, layout: Layout, coefficients: Sequence[Coefficients]
) -> Array:
    """Coefficients that give each predictor about the constant that the family suggests."""
    theta = np.zeros(layout.size)
    constants = family.start(rows.observed)
    for design, place, constant in zip(layout.designs, layout.places, constants, strict=True):
        if design is None:
            theta[place] = constant
        elif (intercept := coefficients[design].columns.intercept) is not None:
            theta[place.start + intercept] = constant
        elif constant != 0:
            theta[place] = constant * _closest_to_one(rows, design, coefficients[design])
    low, high = family.predictor_domain
    if family.has_edge:
        mean = layout.places[0]
        room = min(constants[0] - low, high - constants[0])
        room = room if room > 0 else 1.0
        inside = _within(theta[mean], (low, high), room, rows, coefficients[0].unit)
        if inside is None:
            raise DataError(
                f"No coefficients keep every row's mean inside the {family.name} family's range "
                f"under the {family.link.name} link. Add an intercept, or use another link."
            )
        theta[mean] = inside
    return theta


def _sample(rows: Rows) -> Array:
    return np.arange(0, rows.n_rows, -(-rows.n_rows // _SAMPLE_ROWS))


def _closest_to_one(rows: Rows, design: int, among: Coefficients) -> Array:
    """The least-squares coefficients of a column of ones, on a sample of the rows."""
    if among.width > _WIDEST_LEAST_SQUARES:
        return np.zeros(among.width)
    matrix = rows.take(_sample(rows)).matrices[design]
    ones, unit = np.ones(matrix.shape[0]), among.unit
    gram = matrix.gram(ones) / np.outer(unit, unit)
    return np.linalg.lstsq(gram, matrix.pullback(ones) / unit, rcond=1e-12)[0] / unit


def _within(
    guess: Array, domain: tuple[float, float], room: float, rows: Rows, unit: Array
) -> Array | None:
    """`guess`, or coefficients from a linear programme on the rows that it leaves outside."""
    low, high = domain

    def clearance(block: Block) -> Array:
        offset = block.observed.offset
        eta = block.matrices[0].dot(guess) + (0.0 if offset is None else offset)
        return np.minimum(eta - low, high - eta)

    def farthest_out(part: Rows, first: int) -> tuple[Array, Array]:
        clear = part.tabulate(clearance)
        fresh = np.setdiff1d(np.flatnonzero(clear <= 0), chosen - first)
        worst = fresh[np.argsort(clear[fresh], kind="stable")[:_SAMPLE_ROWS]]
        return first + worst, clear[worst]

    chosen = np.array([], int)
    for _ in range(_MOST_ROUNDS):
        fresh, clear = map(np.concatenate, zip(*rows.each_part(farthest_out), strict=True))
        if not len(fresh):
            break
        worst = fresh[np.argsort(clear, kind="stable")[:_SAMPLE_ROWS]]
        chosen = np.union1d(chosen if len(chosen) else _sample(rows), worst)
        guess, depth = _deepest(rows.take(chosen), domain, room, unit)
        if depth <= 1e-9:
            return None
    return guess


def _deepest(
    block: Block, domain: tuple[float, float], room: float, unit: Array
) -> tuple[Array, float]:
    """Coefficients that keep eta up to `room` inside the domain, and the share that they reach."""
    from scipy.optimize import linprog

    x, offset = block.matrices[0].to_array() / unit, block.observed.offset
    movable = x.any(axis=1)
    x, offset = x[movable], np.zeros(movable.sum()) if offset is None else offset[movable]
    sides = [(sign, end) for sign, end in zip((-1, 1), domain, strict=True) if np.isfinite(end)]
    left = np.vstack([np.c_[sign * x, np.ones(len(x))] for sign, _ in sides])
    right = np.concatenate([sign * (end - offset) / room for sign, end in sides])
    bounds = [(None, None)] * len(unit) + [(None, 1.0)]
    found = linprog(np.r_[np.zeros(len(unit)), -1.0], left, right, bounds=bounds).x
    return found[:-1] * room / unit, found[-1]
