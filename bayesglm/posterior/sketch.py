"""Stand-ins for a posterior that give each row one Hermite curve, in a few operations.

Draws are sketched by their mean, their covariance and a few skewed directions, and a mixture on
common axes or links, or by a few of its components. Whoever uses a sketch checks it against the
posterior.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from scipy.special import ndtr

from bayesglm.arrays import Array
from bayesglm.data.design.predictors import Predictors
from bayesglm.data.design.threads import in_order
from bayesglm.linalg.interpolation import nonnegative_fit, ridge
from bayesglm.linalg.matrix import Matrix
from bayesglm.posterior.base import Marginals, Posterior
from bayesglm.posterior.collapse import collapsed, common_curves
from bayesglm.posterior.draws import DrawnMarginals, Draws
from bayesglm.posterior.hermite import ORDERS, HermiteCurves
from bayesglm.posterior.independent import Independent
from bayesglm.posterior.linear import LinearPosterior
from bayesglm.posterior.mixture import Mixture
from bayesglm.posterior.normals import NormalMixtures, Normals
from bayesglm.posterior.pinned import Pinned
from bayesglm.posterior.pruned import pruned

# Past this, a row's variance costs as much as its draws do.
_MOST_COLUMNS = 3000
_SCORES = np.linspace(-2.6, 2.6, 27)
_COMPONENTS = (1, 2, 3, 5, 8, 13)
_CACHED_VALUES = 2**16
# The share of a mixture's time that goes into its components, and not into its moments and limits.
_FOR_COMPONENTS = 0.35
# A row on common axes costs about what this many components do.
_ALIGNED_COMPONENTS = 2


@dataclass(frozen=True, eq=False)
class Sketch(Posterior):
    """`whole`, but with the marginals of the predictor at `place` from `curves`.

    A row's `cost` is a share of what it would be with `whole`.
    """

    whole: Posterior
    place: slice
    curves: Callable[[Matrix], Normals]
    cost: float = 0.0

    @property
    def mean(self) -> Array:
        return self.whole.mean

    @property
    def covariance(self) -> Array:
        return self.whole.covariance

    def marginals(self, matrix: Matrix, place: slice) -> Marginals:
        return self.curves(matrix) if place == self.place else self.whole.marginals(matrix, place)

    def sample(self, draws: int, rng: np.random.Generator) -> Array:
        return self.whole.sample(draws, rng)

    def points(self, count: int) -> tuple[Array, Array]:
        return self.whole.points(count)

    def row_covariances(self, predictors: Predictors) -> Array:
        return self.whole.row_covariances(predictors)

    def with_noise(self, matrix: Matrix, place: slice, size: Array | None) -> Marginals | None:
        return self.whole.with_noise(matrix, place, size)


def sketchers(posterior: Posterior, place: slice, survey: Matrix) -> list[OfDraws | OfMixture]:
    """What makes sketches for rows like a survey's, cheapest first; none if there is no need."""
    inner = posterior.free if isinstance(posterior, Pinned) else posterior
    if isinstance(inner, Independent) and not place.start:
        inner = inner.parts[0]
    if isinstance(inner, Draws) and 0 < place.stop <= _MOST_COLUMNS:
        draws = Draws(inner.values[:, place], inner.weights)
        return [
            OfDraws(posterior, place, draws, 384, 2**14, (0, 6, 24, 96)),
            OfDraws(posterior, place, draws, 2048, 2**17, (24, 96, 384)),
        ]
    quick = pruned(inner, survey)
    if quick is not inner or isinstance(inner, Mixture | LinearPosterior):
        return [OfMixture(posterior, place, quick, survey, 384)]
    return []


