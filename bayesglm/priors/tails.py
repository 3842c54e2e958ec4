"""Unknown prior scales whose posterior keeps a heavy tail."""

from __future__ import annotations

from bayesglm.priors.densities import StandardDensity
from bayesglm.priors.joint import JointPrior, LocalScales, SharedScale


def heavy_scales(prior: JointPrior, moment: int = 2) -> dict[int, float]:
    """The tail index of each shared scale that lacks a posterior moment, by its position.

    As a scale grows, the evidence falls by at most one power of it for each coefficient that it
    covers, and not at all if they can be switched off.
    """
    covered: dict[int, int] = {}
    for part in prior.parts:
        match part.scaling:
            case LocalScales(positions, shared=1, switches=True):
                covered[int(positions[0])] = 0
            case LocalScales(positions, shared=1) | SharedScale(positions):
                covered[int(positions[0])] = covered.get(int(positions[0]), 0) + len(part.loc)
    found = {
        at: part.density.exponential_tail / part.scale[0] + covered[at]
        for part in prior.parts
        if (at := int(part.columns[0])) in covered and isinstance(part.density, StandardDensity)
    }
    return {at: index for at, index in found.items() if index <= moment}
