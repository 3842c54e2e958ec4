"""Ratings, extra zeros and censored times, from a DataFrame to summary_frame(), beside a peer.

R's peers are timed with their start and the reading of a binary file, a few tenths of a second.
"""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesglm as bg
from benchmarks.measure import Contest

COUNT = 20
TERMS = " + ".join(f"x{index}" for index in range(COUNT))
# For each family: its left-hand side, and R's call, which gives the intercept (or 0) and slopes.
MODELS = {
    "ordinal": ("y", "c(0, coef(MASS::polr(update(f, ordered(y) ~ .), d)))"),
    "zero_inflated_poisson": ("y", "coef(pscl::zeroinfl(two, d))"),
    "zero_inflated_negative_binomial": ("y", "coef(pscl::zeroinfl(two, d, dist = 'negbin'))"),
    "hurdle_poisson": ("y", "coef(pscl::hurdle(two, d))"),
    "hurdle_negative_binomial": ("y", "coef(pscl::hurdle(two, d, dist = 'negbin'))"),
    "beta_binomial": (
        "cbind(y, 20 - y)",
        "glmmTMB::fixef(glmmTMB::glmmTMB(f, d, glmmTMB::betabinomial, se = FALSE))$cond",
    ),
    "weibull": ("Surv(y, event)", "coef(survreg(f, d))"),
    "log_logistic": ("Surv(y, event)", "coef(survreg(f, d, dist = 'loglogistic'))"),
    "log_normal": ("Surv(y, event)", "coef(survreg(f, d, dist = 'lognormal'))"),
}


def simulated(family, n_rows=100_000):
    """Columns that correlate at 0.5, and a response of the family's kind."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((n_rows, COUNT)) + rng.standard_normal((n_rows, 1))
    eta, event = x @ rng.normal(0, 0.1, COUNT), np.ones(n_rows)
    if family == "ordinal":
        y = np.searchsorted([-2, -0.5, 0.5, 2], eta + rng.logistic(size=n_rows))
    elif family == "beta_binomial":
        y = rng.binomial(20, rng.beta(8 * expit(eta), 8 * expit(-eta)))
    elif family.startswith(("zero", "hurdle")):
        spread = rng.gamma(2, 0.5, n_rows) if family.endswith("binomial") else 1
        y = rng.poisson(spread * np.exp(1 + eta)) * (rng.random(n_rows) > expit(x[:, 0] / 2 - 1))
    else:
        time, end = np.exp(eta) * rng.weibull(1.5, n_rows), rng.exponential(3, n_rows)
        y, event = np.minimum(time, end), 1.0 * (time < end)
    return pd.DataFrame(x).add_prefix("x").assign(y=y, event=event)


def ours(family, data):
    zero = "~ x0" if family.startswith(("zero", "hurdle")) else None
    model = bg.glm(f"{MODELS[family][0]} ~ {TERMS}", data, family, zero_formula=zero)
    slopes = model.fit(progress=False).summary_frame().filter(regex="^x", axis=0)
    return slopes["mean"], slopes["sd"]


def by_r(family, data):
    left, call = MODELS[family]
    with tempfile.TemporaryDirectory() as folder:
        data.to_numpy(float).tofile(path := Path(folder) / "data")
        script = f"""
            {"library(survival)" * left.startswith("Surv")}
            values <- readBin("{path.as_posix()}", "double", {data.size})
            d <- as.data.frame(matrix(values, {len(data)}, byrow = TRUE))
            names(d) <- strsplit("{" ".join(data)}", " ")[[1]]
            f <- {left} ~ {TERMS}; two <- y ~ {TERMS} | x0
            cat(({call})[1 + 1:{COUNT}])"""
        done = subprocess.run(
            ["Rscript", "-"], input=script, capture_output=True, text=True, check=True
        )
    return np.array(done.stdout.split(), float)


def contest(family):
    data = simulated(family)
    ways = {"bayesglm": partial(ours, family, data)}
    if shutil.which("Rscript"):
        ways["R"] = partial(by_r, family, data)
    return Contest(ways, agreement=0.3)