@dataclass(frozen=True, eq=False)
class OfDraws:
    """Sketches of the `draws` of one predictor's coefficients, with each count of `directions`.

    They are fitted to about `n_rows` rows, whose shapes come from up to `n_draws` even draws.
    """

    whole: Posterior
    place: slice
    draws: Draws
    n_rows: int
    n_draws: int
    directions: tuple[int, ...]

    def _sd(self, matrix: Matrix) -> Array:
        return np.sqrt(matrix.paired(self.draws.covariance, matrix).clip(min=1e-300))

    def candidates(self, matrix: Matrix) -> Iterator[Sketch]:
        """Ever more detailed sketches, fitted to some rows.

        By Mehler's formula, a row inherits the term of order m from a direction as the (m + 1)th
        power of their correlation. The directions are those of the rows that are fitted worst.
        """
        yield self.plainest()
        units = matrix.to_array() / self._sd(matrix)[:, None]
        series = self.series(units, _SCORES, np.exp(-(_SCORES**2) / 4))
        loadings = units @ self.draws.covariance
        overlap = loadings @ units.T
        left, kernel = series.copy(), overlap**2 * overlap + 1e-3 * np.eye(len(units))
        chosen: list[int] = []
        for count in self.directions:
            while len(chosen) < min(count, len(units) // 2):
                chosen.append(worst := int(abs(left[0]).argmax()))
                column = kernel[worst] / kernel[worst, worst]
                left -= np.outer(left[:, worst], column)
                kernel -= np.outer(kernel[worst], column)
                kernel[np.diag_indices_from(kernel)] += 1e-9
            # Many slightly skewed directions add up to a skew that is linear in the row.
            common = [overlap / 3, np.ones((len(units), 1))]
            fits = [
                ridge(np.hstack([overlap[:, chosen] ** (order + 1), common[order % 2]]), own)
                for order, own in zip(ORDERS, series, strict=True)
            ]
            weights, rest = (
                np.array([f[: len(chosen)] for f in fits]),
                [f[len(chosen) :] for f in fits],
            )
            lines, constants = np.array(rest[::2]) @ loadings / 3, np.array(rest[1::2])
            directions = np.vstack([lines, loadings[chosen]])
            yield Sketch(
                self.whole, self.place, partial(self._bent, directions, weights, constants)
            )

    def plainest(self) -> Sketch:
        """The sketch by Normal curves."""
        return Sketch(self.whole, self.place, self._normal)

    def _normal(self, matrix: Matrix) -> Normals:
        return Normals(matrix.dot(self.draws.mean), self._sd(matrix))

    def _bent(self, directions: Array, weights: Array, constants: Array, matrix: Matrix) -> Normals:
        normal, step = self._normal(matrix), max(_CACHED_VALUES // len(directions), 256)
        series = np.empty((len(ORDERS), matrix.shape[0]))
        for first in range(0, matrix.shape[0], step):
            some = slice(first, first + step)
            shared = matrix.take(some).dot(directions) / normal.spread[some]
            series[::2, some], series[1::2, some] = shared[:2], constants
            power = shared[2:] ** 2
            for at, own in enumerate(weights):
                power *= shared[2:]
                series[at, some] += own @ power
        return HermiteCurves(normal.center, normal.spread, series=series)

    def series(self, units: Array, scores: Array, weights: Array) -> Array:
        """The series of some combinations, by weighted least squares on their quantiles."""
        values = self.draws.values
        if np.ptp(self.draws.weights) or len(values) > self.n_draws:
            values = self.draws.sample(self.n_draws, np.random.default_rng(0))

        def standard(some: Array) -> Array:
            drawn = DrawnMarginals((some @ values.T).T, np.full(len(values), 1 / len(values)))
            return (drawn.quantile(ndtr(scores)) - drawn.mean) / np.maximum(drawn.sd, 1e-150)

        pieces = [units[at : at + 16] for at in range(0, len(units), 16)]
        table = np.hstack(list(in_order(standard, pieces)))
        terms = hermevander(scores, 5)[:, 1:]
        return np.linalg.lstsq(terms * weights[:, None], table * weights[:, None])[0][1:]


@dataclass(frozen=True, eq=False)
class OfMixture:
    """Sketches of a posterior whose marginals are mixtures of Normal curves, on `n_rows` rows."""

    whole: Posterior
    place: slice
    inner: Any
    survey: Matrix
    n_rows: int

    def candidates(self, matrix: Matrix) -> Iterator[Sketch]:
        """Sketches with ever more components, weighted to give some rows their moments."""
        if self._aligned is not None:
            yield self._aligned
        if isinstance(inner := self.inner, Mixture):
            mixture: Any = inner.marginals(matrix, self.place)
            sd = np.maximum(mixture.sd, 1e-150)
            apart, square = (
                (mixture.parts.center - mixture.mean) / sd,
                (mixture.parts.spread / sd) ** 2,
            )
            moments = [apart, apart**2 + square, apart * square, square**2 / 4]
            table = np.hstack([*moments, np.full((len(apart), 1), 1e3)]).T
            wanted, chosen = table @ mixture.weights, list[int]()
            while len(chosen) < min(_COMPONENTS[-1], len(apart) - 1):
                others = [at for at in range(len(apart)) if at not in chosen]
                tried = {at: nonnegative_fit(table[:, [*chosen, at]], wanted) for at in others}
                chosen.append(best := min(tried, key=lambda at: tried[at][1]))
                if len(chosen) in _COMPONENTS:
                    nodes = Draws(inner.nodes.values[chosen], tried[best][0] / tried[best][0].sum())
                    parts = tuple(inner.conditionals[at] for at in chosen)
                    yield self._sketch(replace(inner, nodes=nodes, conditionals=parts))
        yield self._sketch(self.inner)

    def plainest(self) -> Sketch:
        """A sketch by one curve with the moments of all the components."""
        return self._aligned or self._sketch(self.inner)

    @cached_property
    def _aligned(self) -> Sketch | None:
        count = len(self.inner.conditionals) if isinstance(self.inner, Mixture) else 0
        if count <= _ALIGNED_COMPONENTS:
            return None
        curves = common_curves(self.inner, self.place, self.survey)
        cost = _ALIGNED_COMPONENTS / count * _FOR_COMPONENTS
        return None if curves is None else Sketch(self.whole, self.place, curves, cost)

    def _sketch(self, inner: Posterior) -> Sketch:
        def curves(matrix: Matrix) -> Normals:
            found: Any = inner.marginals(matrix, self.place)
            if not isinstance(found, NormalMixtures):
                return found
            return replace(collapsed(found), center=matrix.dot(self._mean))

        share = (
            len(inner.conditionals) / len(self.inner.conditionals)
            if isinstance(inner, Mixture)
            else 1
        )
        return Sketch(self.whole, self.place, curves, share * _FOR_COMPONENTS)

    @cached_property
    def _mean(self) -> Array:
        return self.whole.mean[self.place]
