"""The posterior and the evidence of the levels' effects, given all other parameters."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayesglm.arrays import Array
from bayesglm.inference.hyper.integration import Fitted, Slope
from bayesglm.inference.quadrature.choice import Choice, Integrals
from bayesglm.inference.quadrature.integrand import Frame, Integrand
from bayesglm.inference.quadrature.rows import NestedRows
from bayesglm.linalg.arrow import ArrowCovariance, Partition
from bayesglm.linalg.levels import IndependentLevels
from bayesglm.posterior.arrow import ArrowGaussian


class Visit(NamedTuple):
    """What was found at some values of the other parameters."""

    hyper: Array
    slope: Slope
    moments: Frame


class Integrated:
    """Each level by its own rule. It remembers its `visits`."""

    def __init__(self, rows: NestedRows, choice: Choice) -> None:
        self.rows, self.choice, self.size = rows, choice, rows.partition.levels.size
        self.visits: list[Visit] = []

    def refined(self, hyper: Array, covariance: Array) -> Integrated:
        """With rules that suit these values of the others, which have about this `covariance`."""
        whole, modes = self._start(hyper)

        def shift(*integrals: Integrals) -> float:
            bias = np.subtract(*(self._slope(hyper, whole, each).gradient for each in integrals))
            return float(np.sqrt(bias @ covariance @ bias))

        return Integrated(self.rows, self.choice.refined(whole, modes, shift))

    def slope(self, hyper: Array) -> Slope:
        """The log evidence and its gradient."""
        return self.at(hyper).slope

    def mean(self, hyper: Array) -> Array:
        """The posterior mean, one effect after the other."""
        return self.at(hyper).moments.center.T.ravel()

    def fit(self, hyper: Array) -> Fitted:
        """A Gaussian with the posterior's moments."""
        visit, levels = self.at(hyper), np.arange(self.size).reshape(-1, len(self.rows.sizes))
        covariance = _covariance(Partition.of(self.size, levels), visit.moments)
        posterior = ArrowGaussian(self.mean(hyper), covariance)
        return Fitted(posterior, visit.slope.value, 0.0, 0.0, np.zeros(self.size), {})

    def surrogate(self, hyper: Array) -> None:
        """There is none."""

    def at(self, hyper: Array) -> Visit:
        """At some values of the other parameters."""
        if known := [each for each in self.visits if (each.hyper == hyper).all()]:
            return known[0]
        whole, modes = self._start(hyper)
        found = self.choice.integrals(whole, modes)
        self.visits.append(Visit(hyper, self._slope(hyper, whole, found), found.moments))
        return self.visits[-1]

    def _slope(self, hyper: Array, integrand: Integrand, found: Integrals) -> Slope:
        """By Fisher's identity, the gradient is a posterior mean."""
        rows, partition, means = self.rows, self.rows.partition, found.moments.center.T
        covariance = _covariance(partition, found.moments)
        of_prior = rows.prior.score(partition.join(hyper, means), covariance)
        gradient, diagonal = (each[partition.core] for each in of_prior)
        precision = np.linalg.inv(integrand.scale @ integrand.scale.mT)
        score, squares = rows.score(found.slopes, precision)
        information, count = np.diag(diagonal), len(score)
        gradient[:count] += score
        information[:count, :count] += squares
        moments = means.ravel(), covariance.variances[partition.levels].ravel()
        rough = self.choice.bias == np.inf
        return Slope(float(found.log_mass.sum()), gradient, information, moments, rough)

    def _start(self, hyper: Array) -> tuple[Integrand, Frame]:
        integrand = self.rows.integrand(hyper)
        best = max(self.visits, key=lambda each: np.fmax(each.slope.value, -np.inf), default=None)
        return integrand, integrand.modes(integrand.loc if best is None else best.moments.center)


def _covariance(partition: Partition, moments: Frame) -> ArrowCovariance:
    """That of the levels, beside a core that is held."""
    (depth, count), width = partition.levels.shape, len(partition.core)
    own, lean = IndependentLevels((moments.root @ moments.root.mT).T), np.zeros((count, width))
    return ArrowCovariance(partition, np.zeros((width, width)), depth * (lean,), own)
