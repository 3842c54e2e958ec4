"""The figures that describe one quantity's distribution."""

from collections.abc import Callable

import numpy as np

from bayesglm.analysis.arguments import check_choice, check_probability
from bayesglm.arrays import Array

COLUMNS = ("mean", "sd", "median", "lower", "upper", "prob_positive")
_CANDIDATES = 101


def credible_limits(quantile: Callable[[Array], Array], prob: float, kind: str) -> Array:
    """The lower and upper limits that hold `prob`: with equal tails, or the shortest."""
    check_probability("prob", prob, "0.95")
    check_choice("kind", kind, ("eti", "hdi"))
    tail = (1 - prob) / 2
    return quantile(np.array([tail, 1 - tail])) if kind == "eti" else _shortest(quantile, prob)


def _shortest(quantile: Callable[[Array], Array], prob: float) -> Array:
    below = (1 - prob) * np.linspace(0, 1, _CANDIDATES).clip(1e-7, 1 - 1e-7)
    limits = quantile(np.concatenate([below, below + prob])).reshape(2, len(below), -1)
    each = np.arange(limits.shape[-1])
    with np.errstate(invalid="ignore", divide="ignore"):
        best = (limits[1] - limits[0]).argmin(axis=0)
        inner = best.clip(1, len(below) - 2)
        before, at, after = (limits[:, inner + step, each] for step in (-1, 0, 1))
        # Parabolas through the best candidate and its neighbours find the minimum between them.
        slope, bend = (after - before) / 2, after - 2 * at + before
        step = -(slope[1] - slope[0]) / (bend[1] - bend[0])
        refined = at + step * slope + step**2 * bend / 2
    smooth = (best > 1) & (best < len(below) - 2) & np.isfinite(refined).all(axis=0)
    return np.where(smooth, refined, limits[:, best, each])
