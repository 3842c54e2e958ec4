"""The rows that a stand-in learns from: some at random, and those farthest from all the rest."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesglm.arrays import Array
from bayesglm.linalg.interpolation import squared_distances


@dataclass(frozen=True, eq=False)
class Examples:
    """Some `rows` among a survey's `points`, and on the last axis the posterior's `answers`.

    Attributes
    ----------
    ask : callable
        Gives the answers for some of the survey's rows.
    gaps : ndarray
        Each point's squared distance to the nearest of the rows.
    rounds : ndarray
        For a row taken at random, the round in which it was, from 1; for any other, 0.
    """

    points: Array
    ask: Callable[[Array], Array]
    gaps: Array
    rows: Array
    rounds: Array
    answers: Array

    @classmethod
    def among(
        cls, points: Array, ask: Callable[[Array], Array], held_out: Array | bool = False
    ) -> Examples:
        """None so far. Points that are `held_out` will not be taken for being remote."""
        gaps, none = np.where(held_out, 0, np.full(len(points), np.inf)), np.empty(0, int)
        return cls(points, ask, gaps, none, none, none)

    @property
    def centres(self) -> Array:
        """The rows' points."""
        return self.points[self.rows]

    def plus(self, fair: Array, n_remote: int, units: Array) -> Examples | None:
        """With some `fair` rows, and the most remote ones in their own `units`; None if no more."""
        fair = np.setdiff1d(fair, self.rows)
        remote, gaps = _covering(self.points, self.gaps, fair, n_remote, units)
        if not len(new := np.r_[fair, remote]):
            return None
        rounds = np.r_[self.rounds, np.full(len(fair), self.rounds.max(initial=0) + 1), 0 * remote]
        answers = self.ask(new)
        answers = np.concatenate([self.answers, answers], axis=-1) if len(self.rows) else answers
        return replace(self, gaps=gaps, rows=np.r_[self.rows, new], rounds=rounds, answers=answers)

    def where(self, kept: Array) -> Examples:
        """Some of them."""
        return replace(
            self, rows=self.rows[kept], rounds=self.rounds[kept], answers=self.answers[..., kept]
        )


def of_all_sizes(sizes: Array, count: int, rng: np.random.Generator) -> Array:
    """The largest row, some at random, and others whose ranks from the top are log-uniform."""
    total = len(sizes)
    ranks = np.r_[0, rng.integers(total, size=count // 3), total ** rng.random(count) - 1]
    return np.sort(np.argsort(-sizes)[np.unique(ranks.astype(int))])


def _covering(
    points: Array, gaps: Array, chosen: Array, count: int, units: Array
) -> tuple[Array, Array]:
    """Up to `count` more points, each the farthest from those chosen (Gonzalez 1985).

    Each point's distance counts in its own `units`.
    `gaps` are the squared distances to any that were chosen earlier, and come back narrowed.
    """
    gaps = np.fmin(gaps, squared_distances(points[chosen], points).min(axis=0, initial=np.inf))
    squares, more = np.vecdot(points, points), list[int]()
    while len(more) < count and gaps.max() > 1e-9:
        more.append(at := int((gaps * units**2).argmax()))
        np.minimum(gaps, squares + squares[at] - 2 * (points @ points[at]), out=gaps)
    return np.array(more, int), gaps
