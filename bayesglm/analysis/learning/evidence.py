"""The evidence as a function of one hyperparameter."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayesglm.analysis.diagnostics import evidence_of
from bayesglm.arguments import positions_of
from bayesglm.arrays import Array
from bayesglm.errors import FitError, InputError, UndefinedError
from bayesglm.families import Extra
from bayesglm.fitting.estimates import Estimates
from bayesglm.fitting.fit import FittedModel
from bayesglm.fitting.spec import ModelSpec
from bayesglm.inference import plan
from bayesglm.inference.hyper.conditioning import given
from bayesglm.inference.problem import Problem
from bayesglm.priors.joint import PriorPart

_POINTS = 25
_DROP_NATS = 10.0
_STEPS = np.array([0.03, 0.1, 0.3, 0.75, 1.5, 2.5, 3.5, 4.6])


@dataclass(frozen=True, eq=False)
class Hyperparameter:
    """A hyperparameter that can be held at any value t of an unbounded scale.

    Attributes
    ----------
    name, label : str
        What users call it, and what an axis does.
    status : {"learned", "fixed", "posterior median"}
    at : float
        The t of that value.
    natural : callable
        From t to the value as it is printed.
    problem : callable
        From t to the problem with the value held.
    unit : float
        A sizeable change in t.
    """

    name: str
    label: str
    status: str
    at: float
    natural: Callable[[Any], Any]
    problem: Callable[[float], Problem]
    unit: float = 1.0

    def evidence(self, t: float) -> tuple[float, bool]:
        """The log evidence, NaN where there is no fit, and whether it can be trusted."""
        try:
            fit = plan.fit(self.problem(t))
            found = fit.evidence
        except FitError:
            return np.nan, False
        assert found is not None
        return found.value, not found.doubt

    def curve(self) -> tuple[Array, Array, Array]:
        """Values of t around `at` and the peak, the log evidence there, and whether it is sound."""
        found = {self.at: self.evidence(self.at)}
        for side in -1, 1:
            best = found[self.at][0]
            for t in self.at + side * self.unit * _STEPS:
                found[t] = self.evidence(t)
                best = np.fmax(best, found[t][0])
                if not found[t][0] > best - _DROP_NATS:
                    break
        while len(found) < _POINTS:
            known = np.sort(list(found))
            log_evidence = np.array([found[t][0] for t in known])
            drops = np.fmin(np.nanmax(log_evidence) - log_evidence, _DROP_NATS) / _DROP_NATS
            widest = np.hypot(np.diff(known) / np.ptp(known), np.diff(drops) / 2).argmax()
            middle = known[widest : widest + 2].mean()
            found[middle] = self.evidence(middle)
        known = np.sort(list(found))
        log_evidence, sound = np.array([found[t] for t in known]).T
        return known, log_evidence, sound.astype(bool)


def choose_hyperparameter(results: FittedModel, name: str | None) -> Hyperparameter:
    """The named hyperparameter, or else the one that the evidence is most often asked about."""
    evidence_of(results.estimates)  # it says why, where there is none
    model = results.model
    free = list(_free(results))
    of_prior = [hyper for hyper, own in free if own]
    extras = [hyper for hyper, own in free if not own] + list(_fixed_extras(model))
    learned = [hyper for hyper in extras if hyper.status == "learned"]
    hypers: dict[str, Hyperparameter] = {}
    for hyper in (*of_prior, *learned, *_fixed_scale(model), *extras):
        hypers.setdefault(hyper.name, hyper)
    if not hypers:
        raise UndefinedError(
            "The model has no prior scale and no extra parameter to plot the evidence against."
        )
    if name is not None and not isinstance(name, str):
        raise InputError(f"name must be one of {', '.join(hypers)}; got {name!r}.")
    return list(hypers.values())[0 if name is None else positions_of(name, list(hypers))[0]]


def _free(results: FittedModel) -> Iterator[tuple[Hyperparameter, bool]]:
    """The reported hyperparameters, each with whether it is the prior's own."""
    model, posterior = results.model, results.fit.posterior
    for group in model.parameters:
        for at, name in enumerate(group.names if group.kind in ("extra", "hyper") else ()):
            position = group.place.start + at
            learned = position in model.prior.joint.learned
            if learned:
                value = posterior.mean[position]
            elif len(group.names) == 1 and not group.derived:
                marginal = posterior.marginals(group.matrix, group.place)
                value = marginal.quantile(np.array([0.5]))[0, 0]
            else:
                continue
            status = "learned" if learned else "posterior median"
            held = partial(_held, model.problem, position)
            natural = group.transform or np.asarray
            # A location is in the units of the coefficients that share it.
            unit = 1.0 if group.transform else _spread(results.estimates)
            yield (
                Hyperparameter(name, name, status, float(value), natural, held, unit),
                group.kind == "hyper",
            )


def _spread(estimates: Estimates) -> float:
    own = estimates.coefficients
    return float(np.nanstd(estimates.mean[own]) + np.nanmean(estimates.sd[own]))


def _held(problem: Problem, position: int, t: float) -> Problem:
    theta = problem.start.copy()
    theta[position] = t
    return given(problem, np.array([position]), theta)


def _fixed_extras(model: ModelSpec) -> Iterator[Hyperparameter]:
    def problem(extra: Extra, t: float) -> Problem:
        family = model.family.replace(**{extra.name: float(extra.natural(t))})
        return replace(model.problem, family=family)

    for extra in model.family.extras:
        if extra.fixed is not None:
            at = float(extra.unconstrained(extra.fixed))
            yield Hyperparameter(
                extra.name, extra.name, "fixed", at, extra.natural, partial(problem, extra)
            )


def _fixed_scale(model: ModelSpec) -> Iterator[Hyperparameter]:
    """The scale of the slopes' fixed priors or, if they differ in it, a factor on them all."""
    mean, prior = model.coefficients[0], model.prior.joint
    columns = [at for at in range(mean.width) if at != mean.columns.intercept]
    slopes = mean.in_every_vector(np.array(columns, int))

    def covered(part: PriorPart) -> Array:
        chosen = np.isin(part.columns, slopes) & (part.density.proper and not part.depends)
        if part.mixing is None:
            return chosen
        only_intercept = len(part.scale) == 1 and not chosen.all()
        return np.full(len(part.scale), chosen.any() and not only_intercept)

    pairs = [(part, covered(part)) for part in prior.parts]
    scales = np.concatenate([np.empty(0), *(part.scale[chosen] for part, chosen in pairs)])
    if not len(scales):
        return
    joint = any(
        chosen.any() and (part.mixing is not None or part.scaled_by is not None)
        for part, chosen in pairs
    )
    shared = not joint and np.ptp(scales) == 0
    at = float(np.log(scales[0])) if shared else 0.0

    def problem(t: float) -> Problem:
        parts = (replace(p, scale=p.scale * np.exp((t - at) * chosen)) for p, chosen in pairs)
        return replace(model.problem, prior=replace(prior, parts=tuple(parts)))

    label = "prior_scale" if shared else "factor on the scales of the slopes' priors"
    yield Hyperparameter("prior_scale", label, "fixed", at, np.exp, problem)
