import re
from importlib import resources
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import bayesglm as bg
from bayesglm import datasets
from bayesglm.errors import InputError

CATALOG = datasets.catalog()
CREDITS = Path(__file__).parents[1] / "datasets" / "README.md"


def test_the_catalog_lists_every_bundled_file():
    files = {file.name for file in resources.files(datasets).iterdir() if ".csv" in file.name}
    assert files == {f"{name}.csv" for name in CATALOG.index}
    assert CATALOG.notna().all(axis=None)


@pytest.mark.parametrize("name", CATALOG.index)
def test_a_data_set_is_complete_and_described(name):
    data, entry = datasets.load(name), CATALOG.loc[name]
    assert len(data) == entry["rows"]
    assert data.notna().all(axis=None)
    assert set(data.columns) <= set(re.findall(r"\w+", entry["variables"]))


@pytest.mark.parametrize("name", CATALOG.index)
def test_the_readme_carries_the_source_and_terms(name):
    text = " ".join(CREDITS.read_text(encoding="utf-8").split())
    assert f"Source: {CATALOG.loc[name, 'source']} - Terms: {CATALOG.loc[name, 'terms']}" in text


@pytest.mark.parametrize("name", ["spector", "longley", "stackloss"])
def test_values_are_those_of_statsmodels(name):
    expected = getattr(sm.datasets, name).load_pandas().data
    pd.testing.assert_frame_equal(datasets.load(name).astype(float), expected, check_exact=True)


def test_endometrial_is_separated():
    data = datasets.load("endometrial")
    np.testing.assert_array_equal(pd.crosstab(data["NV"], data["HG"]), [[49, 17], [0, 13]])


def test_changing_a_loaded_frame_does_not_change_the_next():
    changed = datasets.load("spector")
    changed["GPA"] = 0.0
    assert datasets.load("spector")["GPA"].min() > 2


def test_a_misspelt_name_gets_the_nearest_one():
    with pytest.raises(InputError, match="Did you mean 'spector'"):
        datasets.load("Spectre")


@pytest.mark.parametrize("name", ["../datasets/iris", "iris.csv", None, ["iris"]])
def test_anything_but_a_name_is_refused(name):
    with pytest.raises(InputError, match="There are: articles, cbpp, clotting"):
        datasets.load(name)


@pytest.mark.parametrize("name", CATALOG.index)
def test_the_suggested_model_fits(name):
    entry = CATALOG.loc[name]
    results = bg.glm(entry["formula"], datasets.load(name), entry["family"]).fit()
    assert results.nobs == entry["rows"]
    assert results.diagnostics.reliable
