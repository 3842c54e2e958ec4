"""Give a fixed point's Gaussian the shape that it leaves out, and measure what is still missing.

Each level's shape comes from its own tilted distribution. Along a direction of the core, the rows
of different levels err together. Where they skew it mildly, their cumulants add (Opper, Paquet and
Winther 2013); otherwise one integral over the rows that it moves gives its marginal (Cseke and
Heskes 2011). Either also corrects its mean and variance, and the evidence.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from bayesglm.arrays import Array
from bayesglm.data.design.rows import add_up
from bayesglm.inference.ep.cells import Cells
from bayesglm.inference.ep.contrasts import tilted_excess
from bayesglm.inference.ep.crossing import Crossed, crossed
from bayesglm.inference.ep.levels import LevelShapes
from bayesglm.inference.ep.propagation import FixedPoint, least_across, roughness
from bayesglm.inference.ep.rows import Batch, Density, SortedRows
from bayesglm.inference.ep.rules import Spread, pieces, rule
from bayesglm.inference.ep.shape import (
    NEGLIGIBLE_SKEWNESS,
    CoreShape,
    Corrected,
    standardised,
    uncorrelated,
)
from bayesglm.inference.ep.thinning import Thinned, is_sampled, thinned
from bayesglm.inference.ep.tilted import Tilted, weighted
from bayesglm.inference.row_averages import most_skewing, unlike
from bayesglm.inference.tolerances import MILD_KURTOSIS, MILD_SKEWNESS
from bayesglm.posterior.arrow import gain
from bayesglm.posterior.hermite import combined, from_cumulants, from_weights

_GRID = 21
# Rows with a smaller squared correlation enter a direction's integral by their cumulants.
_WEAK_LINK = 0.01
_PENALTY = 0.01
_PROBES = 24
# A ridge that moves the mean by fewer sds changes no effect's sd by 1%.
_NEGLIGIBLE_RIDGE = 0.04
# With more directions than this, ridges and contrasts would cost more than the sweeps.
_MOST_AXES = 64
_CACHED_VALUES = 2**17


class RowShapes(NamedTuple):
    """A batch's rows and levels under their tilted distributions."""

    spread: Spread
    units: Array
    # Each row's share of the third and fourth cumulants of its own standardised predictor.
    cumulants: Array
    # How many rows each stands for.
    counts: Array
    # The largest Gaussian probability of a node at which a row has no density.
    outside: float
    # What the clusters add to the covariance of the `contrasts`.
    excess: Array


class Marginal(NamedTuple):
    """What the rows make of each standardised direction, beside a standard Normal."""

    log_mass: Array
    mean: Array
    variance: Array
    series: Array


