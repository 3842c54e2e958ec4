"""The exact route: a linear Gaussian likelihood with Normal priors on the coefficients.

The posterior and the evidence given sigma are those of Bishop (2006, sections 3.3 and 3.5).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from bayesglm.arrays import Array
from bayesglm.errors import FitError
from bayesglm.inference.fit import Check, Evidence, Fit
from bayesglm.inference.linear_data import LinearData, reduce_rows
from bayesglm.inference.problem import Problem
from bayesglm.inference.terms import NormalTerm
from bayesglm.posterior.grid import Grid
from bayesglm.posterior.linear import GivenSigma, LinearPosterior
from bayesglm.priors.joint import JointPrior, PriorPart

_NEGLIGIBLE_NATS = 32.0


def is_linear(problem: Problem) -> bool:
    """Whether the coefficients are exactly Gaussian given sigma and the hyperparameters."""
    n_coefficients = problem.layout.places[0].stop
    return (
        problem.family.linear_gaussian
        and problem.layout.designs[1:] in ((), (None,))
        and all(
            part.density.gaussian or not part.density.proper
            for part in problem.prior.parts
            if part.columns.min() < n_coefficients
        )
    )


def fit(problem: Problem) -> Fit:
    """The exact posterior and evidence, with an unknown sigma integrated out by quadrature."""
    data = reduce_rows(problem.rows, problem.start[problem.layout.places[0]])
    posterior, evidence = solve(data, problem.prior, problem.family.known_sigma)
    check = Check(True, "The posterior is exact.")
    found = Evidence(evidence) if problem.prior.has_evidence else None
    return Fit("conjugate", posterior, check, found)


def solve(
    data: LinearData, prior: JointPrior, sigma: float | None
) -> tuple[LinearPosterior, float]:
    """The posterior and the log evidence."""
    system = LinearSystem.of(data, prior, sigma)
    if sigma is not None:
        evidence = system.log_joint(np.log([sigma]))[0]
        return LinearPosterior(system.given, float(np.log(sigma))), float(evidence)
    grid, evidence = _integrate(system.log_joint, np.log(system.typical_sigma))
    if grid is None or grid.mean[0] < np.log(data.rounding + 1e-300):
        raise FitError(
            "The predictors reproduce the response exactly, so nothing measures the noise. "
            "Remove any predictor that is a copy of the response, or state the noise, as in "
            "Gaussian(sigma=1.0)."
        )
    return LinearPosterior(system.given, grid), evidence


@dataclass(frozen=True, eq=False)
class LinearSystem:
    """Data and prior as two least-squares problems, in a basis that makes both diagonal."""

    given: GivenSigma
    noisy: tuple[Array, Array]
    fixed: tuple[Array, Array]
    count: float
    constant: float
    sigma_parts: tuple[PriorPart, ...]
    typical_sigma: float

    @classmethod
    def of(cls, data: LinearData, prior: JointPrior, sigma: float | None) -> LinearSystem:
        """Combine the data with the prior; a prior scaled by sigma acts as further data."""
        size = len(data.origin)
        normal = [part for part in prior.parts if part.columns.min() < size and part.density.proper]
        fixed = NormalTerm.of([part for part in normal if part.scaled_by is None], size)
        scaled = NormalTerm.of([part for part in normal if part.scaled_by is not None], size)
        design = np.vstack([data.design, scaled.rows])
        response = np.concatenate([data.response, scaled.targets - scaled.rows @ data.origin])
        targets = fixed.targets - fixed.rows @ data.origin
        count = data.count + len(scaled.rows)
        typical = sigma or float(np.sqrt(response @ response / count)) or 1.0
        if sigma is None and len(data.response) > size and abs(data.response[-1]) > data.rounding:
            typical = max(abs(data.response[-1]) / np.sqrt(count), 1e-6 * typical)

        stacked = np.vstack([design / typical, fixed.rows])
        orthogonal, upper = np.linalg.qr(stacked)
        pivots = np.abs(np.diag(upper))
        if len(pivots) < size or not (pivots > 1e-13 * np.linalg.norm(stacked, axis=0)).all():
            raise FitError(
                "Neither the data nor the prior determines every coefficient: some columns are "
                "linear combinations of others. Remove them, or give them a proper prior."
            )
        rotation = np.linalg.svd(orthogonal[: len(design)], full_matrices=len(design) < size)[2].T
        noisy, held = np.split(orthogonal @ rotation, [len(design)])
        # Directions that the data never see must stay unseen however small sigma is.
        noisy = noisy * typical * (np.abs(noisy).max(axis=0) > 1e-13)
        given = GivenSigma(
            data.origin,
            solve_triangular(upper, rotation, check_finite=False),
            (noisy**2).sum(axis=0),
            (held**2).sum(axis=0),
            response @ noisy,
            targets @ held,
        )
        volume = size * np.log(2 * np.pi) / 2 - np.log(pivots).sum()
        constant = data.constant + fixed.constant + scaled.constant + prior.log_jacobian + volume
        on_sigma = tuple(part for part in prior.parts if part.columns.min() >= size)
        return cls(given, (noisy, response), (held, targets), count, constant, on_sigma, typical)

    def log_joint(self, log_sigma: Array) -> Array:
        """The log density of the data and log sigma, with the coefficients integrated out."""
        means, variances = self.given.moments(log_sigma)
        misfit = ((means @ self.noisy[0].T - self.noisy[1]) ** 2).sum(axis=1)
        strain = ((means @ self.fixed[0].T - self.fixed[1]) ** 2).sum(axis=1)
        total = np.log(variances).sum(axis=1) - misfit * np.exp(-2 * log_sigma) - strain
        total = total / 2 - self.count * log_sigma + self.constant
        for part in self.sigma_parts:
            standard = (log_sigma - part.loc) / part.scale
            total = total + part.density.evaluate(standard, 0).value - np.log(part.scale)
        return total


def _integrate(log_density: Callable[[Array], Array], guess: float) -> tuple[Grid | None, float]:
    """Normalise a density of log sigma by the trapezoid rule; no grid if it is improper."""
    values = guess + np.linspace(-45, 45, 181)
    log_densities = log_density(values)
    if log_densities[0] > log_densities.max() - 10 or log_densities[-1] > log_densities.max() - 10:
        return None, np.nan
    decay = (log_densities[-2] - log_densities[-1]) / (values[-1] - values[-2])
    moments = int(decay > 1.001) + int(decay > 2.001) if np.isfinite(decay) else 2

    for _ in range(20):
        # The grid must also hold the mass of the highest moment that exists.
        tilted = log_densities + moments * values
        wanted = (
            np.maximum(log_densities - log_densities.max(), tilted - tilted.max())
            > -_NEGLIGIBLE_NATS
        )
        first, last = np.flatnonzero(wanted)[[0, -1]]
        low, high = values[max(first - 1, 0)], values[min(last + 1, len(values) - 1)]
        peak = int(np.clip(log_densities.argmax(), 1, len(values) - 2))
        curvature = 2 * log_densities[peak] - log_densities[peak - 1] - log_densities[peak + 1]
        spacing = values[1] - values[0]
        if (curvature < 0.14 and spacing < 0.085) or len(values) > 4000:
            break
        finer = min(0.08, spacing * 0.35 / np.sqrt(np.clip(curvature, 1e-9, 200)))
        values = np.linspace(low, high, int((high - low) / finer) + 2)
        log_densities = log_density(values)
    weights = np.exp(log_densities - log_densities.max())[first : last + 1]
    total = log_densities.max() + np.log(weights.sum() * spacing)
    return Grid(values[first : last + 1], weights / weights.sum(), moments), float(total)
