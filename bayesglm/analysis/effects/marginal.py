"""Mean responses averaged over a scenario, and their slopes, differences and ratios.

This is standardisation, or the g-formula (Robins 1986), at every point of the posterior. Over the
cells of a census it is poststratification (Gelman and Little 1997).
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesglm.analysis.effects.averaging import Averager, Combination, measure
from bayesglm.analysis.effects.counterfactual import Counterfactual
from bayesglm.analysis.effects.estimable import (
    is_estimable,
    null_direction,
    one_sided,
    unseen_cells,
)
from bayesglm.analysis.effects.evaluation import Evaluation
from bayesglm.analysis.effects.question import Answer, Question, by_class, cautions
from bayesglm.analysis.effects.shifts import shifted_averages
from bayesglm.analysis.effects.variables import Variables, shown
from bayesglm.arrays import Array
from bayesglm.errors import InputError, UndefinedError
from bayesglm.fitting.fit import FittedModel

_MOST_LEVELS, _MOST_VARIABLES = 30, 1000
_STEP = 1e-5


def average_means(results: FittedModel, question: Question) -> Answer:
    """The mean response of each subgroup."""
    question.require_room(1)
    case = question.as_it_is()
    found, cubature = measure(
        results, question.scenario, lambda each: {"": each.average([(case, 1.0)], Evaluation.means)}
    )
    notes = unseen_cells(question.variables, question.scenario, question.at)
    if not is_estimable([case], null_direction(results.model), question.scenario.counts):
        notes.append(
            "The average runs through a combination of values that no rows have, such as an empty "
            "cell, and there it rests on the prior."
        )
    effects = by_class(results, "mean", "", cubature.restore(found[""]))
    return Answer(effects, cubature.weights, question, notes)


def marginal_effects(results: FittedModel, question: Question, variables: Any) -> Answer:
    """The slope or the differences of each variable, as `get_margeff` reports them."""
    known, scenario = question.variables, question.scenario
    levels = {name: known.levels(name) for name in _names(known, variables)}
    skipped = {
        name: f"{name} has {len(own):,} levels: name it to see their effects."
        for name, own in levels.items()
        if variables is None and own and len(own) > _MOST_LEVELS
    }
    sizes = (len(own) - 1 if own else 1 for name, own in levels.items() if name not in skipped)
    question.require_room(sum(sizes))

    def work(averager: Averager) -> dict[Any, Array]:
        margins, found = Margins(question, averager), {}
        for name, own in levels.items():
            try:
                if name not in skipped:
                    found[name] = (
                        margins.means(name, own, relative=True) if own else margins.slope(name)
                    )
            except UndefinedError as error:
                if variables is not None:
                    raise
                skipped[name] = str(error)
        return found

    found, cubature = measure(results, scenario, work)
    notes = [skipped[name] for name in levels if name in skipped]
    if not found:
        raise UndefinedError(" ".join(notes))
    effects, references, unfounded = [], [], []
    direction = null_direction(results.model)
    for name, values in found.items():
        if own := levels[name]:
            numeric = own == [0, 1] and not known.is_cut(name)
            for level, mean in zip(own[1:], values[1:], strict=True):
                label = str(name) if numeric else f"{name}[T.{shown(level)}]"
                effects += by_class(
                    results, "difference", label, cubature.restore(mean - values[0])
                )
            references.append(f"{name} = {shown(own[0])}")
            notes += one_sided(known, scenario, name, own)
        else:
            effects += by_class(results, "slope", str(name), cubature.restore(values))
        if direction is not None:
            tried = own or known.column(name).agg(["min", "max"])
            if not is_estimable(
                (question.case(name, x) for x in tried), direction, scenario.counts
            ):
                unfounded.append(name)
    notes += unseen_cells(known, scenario, question.at) + cautions(results.model, unfounded)
    if references:
        notes.append(f"Differences are from {', '.join(references)}.")
    return Answer(effects, cubature.weights, question, notes)


def _names(known: Variables, variables: Any) -> list[Any]:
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
    return names


@dataclass(frozen=True, eq=False)
class Margins:
    """Effects as arrays of classes x subgroups x points."""

    question: Question
    averager: Averager

    @property
    def variables(self) -> Variables:
        return self.question.variables

    @property
    def at(self) -> Mapping[Any, Any]:
        return self.question.at

    def means(self, name: Any, values: list[Any], relative: bool = False) -> Array:
        """The averages with a variable at each of some values, stacked; see `Averager`."""
        cases = [self.question.case(name, x, draw) for draw, x in enumerate(values)]
        averager = replace(self.averager, relative=relative)
        if self.variables.adds(name) and (found := shifted_averages(averager, cases)) is not None:
            return found
        return averager.averages([[(each, 1.0)] for each in cases], Evaluation.means)

    def slope(self, name: Any) -> Array:
        """The average derivative of the mean in a numeric variable."""
        averager = self.averager
        if name in self.variables.plain:
            places = averager.source.layout.places[: len(self._link_slopes)]
            columns = [place.start + self.variables.plain[name] for place in places]
            return np.einsum(
                "kcgm,mk->cgm", self._link_slopes, averager.cubature.points[:, columns]
            )
        if not self.variables.moves_mean(name):
            return 0 * self._link_slopes[0]
        if not (self.variables.is_cut(name) if name in self.at else self.variables.has_step(name)):
            fine, coarse = self._quotient(name, _STEP), self._quotient(name, 8 * _STEP)
            values = averager.average(fine, Evaluation.means)
            near, far = (averager.at_center(each, Evaluation.means) for each in (fine, coarse))
            # The quotient depends on its step at a jump or a vertical tangent, and shrinks with
            # it where the mean is level.
            size = np.nanmax(abs(values), initial=0)
            unsettled = abs(near - far) > 0.003 * size
            if size != 0 and not unsettled.any():
                return values
            if (abs(near) <= abs(far) / 4).all() and not self.variables.has_step(name):
                return np.zeros_like(values)
        raise UndefinedError(
            f"{name} has no slope: the mean moves in steps with it, or rises vertically. Compare "
            f"two of its values with contrast({name!r}, [a, b])."
        )

    def _quotient(self, name: Any, step: float) -> Combination:
        """A difference quotient that keeps within the data's range, where every term is defined."""
        seen = self.variables.column(name).to_numpy(float)
        scenario = self.question.scenario
        x = (
            seen
            if scenario.is_fitted
            else self.variables.column(name, scenario.table).to_numpy(float)
        )
        x = np.full(len(x), self.at[name], float) if name in self.at else x
        low, high = min(seen.min(), x.min()), max(seen.max(), x.max())
        spread = seen.std() or abs(high) or 1.0
        reach = step * (np.minimum(x, spread) if low > 0 else spread)
        below, above = x - reach, x + reach
        if low < high:
            below, above = np.maximum(below, low), np.minimum(above, high)
        factor = 1 / (above - below)
        # A trend beside groups of the same variable has a slope; the groups have none.
        kept = self.variables.group_terms(name)
        return [
            (Counterfactual(self.variables, scenario, {**self.at, name: end}, kept), side * factor)
            for end, side in ((above, 1), (below, -1))
        ]

    @cached_property
    def _link_slopes(self) -> Array:
        """The average slope of each mean in each of its predictors, which plain columns share."""
        averager = self.averager
        count = len(averager.source.family.mean_labels)

        def slopes(rows: Evaluation) -> Array:
            return np.concatenate(
                [averager.slopes(Evaluation.means, rows, k) for k in range(count)]
            )

        found = averager.average([(self.question.as_it_is(), 1.0)], slopes)
        return found.reshape(count, -1, *found.shape[1:])
