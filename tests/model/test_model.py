"""Building, changing, pickling and starting a model."""

import pickle

import numpy as np
import pandas as pd
import pytest

import bayesglm as bg
from bayesglm.families import Binomial, Gamma, Gaussian, Poisson
from bayesglm.priors import Flat, Normal

# NIST Statistical Reference Datasets, linear regression, Longley: certified coefficients.
LONGLEY = [
    -3482258.63459582,
    15.0618722713733,
    -0.358191792925910e-01,
    -2.02022980381683,
    -1.03322686717359,
    -0.511041056535807e-01,
    1829.15146461355,
]


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=200), "g": rng.choice(list("abc"), 200)})
    return frame.assign(y=rng.poisson(np.exp(2 + 0.3 * frame.x)), z=rng.normal(size=200))


def test_flat_prior_gives_the_certified_longley_coefficients():
    data = bg.datasets.load("longley")
    formula = "TOTEMP ~ GNPDEFL + GNP + UNEMP + ARMED + POP + YEAR"
    results = bg.glm(formula, data, prior=Flat(), prior_intercept=Flat()).fit()
    np.testing.assert_allclose(results.params, LONGLEY, rtol=1e-9)


def test_the_users_data_and_random_state_are_untouched(data):
    data.loc[3, "x"] = np.nan
    before, state = data.copy(), np.random.get_state()[1].copy()  # noqa: NPY002
    model = bg.glm("y ~ x + g", data, "poisson")
    str(model.fit().summary())
    model.simulate(3)
    pd.testing.assert_frame_equal(data, before)
    np.testing.assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


def test_replace_equals_building_anew(data):
    model = bg.glm("y ~ x", data)
    changes = [
        {"family": "poisson"},
        {"prior": Normal(0, 0.1)},
        {"formula": "y ~ x + g", "offset": "z"},
        {"data": data.head(50)},
    ]
    for change in changes:
        anew = bg.glm(**{"formula": "y ~ x", "data": data, **change})
        pd.testing.assert_series_equal(model.replace(**change).fit().params, anew.fit().params)
    assert model.family.name == "gaussian"


def test_a_model_is_unaffected_by_later_changes_to_its_arguments(data):
    prior = {"x": Normal(0, 1)}
    model = bg.glm("y ~ x", data, prior=prior)
    expected = model.fit().params
    prior["x"], data["x"] = Normal(9, 0.1), data.z
    pd.testing.assert_series_equal(model.replace(missing="raise").fit().params, expected)
    with pytest.raises(AttributeError, match="immutable"):
        model.family = "poisson"


def test_formulas_see_the_callers_functions_also_after_replace(data):
    def build():
        def doubled(x):
            return 2 * x

        return bg.glm("y ~ doubled(x)", data)

    found = build().replace(data=data.head(50)).fit().params.iloc[1]
    assert 2 * found == pytest.approx(bg.glm("y ~ x", data.head(50)).fit().params["x"])


def test_models_and_results_pickle(data):
    model = bg.glm("y ~ np.tanh(x) + g", data.assign(unused="a private remark"), "poisson")
    results = model.fit()
    stored = pickle.dumps(results)
    assert b"private remark" not in stored
    restored = pickle.loads(stored)
    assert str(restored.summary()) == str(results.summary())
    pd.testing.assert_series_equal(restored.model.fit().params, results.params)
    assert restored.model.replace(family="gaussian").family.name == "gaussian"
    with pytest.raises(bg.InputError, match="pass data="):
        restored.model.replace(formula="y ~ x")


def test_names_that_collide_are_quoted(data):
    data = data.assign(sigma=data.x, prior_scale=data.z)
    table = bg.glm("y ~ sigma + prior_scale", data).fit().summary_frame()
    assert list(table.index) == ["Intercept", "Q('sigma')", "Q('prior_scale')", "sigma"]
    model = bg.glm("y ~ sigma:z", data, dispersion_formula="~ z")
    names = [name for group in model.parameters for name in group.names]
    assert names == ["Intercept", "Q('sigma:z')", "sigma:Intercept", "sigma:z"]


def test_unknown_or_unsuitable_arguments_are_refused(data):
    model = bg.glm("y ~ x", data)
    with pytest.raises(TypeError, match="weights"):
        bg.glm("y ~ x", data, weights="z")
    with pytest.raises(TypeError, match="chains"):
        model.fit(chains=4)
    for call, message in [
        (lambda: model.replace(famly="poisson"), "no argument 'famly'"),
        (lambda: model.fit(hessian="sparse"), "Unknown hessian"),
        (lambda: model.fit("nuts"), "Unknown method"),
        (lambda: model.sample_prior(0), "draws must be"),
        (lambda: bg.GLM("y ~ x", data), r"use bg\.glm"),
        (lambda: model.replace(family="poisson", dispersion_formula="~x"), "no extra parameter"),
        (lambda: model.replace(family=Gaussian(sigma=2), dispersion_formula="~x"), "is fixed"),
    ]:
        with pytest.raises(bg.InputError, match=message):
            call()


@pytest.mark.parametrize(
    ("family", "sign"),
    [
        (Poisson("identity"), 1),
        (Gamma("inverse"), 1),
        (Gamma("negative_inverse"), -1),
        (Binomial("log"), -1),
    ],
)
@pytest.mark.parametrize("formula", ["y ~ a + b", "y ~ 0 + a + b"])
@pytest.mark.parametrize("n", [60, 6000])
def test_the_start_keeps_every_mean_in_range(family, sign, formula, n):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": rng.uniform(1, 2, n), "b": rng.uniform(0, 1, n)})
    data.loc[1] = 0.01, -30.0  # least squares leaves this row outside the domain
    data["y"] = rng.integers(0, 2, n) if family.name == "binomial" else rng.integers(1, 9, n)
    offset = np.where(np.arange(n) == 7, -5.0 * sign, 0.0)
    model = bg.glm(formula, data, family, offset=offset, prior=Normal(0, 10))
    coefficients = model.parameters[0].at(model.problem.start)
    x = data.assign(Intercept=1.0)[list(model.parameters[0].names)]
    assert (sign * (x @ coefficients + offset) > 0).all()


def test_a_model_with_no_valid_coefficients_says_so(data):
    model = bg.glm("y ~ 0 + x", data, Poisson("identity"))
    with pytest.raises(bg.DataError, match="Add an intercept"):
        model.fit()
