"""Softmax regression: the density, the response, and what a fit gives."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import bayesglm as bg
from bayesglm.errors import DataError, InputError
from bayesglm.families import Categorical


@pytest.fixture(scope="module")
def iris():
    return bg.datasets.load("iris")


@pytest.fixture(scope="module")
def fitted(iris):
    return bg.glm("species ~ sepal_width", iris, "categorical").fit()


@pytest.mark.parametrize("symmetric", [False, True])
def test_density_and_derivatives(symmetric):
    family, rng = Categorical(symmetric=symmetric, levels=tuple("abcd")), np.random.default_rng(0)
    y, eta = np.arange(8.0) % 4, rng.normal(size=(3 + symmetric, 2, 8)) * [[1], [500]]
    jet = family.evaluate(y, list(eta), None, 2)
    logs = special.log_softmax(np.pad(eta, [(1 - symmetric, 0), (0, 0), (0, 0)]), axis=0)
    assert_allclose(jet.value, logs[y.astype(int), :, np.arange(8)].T, atol=1e-12)
    assert_allclose(family.mean(list(eta)), np.exp(logs), atol=1e-12)
    for a, step in enumerate(1e-5 * np.eye(len(eta))[..., None, None]):
        up, down = (family.evaluate(y, list(eta + move), None, 1) for move in (step, -step))
        assert_allclose(jet.gradient[a], (up.value - down.value) / 2e-5, atol=1e-7)
        assert_allclose(jet.hessian[a], np.subtract(up.gradient, down.gradient) / 2e-5, atol=1e-7)


def test_two_classes_are_logistic_regression():
    data = bg.datasets.load("spector")
    two, one = (bg.glm("GRADE ~ GPA", data, name).fit() for name in ("categorical", "binomial"))
    assert list(two.params.index) == ["1:Intercept", "1:GPA"]
    assert_allclose(two.params, one.params, rtol=0.02)
    assert_allclose(two.predict()[1], one.predict(), atol=0.005)
    assert two.log_marginal_likelihood == pytest.approx(one.log_marginal_likelihood, abs=0.03)


def test_one_vector_per_class_gives_nearly_the_same_probabilities(fitted):
    results = fitted.model.replace(family=Categorical(symmetric=True)).fit()
    assert results.params.index[0] == "setosa:Intercept"
    assert results.diagnostics.reliable
    assert_allclose(results.predict(), fitted.predict(), atol=0.04)


def test_predictions_match_draws(fitted):
    new = pd.DataFrame({"sepal_width": [2.2, 3.0, 4.0]})
    draws = fitted.sample(20_000).to_numpy().reshape(-1, 2, 2)
    eta = np.pad(draws @ [np.ones(3), new.sepal_width], [(0, 0), (1, 0), (0, 0)])
    mu, frame = special.softmax(eta, axis=1), fitted.get_prediction(new).summary_frame()
    assert_allclose(frame["mean"].T, mu.mean(axis=0), atol=0.003)
    assert_allclose(frame["mean_se"].T, mu.std(axis=0), atol=0.003)
    assert_allclose(frame["mean_ci_upper"].T, np.quantile(mu, 0.975, axis=0), atol=0.01)
    shares = (fitted.simulate(new, draws=4000) == "virginica").mean(axis=1)
    assert_allclose(shares, frame["mean", "virginica"], atol=0.03)
    density = fitted.log_predictive_density(new.assign(species="virginica"))
    assert_allclose(density[:2], np.log(frame["mean", "virginica"][:2]), atol=0.01)
    assert_allclose(fitted.resid_response.sum(axis=1), 0, atol=1e-12)
    assert fitted.deviance == pytest.approx(-2 * fitted.llf)


def test_many_rows_agree_with_their_counts():
    """Folded rows and narrow predictions, against a few weighted rows and their draws."""
    rng = np.random.default_rng(0)
    x = rng.integers(-3, 4, 30_000)
    utility = np.outer(x, [0, 0.3, -0.3, 0.1, 0.2]) - np.array([0, 0, 0, 1, 4])
    data = pd.DataFrame({"x": x, "y": (utility + rng.gumbel(size=utility.shape)).argmax(axis=1)})
    counts = data.value_counts().reset_index()
    many = bg.glm("y ~ x", data, "categorical").fit()
    few = bg.glm("y ~ x", counts, "categorical", freq_weights="count").fit("importance")
    assert (abs(many.params - few.params) < 0.03 * few.bse).all()
    assert_allclose(many.bse, few.bse, rtol=0.02)
    assert many.log_marginal_likelihood == pytest.approx(few.log_marginal_likelihood, abs=0.05)
    draws = many.sample(40_000).to_numpy().reshape(-1, 4, 2)
    mu = special.softmax(np.pad(draws @ [1, 1], [(0, 0), (1, 0)]), axis=1)
    found = many.get_prediction({"x": [1]}).summary_frame().to_numpy().reshape(4, 5)
    expected = [mu.mean(axis=0), mu.std(axis=0), *np.quantile(mu, [0.025, 0.975], axis=0)]
    assert_allclose((found - expected) / mu.std(axis=0), 0, atol=0.06)


def test_a_class_seen_once(iris):
    data = iris.assign(species=["odd", *iris.species[1:]])
    results = bg.glm("species ~ sepal_width", data, "categorical").fit()
    assert results.diagnostics.reliable
    assert 0.5 < results.predict()["odd"].sum() < 4


def test_unusable_input_is_refused(iris, fitted):
    with pytest.raises(DataError, match="labels or whole numbers"):
        bg.glm("petal_width ~ 1", iris, "categorical")
    with pytest.raises(DataError, match="from 2 to 100 classes"):
        bg.glm("y ~ 1", pd.DataFrame({"y": range(200)}), "categorical")
    with pytest.raises(InputError, match="no offset"):
        bg.glm("species ~ 1", iris, "categorical", offset="petal_width")
    with pytest.raises(InputError, match="offset"):
        fitted.predict(iris, offset=np.ones(150))
    with pytest.raises(DataError, match="'rose'"):
        fitted.log_predictive_density(iris.assign(species="rose"))


@pytest.mark.parametrize("seed", [0, 8, 9])
def test_chains_run_until_a_thin_level_s_class_probabilities_hold(seed):
    counts = {"a": [12, 9, 1], "b": [0, 3, 0]}
    rows = [(f, y) for f, each in counts.items() for y in np.repeat(range(3), each)]
    data = pd.DataFrame(rows, columns=["f", "y"])
    model = bg.glm("y ~ f", data, "categorical", prior=bg.priors.Normal(0, 2.5))
    found = model.fit(method="mcmc", seed=seed).get_prediction(data[-1:]).summary_frame(obs=False)

    # On a grid, the prior ties a class's log odds in one level to those in the other.
    grid = np.linspace(-14, 14, 801)
    a, b = np.meshgrid(grid, grid, indexing="ij")
    prior = np.exp(-(((22 * a + 3 * b) / 25) ** 2 + (b - a) ** 2) / (2 * 2.5**2))
    chances = special.softmax([0 * a, a, b], axis=0)
    common, thin = (np.prod(chances.T**each, axis=-1).T for each in counts.values())
    weights, chances = (thin * (prior.T @ common @ prior)).ravel(), chances.reshape(3, -1)
    sd = np.sqrt(np.diag(np.cov(chances, aweights=weights)))
    limits = np.quantile(chances, [0.025, 0.975], axis=1, weights=weights, method="inverted_cdf")
    assert (abs(found.to_numpy().reshape(4, 3)[2:] - limits) < 0.15 * sd).all()
