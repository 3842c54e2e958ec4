"""A family with one mean predictor per class gets names, priors and notes for each."""

import numpy as np
import pytest
from scipy.special import logsumexp

import bayesglm as bg
from bayesglm.families import Family, Response
from bayesglm.fitting import notes
from bayesglm.fitting.notes.findings import examine
from bayesglm.priors import Cauchy, MultivariateNormal, Normal


class ThreeClasses(Family):
    """Softmax over the iris species, with the first as the reference."""

    mean_labels = ("versicolor", "virginica")

    def read(self, raw, var_weights):
        return Response(raw.values, None, levels=raw.levels, name=raw.name)

    def density(self, y, at, size):
        total = logsumexp([0 * at[0], *at], axis=0)
        yield (y == 1) * at[0] + (y == 2) * at[1] - total
        p = [np.exp(eta - total) for eta in at]
        yield [(y == 1) - p[0], (y == 2) - p[1]]
        yield [[p[a] * (p[b] - (a == b)) for b in (0, 1)] for a in (0, 1)]

    def anchor(self, observed):
        return 0.0, 1.0

    def start(self, observed):
        return [0.0, 0.0]


@pytest.fixture(scope="module")
def iris():
    return bg.datasets.load("iris")


def test_priors_by_column_or_by_class(iris):
    prior = {"sepal_width": Normal(0, 3), "virginica:sepal_width": Cauchy(0, 1)}
    table = bg.glm("species ~ sepal_width", iris, ThreeClasses(), prior=prior).prior_summary()
    assert table.prior.to_dict() == {
        "versicolor:Intercept": "Normal(0, 2.5)",
        "versicolor:sepal_width": "Normal(0, 3)",
        "virginica:Intercept": "Normal(0, 2.5)",
        "virginica:sepal_width": "Cauchy(0, 1)",
    }


def test_a_joint_prior_on_columns_applies_to_each_class(iris):
    prior = MultivariateNormal({"Intercept": 5, "sepal_width": -2}, [[1, 0.8], [0.8, 1]])
    draws = bg.glm("species ~ sepal_width", iris, ThreeClasses(), prior=prior).sample_prior(5000)
    np.testing.assert_allclose(draws.mean(), [5, -2, 5, -2], atol=0.06)
    np.testing.assert_allclose(draws.cov(), np.kron(np.eye(2), prior.cov), atol=0.08)


def test_separation_of_one_class(iris):
    model = bg.glm("species ~ sepal_width", iris, ThreeClasses())
    assert notes.describe(model, model.fit().fit) == ()
    found = examine(model.replace(formula="species ~ sepal_width + petal_length")).separation
    assert (found.terms, found.complete) == (("petal_length",), False)
