"""Posteriors that lean on the edge of the link's domain, against closed forms and quadrature."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesglm as bg
from bayesglm.inference.log_joint import LogJoint
from bayesglm.inference.newton import Expansion, climb
from bayesglm.inference.terms import TaylorTerm
from bayesglm.inference.walls import Walls, barrier
from bayesglm.priors import Flat, HalfNormal, Normal
from tests.inference.test_plan import PRIORS, assert_accurate, on_grid

FLAT = {"prior": Flat(), "prior_intercept": Flat()}
SIZES = np.array([60, 20, 12, 9, 8, 6, 5, 4])


def assert_has_levels(results, means):
    """Each level's mean follows a distribution, which rests on two correlated coefficients."""
    assert results.diagnostics.reliable
    new = pd.DataFrame({"f": range(len(SIZES))})
    frame = results.get_prediction(new).summary_frame(obs=False).to_numpy().T
    truth = np.array([means.mean(), means.std(), means.ppf(0.025), means.ppf(0.975)])
    errors = abs(frame - truth) / means.std()
    assert errors[:2].max() < 0.05
    assert errors[2:].max() < 0.15


def by_level(totals):
    rows = [np.arange(size) < total for size, total in zip(SIZES, totals, strict=True)]
    return pd.DataFrame({"y": 1 * np.concatenate(rows), "f": np.arange(len(SIZES)).repeat(SIZES)})


def test_rates_of_levels_without_counts_are_exponential():
    totals = np.array([0, 8, 0, 4, 0, 0, 3, 0])
    results = bg.glm("y ~ C(f)", by_level(totals), bg.families.Poisson("identity"), **FLAT).fit()
    assert_has_levels(results, stats.gamma(totals + 1, scale=1 / SIZES))


def test_risks_of_levels_with_only_events_are_beta():
    totals = np.array([60, 8, 12, 5, 8, 6, 4, 4])
    results = bg.glm("y ~ C(f)", by_level(totals), bg.families.Binomial("log"), **FLAT).fit()
    assert_has_levels(results, stats.beta(totals, SIZES - totals + 1))


@pytest.mark.parametrize("seed", range(2))
def test_the_row_on_the_wall_has_a_prediction_among_many_rows(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.uniform(size=3000), "z": rng.uniform(size=3000)})
    data["y"] = rng.poisson((3 * data.x + data.z - 0.2).clip(lower=0))
    results = bg.glm("y ~ x + z", data, bg.families.Poisson("identity")).fit()
    frame = results.get_prediction().summary_frame(obs=False).to_numpy()
    # Under the identity link, a row's moments are linear in the coefficients'.
    design = np.c_[np.ones(3000), data.x, data.z]
    sds = np.sqrt((design @ np.asarray(results.cov_params()) * design).sum(axis=1))
    assert (abs(frame[:, :2].T - [design @ results.params.to_numpy(), sds]) < 0.05 * sds).all()
    assert (frame[:, 2] > 0).all()


@pytest.mark.parametrize("method", ["importance", "mcmc"])
@pytest.mark.parametrize("each", [6, 600])
def test_a_risk_that_reaches_one_at_the_highest_dose(each, method):
    doses = np.linspace(0, 1, 20)
    events = np.round(each * (1.5 * doses + 0.1).clip(max=1))
    y = 1 * (np.arange(each) < events[:, None]).ravel()
    data = pd.DataFrame({"y": y, "x": doses.repeat(each)})
    results = bg.glm("y ~ x", data, bg.families.Binomial("log"), **PRIORS).fit(method)

    def log_joint(a, b):
        total = stats.norm.logpdf(a, 0, 2.5) + stats.norm.logpdf(b, 0, 2.5)
        for dose, count in zip(doses, events, strict=True):
            eta = (a + b * dose).clip(max=-1e-300)
            total = total + count * eta + (each - count) * np.log(-np.expm1(eta))
        return np.where((a < 0) & (a + b < 0), total, -np.inf)

    # The wall runs midway between the grid's points.
    step = results.summary_frame()["sd"].iloc[0] / (3 * each**0.5 + 12)
    middle, reach = round(results.params.iloc[0] / step), round(6 * (3 * each**0.5 + 12))
    first = step * (middle + np.arange(-reach, reach))
    assert_accurate(results, *on_grid(log_joint, first, -first[::-1] - step / 2))


def test_a_barrier_gives_an_exponential_density_its_moments():
    rates = np.array([3.0, 500.0])
    # A wall that is repeated, or far away, changes nothing.
    walls = Walls(np.array([[1.0, 0], [2, 0], [0, 1], [0, -1]]), np.array([0, 0, 0, 9.0]))
    density = TaylorTerm(np.ones(2), 0.0, -rates, 1e-9 * np.eye(2))
    with np.errstate(invalid="ignore"):
        push = barrier(walls, Expansion.of(density, np.ones(2)))
        peak = climb(LogJoint((density, push)), np.ones(2))
    np.testing.assert_allclose(peak.theta, 1 / rates, rtol=0.2)
    np.testing.assert_allclose(np.diag(peak.last.curvature.covariance) ** 0.5, 1 / rates, rtol=0.2)


def test_reflected_paths_stay_inside_and_can_be_retraced():
    rng = np.random.default_rng(0)
    walls, root = Walls(rng.normal(size=(30, 4)), np.ones(30)), rng.normal(size=(4, 4)) / 2
    start, momentum, times = np.zeros((50, 4)), rng.normal(size=(50, 4)), np.ones(50)
    end, turned = walls.drift(start, momentum, times, root)
    assert (walls.gaps(end) > 0).all()
    assert (turned != momentum).any(axis=1).mean() > 0.5
    np.testing.assert_allclose(np.square(turned).sum(axis=1), np.square(momentum).sum(axis=1))
    back = walls.drift(end, -turned, times, root)
    np.testing.assert_allclose(back, [start, -momentum], atol=1e-9)


def test_groups_without_counts_match_nested_quadrature():
    totals, size = np.array([0, 0, 3, 9, 14]), 6
    data = pd.DataFrame({"g": np.arange(5).repeat(size), "y": 0})
    data.loc[::size, "y"] = totals
    # Under a wider prior, a chain now and then lingers at a large sd, and the fit warns.
    priors = {"prior": {"(1 | g)": Normal(0, HalfNormal(0.5))}, "prior_intercept": Normal(1, 1)}
    results = bg.glm("y ~ (1 | g)", data, bg.families.Poisson("identity"), **priors).fit("mcmc")

    def log_joint(intercept, sd):
        rates = np.arange(0.005, 7, 0.01)
        likelihoods = stats.poisson.pmf(totals, size * rates[:, None]) / float(size) ** totals
        levels = stats.norm.pdf(rates, intercept[..., None], sd[..., None]) @ likelihoods * 0.01
        with np.errstate(divide="ignore"):
            total = np.log(levels).sum(axis=-1)
        return total + stats.norm.logpdf(intercept, 1, 1) + stats.halfnorm.logpdf(sd, scale=0.5)

    truth, evidence = on_grid(log_joint, np.arange(-3, 4.5, 0.04), np.arange(0.02, 4.5, 0.04))
    found = results.summary_frame().loc[["Intercept", "prior_scale[(1 | g)]"], truth.columns]
    errors = abs(found.to_numpy() - truth).div(truth["sd"], axis=0)
    assert results.diagnostics.reliable
    assert errors[["mean", "sd"]].max(axis=None) < 0.05
    assert errors.max(axis=None) < 0.15
    assert results.log_marginal_likelihood == pytest.approx(evidence, abs=0.05)
