"""Models of `endog` and `exog`."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

import bayesglm as bg
from bayesglm.errors import DataError, DataWarning


@pytest.fixture
def exog(data):
    return pd.DataFrame({"x": data.x, "one": 1, "is_a": data.g == "a", "z": data.z})


def floats(frame):
    return frame.to_numpy(float)


KINDS = [
    lambda frame: frame,
    pl.from_pandas,
    floats,
    lambda frame: floats(frame).tolist(),
    lambda frame: np.ma.masked_invalid(floats(frame)),
    lambda frame: sparse.csr_array(floats(frame)),
    lambda frame: sparse.coo_matrix(floats(frame)),
]


@pytest.mark.parametrize("convert", KINDS)
def test_every_container_gives_least_squares(data, exog, convert):
    exog.loc[103, "z"] = data.loc[105, "y"] = np.nan
    expected = sm.OLS(data.y, exog.astype(float), missing="drop").fit()
    res = bg.GLM(data.y, convert(exog)).fit("mle")
    assert res.model.reader.columns[0].intercept == 1
    assert_allclose(res.params, expected.params)
    for other in KINDS[0], KINDS[2], KINDS[5]:
        assert_allclose(res.predict(other(exog)), floats(exog) @ expected.params)


def test_names(data, exog):
    assert list(bg.GLM(data.y, exog).fit().params.index) == list(exog)
    assert list(bg.GLM(data.y, floats(exog)).fit().params.index) == ["x1", "const", "x2", "x3"]


def test_no_intercept_is_added(data):
    res = bg.GLM(data.y, data.x.to_numpy()).fit("mle")
    assert_allclose(res.params, [data.x @ data.y / (data.x @ data.x)])


def test_new_frames_are_matched_by_name(data, exog):
    res = bg.GLM(data.y, exog).fit("mle")
    assert_allclose(res.predict(exog[["z", "is_a", "x"]]), res.fittedvalues)
    assert_allclose(res.predict(floats(exog)[0]), res.fittedvalues.iloc[0])
    with pytest.raises(DataError, match="no column 'z'"):
        res.predict(exog.rename(columns={"z": "w"}))
    with pytest.raises(DataError, match="3 columns, but the model has 4"):
        res.predict(floats(exog)[:, :3])
    with pytest.raises(DataError, match="'one' is the model's intercept"):
        res.predict(exog.assign(one=0))


@pytest.mark.parametrize("convert", [KINDS[0], KINDS[5]])
def test_another_constant_is_the_intercept_with_a_warning(data, exog, convert):
    fives = convert(exog.assign(one=5))
    with pytest.warns(DataWarning, match="is 5 in every row"):
        res = bg.GLM(data.y, fives).fit("mle")
    assert_allclose(res.predict(fives), bg.GLM(data.y, exog).fit("mle").fittedvalues)


def test_endog_is_aligned_with_exog(data, exog):
    expected = bg.GLM(data.y, exog).fit("mle").params
    assert_allclose(bg.GLM(data.y.sort_values(), exog).fit("mle").params, expected)
    with pytest.raises(DataError, match="index of endog"):
        bg.GLM(data.y.reset_index(drop=True), exog)


@pytest.mark.parametrize("convert", KINDS[:3])
def test_two_columns_are_successes_and_failures(data, exog, convert):
    counts, exog = data[["k", "count"]], floats(exog)
    expected = sm.GLM(floats(counts), exog, sm.families.Binomial()).fit().params
    model = bg.GLM(convert(counts), exog, "binomial")
    assert_allclose(model.fit("mle").params, expected, rtol=1e-6)
    again = model.reader.read((convert(counts), exog), response=True)
    assert_allclose(again.response.values, counts)


def test_faulty_arrays_are_explained(data, exog):
    for endog, matrix, message in [
        (data.y, data[["x", "g"]], "'g' of exog holds levels"),
        (data.y, data[["x", "y"]], "'y' is also a column of exog"),
        (data.y, data[["x", "x"]], "2 columns named 'x'"),
        (data.y, exog.assign(x=np.inf), "'x' is infinite"),
        (data.y[:5].to_numpy(), exog, "each of the 80 rows"),
        (floats(exog), exog, "one column, or two"),
        (data.y, np.ones((80, 2, 2)), "vector or a matrix"),
        (data.y, None, "vector or a matrix"),
        (data.y, np.ones((80, 0)), "no columns"),
        ([1, 2], [[1, 2], [3]], "differ in length"),
        (data.y, sparse.csr_array((80, 1_000_001)), "limit is 1,000,000"),
    ]:
        with pytest.raises(DataError, match=message):
            bg.GLM(endog, matrix)
