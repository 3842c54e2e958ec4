"""The posterior of some rows' predictors, worked on in pieces whose temporaries stay small."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtr

from bayesglm.analysis.forecast import bridged
from bayesglm.analysis.predictive_model import PredictiveModel, monotone
from bayesglm.arrays import Array, Selection
from bayesglm.caching import unlocked_property
from bayesglm.data.design.predictors import Predictors
from bayesglm.data.design.rows import Block
from bayesglm.data.design.threads import in_order, threads_are_idle
from bayesglm.families.base import Family
from bayesglm.posterior.base import Marginals, Posterior
from bayesglm.posterior.draws import OUTSIDE, DrawnMarginals, Draws
from bayesglm.posterior.mixture import Mixture
from bayesglm.posterior.normals import NormalMixtures, Normals
from bayesglm.posterior.sketch import Sketch

# The most values, nodes times rows, in one temporary array. With fewer, threads wait for the GIL.
_BUDGET = 2**19
_CUBATURE_POINTS = 4096
# The most values in a block's marginals that are kept for its pieces to share: 16 MB an array.
_KEPT = 2**21
# With fewer rows in a piece, reading the draws takes longer than working on them.
_FEWEST_ROWS = 16
# With fewer rows whose points are their own, the calls keep the threads waiting for the GIL.
_BY_ROWS_PER_TASK = 96
# So many rows of a mixture take little longer than one.
_FEW_ROWS = 256
# The sd of a mean under the log link draws on the predictor's tail out to about this Normal score.
_FAR_SCORE = 5.0
# So many of the few draws past an edge bear a sketch out. Every 32nd of them settles most rows.
_PAST_THE_EDGE, _GLANCES = 3, (32, 1)


@dataclass(frozen=True, eq=False)
class Predictive:
    """The posterior of the predictors of one block of rows."""

    source: PredictiveModel
    block: Block
    known: Marginals | None = None

    @property
    def family(self) -> Family:
        """The response's family."""
        return self.source.family

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return self.block.n_rows

    @property
    def y(self) -> Array:
        """The response, which must have been read."""
        assert self.block.observed.y is not None
        return self.block.observed.y

    @property
    def size(self) -> Array | None:
        """Each row's trials or variance weight."""
        return self.block.observed.size

    @property
    def offset(self) -> Array | float:
        """What is added to the first predictor."""
        offset = self.block.observed.offset
        return 0.0 if offset is None else offset

    @unlocked_property
    def predictors(self) -> Predictors:
        """The map from parameters to predictors."""
        return self.source.layout.predictors(self.block)

    @unlocked_property
    def marginals(self) -> Marginals:
        """The distribution of the first predictor, less the offset."""
        place = self.source.layout.places[0]
        return self.known or self.posterior().marginals(self.predictors.matrices[0], place)

    @unlocked_property
    def width(self) -> Array:
        """The first predictor's sd or, if larger, that of a Normal curve with its longer tail."""
        curves = self.marginals
        ends = curves.quantile(ndtr(np.array([-_FAR_SCORE, _FAR_SCORE])))
        return np.fmax(curves.sd, abs(ends - curves.mean).max(axis=0) / _FAR_SCORE)

    def posterior(self, k: int = 0, sign: Array | float = 1.0) -> Posterior:
        """What gives the marginals of predictor k, or of its rows times a `sign`."""
        own = [bridge for at, bridge in self.predictors.bridges if at == k]
        return bridged(self.source.posterior, own, sign)

    @unlocked_property
    def center(self) -> list[Array]:
        """The mean of each predictor."""
        eta, own = self.predictors.at(self.source.posterior.mean), self.predictors
        for k, _ in own.bridges:
            found = self.posterior(k).marginals(own.matrices[k], self.source.layout.places[k])
            eta[k] = found.mean + (0.0 if k else self.offset)
        return [np.broadcast_to(each, (self.n_rows,)) for each in eta]

    def quantile(self, probabilities: Array) -> Array:
        """Quantiles of the first predictor."""
        return self.marginals.quantile(probabilities) + self.offset

    def at(self, theta: Array) -> list[Array]:
        """The predictors at each of m parameter vectors, all of shape (m, n)."""
        shape = len(theta), self.n_rows
        return [np.broadcast_to(each, shape) for each in self.predictors.at(theta)]

    def joint(self) -> tuple[list[Array], Array]:
        """Values of all the predictors, each m x n, and their m weights."""
        if not self.source.by_nodes:
            points, weights = self.source.cubature
            return self.at(points), weights
        whole = self.source.whole
        outer, own = (
            whole.nodes.values,
            Predictive(replace(self.source, posterior=whole), self.block),
        )
        count = max(_CUBATURE_POINTS // len(outer), 96)
        values, weights = own.marginals.nodes(count)
        theta = np.hstack([[each.mean for each in whole.conditionals], outer])
        others = (np.tile(each, (count, 1)) for each in self.at(theta)[1:])
        return [values + self.offset, *others], weights

    def sigma_points(self) -> list[Array]:
        """2K equally weighted values of the K predictors, with their mean and covariance."""
        if self.block.bridges and len(self.center) == 1:
            covariances = self.marginals.sd[:, None, None] ** 2
        elif self.block.bridges:
            values, weights = self.joint()
            eta = np.array(values)
            eta -= (weights @ eta)[:, None]
            covariances = np.einsum("m,amn,bmn->nab", weights, eta, eta)
        else:
            covariances = self.source.posterior.row_covariances(self.predictors)
        return list(map(np.add, self.center, sigma_steps(covariances)))

    def inside(self, outside: float = OUTSIDE) -> Array:
        """Which rows have all but a share of their posterior inside the link's domain."""
        if not self.source.restricted:
            return np.ones(self.n_rows, dtype=bool)

        def work(piece: Predictive) -> Array:
            low, high = piece.quantile(np.array([outside, 1 - outside]))
            return monotone(self.family.mean([np.array([low, (low + high) / 2, high])]))

        return self.in_pieces(self.node_count(3), work)

    def spills(self) -> Array:
        """Which rows are not `inside` the link's domain, though hardly a draw is outside it."""
        (low, high), center = self.family.predictor_domain, self.center[0]
        found, gap = np.zeros(self.n_rows, dtype=bool), np.minimum(center - low, high - center)
        close = (gap > 0) & (gap < _FAR_SCORE * self.width)
        self.fill(found, close, lambda some: ~some.inside())

        def held(theta: Array, rows: Predictive) -> Array:
            eta = rows.at(theta)[0]
            return np.count_nonzero((eta <= low) | (eta >= high), axis=0) < _PAST_THE_EDGE

        for step in _GLANCES if found.any() else ():
            work = partial(held, theta := self.source.few_draws.values[::step])
            each = partial(Predictive.in_pieces, width=len(theta), work=work, curves=False)
            self.fill(found, found.copy(), each)
        return found

    def node_count(self, resolution: int) -> int:
        """How many values a row's marginal distribution takes up at this resolution."""
        return len(self._first.nodes(resolution)[1])

    @unlocked_property
    def curves(self) -> Normals | NormalMixtures | None:
        """The marginals of all rows at once, if they are curves that take little room."""
        first = self._first
        small = isinstance(first, NormalMixtures) and len(first.weights) * self.n_rows <= _KEPT
        return self.marginals if small or isinstance(first, Normals) else None  # type: ignore[return-value]

    @property
    def drawn(self) -> bool:
        """Whether the marginals are draws, which are the same at any resolution."""
        return isinstance(self._first, DrawnMarginals)

    @unlocked_property
    def _first(self) -> Marginals:
        few = isinstance(posterior := self.posterior(), Mixture) and self.n_rows <= _FEW_ROWS
        few |= isinstance(posterior, Sketch)
        found = self.marginals if few else vars(self).get("marginals", self.known)
        if isinstance(found, Normals | NormalMixtures):
            return found.take(slice(0, 1))
        if isinstance(posterior, Draws):  # one row would read all the draws
            return DrawnMarginals(posterior.values[:, :1], posterior.weights)
        return Predictive(self.source, self.block.take(slice(0, 1))).marginals

    def take(self, rows: Selection) -> Predictive:
        """Some of the rows, with their curves if those have been found."""
        found = vars(self).get("marginals", self.known)
        known = found.take(rows) if isinstance(found, Normals | NormalMixtures) else None
        return Predictive(self.source, self.block.take(rows), known)

    def distinct(self, among: Array) -> tuple[Array, Array]:
        """One of each set of equal rows among some, and each one's place among those."""
        first, places = self.block.take(among).distinct()
        return among[first], places

    def once_each(self, work: Callable[[Predictive], Array]) -> Array:
        """`work`, done only once for rows that are equal."""
        first, places = self.distinct(np.arange(self.n_rows))
        return work(Predictive(self.source, self.block.take(first)))[..., places]

    def in_pieces(
        self, width: int, work: Callable[[Predictive], Array], curves: bool = True
    ) -> Array:
        """`work`, which needs `width` values per row and perhaps `curves`, a few rows at once."""
        if self.n_rows <= (step := rows_at_once(width)):
            return work(self)
        unused = not curves or self.family.has_classes or self.source.over_populations
        shared = self if unused else replace(self, known=self.curves)
        starts = range(0, self.n_rows, step)
        return np.concatenate([work(shared.take(slice(at, at + step))) for at in starts], axis=-1)

    def on_idle_threads(self, work: Callable[[Predictive], Array]) -> Array:
        """`work` that reads all draws or points for each row, and draws no random numbers."""
        if self.n_rows <= 2 * _FEWEST_ROWS or not threads_are_idle():
            return work(self)
        step = rows_per_task(self.source)
        pieces = [self.take(slice(at, at + step)) for at in range(0, self.n_rows, step)]
        return np.concatenate(list(in_order(work, pieces)), axis=-1)

    def fill(self, found: Array, chosen: Array, work: Callable[[Predictive], Array]) -> None:
        """Write `work` for the rows where `chosen` is true into `found`."""
        if chosen.all():
            found[...] = work(self)
        elif chosen.any():
            found[..., chosen] = work(self.take(np.flatnonzero(chosen)))


def rows_per_task(source: PredictiveModel) -> int:
    """How many rows a thread takes at a time, to evaluate them at all points."""
    return _BY_ROWS_PER_TASK if source.by_rows else _FEWEST_ROWS


def rows_at_once(width: int) -> int:
    """How many rows make a piece, if each needs so many values."""
    return max(_BUDGET // width, min(_FEWEST_ROWS, _KEPT // width), 1)


def sigma_steps(covariances: Array) -> Array:
    """The K x 2K x n steps to the sigma points of Julier and Uhlmann (1997).

    The n x K x K covariances may be singular.
    """
    covariances = np.moveaxis(covariances, 0, -1)
    root = np.zeros(covariances.shape)
    for at in range(len(root)):
        column = covariances[at:, at] - (root[at:, :at] * root[at, :at]).sum(axis=1)
        root[at:, at] = np.where(column[0] <= 0, 0, column / np.sqrt(column[0]))
    return np.concatenate([root, -root], axis=1) * np.sqrt(len(root))
