"""Arithmetic on log densities and log probabilities that carries their derivatives along."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from bayesglm.arrays import Array, Jet
from bayesglm.links.curves import Curve, log_one_minus_exp

# In a predictor's own units. It leaves errors near 1e-9 in a slope and 1e-6 in a curvature.
_STEP = 1e-4


def combine(operation: Callable[..., Any], *jets: Jet) -> Jet:
    """A linear operation, applied to the values and to each derivative."""
    rows = zip(*(jet.hessian for jet in jets), strict=True)
    return Jet(
        operation(*(jet.value for jet in jets)),
        list(map(operation, *(jet.gradient for jet in jets))),
        [list(map(operation, *row)) for row in rows],
    )


def symmetric(entry: Callable[[int, int], Any], count: int) -> list[list[Array]]:
    """A Hessian, with each pair of entries computed once."""
    lower = [[entry(a, b) for b in range(a + 1)] for a in range(count)]
    return [[lower[max(a, b)][min(a, b)] for b in range(count)] for a in range(count)]


def through(curve: Curve, inner: Jet) -> Jet:
    """A function of `inner`, from that function's curve at `inner.value`."""
    value, slopes = next(curve), inner.gradient
    if not slopes:
        return Jet(value)
    slope = next(curve)
    gradient = [slope * each for each in slopes]
    if not inner.hessian:
        return Jet(value, gradient)
    curvature = next(curve)

    def entry(a: int, b: int) -> Array:
        return curvature * slopes[a] * slopes[b] + slope * inner.hessian[a][b]

    return Jet(value, gradient, symmetric(entry, len(slopes)))


def one_minus(log_p: Array) -> Curve:
    """The curve of log(1 - p) in log p."""
    yield log_one_minus_exp(log_p)
    odds = 1 / np.expm1(-log_p)
    yield -odds
    yield -odds * (1 + odds)


def log_difference(larger: Jet, smaller: Jet) -> Jet:
    """log(p - q), from log p and log q."""
    ratio = combine(np.subtract, smaller, larger)
    return combine(np.add, larger, through(one_minus(ratio.value), ratio))


def by_differences(
    function: Callable[[list[Array]], Array], eta: list[Array], units: Sequence[Any], order: int
) -> Jet:
    """A function's derivatives by central differences; it bends over `units` of each predictor."""
    value, steps = function(eta), [_STEP * unit for unit in units]
    if order == 0:
        return Jet(value)

    def both_ways(*moved: int) -> list[Array]:
        return [
            function([x + sign * steps[at] if at in moved else x for at, x in enumerate(eta)])
            for sign in (1, -1)
        ]

    sides = [both_ways(at) for at in range(len(eta))]
    gradient = [(up - down) / (2 * step) for (up, down), step in zip(sides, steps, strict=True)]
    if order == 1:
        return Jet(value, gradient)
    curvatures = [up + down - 2 * value for up, down in sides]

    def entry(a: int, b: int) -> Array:
        if a == b:
            return curvatures[a] / steps[a] ** 2
        together = sum(both_ways(a, b)) - 2 * value
        return (together - curvatures[a] - curvatures[b]) / (2 * steps[a] * steps[b])

    return Jet(value, gradient, symmetric(entry, len(eta)))


def of_rows(values: Any, rows: Array) -> Any:
    """Some rows of a predictor or size, which may be absent or shared by all rows."""
    return values if np.shape(values)[-1:] in ((), (1,)) else values.take(rows, axis=-1)


def located(curve: Curve, z: Array, rate: Array, power: int) -> Curve:
    """A function of z = (y - location) * rate, as `Family.density` yields one.

    The derivatives are in the location and in t, where the log of the rate is `power` times t.
    """
    yield next(curve)
    slope = next(curve)
    yield [-rate * slope, power * z * slope]
    curvature = next(curve)
    mixed = curvature * z + slope
    yield [[curvature * rate * rate, (cross := -power * rate * mixed)], [cross, mixed * z]]


def chained(terms: Iterator[Any], curve: Curve) -> Iterator[Any]:
    """Turn derivatives in a function of the first predictor into derivatives in the predictor."""
    yield next(terms)
    (first, *others), slope = next(terms), next(curve)
    yield [first * slope, *others]
    (corner, *edge), *rows = next(terms)
    edge = [entry * slope for entry in edge]
    rest: Sequence[Any] = [[entry, *row[1:]] for entry, row in zip(edge, rows, strict=True)]
    yield [[corner * (slope * slope) + first * next(curve), *edge], *rest]


def restricted(jet: Jet, places: list[int]) -> Jet:
    hessian = [[jet.hessian[a][b] for b in places] for a in places] if jet.hessian else ()
    return Jet(jet.value, [jet.gradient[a] for a in places], hessian)
