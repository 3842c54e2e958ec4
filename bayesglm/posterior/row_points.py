"""Points of a mixture that hold for one row at a time, and so take no room for its levels."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from bayesglm.arrays import Array
from bayesglm.linalg.matrix import Matrix
from bayesglm.posterior.hermite import series_of, terms_at, whole_series
from bayesglm.posterior.mixture import Mixture
from bayesglm.posterior.normals import NormalMixtures

_GOLDEN = (np.sqrt(5) - 1) / 2
# So many rows take little longer than one to have their curves found at every node.
_SHARED_ROWS = 1024


@dataclass(frozen=True, eq=False)
class RowPoints:
    """m points, each a node and a Normal score there.

    `shares` are m x J weights on the nodes' moments, by which a point follows its hyperparameters.
    """

    mixture: Mixture
    nodes: Array
    scores: Array
    shares: Array

    @classmethod
    def of(cls, mixture: Mixture, count: int) -> tuple[RowPoints, Array]:
        """So many, and their hyperparameters."""
        hyper, nodes, shares = mixture.hyper_draws(count, np.random.default_rng(0))
        shares[np.arange(count), nodes] += 1
        # Steps of the golden ratio spread the scores evenly over each node and its neighbours.
        order, scores = np.lexsort((hyper[:, 0], nodes)), np.empty(count)
        ranks = (np.arange(count) * _GOLDEN % 1).argsort()
        scores[order[ranks]] = ndtri((np.arange(count) + 0.5) / count)
        return cls(mixture, nodes, scores, shares.astype(np.float32)), hyper

    def take(self, picks: Array) -> RowPoints:
        """Some of the points."""
        return RowPoints(self.mixture, self.nodes[picks], self.scores[picks], self.shares[picks])

    def values(self, matrix: Matrix, step: int) -> Iterator[Array]:
        """The m x n values of each `step` rows in turn."""
        stride, place = step * max(_SHARED_ROWS // step, 1), slice(0, matrix.shape[1])
        for first in range(0, matrix.shape[0], stride):
            rows = matrix.take(slice(first, first + stride))
            whole = cast(NormalMixtures, self.mixture.marginals(rows, place))
            parts, unit = whole.parts, 1 / np.maximum(whole.sd, 1e-150)
            # Once standardised they are safe in single precision, which halves the work.
            centers, variances = (parts.center - whole.mean) * unit, (parts.spread * unit) ** 2
            series = whole_series(series_of(parts)).reshape(-1, len(unit))
            for some in (slice(at, at + step) for at in range(0, len(unit), step)):
                found = self._terms @ series[:, some].astype(np.float32)
                widths = self.shares @ variances[:, some].astype(np.float32)
                found *= np.sqrt(widths.clip(min=0, out=widths), out=widths)
                found += self.shares @ centers[:, some].astype(np.float32)
                # With each row's values side by side, the passes over them are quick.
                found = np.multiply(found, whole.sd[some], order="F")
                yield np.add(found, whole.mean[some], out=found)

    @cached_property
    def _terms(self) -> sparse.csr_array:
        """What turns every node's whole series into each point's standardised value."""
        terms, count = terms_at(self.scores).astype(np.float32), len(self.mixture.conditionals)
        columns = self.nodes[:, None] + count * np.arange(depth := terms.shape[1])
        layout = terms.ravel(), columns.ravel(), np.arange(0, terms.size + 1, depth)
        return sparse.csr_array(layout, (len(terms), depth * count))
