"""Bayesian generalized linear models: a long MCMC run's accuracy at maximum likelihood's speed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayesglm import datasets, families, links, priors
from bayesglm.errors import (
    AccuracyWarning,
    BayesGLMError,
    BayesGLMWarning,
    DataError,
    DataWarning,
    FitError,
    FormulaError,
    InputError,
    PriorError,
    UndefinedError,
)
from bayesglm.version import __version__ as __version__

if TYPE_CHECKING:
    from bayesglm.analysis.comparison.average import average
    from bayesglm.analysis.comparison.compare import compare
    from bayesglm.model import GLM, glm, laplace_approximation, load
    from bayesglm.report.side_by_side import table
    from bayesglm.results import Results

# Most of the library stands behind these names, so it loads when one is first used.
_HOMES = {
    "GLM": "model",
    "glm": "model",
    "laplace_approximation": "model",
    "Results": "results",
    "average": "analysis.comparison.average",
    "compare": "analysis.comparison.compare",
    "load": "model",
    "table": "report.side_by_side",
}

__all__ = [
    "GLM",
    "AccuracyWarning",
    "BayesGLMError",
    "BayesGLMWarning",
    "DataError",
    "DataWarning",
    "FitError",
    "FormulaError",
    "InputError",
    "PriorError",
    "Results",
    "UndefinedError",
    "average",
    "compare",
    "datasets",
    "families",
    "glm",
    "laplace_approximation",
    "links",
    "load",
    "priors",
    "table",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bayesglm' has no attribute {name!r}")
    return getattr(import_module(f"bayesglm.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
