"""The errors and warnings that the library raises."""

import sys
import warnings

# Decorators and cached properties put frames of their own between ours.
_INSIDE = "bayesglm", "contextlib", "functools", "numpy"


class BayesGLMError(Exception):
    """Base class of every error that the library raises."""


class InputError(BayesGLMError, ValueError):
    """An argument is at fault."""


class DataError(InputError):
    """The data cannot be used as they stand."""


class FormulaError(InputError):
    """The formula cannot be read or evaluated."""


class PriorError(InputError):
    """A prior is invalid, or does not suit what it is applied to."""


class FitError(BayesGLMError):
    """The posterior could not be computed."""


class UndefinedError(BayesGLMError):
    """The quantity asked for has no meaning for this model or fit."""


class BayesGLMWarning(UserWarning):
    """Base class of every warning that the library gives."""


class DataWarning(BayesGLMWarning):
    """The data are usable, but perhaps not what was meant."""


class AccuracyWarning(BayesGLMWarning):
    """A result falls short of the library's accuracy targets."""


def warn(message: str, category: type[BayesGLMWarning]) -> None:
    """Give a warning that points at the first caller outside the library."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _INSIDE:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
