"""Many counterfactuals that move every row's predictor alike, from the averages of a few.

On the link's scale an average is nearly a line in such a shift, so a polynomial through a few
Chebyshev nodes follows it (Trefethen 2013).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from bayesglm.analysis.effects.averaging import Averager, Combination
from bayesglm.analysis.effects.counterfactual import Counterfactual
from bayesglm.analysis.effects.evaluation import Evaluation
from bayesglm.analysis.expectation import Expectation
from bayesglm.arrays import Array, Selection

_NODES = (2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20)
# Below so many rows times counterfactuals, each may as well have an average of its own.
_MANY_ROWS = 2**14
# In sds of the best-known shift. An effect's difference between subgroups is known far better.
_MOST_ERROR, _BETWEEN_SUBGROUPS = 0.003, 0.0003
_TRIED_ROWS, _TRIED_SHIFTS = 64, 23


@dataclass(frozen=True, eq=False)
class Shifts:
    """Each counterfactual's `steps` from the first at each point, and so many nodes among them."""

    expectation: Expectation
    steps: Array
    count: int

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, averager: Averager, cases: Sequence[Counterfactual]) -> Shifts | None:
        """With the fewest nodes that serve some rows; None if that would save little."""
        estimand, used = averager.scenario.estimand, np.flatnonzero(averager.scenario.counts)
        if averager.source.restricted or len(used) * len(cases) < _MANY_ROWS or len(cases) < 4:
            return None
        points, weights = averager.cubature.points, averager.cubature.weights
        eta = np.array([Evaluation(estimand, x.block(used[:1]), points).eta[0] for x in cases])
        steps = (eta - eta[0])[..., 0]
        least = np.sqrt((steps - (steps @ weights)[:, None]) ** 2 @ weights)[1:].min()
        block = cases[0].block(used[:: -(-len(used) // _TRIED_ROWS)])
        rows = Evaluation(estimand, block, averager.cubature.center[None])
        grid = np.linspace(steps.min(), steps.max(), _TRIED_SHIFTS)[:, None]
        link, several = estimand.expectation.scale[0], len(averager.scenario.subgroups) > 1
        allowed = least * (_BETWEEN_SUBGROUPS if several else _MOST_ERROR)
        exact = np.array([rows.moved(0, each).means().mean(axis=-1) for each in grid])
        for count in (each for each in _NODES if each <= len(cases)):
            tried = cls(estimand.expectation, grid, count)
            found = tried.spread(tried.means(rows).mean(axis=-1)[None, :, None], slice(None))
            if abs(link(found[:, :, 0]) - link(exact)).max() < allowed:
                return replace(tried, steps=steps)
        return None

    def means(self, rows: Evaluation) -> Array:
        """Those at each node, as one `RowFunction`."""
        low, high = self.steps.min(), self.steps.max()
        nodes = low + (high - low) * (chebpts1(self.count) + 1) / 2
        return np.concatenate([rows.moved(0, each).means() for each in nodes])

    def spread(self, averages: Array, points: Selection) -> Array:
        """From the averages of `means` at some points, those of each counterfactual."""
        (link, inverse), degree = self.expectation.scale, self.count - 1
        places = 2 * (self.steps[:, points] - self.steps.min()) / np.ptp(self.steps) - 1
        weights = chebvander(places, degree) @ np.linalg.inv(
            chebvander(chebpts1(self.count), degree)
        )
        linked = link(averages.reshape(self.count, -1, *averages.shape[2:]))
        found = inverse(np.einsum("kmj,jcsm->kcsm", weights, linked, optimize=True))
        return found / found.sum(axis=1, keepdims=True) if found.shape[1] > 1 else found


def shifted_averages(averager: Averager, cases: Sequence[Counterfactual]) -> Array | None:
    """The `Averager.averages` of the means, unless each must be found on its own."""
    if (shifts := Shifts.of(averager, cases)) is None:
        return None
    first: Combination = [(cases[0], 1.0)]
    found = replace(averager, reported=shifts.spread).averages([first], shifts.means)
    return found if np.isfinite(found).all() else None
