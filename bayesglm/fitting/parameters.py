"""The reported parameters: their names, and how they follow from the parameter vector."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array, Selection
from bayesglm.data.design.base import Columns, ColumnStatistics
from bayesglm.data.design.predictors import Layout
from bayesglm.data.formula import Reader
from bayesglm.data.formula.sides import DISPERSION, argument_of
from bayesglm.errors import InputError
from bayesglm.families import Extra, Family, Ordinal
from bayesglm.families.extra import Chance, Gap
from bayesglm.fitting.derived import derived_marginals
from bayesglm.linalg.matrix import Dense, Matrix, Sparse
from bayesglm.phrases import listing
from bayesglm.posterior.base import Marginals, Posterior
from bayesglm.posterior.draws import DrawnMarginals, Draws
from bayesglm.priors.target import Coefficients
from bayesglm.priors.unknown import Derived, Hyper

_WIDEST_DENSE = 200
_POINTS = 16_384
_RESERVED = "prior_scale"


@dataclass(frozen=True, eq=False)
class ParameterGroup:
    """Parameters whose reported values are `transform(matrix.dot(theta[place]))`.

    Attributes
    ----------
    names : tuple of str
    kind : {"coefficient", "dispersion", "cut", "extra", "hyper"}
        "dispersion" is for the coefficients of any of the family's other parameters.
    place : slice
        The stretch of the parameter vector that they depend on.
    matrix : Matrix
    transform : callable or None
        An increasing function.
    label : str
        The class that the coefficients belong to, or the extra parameter's name.
    derived : Derived or None
        Takes the place of `matrix` and `transform` for a function of several hyperparameters.
    design : int or None
        For coefficients, the design that they belong to, if any.
    columns : ndarray of int or None
        For coefficients, the place of each in `place`.
    logged : tuple of int
        For cuts, the parameters that `matrix` takes the exponential of.
    """

    names: tuple[str, ...]
    kind: Literal["coefficient", "dispersion", "cut", "extra", "hyper"]
    place: slice
    matrix: Matrix
    transform: Callable[[Array], Array] | None = None
    label: str = ""
    derived: Derived | None = None
    design: int | None = None
    columns: Array | None = None
    logged: tuple[int, ...] = ()

    def marginals(self, posterior: Posterior) -> Marginals:
        """The distributions of the values to which `transform` applies."""
        if self.derived:
            return derived_marginals(self.derived, self.place, posterior)
        if not self.logged:
            return posterior.marginals(self.matrix, self.place)
        theta, weights = posterior.points(_POINTS)
        values, rng = [self.at(theta)], np.random.default_rng(0)
        # A posterior of very many parameters holds only a few points at a time.
        while not isinstance(posterior, Draws) and len(values) * len(theta) < _POINTS // 4:
            values.append(self.at(posterior.sample(len(theta), rng)))
        return DrawnMarginals(np.vstack(values), np.tile(weights, len(values)) / len(values))

    def tangent(self, theta: Array) -> Matrix:
        """`matrix`, as it applies to small steps from `theta`."""
        if not self.logged:
            return self.matrix
        rows = self.matrix.to_array().copy()
        rows[:, self.logged] *= np.exp(theta[list(self.logged)])
        return _as_matrix(sparse.csr_array(rows))

    def at(self, theta: Array) -> Array:
        """The reported values at one parameter vector, or at each row of a batch."""
        if self.derived:
            return self.derived.function(theta[..., self.derived.inputs(self.place)])[..., None]
        if self.logged:
            theta = theta.copy()
            theta[..., self.logged] = np.exp(theta[..., self.logged])
        values = self.matrix.dot(theta[..., self.place])
        return values if self.transform is None else self.transform(values)


def lay_out(family: Family, reader: Reader) -> Layout:
    """The mean's predictors, then one for each free extra parameter."""
    described = [each.name for each in described_by(family, reader.side_formulas)]
    designs: list[int | None] = [0] * len(family.mean_labels)
    designs += [
        described.index(extra.name) + 1 if extra.name in described else None
        for extra in family.free_extras
    ]
    widths = [1 if at is None else len(reader.columns[at].names) for at in designs]
    ends = np.cumsum(widths).tolist()
    places = (slice(end - width, end) for width, end in zip(widths, ends, strict=True))
    extras = enumerate(family.free_extras, len(family.mean_labels))
    linear = tuple(at for at, extra in extras if isinstance(extra, Chance | Gap))
    return Layout(tuple(designs), tuple(places), linear)


