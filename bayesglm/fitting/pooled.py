"""Where a model's curves and group terms are among its parameters, and their degrees of freedom."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.base import PooledColumns
from bayesglm.fitting.coded import CodedModel
from bayesglm.inference.hyper.conditioning import prior_given
from bayesglm.inference.log_joint import Likelihood
from bayesglm.inference.newton import Curvature
from bayesglm.inference.plan import working
from bayesglm.inference.problem import Problem
from bayesglm.inference.terms import NormalTerm
from bayesglm.inference.tolerances import FEWEST_ELIMINATED_LEVELS
from bayesglm.posterior.arrow import ArrowGaussian
from bayesglm.posterior.base import Posterior
from bayesglm.posterior.independent import Independent
from bayesglm.posterior.mixture import Mixture
from bayesglm.posterior.pinned import Pinned


@dataclass(frozen=True, eq=False)
class PooledTerm:
    """A curve or group term of the mean, or of the dispersion formula.

    Attributes
    ----------
    name : str
    pool : Pool
        For a group term, its `grouping`, `effect` and `block` say what varies, and with what.
    positions, reported : ndarray of int
        Where its coefficients are in the parameter vector and among the reported names, with a
        row for each class.
    """

    name: str
    pool: PooledColumns
    positions: Array
    reported: Array


def pooled_terms(model: CodedModel) -> Iterator[PooledTerm]:
    """Each curve and group term."""
    firsts = np.cumsum([0, *(len(group.names) for group in model.parameters)])
    for design, columns in enumerate(model.reader.columns):
        own = [(at, group) for at, group in enumerate(model.parameters) if group.design == design]
        prefix = f"{own[0][1].label}:" if design else ""
        shown: Any = own[0][1].columns
        for term, pool in columns.pools.items():
            if pool.kind == "group" and not pool.grouping:  # older files have only the name
                effect, _, grouping = term[1:-1].rpartition(" | ")
                effect = "Intercept" if effect == "1" else effect.removeprefix("0 + ")
                pool = replace(pool, grouping=grouping, effect=effect)
            within = np.arange(len(columns.names))[columns.terms[term]]
            positions = np.array([group.place.start + within for _, group in own])
            reported = np.array([firsts[at] + np.searchsorted(shown, within) for at, _ in own])
            yield PooledTerm(prefix + term, pool, positions, reported)


def is_pooled(model: CodedModel) -> Array:
    """Whether each reported parameter is a coefficient of a curve or group term."""
    found = np.zeros(sum(len(group.names) for group in model.parameters), bool)
    for term in pooled_terms(model):
        found[term.reported] = True
    return found


def degrees_of_freedom(model: CodedModel, posterior: Posterior) -> Array:
    """Each parameter's share of the effective degrees of freedom, at typical hyperparameters.

    That is the diagonal of (H + P)^-1 H, for the likelihood's curvature H and the prior's P
    (Wood 2017, Generalized Additive Models).
    """
    size, theta = model.layout.size, posterior.mean
    if size > FEWEST_ELIMINATED_LEVELS and (found := _from_variances(model, posterior)) is not None:
        return found
    prior = prior_given(model.prior.joint, np.arange(size, len(theta)), theta)
    likelihood = Likelihood(
        Problem(model.rows, model.layout, model.family, prior, theta[:size], ())
    )
    with working(progress=False):
        if model.family.smooth:
            data = likelihood.evaluate(theta[:size], 2)[2]
        else:
            data = likelihood.average(theta[:size], posterior.covariance[:size, :size], 5).precision
        parts = [part for part in prior.parts if part.density.proper]
        penalty = NormalTerm.of(parts, size).evaluate(theta[:size], 2)[2]
        return np.einsum("ab,ab->a", Curvature.of(data + penalty).covariance, data)


def _from_variances(model: CodedModel, posterior: Posterior) -> Array | None:
    """The same without a Hessian: under independent priors it is 1 - (H + P)^-1 P."""
    if (typical := _at_likeliest_node(posterior)) is None:
        return None
    (theta, variances), size = typical, model.layout.size
    found = np.ones(size)
    for part in model.prior.joint.parts:
        if part.mixing is None and part.correlation is None and part.columns[0] < size:
            found[part.columns] -= variances[part.columns] / part.scales(theta) ** 2
    return found.clip(0, 1)


def _at_likeliest_node(posterior: Posterior) -> Array | None:
    """The parameters and their variances there, in a fit by levels; those held have none."""
    if isinstance(posterior, ArrowGaussian):
        return np.array([posterior.mean, posterior.variances])
    if isinstance(posterior, Independent):
        parts: Any = list(map(_at_likeliest_node, posterior.parts))
        return posterior.joined(parts)
    found = np.array([posterior.mean, 0 * posterior.mean])
    if isinstance(posterior, Pinned):
        inner, at = posterior.free, np.delete(np.arange(found.shape[1]), posterior.positions)
    elif isinstance(posterior, Mixture):
        inner = posterior.conditionals[node := posterior.nodes.weights.argmax()]
        at = np.arange(len(inner.mean))
        found[0, len(at) :] = posterior.nodes.values[node]
    else:
        return None
    if (own := _at_likeliest_node(inner)) is not None:
        found[:, at] = own
    return None if own is None else found
