"""The evidence from Markov chains, by a bridge to a fitted Student-t (Meng and Wong 1996)."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import expit

from bayesglm.arrays import Array
from bayesglm.inference.fit import Evidence
from bayesglm.inference.proposal import Proposal, StudentComponent
from bayesglm.inference.terms import Differentiable

_MOST_OFFERED = 2**15

# Log ratios of target to proposal: at the draws, and a way to get at least so many at new offers.
Ratios = tuple[Array, Callable[[int], Array]]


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
    size = theta.shape[-1]

    def half(fitted: slice, other: slice) -> Ratios:
        points = theta[fitted].reshape(-1, size)
        component = StudentComponent(1.0, points.mean(axis=0), root, 4.0 * size + 4)
        proposal = Proposal((component,)).refitted(points, np.full(len(points), 1 / len(points)))
        drawn = proposal.log_density(theta[other].reshape(-1, size))

        def offer(count: int) -> Array:
            offered = proposal.draw(max(count, 4096), rng)
            return target.evaluate(offered, 0)[0] - proposal.log_density(offered)

        return log_densities[other] - drawn.reshape(log_densities[other].shape), offer

    first, second = slice(0, len(theta) // 2), slice(len(theta) // 2, None)
    return bridged([half(first, second), half(second, first)], 0.011, _MOST_OFFERED)


def bridged(halves: Sequence[Ratios], se: float, most: int) -> Evidence:
    """The mean of two estimates, with offers doubled until its error is `se` or they are `most`."""
    estimates = []
    for at_draws, offer in halves:
        at_offers, variance = np.empty(0), np.inf
        while not variance < 2 * se**2 and len(at_offers) < most:
            at_offers = np.r_[at_offers, offer(len(at_offers))]
            value, variance = _estimate(at_draws, at_offers)
        estimates.append((value, variance))
    values, variances = np.transpose(estimates)
    return Evidence(float(values.mean()), float(np.sqrt(variances.sum()) / 2))


def _estimate(at_draws: Array, at_offers: Array) -> tuple[float, float]:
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
