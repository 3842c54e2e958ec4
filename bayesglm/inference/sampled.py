"""What the sampling routes share: their budget, and the verdict on their draws."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesglm.arrays import Array
from bayesglm.inference.fit import Check
from bayesglm.inference.task import SamplingTask
from bayesglm.inference.tolerances import (
    MEANS_LEEWAY,
    MOST_DIVERGENT,
    MOST_RHAT,
    MOST_SUBSAMPLE_ERROR,
)
from bayesglm.posterior.draws import Draws

_MOST_STORED_VALUES = 3e7
_FEWEST_TO_PASS = 500


@dataclass(frozen=True)
class Budget:
    """Limits on a sampling route. They count work, not time, so that results are repeatable.

    Attributes
    ----------
    work : float
        Row evaluations allowed; a hundred million take about a second.
    draws : int or None
        The number of draws that the user asked for, which overrides the other limits.
    """

    work: float
    draws: int | None = None

    @property
    def too_few(self) -> bool:
        """Whether the draws asked for could not pass the check even if they were independent."""
        return self.draws is not None and self.draws < _FEWEST_TO_PASS

    def most_draws(self, work_per_draw: float, size: int, cap: int) -> int:
        """How many draws are affordable."""
        return self.draws or int(min(self.work / work_per_draw, _MOST_STORED_VALUES / size, cap))


def verdict(
    task: SamplingTask,
    draws: Draws,
    figures: dict[str, float],
    fault: str,
    shares: Array,
    rng: np.random.Generator,
) -> Check:
    """The check on some draws, given any `fault` in all of them and each quantity's error."""
    if not fault and task.exact is not None:
        theta = draws.sample(8, rng)
        gaps = task.exact.evaluate(theta, 0)[0] - task.target.evaluate(theta, 0)[0]
        figures = {**figures, "fold_error": float(np.std(gaps))}
        if not figures["fold_error"] <= MOST_SUBSAMPLE_ERROR * max(1, theta.shape[1] / 50) ** 0.5:
            fault = "too many rows are far from quadratic to be evaluated at every draw"
    if fault:
        return Check.failed(
            fault,
            "Use tighter priors or fewer terms, or ask for more draws with fit(draws=...).",
            figures,
        )
    if (worst := (shares := with_leeway(task, shares)).max()) > 1:
        sizes = np.abs(task.reported.combinations)
        # A level's mean holds its own coefficient less that column's centre.
        own = np.where(_of_means(task, shares)[:, None], sizes > 0.5, sizes == 1)
        at_fault = np.asarray(own[shares > 1].any(axis=0))
        wanted = float(f"{min(1.3 * len(draws.weights) * worst**2, 1e7) + 500:.2g}")
        advice = f"Ask for more with fit(draws={wanted:.0f}), or use tighter priors."
        fault = f"{len(draws.weights):,} draws leave too large a Monte Carlo error"
        return Check.failed(fault, advice, figures, at_fault)
    error = figures["monte_carlo_error"]
    count = len(draws.weights)
    return Check(True, f"{count:,} draws leave a Monte Carlo error of {error:.3f} sd.", figures)


def natural(task: SamplingTask, draws: Draws) -> Draws:
    """Draws in the sampled coordinates, as draws of the parameters."""
    parameters = task.reported.parameters
    return draws if parameters is None else Draws(parameters(draws.values), draws.weights)


def with_leeway(task: SamplingTask, shares: Array) -> Array:
    """Each quantity's error as a share of that at which the check fails."""
    return np.where(_of_means(task, shares), shares / MEANS_LEEWAY, shares)


def _of_means(task: SamplingTask, shares: Array) -> Array:
    return np.arange(len(shares)) >= len(shares) - task.reported.means


def disagreement(figures: dict[str, float]) -> str:
    """What is wrong with a set of chains; empty if nothing is."""
    if figures["rhat"] > MOST_RHAT:
        return f"the chains disagree (nested R-hat is {figures['rhat']:.4g})"
    if figures.get("divergent_share", 0) > MOST_DIVERGENT:
        return f"{figures['divergent_share']:.0%} of the trajectories diverged"
    return ""
