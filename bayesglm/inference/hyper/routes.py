"""Choose how to integrate over a prior's hyperparameters."""

from __future__ import annotations

import numpy as np

from bayesglm.inference.fit import Fit
from bayesglm.inference.hyper import joint, nested
from bayesglm.inference.hyper.outline import is_linear, outline
from bayesglm.inference.problem import Problem
from bayesglm.inference.sparse import routes as sparse

_MOST_NESTED = 10
_GAUSSIAN = "laplace", "corrected_laplace", "variational"


def has_closed_form(problem: Problem) -> bool:
    """Whether the exact route applies, with few enough hyperparameters for quadrature."""
    shared = problem.prior.size - problem.layout.size - len(problem.prior.local)
    return is_linear(problem) and shared <= _MOST_NESTED


def fit(problem: Problem, method: str, draws: int | None, rng: np.random.Generator) -> Fit:
    """Quadrature around conditional fits where that is accurate, otherwise joint sampling."""
    if len(problem.prior.local):
        return sparse.fit(problem, method, draws, rng)
    if method in ("auto", "conjugate") and has_closed_form(problem):
        found = nested.exact(outline(problem, rng, exact=True), rng)
        if found.check.passed or method == "conjugate":
            return found
    sketch = outline(problem, rng, exact=False)
    normal = all(part.density.gaussian for part in problem.prior.parts if part.depends)
    regular = normal and problem.smooth and not problem.family.heavy_tailed
    nestable = method == "auto" and regular and len(sketch.positions) <= _MOST_NESTED
    mixture = nested.approximate(sketch, method, rng) if nestable or method in _GAUSSIAN else None
    return mixture or joint.fit(sketch, method, draws, rng)
