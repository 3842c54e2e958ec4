"""Limits, files and partitions for terms of many levels."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import bayesglm as bg


def grouped(levels, each=4):
    rng, g = np.random.default_rng(0), np.arange(levels * each) % levels
    x = rng.normal(size=len(g))
    eta = 0.4 * x + 0.6 * rng.normal(size=levels)[g]
    return pd.DataFrame({"g": g, "x": x, "y": rng.normal(eta), "k": rng.poisson(np.exp(eta))})


@pytest.mark.parametrize(
    ("response", "family"), [("y", "gaussian"), ("I(k > 0)", "binomial"), ("k", "poisson")]
)
def test_a_thousand_groups_are_saved_in_under_two_megabytes(response, family, tmp_path):
    data, path = grouped(1000), tmp_path / "fit.bglm"
    res = bg.glm(f"{response} ~ x + (1 | g)", data, family).fit()
    res.save(path, remove_data=True)
    assert path.stat().st_size < 2_000_000
    pd.testing.assert_frame_equal(bg.load(path).group_effects(), res.group_effects())


@pytest.mark.parametrize(("term", "levels"), [("(1 | g)", 20), ("(1 | g)", 450), ("C(g)", 450)])
def test_a_linear_fit_saved_without_rows_is_updated_exactly(term, levels, tmp_path):
    data, path = grouped(levels), tmp_path / "fit.bglm"
    res = bg.glm(f"y ~ x + {term}", data[:-15]).fit()
    res.save(path, remove_data=True)
    found, expected = (each.update(data[-15:]) for each in (bg.load(path), res))
    assert (abs(found.params - expected.params) < 0.01 * expected.bse).all()
    assert found.log_marginal_likelihood == pytest.approx(
        expected.log_marginal_likelihood, abs=0.01
    )


@pytest.mark.parametrize("terms", ["x + (1 | g)", "x + C(g)", "s(x) + (1 | g)"])
def test_reports_hold_no_table_of_levels_by_levels_or_draws(terms, tmp_path):
    res = bg.glm(f"k ~ {terms}", grouped(12_000), "poisson").fit()
    tracemalloc.start()
    text = str(res.summary())
    res.save(tmp_path / "fit.bglm", remove_data=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12_000 * 1000 * 8
    assert len(text.splitlines()) < 60


@pytest.mark.parametrize(
    ("terms", "first", "second", "limit"),
    [
        ("(1 | g)", 1_000_001, 2, "1,000,000"),
        ("C(g)", 100_002, 2, "100,000"),
        ("(1 | g) + (1 | h)", 20_000, 6_001, "6,000"),
        ("(1 | g) + (1 | h)", 20_000, 10_001, "10,000"),
    ],
)
def test_too_many_levels_are_refused(terms, first, second, limit):
    at = np.arange(2 * first)
    data = {"y": np.sin(at), "g": at % first, "h": at % second}
    with pytest.raises(bg.InputError, match=f"the limit is {limit}"):
        bg.glm(f"y ~ {terms}", data).fit()


def test_a_part_of_a_large_covariance_can_be_asked_for():
    res = bg.glm("y ~ x + (1 | g)", grouped(12_000)).fit()
    with pytest.raises(bg.InputError, match=r"cov_params\(columns="):
        res.cov_params()
    names = ["x", "(1 | g)[7]"]
    np.testing.assert_allclose(np.diag(res.cov_params(names)), res.bse[names] ** 2)


@pytest.mark.parametrize(
    ("formula", "family"), [("y ~ (1 | g)", "gaussian"), ("k ~ C(g)", "poisson")]
)
def test_partitions_give_the_same_wide_fit(formula, family):
    dask, data = pytest.importorskip("dask.dataframe"), grouped(2000)
    here, there = (
        bg.glm(formula, each, family).fit() for each in (data, dask.from_pandas(data, 3))
    )
    pd.testing.assert_frame_equal(there.summary_frame(), here.summary_frame(), atol=1e-6)
    assert str(there.summary()) == str(here.summary())
