"""The density of rows given the others, from the cavities of expectation propagation.

At a node of the hyperparameters, it is a ratio of evidences. The Gaussian's share of that ratio is
in closed form, and each level's tilted integral corrects it (Vehtari and others 2016).
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from bayesglm.arrays import Array
from bayesglm.inference.ep.cells import Cells
from bayesglm.inference.ep.conditional import Propagated, propagates
from bayesglm.inference.ep.corrections import Correction
from bayesglm.inference.ep.far_cavities import far_rows, level_tilts, roots, tilts_without
from bayesglm.inference.ep.product import Product
from bayesglm.inference.ep.propagation import FixedPoint, roughness
from bayesglm.inference.ep.rows import Batch, SortedRows, widest_term
from bayesglm.inference.ep.rules import Piece, Spread, pieces, rule
from bayesglm.inference.held_out import Nodes, Scores
from bayesglm.inference.hurdle import Halves
from bayesglm.inference.problem import Problem
from bayesglm.inference.tolerances import FEWEST_ELIMINATED_LEVELS, UNSETTLED_SITES
from bayesglm.linalg.arrow import MOST_DENSE_VALUES, SplitRows
from bayesglm.posterior.arrow import ArrowGaussian
from bayesglm.posterior.base import Posterior
from bayesglm.posterior.draws import Draws
from bayesglm.posterior.independent import Independent
from bayesglm.posterior.mixture import Mixture

# A grid covers this many sds of each cavity. The level's usual rule serves a cavity up to _NEAR.
_SDS, _NEAR = 6.5, 8.5
# A cavity with a smaller share of the posterior's precision is lost in rounding, or improper.
_LEAST_PRECISION = 1e-9
# A log factor below this is zero to any precision, and can still be taken from a total.
_FLOOR = -1e10


class HurdleCavities(NamedTuple):
    """The `Cavities` of a hurdle's two halves, whose log densities add."""

    positive: Cavities
    zeros: Cavities

    def of_rows(self) -> tuple[Scores, Array]:
        """As `Cavities.of_rows`."""
        (first, own), (second, other) = (each.of_rows() for each in self)
        return first.plus(second), own + other

    def of_groups(self, codes: Array, unseen: Array | None = None) -> Scores:
        """As `Cavities.of_groups`."""
        return self.positive.of_groups(codes, unseen).plus(self.zeros.of_groups(codes, unseen))


