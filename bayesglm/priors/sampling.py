"""Random parameter vectors from a joint prior."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array
from bayesglm.errors import UndefinedError
from bayesglm.priors.joint import JointPrior, PriorPart


def sample(prior: JointPrior, draws: int, rng: np.random.Generator) -> Array:
    """Draws of the parameter vector, one per row."""
    from scipy.sparse.linalg import splu

    if prior.learned:
        raise UndefinedError(
            "A hyperparameter that is learned (by 'learn' or ARD) has no value before the data "
            "are seen, so the prior cannot be sampled. Give it a number or a prior."
        )
    if sum(len(part.loc) for part in prior.parts) < prior.size:
        raise UndefinedError(
            "A flat prior (Flat, or ZellnerG's on the intercept and sigma) cannot be sampled. "
            "Give every parameter a proper prior."
        )
    # Each part's combinations are independent; solving for the parameters undoes the mixing.
    rows = sparse.vstack([_combinations(part, prior.size) for part in prior.parts], format="csc")
    solve = splu(rows).solve
    noise = [part.density.sample((draws, len(part.loc)), rng) for part in prior.parts]

    def parameters(hyper: Array) -> Array:
        values = []
        for part, z in zip(prior.parts, noise, strict=True):
            if (joint := part.correlation) is not None:
                z = joint.correlate(hyper[:, joint.positions], z)
            values.append(part.at(hyper)[0] + part.scales(hyper) * z)
        theta = solve(np.hstack(values).T).T
        # Rounding in the solve would blur a coefficient that is exactly zero.
        for part, own in zip(prior.parts, values, strict=True):
            if part.mixing is None:
                theta[:, part.columns] = own
        return theta

    theta = parameters(np.zeros((draws, prior.size)))
    if all(part.scaled_by is None and not part.depends for part in prior.parts):
        return theta
    # The hyperparameters themselves depend on nothing else, so the first round has them right.
    with np.errstate(over="ignore", invalid="ignore"):
        return parameters(theta)


def _combinations(part: PriorPart, size: int) -> sparse.csr_array:
    count = len(part.columns)
    pick = sparse.csr_array((np.ones(count), part.columns, np.arange(count + 1)), (count, size))
    return pick if part.mixing is None else sparse.csr_array(part.mixing) @ pick
