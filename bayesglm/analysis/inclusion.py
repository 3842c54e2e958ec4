"""Which columns a sparse prior keeps."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesglm.arrays import Array
from bayesglm.errors import UndefinedError
from bayesglm.priors.joint import PriorPart

if TYPE_CHECKING:
    from bayesglm.fitting.fit import FittedModel


def inclusion_probabilities(results: FittedModel) -> pd.Series:
    """The posterior probability that each coefficient under a `SpikeSlab` prior is not zero."""
    parts = list(_parts(results, results.model.prior.joint.switches))
    if not parts:
        raise UndefinedError(
            "Inclusion probabilities need a prior under which a coefficient can be exactly zero. "
            "Fit with prior=bg.priors.SpikeSlab(inclusion, scale)."
        )
    positions = np.concatenate([np.asarray(part.local) for part in parts])
    values = results.fit.posterior.mean[positions].clip(0, 1)
    return pd.Series(values, _names(results, parts), name="inclusion")


def relevance(results: FittedModel) -> pd.DataFrame:
    """What `ARD` learned, with a row for each coefficient that it covers.

    `scale` is the prior's sd and `precision` is 1 / scale^2. `relevance` is the scale times the
    column's spread, which is free of the column's units. A `pruned` column has a scale of zero.
    """
    parts = list(_parts(results, np.array(results.model.prior.joint.learned, int)))
    if not parts:
        raise UndefinedError(
            "Relevance is what an ARD prior learns. Fit with prior=bg.priors.ARD()."
        )
    theta = results.fit.posterior.mean
    scale = np.concatenate([part.scales(theta) for part in parts])
    per_spread = np.concatenate([part.scale for part in parts])
    with np.errstate(divide="ignore"):
        columns = {"scale": scale, "precision": scale**-2.0, "relevance": scale / per_spread}
    return pd.DataFrame({**columns, "pruned": scale == 0}, _names(results, parts))


def _parts(results: FittedModel, among: Array) -> Iterator[PriorPart]:
    """The parts of the prior whose coefficients' own hyperparameters are among some positions."""
    for part in results.model.prior.joint.parts:
        if part.local is not None and part.local[0] in among:
            yield part


def _names(results: FittedModel, parts: list[PriorPart]) -> list[str]:
    names = {
        at: name
        for among in results.model.coefficients
        for at, name in enumerate(among.names, among.start)
    }
    return [names[at] for part in parts for at in part.columns]
