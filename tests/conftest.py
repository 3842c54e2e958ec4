import sys

import numpy as np
import pandas as pd
import pytest

import bayesglm as bg
from bayesglm.inference.fit import Check, Fit
from bayesglm.posterior.gaussian import Gaussian
from bayesglm.results import Results


@pytest.fixture(scope="session")
def data():
    """Twenty rows with a response of each kind. x has mean zero, so theta is as printed."""
    rng = np.random.default_rng(0)
    x = np.linspace(-1, 1, 20)
    trials = rng.integers(5, 30, 20)
    successes = rng.binomial(trials, 1 / (1 + np.exp(-x)))
    columns = {
        "x": x,
        "z": rng.normal(3, 1, 20),
        "y": 1 + 2 * x + rng.normal(0, 0.5, 20),
        "count": rng.poisson(np.exp(1.5 + x)),
        "amount": rng.gamma(5, np.exp(x) / 5),
        "event": rng.random(20) < 1 / (1 + np.exp(-2 * x)),
        "s": successes,
        "f": trials - successes,
        "n": trials,
        "w": rng.uniform(0.5, 3, 20),
    }
    return pd.DataFrame(columns, index=[f"r{row}" for row in range(20)])


@pytest.fixture(scope="session")
def known(data):
    """Results whose posterior is a given Gaussian, so that only the code under test can err."""

    def build(formula, family, mean, sd, **options):
        posterior = Gaussian(np.array(mean, float), np.diag(np.square(sd, dtype=float)))
        fit = Fit("laplace", posterior, Check(True, "Given."), None)
        return Results(bg.glm(formula, data, family, **options), fit)

    return build


@pytest.fixture(scope="session")
def linear(data):
    """A linear model under the priors that make its posterior the classical Student-t."""
    flat = bg.priors.Flat()
    family = bg.families.Gaussian(sigma=bg.priors.LogNormal(0, 1e4))
    return bg.glm("y ~ x + z", data, family, prior=flat, prior_intercept=flat).fit()


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
