"""`groups=`, `unseen=`, `back_transform=` and many rows, against plain NumPy on `sample()`."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special, stats

import bayesglm as bg
from bayesglm.analysis import agreement, averages, classes, derived, shortcuts, sigma, training
from bayesglm.analysis.back_transform import BackTransform
from bayesglm.analysis.means import far_tailed
from bayesglm.analysis.new_rows import NewRows
from bayesglm.analysis.predictive import Predictive
from bayesglm.analysis.predictive_model import PredictiveModel
from bayesglm.analysis.skews import Skews
from bayesglm.linalg.matrix import Dense, Mixed, Sparse
from bayesglm.posterior.draws import DrawnMarginals, Draws
from bayesglm.posterior.hermite import HermiteCurves
from bayesglm.posterior.normals import NormalMixtures, Normals
from bayesglm.priors.densities import NormalDensity
from benchmarks.prediction import FIXED, table

NEW = pd.DataFrame({"x": [-1.5, 0.0, 2.0]})
X = NEW["x"].to_numpy()
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(40)
WEIGHTS = WEIGHTS / WEIGHTS.sum()


def simulated(n_rows, n_groups, seed=0):
    rng = np.random.default_rng(seed)
    x, g = rng.normal(size=n_rows), rng.integers(n_groups, size=n_rows)
    f = rng.choice(list("abc"), n_rows, p=[0.6, 0.3, 0.1])
    effects = rng.multivariate_normal([0, 0], [[1, 0.4], [0.4, 0.25]], n_groups)
    eta = -0.5 + 0.7 * x + effects[g, 0] + 0.5 * (f == "b")
    return pd.DataFrame(
        {
            "x": x,
            "g": g,
            "h": rng.integers(8, size=n_rows),
            "f": f,
            "event": 1 * (eta + rng.logistic(size=n_rows) > 0),
            "count": rng.poisson(np.exp(eta)),
            "y": np.exp(0.5 * eta + 0.6 * rng.normal(size=n_rows)),
            "z": eta + effects[g, 1] * x + 0.5 * rng.normal(size=n_rows),
        }
    )


DATA = simulated(600, 30)


@pytest.fixture(scope="module")
def logistic():
    return bg.glm("event ~ x + (1 | g)", DATA, "binomial").fit()


def drawn(results, draws=20_000):
    """Each parameter's draws as a column, and the common part of the predictor at `NEW`."""
    found = {name: each.to_numpy()[:, None] for name, each in results.sample(draws, 1).items()}
    return found, found["Intercept"] + found["x"] * X


def assert_describes(frame, values):
    """Within the accuracy targets: 0.05 sd for the mean and the sd, and 0.15 for the limits."""
    sd = values.std(axis=0)
    wanted = [values.mean(axis=0), sd, *np.quantile(values, [0.025, 0.975], axis=0)]
    errors = abs(frame.to_numpy().T[:4] - wanted) / sd
    assert errors[:2].max() < 0.05
    assert errors[2:].max() < 0.15


@pytest.mark.parametrize("groups", ["typical", "population", "new"])
def test_each_meaning_of_groups_needs_no_group_column(logistic, groups):
    theta, eta = drawn(logistic)
    sd = theta["prior_scale[(1 | g)]"]
    values = {
        "typical": special.expit(eta),
        "population": special.expit(eta[..., None] + sd[..., None] * NODES) @ WEIGHTS,
        "new": special.expit(eta + sd * np.random.default_rng(0).normal(size=sd.shape)),
    }[groups]
    frame = logistic.get_prediction(NEW, groups=groups).summary_frame()
    assert_describes(frame, values)
    assert f"groups={groups}" in str(frame)
    means = logistic.predict(NEW.assign(g=3), groups=groups)
    assert np.allclose(means, frame["mean"])
    assert f"groups={groups}" in str(means)
    joint = logistic.sample_predictions(NEW, 8000, groups=groups).to_numpy().T
    assert np.allclose(np.corrcoef(joint.T), np.corrcoef(values.T), atol=0.04)
    assert (abs(joint.mean(axis=0) - values.mean(axis=0)) < 0.05 * values.std(axis=0)).all()
    chance = values.mean(axis=0)
    assert np.allclose(logistic.simulate(NEW, 8000, groups=groups).mean(axis=1), chance, atol=0.02)
    density = logistic.log_predictive_density(NEW.assign(event=1), groups=groups)
    assert np.allclose(np.exp(density), chance, atol=0.006)


