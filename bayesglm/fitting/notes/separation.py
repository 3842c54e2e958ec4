"""Find directions in which the likelihood rises for ever."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.rows import Block, Rows
from bayesglm.data.formula import Table
from bayesglm.fitting.coded import CodedModel
from bayesglm.fitting.notes import cone
from bayesglm.fitting.notes.levels import PureLevels, explained
from bayesglm.fitting.notes.subspace import basis, informative, term_numbers, thinned
from bayesglm.phrases import listing

# The search covers this many coefficients, those of the narrowest terms first.
MOST_SEARCHED = 200
WIDEST_DESIGN = 5000
_MOST_ROUNDS = 40
_ROWS_PER_ROUND = 200
_ZERO = 1e-5
_ROUGH_ROUNDS, _ROUGH_HARM = 6, 0.3


@dataclass(frozen=True, eq=False)
class Separation:
    """Some terms predict some rows perfectly.

    Attributes
    ----------
    terms : tuple of str
    direction : ndarray
        The way that the mean's coefficients would go.
    rows : int
        How many rows are predicted perfectly; for several classes, have a class ruled out.
    complete : bool
        Whether the outcome of every row that was searched is predicted perfectly.
    classes : bool
        Whether the response has more than two classes.
    """

    terms: tuple[str, ...]
    direction: Array
    rows: int
    complete: bool
    classes: bool = False

    def __str__(self) -> str:
        kind = "Complete" if self.complete else "Quasi-complete"
        subject = f"{listing(self.terms, 6)} together predict"
        if len(self.terms) < 2:
            subject = f"{listing(self.terms) if self.terms else 'the intercept'} predicts"
        rows = f"{self.rows:,} row{'s' * (self.rows != 1)}"
        if self.classes and not self.complete:
            return (
                f"{kind} separation: {subject} perfectly, for {rows}, a class that each is not in"
            )
        return f"{kind} separation: {subject} the outcome of {rows} perfectly"


def margins(model: CodedModel, block: Block, directions: Array) -> tuple[Array, Array]:
    """How each direction changes each comparison that a row's likelihood depends on.

    Returns
    -------
    change : ndarray
        Directions x comparisons x rows. A row makes one comparison, or one with each class.
    one_sided : ndarray of bool
        Comparisons x rows: whether any rise helps. Otherwise a large change either way hurts.
    """
    y, matrix = block.observed.y, block.matrices[0]
    assert y is not None
    places = model.layout.places[: len(model.family.mean_labels)]
    eta = np.stack([matrix.dot(directions[:, place]) for place in places], axis=1)
    counts = informative(block.observed, block.n_rows)
    if not model.family.by_class:
        side = model.family.boundary(y, block.observed.size)
        return eta * (np.where(side == 0, 1.0, side) * counts), ((side != 0) & counts)[None]
    classes = len(model.response.levels or ())
    eta = np.pad(eta, [(0, 0), (classes - len(places), 0), (0, 0)])  # the reference class
    own = np.take_along_axis(eta, y.astype(int)[None, None], axis=1)
    return (own - eta) * counts, (np.arange(classes)[:, None] != y) & counts


def clearly_overlapping(model: CodedModel, chosen: Array) -> bool:
    """A proof, from a sample of the rows, that the chosen coefficients cannot separate."""
    if len(chosen) > MOST_SEARCHED or len(model.coefficients[0].names) > WIDEST_DESIGN:
        return False
    sample = _first_rows(model, chosen)
    signed, tied = _constraints(model, sample, basis(model, chosen))
    if len(sample) < model.rows.n_rows and cone.unconstrained(np.r_[signed, tied]).size:
        return False
    return cone.escape(signed, tied) is None


def find_separation(
    model: CodedModel, chosen: Array, ignored: Sequence[PureLevels] = ()
) -> Separation | None:
    """Separation by the chosen coefficients, among the rows outside the `ignored` levels.

    A direction is sought on a few rows and tried on all; rows that refute it join the few.
    """
    among = model.coefficients[0]
    if len(among.names) > WIDEST_DESIGN:
        return None
    numbers = term_numbers(among)[chosen % among.width]
    narrow = np.bincount(numbers + 1)[numbers + 1] <= MOST_SEARCHED
    if model.reader.formula is not None and narrow.any():
        # A part of a wide factor would add little to the check of its levels, at great cost.
        chosen, numbers = chosen[narrow], numbers[narrow]
    if len(chosen) > MOST_SEARCHED:
        narrowest = np.argsort(np.bincount(numbers + 1)[numbers + 1], kind="stable")[:MOST_SEARCHED]
        chosen, numbers = chosen[narrowest], numbers[narrowest]
    directions = basis(model, chosen)
    few, n_searched = _outside(model, _first_rows(model, chosen), ignored)
    for count in range(_MOST_ROUNDS):
        signed, tied = _constraints(model, few, directions)
        if (found := cone.escape(signed, tied)) is not None:
            # Other rows often refute the rough direction, which spares a linear programme.
            if len(few) < n_searched and count < _ROUGH_ROUNDS:
                rough = np.array([found * (_ZERO / _ROUGH_HARM), 0 * found]) @ directions
                if len(refuting := _try_on_all_rows(model, rough, few, ignored)[0]):
                    few = np.union1d(few, refuting)
                    continue
            found = cone.separating_direction(signed, tied, numbers)
        unseen = cone.unconstrained(np.r_[signed, tied])
        if found is None and (len(few) == n_searched or not unseen.size):
            return None
        probe = unseen @ np.random.default_rng(0).standard_normal(unseen.shape[1])
        trial = np.array([0 * probe if found is None else found, probe]) @ directions
        refuting, helped, settled = _try_on_all_rows(model, trial, few, ignored)
        if not len(refuting):
            if found is None:
                return None
            names = list(among.columns.terms)
            used = np.unique(numbers[(np.abs(found) > 1e-9 * np.abs(found).max()) & (numbers >= 0)])
            terms, classes = tuple(names[at] for at in used), len(model.response.levels or ()) > 2
            return Separation(terms, trial[0], helped, settled, classes)
        few = np.union1d(few, refuting)
    return None


def _first_rows(model: CodedModel, chosen: Array) -> Array:
    return thinned(model.rows.n_rows, max(500, 10 * len(chosen)))


def _outside(
    model: CodedModel, positions: Array, ignored: Sequence[PureLevels]
) -> tuple[Array, int]:
    """Which of some positions lie outside the ignored levels, and how many of all rows do."""
    if not ignored:
        return positions, model.rows.n_rows

    def of_part(table: Table, rows: Rows, first: int) -> tuple[Array, int]:
        searched = ~explained(ignored, table, rows)
        own = positions[(first <= positions) & (positions < first + rows.n_rows)]
        return own[searched[own - first]], searched.sum()

    kept, counts = zip(*model.each_part(of_part), strict=True)
    return np.concatenate(kept), sum(counts)


def _constraints(model: CodedModel, rows: Array, directions: Array) -> tuple[Array, Array]:
    """The rows of A, on which a direction must not be negative, and of E, where it must vanish."""
    if not len(rows):
        return np.empty((0, len(directions))), np.empty((0, len(directions)))
    change, one_sided = margins(model, model.rows.take(rows), directions)
    return change[:, one_sided].T, change[:, ~one_sided].T


def _try_on_all_rows(
    model: CodedModel, trial: Array, few: Array, ignored: Sequence[PureLevels]
) -> tuple[Array, int, bool]:
    """Some further rows that refute a direction, how many gain, and whether all are settled.

    `trial` holds that direction, then one that the few rows say nothing about.
    """

    def work(block: Block) -> Array:
        (change, probed), one_sided = margins(model, block, trial)
        harm = np.where(one_sided, -change, np.abs(change)).max(axis=0)
        refutes = np.where(harm > _ZERO, harm, 0) + (np.abs(probed).max(axis=0) > 10 * _ZERO)
        gains = (change > _ZERO) & one_sided
        settled = (gains == one_sided).all(axis=0) & one_sided.any(axis=0)
        idle = ~informative(block.observed, block.n_rows)
        return np.array([refutes, gains.any(axis=0), settled | idle])

    def of_part(table: Table, rows: Rows, first: int) -> tuple[Any, ...]:
        refutes, helped, settled = np.hstack(rows.map(work)) * ~explained(ignored, table, rows)
        candidates = np.setdiff1d(np.flatnonzero(refutes), few - first, assume_unique=True)
        worst = candidates[np.argsort(-refutes[candidates])[:_ROWS_PER_ROUND]]
        spread = candidates[thinned(len(candidates), _ROWS_PER_ROUND // 2)]
        return first + worst, refutes[worst], first + spread, helped.sum(), settled.all()

    *chosen, helped, settled = zip(*model.each_part(of_part), strict=True)
    worst, refutes, spread = map(np.concatenate, chosen)
    worst = worst[np.argsort(-refutes)[:_ROWS_PER_ROUND]]
    spread = spread[thinned(len(spread), _ROWS_PER_ROUND // 2)]
    return np.r_[worst, spread], int(sum(helped)), all(settled)
