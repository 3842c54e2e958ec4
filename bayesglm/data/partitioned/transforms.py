"""Learn a formula's transforms from a sample, then put in the means and knots of all the rows."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.parts import Numbers
from bayesglm.data.design.rows import add_up
from bayesglm.data.formula import vectors
from bayesglm.data.formula.complete import CompleteRows
from bayesglm.data.formula.expression import Expression, Memory
from bayesglm.data.formula.functions import Coded
from bayesglm.data.formula.splines import BSpline, NaturalSpline
from bayesglm.data.formula.transforms import (
    Moments,
    Polynomial,
    Standardize,
    Transform,
    as_counts,
    repeats,
)
from bayesglm.data.formula.variables import Labels, Variable, as_numbers, read_variable
from bayesglm.data.partitioned.ranks import quantiles

# Each applies a function to every partition: to its complete rows, or to a transform's input and
# its frequency weights.
OverRows = Callable[[Callable[[CompleteRows], Any]], Iterable[Any]]
OverInput = Callable[[Callable[[Array, Array | None], Any]], Iterable[Any]]


def learn_transforms(
    expression: Expression, sample: CompleteRows, over: OverRows, frequency: str | None
) -> tuple[Transform, ...]:
    """The state of an expression's transforms, in the order that it calls them."""
    memory = _Learner(expression, sample, over, frequency)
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
    def _stop(_: Array | None, /, *args: Any, **options: Any) -> Transform:
        raise _Reached(args[0] if args else next(iter(options.values())))


class _Learner(Memory):
    def __init__(
        self, expression: Expression, sample: CompleteRows, over: OverRows, frequency: str | None
    ) -> None:
        super().__init__((), vectors.counts(sample, frequency))
        self._expression, self._over, self._frequency = expression, over, frequency

    def apply(self, learn: Callable[..., Transform], *args: Any, **options: Any) -> Any:
        return super().apply(partial(self._learn, learn), *args, **options)

    def _learn(self, learn: Callable[..., Transform], /, *args: Any, **options: Any) -> Transform:
        rough = learn(*args, **options)
        if not isinstance(rough, Standardize | Polynomial | BSpline | NaturalSpline):
            return rough
        call = inspect.signature(learn).bind(*args, **options)
        if isinstance(rough, Standardize):
            call.arguments["x"] = _moments(call.arguments["x"], self._over_input)
            return learn(*call.args, **call.kwargs)
        if isinstance(rough, Polynomial):
            return _polynomial(rough, self._over_input)
        return (
            rough if call.arguments.get("knots") is not None else _spline(rough, self._over_input)
        )

    def _over_input(self, work: Callable[[Array, Array | None], Any]) -> Iterable[Any]:
        read = partial(_numbers, self._expression, self.learned)
        if (name := self._frequency) is None:
            return self._over(lambda rows: work(read(rows), None))
        average = self._average_weight

        def weighted(rows: CompleteRows) -> Any:
            return work(read(rows), as_counts(vectors.floats(name, rows.variables[name]), average))

        return self._over(weighted)

    @cached_property
    def _average_weight(self) -> float:
        name = self._frequency

        def sums(rows: CompleteRows) -> tuple[float, int]:
            return vectors.floats(name, rows.variables[name]).sum(), len(rows.index)

        total, count = add_up(self._over(sums))
        return total / count


def _numbers(expression: Expression, learned: tuple[Transform, ...], rows: CompleteRows) -> Array:
    variable: Any = next_input(expression, learned, rows)
    numbers: Any = as_numbers(variable)
    return numbers.floats()


def _moments(sample: Any, over: OverInput) -> Moments:
    origin = Moments.of(sample, None).mean

    def sums(x: Array, weights: Array | None) -> tuple[Any, ...]:
        counts = repeats(weights, x.shape[-1])
        return counts.sum(), counts @ (x.T - origin), counts @ (x.T - origin) ** 2

    count, total, squares = add_up(over(sums))
    return Moments(count, origin + total / count, squares - total**2 / count)


def _polynomial(rough: Polynomial, over: OverInput) -> Polynomial:
    """The recurrence, from the products of the sample's polynomials over all the rows."""
    if not rough.norms:
        return rough

    def sums(x: Array, weights: Array | None) -> tuple[Any, ...]:
        counts = repeats(weights, x.size)
        basis = np.c_[np.full(x.size, 1 / rough.norms[0]), rough.apply(x.ravel())].T
        basis *= np.sqrt(counts)
        return counts.sum(), basis @ basis.T, (basis * (x.ravel() - rough.origin)) @ basis.T

    count, gram, times_x = add_up(over(sums))
    orthonormal = np.linalg.inv(np.linalg.cholesky(gram))
    recurrence = orthonormal @ times_x @ orthonormal.T
    shift, centers = recurrence[0, 0], np.diag(recurrence)[:-1]
    norms = count**0.5, *np.diag(recurrence, 1).tolist()
    return Polynomial(rough.degree, tuple((centers - shift).tolist()), norms, rough.origin + shift)


def _spline(rough: BSpline | NaturalSpline, over: OverInput) -> Transform:
    knots = rough.knots
    if not knots.inner:
        return rough

    def inside(work: Callable[[Array, Array | None], Any]) -> Iterable[Any]:
        def within(x: Array, weights: Array | None) -> Any:
            kept = (knots.lower <= x) & (x <= knots.upper)
            return work(x[kept], None if weights is None else weights[kept.ravel()])

        return over(within)

    inner = quantiles(inside, np.linspace(0, 1, len(knots.inner) + 2)[1:-1])
    return replace(rough, knots=replace(knots, inner=tuple(inner.tolist())))
