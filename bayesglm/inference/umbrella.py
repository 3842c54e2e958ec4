"""A target that dwells at some remote Normal scores (Torrie and Valleau 1977).

Its draws are weighted back. No weight exceeds 1, so they cannot be ruled by a few.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from bayesglm.arrays import Array
from bayesglm.inference.task import SamplingTask
from bayesglm.inference.terms import Differentiable
from bayesglm.linalg.quadrature import normal_rule

# A rise this steep gathers draws near its middle, and keeps the step that suits the others.
_SLOPE = 3.0


@dataclass(frozen=True, eq=False)
class Umbrella:
    """`inner` times `1 + expit(theta @ slopes - offsets) @ heights`."""

    inner: Differentiable
    slopes: Array
    offsets: Array
    heights: Array

    @classmethod
    def of(cls, task: SamplingTask, size: int) -> Umbrella | None:
        """With up to half of the draws by a task's `remote` scores, if it has any."""
        if not task.remote:
            return None
        pivots, scores = map(np.array, zip(*task.remote, strict=True))
        slopes = _SLOPE * np.sign(scores) * (np.arange(size)[:, None] == pivots)
        offsets, (nodes, weights) = _SLOPE * abs(scores), normal_rule(40)
        masses = expit(_SLOPE * nodes - offsets[:, None]) @ weights
        return cls(task.target, slopes, offsets, min(len(scores) / 2, 1.0) / len(scores) / masses)

    @property
    def cost(self) -> float:
        return self.inner.cost + len(self.heights)

    def weights(self, theta: Array) -> Array:
        """Those that turn its draws into `inner`'s, up to a factor."""
        return 1 / (1 + expit(theta @ self.slopes - self.offsets) @ self.heights)

    def evaluate(self, theta: Array, order: int) -> tuple[Any, ...]:
        value, *gradient = self.inner.evaluate(theta, order)
        rises = expit(theta @ self.slopes - self.offsets)
        factors = 1 + rises @ self.heights
        if order:
            steep = rises * (1 - rises) * self.heights / factors[:, None]
            gradient = [gradient[0] + steep @ self.slopes.T]
        return np.fmax(value + np.log(factors), -np.inf), *gradient
