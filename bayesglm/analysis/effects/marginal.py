"""Mean responses averaged over a scenario, and their slopes, differences and ratios.

This is standardisation, or the g-formula (Robins 1986), at every point of the posterior. Over the
cells of a census it is poststratification (Gelman and Little 1997).
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from bayesglm.analysis.effects.averaging import Averager, Combination, Evaluation, measure
from bayesglm.analysis.effects.counterfactual import Counterfactual
from bayesglm.analysis.effects.estimable import (
    is_estimable,
    null_direction,
    one_sided,
    unseen_cells,
)
from bayesglm.analysis.effects.scenario import Scenario, require_room
from bayesglm.analysis.effects.variables import Variables, shown
from bayesglm.analysis.estimand import Estimand
from bayesglm.arguments import check_choice
from bayesglm.arrays import Array
from bayesglm.data.design.response import LIMITED_FORMS
from bayesglm.errors import InputError, UndefinedError
from bayesglm.fitting.fit import FittedModel
from bayesglm.fitting.spec import ModelSpec
from bayesglm.phrases import listing

_MOST_LEVELS, _MOST_VARIABLES = 30, 1000
_STEP = 1e-5
_LOG_BASES = {"log": np.e, "log2": 2.0, "log10": 10.0}
_MOST_VALUES = 200


class Effect(NamedTuple):
    """One quantity's values in each subgroup at each of the posterior's points."""

    kind: str
    label: str
    values: Array


def by_class(results: FittedModel, kind: str, label: str, values: Array) -> list[Effect]:
    """An effect for each row of `values`, named as the coefficients of classes are."""
    if len(values) == 1:
        return [Effect(kind, label, values[0])]
    pairs = zip(results.model.response.levels or range(len(values)), values, strict=True)
    return [Effect(kind, f"{level}:{label}" if label else str(level), own) for level, own in pairs]


def pairs_of(count: int, pairs: str) -> list[tuple[int, int]]:
    """The positions to compare, the later one first."""
    check_choice("pairs", pairs, ("reference", "all"))
    if pairs == "reference":
        return [(at, 0) for at in range(1, count)]
    return [(later, earlier) for earlier, later in combinations(range(count), 2)]


class Answer(NamedTuple):
    """Some effects, the weights of the points, what was asked, and cautions."""

    effects: list[Effect]
    weights: Array
    question: Question
    notes: list[str]


@dataclass(frozen=True, eq=False)
class Question:
    """A scenario, with some variables held `at` given values."""

    variables: Variables
    scenario: Scenario
    at: Mapping[Any, Any]

    @classmethod
    def of(
        cls, estimand: Estimand, at: Any, compared: Mapping[Any, Any], **population: Any
    ) -> Question:
        """Check the arguments. Other data need no column for what is held or `compared`."""
        known = Variables(estimand.model)
        held = known.held(at)
        return cls(known, Scenario.of(estimand, supplied={**held, **compared}, **population), held)

    def as_it_is(self) -> Counterfactual:
        """Every row with no change but what is held."""
        return Counterfactual(self.variables, self.scenario, self.at)

    def case(self, name: Any, value: Any, draw: int = 0) -> Counterfactual:
        """Every row with a variable at one value, and in its own group if that is nested in it."""
        kept = self.variables.nested_in(name, self.at)
        moved = self.variables.group_terms(name) - kept
        return Counterfactual(
            self.variables, self.scenario, {**self.at, name: value}, kept, moved, draw
        )

    def require_room(self, each: int) -> None:
        """Refuse a table that is too long, given its rows for each subgroup and class."""
        model = self.variables.model
        classes = len(model.response.levels or ()) if model.family.has_classes else 1
        require_room(each * classes * len(self.scenario.subgroups))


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
        margins, found = _Margins(question, averager), {}
        for name, own in levels.items():
            try:
                if name not in skipped:
                    found[name] = margins.means(name, own) if own else margins.slope(name)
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
    notes += unseen_cells(known, scenario, question.at) + _cautions(results.model, unfounded)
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
class _Margins:
    """Effects as arrays of classes x subgroups x points."""

    question: Question
    averager: Averager

    @property
    def variables(self) -> Variables:
        return self.question.variables

    @property
    def at(self) -> Mapping[Any, Any]:
        return self.question.at

    def means(self, name: Any, values: list[Any]) -> Array:
        """The averages with a variable at each of some values, stacked."""
        found, cubature = [], self.averager.cubature
        for draw, value in enumerate(values):
            case = self.question.case(name, value, draw)
            points = case.points(cubature.points, (self.averager.batch,))
            own = replace(self.averager, cubature=replace(cubature, points=points))
            found.append(own.average([(case, 1.0)], Evaluation.means))
        return np.stack(found)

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


def contrasts(
    results: FittedModel,
    estimand: Estimand,
    variable: Any,
    values: Any,
    pairs: str,
    at: Any,
    **population: Any,
) -> Answer:
    """The mean response with a variable at each of some values, and their comparisons."""
    model, known = results.model, Variables(results.model)
    known.require(variable)
    if variable in known.held(at):
        raise InputError(f"{variable!r} cannot be both compared and held. Remove it from at=.")
    chosen = _values(known, estimand, variable, values)
    compared = {
        (a, b): f"{shown(chosen[a])} vs {shown(chosen[b])}" for a, b in pairs_of(len(chosen), pairs)
    }
    question = Question.of(estimand, at, {variable: chosen[0]}, **population)
    question.require_room(len(chosen) + 2 * len(compared))
    scenario = question.scenario
    found, cubature = measure(
        results, scenario, lambda each: {"": _Margins(question, each).means(variable, chosen)}
    )
    means, restore = found[""], cubature.restore
    rows = [("mean", shown(x), restore(mean)) for x, mean in zip(chosen, means, strict=True)]
    rows += [("difference", to, restore(means[a] - means[b])) for (a, b), to in compared.items()]
    cases = (question.case(variable, value) for value in chosen)
    estimable = is_estimable(cases, null_direction(model), scenario.counts)
    notes = unseen_cells(known, scenario, {**question.at, variable: None})
    if scenario.subgroups.shape[1] and known.levels(variable):
        notes += one_sided(known, scenario, variable, chosen)
    notes += _cautions(model, [] if estimable else [variable])
    transform = "" if estimand.inverse else _response_transform(model)
    if transform in _LOG_BASES and model.family.link.name == "identity":
        notes.append(
            f"Means and differences are of {model.response.name}. Ratios undo the logarithm, so "
            "they compare geometric means."
        )
        rows += [("ratio", label, _LOG_BASES[transform] ** x) for _, label, x in rows[len(means) :]]
    elif transform:
        notes.append(
            f"There are no ratios, because those of {model.response.name} would not be ratios of "
            "the response before its transform. For those, use back_transform=True."
        )
    elif model.family.support[0] < 0 and any((x <= 0).any() for _, _, x in rows[: len(means)]):
        notes.append("There are no ratios, because a mean may be zero or negative.")
    else:
        with np.errstate(all="ignore"):
            for (a, b), label in compared.items():
                rows.append(("ratio", label, np.exp(restore(np.log(means[a] / means[b])))))
    effects = [each for row in rows for each in by_class(results, *row)]
    return Answer(effects, cubature.weights, question, notes)


def _cautions(model: ModelSpec, unfounded: list[Any]) -> list[str]:
    """Where effects rest on the prior alone, and what cannot move with a variable."""
    notes = [
        f"The {role} was given as a vector, so each row keeps its own whatever is changed. If it "
        "depends on a variable, name that column or write offset() in a formula."
        for role in ("offset", "exposure")
        if model.reader.sources.get(role, "") is None
    ]
    if unfounded:
        notes.append(
            f"The effect of {listing(unfounded)} needs a combination of values that no rows have, "
            "such as an empty cell, so it rests on the prior. Hold the other variables with at= "
            "where there are data, or drop the term that the data cannot determine."
        )
    return notes


def _response_transform(model: ModelSpec) -> str:
    """The function around a continuous response: "" for plain arithmetic, "?" for several."""
    parts = getattr(model.reader, "response", ())
    if model.family.discrete or not parts:
        return ""
    code = parts[0].expression.code
    bends = []
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
            bends.append("?")
        elif isinstance(node, ast.Call):
            name = ast.unparse(node.func).rpartition(".")[2]
            if not (name in ("Q", "I", "abs", "astype", *LIMITED_FORMS) or name.startswith("_")):
                whole = ast.unparse(node) == ast.unparse(ast.parse(code))
                bends.append(name if whole and len(node.args) + len(node.keywords) == 1 else "?")
    return bends[0] if bends else ""


def _values(known: Variables, estimand: Estimand, name: Any, values: Any) -> list[Any]:
    if values is None:
        values = known.levels(name)
    if values is None:
        column = known.column(name).to_numpy()
        counts = Scenario.of(estimand).counts
        values = np.quantile(column, [0.25, 0.75], weights=counts, method="inverted_cdf")
        if values[0] == values[1]:
            raise InputError(
                f"Both quartiles of {name!r} are {values[0]:g}. Say which values to compare, as in "
                f"contrast({name!r}, [{column.min():g}, {column.max():g}])."
            )
    several = isinstance(values, Iterable) and not isinstance(values, str | set | Mapping)
    chosen = list(values) if several else [values]
    if not 2 <= len(chosen) <= _MOST_VALUES or len(set(map(shown, chosen))) < len(chosen):
        raise InputError(
            f"values must be a list of 2 to {_MOST_VALUES} different values of {name!r}, with the "
            f"reference first; got {values if len(chosen) < 6 else len(chosen)!r}."
        )
    return [known.checked(name, value) for value in chosen]
