"""Ordinary data and formulas that give a wrong answer in silence elsewhere."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import bayesglm as bg
from bayesglm.errors import BayesGLMError, DataError, DataWarning, FormulaError


def mle(*args, **options):
    return bg.glm(*args, **options).fit("mle")


def words(summary):
    return " ".join(str(summary).split())


@pytest.mark.parametrize(
    ("code", "event"),
    [
        (lambda e: e, "True"),
        (lambda e: e.map({False: "no", True: "yes"}), "yes"),
        (lambda e: e.astype(int).astype(object), None),
        (lambda e: e.astype(int).astype(str), None),
        (lambda e: pd.Categorical.from_codes(e.astype(int), ["well", "ill"]), "ill"),
    ],
)
def test_the_event_is_true_one_or_the_last_level(data, code, event):
    expected = sm.Logit(data.event.astype(float), sm.add_constant(data.z)).fit(disp=0).params
    res = mle("out ~ z", data.assign(out=code(data.event)), family="binomial")
    assert_allclose(res.params, expected, rtol=1e-6)
    assert event is None or event in str(res.summary())


@pytest.mark.parametrize("one", [1, True])
def test_an_all_ones_response_stays_ones(data, one):
    res = bg.glm("out ~ 1", data.assign(out=one), family="binomial").fit()
    assert res.predict(data).min() > 0.9


def test_one_observed_level_is_coded_by_the_declared_order(data):
    declared = data.assign(out=pd.Categorical(["yes"] * len(data), ["no", "yes"]))
    assert bg.glm("out ~ 1", declared, family="binomial").response.y.all()
    with pytest.raises(DataError, match="'out' has only one level: 'yes'"):
        bg.glm("out ~ 1", data.assign(out="yes"), family="binomial")


@pytest.mark.parametrize(
    ("family", "value"), [("binomial", 2), ("poisson", -1), ("poisson", 0.5), ("gamma", 0)]
)
def test_a_response_outside_the_support_is_named(data, family, value):
    data["out"] = np.where(data.index == 107, value, 1)
    with pytest.raises(DataError, match=r"out.*107"):
        bg.glm("out ~ x", data, family=family)


def test_a_ratio_as_response_points_to_cbind(data):
    with pytest.raises(FormulaError, match="cbind"):
        bg.glm("k/count ~ x", data, family="binomial")


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("count ~ x", {"exposure": "t"}),
        ("count ~ x", {"offset": "log_t"}),
        ("count ~ x + offset(log(t))", {}),
    ],
)
def test_prediction_reads_exposure_and_offset_from_new_data(data, formula, options):
    data["log_t"] = np.log(data.t)
    res = mle(formula, data, family="poisson", **options)
    exog = sm.add_constant(data.x)
    expected = sm.GLM(data["count"], exog, sm.families.Poisson(), exposure=data.t).fit()
    assert_allclose(res.predict(data.drop(columns="count"), plugin=True), expected.mu, rtol=1e-6)
    with pytest.raises(DataError, match=r"'(log_)?t'"):
        res.predict(data[["x"]])


def test_an_exposure_given_as_a_vector_must_be_given_again(data):
    res = mle("count ~ x", data, family="poisson", exposure=data.t.to_numpy())
    with pytest.raises(DataError, match="Pass exposure="):
        res.predict(data)
    assert_allclose(res.predict(data, exposure=2), 2 * res.predict(data, exposure=1))


def test_prediction_intervals_read_var_weights(data):
    res = bg.glm("y ~ x", data, var_weights="t").fit()
    bands = res.get_prediction({"x": [2, 2], "t": [1, 100]}).summary_frame()
    width = bands.obs_ci_upper - bands.obs_ci_lower
    assert width[0] > 4 * width[1]
    assert len(res.predict({"x": [2, 2]})) == 2
    with pytest.warns(DataWarning, match="new data lack: the column 't'"):
        unweighted = res.get_prediction({"x": [2, 2]}).summary_frame()
    assert unweighted.filter(like="obs").isna().all(axis=None)
    pd.testing.assert_frame_equal(unweighted.filter(like="mean"), bands.filter(like="mean"))


@pytest.mark.parametrize("role", ["offset", "exposure", "freq_weights", "var_weights"])
def test_a_resorted_series_is_aligned_or_refused(data, role):
    family = "poisson" if role == "exposure" else "gaussian"
    expected = mle("count ~ x", data, family, **{role: "k"}).params
    assert_allclose(mle("count ~ x", data, family, **{role: data.k.sort_values()}).params, expected)
    with pytest.raises(DataError, match=f"index of {role}"):
        bg.glm("count ~ x", data, family, **{role: data.k.reset_index(drop=True)})


def test_a_caret_is_a_power(data, matrix):
    found = matrix(bg.glm("y ~ 0 + I(k^2) + I(2 * k^2 + 1) + I(-x^2)", data))
    assert_allclose(found.T, [data.k**2, 2 * data.k**2 + 1, -(data.x**2)])


@pytest.mark.parametrize("term", ["x^2", "x**2", "z + x^2", "(x)^2"])
def test_a_power_as_a_term_shows_the_cure(data, term):
    with pytest.raises(FormulaError, match=r"I\(\(?x\)?\*\*2\)"):
        bg.glm(f"y ~ {term}", data)


@pytest.mark.parametrize("formula", ["y ~ x + y", "y ~ x:y", "exp(y) ~ y", "cbind(k, count) ~ k"])
def test_the_response_cannot_predict_itself(data, formula):
    with pytest.raises(FormulaError, match="response is also among the predictors"):
        bg.glm(formula, data)


def test_a_bar_on_integers_makes_groups(data):
    assert len(bg.glm("y ~ z + (1 | k)", data).fit().group_effects()) == data.k.nunique()


@pytest.mark.parametrize("term", ["x | k", "I(1 | k)"])
def test_a_bar_is_never_a_bitwise_or(data, term):
    with pytest.raises(FormulaError, match=r"1 \| [gk]"):
        bg.glm(f"y ~ z + {term}", data)


@pytest.mark.parametrize("convert", [float, lambda value: Decimal(str(value))])
def test_objects_that_are_numbers_are_numbers(data, convert):
    boxed = data.assign(x=data.x.map(convert).astype(object))
    res = mle("y ~ x", boxed)
    assert_allclose(res.params, mle("y ~ x", data).params)
    assert_allclose(res.predict(boxed), res.predict(data))


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        (["1,5", "2,5", "3"], "'1,5'"),
        (["1,234", "2,000", "987"], "'1,234'"),
        (["12%", "15%", "20%"], "'12%'"),
        (["$1.50", "$2.00", "$3.25"], "1.50"),
        (["1.5", "2.5", "?"], r"'\?'"),
        (["1.5", "2.5", "3"], "'1.5'"),
        (["2020-01-05", "2020-02-01", "2021-03-04"], "2020-01-05"),
        (["5/1/2020", "6/1/2020", "7/1/2020"], "5/1/2020"),
        (pd.date_range("2020-01-01", periods=3), "2020-01-01"),
        (pd.date_range("2020-01-01", periods=3, tz="UTC"), "2020-01-01"),
        (pd.date_range("2020-01-01", periods=3).date, "2020-01-01"),
        (pd.period_range("2020-01", periods=3, freq="M"), "2020-01"),
        (pd.to_timedelta([1, 2, 3], "D"), "1 days"),
    ],
)
def test_numbers_as_text_and_times_need_c(data, values, shown):
    data["v"] = pd.Series(values).take(np.arange(len(data)) % 3).array
    for formula in "y ~ v", "y ~ log(v)", "v ~ x":
        with pytest.raises(DataError, match=f"'v'.*{shown}"):
            bg.glm(formula, data)
    assert_allclose(mle("y ~ C(v)", data).predict(data), data.groupby("v").y.transform("mean"))


def test_text_in_new_data_is_not_guessed_at(data):
    with pytest.raises(DataError, match=r"'x' held numbers.*'1,5'"):
        mle("y ~ x", data).predict({"x": ["1,5"]})


def test_lookalike_levels_are_kept_apart_with_a_warning(data):
    data["g"] = np.resize(["a", "A", "b", "b "], len(data))
    with pytest.warns(DataWarning, match="'A', 'a', 'b', 'b '") as caught:
        res = mle("y ~ g", data)
    assert len(res.params) == 4
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    "term",
    [
        "I(x - x.mean())",
        "x.rank()",
        "pd.qcut(x, 4)",
        "pd.cut(x, 3)",
        "I(x > np.median(x))",
        "I(x / sd(x))",
        "x.clip(upper=x.quantile(0.97))",
        "center(x.cumsum())",
        "x.groupby(g).transform('mean')",
    ],
)
def test_terms_that_depend_on_the_batch_fit_but_do_not_predict(data, term):
    res = mle(f"y ~ {term}", data)
    assert len(res.fittedvalues) == len(data)
    with pytest.raises(FormulaError, match=r"depends on the other rows.*center\(x\)"):
        res.predict(data)


@pytest.mark.parametrize("term", ["I(z > 0)", "np.where(z > 0, 1, 0)", "ifelse(z > 0, x, 0)"])
def test_nan_in_a_condition_is_a_missing_row(data, term):
    data.loc[103, "z"] = np.nan
    res = mle(f"y ~ {term}", data)
    assert res.nobs == len(data) - 1
    assert res.predict(data).isna().equals(data.z.isna())


@pytest.mark.parametrize("value", [0, -1])
@pytest.mark.parametrize("term", ["log(x)", "np.log(x)", "bs(log(x), df=4)", "center(log(x))"])
def test_an_undefined_value_names_term_and_rows(data, term, value):
    res = mle(f"y ~ {term}", data)
    data.loc[105, "x"] = value
    for attempt in lambda: bg.glm(f"y ~ {term}", data), lambda: res.predict(data):
        with pytest.raises(DataError, match=r"log\(x\).* row 105 "):
            attempt()


def test_a_computed_nan_does_not_become_false(data):
    with pytest.raises(DataError, match=r"log\(z\) > 0.*undefined"):
        bg.glm("y ~ I(log(z) > 0)", data)


@pytest.mark.parametrize("column", ["x", "y", "t"])
def test_infinity_names_column_and_rows(data, column):
    data.loc[105, column] = np.inf
    with pytest.raises(DataError, match=f"'{column}' is infinite in row 105"):
        bg.glm("y ~ x", data, offset="t")


def test_levels_spelled_like_missing_values_are_levels(data):
    data["g"] = np.resize(["nan", "NA", "None", "other"], len(data))
    res = mle("y ~ 0 + g", data)
    assert_allclose(res.params, data.groupby("g").y.mean())
    assert res.predict({"g": ["nan"]}).notna().all()


def test_missing_rows_are_counted_by_column_or_refused(data):
    data.loc[[101, 102, 103], "x"] = np.nan
    data.loc[[103, 104], "g"] = None
    data.loc[110, "z"] = np.nan
    res = mle("y ~ x + g", data)
    assert res.nobs == 76
    assert res.model.table.missing == {"x": 3, "g": 2}
    assert "4 dropped (missing: x 3, g 2)" in words(res.summary())
    with pytest.raises(DataError, match="'x' is missing in rows 101, 102, 103"):
        bg.glm("y ~ x + g", data, missing="raise")
    with pytest.raises(BayesGLMError, match="'drop' or 'raise'"):
        bg.glm("y ~ x", data, missing="none")


def test_missing_predictors_in_new_data_give_nan_in_place(data):
    res = mle("y ~ bs(x, df=4) + g", data)
    new = pd.DataFrame({"x": [2, np.nan, 2, 2], "g": ["a", "a", None, "b"]}, index=[9, 9, 3, 1])
    found = res.predict(new)
    assert found.index.equals(new.index)
    assert found.isna().tolist() == [False, True, True, False]
    assert res.predict(new.iloc[1:3]).isna().all()
    assert res.predict(new.iloc[:0]).empty


@pytest.mark.parametrize("term", ["counts", "log(counts)", "I(x * counts)"])
@pytest.mark.parametrize("kind", [np.array, list, pd.Series])
def test_a_variable_in_scope_is_not_a_column(data, term, kind):
    counts = kind(data.t)  # noqa: F841
    with pytest.raises(FormulaError, match=r"no column 'counts'.*nearest names are 'count'"):
        bg.glm(f"y ~ {term}", data)


def test_constants_and_functions_are_captured_when_the_model_is_built(data):
    knots, power = [1.5, 2.5], 2  # noqa: F841

    def double(values):
        return 2 * values

    res = bg.glm("y ~ bs(x, knots=knots) + I(z^power) + double(t) + C(k, levels=[3, 2, 1])", data)
    res = res.fit("mle")
    before = res.predict(data)
    knots.append(2.0)
    assert_allclose(res.predict(data), before)
    assert_allclose(before, res.fittedvalues)


def test_integers_do_not_wrap_around(data, matrix):
    data["v"] = np.resize(np.int8([100, 50, 20]), len(data))
    data["w"] = np.resize([4_000_000, 5_000_000], len(data))
    found = matrix(bg.glm("y ~ 0 + I(v**2) + I(w**3)", data))
    assert_allclose(found.iloc[0], [1e4, 6.4e19])
    assert matrix(bg.glm("y ~ 0 + u:v", data.assign(u=data.v))).iloc[0, 0] == 1e4


def test_booleans_count_in_arithmetic(data, matrix):
    found = matrix(bg.glm("y ~ 0 + I(event + (x > 2)) + I(-event) + exp(event)", data))
    event = data.event.astype(float)
    assert_allclose(found.T, [event + (data.x > 2), -event, np.exp(event)], rtol=1e-14)


def test_unused_levels_go_unless_listed(data, matrix):
    data["g"] = pd.Categorical(data.g, ["unused", "c", "b", "a"])
    assert list(matrix(bg.glm("y ~ g", data))) == ["Intercept", "g[T.b]", "g[T.a]"]
    listed = matrix(bg.glm("y ~ C(g, levels=['a', 'b', 'c', 'unused'])", data))
    assert listed.shape[1] == 4
    assert not listed.iloc[:, 3].any()


@pytest.mark.parametrize("column", [lambda data: 2 * data.x, lambda data: 5.0])
def test_aliased_and_constant_columns_are_named_in_a_note(data, column):
    res = bg.glm("y ~ x + twin", data.assign(twin=column)).fit()
    assert any("twin" in note and "prior" in note for note in res.diagnostics.notes)


def test_one_nan_leaves_integer_labels_alone(data):
    data["k"] = data.k.where(data.index != 100)
    assert list(mle("y ~ C(k)", data).params.index) == ["Intercept", "C(k)[T.2]", "C(k)[T.3]"]


@pytest.mark.parametrize("link", ["identity", "inverse"])
def test_means_stay_positive_under_any_link(link):
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 4, 200)
    data = pd.DataFrame({"x": x, "y": rng.gamma(3, np.exp(1.2 * x) / 3)})
    res = mle("y ~ x", data, family=bg.families.Gamma(link=link))
    mean = res.predict(data, plugin=True)
    assert mean.min() > 0
    score = (data.y - mean) / mean**2 if link == "identity" else data.y - mean
    assert abs(score @ x) < 1e-5 * (abs(score) @ x)


def test_separation_gives_a_finite_posterior_and_a_note(data):
    for formula, out in ("out ~ z", data.z > 0), ("out ~ g", data.event & (data.g != "b")):
        res = bg.glm(formula, data.assign(out=out), family="binomial").fit()
        assert res.params.abs().max() < 30
        assert any("prior" in note for note in res.diagnostics.notes)
