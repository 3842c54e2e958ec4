"""Which prior covers which coefficient: the user's choices first, then the defaults."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from bayesglm.arrays import Array
from bayesglm.errors import PriorError
from bayesglm.phrases import listing
from bayesglm.priors.base import PositivePrior, Prior
from bayesglm.priors.correlations import LKJ
from bayesglm.priors.target import CoefficientPrior, Coefficients, ConjugatePrior, Noise, Target

Priors: TypeAlias = Prior | Mapping[Any, Any] | None

# The families' own parameters, each with a family that has it.
_EXTRAS = {
    "sigma": "Gaussian",
    "df": "StudentT",
    "scale": "Laplace",
    "shape": "Gamma",
    "alpha": "NegativeBinomial",
    "precision": "Beta",
    "power": "Tweedie",
    "dispersion": "Tweedie",
}


@dataclass(frozen=True, eq=False)
class Assignment:
    """A prior and the coefficients that it covers.

    `default` says that the user did not pick it; `term` names it, unless it is `prior=` itself.
    """

    prior: CoefficientPrior
    target: Target
    default: bool = False
    term: str | None = None


@dataclass(frozen=True, eq=False)
class GivenCorrelations(CoefficientPrior):
    """What the user said under "corr[g]" or "rho[ar1(t)]", until it joins the terms' priors."""

    setting: Any

    def part(self, target: Target, noise: Noise | None) -> None:
        return None


class Defaults(NamedTuple):
    """The priors of coefficients that were given none, each built only if it is needed."""

    slope: Callable[[], CoefficientPrior]
    intercept: Callable[[], CoefficientPrior]


def assign_mean(among: Coefficients, prior: Priors, prior_intercept: Any) -> list[Assignment]:
    """Read `prior=` and `prior_intercept=`."""
    everything = Target(among, np.arange(len(among.names)))
    intercepts = everything.where(everything.is_intercept)
    chosen = _assign(prior, _unpooled(everything.where(~everything.is_intercept)), "prior")
    if isinstance(prior, ConjugatePrior) and prior.intercept_prior and len(intercepts):
        if prior_intercept is not None:
            raise PriorError(f"{prior} sets the intercept's prior; leave out prior_intercept.")
        prior_intercept = prior.intercept_prior
    if prior_intercept is None:
        return chosen
    _require_kind(prior_intercept, "prior_intercept")
    if not len(intercepts):
        raise PriorError(
            "prior_intercept is given, but the model has no intercept. Remove it, or add an "
            "intercept (for arrays, a column of ones)."
        )
    if any(each.target.is_intercept.any() for each in chosen):
        raise PriorError("The intercept has a prior in both prior and prior_intercept; keep one.")
    return [Assignment(prior_intercept, intercepts, term="Intercept"), *chosen]


def assign_dispersion(among: Coefficients, prior: Priors, argument: str) -> list[Assignment]:
    """Read an `argument` such as `prior_dispersion=`, which covers the intercept as well."""
    if prior is not None and not isinstance(prior, Mapping):
        _require_kind(prior, argument)
    return _assign(prior, _unpooled(Target(among, np.arange(len(among.names)))), argument)


def _unpooled(target: Target) -> Target:
    """Without the terms that keep their own priors unless they are named."""
    columns = target.among.columns
    own = columns.pooled("group")
    for term, pool in columns.pools.items():
        own[columns.terms[term]] = pool.kind != "rbf"
    return target.where(~own[target.columns])


def with_defaults(
    among: Coefficients, chosen: list[Assignment], defaults: Defaults
) -> list[Assignment]:
    """The assignments, with defaults for whatever they leave out, in the coefficients' order."""
    left = np.ones(len(among.names), bool)
    for each in chosen:
        left[each.target.chosen] = False
    levels = np.zeros(len(among.names), bool)
    levels[among.in_every_vector(_intercept_columns(among))] = True
    added = [
        Assignment(build(), Target(among, np.flatnonzero(mask)), default=True)
        for build, mask in [(defaults.intercept, left & levels), (defaults.slope, left & ~levels)]
        if mask.any()
    ]
    return sorted(chosen + added, key=lambda each: each.target.chosen[0])


