"""Stand in for many rows with a quadratic and the few rows that are far from quadratic.

Each row's log density is its second-order expansion plus a remainder. The expansions add up to
one quadratic. Rows with a large remainder are kept exactly; the others are sampled in proportion
to theirs and weighted up, so the total is unbiased and its error is known.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesglm.arrays import Array
from bayesglm.design.rows import Block
from bayesglm.inference.log_joint import Likelihood, LogJoint
from bayesglm.inference.newton import Expansion
from bayesglm.inference.terms import TaylorTerm, Term

_FEWEST_ROWS = 600
_MOST_VALUES = 1.2e7
_PROBES = 8
_PROBE_SDS = 3.0
# A cubic's value at three sds is seven times its root mean square under the Gaussian.
_PROBE_TO_RMS = 1 / 7
_MOST_ALONG_AXES, _DRAW_SDS = 3, 2.0


@dataclass(frozen=True, eq=False)
class Fold:
    """Terms that stand in for a likelihood, and the variance of their error in nats squared."""

    terms: tuple[Term, ...]
    error_variance: float


def fold(
    likelihood: Likelihood, prior: tuple[Term, ...], about: Expansion, rng: np.random.Generator
) -> Fold:
    """Fold the rows into `about`, an expansion of the whole log joint at or near its mode."""
    rows, size = likelihood.problem.rows, len(about.origin)
    remainders = _remainders(likelihood, about, rng)
    width = sum(matrix.entries_per_row + 4 for matrix in rows.take(slice(0, 256)).matrices)
    most = max(_MOST_VALUES / width, 20 * size)
    chances, variance = _chances(remainders, min(4e-4 * np.sqrt(size), 0.01), most)
    if chances.sum() > rows.n_rows / 2 and rows.n_rows <= 2 * most:
        return Fold(likelihood.whole(), 0.0)
    kept = np.flatnonzero(rng.random(len(chances)) < chances)
    exact = likelihood.terms(kept, 1 / chances[kept])
    value, gradient, precision = LogJoint(exact + prior).evaluate(about.origin, 2)
    rest = about.height - value, about.gradient - gradient, about.precision - precision
    return Fold((*exact, TaylorTerm(about.origin, *rest)), variance)


def _remainders(likelihood: Likelihood, about: Expansion, rng: np.random.Generator) -> Array:
    """How far each row's log density strays from its expansion over the posterior."""
    root = about.curvature.root
    if len(root) > _PROBES:
        # A few random directions tell each predictor's sd well enough, at a fraction of the cost.
        root = root @ rng.standard_normal((len(root), _PROBES)) / np.sqrt(_PROBES)
    steps = np.vstack([about.origin, about.step, _PROBE_SDS * root.T])
    draw = _DRAW_SDS * about.curvature.root @ np.random.default_rng(0).choice([-1, 1], len(root))

    def of_block(block: Block) -> Array:
        term = likelihood.term(block)
        along = term.predictors.along(steps)
        eta = [values[0] for values in along]
        if term.predictors.offset is not None:
            eta[0] = eta[0] + term.predictors.offset
        moves = [np.copysign(np.sqrt(np.einsum("rn,rn->n", v[1:], v[1:])), v[-1]) for v in along]
        jet = term.jet(eta, 2)
        if many := len(eta) > _MOST_ALONG_AXES:
            # Many predictors are correlated, so follow one draw from the posterior instead.
            sizes = np.abs([jet.hessian[a][a] * move**3 for a, move in enumerate(moves)]).sum(
                axis=0
            )
            moves = term.predictors.along(draw)
        linear = sum(slope * move for slope, move in zip(jet.gradient, moves, strict=True))
        level = jet.value + sum(
            bend * (move * other / 2)
            for row, move in zip(jet.hessian, moves, strict=True)
            for bend, other in zip(row, moves, strict=True)
        )
        ahead = term.jet([at + move for at, move in zip(eta, moves, strict=True)], 0).value
        behind = term.jet([at - move for at, move in zip(eta, moves, strict=True)], 0).value
        worst = np.maximum(np.abs(ahead - level - linear), np.abs(behind - level + linear))
        return np.fmin(_evened(worst / _DRAW_SDS**3, sizes) if many else worst * _PROBE_TO_RMS, 1.0)

    return np.concatenate(likelihood.problem.rows.map(of_block))


def _evened(remainders: Array, sizes: Array) -> Array:
    """Remainders from one draw, raised to what is usual for each row's size.

    One that is small by chance would otherwise give its row a huge weight.
    """
    ratios = np.nan_to_num(remainders / sizes, posinf=0)
    usual = np.sqrt(np.mean(np.minimum(ratios, np.quantile(ratios, 0.99)) ** 2))
    return np.maximum(usual * sizes, remainders / 3)


def _chances(remainders: Array, wanted_variance: float, most: float) -> tuple[Array, float]:
    """Each row's chance of being kept, and the variance of the error that results."""
    # Sizes to within a factor of two are enough to choose the threshold above which all are kept.
    octaves = np.frexp(remainders + 1e-30)[1]
    octaves -= octaves.min()
    counts, totals = np.bincount(octaves), np.bincount(octaves, remainders)
    sizes = totals / np.maximum(counts, 1)
    thresholds = 2.0 ** np.arange(-40, 20, 0.25)[:, None]
    kept = np.minimum(sizes / thresholds, 1) @ counts
    variances = np.maximum(thresholds - sizes, 0) @ totals
    enough = ((variances <= wanted_variance) & (kept >= _FEWEST_ROWS)).sum() - 1
    chosen = min(max(enough, (kept > most).sum(), 0), len(kept) - 1)
    return np.minimum(remainders / thresholds[chosen], 1), float(variances[chosen])
