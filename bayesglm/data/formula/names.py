"""Decide what each name in a factor stands for, and write the code that says so."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from bayesglm.data.formula.curves import BASES
from bayesglm.data.formula.expression import Expression, bare_column, evaluate_constant
from bayesglm.data.formula.functions import (
    CONSTANTS,
    CONTRASTS,
    FUNCTIONS,
    ROW_WISE,
    TRANSFORMS,
)
from bayesglm.data.formula.limits import MAX_OPERATORS
from bayesglm.data.formula.messages import nearest, no_column
from bayesglm.data.formula.r_syntax import instead_of, operator_advice
from bayesglm.data.formula.scope import Scope, capture, has_a_value_per_row, is_capturable
from bayesglm.data.formula.tokens import Token, spelling
from bayesglm.errors import FormulaError
from bayesglm.phrases import brief, listing

_RESERVED = {"C", "I", "offset", "cbind"}
# A star import from these brings in namesakes, such as numpy.poly, that the user did not mean.
_OVERRULED = {"patsy", "numpy", "math"}
_ON_MISSING = {"fillna", "isna", "isnull", "notna", "notnull", "isnan", "nan_to_num"}
_ROW_WISE_NUMPY = {"where", "clip", "round"}
# Given Booleans, NumPy would compute these in half precision.
_REAL_VALUED = {"exp", "expm1", "log", "log1p", "log2", "log10", "sqrt", "sin", "cos", "tan"}
_NOT_OPERATIONS = set("()[]{},=:")
# Only as the value of a named argument, where they cannot be a misspelt column.
_R_CONSTANTS = {"T": True, "F": False, "NULL": None}
_SUMMARIES = {"mean", "median", "sd", "min", "max", "sum", "range"}


def resolve(tokens: Sequence[Token], scope: Scope) -> Expression:
    """The expression that a factor's tokens spell."""
    name = spelling(tokens)
    if len(tokens) == 1 and tokens[0].kind == "name":
        if name not in scope.columns:
            raise _unknown(name, scope)
        return bare_column("Q('Intercept')" if name == "Intercept" else name, name)
    resolver = _Resolver(name, scope)
    tree = resolver.visit(_syntax_tree(name, tokens))
    columns = tuple(resolver.columns)
    if not columns and resolver.constants:
        raise _unknown(resolver.constants[0], scope)
    if not columns:
        raise FormulaError(f"The term {brief(name)!r} uses no column of the data.")
    if _is_call(tree, "Q"):
        return bare_column(name, columns[0])
    if resolver.offsets > _is_call(tree, "offset"):
        raise FormulaError(f"offset() must be a term of its own, not part of {brief(name)!r}.")
    return Expression(ast.unparse(tree), name, columns, resolver.captured, resolver.row_wise)


def constant(tokens: Sequence[Token], scope: Scope) -> tuple[Any, dict[str, Any]]:
    """The value of an option, and what it takes from the caller's scope."""
    name = spelling(tokens)
    columns = {key: count for key, count in scope.columns.items() if key not in scope.outside}
    resolver = _Resolver(name, Scope(columns, scope.n_rows, scope.outside))
    code = ast.unparse(resolver.visit_option(_syntax_tree(name, tokens), True))
    if resolver.columns:
        raise FormulaError(f"The option {brief(name)!r} must be a constant, not a column.")
    try:
        return evaluate_constant(code, resolver.captured), resolver.captured
    except Exception as error:
        raise FormulaError(f"{brief(name)!r} cannot be computed: {error}") from error


