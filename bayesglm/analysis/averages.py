"""Means averaged over the population of some groups' effects."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import combinations, product
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import hadamard
from scipy.special import softmax

from bayesglm.analysis.utilities import MOST_SD, average_softmax
from bayesglm.arrays import Array
from bayesglm.families.base import Family
from bayesglm.linalg.interpolation import bilinear, cubic_spline
from bayesglm.linalg.quadrature import mirrored_normals, normal_rule
from bayesglm.priors.densities import NormalDensity
from bayesglm.priors.joint import Density

Mean: TypeAlias = Callable[[list[Array]], Array]

# Rules by the largest sd of the effects at which they give a logistic or exponential mean to 1e-4.
# The second comes from about as many sds out as the sd is large.
_RULES = {0.6: (5,), 1.05: (8,), 1.5: (12,), 2.7: (30,), 5.0: (66, 9.0), np.inf: (190, 13.0)}
_EVEN_POINTS = 512
# For other effects, nodes spread out as a sinh. They end where a ten-millionth is left, and give a
# probability above 1e-5 to 0.3%.
_SINH_GRID, _LEAST_WEIGHT = np.arange(-16.5, 16.6, 0.15), 1e-7
# A table's step, which keeps an exponential to 1e-7, and the values that repay each knot.
_STEP, _FEWEST_TABULATED = 0.07, 12
# On the link's scale, planes between these predictors and sds are as good as the nodes.
_PREDICTORS, _SDS = np.linspace(-16, 16, 513), np.linspace(0, 5, 321)


class Axis(NamedTuple):
    """An independent source of group effects, with m x n or m x 1 sds."""

    predictor: int
    sd: Array
    density: Density


Average: TypeAlias = Callable[[list[Array], list[Axis]], Array]


@dataclass(frozen=True, eq=False)
class PopulationMean:
    """The mean of one predictor over effects with a `density`, for any scale in each row."""

    family: Family
    density: Density = field(default_factory=NormalDensity)

    def at(self, eta: Array, sd: Array) -> Array:
        """From a table if the values are many, as far as that reaches."""
        return self._found(eta, sd, self.family.link.inverse, np.asarray)

    def linked(self, eta: Array, sd: Array) -> Array:
        """The same on the link's scale."""
        return self._found(eta, sd, np.asarray, self.family.link)

    def _found(self, eta: Array, sd: Array, of_table: Callable, of_means: Callable) -> Array:
        if eta.size < _FEWEST_TABULATED * len(_PREDICTORS) or self._table is None:
            return of_means(self._by_nodes(eta, sd))
        found = of_table(bilinear(_SDS, _PREDICTORS, self._table, sd, eta))
        if (left := np.isnan(found)).any():
            found[left] = of_means(self._by_nodes(eta[left], np.broadcast_to(sd, eta.shape)[left]))
        return found

    @cached_property
    def _table(self) -> Array | None:
        """None for a link with a pole or an end, near which it bends on the data's own scale."""
        if not (np.diff(self.family.mean([_PREDICTORS])) >= 0).all():
            return None
        found = self.family.link(self._by_nodes(_PREDICTORS, _SDS[:, None]))
        return np.where(np.isfinite(found), found, np.nan)

    def _by_nodes(self, eta: Array, sd: Array) -> Array:
        """Each value on no more nodes than its sd needs."""
        eta, sd = np.broadcast_arrays(eta, sd)
        found, least = np.full(sd.shape, np.nan), -np.inf
        for most in _RULES:
            if (some := (least < sd) & (sd <= most)).any():
                center, spread = eta[some], sd[some]
                nodes = zip(*_nodes(self.density, most), strict=True)
                found[some] = sum(w * self.family.mean([center + z * spread]) for z, w in nodes)
            least = most
        return found


def averaged(mean: Mean, eta: list[Array], axes: list[Axis], alone: PopulationMean | None) -> Array:
    """The `mean` of some predictors, averaged along axes; it may be that of the first `alone`.

    Where many rows share their sds as well, that is one curve, which is cheaper to tabulate.
    """
    if not axes:
        return mean(eta)
    shared = all(axis.sd.shape[-1] == 1 for axis in axes)
    if alone and shared and eta[0].size:
        ends, others = (eta[0].min(), eta[0].max()), [each[..., :1] for each in eta[1:]]
        count = np.ptp(ends) / _STEP + 4
        if count > 4 and _FEWEST_TABULATED * count * len(axes[0].sd) <= eta[0].size:
            knots = np.linspace(*ends, int(count))
            table = _by_rule(mean, [knots[None], *others], axes, *_rule(axes))
            if np.isfinite(table).all():
                return cubic_spline(knots, table, eta[0])
    many = not shared or eta[0].size > len(_PREDICTORS) * len(_SDS)
    if alone and many and len(axes) == 1 and axes[0].density.gaussian:
        return alone.at(eta[0], axes[0].sd)
    return _by_rule(mean, eta, axes, *_rule(axes))


