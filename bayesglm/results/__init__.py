"""Names on the numbers: estimates, predictions, summaries and diagnostics of a fit."""

from bayesglm.results.diagnostics import Diagnostics
from bayesglm.results.prediction import Prediction
from bayesglm.results.results import Results
from bayesglm.results.summary import Summary

__all__ = ["Diagnostics", "Prediction", "Results", "Summary"]
