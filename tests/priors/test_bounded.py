"""Coefficients with bounds, against quadrature and closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import bayesglm as bg
from bayesglm.priors import Cauchy, Flat, HalfNormal, Laplace, Normal, StudentT

KNOWN = bg.families.Gaussian(sigma=1)


def assert_marginal(fit, name, grid, logs):
    weights = special.softmax(logs)
    mean = weights @ grid
    sd = np.sqrt(weights @ (grid - mean) ** 2)
    limits = np.interp([0.025, 0.975], weights.cumsum() - weights / 2, grid)
    assert fit.params[name] == pytest.approx(mean, abs=0.05 * sd)
    assert fit.bse[name] == pytest.approx(sd, rel=0.05)
    np.testing.assert_allclose(fit.conf_int().loc[name], limits, atol=0.15 * sd)


def cells(low, high, count):
    return low + (np.arange(count) + 0.5) * (high - low) / count, np.log((high - low) / count)


def counts(slope):
    rng = np.random.default_rng(0)
    x = rng.normal(1, 1, 40)
    return pd.DataFrame({"x": x, "y": rng.poisson(np.exp(1 + slope * (x - 1)))})


@pytest.mark.parametrize(
    ("prior", "law", "slope", "ends"),
    [
        (Normal(0, 1, lower=0), stats.norm(), -0.8, (0, 0.2)),
        (Normal(0.5, 2, lower=0), stats.norm(0.5, 2), 0.1, (0, 1)),
        (StudentT(3, 0, 1, upper=0.2), stats.t(3), 0.5, (-0.4, 0.2)),
        (Cauchy(0, 1, lower=0.3, upper=0.4), stats.cauchy(), 0.0, (0.3, 0.4)),
        (Laplace(0, 0.5, lower=0), stats.laplace(0, 0.5), -0.1, (0, 0.8)),
        (Flat(lower=-1, upper=0), stats.uniform(-1, 1), 0.0, (-1, 0)),
    ],
)
def test_a_slope_and_the_evidence(prior, law, slope, ends, tmp_path):
    data = counts(slope)
    model = bg.glm("y ~ x", data, "poisson", prior=prior, prior_intercept=Normal(0, 3))
    (a, da), (b, db) = cells(-1, 3, 200), cells(*ends, 400)
    low = -np.inf if prior.lower is None else prior.lower
    high = np.inf if prior.upper is None else prior.upper
    density = law.pdf(b) / (law.cdf(high) - law.cdf(low))
    eta, y = a[:, None, None] + b[:, None] * data.x.to_numpy(), data.y.to_numpy()
    logs = (y * eta - np.exp(eta) - special.gammaln(y + 1)).sum(axis=-1) + np.log(density)
    logs += stats.norm.logpdf(a, 0, 3)[:, None]
    model.fit().save(tmp_path / "fit.bglm")
    fit = bg.load(tmp_path / "fit.bglm")
    assert_marginal(fit, "x", b, special.logsumexp(logs, axis=0))
    assert_marginal(fit, "Intercept", a, special.logsumexp(logs, axis=1))
    assert fit.log_marginal_likelihood == pytest.approx(special.logsumexp(logs) + da + db, abs=0.03)
    assert fit.sample().x.between(low, high).all()
    assert prior.bounds in " ".join(str(fit.summary()).split())
    np.testing.assert_allclose(model.prior_density("x", b), density)
    cut = (law.cdf(model.sample_prior().x) - law.cdf(low)) / (law.cdf(high) - law.cdf(low))
    assert stats.kstest(cut, "uniform").pvalue > 0.001


def test_a_bounded_intercept_beside_a_bounded_slope():
    data, prior = counts(0.9), Normal(0, 1, lower=0.5)
    fit = bg.glm(
        "y ~ x", data, "poisson", prior=Normal(0, 1, upper=0.7), prior_intercept=prior
    ).fit()
    (a, da), (b, db) = cells(0.5, 1.2, 300), cells(0.2, 0.7, 200)
    logs = stats.poisson.logpmf(data.y, np.exp(a[:, None, None] + b[:, None] * data.x.to_numpy()))
    logs = logs.sum(axis=-1) + stats.truncnorm.logpdf(a, 0.5, np.inf)[:, None]
    logs += stats.truncnorm.logpdf(b, -np.inf, 0.7)
    assert_marginal(fit, "Intercept", a, special.logsumexp(logs, axis=1))
    assert_marginal(fit, "x", b, special.logsumexp(logs, axis=0))
    assert fit.log_marginal_likelihood == pytest.approx(special.logsumexp(logs) + da + db, abs=0.03)


def test_many_rows_that_all_pull_past_the_bound():
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    y = rng.normal(-x)
    fit = bg.glm("y ~ 0 + x", {"x": x, "y": y}, KNOWN, prior=Normal(0, 1, lower=0)).fit()
    b, db = cells(0, 1e-3, 4000)
    logs = stats.norm.logpdf(y).sum() + b * (x @ y) - b**2 * (x @ x) / 2 + stats.halfnorm.logpdf(b)
    assert_marginal(fit, "x", b, logs)
    assert fit.log_marginal_likelihood == pytest.approx(special.logsumexp(logs) + db, abs=0.03)
    assert fit.mode["x"] == 0


def test_beside_a_group_term():
    rng = np.random.default_rng(0)
    g, x = np.arange(40) % 8, rng.normal(size=40)
    y = rng.normal(rng.normal(size=8)[g] - 0.3 * x)
    prior = {"x": Normal(0, 1, lower=0), "(1 | g)": Normal(0, HalfNormal(1))}
    fit = bg.glm("y ~ 0 + x + (1 | g)", {"x": x, "y": y, "g": g}, KNOWN, prior=prior).fit()
    (b, db), (sd, ds) = cells(0, 1, 400), cells(0, 4, 60)
    laws = (stats.multivariate_normal(cov=np.eye(40) + s**2 * (g == g[:, None])) for s in sd)
    logs = np.array([law.logpdf(y - b[:, None] * x) for law in laws])
    logs += stats.halfnorm.logpdf(b) + stats.halfnorm.logpdf(sd)[:, None]
    assert_marginal(fit, "x", b, special.logsumexp(logs, axis=0))
    assert fit.log_marginal_likelihood == pytest.approx(special.logsumexp(logs) + db + ds, abs=0.05)


def test_the_mode_under_flat_priors_is_non_negative_least_squares():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 8)) + rng.normal(size=(60, 1))
    y = rng.normal(x @ np.linspace(-0.3, 0.6, 8))
    fit = bg.GLM(y, x, prior=Flat(lower=0)).fit()
    np.testing.assert_allclose(fit.mode, optimize.nnls(x, y)[0], atol=1e-6)
    assert (fit.conf_int(1e-9).lower >= 0).all()


def test_each_coefficient_has_its_own_share_cut_off():
    data = counts(0).assign(z=np.arange(40.0))
    prior = {("z", "x"): Normal([0, 2], [1, 3], lower=1)}
    model, at = bg.glm("y ~ x + z", data, "poisson", prior=prior), np.array([0.5, 1.5, 3.0])
    for name, law in (
        ("z", stats.truncnorm(1, np.inf)),
        ("x", stats.truncnorm(-1 / 3, np.inf, 2, 3)),
    ):
        np.testing.assert_allclose(model.prior_density(name, at), law.pdf(at))
        assert stats.kstest(model.sample_prior()[name], law.cdf).pvalue > 0.001


def test_refusals():
    def fit(prior, formula="y ~ x", **options):
        return bg.glm(formula, counts(0).assign(g=np.arange(40) % 4), prior=prior).fit(**options)

    for call, words in [
        (lambda: Normal(0, 1, lower=1, upper=1), "less than upper"),
        (lambda: Normal(0, 1, lower="0"), "finite number"),
        (lambda: Normal(0, "learn", lower=0), "must be numbers"),
        (lambda: Normal(Normal(0, 1, lower=0), 1), "no bounds"),
        (lambda: fit(Normal(0, 1, lower=50)), "no probability"),
        (lambda: fit(Normal(0, 1, lower=0), method="laplace"), "cross the bounds"),
        (lambda: fit({"(1 | g)": Normal(0, 1, lower=0)}, "y ~ (1 | g)"), "group term"),
        (lambda: fit({"(1 | g)": Normal(0, 1, lower=0)}, "y ~ (x | g)"), "group term"),
        (lambda: fit({"ar1(g)": Normal(0, 1, lower=0)}, "y ~ ar1(g)"), "ar1|group term"),
    ]:
        with pytest.raises(bg.BayesGLMError, match=words):
            call()


def test_a_uniform_prior_holds_a_level_without_events():
    data = {"y": [0, 0, 0, 0], "x": [1.0, 1, 1, 1]}
    res = bg.glm("y ~ 0 + x", data, "binomial", prior=bg.priors.Flat(lower=-4, upper=2)).fit()
    grid = np.linspace(-4, 2, 2001)
    assert res.params["x"] == pytest.approx(
        np.average(grid, weights=(1 + np.exp(grid)) ** -4), abs=0.03
    )
