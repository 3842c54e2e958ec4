"""Split a formula into tokens, reading R's ways of naming a column."""

import keyword
import re
import tokenize
import unicodedata
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from patsy.tokens import pretty_untokenize

from bayesglm.data.formula.limits import MAX_CHARACTERS, MAX_NESTING
from bayesglm.data.formula.r_syntax import operator_advice
from bayesglm.errors import DataWarning, FormulaError, warn
from bayesglm.phrases import brief

_LETTER = r"[\w\u0300-\u036f\u0900-\u0dff\u0e31-\u0e4e]"  # with combining marks
_TOKEN = re.compile(
    rf"""\s*(?:
      (?P<string>[rRbBuU]?(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'))
    | (?P<quoted>`[^`]+`)
    | (?P<number>(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
    | (?P<name>{_LETTER}+(?:\.{_LETTER}+){{0,20}})
    | (?P<operator>\*\*|//|[<>=!]=|\|\||[-+*/:^~|&%@<>=,.()\[\]{{}}])
    | (?P<other>\S)
    )""",
    re.VERBOSE,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_R_SPELLINGS = {
    "as.factor": "factor",
    "Boundary.knots": "boundary_knots",
    "na.rm": "na_rm",
    "how.many": "how_many",
}
_PYTHON_TYPES = {"name": tokenize.NAME, "number": tokenize.NUMBER, "string": tokenize.STRING}


class Token(NamedTuple):
    """A piece of a formula; `kind` is "name", "number", "string" or "operator"."""

    kind: str
    text: str


def split(formula: str, columns: Container[Hashable]) -> list[Token]:
    """The tokens of a formula. A column's name that Python cannot spell becomes `Q('name')`."""
    if len(formula) > MAX_CHARACTERS:
        raise FormulaError(
            f"The formula has {len(formula):,} characters; the limit is {MAX_CHARACTERS:,}. "
            "Write 'y ~ .' to use every column."
        )
    tokens: list[Token] = []
    for match in _TOKEN.finditer(formula.strip()):
        kind = str(match.lastgroup)
        text = match[kind]
        if kind == "other":
            cause = "a quote that is never closed" if text in "'\"`" else "not formula syntax"
            cure = "Put a column's name in backticks if it has such characters."
            raise FormulaError(
                f"The formula has {text!r} in {brief(formula.strip()[match.start(kind) :], 30)!r}, "
                f"which is {cause}. {operator_advice(text)} {cure}".replace("  ", " ")
            )
        if kind == "quoted":
            tokens += reference(text[1:-1])
        elif kind == "name":
            tokens += _name(text, columns, bool(tokens) and tokens[-1].text == ".")
        else:
            tokens.append(Token(kind, text))
    _check_brackets(tokens)
    return tokens


def warn_of_split_names(formula: str, columns: Iterable[Hashable]) -> None:
    """Warn where the formula spells a column's name, such as pre-post, but is read as syntax."""

    def pieces(text: str) -> str:
        return "".join(f"\0{match[0].strip()}" for match in _TOKEN.finditer(text)) + "\0"

    written = pieces(formula)
    for name in columns:
        if isinstance(name, str) and not name.isidentifier():
            own = pieces(name)
            if own.count("\0") > 2 and own in written:
                warn(
                    f"The data have a column {name!r}, but in the formula that text is read as "
                    f"an expression. To use the column, write `{name}` in backticks.",
                    DataWarning,
                )


def reference(column: Hashable) -> list[Token]:
    """The tokens that name a column."""
    if isinstance(column, str) and _is_python_name(column):
        return [Token("name", column)]
    inside = Token("string", repr(column))
    return [Token("name", "Q"), Token("operator", "("), inside, Token("operator", ")")]


def spelling(tokens: Sequence[Token]) -> str:
    """The tokens as text, spaced as patsy spaces the names of its columns."""
    if len(tokens) == 1:
        return tokens[0].text
    return pretty_untokenize((_PYTHON_TYPES.get(kind, tokenize.OP), text) for kind, text in tokens)


def depths(tokens: Sequence[Token], start: int = 0) -> Iterator[tuple[int, int]]:
    """Each position from `start` on, with the number of brackets open before it."""
    depth = 0
    for at in range(start, len(tokens)):
        yield at, depth
        depth += (tokens[at].text in _CLOSERS) - (tokens[at].text in _CLOSERS.values())


def _name(text: str, columns: Container[Hashable], is_attribute: bool) -> list[Token]:
    if text in columns and not is_attribute:
        return reference(text)
    if text in _R_SPELLINGS:
        return [Token("name", _R_SPELLINGS[text])]
    owner, dot, attribute = text.rpartition(".")
    if not dot:
        return [Token("name", text)]
    return [*_name(owner, columns, is_attribute), Token("operator", "."), Token("name", attribute)]


def _is_python_name(text: str) -> bool:
    # Python rewrites some letters in a name, such as the micro sign.
    stable = unicodedata.is_normalized("NFKC", text)
    return stable and text.isidentifier() and not keyword.iskeyword(text)


def _check_brackets(tokens: list[Token]) -> None:
    expected: list[str] = []
    for _, text in tokens:
        if text in _CLOSERS:
            expected.append(_CLOSERS[text])
        elif text in _CLOSERS.values() and (not expected or expected.pop() != text):
            raise FormulaError(f"The formula has a {text!r} that closes no bracket.")
        if len(expected) > MAX_NESTING:
            raise FormulaError(f"The formula nests brackets past the limit of {MAX_NESTING}.")
    if expected:
        raise FormulaError(f"The formula lacks a closing {expected[-1]!r}.")
