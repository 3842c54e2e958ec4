"""For many rows, a quicker stand-in for the posterior, used only as far as it is seen to hold."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from bayesglm.analysis import agreement, classes
from bayesglm.analysis.correction import Correction, extremes
from bayesglm.analysis.derived import at_points, by_cumulants
from bayesglm.analysis.means import mean_summary
from bayesglm.analysis.predictive import Predictive, PredictiveModel
from bayesglm.arrays import Array
from bayesglm.data.design.rows import Block, Rows
from bayesglm.posterior.sketch import sketchers

# Below this many rows, finding a stand-in costs about what it saves.
_MANY_ROWS = 2000
_SURVEYED_ROWS = 16_384
# About how many rows a sketch is checked on; and a correction is fitted to, and then checked on.
_CHECKED_ROWS, _CORRECTED_ROWS = 128, (128, 48)
# With classes it is fitted to many more, each at a share of the points.
_CLASS_ROWS = 2048
# Each further try of a correction takes twice as many new rows.
_ATTEMPTS = 4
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
    """With corrected curves for the log odds, used up to the sd at which they stop holding."""
    tails = np.array([alpha / 2, 1 - alpha / 2] if alpha else [])
    traits = classes.log_odds(Predictive(source, survey))
    widths, unchecked = traits[1].max(axis=0), classes.NORMAL_LOG_ODDS * (not source.estimand)
    if not np.isfinite(traits).all() or widths.max() < unchecked:
        return source
    checked = _of_all_sizes(widths, _CHECKED_ROWS, rng)
    training = np.union1d(_of_all_sizes(widths, _CLASS_ROWS, rng), extremes(traits))
    block, own = survey.take(training), traits[..., training]
    errors = classes.observed_errors(own, tails, agreement.by_shares(source, block, tails, rng))
    corrections = tuple(
        Correction.of(errors[:, at], own[:, at], block.matrices[0]) for at in range(own.shape[1])
    )
    corrected, block = replace(source, correction=corrections), survey.take(checked)
    some, own = Predictive(corrected, block), traits[..., checked]
    found = classes.from_log_odds(own, tails, classes.predicted_errors(some, own))
    exact, noise = at_points(some, tails), agreement.noise(source, block, tails, rng)
    errors = agreement.errors(found if alpha else found[:1], exact, noise)
    reach = agreement.reach(widths[checked], errors)
    return replace(corrected, reach=reach) if reach > unchecked else source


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
        found, _, of_rows = by_cumulants(Predictive(own, block := survey.take(rows)), tails)
        errors = (exact - found) / found[1]
        return replace(own, correction=Correction.of(errors, of_rows, block.matrices[0]))

    rows, exact = drawn(_CORRECTED_ROWS[0], extremes(traits[:, usable]))
    for attempt in range(_ATTEMPTS):
        # A correction holds only for the posterior that it was fitted to, so each gets its own.
        corrected = replace(fitted(source), sketch=source.sketch and fitted(source.sketch))
        checked, wanted = drawn(_CORRECTED_ROWS[1] << attempt)
        found = corrected.on(block := survey.take(checked), partial(mean_summary, alpha=alpha))
        noise = agreement.noise(source, block, tails, rng)
        if agreement.holds(agreement.errors(found, wanted, noise, alpha))[-1:].all():
            return corrected
        rows, exact = np.r_[rows, checked], np.c_[exact, wanted]
    return source


def _sketched(
    source: PredictiveModel, survey: Block, n_rows: int, alpha: float, rng: np.random.Generator
) -> PredictiveModel:
    """With the sketch of the posterior that serves most rows.

    A predictor's skew grows with its sd. So a sketch is fitted to rows of all sds, compared with
    the posterior on others, and used only up to the sd at which it stops holding.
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
        noise = agreement.noise(plain, block, np.array([alpha / 2, 1 - alpha / 2]), rng)
        for sketch in sketcher.candidates(survey.matrices[0].take(training)):
            quick = _summary(replace(plain, posterior=sketch), block, alpha)
            errors = agreement.errors(quick, exact, noise, alpha)
            own = sketch.marginals(block.matrices[0], place).sd
            reach = agreement.reach(own, errors)
            served = (sd <= sd[checked][own <= reach].max(initial=-1)).mean()
            if served > most + _FEW:
                found = replace(source, sketch=replace(source, posterior=sketch), reach=reach)
                most = served
            if most > 1 - _FEW:
                return found
    return found


def _of_all_sizes(sizes: Array, count: int, rng: np.random.Generator) -> Array:
    """The largest row, some at random, and others whose ranks from the top are log-uniform."""
    total = len(sizes)
    ranks = np.r_[0, rng.integers(total, size=count // 3), total ** rng.random(count) - 1]
    return np.sort(np.argsort(-sizes)[np.unique(ranks.astype(int))])


def _summary(source: PredictiveModel, block: Block, alpha: float) -> Array:
    return mean_summary(Predictive(source, block), alpha)
