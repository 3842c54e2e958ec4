"""Group terms that leave a new level without a usable mean."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from bayesglm.fitting.pooled import pooled_terms
from bayesglm.posterior.base import Posterior

if TYPE_CHECKING:
    from bayesglm.fitting.spec import ModelSpec

# Past this sd, the last 0.1% of the posterior adds a twentieth to the average of exp(sd^2 / 2).
_TAIL, _WIDEST = 0.999, 2.8


def wide_populations(model: ModelSpec, posterior: Posterior) -> list[str]:
    """A note for each term whose sd may be so large that its tail rules a log link's mean."""
    if model.family.link.name != "log" or not model.reader.columns[0].pools:
        return []
    scales = {group.names[0]: group for group in model.parameters if group.kind == "hyper"}
    notes = []
    for term in pooled_terms(model):
        scale = scales.get(f"prior_scale[{term.name}]")
        if scale and term.pool.kind == "group" and term.name in model.reader.columns[0].pools:
            high = posterior.marginals(scale.matrix, scale.place).quantile(np.array([_TAIL]))
            if np.exp(high.item()) * term.pool.unit > _WIDEST:
                notes.append(
                    f"The sd of {term.name} may be large. Under the log link, the predicted mean "
                    "of a new level, and its sd, are then unstable: use the intervals, or give "
                    "the term a tighter prior."
                )
    return notes
