"""The evidence from Markov chains, by a bridge to a fitted Student-t (Meng and Wong 1996)."""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from bayesglm.arrays import Array
from bayesglm.inference.fit import Evidence
from bayesglm.inference.proposal import Proposal, StudentComponent
from bayesglm.inference.terms import Differentiable

_MOST_OFFERED = 2**15


def bridge_evidence(
    target: Differentiable,
    theta: Array,
    log_densities: Array,
    root: Array,
    rng: np.random.Generator,
) -> Evidence:
    """The log integral of `target`, from chains x draws x parameters and their log densities.

    Each half of the chains is bridged to a t fitted to the other half, since a t fitted to
    the draws that it is compared with would bias the result.
    """
    halves = slice(0, len(theta) // 2), slice(len(theta) // 2, None)
    size = theta.shape[-1]
    estimates = []
    for fitted, bridged in (halves, halves[::-1]):
        points = theta[fitted].reshape(-1, size)
        component = StudentComponent(1.0, points.mean(axis=0), root, 4.0 * size + 4)
        proposal = Proposal((component,)).refitted(points, np.full(len(points), 1 / len(points)))
        drawn = proposal.log_density(theta[bridged].reshape(-1, size)).reshape(
            log_densities[bridged].shape
        )
        at_draws, at_offers = log_densities[bridged] - drawn, np.empty(0)
        while True:
            offered = proposal.draw(max(len(at_offers), 4096), rng)
            ratios = target.evaluate(offered, 0)[0] - proposal.log_density(offered)
            at_offers = np.concatenate([at_offers, ratios])
            value, variance = bridge_estimate(at_draws, at_offers)
            if variance < 2 * 0.011**2 or len(at_offers) >= _MOST_OFFERED:
                break
        estimates.append((value, variance))
    values, variances = np.transpose(estimates)
    return Evidence(float(values.mean()), float(np.sqrt(variances.sum()) / 2))


def bridge_estimate(at_draws: Array, at_offers: Array) -> tuple[float, float]:
    """The estimate and its variance, from log ratios of target to proposal at both samples."""
    # Draws from a chain are worth about half as many independent ones.
    balance = np.log(at_draws.size / 2 / at_offers.size)
    value = float(np.median(at_draws))
    for _ in range(200):
        offers = expit(at_offers - value + balance)
        draws = expit(value - balance - at_draws).mean(axis=1)
        change = np.log(offers.mean() / draws.mean()) - balance
        value += change
        if not abs(change) > 1e-6:
            break
    variance = sum(part.var(ddof=1) / len(part) / part.mean() ** 2 for part in (offers, draws))
    return value, float(variance)
