"""A log density, with what must be got right about it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.threads import single_threaded_blas
from bayesglm.inference.fit import Evidence
from bayesglm.inference.problem import Problem
from bayesglm.inference.proposal import Jumps
from bayesglm.inference.terms import Differentiable
from bayesglm.inference.walls import Walls
from bayesglm.priors.tails import heavy_scales

_WIDEST_BY_LEVEL, _GLANCE_ROWS = 200, 128


@dataclass(frozen=True, eq=False)
class Reported:
    """The quantities whose accuracy is checked.

    Attributes
    ----------
    combinations : ndarray
        One linear combination of the parameters per row.
    logged : ndarray of bool
        Which of them are logarithms of what the user reads.
    slack : float
        Multiplies the accuracy targets; two under heavy-tailed or sparse priors.
    momentless : tuple of int
        Those known to have no sd, of which only the quantiles are checked.
    parameters : callable or None
        Turns rows of the sampled coordinates into parameters, where the two differ.
    means : int
        How many of the last are predictors, which are read through `inverse_link`.
    classes : int
        Into how many equal runs those fall, one for each class's predictor.
    inverse_link : callable
    wide_sd : float
        As in `RowDensity`.
    natural : callable
        Turns rows of parameters that are held without their bounds into those that are read.
    unpooled : tuple of int
        The positions of the coefficients whose priors depend on no other parameter.
    """

    combinations: Array
    logged: Array
    slack: float = 1.0
    momentless: tuple[int, ...] = ()
    parameters: Callable[[Array], Array] | None = None
    means: int = 0
    classes: int = 1
    inverse_link: Callable[[Array], Array] = np.asarray
    wide_sd: float = np.inf
    natural: Callable[[Array], Array] = np.asarray
    unpooled: tuple[int, ...] = ()

    @classmethod
    def of(cls, problem: Problem) -> Reported:
        """Every parameter, each intercept as it is printed, and the predictor at each level."""
        size, prior, intercepts = len(problem.start), problem.prior, problem.printed_intercepts()
        combinations, logged = [np.eye(size), intercepts], logged_parameters(problem)
        inherited = size + np.flatnonzero(intercepts[:, list(problem.momentless)].any(axis=1))
        momentless = [*problem.momentless, *heavy_scales(prior), *inherited.tolist()]
        means, classes = 0, problem.layout.designs.count(0)
        if not (momentless or prior.local.size):
            first = _level_predictors(problem)
            combinations += [np.roll(first, at.start, 1) for at in problem.layout.places[:classes]]
            means = len(first) * classes
        on_coefficients = [part for part in prior.parts if not logged[part.columns].all()]
        hard = any(
            part.density.heavy_tailed or not part.density.smooth or part.local is not None
            for part in on_coefficients
        )
        logged = np.r_[logged, np.zeros(sum(map(len, combinations[1:])), dtype=bool)]
        found = cls(np.vstack(combinations), logged, 2.0 if hard else 1.0, tuple(momentless))
        family = problem.family
        return replace(
            found,
            means=means,
            classes=classes,
            inverse_link=family.inverse_link,
            wide_sd=family.wide_sd,
            unpooled=_unpooled(problem),
        )

    @property
    def with_moments(self) -> Array:
        """The positions of the logged parameters whose mean and sd are checked."""
        rows = np.setdiff1d(np.flatnonzero(self.logged), self.momentless)
        return self.combinations[rows].argmax(axis=1)

    def values(self, points: Array, weights: Array | None = None) -> Array:
        """The quantities, up to their units, for each row of `points`, which may have weights."""
        theta = self.natural(points if self.parameters is None else self.parameters(points))
        # Each quantity's values lie together: NumPy is slow along a short last axis.
        values = (self.combinations @ theta.T).T
        if self.logged.any():
            logs = values[:, self.logged]
            values[:, self.logged] = np.exp((logs - np.median(logs, axis=0)).clip(max=100))
        if self.means:
            # A rate's far tail would rule its sd, which no number of draws could then settle.
            eta, picks = values[:, -self.means :], np.arange(0, len(values), 7)
            if weights is not None:
                picks = np.searchsorted(weights.cumsum(), (picks + 0.5) / len(values))
            some = np.sort(eta[picks], axis=0)
            inner = eta.clip(some[end := len(some) // 333], some[-1 - end]).T
            means = self.inverse_link(inner.reshape(self.classes, -1, len(eta)))
            means = means.reshape(inner.shape).T
            usable = np.isfinite(means).all(axis=0) & (np.ptp(means, axis=0) > 0)
            eta[:, usable] = means[:, usable]
        for column in self.momentless:
            low, middle, high = np.quantile(values[:, column], [0.25, 0.5, 0.75])
            values[:, column] = np.arcsinh((values[:, column] - middle) / (high - low))
        return values


@dataclass(frozen=True, eq=False)
class SamplingTask:
    """What a sampling route needs.

    Attributes
    ----------
    target : Differentiable
        The log density, less `constant`.
    reported : Reported
    constant : callable or None
        Gives what `target` leaves out of the evidence; None where the evidence has no meaning.
    exact : Differentiable or None
        The true log density, where `target` only stands in for it.
    subsample_variance : float
        The variance of the stand-in's error.
    funnelled : bool
        Whether hyperparameters among the coordinates make the curvature vary widely.
    jumps : Jumps or None
        Close to the posterior, where trajectories alone would cross it slowly.
    remote : tuple of (int, float)
        Coordinates, each with an unlikely value at which some quantity has most of its variance.
    walls : Walls or None
        Planes near the bulk at which the density ends in a step.
    curved_walls : bool
        Whether there are such walls, but these coordinates bend them.
    """

    target: Differentiable
    reported: Reported
    constant: Callable[[], float] | None
    exact: Differentiable | None = None
    subsample_variance: float = 0.0
    funnelled: bool = False
    jumps: Jumps | None = None
    remote: tuple[tuple[int, float], ...] = ()
    walls: Walls | None = None
    curved_walls: bool = False

    @property
    def multimodal(self) -> bool:
        """Whether several modes are known."""
        return False

    def evidence(self, find: Callable[[], Evidence]) -> Callable[[], Evidence] | None:
        """Turn a way to find the log integral of `target` into a way to find the evidence."""
        if (constant := self.constant) is None:
            return None

        def complete() -> Evidence:
            with np.errstate(all="ignore"), single_threaded_blas():
                found = find()
                value = float(found.value + constant())
            se = float(np.hypot(found.se, self.subsample_variance))
            doubt = found.doubt
            if not doubt and not se <= 0.025 * self.reported.slack:
                doubt = f"The log marginal likelihood is uncertain by about {se:.2g}."
            return Evidence(value, se, doubt)

        return complete


def logged_parameters(problem: Problem) -> Array:
    """Which parameters are the logarithms of what the user reads."""
    layout, logged = problem.layout, np.arange(problem.prior.size) >= problem.layout.size
    for at, (design, place) in enumerate(zip(layout.designs, layout.places, strict=True)):
        logged[place] = design is None and at not in layout.linear
    for part in problem.prior.parts:
        if part.shifted_by is not None:
            logged[part.shifted_by] = False
        if part.correlation is not None:
            logged[part.correlation.positions] = False
    return logged


def _unpooled(problem: Problem) -> tuple[int, ...]:
    layout, found = problem.layout, np.zeros(problem.prior.size, bool)
    for design, place in zip(layout.designs, layout.places, strict=True):
        found[place] = design is not None
    for part in problem.prior.parts:
        found[part.columns] &= not part.depends
    return tuple(np.flatnonzero(found).tolist())


def _level_predictors(problem: Problem) -> Array:
    """The first predictor at each level of each factor, with other columns at their centres.

    A level's coefficient shares the reference level's skew, and its predictions do not.
    """
    design, center, found = problem.rows.designs[0], problem.rows.centers[0], []
    columns, every = design.columns, np.arange(len(center))
    if columns.intercept is not None and len(center) <= _WIDEST_BY_LEVEL:
        values = problem.rows.take(slice(0, _GLANCE_ROWS)).matrices[0].to_array() + center
        indicates = (np.abs(values * (1 - values)) < 1e-9).all(axis=0) & (
            every != columns.intercept
        )
        for name, place in columns.terms.items() if indicates.any() else ():
            curve = name in columns.pools and columns.pools[name].kind != "group"
            if indicates[place].all() and not curve:
                own = np.zeros((len(every[place]) + 1, len(problem.start)))
                own[:, columns.intercept], own[1:, place] = 1, np.eye(len(own) - 1)
                own[:, place] -= center[place]
                found.append(own)
    return np.vstack([np.empty((0, len(problem.start))), *found])
