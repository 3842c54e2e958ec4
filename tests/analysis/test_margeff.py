"""Marginal effects against statsmodels, closed forms and plain loops over predictions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import sparse, special

import bayesglm as bg
from bayesglm.analysis.effects import averaging


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 20_000
    frame = pd.DataFrame({"x": rng.normal(size=n), "z": rng.lognormal(size=n)})
    frame["d"], frame["g"] = rng.integers(0, 2, n), rng.choice(list("abc"), n)
    frame["t"] = rng.uniform(0.5, 3, n)
    eta = 0.6 * frame.x - 0.3 * np.log(frame.z) + 0.5 * frame.d - 0.4 * (frame.g == "b")
    frame["y"], frame["k"] = rng.binomial(1, special.expit(eta)), rng.poisson(frame.t * np.exp(eta))
    frame["c"] = (np.outer(eta, [0, 1, -1]) + rng.gumbel(size=(n, 3))).argmax(axis=1)
    frame["v"] = eta + rng.normal(size=n) * np.exp(0.3 * frame.x)
    return frame


def assert_close(found, mean, sd, within=0.01):
    assert (abs(found["mean"] - mean) / sd).max() < within
    np.testing.assert_allclose(found["sd"], sd, rtol=within)


@pytest.mark.parametrize(("method", "within"), [("auto", 0.05), ("mle", 0.002)])
@pytest.mark.parametrize(
    ("peer", "response", "family"),
    [
        (smf.logit, "y", "binomial"),
        (smf.probit, "y", bg.families.Binomial("probit")),
        (smf.poisson, "k", "poisson"),
    ],
)
def test_matches_statsmodels(data, peer, response, family, method, within, monkeypatch):
    monkeypatch.setattr(averaging, "SAMPLED_ROWS", 256)
    formula = f"{response} ~ x + z + d"
    expected = peer(formula, data).fit(disp=0).get_margeff(dummy=True)
    fit = bg.glm(formula, data, family, prior=bg.priors.Normal(0, 100)).fit(method)
    assert_close(fit.get_margeff().summary_frame(), expected.margeff, expected.margeff_se, within)


def test_classes_match_statsmodels(data, monkeypatch):
    monkeypatch.setattr(averaging, "SAMPLED_ROWS", 256)
    expected = smf.mnlogit("c ~ x + z", data).fit(disp=0).get_margeff()
    found = bg.glm("C(c) ~ x + z", data, "categorical").fit().get_margeff().summary_frame()
    assert list(found.index[:3]) == ["0:x", "1:x", "2:x"]
    assert_close(found, expected.margeff.ravel(), expected.margeff_se.ravel(), 0.05)


def test_transforms_interactions_and_exposure(data):
    some = data[:60]
    fit = bg.glm("k ~ x * d + I(x**2) + np.log(z)", some, "poisson", exposure=some.t).fit()
    b = {name: each.to_numpy()[:, None] for name, each in fit.sample(20_000).items()}
    x, z, d, t = (some[name].to_numpy() for name in "xzdt")

    def mean(d):
        curve = b["x"] * x + b["I(x ** 2)"] * x**2 + b["np.log(z)"] * np.log(z)
        return t * np.exp(b["Intercept"] + curve + (b["d"] + b["x:d"] * x) * d)

    mu = mean(d)
    rows = mu * (b["x"] + 2 * b["I(x ** 2)"] * x + b["x:d"] * d), mean(1) - mean(0)
    draws = np.array([each.mean(axis=1) for each in (*rows, mu * b["np.log(z)"] / z)])
    found = fit.get_margeff(["x", "d", "z"]).summary_frame()
    assert_close(found, draws.mean(axis=1), draws.std(axis=1), 0.03)


@pytest.mark.parametrize("curve", ["bs(x, df=4)", "s(x)"])
def test_splines_agree_with_predictions(data, curve):
    some = data[:150]
    fit = bg.glm(f"v ~ {curve} + g", some).fit()
    low, high = (some.x.add(step).clip(some.x.min(), some.x.max()) for step in (-1e-4, 1e-4))
    slopes = (fit.predict(some.assign(x=high)) - fit.predict(some.assign(x=low))) / (high - low)
    assert fit.get_margeff().margeff["x"] == pytest.approx(slopes.mean(), abs=0.003)


def test_linear_effects_are_the_coefficients(data):
    fit = bg.glm("v ~ C(g, Treatment('b')) + x", data[:500], dispersion_formula="~ x + z").fit()
    found, expected = fit.get_margeff().summary_frame(), fit.summary_frame()[1:4].to_numpy()
    assert list(found.index) == ["g[T.a]", "g[T.c]", "x"]
    np.testing.assert_allclose(found, expected, atol=0.01)


@pytest.mark.filterwarnings("ignore:.*rare.* rest on a far tail")
@pytest.mark.parametrize("first", [0, 1200])
def test_sampling_the_rows_changes_nothing(data, first, monkeypatch):
    some = data[first : first + 1200].reset_index()
    some = some.assign(g=lambda frame: frame.g.where(frame.index >= 6, "rare"))
    fit = bg.glm("k ~ g * x + np.log(z)", some, "poisson", exposure="t").fit()
    exact = fit.get_margeff().summary_frame()
    monkeypatch.setattr(averaging, "SAMPLED_ROWS", 400)
    assert_close(fit.get_margeff().summary_frame(), exact["mean"], exact["sd"], 0.02)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_many_averages_from_a_small_sample_are_those_of_all_rows(family):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.standard_t(6, 2500), "f": rng.geometric(0.4, 2500).clip(max=9)})
    frame["y"] = 1 * (rng.random(2500) < special.expit(0.5 * frame.x + 0.1 * frame.f))
    fit = bg.glm("y ~ x + C(f)", frame, family).fit()
    draws, inverse = fit.sample(8000), fit.model.family.link.inverse
    base = draws[["Intercept"]].to_numpy() + np.outer(draws.x, frame.x)
    effects = draws.filter(like="C(f)").to_numpy().T
    means = np.array([inverse(base + each[:, None]).mean(axis=1) for each in effects])
    means -= inverse(base).mean(axis=1)
    assert_close(fit.get_margeff("f").summary_frame(), means.mean(axis=1), means.std(axis=1), 0.05)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_arrays_agree_with_formulas(data, form):
    some = data[:400].assign(one=1, d=lambda frame: frame.d * (frame.g == "a"))
    expected = bg.glm("y ~ x + d", some, "binomial").fit().get_margeff().summary_frame()
    fit = bg.GLM(some.y, form(some[["one", "x", "d"]].to_numpy()), "binomial").fit()
    assert_close(fit.get_margeff().summary_frame(), *expected[["mean", "sd"]].T.to_numpy())


def test_frequencies_and_trials_count_as_rows(data):
    rows = data[:600]
    expected = bg.glm("y ~ g * d", rows, "binomial").fit("mle").get_margeff().summary_frame()
    counted = rows.groupby(["g", "d", "y"]).size().rename("n").reset_index()
    grouped = rows.groupby(["g", "d"]).y.agg(s="sum", n="size").reset_index()
    for model in (
        bg.glm("y ~ g * d", counted, "binomial", freq_weights="n"),
        bg.glm("cbind(s, n - s) ~ g * d", grouped, "binomial"),
    ):
        found = model.fit("mle").get_margeff().summary_frame()
        assert_close(found, expected["mean"], expected["sd"], 0.001)


def test_missing_rows_booleans_and_held_values(data):
    some = data[:200].assign(d=lambda frame: frame.d == 1, x=lambda frame: frame.x.shift(3))
    fit = bg.glm("v ~ x * d", some).fit()
    found = fit.get_margeff(at={"d": True, "x": 2}).margeff
    b = fit.params
    assert found["x"] == pytest.approx(b["x"] + b["x:d[T.True]"], abs=1e-3)
    assert found["d[T.True]"] == pytest.approx(b["d[T.True]"] + 2 * b["x:d[T.True]"], abs=1e-3)


@pytest.mark.parametrize(
    ("term", "at"),
    [("d:x", {"d": 0}), ("I(x**2)", {"x": 0}), ("I(x**3)", {"x": 0}), ("pmax(x, 0)", {"x": -1})],
)
def test_a_level_mean_has_a_slope_of_zero(data, term, at):
    found = bg.glm(f"k ~ {term}", data[:100], "poisson").fit().get_margeff("x", at=at)
    assert found.margeff["x"] == 0
    assert "exactly zero" in str(found)


@pytest.mark.parametrize("term", ["I(k > 1)", "np.sqrt(k)", "np.floor(k / 2)"])
def test_steps_and_vertical_tangents_have_no_slope(data, term):
    fit = bg.glm(f"v ~ x + {term}", data[:100]).fit()
    assert "k has no slope" in fit.get_margeff().notes[0]
    with pytest.raises(bg.UndefinedError, match=r"contrast\('k'"):
        fit.get_margeff("k")


def test_groups_are_left_out_unless_named(data):
    fit = bg.glm("v ~ x + (1 | g)", data[:100]).fit()
    assert list(fit.get_margeff().margeff.index) == ["x"]
    gap = (fit.predict(data[:1].assign(g="b")) - fit.predict(data[:1].assign(g="a"))).item()
    assert fit.get_margeff("g").margeff["g[T.b]"] == pytest.approx(gap, abs=0.01)


def test_refusals(data):
    fit = bg.glm("v ~ np.log(z) + x", data[:50]).fit()
    for arguments, message in [
        ({"variables": "w"}, "no variable 'w'"),
        ({"variables": "np.log(z)"}, "is a term"),
        ({"at": "mean"}, "at must be a dict"),
        ({"at": {"x": [1, 2]}}, "single value"),
        ({"at": {"x": "high"}}, "holds numbers"),
    ]:
        with pytest.raises(bg.InputError, match=message):
            fit.get_margeff(**arguments)


def test_an_effect_over_many_rows_takes_a_share_of_a_very_long_run(monkeypatch):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=30), "w": rng.normal(size=30)})
    data["y"] = rng.poisson(np.exp(0.5 * data["x"]))
    results = bg.glm("y ~ x + w", data, "poisson").fit("importance", draws=100_000)
    new, sizes = pd.DataFrame({"x": 0.0, "w": rng.normal(size=800)}), []
    average = averaging.Averager.averages

    def counted(averager, *others):
        sizes.append(len(averager.cubature.weights))
        return average(averager, *others)

    monkeypatch.setattr(averaging.Averager, "averages", counted)
    found = results.contrast("x", [0, 1], data=new).summary_frame().loc["difference"].iloc[0]
    assert 10_000 < max(sizes) <= 16_384
    theta = results.sample(50_000)
    base = sum(np.exp(theta["Intercept"] + theta["w"] * w) for w in new["w"]) / 800
    values = base * np.expm1(theta["x"])
    np.testing.assert_allclose(
        found[["mean", "sd"]], [values.mean(), values.std()], atol=0.05 * values.std()
    )
    np.testing.assert_allclose(
        found[["lower", "upper"]], values.quantile([0.025, 0.975]), atol=0.15 * values.std()
    )


@pytest.fixture(scope="module")
def rare_events():
    """A fit with groups, and all of its rows' rates at draws from it."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=7000), "g": rng.geometric(0.02, 7000)})
    data["half"] = np.arange(7000) % 2
    data["y"] = rng.poisson(np.exp(-3 + 0.3 * data["x"] + np.cos(data["g"])))
    results = bg.glm("y ~ x + (1 | g)", data, "poisson").fit()
    theta = results.sample(20_000)
    counts = pd.crosstab(data["g"], data["half"])
    levels = theta[[f"(1 | g)[{g}]" for g in counts.index]].add(theta["Intercept"], axis=0)
    return results, theta["x"].to_numpy(), np.exp(levels.to_numpy()) @ counts.to_numpy() / 3500


def assert_describes(found, values):
    errors = (
        found[["mean", "sd", "lower", "upper"]]
        - np.r_[values.mean(), values.std(), np.quantile(values, [0.025, 0.975])]
    )
    np.testing.assert_array_less(abs(errors) / values.std(), [0.05, 0.05, 0.15, 0.15])


def test_the_difference_of_two_near_values_has_no_noise_from_sampled_rows(rare_events):
    results, slope, rates = rare_events
    found = results.contrast("x", [0, 0.02]).summary_frame().loc["difference"].iloc[0]
    assert_describes(found, rates.mean(axis=1) * np.expm1(0.02 * slope))


def test_nor_has_the_difference_of_two_subgroups_that_are_almost_alike(rare_events):
    results, _, rates = rare_events
    found = results.average_prediction(by="half", at={"x": 0}).differences().summary_frame()
    assert_describes(found.iloc[0], rates[:, 1] - rates[:, 0])
