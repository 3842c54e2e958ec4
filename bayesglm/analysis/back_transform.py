"""From a transformed response, such as `log(y)`, back to the column itself."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from bayesglm.arrays import Array
from bayesglm.data.formula.expression import evaluate_constant
from bayesglm.errors import UndefinedError
from bayesglm.families import Gaussian
from bayesglm.fitting.spec import ModelSpec
from bayesglm.linalg.quadrature import normal_rule

Step = Callable[[Array], Array]


def _power(exponent: float, x: Array) -> Array:
    """A root cannot be negative, so the little of a Normal curve that lies there counts as 0."""
    return np.maximum(x, 0) ** exponent


def _cube(x: Array) -> Array:
    return x * x * x


def _sine(x: Array) -> Array:
    return np.sin(np.clip(x, -np.pi / 2, np.pi / 2))


# The steps that undo each function.
_INVERSES: dict[str, tuple[Step, ...]] = {
    "I": (),
    "_counted": (),
    "_defined": (),
    "log": (np.exp,),
    "log1p": (np.exp, partial(np.add, -1.0)),
    "log2": (partial(np.multiply, np.log(2)), np.exp),
    "log10": (partial(np.multiply, np.log(10)), np.exp),
    "sqrt": (partial(_power, 2.0),),
    "cbrt": (_cube,),
    "logit": (special.expit,),
    "arcsinh": (np.sinh,),
    "asinh": (np.sinh,),
    "arcsin": (_sine,),
}
_FORWARD: dict[Step, Step] = {
    np.exp: np.log,
    special.expit: special.logit,
    np.sinh: np.arcsinh,
    _cube: np.cbrt,
    _sine: np.arcsin,
}
_LINEAR = np.add, np.multiply
_NODES = 24


@dataclass(frozen=True, eq=False)
class BackTransform:
    """The monotone `steps` that lead from the response to the column `name`."""

    name: str
    steps: tuple[Step, ...]

    @classmethod
    def of(cls, model: ModelSpec) -> BackTransform | None:
        """The inverse of the formula's left side; None if that is a column as it stands."""
        response: Any = getattr(model.reader, "response", ()) if model.reader.formula else ()
        if all(factor.expression.is_column for factor in response):
            return None
        expression = response[0].expression
        steps = _undo(ast.parse(expression.code, mode="eval").body, expression.captured)
        if len(response) > 1 or steps is None:
            raise UndefinedError(
                f"back_transform=True cannot undo {model.response.name!r}. It takes logarithms, "
                "positive powers, logit, arcsin and arcsinh of one column, shifted or scaled by "
                "numbers. Transform the draws of simulate() yourself."
            )
        if not isinstance(model.family, Gaussian):
            raise UndefinedError(
                f"back_transform=True needs Normal noise: under the {model.family.name} family, "
                f"{expression.columns[0]!r} itself may have no mean. Transform the draws of "
                "simulate() yourself, and take their median."
            )
        return cls(str(expression.columns[0]), steps)

    def __call__(self, values: Array) -> Array:
        """The column's values, from the response's."""
        for step in self.steps:
            values = step(values)
        return values

    def forward(self, values: Array) -> Array:
        """The response's values, from the column's."""
        for step in reversed(self.steps):
            if isinstance(step, partial):
                (number,) = step.args
                values = step.func(-number if step.func is np.add else 1 / number, values)
            else:
                values = _FORWARD[step](values)
        return values

    def mean(self, center: Array, sd: Array) -> Array:
        """The column's mean, where the response is Normal."""
        curved = [step for step in self.steps if getattr(step, "func", None) not in _LINEAR]
        if curved == [np.exp]:
            before = BackTransform(self.name, self.steps[: self.steps.index(np.exp)])
            slope = np.diff(before(np.arange(2.0)))[0]
            return self(center + slope * sd**2 / 2)
        nodes, weights = normal_rule(_NODES)
        return np.asarray(
            sum(w * self(center + z * sd) for z, w in zip(nodes, weights, strict=True))
        )

    def log_slope(self, values: Array) -> Array:
        """The log of the column's rate of change with the response."""
        step = 1e-6 * np.maximum(abs(values), 1e-3)
        return np.log(abs(self(values + step) - self(values - step)) / (2 * step))


def _undo(node: ast.expr, captured: Any) -> tuple[Step, ...] | None:
    """The steps from an expression's value to the one column in it, if there are any."""
    own: tuple[Step, ...] | None = None
    if isinstance(node, ast.Call) and len(node.args) == 1 and not node.keywords:
        name = ast.unparse(node.func).rpartition(".")[2]
        if name in ("Q", "_stored"):
            return ()
        own, node = _INVERSES.get(name), node.args[0]
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        own, node = (partial(np.multiply, -1.0),), node.operand
    elif isinstance(node, ast.BinOp) and _reads(node.left) != _reads(node.right):
        first = _reads(node.left)
        number = evaluate_constant(ast.unparse(node.right if first else node.left), captured)
        if np.ndim(number) == 0:
            own = _undo_arithmetic(node.op, float(number), first)
        node = node.left if first else node.right
    if own is None or (rest := _undo(node, captured)) is None:
        return None
    return own + rest


def _undo_arithmetic(op: ast.operator, number: float, first: bool) -> tuple[Step, ...] | None:
    """`first` says that the column is on the left of the operator."""
    match op:
        case ast.Add():
            return (partial(np.add, -number),)
        case ast.Sub() if first:
            return (partial(np.add, number),)
        case ast.Sub():
            return partial(np.multiply, -1.0), partial(np.add, number)
        case ast.Mult() if number:
            return (partial(np.multiply, 1 / number),)
        case ast.Div() if first:
            return (partial(np.multiply, number),)
        case ast.Pow() if first and number > 0:
            return (partial(_power, 1 / number),)
    return None


def _reads(node: ast.expr) -> bool:
    return any(isinstance(at, ast.Name) and at.id in ("Q", "_stored") for at in ast.walk(node))
