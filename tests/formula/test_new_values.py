"""Long ids, dates, Series and rows of weight zero, after the fit."""

import time

import numpy as np
import pandas as pd
import pytest
from dateutil import tz

import bayesglm as bg


@pytest.fixture(scope="module")
def rows():
    rng, n = np.random.default_rng(0), 60
    frame = pd.DataFrame({"x": rng.normal(size=n), "k": np.arange(n) % 3, "w": 1})
    frame["g"] = np.array(list("abc"))[frame.k]
    frame["day"] = pd.date_range("2024-01-01", periods=n, freq="5D")
    return frame.assign(y=frame.x + frame.k + rng.normal(size=n))


@pytest.mark.parametrize("step", [1, 4096])
@pytest.mark.parametrize("first", [10**11, 2**60 + 1, 2**70 + 1])
def test_effects_keep_every_digit_of_an_id(rows, first, step):
    ids = [first + step * k for k in range(3)]
    res = bg.glm("y ~ x + C(id)", rows.assign(id=[ids[k] for k in rows.k])).fit("mle")
    for found in res.contrast("id"), res.contrast("id", ids):
        differences = found.summary_frame().loc["difference", "mean"]
        assert list(differences.index) == [f"{each} vs {first}" for each in ids[1:]]
        np.testing.assert_allclose(differences, res.params.filter(like="id"), rtol=1e-4)
    assert f"id[T.{ids[1]}]" in res.get_margeff().margeff


@pytest.mark.parametrize("step", [10**15, 10**15 + 1])
def test_long_whole_numbers_have_a_slope(rows, step):
    data = rows.assign(t=2**60 + step * np.arange(len(rows)))
    res = bg.glm("y ~ I(t / 1e15)", data).fit("mle")
    assert res.get_margeff().margeff["t"] * 1e15 == pytest.approx(res.params.iloc[1], rel=1e-4)
    with pytest.raises(bg.InputError, match="holds numbers"):
        res.contrast("t", ["a", "b"])


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        ("day.dt.yeer", "no attribute 'yeer'"),
        ("day.year", r"write \.dt\.year"),
        ("I((day - pd.Timestamp('2024-13-01')).dt.days)", "month must be"),
        ("I(day > 'Mrach')", "Invalid comparison"),
        ("bs(day.dt.month, dff=4)", "dff"),
        ("text.str.startwith('2024')", "no attribute 'startwith'"),
        ("np.log(day)", "'day' holds dates"),
        ("bs(day, df=4)", "'day' holds dates"),
        ("I(day * x)", "'day' holds dates"),
        ("text.dt.year", "'text' holds dates or times as text"),
    ],
)
def test_dates_are_blamed_only_if_they_are_the_cause(rows, term, cause):
    with pytest.raises(bg.InputError, match=cause):
        bg.glm(f"y ~ {term}", rows.assign(text=rows.day.astype(str)))


def test_a_series_labelled_with_text_is_a_column_if_it_has_a_variables_name(rows):
    data = rows.set_axis([f"row {at}" for at in rows.index])
    res = bg.glm("y ~ x", data).fit()
    expected = res.get_prediction(data).summary_frame()
    pd.testing.assert_frame_equal(res.get_prediction(data.x).summary_frame(), expected)
    for name in "row 0", "x":
        found = res.predict(data.iloc[0].rename(name))
        assert found.to_dict() == {name: pytest.approx(expected["mean"].iloc[0])}
    assert bg.glm("y ~ 1", data.y).nobs == len(data)


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the local zone cannot be set")
def test_the_local_zone_is_saved_by_its_name(rows, tmp_path, monkeypatch):
    try:
        with monkeypatch.context() as local:
            local.setenv("TZ", "America/New_York")
            time.tzset()
            times = rows.day.dt.tz_localize("UTC").dt.tz_convert(tz.tzlocal())
            res = bg.glm("y ~ x + day.dt.hour", rows.assign(day=times).set_axis(times)).fit()
            res.save(tmp_path / "fit.bglm")
            expected = res.predict().to_numpy()
    finally:
        time.tzset()
    loaded = bg.load(tmp_path / "fit.bglm")
    assert str(loaded.predict().index.tz) == "America/New_York"
    new = rows.assign(day=rows.day.dt.tz_localize("UTC"))
    np.testing.assert_allclose(loaded.predict(new), expected)


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("dtype", [object, "category", pd.CategoricalDtype(ordered=True)])
@pytest.mark.parametrize("term", ["g", "(1 | g)"])
def test_an_update_leaves_out_an_unseen_level_of_weight_zero(rows, term, dtype, named, tmp_path):
    first, more = rows[:50].astype({"g": dtype}), rows[50:].copy()
    more.loc[52, ["g", "w"]] = "new", 0
    more.loc[55, "x"] = np.nan
    res = bg.glm(f"y ~ x + {term}", first, freq_weights="w" if named else first.w).fit()

    def updated(batch):
        return res.update(batch.astype({"g": dtype}), freq_weights=None if named else batch.w)

    found, expected = updated(more), updated(more.drop(52))
    found.save(tmp_path / "fit.bglm")
    for each in found, bg.load(tmp_path / "fit.bglm"):
        pd.testing.assert_series_equal(each.predict(), expected.predict())
        pd.testing.assert_series_equal(each.get_margeff().margeff, expected.get_margeff().margeff)
    if term == "g":
        with pytest.raises(bg.DataError, match="level"):
            updated(more.assign(w=1))
    else:
        assert list(found.group_effects(term).index) == ["a", "b", "c"]
        assert list(updated(more.assign(w=1)).group_effects(term).index) == ["a", "b", "c", "new"]
