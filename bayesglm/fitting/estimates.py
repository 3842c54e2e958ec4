"""The marginal distribution of each reported parameter, on the scale that it is printed on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesglm.arrays import Array
from bayesglm.errors import InputError
from bayesglm.fitting.parameters import ParameterGroup
from bayesglm.fitting.spec import ModelSpec
from bayesglm.inference.fit import Fit
from bayesglm.posterior.base import Marginals
from bayesglm.posterior.normals import Normals

# Enough for 10,000 slopes and a few more coefficients, in 880 MB.
_MOST_COVARIANCES = 110_000_000
# Drawing takes several times the room of the draws, so many are made 64 MB at a time.
_DRAWN_AT_ONCE = 2**23


@dataclass(frozen=True, eq=False)
class Estimates:
    """Every reported parameter as arrays, in the order of `names`."""

    model: ModelSpec
    fit: Fit

    @property
    def maximum_likelihood(self) -> bool:
        """Whether the distribution is one of sampling error around a point estimate."""
        return self.fit.maximum_likelihood

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The parameters' names."""
        return tuple(name for group in self.model.parameters for name in group.names)

    @cached_property
    def groups(self) -> tuple[ParameterGroup, ...]:
        """The group of each parameter."""
        return tuple(group for group in self.model.parameters for _ in group.names)

    @cached_property
    def coefficients(self) -> Array:
        """The positions of the coefficients, those of every formula and the cuts included."""
        return np.flatnonzero([g.kind not in ("extra", "hyper") for g in self.groups])

    @cached_property
    def learned(self) -> Array:
        """Whether each parameter is set by maximising the marginal likelihood."""
        return self._hyperparameters_at(
            () if self.maximum_likelihood else self.model.prior.joint.learned
        )

    @cached_property
    def local(self) -> Array:
        """Whether each parameter is a hyperparameter of a single coefficient."""
        return self._hyperparameters_at(self.model.prior.joint.local)

    def _hyperparameters_at(self, positions: Sequence[int] | Array) -> Array:
        places = [
            group.place.start + np.arange(len(group.names)) for group in self.model.parameters
        ]
        return np.isin(np.concatenate(places), positions)

    @property
    def mean(self) -> Array:
        """The means; NaN where there is none."""
        return self._moments[0]

    @property
    def sd(self) -> Array:
        """The standard deviations; NaN where there is none."""
        return self._moments[1]

    @cached_property
    def typical(self) -> Array:
        """The means, or the median where there is no mean."""
        finite = np.isfinite(self.mean)
        if finite.all():
            return self.mean
        return np.where(finite, self.mean, self.quantile(np.array([0.5]))[0])

    def quantile(self, probabilities: Array) -> Array:
        """Quantiles, with one row for each of the probabilities."""
        found = [_printed(group, each.quantile(probabilities)) for group, each in self._marginals]
        return np.concatenate(found, axis=1)

    def prob_positive(self) -> Array:
        """The probability that each parameter is above zero."""
        return np.concatenate([_prob_positive(group, each) for group, each in self._marginals])

    def covariance(self, positions: Sequence[int] | Array) -> Array:
        """The covariance matrix of the coefficients at the given positions."""
        chosen = np.asarray(positions)
        size = len(self.fit.posterior.mean)
        if len(chosen) > (most := _MOST_COVARIANCES // len(self.coefficients)):
            raise InputError(
                f"The covariance of {len(chosen):,} coefficients is too large to hold. Name up to "
                f"{most:,} of them, as in cov_params(columns=[...])."
            )
        combinations = np.zeros((len(chosen), size))
        first = 0
        for group in self.model.parameters:
            inside = (chosen >= first) & (chosen < first + len(group.names))
            if inside.any():
                rows = group.tangent(self.fit.posterior.mean).take(chosen[inside] - first)
                combinations[inside, group.place] = rows.to_array()
            first += len(group.names)
        found = self.fit.posterior.covariance_of(combinations)
        if any(group.logged for group in self.model.parameters):
            # A tangent gives the correlations well, but not quite the sds.
            scale = self.sd[chosen] / np.sqrt(np.diag(found))
            found = found * scale * scale[:, None]
        undefined = np.isnan(self.sd[chosen])
        return np.where(undefined | undefined[:, None], np.nan, (found + found.T) / 2)

    def at(self, theta: Array) -> Array:
        """The reported values at one parameter vector, or at each row of a batch."""
        with np.errstate(over="ignore"):
            return np.concatenate([group.at(theta) for group in self.model.parameters], axis=-1)

    def sample(self, draws: int, rng: np.random.Generator, chosen: Sequence[int] = ()) -> Array:
        """Random reported values, a row for each draw: of the `chosen` parameters, or of all."""
        posterior, found = self.fit.posterior, np.empty((draws, len(chosen or self.names)))
        step = max(_DRAWN_AT_ONCE // len(posterior.mean), 1)
        for some in np.split(found, range(step, draws, step)):
            some[:] = self.at(posterior.sample(len(some), rng))[:, chosen or slice(None)]
        return found

    @cached_property
    def _marginals(self) -> list[tuple[ParameterGroup, Marginals]]:
        return [(group, self._marginals_of(group)) for group in self.model.parameters]

    @np.errstate(all="ignore")  # a failed fit has its own warning
    def _marginals_of(self, group: ParameterGroup) -> Marginals:
        posterior = self.fit.posterior
        if not (group.logged and self.maximum_likelihood):
            return group.marginals(posterior)
        error = posterior.marginals(group.tangent(posterior.mean), group.place).sd
        return Normals(group.at(posterior.mean), error)

    @cached_property
    def _moments(self) -> Array:
        found = [self._moments_of(group, each) for group, each in self._marginals]
        moments: Array = np.concatenate(found, axis=1)
        for name, order in self.model.undefined_moments(self.fit).items():
            moments[order - 1 :, self.names.index(name)] = np.nan
        return moments

    def _moments_of(self, group: ParameterGroup, each: Marginals) -> tuple[Array, Array]:
        if group.transform is None:
            return each.mean, each.sd
        if not self.maximum_likelihood:
            with np.errstate(over="ignore", invalid="ignore"):
                return each.transformed_moments(group.transform)
        # An estimate maps straight through, and its standard error by the delta method.
        step = 1e-4
        low, at, high = _printed(group, each.mean + np.array([[-step], [0], [step]]))
        return at, each.sd * (high - low) / (2 * step)


def _printed(group: ParameterGroup, values: Array) -> Array:
    if group.transform is None:
        return values
    with np.errstate(over="ignore"):
        return group.transform(values)


def _prob_positive(group: ParameterGroup, each: Marginals) -> Array:
    zero = np.zeros(len(group.names))
    if group.transform is None:
        return (1 - each.cdf(zero)).clip(0, 1)
    if (_printed(group, zero - np.inf) >= 0).all():
        return zero + 1
    quantiles = each.quantile(np.linspace(0.0005, 0.9995, 1000))
    return (_printed(group, quantiles) > 0).mean(axis=0)
