"""The rough summary of unordered classes, against closed forms and plain averages of draws."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesglm as bg
from bayesglm.analysis.cubic import ProductForm
from bayesglm.analysis.predictive import Predictive
from bayesglm.analysis.softmax import by_telling_parts, skews_of_odds
from bayesglm.families import Categorical
from bayesglm.posterior.draws import Draws

TAILS = np.array([0.025, 0.975])
NEW = pd.DataFrame({"x": np.linspace(-3, 3, 13)})


def fitted(n_classes, n_rows, symmetric=False):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n_rows)
    odds = np.outer(np.linspace(-1, 1, n_classes), x - 0.5)
    data = pd.DataFrame({"x": x, "y": (odds + rng.gumbel(size=odds.shape)).argmax(axis=0)})
    model = bg.glm("y ~ x", data, Categorical(symmetric=symmetric))
    return model.fit("importance", draws=100_000)


def rough(results, skewed):
    prediction = results.get_prediction(NEW)
    source, block = prediction._source, prediction._target.rows.take(slice(None))
    skews = skews_of_odds(source, np.random.default_rng(0)) if skewed else None
    return by_telling_parts(Predictive(source, block), TAILS, skews).figures


@pytest.mark.parametrize("scales", [(1, 1, 1), (1e-3, 1, 1e3)])
def test_a_product_form_gives_the_third_moment_of_any_product(scales):
    rng = np.random.default_rng(0)
    draws = rng.gamma(2, size=(5000, 12)) @ rng.normal(size=(12, 12))
    draws = (draws - draws.mean(axis=0)).reshape(-1, 3, 4) * np.c_[list(scales)]
    # Two rows of B are then nearly equal, as are two classes' log odds against a rare one.
    draws[:, 0] += draws[:, 1]
    g, x = rng.normal(size=(2, 3, 9)), rng.normal(size=(4, 9))
    g[0] = np.c_[[1, -1, 0]]
    values, form = np.einsum("kan,dap,pn->dkn", g, draws, x), ProductForm.of(draws)
    found = form.at(g, form.right @ x) / values.std(axis=0) ** 3
    assert found == pytest.approx(stats.skew(values), abs=1e-3)


def test_two_classes_without_skews_are_logit_normal():
    results = fitted(2, 60)
    design = np.c_[np.ones(len(NEW)), NEW["x"]]
    covariance = results.cov_params().to_numpy()
    eta = stats.norm(design @ results.params, np.sqrt(np.vecdot(design @ covariance, design)))
    values = special.expit(eta.ppf((np.c_[:100_000] + 0.5) / 100_000))
    wanted = [values.mean(axis=0), values.std(axis=0), *special.expit(eta.ppf(TAILS[:, None]))]
    assert rough(results, skewed=False)[:, 1] == pytest.approx(np.array(wanted), rel=2e-3)


@pytest.mark.parametrize("symmetric", [False, True])
def test_the_summary_follows_a_skewed_posterior_before_any_correction(symmetric):
    results = fitted(4, 120, symmetric)
    theta = results.sample(200_000).to_numpy().reshape(200_000, -1, 2)
    eta = theta @ np.array([np.ones(len(NEW)), NEW["x"]])
    chances = special.softmax(np.pad(eta, [(0, 0), (4 - eta.shape[1], 0), (0, 0)]), axis=1)
    wanted = np.array([chances.mean(0), chances.std(0), *np.quantile(chances, TAILS, axis=0)])
    with_skews, without = (abs(rough(results, each) - wanted) / wanted[1] for each in (True, False))
    assert with_skews[0].max() < 0.05
    assert with_skews[2:].max() < 0.15 < without[2:].max()


def test_resampled_draws_are_distinct_and_keep_the_weighted_moments():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(100_000, 1))
    thinned = Draws(values, special.softmax(values[:, 0])).resampled(30_000, rng)
    assert len(np.unique(thinned.values)) == len(thinned.values) < 30_000
    # Tilting a standard Normal by exp(x) moves its mean to one.
    assert (thinned.mean.item(), thinned.covariance.item()) == pytest.approx((1, 1), abs=0.04)


def test_draws_that_all_stay_keep_their_weights():
    draws = Draws(np.arange(4.0)[:, None], np.full(4, 0.25))
    assert draws.resampled(6, np.random.default_rng(0)).mean == 1.5
    assert np.ptp(draws.resampled(6, np.random.default_rng(0)).weights) == 0
