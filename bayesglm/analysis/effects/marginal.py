"""Effects on the mean response, averaged over the fitted rows: slopes, differences and ratios.

This is standardisation, or the g-formula (Robins 1986), at every point of the posterior.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesglm.analysis.effects.averaging import Averager, Combination
from bayesglm.analysis.effects.estimable import is_estimable, null_direction
from bayesglm.analysis.effects.variables import Counterfactual, Variables, shown
from bayesglm.analysis.new_levels import redrawn
from bayesglm.arrays import Array
from bayesglm.errors import InputError, UndefinedError
from bayesglm.fitting.fit import FittedModel
from bayesglm.fitting.spec import ModelSpec
from bayesglm.phrases import listing

_MOST_LEVELS, _MOST_VARIABLES = 30, 1000
_STEP = 1e-5
_LOG_BASES = {"log": np.e, "log2": 2.0, "log10": 10.0}
_MOST_VALUES = 200


class Effect(NamedTuple):
    """One quantity's values at the posterior's points."""

    kind: str
    label: str
    values: Array


def by_class(results: FittedModel, kind: str, label: str, values: Array) -> list[Effect]:
    """An effect for each row of `values`, named as the coefficients of classes are."""
    if len(values) == 1:
        return [Effect(kind, label, values[0])]
    pairs = zip(results.model.response.levels or range(len(values)), values, strict=True)
    return [Effect(kind, f"{level}:{label}", own) for level, own in pairs]


class Estimands(NamedTuple):
    """Some effects, their labels, the weights of the points, what was held, and cautions."""

    effects: list[Effect]
    labels: pd.Index
    weights: Array
    at: Mapping[Any, Any]
    notes: list[str]


def marginal_effects(
    results: FittedModel, variables: Any, at: Mapping[Any, Any] | None
) -> Estimands:
    """The slope or the differences of each variable, as `get_margeff` reports them."""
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
    found, notes, references, unfounded = [], [], [], []
    direction = null_direction(results.model)
    for name in dict.fromkeys(names):
        levels = known.levels(name)
        try:
            if levels is None:
                found += by_class(results, "slope", str(name), margins.slope(name))
            elif variables is None and len(levels) > _MOST_LEVELS:
                notes.append(f"{name} has {len(levels):,} levels: name it to see their effects.")
                continue
            else:
                for label, values in margins.differences(name, levels):
                    found += by_class(results, "difference", label, values)
                references.append(f"{name} = {shown(levels[0])}")
        except UndefinedError as error:
            if variables is not None:
                raise
            notes.append(str(error))
            continue
        if direction is not None:
            tried = levels or known.column(name).agg(["min", "max"])
            if not is_estimable((margins.case(name, x) for x in tried), direction, averager.counts):
                unfounded.append(name)
    if not found:
        raise UndefinedError(" ".join(notes))
    notes += _cautions(results.model, unfounded)
    if references:
        notes.append(f"Differences are from {', '.join(references)}.")
    effects = [
        Effect(each.kind, each.label, averager.cubature.restore(each.values)) for each in found
    ]
    index = pd.Index([each.label for each in effects])
    return Estimands(effects, index, averager.cubature.weights, margins.at, notes)


@dataclass(frozen=True, eq=False)
class _Margins:
    """Effects as arrays of classes x points."""

    variables: Variables
    averager: Averager
    at: Mapping[Any, Any]

    def differences(self, name: Any, levels: list[Any]) -> Iterator[tuple[str, Array]]:
        """Each level's label, and its difference from the first."""
        base, *others = (
            self.averager.average([(self.case(name, level), 1.0)], self.averager.means)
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
            return np.einsum("kcm,mk->cm", self._link_slopes, averager.cubature.points[:, columns])
        if not self.variables.moves_mean(name):
            return 0 * self._link_slopes[0]
        if not (self.variables.is_cut(name) if name in self.at else self.variables.has_step(name)):
            fine, coarse = self._quotient(name, _STEP), self._quotient(name, 8 * _STEP)
            values = averager.average(fine, averager.means)
            near, far = (averager.at_center(each, averager.means) for each in (fine, coarse))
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
        x = np.full(len(seen), self.at[name], float) if name in self.at else seen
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
            (Counterfactual(self.variables, {**self.at, name: end}, kept), side * factor)
            for end, side in ((above, 1), (below, -1))
        ]

    @cached_property
    def _link_slopes(self) -> Array:
        """The average slope of each mean in each of its predictors, which plain columns share."""
        averager = self.averager
        count = len(averager.source.family.mean_labels)

        def slopes(eta: list[Array], size: Array | None) -> Array:
            each = [averager.slopes(averager.means, eta, size, k) for k in range(count)]
            return np.concatenate(each)

        found = averager.average([(Counterfactual(self.variables, self.at), 1.0)], slopes)
        return found.reshape(count, -1, found.shape[-1])

    def case(self, name: Any, value: Any) -> Counterfactual:
        """Every row with a variable at one value, and in its own group if that is nested in it."""
        kept = self.variables.nested_in(name, self.at)
        return Counterfactual(self.variables, {**self.at, name: value}, kept)


