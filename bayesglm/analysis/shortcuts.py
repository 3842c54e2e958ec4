"""For many rows, a quicker stand-in for the posterior, used only as far as it is seen to hold."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import ndtri

from bayesglm.analysis import agreement
from bayesglm.analysis.correction import (
    Regression,
    Rough,
    RowSpace,
    covering,
    of_all_sizes,
)
from bayesglm.analysis.derived import at_points
from bayesglm.analysis.dispatch import shared_out
from bayesglm.analysis.means import mean_summary
from bayesglm.analysis.predictive import Predictive
from bayesglm.analysis.predictive_model import MOST_COLUMNS, PredictiveModel
from bayesglm.analysis.quick import Corrected, Quick
from bayesglm.analysis.shapes import learned_sketches
from bayesglm.analysis.skews import Skews
from bayesglm.analysis.softmax import skews_of_odds
from bayesglm.analysis.tamed import tamed
from bayesglm.arrays import Array
from bayesglm.data.design.rows import Block, Rows
from bayesglm.errors import AccuracyWarning, warn
from bayesglm.posterior.draws import Draws
from bayesglm.posterior.sketch import OfDraws, sketchers

# Below this many rows, finding a stand-in costs about what it saves.
_MANY_ROWS = 2000
_SURVEYED_ROWS = 16_384
# So many of the rows that a sketch leaves are enough to learn from; rarer ones cost little.
_ENOUGH_LEFT, _MOST_SEARCHED = 2048, 16 * _SURVEYED_ROWS
# About how many rows a sketch is checked on.
_CHECKED_ROWS = 128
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
# Probabilities are bounded, so more draws than about six long runs' worth tell little more.
_MOST_DRAWS = 65_536
# Past this sd a mean turns sharply from row to row, and its predictor's shape is easier to learn.
_WIDE = 3.0
# If learned curves miss this share of the checked rows, those have a shape that no curve has.
_MISSHAPEN = 0.2
# A sketch that leaves no more than this share of the rows to the posterior is good enough.
_FEW = 0.002
# Rows that a sketch turns down have their curves found again, so it must serve this share.
_WORTH_TRYING = 0.5
# Rows times draws, about a minute. Past that a rough stand-in is taken, with a warning.
_MOST_WORK = 5e9


@np.errstate(all="ignore")
def quickened(
    source: PredictiveModel, rows: Rows, alpha: float | None = None, obs: bool = False
) -> PredictiveModel:
    """The source with whatever makes it quick for these rows, if they are many.

    Without `alpha`, only their means are wanted; with `obs`, new observations too.
    """
    if rows.n_rows < _MANY_ROWS or rows.bridges:
        return source
    rng, count = np.random.default_rng(0), min(_SURVEYED_ROWS, rows.n_rows)
    survey = rows.take(np.sort(rng.choice(rows.n_rows, count, replace=False)))
    if source.family.has_classes and isinstance(drawn := source.posterior, Draws):
        source = replace(source, posterior=drawn.resampled(_MOST_DRAWS, rng))
    skews = None if source.family.by_class else Skews.of(source.posterior, survey.matrices[0], rng)
    if source.restricted and source.estimand is None:
        return _sketched(source, survey, rows.n_rows, alpha or 0.05, rng, skews=skews)
    if skews and _plain(source) and _widest(source, survey) > _WIDE:
        sketched = _sketched(source, survey, rows.n_rows, alpha or 0.05, rng, skews=skews)
        if sketched.sketch is not None:
            left, count = _left_by(sketched.sketch, sketched.reach, rows, rng)
            if count < 2 * _NEW_ROWS[0]:
                return sketched
            # Under the log link, these rows' means are smoother than a tame Gaussian's errors.
            found = _correction(source, skews, left, count, alpha, rng, taming=source.bounded)
            return replace(sketched, correction=found)
    # Otherwise, a correction that knows each row's skewness does better alone than beside a sketch.
    # Nor does a sketch help a mean that the other parameters move, if those or its levels are many.
    levels = len(source.read) > MOST_COLUMNS
    alone = skews is not None or bool(source.estimand and (levels or source.other_nodes is None))
    sketched = source
    if not source.family.has_classes and (obs or not alone):
        finest = obs or survey.matrices[0].shape[1] > MOST_COLUMNS
        sketched = _sketched(source, survey, rows.n_rows, alpha or 0.05, rng, finest)
    found = _correction(source if alone else sketched, skews, survey, rows.n_rows, alpha, rng)
    also = found if alone or source.estimand is not None else None
    if also and not obs:
        return replace(source, correction=found)
    sketch = sketched.sketch and replace(sketched.sketch, correction=also)
    return replace(sketched, correction=found, sketch=sketch)


def _plain(source: PredictiveModel) -> bool:
    """Whether its mean is a function of the first predictor alone."""
    return source.estimand is None and not source.family.has_classes


def _widest(source: PredictiveModel, survey: Block) -> float:
    sketcher = sketchers(source.posterior, source.layout.places[0], survey.matrices[0])[0]
    return float(np.nanmax(sketcher.plainest().curves(survey.matrices[0]).sd))


def _left_by(
    sketch: PredictiveModel, reach: float, rows: Rows, rng: np.random.Generator
) -> tuple[Block, int]:
    """A survey of the rows that a sketch does not reach, and about how many those are."""
    order, left, seen = rng.permutation(rows.n_rows), np.empty(0, int), 0
    while seen < min(rows.n_rows, _MOST_SEARCHED) and len(left) < _ENOUGH_LEFT:
        some = np.sort(order[seen : seen + _SURVEYED_ROWS])
        seen += len(some)
        left = np.r_[left, some[~(Predictive(sketch, rows.take(some)).width <= reach)]]
        if len(left) * rows.n_rows < _NEW_ROWS[0] * seen:
            break
    return rows.take(np.sort(left)), len(left) * rows.n_rows // seen


def _correction(
    source: PredictiveModel,
    skews: Skews | None,
    survey: Block,
    n_rows: int,
    alpha: float | None,
    rng: np.random.Generator,
    taming: bool = True,
) -> Corrected | None:
    """One for so many rows like those of a survey, if they repay it."""
    tails = np.array([alpha / 2, 1 - alpha / 2] if alpha else [])
    if (quick := Quick.of(source, tails, survey)) is None:
        return None
    rough = quick.rough(surveyed := Predictive(quick.source, survey))
    sizes = rough.width
    if tame := tamed(surveyed, sizes) if taming else None:
        quick, skews = Quick(replace(source, posterior=tame), tails, -1.0), None
        rough = quick.rough(surveyed := Predictive(quick.source, survey))
    serves = quick.needless(surveyed, rough)
    usable = np.isfinite(rough.traits).all(axis=0)
    # In rows learned from, which cost about what it does to predict them from points.
    budget = (usable & ~serves).mean() * n_rows / _rows_per_check(source)
    if budget < 2 * _NEW_ROWS[0]:
        return None
    if source.by_softmax and not tame:
        quick = replace(quick, skews=skews_of_odds(source, rng))
        rough = quick.rough(surveyed)
    # Only the family's own mean is left to the sketch wherever that serves.
    rows = np.flatnonzero(usable & ~(serves & _plain(source)))
    found, most = None, 0.0
    space = RowSpace.of(rough := rough.take(rows), quick.source, skews)
    sizes = np.fmin(sizes[rows], 2 * rough.width)  # rows on a ridge are the hardest to learn
    tries = _corrections(source, quick, space, survey.take(rows), rough, sizes, alpha, rng)
    idle = 0
    for (tried, worst), ahead in zip(tries, (*_NEW_ROWS[1:], 0), strict=False):
        idle += 1
        if (served := (rough.width <= tried.reach).mean()) > most:
            found, most, idle = tried, served, 0
        if (1 - most) * budget < _PER_ROW_LEARNED * ahead:
            break
        hopeful = not source.sampled and (1 - most) * budget > _HIGH_STAKES * ahead
        if not ahead or (idle > _PATIENCE and not hopeful):
            if (1 - most) * budget * _draws_per_row(source) <= _MOST_WORK:
                break
            _warn_of_stand_in(worst, (1 - most) * budget * _rows_per_check(source) / n_rows)
            return replace(tried, reach=rough.width.max())
    return found


def _warn_of_stand_in(worst: float, share: float) -> None:
    warn(
        f"The least certain {max(share, 0.01):.0%} of these rows are predicted by a stand-in for "
        f"the posterior, and it is off by up to {worst:.2g} posterior sds in those that were "
        f"checked. To do without it, predict fewer than {_MANY_ROWS:,} rows at a time.",
        AccuracyWarning,
    )


def _draws_per_row(source: PredictiveModel) -> int:
    return len(source.points_for_means(True).weights) if source.by_points else 0


def _corrections(
    source: PredictiveModel,
    quick: Quick,
    space: RowSpace,
    survey: Block,
    rough: Rough,
    sizes: Array,
    alpha: float | None,
    rng: np.random.Generator,
) -> Iterator[tuple[Corrected, float]]:
    """Ever better corrections, with their worst errors in sds.

    Each learns from some new rows, more often those of large `sizes`. It is checked on how it would
    predict each of them unseen. The hardest rows are all taken early, so those still count too.
    """
    points, work = space.at(rough, survey.matrices[0]), partial(at_points, tails=quick.tails)
    work = work if source.by_points else partial(mean_summary, alpha=alpha or 0.05)
    chosen, errors, learned = np.empty(0, int), rough.figures[..., :0], None
    gaps, noises = np.full(len(points), np.inf), np.empty((len(errors), 0))
    checked, answers = chosen, list[Array]()
    noisy = isinstance(source.whole, Draws) and points.shape[1] <= _FEW_COORDINATES
    # A mean of thin levels varies in ways that only their shapes show.
    thin = source.estimand is not None and len(source.read) > MOST_COLUMNS
    first = _NEW_ROWS[0] if noisy or thin else _NEW_ROWS[0] // 2
    # A `tamed` summary has far larger errors to learn.
    first *= 1 + (source.sampled and not quick.source.sampled)
    for count in first, *_NEW_ROWS[1:]:
        fair = np.setdiff1d(of_all_sizes(sizes, count, rng), chosen)
        remote, gaps = covering(points, gaps, fair, count // 2, sizes)
        if not len(new := np.r_[fair, remote]):
            return
        exact = shared_out(source, survey.take(new), work)
        found = rough.take(new).errors(exact[: len(errors)], quick.source.scale[0])
        if not (finite := np.isfinite(found.reshape(-1, len(new))).all(axis=0)).any():
            return
        chosen = np.r_[chosen, new[finite]]
        errors = np.concatenate([errors, found[..., finite]], axis=-1)
        noises = np.c_[noises, _noises(source, exact, alpha)[: len(errors), finite]]
        learned = Regression.of(points[chosen], errors, noises, gaps.max(), learned)
        if len(fair):
            answers.append(exact[..., : len(fair)])
            checked, known = np.r_[checked, fair], np.concatenate(answers, axis=-1)
            unseen = learned.at(points[checked])
            _, at, among = np.intersect1d(checked, chosen, return_indices=True)
            unseen[..., at] = learned.left_out[..., among]
            guessed = quick.corrected(rough.take(checked), unseen)
            misses = agreement.misses(source, survey.take(checked), guessed, known, alpha, rng)
            widths = rough.width[checked]
            judged = widths > widths[-len(fair) :].max()
            judged[-len(fair) :] = True
            reach = agreement.reach(widths[judged], misses[..., judged])
            reach = min(reach, agreement.short_of_blunders(widths, misses))
            yield Corrected(quick, space, learned, reach), agreement.worst(guessed, known)


def _noises(source: PredictiveModel, exact: Array, alpha: float | None) -> Array:
    """How unsure the draws leave each row's figures: an unbounded mean's sd soon is."""
    found = np.ones((len(exact), exact.shape[-1]))
    if alpha and source.by_points and not source.bounded:
        _, sd, lower, upper = exact
        found[1] = np.nan_to_num(2 * ndtri(1 - alpha / 2) * sd / (upper - lower)).clip(1, 5) ** 4
    return found


def _sketched(
    source: PredictiveModel,
    survey: Block,
    n_rows: int,
    alpha: float,
    rng: np.random.Generator,
    finest: bool = True,
    skews: Skews | None = None,
) -> PredictiveModel:
    """With the sketch of the posterior that saves most time; of the cheap ones unless `finest`.

    A predictor's skew grows with its width. So a sketch is fitted to rows of all widths, compared
    with the posterior on others, and used only up to the width at which it stops holding.
    """
    found, most, place = source, 0.0, source.layout.places[0]
    plain, last = source.plain, None
    if source.family.mean_uses_extras and source.estimand is not None:
        plain = replace(source, estimand=source.estimand.unaveraged)
    every = sketchers(source.posterior, place, survey.matrices[0])
    for sketcher in every[: None if finest and not skews else 1]:
        # Fitting to a row costs about what it does to predict it from the posterior.
        if (1 - most) * n_rows < 2 * sketcher.n_rows:
            break
        width = Predictive(
            replace(plain, posterior=(plainest := sketcher.plainest())), survey
        ).width
        count = _CHECKED_ROWS * _rows_per_check(plain)
        training, checked = (of_all_sizes(width, n, rng) for n in (sketcher.n_rows, count))
        if source.restricted:
            checked = checked[~shared_out(plain, survey.take(checked), agreement.on_the_edge)]
        exact = shared_out(plain, block := survey.take(checked), partial(mean_summary, alpha=alpha))
        noise = agreement.noise(plain, block, np.array([alpha / 2, 1 - alpha / 2]), rng)
        candidates = sketcher.candidates(survey.matrices[0].take(training))
        if skews and isinstance(sketcher, OfDraws):
            candidates = learned_sketches(sketcher, skews, survey.matrices[0], alpha, rng)
        for sketch in candidates:
            if not finest and sketch.cost > plainest.cost:
                break  # a correction of the plainest is cheaper
            quick = Predictive(replace(plain, posterior=sketch), block)
            errors = agreement.errors(
                plain, guessed := mean_summary(quick, alpha), exact, noise, alpha
            )
            if skews and not source.restricted and (errors > 1).mean() > _MISSHAPEN:
                return source
            last = replace(source, posterior=sketch), agreement.worst(guessed, exact)
            own = quick.width
            reach = agreement.reach(own, errors)
            served = (width <= width[checked][own <= reach].max(initial=-1)).mean()
            if (saved := served - sketch.cost) > max(most + _FEW, 0 if finest else _WORTH_TRYING):
                found = replace(source, sketch=replace(source, posterior=sketch), reach=reach)
                most = saved
            if most > 1 - sketch.cost - _FEW:
                return found
    # No correction will follow, to spare the other rows their draws.
    limited = source.restricted and source.estimand is None
    if last and limited and (1 - most) * n_rows * _draws_per_row(source) > _MOST_WORK:
        _warn_of_stand_in(last[1], 1 - most)
        return replace(source, sketch=last[0], reach=np.inf)
    return found


def _rows_per_check(source: PredictiveModel) -> int:
    return 1 if source.by_points else _CURVES_PER_ROW
