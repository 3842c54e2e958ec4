"""Loaded results are the results that were saved."""

import datetime
import enum
import json
import pickle
import subprocess
import sys
import uuid
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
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


def in_arrow(values, kind):
    return pd.Index(pd.arrays.ArrowExtensionArray(pa.array(list(values), kind)))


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
    "monthly": pd.date_range("2020-01-15", periods=N, freq=pd.DateOffset(months=1)),
    "workdays": pd.bdate_range("2020-01-15", periods=N, freq="C", holidays=["2020-01-20"]),
    "office": pd.date_range("2020-01-15", periods=N, freq=pd.offsets.BusinessHour(start="07:00")),
    "seconds": DAYS.as_unit("s"),
    "fixed_offset": DAYS.tz_localize(datetime.timezone(datetime.timedelta(minutes=330))),
    "long_periods": pd.period_range("2024", periods=N, freq="1440min"),
    "quarters": pd.period_range("2024", periods=N, freq="Q-MAR"),
    "time_intervals": pd.IntervalIndex.from_breaks(pd.date_range("2020", periods=N + 1, tz="CET")),
    "left_closed": pd.interval_range(0.0, N / 2, N, closed="left"),
    "cut": pd.CategoricalIndex(pd.cut(np.arange(N) % 2, 2)),
    "long": pd.Index(np.arange(N, dtype=np.uint64) + np.uint64(2**63)),
    "strings": pd.Index([f"a{at}" for at in range(N)], dtype="string"),
    "bytes": pd.Index([b"%d" % at for at in range(N)]),
    "uuids": pd.Index([uuid.UUID(int=at) for at in range(N)]),
    "arrow_integers": in_arrow(range(N), pa.int32()),
    "arrow_text": in_arrow(map(str, range(N)), pa.large_string()),
    "arrow_dates": in_arrow(DAYS.date, pa.date32()),
    "arrow_zoned": in_arrow(DAYS.tz_localize("CET"), pa.timestamp("ms", "CET")),
    "arrow_spans": in_arrow(range(N), pa.duration("s")),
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
    pd.testing.assert_frame_equal(loaded.model.table.data, original.model.table.data)


ODD_LABELS = {
    "dateutil": DAYS.tz_localize("dateutil/America/New_York"),
    "huge": pd.Index([10**30 + at for at in range(N)]),
    "arrow_decimals": in_arrow(map(Decimal, range(N)), pa.decimal128(10, 2)),
    "arrow_dictionary": in_arrow(map(str, range(N)), pa.dictionary(pa.int8(), pa.string())),
    "sparse": pd.Index(pd.arrays.SparseArray(np.arange(N))),
    "tuples": pd.Index([(at, "a") for at in range(N)], tupleize_cols=False),
    "complex": pd.Index([at + 1j for at in range(N)], dtype=object),
}


@pytest.mark.parametrize("kind", [*LABELS, *ODD_LABELS])
def test_the_labels_of_complete_rows_survive(kind, reload):
    labels = (LABELS | ODD_LABELS)[kind]
    loaded = reload(bg.glm("y ~ x", rows().set_axis(labels)).fit())
    assert list(loaded.fittedvalues.index) == list(labels)
    assert list(map(str, loaded.fittedvalues.index)) == list(map(str, labels))


class Arm(enum.StrEnum):
    CONTROL = "control"
    TREATED = "treated"


def test_members_of_an_enumeration_as_levels(tmp_path):
    data = rows().assign(arm=pd.Series([*Arm] * N, dtype=object)[:N])
    results = bg.glm("y ~ arm", data).fit()
    results.save(tmp_path / "saved")
    loaded = bg.load(tmp_path / "saved", [Arm])
    pd.testing.assert_series_equal(loaded.predict(data), results.predict(data))


def test_a_function_that_has_changed_leaves_the_fitted_rows_alone(tmp_path):
    factor = [1.0]

    def scaled(x):
        return x * factor[0]

    results = bg.glm("y ~ scaled(x) + g", rows()).fit()
    expected = results.fittedvalues
    results.save(tmp_path / "before")
    factor[0] = 10.0
    results.save(tmp_path / "after")
    for name in "before", "after":
        pd.testing.assert_series_equal(bg.load(tmp_path / name, [scaled]).fittedvalues, expected)


def test_loading_runs_no_formula(tmp_path):
    def cube(x):
        return x**3

    results = bg.glm("y ~ cube(x)", rows()).fit()
    results.save(tmp_path / "saved")
    loaded = bg.load(tmp_path / "saved", {"cube": lambda _: pytest.fail("it ran")})
    pd.testing.assert_series_equal(loaded.fittedvalues, results.fittedvalues)


