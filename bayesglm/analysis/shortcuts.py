"""For many rows, a quicker stand-in for the posterior, used only as far as it is seen to hold."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesglm.analysis.derived import Correction
from bayesglm.analysis.means import mean_summary
from bayesglm.analysis.predictive import Predictive, PredictiveModel
from bayesglm.arrays import Array
from bayesglm.data.design.rows import Block, Rows
from bayesglm.posterior.sketch import sketches

# Below this many rows, finding a stand-in costs about what it saves.
_MANY_ROWS = 2000
_SURVEYED_ROWS = 16_384
# About how many rows each is fitted to, and then checked on.
_SKETCHED_ROWS, _CORRECTED_ROWS = (384, 128), (96, 48)
# In sds, for the mean, the sd and the limits. Draws have about half of this as noise of their own.
_ALLOWED = np.array([0.03, 0.03, 0.08, 0.08])[:, None]
# A stand-in that leaves no more than this share of the rows to the posterior is good enough.
_FEW = 0.002


def quickened(source: PredictiveModel, rows: Rows, alpha: float = 0.05) -> PredictiveModel:
    """The source with whatever makes it quick for these rows, if they are many."""
    if rows.n_rows < _MANY_ROWS or source.family.has_classes or rows.bridges:
        return source
    rng, count = np.random.default_rng(0), min(_SURVEYED_ROWS, rows.n_rows)
    survey = rows.take(np.sort(rng.choice(rows.n_rows, count, replace=False)))
    with np.errstate(all="ignore"):
        return _corrected(_sketched(source, survey, alpha, rng), survey, alpha, rng)


def _corrected(
    source: PredictiveModel, survey: Block, alpha: float, rng: np.random.Generator
) -> PredictiveModel:
    """With a correction that was fitted to some rows, if it holds on others."""
    if source.estimand is None or source.other_axes is None:
        return source
    apart = Predictive(source, survey).center[0]
    apart = abs(apart - np.median(apart))
    training, checked = (survey.take(_of_all_sizes(apart, n, rng)) for n in _CORRECTED_ROWS)
    correction = Correction.of(Predictive(source, training), np.array([alpha / 2, 1 - alpha / 2]))
    if correction is None:
        return source
    corrected = replace(source, correction=correction)
    missed = _missed(_summary(corrected, checked, alpha), _summary(source, checked, alpha))
    return source if missed.any() else corrected


def _sketched(
    source: PredictiveModel, survey: Block, alpha: float, rng: np.random.Generator
) -> PredictiveModel:
    """With the sketch of the posterior that serves most rows.

    A predictor's skew grows with its sd. So a sketch is fitted to rows of all sds, compared with
    the posterior on others, and used only below the least sd at which it missed.
    """
    if (sketcher := sketches(source.posterior, source.layout.places[0])) is None:
        return source
    sd = sketcher.rough_sd(survey.matrices[0])
    training, checked = (_of_all_sizes(sd, n, rng) for n in _SKETCHED_ROWS)
    block, found, most = survey.take(checked), source, 0.0
    plain = source if source.family.mean_uses_extras else source.plain
    exact = _summary(plain, block, alpha)
    for sketch in sketcher.candidates(survey.matrices[0].take(training)):
        missed = _missed(_summary(replace(plain, posterior=sketch), block, alpha), exact)
        own = sketch.marginals(block.matrices[0], source.layout.places[0]).sd
        held = own < own[missed].min(initial=np.inf)
        served = (sd <= sd[checked][held].max(initial=-1)).mean()
        if served > most + _FEW:
            reach = own[held].max() * (1 if missed.any() else 1.1)
            found, most = replace(source, sketch=sketch, reach=reach), served
        if most > 1 - _FEW:
            break
    return found


def _missed(found: Array, exact: Array) -> Array:
    held = abs(found - exact) <= _ALLOWED * exact[1] + 1e-12 * abs(exact)
    return np.asarray(~(held | np.isnan(found) & np.isnan(exact)).all(axis=0))


def _of_all_sizes(sizes: Array, count: int, rng: np.random.Generator) -> Array:
    """The largest row, some at random, and others whose ranks from the top are log-uniform."""
    total = len(sizes)
    ranks = np.r_[0, rng.integers(total, size=count // 3), total ** rng.random(count) - 1]
    return np.sort(np.argsort(-sizes)[np.unique(ranks.astype(int))])


def _summary(source: PredictiveModel, block: Block, alpha: float) -> Array:
    return mean_summary(Predictive(source, block), alpha)