def test_a_new_level_is_shared_but_a_population_is_not(logistic):
    rows = pd.DataFrame({"x": np.zeros(200)})
    new, population = (
        logistic.simulate(rows, 500, groups=groups).mean().std() for groups in ("new", "population")
    )
    assert population < 0.07 < 0.15 < new
    joint = logistic.sample_predictions(rows[:3].assign(g=[100, 101, 100]), 500, "linear")
    assert np.allclose(joint.loc[0], joint.loc[2])
    assert joint.loc[0].corr(joint.loc[1]) < 0.2


def test_groups_by_variable_leave_the_other_variable_and_the_smooth():
    results = bg.glm("z ~ s(x) + (1 | g) + (1 | h)", DATA).fit()
    own = results.summary_frame()["mean"][[f"(1 | g)[{g}]" for g in DATA["g"]]].to_numpy()
    for rows in (None, DATA.drop(columns="g")):
        found = results.predict(rows, groups={"g": "typical"})
        assert np.allclose(found, results.predict() - own)
    with pytest.raises(bg.InputError, match="not a grouping variable"):
        results.predict(groups={"x": "typical"})
    with pytest.raises(bg.InputError, match="groups"):
        results.predict(groups="marginal")


def test_a_population_of_counts_is_lognormal():
    results = bg.glm("count ~ x + (1 | g)", simulated(2000, 400), "poisson").fit()
    theta, eta = drawn(results, 10_000)
    values = np.exp(eta + theta["prior_scale[(1 | g)]"] ** 2 / 2)
    assert_describes(results.get_prediction(NEW, groups="population").summary_frame(), values)


def test_correlated_slopes_give_a_new_level_their_covariance():
    results = bg.glm("I(exp(z / 4)) ~ x + (x | g)", DATA).fit()
    theta, eta = drawn(results)
    first, second = theta["prior_scale[(1 | g)]"], theta["prior_scale[(0 + x | g)]"] * X
    variance = first**2 + second**2 + 2 * theta["corr[Intercept, x | g]"] * first * second
    sd = np.sqrt(eta.var(axis=0) + variance.mean(axis=0))
    frame = results.get_prediction(NEW, groups="new").summary_frame()
    assert np.allclose(frame["mean_se"], sd, rtol=0.05)
    joint = results.sample_predictions(NEW.assign(g=[100, 101, 102]), 8000)
    assert np.allclose(joint.std(axis=1), sd, rtol=0.05)

    results = bg.glm("log(exp_z) ~ x + (x | g)", DATA.assign(exp_z=np.exp(DATA["z"] / 2))).fit()
    theta, eta = drawn(results, 100_000)  # the sd of a long tail settles slowly
    first, second = theta["prior_scale[(1 | g)]"], theta["prior_scale[(0 + x | g)]"] * X
    variance = first**2 + second**2 + 2 * theta["corr[Intercept, x | g]"] * first * second
    prediction = results.get_prediction(NEW, groups="population", back_transform=True)
    values = np.exp(eta + (variance + theta["sigma"] ** 2) / 2)
    assert_describes(prediction.summary_frame(obs=False), values)


def test_a_new_time_of_a_series_has_its_stationary_variance():
    results = bg.glm("z ~ x + ar1(g)", DATA).fit()
    theta, eta = drawn(results)
    sd = np.sqrt(eta.var(axis=0) + np.mean(theta["prior_scale[ar1(g)]"] ** 2))
    frame = results.get_prediction(NEW, groups="new").summary_frame(obs=False)
    assert np.allclose(frame["mean_se"], sd, rtol=0.05)


def test_back_transform_with_known_noise_or_at_the_mode():
    results = bg.glm("log(y) ~ x", DATA, bg.families.Gaussian(sigma=0.8)).fit()
    frame = results.get_prediction(NEW, back_transform=True).summary_frame()
    assert_describes(frame, np.exp(drawn(results)[1] + 0.32))
    wanted = np.exp(results.mode["Intercept"] + results.mode["x"] * X + 0.32)
    assert np.allclose(results.predict(NEW, back_transform=True, plugin=True), wanted)


