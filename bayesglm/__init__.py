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
from bayesglm.results import Results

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
    "datasets",
    "families",
    "glm",
    "links",
    "priors",
]
