"""Array types shared by every layer."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Selection: TypeAlias = slice | NDArray[Any]


class Jet(NamedTuple):
    """A function of K predictors with its derivatives, element by element.

    Attributes
    ----------
    value : ndarray
        The function, with the broadcast shape of the predictors.
    gradient : sequence of ndarray
        K first derivatives; empty unless they were asked for.
    hessian : sequence of sequence of ndarray
        K x K second derivatives, both triangles; empty unless they were asked for.
        Derivatives need only broadcast against `value`.
    """

    value: Array
    gradient: Sequence[Array] = ()
    hessian: Sequence[Sequence[Array]] = ()