@pytest.mark.parametrize("n_rows", [25, 600])
@pytest.mark.parametrize(
    ("left", "inverse"),
    [
        ("log(y)", np.exp),
        ("np.log10(y + 2)", lambda t: 10**t - 2),
        ("log1p(y)", np.expm1),
        ("sqrt(y + 3)", lambda t: t**2 - 3),
        ("I(5 - y / 2)", lambda t: 2 * (5 - t)),
    ],
)
def test_back_transform_gives_the_mean_of_y(left, inverse, n_rows):
    results = bg.glm(f"{left} ~ x", DATA[:n_rows]).fit()
    theta, eta = drawn(results)
    values = inverse(eta[..., None] + theta["sigma"][..., None] * NODES) @ WEIGHTS
    frame = results.get_prediction(NEW, back_transform=True).summary_frame()
    assert_describes(frame, values)
    limits = results.get_prediction(NEW).summary_frame().iloc[:, 4:].to_numpy()
    assert np.allclose(frame.iloc[:, 4:], np.sort(inverse(limits)))
    assert np.allclose(
        results.simulate(NEW, 5, back_transform=True), inverse(results.simulate(NEW, 5))
    )


@pytest.mark.parametrize("n_new", [20, 3000])
@pytest.mark.parametrize("family", ["hurdle_poisson", "hurdle_gamma"])
def test_an_even_chance_of_zero_does_not_take_the_curve_of_the_link(family, n_new):
    """There the mean is straight in the zero part's predictor, and curved in the other's."""
    rng, counts = np.random.default_rng(0), family == "hurdle_poisson"
    x, new = rng.normal(size=40), np.linspace(-2, 2, n_new)
    y = 1 + rng.poisson(np.exp(0.5 + 0.3 * x)) if counts else rng.gamma(8, np.exp(0.3 * x) / 8)
    res = bg.glm("y ~ x", {"x": x, "y": y * (np.arange(40) % 2)}, family).fit()
    draws, some = res.sample(50_000, seed=1), slice(None, None, n_new // 20)
    mu = np.exp(draws[["Intercept"]].to_numpy() + np.outer(draws["x"], new[some]))
    means = mu / -np.expm1(-mu) if counts else mu
    means *= special.expit(-draws[["zero:Intercept"]].to_numpy())
    truth = np.c_[means.mean(0), means.std(0), np.quantile(means, [0.025, 0.975], axis=0).T]
    found = res.get_prediction({"x": new}).summary_frame(obs=False).to_numpy()[some]
    assert (abs(found - truth) / truth[:, [1]] < [0.05, 0.05, 0.15, 0.15]).all()


def test_a_population_at_even_odds_is_narrowed_by_the_spread_of_groups():
    rng, g = np.random.default_rng(0), np.arange(64) % 8
    res = bg.glm("y ~ (1 | g)", {"y": rng.permutation(64) % 2, "g": g}, "binomial").fit()
    draws, (nodes, weights) = res.sample(50_000, seed=1), special.roots_hermitenorm(30)
    eta = draws[["Intercept"]].to_numpy() + np.outer(draws["prior_scale[(1 | g)]"], nodes)
    means = special.expit(eta) @ weights / weights.sum()
    truth = np.r_[means.mean(), means.std(), np.quantile(means, [0.025, 0.975])]
    found = res.get_prediction({"g": [0]}, groups="population").summary_frame(obs=False)
    assert (abs(found.to_numpy() - truth) / truth[1] < [0.05, 0.05, 0.15, 0.15]).all()


def test_censored_rows_each_have_their_own_fitted_value():
    rng, x = np.random.default_rng(0), np.linspace(-2, 2, 30)
    data = {"t": np.exp(x) * rng.weibull(2, 30), "x": x, "seen": np.arange(30) % 2}
    res = bg.glm("Surv(t, seen) ~ x", data, "weibull").fit()
    draws = res.sample(50_000, seed=1)
    scales = np.exp(draws[["Intercept"]].to_numpy() + np.outer(draws["x"], x))
    means = scales * special.gamma(1 + 1 / draws[["shape"]].to_numpy())
    assert (abs(res.fittedvalues - means.mean(axis=0)) < 0.05 * means.std(axis=0)).all()


def test_back_transform_follows_the_noise_of_each_row():
    results = bg.glm("log(y) ~ x", DATA, dispersion_formula="~ f").fit()
    theta, eta = drawn(results)
    log_sigma = theta["sigma:Intercept"] + theta["sigma:f[T.c]"]
    frame = results.get_prediction(NEW.assign(f="c"), back_transform=True).summary_frame(obs=False)
    assert_describes(frame, np.exp(eta + np.exp(2 * log_sigma) / 2))
    with pytest.raises(bg.InputError, match="the column 'f'"):
        results.predict(NEW, back_transform=True)


def test_back_transform_gives_the_density_of_y_or_says_why_not():
    results = bg.glm("log(y) ~ x", DATA).fit()
    theta, eta = drawn(results)
    wanted = stats.lognorm.pdf(1.5, theta["sigma"], scale=np.exp(eta)).mean(axis=0)
    found = results.log_predictive_density(NEW.assign(y=1.5), back_transform=True)
    assert np.allclose(np.exp(found), wanted, rtol=0.01)
    for formula, family in ("I(1 / y) ~ x", "gaussian"), ("log(y) ~ x", bg.families.StudentT(df=4)):
        with pytest.raises(bg.UndefinedError, match="back_transform"):
            bg.glm(formula, DATA, family).fit().predict(NEW, back_transform=True)


@pytest.mark.parametrize("formula", ["z ~ x * f", "z ~ x + C(f, Sum)", "z ~ x:f", "z ~ x + wide"])
def test_an_unseen_level_gets_an_error_nan_or_the_average(formula):
    data = simulated(3000, 40).assign(wide=lambda d: d["g"].astype(str) + "th")
    name, results = "wide" if "wide" in formula else "f", bg.glm(formula, data).fit()
    new = pd.DataFrame({"x": [1.0, np.nan, 1.0], name: [data[name][0], "?", "?"]})
    with pytest.raises(bg.DataError):
        results.predict(new)
    known = results.predict(new[:1])[0]
    assert np.allclose(results.predict(new, unseen="nan"), [known, np.nan, np.nan], equal_nan=True)
    wanted = [known, np.nan, results.predict(data.assign(x=1.0)).mean()]
    found = results.get_prediction(new, unseen="average").summary_frame()["mean"]
    assert np.allclose(found, wanted, equal_nan=True)


@pytest.mark.parametrize("method", ["importance", "mcmc"])
def test_many_rows_keep_the_skew_of_a_thin_level(method):
    data = DATA[:200].assign(thin=np.arange(200) < 4)
    data.loc[data["thin"], "count"] = [0, 0, 0, 1]
    results = bg.glm("count ~ x + thin", data, "poisson").fit(method=method)
    rng = np.random.default_rng(0)
    new = pd.DataFrame({"x": rng.normal(size=20_000), "thin": np.arange(20_000) % 100 == 0})
    theta, some = results.sample(40_000).to_numpy(), new[:2000:20]
    design = pd.DataFrame({"Intercept": 1.0, "thin[T.True]": 1.0 * some["thin"], "x": some["x"]})
    values = np.exp(theta @ design[results.params.index].to_numpy().T)
    frame = results.get_prediction(new).summary_frame(obs=False)
    assert list(frame) == ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]
    assert_describes(frame.loc[some.index], values)


