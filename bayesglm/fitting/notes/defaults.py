"""Default priors that move an estimate, or narrow it, far from what the data alone say.

Dividing the Normal priors out of the posterior's mean and covariance leaves the data's own
estimates. It needs no rows, and is done jointly: collinear columns share a prior's pull.
"""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from bayesglm.fitting.coded import CodedModel
from bayesglm.phrases import listing
from bayesglm.posterior.base import Posterior

# Below this share of the prior's variance, only a prior in conflict moves an estimate.
_LEAST_SHARE = 0.01
# Nearer to one, the data's share is lost in the error of the posterior's covariance.
_MOST_SHARE = 0.98
_MOST_JUDGED, _MOST_VALUES = 50, 5_000_000
# The move in the data's own sds, and the ratio of sds, that the defaults are meant never to reach.
_FAR, _NARROW = 1.0, 2.0


def overruling(model: CodedModel, posterior: Posterior, exempt: Collection[str]) -> list[str]:
    """A note on the coefficients, other than the exempt ones, that their defaults decide."""
    mean, variances = posterior.mean, posterior.variances
    most, suspects = max(min(_MOST_JUDGED, _MOST_VALUES // len(mean)), 2), []
    for each in model.prior.assignments:
        marginal = each.prior.marginal(each.target) if each.default else None
        if marginal and marginal.density.gaussian:
            share = variances[each.target.positions] / marginal.scale**2
            suspects += [
                (share[at], each, at, marginal.loc[at], marginal.scale[at])
                for at in np.argsort(-share)[: most + len(exempt)]
                if share[at] > _LEAST_SHARE
                and each.target.among.names[each.target.chosen[at]] not in exempt
            ]
    if not (suspects := sorted(suspects, key=lambda found: -found[0])[:most]):
        return []
    rows, z, names = np.zeros((len(suspects), len(mean))), [], {}
    for row, (_, each, at, loc, scale) in zip(rows, suspects, strict=True):
        target, among = each.target, each.target.among
        row[position := target.positions[at]] = 1
        if target.is_intercept[at]:
            first = position - target.columns[at]
            row[first : first + among.width] = among.intercept_row(each.prior.at_means)
        row /= scale
        z.append(row @ mean - loc / scale)
        names[position] = among.names[target.chosen[at]]
    covariance = posterior.covariance_of(rows)
    if not np.isfinite(covariance).all():
        return []
    shares, axes = np.linalg.eigh(covariance)
    odds = (shares := shares.clip(0, _MOST_SHARE)) / (1 - shares)
    move, variance = axes @ (odds * (z @ axes)), axes**2 @ odds
    far = (move**2 > _FAR**2 * variance) | (variance > _NARROW**2 * np.diag(covariance))
    if not (found := [names[at] for at in sorted(np.array([*names])[far])]):
        return []
    return [
        f"The default prior outweighs the data for {listing(found, 6)}: the data alone give a "
        "very different estimate, or a far wider interval. Drop or combine nearly collinear "
        f"columns, or choose the prior yourself, as in prior={{{found[-1]!r}: Normal(0, ...)}}."
    ]
