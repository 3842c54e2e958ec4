"""A model's rows, in order of the one grouping whose levels have effects in its predictors."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.rows import Observations
from bayesglm.inference.ep.prior import NormalPrior
from bayesglm.inference.problem import Problem
from bayesglm.inference.quadrature.integrand import Integrand
from bayesglm.inference.quadrature.rules import MOST_EFFECTS
from bayesglm.inference.tolerances import (
    FEWEST_INTEGRATED_LEVELS,
    MOST_INTEGRATED_EFFECTS,
    MOST_OUTER,
)
from bayesglm.linalg.arrow import Partition
from bayesglm.priors.joint import JointPrior

FOR_QUADRATURE = (
    f"one grouping, with up to {MOST_EFFECTS} Normal effects in each level and "
    f"{MOST_INTEGRATED_EFFECTS:,} in all; 1 to {MOST_OUTER} other "
    "parameters, with no curves among them; and a likelihood without kinks, edges or heavy tails."
)


def level_prior(problem: Problem) -> NormalPrior | None:
    """That of the levels, if the model has what is needed `FOR_QUADRATURE`.

    The other parameters are its partition's core, and the level that stands for new ones is last.
    """
    layout, prior, family = problem.layout, problem.prior, problem.family
    # No rule follows a kink or an edge, nor finds every mode that an outlier makes.
    if not family.smooth or family.has_edge or family.heavy_tailed:
        return None
    pools = [
        (place.start, pool)
        for design, place in zip(layout.designs, layout.places, strict=True)
        if design is not None
        for pool in problem.rows.designs[design].columns.pools.values()
    ]
    kinds = {(pool.kind, pool.gaps is None, pool.grouping, pool.levels) for _, pool in pools}
    if len(kinds) != 1 or kinds.pop()[:2] != ("group", True) or len(pools) > MOST_EFFECTS:
        return None
    levels = np.array([start + pool.members for start, pool in pools])
    parts = apart(prior, levels).parts
    own = tuple(part for part in parts if np.isin(part.columns, levels).any())
    plain = all(
        part.density.gaussian and part.mixing is None and part.shifted_by is None
        if part in own
        else not part.depends
        for part in parts
    )
    covered = sum(len(part.columns) for part in own) == levels.size
    few = 0 < prior.size - levels.size <= MOST_OUTER and levels.size <= MOST_INTEGRATED_EFFECTS
    if not (plain and covered and few) or prior.local.size:
        return None
    return NormalPrior(own, Partition.of(prior.size, levels))


def has_many_levels(prior: NormalPrior) -> bool:
    """Whether a `level_prior` has enough of them, beside the one for new levels, to be worth it."""
    return prior.partition.levels.shape[1] > FEWEST_INTEGRATED_LEVELS


def apart(prior: JointPrior, levels: Array) -> JointPrior:
    """With the levels of a known sd in other parts than the plain coefficients."""
    parts = []
    for part in prior.parts:
        own = np.isin(part.columns, levels)
        if part.mixing is None and not part.depends and own.any() and not own.all():
            vectors = {name: getattr(part, name) for name in ("columns", "loc", "scale")}
            parts += [replace(part, **{k: x[at] for k, x in vectors.items()}) for at in (own, ~own)]
        else:
            parts.append(part)
    return replace(prior, parts=tuple(parts))


@dataclass(frozen=True, eq=False)
class NestedRows:
    """n rows, of which each level has at least one, if only one that does not count.

    Attributes
    ----------
    positions : ndarray of int
        Where they are among the model's rows.
    sizes : ndarray of int
        The number of rows in each level.
    columns : tuple of ndarray
        For each of the K predictors, its p x n other columns.
    loads : ndarray
        K x n x d: what each of a level's effects is multiplied by.
    """

    problem: Problem
    prior: NormalPrior
    positions: Array
    sizes: Array
    columns: tuple[Array, ...]
    loads: Array
    observed: Observations

    @classmethod
    def of(cls, problem: Problem, prior: NormalPrior) -> NestedRows:
        """For a problem and its `level_prior`."""
        block, levels = problem.rows.take(slice(None)), prior.partition.levels
        predictors, level = problem.layout.predictors(block), np.zeros(block.n_rows, int)
        columns, loads = [], np.zeros((len(predictors.places), block.n_rows, len(levels)))
        for k, place in enumerate(problem.layout.places):
            own = np.isin(levels[:, 0], np.r_[place])
            partition = Partition.of(place.stop - place.start, levels[own] - place.start)
            split = partition.split_rows(predictors.matrices[k])
            assert split is not None
            columns.append(split.core.to_array().T)
            loads[k][:, own], level = split.values.T, np.maximum(level, split.level)
        frequency = block.observed.frequency
        frequency = np.ones(block.n_rows) if frequency is None else frequency
        rows = np.flatnonzero(frequency)
        empty = np.setdiff1d(np.arange(levels.shape[1]), level[rows])
        order = np.argsort(level := np.r_[level[rows], empty], kind="stable")
        rows, counts = np.r_[rows, rows[0] + 0 * empty][order], order < len(rows)
        observed = replace(block.observed.take(rows), frequency=frequency[rows] * counts)
        kept = tuple(each[:, rows] for each in columns), loads[:, rows] * counts[:, None]
        return cls(problem, prior, rows, np.bincount(level), *kept, observed)

    @property
    def partition(self) -> Partition:
        """Which parameters are the levels' effects."""
        return self.prior.partition

    def integrand(self, hyper: Array) -> Integrand:
        """Given the other parameters."""
        theta = self.partition.join(hyper, np.zeros(self.partition.levels.shape))
        prior = self.prior.at(theta, np.zeros(len(theta)))
        covariance = np.linalg.inv(np.moveaxis(prior.precision.blocks, -1, 0))
        loc = np.vecdot(covariance, prior.vector[self.partition.levels].T[:, None])
        eta = [theta[at] @ each for at, each in zip(self._places, self.columns, strict=True)]
        if self.observed.offset is not None:
            eta[0] = eta[0] + self.observed.offset
        prior_at = loc, np.linalg.cholesky(covariance)
        family = self.problem.family
        return Integrand(family, self.observed, self.sizes, np.array(eta), self.loads, *prior_at)

    def score(self, slopes: Array, precision: Array) -> tuple[Array, Array]:
        """From K x n slopes: the likelihood's gradient in the core, and a rough information.

        That is the rows' squared scores, less what the levels explain, given their prior precision.
        """
        counts, starts = self.observed.frequency, self.sizes.cumsum() - self.sizes
        assert counts is not None
        core = np.vstack([own * each for own, each in zip(self.columns, slopes, strict=True)])
        own = np.einsum("kn,kna->an", slopes, self.loads)
        sums = [np.add.reduceat(counts * each * np.r_[own, core], starts, axis=1) for each in own]
        blocks, border = np.split(np.transpose(sums, (2, 0, 1)), [len(own)], axis=2)
        explained = (border.mT @ np.linalg.solve(blocks + precision, border)).sum(axis=0)
        return core @ counts, core * counts @ core.T - explained

    @cached_property
    def _places(self) -> list[Array]:
        return [np.intersect1d(np.r_[at], self.partition.core) for at in self.problem.layout.places]
