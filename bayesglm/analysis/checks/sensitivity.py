"""How far the conclusions rest on the prior: refits with its scales widened and narrowed.

This is the informal approach to robustness in Berger (1994).
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesglm.analysis.checks.findings import Findings, listed
from bayesglm.analysis.checks.replicates import choose_rows
from bayesglm.arguments import check_alpha
from bayesglm.arrays import Array
from bayesglm.errors import AccuracyWarning, InputError, UndefinedError, warn
from bayesglm.fitting.estimates import Estimates
from bayesglm.fitting.fit import FittedModel
from bayesglm.fitting.pooled import pooled_terms
from bayesglm.inference import plan
from bayesglm.inference.fit import Fit
from bayesglm.priors.compiled import ModelPrior
from bayesglm.priors.defaults import LogOf
from bayesglm.priors.joint import JointPrior, PriorPart, SharedScale
from bayesglm.text import percent, probability, to_spread

# An estimate rests on the prior if its median or a limit moves by this many posterior sds.
NOTABLE = 0.5
_MOST_FACTORS, _WIDEST = 20, 1000
_MOST_PRINTED = 12
_CURVE_ROWS = 500
# A pruned coefficient's sd is zero but for the floor on the log of its scale.
PRUNED = 1e-25


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Findings):
    """The outcome of `Results.prior_sensitivity`.

    Attributes
    ----------
    table : DataFrame
        By parameter and factor: the `median`, `lower`, `upper` and `prob_positive`, and `shift`,
        the largest move of the median or a limit, in posterior sds of the original fit.
    notes : tuple of str
        The conclusions in plain words.
    evidence : DataFrame
        By factor: `log_marginal_likelihood`, its `se`, its `change`, and whether the fit and its
        evidence are `reliable`. The evidence is NaN under a flat prior.
    sensitive : tuple of str
        The parameters whose `shift` exceeds one half, the most affected first.
    alpha : float
    """

    evidence: pd.DataFrame
    sensitive: tuple[str, ...]
    alpha: float

    def most_affected(self, count: int) -> list[str]:
        """The `count` parameters that move most, in the model's order."""
        shifts = self.table["shift"].groupby(level=0, sort=False).max()
        return list(shifts.index[shifts.rank(method="first", ascending=False) <= count])

    def _layout(self) -> tuple[str, list[list[str]]]:
        tails = percent(self.alpha / 2), percent(1 - self.alpha / 2)
        rows = [["", "scale", "median", *tails, "P(>0)", "shift (sd)"]]
        names, total = self.most_affected(_MOST_PRINTED), len(self.table) // len(self.evidence)
        for name in names:
            part = self.table[self.table.index.get_level_values(0) == name].droplevel(0)
            spread = (part["upper"] - part["lower"])[1.0] / 4
            for at, (factor, *values, positive, shift) in enumerate(part.itertuples()):
                numbers = [*to_spread(values, spread), probability(positive)]
                moved = "" if factor == 1 else f"{shift:.2f}"
                rows.append(["" if at else name, f"x{factor:g}", *numbers, moved])
        cut = f": the {len(names)} most affected of {total:,}" if len(names) < total else ""
        return f"Sensitivity to the scale of the prior{cut}", rows


