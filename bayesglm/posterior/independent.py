"""A posterior whose parameters fall into two sets that say nothing of each other."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesglm.arrays import Array
from bayesglm.linalg.columns import some_columns
from bayesglm.linalg.matrix import Matrix
from bayesglm.posterior.base import Marginals
from bayesglm.posterior.draws import DrawnMarginals
from bayesglm.posterior.large import LargePosterior

# For a combination of both sets; a limit is then good to about 0.02 sd.
_DRAWS = 16_384


@dataclass(frozen=True, eq=False)
class Independent(LargePosterior):
    """The product of `parts`, each over the parameters at its own ascending `positions`."""

    schema = "posterior.independent"

    parts: tuple[LargePosterior, ...]
    positions: tuple[Array, ...]

    @cached_property
    def mean(self) -> Array:
        return self.joined([part.mean for part in self.parts])

    @cached_property
    def variances(self) -> Array:
        return self.joined([part.variances for part in self.parts])

    def covariance_of(self, combinations: Array) -> Array:
        pairs = zip(self.parts, self.positions, strict=True)
        return np.sum([part.covariance_of(combinations[:, own]) for part, own in pairs], axis=0)

    def covariance_with(self, combinations: Array) -> Array:
        pairs = zip(self.parts, self.positions, strict=True)
        return self.joined([part.covariance_with(combinations[:, own]) for part, own in pairs])

    def paired(self, left: Matrix, here: slice, right: Matrix, there: slice) -> Array:
        (part, here), (other, there) = self._located(here), self._located(there)
        if part is None or part is not other:
            return np.zeros(left.shape[0])
        return part.paired(left, here, right, there)

    def marginals(self, matrix: Matrix, place: slice) -> Marginals:
        part, within = self._located(place)
        if part is not None:
            return part.marginals(matrix, within)
        every, rng, total = np.r_[place], np.random.default_rng(0), np.zeros((_DRAWS, 1))
        for part, own in zip(self.parts, self.positions, strict=True):
            # Each part's draws are found a few at a time, since they may have thousands of levels.
            columns = some_columns(matrix, np.flatnonzero(np.isin(every, own)))
            step = part.affordable(_DRAWS)
            drawn = (part.sample(step, rng)[:, np.isin(own, every)] for _ in range(_DRAWS // step))
            total = total + np.vstack([columns.dot(each) for each in drawn])
        return DrawnMarginals(total, np.full(_DRAWS, 1 / _DRAWS))

    def sample(self, draws: int, rng: np.random.Generator) -> Array:
        return self.joined([part.sample(draws, rng) for part in self.parts])

    def points(self, count: int) -> tuple[Array, Array]:
        # The parts' points follow one sequence, so they are shuffled to be independent.
        rng, count = np.random.default_rng(0), self.affordable(count)
        theta = self.joined([rng.permutation(part.points(count)[0]) for part in self.parts])
        return theta, np.full(len(theta), 1 / len(theta))

    def joined(self, values: list[Array]) -> Array:
        """Whole vectors from each part's own, on the last axis."""
        whole = np.empty((*values[0].shape[:-1], sum(map(len, self.positions))))
        for own, each in zip(self.positions, values, strict=True):
            whole[..., own] = each
        return whole

    def _located(self, place: slice) -> tuple[LargePosterior | None, slice]:
        """The part that holds all of a stretch, if any does, and where."""
        for part, own in zip(self.parts, self.positions, strict=True):
            first, stop = own.searchsorted([place.start, place.stop]).tolist()
            if stop - first == place.stop - place.start:
                return part, slice(first, stop)
        return None, place
