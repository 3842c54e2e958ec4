"""Rewrite a model with more columns than rows as a narrow one in the space that its rows span.

Under independent Normal priors, the data say nothing about any direction orthogonal to the rows.
The rewriting is exact, so the narrow model has the same evidence, and any route can fit it.
See Hastie and Tibshirani (2004).
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import qr

from bayesglm.arrays import Array
from bayesglm.data.design.base import Columns
from bayesglm.data.design.parts import Numbers
from bayesglm.data.design.products import Product, ProductDesign
from bayesglm.data.design.rows import Rows
from bayesglm.inference.fit import Fit
from bayesglm.inference.problem import Problem
from bayesglm.linalg.columns import some_columns
from bayesglm.posterior.large import MOST_FOR_FULL_MATRIX
from bayesglm.posterior.lifted import Lifted, RowSpace
from bayesglm.priors.joint import PriorPart, SharedScale

# Up to this width the full form is cheap, and its checks see each reported coefficient.
WIDEST_LEFT_WHOLE = 200
# The axes are dense, whatever the design: 2 GB of them at most.
_MOST_VALUES = 250_000_000


@dataclass(frozen=True, eq=False)
class Narrowed:
    """The narrow problem, and the way back."""

    problem: Problem
    space: RowSpace
    log_scale_at: int | None

    def lifted(self, fit: Fit) -> Fit:
        """A fit of the narrow problem, as a fit of the wide one."""
        posterior = Lifted(fit.posterior, self.space, self.log_scale_at)
        return replace(fit, posterior=posterior, check=replace(fit.check, doubtful=()))


def narrowed(problem: Problem) -> Narrowed | None:
    """The narrow form, if the model has one that saves work and fits in memory."""
    rows, layout, prior = problem.rows, problem.layout, problem.prior
    width, vectors = layout.places[0].stop, layout.designs.count(0)
    if width <= max(rows.n_rows, WIDEST_LEFT_WHOLE) or (part := _widest(problem)) is None:
        return None
    loc, scale = np.zeros((2, prior.size))
    loc[part.columns], scale[part.columns] = part.loc, part.scale
    locs, scales = (each[: vectors * width].reshape(vectors, width) for each in (loc, scale))
    # An offset can stand in for the prior mean of one predictor only.
    alike = (scales == scales[0]).all(axis=0) & (scales[0] > 0)
    alike &= (vectors == 1) | ~locs.any(axis=0)
    folded = np.zeros(prior.size, bool)
    folded[: vectors * width] = np.tile(alike, vectors)
    touching = [each for each in prior.parts if each is not part and folded[each.columns].any()]
    rank = rows.n_rows + vectors * sum(len(each.scale) for each in touching)
    saved = vectors * (int(alike.sum()) - rank)
    if saved <= 0 or layout.size - saved > MOST_FOR_FULL_MATRIX or rank * width > _MOST_VALUES:
        return None

    # An intercept's prior may involve the slopes, so its combination joins the rows.
    extra = [_long_rows(each, prior.size)[:, : vectors * width] for each in touching]
    matrix = rows.take(slice(0, rows.n_rows)).matrices[0]
    spanned = matrix.to_array().T[alike]
    if extra:
        spanned = np.hstack([spanned, *(each.reshape(-1, width).T[alike] for each in extra)])
    spanned *= scales[0, alike, None]
    orthogonal, upper = qr(spanned, overwrite_a=True, mode="economic", check_finite=False)
    axes = np.zeros((width, rank))
    axes[alike] = orthogonal
    space = RowSpace(locs[0] * alike, scales[0] * alike, axes, np.flatnonzero(~alike), vectors)

    columns = np.vstack([some_columns(matrix, space.kept).to_array().T, upper[:, : rows.n_rows]])
    moved = _moved(space, prior.size)
    parts = [
        _touching(each, space, prior.size) if each in touching else each
        for each in prior.parts
        if each is not part
    ]
    if (rest := ~folded[part.columns]).any():
        parts.append(
            replace(part, columns=part.columns[rest], loc=part.loc[rest], scale=part.scale[rest])
        )
    own = (width * np.arange(vectors)[:, None] + np.flatnonzero(alike)[:rank]).ravel()
    parts.append(replace(part, columns=own, loc=np.zeros(len(own)), scale=np.ones(len(own))))
    short_prior = replace(
        prior,
        size=prior.size - saved,
        parts=tuple(_renumbered(each, moved) for each in parts),
        learned=tuple(at - saved for at in prior.learned),
    )
    short = replace(
        problem,
        rows=_short_rows(rows, columns, matrix.dot(space.loc)),
        layout=replace(layout, places=tuple(map(space.short_place, layout.places))),
        prior=short_prior,
        start=space.shorten(problem.start),
        momentless=tuple(int(moved[at]) for at in problem.momentless if not folded[at]),
    )
    at = None if part.scaling is None else int(part.scaling.positions[0]) - saved
    return Narrowed(short, space, at)


def _widest(problem: Problem) -> PriorPart | None:
    """The largest set of independent Normal priors that share at most one unknown scale."""
    if any(
        part.scaling is not None and not isinstance(part.scaling, SharedScale)
        for part in problem.prior.parts
    ):
        return None
    plain = (
        part
        for part in problem.prior.parts
        if part.density.gaussian
        and part.mixing is None
        and part.correlation is None
        and part.scaled_by is None
        and part.shifted_by is None
    )
    return max(plain, key=lambda part: len(part.columns), default=None)


def _long_rows(part: PriorPart, size: int) -> Array:
    rows = np.zeros((len(part.scale), size))
    rows[:, part.columns] = part.combinations()
    return rows


def _moved(space: RowSpace, size: int) -> Array:
    """Each parameter's short position; the first folded columns lend their places to u."""
    within = np.full(len(space.loc), -size)
    within[np.r_[space.kept, np.flatnonzero(space.scale)][: space.short_width]] = np.arange(
        space.short_width
    )
    vectors = space.short_width * np.arange(space.vectors)[:, None] + within
    return np.r_[vectors.ravel(), np.arange(space.stop, size) - space.saved]


def _touching(part: PriorPart, space: RowSpace, size: int) -> PriorPart:
    """A part that involves folded columns, in terms of u but under its long positions."""
    long = _long_rows(part, size)
    short, moved = space.short_rows(long), _moved(space, size)
    behind = np.empty(short.shape[1], int)
    behind[moved[moved >= 0]] = np.flatnonzero(moved >= 0)
    used = short.any(axis=0)
    loc = part.loc - space.split(long)[0] @ space.loc
    return replace(part, columns=behind[used], mixing=short[:, used], loc=loc)


def _renumbered(part: PriorPart, moved: Array) -> PriorPart:
    return replace(
        part,
        columns=moved[part.columns],
        scaled_by=None if part.scaled_by is None else int(moved[part.scaled_by]),
        shifted_by=None if part.shifted_by is None else int(moved[part.shifted_by]),
        scaling=None if part.scaling is None else SharedScale(moved[part.scaling.positions]),
    )


def _short_rows(rows: Rows, columns: Array, added: Array) -> Rows:
    names = Columns(tuple(map(str, range(len(columns)))), {}, None)
    design = ProductDesign(names, rows.n_rows, (Product((Numbers(columns),)),))
    observed = rows.observed
    offset = added if observed.offset is None else observed.offset + added
    centers = np.zeros(len(columns)), *rows.centers[1:]
    return Rows((design, *rows.designs[1:]), centers, replace(observed, offset=offset))