def test_a_file_is_linear_in_the_levels(tmp_path):
    """All but the posterior, which a small Gaussian stands in for."""
    sizes = []
    for levels in 250, 1000:
        data = rows(2 * levels).assign(g=[f"site {at // 2}" for at in range(2 * levels)])
        model = bg.glm("y ~ x + (1 | g)", data)
        bg.Results(model, fitted("binary").fit).save(tmp_path / "saved")
        sizes.append((tmp_path / "saved").stat().st_size)
    assert sizes[1] < min(4 * sizes[0], 300_000)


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
        assert all(N not in np.load(members.open(n)).shape for n in members.namelist()[1:-1])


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


KNOWN_NOISE = bg.families.Gaussian(sigma=0.5)
VECTORS = {
    "frequencies": ("y ~ x", "gaussian", {"freq_weights": "w"}),
    "fractions": ("y ~ x", "gaussian", {"freq_weights": "t"}),
    "variances": ("y ~ x", KNOWN_NOISE, {"var_weights": "t"}),
    "all": (
        "y ~ x + offset(t)",
        "gaussian",
        {"offset": "z", "freq_weights": "w", "var_weights": "t"},
    ),
    "exposure": ("count ~ x", "poisson", {"exposure": "t", "freq_weights": "w"}),
    "failures": ("cbind(count, w) ~ x", "binomial", {"freq_weights": "w"}),
    "trials": ("cbind(count, n - count) ~ x", "binomial", {"offset": "z"}),
    "gamma": ("size ~ x", "gamma", {"var_weights": "w"}),
}


@pytest.mark.parametrize("name", VECTORS)
@pytest.mark.filterwarnings("ignore::bayesglm.AccuracyWarning")
def test_weights_trials_and_offsets_need_no_old_rows(name, reload):
    text, family, vectors = VECTORS[name]
    data = rows().assign(n=lambda d: d["count"] + d["w"])
    data.loc[[2, 70], "x"] = np.nan
    whole = bg.glm(text, data[:60], family, **vectors).fit()
    rowless, new = reload(whole, remove_data=True), data[60:64]
    unseen = new.drop(columns="count") if name == "trials" else new
    for use in (
        lambda results: results.get_prediction(unseen).summary_frame(),
        lambda results: results.simulate(unseen, 3),
        lambda results: results.log_predictive_density(new),
    ):
        np.testing.assert_array_equal(use(rowless), use(whole))
    for more in data[60:75], data[70:71], data[75:]:
        whole = whole.update(more, refit=False)
        rowless = reload(rowless.update(more, refit=False))
    pd.testing.assert_frame_equal(rowless.summary_frame(), whole.summary_frame(), rtol=1e-6)
    used = data.drop([2, 70])
    assert rowless.nobs == pytest.approx(
        used.get(vectors.get("freq_weights"), used["x"] ** 0).sum()
    )
    assert rowless.model.table.n_dropped == 3


def test_weights_that_begin_at_an_update_without_rows(reload):
    data, prior = rows(), bg.priors.NormalInverseGamma(0, 4, 2, 1)
    options = {"prior": prior, "prior_intercept": bg.priors.Normal(0, 5)}
    rowless = reload(bg.glm("y ~ x", data[:40], **options).fit(), remove_data=True)
    found = rowless.update(data[40:], freq_weights=2, var_weights="t", offset=0.5)
    later = data.index >= 40
    vectors = {"freq_weights": 1 + later, "var_weights": data["t"] ** later, "offset": later / 2}
    expected = bg.glm("y ~ x", data, **options, **vectors).fit()
    np.testing.assert_allclose(found.params, expected.params, rtol=1e-6)
    assert found.log_marginal_likelihood == pytest.approx(expected.log_marginal_likelihood)
    assert found.nobs == 40 + 2 * 43


def test_a_model_without_rows_is_not_fitted_or_replaced(reload):
    model = reload(fitted("zellner"), remove_data=True).model
    assert type(model) is bg.GLM
    for use in model.fit, model.replace:
        with pytest.raises(bg.UndefinedError, match="remove_data=True"):
            use()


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


@pytest.mark.parametrize("remove_data", [False, True])
def test_the_default_priors_of_products_are_kept(remove_data, reload):
    data = rows().assign(year=2000 + np.arange(N) % 7)
    original = bg.glm("y ~ hit * year + I(year**2)", data[:50]).fit()
    loaded = reload(reload(original, remove_data=remove_data).update(data[50:70]))
    found, expected = (each.update(data[70:]) for each in (loaded, original.update(data[50:70])))
    pd.testing.assert_frame_equal(found.prior_summary(), original.prior_summary())
    pd.testing.assert_frame_equal(found.summary_frame(), expected.summary_frame(), rtol=1e-6)
    assert found.log_marginal_likelihood == pytest.approx(expected.log_marginal_likelihood)
