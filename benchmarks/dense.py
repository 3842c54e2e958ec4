"""Many rows of correlated numbers, beside point estimates. `scale` multiplies the rows."""

import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesglm as bg
from benchmarks.ard import ard
from benchmarks.measure import Contest, to_summary
from benchmarks.peers import Missing, by_statsmodels, installed

MILLION = 1_000_000


def correlated(n_rows, family, count=50):
    """Columns that correlate at 0.5, a response, and the formula and array for them."""
    rng, n_rows = np.random.default_rng(0), round(n_rows)
    x = rng.standard_normal((n_rows, count))
    x += rng.standard_normal((n_rows, 1))
    if family == "categorical":
        eta = x @ rng.normal(0, 0.15, (count, 10)) + rng.normal(0, 0.3, 10)
        y = (eta + rng.gumbel(size=eta.shape)).argmax(axis=1)
    else:
        eta = x @ rng.normal(0, 0.2, count) - 0.5
        y = 1.0 * (rng.random(n_rows) < expit(eta)) if family == "binomial" else rng.normal(eta)
    data = pd.DataFrame(x, columns=[f"x{index}" for index in range(count)])
    return "y ~ " + " + ".join(data), data.assign(y=y), x


def ours(formula, data, family, compared=slice(None), **options):
    return to_summary(bg.glm(formula, data, family), compared, **options)


def by_scikit_learn(x, y):
    from sklearn.linear_model import LogisticRegression

    fitted = LogisticRegression(solver="newton-cholesky").fit(x, y)
    vectors = np.c_[fitted.intercept_, fitted.coef_]
    return (vectors[1:] - vectors[0] if len(vectors) > 1 else vectors).ravel()


def logistic(scale=1.0):
    formula, data, x = correlated(MILLION * scale, "binomial")
    y = data["y"].to_numpy()

    def by_glum():
        from glum import GeneralizedLinearRegressor

        fitted = GeneralizedLinearRegressor(family="binomial").fit(data.iloc[:, :-1], y)
        return np.r_[fitted.intercept_, fitted.coef_]

    ways = {
        "bayesglm": partial(ours, formula, data, "binomial"),
        "scikit-learn": partial(by_scikit_learn, x, y),
        "glum": by_glum,
        "statsmodels": partial(by_statsmodels, formula, data, "binomial"),
        "+ `X.T @ X`": lambda: x.T @ x,
    }
    return Contest(ways, 0.5, f"logistic, 50 columns; {len(data):,} rows")


def empty_level(scale=1.0):
    formula, data, x = correlated(MILLION * scale, "binomial")
    data["rare"] = 1.0 * (np.arange(len(data)) % (len(data) // 20) == 7)
    data["y"] *= 1 - data["rare"]
    ways = {
        "bayesglm": partial(ours, formula + " + rare", data, "binomial"),
        "+ `X.T @ X`": lambda: x.T @ x,
    }
    return Contest(ways, 0, "the same with a level of 20 rows and no events")


def gaussian(scale=1.0):
    formula, data, x = correlated(MILLION * scale, "gaussian")

    def by_bayesian_ridge():
        from sklearn.linear_model import BayesianRidge

        return BayesianRidge().fit(x, data["y"].to_numpy()).coef_

    ways = {
        "bayesglm": partial(ours, formula, data, "gaussian", slice(1, -1)),
        "scikit-learn": by_bayesian_ridge,
        "+ `X.T @ X`": lambda: x.T @ x,
    }
    return Contest(ways, 0.5, f"Gaussian, 50 columns; {len(data):,} rows")


def softmax(scale=1.0):
    formula, data, x = correlated(100_000 * scale, "categorical", count=20)
    ways = {
        "bayesglm": partial(ours, formula, data, "categorical"),
        "scikit-learn": partial(by_scikit_learn, x, data["y"].to_numpy()),
    }
    return Contest(ways, 0.3, f"softmax, 20 columns, 10 classes; {len(data):,} rows")


def prediction(scale=1.0):
    if not installed("statsmodels"):
        raise Missing("statsmodels")
    import statsmodels.api as sm

    formula, data, _ = correlated(MILLION * scale, "binomial", count=10)
    training = data.iloc[:100_000]
    own = bg.glm(formula, training, "binomial").fit()
    peer = sm.GLM.from_formula(formula, training, family=sm.families.Binomial()).fit()

    def predicted():
        table = own.get_prediction(data).summary_frame()
        return table["mean"], table["mean_se"], own.method

    ways = {
        "bayesglm": predicted,
        "statsmodels": lambda: peer.get_prediction(data).summary_frame()["mean"],
    }
    return Contest(ways, 0.5, f"`get_prediction`, logistic; {len(data):,} new rows")


def importing(scale=1.0):
    def load(modules):
        subprocess.run([sys.executable, "-c", f"import {modules}"], check=True)
        return 0, 1, ""

    ways = {
        "bayesglm": partial(load, "bayesglm; bayesglm.glm"),
        "+ its dependencies": partial(load, "numpy, pandas, patsy, scipy.linalg, scipy.special"),
    }
    return Contest(ways, 0, "`import bayesglm`, and its first use")


CONTESTS = {
    each.__name__: each
    for each in (logistic, empty_level, gaussian, softmax, ard, prediction, importing)
}