def test_very_many_rows_of_a_tiny_fit_get_a_finer_sketch():
    data, new = (
        pd.get_dummies(table("poisson", n_rows, 0, seed), drop_first=True, dtype=float)
        for n_rows, seed in [(100, 5), (20_000, 2)]
    )
    new = new.drop(columns=["y", "event", "f_g"])
    results = bg.glm(f"y ~ {' + '.join(new)}", data, "poisson").fit(method="importance")
    posterior, design = results.fit.posterior, np.c_[np.ones(len(new)), new]
    source = PredictiveModel(results.model.family, results.model.layout, posterior)
    survey = NewRows.of(results.model, new).rows.take(slice(0, 16_384))
    coarse, fine = (
        shortcuts._sketched(source, survey, n_rows, 0.05, np.random.default_rng(0)).reach
        for n_rows in (3000, 1_000_000)
    )
    assert fine > coarse > 0
    with warnings.catch_warnings(action="ignore", category=bg.AccuracyWarning):  # of far tails
        frame = results.get_prediction(new).summary_frame(obs=False)
    some = np.flatnonzero(~far_tailed(frame.to_numpy().T, 0.05, stand_in=True))[:24]
    values = np.exp(results.sample(200_000).to_numpy() @ design[some].T)
    assert_describes(frame.iloc[some], values)


