"""Gaussians that keep only part of a Hessian: its diagonal, some blocks, or Kronecker factors.

The last are corrected in their eigenbasis, as in George and others (2018).
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.predictors import Predictors
from bayesglm.errors import FitError, InputError
from bayesglm.inference.large.hessian import HessianOperator, block_of
from bayesglm.inference.newton import Curvature
from bayesglm.inference.problem import Problem
from bayesglm.posterior.factored import Factor, Factored
from bayesglm.posterior.large import MOST_FOR_FULL_MATRIX

_NO_PEAK = (
    "The log density does not fall away on all sides of the point that was reached: it is a "
    "saddle point, or some direction is flat. Give every parameter a proper prior."
)


def several_classes(problem: Problem) -> bool:
    """Whether the model has a coefficient vector for each of several classes."""
    return problem.layout.designs.count(0) > 1


def groups_of(problem: Problem, form: str) -> list[slice]:
    """The stretches of two or more coefficients whose correlations a form keeps."""
    if form == "kronecker" and not several_classes(problem):
        raise InputError(
            "hessian='kronecker' splits the Hessian into inputs x classes, so it needs the "
            "categorical family with three or more classes. Use 'block' or 'diagonal'."
        )
    groups = [] if form == "diagonal" else list(problem.layout.places)
    if form == "block" and not several_classes(problem):
        groups = [
            slice(place.start + term.start, place.start + term.stop)
            for design, place in zip(problem.layout.designs, groups, strict=True)
            if design is not None
            for term in problem.rows.designs[design].columns.terms.values()
        ]
    widths = np.array([group.stop - group.start for group in groups])
    if (widths**2).sum() > MOST_FOR_FULL_MATRIX**2:
        raise InputError(
            f"hessian={form!r} needs blocks of up to {widths.max():,} coefficients, which are too "
            "large to hold. Use hessian='diagonal'."
        )
    return [
        group for group, width in zip(groups, widths, strict=True) if width > 1 or form != "block"
    ]


def gaussian(hessian: HessianOperator, form: str, groups: Sequence[slice]) -> Factored:
    """Laplace's approximation with a Hessian of the given form."""
    if form == "kronecker":
        return Factored(hessian.theta, np.zeros(len(hessian.theta)), (_kronecker(hessian, groups),))
    blocks = zip((np.r_[group] for group in groups), hessian.blocks(groups), strict=True)
    return from_blocks(hessian.theta, hessian.diagonal, list(blocks))


def from_blocks(center: Array, diagonal: Array, blocks: Sequence[tuple[Array, Array]]) -> Factored:
    """From a precision's diagonal, and the positions and entries of the blocks that it keeps."""
    spread, factors = sds(diagonal), []
    for positions, precision in blocks:
        curvature = Curvature.of(precision)
        if not (curvature.definite and curvature.well_conditioned):
            raise FitError(_NO_PEAK)
        spread[positions] = 0
        factors.append(Factor.dense(positions, curvature.root))
    return Factored(center, spread, tuple(factors))


def sds(precisions: Array) -> Array:
    """The sds that go with some precisions, which must be positive."""
    if not (np.isfinite(precisions) & (precisions > 0)).all():
        raise FitError(_NO_PEAK)
    return 1 / np.sqrt(precisions)


def _kronecker(hessian: HessianOperator, classes: Sequence[slice]) -> Factor:
    """Axes that make classes x inputs plus the prior diagonal, and the true curvature along each.

    That is the full Hessian if all rows have the same class probabilities, and classes one prior.
    """
    count, width = len(classes), classes[0].stop

    def moments(predictors: Predictors, weights: Array) -> tuple[Array, Array, Array]:
        between, inputs = np.zeros((count, count)), np.zeros((width, width))
        if len(weights) == count:
            inputs = predictors.matrices[0].gram(np.einsum("aan->n", weights) / count)
            return weights.sum(axis=-1), inputs, np.zeros((count, 1, 1))
        return between, inputs, np.array([block_of(predictors, weights, each) for each in classes])

    between, inputs, priors = hessian.sum(moments)
    priors = np.broadcast_to(priors, (count, width, width))
    left, both = np.linalg.eigh(between)[1], Curvature.of(inputs + priors.mean(axis=0))
    if not both.definite:
        raise FitError(_NO_PEAK)
    right = both.root @ np.linalg.eigh(both.root.T @ inputs @ both.root)[1]

    def along_axes(predictors: Predictors, weights: Array) -> tuple[Array]:
        if len(weights) < count:
            return (np.zeros((count, width)),)
        turned = np.einsum("kbn,bk->kn", np.tensordot(left.T, weights, 1), left)
        return (turned @ (predictors.matrices[0].dot(right.T) ** 2).T,)

    precisions = hessian.sum(along_axes)[0] + (left**2).T @ ((priors @ right) * right).sum(axis=1)
    return Factor(np.arange(count * width).reshape(count, width), left, right, sds(precisions))
