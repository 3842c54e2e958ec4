"""A model as the routes see it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bayesglm.arrays import Array, Jet
from bayesglm.data.design.predictors import Layout
from bayesglm.data.design.rows import Rows
from bayesglm.priors.joint import JointPrior


class RowDensity(Protocol):
    """What the routes ask of a family. `eta` holds the K predictors, with rows on the last axis."""

    def inverse_link(self, eta: Array) -> Array:
        """The first predictor, or each class's along the first axis, on the response's scale."""

    @property
    def wide_sd(self) -> float:
        """The first predictor's sd past which a mean magnifies small errors in its tails."""

    @property
    def predictor_domain(self) -> tuple[float, float]:
        """The values of the first predictor that give a mean."""

    @property
    def has_edge(self) -> bool:
        """Whether the link gives a mean only on one side of some value of the first predictor."""

    @property
    def smooth(self) -> bool:
        """Whether the log density has no kink."""

    @property
    def heavy_tailed(self) -> bool:
        """Whether it can give up on outlying rows, so that the posterior may have several modes."""

    @property
    def plateau_sides(self) -> tuple[int, ...]:
        """For each predictor, -1 or 1 if the density levels off on that side, or else 0."""

    @property
    def zero_part(self) -> RowDensity | None:
        """The density of whether a response is zero, if the last predictor alone decides that."""

    @property
    def linear_gaussian(self) -> bool:
        """Whether the response is the first predictor plus Normal noise of sd sigma / sqrt(size).

        Log sigma is then the second predictor, unless `known_sigma` gives it.
        """

    @property
    def known_sigma(self) -> float | None:
        """The fixed noise sd of a linear Gaussian family."""

    def evaluate(self, y: Array, eta: list[Array], size: Array | None, order: int) -> Jet:
        """Each row's log density less `constant`, and its derivatives up to `order`.

        Outside the link's domain the value is minus infinity, and the derivatives are arbitrary.
        """

    def constant(self, y: Array, size: Array | None) -> Array:
        """The part of each row's log density that no predictor affects."""


@dataclass(frozen=True, eq=False)
class Problem:
    """A likelihood and a prior over one parameter vector.

    Attributes
    ----------
    rows : Rows
    layout : Layout
    family : RowDensity
    prior : JointPrior
    start : ndarray
        A parameter vector at which every row's likelihood is positive, if one is known.
    momentless : tuple of int
        The positions of parameters that are known to have no posterior sd.
    """

    rows: Rows
    layout: Layout
    family: RowDensity
    prior: JointPrior
    start: Array
    momentless: tuple[int, ...] = ()

    @property
    def smooth(self) -> bool:
        """Whether the log joint has no kink."""
        return self.family.smooth and all(part.density.smooth for part in self.prior.parts)

    def printed_intercepts(self) -> Array:
        """The combinations of the parameters that undo the centring of each design's columns."""
        found = []
        for design, place in zip(self.layout.designs, self.layout.places, strict=True):
            if design is not None and self.rows.centers[design].any():
                found.append(np.zeros(len(self.start)))
                found[-1][place] = -self.rows.centers[design]
                found[-1][place.start + self.rows.designs[design].columns.intercept] = 1
        return np.reshape(found, (-1, len(self.start)))