@dataclass(frozen=True, eq=False)
class Cavities:
    """A model's rows, and nodes that stand for a posterior of its hyperparameters."""

    propagated: Propagated
    nodes: Nodes

    @classmethod
    def of(cls, problem: Problem, posterior: Posterior) -> Cavities | HurdleCavities | None:
        """For a fit by any route; None unless the model has levels that cavities can serve."""
        columns = problem.rows.designs[0].columns
        if isinstance(posterior, Independent) and (halves := Halves.of(problem)):
            parts: list[Any] = list(map(cls.of, halves.problems, posterior.parts))
            return HurdleCavities(*parts)
        inner = posterior.conditionals[0] if isinstance(posterior, Mixture) else posterior
        size, family = problem.layout.places[0].stop, problem.family
        levels = columns.pooled("group").any() or widest_term(columns) >= FEWEST_ELIMINATED_LEVELS
        # One Gaussian hides the other modes of a heavy tail, unless the fit has shown it enough.
        usable = levels and not family.heavy_tailed and propagates(problem)
        if not (usable or isinstance(inner, ArrowGaussian)):
            return None
        if size == problem.prior.size:
            sample = Draws(np.empty((1, 0)), np.ones(1))
        elif isinstance(posterior, Mixture) and len(inner.mean) == size:
            sample = posterior.hyper
        else:
            theta, weights = posterior.points(4096)
            sample = Draws(theta[:, size:], weights)
        return cls(Propagated(SortedRows.of(problem)), Nodes.of(problem, sample, slice(size, None)))

    def of_rows(self) -> tuple[Scores, Array]:
        """The log density of one observation of each row given the others, and given all."""
        return self.nodes.by_row(partial(self._at, lambda point: self._by_row(point, False)[:2]))

    def of_groups(self, codes: Array, unseen: Array | None = None) -> Scores:
        """The joint log density of each group's rows, given the other groups.

        If the nodes come from a fit without some groups, those are `unseen`, and the result is
        for each of them, given the groups that were seen.
        """
        chosen = np.arange(codes.max() + 1) if unseen is None else unseen
        work = partial(self._by_group, codes, chosen, unseen is not None)
        return self.nodes.by_group(partial(self._at, work), codes, unseen)

    def _at(self, work: Callable[[FixedPoint], Array], hyper: Array) -> Array:
        point = self.propagated.at(hyper)
        return work(point) + (0 if point.residual < UNSETTLED_SITES else np.nan)

    def _by_row(self, point: FixedPoint, whole: bool) -> Array:
        _ = point.gaussian.axes  # found once, before the threads need it
        return self._in_order(
            self._rows.each(partial(_of_batch, self._rows, point, whole), point.sites)
        )

    def _by_group(self, codes: Array, chosen: Array, unseen: bool, point: FixedPoint) -> Array:
        sites, gaussian = self._in_order(point.sites), point.gaussian
        if unseen:
            gaussian = self._with_sites(point, sites * ~np.isin(codes, chosen))
        power, found = 1 if unseen else -1, np.empty(len(chosen))
        for some, members, slots in self._alike(codes, chosen):
            if slots is not None:
                found[some] = _log_mean(gaussian, self._split, members, slots, power * sites)
                continue
            own = np.isin(codes, chosen[some])
            kept = ~np.isin(codes, chosen) | own if unseen else ~own
            try:
                found[some] = self._with_sites(point, sites * kept).log_mass - gaussian.log_mass
            except np.linalg.LinAlgError:
                found[some] = np.nan
        return power * found + self._tilts(codes, point)[chosen]

    def _tilts(self, codes: Array, point: FixedPoint) -> Array:
        """What each group's true rows add to the log evidence, beyond their sites."""
        rows, count = self._rows, codes.max() + 1
        *_, by_row, by_cluster = self._by_row(point, True)
        clusters = np.zeros(count, int)
        for batch in rows.batches:
            own = codes[batch.positions]
            low, high = (each.reduceat(own, batch.starts) for each in (np.minimum, np.maximum))
            whole = batch.positions[np.repeat(low == high, batch.sizes)]
            by_row[whole] = by_cluster[whole]
            pairs = np.unique(np.repeat(batch.starts, batch.sizes) * count + own)
            clusters += np.bincount(pairs % count, minlength=count)
        found, width = np.bincount(codes, by_row), len(rows.partition.core)
        # The clusters of a group that has a coefficient in the core err together along it.
        wide = np.flatnonzero(clusters > 1)
        if 0 < len(wide) <= width and not rows.problem.family.linear_gaussian:
            cell = np.full(count, -1)
            cell[wide] = np.arange(len(wide))
            used = Correction(rows, point, None).rows  # a sample, if they are many
            marks = [cell[codes[batch.positions]][None] for batch in used.batches]
            cells = Cells(marks, len(wide), np.empty((0, width)))
            ones = [np.ones(len(batch.positions)) for batch in used.batches]
            varying = cells.directions(used, point.gaussian.covariance.lean, ones).any(axis=1)
            correction = Correction(rows, point, cells)
            found[wide[varying]] += correction.shares * correction.marginal.log_mass
        return found

    def _alike(self, codes: Array, chosen: Array) -> Iterator[tuple[Array, Array, Array | None]]:
        """Groups of one shape, their rows, and the number of each row's level within its group.

        A group that makes too large a table, or lies on a chain, comes alone and without those.
        """
        level, (depth, _) = self._split.level, self._rows.partition.levels.shape
        order, sizes = np.lexsort([level, codes]), np.bincount(codes)
        starts = sizes.cumsum() - sizes
        steps = np.cumsum(np.diff(level[order], prepend=0) != 0)
        levels = steps[starts + sizes - 1] - steps[starts] + 1
        keys = sizes[chosen] * (levels.max() + 1) + levels[chosen]
        ranked = np.argsort(keys, kind="stable")
        for same in np.split(ranked, np.flatnonzero(np.diff(keys[ranked])) + 1):
            size, count = sizes[chosen[same[0]]], levels[chosen[same[0]]]
            step = MOST_DENSE_VALUES // (size * (len(self._rows.partition.core) + depth * count))
            step *= not (self._rows.prior.chained and count > 1)
            for some in np.split(same, np.arange(len(same))[:: step or 1][1:]):
                at = starts[chosen[some], None] + np.arange(size)
                yield some, order[at], steps[at] - steps[at[:, :1]] if step else None

    def _with_sites(self, point: FixedPoint, sites: Array) -> Product:
        quadratic = self._rows.quadratic([sites[:, each.positions] for each in self._rows.batches])
        return Product.of(self._rows.partition, point.gaussian.prior, quadratic)

    def _in_order(self, by_batch: list[Array]) -> Array:
        found = np.zeros((len(by_batch[0]), self._rows.problem.rows.n_rows))
        for batch, own in zip(self._rows.batches, by_batch, strict=True):
            found[:, batch.positions] = own
        return found

    @property
    def _rows(self) -> SortedRows:
        return self.propagated.rows

    @cached_property
    def _split(self) -> SplitRows:
        matrix = self._rows.problem.rows.take(slice(None)).matrices[0]
        found = self._rows.partition.split_rows(matrix)
        assert found is not None
        return found


