"""Blocks and column statistics, on data large enough to be sparse, threaded or left in place."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from bayesglm.data.formula import read_arrays, read_formula
from bayesglm.errors import DataError
from bayesglm.linalg.matrix import Mixed

TERMS = "x + C(a) * z + C(a):b + C(a):bs(x, df=3) + C(c, Sum)"


@pytest.fixture(scope="module")
def grouped():
    rng = np.random.default_rng(0)
    n = 4000
    numbers = {name: rng.normal(size=n) for name in "yxz"}
    codes = {"a": rng.integers(0, 35, n), "b": rng.random(n) < 0.5, "c": rng.integers(0, 31, n)}
    return pd.DataFrame(numbers | codes)


def check_statistics(design, values, frequency):
    repeated = values if frequency is None else np.repeat(values, frequency, axis=0)
    two_valued = [len(np.unique(column)) <= 2 for column in repeated.T]
    found = design.statistics(None if frequency is None else frequency.astype(float))
    spread = np.where(two_valued, np.ptp(repeated, axis=0), repeated.std(axis=0, ddof=1))
    assert_allclose(found.mean, repeated.mean(axis=0), rtol=1e-10, atol=1e-12)
    assert_allclose(found.spread, spread, rtol=1e-9)
    return found


@pytest.mark.parametrize("weighted", [False, True])
def test_a_design_far_wider_than_its_blocks_has_the_same_statistics(grouped, weighted, monkeypatch):
    design = read_formula(f"y ~ {TERMS}", grouped)[1].designs[0]
    monkeypatch.setattr(type(design), "block_rows", 7)
    frequency = np.arange(4000) % 3 * (abs(np.arange(4000) - 2000) > 600) if weighted else None
    check_statistics(design, np.asarray(patsy.dmatrix(TERMS, grouped)), frequency)


def test_wide_factors_are_sparse_and_match_patsy(grouped):
    expected = np.asarray(patsy.dmatrix(TERMS, grouped))
    reader, table = read_formula(f"y ~ {TERMS}", grouped)
    design = table.designs[0]
    center = check_statistics(design, expected, None).center
    for rows in slice(0, 4000), slice(3990, 5000), slice(5, None, 32), np.array([7, 3, 3]):
        block = design.take(rows, center)
        assert isinstance(block, Mixed)
        assert_allclose(block.to_array(), expected[rows] - center, atol=1e-12)
    for count in 0, 2:
        few = reader.read(grouped[:count]).designs[0].take(slice(0, count), center)
        assert_allclose(few.to_array(), expected[:count] - center, atol=1e-12)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_statistics_over_many_blocks(weighted, container):
    rng = np.random.default_rng(1)
    n = 70_001
    row = np.arange(n)
    frequency = np.where(row < 9000, 0, rng.integers(0, 3, n)) if weighted else None
    values = np.column_stack(
        [
            np.ones(n),
            np.full(n, 0.1),
            1e9 + rng.normal(size=n),
            np.where(row == 60_001, 7.0, 2.0),
            np.where(row == 60_001, 0.5, row % 2),
            np.where(row == 1, 0.5, row % 2),
            row // 30_000,
            (row % 10 == 0) * -3.0,
            (row % 10 == 0) * rng.normal(size=n),
            np.zeros(n),
        ]
    )
    _, table = read_arrays(np.zeros(n), container(values))
    found = check_statistics(table.designs[0], values, frequency)
    assert found.center[0] == 0
    assert found.center[2] == found.mean[2]


def test_nothing_is_centred_without_an_intercept(grouped):
    _, table = read_formula("y ~ 0 + x + b", grouped)
    assert not table.designs[0].statistics(None).center.any()


@pytest.mark.parametrize("term", ["{}", "a:{}", "s({})", "s(z, by={})", "(0 + {} | a)"])
@pytest.mark.parametrize(("factor", "fault"), [("1e200", "too large"), ("1e-200", "too small")])
def test_values_that_cannot_be_squared_are_named(grouped, term, factor, fault):
    formula = "y ~ " + term.format(f"I(x * {factor})")
    with pytest.raises(DataError, match=rf"x \* {factor}.*{fault}"):
        read_formula(formula, grouped)[1].designs[0].statistics(None)


def test_a_large_table_shows_its_columns_without_copying_or_locking_them():
    values = np.zeros((1_600_000, 4), order="F")
    _, table = read_formula("v0 ~ .", pd.DataFrame(values, copy=False).add_prefix("v"))
    _, direct = read_arrays(values[:, 0], values[:, 1:])
    assert np.shares_memory(direct.data.x1.to_numpy(), values)
    assert list(table.select(["v2"])) == ["v2"]
    assert values.flags.writeable


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_large_frame_is_read_in_place(order):
    values = np.random.default_rng(2).random((170_000, 41), np.float32).copy(order)
    values[[5, 140_000], [3, 30]] = np.nan
    frame = pd.DataFrame(values, copy=False).add_prefix("v")
    tracemalloc.start()
    try:
        _, table = read_formula("v0 ~ . - v7 - v9", frame)
        assert tracemalloc.get_traced_memory()[1] < values.nbytes / 3
    finally:
        tracemalloc.stop()
    assert table.missing == {"v3": 1, "v30": 1}
    expected = np.delete(np.delete(values, [5, 140_000], axis=0), [7, 9], axis=1)
    expected[:, 0] = 1
    rows = np.array([0, 5, 139_999, 169_997])
    assert_array_equal(table.designs[0].take(rows).to_array(), expected[rows])
    saved = pickle.dumps(table)
    assert len(saved) < 1.2 * values.nbytes
    assert_array_equal(pickle.loads(saved).designs[0].take(slice(0, 9)).to_array(), expected[:9])
