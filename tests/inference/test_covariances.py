"""Three or more correlated effects in each level, against Metropolis on a closed-form evidence."""

import numpy as np
import pandas as pd
import pytest

import bayesglm as bg
from bayesglm.inference.hyper.covariances import Covariance
from bayesglm.priors import Normal


@pytest.mark.parametrize("size", [3, 4, 6])
def test_the_sampled_coordinates_have_their_inverse_and_jacobian(size):
    rng, count = np.random.default_rng(size), size * (size + 1) // 2
    peak, sds = rng.normal(0, 0.4, count), rng.uniform(0.05, 0.4, size)
    matrix = Covariance(np.arange(size), np.arange(size, count), peak, sds, 80)
    hyper = peak + rng.normal(0, 0.5, (1, count))
    point = np.c_[hyper[:, :size], matrix.sheared(hyper)]
    np.testing.assert_allclose(matrix.unsheared(point), hyper[:, size:], atol=1e-9)
    slopes = (matrix.unsheared(point + 1e-6 * np.eye(count)[size:]) - hyper[:, size:]) / 1e-6
    expected = np.linalg.slogdet(slopes).logabsdet
    assert matrix.log_jacobian(point, hyper).item() == pytest.approx(expected, abs=1e-3)
    moved = matrix.steps(peak + 1e-4 * np.eye(count)) / 1e-4
    np.testing.assert_allclose(moved, np.eye(count), atol=2e-3)


def metropolis(scatter, noise, levels, rng, chains=400):
    """Sds under Exponential(1) and plain correlations under LKJ(2), given the levels' estimates."""
    size, (first, second) = len(noise), np.triu_indices(len(noise), 1)

    def log_density(theta):
        sds, matrix = theta[:, :size], np.tile(np.eye(size), (chains, 1, 1))
        matrix[:, first, second] = matrix[:, second, first] = theta[:, size:]
        values = np.linalg.eigvalsh(matrix)
        seen = matrix * sds[:, None] * sds[..., None] + noise
        found = levels * np.linalg.slogdet(seen).logabsdet
        found += np.einsum("mij,ij->m", np.linalg.inv(seen), scatter)
        found = np.log(abs(values)).sum(axis=1) - sds.sum(axis=1) - found / 2
        return np.where((values[:, 0] > 0) & (sds > 0).all(axis=1), found, -np.inf)

    start = np.r_[np.sqrt(np.diag(scatter / levels - noise).clip(min=0.002)), 0 * first]
    theta = start + 1e-3 * rng.normal(size=(chains, len(start)))
    here, kept = log_density(theta), []
    for step in range(3000):
        if step < 800:
            root = np.linalg.cholesky(np.cov(theta.T))
        tried = theta + rng.normal(size=theta.shape) @ root.T * rng.uniform(0.1, 0.9, (chains, 1))
        taken = np.log(rng.random(chains)) < (there := log_density(tried)) - here
        theta, here = np.where(taken[:, None], tried, theta), np.where(taken, there, here)
        kept += [theta] * (step > 1000 and step % 10 == 0)
    return np.vstack(kept)


@pytest.mark.parametrize(("levels", "least"), [(30, 0.3), (1500, 0.07)])
def test_four_effects_of_which_one_is_barely_seen(levels, least):
    rng = np.random.default_rng(levels)
    design = np.c_[np.ones(8), rng.normal(size=(8, 3))]
    design[:, 1:] /= design[:, 1:].std(axis=0)
    effects = rng.normal(size=(levels, 4)) * [1, least, 0.5, 0.7]
    effects[:, 3] += 0.5 * effects[:, 0]
    y = effects @ design.T + rng.normal(size=(levels, 8))
    data = pd.DataFrame(np.tile(design[:, 1:], (levels, 1)), columns=list("abc"))
    data = data.assign(y=y.ravel(), g=np.arange(levels).repeat(8))
    prior = {"(a + b + c | g)": Normal(0, bg.priors.Exponential(1))}
    options = {"prior": prior, "prior_intercept": Normal(0, 1e-6)}
    fit = bg.glm("y ~ (a + b + c | g)", data, bg.families.Gaussian(sigma=1), **options).fit()
    assert fit.diagnostics.reliable

    noise = np.linalg.inv(design.T @ design)
    estimates = y @ design @ noise
    draws = metropolis(estimates.T @ estimates, noise, levels, rng)
    found, sd = fit.summary_frame().iloc[-10:].to_numpy(), draws.std(axis=0)
    assert (abs(found[:, 0] - draws.mean(axis=0)) < 0.05 * sd).all()
    np.testing.assert_allclose(found[:, 1], sd, rtol=0.05)
    assert (abs(found[:, 3:5].T - np.quantile(draws, [0.025, 0.975], axis=0)) < 0.15 * sd).all()
