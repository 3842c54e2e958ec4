"""The posterior of some rows' predictors, worked on in pieces whose temporaries stay small."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from operator import call
from typing import Any

import numpy as np
from scipy.special import ndtr

from bayesglm.analysis.estimand import Estimand
from bayesglm.analysis.expectation import Expectation
from bayesglm.analysis.forecast import bridged
from bayesglm.analysis.other_nodes import OtherNodes
from bayesglm.analysis.parts import Parts
from bayesglm.analysis.points import Points
from bayesglm.arrays import Array, Selection
from bayesglm.caching import unlocked_property
from bayesglm.data.design.predictors import Layout, Predictors
from bayesglm.data.design.rows import Block, Rows
from bayesglm.data.design.threads import in_order
from bayesglm.families.base import Family
from bayesglm.linalg.matrix import Matrix
from bayesglm.posterior.base import Marginals, Posterior
from bayesglm.posterior.draws import OUTSIDE, DrawnMarginals, Draws
from bayesglm.posterior.mixture import Mixture
from bayesglm.posterior.normals import NormalMixtures, Normals
from bayesglm.posterior.sketch import Sketch

# A few hundred rows cannot cover the directions of more columns, and no one of those skews much.
MOST_COLUMNS = 100
# The most values, nodes times rows, in one temporary array. With fewer, threads wait for the GIL.
_BUDGET = 2**19
_CUBATURE_POINTS = 4096
# The most values in a block's marginals that are kept for its pieces to share: 16 MB an array.
_KEPT = 2**21
# With fewer rows in a piece, reading the draws takes longer than working on them.
_FEWEST_ROWS = 16
# So many rows of a mixture take little longer than one.
_FEW_ROWS = 256
# With fewer, the calls for each of its components keep the threads waiting for the GIL.
_SHARED_ROWS, _SHARED_BY_POINTS = 1024, 96
_MOST_OTHERS = 40
# A stand-in leaves a few rows of each block to the posterior, and the calls cost more than they do.
_JOINED_BLOCKS = 4
# A limit in a long tail is then good to about 0.05 sd.
_FINE_POINTS = 16_384
# The sd of a mean under the log link draws on the predictor's tail out to about this Normal score.
_FAR_SCORE = 5.0
# In sds. A row that rests on one such parameter alone still has limits within their tolerance.
_BELL_SHAPED = 0.12
# With more parameters, a look at each costs more than it can save.
_MOST_JUDGED = 1000
# So many of the few draws past an edge bear a sketch out. Every 32nd of them settles most rows.
_PAST_THE_EDGE, _GLANCES = 3, (32, 1)


@dataclass(frozen=True, eq=False)
class PredictiveModel:
    """What the predictions of all rows share.

    Attributes
    ----------
    estimand : Estimand or None
        Given where the expected response is more than the family's mean of the predictors.
    sketch : PredictiveModel or None
        A quicker stand-in, for the rows whose `Predictive.width` is within `reach`.
    correction : Corrected or None
        What spares the means of many rows the posterior's points.
    mixed_curves : callable or None
        Quick curves for the first predictor's rows, whose shapes that correction reads.
    points : callable
        Calls a posterior's `points` or the like, with a memory that the model's variants share.
    """

    family: Family
    layout: Layout
    posterior: Posterior
    estimand: Estimand | None = None
    sketch: PredictiveModel | None = None
    reach: float = 0.0
    correction: Any = None
    mixed_curves: Callable[[Matrix], Any] | None = None
    points: Callable[..., tuple[Any, Array]] = field(default_factory=lambda: cache(call))

    @classmethod
    def of(cls, estimand: Estimand, posterior: Posterior) -> PredictiveModel:
        """For an estimand's regrouped rows."""
        model = estimand.model
        return cls(model.family, model.layout, posterior, None if estimand.plain else estimand)

    def over(self, rows: Rows, work: Callable[[Predictive], Array]) -> Array:
        """`work` for every row, joined along the last axis."""
        joined = _JOINED_BLOCKS if self.sketch or self.correction else 1
        return rows.tabulate(partial(self.on, work=work), joined)

    def shared_out(self, block: Block, work: Callable[[Predictive], Array]) -> Array:
        """Costly `work` for a few rows, by the posterior itself and on every thread."""
        # The first row makes the posterior's points, which the threads then share.
        first, step = (1, _FEWEST_ROWS) if self.by_points else (0, _SHARED_ROWS)
        step = _SHARED_BY_POINTS if self.by_points and self.by_rows else step
        pieces = [block.take(slice(at, at + step)) for at in range(first, block.n_rows, step)]
        run = partial(replace(self, sketch=None).on, work=work)
        found = [run(block.take(slice(0, 1)))] if first else []
        return np.concatenate([*found, *in_order(run, pieces)], axis=-1)

    # Rows outside the link's domain, or beyond floating point, come out as NaN or inf.
    @np.errstate(all="ignore")
    def on(self, block: Block, work: Callable[[Predictive], Array]) -> Array:
        """`work` for one block, by the sketch for the rows that it reaches."""
        if self.sketch is None or block.bridges:
            return work(Predictive(self, block))
        sketched = Predictive(self.sketch, block)
        near = sketched.width <= self.reach
        if self.sampled and self.family.has_edge:
            near &= ~sketched.spills()  # a smooth curve crosses a wall that no draw does
        if near.all():
            return work(sketched)
        far = sketched.distinct(np.flatnonzero(~near))
        rest = work(Predictive(self, block.take(far[0])))
        found = np.empty((*rest.shape[:-1], block.n_rows))
        found[..., ~near] = rest[..., far[1]]
        sketched.fill(found, near, work)
        return found

    @cached_property
    def plain(self) -> PredictiveModel:
        """The same, for the family's own mean and the response as it was modelled."""
        sketch = None if self.sketch is None else self.sketch.plain
        return replace(self, estimand=None, sketch=sketch, correction=None)

    @cached_property
    def other_nodes(self) -> OtherNodes | None:
        """A rule over the parameters beyond the first predictor's; None if those are many."""
        first, whole = self.layout.places[0].stop, self.whole
        if self.estimand is None or len(whole.mean) - first > _MOST_OTHERS:
            return None
        if self._first_is_conditional:
            return OtherNodes.of(self.estimand, whole.mean, whole.hyper, whole.means_given)
        return OtherNodes.among(self.estimand, Draws(*self.cubature), first)

    @property
    def whole(self) -> Any:
        """The posterior itself, where it is sketched."""
        return getattr(self.posterior, "whole", self.posterior)

    @property
    def sampled(self) -> bool:
        """Whether the posterior is held as draws."""
        return isinstance(getattr(self.whole, "free", self.whole), Draws)

    @cached_property
    def bell_shaped(self) -> bool:
        """Whether each parameter is seen to be nearly Normal, and no prior has an unknown scale."""
        if len(self.whole.mean) > min(self.layout.size, _MOST_JUDGED):
            return False
        each, z = self.whole.coordinates(), np.array([[-2.0], [2.0]])
        apart = each.quantile(ndtr(z[:, 0])) - each.mean - z * each.sd
        return bool((abs(apart) <= _BELL_SHAPED * each.sd).all())

    @property
    def cubature(self) -> tuple[Array, Array]:
        """Weighted points that stand for the joint posterior."""
        return self.points(self.whole.points, _CUBATURE_POINTS)

    @cached_property
    def thinned(self) -> PredictiveModel:
        """With no more draws than another posterior has points, moved to keep their mean."""
        if not self.sampled or self.joint_count <= _CUBATURE_POINTS:
            return self
        few = self.few_draws
        return replace(self, posterior=replace(few, values=few.values + self.whole.mean - few.mean))

    @cached_property
    def few_draws(self) -> Draws:
        """No more draws than another posterior has points."""
        return Draws(*self.cubature).resampled(_CUBATURE_POINTS, np.random.default_rng(0))

    @cached_property
    def by_nodes(self) -> bool:
        """Whether it is too large for points, and a mixture over all but the first predictor."""
        first = self._first_is_conditional
        return first and self.whole.affordable(_CUBATURE_POINTS) < _CUBATURE_POINTS

    @property
    def joint_count(self) -> int:
        """About how many values `Predictive.joint` gives for a row."""
        return _CUBATURE_POINTS if self.by_nodes else len(self.cubature[1])

    def points_for_means(self, fine: bool, whole: bool = False) -> Points:
        """More of them if `fine`; `by_rows` if it can, unless they must be `whole`."""
        by_rows = self.by_rows and not whole
        if (key := (fine, by_rows)) not in self._points:
            count = _FINE_POINTS if fine else _CUBATURE_POINTS
            found: tuple[Any, ...] = (
                self.parts.row_points(count, self.points)
                if by_rows
                else self.points(self.whole.points, count)
            )
            self._points[key] = Points(self.family, self.layout, self.estimand, *found)
        return self._points[key]

    @cached_property
    def parts(self) -> Parts:
        """The posterior's independent parts."""
        return Parts.of(self.whole, self.layout)

    @cached_property
    def _points(self) -> dict[tuple[bool, bool], Points]:
        return {}

    @property
    def by_rows(self) -> bool:
        """Whether its points for means hold only row by row, which spares the other levels'."""
        return self.parts.by_rows

    @property
    def _first_is_conditional(self) -> bool:
        """Whether it is a mixture over all but the first predictor's coefficients."""
        return self.parts.mixtures.get(0) is self.whole

    @cached_property
    def read(self) -> Array:
        """The first predictor's columns that bear on its means."""
        unread = np.empty(0) if self.estimand is None else self.estimand.unread
        return np.setdiff1d(np.arange(self.layout.places[0].stop), unread)

    @cached_property
    def hyperparameters(self) -> Draws:
        """Points of what the estimand's populations depend on."""
        assert self.estimand is not None
        points = self.points_for_means(True)
        return Draws(points.theta[:, self.estimand.hyperparameters], points.weights)

    @property
    def scale(self) -> tuple[Callable[[Array], Array], Callable[[Array], Array]]:
        """To and from a scale on which its means are near a line in the predictors."""
        plain = Expectation(self.family, None, "mean")
        return (plain if self.estimand is None else self.estimand.expectation).scale

    @property
    def bounded(self) -> bool:
        """Whether its means lie between two limits."""
        zero = self.estimand is not None and self.estimand.which == "zero"
        return zero or bool(np.isfinite(self.family.support).all())

    @property
    def over_populations(self) -> bool:
        """Whether its means are averages over the levels of some groups."""
        return self.estimand is not None and len(self.estimand.spares("population")) > 0

    @property
    def by_points(self) -> bool:
        """Whether its means come from points of the posterior, and not from curves."""
        return isinstance(self.whole, Draws) or self.family.has_classes or self.estimand is not None

    @property
    def by_softmax(self) -> bool:
        """Whether its means are unordered classes' probabilities, from the predictors alone."""
        return self.family.by_class and self.estimand is None

    @cached_property
    def restricted(self) -> bool:
        """Whether some values of the linear predictor give no mean."""
        if self.family.has_classes or self.family.mean_uses_extras:
            return False
        with np.errstate(all="ignore"):
            means = self.family.mean([np.array([-1e3, -1, -1e-3, 1e-3, 1, 1e3])])
        return not _monotone(means)

    @cached_property
    def has_pole(self) -> bool:
        """Whether the mean grows without bound at an end of the link's domain."""
        return self.restricted and bool(abs(self.family.mean([np.array(1e-100)])) > 1e3)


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
            return _monotone(self.family.mean([np.array([low, (low + high) / 2, high])]))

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

    def fill(self, found: Array, chosen: Array, work: Callable[[Predictive], Array]) -> None:
        """Write `work` for the rows where `chosen` is true into `found`."""
        if chosen.all():
            found[...] = work(self)
        elif chosen.any():
            found[..., chosen] = work(self.take(np.flatnonzero(chosen)))


def rows_at_once(width: int) -> int:
    """How many rows make a piece, if each needs so many values."""
    return max(_BUDGET // width, min(_FEWEST_ROWS, _KEPT // width), 1)


def _monotone(values: Array) -> Array:
    """Whether values rise or fall all along the first axis; never where one is NaN."""
    earlier, later = values[:-1], values[1:]
    return np.asarray((later >= earlier).all(axis=0) | (later <= earlier).all(axis=0))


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
