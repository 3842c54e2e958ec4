"""Each kind of response through prediction, effects, checks, comparison, plots and saving."""

from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayesglm as bg
from bayesglm.errors import FitError, InputError, PriorError, UndefinedError

ROWS = 400


def simulated():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(2, 1, ROWS), "w": rng.normal(size=ROWS)})
    data = data.assign(f=rng.choice([*"ab"], ROWS), g=rng.integers(0, 8, ROWS), years=2.0)
    eta = 0.5 * data.x - 0.4 * (data.f == "b")
    some = rng.random(ROWS) > special.expit(data.w - 0.8)
    time, end = np.exp(eta) * rng.weibull(2.5, ROWS), rng.uniform(1, 9, ROWS)
    return data.assign(
        count=some * rng.poisson(2 * np.exp(eta) * rng.gamma(3, 1 / 3, ROWS)),
        amount=some * time,
        rating=np.searchsorted([0, 1, 2], eta + rng.logistic(size=ROWS)),
        wins=rng.binomial(12, rng.beta(4 * special.expit(eta), 4 * special.expit(-eta))),
        time=np.minimum(time, end),
        event=time < end,
    )


DATA = simulated()
NEW = DATA[:4]
ZERO = {"zero_formula": "~ w"}
MODELS = {
    "ordinal": ("rating", {}),
    "zero_inflated_poisson": ("count", {}),
    "zero_inflated_negative_binomial": ("count", ZERO | {"dispersion_formula": "~ f"}),
    "hurdle_poisson": ("count", ZERO | {"exposure": "years"}),
    "hurdle_negative_binomial": ("count", ZERO),
    "hurdle_gamma": ("amount", ZERO),
    "hurdle_log_normal": ("amount", ZERO),
    "beta_binomial": ("cbind(wins, 12 - wins)", {}),
    "weibull": ("Surv(time, event)", {"parameter_formulas": {"shape": "~ w"}}),
    "log_logistic": ("Surv(time / 4, time, event)", {}),
    "log_normal": ("interval(floor(time), floor(time) + 1)", {}),
    "gaussian": ("censored(amount, lower=0)", {}),
}
each_family = pytest.mark.parametrize("name", MODELS)


def model_of(name, data=DATA):
    left, options = MODELS[name]
    return bg.glm(f"{left} ~ x + f", data, name, **options)


@cache
def fitted(name):
    return model_of(name).fit()


@each_family
def test_predict_is_the_mean_of_simulate(name):
    fit = fitted(name)
    drawn, mean = fit.simulate(NEW, 20_000).to_numpy(float), fit.predict(NEW)
    frame = fit.get_prediction(NEW).summary_frame()
    assert_allclose(frame["mean"], mean, rtol=1e-3)
    if name == "ordinal":
        assert_allclose(mean.sum(axis=1), 1)
        assert_allclose(mean, (drawn[..., None] == np.arange(4)).mean(axis=1), atol=0.015)
        return
    drawn = drawn / (12 if name == "beta_binomial" else 1)
    assert_allclose((mean - drawn.mean(axis=1)) / drawn.std(axis=1), 0, atol=4 / 20_000**0.5)
    for column, level in ("obs_ci_lower", 0.025), ("obs_ci_upper", 0.975):
        limit = frame[[column]].to_numpy()
        assert ((drawn < limit - 1e-9).mean(axis=1) < level + 0.005).all()
        assert ((drawn <= limit + 1e-9).mean(axis=1) > level - 0.005).all()
    limits = np.quantile(fit.sample_predictions(NEW, 20_000), [0.025, 0.975], axis=1).T
    gaps = frame[["mean_ci_lower", "mean_ci_upper"]] - limits
    assert_allclose(gaps.div(frame["mean_se"], axis=0), 0, atol=0.15)


@each_family
def test_effects_are_differences_of_predictions(name):
    fit = fitted(name)
    found = fit.get_margeff(data=NEW).summary_frame()["mean"]
    for variable in {"x", "w"} & set(fit.model.table.data):
        up, down = (fit.predict(NEW.assign(**{variable: NEW[variable] + h})) for h in (0.05, -0.05))
        own = found[[each.endswith(variable) for each in found.index]]
        assert_allclose(own, np.atleast_1d((up - down).mean()) / 0.1, rtol=0.02, atol=1e-3)
    assert "ratio" in str(fit.contrast("f", data=NEW)) or name == "gaussian"


@each_family
def test_one_density_serves_the_fit_loo_and_new_rows(name):
    fit = fitted(name)
    inside = fit.log_predictive_density()
    assert_allclose(fit.log_predictive_density(NEW), inside[:4], atol=5e-3)
    assert inside.sum() == pytest.approx(fit.llf, abs=4)
    assert 0 < inside.sum() - fit.loo().elpd < 4 * len(fit.summary_frame())


