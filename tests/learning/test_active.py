"""Picks against information gains that are worked out by brute force."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesglm as bg
from bayesglm.families import Gaussian
from bayesglm.priors import Normal


def plane(n, seed):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(n, 2)), columns=["a", "b"])


def test_gaussian_picks_are_those_of_greedy_optimal_design():
    data, pool = plane(5, 0).assign(y=1.0, w=1.0), plane(1500, 1)
    pool["w"] = np.resize([0.5, 1, 2], 1500)
    pool.index += 100
    prior = {"prior": Normal(0, 1), "prior_intercept": Normal(0, 1), "var_weights": "w"}
    res = bg.glm("y ~ a + b", data, Gaussian(sigma=0.5), **prior).fit()
    x = np.c_[np.ones(1500), pool.a, pool.b] * np.sqrt(pool[["w"]].to_numpy()) / 0.5
    precision, picks = np.linalg.inv(res.cov_params()), []
    for _ in range(8):
        gains = np.linalg.slogdet(precision + x[:, None] * x[..., None])[1]
        gains[picks] = -np.inf
        picks.append(gains.argmax())
        precision += np.outer(x[picks[-1]], x[picks[-1]])
    pd.testing.assert_frame_equal(res.most_informative(pool, 8), pool.iloc[picks])


@pytest.mark.parametrize("family", ["binomial", "poisson", "categorical"])
def test_the_first_pick_has_about_the_greatest_mutual_information(family):
    data, pool, rng = plane(60, 2), plane(40, 3), np.random.default_rng(4)
    score = data.a + rng.logistic(size=60) / 2
    data["y"] = {
        "binomial": score > 0,
        "poisson": rng.poisson(np.exp(data.a / 2)),
        "categorical": np.array(list("pqr"))[np.digitize(score, [-0.5, 0.5])],
    }[family]
    res = bg.glm("y ~ a + b", data, family).fit()
    draws = res.sample(4000).to_numpy().reshape(4000, -1, 3)
    eta = (draws @ np.c_[np.ones(40), pool].T).swapaxes(0, 1)
    if family == "poisson":
        chance = stats.poisson.pmf(np.arange(40)[:, None, None], np.exp(eta))
    else:
        chance = special.softmax(np.r_[0 * eta[:1], eta], axis=0)
    gains = (special.entr(chance.mean(axis=1)) - special.entr(chance).mean(axis=1)).sum(axis=0)
    assert gains[res.most_informative(pool).index[0]] > 0.95 * gains.max()


@pytest.mark.parametrize("family", ["gaussian", "gamma", "student_t", "laplace", "binomial"])
def test_a_second_pick_allows_for_the_first(family):
    data = pd.DataFrame({"g": ["u"] * 60 + ["v"] * 12 + ["w"] * 12})
    values = np.linspace(1, 3, 12)
    data["y"] = np.tile(values > 2 if family == "binomial" else values, 7)
    res = bg.glm("y ~ g", data, family).fit()
    picks = res.most_informative(pd.DataFrame({"g": list("uuuuvvvvwwww")}), 4)
    assert sorted(picks.g) == list("vvww")


def test_more_trials_and_more_exposure_teach_more():
    data = pd.DataFrame({"s": [3, 5, 4, 6], "n": [10, 12, 9, 11]})
    grouped = bg.glm("cbind(s, n - s) ~ 1", data, "binomial").fit()
    rates = bg.glm("s ~ 1", data, "poisson", exposure="n").fit()
    for res in grouped, rates:
        for most in 20, 500:
            assert res.most_informative({"n": [2, most, 7]}, 3).index.tolist() == [1, 2, 0]


def test_a_dispersion_formula_counts_too():
    data = plane(200, 5)
    data["y"] = np.random.default_rng(6).normal(size=200) * np.exp(data.b / 4)
    res = bg.glm("y ~ a", data, dispersion_formula="~ b").fit()
    assert res.most_informative({"a": [0, 0, 0], "b": [0, 5, 1]}).index.tolist() == [1]


def test_arrays_missing_values_and_bad_counts():
    x = np.c_[np.ones(9), np.linspace(-1, 1, 9)]
    res = bg.GLM(np.sin(np.arange(9)), x).fit()
    pool = np.array([[1, np.nan], [1, 0.1], [1, 3], [1, -2]])
    picks = res.most_informative(pool, 2)
    assert picks.index.tolist() == [2, 3]
    assert res.update(([0.3, 0.1], picks)).nobs == 11
    with pytest.raises(bg.BayesGLMError, match="only 3 of the 4"):
        res.most_informative(pool, 4)
    for n in 0, 1.5, True:
        with pytest.raises(bg.BayesGLMError, match="positive whole number"):
            res.most_informative(pool, n)


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("y ~ a + (a | g)", "gaussian", {}),
        ("y ~ a + (1 | g)", "poisson", {"prior": {"a": Normal(0, "learn")}}),
        ("y ~ a + (1 | g)", "hurdle_poisson", {"zero_formula": "~ b + (1 | g)"}),
        ("y ~ a + b", "gaussian", {"prior": bg.priors.SpikeSlab()}),
    ],
)
def test_products_with_the_covariance_are_those_of_the_whole_matrix(formula, family, options):
    data, rng = plane(1200, 5).assign(g=np.arange(1200) % 120), np.random.default_rng(6)
    data["y"] = rng.poisson(np.exp(0.5 + data.a / 3 + rng.normal(0, 0.5, 120)[data.g]))
    posterior = bg.glm(formula, data, family, **options).fit().fit.posterior
    vectors = rng.normal(size=(2, len(posterior.mean)))
    expected = vectors @ posterior.covariance_of(np.eye(len(posterior.mean)))
    np.testing.assert_allclose(posterior.covariance_with(vectors), expected, atol=1e-10)


def test_picks_among_very_many_groups_go_to_distinct_thin_ones():
    rng, sizes = np.random.default_rng(7), np.r_[1, 1, 1, np.full(11_000, 3)]
    data = pd.DataFrame({"g": np.arange(len(sizes)).repeat(sizes)})
    data["y"] = rng.normal(size=len(sizes))[data.g] + rng.normal(size=len(data))
    picks = bg.glm("y ~ (1 | g)", data).fit().most_informative(pd.concat([data[:99]] * 2), 3)
    assert sorted(picks.g) == [0, 1, 2]
