"""What every approximate route starts from: a log density in memory, and its modes."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass

import numpy as np

from bayesglm.inference.log_joint import Likelihood, LogJoint, prior_terms
from bayesglm.inference.modes import all_modes, main_mode, other_starts, subsampled_mode
from bayesglm.inference.newton import Mode, climb
from bayesglm.inference.problem import Problem
from bayesglm.inference.subsample import Subsample, subsample
from bayesglm.inference.task import Reported, SamplingTask
from bayesglm.inference.terms import Term
from bayesglm.inference.walls import Walls, inside_walls

_WORTH_SUBSAMPLING = 5_000


@dataclass(frozen=True, eq=False)
class ModalTask(SamplingTask):
    """A task that the Gaussian routes can work on too.

    Attributes
    ----------
    modes : tuple of Mode
        The modes that hold any mass, heaviest first.
    smooth : bool
        Whether the log density has no kink.
    heavy_tailed : bool
        Whether the likelihood may be far from log-concave.
    """

    target: Term
    _: KW_ONLY
    modes: tuple[Mode, ...]
    smooth: bool = True
    heavy_tailed: bool = False

    @property
    def multimodal(self) -> bool:
        return len(self.modes) > 1


def find_modes(problem: Problem, rng: np.random.Generator, textbook: bool = False) -> ModalTask:
    """Find the modes of a model and bring its log joint into memory.

    `textbook` asks for a mode and Hessian from all the rows, never from a stand-in.
    """
    likelihood, prior = Likelihood(problem), prior_terms(problem.prior)
    exact = LogJoint((likelihood, *prior))
    heavy = problem.family.heavy_tailed or any(p.density.heavy_tailed for p in problem.prior.parts)
    main, rows = mode_in_memory(likelihood, prior, rng, textbook)
    modes: tuple[Mode, ...] = (main,)
    if heavy:
        searched = exact if rows.error_variance else LogJoint(rows.terms + prior)
        modes = all_modes(main, searched, other_starts(likelihood, searched, main, rng))
    if rows.error_variance and len(modes) > 1:
        rows = Subsample((likelihood,), 0.0)
    elif modes[0] is not main:
        rows = _in_memory(likelihood, prior, modes[0], rng)
    walls = _walls_around(likelihood, modes[0])
    # A row that is linear up to its wall may have been folded away.
    fence = (walls.logs(np.zeros(len(walls.offsets))),) if walls and rows.error_variance else ()
    return ModalTask(
        LogJoint(rows.terms + prior + fence),
        Reported.of(problem),
        likelihood.left_out if problem.prior.has_evidence else None,
        exact if rows.error_variance else None,
        rows.error_variance,
        walls=walls,
        modes=modes,
        smooth=problem.smooth,
        heavy_tailed=problem.family.heavy_tailed,
    )


def mode_in_memory(
    likelihood: Likelihood,
    prior: tuple[Term, ...],
    rng: np.random.Generator,
    textbook: bool = False,
) -> tuple[Mode, Subsample]:
    """The main mode, and the likelihood or a stand-in for it around that."""
    problem = likelihood.problem
    shortcut = _worth_subsampling(problem) and problem.family.smooth and not textbook
    if not (shortcut and _heads_for_a_wall(likelihood, prior)):
        if shortcut and (quick := subsampled_mode(likelihood, prior, rng)):
            return quick
        main = main_mode(likelihood, prior, exact=textbook)
        if main.regular or not _walls_around(likelihood, main):
            return main, _in_memory(likelihood, prior, main, rng)
    main, barriers = inside_walls(likelihood, prior)
    return main, _in_memory(likelihood, prior + barriers, main, rng)


def _heads_for_a_wall(likelihood: Likelihood, prior: tuple[Term, ...]) -> bool:
    """Whether a sample's mode lies beyond one. Newton's steps would take many passes to tell."""
    problem, count = likelihood.problem, _WORTH_SUBSAMPLING
    if not problem.family.has_edge:
        return False
    rows = np.sort(np.random.default_rng(0).integers(problem.rows.n_rows, size=count))
    sample = likelihood.terms(rows, np.full(count, problem.rows.n_rows / count))
    peak = climb(LogJoint(sample + prior), problem.start, len(problem.start), 30)
    return bool(_walls_around(likelihood, peak))


def _walls_around(likelihood: Likelihood, mode: Mode) -> Walls | None:
    return Walls.around(likelihood, mode.last.origin, mode.last.curvature)


def _in_memory(
    likelihood: Likelihood, prior: tuple[Term, ...], mode: Mode, rng: np.random.Generator
) -> Subsample:
    """The likelihood as it is or, given many rows, a stand-in for it around the mode."""
    if _worth_subsampling(likelihood.problem):
        return subsample(likelihood, prior, mode.last, rng)
    return Subsample(likelihood.whole(), 0.0)


def _worth_subsampling(problem: Problem) -> bool:
    return problem.rows.n_rows > _WORTH_SUBSAMPLING
