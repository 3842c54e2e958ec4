"""Models to save and load again."""

import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import bayesglm as bg
from bayesglm import families, priors

FIXTURES = Path(__file__).parent / "fixtures"
N = 83


def rows(n=N, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(-1, 1, (2, n))
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": np.resize(list("abcde"), n),
            "t": rng.uniform(1, 2, n),
            "w": rng.integers(1, 4, n),
            "y": 1 + x + np.sin(2 * z) + rng.normal(0, 0.4, n),
            "hit": rng.random(n) < 0.5 + x / 3,
            "count": rng.negative_binomial(3, 0.5, n),
            "size": rng.gamma(4, np.exp(x / 2)),
            "share": rng.beta(3, 4, n),
            "kind": rng.choice(["low", "mid", "top"], n),
            "unused": "private",
        }
    )


def formula(text, family="gaussian", method="auto", hessian="full", **options):
    return lambda: bg.glm(text, rows(), family, **options).fit(method, hessian=hessian)


def arrays(width, convert=np.asarray):
    exog = np.random.default_rng(1).normal(size=(N, width)).clip(0)
    return bg.GLM(rows()["y"].to_numpy(), convert(exog), prior=priors.Normal(0, 1)).fit()


SPLINES = "y ~ bs(x, df=4) + cr(z, df=3) + C(g, Sum) + poly(t, 2) + np.log(w):center(x)"
LABELLED = priors.MultivariateNormal(pd.Series({"x": 0.0, "z": 1.0}), np.eye(2))
MODELS = {
    "splines": formula(SPLINES, var_weights="w"),
    "counts": formula("count ~ x * hit", "negative_binomial", exposure="t", freq_weights="w"),
    "curves": formula("y ~ s(z, k=6) + x + (1 | g)"),
    "classes": formula("kind ~ x", "categorical"),
    "spike": formula("y ~ x + z + t", prior=priors.SpikeSlab()),
    "noise": formula("y ~ ns(x, df=2)", dispersion_formula="~ z"),
    "updated": lambda: fitted("splines").update(rows().iloc[:7]),
    "carried": lambda: fitted("binary").update(rows(9, 1), refit=False),
    "binary": formula("hit ~ x", families.Binomial("probit"), "laplace"),
    "trials": formula("cbind(count, w) ~ relevel(g, 'c')", "binomial", "variational"),
    "mle": formula("count ~ x + offset(log(t))", "poisson", "mle"),
    "mcmc": formula("hit ~ x", "binomial", "mcmc", prior=priors.Cauchy(0, 1)),
    "diagonal": formula("hit ~ x + z", "binomial", "laplace", "diagonal"),
    "kronecker": formula("kind ~ x + z", "categorical", "laplace", "kronecker"),
    "kernel": formula("y ~ gp(z) + x", families.Gaussian(sigma=0.5)),
    "bumps": formula("y ~ rbf(z)", families.Gaussian(sigma=0.5)),
    "ard": formula("y ~ x + z + t", prior=priors.ARD()),
    "horseshoe": formula("y ~ x + z", prior=priors.Horseshoe()),
    "learned": formula("y ~ x + z", prior=priors.Normal(0, "learn")),
    "zellner": formula("y ~ x + z", prior=priors.ZellnerG()),
    "labelled": formula("y ~ x + z", families.Gaussian(sigma=0.5), prior=LABELLED),
    "flat": formula("y ~ te(cr(x, df=3), cc(z, df=3)) - 1", prior=priors.Flat()),
    "student": formula("y ~ x", "student_t", "laplace", prior=priors.Laplace(0, 1)),
    "laplace": formula("y ~ x", "laplace", "variational"),
    "gamma": formula("size ~ x", "gamma", "laplace"),
    "exponential": formula("size ~ x", "exponential", "laplace"),
    "inverse": formula("size ~ x", "inverse_gaussian", "laplace"),
    "tweedie": formula("count ~ x", families.Tweedie(power=priors.Gamma(2, 1)), "laplace"),
    "beta": formula("share ~ x", "beta", "laplace"),
    "array": lambda: arrays(3),
    "sparse": lambda: arrays(3, sparse.csr_array),
    "wide": lambda: arrays(700),
}


@cache
def fitted(name):
    with warnings.catch_warnings(action="ignore", category=bg.AccuracyWarning):
        return MODELS[name]()


def new_rows(results):
    if results.model.reader.formula:
        return rows().iloc[:5]
    return np.linspace(0, 1, 2 * len(results.params)).reshape(2, -1)


def numbers(results):
    """What a user would see, as JSON."""
    evidence = results.fit.evidence
    return {
        "names": list(results.summary_frame().index),
        "notes": list(results.diagnostics.notes),
        "summary": results.summary_frame().to_numpy().tolist(),
        "evidence": np.nan if evidence is None else float(evidence.value),
        "predictions": results.predict(new_rows(results)).to_numpy().tolist(),
    }
