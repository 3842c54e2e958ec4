"""Corrections that learn from ever more rows, until they are seen to hold."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from bayesglm.analysis import agreement
from bayesglm.analysis.correction import Rough, RowSpace
from bayesglm.analysis.derived import at_points
from bayesglm.analysis.dispatch import shared_out
from bayesglm.analysis.examples import Examples, of_all_sizes
from bayesglm.analysis.means import mean_summary
from bayesglm.analysis.predictive import Predictive
from bayesglm.analysis.predictive_model import MOST_COLUMNS, PredictiveModel
from bayesglm.analysis.quick import Corrected, Quick
from bayesglm.analysis.regression import Regression
from bayesglm.analysis.skews import Skews
from bayesglm.analysis.survey import Survey
from bayesglm.arrays import Array
from bayesglm.data.design.rows import Block
from bayesglm.errors import AccuracyWarning, warn
from bayesglm.posterior.draws import Draws

# Below this many rows, finding a stand-in costs about what it saves.
MANY_ROWS = 2000
# About how many rows a correction takes at each try. Every row then pays for each that it keeps.
_NEW_ROWS = (192, 128, 192, 256, 320, 448, 640)
# The first try takes half as many with more coordinates, which cost more, or with no noisy draws.
_FEW_COORDINATES = 40
# So many rows are predicted from a posterior's curves in the time that it takes to learn from one.
_CURVES_PER_ROW = 20
# A row that is learned from and then kept costs about what so many do that are left.
_PER_ROW_LEARNED = 3
# After more tries than this without serving more rows, further ones seldom do. They are still
# worth making if the rows that are left cost so many times as much, unless on a sampled ridge.
_PATIENCE, _HIGH_STAKES = 2, 50
# Means times draws, about a minute. Past that a rough stand-in is taken, with a warning.
_MOST_WORK = 5e9


class Outcome(NamedTuple):
    """The correction that serves most rows and, if it gave up, how many it leaves.

    The `last` that was tried would serve them all, with its `worst` error in sds.
    """

    best: Corrected | None = None
    left: float = 0.0
    last: Corrected | None = None
    worst: float = 0.0


def trained(
    source: PredictiveModel,
    quick: Quick,
    skews: Skews | None,
    survey: Survey,
    rough: Rough,
    alpha: float | None,
    rng: np.random.Generator,
    most_tries: int | None = None,
) -> Outcome:
    """After as many tries as a survey's rows, which have this summary, repay."""
    if survey.n_rows < 2 * _NEW_ROWS[0]:
        return Outcome()
    serves = quick.needless(Predictive(quick.source, survey.block), rough)
    usable = np.isfinite(rough.traits).all(axis=0)
    count = (usable & ~serves).mean() * survey.n_rows
    # In rows learned from, which cost about what it does to predict them from points.
    if (budget := count / rows_per_check(source)) < 2 * _NEW_ROWS[0]:
        return Outcome()
    # Only the family's own mean is left to the sketch wherever that serves.
    rows = np.flatnonzero(usable & ~(serves & source.by_first_predictor))
    found, most, idle = None, 0.0, 0
    space = RowSpace.of(rough := rough.take(rows), quick.source, skews)
    tries = _corrections(source, quick, space, survey.block.take(rows), rough, alpha, rng)
    for (tried, worst), ahead in zip(tries, (*_NEW_ROWS[1:most_tries], 0), strict=False):
        idle += 1
        if (served := (rough.width <= tried.reach).mean()) > most:
            found, most, idle = tried, served, 0
        if (1 - most) * budget < _PER_ROW_LEARNED * ahead:
            break
        hopeful = not source.sampled and (1 - most) * budget > _HIGH_STAKES * ahead
        if not ahead or (idle > _PATIENCE and not hopeful):
            last = replace(tried, reach=rough.width.max())
            return Outcome(found, (1 - most) * count, last, worst)
    return Outcome(found)


