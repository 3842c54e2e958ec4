"""Contrasts, statements and R-squared against closed forms and plain draws."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special, stats

import bayesglm as bg


@pytest.fixture(scope="module")
def grades():
    return bg.glm("GRADE ~ GPA + TUCE + PSI", bg.datasets.load("spector"), "binomial").fit()


@pytest.fixture(scope="module")
def normal():
    """A fit whose posterior is exactly Normal, with awkward names."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(30, 3)), columns=["y", "a", "ab"])
    data["g"] = ["u", "v > 1 and w"] * 15
    return bg.glm("y ~ a * ab + I(a**2) + g", data, bg.families.Gaussian(sigma=1)).fit()


def test_risks_match_beta_posteriors():
    # A flat prior on the log odds of each arm gives Beta(successes, failures).
    data = pd.DataFrame({"arm": ["control", "drug"], "s": [12, 5], "f": [18, 25]})
    fit = bg.glm("s + f ~ 0 + arm", data, "binomial", prior=bg.priors.Flat()).fit()
    control, drug = np.random.default_rng(0).beta(data.s, data.f, (200_000, 2)).T
    found = fit.contrast("arm").summary_frame()
    expected = [control, drug, drug - control, drug / control]
    for (_, row), draws in zip(found.iterrows(), expected, strict=True):
        assert row["mean"] == pytest.approx(draws.mean(), abs=0.03 * draws.std())
        limits = np.quantile(draws, [0.025, 0.975])
        np.testing.assert_allclose(row[["lower", "upper"]], limits, atol=0.15 * draws.std())
    above_one = found.loc[("ratio", "drug vs control"), "prob_positive"]
    assert above_one == pytest.approx((drug > control).mean(), abs=0.005)


def test_rate_ratio_is_the_exponentiated_coefficient():
    fit = bg.glm("incidents ~ period", bg.datasets.load("ships"), "poisson", exposure="service")
    fit = fit.fit()
    found = fit.contrast("period").summary_frame().loc["ratio"].iloc[0]
    columns = ["median", "lower", "upper"]
    np.testing.assert_allclose(found[columns], np.exp(fit.summary_frame().iloc[1][columns]), 0.01)
    doubled = fit.contrast("service", [100, 200]).margeff["ratio"].item()
    assert doubled == pytest.approx(2)


def test_numbers_default_to_their_quartiles(grades):
    data = bg.datasets.load("spector")
    with pytest.warns(bg.AccuracyWarning, match="'ratio .* far tail"):
        found = grades.contrast("GPA", at={"PSI": 1}).margeff["mean"]
    for label, value in found.items():
        expected = grades.predict(data.assign(GPA=float(label), PSI=1)).mean()
        assert value == pytest.approx(expected, abs=1e-4)
    assert list(found.index.astype(float)) == sorted(data.GPA)[7::16]


def test_means_of_either_sign_have_no_ratio(normal):
    found = normal.contrast("g")
    assert "ratio" not in found.margeff
    assert "no ratios" in str(found)


def test_means_outside_the_link_warn():
    family = bg.families.Gamma("inverse")
    fit = bg.glm("time ~ np.log(concentration)", bg.datasets.load("clotting"), family).fit()
    with pytest.warns(bg.AccuracyWarning, match="inverse link"):
        found = fit.contrast("concentration", [10, 0.1]).margeff["mean"]
    assert found.isna().tolist() == [False, True]


def test_effects_print_export_and_pickle(grades):
    found = grades.contrast("PSI")
    assert "probability that GRADE is 1" in str(found)
    assert "tutored" in found.summary(labels={"1": "tutored"}).as_latex()
    assert "ratio 1 vs 0" in found.summary().as_csv()
    assert pickle.loads(pickle.dumps(found)).conf_int().equals(found.conf_int())


@pytest.mark.parametrize("values", [[1], [1, 1], 3, "ab", [1, "a"], [1, np.nan]])
def test_bad_values_are_refused(grades, values):
    with pytest.raises(bg.InputError, match="GPA"):
        grades.contrast("GPA", values)


@pytest.mark.parametrize(
    ("statement", "factors", "low", "high"),
    [
        ("a > 0", {"a": 1}, 0, np.inf),
        ("ab<=a", {"ab": 1, "a": -1}, -np.inf, 0),
        ("2*(a - ab/4) + .1 > a:ab", {"a": 2, "ab": -0.5, "a:ab": -1}, -0.1, np.inf),
        ("-1e-1 < I(a**2) < 0.2", {"I(a ** 2)": 1}, -0.1, 0.2),
        ("g[T.v > 1 and w] > 0 and `g[T.v > 1 and w]` < 1", {"g[T.v > 1 and w]": 1}, 0, 1),
        ("not (Intercept < -0.2 or Intercept > 0.1)", {"Intercept": 1}, -0.2, 0.1),
    ],
)
def test_statements_match_the_normal(normal, statement, factors, low, high):
    a = pd.Series(factors).reindex(normal.params.index, fill_value=0)
    law = stats.norm(a @ normal.params, np.sqrt(a @ normal.cov_params() @ a))
    assert normal.prob(statement) == pytest.approx(law.cdf(high) - law.cdf(low), abs=0.004)


def test_statements_agree_with_the_summary(grades):
    assert grades.prob("GPA > 0") == pytest.approx(grades.summary_frame().prob_positive["GPA"])
    fit = bg.glm("STACKLOSS ~ AIRFLOW", bg.datasets.load("stackloss")).fit()
    assert fit.prob(f"sigma < {fit.summary_frame().upper['sigma']}") == pytest.approx(0.975, 0.002)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("b > 0", "no parameter named 'b'"),
        ("a:b > 0", "no parameter named 'a:b'"),
        ("print(1) > 0", "no parameter named"),
        ("a * ab > 0", "not linear"),
        ("a / 0 > 0", "not linear"),
        ("a = 0", "equality"),
        ("a", "needs an inequality"),
        ("a - a > 0", "no parameter"),
        ("a >", "cannot be read"),
        ("", "cannot be read"),
        (None, "is text"),
    ],
)
def test_bad_statements_are_refused(normal, statement, message):
    with pytest.raises(bg.InputError, match=message):
        normal.prob(statement)


def test_r2_matches_its_definition(grades):
    x = bg.datasets.load("spector").assign(Intercept=1)[grades.params.index]
    p = special.expit(grades.sample(20_000).to_numpy() @ x.T.to_numpy())
    draws = p.var(axis=1) / (p.var(axis=1) + (p * (1 - p)).mean(axis=1))
    expected = [draws.mean(), draws.std(), *np.quantile(draws, [0.5, 0.025, 0.975])]
    np.testing.assert_allclose(grades.r2(), expected, atol=0.005)


def test_r2_matches_weighted_least_squares_far_from_the_origin():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=6000), "w": rng.uniform(0.2, 5, 6000)})
    data["y"] = 1e8 + data.x + rng.normal(size=6000) / np.sqrt(data.w)
    expected = smf.wls("y ~ x", data, weights=data.w).fit().rsquared
    found = bg.glm("y ~ x", data, var_weights="w").fit().r2()
    assert found["mean"] == pytest.approx(expected, abs=0.001)
