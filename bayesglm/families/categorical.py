"""One of several unordered classes."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.response import RawResponse
from bayesglm.data.design.rows import Observations
from bayesglm.data.formula.variables import is_long
from bayesglm.errors import DataError, DataWarning, InputError, UndefinedError, warn
from bayesglm.families.base import Family
from bayesglm.families.extra import Extra
from bayesglm.families.moments import as_given
from bayesglm.families.response import Response, coded, require
from bayesglm.links import Softmax
from bayesglm.links.curves import quiet
from bayesglm.phrases import listing

MOST_CLASSES = 100


@dataclass(frozen=True)
class Classes(Family):
    """A family whose response is the code of one of its `levels`, each with a probability."""

    support = (0.0, 1.0)
    discrete = True
    written_in = "eta"

    if TYPE_CHECKING:

        @property
        def levels(self) -> tuple[Any, ...]: ...

    def variance(self, eta: list[Array], size: Array | None = None) -> Array:
        mean = self.mean(eta)
        return mean * (1 - mean)

    def sample(self, eta: list[Array], size: Array | None, rng: np.random.Generator) -> Array:
        below = self.mean(eta)[:-1].cumsum(axis=0)
        codes = (rng.random(below.shape[1:]) >= below).sum(axis=0)
        return np.where(np.isnan(below[0]), np.nan, codes)

    @quiet
    def unit_deviance(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        return -2 * self.evaluate(y, eta, size, 0).value

    def read_new(self, raw: RawResponse, var_weights: Array | None, like: Response) -> Response:
        self.check_var_weights(var_weights)
        y = coded(self._one_column(raw), like.levels or ())
        return Response(y, levels=like.levels, name=raw.name)

    def _read_classes(
        self, raw: RawResponse, var_weights: Array | None, levels: tuple[Any, ...], most: int
    ) -> Response:
        if not 2 <= len(levels) <= most:
            raise DataError(
                f"The {self.name} family needs from 2 to {most} classes, but {raw.name!r} has "
                f"{len(levels):,} ({listing(levels)}). Check the column, or merge rare classes."
            )
        if len(set(map(str, levels)) - {""}) < len(levels):
            raise DataError(
                f"Some classes of {raw.name!r} ({listing(levels)}) are blank or print alike. "
                "Rename them."
            )
        return self.read_new(raw, var_weights, Response(np.empty(0), levels=levels))

    def tally(self, observed: Observations) -> Array:
        """The number of rows in each class."""

        def tally(part: Observations) -> Array:
            y, weights = as_given(part)
            return np.bincount(y.astype(np.intp), weights, len(self.levels))

        return np.sum(observed.each_part(tally), axis=0)

    def _one_column(self, raw: RawResponse) -> RawResponse:
        if raw.values.ndim == 2:
            raise DataError(
                f"The response {raw.name!r} has two columns, but the {self.name} family takes one "
                "column of classes. For counts, give each class a row and pass freq_weights=."
            )
        return raw


@dataclass(frozen=True, kw_only=True)
class Categorical(Classes):
    """Softmax regression; the mean is the vector of class probabilities.

    The response is a factor, text, Boolean or whole numbers, with at most 100 classes.

    Parameters
    ----------
    link : {"softmax"}
    symmetric : bool
        Whether every class has its own coefficients. Otherwise the first class is the reference,
        and its coefficients are zero.

    Attributes
    ----------
    levels : tuple
        The classes, which a model takes from its response.
    """

    symmetric: bool = False
    levels: tuple[Any, ...] = dataclasses.field(default=(), repr=False)

    links = ("softmax",)

    def __post_init__(self) -> None:
        if not isinstance(self.link, Softmax):
            raise InputError("The categorical family takes only the 'softmax' link.")
        if not isinstance(self.symmetric, bool | np.bool_):
            raise InputError(f"symmetric must be True or False, not {self.symmetric!r}.")

    def density(self, y: Array, at: list[Array], size: Array | None) -> Iterator[Any]:
        odds = self._all_classes(at, y)
        odds -= odds.max(axis=0)
        own = np.broadcast_to(np.asarray(y).astype(np.intp), odds.shape[1:])
        value = np.take_along_axis(odds, own[None], axis=0)[0]
        total = np.exp(odds, out=odds).sum(axis=0)
        value -= np.log(total)
        yield value
        mu = odds[self._first :]
        mu /= total
        yield [(y == code) - each for code, each in enumerate(mu, self._first)]
        hessian = mu[:, None] * mu
        np.einsum("aa...->a...", hessian)[...] -= mu
        yield list(hessian)

    def mean(self, eta: list[Array]) -> Array:
        return self.link.inverse(self._all_classes(eta))

    def inverse_link(self, eta: Array) -> Array:
        """From classes x rows x draws to as many probabilities; of the rarest, which skew most."""
        chances = self.mean(list(eta))
        rarest = chances.mean(axis=-1, keepdims=True).argsort(axis=0)[: len(eta)]
        return np.take_along_axis(chances, rarest, axis=0)

    def cdf(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        raise UndefinedError("Classes have no order, and so no distribution function.")

    def boundary(self, y: Array, size: Array | None) -> Array:
        return np.zeros(np.shape(y))

    @property
    def ratio_name(self) -> str | None:
        return None if self.symmetric else "odds ratio"

    @cached_property
    def mean_labels(self) -> tuple[str, ...]:
        return tuple(map(str, self.levels[self._first :]))

    @cached_property
    def extras(self) -> tuple[Extra, ...]:
        return ()

    def bound_to(self, response: Response) -> Family:
        return self.replace(levels=response.levels)

    def read(self, raw: RawResponse, var_weights: Array | None) -> Response:
        levels = raw.levels
        if levels is None:
            fix = "For measurements, choose another family."
            whole = self._one_column(raw).values == np.rint(raw.values)
            require(whole, raw, "hold classes: labels or whole numbers", fix)
            levels = tuple(map(int, np.unique(raw.values)))
            if is_long(raw.values):
                warn(
                    f"The classes of {raw.name!r} are too long to be told apart as floats. Write "
                    f"C({raw.name}) to keep every digit.",
                    DataWarning,
                )
        return self._read_classes(raw, var_weights, levels, MOST_CLASSES)

    def anchor(self, observed: Observations) -> tuple[float, float]:
        self._refuse_offset(observed)
        return 0.0, 1.0

    def start(self, observed: Observations) -> list[float]:
        self._refuse_offset(observed)
        eta = self.link(self.tally(observed) + 0.5)
        return (eta if self.symmetric else eta[1:] - eta[0]).tolist()

    @property
    def _first(self) -> int:
        """The first class that has coefficients."""
        return 0 if self.symmetric else 1

    def _all_classes(self, eta: list[Array], like: Array | float = 0.0) -> Array:
        """A fresh stack of every class's predictor, the reference's included."""
        shape = np.broadcast_shapes(np.shape(like), *{np.shape(each) for each in eta})
        stack = np.empty((self._first + len(eta), *shape))
        for code, values in enumerate([0.0] * self._first + list(eta)):
            stack[code] = values
        return stack

    def _refuse_offset(self, observed: Observations) -> None:
        if observed.offset is not None:
            raise InputError(
                "The categorical family takes no offset or exposure: one that all classes share "
                "cancels. Leave it out, or make it a term of the formula."
            )
