"""For many rows, a quicker stand-in for the posterior, used only as far as it is seen to hold."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from bayesglm.analysis.classes import NORMAL_LOG_ODDS, from_log_odds, log_odds
from bayesglm.analysis.derived import Correction, at_points, by_cumulants, extremes
from bayesglm.analysis.means import far_tailed, mean_summary
from bayesglm.analysis.predictive import Predictive, PredictiveModel
from bayesglm.arrays import Array
from bayesglm.data.design.rows import Block, Rows
from bayesglm.posterior.sketch import sketchers

# Below this many rows, finding a stand-in costs about what it saves.
_MANY_ROWS = 2000
_SURVEYED_ROWS = 16_384
# About how many rows a sketch is checked on; and a correction is fitted to, and then checked on.
_CHECKED_ROWS, _CORRECTED_ROWS = 128, (128, 48)
# Each further try of a correction takes twice as many new rows.
_ATTEMPTS = 4
# By `far_tailed`: a log-normal with an sd of 1.15 on the log scale, whose kurtosis is 270.
_UNSURE_SD = 1.3
# In sds, for the mean, the sd and the limits. Draws have about half of this as noise of their own.
_ALLOWED = np.array([0.03, 0.03, 0.08, 0.08])
# The draws' noise puts a few rows past that, which should not cost all wider rows their sketch.
_STRAYS, _FOR_STRAYS = 0.03, 1.4 * _ALLOWED
# Class probabilities otherwise come from fewer points, whose own errors reach this.
_FOR_CLASSES = np.array([0.03, 0.05, 0.12, 0.12])
# A stand-in that leaves no more than this share of the rows to the posterior is good enough.
_FEW = 0.002


def quickened(source: PredictiveModel, rows: Rows, alpha: float | None = None) -> PredictiveModel:
    """The source with whatever makes it quick for these rows, if they are many.

    Without `alpha`, only their means are wanted.
    """
    if rows.n_rows < _MANY_ROWS or rows.bridges:
        return source
    rng, count = np.random.default_rng(0), min(_SURVEYED_ROWS, rows.n_rows)
    survey = rows.take(np.sort(rng.choice(rows.n_rows, count, replace=False)))
    with np.errstate(all="ignore"):
        if source.family.has_classes:
            return _for_classes(source, survey, alpha, rng)
        alpha = alpha or 0.05
        return _corrected(_sketched(source, survey, rows.n_rows, alpha, rng), survey, alpha, rng)


def _for_classes(
    source: PredictiveModel, survey: Block, alpha: float | None, rng: np.random.Generator
) -> PredictiveModel:
    """With corrected curves for the log odds, used below the least sd at which they missed."""
    tails = np.array([alpha / 2, 1 - alpha / 2] if alpha else [])
    traits, unchecked = (
        log_odds(Predictive(source, survey)),
        NORMAL_LOG_ODDS * (not source.estimand),
    )
    widths = traits[1].max(axis=0)
    if not np.isfinite(traits).all() or widths.max() < unchecked:
        return source
    training, checked = (_of_all_sizes(widths, n, rng) for n in _CORRECTED_ROWS)
    training = np.union1d(training, extremes(traits))

    def exact(rows: Array) -> Array:
        return at_points(Predictive(source, survey.take(rows)), tails)

    tables = from_log_odds(traits[..., training], tails), exact(training), traits[..., training]
    corrections = tuple(map(Correction.between, *(each.swapaxes(0, 1) for each in tables)))
    found = from_log_odds(traits[..., checked], tails, corrections)
    missed = _missed(found if alpha else found[:1], exact(checked), _FOR_CLASSES).any(axis=0)
    reach = _reach(widths[checked], np.asarray(missed))
    return replace(source, reach=reach, correction=corrections) if reach > unchecked else source


def _corrected(
    source: PredictiveModel, survey: Block, alpha: float, rng: np.random.Generator
) -> PredictiveModel:
    """With a correction that was fitted to some rows and holds on others; or else to more rows."""
    quick, tails = source.sketch or source, np.array([alpha / 2, 1 - alpha / 2])
    if quick.other_nodes is None:
        return source
    _, serves, traits = by_cumulants(Predictive(quick, survey), tails)
    usable = np.flatnonzero(np.isfinite(traits).all(axis=0))
    if serves[usable].all():
        return source
    apart = abs(traits[0, usable] - np.median(traits[0, usable]))
    rows, exact = np.empty(0, int), np.empty((4, 0))

    def drawn(count: int, *also: Array) -> tuple[Array, Array]:
        chosen = np.concatenate([_of_all_sizes(apart, count, rng), *also])
        chosen = np.setdiff1d(usable[chosen], rows)
        return chosen, at_points(Predictive(source, survey.take(chosen)), tails)

    def fitted(own: PredictiveModel) -> PredictiveModel:
        found, _, of_rows = by_cumulants(Predictive(own, survey.take(rows)), tails)
        return replace(own, correction=Correction.between(found, exact, of_rows))

    rows, exact = drawn(_CORRECTED_ROWS[0], extremes(traits[:, usable]))
    for attempt in range(_ATTEMPTS):
        # A correction holds only for the posterior that it was fitted to, so each gets its own.
        corrected = replace(fitted(source), sketch=source.sketch and fitted(source.sketch))
        checked, wanted = drawn(_CORRECTED_ROWS[1] << attempt)
        found = corrected.on(survey.take(checked), partial(mean_summary, alpha=alpha))
        if not _missed_by_more_than_chance(found, wanted, alpha).any():
            return corrected
        rows, exact = np.r_[rows, checked], np.c_[exact, wanted]
    return source


def _sketched(
    source: PredictiveModel, survey: Block, n_rows: int, alpha: float, rng: np.random.Generator
) -> PredictiveModel:
    """With the sketch of the posterior that serves most rows.

    A predictor's skew grows with its sd. So a sketch is fitted to rows of all sds, compared with
    the posterior on others, and used only below the least sd at which it missed.
    """
    found, most, place = source, 0.0, source.layout.places[0]
    plain = source if source.family.mean_uses_extras else source.plain
    for sketcher in sketchers(source.posterior, place):
        # Fitting to a row costs about what it does to predict it from the posterior.
        if (1 - most) * n_rows < 2 * sketcher.n_rows:
            break
        sd = sketcher.rough_sd(survey.matrices[0])
        training, checked = (_of_all_sizes(sd, n, rng) for n in (sketcher.n_rows, _CHECKED_ROWS))
        exact = _summary(plain, block := survey.take(checked), alpha)
        for sketch in sketcher.candidates(survey.matrices[0].take(training)):
            quick = _summary(replace(plain, posterior=sketch), block, alpha)
            missed = _missed_by_more_than_chance(quick, exact, alpha)
            own = sketch.marginals(block.matrices[0], place).sd
            reach = _reach(own, missed)
            served = (sd <= sd[checked][own <= reach].max(initial=-1)).mean()
            if served > most + _FEW:
                found = replace(source, sketch=replace(source, posterior=sketch), reach=reach)
                most = served
            if most > 1 - _FEW:
                return found
    return found


def _reach(sds: Array, missed: Array) -> float:
    """The largest sd below every one that missed, or a little past them all if none did."""
    held = sds[sds < sds[missed].min(initial=np.inf)]
    return float(held.max(initial=-1) * (1 if missed.any() else 1.1))


def _missed(found: Array, exact: Array, allowed: Array = _ALLOWED) -> Array:
    allowed, exact = np.multiply.outer(allowed[: len(found)], exact[1]), exact[: len(found)]
    held = abs(found - exact) <= allowed + 1e-12 * abs(exact)
    return np.asarray(~(held | np.isnan(found) & np.isnan(exact)).all(axis=0))


def _missed_by_more_than_chance(found: Array, exact: Array, alpha: float) -> Array:
    # An sd that rests on the far tail is largely the draws' own noise.
    noisy = (far_tailed(exact, alpha) > _UNSURE_SD) & (abs(np.log(found[1] / exact[1])) < 0.5)
    found = np.array([found[0], np.where(noisy, exact[1], found[1]), *found[2:]])
    missed = _missed(found, exact)
    return _missed(found, exact, _FOR_STRAYS) if missed.mean() < _STRAYS else missed


def _of_all_sizes(sizes: Array, count: int, rng: np.random.Generator) -> Array:
    """The largest row, some at random, and others whose ranks from the top are log-uniform."""
    total = len(sizes)
    ranks = np.r_[0, rng.integers(total, size=count // 3), total ** rng.random(count) - 1]
    return np.sort(np.argsort(-sizes)[np.unique(ranks.astype(int))])


def _summary(source: PredictiveModel, block: Block, alpha: float) -> Array:
    return mean_summary(Predictive(source, block), alpha)
