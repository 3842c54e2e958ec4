"""Curves whose basis is too coarse for what the data show."""

from __future__ import annotations

from typing import Any

import pandas as pd

from bayesglm.fitting.coded import CodedModel
from bayesglm.fitting.pooled import PooledTerm, degrees_of_freedom, pooled_terms
from bayesglm.posterior.base import Posterior

# The degrees of freedom that each of the finest tenth of the functions may use. Waves overlap on
# the data, so they never come near one each.
_MOST_SHARE = {"s": 0.6, "gp": 0.1}
_FEWEST_FUNCTIONS = 8


def coarse_curves(model: CodedModel, posterior: Posterior) -> list[str]:
    """A note for each curve in which even the finest functions are decided by the data."""
    curves = [
        term
        for term in pooled_terms(model)
        if term.pool.kind in _MOST_SHARE and term.pool.basis.width >= _FEWEST_FUNCTIONS
    ]
    if not curves:
        return []
    shares, notes = degrees_of_freedom(model, posterior), []
    for term in curves:
        width = term.pool.basis.width
        finest = shares[term.positions.reshape(-1, width)[:, -max(width // 10, 1) :]]
        if finest.mean(axis=1).max() > _MOST_SHARE[term.pool.kind] and _has_room(model, term):
            notes.append(
                f"{term.name} uses even the finest of its {width} functions, so it may miss "
                "detail. Refit with a larger k=."
            )
    return notes


def _has_room(model: CodedModel, term: PooledTerm) -> bool:
    """Whether the inputs have more distinct values than the curve and a constant can fit."""
    reader: Any = model.reader
    curves = (curve for coding in reader.codings for curve in coding.curves)
    inputs = next(curve.inputs for curve in curves if curve.basis is term.pool.basis)
    factors = [factor for factor in reader.predictors if factor.expression in inputs]
    if not all(factor.portable for factor in factors):
        return True
    most = term.pool.basis.width + 1

    def distinct(table: Any, *_: Any) -> pd.DataFrame:
        values = {at: factor.read(table.complete).floats() for at, factor in enumerate(factors)}
        return pd.DataFrame(values).drop_duplicates()[: most + 1]

    return len(pd.concat(model.each_part(distinct)).drop_duplicates()) > most
