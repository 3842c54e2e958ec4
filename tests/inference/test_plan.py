"""Every approximate route against two-dimensional quadrature."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from threadpoolctl import threadpool_info, threadpool_limits

import bayesglm as bg
from bayesglm import progress
from bayesglm.errors import AccuracyWarning
from bayesglm.inference import mcmc
from bayesglm.priors import LogNormal, Normal

PRIORS = {"prior": Normal(0, 2.5), "prior_intercept": Normal(0, 2.5)}


def on_grid(log_joint, first, second):
    """The summary table and log evidence of a density of two parameters."""
    log_densities = log_joint(first[:, None], second[None, :])
    mass = np.exp(log_densities - log_densities.max())
    evidence = log_densities.max() + np.log(
        mass.sum() * (first[1] - first[0]) * (second[1] - second[0])
    )
    rows = []
    for values, weights in (first, mass.sum(axis=1)), (second, mass.sum(axis=0)):
        weights = weights / weights.sum()
        mean = weights @ values
        limits = np.interp([0.025, 0.5, 0.975], weights.cumsum() - weights / 2, values)
        rows.append([mean, np.sqrt(weights @ (values - mean) ** 2), *limits])
    return pd.DataFrame(rows, columns=["mean", "sd", "lower", "median", "upper"]), evidence


def assert_accurate(res, truth, evidence):
    found = res.summary_frame().reset_index(drop=True)[truth.columns]
    errors = (found - truth).abs().div(truth["sd"], axis=0)
    assert res.diagnostics.reliable
    assert errors[["mean", "sd"]].max(axis=None) < 0.05
    assert errors[["lower", "median", "upper"]].max(axis=None) < 0.15
    assert res.log_marginal_likelihood == pytest.approx(evidence, abs=0.05)


def logistic(successes, failures):
    """Two groups, so that the likelihood is cheap to put on a grid."""
    data = pd.DataFrame({"x": [0.0, 1.0], "s": successes, "f": failures})

    def log_joint(a, b):
        trials = data.s + data.f
        likelihood = stats.binom.logpmf(data.s[0], trials[0], special.expit(a))
        likelihood = likelihood + stats.binom.logpmf(data.s[1], trials[1], special.expit(a + b))
        return likelihood + stats.norm.logpdf(a, 0, 2.5) + stats.norm.logpdf(b, 0, 2.5)

    grid = np.linspace(-14, 14, 561)
    return bg.glm("s + f ~ x", data, "binomial", **PRIORS), *on_grid(log_joint, grid, grid)


@pytest.mark.parametrize("method", ["auto", "corrected_laplace", "importance", "mcmc"])
def test_a_mild_posterior_by_each_route(method):
    model, truth, evidence = logistic([20, 45], [60, 25])
    res = model.fit(method)
    assert res.method == ("corrected_laplace" if method == "auto" else method)
    assert_accurate(res, truth, evidence)


def test_chains_without_room_for_more_draws_run_on_and_keep_fewer(monkeypatch):
    model, truth, evidence = logistic([0, 12], [15, 0])
    monkeypatch.setattr(mcmc, "_MOST_DRAWS", 2**13)
    monkeypatch.setattr(mcmc, "_ATTEMPTS", ((1, 0.8, 0.5),))  # short trajectories mix slowly
    res = model.fit("mcmc")
    assert len(res.fit.posterior.weights) == 2**13
    assert_accurate(res, truth, evidence)
    monkeypatch.setattr(mcmc, "_MOST_STRIDE", 1)
    with pytest.warns(AccuracyWarning, match="Monte Carlo error"):
        model.fit("mcmc")


@pytest.mark.parametrize("method", ["auto", "mcmc"])
def test_separation(method):
    model, truth, evidence = logistic([0, 12], [15, 0])
    assert_accurate(model.fit(method), truth, evidence)


@pytest.mark.parametrize("method", ["laplace", "corrected_laplace", "variational"])
def test_a_gaussian_route_says_once_when_it_is_poor(method):
    with pytest.warns(AccuracyWarning, match="method='auto'") as caught:
        res = logistic([0, 12], [15, 0])[0].fit(method)
    assert len(caught) == 1
    assert res.method == method
    assert not res.diagnostics.reliable


def test_draws_follow_the_corrected_intervals():
    res = logistic([14, 60], [200, 20])[0].fit("corrected_laplace")
    drawn = res.sample(400_000).quantile([0.025, 0.975]).T.to_numpy()
    assert (np.abs(drawn - res.conf_int().to_numpy()).T / res.bse.to_numpy()).max() < 0.02


def test_laplace_is_the_textbook_mode_hessian_and_evidence():
    res = logistic([2000, 4500], [6000, 2500])[0].fit("laplace")
    x, s, n = np.array([[1.0, 0], [1, 1]]), np.array([2000, 4500]), np.array([8000, 7000])
    mode = optimize.fsolve(
        lambda w: x.T @ (s - n * special.expit(x @ w)) - w / 6.25, [0, 0], xtol=1e-12
    )
    p = special.expit(x @ mode)
    cov = np.linalg.inv((x.T * n * p * (1 - p)) @ x + np.eye(2) / 6.25)
    log_density = stats.binom.logpmf(s, n, p).sum() + stats.norm.logpdf(mode, 0, 2.5).sum()
    np.testing.assert_allclose(res.params, mode, rtol=1e-8)
    np.testing.assert_allclose(res.cov_params(), cov, rtol=1e-6)
    assert res.log_marginal_likelihood == pytest.approx(
        log_density + np.log(2 * np.pi * np.linalg.det(cov) ** 0.5)
    )
    assert res.diagnostics.reliable


def test_variational_maximises_the_bound():
    data = pd.DataFrame({"y": [0, 1, 3]})
    with pytest.warns(AccuracyWarning):
        res = bg.glm("y ~ 1", data, "poisson", prior_intercept=Normal(0, 2)).fit("variational")

    def minus_bound(guess):
        mean, sd = guess
        likelihood = 4 * mean - 3 * np.exp(mean + sd**2 / 2) - np.log(6)
        return -likelihood + np.log(2 / sd) + (sd**2 + mean**2) / 8 - 0.5

    best = optimize.minimize(minus_bound, [0, 0.5], tol=1e-9)
    np.testing.assert_allclose([res.params.iloc[0], res.bse.iloc[0]], best.x, atol=1e-4)
    assert res.diagnostics.figures["elbo"] == pytest.approx(-best.fun, abs=1e-6)


@pytest.mark.parametrize(("n_rows", "route"), [(6, "importance"), (400, "corrected_laplace")])
def test_an_extra_parameter(n_rows, route):
    y = np.random.default_rng(0).gamma(3, 1 / 3, n_rows)
    family = bg.families.Gamma(shape=LogNormal(1, 0.7))
    res = bg.glm("y ~ 1", {"y": y}, family, prior_intercept=Normal(0, 2.5)).fit()

    def log_joint(a, k):
        likelihood = n_rows * (k * (np.log(k) - a) - special.gammaln(k))
        likelihood = likelihood + (k - 1) * np.log(y).sum() - k * y.sum() / np.exp(a)
        return likelihood + stats.norm.logpdf(a, 0, 2.5) + stats.lognorm.logpdf(k, 0.7, scale=np.e)

    assert res.method == route
    assert_accurate(res, *on_grid(log_joint, np.linspace(-3, 4, 1401), np.linspace(0.02, 25, 1250)))


def test_a_posterior_against_the_edge_of_the_domain():
    data = pd.DataFrame({"x": [0.0, 0, 1, 1], "y": [0, 0, 4, 2]})
    res = bg.glm("y ~ x", data, bg.families.Poisson(link="identity"), **PRIORS).fit()

    def log_joint(a, b):
        mean = np.where(a + b > 0, a + b, 0)
        likelihood = -2 * a + stats.poisson.logpmf(4, mean) + stats.poisson.logpmf(2, mean)
        return likelihood + stats.norm.logpdf(a, 0, 2.5) + stats.norm.logpdf(b, 0, 2.5)

    assert_accurate(res, *on_grid(log_joint, np.arange(0.005, 7, 0.01), np.linspace(-5, 11, 801)))


def test_a_prior_in_conflict_gives_two_modes():
    family, priors = (
        bg.families.Gaussian(sigma=2.0),
        {**PRIORS, "prior": bg.priors.StudentT(3, 0, 0.3)},
    )
    res = bg.glm("y ~ x", {"x": [-1.0, 1.0], "y": [-6.0, 6.0]}, family, **priors).fit()

    def log_joint(a, b):
        likelihood = stats.norm.logpdf(-6, a - b, 2) + stats.norm.logpdf(6, a + b, 2)
        return likelihood + stats.norm.logpdf(a, 0, 2.5) + stats.t.logpdf(b, 3, 0, 0.3)

    assert_accurate(res, *on_grid(log_joint, np.linspace(-7, 7, 281), np.linspace(-4, 14, 901)))


@pytest.fixture(scope="module")
def many_rows():
    rng = np.random.default_rng(0)
    x = (np.arange(150_000) < 20).astype(float)
    return pd.DataFrame({"x": x, "y": (rng.random(len(x)) < 0.3) * (1 - x)}).sample(
        frac=1, random_state=0
    )


def test_a_rare_level_among_many_rows(many_rows):
    res = bg.glm("y ~ x", many_rows, "binomial", **PRIORS).fit()
    events, others = many_rows.y.sum(), len(many_rows) - 20

    def log_joint(a, b):
        likelihood = events * a - others * np.logaddexp(0, a) - 20 * np.logaddexp(0, a + b)
        return likelihood + stats.norm.logpdf(a, 0, 2.5) + stats.norm.logpdf(b, 0, 2.5)

    assert_accurate(
        res, *on_grid(log_joint, np.linspace(-0.9, -0.8, 201), np.linspace(-14, 2, 801))
    )


def test_threads_change_nothing_and_are_left_as_found(many_rows):
    model = bg.glm("y ~ x", many_rows, "binomial")
    tables = []
    for threads in 1, 3:
        with threadpool_limits(threads):
            before = threadpool_info()
            tables.append(model.fit().summary_frame())
            assert threadpool_info() == before
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_too_few_draws_are_reported():
    with pytest.warns(AccuracyWarning, match="more draws"):
        res = logistic([0, 12], [15, 0])[0].fit("mcmc", draws=256)
    assert not res.diagnostics.reliable


def test_the_seed_alone_decides_the_draws():
    model = logistic([0, 12], [15, 0])[0]
    first, again, other = (model.fit(seed=seed).params for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


@pytest.mark.parametrize("wanted", [True, False, None])
def test_progress_shows_only_when_wanted(wanted, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    logistic([0, 12], [15, 0])[0].fit("importance", progress=wanted)
    assert ("Importance sampling" in capsys.readouterr().err) == bool(wanted)


@pytest.mark.parametrize("options", [{"method": "nuts"}, {"seed": -1}, {"draws": 2.5}])
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        logistic([1, 2], [3, 4])[0].fit(**options)


def test_many_rows_and_columns_agree_with_the_full_hessian():
    rng = np.random.default_rng(0)
    x = np.c_[np.ones(120_000), rng.standard_normal((120_000, 15))]
    y = rng.random(len(x)) < special.expit(x @ rng.normal(0, 0.3, 16))
    res = bg.GLM(y, x, "binomial", **PRIORS).fit()
    mode = np.zeros(16)
    for _ in range(6):
        p = special.expit(x @ mode)
        cov = np.linalg.inv((x.T * p * (1 - p)) @ x + np.eye(16) / 6.25)
        mode += cov @ (x.T @ (y - p) - mode / 6.25)
    shift = cov @ x.T @ (p * (1 - p) * (2 * p - 1) * ((x @ cov) * x).sum(axis=1)) / 2
    sd = np.sqrt(np.diag(cov))
    assert res.method == "corrected_laplace"
    np.testing.assert_allclose((res.params - mode - shift) / sd, 0, atol=0.025)
    np.testing.assert_allclose(res.bse, sd, rtol=0.01)


def test_sweeps_that_were_passed_over_serve_when_sampling_cannot_start(monkeypatch):
    def refuse(*_):
        raise bg.FitError("No draws.")

    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=40), "g": np.arange(40) % 5, "y": rng.poisson(1, 40)})
    monkeypatch.setattr("bayesglm.inference.plan.sampling_steps", refuse)
    with pytest.warns(AccuracyWarning, match="may be off"):
        assert bg.glm("y ~ x + (x | g)", data, "poisson").fit().method == "ep"
