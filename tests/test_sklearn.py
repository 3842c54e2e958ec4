"""The estimators under scikit-learn's own checks, and against direct fits and closed forms."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import check_estimator

import bayesglm as bg
from bayesglm.priors import Normal
from bayesglm.sklearn import BayesGLMClassifier, BayesGLMRegressor


# The checks' data are tiny and separated, so "auto" would sample nearly every classifier.
@pytest.mark.filterwarnings("ignore::bayesglm.BayesGLMWarning")
@pytest.mark.parametrize("estimator", [BayesGLMRegressor(), BayesGLMClassifier(method="laplace")])
def test_the_checks_of_scikit_learn(estimator):
    check_estimator(estimator, on_skip=None)


def test_weights_and_sds_match_the_closed_form():
    rng = np.random.default_rng(0)
    x, y, weights = rng.normal(size=(12, 2)), rng.normal(size=12), rng.integers(0, 4, 12)
    unit, design = Normal(0, 1), np.c_[np.ones(12), x]
    model = BayesGLMRegressor(
        family=bg.families.Gaussian(sigma=1), prior=unit, prior_intercept=unit
    )
    covariance = np.linalg.inv(design.T * weights @ design + np.eye(3))
    expected = design @ covariance @ design.T @ (weights * y)
    for formula in None, "x0 + x1":
        mean, sd = model.set_params(formula=formula).fit(x, y, weights).predict(x, return_std=True)
        np.testing.assert_allclose(mean, expected)
        np.testing.assert_allclose(sd**2, 1 + np.diag(design @ covariance @ design.T))
    assert model.score(x, y, weights) == pytest.approx(r2_score(y, expected, sample_weight=weights))


def test_a_count_with_exposure_has_the_sd_of_its_draws():
    data = bg.datasets.load("ships")
    model = BayesGLMRegressor("incidents ~ type", family="poisson", exposure="service")
    mean, sd = model.fit(data, data.incidents).predict(data, return_std=True)
    direct = bg.glm("incidents ~ type", data, "poisson", exposure="service").fit()
    np.testing.assert_allclose(mean, direct.predict())
    np.testing.assert_allclose(sd, np.asarray(direct.simulate(draws=20_000)).std(axis=1), rtol=0.05)


def test_a_search_over_priors_and_a_sparse_pipeline():
    data = bg.datasets.load("warpbreaks")
    x, y = data[["wool", "tension"]], np.where(data.breaks > 26, "many", "few")
    priors = [Normal(0, 0.001), Normal(0, 1)]
    search = GridSearchCV(
        BayesGLMClassifier("~ ."), {"prior": priors}, scoring="neg_log_loss", cv=2
    )
    assert search.fit(x, y).cv_results_["mean_test_score"][0] == pytest.approx(
        np.log(0.5), abs=0.01
    )
    encode = make_column_transformer((OneHotEncoder(drop="first"), list(x)), sparse_threshold=1)
    pipeline = make_pipeline(encode, BayesGLMClassifier(prior=priors[1])).fit(x, y)
    direct = bg.glm("y ~ .", x.assign(y=y), "binomial", prior=priors[1]).fit()
    np.testing.assert_allclose(pipeline.predict_proba(x)[:, 1], direct.predict(), atol=0.01)
    assert set(pipeline.predict(x)) == {"few", "many"}


@pytest.mark.filterwarnings("ignore::bayesglm.DataWarning")
def test_held_out_groups_are_new_levels():
    data, model = (
        bg.datasets.load("cbpp"),
        BayesGLMRegressor("period + (1 | herd)", family="poisson"),
    )
    scores = cross_val_score(model, data, data.incidence, groups=data.herd, cv=GroupKFold(2))
    assert np.isfinite(scores).all()


def test_refusals():
    x, y = np.arange(12.0)[:, None], np.arange(12) % 3
    with pytest.raises(bg.InputError, match="left of"):
        BayesGLMRegressor("log(y) ~ x0").fit(x, y)
    with pytest.raises(bg.InputError, match="3 classes"):
        BayesGLMClassifier(family="binomial").fit(x, y)


@pytest.mark.parametrize("labels", [["low", "medium", "high"], ["low", "high"]])
def test_ordered_classes_keep_their_order(labels):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=300)})
    data["grade"] = pd.qcut(2 * data.x + rng.logistic(size=300), len(labels), labels)
    family = "ordinal" if len(labels) > 2 else "binomial"
    model = BayesGLMClassifier("~ x", family=family).fit(data[["x"]], data.grade)
    direct = bg.glm("grade ~ x", data, family).fit().predict(data)
    found = pd.DataFrame(model.predict_proba(data), columns=model.classes_)
    assert list(found) == sorted(labels)
    np.testing.assert_allclose(found[labels if direct.ndim > 1 else "high"], direct, atol=1e-6)
    assert list(model.predict(pd.DataFrame({"x": [-3, 3]}))) == ["low", "high"]


@pytest.mark.parametrize("name", ["y", "weights"])
def test_a_formula_cannot_reach_the_arguments_of_fit(name):
    x, y, weights = np.random.default_rng(0).uniform(1, 2, (3, 30))
    with pytest.raises(bg.InputError, match=f"no column '{name}'"):
        BayesGLMRegressor(f"target ~ x0 + {name}").fit(x[:, None], y, weights)
