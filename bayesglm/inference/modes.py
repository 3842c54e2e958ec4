"""Find a model's mode with few passes over its rows, and look for other modes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from bayesglm.arrays import Array
from bayesglm.errors import FitError
from bayesglm.inference.kinks import kinked_mode
from bayesglm.inference.log_joint import Likelihood, LogJoint, prior_terms
from bayesglm.inference.newton import Curvature, Expansion, Mode, climb
from bayesglm.inference.starts import subset_fits
from bayesglm.inference.subsample import Subsample, subsample
from bayesglm.inference.terms import Differentiable, NormalTerm, Term

# Rows times parameters, counted as five at least, from which a start on a sample repays its cost.
_MANY_VALUES = 500_000
_MOST_SAMPLED = 100_000
_ROWS_PER_PARAMETER = 50
_SEARCHED_ROWS = 2000
_MOST_RIVALS = 4
_NEGLIGIBLE_NATS = 12.0


def main_mode(likelihood: Likelihood, prior: tuple[Term, ...], exact: bool = True) -> Mode:
    """The mode that is reached from the model's own starting values.

    Unless `exact`, a hundredth of an sd is near enough; at a kink, a point well inside will do.
    """
    problem = likelihood.problem
    if not problem.family.smooth:
        return _at_kink(likelihood, prior, exact)
    if problem.rows.n_rows <= problem.rows.block_rows:
        return climb(LogJoint(likelihood.whole() + prior), problem.start, 1e-10 if exact else 1e-4)
    target = LogJoint((likelihood, *prior))
    if (here := _approach(likelihood, prior, 1e-5)) is None:
        return climb(target, problem.start)
    return climb(target, here, tolerance=1e-4 if here.decrement < 1e-4 else 1e-6)


def _at_kink(likelihood: Likelihood, prior: tuple[Term, ...], exact: bool) -> Mode:
    """Newton's steps on the family's average curvature come close, but never settle."""
    problem, target = likelihood.problem, LogJoint((likelihood, *prior))
    near = climb(target, problem.start, 0.05 * len(problem.start), 30)
    if not (
        exact and all(part.density.smooth and not part.depends for part in problem.prior.parts)
    ):
        return near
    if (theta := kinked_mode(problem, near.last.origin, np.array([], int))) is None:
        return near
    # At the peak, some slope between those on either side of each kink makes the gradient zero.
    peak = replace(Expansion.of(target, theta), gradient=np.zeros(len(theta)))
    return Mode(peak, peak.curvature.definite)


def subsampled_mode(
    likelihood: Likelihood, prior: tuple[Term, ...], rng: np.random.Generator
) -> tuple[Mode, Subsample] | None:
    """The mode and a fold around it from one full Hessian; None where that shortcut fails.

    Close to the mode, the last steps are the work of a few rows, such as those of a rare level,
    so they can be taken on the fold.
    """
    # A last step of half an sd per parameter is no more than the fold has to cover anyway.
    target, near = LogJoint((likelihood, *prior)), len(likelihood.problem.start) / 4
    here = _approach(likelihood, prior, near)
    for _ in range(6):
        if here is None or not here.finite or not here.curvature.definite:
            return None
        if here.decrement > max(100, len(here.origin)):
            here = climb(target, here, tolerance=max(100, len(here.origin)), most_steps=20).last
        rows = subsample(likelihood, prior, here, rng)
        mode = climb(LogJoint(rows.terms + prior), here, 1e-8, 50)
        if not mode.regular:
            return None
        surprise = (mode.theta - here.origin - here.step) @ here.curvature.lower
        foreseen = here.decrement < 2 * near and np.abs(surprise).max() < 0.15
        if foreseen or not rows.error_variance:
            return mode, rows
        gradient = target.evaluate(mode.theta, 1)[1]
        if np.abs(gradient @ mode.last.curvature.root).max() < 0.01:
            return mode, rows
        here = Expansion.of(target, mode.theta)
    return None


def _approach(
    likelihood: Likelihood, prior: tuple[Term, ...], tolerance: float
) -> Expansion | None:
    """An expansion near the mode, found from a sample; None unless the rows are very many."""
    problem = likelihood.problem
    n_rows, start = problem.rows.n_rows, problem.start
    sampled = max(min(n_rows // 32, _MOST_SAMPLED), _ROWS_PER_PARAMETER * len(start))
    if n_rows < max(_MANY_VALUES / max(len(start), 5), 4 * sampled):
        return None
    # Random rows, since every 32nd could fall in step with a pattern in the data.
    positions = np.sort(np.random.default_rng(0).integers(n_rows, size=sampled))
    sample = LogJoint(likelihood.terms(positions, np.full(sampled, n_rows / sampled)) + prior)
    rough = climb(sample, start, tolerance=30 * len(start), most_steps=30)
    target = LogJoint((likelihood, *prior))
    theta = _coast(target, rough.theta, rough.last.curvature, tolerance, 2.5 * len(start) / sampled)
    here = Expansion.of(target, theta)
    return here if here.finite and rough.regular else None


def _coast(
    target: Differentiable, theta: Array, curvature: Curvature, tolerance: float, rate: float
) -> Array:
    """Take steps on a borrowed Hessian, which need gradients only, while they converge fast.

    `rate` is the expected ratio of each squared step to the one before.
    """
    best, best_density, previous, slope = theta, -np.inf, np.inf, np.zeros(len(theta))
    for _ in range(8):
        log_density, gradient = target.evaluate(theta, 1)
        if not log_density > best_density:
            return best
        moved, change = theta - best, slope - gradient
        if (secant := moved @ change) > 0:
            # One BFGS update repairs the Hessian along the last step, where it has proved wrong.
            along = moved @ gradient / secant
            step = curvature.solve(gradient - along * change)
            step += (along - change @ step / secant) * moved
        else:
            step = curvature.solve(gradient)
        decrement = gradient @ step
        if not decrement < previous / 3:
            return theta
        best, best_density, slope, theta = theta, log_density, gradient, theta + step
        if decrement * (decrement / previous or rate) < tolerance:
            break
        previous = decrement
    return theta


def all_modes(
    main: Mode,
    target: Differentiable,
    starts: Iterator[Array] | list[Array],
    negligible: float = _NEGLIGIBLE_NATS,
) -> tuple[Mode, ...]:
    """`main` and the other modes reached from `starts` that hold any mass, heaviest first."""
    found = [main]
    for start in starts:
        with suppress(FitError):
            mode = climb(target, start, tolerance=1e-2, most_steps=60)
            if any(_same(mode, known) for known in found):
                continue
            mode = climb(target, mode.last, tolerance=1e-6, most_steps=30)
            if mode.regular and not any(_same(mode, known) for known in found):
                found.append(mode)
    heaviest, *others = sorted(found, key=lambda mode: -mode.log_mass)
    return heaviest, *(mode for mode in others if heaviest.log_mass - mode.log_mass < negligible)


def _same(one: Mode, other: Mode) -> bool:
    gap = one.theta - other.theta
    return bool(gap @ one.last.curvature.matrix @ gap < 0.01)


def other_starts(
    likelihood: Likelihood, target: Differentiable, main: Mode, rng: np.random.Generator
) -> Iterator[Array]:
    """Starts on either side of each conflict that heavy tails can leave unresolved."""
    problem = likelihood.problem
    heavy = [part for part in problem.prior.parts if part.density.heavy_tailed]
    sd = np.sqrt(np.diag(main.last.curvature.covariance))
    tether = NormalTerm(np.diag(1e-2 / sd), 1e-2 * main.theta / sd, 0.0)

    if heavy:
        # The prior gives way to the data, or the data to the prior.
        yield climb(LogJoint((likelihood, tether)), main.theta, 1e-2, 20).theta
        for part in heavy:
            combinations = part.combinations()
            gaps = part.loc - combinations @ main.theta[part.columns]
            for row in np.argsort(-np.abs(gaps / part.scale))[:8]:
                towards = main.last.curvature.covariance[:, part.columns] @ combinations[row]
                yield main.theta + towards * gaps[row] / (combinations[row] @ towards[part.columns])

    if problem.family.heavy_tailed:
        yield from _around_outliers(likelihood, target, main, rng)


def _around_outliers(
    likelihood: Likelihood, target: Differentiable, main: Mode, rng: np.random.Generator
) -> Iterator[Array]:
    """Fits to subsets of the rows; of many rows, only the rival modes that a sample shows."""
    problem = likelihood.problem
    n_rows, count = problem.rows.n_rows, max(_SEARCHED_ROWS, 10 * len(problem.start))
    if n_rows <= 2 * count:
        yield from subset_fits(likelihood, np.arange(n_rows), target, main, rng)
        return
    rows = np.sort(rng.choice(n_rows, count, replace=False))
    weighted = likelihood.terms(rows, np.full(count, n_rows / count))
    sample = LogJoint(weighted + prior_terms(problem.prior))
    own = climb(sample, main.theta, 1e-6, 60)
    # The sample gives a difference in log density to within a few nats times n / sqrt(count).
    slack = _NEGLIGIBLE_NATS + 10 * n_rows / np.sqrt(count)
    rivals = all_modes(own, sample, subset_fits(likelihood, rows, sample, own, rng), slack)
    yield from [mode.theta for mode in rivals if mode is not own][:_MOST_RIVALS]
