"""Predictions under links with a limited domain, against NumPy on `sample()` and closed forms."""

import numpy as np
import pandas as pd
import pytest

import bayesglm as bg
from bayesglm.analysis import agreement, training
from bayesglm.posterior.draws import Draws
from benchmarks.prediction import table
from tests.analysis.test_estimands import NEW, assert_describes, drawn, simulated

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*far tail:bayesglm.AccuracyWarning"),
    pytest.mark.filterwarnings("ignore:.*may lie outside:bayesglm.AccuracyWarning"),
]

MANY = table("poisson", 20_000, 0, 2).query("f not in ['g', 'h']")


def fitted(link):
    data, rng = table("poisson", 300, 0, 1), np.random.default_rng(1)
    line = (2 + 0.4 * data["x0"] - 0.3 * data["x1"]).clip(0.2)
    family, data["y"] = {
        "inverse": (bg.families.Gamma, rng.gamma(2, 0.5 / line)),
        "identity": (bg.families.Poisson, rng.poisson(line)),
        "log": (bg.families.Binomial, 1 * (rng.random(300) < np.exp(line - 4))),
    }[link]
    return bg.glm("y ~ x0 + x1 + x2 + f", data, family(link)).fit("importance")


@pytest.fixture
def read_draws(monkeypatch):
    """How many rows have their predictor worked out at every draw."""
    sizes, original = [], Draws.marginals

    def counted(posterior, matrix, place):
        sizes.append(matrix.shape[0])
        return original(posterior, matrix, place)

    monkeypatch.setattr(Draws, "marginals", counted)
    return sizes


@pytest.mark.parametrize("link", ["inverse", "identity", "log"])
def test_many_rows_need_few_evaluations_and_keep_their_gaps(link, read_draws):
    results = fitted(link)
    read_draws.clear()
    frame, means = results.get_prediction(MANY).summary_frame(obs=False), results.predict(MANY)
    assert sum(read_draws) < 2000
    np.testing.assert_allclose(means, frame["mean"], rtol=1e-6)

    theta, some = results.sample(40_000, 1), MANY[:600]
    levels = theta.filter(like="f[").rename(columns=lambda name: name[-2]).assign(a=0.0)
    eta = theta[["Intercept"]].to_numpy() + levels[list(some["f"])].to_numpy()
    eta += theta[["x0", "x1", "x2"]].to_numpy() @ some[["x0", "x1", "x2"]].to_numpy().T
    outside, frame = (eta > 0 if link == "log" else eta < 0).mean(axis=0), frame[:600]
    assert (outside > 0.003).any()
    assert frame[outside > 0.003].isna().all(axis=None)
    assert frame[outside < 0.0003].notna().all(axis=None)
    far = (outside == 0) & ((link != "inverse") | (eta.std(axis=0) < 0.17 * eta.mean(axis=0)))
    inverse = {"inverse": np.reciprocal, "identity": np.asarray, "log": np.exp}[link]
    assert_describes(frame[far], inverse(eta[:, far]))


def test_a_sketch_that_falls_short_is_taken_only_to_spare_a_long_wait(monkeypatch):
    results, new = fitted("identity"), MANY[:2100]
    exact = results.get_prediction(new[:50]).summary_frame(obs=False)
    monkeypatch.setattr(agreement, "reach", lambda sds, errors: -1.0)
    pd.testing.assert_frame_equal(results.get_prediction(new).summary_frame(obs=False)[:50], exact)
    monkeypatch.setattr(training, "_MOST_WORK", 1e6)
    with pytest.warns(bg.AccuracyWarning, match=r"stand-in .* off by up to 0\.\d+ posterior sds"):
        found = results.get_prediction(new).summary_frame(obs=False)[:50]
    assert 1e-6 < (found - exact).div(exact["mean_se"], axis=0).abs().max(axis=None) < 0.15


@pytest.mark.parametrize("method", ["laplace", "importance"])
@pytest.mark.filterwarnings("ignore:Means are off by:bayesglm.AccuracyWarning")
def test_an_sd_near_a_pole_is_called_rough(method):
    data = pd.DataFrame({"y": np.random.default_rng(0).gamma(2, 0.5, 400), "x": [-1, 1] * 200})
    results = bg.glm("y ~ x", data, bg.families.Gamma("inverse")).fit(method)
    theta, x = results.sample(20_000), np.arange(0, 12, 0.1)
    eta = theta[["Intercept", "x"]].to_numpy() @ [np.ones(len(x)), x]
    near = x[(eta.std(axis=0) > 0.23 * eta.mean(axis=0)).argmax()]
    new = pd.DataFrame({"x": [0, near]}, index=["far", "near"])
    with pytest.warns(bg.AccuracyWarning, match="far tail in row near,") as said:
        results.get_prediction(new).summary_frame(obs=False)
    assert len(said) == 1
    with pytest.warns(bg.AccuracyWarning, match="far tail in row near,"):
        results.predict(new)


@pytest.mark.parametrize("link", ["identity", "log"])
def test_a_population_has_its_closed_form_though_a_normal_curve_has_no_end(link):
    data, rng = simulated(1500, 15), np.random.default_rng(0)
    line = 0.1 * data["x"] + rng.normal(0, 0.4, 15)[data["g"]]
    data["count"], data["event"] = rng.poisson(2 + line), 1 * (rng.random(1500) < np.exp(line - 2))
    left, family = (
        ("event", bg.families.Binomial) if link == "log" else ("count", bg.families.Poisson)
    )
    results = bg.glm(f"{left} ~ x + (1 | g)", data, family(link)).fit(draws=8000)
    theta, eta = drawn(results)
    sd = theta[results.hyperparameters.index[0]]
    frame = results.get_prediction(NEW, groups="population").summary_frame(obs=False)
    assert_describes(frame, np.exp(eta + sd**2 / 2) if link == "log" else eta)