def warn_of_stand_in(worst: float, share: float) -> None:
    """Say that a share of the rows may be so many sds off."""
    warn(
        f"The least certain {max(share, 0.01):.0%} of these rows are predicted by a stand-in for "
        f"the posterior, and it is off by up to {worst:.2g} posterior sds in those that were "
        f"checked. To do without it, predict fewer than {MANY_ROWS:,} rows at a time.",
        AccuracyWarning,
    )


def too_slow(source: PredictiveModel, n_rows: float) -> bool:
    """Whether the posterior itself would keep a user waiting for so many rows."""
    n_rows *= len(source.layout.places) if source.family.has_classes else 1
    return source.by_points and n_rows * len(source.points_for_means(True).weights) > _MOST_WORK


def _corrections(
    source: PredictiveModel,
    quick: Quick,
    space: RowSpace,
    survey: Block,
    rough: Rough,
    alpha: float | None,
    rng: np.random.Generator,
) -> Iterator[tuple[Corrected, float]]:
    """Ever better corrections, with their worst errors in sds.

    Each learns from some new rows, more often the wide ones. It is checked on how it would
    predict each of them unseen. The hardest rows are all taken early, so those still count too.
    """
    points, work = space.at(rough, survey), partial(at_points, tails=quick.tails)
    work = work if source.by_points else partial(mean_summary, alpha=alpha or 0.05)
    taken = Examples.among(points, lambda new: shared_out(source, survey.take(new), work))
    noisy = isinstance(source.whole, Draws) and points.shape[1] <= _FEW_COORDINATES
    # A mean of thin levels varies in ways that only their shapes show.
    thin = source.estimand is not None and len(source.read) > MOST_COLUMNS
    first, learned = _NEW_ROWS[0] if noisy or thin else _NEW_ROWS[0] // 2, None
    for count in first, *_NEW_ROWS[1:]:
        if not (more := taken.plus(of_all_sizes(rough.width, count, rng), count // 2, rough.width)):
            return
        own, taken = rough.take(more.rows), more
        errors = own.errors(taken.answers[: len(own.figures)], quick.source.scale[0])
        if not (finite := np.isfinite(errors.reshape(-1, len(taken.rows))).all(axis=0)).any():
            return
        noises = _noises(source, taken.answers, alpha)[: len(errors), finite]
        centres, gap = taken.centres[finite], taken.gaps.max()
        learned = Regression.of(centres, errors[..., finite], noises, gap, learned)
        unseen = learned.at(taken.centres)
        unseen[..., finite] = learned.left_out
        checked = taken.where(fair := taken.rounds > 0)
        guessed, known = quick.corrected(own, unseen)[..., fair], checked.answers
        misses = agreement.misses(source, survey.take(checked.rows), guessed, known, alpha, rng)
        reach = _reach(own.width[fair], misses, checked.rounds == checked.rounds.max())
        yield Corrected(quick, space, learned, reach), agreement.in_sds(guessed, known, alpha).max()


def _reach(widths: Array, misses: Array, latest: Array) -> float:
    """By the `latest` rows that were checked, any wider ones, and the blunders of all."""
    judged = latest | (widths > widths[latest].max())
    found = agreement.reach(widths[judged], misses[..., judged])
    return min(found, agreement.short_of_blunders(widths, misses))


def _noises(source: PredictiveModel, exact: Array, alpha: float | None) -> Array:
    """How unsure the draws leave each row's figures: an unbounded mean's sd soon is."""
    found = np.ones((len(exact), exact.shape[-1]))
    if alpha and source.by_points and not source.bounded:
        _, sd, lower, upper = exact
        found[1] = np.nan_to_num(2 * ndtri(1 - alpha / 2) * sd / (upper - lower)).clip(1, 5) ** 4
    return found


def rows_per_check(source: PredictiveModel) -> int:
    """How many rows the posterior predicts in the time that it takes to learn from one."""
    return 1 if source.by_points else _CURVES_PER_ROW