def prior_sensitivity(
    results: FittedModel,
    factors: float | Iterable[float] = (0.5, 2),
    *,
    alpha: float = 0.05,
    method: str = "auto",
    seed: int = 0,
    hessian: str = "full",
) -> Sensitivity:
    """Refit with the coefficients' priors narrowed and widened, and report what changes.

    Where a prior's scale is unknown, its hyperprior moves instead. The priors of the family's own
    parameters, such as sigma, stay as they are. A curve is judged by its values, in a note, and
    not by its coefficients.

    Parameters
    ----------
    factors : float or list of float
        What the scales are multiplied by, from 0.001 to 1,000. Each costs one fit.
    alpha : float
        The probability outside each equal-tailed interval.
    method, seed, hessian
        As for `GLM.fit`.

    Returns
    -------
    Sensitivity
        It prints as a report, and holds a `table`, the `evidence`, the names of the `sensitive`
        parameters, and `notes`.

    Warns
    -----
    AccuracyWarning
        If a refit falls short of the accuracy targets.
    """
    check_alpha(alpha)
    model, scales = results.model, _checked(factors)
    if results.fit.maximum_likelihood or not plan.uses_prior(method):
        raise UndefinedError('method="mle" uses no prior to vary. Fit with method="auto".')
    if not has_scales(model.prior):
        raise UndefinedError(
            "The coefficients' priors are flat or learned: none has a scale to vary."
        )

    def refit(factor: float) -> Fit:
        # Like is compared with like: a rough fit beside accurate ones would seem to move.
        if factor == 1 and results.serves(method):
            return results.fit
        problem = replace(model.problem, prior=rescaled(model.prior, factor))
        return plan.fit(problem, method, seed=seed, hessian=hessian)

    fits, base, kept = [refit(factor) for factor in scales], scales.index(1), _comparable(results)
    levels = np.array([0.5, alpha / 2, 1 - alpha / 2])
    each = [Estimates(model, fit) for fit in fits]
    found = np.array([[*one.quantile(levels), one.prob_positive()] for one in each])
    pruned = (
        kept & (abs(found[:, :3]) < PRUNED).all(axis=(0, 1)) & (found[base, 2] > found[base, 1])
    )
    if (kept & ~pruned).any():
        kept &= ~pruned
    found = found[..., kept]
    floor = np.nan_to_num(each[base].sd[kept]) if len(model.prior.joint.switches) else 0
    shifts = _shifts(found[:, :3], base, alpha, floor)
    names = np.array(results.estimates.names, dtype=object)[kept]
    table = pd.DataFrame(
        np.concatenate([found, shifts[:, None]], axis=1).transpose(2, 0, 1).reshape(-1, 5),
        pd.MultiIndex.from_product([names, scales], names=["parameter", "factor"]),
        ["median", "lower", "upper", "prob_positive", "shift"],
    )
    evidence = _evidence(fits, scales)
    notes = [*_conclusions(names, found, shifts, alpha), *_curves(results, fits, base, alpha)]
    notes += _cautions(results, evidence)
    if pruned.any():
        gone = [results.estimates.names[at] for at in np.flatnonzero(pruned)]
        notes.append(f"Every fit prunes {listed(gone)}.")
    if rough := [f"x{s:g}" for s, fit in zip(scales, fits, strict=True) if not fit.check.passed]:
        notes.insert(
            0, f"The fit at scale {listed(rough)} failed its accuracy check, and is rough."
        )
        warn(notes[0], AccuracyWarning)
    worst = shifts.max(axis=0)
    sensitive = tuple(names[at] for at in np.argsort(-worst) if worst[at] > NOTABLE)
    return Sensitivity(table, tuple(notes), evidence, sensitive, alpha)


def _checked(factors: Any) -> list[float]:
    given = list(factors) if isinstance(factors, Iterable) else [factors]
    valid = all(isinstance(each, Real) and 1 / _WIDEST <= float(each) <= _WIDEST for each in given)
    if not (valid and 0 < len(set(given) - {1}) <= _MOST_FACTORS):
        raise InputError(
            f"factors must be up to {_MOST_FACTORS} numbers from {1 / _WIDEST:g} to {_WIDEST:,} "
            f"other than 1, such as (0.5, 2); got {factors!r}."
        )
    return sorted({1.0, *map(float, given)})


def _shifts(found: Array, base: int, alpha: float, floor: Array | float = 0) -> Array:
    """From each fit's centres, lower and upper limits, its largest moves in sds of the base fit."""
    # This sd comes from the interval, and so exists under heavy tails too. A spike at zero can
    # close the interval: hence the floor, and the other fits' sd where there is none at all.
    sds = np.maximum((found[:, 2] - found[:, 1]) / (-2 * special.ndtri(alpha / 2)), floor)
    sd = np.where(sds[base] > 1e-8 * sds.max(axis=0), sds[base], sds.max(axis=0))
    moves = abs(found - found[base]).max(axis=1)
    return np.divide(moves, sd, out=np.zeros_like(moves), where=sd > PRUNED)


def _curves(results: FittedModel, fits: list[Fit], base: int, alpha: float) -> Iterator[str]:
    """A curve is judged by its values, since its coefficients mean nothing one by one."""
    model = results.model
    if not (names := [term.name for term in pooled_terms(model) if term.pool.kind != "group"]):
        return
    rows = model.rows.take(choose_rows(model, _CURVE_ROWS, np.random.default_rng(0)))
    predictors = model.layout.predictors(rows)
    reach = special.ndtri(np.array([0.5, alpha / 2, 1 - alpha / 2]))[:, None]
    found = []
    for fit in fits:
        mean = np.concatenate(
            [np.broadcast_to(each, rows.n_rows) for each in predictors.at(fit.posterior.mean)]
        )
        variance = np.einsum("nkk->kn", fit.posterior.row_covariances(predictors)).ravel()
        found.append(mean + reach * np.sqrt(variance.clip(0)))
    worst = _shifts(np.array(found), base, alpha).max()
    verdict = "rests" if worst > NOTABLE else "does not rest"
    yield (
        f"The fit along {listed(names)} {verdict} on the prior: the rows' linear predictors and "
        f"their limits move by up to {worst:.2f} posterior sds."
    )


