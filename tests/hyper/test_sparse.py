"""Horseshoe and SpikeSlab against brute-force sums and quadrature."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesglm as bg
from bayesglm.errors import FitError, InputError, PriorError, UndefinedError
from bayesglm.priors import Exponential, HalfNormal, Horseshoe, Normal, SpikeSlab

SLAB = SpikeSlab(0.3, 1.0)


def linear(n=25):
    rng = np.random.default_rng(3)
    x = rng.normal(size=(n, 3)) + 0.5
    x[:, 1] = x[:, 0] + 0.25 * x[:, 1]
    return pd.DataFrame(x, columns=list("abc")).assign(y=1 + 0.6 * x[:, 0] + rng.normal(size=n))


def by_patterns(data, sigmas, log_prior, scales=(1.0,), scale_log_prior=(0.0,)):
    """The evidence, inclusion probabilities and moments, from each pattern's Normal law of y."""
    x, y = np.c_[np.ones(len(data)), data[list("abc")]], data.y.to_numpy()
    rows = []
    for pattern in itertools.product([0, 1], repeat=3):
        for scale, scale_height in zip(scales, scale_log_prior, strict=True):
            variance = np.r_[4.0, np.array(pattern) * scale**2]
            values, axes = np.linalg.eigh(x * variance @ x.T)
            total, turned, shared = values + sigmas[:, None] ** 2, y @ axes, axes.T @ x * variance
            height = stats.norm.logpdf(turned, 0, np.sqrt(total)).sum(axis=1) + log_prior
            height += stats.bernoulli.logpmf(pattern, 0.3).sum() + scale_height
            mean = turned / total @ shared
            square = mean**2 + variance - 1 / total @ shared**2
            rows.append(np.c_[height, np.tile(pattern, (len(sigmas), 1)), mean, square])
    table = np.vstack(rows)
    inclusion, mean, square = np.split(special.softmax(table[:, 0]) @ table[:, 1:], [3, 7])
    return special.logsumexp(table[:, 0]), inclusion, mean, np.sqrt(square - mean**2)


def linear_model(sigma, prior=SLAB):
    family = bg.families.Gaussian(sigma=sigma)
    return bg.glm("y ~ a + b + c", linear(), family, prior=prior, prior_intercept=Normal(0, 2))


def assert_close(results, evidence, mean, sd, nats=0.05):
    assert results.diagnostics.reliable
    assert results.log_marginal_likelihood == pytest.approx(evidence, abs=nats)
    np.testing.assert_allclose(results.params / sd, mean / sd, atol=0.1)
    np.testing.assert_allclose(results.bse, sd, rtol=0.1)


@pytest.mark.parametrize(("method", "tolerance"), [("conjugate", 1e-6), ("mcmc", 0.03)])
def test_spike_slab_with_unknown_sigma(method, tolerance):
    sigmas = np.exp(np.arange(-2, 2, 0.02))
    evidence, inclusion, mean, sd = by_patterns(linear(), sigmas, np.log(0.02 * sigmas) - sigmas)
    results = linear_model(Exponential(1)).fit(method)
    assert_close(results, evidence, mean, sd, tolerance)
    np.testing.assert_allclose(results.inclusion_probabilities, inclusion, atol=tolerance)
    assert list(results.inclusion_probabilities.index) == list("abc")
    assert (results.sample().c != 0).mean() == pytest.approx(inclusion[2], abs=0.03)


def test_spike_slab_with_unknown_slab():
    scales = np.exp(np.arange(-7, 2, 0.2))
    heights = stats.halfnorm.logpdf(scales) + np.log(0.2 * scales)
    evidence, inclusion, mean, sd = by_patterns(linear(), np.ones(1), 0, scales, heights)
    results = linear_model(1.0, SpikeSlab(0.3, HalfNormal(1))).fit()
    assert_close(results, evidence, mean, sd)
    np.testing.assert_allclose(results.inclusion_probabilities, inclusion, atol=0.03)


def test_learned_sigma_beside_a_spike_slab():
    best = max(by_patterns(linear(), np.array([s]), 0)[0] for s in np.arange(0.6, 1.6, 0.02))
    assert linear_model("learn").fit().log_marginal_likelihood == pytest.approx(best, abs=0.02)


def two_slopes(family):
    rng = np.random.default_rng(5)
    x = rng.normal(size=(30, 2))
    x[:, 1] += 0.5 * x[:, 0]
    eta = 0.9 * x[:, 0]
    law = {
        "binomial": lambda eta: stats.bernoulli(special.expit(eta)),
        "poisson": lambda eta: stats.poisson(np.exp(eta.clip(max=50))),
        "gaussian": lambda eta: stats.norm(eta, 1.5),
    }[family]
    y = law(eta).rvs(random_state=rng)

    def likelihood(grid):
        each = law(np.stack(np.meshgrid(grid, grid, indexing="ij"), axis=-1) @ x.T)
        return np.exp((each.logpdf if family == "gaussian" else each.logpmf)(y).sum(axis=-1))

    known = bg.families.Gaussian(sigma=1.5) if family == "gaussian" else family
    return pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": y}), known, likelihood


