"""Each type of column in each container, against least squares on plain pandas."""

import datetime as dt
import io
from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import bayesglm as bg
from bayesglm.errors import DataError, DataWarning

K = np.repeat(np.arange(4), 6)
Y = K**2 + np.random.default_rng(0).normal(size=24)
GAP = np.arange(24) == 7
DAYS = pd.date_range("2024-01-31", periods=4, freq="29D", unit="ns")
HOURS = pd.date_range("2024-03-09 20:00", periods=4, freq="7h", tz="America/New_York", unit="ns")
SIZES = ["small", "medium", "large", "huge"]
LEVELS = np.eye(4)[:, 1:]

# Four values, a term of them, and the columns that the term stands for.
TYPES = {
    "integers": (pd.array([1, 2, 5, 9], "Int64"), "v", [1, 2, 5, 9]),
    "booleans": (pd.array([False, True, True, False], "boolean"), "v", [0, 1, 1, 0]),
    "text": (pd.array(["b", "a", "NA", "\u00e9"], "string"), "v", np.eye(4)[:, [1, 0, 3]]),
    "ordered": (pd.Categorical(SIZES, SIZES, ordered=True), "v", LEVELS),
    "compared": (pd.Categorical(SIZES, SIZES, ordered=True), "I(v > 'medium')", [0, 0, 1, 1]),
    "long ids": (pd.array(10**16 + np.arange(4), "Int64"), "C(v)", LEVELS),
    "unsigned ids": (pd.array([2**64 - 4 + k for k in range(4)], "UInt64"), "C(v)", LEVELS),
    "decimal ids": (np.array([Decimal(10**25 + k) for k in range(4)]), "C(v)", LEVELS),
    "decimals": (np.array([Decimal(k) / 4 for k in range(4)]), "v", [0, 0.25, 0.5, 0.75]),
    "days": (DAYS, "C(v)", LEVELS),
    "dates": (DAYS.date, "C(v)", LEVELS),
    "months of dates": (DAYS.date, "v.dt.month", [1, 2, 3, 4]),
    "zones": (HOURS, "v.dt.hour", [20, 4, 11, 18]),
    "zoned levels": (HOURS, "C(v)", LEVELS),
    "durations": (pd.to_timedelta([1, 2, 5, 9], unit="s"), "v.dt.total_seconds()", [1, 2, 5, 9]),
    "periods": (DAYS.to_period("M"), "C(v)", LEVELS),
}


def partitioned(frame):
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_pandas(frame, 3)


def in_polars(frame):
    table = pl.from_pandas(frame)
    return table.cast({"v": pl.Enum(SIZES)}) if frame.v.dtype == "category" else table


CONTAINERS = {
    "pandas": lambda frame: frame,
    "arrow": lambda frame: pa.table({name: pa.array(frame[name]) for name in frame}),
    "arrow in pandas": lambda frame: pd.read_parquet(
        io.BytesIO(frame.to_parquet()), dtype_backend="pyarrow"
    ),
    "polars": in_polars,
    "dask": partitioned,
    "lists": lambda frame: frame.to_dict("list"),
    "records": lambda frame: frame.to_dict("records"),
}
# These containers have no such type.
ABSENT = {
    *((kind, box) for kind in ("ordered", "compared") for box in ("lists", "records")),
    *(("periods", box) for box in ("arrow in pandas", "polars")),
}


def frame_of(values):
    return pd.DataFrame({"y": Y, "v": pd.Series(values).take(K).reset_index(drop=True).mask(GAP)})


def computed(values):
    return np.asarray(values.compute() if hasattr(values, "compute") else values)


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.parametrize(
    ("kind", "box"), [(k, b) for k in TYPES for b in CONTAINERS if (k, b) not in ABSENT]
)
def test_each_type_in_each_container(kind, box, tmp_path):
    values, term, columns = TYPES[kind]
    design = np.column_stack([np.ones(4), columns])[K]
    right = np.linalg.lstsq(design[~GAP], Y[~GAP])[0]
    plain = frame_of(values)
    data = CONTAINERS[box](plain)
    res = bg.glm(f"y ~ {term}", data).fit("mle")
    assert_allclose(res.params, right, atol=1e-7)
    res.save(tmp_path / "fit", remove_data=box == "dask")
    from_plain = bg.glm(f"y ~ {term}", plain).fit("mle")
    for model, new in (res, plain), (bg.load(tmp_path / "fit"), data), (from_plain, data):
        found = computed(model.predict(new))
        assert_allclose(found, np.where(GAP, np.nan, design @ right), atol=1e-7)


@pytest.mark.parametrize(
    "ids",
    [
        pl.Series([None, *(2**100 + k for k in K[1:].tolist())], dtype=pl.Int128),
        np.ma.array(10**16 + K, mask=GAP),
        10**16 + 1 + 4 * K,
    ],
)
def test_long_ids_are_the_groups_that_short_ones_are(ids):
    short = np.where(
        pd.isna(pd.Series(ids.tolist() if hasattr(ids, "tolist") else ids.to_list())), np.nan, K
    )
    res, right = (bg.glm("y ~ (1 | g)", {"y": Y, "g": g}).fit() for g in (ids, short))
    assert len(res.group_effects()) == 4
    assert_allclose(res.predict(res.model.table.data), right.predict())


