"""What every approximate route starts from: a log density in memory, and its modes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesglm.arrays import Array
from bayesglm.inference.fit import Evidence
from bayesglm.inference.fold import Fold, fold
from bayesglm.inference.log_joint import Likelihood, LogJoint, prior_terms
from bayesglm.inference.modes import all_modes, main_mode, other_starts
from bayesglm.inference.newton import Mode
from bayesglm.inference.problem import Problem
from bayesglm.inference.terms import Differentiable, Term

_WORTH_FOLDING = 5_000


@dataclass(frozen=True, eq=False)
class Reported:
    """The quantities whose accuracy is checked.

    Attributes
    ----------
    combinations : ndarray
        One linear combination of the parameters per row.
    logged : ndarray of bool
        Which of them are logarithms of what the user reads.
    slack : float
        Multiplies the accuracy targets; two under heavy-tailed or sparse priors.
    """

    combinations: Array
    logged: Array
    slack: float = 1.0

    def values(self, theta: Array) -> Array:
        """The quantities, up to their units, for each row of `theta`."""
        values = theta @ self.combinations.T
        if self.logged.any():
            logs = values[:, self.logged]
            values[:, self.logged] = np.exp((logs - np.median(logs, axis=0)).clip(max=100))
        return values


@dataclass(frozen=True, eq=False)
class Survey:
    """A log density ready for the routes.

    Attributes
    ----------
    target : Term
        The log density, less `constant`.
    modes : tuple of Mode
        The modes that hold any mass, heaviest first.
    reported : Reported
    constant : callable or None
        Gives what `target` leaves out of the evidence; None where the evidence has no meaning.
    smooth : bool
        Whether the log density has no kink.
    unfolded : Differentiable or None
        The true log density, where `target` only stands in for it.
    fold_variance : float
        The variance of the stand-in's error.
    """

    target: Term
    modes: tuple[Mode, ...]
    reported: Reported
    constant: Callable[[], float] | None
    smooth: bool = True
    unfolded: Differentiable | None = None
    fold_variance: float = 0.0

    def evidence(self, find: Callable[[], Evidence]) -> Callable[[], Evidence] | None:
        """Turn a way to find the log integral of `target` into a way to find the evidence."""
        if (constant := self.constant) is None:
            return None

        def complete() -> Evidence:
            with np.errstate(all="ignore"):
                found = find()
                value = float(found.value + constant())
            se = float(np.hypot(found.se, self.fold_variance))
            doubt = found.doubt
            if not doubt and not se <= 0.025 * self.reported.slack:
                doubt = f"The log marginal likelihood is uncertain by about {se:.2g}."
            return Evidence(value, se, doubt)

        return complete


def survey(problem: Problem, rng: np.random.Generator) -> Survey:
    """Find the modes of a model and bring its log joint into memory."""
    likelihood, prior = Likelihood(problem), prior_terms(problem.prior)
    unfolded = LogJoint((likelihood, *prior))
    main = main_mode(likelihood, prior)
    whole = problem.rows.n_rows <= _WORTH_FOLDING or not problem.family.smooth
    searched = LogJoint(likelihood.whole() + prior) if whole else unfolded
    modes = all_modes(main, searched, other_starts(likelihood, searched, main, rng))
    if whole or len(modes) > 1:
        folded = Fold(searched, 0.0)
    else:
        folded = fold(likelihood, prior, modes[0].last, rng)

    def constant() -> float:
        return likelihood.constant() + problem.prior.log_jacobian

    smooth = problem.family.smooth and all(part.density.smooth for part in problem.prior.parts)
    has_evidence = problem.prior.has_evidence
    found = Survey(
        folded.target, modes, reported(problem), constant if has_evidence else None, smooth
    )
    if folded.error_variance == 0:
        return found
    return replace(found, unfolded=unfolded, fold_variance=folded.error_variance)


def reported(problem: Problem) -> Reported:
    """Every parameter, and each intercept as it is printed, without centring."""
    size, rows = len(problem.start), problem.rows
    combinations = [np.eye(size)]
    logged = np.arange(size) >= problem.layout.size
    for design, place in zip(problem.layout.designs, problem.layout.places, strict=True):
        if design is None:
            logged[place] = True
        elif rows.centers[design].any():
            intercept = np.zeros((1, size))
            intercept[0, place] = -rows.centers[design]
            intercept[0, place.start + rows.designs[design].columns.intercept] = 1
            combinations.append(intercept)
    on_coefficients = [part for part in problem.prior.parts if not logged[part.columns].all()]
    plain = all(part.density.gaussian or not part.density.proper for part in on_coefficients)
    logged = np.r_[logged, np.zeros(len(combinations) - 1, dtype=bool)]
    return Reported(np.vstack(combinations), logged, 1.0 if plain else 2.0)