@pytest.mark.parametrize(("family", "n_rows", "seed"), [("poisson", 100, 1), ("ordinal", 100, 3)])
def test_many_rows_of_a_tiny_fit_with_thin_levels_need_few_evaluations(
    family, n_rows, seed, monkeypatch
):
    data, new = table(family, n_rows, 0, seed), table(family, 30_000, 0, 2)
    new = new[new["f"].isin(data["f"])]
    results, evaluated, once_each = (
        bg.glm(f"y ~ {FIXED}", data, family).fit(),
        [],
        Predictive.once_each,
    )

    def counted(predictive, work):
        evaluated.append(predictive.n_rows)
        return once_each(predictive, work)

    monkeypatch.setattr(Predictive, "once_each", counted)
    source = shortcuts.quickened(
        PredictiveModel(results.model.family, results.model.layout, results.fit.posterior),
        NewRows.of(results.model, new).rows,
        0.05,
    )
    assert source.correction is not None
    with warnings.catch_warnings(action="ignore", category=bg.AccuracyWarning):  # of far tails
        frame = results.get_prediction(new).summary_frame(obs=False)
    assert sum(evaluated) < 100
    some = new.groupby("f", observed=True).head(2)
    values = results.sample_predictions(some, 100_000).to_numpy().reshape(len(some), -1, 100_000)
    for at in range(values.shape[1]):
        own = frame.xs(at, axis=1, level=1) if family == "ordinal" else frame
        assert_describes(own.loc[some.index], values[:, at].T)


def test_one_stray_row_does_not_cost_the_sketch(monkeypatch):
    results = bg.glm("event ~ x + f", DATA, "binomial").fit(method="importance")
    source = PredictiveModel(results.model.family, results.model.layout, results.fit.posterior)
    rows, summary = NewRows.of(results.model, simulated(3000, 30)).rows, shortcuts.mean_summary
    reach = shortcuts.quickened(source, rows, obs=True).reach

    def with_a_stray(own, alpha):
        found = summary(own, alpha)
        if own.source.posterior is not source.posterior:
            exact = summary(Predictive(source, own.block), alpha)
            at = exact[1].argmin()
            found[3, at] = exact[3, at] + 0.09 * exact[1, at]
        return found

    monkeypatch.setattr(shortcuts, "mean_summary", with_a_stray)
    assert shortcuts.quickened(source, rows, obs=True).reach >= reach > 0


@pytest.mark.parametrize("form", ["few columns", "centred levels", "sparse levels"])
def test_the_skewness_of_rows_is_that_of_a_sum_of_gammas(form):
    rng, n_levels = np.random.default_rng(0), 5 if form == "few columns" else 40
    shapes = rng.uniform(1, 8, 3 + 2 * n_levels)
    mixing = np.eye(len(shapes))
    mixing[3 : 3 + n_levels, 3 + n_levels :] += 0.8 * np.eye(n_levels)
    draws = Draws(rng.gamma(shapes, size=(32_768, len(shapes))) @ mixing, np.full(32_768, 2**-15))
    x, levels = rng.normal(size=(2000, 2)), np.eye(n_levels)[rng.integers(n_levels, size=2000)]
    rows = np.c_[np.ones(2000), x, levels - 0.02 * (form == "centred levels"), levels * x[:, :1]]
    matrix, at = Dense(rows.T), np.arange(len(shapes))
    if form == "sparse levels":
        matrix = Mixed(Dense(rows.T[:3]), Sparse(sparse.csr_array(rows[:, 3:])), at[:3], at[3:])
    loadings = rows @ mixing.T
    wanted = 2 * loadings**3 @ shapes / (loadings**2 @ shapes) ** 1.5
    found = Skews.of(draws, matrix, rng).at(matrix)[1][0]
    assert abs(found - wanted).max() < 0.15 < wanted.std()


def test_many_rows_of_a_sampled_fit_with_many_levels_need_few_evaluations(monkeypatch):
    data, new = table("poisson", 160, 40, 4), table("poisson", 20_000, 40, 2)
    new = new[new["f"].isin(data["f"])]
    results = bg.glm("y ~ x0 + f + (1 | g)", data, "poisson").fit("mcmc")
    evaluated, once_each = [], Predictive.once_each

    def counted(predictive, work):
        evaluated.append(predictive.n_rows)
        return once_each(predictive, work)

    monkeypatch.setattr(Predictive, "once_each", counted)
    with warnings.catch_warnings(action="ignore", category=bg.AccuracyWarning):  # of far tails
        frame = results.get_prediction(new).summary_frame(obs=False)
    assert sum(evaluated) < 400
    some = new[new["f"].isin(list("abcd"))]
    values = results.sample_predictions(some[:100], 50_000).to_numpy()
    assert_describes(frame.loc[some.index[:100]], values.T)


