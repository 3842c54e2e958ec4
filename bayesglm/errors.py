"""The errors and warnings that the library raises."""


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
