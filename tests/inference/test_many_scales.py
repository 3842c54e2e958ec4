"""A dozen terms with scales of their own, against quadrature on an orthogonal design."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesglm as bg
from bayesglm.inference.hyper.squeeze import Squeeze
from bayesglm.priors import Exponential, Flat, HalfCauchy, Normal

LEVELS, ROWS = 13, 2 * 13**2
SDS = [0, 0, 0, 0.05, 0.1, 0.1, 0.15, 0.2, 0.25, 0.3, 0.5, 1]


def figures(grid, mass):
    limits = np.interp([0.025, 0.975], mass.cumsum() - mass / 2, grid)
    return np.r_[(mean := mass @ grid), np.sqrt(mass @ (grid - mean) ** 2), limits]


@pytest.mark.parametrize(
    ("prior", "law"), [(Exponential(1), stats.expon), (HalfCauchy(1), stats.halfcauchy)]
)
def test_twelve_crossed_terms_of_which_half_may_vanish(prior, law):
    rng, (a, b) = np.random.default_rng(0), np.divmod(np.arange(ROWS) // 2, LEVELS)
    groups = pd.DataFrame({f"g{j}": (a + j * b) % LEVELS for j in range(len(SDS))})
    y = rng.normal(size=ROWS) + sum(
        rng.normal(0, sd, LEVELS)[groups[g]] for g, sd in zip(groups, SDS, strict=True)
    )
    terms = [f"(1 | {g})" for g in groups]
    priors = dict.fromkeys(terms, Normal(0, prior)) | {"Intercept": Flat()}
    family = bg.families.Gaussian(sigma=Exponential(1))
    fit = bg.glm("y ~ " + " + ".join(terms), groups.assign(y=y), family, prior=priors).fit()
    assert fit.method == "conjugate"
    assert fit.diagnostics.reliable
    found = fit.summary_frame()[["mean", "sd", "lower", "upper"]]

    # Given sigma, each term has a sum of squares to itself.
    means = np.array([pd.Series(y - y.mean()).groupby(groups[g]).mean() for g in groups])
    squares, each = ROWS / LEVELS * (means**2).sum(axis=1), ROWS / LEVELS
    sigma, sd = np.linspace(0.7, 1.4, 200), np.arange(0.001, 5, 0.002)
    seen = sigma[:, None] ** 2 + each * sd**2
    logs = law.logpdf(sd) - ((LEVELS - 1) * np.log(seen) + squares[:, None, None] / seen) / 2
    outer = special.logsumexp(logs, axis=2).sum(axis=0) - sigma
    outer -= (ROWS - 1 - len(SDS) * (LEVELS - 1)) * np.log(sigma)
    outer = special.softmax(outer - (ROWS * y.var() - squares.sum()) / sigma**2 / 2)
    masses, shares = special.softmax(logs, axis=2) * outer[:, None], each * sd**2 / seen

    truth = np.array([figures(sigma, outer), *(figures(sd, own.sum(axis=0)) for own in masses)])
    errors = abs(found.iloc[-len(truth) :].to_numpy() - truth) / truth[:, 1:2]
    np.testing.assert_array_less(errors.max(axis=0), [0.05, 0.05, 0.15, 0.15])
    within = sd**2 * (1 - shares * (1 - 1 / LEVELS))
    for term, mass, own in zip(terms, masses, means, strict=True):
        mean, effects = np.vdot(mass, shares) * own, found[found.index.str.startswith(term)]
        spread = np.sqrt(np.vdot(mass, within) + np.vdot(mass, shares**2) * own**2 - mean**2)
        np.testing.assert_array_less(abs(effects["mean"] - mean), 0.05 * spread)
        np.testing.assert_allclose(effects["sd"], spread, rtol=0.05)


def test_a_squeeze_gives_an_exponential_tail_normal_scores():
    def log_density(hyper):  # of the log of a half-Normal
        return hyper[:, 0] - np.exp(2 * hyper[:, 0]) / 2

    squeeze = Squeeze.of(log_density, np.zeros(1), 0, 0.7)
    chances = special.ndtr(np.arange(-3.0, 1))
    logs = np.log(stats.halfnorm.ppf(chances))[:, None]
    points = squeeze.squeezed(logs)[:, None]
    np.testing.assert_allclose(np.diff(points[:, 0]), np.log(1.41 / 0.6745), rtol=0.05)
    np.testing.assert_allclose(squeeze.stretched(points), logs[:, 0])
    slopes = (squeeze.stretched(points + 1e-7) - logs[:, 0]) / 1e-7
    np.testing.assert_allclose(squeeze.log_slope(points), np.log(slopes), atol=1e-4)
    assert squeeze.squeezed(np.ones((1, 1))) == pytest.approx(1)
