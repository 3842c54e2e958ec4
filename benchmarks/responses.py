"""Ratings, extra zeros and censored times, beside the R package for each."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesglm as bg
from benchmarks.measure import Contest, to_summary
from benchmarks.peers import by_r

COUNT = 20
TERMS = " + ".join(f"x{index}" for index in range(COUNT))
# For each family: its left-hand side, and R's package and call, with {} for the terms.
MODELS = {
    "ordinal": ("y", "MASS", "polr(ordered(y) ~ {}, d)"),
    "zero_inflated_poisson": ("y", "pscl", "zeroinfl(y ~ {} | x0, d)"),
    "zero_inflated_negative_binomial": ("y", "pscl", "zeroinfl(y ~ {} | x0, d, dist = 'negbin')"),
    "hurdle_poisson": ("y", "pscl", "hurdle(y ~ {} | x0, d)"),
    "hurdle_negative_binomial": ("y", "pscl", "hurdle(y ~ {} | x0, d, dist = 'negbin')"),
    "beta_binomial": (
        "cbind(y, 20 - y)",
        "glmmTMB",
        "glmmTMB(cbind(y, 20 - y) ~ {}, d, betabinomial, se = FALSE)",
    ),
    "weibull": ("Surv(y, event)", "survival", "survreg(Surv(y, event) ~ {}, d)"),
    "log_logistic": (
        "Surv(y, event)",
        "survival",
        "survreg(Surv(y, event) ~ {}, d, dist = 'loglogistic')",
    ),
    "log_normal": (
        "Surv(y, event)",
        "survival",
        "survreg(Surv(y, event) ~ {}, d, dist = 'lognormal')",
    ),
}


def simulated(family, n_rows):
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


def contest(family, scale=1.0):
    data, (left, package, call) = simulated(family, round(100_000 * scale)), MODELS[family]
    zero = "~ x0" if family.startswith(("zero", "hurdle")) else None

    def ours():
        model = bg.glm(f"{left} ~ {TERMS}", data, family, zero_formula=zero)
        return to_summary(model, TERMS.split(" + "))

    table = "fixef(m)$cond" if package == "glmmTMB" else "coef(m)"
    slopes = f"{table}[{int(family != 'ordinal')} + 1:{COUNT}]"
    ways = {"bayesglm": ours, package: partial(by_r, package, call.format(TERMS), slopes, data)}
    return Contest(ways, 0.3, f"`{family}`, {COUNT} columns; {len(data):,} rows")