def averaged_softmax(mean: Mean, eta: list[Array], axes: list[Axis], count: int) -> Array:
    """`averaged` for `count` unordered classes, whose first has no predictor unless all do."""
    if not (axes and all(axis.density.gaussian for axis in axes)):
        return averaged(mean, eta, axes, None)
    sds = [np.zeros(())] * count
    for axis in axes:
        sds[axis.predictor - len(eta)] = axis.sd
    found = average_softmax([np.zeros(())] * (count - len(eta)) + eta, sds)
    if (wide := reduce(np.maximum, sds) > MOST_SD).any():
        wide = np.broadcast_to(wide, eta[0].shape)
        own = [axis._replace(sd=np.broadcast_to(axis.sd, wide.shape)[wide]) for axis in axes]
        found[:, wide] = averaged(mean, [each[wide] for each in eta], own, None)
    return found


def rough_log_odds(eta: list[Array], axes: list[Axis], count: int) -> Array:
    """Those of `averaged_softmax`, with each pair's attenuated (Zeger, Liang and Albert 1988)."""
    centers = [np.float32(0)] * (count - len(eta)) + [each.astype(np.float32) for each in eta]
    variances: list[Any] = [0.0] * count
    for axis in axes:
        variances[axis.predictor - len(eta)] += np.pi / 8 * axis.sd**2
    against = np.zeros((count, *eta[0].shape), np.float32)
    for one, other in combinations(range(count), 2):
        damping = np.sqrt(1 + variances[one] + variances[other], dtype=np.float32)
        against[one] += (odds := np.exp((centers[other] - centers[one]) / damping))
        against[other] += 1 / odds
    return -np.log(against).astype(float)


def by_few_points(mean: Mean, eta: list[Array], axes: list[Axis]) -> Array:
    """A rough `averaged`, from the corners of a design that gives each effect its variance."""
    signs = hadamard(2 ** len(axes).bit_length())[:, 1 : len(axes) + 1]
    return _by_rule(mean, eta, axes, signs, np.full(len(signs), 1 / len(signs)))


def anchored(rough: Average, exact: Average, eta: list[Array], axes: list[Axis]) -> Array:
    """A `rough` average, moved to meet the `exact` one in the middle of each row's values."""

    def middle(values: Array) -> Array:
        return values.mean(axis=tuple(range(values.ndim - 1)), keepdims=True)

    middles = list(map(middle, eta)), [axis._replace(sd=middle(axis.sd)) for axis in axes]
    return rough(eta, axes) + (exact(*middles) - rough(*middles))


def _by_rule(mean: Mean, eta: list[Array], axes: list[Axis], points: Any, weights: Any) -> Array:
    total: Any = 0.0
    for point, weight in zip(points, weights, strict=True):
        moved = list(eta)
        for axis, z in zip(axes, point, strict=True):
            moved[axis.predictor] = moved[axis.predictor] + z * axis.sd
        total = total + weight * mean(moved)
    return np.asarray(total)


def _rule(axes: list[Axis]) -> tuple[Any, Any]:
    """Points and weights over the standardised effects."""
    if len(axes) <= 1 + all(density.gaussian for *_, density in axes):
        rules = [_nodes(own, np.quantile(sd.max(axis=-1, initial=0), 0.99)) for _, sd, own in axes]
        weights = reduce(np.multiply.outer, [each for _, each in rules], np.ones(1))
        return list(product(*(nodes for nodes, _ in rules))), weights.ravel()
    points, rng = mirrored_normals(_EVEN_POINTS, len(axes)), np.random.default_rng(0)
    for at, (*_, density) in enumerate(axes):
        if not density.gaussian:
            drawn = density.sample((128 * _EVEN_POINTS,), rng)
            strata = np.median(np.sort(np.r_[drawn, -drawn]).reshape(_EVEN_POINTS, -1), axis=1)
            points[:, at] = strata[points[:, at].argsort().argsort()]
    return points, np.full(_EVEN_POINTS, 1 / _EVEN_POINTS)


def _nodes(density: Density, sd: float) -> tuple[Array, Array]:
    """Points and weights for one standardised effect, with a scale up to `sd`."""
    if density.gaussian:
        return normal_rule(*next(_RULES[at] for at in _RULES if not sd > at))
    nodes = np.sinh(_SINH_GRID) / 4
    weights = softmax(density.evaluate(nodes, 0).value + np.log(np.cosh(_SINH_GRID)))
    kept = np.minimum(weights.cumsum(), weights[::-1].cumsum()[::-1]) > _LEAST_WEIGHT
    return nodes[kept], weights[kept] / weights[kept].sum()
