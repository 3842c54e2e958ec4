"""A quick summary of rows, and the coordinates in which its error is a smooth function."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayesglm.analysis.predictive_model import MOST_COLUMNS, PredictiveModel
from bayesglm.analysis.skews import Skews
from bayesglm.arrays import Array
from bayesglm.data.design.rows import Block
from bayesglm.linalg.matrix import Matrix

# A limit that lies so many more sds out has reached the end of its range, as a ridge's does.
_FARTHEST = 4.0
# A far tail can put a mean's error well past this, which would then ripple into near rows'.
_LARGE = 1.0
# Rows whose skewness differs by 2/3 are then as far apart as those of opposite directions.
_PER_SKEWNESS = 3.0


class Rough(NamedTuple):
    """A quick summary of some rows' means, each with classes on a further axis if there are any.

    Attributes
    ----------
    figures : ndarray
        The mean, and perhaps the sd and the limits, along the first axis.
    center, spread : ndarray
        The mean and the sd on the link's scale.
    shape : ndarray
        Whatever else bears on the figures' error, along the first axis.
    """

    figures: Array
    center: Array
    spread: Array
    shape: Array

    @property
    def traits(self) -> Array:
        """All that is known of each row's posterior, with a column for each row."""
        found = np.concatenate([[self.center, np.log(self.spread)], self.shape])
        return found.reshape(-1, found.shape[-1])

    @property
    def width(self) -> Array:
        """Each row's largest spread."""
        return np.atleast_2d(self.spread).max(axis=0)

    def take(self, rows: Array) -> Rough:
        """Some of the rows."""
        return Rough(*(each[..., rows] for each in self))

    def errors(self, exact: Array, link: Callable[[Array], Array]) -> Array:
        """How far the figures fall short: the sd in logs, the others on the link's scale."""
        found = link(exact) - link(self.figures)
        found[1:2] = np.log(exact[1:2] / self.figures[1:2])
        found /= self._units
        found[0] = np.arcsinh(found[0] / _LARGE) * _LARGE
        found[2:3], found[3:] = found[2:3].clip(min=-_FARTHEST), found[3:].clip(max=_FARTHEST)
        return found

    def less(self, errors: Array, link: Callable, inverse: Callable[[Array], Array]) -> Array:
        """The figures without their `errors`."""
        found, others = errors * self._units, np.arange(len(errors)) != 1
        found[0] = np.sinh(errors[0] / _LARGE) * _LARGE * self.spread**2
        found[others] = inverse(link(self.figures[others]) + found[others])
        found[1:2] = self.figures[1:2] * np.exp(found[1:2])
        return found

    @property
    def _units(self) -> Array:
        """The order at which each error vanishes with the spread."""
        return np.stack([self.spread**2, *[self.spread] * (len(self.figures) - 1)])


@dataclass(frozen=True, eq=False)
class RowSpace:
    """Coordinates in which near rows have a like posterior.

    They are a row's traits, and its direction among the whitened coefficients: among the common
    ones, with its skewness, if there are `skews`, or else by `root` if they are few,
    unless the traits give classes their shapes. `others` are the roots of any further designs.
    """

    low: Array
    span: Array
    skews: Skews | None
    root: Array | None
    others: tuple[tuple[int, Array], ...] = ()

    @classmethod
    def of(cls, rough: Rough, source: PredictiveModel, skews: Skews | None) -> RowSpace:
        """For rows like these. A trait's range is then that of a direction."""
        traits, root, read = rough.traits, None, source.read
        shaped = skews or (source.mixed_curves and source.family.has_classes)
        if not shaped and len(read) <= MOST_COLUMNS:
            root = np.zeros((len(read), source.layout.places[0].stop))
            root[:, read] = _root(source, read)
        span = (np.ptp(traits, axis=1) + 0.1) / 2
        return cls(traits.min(axis=1)[:, None], span[:, None], skews, root)

    def with_others(self, source: PredictiveModel) -> RowSpace:
        """With the directions in the other formulas that bear on the mean, such as a zero part."""
        layout, used = source.layout, source.estimand and source.estimand.expectation.uses_extras
        others = [
            (design, _root(source, np.r_[place]))
            for design, place in zip(layout.designs, layout.places, strict=True)
            if used and design and place.stop - place.start <= MOST_COLUMNS
        ]
        return replace(self, others=tuple(others))

    def at(self, rough: Rough, block: Block) -> Array:
        """The coordinates of some rows, a row each."""
        found = [(rough.traits - self.low) / self.span]
        if self.skews is not None:
            found.append(directions(self.skews, block.matrices[0]))
        for design, root in self.others if self.root is None else ((0, self.root), *self.others):
            whitened = block.matrices[design].dot(root)
            found.append(whitened / (np.linalg.norm(whitened, axis=0) + 1e-300))
        return np.vstack(found).T


def _root(source: PredictiveModel, at: Array) -> Array:
    """A square root of the covariance of some parameters."""
    chosen = 1.0 * (at[:, None] == np.arange(len(source.whole.mean)))
    values, axes = np.linalg.eigh(source.whole.covariance_of(chosen))
    return (axes * np.sqrt(values.clip(min=0))).T


def directions(skews: Skews, matrix: Matrix) -> Array:
    """Each row's direction and measures of its shape, as a column of coordinates."""
    units, shapes = skews.at(matrix)
    return np.vstack([units, _PER_SKEWNESS * shapes])