def _intercept_columns(among: Coefficients) -> Array:
    """The intercept or, without one, the indicators of a factor that has a column per level."""
    if among.columns.intercept is not None:
        return np.array([among.columns.intercept])
    mean, spread = among.statistics.mean, among.statistics.spread
    for term, place in among.columns.terms.items():
        if (
            term not in among.columns.pools
            and place.stop - place.start > 1
            and abs(mean[place].sum() - 1) < 1e-9
        ):
            unused = (spread[place] == 0) & (mean[place] == 0)
            if (unused | (spread[place] == 1) & (mean[place] > 0)).all():
                return np.arange(place.start, place.stop)
    return np.array([], int)


def _assign(prior: Any, scope: Target, argument: str) -> list[Assignment]:
    if prior is None:
        return []
    if isinstance(prior, Mapping):
        return list(_by_name(prior, scope.among, argument))
    _require_kind(prior, argument, conjugate=True)
    among = scope.among
    if prior.labels and among.columns.intercept is not None:
        everything = Target(among, np.arange(len(among.names)))
        intercepts = everything.where(everything.is_intercept).names
        if {*intercepts, among.columns.names[among.columns.intercept]} & set(prior.labels):
            scope = _unpooled(everything)
    return _spread_over(prior, scope)


def _by_name(priors: Mapping[Any, Any], among: Coefficients, argument: str) -> Iterator[Assignment]:
    """Each entry's coefficients; where entries overlap, the narrower name wins."""
    index = _Index(among, argument)
    entries = []
    for key, prior in priors.items():
        if (members := index.correlated(str(key))) is not None:
            yield Assignment(GivenCorrelations(prior), Target(among, members), term=key)
            continue
        names = key if isinstance(key, tuple) and key else (key,)
        entries.append((key, prior, np.concatenate([index.find(str(name)) for name in names])))
        _require_kind(prior, f"{argument}[{key!r}]")
    owner = np.full(len(among.names), -1)
    entries.sort(key=lambda entry: len(entry[2]))
    for rank, (key, prior, chosen) in enumerate(entries):
        if np.bincount(chosen).max(initial=0) > 1:
            raise PriorError(f"{argument}[{key!r}] names a coefficient twice.")
        free = owner[chosen] < 0
        for at in np.unique(owner[chosen[~free]]):
            other, _, taken = entries[at]
            if not (prior.elementwise and set(taken) < set(chosen)):
                name = among.names[np.intersect1d(taken, chosen)[0]]
                raise PriorError(f"{argument} gives {name!r} two priors: {other!r} and {key!r}.")
        owner[chosen[free]] = rank
        term = ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)
        term = next(
            (name for name in among.columns.pools if bare_name(name) == bare_name(term)), term
        )
        yield from (
            replace(each, term=term) for each in _spread_over(prior, Target(among, chosen[free]))
        )


