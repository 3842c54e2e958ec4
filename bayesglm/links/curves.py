"""Curves: a function of the predictor, followed by its first and second derivatives.

A curve is an iterator, so that a derivative costs nothing until it is read.
"""

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from bayesglm.arrays import Array

Curve: TypeAlias = Iterator[Any]

# Overflow and values outside a domain are answers here (inf and NaN), not accidents.
quiet = np.errstate(all="ignore")


def logarithm(curve: Curve) -> Curve:
    """The curve of log f, from that of f."""
    yield np.log(value := next(curve))
    yield (slope := next(curve) / value)
    yield next(curve) / value - slope * slope


def mirror(curve: Curve) -> Curve:
    """The curve of f(-eta), from that of f taken at -eta."""
    yield next(curve)
    yield -next(curve)
    yield next(curve)


def log_one_minus_exp(x: Array) -> Array:
    """log(1 - exp(x)), accurate for every negative x."""
    return np.where(x > -math.log(2), np.log(-np.expm1(x)), np.log1p(-np.exp(x)))
