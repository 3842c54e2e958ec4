import dataclasses
import pickle

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, stats

import bayesglm as bg
from bayesglm.analysis.parameters import credible_limits
from bayesglm.errors import AccuracyWarning, InputError, UndefinedError
from bayesglm.inference.fit import Check, Evidence
from bayesglm.results import Results


def test_flat_priors_give_the_classical_t_results(linear, data):
    ols = smf.ols("y ~ x + z", data).fit()
    inflation = ols.df_resid / (ols.df_resid - 2)
    assert_allclose(linear.params, ols.params, rtol=1e-7)
    assert_allclose(linear.mode, ols.params, rtol=1e-6)
    assert_allclose(linear.bse, ols.bse * np.sqrt(inflation), rtol=1e-6)
    assert_allclose(linear.conf_int(0.1), ols.conf_int(0.1), rtol=1e-6)
    assert_allclose(linear.cov_params(), ols.cov_params() * inflation, rtol=1e-6)
    assert_allclose(linear.credible_interval(0.9, "hdi"), ols.conf_int(0.1), rtol=1e-5)
    positive = linear.summary_frame()["prob_positive"]
    assert_allclose(positive, [*stats.t.cdf(ols.tvalues, ols.df_resid), 1], atol=1e-6)


def test_sigma_is_reported_on_its_own_scale(linear, data):
    ols = smf.ols("y ~ x + z", data).fit()
    variance = stats.invgamma(ols.df_resid / 2, scale=ols.ssr / 2)
    row = linear.summary_frame().loc["sigma"]
    assert_allclose(row[["lower", "upper"]], np.sqrt(variance.ppf([0.025, 0.975])), rtol=1e-6)
    assert_allclose(row["mean"], variance.expect(np.sqrt), rtol=1e-6)
    assert linear.hyperparameters.to_dict() == {"sigma": row["mean"]}
    assert "sigma" not in linear.params


def test_cov_params_takes_names_in_any_order(linear):
    names = ["z", "Intercept"]
    assert_allclose(linear.cov_params(names), linear.cov_params().loc[names, names])
    with pytest.raises(InputError, match=r"'zz'.*Intercept, x, z"):
        linear.cov_params(["zz"])


def test_hdi_is_the_shortest_interval_of_a_skewed_posterior(known):
    results = known("y ~ x", "gaussian", [0, 0, 0], [1, 1, 0.5])
    law = stats.lognorm(0.5)
    below = optimize.minimize_scalar(
        lambda p: law.ppf(p + 0.9) - law.ppf(p), bounds=(0, 0.1), options={"xatol": 1e-10}
    ).x
    found = credible_limits(results.estimates.quantile, 0.9, "hdi")[:, -1]
    assert_allclose(found, law.ppf([below, below + 0.9]), atol=2e-3)


def test_draws_follow_the_summary_and_the_seed(linear):
    draws, frame = linear.sample(20_000), linear.summary_frame()
    assert list(draws) == list(frame.index)
    assert_allclose((draws.mean() - frame["mean"]) / frame["sd"], 0, atol=0.03)
    assert_allclose(draws.std(), frame["sd"], rtol=0.03)
    assert linear.sample(5, seed=1).equals(linear.sample(5, seed=1))
    assert not linear.sample(5, seed=1).equals(linear.sample(5, seed=2))


@pytest.mark.parametrize(
    ("formula", "family", "theirs"),
    [
        ("count ~ x", "poisson", sm.families.Poisson),
        ("s + f ~ x", "binomial", sm.families.Binomial),
    ],
)
def test_maximum_likelihood_matches_statsmodels(data, formula, family, theirs):
    ours = bg.glm(formula, data, family).fit("mle")
    fit = smf.glm(formula, data, family=theirs()).fit(tol=1e-12)
    names = ["params", "bse", "llf", "deviance", "fittedvalues", "resid_pearson", "resid_deviance"]
    for name in names:
        assert_allclose(getattr(ours, name), getattr(fit, name), atol=1e-6, err_msg=name)
    assert_allclose(ours.conf_int(), fit.conf_int(), atol=1e-6)
    assert_allclose(ours.resid_response, fit.model.endog - fit.mu, atol=1e-6)
    frame = fit.get_prediction().summary_frame().drop(columns="mean_se")
    assert_allclose(ours.get_prediction().summary_frame()[frame.columns], frame, atol=1e-6)