def test_the_family_that_made_the_data_compares_best():
    names = "hurdle_log_normal", "hurdle_gamma"
    assert bg.compare({name: fitted(name) for name in names}).index[0] == "hurdle_gamma"
    times = {
        name: fitted("weibull").model.replace(family=name, parameter_formulas=None).fit()
        for name in ("log_normal", "weibull")
    }
    assert bg.compare(times).index[0] == "weibull"


@each_family
@pytest.mark.parametrize("remove_data", [False, True])
def test_a_saved_fit_answers_alike(name, remove_data, tmp_path):
    fit = fitted(name)
    fit.save(tmp_path / "fit", remove_data=remove_data)
    loaded = bg.load(tmp_path / "fit")
    assert str(loaded.summary()) == str(fit.summary())
    assert_allclose(loaded.predict(NEW), fit.predict(NEW))
    assert_allclose(loaded.log_predictive_density(NEW), fit.log_predictive_density(NEW))


@each_family
def test_partitions_and_batches_give_the_same_fit(name):
    frames = pytest.importorskip("dask.dataframe")
    whole = fitted(name)
    parts = model_of(name, frames.from_pandas(DATA, npartitions=2))
    pd.testing.assert_frame_equal(parts.prior_summary(), whole.model.prior_summary())
    assert_allclose(parts.fit("mle").params, whole.model.fit("mle").params, rtol=1e-5)
    updated = model_of(name, DATA[:300]).fit().update(DATA[300:])
    assert_allclose((updated.params - whole.params) / whole.bse, 0, atol=0.15)


@each_family
def test_checks_residuals_and_plots(name):
    fit = fitted(name)
    assert len(fit.check(draws=40).table) >= 4
    assert stats.kstest(fit.resid_quantile, "norm").pvalue > 0.01 or name not in (
        "ordinal",
        "zero_inflated_negative_binomial",
        "beta_binomial",
        "weibull",
    )
    assert fit.model.simulate(3).shape == (ROWS, 3)
    for figure in fit.plot_fit("f"), fit.plot_coefficients(), fit.plot_diagnostics("qq"):
        assert figure.axes[0].collections
        plt.close(figure)


def test_the_parts_of_a_hurdle():
    fit = fitted("hurdle_poisson").model.fit("mle")
    b = fit.params
    zero = special.expit(b["zero:Intercept"] + b["zero:w"] * NEW.w)
    mu = 2 * np.exp(b["Intercept"] + b["x"] * NEW.x + b["f[T.b]"] * (NEW.f == "b"))
    assert_allclose(fit.predict(NEW, which="zero"), zero)
    assert_allclose(fit.predict(NEW, which="conditional"), mu / -np.expm1(-mu))
    assert_allclose(fit.predict(NEW.assign(years=9), which="zero"), zero)
    assert "Zero part: odds ratios of any zero" in str(fit.summary(exp=True))
    with pytest.raises(InputError, match="which"):
        fit.predict(which="median")


def test_a_median_time_halves_the_survival_curve():
    fit = fitted("weibull").model.fit("mle")
    twice = model_of("log_normal", pd.concat([DATA[:30]] * 2)).fit()
    assert_allclose(*twice.predict().to_numpy().reshape(2, -1))
    assert len(twice.most_informative(NEW, 2)) == 2
    curves = fit.survival(NEW, fit.predict(NEW, which="median"))["survival"].to_numpy()
    assert_allclose(np.diag(curves.reshape(4, 4)), 0.5)
    figure = fit.plot_survival(by="f")
    assert len(figure.axes[0].lines) == 4
    plt.close(figure)
    with pytest.raises(UndefinedError, match="resid_quantile"):
        _ = fit.resid_response


def test_an_ordinal_predictor_has_no_intercept():
    fit = fitted("ordinal")
    expected = fit.params["x"] * NEW.x + fit.params["f[T.b]"] * (NEW.f == "b")
    assert_allclose(fit.predict(NEW, which="linear"), expected)
    assert_allclose(fit.sample_predictions(NEW, 4000, "linear").mean(axis=1), expected, atol=0.02)


def test_a_hurdle_is_two_separate_models_with_groups_in_each():
    both = bg.glm("amount ~ x", DATA, "hurdle_gamma", zero_formula="~ w + (1 | g)").fit()
    alone = bg.glm("I(amount == 0) ~ w + (1 | g)", DATA, "binomial").fit().summary_frame()
    names = {name: f"zero:{name}" for name in alone.index}
    names["prior_scale[(1 | g)]"] = "prior_scale[zero:(1 | g)]"
    found = both.summary_frame().loc[list(names.values())].set_axis(alone.index)
    assert_allclose((found["mean"] - alone["mean"]) / alone["sd"], 0, atol=0.1)
    assert len(both.group_effects()) == 8