def _comparable(results: FittedModel) -> Array:
    """The parameters to report: not a curve's coefficients, nor scales that the factor moves."""
    prior = results.model.prior
    same = {*movable_scales(prior), *(part.shifted_by for part in prior.joint.parts)}
    same -= set(prior.joint.learned)
    kept = np.array([g.kind != "hyper" or g.place.start in same for g in results.estimates.groups])
    without_curves = kept.copy()
    for term in pooled_terms(results.model):
        without_curves[term.reported] &= term.pool.kind == "group"
    return without_curves if without_curves.any() else kept


def _evidence(fits: list[Fit], scales: list[float]) -> pd.DataFrame:
    found = [fit.evidence for fit in fits]
    value, se = np.array([(each.value, each.se) if each else (np.nan,) * 2 for each in found]).T
    reliable = [f.check.passed and not (e and e.doubt) for f, e in zip(fits, found, strict=True)]
    columns = {"log_marginal_likelihood": value, "se": se, "change": value - value[scales.index(1)]}
    return pd.DataFrame(columns | {"reliable": reliable}, pd.Index(scales, name="factor"))


def _conclusions(names: Array, found: Array, shifts: Array, alpha: float) -> Iterator[str]:
    worst = shifts.max(axis=0)
    order = np.argsort(-worst)
    moved, steady = order[worst[order] > NOTABLE], worst <= NOTABLE
    if len(moved):
        yield (
            f"The size of {listed(list(names[moved]))} rests on the prior: a median or limit moves "
            f"by up to {worst.max():.1f} posterior sds. Report the prior with "
            f"{'it' if len(moved) == 1 else 'them'}."
        )
    if steady.any():
        yield (
            f"No {'other ' if len(moved) else ''}parameter rests on the prior: medians and limits "
            f"move by {worst[steady].max():.2f} posterior sds at most."
        )
    side = (found[:, 1] > 0).astype(int) - (found[:, 2] < 0)
    changed = (side != side[0]).any(axis=0)
    interval = f"{percent(1 - alpha)} interval"
    if changed.any():
        yield (
            f"Whether the {interval} excludes zero depends on the prior for "
            f"{listed(list(names[changed]))}."
        )
    else:
        yield f"Each {interval} excludes zero under all of these priors, or under none."


def _cautions(results: FittedModel, evidence: pd.DataFrame) -> Iterator[str]:
    change = evidence["change"].drop(1.0)
    if change.notna().all():
        steps = [f"{value:+z.2f} at x{factor:g}" for factor, value in change.items()]
        rough = "" if evidence["reliable"].all() else " Some of these figures are rough."
        yield (
            f"The log marginal likelihood changes by {listed(steps)}; a Bayes factor changes too, "
            f"unless both models share the priors concerned.{rough}"
        )
    if any(hyper.unknown.law is None for hyper in results.model.prior.hypers):
        yield "What the prior learns from the data is learned again in each fit."


def rescaled(prior: ModelPrior, factor: float) -> JointPrior:
    """The prior under which every coefficient is `factor` times as far from its centre.

    Where a scale is unknown its hyperprior moves instead. The family's own parameters keep their
    priors, and a learned scale is left to be learned again.
    """
    moved, stretched = movable_scales(prior), _stretched(prior)

    def change(part: PriorPart) -> PriorPart:
        if np.isin(part.columns, moved).all():
            return replace(part, loc=part.loc + np.log(factor))
        if _has_own_scale(part, np.r_[moved, prior.joint.learned]):
            return part
        inside = np.isin(part.columns, stretched)
        chosen = inside if part.mixing is None else inside.all()
        return replace(part, scale=part.scale * np.where(chosen, factor, 1))

    return replace(prior.joint, parts=tuple(map(change, prior.joint.parts)))


def movable_scales(prior: ModelPrior) -> Array:
    """The positions of the logs of unknown scales that multiply a whole part and have a prior."""
    shared = [p.scaling.positions for p in prior.joint.parts if isinstance(p.scaling, SharedScale)]
    return np.setdiff1d(np.concatenate([np.empty(0, int), *shared]), prior.joint.learned)


def has_scales(prior: ModelPrior) -> bool:
    """Whether `rescaled` changes anything."""
    pairs = zip(prior.joint.parts, rescaled(prior, 2).parts, strict=True)
    return any((old.scale != new.scale).any() or (old.loc != new.loc).any() for old, new in pairs)


def _has_own_scale(part: PriorPart, scales: Array) -> bool:
    return part.scaling is not None and bool(np.isin(part.scaling.positions, scales).all())


def _stretched(prior: ModelPrior) -> Array:
    """The coefficients, but for the log of a family's parameter, and their unknown centres."""
    positions = [a.target.positions for a in prior.assignments if not isinstance(a.prior, LogOf)]
    centres = [part.shifted_by for part in prior.joint.parts if part.shifted_by is not None]
    return np.concatenate([np.array(centres, int), *positions])
