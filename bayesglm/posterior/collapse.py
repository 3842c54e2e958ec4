"""One Hermite curve for each row, with the moments of a mixture of curves."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np

from bayesglm.arrays import Array
from bayesglm.linalg.arrow import ArrowCovariance, SplitRows
from bayesglm.linalg.matrix import Matrix
from bayesglm.posterior.arrow import ArrowGaussian
from bayesglm.posterior.hermite import HermiteCurves, series_of, with_moments
from bayesglm.posterior.mixture import Mixture
from bayesglm.posterior.normals import NormalMixtures

# With more columns, a few of the components are quicker than common axes.
_MOST_ALIGNED = 128
# The same past this total of the cores' cubes, about half a second, since each is inverted.
_MOST_INVERTED = 1e10
_CACHED_VALUES = 2**18
# The share of the components' differences that their principal axes may leave out, in so many rows.
_LEFT_OUT, _WEIGHED_ROWS = 0.005, 1024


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
        sd, shapes = np.empty(count), np.empty((3, count), np.float32)
        step, weights = max(_CACHED_VALUES // len(self.axes), 256), weights.astype(np.float32)
        for some in (slice(at, at + step) for at in range(0, count, step)):
            along = matrix.take(some).dot(self.axes)
            sd[some] = np.sqrt(np.einsum("an,an->n", along, along))
            along = (along / (sd[some] + 1e-150)).astype(np.float32)
            shapes[:, some] = _shapes(weights, self.apart @ along, self.variances @ (along * along))
        series = series_of(own) * shapes[0] + with_moments(*shapes[1:])
        return HermiteCurves(matrix.dot(self.mixture.mean[self.place]), sd, series=series)


@dataclass(frozen=True, eq=False)
class CommonLinks:
    """A mixture over many levels, whose components are taken to link their parts alike.

    They then differ in their means, in the covariance of each level's whole coefficients, and in
    each core coefficient's variance given the others. A whole coefficient includes the fixed effect
    that it departs from, with which it trades variance (Gelfand, Sahu and Carlin 1995).
    The mean and the sd are exact, and the `central` component lends its own shape to all.

    Attributes
    ----------
    spread : ArrowCovariance
        The mixture's own, for a row of one level.
    scores : ndarray
        Each component's place on R principal axes of those differences.
    core_means, core_variances : ndarray
        R x p: what each axis adds to them.
    means, variances : ndarray
        The same for each level, with the upper triangle of its covariance.
    """

    mixture: Mixture
    place: slice
    central: ArrowGaussian
    spread: ArrowCovariance
    scores: Array
    core_means: Array
    core_variances: Array
    means: Array
    variances: Array

    @classmethod
    def of(cls, mixture: Mixture, place: slice, rows: SplitRows) -> CommonLinks:
        """On the axes along which the components differ most in some rows."""
        weights, parts = mixture.nodes.weights, cast("list[ArrowGaussian]", mixture.conditionals)
        spread, values = cast(ArrowCovariance, mixture.spread), rows.values
        sizes = np.linalg.norm(values, axis=1, keepdims=True) + 1e-150
        # The regression of the core's columns on the levels' finds what each effect departs from.
        fixed = np.linalg.pinv((units := values / sizes) @ units.T) @ rows.core.pullback(units)
        cores, owns = zip(*(_centred(each.spread, fixed / sizes) for each in parts), strict=True)
        first, second = np.triu_indices(len(values))
        core, own = np.array(cores), np.array(owns)[:, first, second]
        own *= (1 + (first < second))[:, None]
        apart = spread.partition.split([each.mean for each in parts] - mixture.mean[place])

        variance, pairs = spread.of_rows(rows).variance + 1e-300, values[first] * values[second]
        widened = rows.core_squares(core) + np.einsum("jan,an->jn", own[..., rows.level], pairs)
        table = np.c_[rows.dot(*apart) / np.sqrt(variance), widened / variance]
        table -= weights @ table
        products, root = table @ table.T, np.sqrt(weights)
        sizes, axes = np.linalg.eigh(products * np.outer(root, root))
        kept = sizes.cumsum() > _LEFT_OUT * sizes.sum()
        scores = products * root @ axes[:, kept] / sizes[kept]
        central, onto = parts[np.diag(products).argmin()], scores.T * weights
        tables = scores.astype(np.float32), onto @ apart[0], onto @ core
        by_level = (np.einsum("rj,jal->lra", onto, each, order="C") for each in (apart[1], own))
        return cls(mixture, place, central, spread, *tables, *by_level)

    def curves(self, matrix: Matrix) -> HermiteCurves:
        """One for each row."""
        if (rows := self.spread.partition.split_rows(matrix)) is None:
            return collapsed(cast("NormalMixtures", self.mixture.marginals(matrix, self.place)))
        sd, weights = np.sqrt(self.spread.of_rows(rows).variance), self.mixture.nodes.weights
        unit, shapes = 1 / np.maximum(sd, 1e-150), np.empty((3, len(sd)), np.float32)
        moved = rows.core.dot(self.core_means) * unit
        widened = rows.core_squares(self.core_variances) * unit * unit
        values = (rows.values * unit).T.copy()
        first, second = np.triu_indices(len(rows.values))
        step, weights = max(_CACHED_VALUES // len(weights), 256), weights.astype(np.float32)
        for some in (slice(at, at + step) for at in range(0, len(sd), step)):
            level, x = rows.level[some], values[some]
            apart = moved[:, some] + np.einsum("nra,na->rn", self.means[level], x)
            pairs = x.take(first, axis=1) * x.take(second, axis=1)
            within = widened[:, some] + np.einsum("nra,na->rn", self.variances[level], pairs)
            # Only now are they free of the data's units, and safe in single precision.
            apart, square = apart.astype(np.float32), self.scores @ within.astype(np.float32)
            square += 1 - np.einsum("rn,rn->n", apart, apart)
            shapes[:, some] = _shapes(weights, self.scores @ apart, square.clip(min=0, out=square))
        series = series_of(self.central.of_rows(rows)) * shapes[0] + with_moments(*shapes[1:])
        return HermiteCurves(matrix.dot(self.mixture.mean[self.place]), sd, series=series)


def _centred(spread: ArrowCovariance, fixed: Array) -> tuple[Array, Array]:
    """The core's variances given the others, and the rest of those of `levels + fixed @ core`."""
    core = 1 / np.diag(np.linalg.inv(spread.core))
    shared = spread.follow(moved := fixed @ spread.core)
    own = spread.of_lean + spread.own.variances + shared + shared.swapaxes(0, 1)
    return core, own + ((moved - fixed * core) @ fixed.T)[..., None]