def moments(grid, mass):
    margins = np.array([mass.sum(axis=1), mass.sum(axis=0)]) / mass.sum()
    mean = margins @ grid
    return np.log(mass.sum()), mean, np.sqrt(margins @ grid**2 - mean**2)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_spike_slab_in_other_families(family):
    data, family, likelihood = two_slopes(family)
    grid = np.arange(-100, 101) * 0.05
    slab = 0.3 * stats.norm.pdf(grid) * 0.05
    prior = slab + 0.7 * (grid == 0)
    mass = likelihood(grid) * np.outer(prior, prior)
    results = bg.glm("y ~ 0 + a + b", data, family, prior=SLAB).fit()
    assert_close(results, *moments(grid, mass))
    inclusion = np.array([mass.sum(axis=1), mass.sum(axis=0)]) @ (slab / prior) / mass.sum()
    np.testing.assert_allclose(results.inclusion_probabilities, inclusion, atol=0.03)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_horseshoe(family):
    data, family, likelihood = two_slopes(family)
    grid, logs = np.arange(-120, 121) * 0.05, np.arange(-14, 14, 0.25)
    scales, weights = np.exp(logs), 0.25 / np.pi / np.cosh(logs)
    edges, prior = np.r_[grid - 0.025, grid[-1] + 0.025], 0
    for tau, weight in zip(0.5 * scales, weights, strict=True):
        cells = np.diff(special.ndtr(edges[:, None] / (tau * scales)) @ weights)
        prior = prior + weight * np.outer(cells, cells)
    results = bg.glm("y ~ 0 + a + b", data, family, prior=Horseshoe(0.5)).fit()
    assert_close(results, *moments(grid, likelihood(grid) * prior))
    assert list(results.summary_frame().index) == ["a", "b", "prior_scale"]


def test_a_likelihood_that_is_far_from_quadratic_at_zero():
    rng = np.random.default_rng(0)
    x = np.c_[np.ones(100), rng.uniform(-2, 2, (100, 2))]
    y, family = rng.gamma(5, (3 + x[:, 1]) / 5), bg.families.Gamma(link="identity")
    results = bg.GLM(y, x, family, prior=SLAB).fit()
    one, both = (bg.GLM(y, x[:, :k], family, prior=Normal()).fit() for k in (2, 3))
    odds = both.log_marginal_likelihood - one.log_marginal_likelihood + special.logit(0.3)
    np.testing.assert_allclose(results.inclusion_probabilities, [1, special.expit(odds)], atol=0.02)


def test_many_candidates_are_sampled():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 17))
    model = bg.GLM(x[:, :3] @ [1, 0.5, 0.3] + rng.normal(size=60), x, prior=SLAB)
    sampled, exact = model.fit(), model.fit("conjugate")
    assert sampled.method == "mcmc"
    assert_close(sampled, exact.log_marginal_likelihood, exact.params, exact.bse)
    np.testing.assert_allclose(
        sampled.inclusion_probabilities, exact.inclusion_probabilities, atol=0.03
    )


@pytest.mark.parametrize("prior", [Horseshoe(1.0), Normal(0, bg.priors.HalfCauchy(1.0))])
def test_the_scale_of_one_coefficient_has_no_sd(prior):
    results = bg.glm("y ~ a", linear(), prior=prior).fit()
    row = results.summary_frame().loc["prior_scale"]
    assert results.diagnostics.reliable
    assert np.isnan(row["sd"])
    assert 0 < row["lower"] < row["median"] < row["upper"] < np.inf


def test_too_few_draws_are_flagged():
    with pytest.warns(bg.BayesGLMWarning, match="may be off"):
        assert not linear_model(1.0, Horseshoe()).fit(draws=200).diagnostics.reliable


def test_prior_draws():
    draws = linear_model(1.0, SpikeSlab({"a": 0.2, "b": 0.5, "c": 0.9}, 2.0)).sample_prior(8000)
    np.testing.assert_allclose((draws[list("abc")] != 0).mean(), [0.2, 0.5, 0.9], atol=0.02)
    assert draws.c[draws.c != 0].std() == pytest.approx(2, rel=0.05)
    draws = linear_model(1.0, Horseshoe(0.1)).sample_prior(4000)
    assert stats.kstest(draws.prior_scale, stats.halfcauchy(scale=0.1).cdf).pvalue > 0.01
    rng = np.random.default_rng(1)
    expected = rng.normal(size=4000) * rng.standard_cauchy(4000)
    assert stats.ks_2samp(draws.a / draws.prior_scale, expected).pvalue > 0.01


def test_prediction_and_pickling():
    results, data = linear_model(1.0).fit(), linear()
    expected = results.params.iloc[0] + data[list("abc")] @ results.params[list("abc")]
    np.testing.assert_allclose(results.predict(data), expected)
    copy = pickle.loads(pickle.dumps(results))
    pd.testing.assert_series_equal(copy.inclusion_probabilities, results.inclusion_probabilities)


def test_there_is_no_mode():
    with pytest.raises(UndefinedError, match="no mode"):
        _ = linear_model(1.0).fit().mode


def test_refusals():
    for method in "laplace", "corrected_laplace", "variational", "importance", "conjugate", "mle":
        with pytest.raises(InputError, match="method='auto'"):
            linear_model(1.0, Horseshoe()).fit(method)
    for build in lambda: SpikeSlab(1.0), lambda: Horseshoe(-1), lambda: Horseshoe(Normal()):
        with pytest.raises(PriorError):
            build()
    with pytest.raises(PriorError, match="intercept"):
        bg.glm("y ~ a", linear(), prior_intercept=SLAB)
    with pytest.raises(FitError, match="reproduce"):
        bg.glm("y ~ a + c", linear().assign(y=lambda d: 2 * d.a), prior=SLAB).fit()
    plain = linear_model(1.0, Normal()).fit()
    for name in "inclusion_probabilities", "relevance":
        with pytest.raises(UndefinedError):
            getattr(plain, name)
