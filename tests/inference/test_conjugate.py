"""The exact route against dense closed forms and brute-force integration."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import bayesglm as bg
from bayesglm.priors import HalfCauchy, MultivariateNormal, NormalInverseGamma, ZellnerG

EXACT = {"rtol": 1e-8, "atol": 1e-10}
NAMES = ["Intercept", "a", "b"]
MEAN = pd.Series([0.5, -1.0, 0.2], NAMES)
COV = np.array([[4.0, 0.5, 0.0], [0.5, 1.0, -0.3], [0.0, -0.3, 2.0]])
NEW = pd.DataFrame({"a": [0.0, 30.0], "b": [1.0, -4.0], "w": [1.0, 2.0], "y": [1.0, 20.0]})


def simulate(n_rows):
    rng = np.random.default_rng(n_rows)
    data = pd.DataFrame({"a": rng.normal(3, 1, n_rows), "b": rng.normal(size=n_rows)})
    return data.assign(w=rng.uniform(0.5, 2, n_rows), y=1 + data.a + rng.normal(size=n_rows))


def design(data):
    return np.column_stack([np.ones(len(data)), data.a, data.b])


def given_sigma(data, sigma, cov=COV):
    x = design(data)
    joint = x @ cov @ x.T + np.diag(sigma**2 / data.w)
    gain = cov @ x.T @ np.linalg.inv(joint)
    evidence = stats.multivariate_normal(x @ MEAN, joint).logpdf(data.y)
    return MEAN.to_numpy() + gain @ (data.y - x @ MEAN), cov - gain @ x @ cov, evidence


@pytest.mark.parametrize("n_rows", [2, 40])
def test_known_sigma_with_noise_per_row(n_rows):
    data = simulate(n_rows)
    family, prior = bg.families.Gaussian(sigma=0.7), MultivariateNormal(MEAN, COV)
    res = bg.glm("y ~ a + b", data, family, prior=prior, var_weights="w").fit()
    mean, cov, evidence = given_sigma(data, 0.7)
    assert res.method == "conjugate"
    np.testing.assert_allclose(res.params, mean, **EXACT)
    np.testing.assert_allclose(res.cov_params(), cov, **EXACT)
    np.testing.assert_allclose(res.log_marginal_likelihood, evidence, **EXACT)
    x = design(NEW)
    new = stats.norm(x @ mean, np.sqrt(np.diag(x @ cov @ x.T) + 0.49 / NEW.w))
    found = res.get_prediction(NEW).summary_frame()
    np.testing.assert_allclose(found["obs_ci_upper"], new.ppf(0.975), **EXACT)


@pytest.mark.parametrize("n_rows", [1, 5, 60, 2000])
def test_normal_inverse_gamma_gives_student_t(n_rows):
    data = simulate(n_rows)
    prior = NormalInverseGamma(MEAN, COV, 1.5, 2.0)
    res = bg.glm("y ~ a + b", data, prior=prior).fit()
    x, y = design(data), data.y.to_numpy()
    precision = np.linalg.inv(COV) + x.T @ x
    mean = np.linalg.solve(precision, np.linalg.solve(COV, MEAN) + x.T @ y)
    shape = 1.5 + n_rows / 2
    scale = 2.0 + (y @ y + MEAN @ np.linalg.solve(COV, MEAN) - mean @ precision @ mean) / 2
    spread = scale / shape * np.linalg.inv(precision)
    coefficients = stats.t(2 * shape, mean, np.sqrt(np.diag(spread)))
    table = res.summary_frame()
    np.testing.assert_allclose(table.loc[NAMES, "mean"], mean, **EXACT)
    np.testing.assert_allclose(table.loc[NAMES, "sd"], coefficients.std(), **EXACT)
    np.testing.assert_allclose(table.loc[NAMES, "lower"], coefficients.ppf(0.025), **EXACT)
    sigma = np.sqrt(stats.invgamma(shape, scale=scale).ppf([0.025, 0.5, 0.975]))
    np.testing.assert_allclose(table.loc["sigma", ["lower", "median", "upper"]], sigma, **EXACT)
    if n_rows < 100:
        marginal = stats.multivariate_t(x @ MEAN, 2 / 1.5 * (np.eye(n_rows) + x @ COV @ x.T), 3)
        np.testing.assert_allclose(res.log_marginal_likelihood, marginal.logpdf(y), **EXACT)
    z = design(NEW)
    new = stats.t(2 * shape, z @ mean, np.sqrt(scale / shape + np.diag(z @ spread @ z.T)))
    found = res.get_prediction(NEW).summary_frame()
    np.testing.assert_allclose(found["obs_ci_lower"], new.ppf(0.025), **EXACT)


def test_zellner_bayes_factor_follows_r_squared():
    data = simulate(30)
    full, null = (bg.glm(f, data, prior=ZellnerG(30)).fit() for f in ("y ~ a + b", "y ~ 1"))
    unexplained = np.linalg.lstsq(design(data), data.y)[1][0] / (30 * data.y.var(ddof=0))
    expected = 27 / 2 * np.log(31) - 29 / 2 * np.log1p(30 * unexplained)
    found = full.log_marginal_likelihood - null.log_marginal_likelihood
    np.testing.assert_allclose(found, expected, **EXACT)


def test_any_prior_on_sigma_matches_brute_force():
    data = simulate(8)
    family, prior = bg.families.Gaussian(sigma=HalfCauchy(2)), MultivariateNormal(MEAN, COV)
    res = bg.glm("y ~ a + b", data, family, prior=prior, var_weights="w").fit()

    def integral(of, upto=np.inf):
        def integrand(sigma):
            mean, cov, evidence = given_sigma(data, sigma)
            return np.exp(evidence) * stats.halfcauchy.pdf(sigma, scale=2) * of(sigma, mean, cov)

        return integrate.quad(integrand, 0.02, upto, epsabs=0, epsrel=1e-10)[0]

    total, table = integral(lambda *_: 1), res.summary_frame()
    limit = table.loc["a", "upper"]
    np.testing.assert_allclose(res.log_marginal_likelihood, np.log(total), **EXACT)
    found = [
        integral(lambda s, m, c: m[1]),
        integral(lambda s, m, c: s),
        integral(lambda s, m, c: stats.norm.cdf(limit, m[1], c[1, 1] ** 0.5)),
        integral(lambda *_: 1, table.loc["sigma", "lower"]),
    ]
    expected = [table.loc["a", "mean"], table.loc["sigma", "mean"], 0.975, 0.025]
    np.testing.assert_allclose(np.array(found) / total, expected, **EXACT)


def test_many_blocks_give_least_squares():
    data = simulate(60_000)
    flat = bg.priors.Flat()
    res = bg.glm("y ~ a + b", data, prior=flat, prior_intercept=flat).fit()
    np.testing.assert_allclose(res.params, np.linalg.lstsq(design(data), data.y)[0], **EXACT)


def test_the_mode_is_ridge_regression_at_the_reported_sigma():
    data = simulate(12)
    res = bg.glm("y ~ a + b", data, prior=MultivariateNormal(MEAN, COV), var_weights="w").fit()
    expected = given_sigma(data, res.hyperparameters["sigma"])[0]
    np.testing.assert_allclose(res.mode[NAMES], expected, **EXACT)


def test_an_exact_fit_is_refused_with_its_cause():
    with pytest.raises(bg.BayesGLMError, match="exactly"):
        bg.glm("y ~ a", simulate(20).assign(y=lambda data: 2 * data.a)).fit()


def test_other_families_refuse_the_route():
    with pytest.raises(ValueError, match="Gaussian family"):
        bg.glm("GRADE ~ GPA", bg.datasets.load("spector"), "binomial").fit("conjugate")