def _has_slopes(mixture: Mixture) -> bool:
    """Whether its levels have several effects each."""
    first = mixture.conditionals[0]
    return isinstance(first, ArrowGaussian) and len(first.spread.lean) > 1


def common_curves(
    mixture: Mixture, place: slice, survey: Matrix
) -> Callable[[Matrix], HermiteCurves] | None:
    """What gives rows like a survey's one curve each, at the cost of about two components."""
    aligned = place.stop <= _MOST_ALIGNED
    spread = mixture.spread if _has_slopes(mixture) or not aligned else None
    if spread and len(mixture.conditionals) * len(spread.core) ** 3 <= _MOST_INVERTED:
        some = survey.take(slice(0, None, survey.shape[0] // _WEIGHED_ROWS + 1))
        if rows := spread.partition.split_rows(some):
            return CommonLinks.of(mixture, place, rows).curves
    return CommonAxes.of(mixture, place).curves if aligned else None


def collapsed(mixture: NormalMixtures) -> HermiteCurves:
    """One curve with a mixture's moments, for components that are much alike."""
    weights, parts, sd = mixture.weights, mixture.parts, mixture.sd
    unit = 1 / np.maximum(sd, 1e-150)
    apart, square = (parts.center - mixture.mean) * unit, (parts.spread * unit) ** 2
    within = np.einsum("jn,mjn->mn", weights[:, None] * square * np.sqrt(square), series_of(parts))
    between = with_moments(*_shapes(weights, apart, square)[1:])
    return HermiteCurves(mixture.mean, sd, series=within + between)


def _shapes(weights: Array, apart: Array, square: Array) -> tuple[Array, Array, Array]:
    """For standardised mixtures of Normal curves: their mean cubed sd, skewness and kurtosis."""
    away = apart**2
    skewness = weights @ (apart * (away + 3 * square))
    kurtosis = weights @ (away * (away + 6 * square) + 3 * square**2) - 3
    return weights @ (square * np.sqrt(square)), skewness, kurtosis
