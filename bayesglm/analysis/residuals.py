"""The likelihood, deviance and residuals of the fitted rows at one parameter vector."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from bayesglm.arrays import Array
from bayesglm.data.design.rows import Block
from bayesglm.errors import UndefinedError
from bayesglm.families import Family

if TYPE_CHECKING:
    from bayesglm.fitting.spec import ModelSpec


@dataclass(frozen=True, eq=False)
class Residuals:
    """Each fitted row's response against its distribution at `theta`."""

    model: ModelSpec
    theta: Array

    def log_likelihood(self) -> float:
        """The log likelihood, with all constants."""
        return self._total(self.model.family.log_density)

    def deviance(self) -> float:
        """The deviance, not divided by the dispersion."""
        return self._total(self.model.family.unit_deviance)

    def pearson(self) -> Array:
        """The response less its mean, in sds of the response."""

        def standardised(y: Array, eta: list[Array], size: Array | None) -> Array:
            gap, variance = self._gap(y, eta, size), self.model.family.variance(eta, size)
            if np.isposinf(variance).all():
                raise UndefinedError(
                    "The noise has no finite variance, so there are no Pearson residuals. Use "
                    "resid_quantile."
                )
            return _ratio(gap, np.sqrt(variance))

        return self._each(standardised)

    def signed_deviance(self) -> Array:
        """The square root of each row's deviance, with the sign of its error."""

        def root(y: Array, eta: list[Array], size: Array | None) -> Array:
            deviance = np.maximum(self.model.family.unit_deviance(y, eta, size), 0)
            return np.sign(self._gap(y, eta, size)) * np.sqrt(deviance)

        return self._each(root)

    def quantile(self, rng: np.random.Generator) -> Array:
        """Normal scores of the distribution function, drawn at random within each of its jumps."""
        self._need_one_mean("Quantile residuals")
        bottom, top = self._each(partial(cdf_step, self.model.family))
        return normal_scores(bottom, top, rng)

    def _gap(self, y: Array, eta: list[Array], size: Array | None) -> Array:
        self._need_one_mean("Pearson and deviance residuals")
        return self.model.family.on_mean_scale(y, size) - self.model.family.mean(eta)

    def _need_one_mean(self, what: str) -> None:
        if self.model.family.has_classes:
            raise UndefinedError(f"{what} need ordered responses. Use resid_response for classes.")

    def _each(self, work: Callable[..., Array]) -> Array:
        return np.concatenate(self.model.rows.map(partial(self._of_block, work)), axis=-1)

    def _total(self, work: Callable[..., Array]) -> float:
        def of_block(block: Block) -> tuple[Array]:
            each, frequency = self._of_block(work, block), block.observed.frequency
            if frequency is None:
                return (each.sum(),)
            return (each[frequency > 0] @ frequency[frequency > 0],)

        return float(self.model.rows.sum(of_block)[0])

    def _of_block(self, work: Callable[..., Array], block: Block) -> Array:
        eta = self.model.layout.predictors(block).at(self.theta)
        with np.errstate(all="ignore"):
            return work(block.observed.y, eta, block.observed.size)


def cdf_step(family: Family, y: Array, eta: list[Array], size: Array | None) -> Array:
    """The distribution function just below each response, and at it."""
    top, lowest = family.cdf(y, eta, size), family.support[0]
    bottom = family.cdf(np.maximum(y - 1, lowest), eta, size) if family.discrete else top
    return np.stack([np.where(y > lowest, bottom, 0), top])


def normal_scores(bottom: Array, top: Array, rng: np.random.Generator) -> Array:
    """The score of a random point within each step of a distribution function."""
    probability = bottom + rng.random(len(top)) * (top - bottom)
    return special.ndtri(probability.clip(2.0**-53, 1 - 2.0**-53))


def _ratio(gap: Array, sd: Array) -> Array:
    """A response that is certain and as expected has no residual."""
    return np.where(gap == 0, 0, gap / sd)
