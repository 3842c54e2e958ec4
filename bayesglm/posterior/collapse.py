"""One Hermite curve for each row, with the moments of a mixture of curves."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from bayesglm.arrays import Array
from bayesglm.linalg.matrix import Matrix
from bayesglm.posterior.arrow import ArrowGaussian
from bayesglm.posterior.hermite import ORDERS, HermiteCurves, from_cumulants
from bayesglm.posterior.mixture import Mixture
from bayesglm.posterior.normals import NormalMixtures, Normals

# With more columns, a few of the components are quicker than common axes.
_MOST_ALIGNED = 128
# The same for a wider core, since that of every component is inverted.
_MOST_IN_CORE = 400
# With fewer levels their sds move the core, which common axes follow better; with 20, worse.
_FEWEST_LINKED = 16
_CACHED_VALUES = 2**16
# The share of the components' differences that their principal axes may leave out.
_LEFT_OUT = 0.02


@dataclass(frozen=True, eq=False)
class CommonAxes:
    """A mixture whose components are taken as uncorrelated on the same axes (Flury 1984).

    That is nearly so where each hyperparameter scales its own coefficients. The mean and the sd
    are exact, and the heaviest component lends its own shape to all.

    Attributes
    ----------
    axes : ndarray
        The covariance of the coefficients with uncorrelated combinations of unit variance.
    apart, variances : ndarray
        Each component's mean and variance on each axis.
    """

    mixture: Mixture
    place: slice
    axes: Array
    apart: Array
    variances: Array

    @classmethod
    def of(cls, mixture: Mixture, place: slice) -> CommonAxes:
        """On the axes along which the components' variances differ most."""
        weights, parts = mixture.nodes.weights, mixture.conditionals
        sd = np.sqrt(mixture.variances[place]) + 1e-150
        units = np.eye(len(parts[0].mean))[place] / sd[:, None]
        apart = ([each.mean[place] for each in parts] - mixture.mean[place]) / sd
        within = np.array([each.covariance_of(units) for each in parts])
        mean = np.tensordot(weights, within, 1)
        values, axes = np.linalg.eigh(mean + (apart.T * weights) @ apart)
        axes, values = axes[:, values > 1e-14], values[values > 1e-14]
        gaps = (whitener := axes / np.sqrt(values)).T @ (within - mean) @ whitener
        whitener = whitener @ (turn := np.linalg.eigh(np.tensordot(weights, gaps @ gaps, 1))[1])
        loadings = (axes * np.sqrt(values) @ turn).T * sd
        variances = (within @ whitener * whitener).sum(axis=1).clip(min=0)
        single = (each.astype(np.float32) for each in (apart @ whitener, variances))
        return cls(mixture, place, loadings, *single)

    def curves(self, matrix: Matrix) -> HermiteCurves:
        """One for each row."""
        weights, count = self.mixture.nodes.weights, matrix.shape[0]
        own = self.mixture.conditionals[weights.argmax()].marginals(matrix, self.place)
        sd, series = np.empty(count), _series_of(own)
        step, weights = max(_CACHED_VALUES // len(self.axes), 256), weights.astype(np.float32)
        for some in (slice(at, at + step) for at in range(0, count, step)):
            along = matrix.take(some).dot(self.axes)
            sd[some] = np.sqrt(np.einsum("an,an->n", along, along))
            along = (along / (sd[some] + 1e-150)).astype(np.float32)
            square = self.variances @ (along * along)
            series[:, some] *= weights @ (square * np.sqrt(square))
            series[:, some] += _series_between(weights, self.apart @ along, square)
        return HermiteCurves(matrix.dot(self.mixture.mean[self.place]), sd, series=series)


@dataclass(frozen=True, eq=False)
class CommonLinks:
    """A mixture of levels with slopes, whose components are taken to link their parts alike.

    They then differ in their means, in each level's covariance given the core, and in each core
    coefficient's variance given the others. The `central` one lends the rest, and its shape.

    Attributes
    ----------
    scores : ndarray
        Each component's place on R principal axes of those differences, after a first of ones.
    core_means, core_variances : ndarray
        R x p: what each axis adds to them.
    means, variances : ndarray
        The same for each level, with the upper triangle of its covariance.
    """

    mixture: Mixture
    place: slice
    central: ArrowGaussian
    scores: Array
    core_means: Array
    core_variances: Array
    means: Array
    variances: Array

    @classmethod
    def of(cls, mixture: Mixture, place: slice) -> CommonLinks:
        """On the axes along which the components differ most."""
        weights, parts = mixture.nodes.weights, cast("list[ArrowGaussian]", mixture.conditionals)
        partition, sd = parts[0].spread.partition, np.sqrt(mixture.variances[place]) + 1e-150
        first, second = np.triu_indices(len(partition.levels))
        apart = np.array([each.mean for each in parts]) - mixture.mean[place]
        core = np.array([1 / np.diag(np.linalg.inv(each.spread.core)) for each in parts])
        own = np.array([each.spread.own.variances[first, second] for each in parts])
        relative = own / sd[partition.levels[[first, second]]].prod(axis=0)
        table = np.c_[apart / sd, core / sd[partition.core] ** 2, relative.reshape(len(own), -1)]
        table -= weights @ table
        products, root = table @ table.T, np.sqrt(weights)
        sizes, axes = np.linalg.eigh(products * np.outer(root, root))
        kept = sizes.cumsum() > _LEFT_OUT * sizes.sum()
        scores = np.c_[np.ones(len(parts)), products * root @ axes[:, kept] / sizes[kept]]
        central, onto = int(np.diag(products).argmin()), scores.T * weights
        core_means, means = partition.split(onto @ apart)
        variances = np.tensordot(onto, own - own[central], 1) * (1 + (first < second))[:, None]
        tables = scores.astype(np.float32), core_means, onto @ (core - core[central])
        by_level = (each.transpose(2, 0, 1).copy() for each in (means, variances))
        return cls(mixture, place, parts[central], *tables, *by_level)

    def curves(self, matrix: Matrix) -> HermiteCurves:
        """One for each row."""
        if (rows := self.central.spread.partition.split_rows(matrix)) is None:
            return collapsed(cast("NormalMixtures", self.mixture.marginals(matrix, self.place)))
        own, weights = self.central.of_rows(rows), self.mixture.nodes.weights.astype(np.float32)
        unit, series = 1 / np.maximum(own.spread, 1e-150), _series_of(own)
        moved = rows.core.dot(self.core_means) * unit
        widened = rows.core_squares(self.core_variances) * unit * unit
        widened[0] += 1
        values = (rows.values * unit).T.copy()
        first, second = np.triu_indices(len(rows.values))
        ratios, step = np.empty(len(unit)), max(_CACHED_VALUES // len(weights), 256)
        for some in (slice(at, at + step) for at in range(0, len(unit), step)):
            level, x = rows.level[some], values[some]
            apart = moved[:, some] + np.einsum("nra,na->rn", self.means[level], x)
            pairs = x.take(first, axis=1) * x.take(second, axis=1)
            within = widened[:, some] + np.einsum("nra,na->rn", self.variances[level], pairs)
            ratios[some] = ratio = within[0] + np.einsum("rn,rn->n", apart, apart)
            # Only now are they free of the data's units, and safe in single precision.
            square = (self.scores @ (within / ratio).astype(np.float32)).clip(min=0)
            apart = self.scores @ (apart / np.sqrt(ratio)).astype(np.float32)
            series[:, some] *= weights @ (square * np.sqrt(square))
            series[:, some] += _series_between(weights, apart, square)
        center = matrix.dot(self.mixture.mean[self.place])
        return HermiteCurves(center, own.spread * np.sqrt(ratios), series=series)


def has_slopes(mixture: Mixture) -> bool:
    """Whether its levels have several effects each."""
    first = mixture.conditionals[0]
    return isinstance(first, ArrowGaussian) and len(first.spread.lean) > 1


def common_curves(mixture: Mixture, place: slice) -> Callable[[Matrix], HermiteCurves] | None:
    """What gives each row one curve at the cost of about two components, if anything does."""
    first: Any = mixture.conditionals[0]
    linked = has_slopes(mixture) and len(first.spread.core) <= _MOST_IN_CORE
    aligned = place.stop <= _MOST_ALIGNED
    if linked and (not aligned or first.spread.partition.levels.shape[1] >= _FEWEST_LINKED):
        return CommonLinks.of(mixture, place).curves
    return CommonAxes.of(mixture, place).curves if aligned else None


def collapsed(mixture: NormalMixtures) -> HermiteCurves:
    """One curve with a mixture's moments, for components that are much alike."""
    weights, parts, sd = mixture.weights, mixture.parts, mixture.sd
    unit = 1 / np.maximum(sd, 1e-150)
    apart, square = (parts.center - mixture.mean) * unit, (parts.spread * unit) ** 2
    within = np.einsum("jn,mjn->mn", weights[:, None] * square * np.sqrt(square), _series_of(parts))
    return HermiteCurves(mixture.mean, sd, series=within + _series_between(weights, apart, square))


def _series_between(weights: Array, apart: Array, square: Array) -> Array:
    """That of a standardised mixture of Normal curves, from their means and variances."""
    away = apart**2
    skewness = weights @ (apart * (away + 3 * square))
    return from_cumulants(skewness, weights @ (away * (away + 6 * square) + 3 * square**2) - 3)


def _series_of(curves: Normals) -> Array:
    if isinstance(curves, HermiteCurves):
        return curves.series
    series = np.zeros((len(ORDERS), *curves.center.shape))
    series[0] = 0 if curves.skewness is None else curves.skewness / 6
    return series
