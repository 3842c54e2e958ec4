"""The smaller problem that is left when some hyperparameters are held at given values."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from bayesglm.arrays import Array, Jet
from bayesglm.data.design.predictors import Layout
from bayesglm.inference.problem import Problem, RowDensity
from bayesglm.linalg.columns import squared
from bayesglm.priors.joint import LOG_FACTOR_LIMIT, JointPrior, PriorPart

_GLANCE_ROWS = 2048


def given(problem: Problem, positions: Array, theta: Array) -> Problem:
    """The problem without the parameters at `positions`, which take their values in `theta`.

    They may be the prior's hyperparameters, or a family's extra parameters that all rows share.
    """
    layout, family = problem.layout, problem.family
    held = {k: theta[p.start] for k, p in enumerate(layout.places) if p.start in positions}
    if held:
        kept = [k for k in range(len(layout.places)) if k not in held]
        ends = np.cumsum([0] + [layout.places[k].stop - layout.places[k].start for k in kept])
        places = tuple(slice(int(a), int(b)) for a, b in pairwise(ends))
        linear = tuple(at for at, k in enumerate(kept) if k in layout.linear)
        layout = Layout(tuple(layout.designs[k] for k in kept), places, linear)
        family = _Held(family, held)
    prior = prior_given(problem.prior, positions, theta)
    start = problem.start
    for part in problem.prior.parts:
        if part.local is not None and part.local[0] in positions:
            # A pruned coefficient's prior is so narrow that no other start would do.
            start = theta.copy() if start is problem.start else start
            start[part.columns[part.scales(theta) == 0]] = 0.0
    start = np.delete(start, positions)
    return replace(problem, layout=layout, family=family, prior=prior, start=start)


def prior_given(prior: JointPrior, positions: Array, theta: Array) -> JointPrior:
    """The prior of the other parameters; the density of those that are held is left out."""
    moved = np.cumsum(~np.isin(np.arange(prior.size), positions)) - 1
    moved[positions] = -1
    parts = tuple(
        _part_given(part, moved, theta) for part in prior.parts if moved[part.columns[0]] >= 0
    )
    learned = tuple(int(moved[at]) for at in prior.learned if moved[at] >= 0)
    return replace(prior, size=prior.size - len(positions), parts=parts, learned=learned)


def _part_given(part: PriorPart, moved: Array, theta: Array) -> PriorPart:
    changes: dict[str, object] = {"columns": moved[part.columns]}
    loc, scale = part.loc, part.scale
    if (at := part.scaled_by) is not None:
        changes["scaled_by"] = None if moved[at] < 0 else int(moved[at])
        scale = scale * np.exp(theta[at]) if moved[at] < 0 else scale
    if (at := part.shifted_by) is not None:
        changes["shifted_by"] = None if moved[at] < 0 else int(moved[at])
        loc = loc + theta[at] if moved[at] < 0 else loc
    if (scaling := part.scaling) is not None:
        free = moved[scaling.positions] >= 0
        changes["scaling"] = None
        if free.any():
            values = theta[scaling.positions]
            changes["scaling"] = _PartlyHeld(scaling, values, free, moved[scaling.positions[free]])
        else:
            factors = scaling.log_factors(theta[scaling.positions])
            scale = scale * np.exp(factors.clip(-LOG_FACTOR_LIMIT, LOG_FACTOR_LIMIT))
    if (joint := part.correlation) is not None:
        free = moved[joint.positions] >= 0
        values, positions = theta[joint.positions], moved[joint.positions[free]]
        changes["correlation"] = _PartlyHeld(joint, values, free, positions)
    if part.local is not None:
        changes["local"] = moved[part.local] if (moved[part.local] >= 0).all() else None
    return replace(part, loc=loc, scale=scale, **changes)  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class _PartlyHeld:
    """A `Scaling` or a `Correlation`, with some of its hyperparameters at given values."""

    whole: Any
    values: Array
    free: Array
    positions: Array

    @property
    def reshapes(self) -> bool:
        return self.whole.reshapes

    def log_factors(self, values: Array) -> Array:
        return self.whole.log_factors(self._filled(values))

    def pullback(self, values: Array, slopes: Array) -> Array:
        return self.whole.pullback(self._filled(values), slopes)[..., self.free]

    @property
    def pattern(self) -> tuple[Array, Array, Array]:
        return self.whole.pattern

    def precision(self, values: Array) -> tuple[Array, Array]:
        return self.whole.precision(self._filled(values))

    def _filled(self, values: Array) -> Array:
        whole = np.broadcast_to(self.values, (*values.shape[:-1], len(self.values))).copy()
        whole[..., self.free] = values
        return whole


@dataclass(frozen=True, eq=False)
class _Held:
    """A family with some of its predictors constant."""

    family: RowDensity
    held: dict[int, float]

    def inverse_link(self, eta: Array) -> Array:
        return self.family.inverse_link(eta)

    @property
    def wide_sd(self) -> float:
        return self.family.wide_sd

    @property
    def smooth(self) -> bool:
        return self.family.smooth

    @property
    def heavy_tailed(self) -> bool:
        return self.family.heavy_tailed

    @property
    def predictor_domain(self) -> tuple[float, float]:
        return self.family.predictor_domain

    @property
    def has_edge(self) -> bool:
        return self.family.has_edge

    @property
    def plateau_sides(self) -> tuple[int, ...]:
        return tuple(side for k, side in enumerate(self.family.plateau_sides) if k not in self.held)

    @property
    def zero_part(self) -> RowDensity | None:
        return None if len(self.family.plateau_sides) - 1 in self.held else self.family.zero_part

    @property
    def linear_gaussian(self) -> bool:
        return self.family.linear_gaussian

    @property
    def known_sigma(self) -> float | None:
        return float(np.exp(self.held[1])) if self.linear_gaussian else None

    def evaluate(self, y: Array, eta: list[Array], size: Array | None, order: int) -> Jet:
        whole = list(eta)
        for index, value in self.held.items():
            whole.insert(index, np.array([value]))
        jet = self.family.evaluate(y, whole, size, order)
        free = [index for index in range(len(whole)) if index not in self.held]
        gradient = [jet.gradient[a] for a in free] if order >= 1 else []
        hessian = [[jet.hessian[a][b] for b in free] for a in free] if order >= 2 else []
        return Jet(jet.value, gradient, hessian)

    def constant(self, y: Array, size: Array | None) -> Array:
        return self.family.constant(y, size)


def units(problem: Problem, positions: Array | slice) -> Array:
    """A typical change in some parameters: one for a logarithm, a prior's scale for a location.

    A coefficient's is the power of ten that moves its predictor by about one, or by the noise.
    """
    found, layout = np.ones(problem.prior.size), problem.layout
    for part in problem.prior.parts:
        if part.shifted_by is not None:
            found[part.shifted_by] = np.exp(part.at(problem.start)[1].mean())
    wanted = np.arange(len(found))[positions]
    for k, (design, place) in enumerate(zip(layout.designs, layout.places, strict=True)):
        if design is not None and ((place.start <= wanted) & (wanted < place.stop)).any():
            found[place] = 10 ** np.log10(_coefficient_units(problem, k)).round()
    return found[positions]


def _coefficient_units(problem: Problem, k: int) -> Array:
    rows, family = problem.rows, problem.family
    block = rows.take(np.arange(0, rows.n_rows, rows.n_rows // _GLANCE_ROWS + 1))
    predictors, ones, noise = problem.layout.predictors(block), np.ones(block.n_rows), 1.0
    if k == 0 and (family.inverse_link(line := np.array([[2.0, 3.0]])) == line).all():
        y, size = block.observed.y, block.observed.size
        assert y is not None
        curvatures = family.evaluate(y, predictors.at(problem.start), size, 2).hessian[0][0]
        noise = np.mean(abs(curvatures)) ** -0.5
    # This size of a column is that of its entries that count, however rare they are.
    squares = squared(predictors.matrices[k])
    found = noise * np.sqrt(squares.pullback(ones) / squared(squares).pullback(ones))
    return np.where((found > 0) & (found < np.inf), found, 1.0)