def _syntax_tree(name: str, tokens: Sequence[Token]) -> ast.expr:
    operations = sum(kind == "operator" and text not in _NOT_OPERATIONS for kind, text in tokens)
    if operations > MAX_OPERATORS:
        raise FormulaError(
            f"The term {brief(name)!r} passes the limit of {MAX_OPERATORS} operators. Compute it "
            "as a column of the data."
        )
    # Swapping the token, not the tree's node, gives ^ the precedence of a power.
    code = " ".join("**" if text == "^" else text for _, text in tokens)
    try:
        return ast.parse(code, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        advice = operator_advice(code) or (
            "Join terms with +, and put a column's name in backticks if it has spaces or symbols."
        )
        raise FormulaError(
            f"The term {brief(name)!r} is not a valid expression. {advice}"
        ) from None


class _Resolver(ast.NodeTransformer):
    """Turns each column into `Q('name')`, and notes everything else that the code needs."""

    def __init__(self, term: str, scope: Scope) -> None:
        self.columns: dict[Hashable, None] = {}
        self.captured: dict[str, Any] = {}
        self.constants: list[str] = []
        self.row_wise = True
        self.offsets = 0
        self._term = brief(term)
        self._scope = scope
        self._bound: list[str] = []
        self._in_option = False

    def visit_Name(self, node: ast.Name) -> ast.expr:
        name, outside = node.id, self._scope.outside
        if name in self._bound:
            return node
        if name in self._scope.columns and not (self._in_option and name in CONTRASTS):
            return self._column(name)
        if name in outside and name != "np":
            value = outside[name]
            is_data = not self._in_option and has_a_value_per_row(value, self._scope.n_rows)
            if is_data or not is_capturable(value):
                raise _unknown(name, self._scope)
            self.captured[name] = capture(value)
            self.row_wise &= np.isscalar(value) or self._in_option
        elif name not in CONSTANTS and not (self._in_option and name in FUNCTIONS):
            raise _unknown(name, self._scope)
        if not isinstance(outside.get(name, CONSTANTS.get(name)), ModuleType):
            self.constants.append(name)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        owner = node.value.id if isinstance(node.value, ast.Name) else ""
        if owner == "np" and hasattr(np, node.attr):
            found = getattr(np, node.attr)
            plain = isinstance(found, np.ufunc | float) or node.attr in _ROW_WISE_NUMPY
            self.row_wise &= plain
            return node
        self.row_wise = False
        module = self._scope.outside.get(owner, CONSTANTS.get(owner))
        if isinstance(module, ModuleType) and hasattr(module, node.attr):
            self.captured[owner] = capture(module)
            return node
        known = self._scope.columns, self._scope.outside, CONSTANTS, self._bound
        if owner and not any(owner in names for names in known):
            dotted = f"{owner}.{node.attr}"
            if advice := instead_of(dotted):
                raise FormulaError(
                    f"{self._term!r} uses R's {dotted}, which is not defined.{advice}"
                )
            like_a_column = any("." in str(name) for name in nearest(dotted, self._scope.columns))
            raise _unknown(dotted if like_a_column else owner, self._scope)
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if _is_call(node, "Q"):
            return self._quoted(node)
        if isinstance(node.func, ast.Name):
            self._function(node.func.id)
            if node.func.id not in (*self.captured, *self._bound):
                self._read_as_r(node, node.func)
        else:
            node.func = self.visit(node.func)
        method = node.func.attr if isinstance(node.func, ast.Attribute) else ""
        codes = any(_is_call(node, name) and name not in self.captured for name in ("C", "factor"))
        node.args = [
            self.visit_option(argument, method in ("isin", "map") or (codes and at > 0))
            for at, argument in enumerate(node.args)
        ]
        for option in node.keywords:
            plain = option.arg in ("levels", "knots", "contrast", "bins", "labels", "categories")
            option.value = self.visit_option(option.value, plain)
        subjects = [getattr(node.func, "value", node), *node.args[:1]]
        if method in _ON_MISSING and any(_is_call(subject, "Q") for subject in subjects):
            raise FormulaError(
                f"{self._term!r} would never see a missing value, because incomplete rows are left "
                "out first. Compute it as a column of the data."
            )
        if (method or getattr(node.func, "id", "")) in _REAL_VALUED:
            node.args = [_counted(argument) for argument in node.args]
        if codes and node.args and _is_call(node.args[0], "Q"):
            node.args[0] = _call("_stored", *node.args[0].args)  # type: ignore[attr-defined]
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        self.row_wise &= not isinstance(node.op, ast.MatMult)
        node.left, node.right = _as_vector(node.left), _as_vector(node.right)
        if isinstance(node.op, ast.Add | ast.Sub):
            node.left, node.right = _counted(node.left), _counted(node.right)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.USub):
            node.operand = _counted(_as_vector(node.operand))
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        for side in node.left, *node.comparators:
            if isinstance(side, ast.BinOp) and isinstance(side.op, ast.BitAnd | ast.BitOr):
                raise FormulaError(
                    f"In {self._term!r}, & and | bind more tightly than a comparison. Put each "
                    "comparison in brackets, as in I((x > 0) & (z > 0))."
                )
        self.generic_visit(node)
        node.left, *node.comparators = map(_defined, [node.left, *node.comparators])
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.row_wise = False
        return self.generic_visit(node)

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:
        outer = self._bound
        node.args = self.visit(node.args)
        self._bound = outer + [arg.arg for arg in ast.walk(node.args) if isinstance(arg, ast.arg)]
        node.body = self.visit(node.body)
        self._bound = outer
        return node

    def visit_ListComp(self, node: Any) -> ast.expr:
        self.row_wise, outer = False, self._bound
        for loop in node.generators:
            loop.iter = self.visit(loop.iter)
            names = [name.id for name in ast.walk(loop.target) if isinstance(name, ast.Name)]
            self._bound = self._bound + names
            loop.ifs = [self.visit(test) for test in loop.ifs]
        node.elt = self.visit(node.elt)
        self._bound = outer
        return node

    visit_GeneratorExp = visit_ListComp

    def visit_option(self, node: ast.expr, is_option: bool) -> ast.expr:
        outer, self._in_option = self._in_option, self._in_option or is_option
        visited = self.visit(node)
        self._in_option = outer
        return visited

    def _function(self, name: str) -> None:
        own = self._scope.outside.get(name)
        library = (getattr(own, "__module__", None) or type(own).__module__).partition(".")[0]
        built_in = name in FUNCTIONS or name in TRANSFORMS
        if callable(own) and not (built_in and (name in _RESERVED or library in _OVERRULED)):
            self.captured[name] = own
            self.row_wise = False
        elif built_in:
            self.row_wise &= name in ROW_WISE
            self.offsets += name == "offset"
        elif name in BASES:
            raise FormulaError(f"{name}() must be a term of its own, not part of {self._term!r}.")
        elif name not in self._bound:
            close = nearest(name, [each for each in (*FUNCTIONS, *TRANSFORMS) if each[0] != "_"])
            hint = instead_of(name) or (
                f" The nearest names are {listing(close)}." if close else ""
            )
            raise FormulaError(f"{self._term!r} calls {name}(), which is not defined.{hint}")

    def _read_as_r(self, node: ast.Call, function: ast.Name) -> None:
        """Give the arguments of a built-in function R's meaning, or refuse them."""
        name, known = function.id, (self._scope.columns, self._scope.outside)
        for option in node.keywords:
            if advice := instead_of(f"{name}({option.arg})"):
                raise FormulaError(
                    f"In {self._term!r}, {name}() does not have that argument of R's.{advice}"
                )
            word = getattr(option.value, "id", "")
            if word in _R_CONSTANTS and not any(word in names for names in known):
                option.value = ast.Constant(_R_CONSTANTS[word])
        if name in _SUMMARIES:  # no value is missing by now
            node.keywords = [option for option in node.keywords if option.arg != "na_rm"]
        # NumPy would take a second argument as the place for the result.
        is_unary = isinstance(FUNCTIONS.get(name), np.ufunc) and FUNCTIONS[name].nin == 1
        if is_unary and len(node.args) > 1:
            raise FormulaError(f"In {self._term!r}, {name}() takes one argument.")
        contrast = getattr(node.args[1], "id", "") if name == "C" and len(node.args) > 1 else ""
        own = any(contrast in names for names in known)
        if not own and (advice := instead_of(f"contr.{contrast}")):
            raise FormulaError(f"{self._term!r} names a contrast as R does.{advice}")
        if f"_{name}" in FUNCTIONS:
            function.id = f"_{name}"

    def _quoted(self, node: ast.Call) -> ast.expr:
        given: Any = node.args[0] if len(node.args) == 1 and not node.keywords else None
        if isinstance(given, ast.Constant):
            return self._column(given.value)
        if isinstance(given, ast.Name) and isinstance(self._scope.outside.get(given.id), str):
            return self._column(self._scope.outside[given.id])
        raise FormulaError(f"In {self._term!r}, Q() takes a column's name in quotes: Q('a b').")

    def _column(self, name: Any) -> ast.expr:
        if name not in self._scope.columns:
            raise FormulaError(no_column(name, self._scope.columns))
        self.columns[name] = None
        return _call("Q", ast.Constant(name))


def _unknown(name: str, scope: Scope) -> FormulaError:
    message = no_column(name, scope.columns)
    if name in scope.outside:
        message += f" A formula does not read rows from the variable {name!r}: add it to the data."
    return FormulaError(message)


def _is_call(node: ast.AST, function: str) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", None) == function


def _call(function: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(function, ast.Load()), list(arguments), [])


def _as_vector(node: ast.expr) -> ast.expr:
    """Python would repeat or join lists; arithmetic on c() is element by element."""
    return _call("_vector", node) if _is_call(node, "_c") else node


def _counted(node: ast.expr) -> ast.expr:
    """NumPy adds Booleans as a logical or; here they count as 0 and 1."""
    is_sum = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub)
    return node if is_sum or isinstance(node, ast.Constant) else _call("_counted", node)


def _defined(node: ast.expr) -> ast.expr:
    """A comparison would turn a computed NaN into False."""
    computed = isinstance(node, ast.BinOp | ast.Call) and not _is_call(node, "Q")
    return _call("_defined", node) if computed else node