class _Index:
    """Finds coefficients by the name of a term, of a column, or as they are reported."""

    def __init__(self, among: Coefficients, argument: str) -> None:
        self._among, self._argument = among, argument
        self._columns = {name: at for at, name in enumerate(among.columns.names)}
        self._reported = {name: at for at, name in enumerate(among.names)}

    def correlated(self, name: str) -> Array | None:
        """The coefficients whose correlations a name stands for, if it is such a name."""
        if not name.startswith(("corr[", "rho[")) or name in self._columns:
            return None
        known: dict[str, list[Array]] = {}
        for term, pool in self._among.columns.pools.items():
            if pool.gaps is not None:
                known[f"rho[{term}]"] = [pool.members]
            if pool.block is not None:
                known.setdefault(f"corr[{pool.grouping}]", []).append(pool.members)
        for each, members in known.items():
            if bare_name(each) == bare_name(name):
                return self._among.in_every_vector(np.concatenate(members))
        has = f"those of {listing(list(known))}" if known else "none"
        raise PriorError(f"{self._argument} names {name!r}, but of correlations it can set {has}.")

    def find(self, name: str) -> Array:
        among = self._among
        if name in self._reported:
            return np.array([self._reported[name]])
        if name in among.columns.pools:
            return among.in_every_vector(among.columns.pools[name].members)
        for block, terms in among.columns.blocks.items():
            if bare_name(name) in (bare_name(block), bare_name(block.replace("(1 + ", "(", 1))):
                return np.concatenate([self.find(term) for term in terms])
        if name in among.columns.terms:
            return among.in_every_vector(np.arange(among.width)[among.columns.terms[name]])
        if name in self._columns:
            return among.in_every_vector(np.array([self._columns[name]]))
        known = list(dict.fromkeys([*among.columns.terms, *among.columns.names]))
        alike = [each for each in known if bare_name(each) == bare_name(name)]
        if len(alike) == 1:
            return self.find(alike[0])
        if name in _EXTRAS:
            raise PriorError(
                f"{self._argument} is for coefficients. The prior of {name} goes in the family, "
                f"as in family=bg.families.{_EXTRAS[name]}({name}=...)."
            )
        if scale := re.fullmatch(r"prior_scale\[(.+)\]", name):
            raise PriorError(
                f"{self._argument} takes terms, not {name!r}. A term's scale gets its prior as in "
                f"{{{scale[1]!r}: Normal(0, HalfNormal(1))}}."
            )
        close = get_close_matches(name, known[:5000], n=1)
        raise PriorError(
            f"{self._argument} names {name!r}, which is neither a term nor a column of the model. "
            + "".join(f"Did you mean {guess!r}? " for guess in close)
            + f"The known names are {listing(known, 30)}."
        )


def bare_name(name: str) -> str:
    """A name without the spacing and quoting in which it may differ from what the user typed."""
    return re.sub(r"""[\s`'"]""", "", re.sub(r"\bQ\((.*?['\"])\)", r"\1", name))


def _spread_over(prior: CoefficientPrior, target: Target) -> list[Assignment]:
    """One assignment, or one per class for a prior that describes a single vector."""
    among = target.among
    if prior.at_means and not target.is_intercept.any():
        raise PriorError(
            f"{prior}: centered=True is for an intercept, but this prior covers "
            f"{listing(target.names)}. Pass it as prior_intercept."
        )
    if not len(target):
        if not prior.elementwise:
            raise PriorError(
                f"{prior} has no coefficient to cover: the model has only an intercept, or "
                "terms that keep their own priors."
            )
        return []
    vector = target.chosen // among.width
    if prior.elementwise or set(prior.labels or [""]) <= set(among.names):
        return [Assignment(prior, target)]
    return [Assignment(prior, target.where(vector == each)) for each in np.unique(vector)]


def _require_kind(prior: Any, argument: str, conjugate: bool = False) -> None:
    if isinstance(prior, ConjugatePrior) and not conjugate:
        raise PriorError(f"{argument}: {prior} also covers sigma, so it must be prior= itself.")
    if isinstance(prior, LKJ):
        raise PriorError(f"{argument}: {prior} is for correlations, as in {{'corr[g]': {prior}}}.")
    if isinstance(prior, PositivePrior):
        raise PriorError(
            f"{argument}: {prior} is for positive parameters such as sigma. A coefficient takes "
            "a prior such as Normal, StudentT, Cauchy, Laplace or Flat."
        )
    if isinstance(prior, type) and issubclass(prior, Prior):
        raise PriorError(f"{argument} is a class; call it, as in {prior.__name__}(...).")
    if not isinstance(prior, CoefficientPrior):
        raise PriorError(
            f"{argument} must be a prior such as bg.priors.Normal(0, 1), not {prior!r}."
        )
