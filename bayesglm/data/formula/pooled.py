"""Terms whose coefficients share an unknown scale, as written: `(1 | g)`, `ar1` and the curves."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import patsy

from bayesglm.data.formula.curves import BASES
from bayesglm.data.formula.expression import Expression, Grouping, Times
from bayesglm.data.formula.names import constant, resolve
from bayesglm.data.formula.r_syntax import instead_of
from bayesglm.data.formula.scope import Scope
from bayesglm.data.formula.tokens import Token, depths, spelling
from bayesglm.errors import FormulaError
from bayesglm.phrases import brief, listing

_PATSY_BASES = {"bs", "cc", "cr", "ns", "poly", "cbind", "te", "column_stack"}


@dataclass(frozen=True)
class Pooled(Expression):
    """A whole term. It is never evaluated itself; its `inputs` and `by` are.

    Attributes
    ----------
    kind : str
        "group", "ar1", or a key of `BASES`.
    inputs : tuple of Expression
        A curve's arguments, or the factors of a varying slope.
    by : tuple of Expression
        The factors for each of whose levels there is an effect or a curve.
    options : mapping
    block : str or None
        The bracket whose effects are correlated with this one's.
    number : Expression or None
        A curve's `by` as written, which multiplies the curve if it proves to be a measurement.
    """

    kind: str = field(compare=False, default="group")
    inputs: tuple[Expression, ...] = field(compare=False, default=())
    by: tuple[Expression, ...] = field(compare=False, default=())
    options: Mapping[str, Any] = field(compare=False, default_factory=dict)
    block: str | None = field(compare=False, default=None)
    number: Expression | None = field(compare=False, default=None)


def group_terms(
    written: str,
    effects: Sequence[tuple[Expression, ...]],
    groupings: Iterable[tuple[Expression, ...]],
    independent: bool,
) -> Iterator[Pooled]:
    """One term for each effect (the empty one is the intercept) and each grouping."""
    groupings = list(groupings)
    factors = [factor for term in (*effects, *groupings) for factor in term]
    if not effects or not groupings or any(isinstance(f, Pooled) or f.is_offset for f in factors):
        raise FormulaError(
            f"{written!r} is not a group term. Write (1 | g) for an intercept per level of g, "
            "(0 + x | g) for a slope, (x | g) for both, or by=g inside s() or ar1()."
        )
    spelt = [":".join(factor.name for factor in effect) or "1" for effect in effects]
    for grouping in groupings:
        by = tuple(Grouping(**vars(factor)) for factor in grouping)
        right = ":".join(factor.name for factor in by)
        block = None if independent else group_name(" + ".join(spelt), right, not effects[0])
        for effect, left in zip(effects, spelt, strict=True):
            code = str([sorted(factor.code for factor in side) for side in (effect, by)])
            code += block if block and len(effects) > 1 else ""
            name, columns = group_name(left, right, not effect), _columns(effect + by)
            yield Pooled(code, name, columns, inputs=effect, by=by, block=block)


def group_name(effects: str, grouping: str, has_intercept: bool) -> str:
    """How a group term is spelt in the names of parameters."""
    return f"({'' if has_intercept else '0 + '}{effects} | {grouping})"


def is_curve(tokens: Sequence[Token], scope: Scope) -> bool:
    """Whether the tokens are one call of `ar1` or of a curve, and not of the user's namesake."""
    name = tokens[0].text
    if name not in (*BASES, "ar1") or len(tokens) < 3 or tokens[1].text != "(":
        return False
    one_call = all(depth for at, depth in depths(tokens) if at > 1)
    namesake = scope.outside.get(name)
    if name == "te" and one_call:
        namesake = None if namesake is patsy.te else namesake
        one_call = not any(_is_for_patsy(each, scope) for each in _arguments(tokens[2:-1]))
    return one_call and not callable(namesake)


def _is_for_patsy(argument: Sequence[Token], scope: Scope) -> bool:
    """Whether an argument of `te` is a basis, or patsy's option."""
    texts = [token.text for token in argument]
    if texts[1:2] == ["="]:
        return texts[0] == "constraints"
    called = [name for name, after in pairwise(texts) if after == "("]
    own = (scope.outside.get(name) for name in called)
    return bool(_PATSY_BASES.intersection(called)) or any(map(inspect.isfunction, own))


def curve_term(tokens: Sequence[Token], scope: Scope) -> Pooled:
    """The term that such a call spells."""
    kind, name = tokens[0].text, spelling(tokens)
    basis = BASES.get(kind)
    known = [*inspect.signature(basis.learn).parameters, "by"][1:] if basis else ["by"]
    most = basis.most_inputs if basis else 1
    inputs, by, options = [], [], {}
    if not basis and any(tokens[at].text == "|" for at, depth in depths(tokens) if depth == 1):
        raise FormulaError(f"In place of {brief(name)!r}, write ar1(t, by=g), with t the times.")
    captured: dict[str, Any] = {}
    number = None
    for argument in _arguments(tokens[2:-1]):
        if len(argument) < 3 or argument[1].text != "=":
            if argument[0].kind == "number":
                raise FormulaError(f"In {brief(name)!r}, name each option: {listing(known)}.")
            inputs.append(resolve(argument, scope))
        elif (option := argument[0].text) not in known:
            advice = instead_of(f"{kind}({option})")
            raise FormulaError(
                f"{kind}() has no option {option!r}; it takes {listing(known)}.{advice}"
            )
        elif option == "by":
            number = resolve(argument[2:], scope)
            by = [as_factor(argument[2:], scope) if basis else number]
        else:
            options[option], used = constant(argument[2:], scope)
            captured |= used
    if not 1 <= len(inputs) <= most:
        count = f"1 to {most} inputs" if most > 1 else "one input"
        count += "; for a surface, use te(x, z)" * (kind == "s") + ", the time" * (not basis)
        raise FormulaError(f"In {brief(name)!r}: {kind}() takes {count}.")
    columns = _columns([*inputs, *by])
    if not basis:
        levels = (*(Grouping(**vars(each)) for each in by), Times(**vars(inputs[0])))
        return Pooled(name, name, columns, kind=kind, by=levels)
    return Pooled(
        name, name, columns, captured, True, kind, tuple(inputs), tuple(by), options, None, number
    )


def as_factor(tokens: Sequence[Token], scope: Scope) -> Expression:
    """The expression, with a level for each of its values."""
    if tokens[0].text not in ("C", "factor") or len(tokens) == 1:
        tokens = [Token("name", "C"), Token("operator", "("), *tokens, Token("operator", ")")]
    return resolve(tokens, scope)


def _arguments(tokens: Sequence[Token]) -> list[Sequence[Token]]:
    commas = [at for at, depth in depths(tokens) if depth == 0 and tokens[at].text == ","]
    spans = zip([-1, *commas], [*commas, len(tokens)], strict=True)
    return [tokens[start + 1 : stop] for start, stop in spans if stop > start + 1]


def _columns(expressions: Iterable[Expression]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(column for each in expressions for column in each.columns))