def contrasts(
    results: FittedModel, variable: Any, values: Any, at: Mapping[Any, Any] | None
) -> Estimands:
    """The mean response with a variable at each of some values, and their comparisons."""
    known = Variables(results.model)
    known.require(variable)
    held = known.held(at)
    if variable in held:
        raise InputError(f"{variable!r} cannot be both compared and held. Remove it from at=.")
    averager = Averager.of(results, by_size=results.model.family.discrete)
    chosen = _values(known, averager, variable, values)
    margins, model, rng = _Margins(known, averager, held), results.model, np.random.default_rng(0)
    cases = [margins.case(variable, value) for value in chosen]
    means: dict[str, Array] = {}
    for value, case in zip(chosen, cases, strict=True):
        # One spare coefficient stands for any new group, but two new groups are not the same.
        points = redrawn(model, known.group_terms(variable), averager.cubature.points, rng)
        own = replace(averager, cubature=replace(averager.cubature, points=points))
        means[shown(value)] = (own if means else averager).average([(case, 1.0)], averager.means)
    restore = averager.cubature.restore
    (reference, base), *others = means.items()
    rows = [("mean", label, restore(mean)) for label, mean in means.items()]
    rows += [("difference", f"{label} vs {reference}", restore(x - base)) for label, x in others]
    estimable = is_estimable(cases, null_direction(model), averager.counts)
    notes = _cautions(model, [] if estimable else [variable])
    transform = _response_transform(model)
    if transform in _LOG_BASES and model.family.link.name == "identity":
        notes.append(
            f"Means and differences are of {model.response.name}. Ratios undo the logarithm, so "
            "they compare geometric means."
        )
        rows += [("ratio", label, _LOG_BASES[transform] ** x) for _, label, x in rows[len(means) :]]
    elif transform:
        notes.append(
            f"There are no ratios, because those of {model.response.name} would not be ratios of "
            "the response before its transform. For those, use a log link instead."
        )
    elif model.family.support[0] < 0 and any((x <= 0).any() for _, _, x in rows[: len(means)]):
        notes.append("There are no ratios, because a mean may be zero or negative.")
    else:
        with np.errstate(all="ignore"):
            for label, mean in others:
                ratio = np.exp(restore(np.log(mean / base)))
                rows.append(("ratio", f"{label} vs {reference}", ratio))
    effects = [each for row in rows for each in by_class(results, *row)]
    pairs = [(each.kind, each.label) for each in effects]
    index = pd.MultiIndex.from_tuples(pairs, names=["kind", str(variable)])
    return Estimands(effects, index, averager.cubature.weights, held, notes)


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
            if not (name in ("Q", "I", "abs", "astype") or name.startswith("_")):
                whole = ast.unparse(node) == ast.unparse(ast.parse(code))
                bends.append(name if whole and len(node.args) + len(node.keywords) == 1 else "?")
    return bends[0] if bends else ""


def _values(known: Variables, averager: Averager, name: Any, values: Any) -> list[Any]:
    if values is None:
        values = known.levels(name)
    if values is None:
        column = known.column(name).to_numpy()
        values = np.quantile(column, [0.25, 0.75], weights=averager.counts, method="inverted_cdf")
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
