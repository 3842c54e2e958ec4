"""Bayesian generalized linear models: a long MCMC run's accuracy at maximum likelihood's speed."""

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
from bayesglm.model import GLM, glm
from bayesglm.objective.approximation import laplace_approximation
from bayesglm.results import Results
from bayesglm.results.comparison.average import average
from bayesglm.results.comparison.compare import compare
from bayesglm.storage.files import load

__version__ = "0.1.0"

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
]
