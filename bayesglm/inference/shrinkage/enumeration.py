"""Sum over every pattern of included coefficients in a small linear Gaussian model.

The prior and its patterns are those of Mitchell and Beauchamp (1988).
"""

from __future__ import annotations

import numpy as np
from scipy.special import logsumexp

from bayesglm.arrays import Array
from bayesglm.inference.accuracy import normalised
from bayesglm.inference.fit import Check, Evidence, Fit
from bayesglm.inference.sampled import Budget
from bayesglm.inference.shrinkage import judge
from bayesglm.inference.shrinkage.conditional import completed
from bayesglm.inference.shrinkage.quadratic import Quadratic
from bayesglm.posterior.selection import Selection
from bayesglm.progress import report

_GROUPS, _FIRST_DRAWS, _MOST_DRAWS = 64, 2**14, 2**17
_NEGLIGIBLE_NATS = 25.0
_MOST_NODES = 600


def fit(model: Quadratic, draws: int | None, rng: np.random.Generator) -> Fit:
    """Exact evidence and inclusion probabilities, and independent draws of the coefficients."""
    nodes, spacing, log_densities = _table(model)
    total = logsumexp(log_densities)
    mass = np.exp(log_densities - total)
    by_pattern, count = mass.sum(axis=0), len(model.local)
    inclusion = np.array([by_pattern.reshape(-1, 2, 2**at)[:, 1].sum() for at in range(count)])
    # Half of the draws go to the coefficients in equal shares, however rarely each is included.
    boost = np.ones(len(by_pattern))
    for at, share in enumerate(inclusion):
        boost.reshape(-1, 2, 2**at)[:, 1] += 1 / (count * max(share, 1e-100))
    chances = (mass * boost).ravel()

    size = len(model.start)
    most = Budget(2e9, draws).most_draws(2 * model.size**2, size, _MOST_DRAWS)
    wanted, quantities = draws or min(_FIRST_DRAWS, most), judge.reported(model)
    theta, log_weights = np.empty((0, size)), np.empty(0)
    while True:
        more = -(-(wanted - len(theta)) // _GROUPS) * _GROUPS
        cells = rng.choice(len(chances), more, p=chances / chances.sum())
        node, pattern = np.divmod(cells, len(by_pattern))
        hyper = np.zeros((more, size))
        hyper[:, model.local] = pattern[:, None] >> np.arange(count) & 1
        if model.has_sigma:
            hyper[:, model.size] = nodes[node] + spacing * (rng.random(more) - 0.5)
        drawn, log_density = completed(model, hyper, rng)
        theta = np.vstack([theta, drawn])
        log_weights = np.r_[
            log_weights, log_density - log_densities[node, pattern] - np.log(boost[pattern])
        ]
        weights = normalised(log_weights)
        share, error = judge.errors(model, theta, quantities.values(theta), weights, _GROUPS)
        if share <= quantities.slack or len(theta) >= most:
            break
        wanted = min(2 * len(theta), most)

    exact = "The inclusion probabilities and the evidence are exact"
    check = Check(
        bool(share <= quantities.slack),
        f"{exact}; {len(theta):,} draws leave the coefficients an error of {error:.3f} sd."
        if share <= quantities.slack
        else f"{exact}, but the coefficients may be off. Ask for more with fit(draws=...).",
        {"patterns": float(len(by_pattern)), "monte_carlo_error": error},
    )
    evidence = Evidence(float(total + np.log(spacing)))
    posterior = Selection(theta, weights, model.local, inclusion)
    return Fit(
        "conjugate", posterior, check, evidence if model.problem.prior.has_evidence else None
    )


def _table(model: Quadratic) -> tuple[Array, float, Array]:
    """Even nodes in log sigma, their spacing, and the log density of each node and pattern."""
    if not model.has_sigma:
        return np.zeros(1), 1.0, _log_densities(model, 0.0)[None]
    spacing = min((2 * model.count) ** -0.5, 0.2)
    # The data's own scale, the prior's, and anything far below.
    ends = np.log(model.grams[1][-1, -1] / model.count + 1e-300) / 2, model.start[model.size]
    nodes = np.arange(max(ends) + 4, max(ends) - 15, -1.0)
    while True:
        best, gap = (
            max(nodes, key=lambda at: _log_densities(model, at).max()),
            abs(nodes[1] - nodes[0]),
        )
        if gap <= 3 * spacing:
            break
        nodes = best + gap * np.linspace(-2, 2, 5) / 3

    found = {0: _log_densities(model, best)}
    top = found[0].max()
    for side in -1, 1:
        for index in range(side, side * _MOST_NODES, side):
            report("Summing over the patterns", len(found) / (len(found) + 10))
            found[index] = _log_densities(model, best + index * spacing)
            top = max(top, found[index].max())
            if found[index].max() < top - _NEGLIGIBLE_NATS:
                break
    order = sorted(found)
    return best + spacing * np.array(order), spacing, np.array([found[at] for at in order])


def _log_densities(model: Quadratic, log_sigma: float) -> Array:
    """Each pattern's log density; bit j of its index says whether coefficient j is included.

    Coefficients are integrated out one after another. Each doubles the number of matrices and
    takes a row and a column off them, so the whole costs a few operations per pattern.
    """
    theta = np.tile(model.start, (2, 1))
    theta[:, model.shared], theta[:, model.local] = log_sigma, [[0.0], [1.0]]
    priors, scale = model.log_priors(theta), np.r_[model.normals(theta)[1][1], 1.0]
    steady = np.flatnonzero(~model.is_dependent)
    order = np.r_[steady, model.sparse, model.size]
    matrices = (model.matrix(theta[0]) * scale * scale[:, None])[np.ix_(order, order)][..., None]
    log_densities = np.array([priors[0, model.shared].sum() - model.count * log_sigma])
    for _ in steady:
        log_densities += (np.log(2 * np.pi) - np.log(matrices[0, 0])) / 2
        matrices = matrices[1:, 1:] - matrices[1:, :1] * (matrices[:1, 1:] / matrices[0, 0])
    for off, on in priors[:, model.local].T:
        pivots, without = 1 + matrices[0, 0], matrices[1:, 1:]
        included = without - matrices[1:, :1] * (matrices[:1, 1:] / pivots)
        matrices = np.concatenate([without, included], axis=-1)
        log_densities = np.concatenate(
            [log_densities + off, log_densities + on - np.log(pivots) / 2]
        )
    return np.nan_to_num(log_densities - matrices[0, 0] / 2, nan=-np.inf, neginf=-np.inf)
