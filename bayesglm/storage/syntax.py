"""The Python that a saved formula may hold."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesglm.data.formula.expression import Expression
from bayesglm.data.formula.functions import CONSTANTS, FUNCTIONS, TRANSFORMS
from bayesglm.errors import FormulaError
from bayesglm.phrases import brief

_LONGEST_CODE = 100_000
_NODES = (
    *(ast.Expression, ast.Constant, ast.Name, ast.Attribute, ast.Call, ast.keyword, ast.Starred),
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Subscript, ast.Slice),
    *(ast.List, ast.Tuple, ast.Set, ast.Dict, ast.ListComp, ast.GeneratorExp, ast.comprehension),
    *(ast.Lambda, ast.arguments, ast.arg),
    *(ast.operator, ast.unaryop, ast.boolop, ast.cmpop, ast.expr_context),
)
_NAMES = {"Q", "_stored", "_counted", "_defined", *FUNCTIONS, *CONSTANTS, *TRANSFORMS}
# Allowed on any object, so none may reach a module or a file, or call a method by its name.
_ATTRIBUTES = """
    pi e inf nan newaxis float32 float64 int32 int64
    where select clip round around digitize interp sinc isin isclose nan_to_num searchsorted
    array asarray arange linspace column_stack stack hstack vstack c_ r_ ones_like zeros_like dot
    mean median std var min max sum prod cumsum diff quantile percentile rank shift any all
    cut qcut Categorical Series Timestamp Timedelta to_datetime to_timedelta to_numeric
    abs astype between map replace mask eq ne lt le gt ge pow values to_numpy T cat codes
    str lower upper title strip lstrip rstrip len slice split get contains startswith endswith
    dt year quarter month day hour minute second date weekday dayofweek day_of_week dayofyear
    day_of_year days seconds total_seconds day_name month_name isocalendar week normalize
    Treatment Sum Poly Helmert Diff ContrastMatrix
"""
UFUNCS = {name: each for name, each in vars(np).items() if isinstance(each, np.ufunc)}
ATTRIBUTES = {*_ATTRIBUTES.split(), *UFUNCS}


def check_code(expression: Expression, own: Mapping[str, Any]) -> None:
    """Refuse code outside the lists. Only the user's `own` objects may have other attributes."""
    trusted = {name for name, each in expression.captured.items() if own.get(name, own) is each}
    code = expression.code
    if not isinstance(code, str) or len(code) > _LONGEST_CODE:
        raise _refusal(expression, f"more than {_LONGEST_CODE:,} characters")
    nodes = list(ast.walk(ast.parse(code, mode="eval")))
    bound = {node.arg for node in nodes if isinstance(node, ast.arg)}
    bound |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    # Elsewhere in the code, such a name would be the built-in or lose its claim to trust.
    for name in bound:
        if hasattr(builtins, name) or name in trusted or name.startswith("__"):
            raise _refusal(expression, f"a variable called {name}")
    known = _NAMES | bound | {name for name in expression.captured if not name.startswith("__")}
    for node in nodes:
        stores = isinstance(getattr(node, "ctx", None), ast.Store)
        if not isinstance(node, _NODES) or (stores and not isinstance(node, ast.Name | ast.Tuple)):
            raise _refusal(expression, f"the syntax {type(node).__name__}")
        if isinstance(node, ast.Name) and node.id not in known:
            raise _refusal(expression, f"the name {node.id}")
        if isinstance(node, ast.Attribute) and node.attr not in ATTRIBUTES:
            owner = getattr(node.value, "id", None)
            if owner not in trusted or node.attr.startswith("_"):
                raise _refusal(expression, f".{node.attr}")


def _refusal(expression: Expression, what: str) -> FormulaError:
    return FormulaError(
        f"The term {brief(str(expression.name))!r} uses {what}, which a saved file may not hold. "
        "Compute it as a column, or in a function of your own that load() gets through functions=."
    )
