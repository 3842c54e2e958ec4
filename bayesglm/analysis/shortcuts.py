"""For many rows, a quicker stand-in for the posterior, used only as far as it is seen to hold."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from bayesglm.analysis import agreement
from bayesglm.analysis.dispatch import shared_out
from bayesglm.analysis.examples import of_all_sizes
from bayesglm.analysis.means import mean_summary
from bayesglm.analysis.predictive import Predictive
from bayesglm.analysis.predictive_model import MOST_COLUMNS, PredictiveModel
from bayesglm.analysis.quick import Corrected, Quick
from bayesglm.analysis.shapes import learned_sketches
from bayesglm.analysis.skews import Skews
from bayesglm.analysis.softmax import skews_of_odds
from bayesglm.analysis.survey import Survey
from bayesglm.analysis.training import (
    MANY_ROWS,
    rows_per_check,
    too_slow,
    trained,
    warn_of_stand_in,
)
from bayesglm.analysis.wide import WideRows
from bayesglm.analysis.wide_training import wide_rows
from bayesglm.data.design.rows import Block, Rows
from bayesglm.posterior.draws import Draws
from bayesglm.posterior.sketch import OfDraws, sketchers

# About how many rows a sketch is checked on.
_CHECKED_ROWS = 128
# Probabilities are bounded, so more draws than about six long runs' worth tell little more.
_MOST_DRAWS = 65_536
# Past this sd a mean turns sharply from row to row, and its predictor's shape is easier to learn.
_WIDE = 3.0
# Until some row's sd passes this, one correction still serves them all.
_RIDGE = 6.0
# What so many tries leave of the narrow rows is learned with the wide ones.
_TRIES_BESIDE_WIDE = 2
# If learned curves miss this share of the checked rows, those have a shape that no curve has.
_MISSHAPEN = 0.2
# A sketch that leaves no more than this share of the rows to the posterior is good enough.
_FEW = 0.002
# Rows that a sketch turns down have their curves found again, so it must serve this share.
_WORTH_TRYING = 0.5


@np.errstate(all="ignore")
def quickened(
    source: PredictiveModel, rows: Rows, alpha: float | None = None, obs: bool = False
) -> PredictiveModel:
    """The source with whatever makes it quick for these rows, if they are many.

    Without `alpha`, only their means are wanted; with `obs`, new observations too.
    """
    if rows.n_rows < MANY_ROWS or rows.bridges:
        return source
    surveyed = Survey.of(rows, rng := np.random.default_rng(0))
    survey = surveyed.block
    if source.family.has_classes and isinstance(drawn := source.posterior, Draws):
        source = replace(source, posterior=drawn.resampled(_MOST_DRAWS, rng))
    skews = None if source.family.by_class else Skews.of(source.posterior, survey.matrices[0], rng)
    if source.restricted and source.estimand is None:
        return _sketched(source, survey, rows.n_rows, alpha or 0.05, rng, skews=skews)
    # A correction that knows each row's skewness does better alone than beside a sketch.
    # Nor does a sketch help a mean that the other parameters move, if those or its levels are many.
    levels = len(source.read) > MOST_COLUMNS
    alone = skews is not None or bool(source.estimand and (levels or source.other_nodes is None))
    sketched = source
    if obs and skews and source.by_first_predictor and _widest(source, survey) > _WIDE:
        sketched = _sketched(source, survey, rows.n_rows, alpha or 0.05, rng, skews=skews)
    if not source.family.has_classes and (obs or not alone) and sketched.sketch is None:
        finest = obs or survey.matrices[0].shape[1] > MOST_COLUMNS
        sketched = _sketched(source, survey, rows.n_rows, alpha or 0.05, rng, finest)
    found = _correction(source if alone else sketched, skews, rows, surveyed, alpha, rng)
    also = found if alone or source.estimand is not None else None
    if also and not obs:
        return replace(source, correction=found)
    sketch = sketched.sketch and replace(sketched.sketch, correction=also)
    return replace(sketched, correction=found, sketch=sketch)


def _widest(source: PredictiveModel, survey: Block) -> float:
    sketcher = sketchers(source.posterior, source.layout.places[0], survey.matrices[0])[0]
    return float(np.nanmax(sketcher.plainest().curves(survey.matrices[0]).sd))


def _correction(
    source: PredictiveModel,
    skews: Skews | None,
    rows: Rows,
    survey: Survey,
    alpha: float | None,
    rng: np.random.Generator,
) -> Corrected | WideRows | None:
    """One for some rows, if they repay it. Where some lie on a ridge, the wide ones go apart."""
    tails = np.array([alpha / 2, 1 - alpha / 2] if alpha else [])
    if (plainest := Quick.of(source, tails, survey.block)) is None:
        return None
    quick = replace(plainest, skews=skews_of_odds(source, rng)) if source.by_softmax else plainest
    rough = quick.rough(Predictive(quick.source, survey.block))
    logged = (source.bounded or source.family.link.name == "log") and not source.restricted
    if not (source.by_points and logged and (rough.width > _RIDGE).any()):
        outcome = trained(source, quick, skews, survey, rough, alpha, rng)
        if not too_slow(source, outcome.left):
            return outcome.best
        warn_of_stand_in(outcome.worst, outcome.left / rows.n_rows)
        return outcome.last
    some = np.flatnonzero(rough.width <= _WIDE)
    narrow, left, *_ = trained(
        source, quick, skews, survey.take(some), rough.take(some), alpha, rng, _TRIES_BESIDE_WIDE
    )
    least = min(narrow.reach, _WIDE) if narrow else 0.0 if left else _WIDE
    quick = quick.for_wide_rows()
    survey = Survey.where(
        rows, lambda b: quick.rough(Predictive(quick.source, b)).width > least, rng
    )
    wide, worst = wide_rows(source, quick, survey, alpha, rng)
    if worst:
        warn_of_stand_in(worst, survey.n_rows / rows.n_rows)
    return replace(wide, least=least, narrow=narrow) if wide else narrow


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
        count = _CHECKED_ROWS * rows_per_check(plain)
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
            last = replace(source, posterior=sketch), agreement.in_sds(guessed, exact, alpha).max()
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
    if last and limited and too_slow(source, (1 - most) * n_rows):
        warn_of_stand_in(last[1], 1 - most)
        return replace(source, sketch=last[0], reach=np.inf)
    return found
