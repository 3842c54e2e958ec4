"""Each prior's density, distribution function and draws, against scipy.stats."""

import dataclasses

import numpy as np
import pytest
from scipy import stats

import bayesglm as bg
from bayesglm import priors

POSITIVE = [
    (priors.Exponential(2.5), stats.expon(scale=2.5)),
    (priors.HalfNormal(0.7), stats.halfnorm(scale=0.7)),
    (priors.HalfCauchy(3), stats.halfcauchy(scale=3)),
    (priors.LogNormal(0.4, 1.3), stats.lognorm(1.3, scale=np.exp(0.4))),
    (priors.Gamma(0.3, 4), stats.gamma(0.3, scale=4)),
    (priors.InverseGamma(2.2, 5), stats.invgamma(2.2, scale=5)),
]
REAL = [
    (priors.Normal(), stats.norm()),
    (priors.StudentT(3.5), stats.t(3.5)),
    (priors.Cauchy(), stats.cauchy()),
    (priors.Laplace(), stats.laplace()),
]
DENSITIES = [prior.on_log_scale()[2] for prior, _ in POSITIVE] + [p.density for p, _ in REAL]


@pytest.mark.parametrize(("prior", "reference"), POSITIVE)
def test_positive_priors_match_scipy(prior, reference):
    x, levels = np.geomspace(0.01, 30, 20), np.array([0.001, 0.3, 0.999])
    np.testing.assert_allclose(prior.log_density(x), reference.logpdf(x), rtol=1e-11)
    np.testing.assert_allclose(prior.cdf(x), reference.cdf(x), rtol=1e-11)
    np.testing.assert_allclose(prior.quantile(levels), reference.ppf(levels), rtol=1e-10)
    loc, scale, density = prior.on_log_scale()
    draws = np.exp(loc + scale * density.sample((4000,), np.random.default_rng(0)))
    assert stats.kstest(draws, reference.cdf).pvalue > 0.001


@pytest.mark.parametrize(("prior", "reference"), REAL)
def test_coefficient_densities_match_scipy(prior, reference):
    z = np.linspace(-30, 30, 21)
    np.testing.assert_allclose(prior.density.evaluate(z, 0).value, reference.logpdf(z), rtol=1e-12)
    draws = prior.density.sample((4000,), np.random.default_rng(0))
    assert stats.kstest(draws, reference.cdf).pvalue > 0.001


@pytest.mark.parametrize("density", DENSITIES, ids=repr)
def test_derivatives_match_differences(density):
    z, step = np.array([-2.1, -0.4, 0.3, 1.7]), 1e-5
    below, at, above = (density.evaluate(z + shift, 2) for shift in (-step, 0, step))
    slope = (above.value - below.value) / (2 * step)
    curvature = (above.gradient[0] - below.gradient[0]) / (2 * step)
    np.testing.assert_allclose(at.gradient[0], slope, rtol=1e-7)
    np.testing.assert_allclose(at.hessian[0][0], curvature, rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("density", DENSITIES, ids=repr)
def test_extreme_values_stay_finite(density):
    jet = density.evaluate(np.array([-1e6, 1e6]), 2)
    assert np.isfinite([jet.value, jet.gradient[0], jet.hessian[0][0]]).all()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: priors.Normal(0, -1), "scale must be positive"),
        (lambda: priors.Normal(0, np.inf), "use Flat"),
        (lambda: priors.Normal(np.nan, 1), "loc must be finite"),
        (lambda: priors.Normal(0, "1"), "scale must be a number"),
        (lambda: priors.StudentT(0), "df must be a positive"),
        (lambda: priors.HalfNormal(None), "scale must be a positive"),
        (lambda: priors.ZellnerG(-3), "g must be a positive"),
        (lambda: priors.MultivariateNormal([0, 0], np.eye(3)), "mean has length 2"),
        (lambda: priors.MultivariateNormal(0, [[1, 2], [2, 1]]), "positive definite"),
        (lambda: priors.MultivariateNormal(0, [[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: priors.MultivariateNormal(0, [1, 0]), "cov must be positive"),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pytest.raises(bg.PriorError, match=message):
        build()


def test_priors_are_immutable():
    mean = np.zeros(2)
    prior = priors.MultivariateNormal(mean, np.eye(2))
    mean[0] = 5
    assert prior.mean[0] == 0
    with pytest.raises(dataclasses.FrozenInstanceError):
        prior.mean = mean
