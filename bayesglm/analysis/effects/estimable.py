"""Whether the data can say anything about a counterfactual (Searle 1971, estimable functions)."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from bayesglm.analysis.effects.variables import Counterfactual
from bayesglm.arrays import Array
from bayesglm.data.design.rows import Block
from bayesglm.fitting.spec import ModelSpec

# Past this many columns the decomposition would cost more than the effects do.
_WIDEST = 2000
_ROWS = 16_384


def null_direction(model: ModelSpec) -> Array | None:
    """A generic change of the mean's coefficients that moves no fitted row; None if none does.

    Curves and groups are meant to lean on their priors, so they take no part.
    """
    free = np.flatnonzero(~model.reader.columns[0].pooled())
    if not len(free) or model.coefficients[0].width > _WIDEST:
        return None

    def gram(block: Block) -> tuple[Array]:
        counted = block.observed.weights(block.n_rows) > 0
        return (block.matrices[0].gram(counted.astype(float))[np.ix_(free, free)],)

    (total,) = model.rows.sum(gram)
    lengths = np.sqrt(np.diag(total))
    lengths[lengths == 0] = 1
    values, axes = np.linalg.eigh(total / np.outer(lengths, lengths))
    null = axes[:, values < 1e-14 * len(free)]  # what rounding leaves of a zero
    if not null.size:
        return None
    direction = np.zeros(model.coefficients[0].width)
    direction[free] = null @ np.random.default_rng(0).normal(size=null.shape[1]) / lengths
    return direction


def is_estimable(cases: Iterable[Counterfactual], direction: Array | None, counts: Array) -> bool:
    """Whether the `null_direction` leaves the changed rows alone, as it does the fitted ones."""
    if direction is None:
        return True
    used = np.flatnonzero(counts)
    used = used[:: -(-len(used) // _ROWS)]
    return all(abs(each.block(used).matrices[0].dot(direction)).max() < 1e-6 for each in cases)
