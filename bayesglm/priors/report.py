"""A model's priors as users read them: a table, lines for a summary, and marginal densities."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayesglm.arrays import Array
from bayesglm.priors.assign import Assignment
from bayesglm.priors.base import PositivePrior, brief
from bayesglm.priors.compiled import ExtraPrior, ModelPrior
from bayesglm.priors.correlations import LKJ
from bayesglm.priors.densities import NormalDensity
from bayesglm.priors.independent import LocationScale
from bayesglm.priors.target import Marginal, Target

_FLAT_LOG = "flat in its log"
_LEARNED = "learned"
_MOST_LINES = 6


def table(prior: ModelPrior, fixed: Mapping[str, float]) -> pd.DataFrame:
    """One row per parameter, in the order of the parameter vector, then the fixed ones."""
    rows = {}
    for each in prior.assignments:
        marginal, count = each.prior.marginal(each.target), len(each.target)
        loc, scale = (marginal.loc, marginal.scale) if marginal else np.full((2, count), np.nan)
        at_means = each.target.is_intercept & each.prior.at_means
        at_means |= each.target.among.recentred[each.target.columns]
        words = _words(each, loc, scale)
        fields = zip(each.target.names, words, loc, scale, at_means, strict=True)
        for position, row in zip(each.target.positions, fields, strict=True):
            rows[position] = (*row, each.default)
        for position in each.target.positions[
            each.target.columns >= each.target.among.columns.n_reported
        ]:
            del rows[position]
    for extra in prior.extras:
        loc, scale = (getattr(extra.prior, name, np.nan) for name in ("loc", "scale"))
        text = _extra_words(extra)
        rows[extra.position] = (extra.name, text, loc, scale, False, extra.default)
    for at, name in enumerate(cuts.names if (cuts := prior.cuts) else ()):
        assert cuts is not None
        # Between the last coefficient and the first hyperparameter.
        rows[cuts.start - 1 / (at + 2)] = (
            name,
            str(cuts),
            cuts.loc,
            cuts.scale,
            True,
            cuts.default,
        )
    for hyper in prior.hypers:
        loc, scale = (getattr(hyper.unknown.prior, name, np.nan) for name in ("loc", "scale"))
        for position, name in zip(hyper.positions, hyper.names, strict=False):
            if not hyper.unknown.hidden:
                text = str(hyper.unknown.prior or _LEARNED)
                rows[position] = (name, text, loc, scale, False, hyper.default)
    records = [rows[position] for position in sorted(rows)]
    records += [
        (name, f"fixed at {brief(x)}", x, np.nan, False, False) for name, x in fixed.items()
    ]
    columns = ["parameter", "prior", "loc", "scale", "centered", "default"]
    return pd.DataFrame(records, columns=columns).set_index("parameter")


def _extra_words(extra: ExtraPrior) -> str:
    return _LEARNED if extra.learned else str(extra.prior or _FLAT_LOG)


def _words(each: Assignment, loc: Array, scale: Array) -> list[str]:
    """Each coefficient's prior, with the numbers that apply to it."""
    if not isinstance(each.prior, LocationScale) or each.prior.hierarchical:
        return [str(each.prior)] * len(loc)
    codes, pairs = pd.factorize(loc + 1j * scale)  # the levels of a factor share theirs
    texts = [each.prior.written(brief(pair.real), brief(pair.imag)) for pair in pairs]
    return np.array(texts, object)[codes].tolist()


def lines(prior: ModelPrior, fixed: Mapping[str, float]) -> list[str]:
    """The priors in a few short strings."""
    shown = prior.assignments
    if len(shown) > _MOST_LINES:
        shown = shown[: _MOST_LINES - 1]
    found = [_line(each) for each in shown]
    if left := prior.assignments[len(shown) :]:
        found.append(f"{sum(len(each.target) for each in left):,} more: see prior_summary()")
    if cuts := prior.cuts:
        found.append(f"cuts ~ {cuts} (at the column means{', default' * cuts.default})")
    for extra in prior.extras:
        relation = "is" if extra.learned else "~"
        found.append(
            f"{extra.name} {relation} {_extra_words(extra)}" + " (default)" * extra.default
        )
    return found + [f"{name} fixed at {brief(value)}" for name, value in fixed.items()]


