"""The log joint density of a model: a likelihood over row blocks, plus a prior."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array, Jet
from bayesglm.data.design.predictors import Predictors
from bayesglm.data.design.rows import Block, Observations, add_up
from bayesglm.data.design.threads import in_order
from bayesglm.inference.linear_data import reduction_of
from bayesglm.inference.problem import Problem
from bayesglm.inference.terms import Averages, NormalTerm, RowTerm, Term, add_averages
from bayesglm.linalg.matrix import Dense, Matrix, Ones, Sparse
from bayesglm.priors.joint import JointPrior, PriorPart

# Below this much work, starting threads costs more than it saves.
_WORTH_THREADS = 400_000
_WIDEST_DENSE_IDENTITY = 200


@dataclass(frozen=True, eq=False)
class LogJoint:
    """A sum of terms held in memory; itself a term."""

    terms: tuple[Term, ...]

    @property
    def cost(self) -> float:
        return sum(term.cost for term in self.terms)

    def evaluate(self, theta: Array, order: int) -> tuple[Any, ...]:
        if theta.ndim == 1 or len(theta) < 16 or len(theta) * self.cost < _WORTH_THREADS:
            return self._evaluate(theta, order)
        batches = np.array_split(theta, 2 * -(-len(theta) // 2048))
        parts = list(in_order(partial(self._evaluate, order=order), batches))
        return tuple(np.concatenate(pieces) for pieces in zip(*parts, strict=True))

    def average(self, mean: Array, covariance: Array, resolution: int) -> Averages:
        return add_averages([term.average(mean, covariance, resolution) for term in self.terms])

    def _evaluate(self, theta: Array, order: int) -> tuple[Any, ...]:
        value, *derivatives = add_up(term.evaluate(theta, order) for term in self.terms)
        return np.where(value < np.inf, value, -np.inf), *derivatives


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The log likelihood less its constant, read block by block at every evaluation."""

    problem: Problem

    @property
    def cost(self) -> float:
        return self.problem.rows.n_rows

    def evaluate(self, theta: Array, order: int) -> tuple[Any, ...]:
        return self.problem.rows.sum(lambda block: self.term(block).evaluate(theta, order))

    def average(self, mean: Array, covariance: Array, resolution: int) -> Averages:
        def of_block(block: Block) -> Averages:
            return self.term(block).average(mean, covariance, resolution)

        return Averages(*self.problem.rows.sum(of_block))

    def term(self, block: Block, weights: Array | None = None) -> RowTerm:
        """The part from one block, with each row counted `weights` times over."""
        family, observed = self.problem.family, block.observed
        assert observed.y is not None
        y = observed.y
        if observed.frequency is not None:
            weights = observed.frequency if weights is None else weights * observed.frequency

        counted = None if weights is None or weights.all() else weights != 0

        def density(eta: list[Array], order: int) -> Jet:
            jet = family.evaluate(y, eta, observed.size, order)
            return jet if counted is None else _only(counted, jet)

        found = RowTerm(self.problem.layout.predictors(block), density, weights, family.smooth)
        if weights is not None or (summed := getattr(family, "summed", None)) is None:
            return found
        return replace(found, summed=lambda eta, order: summed(y, eta, observed.size, order))

    def terms(self, positions: Array, weights: Array | None = None) -> tuple[RowTerm, ...]:
        """Chosen rows, held in memory."""
        step = self.problem.rows.block_rows
        return tuple(
            self.term(block, None if weights is None else weights[at * step : (at + 1) * step])
            for at, block in enumerate(self.problem.rows.blocks(positions))
        )

    def whole(self) -> tuple[RowTerm, ...]:
        """All rows, held in memory."""
        return tuple(map(self.term, self.problem.rows.blocks()))

    def left_out(self) -> float:
        """The constants of the likelihood and the prior, which only the evidence needs."""
        family = self.problem.family

        def constant(part: Observations) -> float:
            assert part.y is not None
            by_row = np.broadcast_to(family.constant(part.y, part.size), len(part.y))
            return float(by_row.sum() if part.frequency is None else part.frequency @ by_row)

        reduced = reduction_of(self.problem.rows)
        total = reduced.constant if reduced else sum(self.problem.rows.observed.each_part(constant))
        return float(total + self.problem.prior.log_jacobian)


def _only(counted: Array, jet: Jet) -> Jet:
    """Zeros for the other rows, whose density may be zero or overflow without harm."""

    def kept(part: Array) -> Array:
        return np.where(counted, part, 0.0)

    hessian = [list(map(kept, row)) for row in jet.hessian]
    return Jet(kept(jet.value), list(map(kept, jet.gradient)), hessian)


def prior_terms(prior: JointPrior) -> tuple[Term, ...]:
    """The log prior, less `prior.log_jacobian` and any parts that depend on hyperparameters."""
    parts = [part for part in prior.parts if part.density.proper and not part.depends]
    normal = [part for part in parts if part.density.gaussian and part.scaled_by is None]
    others = [part_term(part) for part in parts if part not in normal]
    return NormalTerm.of(normal, prior.size), *others


def part_term(part: PriorPart) -> RowTerm:
    """The log density of one part of a prior, with a row for each of its quantities."""
    standardised: Matrix
    if part.mixing is None and len(part.columns) > _WIDEST_DENSE_IDENTITY:
        standardised = Sparse(sparse.diags_array(1 / part.scale, format="csr"))
    else:
        standardised = Dense(part.combinations().T / part.scale)
    log_scale, offset = np.log(part.scale), -part.loc / part.scale

    def fixed(eta: list[Array], order: int) -> Jet:
        jet = part.density.evaluate(eta[0], order)
        return jet._replace(value=jet.value - log_scale)

    def scaled(eta: list[Array], order: int) -> Jet:
        shrink = np.exp(-eta[1])
        z = eta[0] * shrink
        jet = part.density.evaluate(z, order)
        value = jet.value - log_scale - eta[1]
        if order == 0:
            return Jet(value)
        slope = jet.gradient[0]
        gradient = slope * shrink, -slope * z - 1
        if order == 1:
            return Jet(value, gradient)
        curvature = jet.hessian[0][0]
        mixed = curvature * z + slope
        return Jet(
            value,
            gradient,
            ((curvature * shrink**2, -mixed * shrink), (-mixed * shrink, mixed * z)),
        )

    if part.scaled_by is None:
        predictors = Predictors((standardised,), (part.columns,), offset)
        return RowTerm(predictors, fixed, smooth=part.density.smooth)
    places = part.columns, slice(part.scaled_by, part.scaled_by + 1)
    predictors = Predictors((standardised, Ones(len(offset))), places, offset)
    return RowTerm(predictors, scaled, smooth=part.density.smooth)
