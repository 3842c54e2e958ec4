"""Choose the rows whose responses would teach most."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesglm.analysis.learning.gain import Enumerated, Quadratic, square_root
from bayesglm.analysis.target import response_target
from bayesglm.arrays import Array
from bayesglm.data.design.predictors import Layout
from bayesglm.data.design.rows import Block, Rows
from bayesglm.data.formula.exog import as_exog
from bayesglm.data.formula.frames import as_frame
from bayesglm.errors import InputError
from bayesglm.posterior.base import Posterior

if TYPE_CHECKING:
    from bayesglm.fitting.fit import FittedModel
    from bayesglm.fitting.spec import ModelSpec

_MOST_TRIALS = 50
_MOST_PARAMETERS = 10_000
_ROWS_AT_ONCE = 256


def most_informative(
    results: FittedModel, candidates: Any, n: int = 1, *, offset: Any = None, exposure: Any = None
) -> pd.DataFrame:
    """The rows whose responses are expected to teach most about the parameters.

    Rows are picked one at a time, each allowing for what those before it will teach.

    Parameters
    ----------
    candidates : DataFrame or array
        Rows like the training data; they need no response. Incomplete rows are passed over.
    n : int
        How many to pick. No row is picked twice.
    offset, exposure : str or vector, optional
        For the candidates. A column named at the fit is read from them by default.

    Returns
    -------
    DataFrame
        The chosen rows, best first, under their own labels, or their positions if they have none.
    """
    if isinstance(n, bool) or not isinstance(n, Integral) or n < 1:
        raise InputError(f"n must be a positive whole number; got {n!r}.")
    if candidates is None:
        raise InputError("most_informative needs candidates: a table of rows to choose among.")
    model = results.model
    if model.layout.size > _MOST_PARAMETERS:
        raise InputError(
            f"most_informative needs the whole posterior covariance, so it takes at most "
            f"{_MOST_PARAMETERS:,} parameters; this model has {model.layout.size:,}."
        )
    target = response_target(model, candidates, offset=offset, exposure=exposure)
    usable = target.rows.n_rows
    if n <= usable:
        with np.errstate(all="ignore"):
            picks = np.array(list(islice(_picks(model, results.fit.posterior, target.rows), n)))
        usable = len(picks)
    if n > usable:
        raise InputError(
            f"n is {n:,}, but only {usable:,} of the {len(target.index):,} candidates have no "
            "missing values and a prediction inside the family's range. Ask for fewer."
        )
    return _chosen(model, candidates, picks if target.kept is None else target.kept[picks])


def _picks(model: ModelSpec, posterior: Posterior, rows: Rows) -> Iterator[int]:
    """Positions in the order of greedy choice, under a Gaussian with the posterior's moments."""
    layout = model.layout
    center, covariance = _moments(posterior, layout.size)

    def moments(block: Block) -> tuple[Array, Array]:
        predictors = layout.predictors(block)
        eta = [np.broadcast_to(each, block.n_rows) for each in predictors.at(center)]
        return np.column_stack(eta), predictors.covariances(covariance)

    mean, spread = map(np.concatenate, zip(*rows.map(moments), strict=True))
    rule = _rule(model, mean, rows.observed.size)
    gains = np.full(rows.n_rows, np.inf)
    while True:
        # Gains only fall, so an old one that is below the best new one needs no second look.
        order, best = np.argsort(-gains, kind="stable"), -np.inf
        for first in range(0, len(order), _ROWS_AT_ONCE):
            some = order[first : first + _ROWS_AT_ONCE]
            if not len(some := some[gains[some] > best]):
                break
            gains[some] = rule.gains(some, square_root(spread[some]))
            best = max(best, gains[some].max())
        if best == -np.inf:
            return
        pick = int(gains.argmax())
        yield pick
        gains[pick], root = -np.inf, square_root(spread[pick])
        linked = _changes(layout, rows.take(slice(pick, pick + 1)), covariance)[0]
        learnt = square_root(rule.explained(pick, root)) @ np.linalg.pinv(root, 1e-7) @ linked
        covariance = covariance - learnt.T @ learnt
        spread -= _covariances(layout, rows, learnt)


def _rule(model: ModelSpec, mean: Array, size: Array | None) -> Enumerated | Quadratic:
    family = model.family
    if family.has_classes or family.counts_successes:
        trials = 1 if size is None else int(size.max())
        if trials <= _MOST_TRIALS:
            return Enumerated(family, mean, size, len(model.response.levels or ()) or trials + 1)
    return Quadratic.of(family, mean, size)


def _moments(posterior: Posterior, size: int) -> tuple[Array, Array]:
    mean, covariance = posterior.mean, posterior.covariance
    if not np.isfinite(covariance[:size, :size]).all():
        # Tails too heavy for a covariance still have a bulk, which a set of points describes.
        points, weights = posterior.points(2048)
        mean = weights @ points
        covariance = ((points - mean).T * weights) @ (points - mean)
    return mean[:size], covariance[:size, :size]


def _changes(layout: Layout, block: Block, steps: Array) -> Array:
    """How the K predictors of n rows change with each of m steps, as n x K x m."""
    shape = len(steps), block.n_rows
    found = [np.broadcast_to(each, shape) for each in layout.predictors(block).along(steps)]
    return np.array(found).transpose(2, 0, 1)


def _covariances(layout: Layout, rows: Rows, factor: Array) -> Array:
    """The covariance of each row's predictors, when that of the parameters is factor' factor."""
    changes = np.concatenate(rows.map(lambda block: _changes(layout, block, factor)))
    return changes @ changes.swapaxes(1, 2)


def _chosen(model: ModelSpec, candidates: Any, positions: Array) -> pd.DataFrame:
    if isinstance(candidates, pd.DataFrame):
        return candidates.iloc[positions]
    if model.reader.formula is not None:
        frame = as_frame(candidates)
    else:
        exog = candidates[1] if isinstance(candidates, tuple) else candidates
        if sparse.issparse(exog):
            return pd.DataFrame(sparse.csr_array(exog)[positions].toarray(), positions)
        frame = as_exog(exog, model.coefficients[0].width).frame
    columns = {name: pd.Series(frame.column(name)).array[positions] for name in frame.names}
    return pd.DataFrame(columns, frame.index[positions])