def test_a_stand_in_that_falls_short_is_taken_only_to_spare_a_long_wait(monkeypatch):
    results = bg.glm("event ~ x + f", DATA, "binomial").fit(method="importance")
    new = simulated(3000, 30)
    exact = results.get_prediction(new[:50]).summary_frame(obs=False)
    monkeypatch.setattr(agreement, "reach", lambda sds, errors: -1.0)
    monkeypatch.setattr(training, "_NEW_ROWS", (48, 128))
    assert np.allclose(results.get_prediction(new).summary_frame(obs=False)[:50], exact)
    monkeypatch.setattr(training, "_MOST_WORK", 1e6)
    with pytest.warns(bg.AccuracyWarning, match=r"stand-in .* off by up to 0\.\d+ posterior sds"):
        found = results.get_prediction(new).summary_frame(obs=False)[:50]
    assert 1e-6 < (found - exact).div(exact["mean_se"], axis=0).abs().max(axis=None) < 0.15


def test_the_rough_moments_of_a_very_uncertain_probability():
    center, sd = np.linspace(-6, 6, 13), np.full(13, 4.0)
    found = sigma.of_curves(special.ndtr, center, sd / 2, 0 * sd, np.empty(0), bounded=True)
    assert np.allclose(found[0], special.ndtr(center / np.sqrt(5)), atol=1e-4)


def test_many_rows_of_a_grouped_fit(logistic):
    new = simulated(5000, 30, seed=1)
    theta, some = logistic.sample(20_000), new[:60]
    effects = theta[[f"(1 | g)[{g}]" for g in some["g"]]].to_numpy()
    eta = theta[["Intercept"]].to_numpy() + theta[["x"]].to_numpy() * some["x"].to_numpy() + effects
    assert_describes(logistic.get_prediction(new).summary_frame()[:60], special.expit(eta))


@pytest.mark.filterwarnings("ignore:.*extended as a straight line")
def test_a_few_rows_far_past_a_curve_keep_their_means_among_many():
    data, new = table("poisson", 600, 0, 1), table("poisson", 1_000_000, 0, 99)
    results = bg.glm("y ~ s(x0) + s(x1) + f", data, "poisson").fit()
    far = new.nlargest(20, "x1")
    alone = results.get_prediction(far).summary_frame(obs=False)
    errors = abs(results.predict(new)[far.index] - alone["mean"])
    assert (errors < 0.05 * alone["mean_se"]).all()


@pytest.mark.filterwarnings("ignore:.*extended as a straight line")
def test_many_rows_follow_the_skew_at_the_end_of_a_curve():
    data, new = table("poisson", 3000, 50, 4), table("poisson", 100_000, 50, 99)
    results = bg.glm("y ~ s(x0) + (1 | g)", data, "poisson").fit()
    frame, ends = results.get_prediction(new).summary_frame(obs=False), new.nlargest(30, "x0")[10:]
    assert_describes(frame.loc[ends.index], results.sample_predictions(ends, 200_000).to_numpy().T)


def test_many_rows_of_a_population_with_few_groups(logistic):
    new = pd.DataFrame({"x": np.r_[X, np.random.default_rng(0).normal(size=5000)]})
    theta, eta = drawn(logistic)
    spread = theta["prior_scale[(1 | g)]"][..., None] * NODES
    frame = logistic.get_prediction(new, groups="population").summary_frame(obs=False)
    assert_describes(frame[:3], special.expit(eta[..., None] + spread) @ WEIGHTS)


def test_many_rows_of_a_fit_whose_nodes_are_almost_alike():
    rng = np.random.default_rng(14)
    x, g = rng.normal(size=60), rng.integers(5, size=60)
    data = {"x": x, "g": g, "y": rng.poisson(np.exp(x / 2 + rng.normal(0, 0.6, 5)[g]))}
    results = bg.glm("y ~ x + (1 | g)", data, "poisson").fit("ep")
    new, theta = pd.DataFrame({"x": rng.normal(size=2000)}), drawn(results, 200_000)[0]
    with warnings.catch_warnings(action="ignore", category=bg.AccuracyWarning):  # of far tails
        frame = results.get_prediction(new, groups="population").summary_frame(obs=False)
    logs = theta["Intercept"] + theta["x"] * new["x"].to_numpy()[:3]
    logs += theta["prior_scale[(1 | g)]"] ** 2 / 2
    found = np.log(frame[["mean_ci_lower", "mean_ci_upper"]][:3].to_numpy().T)
    assert (abs(found - np.quantile(logs, [0.025, 0.975], axis=0)) < 0.15 * logs.std(axis=0)).all()


