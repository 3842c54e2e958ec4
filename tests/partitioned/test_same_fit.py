"""A model of a Dask DataFrame against the same model of the same rows in memory."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import bayesglm as bg
from bayesglm.data.partitioned import ranks
from bayesglm.errors import AccuracyWarning, InputError

CASES = {
    "logistic": ("event ~ x + z + g", {"family": "binomial"}),
    "trials": ("cbind(wins, trials - wins) ~ x", {"family": "binomial", "freq_weights": "w"}),
    "rates": ("count ~ x * g", {"family": "poisson", "exposure": "hours"}),
    "classes": ("C(kind + 3 * (site > 3)) ~ x", {"family": "categorical"}),
    "transforms": ("y ~ bs(x, df=5) + poly(center(z), 2) + scale(log(hours)) + C(site)", {}),
    "dispersion": ("y ~ x", {"dispersion_formula": "~ z", "var_weights": "hours"}),
    "groups": ("y ~ x + (1 | site:g)", {}),
    "dot": ("y ~ . - g - event", {"freq_weights": "w"}),
}


@pytest.mark.parametrize("case", CASES)
def test_fit_is_that_of_the_rows_in_memory(case, data, partitioned):
    formula, options = CASES[case]
    ours, whole = (bg.glm(formula, each, **options).fit() for each in (partitioned(data), data))
    pd.testing.assert_frame_equal(ours.summary_frame(), whole.summary_frame(), rtol=0, atol=1e-6)
    assert ours.log_marginal_likelihood == pytest.approx(whole.log_marginal_likelihood, abs=1e-6)
    assert str(ours.summary()) == str(whole.summary())


@pytest.mark.parametrize(
    ("family", "response", "weights"),
    [
        ("student_t", "y", None),
        ("laplace", "y", "w"),
        ("negative_binomial", "count", "w"),
        ("gamma", "z", None),
        ("exponential", "z", "w"),
        ("inverse_gaussian", "z", None),
        ("tweedie", "I(z * event)", None),
        ("beta", "I(z / (1 + z))", "w"),
    ],
)
def test_defaults_of_the_other_families_use_all_rows(family, response, weights, data, partitioned):
    ours, whole = (
        bg.glm(f"{response} ~ x", each, family, freq_weights=weights)
        for each in (partitioned(data), data)
    )
    pd.testing.assert_frame_equal(ours.prior_summary(), whole.prior_summary(), rtol=1e-12)
    np.testing.assert_allclose(ours.problem.start, whole.problem.start)


def test_the_start_keeps_every_partition_inside_the_link(data, partitioned):
    data = data.assign(odd=np.where(data.index == 7001, -50.0, 1.0))
    family = bg.families.Poisson(link="identity")
    start = bg.glm("count ~ 0 + odd + hours", partitioned(data), family).problem.start
    assert (data[["odd", "hours"]] @ start > 0).all()


def test_a_class_that_only_one_row_has(data, partitioned):
    data = data.assign(kind=np.where(data.index == 7001, 1, 2 * data.kind))
    assert bg.glm("kind ~ x", partitioned(data), "categorical").family.levels == (0, 1, 2, 4)


def test_order_statistics_are_exact():
    rng = np.random.default_rng(0)
    values = np.r_[rng.standard_cauchy(500), np.zeros(20), -1e300, 5e-324, np.ones(100)]

    def spread(work):
        return [work(part, None) for part in np.split(values, [3, 3, 400])]

    probabilities = np.linspace(0, 1, 23)
    expected = np.quantile(values, probabilities)
    np.testing.assert_allclose(ranks.quantiles(spread, probabilities), expected, rtol=1e-13)
    assert ranks.median(spread) == np.median(values)


def test_maximum_likelihood_and_its_deviance(data, partitioned):
    ours, whole = (
        bg.glm("count ~ x", each, "poisson", freq_weights="w").fit("mle")
        for each in (partitioned(data), data)
    )
    np.testing.assert_allclose(
        [*ours.params, ours.llf, ours.deviance, ours.nobs],
        [*whole.params, whole.llf, whole.deviance, whole.nobs],
    )


def test_notes_on_separation_cover_every_partition(data, partitioned):
    data = data.assign(
        event=data.event * (data.g != "rare"), leak=data.event * (data.z > 8) * data.z
    )
    for each in partitioned(data), data:
        model = bg.glm("event ~ g + leak", each, "binomial")
        with pytest.warns(AccuracyWarning):
            level, leak = model.fit("laplace").diagnostics.notes[-2:]
        complete = data.dropna(subset="g")
        assert f"'rare' of 'g' has no events in {(data.g == 'rare').sum()} rows" in level
        assert f"{((complete.leak > 0) & (complete.g != 'rare')).sum()} rows perfectly" in leak


def test_categories_that_differ_between_partitions(data, partitioned):
    frame = partitioned(data).astype({"g": "category"})
    ours, whole = (bg.glm("y ~ g", each).fit() for each in (frame, frame.compute()))
    pd.testing.assert_series_equal(ours.params, whole.params)


def test_a_curve_does_not_depend_on_the_partitioning(data, partitioned):
    one, other = (
        bg.glm("y ~ s(x, k=6)", each).fit() for each in (partitioned(data), dd.from_pandas(data, 2))
    )
    pd.testing.assert_frame_equal(one.summary_frame(), other.summary_frame(), rtol=0, atol=1e-6)
    whole = bg.glm("y ~ s(x, k=6)", data).fit()
    grid = {"x": np.linspace(-2, 2, 9)}
    np.testing.assert_allclose(one.predict(grid), whole.predict(grid), atol=0.02)


def test_predictions_are_lazy_and_equal(data, partitioned):
    data = data.iloc[-600:]
    frame, formula = partitioned(data), "cbind(wins, trials - wins) ~ x + g"
    ours, whole = (bg.glm(formula, each, "binomial").fit() for each in (frame, data))
    for ask in [
        lambda res, rows: res.fittedvalues,
        lambda res, rows: res.predict(rows, plugin=True),
        lambda res, rows: res.log_predictive_density(rows),
        lambda res, rows: res.get_prediction(rows).predicted_mean,
        lambda res, rows: res.get_prediction(rows.drop(columns="wins")).summary_frame(0.2),
    ]:
        lazy = ask(ours, frame)
        assert isinstance(lazy, dd.Series | dd.DataFrame)
        found, expected = pd.DataFrame(lazy.compute()), pd.DataFrame(ask(whole, data))
        pd.testing.assert_frame_equal(found, expected, atol=1e-6)
    pd.testing.assert_series_equal(whole.predict(frame).compute(), whole.predict(data))
    pd.testing.assert_series_equal(ours.predict(data), whole.predict(data))


def test_a_model_can_be_changed_and_pickled(data, partitioned):
    model = bg.glm("count ~ x", dd.from_pandas(data, 2), "poisson").replace(family="gaussian")
    found = pickle.loads(pickle.dumps(model.fit()))
    assert str(found.summary()) == str(bg.glm("count ~ x", data).fit().summary())


def test_a_fit_is_saved_without_its_rows(data, partitioned, tmp_path):
    ours = bg.glm("y ~ x + g", partitioned(data), freq_weights="w").fit()
    with pytest.raises(InputError, match="remove_data=True"):
        ours.save(tmp_path / "fit")
    ours.save(tmp_path / "fit", remove_data=True)
    assert str(bg.load(tmp_path / "fit").summary()) == str(ours.summary())


@pytest.mark.parametrize("term", ["C(site)", "(1 | site)"])
def test_a_level_of_weight_zero_is_left_out_as_in_memory(term, data, partitioned):
    data = data.assign(site=data.site.where(data.w > 0, 99))
    ours, whole = (
        bg.glm(f"y ~ {term}", each, freq_weights="w") for each in (partitioned(data), data)
    )
    assert ours.rows.n_rows == whole.rows.n_rows == (data.w > 0).sum()