def test_a_model_whose_long_ids_were_rounded_still_finds_them():
    ids = pd.array(10**17 + 1 + 1000 * K, "Int64")
    with pytest.warns(DataWarning, match="identifiers as floats"):
        res = bg.glm("y ~ C(g)", {"y": Y, "g": ids.astype(float)}).fit("mle")
    del vars(res.model.reader.kinds["g"])["exact"]  # as a file of 0.1.0 has it
    with pytest.warns(DataWarning, match="identifiers as floats"):
        assert_allclose(res.predict({"g": ids[::6]}), Y.reshape(4, 6).mean(axis=1))


def test_ids_that_floats_may_have_merged_are_pointed_out():
    data = pd.DataFrame({"y": Y, "g": 10**16 + K})
    for floats in data.astype(float), data.assign(g=(2**24 + K).astype("float32")):
        with pytest.warns(DataWarning, match="identifiers as floats"):
            bg.glm("y ~ C(g)", floats)
    with pytest.warns(DataWarning, match="identifiers as floats"):
        bg.glm("y ~ (1 | g)", data).new_rows({"g": [1e16]})
    with pytest.warns(DataWarning, match="floats do not tell them all apart"):
        bg.glm("y ~ I(g == 10000000000000001)", data)


@pytest.mark.parametrize(("old", "new"), [("f4", "f8"), ("f8", "f4")])
def test_levels_match_across_precisions(old, new):
    res = bg.glm("y ~ C(g)", {"y": Y, "g": (K / 10).astype(old)}).fit("mle")
    assert_allclose(res.predict({"g": np.array([0.1], new)}), Y[K == 1].mean())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (DAYS, "2024-02-29"),
        (DAYS, dt.date(2024, 2, 29)),
        (DAYS, np.datetime64("2024-02-29")),
        (DAYS, pd.Period("2024-02-29")),
        (DAYS.date, "2024-02-29"),
        (DAYS.date, DAYS[1]),
        (pd.Categorical(DAYS), "2024-02-29"),
        (HOURS, HOURS[1].tz_convert("Asia/Tokyo")),
        (HOURS, "2024-03-10T08:00Z"),
        (DAYS.to_period("M"), "2024-02"),
        (DAYS.to_period("M"), DAYS[1]),
        (DAYS - DAYS[0], "29 days"),
        ([dt.time(hour) for hour in range(4)], "01:00"),
    ],
)
def test_a_known_time_in_another_form(old, new):
    res = bg.glm("y ~ C(v)", frame_of(old)).fit("mle")
    assert_allclose(res.predict({"v": [new]}), Y[(K == 1) & ~GAP].mean())


@pytest.mark.parametrize(
    ("old", "term", "new"),
    [
        (DAYS, "v.astype('int64')", DAYS.as_unit("s")),
        (DAYS.as_unit("s"), "v.astype('int64')", DAYS),
        (DAYS - DAYS[0], "v.astype('int64')", (DAYS - DAYS[0]).as_unit("ms")),
        (HOURS, "v.dt.hour", HOURS.tz_convert("UTC")),
        (HOURS.tz_convert("dateutil/Europe/Paris"), "v.dt.hour", HOURS),
        (DAYS, "v.dt.day_of_year", DAYS.astype(str)),
    ],
)
def test_new_times_take_the_unit_and_zone_of_the_fit(old, term, new, tmp_path):
    res = bg.glm(f"y ~ {term}", frame_of(old)).fit()
    res.save(tmp_path / "fit", remove_data=True)
    assert_allclose(
        bg.load(tmp_path / "fit").predict({"v": new}), res.predict().iloc[[0, 6, 11, 17]]
    )


def test_times_with_several_meanings_are_pointed_out():
    res = bg.glm("y ~ v.dt.hour", frame_of(HOURS)).fit()
    with pytest.warns(DataWarning, match="no time zone in the new data"):
        assert_allclose(res.predict({"v": ["2024-03-09 20:00"]}), res.predict().iloc[0])
    with pytest.raises(DataError, match=r"'01/02/2024'.*to_datetime"):
        res.predict({"v": ["01/02/2024"]})
    with pytest.warns(DataWarning, match="unit 's'"):
        bg.glm("y ~ v.dt.day", frame_of(DAYS.as_unit("s"))).new_rows({"v": DAYS + pd.Timedelta(1)})
    with pytest.warns(DataWarning, match="looks like the known level '2024-01-31'"):
        bg.glm("y ~ (1 | v)", frame_of(DAYS.astype(str))).new_rows({"v": DAYS})