def test_many_rows_of_a_population_of_slopes_need_few_evaluations(monkeypatch):
    results = bg.glm("event ~ x + (1 + x | g)", DATA, "binomial").fit()
    new = pd.DataFrame({"x": np.r_[X, np.random.default_rng(0).normal(size=10_000)]})
    evaluated, original = [], derived.at_points

    def counted(predictive, **options):
        evaluated.append(predictive.n_rows)
        return original(predictive, **options)

    monkeypatch.setattr(derived, "at_points", counted)
    frame = results.get_prediction(new, groups="population").summary_frame(obs=False)
    assert sum(evaluated) < 300
    theta, eta = drawn(results)
    first, second, tie = (theta[name] for name in results.hyperparameters.index)
    spread = np.sqrt(first**2 + 2 * tie * first * second * X + (second * X) ** 2)
    assert_describes(frame[:3], special.expit(eta[..., None] + spread[..., None] * NODES) @ WEIGHTS)


def test_a_tabulated_average_over_a_population_has_its_closed_form():
    rng, sd = np.random.default_rng(0), np.array([[0.3], [1.0], [2.0]])
    eta, axis = rng.normal(0, 2, (3, 20_000)), averages.Axis(0, sd, NormalDensity())
    sizes, alone = [], averages.PopulationMean(bg.families.Binomial("probit"))

    def probit(predictors):
        sizes.append(predictors[0].size)
        return special.ndtr(predictors[0])

    found = averages.averaged(probit, [eta], [axis], alone)
    assert max(sizes) < eta.size / 10
    assert abs(found - special.ndtr(eta / np.sqrt(1 + sd**2))).max() < 1e-4


@pytest.mark.parametrize("count", [100, 20_000])
@pytest.mark.parametrize(
    ("family", "closed"),
    [
        (bg.families.Binomial("probit"), lambda eta, sd: special.ndtr(eta / np.hypot(1, sd))),
        (bg.families.Poisson(), lambda eta, sd: np.exp(eta + sd**2 / 2)),
        (bg.families.Gaussian(), lambda eta, sd: eta),
    ],
)
def test_an_average_over_each_rows_own_sd_has_its_closed_form(family, closed, count):
    rng = np.random.default_rng(0)
    eta, sd = rng.normal(0, 7, (2, 3, count)), rng.uniform(0, 5.5, (3, count))
    with np.errstate(all="ignore"):
        found = averages.PopulationMean(family).at(eta, sd)
    np.testing.assert_allclose(found, closed(eta, sd), rtol=1e-4, atol=1e-3)


def test_a_link_with_a_pole_is_averaged_in_any_units():
    eta, mean = np.linspace(1, 2, 20_000), averages.PopulationMean(bg.families.Gamma("inverse"))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(mean.at(eta / 100, eta / 1e4), 100 * mean.at(eta, eta / 100))


@pytest.mark.parametrize(
    "left", ["log10(y)", "sqrt(y + 3)", "I(5 - y / 2)", "np.cbrt(y)", "np.arcsinh(y)", "log1p(y)"]
)
def test_a_back_transform_runs_both_ways(left):
    model = bg.glm(f"{left} ~ x", DATA)
    transform, y = BackTransform.of(model.fit().model), DATA["y"].to_numpy()
    assert np.allclose(transform(transform.forward(y)), y)


def test_a_median_has_an_interval():
    results = bg.glm("y ~ x", DATA, "weibull").fit()
    theta, eta = drawn(results)
    frame = results.get_prediction(NEW, which="median").summary_frame()
    assert frame.shape == (3, 4)
    assert_describes(frame, np.exp(eta) * np.log(2) ** (1 / theta["shape"]))


def test_many_rows_of_classes_need_few_evaluations(monkeypatch):
    data = DATA.assign(grade=np.digitize(DATA["z"], [-1, 0.5]))
    results = bg.glm("grade ~ x + f", data, "ordinal").fit()
    new, theta = simulated(20_000, 30, seed=1), results.sample(40_000)
    evaluated, original = [], classes.at_points

    def counted(predictive, **options):
        evaluated.append(predictive.n_rows)
        return original(predictive, **options)

    monkeypatch.setattr(classes, "at_points", counted)
    frame = results.get_prediction(new).summary_frame()
    assert sum(evaluated) < 200
    some = new[:60]
    design = np.array([some["f"] == "b", some["f"] == "c", some["x"]], float)
    eta = theta[["f[T.b]", "f[T.c]", "x"]].to_numpy() @ design
    low, high = (special.expit(theta[[cut]].to_numpy() - eta) for cut in ("cut[0|1]", "cut[1|2]"))
    for label, values in zip(frame["mean"], [low, high - low, 1 - high], strict=True):
        assert_describes(frame.xs(label, axis=1, level=1)[:60], values)


