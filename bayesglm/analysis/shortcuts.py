"""For many rows, a quicker stand-in for the posterior, used only as far as it is seen to hold."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesglm.analysis.means import mean_summary
from bayesglm.analysis.predictive import Predictive, PredictiveModel
from bayesglm.arrays import Array
from bayesglm.data.design.rows import Block, Rows
from bayesglm.posterior.sketch import sketches

# Below this many rows, finding a stand-in costs about what it saves.
_MANY_ROWS = 2000
_SURVEYED_ROWS, _TRAINING_ROWS, _CHECKED_ROWS = 16_384, 384, 128
# In sds, for the mean, the sd and the limits. Draws have about half of this as noise of their own.
_ALLOWED = np.array([0.03, 0.03, 0.08, 0.08])[:, None]
# A stand-in that leaves no more than this share of the rows to the posterior is good enough.
_FEW = 0.002


def quickened(source: PredictiveModel, rows: Rows, alpha: float = 0.05) -> PredictiveModel:
    """The source with the stand-in that serves most of these rows, if they are many.

    A predictor's skew grows with its sd. So the stand-in is fitted to rows of all sds, compared
    with the posterior on others, and used only below the least sd at which it missed.
    """
    if rows.n_rows < _MANY_ROWS or source.family.has_classes:
        return source
    if (sketcher := sketches(source.posterior, source.layout.places[0])) is None:
        return source
    rng, plain = np.random.default_rng(0), source.plain
    count = min(_SURVEYED_ROWS, rows.n_rows)
    survey = rows.take(np.sort(rng.choice(rows.n_rows, count, replace=False)))
    with np.errstate(all="ignore"):
        sd = sketcher.rough_sd(survey.matrices[0])
        training, checked = (_of_all_sds(sd, n, rng) for n in (_TRAINING_ROWS, _CHECKED_ROWS))
        block, found, most = survey.take(checked), source, 0.0
        exact = _summary(plain, block, alpha)
        for sketch in sketcher.candidates(survey.matrices[0].take(training)):
            errors = abs(_summary(replace(plain, posterior=sketch), block, alpha) - exact)
            missed = ~(errors <= _ALLOWED * exact[1] + 1e-12 * abs(exact)).all(axis=0)
            own = sketch.marginals(block.matrices[0], source.layout.places[0]).sd
            held = own < own[missed].min(initial=np.inf)
            served = (sd <= sd[checked][held].max(initial=-1)).mean()
            if served > most + _FEW:
                reach = own[held].max() * (1 if missed.any() else 1.1)
                found, most = replace(source, sketch=sketch, reach=reach), served
            if most > 1 - _FEW:
                break
    return found


def _of_all_sds(sd: Array, count: int, rng: np.random.Generator) -> Array:
    """The widest row, some at random, and others whose ranks from the top are log-uniform."""
    ranks = np.r_[0, rng.integers(len(sd), size=count // 3), len(sd) ** rng.random(count) - 1]
    return np.sort(np.argsort(-sd)[np.unique(ranks.astype(int))])


def _summary(source: PredictiveModel, block: Block, alpha: float) -> Array:
    return mean_summary(Predictive(source, block), alpha)
