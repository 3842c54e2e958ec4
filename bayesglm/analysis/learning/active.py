"""Choose the rows whose responses would teach most (Lindley 1956; MacKay 1992).

A row's K predictors are taken as `mean + root @ z` with z standard Normal. Each rule gives the
expected information in nats, and the share of z's covariance that the response would remove.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import entr

from bayesglm.analysis.new_rows import rows_for_responses
from bayesglm.arrays import Array
from bayesglm.data.design.predictors import Layout
from bayesglm.data.design.rows import Block, Rows
from bayesglm.data.formula.exog import as_exog
from bayesglm.errors import InputError
from bayesglm.families import Family
from bayesglm.fitting.fit import FittedModel
from bayesglm.fitting.spec import ModelSpec
from bayesglm.linalg.quadrature import mirrored_normals
from bayesglm.posterior.base import Posterior
from bayesglm.posterior.draws import Draws

_MOST_TRIALS = 50
_ROWS_AT_ONCE = 256
_NODES = 256
_SIMULATED = 1024
_MOST_CELLS = 1024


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
    target = rows_for_responses(model, candidates, offset=offset, exposure=exposure)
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
    if not np.isfinite(posterior.variances[: layout.size]).all():
        # Tails too heavy for a covariance still have a bulk, which a set of points describes.
        posterior = Draws(*posterior.points(2048))
    center, lost = posterior.mean, np.empty((0, layout.size))

    def moments(block: Block) -> tuple[Array, Array]:
        predictors = layout.predictors(block)
        eta = [np.broadcast_to(each, block.n_rows) for each in predictors.at(center)]
        return np.column_stack(eta), posterior.row_covariances(predictors)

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
        own = _combinations(layout, rows.take(slice(pick, pick + 1)), len(center))
        linked = posterior.covariance_with(own)[:, : layout.size]
        linked -= own[:, : layout.size] @ lost.T @ lost
        learnt = square_root(rule.explained(pick, root)) @ np.linalg.pinv(root, 1e-7) @ linked
        lost = np.vstack([lost, learnt])  # the covariance has lost its Gram matrix
        spread -= _covariances(layout, rows, learnt)


def _rule(
    model: ModelSpec, mean: Array, size: Array | None
) -> MutualInformation | FisherInformation:
    family = model.family.latent
    if family.has_classes or family.counts_successes:
        trials = 1 if size is None else int(size.max())
        if trials <= _MOST_TRIALS:
            return MutualInformation(
                family, mean, size, len(model.response.levels or ()) or trials + 1
            )
    return FisherInformation.of(family, mean, size)


def _combinations(layout: Layout, row: Block, size: int) -> Array:
    """One row's K predictors, as combinations of all the parameters."""
    own = layout.predictors(row)
    return own.pullback(list(np.eye(len(own.places))[..., None]), (len(own.places), size))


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
        frame = model.reader.frame(candidates)
    else:
        exog = candidates[1] if isinstance(candidates, tuple) else candidates
        if sparse.issparse(exog):
            return pd.DataFrame(sparse.csr_array(exog)[positions].toarray(), positions)
        frame = as_exog(exog, model.coefficients[0].width).frame
    columns = {name: pd.Series(frame.column(name)).array[positions] for name in frame.names}
    return pd.DataFrame(columns, frame.index[positions])