def test_many_rows_of_a_small_sampled_fit_of_classes_need_few_evaluations(monkeypatch):
    data = DATA[:150].assign(kind=lambda d: np.digitize(d["z"], [-1.5, -0.5, 0.5]))
    results = bg.glm("kind ~ x + f", data, "categorical").fit("importance", draws=40_000)
    new, evaluated, original = simulated(10_000, 30, seed=1), [], classes.at_points

    def counted(predictive, **options):
        evaluated.append(predictive.n_rows)
        return original(predictive, **options)

    monkeypatch.setattr(classes, "at_points", counted)
    with pytest.warns(bg.AccuracyWarning, match=r"far tail in \d\d? rows"):
        frame = results.get_prediction(new).summary_frame()
    assert sum(evaluated) < 100
    theta, some = results.sample(100_000), new[:30]
    design = np.array([np.ones(30), some["f"] == "b", some["f"] == "c", some["x"]])
    names = results.params.index.to_numpy().reshape(-1, 4)
    eta = [theta[own].to_numpy() @ design for own in names]
    chances = special.softmax([0 * eta[0]] * (4 - len(eta)) + eta, axis=0)
    for label, values in zip(frame["mean"], chances, strict=True):
        assert_describes(frame.xs(label, axis=1, level=1)[:30], values)


@pytest.mark.parametrize("light", [0.0, 0.3, 1.5])
def test_limits_from_the_tails_alone_are_those_of_all_the_draws(light):
    rng, tails = np.random.default_rng(0), np.array([0.025, 0.975])
    values = rng.normal(size=(30_000, 3)).round(4)
    weights = special.softmax(rng.normal(size=30_000) - light * values[:, 0] ** 2)
    drawn = DrawnMarginals(values, weights)
    wanted = np.quantile(values, tails, axis=0, weights=weights, method="inverted_cdf")
    assert np.array_equal(drawn.order_statistic(tails), wanted)
    assert np.allclose(drawn.quantile(tails), wanted, atol=3e-3)


def test_limits_from_the_tails_of_equally_weighted_draws_are_numpy_s():
    values, tails = np.random.default_rng(0).normal(size=(30_001, 3)), np.array([0.025, 0.975])
    drawn = DrawnMarginals(values, np.full(len(values), 1 / len(values)))
    assert np.allclose(drawn.quantile(tails), np.quantile(values, tails, axis=0, method="hazen"))
    wanted = np.quantile(values, tails, axis=0, method="inverted_cdf")
    assert np.array_equal(drawn.order_statistic(tails), wanted)


@pytest.mark.parametrize("gap", [0.1, 8.0])
def test_a_mixture_s_quantiles_invert_its_distribution_function(gap):
    rng, shape = np.random.default_rng(0), (5, 8000)
    center, spread = gap * rng.normal(size=shape), np.exp(0.4 * rng.normal(size=shape))
    series = (
        rng.uniform(-1, 1, (4, *shape)) * np.array([0.07, 0.005, 0.001, 0])[:, None, None]
    )  # rising
    tails = np.array([0.001, 0.025, 0.5, 0.975])
    for parts in Normals(center, spread), HermiteCurves(center, spread, series=series):
        mixture = NormalMixtures(np.array([0.05, 0.22, 0.4, 0.28, 0.05]), parts)
        found = [mixture.cdf(values) for values in mixture.quantile(tails)]
        assert np.allclose(found, tails[:, None], rtol=1e-4)


def test_plots_say_which_groups_they_show(logistic):
    figure = logistic.plot_fit("x", groups="population")
    line = figure.axes[0].lines[0]
    wanted = logistic.predict(pd.DataFrame({"x": line.get_xdata()}), groups="population")
    assert np.allclose(line.get_ydata(), wanted)
    texts = " ".join(each.get_text() for each in figure.findobj(lambda x: hasattr(x, "get_text")))
    assert 'groups="population"' in texts
    assert "new level" not in texts
