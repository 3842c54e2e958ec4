"""What a fit says about its group terms and curves."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesglm.arrays import Array
from bayesglm.data.design.base import Pool
from bayesglm.errors import InputError, UndefinedError
from bayesglm.inference.hyper.conditioning import prior_given
from bayesglm.inference.ladder import working
from bayesglm.inference.log_joint import Likelihood
from bayesglm.inference.newton import Curvature
from bayesglm.inference.terms import NormalTerm
from bayesglm.phrases import listing
from bayesglm.priors.assign import bare_name

if TYPE_CHECKING:
    from bayesglm.fitting.fit import FittedModel
    from bayesglm.fitting.spec import ModelSpec
    from bayesglm.posterior.base import Posterior


@dataclass(frozen=True, eq=False)
class PooledTerm:
    """A curve or group term of the mean, or of the dispersion formula.

    Attributes
    ----------
    name : str
    pool : Pool
    positions, reported : ndarray of int
        Where its coefficients are in the parameter vector and among the reported names, with a
        row for each class.
    """

    name: str
    pool: Pool
    positions: Array
    reported: Array


def pooled_terms(model: ModelSpec) -> Iterator[PooledTerm]:
    """Each curve and group term."""
    firsts = np.cumsum([0, *(len(group.names) for group in model.parameters)])
    for columns, kind in zip(model.reader.columns, ("coefficient", "dispersion"), strict=False):
        own = [(at, group) for at, group in enumerate(model.parameters) if group.kind == kind]
        prefix = f"{own[0][1].label}:" if kind == "dispersion" else ""
        for term, pool in columns.pools.items():
            within = np.arange(len(columns.names))[columns.terms[term]]
            positions = np.array([group.place.start + within for _, group in own])
            reported = np.array([firsts[at] + within for at, _ in own])
            yield PooledTerm(prefix + term, pool, positions, reported)


def is_pooled(model: ModelSpec) -> Array:
    """Whether each reported parameter is a coefficient of a curve or group term."""
    found = np.zeros(sum(len(group.names) for group in model.parameters), bool)
    for term in pooled_terms(model):
        found[term.reported] = True
    return found


def group_effects(
    results: FittedModel, term: str | None = None, alpha: float = 0.05
) -> pd.DataFrame:
    """Each level's departure from the typical group, on the scale of the linear predictor.

    Parameters
    ----------
    term : str, optional
        One group term, such as "(1 | g)". By default, all of them.
    alpha : float
        The probability outside each equal-tailed interval.

    Returns
    -------
    DataFrame
        The columns of `summary_frame`, indexed by `term` and `level`, or by `level` alone if
        `term` is given. With several classes, `class` comes before `level`.
    """
    model = results.model
    terms = [each for each in pooled_terms(model) if each.pool.kind == "group"]
    if not terms:
        raise UndefinedError("The model has no group effects. Add a term such as (1 | g).")
    chosen = [
        each for each in terms if term is None or bare_name(each.name) == bare_name(str(term))
    ]
    if not chosen:
        known = listing([each.name for each in terms])
        raise InputError(f"There is no group term {term!r}. The model has {known}.")
    labels = model.family.mean_labels
    keys = [
        (each.name, label, ":".join(map(str, level)) if isinstance(level, tuple) else level)
        for each in chosen
        for label in labels[: len(each.reported)]
        for level in each.pool.levels
    ]
    index = pd.MultiIndex.from_tuples(keys, names=["term", "class", "level"])
    index = index.droplevel(
        ["term"] * (term is not None) + ["class"] * (not model.family.has_classes)
    )
    rows = np.concatenate([each.reported.ravel() for each in chosen])
    return results.summary_frame(alpha).iloc[rows].set_axis(index)


def degrees_of_freedom(model: ModelSpec, posterior: Posterior) -> Array:
    """Each parameter's share of the effective degrees of freedom, at typical hyperparameters.

    That is the diagonal of (H + P)^-1 H, for the likelihood's curvature H and the prior's P.
    """
    problem, size, theta = model.problem, model.layout.size, posterior.mean
    prior = prior_given(problem.prior, np.arange(size, len(theta)), theta)
    likelihood = Likelihood(replace(problem, prior=prior))
    with working(progress=False):
        if problem.family.smooth:
            data = likelihood.evaluate(theta[:size], 2)[2]
        else:
            data = likelihood.average(theta[:size], posterior.covariance[:size, :size], 5).precision
        parts = [part for part in prior.parts if part.density.proper]
        penalty = NormalTerm.of(parts, size).evaluate(theta[:size], 2)[2]
        return np.einsum("ab,ab->a", Curvature.of(data + penalty).covariance, data)
