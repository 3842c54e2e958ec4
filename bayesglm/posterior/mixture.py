"""A posterior with hyperparameters integrated out: a Gaussian at each of a few of their values."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.threads import in_order
from bayesglm.linalg.arrow import ArrowCovariance, TabulatedCovariance
from bayesglm.linalg.interpolation import interpolate, squared_distances
from bayesglm.linalg.levels import IndependentLevels
from bayesglm.linalg.matrix import Dense, Matrix
from bayesglm.linalg.quadrature import mirrored_normals, systematic_picks
from bayesglm.posterior.arrow import ArrowGaussian
from bayesglm.posterior.base import Marginals
from bayesglm.posterior.draws import Draws
from bayesglm.posterior.hermite import HermiteCurves
from bayesglm.posterior.large import LargePosterior
from bayesglm.posterior.normals import NormalMixtures, Normals

_OUTER_DRAWS = 4096
# Draws are made a few at a time, in the processor's cache; sparse products are slow for fewer.
_CACHED_VALUES, _FEWEST_AT_ONCE = 2**17, 16
# Draws that lost all of this would have their 95% limits off by 0.05 sd.
_SLIGHT_SKEWNESS = 0.1
# A variance that changes by less for each sd of a hyperparameter skews too little to matter.
_SLIGHT_WIDENING = 0.15
# A lighter node may lie far out in a tail, and to pass through it would bend the means everywhere.
_LIGHT_NODE = 0.03
# The most values, levels' coefficients times the core's, in its own arrow form: 64 MB.
MOST_LINKS = 2**23
# With more parameters, that form is quicker than the whole covariance.
_MOST_DENSE = 300


@dataclass(frozen=True, eq=False)
class Mixture(LargePosterior):
    """The parameters are a Gaussian's, followed by the hyperparameters.

    Attributes
    ----------
    nodes : Draws
        A quadrature rule over the hyperparameters.
    conditionals : tuple of Gaussian
        The other parameters at each node.
    hyper : Draws
        The hyperparameters' own distribution, in more detail than the nodes give.
    sigma : ndarray or None
        The noise sd at each node, for a linear Gaussian model.
    interpolated : bool
        Whether a draw follows its own hyperparameters, and not only its node's.
    extras : int or None
        How many of the hyperparameters, from the first, are the family's own.
    """

    schema = "posterior.mixture"

    nodes: Draws
    conditionals: tuple[Any, ...]
    hyper: Draws
    sigma: Array | None = None
    interpolated: bool = False
    extras: int | None = None

    @cached_property
    def mean(self) -> Array:
        return np.r_[self.nodes.weights @ self._centers, self.hyper.mean]

    @cached_property
    def variances(self) -> Array:
        within = self.nodes.weights @ [each.variances for each in self.conditionals]
        between = self.nodes.weights @ (self._centers - self.mean[: self._size]) ** 2
        return np.r_[within + between, np.diag(self.hyper.covariance)]

    def reliance(self) -> Array:
        """How much of each sd, up to all, rests on the hyperparameters."""
        sd = np.sqrt([each.variances for each in self.conditionals])
        squares = (self._centers - self.mean[: self._size]) ** 2 + (
            sd - self.nodes.weights @ sd
        ) ** 2
        return np.sqrt(self.nodes.weights @ squares / self.variances[: self._size])

    def covariance_of(self, combinations: Array) -> Array:
        total = Draws(self._whole_nodes @ combinations.T, self.nodes.weights).covariance
        for weight, conditional in zip(self.nodes.weights, self.conditionals, strict=True):
            total += weight * conditional.covariance_of(combinations[:, : self._size])
        return total

    def covariance_with(self, combinations: Array) -> Array:
        apart = self._whole_nodes - self.nodes.weights @ self._whole_nodes
        total, own = (combinations @ apart.T * self.nodes.weights) @ apart, slice(self._size)
        for weight, conditional in zip(self.nodes.weights, self.conditionals, strict=True):
            total[:, own] += weight * conditional.covariance_with(combinations[:, own])
        return total

    def paired(self, left: Matrix, here: slice, right: Matrix, there: slice) -> Array:
        weights = self.nodes.weights
        if here.start >= self._size > there.start:
            return self.paired(right, there, left, here)
        apart = self._whole_nodes - weights @ self._whole_nodes
        if there.start >= self._size:
            between = (apart[:, there].T * weights) @ apart[:, here]
            return (left.dot(between) * right.to_array().T).sum(axis=0)
        spread = self.spread if left.shape[0] >= self._size else None
        if spread and (rows := spread.partition.split_rows(left)):
            return spread.of_rows(rows).variance
        within = [each.paired(left, here, right, there) for each in self.conditionals]
        return weights @ (left.dot(apart[:, here]) * right.dot(apart[:, there]) + within)

    @cached_property
    def spread(self) -> ArrowCovariance | None:
        """The covariance within the core, within each level and between them, if it has levels.

        That is all that a row of one level needs. None too if it would take much room.
        """
        if not self._has_arrow_form:
            return None
        partition, mean = self.conditionals[0].spread.partition, self.mean[: self._size]
        core: Any = 0.0
        between = among = core
        for weight, part in zip(self.nodes.weights, self.conditionals, strict=True):
            own, (apart, levels) = part.spread, partition.split(part.mean - mean)
            core = core + weight * (own.core + np.outer(apart, apart))
            between = between + weight * (own.follow(own.core) + np.multiply.outer(apart, levels))
            among = among + weight * (own.of_lean + own.own.variances + levels[:, None] * levels)
        lean = -np.linalg.solve(core, between.reshape(len(core), -1)).reshape(between.shape)
        given = IndependentLevels(among + np.einsum("pal,pbl->abl", lean, between))
        return TabulatedCovariance(partition, core, tuple(lean.transpose(1, 2, 0).copy()), given)

    @property
    def _has_arrow_form(self) -> bool:
        if not isinstance(first := self.conditionals[0], ArrowGaussian):
            return False
        partition = first.spread.partition
        return 0 < partition.levels.size * len(partition.core) <= MOST_LINKS

    @property
    def most_kept(self) -> int:
        return _MOST_DENSE if self._has_arrow_form else super().most_kept

    @property
    def _whole_nodes(self) -> Array:
        return np.hstack([self._centers, self.nodes.values])

    def marginals(self, matrix: Matrix, place: slice) -> Marginals:
        if place.start >= self._size:
            return self.hyper.marginals(
                matrix, slice(place.start - self._size, place.stop - self._size)
            )
        if place.stop > self._size:
            return self._spanning(matrix, place)
        return NormalMixtures(self.nodes.weights, self._normals(matrix, place))

    def _spanning(self, matrix: Matrix, place: slice) -> Marginals:
        """A few combinations of both kinds of parameter: a curve for each of many outer draws."""
        inner, outer = np.hsplit(matrix.to_array(), [self._size - place.start])
        normals = self._normals(Dense(inner.T.copy()), slice(place.start, self._size))
        rng, weights = np.random.default_rng(0), self.nodes.weights
        # Each node keeps its weight exactly, since a light one may hold much of a variance.
        counts = np.ceil(_OUTER_DRAWS * weights).astype(int).clip(min=1)
        shares = np.diff(self._node_shares, prepend=0, append=1).clip(min=1e-30).T
        picks = np.concatenate(
            [
                systematic_picks(self.hyper.weights * b, n, rng)
                for b, n in zip(shares, counts, strict=True)
            ]
        )
        chosen, each = np.arange(len(counts)).repeat(counts), (weights / counts).repeat(counts)
        values, at_nodes = self.hyper.values[picks], self.nodes.values - weights @ self.nodes.values
        root = np.sqrt(weights)
        slopes = np.linalg.pinv(at_nodes * root[:, None]) * root @ normals.center
        center = normals.center[chosen] + (values - self.nodes.values[chosen]) @ slopes
        center += values[:, : outer.shape[1]] @ outer.T
        center += matrix.dot(self.mean[place]) - each @ center
        skewness = None if normals.skewness is None else normals.skewness[chosen]
        parts = replace(normals, center=center, spread=normals.spread[chosen], skewness=skewness)
        if isinstance(parts, HermiteCurves):
            parts = replace(parts, series=parts.series[:, chosen])
        return NormalMixtures(each, parts)

    def with_noise(self, matrix: Matrix, place: slice, size: Array | None) -> Marginals | None:
        if self.sigma is None:
            return None
        normals, noise = self._normals(matrix, place), self.sigma[:, None] ** 2
        spread = np.sqrt(normals.spread**2 + (noise if size is None else noise / size))
        return NormalMixtures(self.nodes.weights, Normals(normals.center, spread))

    def sample(self, draws: int, rng: np.random.Generator) -> Array:
        return self._from_normals(rng.standard_normal((draws, self._size)), rng)

    def points(self, count: int) -> tuple[Array, Array]:
        theta = self._from_normals(
            mirrored_normals(self.affordable(count), self._size), np.random.default_rng(0)
        )
        return theta, np.full(len(theta), 1 / len(theta))

    def _normals(self, matrix: Matrix, place: slice) -> Normals:
        first = self.conditionals[0]
        rows = (
            first.spread.partition.split_rows(matrix) if isinstance(first, ArrowGaussian) else None
        )
        each = [
            conditional.marginals(matrix, place) if rows is None else conditional.of_rows(rows)
            for conditional in self.conditionals
        ]
        if isinstance(each[0], HermiteCurves):
            center, spread = np.array([[b.center, b.spread] for b in each]).swapaxes(0, 1)
            return HermiteCurves(center, spread, series=np.stack([b.series for b in each], axis=1))
        skewness = None if each[0].skewness is None else np.array([b.skewness for b in each])
        return Normals(
            np.array([b.center for b in each]), np.array([b.spread for b in each]), skewness
        )

    def _from_normals(self, normals: Array, rng: np.random.Generator) -> Array:
        hyper, chosen, pulls = self.hyper_draws(len(normals), rng)
        theta, moves = np.hstack([normals, hyper]), self._centers - self.mean[: self._size]
        step, levels = max(_CACHED_VALUES // self._size, _FEWEST_AT_ONCE), self._levels

        def fill(own: Array) -> None:
            # An intercept that fell with a group sd while the levels stayed would lower every rate.
            gains = [] if levels is None else [np.tensordot(pulls[own], levels, 1)]
            drawn = self.conditionals[chosen[own[0]]].from_normals(normals[own], *gains)
            theta[own, : self._size] = drawn + pulls[own] @ moves

        nodes = (np.flatnonzero(chosen == index) for index in np.unique(chosen))
        batches = [own[first : first + step] for own in nodes for first in range(0, len(own), step)]
        list((in_order if len(normals) > 2 * step else map)(fill, batches))
        return theta

    def hyper_draws(self, count: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """Hyperparameters, the node of each, and how far each node's moments pull it from there."""
        hyper = self.hyper.values[picks := systematic_picks(self.hyper.weights, count, rng)]
        chosen = (self._node_shares[picks] < rng.random((count, 1))).sum(axis=1)
        if not self.interpolated:
            return hyper, chosen, np.zeros((count, len(self.conditionals)))
        followed = np.where(self._held, self.nodes.values[chosen], hyper)
        pulls = self._pulls(followed) - self._pulls(self.nodes.values)[chosen]
        # Further out the rest would not follow, and a mean that depends on both would be wild.
        return self.hyper.clipped(hyper), chosen, pulls

    def means_given(self, hyper: Array) -> Array:
        """The other parameters' means at some values of the hyperparameters."""
        mean = self.mean[: self._size]
        return mean + self._pulls(hyper) @ (self._centers - mean)

    def _pulls(self, hyper: Array) -> Array:
        """The weights on the nodes that interpolate at some values of the hyperparameters."""
        nodes, wanted = map(self.hyper.normal_scores, (self.nodes.values, hyper))
        slack = (_LIGHT_NODE / self.nodes.weights.clip(1e-9, _LIGHT_NODE)) ** 3
        return interpolate(nodes, wanted, np.eye(len(nodes)), slack)

    @cached_property
    def _held(self) -> Array:
        """The hyperparameters in which a draw keeps its node's means, as its core does its spread.

        One that moves both skews a parameter, and to follow it in the means alone would undo that.
        The family's own are always followed, since an expected response may depend on the pair.
        """
        count = self.nodes.values.shape[1]
        # Along one hyperparameter, each value has a node near enough to keep the skewness.
        if self.extras is None or count == 1:
            return np.zeros(count, bool)
        root, scores = np.sqrt(self.nodes.weights), self.hyper.normal_scores(self.nodes.values)
        slopes = (np.linalg.pinv(np.c_[root, scores * root[:, None]]) * root)[1:]
        staying = np.array([each.variances for each in self.conditionals])
        if self._levels is not None:
            levels = self.conditionals[0].spread.partition.levels
            staying[:, levels] -= np.einsum("jaal->jal", self._levels)
        variances = np.maximum(self.variances[: self._size], 1e-300)
        wider, moved = abs(slopes @ staying) / variances, abs(slopes @ self._centers)
        skewing = 3 * moved * wider > _SLIGHT_SKEWNESS * np.sqrt(variances)
        return (skewing & (wider > _SLIGHT_WIDENING)).any(axis=1) & (
            np.arange(count) >= self.extras
        )

    @cached_property
    def _levels(self) -> Array | None:
        """Each node's covariances of the levels given the core, which a draw follows too."""
        if not (self.interpolated and isinstance(self.conditionals[0], ArrowGaussian)):
            return None
        return np.array([each.spread.own.variances for each in self.conditionals])

    @cached_property
    def _node_shares(self) -> Array:
        """How each value of the hyperparameters is shared among nearby nodes, cumulatively.

        Sinkhorn's scaling makes the shares add up to each node's weight.
        """
        # Where the means do not follow, a node must be nearer.
        sd = np.sqrt(np.diag(self.hyper.covariance)) / (1 + self._held)
        scaled = ((each.values - self.hyper.mean) / sd for each in (self.hyper, self.nodes))
        distances = squared_distances(*scaled)
        distances -= distances.min(axis=1, keepdims=True)
        shares = np.exp(-distances / (0.15 * len(sd))) + 1e-30
        for _ in range(100):
            shares *= self.nodes.weights / (self.hyper.weights @ shares + 1e-300)
            shares /= shares.sum(axis=1, keepdims=True)
        return shares.cumsum(axis=1)[:, :-1]

    @cached_property
    def _centers(self) -> Array:
        return np.array([conditional.mean for conditional in self.conditionals])

    @property
    def _size(self) -> int:
        return len(self.conditionals[0].mean)
