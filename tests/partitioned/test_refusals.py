"""What cannot be done with a Dask DataFrame says so."""

import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pytest

import bayesglm as bg
from bayesglm.data.partitioned import rows
from bayesglm.errors import DataError, FormulaError, InputError, UndefinedError

NEEDING_ROWS = {
    "resid_response": lambda res, data: res.resid_response,
    "resid_pearson": lambda res, data: res.resid_pearson,
    "resid_quantile": lambda res, data: res.resid_quantile,
    "loo": lambda res, data: res.loo(),
    "r2": lambda res, data: res.r2(),
    "check": lambda res, data: res.check(),
    "simulate": lambda res, data: res.simulate(),
    "prior simulate": lambda res, data: res.model.simulate(),
    "get_margeff": lambda res, data: res.get_margeff(),
    "contrast": lambda res, data: res.contrast("x"),
    "update": lambda res, data: res.update(data),
    "compare": lambda res, data: bg.compare({"a": res, "b": res}),
    "to_arviz": lambda res, data: res.to_arviz(),
    "plot_fit": lambda res, data: res.plot_fit("x"),
    "plot_check": lambda res, data: res.plot_check(),
}


@pytest.fixture(scope="module")
def fitted(data):
    return bg.glm("y ~ x", dd.from_pandas(data, 2)).fit()


@pytest.mark.parametrize("what", NEEDING_ROWS)
def test_what_needs_every_row(what, fitted, data):
    with pytest.raises(UndefinedError, match="rows are in a Dask DataFrame"):
        NEEDING_ROWS[what](fitted, data)


def test_a_fit_that_would_gather_too_many_rows(data, partitioned, monkeypatch):
    monkeypatch.setattr(rows, "MOST_GATHERED_VALUES", 1000)
    with pytest.raises(UndefinedError, match="rows of a Dask DataFrame into memory"):
        bg.glm("event ~ x", partitioned(data), "binomial").fit()


@pytest.mark.parametrize(
    ("formula", "options", "error", "words"),
    [
        ("y ~ I(x - x.mean())", {}, FormulaError, "each partition"),
        ("y ~ xx", {}, InputError, "'xx'"),
        ("y ~ x", {"offset": np.ones(9000)}, InputError, "name of a column"),
        ("y ~ x", {"missing": "raise"}, DataError, "'x' is missing in row"),
        ("y ~ x", {"missing": "omit"}, InputError, "'drop' or 'raise'"),
        ("y ~ x", {"freq_weights": "x"}, DataError, "not be negative"),
        ("y ~ log(x)", {}, DataError, "undefined or infinite"),
        ("count ~ x", {"family": "binomial"}, DataError, "be 0 or 1"),
    ],
)
def test_faults_in_the_input(formula, options, error, words, data, partitioned):
    with pytest.raises(error, match=words):
        bg.glm(formula, partitioned(data), **options)


def test_no_complete_row(data, partitioned):
    with pytest.raises(DataError, match="of 9,000 rows, 'x' is missing in 9,000"):
        bg.glm("y ~ x", partitioned(data.assign(x=np.nan)))


def test_a_constant_response_has_no_spread(data, partitioned):
    with pytest.raises(InputError, match="spread"):
        bg.glm("y ~ x", partitioned(data.assign(y=0.1)))


def test_rows_that_change_between_passes(data, partitioned):
    shuffled = partitioned(data).map_partitions(
        lambda part: part.sample(frac=1, random_state=np.random.default_rng())
    )
    with pytest.raises(DataError, match="another order of rows"):
        bg.glm("y ~ x", shuffled)


def test_dask_where_it_does_not_belong(fitted, data, partitioned):
    frame = partitioned(data)
    with pytest.raises(InputError, match="endog is a Dask collection"):
        bg.GLM(frame.y, frame[["x"]])
    with pytest.raises(InputError, match="not a Dask collection"):
        fitted.simulate(frame)
    with pytest.raises(InputError, match="no column 'x'"):
        fitted.predict(frame[["z"]])


def test_dask_is_not_imported_with_the_library():
    code = "import sys, bayesglm; sys.exit('dask' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
