"""Learn a formula's transforms from a sample, then put in the means and knots of all the rows."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.parts import Numbers
from bayesglm.data.design.rows import add_up
from bayesglm.data.formula.complete import CompleteRows
from bayesglm.data.formula.expression import Expression, Memory
from bayesglm.data.formula.functions import Coded
from bayesglm.data.formula.splines import BSpline, NaturalSpline
from bayesglm.data.formula.transforms import Polynomial, Standardize, Transform
from bayesglm.data.formula.variables import Labels, Variable, as_numbers, read_variable
from bayesglm.data.partitioned.ranks import quantiles

# Each applies a function to every partition: to its complete rows, or to a transform's input.
OverRows = Callable[[Callable[[CompleteRows], Any]], Iterable[Any]]
OverInput = Callable[[Callable[[Array], Any]], Iterable[Any]]


def learn_transforms(
    expression: Expression, sample: CompleteRows, over: OverRows
) -> tuple[Transform, ...]:
    """The state of an expression's transforms, in the order that it calls them."""
    memory = _Learner(expression, over)
    expression.evaluate(sample.variables, sample.index, memory)
    return memory.learned


def next_input(
    expression: Expression, learned: tuple[Transform, ...], rows: CompleteRows
) -> Variable | Coded:
    """What the first transform that is not yet learned is given, or else the final value."""
    try:
        return expression.evaluate(rows.variables, rows.index, _Interrupter(learned))
    except _Reached as reached:
        (given,) = reached.args
    if isinstance(given, Numbers | Labels | Coded):
        return given
    if np.ndim(given) == 2:
        return Numbers(np.asarray(given, np.float64).T)
    return read_variable(expression.name, given)


class _Reached(BaseException):
    """Not an Exception, which evaluation would report as a fault in the formula."""


class _Interrupter(Memory):
    def apply(self, learn: Callable[..., Transform], *args: Any, **options: Any) -> Any:
        return super().apply(self._stop, *args, **options)

    @staticmethod
    def _stop(*args: Any, **options: Any) -> Transform:
        raise _Reached(args[0] if args else next(iter(options.values())))


class _Learner(Memory):
    def __init__(self, expression: Expression, over: OverRows) -> None:
        super().__init__()
        self._expression, self._over = expression, over

    def apply(self, learn: Callable[..., Transform], *args: Any, **options: Any) -> Any:
        return super().apply(partial(self._learn, learn), *args, **options)

    def _learn(self, learn: Callable[..., Transform], /, *args: Any, **options: Any) -> Transform:
        rough = learn(*args, **options)
        if (exact := _EXACT.get(type(rough))) is None:
            return rough
        call = inspect.signature(learn).bind(*args, **options)
        call.apply_defaults()
        read = partial(_numbers, self._expression, self.learned)
        return exact(rough, call.arguments, lambda work: self._over(lambda rows: work(read(rows))))


def _numbers(expression: Expression, learned: tuple[Transform, ...], rows: CompleteRows) -> Array:
    variable: Any = next_input(expression, learned, rows)
    numbers: Any = as_numbers(variable)
    return numbers.floats()


def _standardize(rough: Standardize, call: Mapping[str, Any], over: OverInput) -> Standardize:
    origin = np.asarray(call["x"], np.float64).mean(axis=0)

    def sums(x: Array) -> tuple[Any, ...]:
        return x.shape[-1], (x.T - origin).sum(axis=0), ((x.T - origin) ** 2).sum(axis=0)

    count, total, squares = add_up(over(sums))
    mean = (origin + total / count).tolist() if call.get("center", True) else 0.0
    if not (call.get("rescale") and call.get("scale")):
        return Standardize(mean, 1.0)
    return Standardize(
        mean, np.sqrt((squares - total**2 / count) / (count - call["ddof"])).tolist()
    )


def _polynomial(rough: Polynomial, _: Mapping[str, Any], over: OverInput) -> Polynomial:
    """The recurrence, from the products of the sample's polynomials over all the rows."""
    if not rough.norms:
        return rough

    def sums(x: Array) -> tuple[Any, ...]:
        basis = np.c_[np.full(x.size, 1 / rough.norms[0]), rough.apply(x.ravel())].T
        return x.size, basis @ basis.T, (basis * (x.ravel() - rough.origin)) @ basis.T

    count, gram, times_x = add_up(over(sums))
    orthonormal = np.linalg.inv(np.linalg.cholesky(gram))
    recurrence = orthonormal @ times_x @ orthonormal.T
    shift, centers = recurrence[0, 0], np.diag(recurrence)[:-1]
    norms = count**0.5, *np.diag(recurrence, 1).tolist()
    return Polynomial(rough.degree, tuple((centers - shift).tolist()), norms, rough.origin + shift)


def _spline(rough: BSpline | NaturalSpline, call: Mapping[str, Any], over: OverInput) -> Transform:
    knots = rough.knots
    if call["knots"] is not None or not knots.inner:
        return rough

    def inside(work: Callable[[Array, None], Any]) -> Iterable[Any]:
        return over(lambda x: work(x[(knots.lower <= x) & (x <= knots.upper)], None))

    inner = quantiles(inside, np.linspace(0, 1, len(knots.inner) + 2)[1:-1])
    return replace(rough, knots=replace(knots, inner=tuple(inner.tolist())))


_EXACT: dict[type, Callable[..., Transform]] = {
    Standardize: _standardize,
    Polynomial: _polynomial,
    BSpline: _spline,
    NaturalSpline: _spline,
}
