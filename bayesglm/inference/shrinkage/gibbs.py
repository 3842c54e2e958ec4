"""Run many chains under a sparse prior until they are accurate, and check them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesglm.arrays import Array
from bayesglm.inference.accuracy import nested_rhat
from bayesglm.inference.fit import Fit
from bayesglm.inference.goal import Goal
from bayesglm.inference.log_joint import Likelihood, LogJoint
from bayesglm.inference.sampled import Budget, disagreement, verdict
from bayesglm.inference.shrinkage import judge
from bayesglm.inference.shrinkage.conditional import completed
from bayesglm.inference.shrinkage.evidence import bridged_evidence
from bayesglm.inference.shrinkage.moves import State, Sweep, from_prior
from bayesglm.inference.shrinkage.quadratic import Quadratic
from bayesglm.inference.tolerances import MOST_RHAT
from bayesglm.posterior.draws import Draws
from bayesglm.priors.tails import heavy_scales
from bayesglm.progress import out_of_time, report

_SUPERCHAINS = 16
_WINDOWS = (12, 16, 20, 12)
_FIRST_DRAWS, _MOST_DRAWS = 2**13, 2**17
# The work after which rarely included coefficients are judged more leniently, and the limit.
_EASY_WORK, _WORK = 1e8, 2e9
_LENIENT = (
    " For coefficients that are almost surely zero, that is in units of half their standard error"
    " and not of their tiny posterior sd."
)
_HEAVY = " The prior's scale has a heavy tail: rely on its median and limits, not its mean and sd."


def fit(model: Quadratic, draws: int | None, rng: np.random.Generator) -> Fit:
    """Sample the coefficients and their scales together."""
    chains = 128 if model.size <= 64 else 64
    sweep, theta = _warm_up(Sweep.of(model), _starts(model, chains, rng), rng)
    model, quantities = sweep.model, judge.reported(sweep.model)
    work, size = sweep.work(theta), theta.shape[1]
    most = max(Budget(_WORK, draws).most_draws(work, size, _MOST_DRAWS) // chains, 4)
    easy = min(Budget(_EASY_WORK, draws).most_draws(work, size, _MOST_DRAWS) // chains, most)

    states: list[State] = []
    length = max(-(-draws // chains), 4) if draws else min(_FIRST_DRAWS // chains, most)
    while True:
        while len(states) < length:
            report("Sampling", len(states) / length)
            states.append(sweep.move(theta, rng)[0])
            theta = states[-1].theta
            length = max(len(states), 4) if out_of_time() else length
        run = np.stack([state.theta for state in states], axis=1)
        found = Draws(run.reshape(-1, size), np.full(chains * length, 1 / (chains * length)))
        values = quantities.values(found.values)
        figures, share = _figures(model, found, values, chains)
        wanted = length * max(share**2 * 1.1, 1.25)
        lenient = share > 1 and (wanted > easy or length >= most)
        if lenient:
            blurred = judge.blurred(model, found.values, values)
            figures, share = _figures(model, found, blurred, chains)
            wanted = length * max(share**2 * 1.1, 1.25)
        hopeless = wanted > 8 * most and length * chains > 2 * _FIRST_DRAWS
        if (
            (share <= 1 and figures["rhat"] <= MOST_RHAT)
            or length >= most
            or hopeless
            or out_of_time()
        ):
            break
        length = int(min(wanted, 3 * length, most))

    goal = _goal(model)
    own = Draws(found.values[:, : model.size], found.weights)
    check = verdict(
        goal, own, figures, disagreement(figures), np.full(len(quantities.logged), share), rng
    )
    if check.passed:
        heavy = bool(heavy_scales(model.problem.prior, 4))
        check = replace(check, verdict=check.verdict + _LENIENT * lenient + _HEAVY * heavy)
    heights = np.stack([state.height + state.remainder for state in states], axis=1)
    seed = rng.integers(2**63)
    find = goal.evidence(lambda: bridged_evidence(model, run, heights, np.random.default_rng(seed)))
    return Fit("mcmc", found, check, find, work * len(found.weights))


def _goal(model: Quadratic) -> Goal:
    problem, quantities = model.problem, judge.reported(model)
    if model.rows is None:
        return Goal(LogJoint(()), quantities, float if problem.prior.has_evidence else None)
    likelihood, variance = Likelihood(problem), model.rows.error_variance
    return Goal(
        model.steady,
        quantities,
        likelihood.left_out if problem.prior.has_evidence else None,
        LogJoint((likelihood, *model.plain_terms)) if variance else None,
        variance,
    )


def _starts(model: Quadratic, chains: int, rng: np.random.Generator) -> Array:
    """A start for each superchain, as far apart as the quadratic can be trusted."""
    safe = np.tile(model.start, (_SUPERCHAINS, 1))
    apart, heights = completed(model, from_prior(model, safe, rng), rng)
    usable = np.abs(model.remainder(apart)[0] - model.remainder(safe)[0]) < 20 + model.size
    starts = np.where((usable & np.isfinite(heights))[:, None], apart, safe)
    return starts.repeat(chains // _SUPERCHAINS, axis=0)


def _warm_up(sweep: Sweep, theta: Array, rng: np.random.Generator) -> tuple[Sweep, Array]:
    """Tune the moves and the quadratic. Many scales, or a rough quadratic, take longer."""
    patience = 1 + (sweep.model.rows is not None or sweep.model.size > 64)
    for stage, window in enumerate(_WINDOWS):
        visited = []
        for index in range(window * patience):
            report("Warming up", (sum(_WINDOWS[:stage]) + index / patience) / sum(_WINDOWS))
            state, rates = sweep.move(theta, rng)
            sweep, theta = sweep.tuned(rates), state.theta
            visited.append(theta)
            if out_of_time():
                return sweep, theta
        if stage < len(_WINDOWS) - 1:
            recent, model = np.vstack(visited[len(visited) // 3 :]), sweep.model
            if model.rows is not None:
                spread = np.atleast_2d(np.cov(recent[:, : model.size].T))
                model = model.refitted(theta[:, : model.size], spread / 2)
            sweep = replace(sweep.aligned(recent), model=model)
    return sweep, theta


def _figures(
    model: Quadratic, draws: Draws, values: Array, chains: int
) -> tuple[dict[str, float], float]:
    """The measurements, and the worst error as a share of what the targets allow."""
    share, error = judge.errors(model, draws.values, values, draws.weights, chains)
    moving = values[:, np.ptp(values, axis=0) != 0]
    rhat = nested_rhat(moving.reshape(chains, len(values) // chains, -1), _SUPERCHAINS).max(
        initial=1
    )
    # A coefficient that never left zero has an sd that the draws say nothing about.
    if moving.shape != values.shape:
        share = 1e3
    figures = {
        "rhat": float(np.nan_to_num(rhat, nan=np.inf)),
        "effective_size": 1 / max(error, 1e-9) ** 2,
        "monte_carlo_error": error,
    }
    return figures, min(share / 2, 1e3)
