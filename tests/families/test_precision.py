"""Tails, huge counts and huge shapes, against the textbook formulas in high precision."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from bayesglm.families import BetaBinomial, Binomial, Gamma, NegativeBinomial, Poisson

# The log of the probability of a success, and of a failure.
LOG_PROBABILITIES = {
    "logit": (lambda t: -mp.log1p(mp.exp(-t)), lambda t: -mp.log1p(mp.exp(t))),
    "probit": (lambda t: mp.log(mp.ncdf(t)), lambda t: mp.log(mp.ncdf(-t))),
    "cauchit": (
        lambda t: mp.log(0.5 + mp.atan(t) / mp.pi),
        lambda t: mp.log(0.5 - mp.atan(t) / mp.pi),
    ),
    "cloglog": (lambda t: mp.log(1 - mp.exp(-mp.exp(t))), lambda t: -mp.exp(t)),
    "loglog": (lambda t: -mp.exp(-t), lambda t: mp.log(1 - mp.exp(-mp.exp(-t)))),
    "log": (lambda t: t, lambda t: mp.log(1 - mp.exp(t))),
}
ETA = np.array([0.01, 0.5, 2.9, 3.1, 5, 12, 30, 49, 51, 150])


@pytest.fixture(autouse=True)
def _high_precision():
    with mp.workdps(100):
        yield


def exact(function, points):
    """The function and its first two derivatives at each point."""
    return np.array([list(mp.diffs(function, mp.mpf(t), 2)) for t in points], float).T


def curve(family, y, eta, size=None):
    y, size = np.full(len(eta), y), None if size is None else np.full(len(eta), size)
    jet = family.evaluate(y, [eta], size, 2)
    return np.array([jet.value + family.constant(y, size), jet.gradient[0], jet.hessian[0][0]])


@pytest.mark.parametrize("size", [None, 1.0])
@pytest.mark.parametrize("y", [0.0, 1.0])
@pytest.mark.parametrize("link", LOG_PROBABILITIES)
def test_binomial_keeps_relative_accuracy_in_both_tails(link, y, size):
    eta = -ETA if link == "log" else np.r_[-ETA, ETA]
    found = curve(Binomial(link), y, eta, size)
    expected = exact(LOG_PROBABILITIES[link][y == 0], eta)
    assert_allclose(found[0], expected[0], rtol=1e-12, atol=1e-80 if size is None else 1e-15)
    assert_allclose(found[1:], expected[1:], rtol=1e-11, atol=1e-80)


@pytest.mark.parametrize("link", ["logit", "probit", "cauchit", "cloglog"])
def test_a_hopeless_success_is_still_measured(link):
    eta = np.array([-1e8, -1e4, -800])
    precise = {"cloglog": lambda t: mp.log(-mp.expm1(-mp.exp(t)))}
    expected = exact(precise.get(link, LOG_PROBABILITIES[link][0]), eta)
    assert_allclose(curve(Binomial(link), 1.0, eta), expected, rtol=1e-12, atol=1e-80)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "loglog"])
def test_a_certain_outcome_costs_nothing(link):
    for y, sign in (0.0, -1), (1.0, 1):
        found = curve(Binomial(link), y, sign * np.array([800, 1e5, 1e100]))
        assert_allclose(found, 0, atol=1e-300)


@pytest.mark.parametrize("y", [9999.0, 10001.0, 1e9, 1e14])
def test_poisson_with_huge_counts(y):
    eta = np.log(y) + np.array([-2, 0, 1]) / np.sqrt(y)
    expected = exact(lambda t: y * t - mp.exp(t) - mp.loggamma(mp.mpf(y) + 1), eta)
    # The last bit of eta moves the log density by about sqrt(y) * 1e-14.
    assert_allclose(curve(Poisson(), y, eta)[0], expected[0], rtol=0, atol=1e-10 + y**0.5 * 1e-14)


def test_poisson_draws_with_huge_means():
    mu = np.array([1e9, 1e13, 1e20])
    y = Poisson().sample([np.tile(np.log(mu), (2000, 1))], None, np.random.default_rng(0))
    for z in ((y - mu) / np.sqrt(mu)).T:
        assert stats.kstest(z, "norm").pvalue > 1e-3


def test_binomial_with_huge_trials():
    y, trials, eta = 3e8, 1e9, np.array([np.log(3 / 7)])
    success, failure = LOG_PROBABILITIES["logit"]
    choose = mp.log(mp.binomial(trials, y))
    expected = exact(lambda t: choose + y * success(t) + (trials - y) * failure(t), eta)
    assert_allclose(curve(Binomial(), y, eta, trials), expected, rtol=1e-13, atol=1e-5)


@pytest.mark.parametrize("shape", [1e-200, 1e-3, 1, 19.9, 20.1, 1e4, 1e9, 1e15])
def test_gamma_in_its_shape(shape):
    y, log_shape = 1 + 0.5 / np.sqrt(1 + shape), np.log([shape])

    def log_density(t):
        a = mp.exp(t)
        return a * t + (a - 1) * mp.log(y) - a * y - mp.loggamma(a)

    jet = Gamma().evaluate(np.array([y]), [np.zeros(1), log_shape], None, 2)
    found = [jet.value - np.log(y), jet.gradient[1], jet.hessian[1][1]]
    assert_allclose(found, exact(log_density, log_shape), rtol=0, atol=1e-12 + shape**0.5 * 1e-15)


@pytest.mark.parametrize("unit", [1e-8, 1e12])
@pytest.mark.parametrize("link", Gamma.links)
def test_gamma_in_any_units(link, unit):
    family, y, mu = Gamma(link, shape=2.5), np.array([0.1, 3]), np.array([1.0, 2])
    found = family.log_density(y * unit, [family.link(mu * unit)]) + np.log(unit)
    assert_allclose(found, stats.gamma(2.5, scale=mu / 2.5).logpdf(y), rtol=1e-12)


@pytest.mark.parametrize(("mean", "precision"), [(0.3, 0.5), (0.02, 50), (0.97, 3000), (0.4, 1e6)])
def test_the_beta_binomial_distribution_function_for_many_trials(mean, precision):
    family, eta = BetaBinomial(precision=precision), [special.logit([mean])]
    y, trials = np.arange(-1.0, 20_001), np.full(1, 20_000.0)
    expected = stats.betabinom.pmf(y, 20_000, mean * precision, (1 - mean) * precision).cumsum()
    assert_allclose(family.cdf(y[::29], eta, trials), expected[::29], atol=1e-8)
    assert_allclose(family.sf(y[::-29], eta, trials), 1 - expected[::-29], atol=1e-8)
    middle = family.cdf(np.array([mean * 1e12]), eta, np.full(1, 1e12))
    assert middle == pytest.approx(
        stats.beta.cdf(mean, mean * precision, (1 - mean) * precision), 1e-4
    )


@pytest.mark.parametrize("scale", [0.1, 20, 150, 2000])
def test_subtotals_of_a_logistic_likelihood_have_the_sum_of_its_rows(scale):
    rng = np.random.default_rng(0)
    eta, y = scale * rng.normal(size=(5, 301)), rng.integers(2, size=301).astype(float)
    jet = Binomial().summed(y, [eta], None, 1)
    assert np.allclose(
        jet.value.sum(axis=1), special.log_expit((2 * y - 1) * eta).sum(axis=1), 1e-13
    )
    assert np.allclose(jet.gradient[0], y - special.expit(eta), 0, 1e-15)


def test_subtotals_under_the_log_link_have_the_sum_of_its_rows_or_none():
    rng = np.random.default_rng(0)
    eta, y = -(10 ** rng.uniform(-6, 2, (5, 301))), rng.integers(2, size=301).astype(float)
    eta[3, y.argmax()] = eta[4, np.flatnonzero(y == 0)[:2]] = 0.1
    jet = Binomial("log").summed(y, [eta], None, 1)
    totals, risks = jet.value.sum(axis=1), np.exp(eta[:3])
    assert np.allclose(totals[:3], stats.bernoulli.logpmf(y, risks).sum(axis=1), 1e-10)
    assert np.allclose(jet.gradient[0][:3], (y - risks) / (1 - risks), 1e-8)
    assert (totals[3:] == -np.inf).all()


@pytest.mark.parametrize("parted", [False, True])
def test_rows_that_share_a_dispersion_keep_their_own_densities(parted):
    """Even if they share it only in the first of a batch, as where chains start from zero."""
    rng = np.random.default_rng(0)
    y, level = 1.0 * rng.poisson(2, 300), rng.integers(3, size=300)
    log_mu, log_alpha = rng.normal(size=(8, 300)), rng.normal(-2, 2, (8, 3))[:, level]
    if parted:
        log_alpha[0] = 0
    family, shape = NegativeBinomial(), np.exp(-log_alpha)
    found = next(family.density(y, [log_mu, log_alpha], None)) + family.constant(y, None)
    assert_allclose(found, stats.nbinom.logpmf(y, shape, shape / (shape + np.exp(log_mu))), 1e-9)


def test_one_count_serves_a_batch_of_rows_with_a_few_dispersions():
    log_mu, shape = np.linspace(-1, 1, 80).reshape(8, 10), np.tile([2.0, 30.0], (8, 5))
    found = next(NegativeBinomial().density(np.zeros(1), [log_mu, -np.log(shape)], None))
    assert_allclose(found, -shape * np.log1p(np.exp(log_mu) / shape))