def test_the_zero_part_is_predicted_beside_groups_in_the_rest():
    fit = bg.glm("amount ~ x + (1 | g)", DATA, "hurdle_log_normal", zero_formula="~ w").fit()
    b = fit.sample(20_000)
    expected = special.expit(b[["zero:Intercept", "zero:w"]] @ np.array([np.ones(4), NEW.w])).mean()
    assert_allclose(fit.predict(NEW, which="zero"), expected, atol=2e-3)


def test_a_level_that_never_passes_one_has_no_estimate_past_a_hurdle():
    data = DATA.assign(count=DATA["count"].where(DATA.f == "a", DATA["count"].clip(upper=1)))
    model = bg.glm("count ~ f", data, "hurdle_poisson")
    with pytest.raises(FitError, match="Level 'b' of 'f' has no count above 1"):
        model.fit("mle")
    assert "the prior sets its size" in " ".join(model.fit().diagnostics.notes)


@pytest.mark.parametrize(
    ("family", "count"),
    [("hurdle_poisson", 0), ("zero_inflated_poisson", 0), ("zero_inflated_poisson", 3)],
)
def test_maximum_likelihood_refuses_a_zero_part_that_is_certain(family, count):
    data = DATA.assign(count=DATA["count"].where(DATA.f == "a", count))
    with pytest.raises(FitError, match=f"runs to 0 or 1 in {(DATA.f == 'b').sum()} rows"):
        bg.glm("count ~ x", data, family, zero_formula="~ f").fit("mle")


def test_a_shared_zero_part_is_the_formula_with_an_intercept_alone():
    prior = {"prior_zero": bg.priors.Normal(-2, 0.2)}
    shared, written = (
        bg.glm("count ~ x", DATA, "hurdle_poisson", zero_formula=text, **prior).fit()
        for text in (None, "~ 1")
    )
    pd.testing.assert_frame_equal(shared.summary_frame(), written.summary_frame(), atol=1e-3)
    assert shared.log_marginal_likelihood == pytest.approx(
        written.log_marginal_likelihood, abs=0.01
    )


def test_any_parameter_takes_a_formula():
    family, formulas = bg.families.StudentT(df=None), {"df": "~ f", "sigma": "~ w"}
    priors = {"df": {"f": bg.priors.Normal(0, 0.3)}}
    model = bg.glm("time ~ x", DATA, family, parameter_formulas=formulas, parameter_priors=priors)
    assert model.prior_summary().loc["df:f[T.b]", "scale"] == 0.3
    fit = model.fit()
    b = fit.params
    df = np.exp(b["df:Intercept"] + b["df:f[T.b]"] * (DATA.f == "b"))
    sigma = np.exp(b["sigma:Intercept"] + b["sigma:w"] * DATA.w)
    expected = stats.t(df, b["Intercept"] + b["x"] * DATA.x, sigma).logpdf(DATA.time).sum()
    assert fit.llf == pytest.approx(expected)


@pytest.mark.parametrize(
    ("family", "options", "error", "message"),
    [
        ("poisson", ZERO, InputError, "no parameter 'zero' for zero_formula"),
        ("hurdle_poisson", {"dispersion_formula": "~ w"}, InputError, "no extra parameter"),
        ("negative_binomial", {"parameter_formulas": {"a": "~ w"}}, InputError, "It has 'alpha'"),
        ("hurdle_poisson", ZERO | {"parameter_formulas": {"zero": "~ x"}}, InputError, "Keep one"),
        ("poisson", {"prior_zero": bg.priors.Normal(0, 1)}, PriorError, "there is none"),
    ],
)
def test_a_formula_for_no_parameter_is_refused(family, options, error, message):
    with pytest.raises(error, match=message):
        bg.glm("count ~ x", DATA, family, **options)


@pytest.mark.parametrize(
    ("left", "family", "advice"),
    [
        ("count", "poisson", "family='zero_inflated_negative_binomial'"),
        ("count", "zero_inflated_poisson", "family='zero_inflated_negative_binomial'"),
        ("censored(count, upper=20)", "poisson", "family='negative_binomial'"),
        ("cbind(wins, 12 - wins)", "binomial", "family='beta_binomial'"),
    ],
)
def test_check_names_the_family_to_try(left, family, advice):
    assert advice in " ".join(bg.glm(f"{left} ~ x + f", DATA, family).fit().check(draws=200).notes)


def test_a_zero_part_does_not_hide_the_spread_of_the_counts():
    rng = np.random.default_rng(1)
    some = rng.random(700) < 0.25
    for shape, misfit in (5, True), (1e9, False):
        counts = some * rng.poisson(rng.gamma(shape, 6 / shape, 700))
        found = bg.glm("y ~ 1", {"y": counts}, "hurdle_poisson").fit().check(draws=200)
        assert ("hurdle_negative_binomial" in " ".join(found.notes)) == misfit
        positive = counts[counts > 0]
        law = stats.poisson(positive.mean())  # its zeros are too few to matter
        expected = positive.var() / law.var()
        assert found.table.loc["dispersion", "observed"] == pytest.approx(expected, rel=0.03)
