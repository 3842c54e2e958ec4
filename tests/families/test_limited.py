"""Censoring, intervals, truncation and delayed entry, against scipy.stats."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayesglm as bg
from bayesglm.analysis.survival import kaplan_meier
from bayesglm.errors import DataError, FitError, FormulaError, InputError

DATA = pd.DataFrame(
    {
        "y": [1.0, 2, 3, 5, 8, 9],
        "seen": [1, 0, 1, 0, 1, 1],
        "entry": [0.0, 1, 2, 0, 3, 0],
        "low": [np.nan, 2, 1, 4, 8, 7],
        "high": [2, 2, 4, np.inf, 11, np.nan],
    }
)
LAWS = {
    "gaussian": stats.norm,
    "student_t": lambda mu, sigma: stats.t(4, mu, sigma),
    "laplace": stats.laplace,
    "gamma": lambda mu, shape: stats.gamma(shape, scale=mu / shape),
    "inverse_gaussian": lambda mu, phi: stats.invgauss(mu * phi, scale=1 / phi),
    "weibull": lambda mu, shape: stats.weibull_min(shape, scale=mu),
    "log_logistic": lambda mu, shape: stats.fisk(shape, scale=mu),
    "log_normal": lambda mu, sigma: stats.lognorm(sigma, scale=mu),
    "poisson": lambda mu, _: stats.poisson(mu),
    "negative_binomial": lambda mu, alpha: stats.nbinom(1 / alpha, 1 / (1 + alpha * mu)),
}


def likelihoods(law):
    y, seen, entry, low, high = DATA.fillna({"low": -np.inf, "high": np.inf}).to_numpy().T
    step = hasattr(law.dist, "pmf")  # the ends of a count's interval are included
    density = law.pmf(y) if step else law.pdf(y)
    censored = np.where(y <= 2, law.cdf(2), np.where(y >= 8, law.sf(8 - step), density))
    return {
        "Surv(y, seen)": np.where(seen, density, law.sf(y)),
        "Surv(entry, y, seen == 1)": np.where(seen, density, law.sf(y)) / law.sf(entry),
        "censored(y, lower=2, upper=8)": censored,
        "interval(low, high)": np.where(low == high, density, law.cdf(high) - law.cdf(low - step)),
        "truncated(y, lower=1, upper=10)": density / (law.cdf(10) - law.cdf(1 - step)),
        "truncated(truncated(y, lower=1), upper=10)": density / (law.cdf(10) - law.cdf(1 - step)),
        "truncated(Surv(entry, y, seen), upper=12)": (
            np.where(seen, density, law.sf(y) - law.sf(12)) / (law.sf(entry) - law.sf(12))
        ),
        "truncated(censored(y, 2, 8), upper=12)": (censored - law.sf(12) * (y >= 8)) / law.cdf(12),
    }


@pytest.mark.parametrize("name", LAWS)
def test_each_form_has_its_likelihood_and_derivatives(name):
    mu = np.linspace(2.2, 6.1, len(DATA))
    for left, expected in likelihoods(LAWS[name](mu, 1.3)).items():
        model = bg.glm(f"{left} ~ 1", DATA, name)
        family, y = model.family, model.response.y
        eta = [family.link(mu), *[np.log([1.3])] * len(family.free_extras)]
        assert_allclose(family.log_density(y, eta), np.log(expected), rtol=1e-9, err_msg=left)
        jet = family.evaluate(y, eta, None, 2)
        for a in range(len(eta)):
            moved = [each + np.array([[1e-4], [-1e-4]]) * (a == b) for b, each in enumerate(eta)]
            both = family.evaluate(y, moved, None, 1)
            pairs = zip(
                (jet.gradient[a], *jet.hessian[a]), (both.value, *both.gradient), strict=True
            )
            for found, (up, down) in list(pairs)[: None if family.smooth else 1]:
                assert_allclose(found, (up - down) / 2e-4, rtol=1e-5, atol=1e-5, err_msg=left)


def test_far_tails_do_not_cancel():
    data = pd.DataFrame({"low": [40.0, -41, 60], "high": [41, -40, np.inf]})
    model = bg.glm("interval(low, high) ~ 1", data, bg.families.Gaussian(sigma=1))
    jet = model.family.evaluate(model.response.y, [np.zeros(3)], None, 2)
    assert_allclose(jet.value, stats.norm.logsf([40, 40, 60]))
    assert_allclose(jet.gradient[0], [40, -40, 60], rtol=1e-3)
    model = bg.glm("censored(y, upper=60) ~ 1", {"y": [60, 1]}, "poisson")
    found = model.family.log_density(model.response.y, [np.zeros(2)])
    assert found[0] == pytest.approx(np.log(stats.poisson.sf(59, 1)))


@pytest.mark.parametrize(
    ("name", "extra", "side", "limit"),
    [
        ("poisson", 1.0, "upper", 10_000),
        ("poisson", 1.0, "lower", 2000),
        ("poisson", 1.0, "lower", 0),
        ("negative_binomial", 1e-3, "upper", 20_000),
        ("gamma", 2.0, "upper", 3e6),
        ("gamma", 500.0, "lower", 100),
        ("inverse_gaussian", 1e-3, "lower", 0.5),
        ("laplace", 2.0, "upper", 9000),
    ],
)
def test_a_tail_too_small_for_a_float_has_its_logarithm(name, extra, side, limit):
    model = bg.glm(f"censored(y, {side}={limit}) ~ 1", {"y": [limit, 5000]}, name)
    family, sign = model.family, 1 if side == "upper" else -1

    def summed(mu):
        law = LAWS[name](mu, extra)
        if family.discrete:
            return special.logsumexp(law.logpmf(limit + sign * np.arange(2000)))
        ends = limit * (1 + sign * np.r_[0, np.geomspace(1e-8, 0.5, 4000)])
        x = (ends[1:] + ends[:-1]) / 2
        logs = -np.abs(x - mu) / extra - np.log(2 * extra) if name == "laplace" else law.logpdf(x)
        return special.logsumexp(logs, b=np.abs(np.diff(ends)))

    mu = np.array([[4999.0], [5000], [5001]])
    eta = [family.link(mu), *[np.log([extra])] * len(family.free_extras)]
    down, middle, up = map(summed, mu[:, 0])
    assert middle < -700
    assert family.log_density(model.response.y, eta)[1, 0] == pytest.approx(middle, abs=0.01)
    slope = family.evaluate(model.response.y, eta, None, 2).gradient[0][1, 0]
    assert slope == pytest.approx((up - down) / (eta[0][2, 0] - eta[0][0, 0]), rel=1e-3)


@pytest.mark.parametrize("limit", [0.5, 12])
def test_quantile_residuals_far_in_a_truncated_tail(limit):
    law = stats.truncnorm(limit, np.inf)
    y = law.ppf([0.01, 0.3, 0.8, 0.999])
    model = bg.glm(f"truncated(y, lower={limit}) ~ 1", {"y": y}, bg.families.Gaussian(sigma=1))
    assert_allclose(model.family.cdf_step(model.response.y, [np.zeros(4)], None), [law.cdf(y)] * 2)
    y, law = np.ceil(limit) + np.array([0, 1, 3]), stats.poisson(0.1)
    model = bg.glm(f"truncated(y, lower={limit}) ~ 1", {"y": y}, "poisson")
    found = model.family.cdf_step(model.response.y, [np.log([0.1] * 3)], None)
    assert_allclose(found, 1 - law.sf([y - 1, y]) / law.sf(y[0] - 1), atol=1e-12)


def test_a_note_says_when_the_mean_time_rests_on_the_far_tail():
    for shape, noted in (1.3, True), (4, False):
        time = stats.fisk(shape).ppf(np.linspace(0.005, 0.995, 100))
        fit = bg.glm("Surv(pmin(t, 2), t < 2) ~ 1", {"t": time}, "log_logistic").fit()
        assert ("which='median'" in " ".join(fit.diagnostics.notes)) == noted


def test_a_mean_time_is_infinite_only_if_a_long_run_would_find_it_so():
    time = stats.fisk(3).ppf(np.linspace(0.02, 0.98, 25))
    fit = bg.glm("t ~ 1", {"t": time}, "log_logistic").fit("importance", draws=50_000)
    assert fit.fit.posterior.values[:, 1].min() < 0
    # Quadrature over the log median and the log shape, under the default priors.
    eta, shape = np.linspace(-1, 1, 201)[:, None], np.exp(np.linspace(0.1, 2.5, 201))
    logs = stats.fisk.logpdf(time[:, None, None], shape, scale=np.exp(eta)).sum(axis=0)
    logs += stats.norm.logpdf(eta, 0, 2.5) + stats.norm.logpdf(np.log(shape), 0, 1.5)
    weights, means = special.softmax(logs), np.exp(eta) / np.sinc(1 / shape)
    mean = (weights * means).sum()
    found = fit.get_prediction().summary_frame().iloc[0]
    assert_allclose(found["mean"], mean, rtol=0.004)
    assert_allclose(found["mean_se"], np.sqrt((weights * (means - mean) ** 2).sum()), rtol=0.05)

    fit = bg.glm("t ~ 1", {"t": time**3}, "log_logistic").fit()
    with pytest.warns(bg.AccuracyWarning, match="log-logistic shape of 1 or less"):
        assert np.isinf(fit.predict()).all()


def test_large_counts_that_are_censored_far_from_their_average():
    x = np.linspace(0, 1, 50)
    y = np.random.default_rng(0).poisson(np.exp(7 + 3 * x)).clip(max=15_000)
    fit = bg.glm("censored(y, upper=15000) ~ x", {"x": x, "y": y}, "poisson").fit("mle")
    assert_allclose(fit.params, [7, 3], atol=0.02)


def test_the_upper_tails_of_beta_and_tweedie_keep_their_digits():
    found = bg.families.Beta(precision=100).sf(0.9, [special.logit(np.array([0.2]))])
    assert_allclose(found, stats.beta.sf(0.9, 20, 80))
    y, events = np.array([0, 1, 5, 40, 400]), np.arange(1, 2000)[:, None]
    found = bg.families.Tweedie(dispersion=1, power=1.5).sf(y, [np.log([4.0])])
    assert_allclose(found, (stats.poisson.pmf(events, 4) * stats.gamma.sf(y, events)).sum(axis=0))


@pytest.mark.parametrize(
    ("left", "name"),
    [
        ("Surv(`in days`, seen)", "in days"),
        ("Surv(entry, y, event=seen == 1)", "y"),
        ("Surv(event=pmax(seen, 0), time=y)", "y"),
        ("truncated(censored(y, upper=8), lower=1)", "y"),
        ("Surv(y / 7, seen)", "Surv(y / 7, seen)"),
    ],
)
def test_a_response_is_named_by_its_column(left, name):
    data = DATA.assign(**{"in days": DATA.y})
    assert bg.glm(f"{left} ~ 1", data, "weibull").response_name == name


def test_a_censored_exponential_has_its_closed_form():
    data = bg.datasets.load("lung").assign(entry=lambda d: d.days // 3)
    fit = bg.glm(
        "Surv(entry, days, died) ~ 1",
        data,
        "exponential",
        prior=None,
        prior_intercept=bg.priors.Flat(),
    ).fit()
    deaths, at_risk = data.died.sum(), (data.days - data.entry).sum()
    rate = stats.gamma(deaths, scale=1 / at_risk)
    curve, times = fit.survival(data[:1], [100, 700]), np.array([100, 700])
    assert_allclose(curve["survival"], (1 + times / at_risk) ** -deaths, rtol=2e-3)
    assert_allclose(
        curve[["lower", "upper"]], np.exp(-np.outer(times, rate.ppf([0.975, 0.025]))), rtol=1e-2
    )
    spell, censored = data.days - data.entry, data.died == 0
    expected = -deaths * np.log1p(spell[censored] / at_risk)
    assert_allclose(fit.log_predictive_density()[censored], expected, atol=5e-3)
    assert "164 events, 63 censored, 227 with delayed entry" in str(fit.summary())


def test_the_kaplan_meier_estimate_is_scipys_and_allows_delayed_entry():
    data = bg.datasets.load("lung")
    times, found = kaplan_meier(bg.glm("Surv(days, died) ~ 1", data, "weibull").rows.observed)
    expected = stats.ecdf(stats.CensoredData.right_censored(data.days, data.died == 0)).sf
    assert_allclose(found, expected.evaluate(times))
    # At 1, 3, 8 and 9 there are 3, 3, 2 and 1 at risk.
    _, found = kaplan_meier(bg.glm("Surv(entry, y, seen) ~ 1", DATA, "weibull").rows.observed)
    assert_allclose(found, [2 / 3, 2 / 3, 4 / 9, 4 / 9, 2 / 9, 0])


def test_check_tells_a_wrong_distribution_from_a_right_one():
    rng = np.random.default_rng(0)
    time, end = rng.weibull(1.5, 1500), rng.uniform(0.2, 3, 1500)
    data = {"time": np.minimum(time, end), "event": time < end}
    right, wrong = (
        bg.glm("Surv(time, event) ~ 1", data, name).fit().check(draws=200).table["misfit"]
        for name in ("weibull", "log_normal")
    )
    assert not right.any()
    assert wrong["skewness"]


@pytest.mark.parametrize(
    ("left", "message"),
    [
        ("Surv(y, seen + 1)", r"0/1 or Boolean, but holds 1.*status == 2"),
        ("Surv(y - 1, seen)", r"positive times; see row 0 \(0\)"),
        ("Surv(entry + 1, y, seen)", "entry before its exit; see rows 0"),
        ("interval(y, entry)", "low end first"),
        ("truncated(y, lower=2)", r"within its limits; see row 0 \(1\)"),
        ("censored(y)", "there is no limit"),
        ("censored(y, 5, 2)", "lower must be less than upper"),
        ("censored(entry, lower=0)", "within the range of the weibull family"),
    ],
)
def test_impossible_rows_are_refused(left, message):
    with pytest.raises(DataError, match=message):
        bg.glm(f"{left} ~ 1", DATA, "weibull")


def test_what_cannot_be_fitted_is_refused():
    with pytest.raises(InputError, match="needs a family for one column of numbers"):
        bg.glm("Surv(y, seen) ~ 1", DATA, "binomial")
    with pytest.raises(FormulaError, match="also among the predictors"):
        bg.glm("Surv(y, seen) ~ y", DATA, "weibull")
    data = DATA.assign(arm=[*"abab", "c", "c"])
    with pytest.raises(FitError, match="of 'arm' has no events in 2 rows"):
        bg.glm("Surv(y, seen) ~ arm", data, "weibull").fit("mle")
