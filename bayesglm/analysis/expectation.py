"""The expected response as a function of a row's predictors, and its average over groups."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np

from bayesglm.analysis.averages import (
    Axis,
    PopulationMean,
    anchored,
    averaged,
    averaged_softmax,
    by_few_points,
    rough_log_odds,
)
from bayesglm.analysis.back_transform import BackTransform
from bayesglm.arrays import Array
from bayesglm.families import Binomial, Categorical, Family, Ordinal
from bayesglm.families.two_part import TwoPart
from bayesglm.links import Logit
from bayesglm.priors.densities import NormalDensity


@dataclass(frozen=True, eq=False)
class Expectation:
    """A family's mean or another of its `predictions`, or the mean of the response's `inverse`."""

    family: Family
    inverse: BackTransform | None
    which: str

    @property
    def uses_extras(self) -> bool:
        """Whether the family's other parameters move it."""
        family = self.family
        return self.which != "mean" or (family.mean_uses_extras and not family.has_classes)

    @cached_property
    def scale(self) -> tuple[Callable[[Array], Array], Callable[[Array], Array]]:
        """To and from a scale on which it is near a line in the predictors."""
        family, inverse = self.family, self.inverse
        link = Logit() if self.which == "zero" or family.has_classes else family.link
        if inverse is None:
            return link, link.inverse
        return lambda y: link(inverse.forward(y)), lambda eta: inverse(link.inverse(eta))

    def given(self, eta: list[Array], size: Array | None, spread: Array | float = 0.0) -> Array:
        """Given all of a row's predictors, and the sd of a Normal effect on the response itself."""
        family = self.family
        if self.inverse is None:
            return family.mean(eta) if self.which == "mean" else family.predictions[self.which](eta)
        return self.inverse.mean(
            family.mean(eta), np.sqrt(family.spread(eta, size) ** 2 + spread**2)
        )

    def averaged(self, eta: list[Array], axes: list[Axis], size: Array | None) -> Array:
        """Over the effects along some axes."""
        eta, axes = self._absorbed(eta, axes)
        first, others = _parted(axes)
        if first and self._additive:
            return averaged(partial(self.given, size=size, spread=first.sd), eta, others, None)
        heavy = next((axis for axis in others if not axis.predictor), None)
        inner = heavy or (first if self.family.cut_names else None)
        if inner and (self._alone or self.family.cut_names):
            rest = [axis for axis in axes if axis is not inner]
            return averaged(partial(self._by_table, axis=inner), eta, rest, None)
        mean = partial(self.given, size=size)
        if isinstance(self.family, Categorical):
            return averaged_softmax(mean, eta, axes, len(self.family.levels))
        return averaged(mean, eta, axes, self._alone)

    def roughly(self, eta: list[Array], axes: list[Axis], size: Array | None) -> Array:
        """`averaged`, on its `scale`; if costly, exact only in the middle of each row's values."""

        def exact(eta: list[Array], axes: list[Axis]) -> Array:
            return self.scale[0](self.averaged(eta, axes, size))

        eta, axes = self._absorbed(eta, axes)
        first, others = _parted(axes)
        tabulated = self._alone or self.family.cut_names
        costly = not self._multiplicative if self.inverse else first and not tabulated
        if not (others or costly) or (tabulated and len(axes) == 1 and not axes[0].predictor):
            return exact(eta, axes)
        return anchored(partial(self._rough, size=size), exact, eta, axes)

    def _by_table(self, eta: list[Array], axis: Axis) -> Array:
        """Over one effect on the first predictor."""
        table = self._tabulated(axis.density)
        if isinstance(self.family, Ordinal):
            return self.family.mean(eta, partial(table.linked, sd=axis.sd))
        return table.at(eta[0], axis.sd)

    def _absorbed(self, eta: list[Array], axes: list[Axis]) -> tuple[list[Array], list[Axis]]:
        """Without the effects that only shift or scale the mean."""
        last = [axis for axis in axes if axis.predictor == len(eta) - 1]
        if isinstance(self.family, TwoPart) and len(last) == 1:
            # The mean is linear in the chance of a zero, so that is averaged on its own.
            eta = [*eta[:-1], self._tabulated(last[0].density).linked(eta[-1], last[0].sd)]
            axes = [axis for axis in axes if axis is not last[0]]
        first, others = _parted(axes)
        if self._alone and self.family.link.name == "identity":
            return eta, []
        if first and self._multiplicative:
            return [eta[0] + first.sd**2 / 2, *eta[1:]], others
        return eta, axes

    def _rough(self, eta: list[Array], axes: list[Axis], size: Array | None) -> Array:
        family, inverse = self.family, self.inverse
        if isinstance(family, Categorical):
            return rough_log_odds(eta, axes, len(family.levels))
        if inverse is None:
            return self.scale[0](by_few_points(partial(self.given, size=size), eta, axes))

        def response(at: list[Array]) -> Array:
            return inverse(family.mean(at[:-1]) + at[-1] * family.spread(at[:-1], size))

        # The noise is one more axis.
        noise = Axis(len(eta), np.ones(1), NormalDensity())
        return self.scale[0](by_few_points(response, [*eta, np.zeros(1)], [*axes, noise]))

    @cached_property
    def _alone(self) -> PopulationMean | None:
        simple = self.inverse is None and not (self.uses_extras or self.family.has_classes)
        return self._tabulated(NormalDensity()) if simple else None

    @cached_property
    def _tabulated(self) -> Callable[..., PopulationMean]:
        """The mean, or the chance of a zero or of lying below a cut, by the effects' density."""
        family = Binomial(self.family.link) if self.family.cut_names else self.family
        return cache(partial(PopulationMean, Binomial() if isinstance(family, TwoPart) else family))

    @property
    def _additive(self) -> bool:
        """Whether an effect on the first predictor is one on the response."""
        family = self.family
        return (
            family.link.name == "identity"
            and all(np.isinf(family.support))
            and not self.uses_extras
        )

    @cached_property
    def _multiplicative(self) -> bool:
        """Whether it is proportional to the exponential of the first predictor."""
        if self.family.has_classes:
            return False
        top = -1 if np.isfinite(self.family.support).all() else 6  # a probability's log is negative
        eta, others = np.linspace(-6, top, 5), [np.full(1, -1.0)] * len(self.family.extras)
        with np.errstate(all="ignore"):
            return bool(np.ptp(np.log(self.given([eta, *others], None)) - eta) < 1e-9)


def _parted(axes: list[Axis]) -> tuple[Axis | None, list[Axis]]:
    """The Normal axis of the first predictor, if there is one, and the others."""
    first = next((axis for axis in axes if not axis.predictor and axis.density.gaussian), None)
    return first, [axis for axis in axes if axis is not first]
