"""Draws from a posterior whose inclusion probabilities are known exactly."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from bayesglm.arrays import Array
from bayesglm.posterior.draws import Draws


@dataclass(frozen=True, eq=False)
class Selection(Draws):
    """The parameters at `switches` are 1 with the probabilities in `inclusion`, or else 0."""

    schema = "posterior.selection"

    switches: Array
    inclusion: Array

    @cached_property
    def mean(self) -> Array:
        mean = self.weights @ self.values
        mean[self.switches] = self.inclusion
        return mean
