"""Softmax regression, from a DataFrame to summary_frame(), beside scikit-learn."""

from functools import partial

import numpy as np
import pandas as pd

import bayesglm as bg
from benchmarks.measure import Contest


def classes(n_rows=100_000, count=20, n_classes=10):
    """Columns that correlate at 0.5, a class for each row, and the formula and array for them."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((n_rows, count)) + rng.standard_normal((n_rows, 1))
    eta = x @ rng.normal(0, 0.15, (count, n_classes)) + rng.normal(0, 0.3, n_classes)
    data = pd.DataFrame(x, columns=[f"x{index}" for index in range(count)])
    y = (eta + rng.gumbel(size=eta.shape)).argmax(axis=1)
    return "y ~ " + " + ".join(data), data.assign(y=y), x


def ours(formula, data):
    table = bg.glm(formula, data, "categorical").fit(progress=False).summary_frame()
    return table["mean"], table["sd"]


def by_scikit_learn(x, y):
    from sklearn.linear_model import LogisticRegression

    fitted = LogisticRegression(solver="newton-cholesky").fit(x, y)
    vectors = np.c_[fitted.intercept_, fitted.coef_]
    return (vectors[1:] - vectors[0]).ravel()


def softmax():
    formula, data, x = classes()
    ways = {
        "bayesglm": partial(ours, formula, data),
        "scikit-learn": partial(by_scikit_learn, x, data["y"].to_numpy()),
    }
    return Contest(ways, agreement=0.3)
