"""Changes to the data that must change no conclusion."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayesglm as bg

FAMILIES = ["gaussian", "binomial", "poisson", "gamma"]
FORMULA = "y ~ x + z + g"


@pytest.fixture(params=enumerate(FAMILIES), ids=FAMILIES)
def case(request):
    seed, family = request.param
    rng, n = np.random.default_rng(seed), 80
    data = pd.DataFrame({"x": rng.normal(size=n), "z": rng.gamma(2, size=n)})
    data["g"], data["w"] = rng.choice(list("abc"), n), rng.integers(1, 4, n)
    eta = 0.3 + 0.6 * data.x - 0.2 * data.z + 0.4 * (data.g == "b")
    responses = {
        "gaussian": rng.normal(eta),
        "binomial": rng.binomial(1, expit(eta)),
        "poisson": rng.poisson(np.exp(eta)),
        "gamma": rng.gamma(3, np.exp(eta) / 3),
    }
    return family, data.assign(y=responses[family])


def fitted(family, data, formula=FORMULA, **options):
    """The table and evidence by a route that uses no random numbers."""
    method = "conjugate" if family == "gaussian" else "laplace"
    results = bg.glm(formula, data, family, **options).fit(method)
    return results.summary_frame().drop(columns="prob_positive"), results.log_marginal_likelihood


def assert_same(found, expected):
    (table, evidence), (reference, reference_evidence) = found, expected
    errors = (table.loc[reference.index] - reference).div(reference.sd, axis=0)
    assert np.abs(errors.to_numpy()).max() < 1e-4
    assert evidence == pytest.approx(reference_evidence, abs=1e-4)


pytestmark = pytest.mark.filterwarnings("ignore::bayesglm.AccuracyWarning")


def test_row_order(case):
    family, data = case
    assert_same(fitted(family, data.sample(frac=1, random_state=0)), fitted(family, data))


def test_term_order(case):
    assert_same(fitted(*case, "y ~ z + g + x"), fitted(*case))


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_units_of_a_predictor(case, factor):
    family, data = case
    table, evidence = fitted(family, data.assign(x=data.x * factor))
    table.loc["x"] *= factor
    assert_same((table, evidence), fitted(family, data))


def test_origin_of_a_predictor(case):
    family, data = case
    table, evidence = fitted(family, data)
    assert_same(fitted(family, data.assign(x=data.x + 1e6)), (table.drop("Intercept"), evidence))


@pytest.mark.parametrize("case", [(0, "gaussian"), (3, "gamma")], indirect=True)
@pytest.mark.parametrize("formula", [FORMULA, "y ~ 0 + g + x"])
def test_units_of_the_response(case, formula):
    (family, data), factor = case, 1e7
    table, evidence = fitted(family, data.assign(y=data.y * factor), formula)
    if family == "gaussian":
        table /= factor
    else:
        levels = table.index.str.fullmatch(r"Intercept|g\[\w\]")
        table.loc[levels, table.columns != "sd"] -= np.log(factor)
    assert_same((table, evidence + len(data) * np.log(factor)), fitted(family, data, formula))


def test_frequency_weights_are_repeated_rows(case):
    family, data = case
    repeated = data.loc[data.index.repeat(data.w)]
    assert_same(fitted(family, data, freq_weights="w"), fitted(family, repeated))


def test_arrays_give_what_the_formula_gives(case):
    family, data = case
    exog = pd.get_dummies(data.g, prefix="g", drop_first=True, dtype=float)
    exog = exog.assign(x=data.x, Intercept=1.0, z=data.z)
    exog = exog.rename(columns={"g_b": "g[T.b]", "g_c": "g[T.c]"})
    results = bg.GLM(data.y, exog, family).fit("conjugate" if family == "gaussian" else "laplace")
    table = results.summary_frame().drop(columns="prob_positive")
    assert_same((table, results.log_marginal_likelihood), fitted(family, data))
