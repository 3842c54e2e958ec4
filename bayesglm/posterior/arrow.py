"""A Gaussian in block-arrow form, with series along the directions that are skewed."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array
from bayesglm.linalg.arrow import MOST_DENSE_VALUES, ArrowCovariance, RowMoments, SplitRows
from bayesglm.linalg.levels import ChainedLevels, recoloured
from bayesglm.linalg.matrix import Matrix
from bayesglm.linalg.quadrature import mirrored_normals
from bayesglm.posterior.crossings import Crossings, Squares
from bayesglm.posterior.gaussian import square_root
from bayesglm.posterior.hermite import (
    ORDERS,
    HermiteCurves,
    covariance_of_terms,
    curved_terms,
    linear_term,
)
from bayesglm.posterior.large import LargePosterior
from bayesglm.posterior.normals import Normals

_CACHED_VALUES = 2**16
# As in `linear_term`. So many steps find the room for half a variance to 0.1%.
_MOST_CURVED, _ROOM_STEPS = 0.9, 4


@dataclass(frozen=True, eq=False)
class CornishFisher:
    """Hermite series along some directions of the core, and along a few for each level.

    Attributes
    ----------
    core_directions : ndarray
        R x p combinations of the core, each with unit variance.
    core_series : ndarray
        4 x R.
    level_directions : ndarray
        J x 2 x d x L weights on each level's `lean @ core` and on its own variation, for unit
        variance; zero where a level needs fewer directions.
    level_series : ndarray
        4 x J x L.
    ridges : tuple of ndarray
        K x p uncorrelated combinations s of the core. Then weights g on the core, K x p, and on
        the levels' own variation, K x d x L: the mean given s moves by s^2 - 1 times the
        covariance with g. Only joint draws show this.
    crossings : Crossings or None
    """

    schema = "posterior.cornish_fisher"

    core_directions: Array
    core_series: Array
    level_directions: Array
    level_series: Array
    ridges: tuple[Array, Array, Array]
    crossings: Crossings | None = None


@dataclass(frozen=True, eq=False)
class ArrowGaussian(LargePosterior):
    """The mean's coefficients, with the mean `center` and the covariance `spread`."""

    schema = "posterior.block_arrow_gaussian"

    center: Array
    spread: ArrowCovariance
    expansion: CornishFisher | None = None

    @property
    def mean(self) -> Array:
        return self.center

    @property
    def variances(self) -> Array:
        return self.spread.variances

    def covariance_of(self, combinations: Array) -> Array:
        return sparse.csr_array(combinations) @ self.spread.times(combinations).T

    def covariance_with(self, combinations: Array) -> Array:
        return self.spread.times(combinations)

    def paired(self, left: Matrix, here: slice, right: Matrix, there: slice) -> Array:
        if (rows := self.spread.partition.split_rows(left)) is None:
            return self._across_levels(left).spread ** 2
        return self.spread.of_rows(rows).variance

    def marginals(self, matrix: Matrix, place: slice) -> Normals:
        if (rows := self.spread.partition.split_rows(matrix)) is None:
            return self._across_levels(matrix)
        return self.of_rows(rows)

    def of_rows(self, rows: SplitRows) -> Normals:
        """The `marginals` of rows that are split already."""
        moments = self.spread.of_rows(rows)
        mean, sd = rows.dot(*self._split_center), np.sqrt(moments.variance)
        if self.expansion is None:
            return Normals(mean, sd)
        unit = 1 / np.maximum(sd, 1e-150)
        series = self._of_level(moments, rows.level, unit)
        if (crossings := self.expansion.crossings) is not None:
            series[0] += crossings.of_rows(self.spread, rows, moments) * unit * unit * unit / 6
        return HermiteCurves(mean, sd, series=series + self._through_core(rows, unit))

    def _through_core(self, rows: SplitRows, unit: Array) -> Array:
        """The series that rows have from the core, given one over their sds."""
        found = np.zeros((len(ORDERS), len(unit)))
        step = max(_CACHED_VALUES // max(len(self._loadings), 1), 256)
        for first in range(0, len(unit) if len(self._loadings) else 0, step):
            some = slice(first, first + step)
            own = rows if len(unit) <= step else rows.take(some)
            found[:, some] = self._of_core(self.spread.with_core(own, self._loadings) * unit[some])
        return found

    def sample(self, draws: int, rng: np.random.Generator) -> Array:
        return self.from_normals(rng.standard_normal((draws, len(self.center))))

    def points(self, count: int) -> tuple[Array, Array]:
        theta = self.from_normals(mirrored_normals(self.affordable(count), len(self.center)))
        return theta, np.full(len(theta), 1 / len(theta))

    def from_normals(self, normals: Array, gains: Array | None = None) -> Array:
        """The parameter vectors that rows of standard Normal values stand for.

        Each draw's d x d x L `gains` are added to the levels' covariances given the core.
        """
        spread, expansion, width = self.spread, self.expansion, len(self.spread.core)
        core = normals[:, :width] @ self._root.T
        own = spread.own.colour(
            normals[:, width:].reshape(len(normals), *spread.partition.levels.shape)
        )
        crossed = (
            0.0
            if self._squares is None
            else self._squares.added(spread.partition.join(core, own + spread.follow(core)))
        )
        if expansion is not None:
            axes, with_core, with_own = expansion.ridges
            # The linear term gives back the variance that the square adds.
            squares = (core @ axes.T) ** 2 - 1 - core @ with_core.T
            squares -= np.tensordot(own, with_own, ((1, 2), (1, 2)))
            own += self._skews(own, spread.follow(core))
            along = curved_terms(expansion.core_series, core @ expansion.core_directions.T)
            core += along @ self._loadings + squares @ with_core @ spread.core
            core -= normals[:, :width] @ self._room[0] @ self._room[1]
            if len(axes):
                own += np.tensordot(squares, spread.own.solve(with_own), 1)
        if gains is not None:
            own = recoloured(own, spread.own.variances, gains)
        return self.center + crossed + spread.partition.join(core, own + spread.follow(core))

    def _skews(self, own: Array, followed: Array) -> Array:
        """What the levels' series add to draws of their own variation."""
        assert self.expansion is not None
        (on_lean, on_own), series = (
            self.expansion.level_directions.swapaxes(0, 1),
            self.expansion.level_series,
        )
        z = np.einsum("kal,mal->mkl", on_own, own) - np.einsum("kal,mal->mkl", on_lean, followed)
        loadings, room = self._level_loadings
        curved = np.einsum("kal,mkl->mal", loadings, curved_terms(series, z))
        return curved - np.einsum("kal,mkl->mal", room, z)

    def _of_core(self, correlations: Array) -> Array:
        """The series that R x n correlations with the core's directions bring."""
        assert self.expansion is not None
        power, found = correlations**2, []
        for coefficients in self.expansion.core_series:
            power *= correlations
            found.append(coefficients @ power)
        return np.array(found)

    def _of_level(self, moments: RowMoments, level: Array, unit: Array) -> Array:
        """The series that each row has from its level, beyond what comes through the core."""
        assert self.expansion is not None
        found, expansion = np.zeros((len(ORDERS), len(level))), self.expansion
        for direction, series in zip(
            expansion.level_directions, expansion.level_series.swapaxes(0, 1), strict=True
        ):
            on_lean, on_own = direction.take(level, axis=-1)
            through_core = (on_lean * moments.with_lean).sum(axis=0) * unit
            both = np.array(
                [through_core + (on_own * moments.with_own).sum(axis=0) * unit, through_core]
            )
            power = both**2
            for total, terms in zip(found, series.take(level, axis=-1), strict=True):
                power *= both
                total += terms * (power[0] - power[1])
        return found

    def _across_levels(self, matrix: Matrix) -> Normals:
        """The marginals of rows that may each involve several levels."""
        spread, found = self.spread, []
        step = max(MOST_DENSE_VALUES // len(self.center), 1)
        for first in range(0, matrix.shape[0], step):
            rows = matrix.take(slice(first, first + step)).to_array()
            moved = spread.times(rows)
            sd = np.sqrt(np.vecdot(moved, rows).clip(min=1e-300))
            series = np.zeros((len(ORDERS), len(rows)))
            if self.expansion is not None:
                core, levels = spread.partition.split(moved)
                series = self._of_core(self.expansion.core_directions @ core.T / sd)
                every = np.arange(levels.shape[-1])
                direct = spread.own.within(spread.partition.split(rows)[1])
                for at, (lean, total) in enumerate(zip(-spread.follow(core), levels, strict=True)):
                    own = total + lean
                    added = self._of_level(RowMoments(sd, lean, own), every, 1 / sd[at])
                    if isinstance(spread.own, ChainedLevels):
                        # A level's series holds its neighbours' skew, so only its weight counts.
                        added *= direct[at] * own / (own * own + 1e-300)
                    series[:, at] += added.sum(axis=1)
            found.append(np.vstack([rows @ self.center, sd, series]))
        mean, sd, *terms = np.hstack(found)
        return (
            Normals(mean, sd)
            if self.expansion is None
            else HermiteCurves(mean, sd, series=np.array(terms))
        )

    @cached_property
    def _split_center(self) -> tuple[Array, Array]:
        return self.spread.partition.split(self.center)

    @cached_property
    def _squares(self) -> Squares | None:
        crossings = None if self.expansion is None else self.expansion.crossings
        return None if crossings is None else crossings.squares(self.spread)

    @cached_property
    def _root(self) -> Array:
        return square_root(self.spread.core)

    @cached_property
    def _room(self) -> tuple[Array, Array]:
        """Two factors of what the core's root gives up, to make room for the series' variance.

        It is found for all directions together, since the series of similar ones may cancel.
        """
        assert self.expansion is not None
        whitened = self.expansion.core_directions @ self._root
        span, within = np.linalg.qr(whitened.T)
        added = covariance_of_terms(self.expansion.core_series, whitened @ whitened.T)
        shares, turns = np.linalg.eigh(within @ added @ within.T)
        axes = span @ turns
        return axes * (1 - linear_term(shares)), (self._root @ axes).T

    @cached_property
    def _level_loadings(self) -> tuple[Array, Array]:
        """How a level moves with each of its series, and what it gives up for their variance."""
        assert self.expansion is not None
        spread, directions = self.spread, self.expansion.level_directions
        on_own, overlap = directions[:, 1], spread.overlap(directions[:, None], directions)
        loadings = spread.own.within(on_own * gain(spread, on_own)[:, None])
        added = covariance_of_terms(self.expansion.level_series, overlap)
        added *= _MOST_CURVED / (added * overlap).sum(axis=(0, 1)).clip(min=_MOST_CURVED)
        # With `room` taken from the linear terms, 2 room - room overlap room is the variance lost.
        room = added / 2
        for _ in range(_ROOM_STEPS):
            room = (
                added + np.einsum("jkl,kml->jml", room, np.einsum("jkl,kml->jml", overlap, room))
            ) / 2
        return loadings, np.einsum("jkl,kal->jal", room, loadings)

    @cached_property
    def _loadings(self) -> Array:
        """The core's covariance with each of its directions."""
        assert self.expansion is not None
        return self.expansion.core_directions @ self.spread.core


def gain(spread: ArrowCovariance, on_own: Array) -> Array:
    """The factor on each level's series, since the core skews its share only by the cube."""
    shared = 1 - (on_own * spread.own.within(on_own)).sum(axis=-2)
    return 1 + shared + shared**2
