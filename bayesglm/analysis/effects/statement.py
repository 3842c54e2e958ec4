"""The posterior probability of a linear statement about the parameters."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NoReturn

import numpy as np

from bayesglm.arguments import positions_of
from bayesglm.arrays import Array
from bayesglm.errors import InputError, UndefinedError
from bayesglm.fitting.estimates import Estimates
from bayesglm.fitting.fit import FittedModel
from bayesglm.linalg.matrix import Dense

_LONGEST = 2000
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_SYMBOLS = r"<=|>=|==|!=|[-+*/()<>=&|]|(?:and|or|not)\b"
_SPELLINGS = {"&": "and", "|": "or", "=": "=="}
_UNKNOWN = re.compile(r"`([^`]*)`|([^\s<>=+*/-]+|\S)")
_HINT = "Write it like 'a > 0', '2 * a - b < 1', '-1 < a < 1' or 'a > 0 and b > 0'."


def prob(results: FittedModel, statement: str) -> float:
    """The posterior probability of a statement such as ``"GPA > 0"`` or ``"a - 2 * b < 1"``.

    Parameters
    ----------
    statement : str
        Inequalities between sums of multiples of parameters, named as `summary` prints them or
        between backticks. They can be chained, and joined by `and`, `or` and `not`.

    Returns
    -------
    float
    """
    if not isinstance(statement, str) or len(statement) > _LONGEST:
        raise InputError(f"A statement is text of at most {_LONGEST:,} characters. {_HINT}")
    if results.fit.maximum_likelihood:
        raise UndefinedError(
            'A fit by method="mle" has no posterior to give a probability. Use method="auto".'
        )
    reading = _Reading(results.estimates, statement)
    try:
        tree = ast.parse(_with_placeholders(statement, results.estimates.names), mode="eval")
        return reading.probability(tree.body)
    except (SyntaxError, RecursionError):
        reading.refuse("cannot be read")


def _with_placeholders(statement: str, names: Sequence[str]) -> str:
    """The statement with `p7` for the parameter at position 7. The longest name that fits wins."""
    squeezed = "".join(statement.split())
    patterns = {
        at: re.compile(_pattern(name))
        for at, name in enumerate(names)
        if name.strip() and "".join(name.split()) in squeezed and not re.fullmatch(_NUMBER, name)
    }
    tokens, rest = [], statement.strip()
    while rest:
        fits = [
            (match.end(), match[0] == names[at], at)
            for at, pattern in patterns.items()
            if (match := pattern.match(rest))
        ]
        if fits:
            end, _, at = max(fits)
            token = f"p{at}"
        elif match := re.match(f"{_NUMBER}|{_SYMBOLS}", rest):
            end, token = match.end(), _SPELLINGS.get(match[0], match[0])
        else:
            match = _UNKNOWN.match(rest)
            assert match is not None
            end, token = match.end(), f"p{positions_of(match[1] or match[0], names)[0]}"
        tokens.append(token)
        rest = rest[end:].lstrip()
    return " ".join(tokens)


def _pattern(name: str) -> str:
    """A name with any spacing, unless it is only the start of a longer one."""
    pieces = map(re.escape, re.findall(r"\w+|\S", name))
    return r"\s*".join(pieces) + r"(?![\w.:\[(])"


@dataclass(frozen=True, eq=False)
class _Reading:
    """Walks a statement's syntax tree. A form is a factor for each parameter, then a constant."""

    estimates: Estimates
    statement: str

    def probability(self, node: ast.expr) -> float:
        if isinstance(node, ast.Compare) and len(node.ops) == 1:
            exact = self._from_marginal(*self._inequalities(node)[0])
            if exact is not None:
                return exact
        holds = self._holds(node)
        return float(np.clip(self._cubature[1] @ holds, 0, 1))

    def refuse(self, why: str) -> NoReturn:
        raise InputError(f"The statement {self.statement!r} {why}. {_HINT}") from None

    def _from_marginal(self, form: Array, strict: bool) -> float | None:
        """Coefficients of one predictor combine into a quantity whose distribution is known."""
        groups = {self.estimates.groups[at] for at in np.flatnonzero(form[:-1])}
        group = groups.pop()
        if groups or group.kind not in ("coefficient", "dispersion"):
            return None
        # P(x >= 0) is P(-x <= 0); the two differ from P(x > 0) where a prior has a spike.
        form = form if strict else -form
        own = form[:-1][[each is group for each in self.estimates.groups]]
        combination = Dense(group.matrix.pullback(own)[:, None])
        marginal = self.estimates.fit.posterior.marginals(combination, group.place)
        below = float(marginal.cdf(-form[-1:])[0])
        return 1 - below if strict else below

    def _holds(self, node: ast.expr) -> Array:
        match node:
            case ast.BoolOp(op=op, values=parts):
                join = np.all if isinstance(op, ast.And) else np.any
                return join([self._holds(part) for part in parts], axis=0)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return ~self._holds(operand)
            case ast.Compare():
                return np.all([self._above(*each) for each in self._inequalities(node)], axis=0)
        self.refuse("needs an inequality")

    def _above(self, form: Array, strict: bool) -> Array:
        used = np.flatnonzero(form[:-1])
        value = self._cubature[0][:, used] @ form[used] + form[-1]
        return value > 0 if strict else value >= 0

    def _inequalities(self, node: ast.Compare) -> list[tuple[Array, bool]]:
        """Each form that must be above zero, and whether strictly."""
        sides = pairwise(self._form(side) for side in [node.left, *node.comparators])
        found = []
        for op, (left, right) in zip(node.ops, sides, strict=True):
            if not isinstance(op, ast.Gt | ast.GtE | ast.Lt | ast.LtE):
                self.refuse("tests for equality, but needs a direction or a range")
            form = left - right if isinstance(op, ast.Gt | ast.GtE) else right - left
            if not form[:-1].any():
                self.refuse("has an inequality that depends on no parameter")
            found.append((form, isinstance(op, ast.Gt | ast.Lt)))
        return found

    def _form(self, node: ast.expr) -> Array:
        form = np.zeros(len(self.estimates.names) + 1)
        match node:
            case ast.Constant(value=int() | float() as value) if value < 1e150:
                form[-1] = value
                return form
            case ast.Name(id=placeholder):
                form[int(placeholder[1:])] = 1
                return form
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                return self._form(operand) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(left=first, op=op, right=second):
                left, right = self._form(first), self._form(second)
                if isinstance(op, ast.Add | ast.Sub):
                    return left + right if isinstance(op, ast.Add) else left - right
                if isinstance(op, ast.Mult) and not left[:-1].any():
                    return left[-1] * right
                if not right[:-1].any() and (isinstance(op, ast.Mult) or right[-1] != 0):
                    return left * right[-1] if isinstance(op, ast.Mult) else left / right[-1]
        self.refuse("is not linear in the parameters; for other functions, use sample()")

    @cached_property
    def _cubature(self) -> tuple[Array, Array]:
        count = 2**14 if len(self.estimates.names) < 500 else 2**12
        points, weights = self.estimates.fit.posterior.points(count)
        return self.estimates.at(points), weights
