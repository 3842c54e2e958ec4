"""Every threshold that decides a route or a verdict, with what it guards and how it was set."""

FEWEST_ELIMINATED_LEVELS = 100
SETTLED_SITES = 2e-3
MILD_SKEWNESS, MILD_KURTOSIS = 0.3, 0.25
NEGLECTED_COUPLING = 0.04
CHEAP_EVIDENCE = 1000
EMULATOR_ERROR = 0.04
EVIDENCE_TILT = 0.3
NARROW_LOG_SD = 0.07


def evidence(size: int) -> float:
    """The error allowed in the log marginal likelihood of a model with `size` parameters."""
    return max(0.05, 0.001 * size)
