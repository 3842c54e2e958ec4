"""Learning the means of very uncertain rows, most closely where they are most in doubt."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from bayesglm.analysis import agreement
from bayesglm.analysis.correction import Rough, RowSpace
from bayesglm.analysis.derived import over_points, summary
from bayesglm.analysis.dispatch import shared_out
from bayesglm.analysis.examples import Examples
from bayesglm.analysis.predictive import Predictive
from bayesglm.analysis.predictive_model import PredictiveModel
from bayesglm.analysis.quick import Quick
from bayesglm.analysis.regression import Regression
from bayesglm.analysis.skews import Skews
from bayesglm.analysis.survey import Survey
from bayesglm.analysis.training import too_slow
from bayesglm.analysis.wide import Quantiles, WideRows
from bayesglm.arrays import Array
from bayesglm.data.design.rows import Block
from bayesglm.linalg.quadrature import systematic_picks

# At each try, so many rows are taken at random, and so many for being most in doubt.
_NEW_ROWS = ((128, 96), (32, 160), (32, 192))
# With fewer rows than these, the draws take less time than a first try, or than another.
_FEWEST_ROWS, _FEW_LEFT = 900, 450
# One row in so many is never learned from, and shows how many of the table's are in doubt.
_HELD_OUT = 4
# Draws of equal weight sort in a third of the time, and so many add little to their error.
_EVEN_DRAWS = 65_536
# Means times draws for the rows in doubt: some seconds if that settles all, or else under one.
_TO_SETTLE, _FOR_THE_WORST = 2.5e8, 6e7
# If more than this share of the checked rows are off, the posterior is worth a longer wait.
_UNLEARNED = 0.25


def wide_rows(
    source: PredictiveModel,
    quick: Quick,
    survey: Survey,
    alpha: float | None,
    rng: np.random.Generator,
) -> tuple[WideRows | None, float]:
    """A stand-in for a survey's rows if they repay it, and its worst error if it falls short."""
    if survey.n_rows < _FEWEST_ROWS:
        return None, 0.0
    rough = quick.rough(Predictive(quick.source, survey.block))
    usable = np.flatnonzero(np.isfinite(rough.traits).all(axis=0))
    survey, rough, last = survey.take(usable), rough.take(usable), None
    for last in (
        _tries(source, quick, survey.block, rough, alpha, rng) if len(usable) > _HELD_OUT else ()
    ):
        if last.share_left * survey.n_rows < _FEW_LEFT:
            break
    if last is None:
        return None, 0.0
    work = survey.n_rows * rough.spread[..., 0].size * len(source.points_for_means(True).weights)
    unlearned = (last.errors > 0).mean() > _UNLEARNED
    if last.share_left * work <= _TO_SETTLE or (
        unlearned and not too_slow(source, last.share_left * survey.n_rows)
    ):
        return last.found, 0.0
    reach = np.nanquantile(last.held_out, 1 - _FOR_THE_WORST / work)
    # Left out, a row is in more doubt than those near it, so few checked ones may be within reach.
    judged = last.checked <= np.fmax(reach, np.median(last.checked))
    return replace(last.found, reach=reach), last.errors[judged].max(initial=0.0)


class _Try(NamedTuple):
    """The doubts of some rows `held_out` and of those `checked`, and the latter's `errors`.

    Those are in sds, and zero where the row agrees with the posterior.
    """

    found: WideRows
    held_out: Array
    checked: Array
    errors: Array

    @property
    def share_left(self) -> float:
        return 1 - float(np.mean(self.held_out <= self.found.reach))


def _tries(
    source: PredictiveModel,
    quick: Quick,
    survey: Block,
    rough: Rough,
    alpha: float | None,
    rng: np.random.Generator,
) -> Iterator[_Try]:
    """Ever better stand-ins, each checked on how it would predict its own rows unseen."""
    # Columns that are rare in the table are common in these rows, so they get skews of their own.
    skews = None if source.family.by_class else Skews.of(source.posterior, survey.matrices[0], rng)
    quantiles, space = Quantiles(quick), RowSpace.of(rough, quick.source, skews).with_others(source)
    points, draws = space.at(rough, survey), source.points_for_means(True)
    if source.sampled and np.ptp(draws.weights):
        draws = draws.take(systematic_picks(draws.weights, _EVEN_DRAWS, rng))
    work = partial(over_points, points=draws, describe=summary(source, ndtr(quantiles.scores)))
    held = np.arange(len(points)) % _HELD_OUT == _HELD_OUT - 1
    taken = Examples.among(points, lambda new: shared_out(source, survey.take(new), work), held)
    units = np.sqrt(rough.width)
    for n_fair, n_remote in _NEW_ROWS:
        if not (more := taken.plus(rng.choice(np.flatnonzero(~held), n_fair), n_remote, units)):
            return
        taken = more.where(~np.isnan(more.answers[2:].reshape(-1, len(more.rows)).max(axis=0)))
        if not len(chosen := taken.rows):
            return
        values = quantiles.of(own := rough.take(chosen), taken.answers[2:])
        even, exact = np.ones((len(values), len(chosen))), taken.answers[[0, 1, -2, -1]]
        stakes = quantiles.sensitivities(own, quantiles.linked(own, values))
        learned = Regression.of(taken.centres, values, even, np.inf, None, stakes)
        unseen = quantiles.guess(own, learned.left_out, learned.spacing)
        misses = agreement.misses(source, survey.take(chosen), unseen.figures, exact, alpha, rng)
        found = WideRows(quantiles, space, learned, agreement.reach(unseen.doubt, misses))
        units = np.nan_to_num((guess := found.guess(rough, points)).sensitivity)
        errors = np.atleast_2d((misses > 1) * agreement.in_sds(unseen.figures, exact, alpha))
        yield _Try(found, guess.doubt[held], unseen.doubt, errors.max(axis=0))