def _of_batch(
    rows: SortedRows, point: FixedPoint, whole: bool, batch: Batch, sites: Array
) -> Array:
    """Each row's log density without one repeat (or its `whole` count) and with all, then what
    its tilt adds to the log evidence, and its equal share of what its cluster's adds."""
    spread, (w, b) = point.gaussian.spread(batch), sites
    counts = batch.others.observed.frequency
    counts = np.ones(len(w)) if counts is None else counts
    share = np.ones(len(w)) if whole else 1 / np.maximum(counts, 1)
    slope, left = share * (w * spread.mean - b), 1 - share * w * spread.sd**2
    proper = left > _LEAST_PRECISION
    left = np.where(proper, left, 1)
    # The log of the Gaussian's mean of one over the site, and the cavity's Normal law of z.
    cavity = share * spread.mean * (w * spread.mean / 2 - b)
    cavity += ((slope * spread.sd) ** 2 / left - np.log(left)) / 2
    center, variance = slope * spread.link / left, 1 + proper * share * w * spread.link**2 / left
    alone = np.repeat(batch.sizes == 1, batch.sizes) & (share == 1)
    steep = roughness(rows, point.theta, batch, spread, singly=True)
    moves = np.abs(slope) * spread.sd / left + 2 / np.sqrt(left) - 2
    far = far_rows(rows, batch, spread, w, moves, steep) & proper & (share == 1)
    refitted, masses = np.full((2, len(w)), np.nan)
    refitted[far] = tilts_without(rows, point, batch, spread.mean, sites, np.flatnonzero(far))
    if far.any() or len(spread.links) > 1:
        masses = level_tilts(rows, point.theta, batch, spread, sites).repeat(batch.sizes)
    reach = np.where(alone | far, _SDS, np.abs(center) + _SDS * np.sqrt(np.maximum(variance, 1)))
    found = np.empty((4, len(w)))
    along = np.maximum(np.abs(steep * spread.link), 3.0 * (reach > _NEAR))
    # The other rows may hold the level less firmly out there than their sites say.
    reach = _SDS + 4 * (reach - _SDS)
    needs = Spread(spread.mean, along[None], steep * spread.rest)
    for piece in pieces(batch.starts, needs, np.ones(len(w))):
        at, sizes = piece.rows, np.diff(piece.starts, append=len(piece.rows))
        z, log_z = _outer_rule(piece, reach[at], sizes)
        t, log_t = (each[:, None, None] for each in rule(piece.parts[-1].inner))
        x = spread.mean[at] + spread.link[at] * z + spread.rest[at] * t
        value = np.fmax(rows.density(batch, point.theta, at)(x, 0).value, _FLOOR)
        logs = value + x * (w[at] / 2 * x - b[at]) + log_t
        own = _log_sum(logs)
        every = _totals(own, piece)
        weights = log_z + (z * z - (z - center[at]) ** 2 / variance[at]) / 2
        lacking = every - share[at] * own
        if piece.outer[0] > 9 and len(t) > 1 and len(at) > len(piece.starts):
            mean, link, rest = spread.mean[at], spread.link[at], spread.rest[at]
            steps = (np.exp(logs - own) * t).sum(axis=0)
            removed = rest * share[at] * (w[at] * (mean + link * z) - b[at])
            removed = removed / (1 - share[at] * w[at] * rest**2) - share[at] * steps
            shared, changed = _among_rows(piece, w[at] * link * rest, steps, removed)
            every, lacking = every + shared, lacking + shared + changed
        mass = _log_sum(every + log_z)
        without = _log_sum(weights + lacking) - _log_sum(weights)
        # A nearby cavity shares the error of this rule, and a far one does not.
        exact = np.where(np.isnan(masses[at]), mass, masses[at])
        without = np.where(far[at], refitted[at] - cavity[at] + mass - exact, without)
        found[2:, at] = mass - without, exact / np.repeat(sizes, sizes)
        if not whole:
            others, more = every - own + log_z, 1 / counts[at]
            found[1, at] = _log_sum(others + _log_sum(logs + more * value)) - mass
            if (more > 1).any():  # less than one observation goes, but a whole one is predicted
                mass = _log_sum(others + _log_sum(logs + (more - share[at]) * value))
            found[0, at] = np.where(proper[at], mass - without - cavity[at], np.nan)
    return found