def described_by(family: Family, names: Iterable[str]) -> list[Extra]:
    """The family's parameter that each of some formulas is for."""
    known = {extra.name: extra for extra in family.extras if not isinstance(extra, Gap)}
    found: list[Extra] = []
    for name in names:
        extra, argument = known.get(name), argument_of(name)
        if name == DISPERSION:
            extra = next((each for each in known.values() if not isinstance(each, Chance)), None)
        if extra is None:
            what = "extra parameter" if name == DISPERSION else f"parameter {name!r}"
            hint = f" It has {listing(list(known))}." if known else ""
            if name == "zero":
                hint = " Use one such as 'zero_inflated_poisson' or 'hurdle_gamma'."
            raise InputError(
                f"The {family.name} family has no {what} for {argument} to describe.{hint}"
            )
        if extra.fixed is not None:
            raise InputError(
                f"{extra.name} is fixed at {extra.fixed:g}, so {argument} cannot vary it. "
                f"Leave out {extra.name}=."
            )
        if extra in found:
            raise InputError(f"{extra.name} has both dispersion_formula and {argument}. Keep one.")
        found.append(extra)
    return found


def parameter_of(family: Family, layout: Layout, design: int) -> Extra:
    """The family's parameter that a design after the mean's is for."""
    return family.free_extras[layout.designs.index(design) - len(family.mean_labels)]


def shared_name(extra: Extra) -> str:
    """What an extra parameter is reported as when it has no formula."""
    return f"{extra.name}:Intercept" if isinstance(extra, Chance) else extra.name


def name_coefficients(
    family: Family,
    layout: Layout,
    columns: Sequence[Columns],
    statistics: Sequence[ColumnStatistics],
) -> tuple[Coefficients, ...]:
    """The coefficients of each design, under names that no other parameter has."""
    others: list[Coefficients] = []
    for at in range(1, len(columns)):
        prefix = parameter_of(family, layout, at).name
        names = tuple(f"{prefix}:{name}" for name in columns[at].names)
        start = layout.places[layout.designs.index(at)].start
        others.append(Coefficients(columns[at], statistics[at], names, start))
    taken = {_RESERVED, *map(shared_name, family.extras), *family.cut_names}
    taken.update(name for each in others for name in each.names)
    names = columns[0].names
    if family.by_class:
        names = tuple(f"{label}:{name}" for label in family.mean_labels for name in names)
    names = tuple(
        f"Q({name!r})" if name in taken or name.startswith(f"{_RESERVED}[") else name
        for name in names
    )
    return Coefficients(columns[0], statistics[0], names), *others


def group_parameters(
    family: Family, layout: Layout, coefficients: Sequence[Coefficients], hypers: Sequence[Hyper]
) -> tuple[ParameterGroup, ...]:
    """The coefficients of each predictor, the shared parameters, then the prior's unknowns."""
    mean, classes = coefficients[0], len(family.mean_labels)
    shown = np.arange(mean.columns.n_reported)
    if family.cut_names:
        shown = shown[shown != mean.columns.intercept]
    matrix, groups = _as_matrix(mean.printing, shown), []
    for label, place in zip(family.mean_labels, layout.places, strict=False):
        names = tuple(map(mean.names[place].__getitem__, shown.tolist()))
        groups.append(
            ParameterGroup(names, "coefficient", place, matrix, None, label, None, 0, shown)
        )
    rest = zip(family.free_extras, layout.designs[classes:], layout.places[classes:], strict=True)
    if isinstance(family, Ordinal):
        groups.append(_cuts(family, mean, layout.size))
    for extra, design, place in () if family.cut_names else rest:
        names, one = (shared_name(extra),), Dense(np.ones((1, 1)))
        if design is not None:
            shown = np.arange(coefficients[design].columns.n_reported)
            names = coefficients[design].names[: len(shown)]
            matrix = _as_matrix(coefficients[design].printing, shown)
            group = ParameterGroup(
                names, "dispersion", place, matrix, None, extra.name, None, design, shown
            )
        elif isinstance(extra, Chance):
            group = ParameterGroup(names, "dispersion", place, one, None, extra.name)
        else:
            group = ParameterGroup(names, "extra", place, one, extra.natural, extra.name)
        groups.append(group)
    groups.sort(key=lambda group: group.kind == "extra")
    for hyper in hypers:
        if not (own := hyper.unknown).hidden:
            same = Dense(np.eye(len(hyper.names)))
            groups.append(
                ParameterGroup(
                    hyper.names, "hyper", hyper.place, same, own.transform, own.name, own.derived
                )
            )
    return tuple(groups)


def _cuts(family: Ordinal, mean: Coefficients, size: int) -> ParameterGroup:
    """The cuts with every column at zero: those that the family holds, less the intercept."""
    intercept, count = mean.columns.intercept, len(family.cut_names)
    shift = sparse.csr_array((count, mean.width))
    if intercept is not None:
        shift = -mean.printing[[intercept] * count]
    entries = sparse.hstack([shift, sparse.csr_array(family.cut_map)], format="csr")
    matrix, logged = _as_matrix(entries), tuple(mean.width + at for at in family.thin)
    return ParameterGroup(family.cut_names, "cut", slice(0, size), matrix, logged=logged)


def _as_matrix(entries: sparse.csr_array, rows: Selection = slice(None)) -> Matrix:
    """The map from some parameters to what is printed."""
    narrow = entries.shape[1] <= _WIDEST_DENSE
    return Dense(entries.toarray()[rows].T.copy()) if narrow else Sparse(entries[rows])
