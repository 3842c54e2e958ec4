"""A model's prior, widened or narrowed."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesglm.arrays import Array
from bayesglm.priors.compiled import ModelPrior
from bayesglm.priors.defaults import LogOf
from bayesglm.priors.joint import JointPrior, PriorPart, SharedScale


def rescaled(prior: ModelPrior, factor: float) -> JointPrior:
    """The prior under which every coefficient is `factor` times as far from its centre.

    Where a scale is unknown its hyperprior moves instead. The family's own parameters keep their
    priors, and a learned scale is left to be learned again.
    """
    moved, stretched = movable_scales(prior), _stretched(prior)

    def change(part: PriorPart) -> PriorPart:
        if np.isin(part.columns, moved).all():
            return replace(part, loc=part.loc + np.log(factor))
        if _has_own_scale(part, np.r_[moved, prior.joint.learned]):
            return part
        inside = np.isin(part.columns, stretched)
        chosen = inside if part.mixing is None else inside.all()
        return replace(part, scale=part.scale * np.where(chosen, factor, 1))

    return replace(prior.joint, parts=tuple(map(change, prior.joint.parts)))


def movable_scales(prior: ModelPrior) -> Array:
    """The positions of the logs of unknown scales that multiply a whole part and have a prior."""
    shared = [p.scaling.positions for p in prior.joint.parts if isinstance(p.scaling, SharedScale)]
    return np.setdiff1d(np.concatenate([np.empty(0, int), *shared]), prior.joint.learned)


def has_scales(prior: ModelPrior) -> bool:
    """Whether `rescaled` changes anything."""
    pairs = zip(prior.joint.parts, rescaled(prior, 2).parts, strict=True)
    return any((old.scale != new.scale).any() or (old.loc != new.loc).any() for old, new in pairs)


def _has_own_scale(part: PriorPart, scales: Array) -> bool:
    return part.scaling is not None and bool(np.isin(part.scaling.positions, scales).all())


def _stretched(prior: ModelPrior) -> Array:
    """The coefficients, but for the log of a family's parameter, and their unknown centres."""
    positions = [a.target.positions for a in prior.assignments if not isinstance(a.prior, LogOf)]
    centres = [part.shifted_by for part in prior.joint.parts if part.shifted_by is not None]
    return np.concatenate([np.array(centres, int), *positions])
