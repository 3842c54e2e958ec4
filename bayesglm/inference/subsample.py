"""Stand in for many rows with a quadratic and the few rows that are far from quadratic.

Each row's log density is its second-order expansion plus a remainder. The expansions add up to
one quadratic. Rows with a large remainder are kept exactly; the others are sampled in proportion
to theirs and weighted up, so the total is unbiased and its error is known. The expansions
are control variates, as in Quiroz and others (2019).
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.rows import Block, Rows, add_up
from bayesglm.inference.log_joint import Likelihood, LogJoint
from bayesglm.inference.newton import Expansion
from bayesglm.inference.terms import TaylorTerm, Term

_FEWEST_ROWS = 600
_MOST_VALUES = 1.2e7
# In nats squared. Each mean is then off by about 0.005 sd, and the worst of a hundred by 0.02.
_VARIANCE_EACH, _MOST_VARIANCE = 2e-5, 0.015
_PROBES = 8
# Remainders lie between 2^-100 and 1.
_OCTAVES = 100
_PROBE_SDS = 3.0
# A cubic's value at three sds is seven times its root mean square under the Gaussian.
_PROBE_TO_RMS = 1 / 7
_MOST_ALONG_AXES, _DRAW_SDS = 3, 2.0


@dataclass(frozen=True, eq=False)
class Subsample:
    """Terms that stand in for a likelihood, and the variance of their error in nats squared."""

    terms: tuple[Term, ...]
    error_variance: float


def subsample(
    likelihood: Likelihood, prior: tuple[Term, ...], about: Expansion, rng: np.random.Generator
) -> Subsample:
    """Fold the rows into `about`, an expansion of the whole log joint at or near its mode."""
    rows, size = likelihood.problem.rows, len(about.origin)
    remainders = _remainders(likelihood, about, rng)
    width = sum(matrix.entries_per_row + 4 for matrix in rows.take(slice(0, 256)).matrices)
    most = max(_MOST_VALUES / width, 20 * size)
    counts, totals = add_up(rows.each_part(lambda *part: _by_octave(remainders(*part))))
    wanted = min(_VARIANCE_EACH * size, _MOST_VARIANCE)
    threshold, variance = _threshold(counts, totals, wanted, most)

    def draw(part: Rows, first: int) -> tuple[Array, Array, float]:
        chances = np.minimum(remainders(part, first) / threshold, 1)
        kept = np.flatnonzero(_ahead(copy.deepcopy(rng), first).random(len(chances)) < chances)
        return first + kept, chances[kept], chances.sum()

    kept, chances, expected = zip(*rows.each_part(draw), strict=True)
    if sum(expected) > rows.n_rows / 2 and rows.n_rows <= 2 * most:
        return Subsample(likelihood.whole(), 0.0)
    _ahead(rng, rows.n_rows)
    exact = likelihood.terms(np.concatenate(kept), 1 / np.concatenate(chances))
    value, gradient, precision = LogJoint(exact + prior).evaluate(about.origin, 2)
    rest = about.log_density - value, about.gradient - gradient, about.precision - precision
    return Subsample((*exact, TaylorTerm(about.origin, *rest)), variance)


def _ahead(rng: np.random.Generator, count: int) -> np.random.Generator:
    """Skip `count` uniform numbers, so that a row's own does not depend on how rows are divided."""
    bits: Any = rng.bit_generator
    bits.advance(count)
    return rng


def _remainders(
    likelihood: Likelihood, about: Expansion, rng: np.random.Generator
) -> Callable[[Rows, int], Array]:
    """How far each of a part's rows strays from its expansion over the posterior."""
    root = about.curvature.root
    if len(root) > _PROBES:
        # A few random directions tell each predictor's sd well enough, at a fraction of the cost.
        root = root @ rng.standard_normal((len(root), _PROBES)) / np.sqrt(_PROBES)
    steps = np.vstack([about.origin, _PROBE_SDS * about.step, _PROBE_SDS * root.T])
    draw = _DRAW_SDS * about.curvature.root @ np.random.default_rng(0).choice([-1, 1], len(root))
    rows, many = likelihood.problem.rows, len(likelihood.problem.layout.places) > _MOST_ALONG_AXES

    def strays(block: Block) -> tuple[Array, Any]:
        term = likelihood.term(block)
        along = term.predictors.along(steps)
        eta = [values[0] for values in along]
        if term.predictors.offset is not None:
            eta[0] = eta[0] + term.predictors.offset
        moves = [np.copysign(np.sqrt(np.einsum("rn,rn->n", v[1:], v[1:])), v[-1]) for v in along]
        jet, sizes = term.jet(eta, 2), None
        if many:
            # Many predictors are correlated, so follow one draw from the posterior instead.
            sizes = sum(np.abs(jet.hessian[a][a] * move**3) for a, move in enumerate(moves))
            moves = term.predictors.along(draw)
        linear = sum(slope * move for slope, move in zip(jet.gradient, moves, strict=True))
        level = jet.value + sum(
            curvature * (move * other / 2)
            for row, move in zip(jet.hessian, moves, strict=True)
            for curvature, other in zip(row, moves, strict=True)
        )
        ahead = term.jet([at + move for at, move in zip(eta, moves, strict=True)], 0).value
        behind = term.jet([at - move for at, move in zip(eta, moves, strict=True)], 0).value
        worst = np.maximum(np.abs(ahead - level - linear), np.abs(behind - level + linear))
        return worst / _DRAW_SDS**3 if many else worst * _PROBE_TO_RMS, sizes

    usual = 0.0
    if many:
        some = np.random.default_rng(0).integers(rows.n_rows, size=rows.block_rows)
        usual = _usual_ratio(*strays(rows.take(np.unique(some))))

    def of_block(block: Block) -> Array:
        found, sizes = strays(block)
        # A remainder that one draw makes small by chance would give its row a huge weight.
        return np.fmin(np.maximum(usual * sizes, found / 3) if many else found, 1.0)

    # A partition is sent a fresh copy of this each time, so only rows in memory are remembered.
    known: dict[int, Array] = {}

    def of_part(part: Rows, first: int) -> Array:
        if first not in known:
            known[first] = part.tabulate(of_block)
        return known[first]

    return of_part


def _usual_ratio(remainders: Array, sizes: Array) -> float:
    ratios = np.nan_to_num(remainders / sizes, posinf=0)
    return float(np.sqrt(np.mean(np.minimum(ratios, np.quantile(ratios, 0.99)) ** 2)))


def _by_octave(remainders: Array) -> tuple[Array, Array]:
    """The count and total of each size, to within a factor of two."""
    octaves = np.frexp(remainders + 2.0**-_OCTAVES)[1] + _OCTAVES
    return np.bincount(octaves, None, _OCTAVES + 2), np.bincount(octaves, remainders, _OCTAVES + 2)


def _threshold(
    counts: Array, totals: Array, wanted_variance: float, most: float
) -> tuple[float, float]:
    """The remainder above which all rows are kept, and the variance of the error that results."""
    sizes = totals / np.maximum(counts, 1)
    thresholds = 2.0 ** np.arange(-40, 20, 0.25)[:, None]
    kept = np.minimum(sizes / thresholds, 1) @ counts
    variances = np.maximum(thresholds - sizes, 0) @ totals
    enough = ((variances <= wanted_variance) & (kept >= _FEWEST_ROWS)).sum() - 1
    chosen = min(max(enough, (kept > most).sum(), 0), len(kept) - 1)
    return float(thresholds[chosen, 0]), float(variances[chosen])
