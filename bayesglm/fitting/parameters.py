"""The reported parameters: their names, and how they follow from the parameter vector."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.base import Columns, ColumnStatistics
from bayesglm.data.design.predictors import Layout
from bayesglm.errors import InputError
from bayesglm.families import Family
from bayesglm.fitting.derived import derived_marginals
from bayesglm.linalg.matrix import Dense, Matrix, Sparse
from bayesglm.posterior.base import Marginals, Posterior
from bayesglm.priors.target import Coefficients
from bayesglm.priors.unknown import Derived, Hyper

_WIDEST_DENSE = 200
_RESERVED = "prior_scale"


@dataclass(frozen=True, eq=False)
class ParameterGroup:
    """Parameters whose reported values are `transform(matrix.dot(theta[place]))`.

    Attributes
    ----------
    names : tuple of str
    kind : {"coefficient", "dispersion", "extra", "hyper"}
    place : slice
        The stretch of the parameter vector that they depend on.
    matrix : Matrix
    transform : callable or None
        An increasing function.
    label : str
        The class that the coefficients belong to, or the extra parameter's name.
    derived : Derived or None
        Takes the place of `matrix` and `transform` for a function of several hyperparameters.
    """

    names: tuple[str, ...]
    kind: Literal["coefficient", "dispersion", "extra", "hyper"]
    place: slice
    matrix: Matrix
    transform: Callable[[Array], Array] | None = None
    label: str = ""
    derived: Derived | None = None

    def marginals(self, posterior: Posterior) -> Marginals:
        """The distributions of the values to which `transform` applies."""
        if self.derived:
            return derived_marginals(self.derived, self.place, posterior)
        return posterior.marginals(self.matrix, self.place)

    def at(self, theta: Array) -> Array:
        """The reported values at one parameter vector, or at each row of a batch."""
        if self.derived:
            return self.derived.function(theta[..., self.derived.inputs(self.place)])[..., None]
        values = self.matrix.dot(theta[..., self.place])
        return values if self.transform is None else self.transform(values)


def lay_out(family: Family, columns: Sequence[Columns]) -> Layout:
    """The mean's predictors, then one for each free extra parameter."""
    designs: list[int | None] = [0] * len(family.mean_labels)
    designs += [None] * len(family.free_extras)
    if len(columns) > 1:
        _require_dispersion(family)
        designs[len(family.mean_labels)] = 1
    widths = [1 if at is None else len(columns[at].names) for at in designs]
    ends = np.cumsum(widths).tolist()
    places = (slice(end - width, end) for width, end in zip(widths, ends, strict=True))
    return Layout(tuple(designs), tuple(places))


def _require_dispersion(family: Family) -> None:
    if not family.extras:
        raise InputError(
            f"The {family.name} family has no extra parameter for dispersion_formula to describe."
        )
    if (first := family.extras[0]).fixed is not None:
        raise InputError(
            f"{first.name} is fixed at {first.fixed:g}, so dispersion_formula cannot vary it. "
            f"Leave out {first.name}=."
        )


def name_coefficients(
    family: Family,
    layout: Layout,
    columns: Sequence[Columns],
    statistics: Sequence[ColumnStatistics],
) -> tuple[Coefficients, ...]:
    """The coefficients of each design, under names that no other parameter has."""
    others: list[Coefficients] = []
    if len(columns) > 1:
        names = tuple(f"{family.extras[0].name}:{name}" for name in columns[1].names)
        start = layout.places[len(family.mean_labels)].start
        others.append(Coefficients(columns[1], statistics[1], names, start))
    taken = {_RESERVED, *(extra.name for extra in family.extras)}
    taken.update(name for each in others for name in each.names)
    names = columns[0].names
    if family.has_classes:
        names = tuple(f"{label}:{name}" for label in family.mean_labels for name in names)
    names = tuple(
        f"Q({name!r})" if name in taken or name.startswith(f"{_RESERVED}[") else name
        for name in names
    )
    return Coefficients(columns[0], statistics[0], names), *others


def group_parameters(
    family: Family, layout: Layout, coefficients: Sequence[Coefficients], hypers: Sequence[Hyper]
) -> tuple[ParameterGroup, ...]:
    """One group for each predictor, then one for each of the prior's reported unknowns."""
    matrices = [_uncentring(each) for each in coefficients]
    classes, shown = len(family.mean_labels), coefficients[0].columns.n_reported
    groups = [
        ParameterGroup(
            coefficients[0].names[place][:shown], "coefficient", place, matrices[0], None, label
        )
        for label, place in zip(family.mean_labels, layout.places, strict=False)
    ]
    rest = zip(family.free_extras, layout.designs[classes:], layout.places[classes:], strict=True)
    for extra, design, place in rest:
        if design is None:
            one = Dense(np.ones((1, 1)))
            group = ParameterGroup((extra.name,), "extra", place, one, extra.natural, extra.name)
        else:
            names = coefficients[design].names[: coefficients[design].columns.n_reported]
            group = ParameterGroup(names, "dispersion", place, matrices[design], None, extra.name)
        groups.append(group)
    for hyper in hypers:
        if not (own := hyper.unknown).hidden:
            same = Dense(np.eye(len(hyper.names)))
            groups.append(
                ParameterGroup(
                    hyper.names, "hyper", hyper.place, same, own.transform, own.name, own.derived
                )
            )
    return tuple(groups)


def _uncentring(among: Coefficients) -> Matrix:
    """The map from one predictor's parameters to its printed coefficients."""
    entries = among.printing[: among.columns.n_reported]
    return Dense(entries.T.toarray(order="C")) if among.width <= _WIDEST_DENSE else Sparse(entries)
