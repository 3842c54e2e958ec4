"""Each results method gives finite numbers for each family, route and kind of prior, or says why
it has no meaning there."""

import pickle

import numpy as np
import pandas as pd
import pytest

import bayesglm as bg
from bayesglm import families, priors
from benchmarks.awkward import FAMILIES, ROUTES, draw_response

pytestmark = pytest.mark.filterwarnings("ignore::bayesglm.AccuracyWarning")

ATTRIBUTES = [
    *("params", "bse", "mode", "hyperparameters", "inclusion_probabilities", "nobs", "llf"),
    *("log_marginal_likelihood", "log_marginal_likelihood_se", "fittedvalues", "deviance"),
    *("resid_response", "resid_pearson", "resid_deviance", "resid_quantile"),
]
PLAIN_CALLS = "cov_params", "conf_int", "summary_frame", "r2", "predict", "log_predictive_density"
METHODS = {name: lambda res, new, name=name: getattr(res, name) for name in ATTRIBUTES}
METHODS |= {name: lambda res, new, name=name: getattr(res, name)() for name in PLAIN_CALLS}
METHODS |= {
    "credible_interval": lambda res, new: res.credible_interval(kind="hdi"),
    "sample": lambda res, new: res.sample(5),
    "prior_summary": lambda res, new: len(res.prior_summary()),
    "summary": lambda res, new: len(res.summary().as_html() + repr(res.diagnostics)),
    "plugin": lambda res, new: res.get_prediction(new, plugin=True).summary_frame(),
    "get_prediction": lambda res, new: res.get_prediction(new).summary_frame(),
    "simulate": lambda res, new: like_response(res.simulate(new, 5), new),
    "model.simulate": lambda res, new: like_response(res.model.simulate(5), new),
    "check": lambda res, new: len(str(res.check(draws=100))),
    "get_margeff": lambda res, new: res.get_margeff().summary_frame(),
    "contrast": lambda res, new: res.contrast("z").summary_frame(),
    "prob": lambda res, new: res.prob(f"`{res.params.index[1]}` > 0"),
    "loo": lambda res, new: res.loo(max_refits=0).pointwise["elpd"],
    "most_informative": lambda res, new: res.most_informative(new)["x"],
    "update": lambda res, new: res.update(new, draws=128).params,
    "pickle": lambda res, new: pickle.loads(pickle.dumps(res)).params,
    "prior_sensitivity": lambda res, new: len(str(res.prior_sensitivity(2))),
    "average": lambda res, new: like_response(averaged(res).simulate(new, 5), new),
}

MODELS = {kind.name: (kind(), None, "auto") for kind in FAMILIES}
MODELS |= {f"by {route}": (families.Gamma(), None, route) for route in ROUTES}
MODELS |= {
    "two classes": (families.Categorical(), None, "auto"),
    "symmetric": (families.Categorical(symmetric=True), None, "auto"),
    "learned": (families.Poisson(), priors.Normal(0, "learn"), "auto"),
    "hierarchical": (families.Gaussian(), priors.Normal(0, priors.HalfNormal()), "auto"),
    "flat": (families.Gaussian(), priors.Flat(), "auto"),
    "two kinks": (families.Laplace(), priors.Laplace(), "auto"),
    "ard": (families.Gaussian(), priors.ARD(), "auto"),
    "horseshoe": (families.Gaussian(), priors.Horseshoe(), "auto"),
    "spike and slab": (families.Gaussian(), priors.SpikeSlab(), "auto"),
}
OF_CLASSES = {"resid_pearson", "resid_deviance", "resid_quantile"}
EVIDENCE = {"log_marginal_likelihood", "log_marginal_likelihood_se"}
MEANINGLESS = {
    "categorical": OF_CLASSES,
    "two classes": OF_CLASSES,
    "symmetric": OF_CLASSES,
    "flat": {*EVIDENCE, "model.simulate"},
    "horseshoe": {"mode", "plugin"},
    "spike and slab": {"mode", "plugin"},
    "learned": {"model.simulate"},
    "ard": {"model.simulate"},
    "by mle": {*EVIDENCE, "prob", "loo", "prior_sensitivity", "average"},
}


def like_response(simulated, data):
    """Simulated responses, checked to be labels where the data's are."""
    if pd.api.types.is_numeric_dtype(data["y"]):
        return simulated.notna().sum()
    assert simulated.isin(list("uvw")).all(axis=None)
    return simulated.nunique()


def averaged(res):
    return bg.average({"a": res, "b": res}, max_refits=0)


def data_for(name, family):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=60), "z": rng.integers(2, size=60)})
    data["y"] = draw_response(family, 0.5 * data["x"].to_numpy(), (), rng)
    if family.name == "categorical":
        data["y"] = rng.choice(list("uv" if name == "two classes" else "uvw"), 60)
    return data


def refusals(res, new):
    """The names of the methods that have no meaning; every other must give finite numbers."""
    refused = set()
    for name, method in METHODS.items():
        try:
            assert np.isfinite(np.asarray(method(res, new), float)).all(), name
        except bg.UndefinedError:
            refused.add(name)
    return refused


@pytest.mark.parametrize("name", MODELS)
def test_each_method_works_or_says_why_not(name):
    expected = MEANINGLESS.get(name, set())
    if name != "spike and slab":
        expected = expected | {"inclusion_probabilities"}
    family, prior, method = MODELS[name]
    data = data_for(name, family)
    res = bg.glm("y ~ x + z", data, family, prior=prior).fit(method, draws=256)
    assert refusals(res, data.head(3)) == expected


def test_loo_and_prob_allow_for_the_spike():
    data = data_for("gaussian", families.Gaussian())
    options = {"prior": priors.SpikeSlab(), "prior_intercept": priors.Normal()}
    model = bg.glm("y ~ x + z", data, families.Gaussian(sigma=0.7), **options)
    res = model.fit()
    left_out = model.replace(data=data[1:]).fit().log_predictive_density(data[:1])
    assert res.loo().pointwise["elpd"].iloc[0] == pytest.approx(left_out.iloc[0], abs=0.02)
    above, below = res.prob("z > 0"), res.prob("z < 0")
    assert above + below == pytest.approx(res.inclusion_probabilities["z"], abs=0.03)
    assert above == pytest.approx(res.summary_frame()["prob_positive"]["z"], abs=0.03)
