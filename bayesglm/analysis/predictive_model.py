"""What the predictions of all rows share: the posterior, its points, and any stand-ins for it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from operator import call
from typing import Any

import numpy as np
from scipy.special import ndtr

from bayesglm.analysis.estimand import Estimand
from bayesglm.analysis.expectation import Expectation
from bayesglm.analysis.other_nodes import OtherNodes
from bayesglm.analysis.parts import Parts
from bayesglm.analysis.points import Points
from bayesglm.arrays import Array
from bayesglm.data.design.predictors import Layout
from bayesglm.families.base import Family
from bayesglm.linalg.matrix import Matrix
from bayesglm.posterior.base import Posterior
from bayesglm.posterior.draws import Draws

# A few hundred rows cannot cover the directions of more columns, and no one of those skews much.
MOST_COLUMNS = 100
_CUBATURE_POINTS = 4096
_MOST_OTHERS = 40
# A limit in a long tail is then good to about 0.05 sd.
_FINE_POINTS = 16_384
# These put a limit within about 0.015 of the predictor's sd of where all the draws do.
EVEN_DRAWS = 32_768
# In sds. A row that rests on one such parameter alone still has limits within their tolerance.
_BELL_SHAPED = 0.12
# With more parameters, a look at each costs more than it can save.
_MOST_JUDGED = 1000


@dataclass(frozen=True, eq=False)
class PredictiveModel:
    """What the predictions of all rows share.

    Attributes
    ----------
    estimand : Estimand or None
        Given where the expected response is more than the family's mean of the predictors.
    sketch : PredictiveModel or None
        A quicker stand-in, for the rows whose `Predictive.width` is within `reach`.
    correction : Corrected or None
        What spares the means of many rows the posterior's points.
    mixed_curves : callable or None
        Quick curves for the first predictor's rows, whose shapes that correction reads.
    points : callable
        Calls a posterior's `points` or the like, with a memory that the model's variants share.
    """

    family: Family
    layout: Layout
    posterior: Posterior
    estimand: Estimand | None = None
    sketch: PredictiveModel | None = None
    reach: float = 0.0
    correction: Any = None
    mixed_curves: Callable[[Matrix], Any] | None = None
    points: Callable[..., tuple[Any, Array]] = field(default_factory=lambda: cache(call))

    @classmethod
    def of(cls, estimand: Estimand, posterior: Posterior) -> PredictiveModel:
        """For an estimand's regrouped rows."""
        model = estimand.model
        return cls(model.family, model.layout, posterior, None if estimand.plain else estimand)

    @cached_property
    def plain(self) -> PredictiveModel:
        """The same, for the family's own mean and the response as it was modelled."""
        sketch = None if self.sketch is None else self.sketch.plain
        return replace(self, estimand=None, sketch=sketch, correction=None)

    @cached_property
    def other_nodes(self) -> OtherNodes | None:
        """A rule over the parameters beyond the first predictor's; None if those are many."""
        first, whole = self.layout.places[0].stop, self.whole
        if self.estimand is None or len(whole.mean) - first > _MOST_OTHERS:
            return None
        if self._first_is_conditional:
            return OtherNodes.of(self.estimand, whole.mean, whole.hyper, whole.means_given)
        return OtherNodes.among(self.estimand, Draws(*self.cubature), first)

    @property
    def whole(self) -> Any:
        """The posterior itself, where it is sketched."""
        return getattr(self.posterior, "whole", self.posterior)

    @property
    def sampled(self) -> bool:
        """Whether the posterior is held as draws."""
        return isinstance(getattr(self.whole, "free", self.whole), Draws)

    @cached_property
    def bell_shaped(self) -> bool:
        """Whether each parameter is seen to be nearly Normal, and no prior has an unknown scale."""
        if len(self.whole.mean) > min(self.layout.size, _MOST_JUDGED):
            return False
        each, z = self.whole.coordinates(), np.array([[-2.0], [2.0]])
        apart = each.quantile(ndtr(z[:, 0])) - each.mean - z * each.sd
        return bool((abs(apart) <= _BELL_SHAPED * each.sd).all())

    @property
    def cubature(self) -> tuple[Array, Array]:
        """Weighted points that stand for the joint posterior."""
        return self.points(self.whole.points, _CUBATURE_POINTS)

    @cached_property
    def thinned(self) -> PredictiveModel:
        """With no more draws than another posterior has points, moved to keep their mean."""
        if not self.sampled or self.joint_count <= _CUBATURE_POINTS:
            return self
        few = self.few_draws
        return replace(self, posterior=replace(few, values=few.values + self.whole.mean - few.mean))

    @cached_property
    def evened(self) -> PredictiveModel:
        """With some draws of equal weight, if it has many: those sort far more quickly."""
        if not isinstance(self.posterior, Draws) or len(self.posterior.weights) <= _FINE_POINTS:
            return self
        values = self.posterior.sample(EVEN_DRAWS, np.random.default_rng(0))
        return replace(self, posterior=Draws(values, np.full(EVEN_DRAWS, 1 / EVEN_DRAWS)))

    @cached_property
    def few_draws(self) -> Draws:
        """No more draws than another posterior has points."""
        return Draws(*self.cubature).resampled(_CUBATURE_POINTS, np.random.default_rng(0))

    @cached_property
    def by_nodes(self) -> bool:
        """Whether it is too large for points, and a mixture over all but the first predictor."""
        first = self._first_is_conditional
        return first and self.whole.affordable(_CUBATURE_POINTS) < _CUBATURE_POINTS

    @property
    def joint_count(self) -> int:
        """About how many values `Predictive.joint` gives for a row."""
        return _CUBATURE_POINTS if self.by_nodes else len(self.cubature[1])

    def points_for_means(self, fine: bool, whole: bool = False) -> Points:
        """More of them if `fine`; `by_rows` if it can, unless they must be `whole`."""
        by_rows = self.by_rows and not whole
        if (key := (fine, by_rows)) not in self._points:
            count = _FINE_POINTS if fine else _CUBATURE_POINTS
            found: tuple[Any, ...] = (
                self.parts.row_points(count, self.points)
                if by_rows
                else self.points(self.whole.points, count)
            )
            self._points[key] = Points(self.family, self.layout, self.estimand, *found)
        return self._points[key]

    @cached_property
    def parts(self) -> Parts:
        """The posterior's independent parts."""
        return Parts.of(self.whole, self.layout)

    @cached_property
    def _points(self) -> dict[tuple[bool, bool], Points]:
        return {}

    @property
    def by_rows(self) -> bool:
        """Whether its points for means hold only row by row, which spares the other levels'."""
        return self.parts.by_rows

    @property
    def _first_is_conditional(self) -> bool:
        """Whether it is a mixture over all but the first predictor's coefficients."""
        return self.parts.mixtures.get(0) is self.whole

    @cached_property
    def read(self) -> Array:
        """The first predictor's columns that bear on its means."""
        unread = np.empty(0) if self.estimand is None else self.estimand.unread
        return np.setdiff1d(np.arange(self.layout.places[0].stop), unread)

    @cached_property
    def hyperparameters(self) -> Draws:
        """Points of what the estimand's populations depend on."""
        assert self.estimand is not None
        points = self.points_for_means(True)
        return Draws(points.theta[:, self.estimand.hyperparameters], points.weights)

    @property
    def scale(self) -> tuple[Callable[[Array], Array], Callable[[Array], Array]]:
        """To and from a scale on which its means are near a line in the predictors."""
        plain = Expectation(self.family, None, "mean")
        return (plain if self.estimand is None else self.estimand.expectation).scale

    @property
    def bounded(self) -> bool:
        """Whether its means lie between two limits."""
        zero = self.estimand is not None and self.estimand.which == "zero"
        return zero or bool(np.isfinite(self.family.support).all())

    @property
    def over_populations(self) -> bool:
        """Whether its means are averages over the levels of some groups."""
        return self.estimand is not None and len(self.estimand.spares("population")) > 0

    @property
    def by_points(self) -> bool:
        """Whether its means come from points of the posterior, and not from curves."""
        return isinstance(self.whole, Draws) or self.family.has_classes or self.estimand is not None

    @property
    def by_first_predictor(self) -> bool:
        """Whether its mean is a function of the first predictor alone."""
        return self.estimand is None and not self.family.has_classes

    @property
    def by_softmax(self) -> bool:
        """Whether its means are unordered classes' probabilities, from the predictors alone."""
        return self.family.by_class and self.estimand is None

    @cached_property
    def restricted(self) -> bool:
        """Whether some values of the linear predictor give no mean."""
        if self.family.has_classes or self.family.mean_uses_extras:
            return False
        with np.errstate(all="ignore"):
            means = self.family.mean([np.array([-1e3, -1, -1e-3, 1e-3, 1, 1e3])])
        return not monotone(means)

    @cached_property
    def has_pole(self) -> bool:
        """Whether the mean grows without bound at an end of the link's domain."""
        return self.restricted and bool(abs(self.family.mean([np.array(1e-100)])) > 1e3)


def monotone(values: Array) -> Array:
    """Whether values rise or fall all along the first axis; never where one is NaN."""
    earlier, later = values[:-1], values[1:]
    return np.asarray((later >= earlier).all(axis=0) | (later <= earlier).all(axis=0))
