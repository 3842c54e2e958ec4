"""Factors in the formula of an extra parameter, beside groups."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import bayesglm as bg
from bayesglm.inference.hyper.additive import Additive
from bayesglm.priors import LogNormal, Normal
from tests.inference.test_propagation import COLUMNS, assert_matches


def test_curves_take_all_that_is_not_quadratic():
    rng = np.random.default_rng(0)
    directions = stats.ortho_group.rvs(12, random_state=rng)
    root, (nodes, points) = rng.normal(size=(12, 12)), rng.normal(size=(2, 200, 12))
    matrix = root @ root.T

    def value(x):
        return -np.exp(x @ directions.T / 2).sum(axis=1) - np.vecdot(x @ matrix, x) / 2

    gradients = -np.exp(nodes @ directions.T / 2) @ directions / 2 - nodes @ matrix
    curves = Additive.beside_quadratic(directions, nodes, value(nodes), gradients, np.ones(200))
    first, second = np.triu_indices(12)
    quadratics = np.c_[np.ones(200), points, points[:, first] * points[:, second]]

    def left(values):
        return np.std(values - quadratics @ np.linalg.lstsq(quadratics, values)[0])

    assert left(value(points) - curves.at(points)) < 0.05 * left(value(points))


@pytest.fixture(scope="module")
def sites():
    """Twenty sites of 8 to 800 rows, each with its own sigma, and 30 groups across them."""
    rng = np.random.default_rng(0)
    f = np.repeat(np.arange(20), np.maximum(800 // np.arange(1, 21) ** 2, 8))
    g = rng.integers(30, size=len(f))
    noise = np.exp(rng.normal(0, 0.5, 20))[f] * rng.normal(size=len(f))
    return pd.DataFrame({"f": f, "g": g, "y": 0.6 * rng.normal(size=30)[g] + noise})


def weighted_draws(sites):
    """Log sigmas, the log group sd and the intercept, by importance sampling of the closed form."""
    columns, own = np.c_[np.ones(len(sites)), np.eye(30)[sites["g"]], sites["y"]], sites["f"]
    grams = np.array([columns[own == at].T @ columns[own == at] for at in range(20)])
    counts = grams[:, 0, 0]

    def solved(theta):
        logs, log_tau = theta[:, :20], theta[:, 20]
        whole = np.tensordot(np.exp(-2 * logs), grams, 1)
        whole[:, 0, 0] += 1
        whole[:, range(1, 31), range(1, 31)] += np.exp(-2 * log_tau)[:, None]
        # With the intercept last but for y, the factor's corner holds its mean and sd.
        order = np.r_[1:31, 0, 31]
        lower = np.linalg.cholesky(whole[:, order][:, :, order])
        pivots = np.einsum("mii->mi", lower)
        value = -np.log(pivots[:, :-1]).sum(axis=1) - pivots[:, -1] ** 2 / 2
        value -= logs @ counts + 30 * log_tau + log_tau**2 / 2
        value -= (logs @ counts / counts.sum()) ** 2 / 2
        value -= ((logs[:, 1:] - logs[:, :1]) ** 2).sum(axis=1) / 2.5**2 / 2
        return value, lower[:, -1, -2] / pivots[:, -2], 1 / pivots[:, -2]

    rng, sd = np.random.default_rng(0), np.r_[(2 * counts) ** -0.5, 0.14]
    peak = optimize.minimize(lambda x: -solved(x[None])[0][0], np.zeros(21)).x
    proposal = stats.t(12, peak + sd**2, 1.05 * sd)
    theta = proposal.rvs((60_000, 21), rng)
    value, mean, spread = np.hstack([solved(each) for each in np.split(theta, 30)])
    weights = special.softmax(value - proposal.logpdf(theta).sum(axis=1))
    assert 1 / (weights @ weights) > 15_000
    return theta, rng.normal(mean, spread), weights


def test_a_sigma_for_each_of_many_sites_matches_the_closed_form(sites):
    family = bg.families.Gaussian(sigma=LogNormal(0, 1))
    prior = {"Intercept": Normal(0, 1), "(1 | g)": Normal(0, LogNormal(0, 1))}
    res = bg.glm("y ~ (1 | g)", sites, family, prior=prior, dispersion_formula="~ C(f)").fit()
    assert res.method == "ep"
    assert res.diagnostics.reliable
    table, (theta, intercept, weights) = res.summary_frame()[COLUMNS], weighted_draws(sites)
    assert_matches(table.loc["Intercept"], intercept, weights)
    assert_matches(table.loc["sigma:Intercept"], theta[:, 0], weights)
    assert_matches(table.loc["prior_scale[(1 | g)]"], np.exp(theta[:, 20]), weights)
    for at in range(1, 20):
        assert_matches(table.loc[f"sigma:C(f)[T.{at}]"], theta[:, at] - theta[:, 0], weights)
