"""Tables of a fit's parameters: their intervals, and what a sparse prior keeps."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bayesglm.arguments import check_alpha, check_choice, check_probability
from bayesglm.arrays import Array
from bayesglm.errors import UndefinedError
from bayesglm.fitting.estimates import Estimates
from bayesglm.fitting.fit import FittedModel
from bayesglm.fitting.parameters import ParameterGroup
from bayesglm.posterior.base import Marginals
from bayesglm.priors.joint import PriorPart

COLUMNS = ("mean", "sd", "median", "lower", "upper", "prob_positive")
_FRAME_COLUMNS = pd.Index(COLUMNS)
_CANDIDATES = 101


@dataclass(frozen=True, eq=False)
class Chosen(Estimates):
    """The marginals of some parameters or combinations, which spares those of many levels."""

    parts: tuple[ParameterGroup, ...]

    @classmethod
    def at_positions(cls, results: FittedModel, positions: Array) -> Chosen:
        """The reported parameters at some increasing positions."""
        parts, first = [], 0
        for group in results.model.parameters:
            own = positions[(first <= positions) & (positions < first + len(group.names))] - first
            first += len(group.names)
            if len(own) == len(group.names):
                parts.append(group)
            elif len(own):
                names = tuple(map(group.names.__getitem__, own.tolist()))
                parts.append(replace(group, names=names, matrix=group.matrix.take(own)))
        return cls(results.model, results.fit, tuple(each for each in parts if each.names))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The chosen parameters' names."""
        return tuple(name for group in self.parts for name in group.names)

    @cached_property
    def _marginals(self) -> list[tuple[ParameterGroup, Marginals]]:
        return [(group, self._marginals_of(group)) for group in self.parts]

    @cached_property
    def _moments(self) -> Array:
        moments = np.concatenate([self._moments_of(*each) for each in self._marginals], axis=1)
        for name, order in self.model.undefined_moments(self.fit).items():
            if name in self.names:
                moments[order - 1 :, self.names.index(name)] = np.nan
        return moments


def estimates_at(results: FittedModel, positions: Array) -> Estimates:
    """Those at some increasing positions; if that is all of them, the ones that the fit keeps."""
    every = len(positions) == len(results.estimates.names)
    return results.estimates if every else Chosen.at_positions(results, positions)


def quantiles_at(results: FittedModel, positions: Sequence[int], probabilities: Array) -> Array:
    """The quantiles of some reported parameters, in any order, with a column for each."""
    distinct, order = np.unique(positions, return_inverse=True)
    return Chosen.at_positions(results, distinct).quantile(probabilities)[:, order]


def summary_frame(results: FittedModel, alpha: float = 0.05) -> pd.DataFrame:
    """The `mean`, `sd`, `median`, `lower`, `upper` and `prob_positive` of every unknown."""
    check_alpha(alpha)
    return tabulated(results.estimates, results.names.view(), alpha)


def tabulated(estimates: Estimates, index: pd.Index, alpha: float) -> pd.DataFrame:
    """The `COLUMNS` of some estimates, as a frame."""
    return pd.DataFrame(figures(estimates, alpha).T, index, _FRAME_COLUMNS.view(), copy=False)


def figures(estimates: Estimates, alpha: float) -> Array:
    """A row for each of the `COLUMNS`."""
    # Asked for alone, the limits are those of `conf_int` to the last digit.
    quantiles = map(estimates.quantile, [np.array([0.5]), np.array([alpha / 2, 1 - alpha / 2])])
    return np.vstack([estimates.mean, estimates.sd, *quantiles, estimates.prob_positive()])


def credible_limits(quantile: Callable[[Array], Array], prob: float, kind: str) -> Array:
    """The lower and upper limits that hold `prob`: with equal tails, or the shortest."""
    check_probability("prob", prob, "0.95")
    check_choice("kind", kind, ("eti", "hdi"))
    tail = (1 - prob) / 2
    return quantile(np.array([tail, 1 - tail])) if kind == "eti" else _shortest(quantile, prob)


def _shortest(quantile: Callable[[Array], Array], prob: float) -> Array:
    """The narrowest of the intervals between two quantiles (Chen and Shao 1999)."""
    below = (1 - prob) * np.linspace(0, 1, _CANDIDATES).clip(1e-7, 1 - 1e-7)
    limits = quantile(np.concatenate([below, below + prob])).reshape(2, len(below), -1)
    each = np.arange(limits.shape[-1])
    with np.errstate(invalid="ignore", divide="ignore"):
        best = (limits[1] - limits[0]).argmin(axis=0)
        inner = best.clip(1, len(below) - 2)
        before, at, after = (limits[:, inner + step, each] for step in (-1, 0, 1))
        # Parabolas through the best candidate and its neighbours find the minimum between them.
        slope, curvature = (after - before) / 2, after - 2 * at + before
        step = -(slope[1] - slope[0]) / (curvature[1] - curvature[0])
        refined = at + step * slope + step**2 * curvature / 2
    smooth = (best > 1) & (best < len(below) - 2) & np.isfinite(refined).all(axis=0)
    # A limit that stands still is on a spike, and a parabola would carry it off.
    smooth &= ((before < at) & (at < after)).all(axis=0)
    return np.where(smooth, refined, limits[:, best, each])


def inclusion_probabilities(results: FittedModel) -> pd.Series:
    """The posterior probability that each coefficient under a `SpikeSlab` prior is not zero."""
    parts = list(_parts(results, results.model.prior.joint.switches))
    if not parts:
        raise UndefinedError(
            "Inclusion probabilities need a prior under which a coefficient can be exactly zero. "
            "Fit with prior=bg.priors.SpikeSlab(inclusion, scale)."
        )
    positions = np.concatenate([np.asarray(part.local) for part in parts])
    values = results.fit.posterior.mean[positions].clip(0, 1)
    return pd.Series(values, _names(results, parts), name="inclusion")


def relevance(results: FittedModel) -> pd.DataFrame:
    """What `ARD` learned, with a row for each coefficient that it covers.

    `scale` is the prior's sd and `precision` is 1 / scale^2. `relevance` is the scale times the
    column's spread, which is free of the column's units. A `pruned` column has a scale of zero.
    """
    parts = list(_parts(results, np.array(results.model.prior.joint.learned, int)))
    if not parts:
        raise UndefinedError(
            "Relevance is what an ARD prior learns. Fit with prior=bg.priors.ARD()."
        )
    theta = results.fit.posterior.mean
    scale = np.concatenate([part.scales(theta) for part in parts])
    per_spread = np.concatenate([part.scale for part in parts])
    with np.errstate(divide="ignore"):
        columns = {"scale": scale, "precision": scale**-2.0, "relevance": scale / per_spread}
    return pd.DataFrame({**columns, "pruned": scale == 0}, _names(results, parts))


def _parts(results: FittedModel, among: Array) -> Iterator[PriorPart]:
    """The parts of the prior whose coefficients' own hyperparameters are among some positions."""
    for part in results.model.prior.joint.parts:
        if part.local is not None and part.local[0] in among:
            yield part


def _names(results: FittedModel, parts: list[PriorPart]) -> list[str]:
    names = {
        at: name
        for among in results.model.coefficients
        for at, name in enumerate(among.names, among.start)
    }
    return [names[at] for part in parts for at in part.columns]
