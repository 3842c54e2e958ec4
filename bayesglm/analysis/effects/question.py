"""What is asked of a fit over a scenario, and the form of the answer."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

from bayesglm.analysis.effects.counterfactual import Counterfactual
from bayesglm.analysis.effects.scenario import Scenario, require_room
from bayesglm.analysis.effects.variables import Variables
from bayesglm.analysis.estimand import Estimand
from bayesglm.arguments import check_choice
from bayesglm.arrays import Array
from bayesglm.data.design.response import LIMITED_FORMS
from bayesglm.fitting.fit import FittedModel
from bayesglm.fitting.spec import ModelSpec
from bayesglm.phrases import listing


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


def cautions(model: ModelSpec, unfounded: list[Any]) -> list[str]:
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


def response_transform(model: ModelSpec) -> str:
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
