"""What a formula learns follows the frequency weights, and holds still afterwards."""

import pickle
import sys
from functools import partial
from types import ModuleType

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesglm as bg
from bayesglm.data.formula import read_formula
from bayesglm.data.partitioned import census
from bayesglm.errors import DataWarning, FormulaError

EXACT_ON_DASK = [
    "center(x) + standardize(z, ddof=1) + scale(x, FALSE)",
    "poly(x, 3) + poly(center(z), 2)",
    "bs(x, df=6) + ns(z, df=4)",
    "relevel(g, 2) + C(g, Sum):x",
    "gp(x, k=8) + rbf(z, k=4) + (1 | g)",
]
SAMPLED_ON_DASK = [
    "cr(x, df=4, constraints='center') + cc(z, df=3, constraints='center')",
    "te(cr(x, df=3), cr(z, df=3), constraints='center')",
    "s(x, k=5, by=g) + rbf(x, z, k=5)",
]


@pytest.fixture
def weighted(data):
    """Rows of weight zero, among them some with a level and values that no other row has."""
    data = data.assign(w=np.random.default_rng(1).integers(0, 5, len(data)))
    data.loc[[100, 101], ["x", "z", "g", "w"]] = [999, -50, "aa", 0]
    return data


def repeated(data):
    return data.loc[data.index.repeat(data.w)]


def assert_same_columns(model, other, rows, matrix):
    found, expected = (matrix(each.reader.read(rows)) for each in (model, other))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("terms", EXACT_ON_DASK + SAMPLED_ON_DASK)
def test_weights_are_repeated_rows(weighted, terms, matrix):
    long = repeated(weighted)
    model = bg.glm(f"y ~ {terms}", weighted, freq_weights=weighted.w.to_numpy())
    assert_same_columns(model, bg.glm(f"y ~ {terms}", long), long, matrix)


@pytest.mark.parametrize(
    ("terms", "sample"), [(terms, 20) for terms in EXACT_ON_DASK] + [(SAMPLED_ON_DASK[0], 100)]
)
def test_weights_are_repeated_rows_in_partitions(weighted, terms, sample, matrix, monkeypatch):
    dd = pytest.importorskip("dask.dataframe")
    monkeypatch.setattr(census, "SAMPLE_ROWS", sample)
    weighted.loc[:127, "w"] = 0  # a whole partition
    long = repeated(weighted)
    model = bg.glm(f"y ~ {terms}", dd.from_pandas(weighted, 3), freq_weights="w")
    assert model.nobs == len(long)
    assert_same_columns(model, bg.glm(f"y ~ {terms}", long), long, matrix)


@pytest.mark.parametrize("terms", ["g + bs(x, df=4)", "s(x, k=5)", "z + (1 | g)", "poly(x, 2)"])
def test_rows_of_weight_zero_change_no_fit(weighted, terms):
    kept = weighted[weighted.w > 0]
    with_zeros, without = (
        bg.glm(f"count ~ {terms}", rows, "poisson", freq_weights="w").fit()
        for rows in (weighted, kept)
    )
    pd.testing.assert_series_equal(with_zeros.params, without.params, rtol=1e-4, atol=1e-5)
    assert_allclose(with_zeros.log_marginal_likelihood, without.log_marginal_likelihood, atol=1e-3)


def test_rows_of_weight_zero_have_fitted_values_where_the_model_reaches_them(weighted):
    res = bg.glm("y ~ center(z)", weighted, freq_weights="w").fit()
    assert_allclose(res.fittedvalues, res.predict(weighted))
    res = bg.glm("y ~ g", weighted, freq_weights="w").fit()
    assert res.fittedvalues.index.equals(weighted.index[weighted.w > 0])
    assert f"{(weighted.w == 0).sum()} dropped (of weight zero)" in " ".join(
        str(res.summary()).split()
    )


def test_a_group_of_weight_zero_is_in_no_contrast(weighted):
    with_zeros, without = (
        bg.glm("y ~ (1 | g)", rows, freq_weights="w").fit().contrast("g").margeff
        for rows in (weighted, weighted[weighted.w > 0])
    )
    assert_allclose(with_zeros, without, atol=1e-6)


def test_shares_place_knots_as_equal_weights_do(data, matrix):
    formula = "y ~ ns(x, df=4) + scale(z, ddof=1)"
    shares = bg.glm(formula, data, freq_weights=1 / len(data))
    assert_same_columns(shares, bg.glm(formula, data), data, matrix)


def test_a_summary_of_the_rows_says_that_it_ignores_weights(weighted):
    with pytest.warns(DataWarning, match="counts each of them once"):
        bg.glm("y ~ I(x - mean(x))", weighted, freq_weights="w")


SETTINGS = {"cut": 2.0}


def above(x):
    return x > SETTINGS["cut"]


class Times:
    def __init__(self):
        self.by = 1.0

    def __call__(self, x):
        return self.by * x


@pytest.mark.parametrize(
    "term",
    [
        "above(x)",
        "times(x)",
        "bound(x)",
        "x.map(times)",
        "I(own.by * x)",
        "ns(times(x), 2)",
        "lookup(g)",
        "s(times(x), k=4)",
    ],
)
def test_code_that_changed_since_the_model_was_built(data, term, monkeypatch, matrix):
    times, own, scores = Times(), ModuleType("own"), {"a": 1, "b": 2, "c": 4}
    own.by = 1.0
    monkeypatch.setitem(sys.modules, "own", own)
    scope = {"above": above, "times": times, "bound": partial(times), "own": own}
    scope["lookup"] = lambda g: g.map(scores)
    reader, table = read_formula(f"y ~ {term}", data, scope=scope)
    assert_allclose(matrix(reader.read(data)), matrix(table))
    monkeypatch.setitem(SETTINGS, "cut", 2.1)
    times.by = own.by = scores["c"] = 1.001
    with pytest.raises(FormulaError, match="has changed"):
        reader.read(data)


def test_a_constant_that_changed_is_not_seen(data):
    scores = {"a": 1, "b": 2, "c": 4}
    res = bg.glm("y ~ g.map(scores)", data).fit()
    scores["c"] = 40
    assert_allclose(res.predict(data), res.predict())


def test_a_saved_model_knows_its_function(data, tmp_path):
    res = bg.glm("y ~ above(x)", data).fit()
    res.save(tmp_path / "a.bglm", remove_data=True)
    same = bg.load(tmp_path / "a.bglm", functions={"above": above})
    assert_allclose(same.predict(data), res.predict())
    assert_allclose(pickle.loads(pickle.dumps(res)).predict(data), res.predict())
    assert not np.isin(same.model.reader.predictors[0].probe[0]["x"].values, data.x).any()
    with pytest.raises(FormulaError, match="above"):
        bg.load(tmp_path / "a.bglm", functions={"above": lambda x: x > 1.5}).predict(data)