@pytest.mark.parametrize(
    "form", ["%d %b %Y", "%B %d, %Y", "%a, %d %b %Y %H:%M", "%b-%y", "%B %Y", "%d%b%Y", "%Y-%m"]
)
def test_dates_as_text_are_pointed_out(form):
    data = frame_of(DAYS.strftime(form))
    with pytest.warns(DataWarning, match="dates as text"):
        bg.glm("y ~ v", data)
    bg.glm("y ~ C(v)", data)


@pytest.mark.parametrize(
    "twin",
    ["Cafe\u0301 A", "Caf\u00e9\u00a0A", "Caf\u00e9 A\u200b", "Caf\u00e9  A", "Caf\u00e9 \u0410"],
)
def test_levels_that_look_alike_are_pointed_out(twin):
    names = ["Caf\u00e9 A", "Cafe A", "May", "June"]
    with pytest.warns(DataWarning, match="look alike") as seen:
        bg.glm("y ~ v", frame_of([twin, *names[:3]]))
    assert ascii(twin) in str(seen[0].message)
    with pytest.raises(DataError, match="only look alike"):
        bg.glm("y ~ v", frame_of(names)).new_rows({"v": [twin]})
    with pytest.warns(DataWarning, match="looks like the known level"):
        bg.glm("y ~ (1 | v)", frame_of(names)).new_rows({"v": [twin]})


def test_a_new_value_of_an_ordered_factor_is_a_new_group_but_has_no_rank():
    data = frame_of(TYPES["ordered"][0])
    res = bg.glm("y ~ (1 | v)", data).fit()
    assert_allclose(res.predict({"v": ["tiny"]}), res.params["Intercept"], rtol=1e-3)
    with pytest.raises(DataError, match="not among its levels: 'tiny'"):
        bg.glm("y ~ v.cat.codes", data).new_rows({"v": ["tiny"]})


def test_no_accident_chooses_the_event_in_silence():
    data = pd.DataFrame({"y": np.repeat(["yes", "no"], 12)})
    by_partition = dd.from_pandas(data, 2).astype({"y": "category"})
    assert bg.glm("y ~ 1", by_partition, "binomial").response.event == "yes"
    with pytest.warns(DataWarning, match="'no' is the event"):
        bg.glm("y ~ 1", pa.table({"y": pa.array(data.y).dictionary_encode()}), "binomial")
    with pytest.warns(DataWarning, match="capitals sort first"):
        bg.glm("y ~ 1", data.replace("yes", "Yes"), "binomial")


@pytest.mark.parametrize("form", ["bsr", "coo", "csc", "csr", "dia", "dok", "lil"])
@pytest.mark.parametrize("kind", ["array", "matrix"])
def test_every_sparse_format(form, kind):
    dense, build = np.eye(4, dtype=int)[K], getattr(sparse, f"{form}_{kind}")
    res = bg.GLM(build(Y[:, None]), build(dense)).fit("mle")
    assert_allclose(res.predict(build(np.eye(4))), Y.reshape(4, 6).mean(axis=1))


def test_a_named_series_is_a_column_and_a_row_stays_a_row():
    data = pd.DataFrame({"y": Y, "const": 1.0, "x": K})
    for model in bg.glm("y ~ x", data), bg.GLM(data.y, data[["const", "x"]]):
        res = model.fit()
        for new in data.x[5:7], pl.Series("x", K[5:7]):
            assert_allclose(res.predict(new), res.predict()[5:7])
        assert_allclose(res.predict(data.iloc[6].rename("case")), res.predict()[6])


@pytest.mark.parametrize(
    ("new", "cause"),
    [
        ({"x": [1]}, "The columns are 'x'. For no group"),
        ({"Body mass": [1]}, "The columns are 'Body mass'. For no group"),
        ({"Unnamed: 0": [0], "x": [1], "Unnamed: 2": [0], "z": 1}, "'z'. For no group"),
        (pd.DataFrame({"x": [1], "site": "a"}).set_index("site"), "reset_index"),
        ({"x": [1], "si\u200bte": "a"}, "only look alike"),
        ({"x": ["1", "2", "3", "n/a"], "site": "a"}, "'n/a'"),
        (pl.LazyFrame({"x": [1]}), "collect"),
    ],
)
def test_new_data_that_cannot_be_read_get_the_cause(new, cause):
    model = bg.glm("y ~ x + (1 | site)", {"y": Y, "x": Y**2, "site": np.array([*"abcd"])[K]})
    with pytest.raises(DataError, match=cause):
        model.new_rows(new)


@pytest.mark.parametrize(
    ("stray", "cure"), [("yes ", "spellings of the same"), ("yse", r"I\(y == 'yes'\)")]
)
@pytest.mark.filterwarnings("ignore:.*differ only by case")
def test_a_hint_does_not_take_a_typing_error_for_the_event(stray, cure):
    with pytest.raises(DataError, match=cure):
        bg.glm("y ~ 1", {"y": ["yes", "no"] * 5 + [stray]}, "binomial")
