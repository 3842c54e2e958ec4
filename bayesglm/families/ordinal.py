"""One of several ordered classes: the cumulative model of McCullagh (1980)."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.base import Columns
from bayesglm.data.design.response import RawResponse
from bayesglm.data.design.rows import Observations
from bayesglm.errors import DataError, FitError, InputError, PriorError
from bayesglm.families.categorical import Classes
from bayesglm.families.extra import Extra, Gap
from bayesglm.families.jets import one_minus, symmetric
from bayesglm.families.moments import offset_range
from bayesglm.families.response import Response, require
from bayesglm.links import ProbabilityLink
from bayesglm.links.curves import quiet
from bayesglm.phrases import listing
from bayesglm.priors.base import is_unknown
from bayesglm.priors.independent import Normal

# Each cut is a predictor of every row, so a fit's work grows with the cube of their number.
MOST_LEVELS = 30
# Stands for the infinite ends of the first and last class: every link's tail is zero there.
_END = 1e6
# A gap's posterior is like a Gamma whose shape is its rows plus one. With this many, zero is five
# sds away and the gap itself is nearer to Normal than its logarithm is.
_AMPLE_ROWS = 25
# Picking out a larger share of some values takes longer than working on them all.
_FEW_NEAR = 0.1


@dataclass(frozen=True, kw_only=True)
class Ordinal(Classes):
    """Ordered classes with ``P(y <= k) = F(cut_k - eta)``; the mean is their probabilities.

    The response is an ordered factor or whole numbers, with at most 30 levels. The cuts take the
    place of the intercept.

    Parameters
    ----------
    link : {"logit", "probit", "cloglog"} or ProbabilityLink
        F is its inverse.
    cuts : Normal, optional
        At the column means, the cuts are sorted draws from this. The default is ``Normal(0, 2.5)``
        on the logit's scale.

    Attributes
    ----------
    levels : tuple
        The classes, which a model takes from its response.
    anchored : bool
        Whether the design has an intercept, which then holds minus the average cut.
    thin : tuple of int
        The gaps between cuts whose predictor is their logarithm, since few rows fall in them.
    """

    cuts: Normal | None = None
    levels: tuple[Any, ...] = dataclasses.field(default=(), repr=False)
    anchored: bool = dataclasses.field(default=True, repr=False)
    thin: tuple[int, ...] = dataclasses.field(default=(), repr=False)

    links = ("logit", "probit", "cloglog")
    mean_uses_extras = True

    def __post_init__(self) -> None:
        if not isinstance(self.link, ProbabilityLink):
            raise InputError("The link of the ordinal family must be a bg.links.ProbabilityLink.")
        prior = self.cuts
        plain = type(prior) is Normal and not any(
            np.ndim(x) or isinstance(x, dict) or is_unknown(x) for x in (prior.loc, prior.scale)
        )
        if prior is not None and not (
            plain and vars(prior) == vars(Normal(prior.loc, prior.scale))
        ):
            raise PriorError(f"cuts must be a Normal of two numbers, not {prior!r}.")

    @cached_property
    def extras(self) -> tuple[Extra, ...]:
        gaps = tuple(Gap(f"gap[{level}]") for level in self.levels[1:-1])
        return gaps if self.anchored else (*gaps, Gap("average cut"))

    @cached_property
    def cut_names(self) -> tuple[str, ...]:
        return tuple(f"cut[{low}|{high}]" for low, high in pairwise(self.levels))

    @cached_property
    def cut_map(self) -> Array:
        """The matrix from the extra parameters to the cuts that the first predictor meets."""
        steps = np.tri(count := len(self.levels) - 1, count - 1, -1)
        steps -= steps.mean(axis=0)
        return steps if self.anchored else np.c_[steps, np.ones(count)]

    def density(self, y: Array, at: list[Array], size: Array | None) -> Iterator[Any]:
        # Cuts in the wrong order have no density, so that the likelihood keeps them sorted.
        eta, extras = at[0], self._gaps(at[1:])
        code, weights = np.asarray(y).astype(np.intp), self._padded_map
        cuts = [-_END, *self._cuts(extras), _END]
        low, high = (_chosen(cuts, own) - eta for own in (code, code + 1))
        # The class's probability is a difference of two upper tails, or of their mirror images.
        sign = np.copysign(1.0, low + high) if self.link.symmetric else np.ones(())
        low, high = sign * low, sign * high
        near = self.link.log_complement(np.minimum(low, high))
        far = self.link.log_complement(np.maximum(low, high))
        first = next(near)
        share = one_minus(next(far) - first)
        value = first + next(share)
        for width in extras[: len(self.levels) - 2]:
            value = value if np.all(width > 0) else np.where(width > 0, value, -np.inf)
        yield value

        score, a, b = next(share), next(near), next(far)
        by_near, by_far, flipped = (1 - score) * a, score * b, sign < 0
        by_low, by_high = np.where(flipped, -by_far, by_near), np.where(flipped, -by_near, by_far)
        below, above = list(weights.take(code, axis=1)), list(weights.take(code + 1, axis=1))
        for gap in self.thin:
            below[gap + 1], above[gap + 1] = (
                below[gap + 1] * extras[gap],
                above[gap + 1] * extras[gap],
            )
        gradient = [by_low * u + by_high * v for u, v in zip(below, above, strict=True)]
        yield gradient

        curvature = next(share)
        at_near = (1 - score) * next(near) + curvature * a * a
        at_far, cross = score * next(far) + curvature * b * b, -curvature * a * b
        at_low, at_high = np.where(flipped, at_far, at_near), np.where(flipped, at_near, at_far)
        lows = [at_low * u + cross * v for u, v in zip(below, above, strict=True)]
        highs = [cross * u + at_high * v for u, v in zip(below, above, strict=True)]
        hessian = symmetric(lambda i, j: lows[i] * below[j] + highs[i] * above[j], len(at))
        for gap in self.thin:
            hessian[gap + 1][gap + 1] += gradient[gap + 1]
        yield hessian

    @quiet
    def mean(self, eta: list[Array], widen: Callable[[Array], Array] = np.asarray) -> Array:
        """The classes' probabilities; `widen` moves each cut less eta, as an unseen effect does."""
        z = widen(self._distances(eta))
        below = self.link.inverse(z)
        chances = np.concatenate([below, 1 - below[-1:]])
        chances[1:-1] -= below[:-1]
        # Differences of numbers near one lose their digits, so those come from the upper tail.
        if (near := below[-1] > 1 - 1e-4).any():
            at = (slice(None), near if near.mean() < _FEW_NEAR else ...)
            above, own = np.exp(next(self.link.log_complement(z[at]))), chances[1:][at]
            above[:-1] -= above[1:]
            np.copyto(own, above, where=below[at] > 0.5)
            chances[1:][at] = own
        return chances

    def cdf(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        code = np.floor(y).clip(-1, len(self.levels) - 1).astype(np.intp)
        return self.link.inverse(_chosen([-_END, *self._distances(eta), _END], code + 1))

    def boundary(self, y: Array, size: Array | None) -> Array:
        return 1.0 * (y == len(self.levels) - 1) - (y == 0)

    @property
    def extremes(self) -> tuple[str, str]:
        return "only the lowest class", "only the highest class"

    def bound_to(self, response: Response) -> Ordinal:
        return self.replace(levels=response.levels)

    def fitted_to(self, columns: Columns) -> Ordinal:
        return self.replace(anchored=columns.intercept is not None)

    def tuned_to(self, observed: Observations) -> Ordinal:
        thin = np.flatnonzero(self.tally(observed)[1:-1] < _AMPLE_ROWS)
        return self.replace(thin=tuple(thin.tolist()))

    def require_estimate(self, observed: Observations) -> None:
        if empty := [self.levels[at] for at in np.flatnonzero(self.tally(observed) == 0)]:
            raise FitError(
                f"No row has the class {listing(empty)}, so maximum likelihood has no estimate of "
                "its cuts. Leave out the level, or fit with priors, by method='auto'."
            )

    def read(self, raw: RawResponse, var_weights: Array | None) -> Response:
        levels = raw.order
        if raw.levels is None:
            whole = self._one_column(raw).values == np.rint(raw.values)
            fix = f"If the fractions are ratings, write C({raw.name})."
            require(whole, raw, "be an ordered factor or whole numbers", fix)
            levels = tuple(map(int, np.unique(raw.values)))
        elif levels is None:
            raise DataError(
                f"The classes of {raw.name!r} ({listing(raw.levels)}) have no order. List them "
                f"from lowest to highest, as in C({raw.name}, levels={list(raw.levels[:8])}) ~ "
                "..., or make the column an ordered pandas Categorical."
            )
        return self._read_classes(raw, var_weights, levels, MOST_LEVELS)

    def anchor(self, observed: Observations) -> tuple[float, float]:
        return 0.0, self.link.anchor(0.5, 0.0, 0.0)[1]

    def start(self, observed: Observations) -> list[float]:
        counts = self.tally(observed) + 0.5
        cuts = self.link(counts.cumsum()[:-1] / counts.sum()) + offset_range(observed).mean()
        gaps = [math.log(x) if at in self.thin else float(x) for at, x in enumerate(np.diff(cuts))]
        middle = float(cuts.mean())
        return [-middle, *gaps] if self.anchored else [0.0, *gaps, middle]

    @cached_property
    def _padded_map(self) -> Array:
        """For each predictor, its weight in each cut less eta, the two infinite ends included."""
        weights = np.pad(self.cut_map.T, [(0, 0), (1, 1)])
        return np.vstack([np.full(weights.shape[1], -1.0), weights])

    def _gaps(self, extras: list[Array]) -> list[Array]:
        return [np.exp(each) if at in self.thin else each for at, each in enumerate(extras)]

    def _cuts(self, extras: list[Array]) -> Array:
        if not extras:
            return np.zeros(1)
        if all(np.shape(each) == np.shape(extras[0]) for each in extras):
            return np.tensordot(self.cut_map, np.array(extras), 1)
        return self._cuts(list(np.broadcast_arrays(*extras)))

    def _distances(self, eta: list[Array]) -> Array:
        """Each cut less eta. Sorting mends a rare Gaussian draw in which two have crossed."""
        cuts = self._cuts(self._gaps(eta[1:]))
        cuts = np.sort(cuts, axis=0) if (cuts[1:] < cuts[:-1]).any() else cuts
        return np.expand_dims(cuts, tuple(range(1, np.ndim(eta[0]) - cuts.ndim + 2))) - eta[0]


def _chosen(options: list[Any], code: Array) -> Array:
    """For each row, the option that its code names."""
    table = np.array(np.broadcast_arrays(*options))
    if code.ndim == 1 and table.shape[1:][-1:] in ((), (1,)):
        return np.moveaxis(table[..., 0] if table.ndim > 1 else table, 0, -1).take(code, axis=-1)
    shape = np.broadcast_shapes(table.shape[1:], code.shape)
    table = np.stack([np.broadcast_to(each, shape) for each in table])
    return np.take_along_axis(table, np.broadcast_to(code, shape)[None], axis=0)[0]
