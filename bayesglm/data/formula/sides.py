"""A whole formula: its response, terms and offsets, checked against one another."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from bayesglm.data.formula.curves import BASES
from bayesglm.data.formula.expression import Expression
from bayesglm.data.formula.parser import Term, parse_terms
from bayesglm.data.formula.pooled import Pooled
from bayesglm.data.formula.scope import Scope
from bayesglm.data.formula.tokens import Token, depths, spelling, split, warn_of_split_names
from bayesglm.errors import FormulaError
from bayesglm.phrases import brief

# In place of a parameter's name: whichever the family lists first.
DISPERSION = "dispersion"


@dataclass(frozen=True)
class Formula:
    """A parsed formula; the empty term is the intercept."""

    response: tuple[Expression, ...]
    terms: tuple[Term, ...]
    offsets: tuple[Expression, ...]
    pooled: tuple[Pooled, ...] = ()

    @property
    def expressions(self) -> list[Expression]:
        """Everything that the right-hand side evaluates."""
        inner = [each for term in self.pooled for each in (*term.inputs, *term.by)]
        return [*(factor for term in self.terms for factor in term), *inner, *self.offsets]


def parse_formula(formula: Any, scope: Scope, reserved: Collection[Hashable]) -> Formula:
    """Read `y ~ terms`; `.` leaves out the response and the `reserved` columns."""
    left, right = _sides(formula, scope)
    if not left:
        raise FormulaError(f"The formula {brief(formula)!r} has no response. Write 'y ~ x'.")
    response = _response(left, scope)
    predictors = _predictors(right, scope, response, reserved)
    warn_of_split_names(formula, scope.columns)
    return Formula(response, *predictors)


def argument_of(parameter: str) -> str:
    """The argument through which a family's parameter gets its formula."""
    named = parameter in (DISPERSION, "zero")
    return f"{parameter}_formula" if named else f"parameter_formulas[{parameter!r}]"


def parse_side(
    parameter: str,
    formula: Any,
    scope: Scope,
    response: tuple[Expression, ...],
    reserved: Collection[Hashable],
) -> Formula:
    """Read the `~ terms` of a family's parameter."""
    argument = argument_of(parameter)
    left, right = _sides(formula, scope)
    if left:
        raise FormulaError(f"{argument} has no left-hand side. Write it as '~ x'.")
    terms, offsets, pooled = _predictors(right, scope, response, reserved)
    if offsets:
        raise FormulaError(f"{argument} cannot hold an offset: remove {offsets[0].name}.")
    warn_of_split_names(formula, scope.columns)
    return Formula((), terms, (), pooled)


def _sides(formula: Any, scope: Scope) -> tuple[list[Token], list[Token]]:
    if not isinstance(formula, str):
        raise FormulaError(f"A formula is text such as 'y ~ x', not {type(formula).__name__}.")
    tokens = split(formula, scope.columns)
    if tokens and tokens[0].text == "(" and all(depth for at, depth in depths(tokens) if at):
        tokens = tokens[1:-1]
    tildes = [at for at, depth in depths(tokens) if depth == 0 and tokens[at].text == "~"]
    if len(tildes) > 1:
        raise FormulaError("A formula has only one '~'. To negate a Boolean, write I(~x).")
    return (tokens[: tildes[0]], tokens[tildes[0] + 1 :]) if tildes else ([], tokens)


def _response(tokens: list[Token], scope: Scope) -> tuple[Expression, ...]:
    terms = parse_terms(tokens, scope, ())
    factors = tuple(term[0] for term in terms)
    outer = {tokens[at].text for at, depth in depths(tokens) if depth == 0}
    plain = all(len(term) == 1 and not term[0].is_offset for term in terms)
    plain &= not any(isinstance(factor, Pooled) for factor in factors)
    if outer & {"-", "*", "/", ":"} or not plain or terms.intercept is not None or not factors:
        written = brief(spelling(tokens))
        raise FormulaError(
            f"{written!r} cannot be a response. For successes out of trials write "
            f"cbind(successes, trials - successes); for arithmetic write I({written})."
        )
    if len(factors) > 2:
        raise FormulaError(
            f"The response has {len(factors)} parts, but can only be one column, or successes + "
            f"failures. For a total, write I({brief(spelling(tokens))})."
        )
    return factors


def _predictors(
    tokens: Sequence[Token],
    scope: Scope,
    response: tuple[Expression, ...],
    reserved: Collection[Hashable],
) -> tuple[tuple[Term, ...], tuple[Expression, ...], tuple[Pooled, ...]]:
    outcomes = {column for part in response for column in part.columns}
    dot = [name for name in scope.columns if name not in outcomes and name not in reserved]
    parsed = parse_terms(tokens, scope, dot)
    terms: list[Term] = [] if parsed.intercept is False else [()]
    offsets, pooled = [], []
    for term in parsed:
        for factor in term:
            only_outcome = len(outcomes) == 1 and outcomes & set(factor.columns)
            if only_outcome or any(_is_part_of(factor, part) for part in response):
                raise FormulaError(
                    f"The response is also among the predictors, in {factor.name!r}. Remove it "
                    "from the right-hand side."
                )
            if factor.is_offset and len(term) > 1:
                raise FormulaError(f"{factor.name} cannot be part of an interaction.")
            if isinstance(factor, Pooled) and len(term) > 1:
                raise FormulaError(
                    f"{factor.name} cannot be part of an interaction. Write s(x, by=g) for a curve "
                    "per level, or (0 + x | g) for a slope per group."
                )
        if isinstance(term[0], Pooled):
            pooled.append(term[0])
        elif term[0].is_offset:
            offsets.append(term[0])
        else:
            terms.append(term)
    if not terms and not pooled:
        raise FormulaError("The formula has no terms. Write '~ 1' for an intercept alone.")
    return (*terms, *_heights(terms, pooled)), tuple(offsets), tuple(pooled)


def _heights(terms: Sequence[Term], pooled: Sequence[Pooled]) -> list[Term]:
    """A term for each spline's `by` that has none, since splines average zero in every level."""
    present = {term[0].columns for term in terms if len(term) == 1}
    present |= {term.columns for term in pooled if not term.inputs}
    wanted = [
        term.by for term in pooled if term.by and term.kind in BASES and BASES[term.kind].centered
    ]
    return list(dict.fromkeys(by for by in wanted if by[0].columns not in present))


def _is_part_of(factor: Expression, response: Expression) -> bool:
    code = response.code
    bound = code.startswith(f"cbind({factor.code},") or code.endswith(f", {factor.code})")
    timed = re.fullmatch(rf"Surv\({re.escape(factor.code)}, [^,]*\)", code)
    return factor == response or bool(timed) or (code.startswith("cbind(") and bound)
