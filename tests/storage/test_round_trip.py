"""Loaded results are the results that were saved."""

import datetime
import json
import pickle
import subprocess
import sys
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesglm as bg
from tests.storage.saved_models import MODELS, N, fitted, new_rows, numbers, rows


@pytest.fixture
def reload(tmp_path):
    def again(results, **options):
        results.save(tmp_path / "saved", **options)
        return bg.load(tmp_path / "saved")

    return again


@pytest.mark.parametrize("name", MODELS)
def test_every_kind_of_result_is_saved_and_pickled(name, reload):
    original = fitted(name)
    whole, rowless = reload(original), reload(original, remove_data=True)
    expected, text = numbers(original), str(original.summary())
    for copy in whole, pickle.loads(pickle.dumps(original)), pickle.loads(pickle.dumps(rowless)):
        np.testing.assert_equal(numbers(copy), expected)
        pd.testing.assert_frame_equal(copy.sample(5), original.sample(5), check_exact=True)
        assert str(copy.summary()) == text
    np.testing.assert_allclose(whole.fittedvalues, original.fittedvalues, rtol=1e-12)


def test_a_fresh_process_agrees(tmp_path):
    fitted("splines").save(tmp_path / "saved")
    code = "import sys, json, bayesglm as bg, saved_models as m\n"
    code += "print(json.dumps(m.numbers(bg.load(sys.argv[1]))))"
    command = [sys.executable, "-c", code, tmp_path / "saved"]
    printed = subprocess.check_output(command, cwd=Path(__file__).parent)
    assert json.loads(printed) == numbers(fitted("splines"))


DAYS = pd.date_range("2020-03-01", periods=N)
LABELS = {
    "text": pd.Index([f"é{at}" for at in range(N)], name="id"),
    "floats": pd.Index(np.arange(N) / 3),
    "mixed": pd.Index([at if at % 2 else str(at) for at in range(N)]),
    "nullable": pd.Index(range(N), dtype="Int64"),
    "booleans": pd.Index(np.arange(N) % 2 == 0),
    "days": DAYS,
    "zoned": DAYS.tz_localize("Europe/Paris"),
    "utc": DAYS.tz_localize("UTC"),
    "dates": pd.Index(DAYS.date),
    "times": pd.Index([datetime.time(at % 24) for at in range(N)]),
    "spans": pd.to_timedelta(np.arange(N), "h"),
    "periods": DAYS.to_period("D"),
    "intervals": pd.interval_range(0, N),
    "decimals": pd.Index([Decimal(at) for at in range(N)]),
    "categories": pd.CategoricalIndex(np.resize(["b", "a"], N), ["b", "a"], ordered=True),
    "pairs": pd.MultiIndex.from_arrays([np.resize(["b", "a"], N), DAYS], names=["site", "day"]),
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels_and_levels_survive(kind, reload):
    data = rows().set_axis(LABELS[kind])
    if kind not in ("mixed", "pairs"):
        data["g"] = LABELS[kind][np.arange(N) % 2]
    data.iloc[3, 0] = np.nan
    original = bg.glm("y ~ x + C(g)", data).fit()
    loaded = reload(original)
    pd.testing.assert_series_equal(loaded.fittedvalues, original.fittedvalues)
    pd.testing.assert_series_equal(loaded.predict(data), original.predict(data))


def test_only_what_is_in_use_is_stored(tmp_path):
    data, path = rows().set_axis([f"patient{at}" for at in range(N)]), tmp_path / "saved"
    results = bg.glm("y ~ s(x) + (1 | g)", data, offset=data["z"]).fit()
    secrets = [data[name].to_numpy()[5].tobytes() for name in "xyz"] + [b"patient5"]
    results.save(path)
    assert all(each in path.read_bytes() for each in secrets)
    for unused in b"private", data["share"].to_numpy()[5].tobytes():
        assert unused not in path.read_bytes()
    results.save(path, remove_data=True)
    assert not any(each in path.read_bytes() for each in secrets)
    with zipfile.ZipFile(path) as members:
        assert all(N not in np.load(members.open(n)).shape for n in members.namelist()[1:])


NEEDS_ROWS = "fittedvalues resid_response resid_pearson resid_quantile predict loo r2 check "
NEEDS_ROWS += "get_margeff simulate log_predictive_density prior_sensitivity plot_diagnostics"


@pytest.mark.parametrize("name", NEEDS_ROWS.split())
def test_what_needs_rows_says_so(name, reload):
    rowless = reload(fitted("counts"), remove_data=True)
    with pytest.raises(bg.UndefinedError, match="remove_data=True"):
        getattr(rowless, name)()


def test_new_rows_need_no_old_ones(reload):
    original = fitted("counts")
    rowless, new = reload(original, remove_data=True), new_rows(original)
    for use in (
        lambda results: results.predict(new, plugin=True),
        lambda results: results.get_prediction(new).summary_frame(),
        lambda results: results.simulate(new, 3),
        lambda results: results.log_predictive_density(new),
    ):
        np.testing.assert_array_equal(use(rowless), use(original))


@pytest.mark.parametrize("remove_data", [False, True])
@pytest.mark.parametrize("name", ["splines", "zellner", "binary"])
@pytest.mark.filterwarnings("ignore::bayesglm.AccuracyWarning")
def test_loaded_results_update(name, remove_data, reload):
    expected = found = fitted(name)
    for more in rows().iloc[:6], rows().iloc[6:9]:
        expected = expected.update(more, refit=False)
        found = reload(found, remove_data=remove_data).update(more, refit=False)
    pd.testing.assert_frame_equal(found.summary_frame(), expected.summary_frame(), rtol=1e-8)
    assert found.fit.evidence.value == pytest.approx(expected.fit.evidence.value)
    assert f"{N + 9} used" in str(found.summary())


def test_a_refit_needs_rows(reload):
    with pytest.raises(bg.UndefinedError, match="refit=False"):
        reload(fitted("binary"), remove_data=True).update(rows(5))


def test_a_loaded_model_is_replaced_without_running_its_text(reload):
    model = reload(fitted("zellner")).model
    expected = bg.glm("y ~ x + z", rows()).fit().params
    pd.testing.assert_series_equal(model.replace(prior=None).fit().params, expected)
    with pytest.raises(bg.InputError, match="pass formula="):
        model.replace(data=rows())
    again = model.replace(formula="y ~ x + z", data=rows(), prior=None)
    pd.testing.assert_series_equal(again.fit().params, expected)
