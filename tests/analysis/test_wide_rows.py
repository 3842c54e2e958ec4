"""Many rows of a level on a ridge, against plain NumPy on draws that are made to order."""

import warnings
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import bayesglm as bg
from bayesglm.analysis import training, wide_training
from bayesglm.analysis.correction import Rough
from bayesglm.analysis.estimand import Estimand
from bayesglm.analysis.means import far_tailed, mean_summaries
from bayesglm.analysis.new_rows import NewRows
from bayesglm.analysis.predictive import Predictive
from bayesglm.analysis.predictive_model import PredictiveModel
from bayesglm.analysis.quick import Quick
from bayesglm.analysis.responses import log_density
from bayesglm.analysis.shortcuts import quickened
from bayesglm.analysis.wide import Quantiles
from bayesglm.posterior.draws import DrawnMarginals, Draws

DRAWS, TAILS = 40_000, np.array([0.025, 0.975])
COLUMNS = ["common", "x", "rare", "slope"]
TARGETS = np.array([0.05, 0.05, 0.15, 0.15])
# Each gives draws by classes from draws by predictors.
MEANS = {
    "binomial": special.expit,
    "poisson": np.exp,
    "categorical": lambda eta: special.softmax(np.c_[np.zeros(len(eta)), eta], axis=1),
}


def table(n_rows):
    rng = np.random.default_rng(0)
    rare, x = 1.0 * (rng.random(n_rows) < 0.2), rng.normal(size=n_rows)
    return pd.DataFrame(
        {
            "common": rng.uniform(0.5, 1.5, n_rows),
            "x": x,
            "rare": rare,
            "slope": rare * x,
            "y": rng.integers(3, size=n_rows),
        }
    )


@cache
def on_a_ridge(family):
    """The rare rows' predictor is held below about 0 where x is -1 or 1, and is free beneath."""
    data, rng = table(200), np.random.default_rng(1)
    data["y"] = data["y"] if family != "binomial" else data["y"] % 2
    model = bg.glm("y ~ 0 + " + " + ".join(COLUMNS), data, family)

    def coefficients():
        left, right = rng.logistic(size=(2, DRAWS)) - abs(rng.normal(0, 15, (2, DRAWS)))
        return np.c_[rng.normal(0, 0.2, (DRAWS, 2)), (right + left) / 2, (right - left) / 2]

    values = np.hstack([coefficients() for _ in model.layout.places])
    return model, PredictiveModel(
        model.family, model.layout, Draws(values, np.full(DRAWS, 1 / DRAWS))
    )


def errors_of(family, found, new):
    """In sds, by figure, class and row; zero for moments that a far tail leaves rough."""
    draws, wanted = on_a_ridge(family)[1].posterior.values.reshape(DRAWS, -1, 4), []
    for row in new[COLUMNS].to_numpy():
        means = MEANS[family](draws @ row)
        wanted.append([means.mean(axis=0), means.std(axis=0), *np.quantile(means, TAILS, axis=0)])
    wanted = np.moveaxis(wanted, 0, -1)
    errors = abs(found.reshape(wanted.shape) - wanted) / wanted[1]
    errors[:2, far_tailed(wanted, 0.05, stand_in=True)] = 0
    return errors


@pytest.mark.parametrize("family", MEANS)
def test_the_rows_of_a_ridge_are_learned(family, monkeypatch):
    (model, source), new, read = on_a_ridge(family), table(40_000), []
    rows, on_idle_threads = NewRows.of(model, new).rows, Predictive.on_idle_threads
    source = quickened(source, rows, 0.05)

    def counted(predictive, work):
        read.append(predictive.n_rows)
        return on_idle_threads(predictive, work)

    monkeypatch.setattr(Predictive, "on_idle_threads", counted)
    found = mean_summaries(source, rows, 0.05)
    assert sum(read) < 0.1 * new["rare"].sum()
    some = np.r_[:50, np.flatnonzero(new["rare"])[:250]]
    assert (errors_of(family, found[..., some], new.iloc[some]).T < TARGETS).all()


def test_means_alone_are_learned_too():
    (model, source), new = on_a_ridge("binomial"), table(20_000)
    rows, some = NewRows.of(model, new).rows, np.flatnonzero(new["rare"])[:200]
    (found,) = quickened(source, rows).correction.figures(Predictive(source, rows.take(some)))
    x = new.iloc[some][COLUMNS].to_numpy()
    means = special.expit(x @ source.posterior.values.T)
    assert np.isnan(found).mean() < 0.1
    assert np.nanmax(abs(found - means.mean(axis=1)) / means.std(axis=1)) < TARGETS[0]