@dataclass(frozen=True, eq=False)
class Correction:
    """The corrections to a fixed point; the `cells` of a sample of the rows are found from it."""

    whole: SortedRows
    point: FixedPoint
    cells: Cells | None

    @property
    def rows(self) -> SortedRows:
        """The rows that the core's corrections come from."""
        return self._thinned.rows

    @cached_property
    def _thinned(self) -> Thinned:
        return thinned(self.whole, self.point)

    def corrected(self, levels: LevelShapes) -> Corrected:
        """The core's shape, given the levels', and what it leaves out."""
        found, shares, missed = self.marginal, self.shares, self._crossed
        shape = CoreShape(
            self.directions,
            self.loadings,
            shares * found.mean,
            (shares * (found.variance - 1)).clip(min=-0.5),
            self.series,
            self._axes,
            self.contrasts,
            self.excess,
            self._ridges(levels),
            float(shares @ found.log_mass) + missed.log_mass,
            missed.crossings,
        )
        left, mass = self.left_over
        figures = {
            "outside": max(each.outside for each in self.shapes),
            "skewness": 6 * np.abs(found.series[0]).max(initial=0),
            "shift": np.abs(found.mean).max(initial=0),
            "widening": np.abs(np.log(found.variance)).max(initial=0),
            "contrast": np.abs(np.linalg.eigvalsh(self.excess)).max(initial=0),
            "left_over": left.max(),
        }
        return Corrected(shape, left, self.events, abs(mass), figures)

    @cached_property
    def shapes(self) -> list[RowShapes]:
        """Those of each batch."""
        _ = self.point.gaussian.axes, self.contrasts  # before the threads need them
        return self.rows.each(self._shapes, self._thinned.sites, self._thinned.counts)

    @cached_property
    def contrasts(self) -> Array:
        """The core's covariance with the uncorrelated directions whose covariance is corrected."""
        return self._axes @ self.point.gaussian.covariance.core

    @property
    def excess(self) -> Array:
        """What all clusters add to their covariance."""
        return np.sum([each.excess for each in self.shapes], axis=0)

    @property
    def _crossed(self) -> Crossed:
        """What the levels' integrals miss; nothing among so many rows that the core is sure."""
        gaussian, plain = self.point.gaussian, self._cells.plain.sum(axis=0) > 0
        found = (
            crossed(gaussian, batch, shapes.spread, shapes.cumulants[0], plain)
            for batch, shapes in zip(self.rows.batches, self.shapes, strict=True)
            if batch.has_levels and not is_sampled(self.whole)
        )
        return Crossed.joined(found, len(gaussian.covariance.lean))

    @property
    def events(self) -> float:
        """The rows' information, in units that make it a Poisson model's number of events."""
        pairs = zip(self._thinned.sites, self.shapes, strict=True)
        return sum(np.abs(w) @ (each.counts / (each.units**2 + 1e-300)) for (w, _), each in pairs)

    @property
    def directions(self) -> Array:
        """The candidates that vary, with unit variance."""
        return self._standard[0]

    @property
    def loadings(self) -> Array:
        """The core's covariance with each direction."""
        return self._standard[1]

    @cached_property
    def marginal(self) -> Marginal:
        """Each direction's own corrected distribution."""
        third, fourth, alone = add_up(self.rows.each(self._cumulants, self.shapes))
        # One cluster alone has the right variance and mass already, so only pairs count.
        pairs = third**2 - alone
        series = from_cumulants(third, fourth + 3 * pairs)
        found = Marginal(pairs / 12, np.zeros(len(third)), 1 + pairs / 2, series)
        sizes = np.maximum(np.abs(third) / MILD_SKEWNESS, np.abs(fourth) / MILD_KURTOSIS)
        # Outlying rows only refine what the other directions give, so a series serves them further.
        skewed = sizes > 1 + (np.arange(len(sizes)) >= len(sizes) - len(self._outlying))
        if skewed.any():
            work = partial(self._integrals, self.loadings[skewed])
            strong, *taken = add_up(self.rows.each(work, self.shapes, self._thinned.sites))
            (nodes, log_weights), s = rule(_GRID), rule(_GRID)[0].clip(-4, 4)[:, None]
            logs = strong + log_weights[:, None] + (third[skewed] - taken[0]) * (s**3 - 3 * s) / 6
            logs += (fourth[skewed] - taken[1]) * (s**4 - 6 * s**2 + 3) / 24
            log_mass = logsumexp(logs, axis=0)
            exact = log_mass, *from_weights(nodes, np.exp(logs - log_mass))[:3]
            for whole, part in zip(found, exact, strict=True):
                whole[..., skewed] = part
        return found

    @cached_property
    def overlap(self) -> Array:
        """The correlations of the directions."""
        return self.directions @ self.loadings.T

    @cached_property
    def series(self) -> Array:
        """The terms that, all together, give each direction its own shape."""
        return _combined(self.marginal.series, self.overlap)

    @cached_property
    def shares(self) -> Array:
        """How much of each direction's correction is its own, and no repeat of another's."""
        sizes = np.abs(self.marginal.series[:2]).sum(axis=0) + 1e-12
        own, wanted = self.series[:2], self.marginal.series[:2]
        return ((own * wanted).sum(axis=0) / ((wanted**2).sum(axis=0) + 1e-6 * sizes)).clip(-1, 1.5)

    @cached_property
    def left_over(self) -> tuple[Array, float]:
        """What the third cumulants beyond the cells' and the coefficients' own would add to each
        variance, as a share, and to the log evidence; from their contractions with random draws."""
        covariance = self.point.gaussian.covariance
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (2 * _PROBES, len(covariance.core)))
        draws = signs @ covariance.root.T

        def contracted(batch: Batch, shapes: RowShapes) -> tuple[Array]:
            weights = np.empty((_PROBES, len(batch.positions)))
            for some, links in self._links(batch, shapes, draws):
                weights[:, some] = links[:_PROBES] * links[_PROBES:]
            weights *= shapes.cumulants[0] / np.maximum(shapes.spread.sd, 1e-150)
            core = batch.rows.core.pullback(weights)
            for values, lean in zip(batch.rows.values, covariance.lean, strict=True):
                core -= (lean[batch.levels].T @ batch.by_level(weights * values).T).T
            return (core,)

        (total,) = add_up(self.rows.each(contracted, self.shapes))
        own = slice(len(self.directions) - len(self._outlying))
        (series,) = _combined(self.marginal.series[:1, own], self.overlap[own, own])
        scores = draws @ self.directions[own].T
        total -= (scores[:_PROBES] * scores[_PROBES:] * 6 * series) @ self.directions[own]
        moves = total @ covariance.core
        squares = sum(covariance.partition.join(m, covariance.follow(m)) ** 2 for m in moves)
        return squares / (2 * _PROBES * covariance.variances), np.vdot(moves, total) / 12 / _PROBES

    def _ridges(self, levels: LevelShapes) -> tuple[Array, Array, Array]:
        """The third cumulants with the square of a plain coefficient that no series stands for.

        With few events, a slope far from its mean raises every rate, and so lowers the intercept.
        """
        covariance = self.point.gaussian.covariance
        axes = self._plain[: 0 if is_sampled(self.whole) else None]
        loadings = axes @ covariance.core
        core, own = np.zeros(axes.shape), np.zeros((len(axes), *self.rows.partition.levels.shape))
        for batch, shapes in zip(self.rows.batches, self.shapes, strict=True) if len(axes) else ():
            sd = np.maximum(shapes.spread.sd, 1e-150)
            weights = (covariance.with_core(batch.rows, loadings) / sd) ** 2
            weights *= shapes.cumulants[0] / sd / 2
            core += batch.rows.core.pullback(weights)
            if batch.has_levels:
                own[..., batch.levels] = batch.by_level(weights[:, None] * batch.rows.values)
        core = covariance.reduce(core, own)
        core -= (3 * self.series[0] * (loadings @ self.directions.T) ** 2) @ self.directions
        core -= np.vecdot(core, loadings)[:, None] * axes
        for (on_lean, on_own), terms in zip(levels.directions, levels.series[0], strict=True):
            links = (on_lean * covariance.follow(loadings)).sum(axis=1, keepdims=True)
            own -= links**2 * terms * gain(covariance, on_own) * on_own
        sizes = np.vecdot(core @ covariance.core, core)
        sizes += (own * covariance.own.solve(own)).sum(axis=(1, 2))
        kept, scale = sizes > _NEGLIGIBLE_RIDGE**2, min(1, 0.5 / np.sqrt(sizes.sum() + 1e-300))
        return axes[kept], scale * core[kept], scale * own[kept]

    @cached_property
    def _axes(self) -> Array:
        covariance = self.point.gaussian.covariance
        if not (covariance.lean and self.rows.problem.family.smooth):
            return self._plain[:0]
        if len(covariance.core) > _MOST_AXES:
            return self._plain
        return uncorrelated(np.eye(len(covariance.core)), covariance.core)

    @cached_property
    def _cells(self) -> Cells:
        return self.cells or Cells.of(self.rows)

    @cached_property
    def _plain(self) -> Array:
        """Uncorrelated directions that span the coefficients of no factor, if those are few."""
        plain = self._cells.plain[: None if len(self._cells.plain) <= _MOST_AXES else 0]
        return uncorrelated(plain, self.point.gaussian.covariance.core)

    @cached_property
    def _standard(self) -> tuple[Array, Array]:
        candidates = np.vstack([self._candidates, self._outlying])
        return standardised(candidates, self.point.gaussian.covariance.core)[:2]

    @cached_property
    def _candidates(self) -> Array:
        (rows, sites, counts), covariance = self._thinned, self.point.gaussian.covariance
        weights = [np.abs(each[0]) * count for each, count in zip(sites, counts, strict=True)]
        return self._cells.directions(rows, covariance.lean, weights)

    @cached_property
    def _outlying(self) -> Array:
        """The core's share of the predictors that a few rows skew most, unless a candidate."""
        covariance, given = self.point.gaussian.covariance, self._candidates
        if len(self._cells.plain) < 2:
            return given[:0]
        chosen, first = most_skewing(np.concatenate(self.point.leverage)), 0
        rows = np.empty((len(chosen), len(covariance.core)))
        for batch in self.whole.batches:
            own = (first <= chosen) & (chosen < first + len(batch.positions))
            if own.any():
                some = batch.rows.take(chosen[own] - first)
                rows[own] = covariance.with_core(some, np.eye(len(covariance.core))).T
            first += len(batch.positions)
        return unlike(np.vstack([given, rows]), covariance.core, len(given))

    def _shapes(self, batch: Batch, sites: Array, counts: Array) -> RowShapes:
        theta, spread = self.point.theta, self.point.gaussian.spread(batch)
        units = roughness(self.rows, theta, batch, spread)
        cumulants, outside = np.empty((2, len(units))), 0.0
        paired = len(self.contrasts) > 0 and len(batch.starts) < len(units)
        excess, density = (
            np.zeros(2 * (len(self.contrasts),)),
            partial(self.rows.density, batch, theta),
        )
        if paired:
            links = self.point.gaussian.covariance.with_core(batch.rows, self.contrasts)
            links *= np.sqrt(counts)
        for piece in pieces(batch.starts, spread, units, least_across=least_across(self.rows)):
            tilted = Tilted(piece, density, sites, spread, 1 + paired)
            if paired:
                excess += tilted_excess(tilted, links)
            for nodes, weights in tilted:
                at, slope = nodes.part.rows, weighted(weights, nodes.slopes)
                t = nodes.steps / np.maximum(spread.sd[at], 1e-150)
                second = t * t - 1
                # By Stein's identity, the slope of a row over its site gives the row's share.
                for own, hermite in zip(cumulants, (second, t * (second - 2)), strict=True):
                    own[at] = spread.sd[at] * np.einsum("jqn,jqn->n", slope, hermite)
                if not np.isfinite(nodes.jet.value.sum()):
                    lost = np.isinf(nodes.jet.value).any(axis=(0, 2))
                    outside = max(outside, np.exp(tilted.outer[1][lost]).sum())
        return RowShapes(spread, units, cumulants * counts, counts, outside, excess)

    def _links(
        self, batch: Batch, shapes: RowShapes, loadings: Array
    ) -> Iterator[tuple[slice, Array]]:
        """The correlations of a batch's rows with some directions, a few clusters at a time."""
        count, sd = len(batch.positions), np.maximum(shapes.spread.sd, 1e-150)
        marks = np.arange(0, count, max(_CACHED_VALUES // max(len(loadings), 1), 512))
        firsts = np.unique(batch.starts[np.searchsorted(batch.starts, marks, "right") - 1])
        for some in map(slice, firsts, [*firsts[1:], count]):
            rows = batch.rows if len(firsts) == 1 else batch.rows.take(some)
            yield some, self.point.gaussian.covariance.with_core(rows, loadings) / sd[some]

    def _cumulants(self, batch: Batch, shapes: RowShapes) -> tuple[Array, ...]:
        """Each direction's third and fourth cumulant, and its clusters' total squared third."""
        third, fourth, alone = np.zeros((3, len(self.loadings)))
        for some, links in self._links(batch, shapes, self.loadings):
            powers = links * links
            links *= powers
            fourth += np.square(powers, out=powers) @ shapes.cumulants[1, some]
            links *= shapes.cumulants[0, some]
            third += links.sum(axis=1)
            links /= np.sqrt(shapes.counts[some])
            if batch.has_levels:
                starts = batch.starts[
                    slice(*np.searchsorted(batch.starts, [some.start, some.stop]))
                ]
                links = np.add.reduceat(links, starts - some.start, axis=1)
            alone += np.vecdot(links, links)
        return third, fourth, alone

    def _integrals(
        self, loadings: Array, batch: Batch, shapes: RowShapes, sites: Array
    ) -> tuple[Array, ...]:
        """The log factor on a grid from each direction's strongly linked rows, and their share of
        its two cumulants. It repeats each cluster's integral with the direction held."""
        found = []
        for some, links in self._links(batch, shapes, loadings):
            direction, row = np.nonzero(links * links > _WEAK_LINK)
            found.append((direction, row + some.start, links[direction, row]))
        direction, row, link = map(np.concatenate, zip(*found, strict=True))
        order, count = np.argsort(direction, kind="stable"), len(loadings)
        direction, row, link = direction[order], row[order], link[order]
        taken = [
            np.bincount(direction, shapes.cumulants[m, row] * link ** (m + 3), count)
            for m in (0, 1)
        ]
        total = np.zeros((count, _GRID))
        if not len(row):
            return total.T, *taken

        gaussian, spread = self.point.gaussian, shapes.spread.take(row)
        cluster = np.searchsorted(batch.starts, row, "right") - 1
        starts = np.flatnonzero(np.diff(direction * len(batch.starts) + cluster, prepend=-1))
        with_z = link
        if batch.has_levels:
            level = batch.rows.level[row]
            by_level = [(lean[batch.levels] @ loadings.T) for lean in gaussian.covariance.lean]
            leaning = np.array([each[level - batch.levels.start, direction] for each in by_level])
            with_z = (gaussian.axes[0, 0][:, level] * leaning).sum(axis=0)
        (nodes, log_weights), link = rule(_GRID), link * spread.sd
        left = (spread.sd**2 - link**2).clip(min=0)
        along = (spread.link - with_z * link) / np.sqrt((1 - with_z**2).clip(min=1e-9))
        along = np.sign(along) * np.minimum(np.abs(along), np.sqrt(left))
        held = Spread.of(spread.mean + nodes[:, None] * link, left, along[None])
        units, hermite = shapes.units[row], np.array([nodes, (nodes**2 - 1) / np.sqrt(2)])
        sites, counts = sites[:, row], shapes.counts[row[starts]]

        def density(at: Array) -> Density:
            return self.rows.density(batch, self.point.theta, row[at])

        for piece in pieces(starts, held, units, _GRID):
            logs = Tilted(piece, density, sites, held, 0).log_mass
            logs -= logsumexp(logs + log_weights[:, None], axis=0)
            # The rest of a cluster cancels its first-order error, or else `excess` counts it.
            logs -= hermite.T @ (hermite @ np.exp(logs + log_weights[:, None]))
            logs *= counts[piece.clusters]
            np.add.at(total, direction[starts[piece.clusters]], logs.T)
        return total.T, *taken


def _combined(wanted: Array, overlap: Array) -> Array:
    """As `combined`, of the directions that matter."""
    found, matter = np.zeros(wanted.shape), np.abs(wanted).max(axis=0) > NEGLIGIBLE_SKEWNESS / 6
    found[:, matter] = combined(wanted[:, matter], overlap[np.ix_(matter, matter)], _PENALTY)
    return found