def _line(each: Assignment) -> str:
    prior, target = each.prior, each.target
    text = str(prior)
    if isinstance(prior, LocationScale):
        per_spread = " / spread(x)" * (prior.autoscale and not target.is_intercept.all())
        text = prior.written(brief(prior.loc), brief(prior.scale) + per_spread)
    remarks = ["at the column means"] * bool(prior.at_means and target.is_intercept.any())
    remarks += ["products centred"] * bool(target.among.recentred[target.columns].any())
    remarks += ["default"] * each.default
    subject = each.term if hasattr(prior, "margins") else _subject(target)
    return f"{subject} ~ {text}" + f" ({', '.join(remarks)})" * bool(remarks)


def _subject(target: Target) -> str:
    """What a summary calls some coefficients."""
    among, count = target.among, len(target)
    if count == 1:
        return target.names[0]
    if target.is_intercept.all():
        return "intercepts"
    prefix = among.names[0].removesuffix(among.columns.names[0])
    prefix = prefix if among.start else ""
    for name, pool in among.columns.pools.items():
        if np.array_equal(target.columns[: count * among.width // len(among.names)], pool.members):
            return prefix + name
    if count == len(among.names):
        return f"{prefix}coefficients"
    vectors = len(among.names) // among.width
    if (
        count == len(among.names) - vectors * (1 + among.columns.pooled().sum())
        and among.columns.intercept is not None
        and not target.is_intercept.any()
    ):
        return f"{prefix}slopes"
    first, last = target.columns.min(), target.columns.max()
    for name, place in among.columns.terms.items():
        if (place.start, place.stop) == (first, last + 1) and count == (last + 1 - first) * vectors:
            return prefix + name
    return ", ".join(target.names) if count <= 3 else f"{count:,} {prefix}coefficients"


def density(prior: ModelPrior, name: str, x: Array) -> Array | None:
    """A reported parameter's marginal prior density; None where it has no closed form."""
    for hyper in prior.hypers:
        if hyper.names[0] == name and isinstance(hyper.unknown.prior, LKJ):
            return hyper.unknown.prior.density(x, hyper.unknown.correlation)
    named = {hyper.names[0]: hyper.unknown.prior for hyper in prior.hypers}
    named |= {extra.name: extra.prior for extra in prior.extras}
    if isinstance(own := named.get(name), PositivePrior):
        return np.where(x > 0, np.exp(own.log_density(np.where(x > 0, x, 1.0))), 0.0)
    if isinstance(own, LocationScale) and name in (extra.name for extra in prior.extras):
        return np.exp(own.density.evaluate((x - own.loc) / own.scale, 0).value) / own.scale
    for each in prior.assignments:
        names = each.target.names
        if name in names and (marginal := _printed_marginal(prior, each, names.index(name))):
            loc, scale, standard = marginal
            return np.exp(standard.evaluate((x - loc) / scale, 0).value) / scale
    return None


def _printed_marginal(prior: ModelPrior, each: Assignment, at: int) -> Marginal | None:
    target, among = each.target, each.target.among
    if (marginal := each.prior.marginal(target)) is None:
        return None
    loc, scale = marginal.loc[at], marginal.scale[at]
    column = target.columns[at]
    if not (among.recentred[column] or (each.prior.at_means and target.is_intercept[at])):
        return Marginal(loc, scale, marginal.density.take(at))
    # The printed coefficient is the quantity that has this prior, less a sum of the others.
    others = -among.printing[[column]].toarray()[0]
    if target.is_intercept[at]:
        others += among.intercept_row(centered=True)
    weights = np.zeros(len(among.names))
    first = target.chosen[at] - column
    weights[first : first + among.width] = others
    weights[target.chosen[at]] = 0
    if not weights.any():
        return Marginal(loc, scale, marginal.density.take(at))
    variance = scale**2
    for other in prior.assignments:
        if other.target.among is among and (share := weights[other.target.chosen]).any():
            if not isinstance(other.prior, LocationScale):
                return None
            slopes = other.prior.marginal(other.target)
            if not (slopes and slopes.density.gaussian and marginal.density.gaussian):
                return None
            loc, variance = loc - share @ slopes.loc, variance + share**2 @ slopes.scale**2
    return Marginal(loc, np.sqrt(variance), NormalDensity())
