"""Prediction at times that an `ar1()` term has not seen: between its times, or beyond them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.bridges import Bridge
from bayesglm.data.design.rows import Rows
from bayesglm.data.formula.series import NewTimes
from bayesglm.fitting.spec import ModelSpec
from bayesglm.linalg.matrix import Dense, Matrix, Mixed, Sparse
from bayesglm.posterior.base import Marginals, Posterior
from bayesglm.posterior.draws import DrawnMarginals
from bayesglm.posterior.mixture import Mixture
from bayesglm.posterior.pinned import Pinned

_POINTS = 4096


def with_bridges(model: ModelSpec, rows: Rows, terms: Iterable[tuple[int, Any]]) -> Rows:
    """The rows, with a bridge for each of some (design, term) that has new times in them."""
    found = []
    for at, term in terms:
        design: Any = rows.designs[at] if at < len(rows.designs) else None
        if hasattr(design, "products"):
            pool = design.columns.pools[term.name]
            times = design.products[pool.spare - len(design.columns.names)].parts[0]
            if isinstance(times, NewTimes) and len(times.new):
                level = times.codes - len(times.known)
                bridge = bridge_of(model, at, pool, times).take(level.clip(0))
                found.append(replace(bridge, gaps=np.where(level < 0, np.inf, bridge.gaps)))
    return replace(rows, bridges=tuple(found)) if found else rows


def bridge_of(model: ModelSpec, design: int, pool: Any, times: NewTimes) -> Bridge:
    """The bridge with a row for each new level."""
    after = np.searchsorted(times.known, times.new)
    # At either end, the same neighbour would be found twice.
    sides = np.array([after - 1, after]).clip(0, len(times.known) - 1)
    gaps = _steps((times.new - times.known[sides]) * np.array([[1], [-1]]))
    columns = np.vstack([pool.shrunk[sides], np.full(len(after), pool.spare)])
    position = model.coefficients[design].start + pool.spare
    parts = (part for part in model.prior.joint.parts if part.correlation is not None)
    return Bridge(
        design, columns, gaps, next(p for p in parts if position in p.columns).correlation
    )


def joint_changes(bridge: Bridge, new: Array, theta: Array, shocks: Array, spare: Array) -> Array:
    """What turns the spare coefficient's share in each new time into one path through them all.

    `shocks` holds m x len(new) independent draws from the stationary distribution.
    """
    order = np.argsort(new)
    gaps, apart = bridge.gaps[:, order], np.r_[np.inf, _steps(np.diff(new[order]))]
    follows = apart < gaps[0]
    carried, _, fresh = bridge.weights(theta, np.array([np.minimum(apart, gaps[0]), gaps[1]]))
    path = fresh * shocks
    for at in np.flatnonzero(follows):
        path[:, at] += carried[:, at] * path[:, at - 1]
    return path[:, np.argsort(order)] - bridge.weights(theta, bridge.gaps)[2] * spare


def _steps(apart: Array) -> Array:
    """The steps forward within one series; infinity for any other difference."""
    return np.where((apart.real == 0) & (apart.imag > 0), apart.imag, np.inf)


def bridged(posterior: Posterior, bridges: Sequence[Bridge], sign: Any = 1.0) -> Any:
    """A stand-in whose `marginals` and `with_noise` add the bridges, times a sign for each row."""

    def given(inner: Any, whole: Callable[[Array], Array]) -> Any:
        if isinstance(inner, Pinned):
            return replace(inner, free=given(inner.free, inner._whole))
        if isinstance(inner, Mixture):
            nodes = zip(inner.conditionals, inner.nodes.values, strict=True)
            each = (_Given(c, bridges, sign, whole(np.r_[c.mean, node])) for c, node in nodes)
            return replace(inner, conditionals=tuple(each))
        if any(len(bridge.chain.positions) for bridge in bridges):
            return _Drawn(inner, bridges, sign, whole)
        return _Given(inner, bridges, sign, whole(inner.mean))

    return given(posterior, np.asarray) if bridges else posterior


@dataclass(frozen=True, eq=False)
class _Given:
    """A posterior in which the correlation is known, so that the rows are linear again."""

    posterior: Posterior
    bridges: Sequence[Bridge]
    sign: Any
    theta: Array

    def __getattr__(self, name: str) -> Any:
        return getattr(self.posterior, name)

    def marginals(self, matrix: Matrix, place: slice) -> Marginals:
        return self.posterior.marginals(self._added(matrix), place)

    def with_noise(self, matrix: Matrix, place: slice, size: Array | None) -> Marginals | None:
        return self.posterior.with_noise(self._added(matrix), place, size)

    def _added(self, matrix: Matrix) -> Matrix:
        more: Any = sum(bridge.matrix(self.theta, matrix.shape[1]) for bridge in self.bridges)
        more = (more * np.broadcast_to(self.sign, matrix.shape[:1])[:, None]).tocsr()
        if not isinstance(matrix, Mixed):
            return Dense(matrix.to_array().T + more.T.toarray())
        dense = Dense(matrix.dense.columns + more[:, matrix.dense_at].T.toarray())
        thin = Sparse((matrix.sparse.entries + more[:, matrix.sparse_at]).sorted_indices())
        return replace(matrix, dense=dense, sparse=thin)


@dataclass(frozen=True, eq=False)
class _Drawn:
    """Any other posterior, through its points."""

    posterior: Posterior
    bridges: Sequence[Bridge]
    sign: Any
    whole: Callable[[Array], Array]

    def marginals(self, matrix: Matrix, place: slice) -> Marginals:
        theta, weights = self.posterior.points(_POINTS)
        more = sum(bridge.at(self.whole(theta), place) for bridge in self.bridges)
        return DrawnMarginals(matrix.dot(theta[:, place]) + self.sign * more, weights)

    def with_noise(self, matrix: Matrix, place: slice, size: Array | None) -> None:
        return None
