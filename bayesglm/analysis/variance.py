"""How the unexplained variance divides between groups and rows: intraclass correlations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.analysis.effects.cubature import describe
from bayesglm.analysis.groups import Grouping, groupings, require_groupings
from bayesglm.analysis.parameters import COLUMNS
from bayesglm.analysis.population import populations
from bayesglm.arguments import check_alpha
from bayesglm.arrays import Array
from bayesglm.data.design.rows import Block
from bayesglm.families.extra import Chance
from bayesglm.fitting.fit import FittedModel
from bayesglm.linalg.matrix import Dense, Matrix
from bayesglm.posterior.draws import DrawnMarginals

# The variance of the latent noise behind each link of a probability.
_LATENT = {"logit": np.pi**2 / 3, "probit": 1.0, "cloglog": np.pi**2 / 6, "loglog": np.pi**2 / 6}
_POINTS, _NOISE_ROWS = 4096, 1024


def variance_components(results: FittedModel, alpha: float = 0.05) -> pd.DataFrame:
    """The sds and correlations of the group effects, and each grouping's share of the variance.

    A share is the intraclass correlation: a grouping's variance over that of all groupings and
    the residual, on the scale of the linear predictor. With varying slopes it is averaged over the
    fitted rows (Johnson 2014). For the residual of other families than the Gaussian, see Nakagawa,
    Johnson and Schielzeth (2017). Where a family has no such residual, there are no shares.
    Nor are there after a save without the rows, if the residual differs between rows.

    Parameters
    ----------
    alpha : float
        The probability outside each equal-tailed interval.

    Returns
    -------
    DataFrame
        The `mean`, `sd`, `median`, `lower` and `upper`, indexed by `group` and `component`.
    """
    check_alpha(alpha)
    every, draws = require_groupings(results.model), _Draws.of(results)
    found: dict[str, dict[str, Array]] = {}
    covariances, normal = {}, True
    for grouping in every:
        covariance, gaussian = draws.covariance(grouping)
        sd = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2)).T
        own = found[grouping.name] = {}
        for label, name, terms in grouping.components:
            if label.startswith("sd"):
                own[label if gaussian else "scale" + label[2:]] = sd[terms[0]]
            elif len(terms) == 2:
                own[label] = covariance[:, *terms] / sd[list(terms)].prod(axis=0)
            elif (values := draws.named(name)) is not None:
                own[label] = values
        if not grouping.prefix:
            covariances[grouping.name] = covariance
            normal &= gaussian
    # An update without the earlier rows cannot know their averages.
    known = not results.model.remnant or "row_averages" in results.known
    if covariances and normal and known and (residual := draws.residual()) is not None:
        pairs = zip(covariances.items(), row_averages(results)["products"], strict=True)
        variances = {name: np.einsum("mab,ab->m", each, own) for (name, each), own in pairs}
        name = "Residual" if "Residual" not in found else "(residual)"
        found[name], variances[name] = {"sd": np.sqrt(residual)}, residual
        with np.errstate(invalid="ignore"):
            for name, variance in variances.items():
                found[name]["share"] = variance / sum(variances.values())
    rows = {
        (group, label): describe(values, draws.weights, alpha)[:-1]
        for group, own in found.items()
        for label, values in own.items()
    }
    index = pd.MultiIndex.from_tuples(rows, names=["group", "component"])
    table = pd.DataFrame(list(rows.values()), index, COLUMNS[:-1])
    # The sd of a fixed value is only rounding, which would turn the column to exponents.
    return table.assign(sd=table["sd"].mask(table["sd"] < 1e-12 * abs(table["mean"]), 0.0))


@dataclass(frozen=True, eq=False)
class _Draws:
    """Weighted joint draws of the parameters from position `first` on."""

    results: FittedModel
    first: int
    values: Array
    weights: Array

    @classmethod
    def of(cls, results: FittedModel) -> _Draws:
        """Without the many coefficients of the mean, if the others are held as draws."""
        model, posterior, one = results.model, results.fit.posterior, Dense(np.ones((1, 1)))
        first = model.layout.places[len(model.family.mean_labels) - 1].stop
        if len(model.reader.columns) == 1 and first < len(posterior.mean):
            places = (slice(at, at + 1) for at in range(first, len(posterior.mean)))
            each: list[Any] = [posterior.marginals(one, place) for place in places]
            if all(isinstance(own, DrawnMarginals) for own in each):
                return cls(results, first, np.hstack([x.values for x in each]), each[0].weights)
        return cls(results, 0, *posterior.points(_POINTS))

    def named(self, name: str) -> Array | None:
        """A reported hyperparameter; None if it is fixed."""
        for group in self.results.model.parameters:
            if group.kind == "hyper" and name in group.names:
                place = slice(group.place.start - self.first, group.place.stop - self.first)
                return replace(group, place=place).at(self.values)[:, group.names.index(name)]
        return None

    def covariance(self, grouping: Grouping) -> tuple[Array, bool]:
        """That of one level's effects at each draw, and whether they are Normal."""
        model, center, terms = self.results.model, self.results.fit.posterior.mean, grouping.terms
        spares = np.array([x.positions[0, 0] - x.pool.shrunk[0] + x.pool.spare for x in terms])
        # A log sd is linear in the hyperparameters, so a step in each tells it for every draw.
        theta = np.tile(center, (1 + len(self._hypers), 1))
        theta[1 + np.arange(len(self._hypers)), self._hypers] += 1
        probed, gaussian = np.full((len(theta), len(terms), len(terms)), 0.0), True
        for each in populations(model.prior.joint, spares, theta):
            at = np.array([list(spares).index(position) for position in each.positions])
            probed[:, at[:, None], at] = each.root @ each.root.mT
            gaussian &= each.density.gaussian
        with np.errstate(all="ignore"):
            logs = np.log(np.diagonal(probed, axis1=1, axis2=2)) / 2
            steps = self.values[:, self._hypers - self.first] - center[self._hypers]
            sd = np.exp(logs[0] + steps @ (logs[1:] - logs[0]))
            correlation = np.tile(probed[0] / np.exp(logs[0] + logs[0][:, None]), (len(sd), 1, 1))
        for _, name, pair in grouping.components:
            if len(pair) == 2 and (values := self.named(name)) is not None:
                correlation[:, *pair] = correlation[:, *pair[::-1]] = values
        return correlation * sd[:, None] * sd[..., None], gaussian and bool(np.isfinite(logs).all())

    def residual(self) -> Array | None:
        """The noise's variance on the scale of the linear predictor, if it has one."""
        model, family = self.results.model, self.results.model.family
        if family.cut_names or (family.counts_successes and not family.extras):
            latent = _LATENT.get(family.link.name)
            return None if latent is None else np.full(len(self.weights), latent)
        two_part = any(isinstance(extra, Chance) for extra in family.extras)
        if family.has_classes or family.counts_successes or two_part:
            return None
        center = family.link(row_averages(self.results)["response"])
        size, counts = None, np.ones(1)
        matrices: Sequence[Matrix] = [Dense(np.ones((1, 1)))] * len(model.layout.places)
        if model.rows.observed.size is not None or len(model.reader.columns) > 1:
            if model.remnant:
                return None
            n_rows = model.rows.n_rows
            counts = replace(model.rows.observed.whole(), size=None).weights(n_rows)
            chosen = np.flatnonzero(counts)[:: -(-n_rows // _NOISE_ROWS)]
            block, counts = model.rows.take(chosen), counts[chosen]
            size, matrices = block.observed.size, model.layout.predictors(block).matrices
        eta = [np.full((len(self.weights), len(counts)), center)]
        for matrix, place in zip(matrices[1:], model.layout.places[1:], strict=True):
            own = self.values[:, place.start - self.first : place.stop - self.first]
            eta.append(np.broadcast_to(matrix.dot(own), eta[0].shape))
        with np.errstate(all="ignore"):
            variance = family.variance(eta, size)
            if family.link.name == "log":
                found = np.log1p(variance / family.mean(eta) ** 2)
            else:
                found = variance / family.link.inverse_deriv(eta[0]) ** 2
        return np.average(np.broadcast_to(found, eta[0].shape), 1, counts)

    @cached_property
    def _hypers(self) -> Array:
        model = self.results.model
        return np.setdiff1d(
            np.arange(model.layout.size, model.prior.joint.size), model.prior.joint.local
        )


def row_averages(results: FittedModel) -> dict[str, Any]:
    """What the shares need of the rows: each grouping's `products`, and the mean `response`."""

    def find() -> dict[str, Any]:
        model, family = results.model, results.model.family
        own = (each for each in groupings(model) if not each.prefix)
        found: dict[str, Any] = {"products": tuple(_moments(results, each) for each in own)}
        if not (family.has_classes or family.counts_successes):
            observed = model.rows.observed.whole()
            assert observed.y is not None
            counts = replace(observed, size=None).weights(model.rows.n_rows)
            y = family.on_mean_scale(family.recorded(observed.y), observed.size)
            found["response"] = float(np.average(y, None, counts))
        return found

    return results.cached("row_averages", find)


def _moments(results: FittedModel, grouping: Grouping) -> Array:
    """The mean products, over the fitted rows, of what a grouping's effects multiply."""
    model, terms = results.model, grouping.terms
    if [each.pool.effect for each in terms] == ["Intercept"]:
        return np.ones((1, 1))
    members = np.zeros((len(terms), model.coefficients[0].width))
    for row, term in zip(members, terms, strict=True):
        row[term.pool.shrunk] = 1

    def products(block: Block) -> tuple[Array]:
        z = block.matrices[0].dot(members)
        return (z * replace(block.observed, size=None).weights(block.n_rows) @ z.T,)

    return np.asarray(model.rows.sum(products)[0] / model.nobs)
