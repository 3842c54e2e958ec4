"""Robust regression against quadrature and linear programming."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import bayesglm as bg
from bayesglm.families import Laplace, StudentT
from bayesglm.priors import Flat, LogNormal, Normal


def clustered(kind):
    rng = np.random.default_rng(1)
    x, noise = rng.uniform(-1, 1, 24), rng.normal(0, 0.3, 24)
    y = x + noise
    if kind == "response":
        x[12:], y[12:] = x[:12], y[:12] + 6 + noise[12:] / 3
    else:
        x[:4], y[:4] = 8 + x[:4] / 5, noise[:4] - 6
    return pd.DataFrame({"x": x, "y": y})


def on_grid(data, df, log_sigmas, log_prior):
    """The two coefficients' marginal probabilities on a grid, and the log evidence."""
    axis = np.arange(-4, 9, 0.04)
    a, b, logs = axis[:, None], axis, []
    for log_sigma in log_sigmas:
        squares = (((y - a - b * x) / np.exp(log_sigma)) ** 2 for x, y in data.to_numpy())
        logs.append(-(df + 1) / 2 * sum(np.log1p(each / df) for each in squares))
    levels = len(data) * (stats.t.logpdf(0, df) - log_sigmas) + log_prior
    logs = special.logsumexp(logs + levels[:, None, None], axis=0)
    logs += stats.norm.logpdf(a, 0, 10) + stats.norm.logpdf(b, 0, 10)
    total = special.logsumexp(logs)
    chances = np.exp(logs - total)
    return axis, [chances.sum(axis=1), chances.sum(axis=0)], total + 2 * np.log(0.04)


@pytest.mark.parametrize("free", [False, True], ids=["fixed", "free"])
@pytest.mark.parametrize("kind", ["response", "leverage"])
def test_two_modes_match_quadrature(kind, free):
    data, df = clustered(kind), 1.0
    center = np.log(0.25)
    log_sigmas = center + 0.1 * (np.arange(-8, 16) if free else np.zeros(1))
    log_prior = stats.norm.logpdf(log_sigmas, center, 0.2) + np.log(0.1) if free else 0
    family = StudentT(df=df, sigma=LogNormal(center, 0.2) if free else 0.25)
    results = bg.glm(
        "y ~ x", data, family, prior=Normal(0, 10), prior_intercept=Normal(0, 10)
    ).fit()
    axis, marginals, evidence = on_grid(data, df, log_sigmas, log_prior)
    inner = marginals[kind == "leverage"]
    assert ((inner[1:-1] > np.maximum(inner[2:], inner[:-2])) & (inner[1:-1] > 1e-4)).sum() >= 2
    assert results.diagnostics.reliable
    assert results.log_marginal_likelihood == pytest.approx(evidence, abs=0.05)
    for chances, mean, sd in zip(marginals, results.params, results.bse, strict=True):
        assert mean == pytest.approx(chances @ axis, abs=0.05 * sd)
        assert sd == pytest.approx(np.sqrt(chances @ (axis - chances @ axis) ** 2), rel=0.05)


@pytest.mark.parametrize("n_rows", [300, 6000])
def test_the_heaviest_mode_is_found_past_masked_outliers(n_rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n_rows, 8))
    y = x.sum(axis=1) + rng.normal(0, 0.05, n_rows)
    x[: n_rows // 5, 0], y[: n_rows // 5] = rng.normal(10, 0.1, n_rows // 5), -10
    results = bg.GLM(y, x, StudentT(df=1)).fit()
    assert_allclose(results.params, 1, atol=0.03)


def least_absolute_deviations(x, y):
    return -optimize.linprog(
        -y, A_eq=x.T, b_eq=np.zeros(x.shape[1]), bounds=(-1, 1)
    ).eqlin.marginals


def test_the_laplace_estimate_is_least_absolute_deviations():
    data = bg.datasets.load("stackloss")
    x, y = np.c_[np.ones(21), data[["AIRFLOW", "WATERTEMP"]]], data["STACKLOSS"].to_numpy(float)
    best = least_absolute_deviations(x, y)
    model = bg.GLM(y, x, "laplace", prior=Flat(), prior_intercept=Flat())
    estimate = model.fit("mle")
    assert_allclose(estimate.params, best, rtol=1e-5)
    assert estimate.hyperparameters["scale"] == pytest.approx(np.abs(y - x @ best).mean())
    assert_allclose(model.fit().mode, best, rtol=1e-5)


def test_a_laplace_posterior_of_many_rows_matches_quadrature():
    y = np.random.default_rng(0).standard_t(3, 20_000)
    results = bg.GLM(y, np.ones((len(y), 1)), Laplace(scale=1), prior_intercept=Flat()).fit()
    axis = np.median(y) + np.linspace(-0.05, 0.05, 201)
    chances = special.softmax([-np.abs(y - at).sum() for at in axis])
    mean = chances @ axis
    sd = np.sqrt(chances @ (axis - mean) ** 2)
    assert results.params.item() == pytest.approx(mean, abs=0.05 * sd)
    assert results.bse.item() == pytest.approx(sd, rel=0.05)
