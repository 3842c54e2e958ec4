"""The density of rows given the others, as a ratio of their level's integrals with and without.

The level's own nodes are weighted anew, unless it would move far; then it is integrated afresh.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array
from bayesglm.data.design.threads import in_order
from bayesglm.inference.held_out import Nodes, Scores
from bayesglm.inference.problem import Problem
from bayesglm.inference.quadrature.choice import batches
from bayesglm.inference.quadrature.integrand import Integrand, Tilted, log_sums
from bayesglm.inference.quadrature.rows import NestedRows, has_many_levels, level_prior
from bayesglm.inference.quadrature.rules import Rule, hermite_rules
from bayesglm.posterior.base import Posterior
from bayesglm.posterior.draws import Draws

# New weights serve while the nodes' mean and covariance move by less than these, in their sds.
_MOST_SHIFT, _MOST_RESHAPED = 0.7, 0.5


@dataclass(frozen=True, eq=False)
class LevelRatios:
    """A model's rows, nodes for all but its levels, and the levels' L x d posterior `means`."""

    rows: NestedRows
    nodes: Nodes
    means: Array

    @classmethod
    def of(cls, problem: Problem, posterior: Posterior) -> LevelRatios | None:
        """For a fit by any route; None unless the model has many levels that quadrature serves."""
        prior = level_prior(problem)
        if prior is None or not has_many_levels(prior):
            return None
        (theta, weights), core = posterior.points(4096), prior.partition.core
        nodes = Nodes.of(problem, Draws(theta[:, core], weights), core)
        return cls(NestedRows.of(problem, prior), nodes, posterior.mean[prior.partition.levels.T])

    def of_rows(self) -> tuple[Scores, Array]:
        """As `Cavities.of_rows`."""
        counts, labels = self._counts, np.arange(len(self._counts))
        removed, one = counts.clip(max=1), np.ones(len(counts))
        positions = self.rows.positions[counts > 0]

        def work(hyper: Array) -> Array:
            # Less than one observation may go, but a whole one is predicted.
            changes = [-removed, one, one - removed][: 2 + (removed[counts > 0] < 1).any()]
            without, more, *back = self._gains(hyper, counts, labels, changes)
            found = np.full((2, self.rows.problem.rows.n_rows), np.nan)
            found[:, positions] = np.compress(counts > 0, [sum(back) - without, more], axis=1)
            return found

        return self.nodes.by_row(work)

    def of_groups(self, codes: Array, unseen: Array | None = None) -> Scores:
        """As `Cavities.of_groups`."""
        counts, labels = self._counts, codes[self.rows.positions]
        lacking = counts * (0 if unseen is None else np.isin(labels, unseen))

        def work(hyper: Array) -> Array:
            change = -counts if unseen is None else lacking
            (gains,) = self._gains(hyper, counts - lacking, labels, [change])
            totals = np.bincount(labels, gains, codes.max() + 1)
            return -totals if unseen is None else totals[unseen]

        return self.nodes.by_group(work, codes, unseen)

    @property
    def _counts(self) -> Array:
        assert self.rows.observed.frequency is not None
        return self.rows.observed.frequency

    def _gains(self, hyper: Array, counts: Array, labels: Array, changes: Sequence[Array]) -> Array:
        """Each row's share of what its level's log evidence gains by each change in `counts`.

        The rows of the level that have its label change together, and no others do.
        """
        whole, rule = self.rows.integrand(hyper).counted(counts), self._rule

        def work(levels: Array) -> list[Array]:
            some, rows = whole.take(levels), whole.rows_of(levels)
            tilted = _integrated(some, self.means[levels], rule)
            return [_gained(some, tilted, rule, labels[rows], each[rows]) for each in changes]

        runs = list(batches(np.arange(len(self.means)), whole.sizes * len(rule.nodes)))
        return np.hstack(list(in_order(work, runs)))

    @property
    def _rule(self) -> Rule:
        return hermite_rules(self.means.shape[1])[-1]


def _integrated(levels: Integrand, start: Array, rule: Rule) -> Tilted:
    return levels.tilted(levels.spanning(levels.modes(start), rule), rule)


def _gained(some: Integrand, tilted: Tilted, rule: Rule, labels: Array, change: Array) -> Array:
    level = np.arange(len(some.sizes)).repeat(some.sizes)
    _, first, part = np.unique(level * (labels.max() + 1) + labels, True, True)
    totals, level = sparse.csr_array((change, (part, np.arange(len(part))))), level[first]
    logs = totals @ np.vstack(tilted.by_row).T + np.log(tilted.weights + 1e-300)[level]
    gains, weights = log_sums(logs)
    mean, z = weights @ rule.nodes, rule.nodes
    spread = np.tensordot(weights, z[:, None] * z[..., None], 1) - mean[:, None] * mean[..., None]
    near = np.linalg.norm(spread - np.eye(len(z.T)), axis=(1, 2)) < _MOST_RESHAPED
    far = np.flatnonzero(~(near & (np.linalg.norm(mean, axis=1) < _MOST_SHIFT)))
    for parts in batches(far, some.sizes[level] * len(rule.nodes)):
        copies, rows = some.take(level[parts]), some.rows_of(level[parts])
        own = change[rows] * (part[rows] == parts.repeat(copies.sizes))
        start = tilted.moments.center[level[parts]]
        changed = _integrated(copies.counted(copies.observed.frequency + own), start, rule)
        gains[parts] = changed.log_mass - tilted.log_mass[level[parts]]
    return (gains / np.bincount(part))[part]
