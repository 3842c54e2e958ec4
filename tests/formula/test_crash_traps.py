"""Ordinary data and formulas that crash elsewhere."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal

import bayesglm as bg
from bayesglm.errors import DataError, FormulaError

MIXED = "y ~ x + C(k) + g + event + I(k^2):z + I(g == 'a'):z"


def mle(*args, **options):
    return bg.glm(*args, **options).fit("mle")


def with_gaps(data):
    gaps = data.astype({"event": object}).reset_index(drop=True)
    for row, column in enumerate(["y", "x", "k", "g", "event"]):
        gaps[column] = gaps[column].where(gaps.index != row, None)
    return gaps


def arrow_dictionary(frame):
    return frame.assign(g=pd.arrays.ArrowExtensionArray(pa.array(frame.g).dictionary_encode()))


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.convert_dtypes().astype(object),
        lambda frame: frame.astype({"x": pd.SparseDtype(float), "g": "category"}),
        arrow_dictionary,
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).cast({"g": pl.Categorical}),
        lambda frame: pl.from_pandas(frame).cast({"g": pl.Enum(["a", "b", "c"])}),
        pa.Table.from_pandas,
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.to_dict("records"),
        lambda frame: {name: column.to_numpy() for name, column in frame.items()},
    ],
)
def test_every_dtype_and_container_gives_the_same_fit(data, convert, gaps):
    plain = with_gaps(data) if gaps else data
    expected, res = mle(MIXED, plain), mle(MIXED, convert(plain))
    assert_series_equal(res.params, expected.params)
    assert res.nobs == len(data) - 5 * gaps
    assert_allclose(expected.predict(convert(plain)), expected.predict(plain))


@pytest.mark.parametrize("term", ["center(x)", "standardize(x)", "bs(x, df=4)", "cr(x, df=3)"])
def test_state_is_learned_from_the_kept_rows(data, matrix, term):
    data.loc[data.x.idxmax(), "y"] = data.loc[100, "x"] = np.nan
    formula = f"y ~ 0 + {term}"
    assert_frame_equal(matrix(bg.glm(formula, data)), matrix(bg.glm(formula, data.dropna())))


def test_new_data_are_matched_by_label_and_kind(data):
    res = mle("y ~ x + g + C(k) + event", data.astype({"g": "category", "k": float}))
    plain = pd.DataFrame({"x": [2.0, 1.0], "g": ["c", "b"], "k": [1.0, 3.0], "event": True})
    other = plain.astype({"x": int, "k": "category", "event": int})
    other["g"] = pd.Categorical(plain.g, ["c", "never", "b"])
    b = res.params
    expected = b["Intercept"] + b["event[T.True]"] + plain.x * b["x"]
    expected += [b["g[T.c]"], b["g[T.b]"] + b["C(k)[T.3]"]]
    assert_allclose(res.predict(plain), expected)
    assert_allclose(res.predict(other), expected)


def test_an_unseen_level_is_named_with_the_known_ones(data):
    with pytest.raises(DataError, match=r"'g'.*'d'.*'a', 'b', 'c'"):
        mle("y ~ g", data).predict({"g": ["a", "d"]})
    with pytest.raises(DataError, match=r"C\(k\).*7.*1, 2, 3"):
        mle("y ~ C(k)", data).predict({"k": 7})
    with pytest.raises(DataError, match=r"'c'.*'a', 'b'"):
        bg.glm("y ~ C(g, levels=['a', 'b'])", data)


def test_bs_beyond_its_knots_gives_the_value_and_range(data):
    res = mle("y ~ bs(x, df=4, lower_bound=1, upper_bound=3)", data)
    with pytest.raises(DataError, match=r"bs\(x.*3\.5.*1 to 3"):
        res.predict({"x": [2, 3.5]})


def test_a_duplicate_index_works_by_position(data):
    data.loc[101, "x"] = np.nan
    twins = data.set_axis(np.arange(len(data)) // 4)
    res = mle("y ~ x + I(x * z)", twins, offset=twins.t)
    assert_allclose(res.params, mle("y ~ x + I(x * z)", data, offset="t").params)
    assert res.predict(twins, offset=0).index.equals(twins.index)
    with pytest.raises(DataError, match="index of offset"):
        bg.glm("y ~ x", twins, offset=twins.t.sort_values())


def test_duplicate_column_names_matter_only_if_used(data):
    twice = pd.concat([data, data.z], axis=1)
    assert mle("y ~ x", twice).nobs == len(data)
    with pytest.raises(DataError, match="2 columns named 'z'"):
        bg.glm("y ~ z", twice)


@pytest.mark.parametrize(
    "name", ["my x", "Sepal.Length", "größe", "class", "\u00b5g", "2020", "it's", "a+b~c", "a\\n"]
)
def test_any_name_works_in_backticks_and_q(data, name):
    renamed = data.rename(columns={"x": name})
    expected = mle("y ~ x + log(x)", data).params
    for spelled in f"`{name}`", f"Q({name!r})":
        assert_allclose(mle(f"y ~ {spelled} + log({spelled})", renamed).params, expected)
    assert len(mle(f"y ~ . - `{name}`", renamed[["y", "z", name]]).params) == 2


def test_dotted_names_and_keywords_work_bare(data):
    renamed = data.rename(columns={"y": "yield", "x": "Sepal.Length"})
    res = mle("yield ~ log(Sepal.Length)", renamed)
    assert_allclose(res.params, mle("y ~ log(x)", data).params)
    with pytest.raises(FormulaError, match=r"'Sepal\.Lenght'.*'Sepal\.Length'"):
        bg.glm("yield ~ Sepal.Lenght", renamed)


@pytest.mark.parametrize("name", ["C", "I", "Q", "np", "log", "Sum"])
def test_a_column_does_not_shadow_a_function(data, name):
    formula = "y ~ {0} + C(g, Sum) + I({0}^2) + Q('z') + np.sqrt({0}) + log(t)"
    res = mle(formula.format(name), data.rename(columns={"x": name}))
    assert_allclose(res.params, mle(formula.format("x"), data).params)


def test_the_dot_is_every_other_column(data, matrix):
    data.loc[100, "k"] = np.nan
    model = bg.glm("y ~ . - k - count", data, var_weights="t")
    assert set(matrix(model)) == {"Intercept", "x", "z", "g[T.b]", "g[T.c]", "event[T.True]"}
    assert model.nobs == len(data)
    assert list(matrix(bg.glm("y ~ .^2", data[["y", "x", "z"]]))) == ["Intercept", "x", "z", "x:z"]


@pytest.mark.parametrize("name", ["log", "log1p", "log2", "log10", "exp", "sqrt"])
def test_r_functions_are_numpys(data, matrix, name):
    found = matrix(bg.glm(f"y ~ 0 + {name}(x)", data))
    assert_allclose(found[f"{name}(x)"], getattr(np, name)(data.x))


@pytest.mark.parametrize(
    ("term", "first"),
    [
        ("factor(k)", 1),
        ("as.factor(k)", 1),
        ("factor(k, levels = c(3, 1, 2))", 3),
        ("relevel(factor(k), ref = 2)", 2),
    ],
)
def test_r_factors(data, term, first):
    res = mle(f"y ~ {term}", data)
    assert res.params.iloc[0] == pytest.approx(data.y[data.k == first].mean())
    assert res.predict({"k": 3})[0] == pytest.approx(data.y[data.k == 3].mean())


def test_cbind_is_successes_and_failures(data):
    data["n"] = data.k + data["count"]
    expected = mle("k + count ~ x", data, family="binomial").params
    assert_allclose(mle("cbind(k, n - k) ~ x", data, family="binomial").params, expected)
    pooled = mle("cbind(k, count) ~ 1", data, family="binomial").predict(data, plugin=True)
    assert_allclose(pooled, data.k.sum() / data.n.sum())


def test_a_column_of_containers_is_named(data):
    frame = pl.from_pandas(data)
    for nested in pl.struct("x", "z"), pl.concat_list("x", "z"):
        with pytest.raises(DataError, match="'v' holds lists or other containers"):
            bg.glm("y ~ v", frame.with_columns(v=nested))


def test_no_rows_left_names_the_column(data):
    with pytest.raises(DataError, match=r"No rows are left.*'z' is missing in 80"):
        bg.glm("y ~ x + z", data.assign(z=None))
    with pytest.raises(DataError, match="no rows"):
        bg.glm("y ~ x + g", data.iloc[:0])


def test_a_one_level_factor_is_named(data):
    with pytest.raises(DataError, match="'g' has only one level: 'a'"):
        bg.glm("y ~ g", data[data.g == "a"])
    with pytest.raises(DataError, match="'g' has only one level once rows with missing"):
        bg.glm("y ~ g + x", data.assign(x=data.x.where(data.g == "a")))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ C(id)", "100,001 columns; the limit is 100,000"),
        ("y ~ C(a) + C(y2 % 9000) + C(y2 % 8000)", "beside the 8,999.*limit is 10,000"),
        ("y ~ C(a) * C(b)", r"'C\(a\):C\(b\)' would have"),
        ("y ~ C(a, Sum)", "limit for a contrast"),
        ("y ~ bs(y2, df=100000)", "limit for a basis"),
    ],
)
def test_a_huge_design_is_refused_before_it_is_allocated(formula, message):
    row = np.arange(100_002)
    data = pd.DataFrame({"y": row, "y2": row, "a": row % 5000, "b": row % 300})
    data["id"] = "p" + data.y.astype(str)
    tracemalloc.start()
    try:
        with pytest.raises((DataError, FormulaError), match=message):
            bg.glm(formula, data)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_thousands_of_terms(matrix):
    values = np.random.default_rng(0).normal(size=(5, 3001))
    data = pd.DataFrame(values).add_prefix("v")
    model = bg.glm("v0 ~ 0 + " + " + ".join(data.columns[1:]), data)
    assert_allclose(matrix(model), values[:, 1:])


def test_the_frame_is_neither_changed_nor_relied_on(data):
    def spoil(values):
        values.iloc[:] = values * 2
        return values

    data["g"] = data.g.astype("category")
    before = data.copy()
    model = bg.glm("y ~ spoil(x) + z + g", data, offset="t")
    expected = model.fit("mle").params
    assert_frame_equal(data, before)
    data.iloc[:40] = data.iloc[40:].to_numpy()
    assert_series_equal(model.replace(family="gaussian").fit("mle").params, expected)


def test_readers_and_tables_pickle(data, matrix):
    import math as maths  # noqa: F401

    from patsy import Sum

    contrast = Sum(omit="a")  # noqa: F841
    formula = "y ~ C(g, contrast) + bs(x, df=4) + I(z * maths.pi) + poly(t, 2)"
    model = bg.glm(formula, data, dispersion_formula="~ cr(x, df=3, constraints='center')")
    reader, table = pickle.loads(pickle.dumps((model.reader, model.table)))
    for which in 0, 1:
        assert_frame_equal(matrix(table, which), matrix(model, which))
        assert_frame_equal(matrix(reader.read(table.data), which), matrix(model, which))