def _among_rows(piece: Piece, loads: Array, steps: Array, change: Array) -> tuple[Array, Array]:
    """The log factor that a cluster owes to its rows' dependence given z, and its change for a row.

    Since z is their total, the inner variables times `loads` add up to zero. That matters far out
    in a cavity, where the rows pull those variables by some `steps`, all the same way.
    """
    square = _totals(loads**2, piece) + 1e-150
    factor = 1 / np.maximum(square - _totals(loads**4, piece) / square, square / 2)
    others = _totals(loads * steps, piece) - loads * steps
    return -factor / 2 * _totals(loads * steps * others, piece), -factor * loads * change * others


def _totals(values: Array, piece: Piece) -> Array:
    """For each row, the total over its cluster."""
    sizes = np.diff(piece.starts, append=len(piece.rows))
    return np.repeat(np.add.reduceat(values, piece.starts, axis=-1), sizes, axis=-1)


def _outer_rule(piece: Piece, reach: Array, sizes: Array) -> tuple[Array, Array]:
    """Each row's nodes and log weights for z, on a grid that thins out to its cluster's reach."""
    if piece.outer[0] <= 9:
        nodes, log_weights = rule(piece.outer[0])
        return nodes[:, None], log_weights[:, None]
    ends = np.arcsinh(np.maximum.reduceat(reach, piece.starts) / 3)
    steps = np.linspace(-1, 1, piece.outer[0])[:, None] * ends
    z = 3 * np.sinh(steps)
    logs = np.log(np.cosh(steps)) - z * z / 2
    return np.repeat(z, sizes, axis=1), np.repeat(logs - _log_sum(logs), sizes, axis=1)


def _log_sum(logs: Array) -> Array:
    """Over the first axis; several times as quick as SciPy's."""
    if len(logs) == 1:
        return logs[0]
    top = logs.max(axis=0)
    return top + np.log(np.exp(logs - top).sum(axis=0))


def _log_mean(
    gaussian: Product, split: SplitRows, members: Array, slots: Array, sites: Array
) -> Array:
    """The log of the Gaussian's mean of the product of sites over each row of `members`."""
    covariance, rows, (w, b) = gaussian.covariance, split.take(members.ravel()), sites[:, members]
    mean = rows.dot(*covariance.partition.split(gaussian.mean)).reshape(members.shape)
    root = roots(covariance, rows, slots)
    added, axes = np.linalg.eigh(root.mT @ (w[..., None] * root))
    precisions = np.where(1 + added > _LEAST_PRECISION, 1 + added, np.nan)
    slopes = ((b - w * mean)[:, None] @ root @ axes)[:, 0]
    squares = slopes**2 / precisions - np.log(precisions)
    return (mean * (b - w * mean / 2)).sum(axis=1) + squares.sum(axis=1) / 2
