"""Learned and integrated hyperparameters against scikit-learn, closed forms and quadrature."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from sklearn.linear_model import ARDRegression, BayesianRidge, Lasso

import bayesglm as bg
from bayesglm.families import Gaussian
from bayesglm.priors import ARD, Cauchy, HalfNormal, Laplace, Normal, StudentT

NO_HYPERPRIORS = {"alpha_1": 0, "alpha_2": 0, "lambda_1": 0, "lambda_2": 0, "fit_intercept": False}


def regression(n, p, signals):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, p))
    return x, x[:, :signals] @ np.linspace(0.7, 1.5, signals) + rng.normal(size=n)


def evidence(x, y, scales, sigma, loc=0.0):
    covariance = x * scales**2 @ x.T + sigma**2 * np.eye(len(y))
    return stats.multivariate_normal.logpdf(y, loc * x.sum(axis=1), covariance)


@pytest.mark.parametrize("shape", [(60, 8, 4), (30, 20, 5)])
def test_bayesian_ridge(shape):
    x, y = regression(*shape)
    results = bg.GLM(y, x, Gaussian(sigma="learn"), prior=Normal(0, "learn")).fit()
    peer = BayesianRidge(max_iter=5000, tol=1e-13, compute_score=True, **NO_HYPERPRIORS).fit(x, y)
    precisions = results.hyperparameters[["sigma", "prior_scale"]] ** -2
    np.testing.assert_allclose(precisions, [peer.alpha_, peer.lambda_], rtol=1e-5)
    np.testing.assert_allclose(results.params, peer.coef_, atol=1e-6)
    assert results.log_marginal_likelihood == pytest.approx(peer.scores_[-1], abs=1e-7)


def test_a_scale_per_term_and_a_learned_loc():
    x, y = regression(40, 6, 3)
    frame, family = pd.DataFrame(x, columns=list("abcdef")), Gaussian(sigma=1.0)
    prior = {tuple("abd"): Normal(0, "learn"), tuple("cef"): Normal(0, "learn")}
    found = bg.GLM(y, frame, family, prior=prior).fit().log_marginal_likelihood
    best = optimize.minimize(lambda t: -evidence(x, y, np.exp(t)[[0, 0, 1, 0, 1, 1]], 1), [0, 0])
    assert found == pytest.approx(-best.fun, abs=1e-6)
    found = bg.GLM(y, x, family, prior=Normal("learn", "learn")).fit().hyperparameters
    best = optimize.minimize(lambda t: -evidence(x, y, np.full(6, t[1]), 1, t[0]), [0, 1])
    np.testing.assert_allclose(found[["prior_loc", "prior_scale"]], np.abs(best.x), rtol=1e-3)


def test_a_scale_that_the_data_do_not_need():
    x, y = regression(50, 3, 0)
    y -= 0.9 * x @ np.linalg.lstsq(x, y)[0]
    results = bg.GLM(y, x, Gaussian(sigma=1.0), prior=Normal(0, "learn")).fit()
    assert results.log_marginal_likelihood == pytest.approx(stats.norm.logpdf(y).sum(), abs=1e-5)


def test_an_integrated_loc():
    x, y = regression(20, 4, 4)
    results = bg.GLM(y, x, Gaussian(sigma=1.0), prior=Normal(Normal(0, 2), 0.5)).fit()
    covariance = x @ (0.25 * np.eye(4) + 4) @ x.T + np.eye(20)
    expected = stats.multivariate_normal.logpdf(y, cov=covariance)
    assert results.log_marginal_likelihood == pytest.approx(expected, abs=0.02)
    mean = 4 * x.sum(axis=1) @ np.linalg.solve(covariance, y)
    assert results.hyperparameters["prior_loc"] == pytest.approx(mean, abs=0.01)


@pytest.mark.parametrize("unknown", [False, True])
@pytest.mark.parametrize(
    ("build", "law"),
    [
        (Normal, stats.norm),
        (Laplace, stats.laplace),
        (Cauchy, stats.cauchy),
        (lambda loc, scale: StudentT(4, loc, scale), stats.t(4)),
    ],
    ids=["normal", "laplace", "cauchy", "student"],
)
def test_logistic_against_quadrature(build, law, unknown):
    x, y = regression(40, 2, 1)
    grid = np.arange(-120, 121) * 0.05
    eta = np.stack(np.meshgrid(grid, grid, indexing="ij"), axis=-1) @ x.T
    scales = np.exp(np.arange(-9, 2, 0.1)) if unknown else np.ones(1)
    weights = 0.1 * scales * stats.halfnorm.pdf(scales) if unknown else np.ones(1)
    cells = np.diff(law.cdf(np.r_[grid - 0.025, grid[-1] + 0.025] / scales[:, None]))
    mass = np.exp(special.log_expit(eta * np.sign(y)).sum(axis=-1)) * (cells.T * weights @ cells)
    margins = np.array([mass.sum(axis=1), mass.sum(axis=0)]) / mass.sum()
    mean = margins @ grid
    sd = np.sqrt(margins @ grid**2 - mean**2)

    results = bg.GLM(y > 0, x, "binomial", prior=build(0, HalfNormal(1) if unknown else 1)).fit()
    assert results.log_marginal_likelihood == pytest.approx(np.log(mass.sum()), abs=0.05)
    np.testing.assert_allclose(results.params / sd, mean / sd, atol=0.05)
    np.testing.assert_allclose(results.bse, sd, rtol=0.05)


def test_a_learned_extra_maximises_the_evidence():
    x, y = regression(60, 2, 1)
    y = np.random.default_rng(1).gamma(3.0, np.exp(y / 3))

    def fit(shape):
        return bg.GLM(y, np.c_[np.ones(60), x], bg.families.Gamma(shape=shape)).fit()

    shape = fit("learn").hyperparameters["shape"]
    low, at, high = (fit(shape * step).log_marginal_likelihood for step in (0.96, 1, 1.04))
    assert at > max(low, high)


def test_the_mode_under_a_laplace_prior_is_the_lasso():
    x, y = regression(40, 8, 3)
    mode = bg.GLM(y, x, Gaussian(sigma=1.0), prior=Laplace(0, 0.1)).fit().mode
    peer = Lasso(10 / 40, fit_intercept=False, tol=1e-12).fit(x, y).coef_
    np.testing.assert_allclose(mode, peer, atol=1e-7)
    assert list(mode == 0) == list(peer == 0)


def test_ard_beats_ard_regression():
    x, y = regression(500, 200, 10)
    results = bg.GLM(y, x, Gaussian(sigma="learn"), prior=ARD()).fit()
    table, peer = results.relevance, ARDRegression(fit_intercept=False).fit(x, y)
    own = evidence(x, y, table.scale.to_numpy(), results.hyperparameters["sigma"])
    assert results.log_marginal_likelihood == pytest.approx(own, abs=1e-6)
    assert own >= evidence(x, y, peer.lambda_**-0.5, peer.alpha_**-0.5)
    assert own >= evidence(x, y, peer.lambda_**-0.5 * (peer.coef_ != 0), peer.alpha_**-0.5)
    assert set(table.relevance.nlargest(10).index) == set(table.index[:10])
    assert table.pruned.sum() > 100
    assert results.params[table.pruned].abs().max() < 1e-25


def test_ard_ignores_units_and_copies():
    x, y = regression(50, 5, 2)
    plain = bg.GLM(y, np.c_[np.ones(50), x], prior=ARD()).fit()
    scaled = bg.GLM(y * 1e6, np.c_[np.ones(50), x * [1e-6, 1, 1e8, 5, 1]], prior=ARD()).fit()
    np.testing.assert_allclose(scaled.relevance.relevance / 1e6, plain.relevance.relevance, 1e-3)
    np.testing.assert_allclose(plain.mode, plain.params, atol=0.01)
    copied = bg.GLM(y, np.c_[np.ones(50), x, x[:, 0], np.zeros(50)], prior=ARD()).fit()
    assert copied.log_marginal_likelihood == pytest.approx(plain.log_marginal_likelihood, abs=1e-4)


def test_ard_in_a_logistic_regression():
    x, y = regression(150, 5, 2)
    results = bg.GLM(y > 0, x, "binomial", prior=ARD()).fit()
    scale = results.relevance.scale.to_numpy()
    assert results.relevance.pruned.any()
    for at, factor in (0, 0.6), (0, 1.6), (1, 0.6), (1, 1.6), (scale.argmin(), 1e6 / 3):
        other = scale.clip(min=1e-6) * np.where(np.arange(5) == at, factor, 1)
        rival = bg.GLM(y > 0, x, "binomial", prior=Normal(0, other)).fit()
        assert rival.log_marginal_likelihood < results.log_marginal_likelihood


@pytest.mark.parametrize("groups", ["", " + (1 | g)"])
@pytest.mark.parametrize("slope", [0.0, 1.0])
def test_a_scale_that_is_learned_as_zero_gets_a_note(groups, slope):
    # The noise is orthogonal to x, so without a slope the evidence is highest at a scale of zero.
    x, noise = np.tile([-1.0, 1.0], 50), np.random.default_rng(0).normal(size=50).repeat(2)
    data = {"x": x, "y": slope * x + noise, "g": np.arange(100) // 10}
    notes = bg.glm(f"y ~ x{groups}", data, prior=Normal(0, "learn")).fit().diagnostics.notes
    assert any("no peak in prior_scale," in note for note in notes) == (slope == 0)


@pytest.mark.parametrize("n_rows", [2, 6])
def test_a_shape_that_is_learned_from_an_exact_fit_gets_a_note(n_rows):
    data = pd.DataFrame({"x": np.arange(6.0), "y": [0.7, 1.1, 0.4, 2.0, 1.3, 0.9]})[:n_rows]
    results = bg.glm("y ~ x", data, bg.families.Gamma(shape="learn")).fit()
    notes = pickle.loads(pickle.dumps(results)).diagnostics.notes
    assert any("no peak in shape," in note for note in notes) == (n_rows == 2)
