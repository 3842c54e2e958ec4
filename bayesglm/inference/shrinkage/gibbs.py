"""Many short chains under a sparse prior, checked as in Margossian and others (2024)."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesglm.arrays import Array
from bayesglm.inference.accuracy import nested_rhat
from bayesglm.inference.fit import Fit
from bayesglm.inference.log_joint import Likelihood, LogJoint
from bayesglm.inference.sampled import Budget, disagreement, verdict
from bayesglm.inference.shrinkage import judge
from bayesglm.inference.shrinkage.conditional import completed
from bayesglm.inference.shrinkage.evidence import bridged_evidence
from bayesglm.inference.shrinkage.moves import Sweep, from_prior
from bayesglm.inference.shrinkage.quadratic import Quadratic
from bayesglm.inference.task import Reported, SamplingTask
from bayesglm.inference.tolerances import (
    MOST_FACTORED,
    MOST_RHAT,
    MOST_SHRUNK,
    SCANNED_WORK,
    SHRINKAGE_WORK,
    STRICT_SHRINKAGE_WORK,
)
from bayesglm.posterior.draws import Draws
from bayesglm.posterior.selection import Selection
from bayesglm.priors.tails import heavy_scales
from bayesglm.progress import out_of_time, report

_SUPERCHAINS = 16
_WINDOWS = (12, 16, 20, 12)
_FIRST_DRAWS, _MOST_DRAWS = 2**13, 2**17
# Past this many parameters memory limits the draws before time does, so every other sweep is
# stored; those are close to independent.
_MOST_UNTHINNED = 1_200
# The values that a warm-up window remembers: 64 MB.
_MOST_VISITED = 2**23
_LENIENT = (
    " For coefficients that are almost surely zero, that is in units of half their standard error"
    " and not of their tiny posterior sd."
)
_HEAVY = " The prior's scale has a heavy tail: rely on its median and limits, not its mean and sd."


def fit(model: Quadratic, draws: int | None, rng: np.random.Generator) -> Fit:
    """Sample the coefficients and their scales together."""
    sweep = Sweep.of(model)
    thinning = 1 if sweep.active is None or model.size <= _MOST_UNTHINNED else 2
    # More chains share the interpreter's cost of a scan, but each has to warm up.
    chains = 128 if model.size <= MOST_FACTORED else 64 if model.size <= MOST_SHRUNK else 32
    sweep, theta = _warm_up(sweep, _starts(sweep, chains, rng), rng)
    model, quantities = sweep.model, judge.reported(sweep.model)
    work, size = thinning * sweep.work(theta), theta.shape[1]
    # The local scales are not counted, so the draws take up to twice the usual memory: 480 MB.
    easy, most = (
        max(Budget(limit).most_draws(work, size - len(model.local), _MOST_DRAWS) // chains, 4)
        for limit in (
            STRICT_SHRINKAGE_WORK,
            SHRINKAGE_WORK if sweep.active is None else SCANNED_WORK,
        )
    )
    if draws:
        easy = most = max(-(-draws // chains), 4)

    run, length = np.empty((chains, 0, size)), most if draws else min(_FIRST_DRAWS // chains, most)
    while True:
        done, run = run.shape[1], np.pad(run, ((0, 0), (0, length - run.shape[1]), (0, 0)))
        while done < length:
            report("Sampling", done / length)
            for _ in range(thinning):
                theta = sweep.move(theta, rng)[0].theta
            run[:, done], done = theta, done + 1
            length = min(max(done, 2), length) if out_of_time() else length
        run = np.ascontiguousarray(run[:, :length])
        flat, weights = run.reshape(-1, size), np.full(chains * length, 1 / (chains * length))
        switches = model.problem.prior.switches
        found = Selection(flat, weights, switches, weights @ flat[:, switches])
        values = quantities.values(found.values)
        figures, share = _figures(model, found, values, chains)
        wanted = length * max(share**2 * 1.1, 1.25)
        lenient = share > 1 and (wanted > easy or length >= most)
        if lenient:
            values = judge.with_least_sd(model, found.values, values)
            figures, share = _figures(model, found, values, chains)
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

    task = _task(model)
    own = Draws(found.values[:, : model.size], found.weights)
    check = verdict(task, own, figures, disagreement(figures), np.array([share]), rng)
    if check.passed:
        heavy = bool(heavy_scales(model.problem.prior, 4))
        check = replace(check, verdict=check.verdict + _LENIENT * lenient + _HEAVY * heavy)
    elif model.size > MOST_SHRUNK:
        cost = f" With so many columns, each 1,000 draws take {8e-6 * size:.2g} GB."
        check = replace(check, verdict=check.verdict + cost)
    seed = rng.integers(2**63)
    find = task.evidence(lambda: bridged_evidence(model, run, np.random.default_rng(seed)))
    return Fit("mcmc", found, check, find, work * len(found.weights))


def _task(model: Quadratic) -> SamplingTask:
    # The scales tie the parameters together, so they pass or fail as one.
    problem, quantities = model.problem, Reported(np.ones((1, 1)), np.zeros(1, bool), 2.0)
    if model.rows is None:
        return SamplingTask(LogJoint(()), quantities, float if problem.prior.has_evidence else None)
    likelihood, variance = Likelihood(problem), model.rows.error_variance
    return SamplingTask(
        model.steady,
        quantities,
        likelihood.left_out if problem.prior.has_evidence else None,
        LogJoint((likelihood, *model.plain_terms)) if variance else None,
        variance,
    )


def _starts(sweep: Sweep, chains: int, rng: np.random.Generator) -> Array:
    """A start for each superchain, as far apart as the quadratic can be trusted."""
    model = sweep.model
    safe = np.tile(model.start, (_SUPERCHAINS, 1))
    apart = from_prior(model, safe, rng)
    if sweep.active is not None:
        # From dense starts a scan is slow to thin out, so these leave from one coefficient
        # unshrunk to a twentieth as many as the data could fix; more follow as sigma falls.
        most = min(model.problem.rows.n_rows, len(model.sparse)) / 20
        ratios = model.precisions(apart) * model.normals(apart)[1] ** 2
        for part in model.dependent:
            if part.local is not None and part.local[0] not in model.problem.prior.switches:
                assert part.scaling is not None
                shares = np.geomspace(1, max(most, 10), _SUPERCHAINS) / len(model.sparse)
                edges = np.diag(
                    np.quantile(ratios[:, part.columns], 1 - shares.clip(max=1), axis=1)
                )
                common = np.setdiff1d(part.scaling.positions, part.local)
                apart[:, common] -= np.log(edges.clip(min=1))[:, None] / 2
        apart[:, model.sparse] = 0
        return apart.repeat(chains // _SUPERCHAINS, axis=0)
    apart, log_densities = completed(model, apart, rng)
    usable = np.abs(model.remainder(apart)[0] - model.remainder(safe)[0]) < 20 + model.size
    starts = np.where((usable & np.isfinite(log_densities))[:, None], apart, safe)
    return starts.repeat(chains // _SUPERCHAINS, axis=0)


def _warm_up(sweep: Sweep, theta: Array, rng: np.random.Generator) -> tuple[Sweep, Array]:
    """Tune the moves and the quadratic. Many scales, or a rough quadratic, take longer."""
    patience = 1 + (sweep.model.rows is not None or sweep.model.size > _MOST_UNTHINNED)
    for stage, window in enumerate(_WINDOWS):
        visited = []
        for index in range(window * patience):
            report("Warming up", (sum(_WINDOWS[:stage]) + index / patience) / sum(_WINDOWS))
            state, rates = sweep.move(theta, rng)
            sweep, theta = sweep.tuned(rates), state.theta
            visited.append(theta)
            del visited[: -max(_MOST_VISITED // theta.size, 2)]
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
