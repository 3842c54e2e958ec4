"""What is predicted: how rows become expected responses at given parameter vectors."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias, cast

import numpy as np
from scipy import sparse

from bayesglm.analysis.averages import Axis
from bayesglm.analysis.back_transform import BackTransform
from bayesglm.analysis.expectation import Expectation
from bayesglm.analysis.forecast import with_bridges
from bayesglm.analysis.lenient import LenientReader
from bayesglm.analysis.population import Population, populations
from bayesglm.arguments import check_choice
from bayesglm.arrays import Array
from bayesglm.data.design.predictors import Predictors
from bayesglm.data.design.recombined import RecombinedDesign
from bayesglm.data.design.rows import Block, Rows
from bayesglm.data.formula import Reader
from bayesglm.errors import InputError, UndefinedError
from bayesglm.fitting.spec import ModelSpec
from bayesglm.phrases import listing

GroupsOption: TypeAlias = str | Mapping[Hashable, str]

MEANINGS = {
    "observed": "each level's own",
    "typical": "set to zero",
    "population": "averaged over",
    "new": "those of a new level",
}


@dataclass(frozen=True, eq=False)
class Estimand:
    """A model with the options `groups=`, `unseen=` and `back_transform=`.

    Attributes
    ----------
    model : ModelSpec
    groups : mapping
        The meaning for each grouping variable of the model.
    unseen : {"error", "nan", "average"}
    inverse : BackTransform or None
    which : str
        "mean", or one of the family's `predictions` that takes its place.
    """

    model: ModelSpec
    groups: Mapping[Hashable, str]
    unseen: str = "error"
    inverse: BackTransform | None = None
    which: str = "mean"

    @classmethod
    def of(
        cls,
        model: ModelSpec,
        groups: GroupsOption = "observed",
        unseen: str = "error",
        back_transform: bool = False,
    ) -> Estimand:
        """Check the options as a user gives them."""
        check_choice("unseen", unseen, ("error", "nan", "average"))
        if not isinstance(back_transform, bool | np.bool_):
            raise InputError(f"back_transform must be True or False; got {back_transform!r}.")
        names = list(dict.fromkeys(_name(by) for _, term in _terms(model) for by in term.by))
        for meaning in groups.values() if isinstance(groups, Mapping) else [groups]:
            check_choice("groups", meaning, tuple(MEANINGS))
        given = groups if isinstance(groups, Mapping) else dict.fromkeys(names, groups)
        for name in (name for name in given if name not in names):
            has = f"The model's are {listing(names)}" if names else "The model has none"
            raise InputError(f"groups names {name!r}, which is not a grouping variable. {has}.")
        meanings = {name: given.get(name, "observed") for name in names}
        return cls(model, meanings, unseen, BackTransform.of(model) if back_transform else None)

    def asking(self, which: str) -> Estimand:
        """The same for `which=` as a user gives it; the linear predictor needs no change."""
        check_choice("which", which, ("mean", "linear", *self.model.family.predictions))
        if which != "mean" and self.inverse is not None:
            raise InputError(f"back_transform=True applies to the mean, not to which={which!r}.")
        if which == "median" and len(self.spares("population")):
            raise InputError(
                'groups="population" averages over the groups, and an average of medians is no '
                'median. Use groups="typical", or survival().'
            )
        return self if which == "linear" else replace(self, which=which)

    @cached_property
    def expectation(self) -> Expectation:
        """What is predicted, as a function of the predictors."""
        return Expectation(self.model.family, self.inverse, self.which)

    @property
    def unaveraged(self) -> Estimand:
        """The same for one new level in place of each population. It takes the same rows."""
        meanings = {by: "new" if to == "population" else to for by, to in self.groups.items()}
        return replace(self, groups=meanings)

    def intercept(self, theta: Array) -> Array | float:
        """What the first predictor holds of an ordinal response's cuts, for all rows alike."""
        mean = self.model.coefficients[0]
        if not self.model.family.cut_names or mean.columns.intercept is None:
            return 0.0
        return (theta[..., : mean.width] @ mean.intercept_row(centered=False))[..., None]

    @property
    def note(self) -> str:
        """A sentence on the meaning of `groups=`; empty for a model without group terms."""
        used = list(dict.fromkeys(self.groups.values()))
        if len(used) == 1:
            return f'Group effects are {MEANINGS[used[0]]} (groups="{used[0]}").'
        each = (f'for {name}, {MEANINGS[to]} ("{to}")' for name, to in self.groups.items())
        return f"Group effects are: {'; '.join(each)}." if used else ""

    @property
    def label(self) -> str:
        """The meaning of `groups=` in a few characters."""
        used = set(self.groups.values())
        each = ", ".join(f"{name}: {meaning}" for name, meaning in self.groups.items())
        return f"groups={used.pop() if len(used) == 1 else each}"

    @property
    def plain(self) -> bool:
        """Whether the expected response is just the family's mean of its own predictors."""
        return self.inverse is None and not (
            self.expectation.uses_extras or len(self.spares("population"))
        )

    @cached_property
    def reader(self) -> Reader:
        """Reads new rows, which must then go through `regroup`."""
        every = {by for _, term in _terms(self.model) for by in term.by}
        unread = {by for by in every if self.groups[_name(by)] != "observed"}
        if self.model.reader.formula is None or (not unread and self.unseen == "error"):
            return self.model.reader
        if unread:
            # A nested term needs every one of its columns, or else none.
            unread = every - {by for _, term in self.terms("observed") for by in term.by}
        return LenientReader.of(self.model, unread, self.unseen)

    def terms(self, meaning: str) -> list[tuple[int, Any]]:
        """The design and term of those with a meaning. In `a:b`, the last that is set decides."""

        def of(term: Any) -> str:
            each = (self.groups[_name(by)] for by in reversed(term.by))
            return next((found for found in each if found != "observed"), "observed")

        return [(at, term) for at, term in _terms(self.model) if of(term) == meaning]

    def spares(self, meaning: str) -> Array:
        """Where the parameter vector holds a new level's effects, for terms with a meaning."""
        layout, columns = self.model.layout, self.model.reader.columns
        found = [
            place.start + columns[at].pools[term.name].spare
            for at, term in self.terms(meaning)
            for design, place in zip(layout.designs, layout.places, strict=True)
            if design == at
        ]
        return np.array(found, int)

    @cached_property
    def unread(self) -> Array:
        """Where the first predictor's coefficients have no bearing on the expected response."""
        pools = self.model.reader.columns[0].pools
        terms = self.terms("typical") + self.terms("population")
        return np.concatenate([[], *(pools[term.name].members for at, term in terms if not at)])

    @cached_property
    def hyperparameters(self) -> Array:
        """Where the parameter vector holds what the populations of group effects depend on."""
        prior, first = self.model.prior.joint, self.model.layout.size
        last = prior.size if len(self.spares("population")) else first
        return np.setdiff1d(np.arange(first, last), prior.local)

    def regroup(self, rows: Rows) -> Rows:
        """Rows whose groups, unless observed, are one new level or, if typical, none."""
        rows = with_bridges(self.model, rows, self.terms("observed"))
        if not any(basis is not None for basis in self._bases):
            return rows
        return replace(rows, designs=tuple(map(RecombinedDesign.of, rows.designs, self._bases)))

    def predictors(self, block: Block) -> Predictors:
        """A block's predictors."""
        return self.model.layout.predictors(block)

    def means(self, block: Block, theta: Array, shift: list[Array] | None = None) -> Array:
        """The m x n expected responses of regrouped rows at m parameter vectors.

        Classes, if there are any, come on a further first axis. `shift` is added to the predictors.
        """
        if theta.ndim == 1:
            return self.means(block, theta[None], shift)[..., 0, :]
        return self.means_at(theta)(block, shift)

    def means_at(self, theta: Array) -> Callable[..., Array]:
        """`means` at fixed parameter vectors, whose populations are found once for all blocks."""
        given = self.means_given(theta)

        @np.errstate(all="ignore")
        def means(block: Block, shift: list[Array] | None = None) -> Array:
            eta = self.predictors(self.without_populations(block)).at(theta)
            eta[0] = np.broadcast_to(eta[0], (len(theta), block.n_rows))
            return given(block, eta if shift is None else list(map(np.add, eta, shift)))

        return means

    def means_given(self, theta: Array, rough: bool = False) -> Callable[..., Array]:
        """The same from a block and its predictors `without_populations`.

        If `rough`, they are as `Expectation.roughly` gives them.
        """
        every = self._populations(theta)
        form = self.expectation.roughly if rough else self.expectation.averaged
        return lambda block, eta: form(*self._integrate_out(block, every, eta), block.observed.size)

    def without_populations(self, block: Block) -> Block:
        """The same rows with no effect of the groups that are averaged over."""
        layout, matrices = self.model.layout, list(block.matrices)
        for design, place in dict(zip(layout.designs, layout.places, strict=True)).items():
            if design is not None and design < len(matrices) and len(own := self._spares_at(place)):
                matrices[design] = matrices[design].masked(~np.isin(np.r_[place], own))
        return replace(block, matrices=tuple(matrices))

    def _spares_at(self, place: slice) -> Array:
        spares = self.spares("population")
        return spares[(place.start <= spares) & (spares < place.stop)]

    @np.errstate(all="ignore")
    def _populations(self, theta: Array) -> list[list[Population]]:
        """Those of each predictor."""
        own, prior = map(self._spares_at, self.model.layout.places), self.model.prior.joint
        return [list(populations(prior, each, theta)) if len(each) else [] for each in own]

    def _integrate_out(
        self, block: Block, every: list[list[Population]], eta: list[Array]
    ) -> tuple[list[Array], list[Axis]]:
        """`eta` centred on each predictor's populations, and the axes along which those vary."""
        predictors, eta, axes = self.predictors(block), list(eta), []
        for k, (matrix, place) in enumerate(
            zip(predictors.matrices, predictors.places, strict=True)
        ):
            normal, variance = None, 0
            for each in every[k]:
                values = matrix.dot(1.0 * (each.positions[:, None] == np.r_[place]))
                values = values[:, :1] if (values == values[:, :1]).all() else values
                eta[k] = eta[k] + each.loc @ values if each.loc.any() else eta[k]
                loadings = np.einsum("mde,dn->emn", each.root, values)
                if each.density.gaussian:
                    normal, variance = each.density, variance + (loadings**2).sum(axis=0)
                else:
                    self._require_finite_mean()
                    axes += [Axis(k, sd, each.density) for sd in loadings]
            axes += [] if normal is None else [Axis(k, np.sqrt(variance), normal)]
        return eta, axes

    def _require_finite_mean(self) -> None:
        family = self.model.family
        bounded = family.has_classes or np.isfinite(family.support).all()
        if not bounded and (family.link.name != "identity" or self.inverse is not None):
            raise UndefinedError(
                'groups="population" needs Normal group effects here: with heavier tails, the '
                'average response may be infinite. Use groups="typical" or "new".'
            )

    @cached_property
    def _bases(self) -> list[Any]:
        """For each design, the map that moves its levels to the spare column or drops them."""
        found = []
        for design, columns in enumerate(self.model.reader.columns):
            to = every = np.arange(len(columns.names))
            for meaning in ("typical", "population", "new"):
                for pool in (
                    columns.pools[t.name] for at, t in self.terms(meaning) if at == design
                ):
                    to = to.copy()
                    to[pool.members] = -1 if meaning == "typical" else cast(int, pool.spare)
            entries = np.ones((to >= 0).sum()), (every[to >= 0], to[to >= 0])
            found.append(None if to is every else sparse.csr_array(entries, (len(to), len(to))))
        return found


def _terms(model: ModelSpec) -> list[tuple[int, Any]]:
    codings = getattr(model.reader, "codings", ()) if model.reader.formula else ()
    return [(at, term) for at, coding in enumerate(codings) for term in coding.groups if term.by]


def _name(grouping: Any) -> Hashable:
    return grouping.columns[0] if len(grouping.columns) == 1 else grouping.name
