"""The Normal prior of the coefficients given the hyperparameters, in block-arrow form."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array
from bayesglm.inference.problem import Problem
from bayesglm.linalg.arrow import ArrowCovariance, ArrowPrecision, Partition
from bayesglm.priors.joint import PriorPart

# Each combination that spans the levels costs a dense row.
_MOST_COUPLINGS = 8


class PriorAt(NamedTuple):
    """The log prior `constant + vector @ x - x' (precision + coupling' coupling) x / 2`.

    x is measured from an origin, and the factors of 2 pi are left out.
    """

    precision: ArrowPrecision
    coupling: Array
    vector: Array
    constant: float

    def log_density(self, partition: Partition, x: Array) -> float:
        """Its value."""
        square = self.precision.square(*partition.split(x)) + ((self.coupling @ x) ** 2).sum()
        return float(self.constant + self.vector @ x - square / 2)

    def trace(self, covariance: ArrowCovariance) -> float:
        """The trace of its precision times a covariance."""
        precision, levels = self.precision, covariance.partition.levels
        total = np.vdot(precision.core, covariance.core)
        total += np.vdot(precision.blocks, covariance.of_lean + covariance.own.variances)
        if precision.chain is not None:
            total += 2 * precision.chain @ covariance.entries(levels[0, :-1], levels[0, 1:])
        if len(self.coupling):
            total += np.vdot(covariance.times(self.coupling), self.coupling)
        return float(total)

    def neglected(self, covariance: ArrowCovariance) -> Array:
        """The share of each variance that `covariance` owes to ignoring `coupling`."""
        core, levels = covariance.partition.split(self.coupling)
        moves = (covariance.own.solve(levels) ** 2).sum(axis=0)
        return covariance.partition.join(np.zeros(core.shape[1]), moves) / covariance.variances


@dataclass(frozen=True, eq=False)
class NormalPrior:
    """Normal parts of a prior, over the coefficients of a partition."""

    parts: tuple[PriorPart, ...]
    partition: Partition

    @property
    def fits(self) -> bool:
        """Whether the parts keep the partition's levels apart, or join only neighbours."""
        return bool((self._cells >= 0).all() and self._spanning.sum() <= _MOST_COUPLINGS)

    @cached_property
    def chained(self) -> bool:
        """Whether each level is joined to the next."""
        return bool((self._cells >= self._ends[1]).any())

    def at(self, theta: Array, origin: Array) -> PriorAt:
        """The prior at the hyperparameters in `theta`."""
        size, (depth, count) = self.partition.size, self.partition.levels.shape
        values, constant = self.entries(theta)
        gaps = np.zeros(size)
        for part in self._direct:
            gaps[part.columns] = part.at(theta)[0] - origin[part.columns]
        first, second = self.pattern
        vector = np.bincount(first, values * gaps[second], size).astype(float)
        constant -= vector @ gaps / 2
        flat = np.bincount(self._cells, values, self._ends[2]).astype(float)
        core, blocks, chain = np.split(flat, self._ends[:2])
        core = core.reshape(2 * (len(self.partition.core),))

        loc, log_scale = (
            np.concatenate([np.empty(0), *(part.at(theta)[at] for part in self._mixed)])
            for at in range(2)
        )
        on_core, spanning = self._combinations
        shrink = np.exp(-log_scale)
        targets = (loc - self._mixing @ origin) * shrink
        vector += (targets * shrink) @ self._mixing
        constant -= targets @ targets / 2 + log_scale.sum()
        on_core = on_core * shrink[~self._spanning, None]
        precision = ArrowPrecision(
            core + on_core.T @ on_core,
            (),
            blocks.reshape(depth, depth, count),
            chain / 2 if self.chained else None,
        )
        return PriorAt(precision, spanning * shrink[self._spanning, None], vector, float(constant))

    def entries(self, theta: Array) -> tuple[Array, Array]:
        """The precision's values on `pattern`, and half its log determinant, for any batch."""
        found, total = [np.empty((*theta.shape[:-1], 0))], np.zeros(theta.shape[:-1])
        for part in self._direct:
            log_scale = part.at(theta)[1]
            total = total - log_scale.sum(axis=-1)
            if (joint := part.correlation) is None:
                found.append(np.exp(-2 * log_scale))
                continue
            (first, second, kind), shrink = joint.pattern, np.exp(-log_scale)
            table, log_determinant = joint.precision(theta[..., joint.positions])
            found.append(table[..., kind] * shrink[..., first] * shrink[..., second])
            total = total + log_determinant / 2
        return np.concatenate(found, axis=-1), total

    def score(self, theta: Array, covariance: ArrowCovariance) -> tuple[Array, Array]:
        """The evidence's gradient in the hyperparameters, and a rough size of its curvature.

        By Fisher's identity it is the posterior mean of the log prior's gradient. `theta` holds
        the coefficients' posterior mean, then the hyperparameters.
        """
        gradient, information = np.zeros((2, len(theta)))
        for part in self.parts:
            if not part.depends and part.scaled_by is None:
                continue
            loc, log_scale = part.at(theta)
            shrink, joint = np.exp(-log_scale), part.correlation
            first = second = np.arange(len(shrink))
            if joint is not None:
                first, second, kind = joint.pattern
            if part.mixing is None:
                z = (theta[part.columns] - loc) * shrink
                spread = covariance.entries(part.columns[first], part.columns[second])
            else:
                rows = _rows(part, self.partition.size).toarray()
                z = (rows @ theta[: self.partition.size] - loc) * shrink
                spread = np.vecdot(covariance.times(rows), rows)
            spread = spread * shrink[first] * shrink[second]
            moments, values = z[first] * z[second] + spread, np.ones(1)
            learnt = (1 - spread[first == second]).clip(min=0) ** 2
            if joint is not None:
                gradient[joint.positions] += part.correlation_slopes(
                    theta, np.bincount(kind, moments)
                )
                information[joint.positions] += learnt.sum() / (len(joint.positions) + 1)
                values = joint.precision(theta[joint.positions])[0][kind]
            by_log_scale = np.bincount(first, values * moments) - 1
            part.pullback(
                theta, shrink * np.bincount(first, values * z[second]), by_log_scale, gradient
            )
            part.pullback(theta, shrink**2 * np.sqrt(learnt), 2 * learnt, information)
            if part.scaled_by is not None:
                gradient[part.scaled_by] += by_log_scale.sum()
        return gradient, np.abs(information)

    @cached_property
    def pattern(self) -> tuple[Array, Array]:
        """The two positions of each entry that the parts without mixing put in the precision."""
        found = [np.empty((2, 0), int)]
        for part in self._direct:
            if part.correlation is None:
                found.append(np.array([part.columns, part.columns]))
            else:
                found.append(part.columns[np.array(part.correlation.pattern[:2])])
        first, second = np.hstack(found)
        return first, second

    @cached_property
    def scatter(self) -> sparse.csr_array:
        """From values on `pattern` to the core, the blocks and twice the chain, side by side."""
        count = len(self._cells)
        layout = np.ones(count), self._cells, np.arange(count + 1)
        return sparse.csr_array(layout, (count, self._ends[2]))

    @cached_property
    def _direct(self) -> Sequence[PriorPart]:
        return [part for part in self.parts if part.mixing is None]

    @cached_property
    def _mixed(self) -> Sequence[PriorPart]:
        return [part for part in self.parts if part.mixing is not None]

    @cached_property
    def _mixing(self) -> sparse.csr_array:
        size = self.partition.size
        rows = [sparse.csr_array((0, size)), *(_rows(part, size) for part in self._mixed)]
        return sparse.vstack(rows, format="csr")

    @cached_property
    def _spanning(self) -> Array:
        """Whether each combination involves a level."""
        return abs(self._mixing) @ (self.partition.slots >= len(self.partition.core)) > 0

    @cached_property
    def _combinations(self) -> tuple[Array, Array]:
        on_core = self._mixing[~self._spanning][:, self.partition.core]
        return on_core.toarray(), self._mixing[self._spanning].toarray()

    @cached_property
    def _ends(self) -> Array:
        """Where the core, the blocks and the chain end, once flattened and side by side."""
        depth, count = self.partition.levels.shape
        return np.cumsum([len(self.partition.core) ** 2, depth * depth * count, count - 1])

    @cached_property
    def _cells(self) -> Array:
        """Where each entry of `pattern` falls there; -1 if the form has no place for it."""
        (depth, count), width = self.partition.levels.shape, len(self.partition.core)
        one, two = (self.partition.slots[each] for each in self.pattern)
        (a, level), (b, other) = np.divmod(one - width, count), np.divmod(two - width, count)
        among = (one >= width) & (two >= width)
        next_door = among & (np.abs(level - other) == 1) & (depth == 1)
        places = [(one < width) & (two < width), among & (level == other), next_door]
        cells = [
            one * width + two,
            self._ends[0] + (a * depth + b) * count + level,
            self._ends[1] + np.minimum(level, other),
        ]
        return np.select(places, cells, -1)


def origin_of(problem: Problem, size: int) -> Array:
    """Where the first parameters are measured from: the start, or a dependent prior's location."""
    origin = problem.start[:size].copy()
    for part in problem.prior.parts:
        if part.depends and part.mixing is None and part.columns[0] < size:
            origin[part.columns] = part.at(problem.start)[0]
    return origin


def inner_parts(problem: Problem) -> tuple[PriorPart, ...]:
    """The proper priors of the first predictor's coefficients."""
    size = problem.layout.places[0].stop
    return tuple(p for p in problem.prior.parts if p.columns.min() < size and p.density.proper)


def _rows(part: PriorPart, size: int) -> sparse.csr_array:
    mixing = sparse.csr_array(part.mixing)
    layout = mixing.data, part.columns[mixing.indices], mixing.indptr
    return sparse.csr_array(layout, (mixing.shape[0], size))