def test_maximum_likelihood_sigma_is_the_estimate(data):
    ols = smf.ols("y ~ x", data).fit()
    results = bg.glm("y ~ x", data).fit("mle")
    sigma = np.sqrt(ols.ssr / 20)
    assert_allclose(results.summary_frame().loc["sigma"][:2], [sigma, sigma / 40**0.5], rtol=1e-6)
    assert_allclose(results.llf, ols.llf)


def test_frequency_weights_count_in_the_totals(data):
    weighted = bg.glm("count ~ x", data, "poisson", freq_weights="n").fit("mle")
    repeated = bg.glm("count ~ x", data.loc[data.index.repeat(data.n)], "poisson").fit("mle")
    for name in "nobs", "llf", "deviance":
        assert_allclose(getattr(weighted, name), getattr(repeated, name))


def test_quantile_residuals_of_counts_are_normal():
    rng = np.random.default_rng(1)
    x = rng.normal(size=3000)
    results = bg.glm("y ~ x", {"x": x, "y": rng.poisson(np.exp(x / 2))}, "poisson").fit()
    assert stats.kstest(results.resid_quantile, "norm").pvalue > 0.01


def test_missing_moments_are_nan_with_a_note(data):
    flat = bg.priors.Flat()
    family = bg.families.Gaussian(sigma=bg.priors.LogNormal(0, 3))
    model = bg.glm("y ~ x", data, family, prior=flat, prior_intercept=flat)
    vars(model)["undefined_moments"] = lambda fit: {"x": 1, "Intercept": 2}
    results = model.fit()
    frame = results.summary_frame()
    assert frame["mean"].isna().tolist() == [False, True, False]
    assert frame["sd"].isna().tolist() == [True, True, False]
    assert frame[["median", "lower", "upper"]].notna().all(axis=None)
    assert results.cov_params().isna().all(axis=None)
    assert any("of x " in note and "no mean" in note for note in results.diagnostics.notes)
    assert "NaN" in results.summary().as_text()


def test_evidence_says_why_it_is_undefined_or_doubtful(linear, data):
    with pytest.raises(UndefinedError, match="Flat"):
        _ = linear.log_marginal_likelihood
    with pytest.raises(UndefinedError, match="mle"):
        _ = bg.glm("y ~ x", data).fit("mle").log_marginal_likelihood_se
    fit = dataclasses.replace(linear.fit, find_evidence=Evidence(-3.0, 0.5, "It is rough."))
    doubtful = Results(linear.model, fit)
    with pytest.warns(AccuracyWarning, match="It is rough"):
        assert doubtful.log_marginal_likelihood == -3
    assert "It is rough." in doubtful.summary().notes


def test_a_failed_check_shows_everywhere(linear):
    check = Check(False, "Too skewed; use more draws.", {"skewness": 0.9})
    results = Results(
        linear.model, dataclasses.replace(linear.fit, check=check), lambda: ("Mind.",)
    )
    assert not results.diagnostics.reliable
    assert results.diagnostics.notes == (check.verdict, "Mind.")
    for shown in results, results.diagnostics, results.summary():
        assert "NOT RELIABLE" in repr(shown)


def test_results_are_immutable_and_pickle(data):
    results = bg.glm("event ~ x", data, "binomial").fit()
    before = results.summary().as_text()
    for handed_out in results.params, results.summary_frame(), results.fittedvalues:
        handed_out.iloc[0] = 99.0
    with pytest.raises(AttributeError):
        results.fit = None
    assert results.summary().as_text() == before
    assert pickle.loads(pickle.dumps(results)).summary().as_text() == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda results: results.conf_int(5), "alpha"),
        (lambda results: results.summary_frame(float("nan")), "alpha"),
        (lambda results: results.credible_interval(95), "prob"),
        (lambda results: results.credible_interval(kind="hpd"), "'eti' or 'hdi'"),
        (lambda results: results.sample(0), "draws"),
        (lambda results: results.sample(10**10), "limit"),
        (lambda results: results.sample(5, seed=-1), "seed"),
        (lambda results: results.predict(which="response"), "'mean' or 'linear'"),
        (lambda results: results.summary(labels={"nope": "x"}), "'nope'"),
    ],
)
def test_bad_arguments_are_named(linear, call, message):
    with pytest.raises(InputError, match=message):
        call(linear)
