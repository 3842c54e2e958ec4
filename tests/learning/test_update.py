"""Updates against one fit of all the rows, and against closed forms."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import bayesglm as bg
from bayesglm.data.design.stacked import StackedDesign
from bayesglm.families import Gaussian
from bayesglm.priors import HalfNormal, Normal, NormalInverseGamma

PRIORS = {"prior": Normal(0, 2), "prior_intercept": Normal(1, 3)}


def table(n=60, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(1, 1, n), "g": np.resize(list("abc"), n)})
    data["y"] = 1 + 0.5 * data.x + (data.g == "b") + rng.normal(size=n)
    data["f"], data["v"] = rng.integers(1, 4, n), rng.uniform(0.5, 2, n)
    data["k"] = rng.poisson(data.v * np.exp(0.3 * data.x))
    data["b"] = rng.random(n) < 1 / (1 + np.exp(1 - data.x))
    return data


def in_batches(data, cuts, *args, **options):
    res = bg.glm(args[0], data[: cuts[0]], *args[1:], **options).fit()
    for start, stop in zip(cuts, [*cuts[1:], len(data)], strict=True):
        res = res.update(data[start:stop])
    return res


def assert_same(res, whole, tolerance=1e-9):
    assert_allclose(res.summary_frame(), whole.summary_frame(), rtol=0, atol=tolerance)
    assert abs(res.log_marginal_likelihood - whole.log_marginal_likelihood) < tolerance
    assert res.nobs == whole.nobs


def test_one_row_at_a_time_matches_the_textbook():
    data = table(12)
    res = in_batches(data, range(1, 12), "y ~ x", Gaussian(sigma=0.7), **PRIORS)
    x, mean, cov = np.c_[np.ones(12), data.x], np.array([1, 0]), np.diag([9.0, 4.0])
    posterior = np.linalg.inv(np.linalg.inv(cov) + x.T @ x / 0.49)
    assert_allclose(res.cov_params(), posterior, atol=1e-12)
    assert_allclose(res.params, mean + posterior @ x.T @ (data.y - x @ mean) / 0.49, atol=1e-12)
    marginal = stats.multivariate_normal(x @ mean, x @ cov @ x.T + 0.49 * np.eye(12))
    assert_allclose(res.log_marginal_likelihood, marginal.logpdf(data.y), rtol=1e-12)


@pytest.mark.parametrize("cuts", [[1, 2, 3, 30], [25], [4, 59]])
@pytest.mark.parametrize(
    "options",
    [
        {"family": Gaussian(sigma=HalfNormal(2)), **PRIORS},
        {"family": Gaussian(sigma=1), "freq_weights": "f", "var_weights": "v", **PRIORS},
        {"family": Gaussian(sigma=1), "offset": "v", **PRIORS},
        {"prior": NormalInverseGamma(0, 4, 3, 2), "prior_intercept": Normal(0, 5)},
    ],
)
def test_gaussian_batches_equal_one_fit(cuts, options):
    data, formula = table(), "y ~ x + C(g, levels=['a', 'b', 'c'])"
    res, whole = in_batches(data, cuts, formula, **options), bg.glm(formula, data, **options).fit()
    assert_same(res, whole)
    pd.testing.assert_series_equal(res.resid_pearson, whole.resid_pearson)
    assert_allclose(res.predict(data), whole.fittedvalues, atol=1e-9)


def test_learned_values_are_learned_again():
    options = {"family": Gaussian(sigma="learn"), "prior": Normal(0, "learn")}
    res = in_batches(table(), [15, 40], "y ~ 0 + x + v", **options)
    whole = bg.glm("y ~ 0 + x + v", table(), **options).fit()
    assert_same(res, whole, 1e-5)
    assert abs(res.log_marginal_likelihood - whole.log_marginal_likelihood) < 1e-9


def test_other_families_equal_one_fit():
    options = {"family": "poisson", "exposure": "v", **PRIORS}
    res = in_batches(table(200), [1, 50], "k ~ x", **options)
    assert_same(res, bg.glm("k ~ x", table(200), **options).fit(), 0.01)


def test_defaults_and_coding_are_frozen_and_the_evidence_accumulates():
    data = table()
    first = bg.glm("y ~ standardize(x) + g", data[:20]).fit()
    res = first.update(data[20:21])
    pd.testing.assert_frame_equal(res.prior_summary(), first.prior_summary())
    gained = res.log_marginal_likelihood - first.log_marginal_likelihood
    assert_allclose(gained, first.log_predictive_density(data[20:21]).sum(), atol=1e-5)
    assert (first.nobs, res.nobs) == (20, 21)


def test_a_gaussian_update_does_not_read_earlier_rows(monkeypatch):
    data = table(9000)
    res = in_batches(data[:8990], [8900], "y ~ x", Gaussian(sigma=1), **PRIORS)
    whole = bg.glm("y ~ x", data, Gaussian(sigma=1), **PRIORS).fit()
    with monkeypatch.context() as patch:
        patch.delattr(StackedDesign, "take")
        patch.setattr(type(res.model.rows.designs[0].pieces[0]), "statistics", None)
        res = res.update(data[8990:])
    assert_same(res, whole)
    assert len(res.model.rows.designs[0].pieces) == 2
    assert_allclose(res.fittedvalues, whole.fittedvalues)
    pd.testing.assert_frame_equal(res.model.table.data, whole.model.table.data)


def test_missing_values_and_empty_batches_are_counted():
    data = table().astype({"f": float})
    data.loc[[3, 30, 50], "x"] = data.loc[[30, 41], "f"] = np.nan
    options = {"family": Gaussian(sigma=1), "freq_weights": "f", **PRIORS}
    res = in_batches(data, [20, 20, 41, 42, 50, 51], "y ~ x + g", **options)
    whole = bg.glm("y ~ x + g", data, **options).fit()
    assert_same(res, whole)
    assert str(res.summary()) == str(whole.summary())
    pd.testing.assert_frame_equal(res.model.table.data, whole.model.table.data)
    with pytest.raises(bg.BayesGLMError, match="'x' is missing in 2 of the new rows"):
        bg.glm("y ~ x", data[4:20], missing="raise").fit().update(data[20:])


@pytest.mark.parametrize("first", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("later", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n", [60, 70_000])
def test_arrays(first, later, n):
    data = table(n)
    x, y, v = np.c_[np.ones(n), data.x, data.g == "b"], data.y.to_numpy(), data.v.to_numpy()
    options = {"family": Gaussian(sigma=1), **PRIORS}
    res = bg.GLM(y[:20], first(x[:20]), var_weights=v[:20], **options).fit()
    with pytest.raises(bg.BayesGLMError, match="Pass var_weights="):
        res.update((y[20:], later(x[20:])))
    res = res.update((y[20:], later(x[20:])), var_weights=v[20:])
    whole = bg.GLM(y, x, var_weights=v, **options).fit()
    assert_same(res, whole, 1e-7)
    pd.testing.assert_series_equal(res.resid_response, whole.resid_response)
    for rows in np.array([n - 1, 2, 25, 0]), slice(3, None, 7), np.arange(n) % 9 == 1:
        assert_allclose(res.model.rows.designs[0].take(rows).to_array(), x[rows])


def test_an_updated_model_keeps_all_its_rows():
    data = table()
    res = pickle.loads(pickle.dumps(bg.glm("y ~ x", data[:20]).fit())).update(data[20:40])
    res = pickle.loads(pickle.dumps(res)).update(data[40:])
    assert_same(res.model.replace(prior=None).fit(), bg.glm("y ~ x", data).fit())
    with pytest.raises(bg.BayesGLMError, match="data="):
        res.model.replace(formula="y ~ g")


def test_group_terms_take_known_levels_and_new_ones():
    data = table()
    options = {"family": Gaussian(sigma=1), "prior_intercept": Normal(0, 3)}
    options["prior"] = {"(1 | g)": Normal(0, HalfNormal(1))}
    res = in_batches(data, [9, 30], "y ~ (1 | g)", **options)
    assert_same(res, bg.glm("y ~ (1 | g)", data, **options).fit(), 0.03)
    more = data[:2].assign(g=["a", "z"])
    whole = bg.glm("y ~ (1 | g)", pd.concat([data, more]), **options).fit()
    assert_same(res.update(more), whole, 0.03)


def test_maximum_likelihood_stays_so():
    res = bg.glm("b ~ x", table()[:30], "binomial").fit("mle").update(table()[30:])
    assert_allclose(res.params, bg.glm("b ~ x", table(), "binomial").fit("mle").params, atol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"g": "z"}, "not among its levels"), ({"k": -1}, "counts"), ({"v": 0}, "exposure")],
)
def test_bad_rows_are_refused(change, message):
    res = bg.glm("k ~ g", table(), "poisson", exposure="v").fit()
    with pytest.raises(bg.BayesGLMError, match=message):
        res.update(table(5).assign(**change))


def test_carrying_a_nearly_gaussian_posterior_is_close_to_refitting():
    data = table(6000)
    first = bg.glm("b ~ x", data[:4000], "binomial").fit()
    exact = first.update(data[4000:])
    res = first.update(data[4000:5000], refit=False).update(data[5000:], refit=False)
    assert res.diagnostics.reliable
    assert "Approximate" in str(res.summary())
    assert ((res.conf_int() - exact.conf_int()).abs().max(axis=1) < 0.1 * exact.bse).all()
    assert abs(res.log_marginal_likelihood - exact.log_marginal_likelihood) < 0.05
    assert res.nobs == 6000


def test_carrying_notices_a_slow_drift():
    data = table(3000)
    data.loc[2000:, "b"] = np.random.default_rng(1).random(1000) < 0.9
    res = bg.glm("b ~ x", data[:2000], "binomial").fit()
    with warnings.catch_warnings(action="ignore", category=bg.BayesGLMWarning):
        for start in range(2000, 3000, 50):
            res = res.update(data[start : start + 50], refit=False)
    assert not res.diagnostics.reliable


def test_carrying_a_skewed_posterior_warns_until_a_refit():
    data = table(100)
    res = bg.glm("b ~ x", data[:10], "binomial").fit()
    for rows in data[10:80], data[80:90]:
        with pytest.warns(bg.BayesGLMWarning, match="refit=True"):
            res = res.update(rows, refit=False)
    assert res.update(data[90:]).diagnostics.reliable


def test_an_updated_model_of_groups_simulates_its_own_rows():
    data = table()
    results = bg.glm("y ~ x + (1 | g)", data[:40], Gaussian(sigma=1)).fit().update(data[40:])
    assert_allclose(results.simulate(None, 5), results.simulate(data, 5))
