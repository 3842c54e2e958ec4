"""Figures derived from a right posterior, in the models where they are easiest to get wrong."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesglm as bg

KNOWN_NOISE = bg.families.Gaussian(sigma=1)


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(10), 12)
    x, noise = rng.normal(size=(2, 120))
    columns = {"g": g, "within": g % 5, "arm": np.where(g < 5, "a", "b"), "h": ["u", "v"] * 60}
    return pd.DataFrame(columns | {"x": x, "noise": noise, "y": rng.normal(0, 3, 10)[g] + noise})


@pytest.mark.parametrize("groups", ["(1 | arm:g)", "(1 | within:arm)", "(0 + x | arm:g)"])
def test_nested_groups_stay_as_they_are(frame, groups):
    res = bg.glm(f"y ~ arm + {groups}", frame, KNOWN_NOISE).fit()
    right = res.summary_frame().loc["arm[T.b]"]
    for found in res.get_margeff("arm"), res.contrast("arm", at={"x": 1} if "x" in groups else {}):
        row = found.summary_frame().iloc[0 if len(found.effects) == 1 else 2]
        assert row["mean"] == pytest.approx(right["mean"], abs=0.05 * right["sd"])
        assert row["sd"] == pytest.approx(right["sd"], rel=0.05)


def test_crossed_groups_follow_the_variable(frame):
    res = bg.glm("y ~ h + (1 | g) + (1 | h:g)", frame, KNOWN_NOISE).fit()
    right = (res.predict(frame.assign(h="v")) - res.predict(frame.assign(h="u"))).mean()
    effect = res.get_margeff("h")
    assert effect.margeff.iloc[0] == pytest.approx(right, abs=0.01)
    # The mean difference of two balanced halves of 60 rows, whatever the groups do.
    assert effect.margeff_se.iloc[0] == pytest.approx((2 / 60) ** 0.5, rel=0.05)


def test_each_new_group_has_an_effect_of_its_own(frame):
    res = bg.glm("y ~ h + (1 | g)", frame, KNOWN_NOISE).fit()
    scale = res.summary_frame().loc["prior_scale[(1 | g)]"]
    sds = res.contrast("g", [20, 21, 22]).margeff_se["difference"]
    np.testing.assert_allclose(sds, 2**0.5 * np.hypot(scale["mean"], scale["sd"]), rtol=0.06)
    within_one = res.contrast("h", at={"g": 20}).margeff_se["difference"].iloc[0]
    assert within_one == pytest.approx(res.bse["h[T.v]"], rel=0.03)


@pytest.mark.parametrize("groups", ["(1 | g)", "(1 | C(g))", "(1 | arm:g)"])
def test_a_trend_beside_its_own_groups_is_a_slope(frame, groups):
    res = bg.glm(f"y ~ g + {groups}", frame, KNOWN_NOISE).fit()
    effect = res.get_margeff("g")
    assert effect.margeff.tolist() == pytest.approx([res.params["g"]], abs=0.01)
    assert effect.margeff_se.tolist() == pytest.approx([res.bse["g"]], rel=0.05)


@pytest.mark.parametrize(
    ("response", "kind"),
    [
        *((f"{log}(y)", "geometric") for log in ("log", "np.log", "log10", "log2")),
        ("I(y / 1000)", "plain"),
        *((each, None) for each in ("sqrt(y)", "I(y**2)", "log1p(y)", "I(2 * log(y))")),
    ],
)
def test_ratios_of_a_transformed_response(frame, response, kind):
    d = frame.assign(y=np.where(frame.h == "v", 9000, 3000) * np.exp(frame.noise / 5))
    effects = bg.glm(f"{response} ~ h", d).fit().contrast("h")
    if kind is None:
        assert "ratio" not in effects.margeff
        assert "no ratios" in " ".join(effects.notes)
    else:
        low, high = d.groupby("h").y.agg(stats.gmean if kind == "geometric" else "mean")
        assert effects.summary_frame()["median"]["ratio"].iloc[0] == pytest.approx(high / low, 0.01)


@pytest.mark.parametrize(
    "step",
    [
        "ifelse(x > 0, 1, 0)",
        "np.floor(x)",
        "np.sign(x)",
        "I(x * (x > 1))",
        "I(x % 1)",
        "I(1.0 * (x > noise))",
        "offset(np.round(x))",
    ],
)
def test_a_step_has_no_slope_however_it_is_written(frame, step):
    with pytest.raises(bg.UndefinedError, match="steps"):
        bg.glm(f"y ~ x + {step}", frame).fit().get_margeff("x")


@pytest.mark.parametrize("hinge", ["ifelse(x > 0, x, 0)", "I(x * (x > 0))", "pmax(x, 0)"])
def test_a_hinge_has_a_slope(frame, hinge):
    res = bg.glm(f"y ~ x + {hinge}", frame).fit()
    right = res.params.iloc[1] + res.params.iloc[2] * (frame.x > 0).mean()
    assert res.get_margeff("x").margeff.iloc[0] == pytest.approx(right, abs=0.01)


@pytest.mark.parametrize("slope", [0.24, 0.32, 0.36, -0.28, -0.4])
def test_the_shortest_interval_holds_a_spike(slope):
    x, prior = np.tile([-1.0, 1.0], 25), bg.priors.SpikeSlab(0.5, 1.0)
    res = bg.glm("y ~ 0 + x", {"x": x, "y": slope * x}, KNOWN_NOISE, prior=prior).fit()
    lower, upper = res.credible_interval(0.95, kind="hdi").loc["x"]
    assert res.inclusion_probabilities["x"] < 0.95
    assert lower <= 0 <= upper


def test_a_density_is_right_or_is_called_rough():
    prior, a = bg.priors.Normal(0, 2.5), np.linspace(-15, 6, 40001)
    res = bg.glm("y ~ 1", {"y": [0, 1, 0, 0, 2, 0]}, "poisson", prior_intercept=prior).fit()
    log_weights = special.log_softmax(3 * a - 6 * np.exp(a) - a * a / 12.5)
    for count in 0, 2, 5:
        right = special.logsumexp(log_weights + stats.poisson.logpmf(count, np.exp(a)))
        assert res.log_predictive_density({"y": [count]}).iloc[0] == pytest.approx(right, abs=0.2)
    for count in 20, 100:
        with pytest.warns(bg.AccuracyWarning, match="rough"):
            res.log_predictive_density({"y": [count]})


@pytest.mark.parametrize("role", ["offset", "exposure"])
def test_a_vector_cannot_follow_a_variable_and_says_so(frame, role):
    d = frame.assign(t=np.exp(frame.x), y=frame.g)
    res = bg.glm("y ~ h + t", d, "poisson", **{role: np.log1p(d.t)}).fit()
    for effects in res.get_margeff("t"), res.contrast("h", at={"t": 1}):
        assert f"The {role} was given as a vector" in " ".join(effects.notes)


def test_effects_that_no_rows_determine_name_the_prior(frame):
    def rests_on_prior(effects):
        return "rests on the prior" in " ".join(effects.notes)

    empty = bg.glm("y ~ arm * h + x", frame[(frame.arm == "a") | (frame.h == "u")]).fit()
    assert rests_on_prior(empty.get_margeff("arm"))
    assert rests_on_prior(empty.contrast("h"))
    assert not rests_on_prior(empty.get_margeff("arm", at={"h": "u"}))
    assert not rests_on_prior(empty.get_margeff("x"))
    assert rests_on_prior(bg.glm("y ~ arm + C(g)", frame).fit().contrast("arm"))
    assert rests_on_prior(bg.glm("y ~ x + z", frame.assign(z=2 * frame.x)).fit().get_margeff("z"))
    years = frame.assign(x=frame.x + 2000)
    assert not rests_on_prior(bg.glm("y ~ h * x + I(x**2)", years).fit().get_margeff())


@pytest.mark.parametrize("name", ["h", "noise"])
def test_a_variable_of_the_dispersion_alone(frame, name):
    res = bg.glm("y ~ x", frame, dispersion_formula=f"~ {name}").fit()
    new = frame[:3]
    whole = res.get_prediction(new).summary_frame()
    for rows in new[["x"]], new.assign(**{name: np.nan}):
        np.testing.assert_allclose(res.predict(rows), whole["mean"])
    with pytest.warns(bg.DataWarning, match=f"the column '{name}'"):
        part = res.get_prediction(new[["x"]]).summary_frame()
    np.testing.assert_allclose(part.iloc[:, :4], whole.iloc[:, :4])
    assert part.iloc[:, 4:].isna().all(axis=None)
    effect = res.get_margeff(name)
    assert effect.margeff.tolist() == [0]
    assert "<0.001" not in repr(effect)
    assert "exactly zero" in repr(effect)


@pytest.mark.parametrize("as_vector", [False, True])
def test_a_mean_needs_no_weights(frame, as_vector):
    d = frame.assign(w=1 + frame.g)
    res = bg.glm("y ~ x", d, var_weights=d.w if as_vector else "w").fit()
    found = res.get_prediction({"x": [0]})
    assert found.predicted_mean[0] == pytest.approx(res.params["Intercept"])
    with pytest.warns(bg.DataWarning, match="var_weights" if as_vector else "'w'"):
        assert found.summary_frame()["mean_se"][0] == pytest.approx(res.bse["Intercept"])


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2024-10-27", periods=120, freq="h", tz="Europe/Zurich"),
        pd.period_range("2024", periods=120, freq="M"),
        pd.interval_range(0, 120),
        pd.Index(["first", *range(119)]),
    ],
)
def test_arviz_gets_labels_that_netcdf_can_hold(frame, index, tmp_path):
    pytest.importorskip("arviz")
    draws = bg.glm("y ~ x", frame.set_axis(index)).fit().to_arviz(5)
    draws.to_netcdf(str(tmp_path / "draws.nc"))
    right = index.tz_convert(None) if isinstance(index, pd.DatetimeIndex) else map(str, index)
    assert list(draws["observed_data"].indexes["row"]) == list(right)


def test_uncentred_products_change_none_of_this(frame):
    d = frame.assign(x=frame.x + 2000)
    res = bg.glm("y ~ h * x", d, dispersion_formula="~ arm").fit()
    np.testing.assert_allclose(res.predict(d[["h", "x"]]), res.predict())
    res = bg.glm("y ~ arm + h * x + (1 | arm:g)", d, KNOWN_NOISE).fit()
    assert res.get_margeff("arm").margeff_se.iloc[0] == pytest.approx(res.bse["arm[T.b]"], rel=0.05)
