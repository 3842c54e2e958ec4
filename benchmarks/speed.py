"""Contests between the default fit, from a DataFrame to summary_frame(), and its peers."""

import logging
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesglm as bg
from benchmarks.measure import Contest
from benchmarks.real_data import logistic_models

MILLION = 1_000_000


def ours(formula, data, family, method="auto", **options):
    results = bg.glm(formula, data, family, **options).fit(method, progress=False)
    table = results.summary_frame().loc[results.params.index]
    return table["mean"], table["sd"]


def with_summary(formula, data, family):
    return str(bg.glm(formula, data, family).fit(progress=False).summary())


def by_statsmodels(formula, data, family="Binomial"):
    import statsmodels.api as sm

    fitted = sm.GLM.from_formula(formula, data, family=getattr(sm.families, family)()).fit()
    fitted.conf_int()
    return fitted.params


def by_bambi(formula, data, family="bernoulli", **options):
    """Posterior means from four nutpie chains of bambi's default length."""
    import bambi

    logging.disable(logging.WARNING)
    model = bambi.Model(formula, data, family=family, **options)
    draws = model.fit(inference_method="nutpie", chains=4, random_seed=0, progressbar=False)
    return draws.posterior.mean(("chain", "draw"))


def small_logistic(name):
    formula, data = logistic_models()[name]
    fitted = bg.glm(formula, data, "binomial").fit()
    terms = [column.split("[")[0] for column in fitted.params.index]

    def bambi_means():
        import bambi

        # The same priors as ours: bambi also centres the columns for its intercept's.
        scales = zip(terms, fitted.prior_summary()["scale"], strict=True)
        priors = {term: bambi.Prior("Normal", mu=0, sigma=scale) for term, scale in scales}
        means = by_bambi(formula, data, priors=priors)
        return [means[term].item() for term in terms]

    ways = {
        "bayesglm": partial(ours, formula, data, "binomial"),
        "+ summary()": partial(with_summary, formula, data, "binomial"),
        "+ statsmodels": partial(by_statsmodels, formula, data),
        "bambi": bambi_means,
    }
    return Contest(ways, agreement=0.15)


def correlated(n_rows, family, count=50):
    """Columns that correlate at 0.5, a response, and the formula and arrays for them."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((n_rows, count))
    x += rng.standard_normal((n_rows, 1))
    eta = x @ rng.normal(0, 0.2, count) - 0.5
    y = rng.random(n_rows) < expit(eta) if family == "binomial" else rng.normal(eta)
    data = pd.DataFrame(x, columns=[f"x{index}" for index in range(count)])
    return "y ~ " + " + ".join(data), data.assign(y=y.astype(float)), x


def coefficients(estimator, x, y):
    estimator.fit(x, y)
    return np.r_[estimator.intercept_, np.ravel(estimator.coef_)]


def large_logistic():
    from glum import GeneralizedLinearRegressor
    from sklearn.linear_model import LogisticRegression

    formula, data, x = correlated(MILLION, "binomial")
    y = data["y"].to_numpy()
    newton = LogisticRegression(solver="newton-cholesky")
    rare = data.assign(rare=(np.arange(MILLION) % 50_000 == 7).astype(float))
    rare["y"] *= 1 - rare["rare"]
    ways = {
        "bayesglm": partial(ours, formula, data, "binomial"),
        "method='laplace'": lambda: ours(formula, data, "binomial", "laplace")[0],
        "+ summary()": partial(with_summary, formula, data, "binomial"),
        "+ a rare, empty level": partial(ours, formula + " + rare", rare, "binomial"),
        "+ X.T @ X": lambda: x.T @ x,
        "scikit-learn": partial(coefficients, newton, x, y),
        "glum": lambda: coefficients(
            GeneralizedLinearRegressor(family="binomial"), data.iloc[:, :-1], y
        ),
        "statsmodels": partial(by_statsmodels, formula, data),
    }
    return Contest(ways, agreement=0.5)


def large_gaussian():
    from sklearn.linear_model import BayesianRidge

    formula, data, x = correlated(MILLION, "gaussian")
    ways = {
        "bayesglm": partial(ours, formula, data, "gaussian"),
        "+ summary()": partial(with_summary, formula, data, "gaussian"),
        "+ X.T @ X": lambda: x.T @ x,
        "scikit-learn": partial(coefficients, BayesianRidge(), x, data["y"].to_numpy()),
    }
    return Contest(ways, agreement=0.5)


def large_factors():
    from glum import GeneralizedLinearRegressor

    rng = np.random.default_rng(0)
    data, eta = pd.DataFrame(index=range(MILLION)), 0.0
    for name, levels in {"a": 1000, "b": 50, "c": 12}.items():
        codes = rng.integers(levels, size=MILLION)
        data[name], eta = pd.Categorical(codes), eta + rng.normal(0, 0.3, levels)[codes]
    for index in range(5):
        data[f"x{index}"] = rng.standard_normal(MILLION)
        eta += 0.1 * data[f"x{index}"]
    formula, y = "y ~ " + " + ".join(data), rng.poisson(np.exp(eta))
    peer = GeneralizedLinearRegressor(family="poisson", drop_first=True)
    whole = data.assign(y=y)
    # The prior's pull on all 999 levels of `a` moves them together, and the intercept against them.
    of_a = np.arange(1 + 999 + 49 + 11 + 5) < 1000

    def apart(values):
        return np.r_[values[of_a][1:] - values[of_a][1:].mean(), values[~of_a]]

    def own():
        means, sds = ours(formula, whole, "poisson")
        return apart(means.to_numpy()), sds[1:]

    ways = {
        "bayesglm": own,
        "+ summary()": partial(with_summary, formula, whole, "poisson"),
        "glum": lambda: apart(coefficients(peer, data, y)),
    }
    return Contest(ways, agreement=0.5)


def prediction():
    import statsmodels.api as sm

    formula, data, _ = correlated(MILLION, "binomial", count=10)
    training = data.iloc[:100_000]
    own = bg.glm(formula, training, "binomial").fit()
    peer = sm.GLM.from_formula(formula, training, family=sm.families.Binomial()).fit()

    def predicted():
        table = own.get_prediction(data).summary_frame()
        return table["mean"], table["mean_se"]

    ways = {
        "bayesglm": predicted,
        "statsmodels": lambda: peer.get_prediction(data).summary_frame()["mean"],
    }
    return Contest(ways, agreement=0.5)


def importing():
    def load(modules):
        subprocess.run([sys.executable, "-c", f"import {modules}"], check=True)
        return 0, 1

    first_use = partial(load, "bayesglm; bayesglm.glm")
    needed = "numpy, pandas, patsy, scipy.linalg, scipy.special"
    return Contest(
        {
            "bayesglm": partial(load, "bayesglm"),
            "+ and its first use": first_use,
            "+ its dependencies": partial(load, needed),
        },
        0,
    )


def scaling(n_rows):
    formula, data, x = correlated(n_rows, "binomial", count=20)
    ways = {"bayesglm": partial(ours, formula, data, "binomial"), "+ X.T @ X": lambda: x.T @ x}
    return Contest(ways, agreement=0)


CONTESTS = {
    **{
        name: partial(small_logistic, name)
        for name in ("spector", "pima", "wells", "breast_cancer")
    },
    "large_logistic": large_logistic,
    "large_gaussian": large_gaussian,
    "large_factors": large_factors,
    "prediction": prediction,
    "import": importing,
    **{f"rows_1e{power}": partial(scaling, 10**power) for power in (5, 6, 7)},
}
