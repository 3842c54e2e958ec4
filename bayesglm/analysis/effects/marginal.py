"""Average marginal effects: slopes for numbers, differences for factors."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesglm.analysis.effects.averaging import Averager, Blend
from bayesglm.analysis.effects.scenario import Scenario
from bayesglm.analysis.effects.table import Effect, Effects, by_class
from bayesglm.analysis.effects.variables import Variables, shown
from bayesglm.arrays import Array
from bayesglm.errors import InputError, UndefinedError

if TYPE_CHECKING:
    from bayesglm.fitting.fit import FittedModel

_MOST_LEVELS, _MOST_VARIABLES = 30, 1000
_STEP = 1e-5


def get_margeff(
    results: FittedModel, variables: Any = None, *, at: Mapping[Any, Any] | None = None
) -> Effects:
    """The effect of each variable on the mean response, averaged over the fitted rows.

    A number gets the slope per unit. A factor or 0/1 column gets the difference of each level
    from the reference. A variable moves in every transform, interaction and offset that holds it.

    Parameters
    ----------
    variables : str or list of str, optional
        Columns of the data. By default all those in the mean's terms, except for the groups of
        ``(1 | g)`` and factors of more than 30 levels. The limit is 1,000.
    at : dict, optional
        Values at which to hold some variables in every row, such as ``{"age": 40}``.

    Returns
    -------
    Effects
        It prints as a table; `summary_frame(alpha)` gives the numbers.
    """
    known = Variables(results.model)
    if variables is None:
        names = [name for name in known.of_mean if not known.names_groups(name)]
    else:
        several = isinstance(variables, Iterable) and not isinstance(variables, str)
        names = list(variables) if several else [variables]
        for name in names:
            known.require(name)
    if not names:
        raise InputError("There is no variable whose effect to measure. Name at least one.")
    if len(names) > _MOST_VARIABLES:
        raise InputError(
            f"{len(names):,} variables are more than the limit of {_MOST_VARIABLES:,}. Name those "
            f"that you need, as in get_margeff({names[:2]!r})."
        )
    averager = Averager.of(results, by_size=results.model.family.discrete)
    margins = _Margins(known, averager, known.held(at))
    found, notes, references = [], [], []
    for name in dict.fromkeys(names):
        levels = known.levels(name)
        try:
            if levels is None:
                found += by_class(results, "slope", str(name), margins.slope(name))
            elif variables is None and len(levels) > _MOST_LEVELS:
                notes.append(f"{name} has {len(levels):,} levels: name it to see their effects.")
            else:
                for label, values in margins.differences(name, levels):
                    found += by_class(results, "difference", label, values)
                references.append(f"{name} = {shown(levels[0])}")
        except UndefinedError as error:
            if variables is not None:
                raise
            notes.append(str(error))
    if not found:
        raise UndefinedError(" ".join(notes))
    if references:
        notes.append(f"Differences are from {', '.join(references)}.")
    effects = [Effect(each.kind, each.label, averager.cloud.restore(each.values)) for each in found]
    index = pd.Index([each.label for each in effects])
    title = "Average marginal effects"
    return Effects.of(results, title, effects, index, averager.cloud.weights, margins.at, notes)


@dataclass(frozen=True, eq=False)
class _Margins:
    """Effects as arrays of classes x points."""

    variables: Variables
    averager: Averager
    at: Mapping[Any, Any]

    def differences(self, name: Any, levels: list[Any]) -> Iterator[tuple[str, Array]]:
        """Each level's label, and its difference from the first."""
        base, *others = (
            self.averager.average([(self._with(name, level), 1.0)], self.averager.means)
            for level in levels
        )
        numeric = levels == [0, 1] and not self.variables.is_cut(name)
        for level, values in zip(levels[1:], others, strict=True):
            yield str(name) if numeric else f"{name}[T.{shown(level)}]", values - base

    def slope(self, name: Any) -> Array:
        """The average derivative of the mean in a numeric variable."""
        averager = self.averager
        if name in self.variables.plain:
            places = averager.source.layout.places[: len(self._link_slopes)]
            columns = [place.start + self.variables.plain[name] for place in places]
            return np.einsum("kcm,mk->cm", self._link_slopes, averager.cloud.points[:, columns])
        if not self.variables.is_cut(name):
            fine, coarse = self._quotient(name, _STEP), self._quotient(name, 8 * _STEP)
            values = averager.average(fine, averager.means)
            near, far = (averager.at_center(each, averager.means) for each in (fine, coarse))
            # At a jump or a vertical tangent the quotient depends on its step.
            size = np.nanmax(abs(values), initial=0)
            if size != 0 and not (abs(near - far) > 0.003 * size).any():
                return values
        raise UndefinedError(
            f"{name} has no slope: the mean moves in steps with it, or rises vertically. Compare "
            f"two of its values with contrast({name!r}, [a, b])."
        )

    def _quotient(self, name: Any, step: float) -> Blend:
        """A difference quotient that keeps within the data's range, where every term is defined."""
        seen = self.variables.column(name).to_numpy()
        x = np.full(len(seen), self.at[name], float) if name in self.at else seen
        low, high = min(seen.min(), x.min()), max(seen.max(), x.max())
        spread = seen.std() or abs(high) or 1.0
        reach = step * (np.minimum(x, spread) if low > 0 else spread)
        below, above = x - reach, x + reach
        if low < high:
            below, above = np.maximum(below, low), np.minimum(above, high)
        factor = 1 / (above - below)
        return [(self._with(name, above), factor), (self._with(name, below), -factor)]

    @cached_property
    def _link_slopes(self) -> Array:
        """The average slope of each mean in each of its predictors, which plain columns share."""
        averager = self.averager
        count = len(averager.source.family.mean_labels)

        def slopes(eta: list[Array], size: Array | None) -> Array:
            each = [averager.slopes(averager.means, eta, size, k) for k in range(count)]
            return np.concatenate(each)

        found = averager.average([(Scenario(self.variables, self.at), 1.0)], slopes)
        return found.reshape(count, -1, found.shape[-1])

    def _with(self, name: Any, value: Any) -> Scenario:
        return Scenario(self.variables, {**self.at, name: value})