def test_a_ridge_in_the_zero_part_is_learned():
    new, formula = table(30_000), "~ 0 + " + " + ".join(COLUMNS)
    model = bg.glm(f"y {formula}", table(200), "zero_inflated_poisson", zero_formula=formula)
    counts = np.random.default_rng(2).normal(0, 0.1, (DRAWS, 4))
    zeros = -on_a_ridge("binomial")[1].posterior.values
    draws = Draws(np.c_[counts, zeros], np.full(DRAWS, 1 / DRAWS))
    source, rows = PredictiveModel.of(Estimand.of(model), draws), NewRows.of(model, new).rows
    some = np.flatnonzero(new["rare"])[:200]
    found = quickened(source, rows, 0.05).correction.figures(Predictive(source, rows.take(some)))
    x = new.iloc[some][COLUMNS].to_numpy().T
    means = np.exp(counts @ x) * special.expit(-zeros @ x)
    wanted = np.array([means.mean(axis=0), means.std(axis=0), *np.quantile(means, TAILS, axis=0)])
    assert np.isnan(found).mean() < 0.1
    assert (np.nanmax(abs(found - wanted) / wanted[1], axis=1) < TARGETS).all()


def test_log_densities_from_some_of_very_many_draws():
    source, new = on_a_ridge("binomial")[1], table(600)
    new = new.assign(y=new["y"] % 2)
    values = np.vstack([source.posterior.values, source.posterior.values - 0.1])
    source = replace(source, posterior=Draws(values, np.full(2 * DRAWS, 0.5 / DRAWS)))
    rows = bg.glm("y ~ 0 + " + " + ".join(COLUMNS), new, "binomial").rows.take(slice(None))
    eta = new[COLUMNS].to_numpy() @ values.T
    wanted = np.log(special.expit((2 * new[["y"]].to_numpy() - 1) * eta).mean(axis=1))
    assert_allclose(log_density(Predictive(source, rows))[0], wanted, atol=0.05)


def test_what_is_learned_badly_is_used_only_with_a_warning(monkeypatch):
    (model, source), new = on_a_ridge("binomial"), table(11_000).query("rare > 0")
    rows, guess = NewRows.of(model, new).rows, Quantiles.guess

    def biased(self, rough, quantiles, gaps):
        return guess(self, rough, quantiles + 0.05, gaps)

    monkeypatch.setattr(Quantiles, "guess", biased)
    found = mean_summaries(quickened(source, rows, 0.05), rows, 0.05)
    assert (errors_of("binomial", found[..., :200], new[:200]).T < TARGETS).all()
    monkeypatch.setattr(wide_training, "_TO_SETTLE", 1e6)
    monkeypatch.setattr(wide_training, "_FOR_THE_WORST", 1e6)
    monkeypatch.setattr(training, "_MOST_WORK", 1e6)
    with pytest.warns(bg.AccuracyWarning, match=r"least certain 100% .* stand-in"):
        quickened(source, rows, 0.05)


@pytest.mark.parametrize(("family", "scale"), [("binomial", 1), ("poisson", 20)])
def test_quantiles_run_on_where_a_mean_has_no_digits_left(family, scale):
    quantiles = Quantiles(Quick(on_a_ridge(family)[1], TAILS))
    center, spread = scale * np.array([-5.0, 10.0, 30.0]), np.full(3, scale * 20.0)
    rough = Rough(np.empty((4, 3)), center, spread, np.empty((0, 3)))
    straight = center + np.outer(quantiles.scores, 0.8 * spread)
    with np.errstate(over="ignore"):
        found = quantiles.linked(rough, quantiles.of(rough, MEANS[family](straight)))
    assert_allclose(found, straight, atol=0.05)


def test_the_rough_summary_of_ordered_classes_is_finite_far_out():
    model = bg.glm("y ~ x", table(200), "ordinal")
    source = PredictiveModel(model.family, model.layout, model.fit().fit.posterior)
    block = NewRows.of(model, pd.DataFrame({"x": [-3000.0, 3000.0]})).rows.take(slice(0, 2))
    with warnings.catch_warnings(action="ignore"):
        rough = Quick(source, TAILS).for_wide_rows().rough(Predictive(source, block))
    assert_allclose(rough.spread[[0, -1]], [Predictive(source, block).marginals.sd] * 2, rtol=0.1)


@pytest.mark.parametrize("even", [True, False])
@pytest.mark.parametrize("tied", [0.0, 0.01, 0.024, 0.03, 0.5, 1.0])
def test_limits_among_tied_draws(tied, even):
    rng = np.random.default_rng(0)
    weights = np.ones(20_000) if even else rng.exponential(size=20_000)
    end = special.ndtri(1 - tied / 2) if tied < 1 else 0
    values = rng.normal(size=(20_000, 5)).clip(-end, end)
    drawn = DrawnMarginals(values, weights / weights.sum())
    tails = np.array([0.01231, 0.98769])
    wanted = np.quantile(values, tails, axis=0, weights=weights, method="inverted_cdf")
    assert_allclose(drawn.order_statistic(tails), wanted)
    assert_allclose(drawn.quantile(tails), wanted, atol=0.02)
