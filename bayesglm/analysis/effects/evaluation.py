"""The predictors and means of some rows at some points of the posterior."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesglm.analysis.estimand import Estimand
from bayesglm.arrays import Array
from bayesglm.data.design.rows import Block


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Some rows at some points of the posterior, with a `shift` added to each predictor."""

    estimand: Estimand
    block: Block
    theta: Array
    shift: list[Any] | None = None

    @cached_property
    def eta(self) -> list[Array]:
        """The predictors, each of shape points x rows; points x 1 for one that all rows share."""
        eta = self.estimand.predictors(self.block).at(self.theta)
        eta = eta if self.shift is None else list(map(np.add, eta, self.shift))
        return [np.broadcast_to(eta[0], (len(self.theta), self.block.n_rows)), *eta[1:]]

    def means(self) -> Array:
        """The mean of each class, or the only mean, as a `RowFunction`."""
        if self.estimand.plain:
            found = self.estimand.expectation.given(self.eta, self.block.observed.size)
        else:
            found = self.estimand.means(self.block, self.theta, self.shift)
        return found if found.ndim == 3 else found[None]

    def moved(self, k: int, step: Array) -> Evaluation:
        """The same with a step added to predictor k."""
        shift, eta = list(self.shift or [0.0] * len(self.eta)), list(self.eta)
        shift[k], eta[k] = shift[k] + step, eta[k] + step
        found = replace(self, shift=shift)
        vars(found)["eta"] = eta
        return found


# Gives some outputs for each point and row, stacked on a first axis.
RowFunction = Callable[[Evaluation], Array]
