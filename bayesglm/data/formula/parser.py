"""The algebra of terms: what `+`, `-`, `*`, `/`, `:` and `^` make of a formula's factors.

The rules are patsy's. Its parser is not used because it recurses once per term, and is slow.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from bayesglm.data.formula.expression import Expression
from bayesglm.data.formula.limits import MAX_TERMS
from bayesglm.data.formula.names import resolve
from bayesglm.data.formula.pooled import curve_term, group_terms, is_curve
from bayesglm.data.formula.scope import Scope
from bayesglm.data.formula.tokens import Token, depths, reference, spelling
from bayesglm.errors import DataWarning, FormulaError, warn
from bayesglm.phrases import brief

Term: TypeAlias = tuple[Expression, ...]

_OPERATORS = {"+", "-", "*", "/", ":", "**", "^", "~", "|", "||", ")"}


@dataclass
class Terms:
    """Distinct terms in the order written. `intercept` is None until a 0 or 1 settles it."""

    found: dict[frozenset[Expression], Term] = field(default_factory=dict)
    intercept: bool | None = None

    def add(self, terms: Iterable[Term]) -> Terms:
        """Append the terms that are new."""
        for term in terms:
            self.found.setdefault(frozenset(term), term)
            if len(self.found) > MAX_TERMS:
                raise FormulaError(f"The formula expands past the limit of {MAX_TERMS:,} terms.")
        return self

    def __iter__(self) -> Iterator[Term]:
        return iter(self.found.values())


def parse_terms(tokens: Sequence[Token], scope: Scope, dot: Sequence[Hashable]) -> Terms:
    """Read one side of a formula; `.` stands for the columns in `dot`."""
    parser = _Parser(tokens, scope, dot)
    terms = parser.sum()
    parser.expect("")
    if parser.without_intercept and terms.intercept is not False:
        warn(
            f"The intercept stays, because {parser.without_intercept!r} removes it only inside the "
            "brackets; R would drop it. To drop it, end the formula with - 1.",
            DataWarning,
        )
    return terms


class _Parser:
    def __init__(self, tokens: Sequence[Token], scope: Scope, dot: Sequence[Hashable]) -> None:
        self._tokens = [*tokens, Token("end", "")]
        self._scope = scope
        self._dot = dot
        self._at = 0
        self.without_intercept = ""

    def sum(self) -> Terms:
        total, first = Terms(), True
        while first or self._next in ("+", "-"):
            negative = False
            while sign := self._accept("+", "-"):
                negative ^= sign == "-"
            start = self._at
            operand = self._product()
            if negative:
                if first and operand.found:
                    raise FormulaError(
                        f"There is nothing to remove {self._since(start)!r} from. To negate it, "
                        f"write I(-{self._since(start)})."
                    )
                _remove(total, operand)
            else:
                total.add(operand)
                if operand.intercept or first or (operand.intercept is False and not operand.found):
                    total.intercept = operand.intercept
            first = False
        return total

    def expect(self, text: str) -> None:
        if self._next in ("|", "||"):
            raise FormulaError(
                "A group term has one bar, and brackets of its own, as in y ~ x + (1 | g). For a "
                "logical or, write I(a | b), and for pscl's zero part, zero_formula='~ z'."
            )
        if self._next != text:
            raise FormulaError(f"The formula has an unexpected {self._next!r}.")
        self._at += 1

    def _product(self) -> Terms:
        left = self._interaction()
        while operator := self._accept("*", "/"):
            right = self._interaction()
            if operator == "*":
                left = Terms().add(left).add(right).add(_crossed(left, right))
            else:
                whole = tuple(dict.fromkeys(factor for term in left for factor in term))
                outer = Terms(intercept=left.intercept).add([whole] if whole else [])
                left = Terms().add(left).add(_crossed(outer, right))
        return left

    def _interaction(self) -> Terms:
        left = self._power()
        while self._accept(":"):
            left = _crossed(left, self._power())
        return left

    def _power(self) -> Terms:
        start = self._at
        base = self._atom()
        while self._accept("**", "^"):
            written = self._since(start, self._at - 1)
            exponent = (self._accept("-") or "") + self._next
            self._at += bool(self._next)
            if len(base.found) < 2 or not exponent.isdecimal() or not float(exponent):
                raise FormulaError(
                    f"In a formula, a power crosses a sum of terms, as in (a + b + c)^2. For "
                    f"arithmetic, write I({written}**{exponent or 2})."
                )
            _refuse_intercept(base)
            total, crossed = Terms().add(base), base
            for _ in range(1, int(min(float(exponent), len(base.found)))):
                crossed = _crossed(base, crossed)
                total.add(crossed)
            base = total
        return base

    def _atom(self) -> Terms:
        start = self._at
        if self._accept("("):
            inside = self.sum()
            if bar := self._accept("|", "||"):
                return self._group(inside, bar, start)
            self.expect(")")
            if inside.intercept is False and inside.found:
                self.without_intercept = self._since(start)
            return inside
        self._at = next(
            at
            for at, depth in depths(self._tokens, start)
            if depth == 0 and (self._tokens[at].text in _OPERATORS or not self._tokens[at].text)
        )
        tokens = self._tokens[start : self._at]
        if not tokens:
            place = f"before {self._next!r}" if self._next else "at the end of a side"
            raise FormulaError(f"The formula lacks a term {place}.")
        if len(tokens) == 1 and tokens[0].text == ".":
            return Terms().add((resolve(reference(name), self._scope),) for name in self._dot)
        if len(tokens) == 1 and tokens[0].kind == "number":
            if tokens[0].text not in ("0", "1"):
                raise FormulaError(
                    f"The number {brief(tokens[0].text)} cannot be a term. Put arithmetic inside "
                    "I(), as in I(2 * x), and a column's name in backticks."
                )
            return Terms(intercept=tokens[0].text == "1")
        read = curve_term if is_curve(tokens, self._scope) else resolve
        return Terms().add([(read(tokens, self._scope),)])

    def _group(self, effects: Terms, bar: str, start: int) -> Terms:
        groupings = self.sum()
        self.expect(")")
        varying = [*([] if effects.intercept is False else [()]), *effects]
        terms = group_terms(self._since(start), varying, groupings, bar == "||")
        return Terms().add((term,) for term in terms)

    @property
    def _next(self) -> str:
        return self._tokens[self._at].text

    def _accept(self, *texts: str) -> str | None:
        text = self._next
        if text not in texts:
            return None
        self._at += 1
        return text

    def _since(self, start: int, stop: int | None = None) -> str:
        return brief(spelling(self._tokens[start : self._at if stop is None else stop]))


def _remove(total: Terms, operand: Terms) -> None:
    for key, term in operand.found.items():
        if total.found.pop(key, None) is None and term[0].is_offset:
            raise FormulaError(f"To subtract {term[0].name}, add it with the sign inside.")
    if operand.intercept or (operand.intercept is False and not operand.found):
        total.intercept = not operand.intercept


def _crossed(left: Terms, right: Terms) -> Terms:
    _refuse_intercept(left)
    _refuse_intercept(right)
    if len(left.found) * len(right.found) > 20 * MAX_TERMS:
        raise FormulaError(f"The formula expands past the limit of {MAX_TERMS:,} terms.")
    return Terms().add(tuple(dict.fromkeys(one + other)) for one in left for other in right)


def _refuse_intercept(terms: Terms) -> None:
    if terms.intercept or (terms.intercept is False and not terms.found):
        raise FormulaError(
            "0 and 1 stand for the intercept, which cannot be part of an interaction. Put "
            "arithmetic inside I(), as in I(1 / x)."
        )