@dataclass(frozen=True, eq=False)
class MutualInformation:
    """For a response with a few possible values: the mutual information, summed over them."""

    family: Family
    mean: Array
    size: Array | None
    outcomes: int

    def gains(self, rows: Array, root: Array) -> Array:
        """The information from each of some rows."""
        chance, weights = self._chances(rows, root)
        expected = (entr(chance) * weights).sum(axis=(0, 1))
        gains = entr((chance * weights).sum(axis=1)).sum(axis=0) - expected
        return np.where(np.isfinite(gains), gains, -np.inf)

    def explained(self, row: int, root: Array) -> Array:
        """The covariance, over the responses of one row, of the mean of z given each."""
        chance, weights = self._chances(np.array([row]), root[None])
        joint = (chance * weights)[..., 0]
        total = joint.sum(axis=1)
        means = (
            joint[total > 0] @ self._nodes / total[total > 0, None] - weights[:, 0] @ self._nodes
        )
        return (means.T * total[total > 0]) @ means

    def _chances(self, rows: Array, root: Array) -> tuple[Array, Array]:
        """Probabilities by outcome, node and row, and the weights of the nodes in each row."""
        eta = list(self.mean[rows].T[:, None] + np.einsum("nkj,sj->ksn", root, self._nodes))
        size = None if self.size is None else self.size[rows]
        chance = np.zeros((self.outcomes, len(self._nodes), len(rows)))
        for outcome in range(self.outcomes):
            y = np.full(len(rows), float(outcome))
            possible = y if size is None else np.minimum(y, size)
            chance[outcome] = np.exp(self.family.log_density(possible, eta, size)) * (y == possible)
        inside = np.abs(chance.sum(axis=0) - 1) < 1e-6  # of the link's domain
        return np.where(inside, chance, 0.0), inside / inside.sum(axis=0)

    @cached_property
    def _nodes(self) -> Array:
        return mirrored_normals(_NODES, self.mean.shape[1])


@dataclass(frozen=True, eq=False)
class FisherInformation:
    """For any other response: that of a Gaussian one with the same Fisher information."""

    information: Array

    @classmethod
    def of(cls, family: Family, mean: Array, size: Array | None) -> FisherInformation:
        """Work out the information at the mean predictors, once for each group of like rows."""
        examples, groups = _alike(mean if size is None else np.c_[mean, np.log(size)])
        found = [_fisher(family, mean[at], None if size is None else size[at]) for at in examples]
        return cls(np.array(found)[groups])

    def gains(self, rows: Array, root: Array) -> Array:
        """The information from each of some rows."""
        gains = np.linalg.slogdet(self._precision(rows, root)).logabsdet / 2
        return np.where(np.isfinite(gains), gains, -np.inf)

    def explained(self, row: int, root: Array) -> Array:
        """The covariance that the response of one row takes from z."""
        return np.eye(len(root)) - np.linalg.inv(self._precision(row, root))

    def _precision(self, rows: Array | int, root: Array) -> Array:
        return np.eye(root.shape[-1]) + root.swapaxes(-1, -2) @ self.information[rows] @ root


def square_root(covariance: Array) -> Array:
    """The symmetric root of each matrix, less any negative part that rounding left."""
    variances, axes = np.linalg.eigh(covariance)
    return (axes * np.sqrt(variances.clip(min=0))[..., None, :]) @ axes.swapaxes(-1, -2)


def _alike(values: Array) -> tuple[Array, Array]:
    """An example from each group of rows, and each row's group. Many rows are put on a grid."""
    if len(values) > _MOST_CELLS:
        spans = np.ptp(values, axis=0)
        cells = _MOST_CELLS ** (1 / max(int(np.count_nonzero(spans)), 1))
        values = np.rint((values - values.min(axis=0)) / np.where(spans > 0, spans, 1) * cells)
    _, examples, groups = np.unique(values, axis=0, return_index=True, return_inverse=True)
    return examples, groups.ravel()


def _fisher(family: Family, mean: Array, size: float | None) -> Array:
    """The K x K information; NaN outside the link's domain."""
    eta = [np.full(_SIMULATED, each) for each in mean]
    sizes = None if size is None else np.full(_SIMULATED, size)
    # The same random numbers for every row keep the noise out of their order.
    y = family.sample(eta, sizes, np.random.default_rng(0))
    regular = family.smooth and not family.heavy_tailed
    jet = family.evaluate(y, eta, sizes, 2 if regular else 1)
    if regular:  # the Hessian varies far less with the response than the gradient does
        found = -np.array([[np.mean(entry) for entry in row] for row in jet.hessian])
    else:
        found = np.array([[np.mean(a * b) for a in jet.gradient] for b in jet.gradient])
    if not (np.isfinite(found).all() and np.isfinite(y).all()):
        return np.full_like(found, np.nan)
    root = square_root(found)
    return root @ root
