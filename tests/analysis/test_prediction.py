import dataclasses
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

import bayesglm as bg
from bayesglm.analysis import predictive
from bayesglm.data.design.predictors import Layout
from bayesglm.errors import AccuracyWarning, InputError
from bayesglm.inference.fit import Check, Fit
from bayesglm.posterior.draws import DrawnMarginals
from bayesglm.posterior.gaussian import Gaussian
from bayesglm.results import Results

ORIGIN = pd.DataFrame({"x": [0.0]})
OBS = ["obs_ci_lower", "obs_ci_upper"]
SCORES = np.linspace(-12, 12, 48_001)
WEIGHTS = stats.norm.pdf(SCORES) * (SCORES[1] - SCORES[0])


def intervals(results, new=ORIGIN, alpha=0.05, **options):
    return results.get_prediction(new, **options).summary_frame(alpha)


def test_linear_predictions_are_the_classical_ones(linear, data):
    new = pd.DataFrame({"x": [0, 1, 1e4, 0], "z": [3, 0, 3, 3], "y": [1, 4, 2.1e4, 200]})
    ols = smf.ols("y ~ x + z", data).fit()
    theirs = ols.get_prediction(new).summary_frame(0.1)
    columns = theirs.columns.drop("mean_se")
    assert_allclose(intervals(linear, new, 0.1)[columns], theirs[columns], rtol=1e-6)
    scale = np.sqrt(theirs["mean_se"] ** 2 + ols.scale)
    expected = stats.t.logpdf(new.y, ols.df_resid, theirs["mean"], scale)
    assert_allclose(linear.log_predictive_density(new[:3]), expected[:3], atol=1e-6)
    with pytest.warns(AccuracyWarning, match="rough in row 3") as caught:
        linear.log_predictive_density(new)
    assert caught[0].filename == __file__


def test_plugin_uses_the_mode_and_the_reported_sigma(linear, data):
    law = stats.norm(np.c_[np.ones(20), data.x, data.z] @ linear.mode, linear.hyperparameters.sigma)
    frame = intervals(linear, data, plugin=True)
    assert_allclose(frame[OBS].T, law.interval(0.95), atol=1e-7)
    assert_allclose(frame["mean_se"], 0)
    assert_allclose(linear.predict(plugin=True), law.mean())
    assert_allclose(linear.log_predictive_density(plugin=True), law.logpdf(data.y))


@pytest.mark.parametrize("sd", [0.01, 0.14, 0.19, 0.8, 2.4, 4, 40])
def test_means_match_quadrature_at_any_spread(known, sd):
    cases = [("event", "binomial", special.expit), ("count", "poisson", np.exp)]
    for response, family, inverse in cases[: 2 if sd < 3 else 1]:
        row = intervals(known(f"{response} ~ x", family, [1.3, 0], [sd, 1])).iloc[0]
        means = inverse(1.3 + sd * SCORES)
        mean = WEIGHTS @ means
        spread = np.sqrt(WEIGHTS @ (means - mean) ** 2)
        assert_allclose(row["mean"], mean, atol=1e-3 * spread)
        assert_allclose(row["mean_se"], spread, rtol=2e-3)
        assert_allclose(row.iloc[2:4], inverse(stats.norm.interval(0.95, 1.3, sd)))


@pytest.mark.parametrize(
    ("mean", "sd"), [(-3, 0.1), (1, 0.05), (1, 0.5), (3, 2), (5, 0.02), (8, 0.03), (9, 0.4), (0, 5)]
)
def test_poisson_limits_and_density_match_quadrature(known, mean, sd):
    results = known("count ~ x", "poisson", [mean, 0], [sd, 1])
    rates = np.exp(mean + sd * SCORES)
    for limit, tail in zip(intervals(results)[OBS].iloc[0], [0.025, 0.975], strict=True):
        assert limit == round(limit)
        below, at = (WEIGHTS @ stats.poisson.cdf(limit - step, rates) for step in (1, 0))
        assert below - 1e-4 < tail <= at + 1e-4
        found = results.log_predictive_density(ORIGIN.assign(count=limit))
        assert_allclose(found, np.log(WEIGHTS @ stats.poisson.pmf(limit, rates)), atol=2e-3)


def test_huge_counts_take_the_limits_and_density_of_their_mean(known):
    results = known("count ~ x", "poisson", [25, 0], [0.5, 1])
    law = stats.lognorm(0.5, scale=np.exp(25))
    assert_allclose(intervals(results)[OBS].iloc[0], law.interval(0.95), rtol=1e-3)
    found = results.log_predictive_density(ORIGIN.assign(count=1e11))
    assert_allclose(found, law.logpdf(1e11), atol=1e-3)


@pytest.mark.parametrize(("sd", "shape_sd"), [(0.02, 0.02), (0.3, 0.4), (2, 0.4), (12, 0.2)])
def test_gamma_limits_and_density_allow_for_the_unknown_shape(known, sd, shape_sd):
    results = known("amount ~ x", "gamma", [1, 0, 2], [sd, 1, shape_sd])
    scores, weights = np.polynomial.hermite_e.hermegauss(12)
    shapes = np.exp(2 + shape_sd * scores)[:, None]
    law = stats.gamma(shapes, scale=np.exp(1 + sd * SCORES[::40]) / shapes)

    def average(values):
        return weights @ values @ WEIGHTS[::40] * 40 / weights.sum()

    limits = intervals(results)[OBS].iloc[0]
    assert_allclose([average(law.cdf(limit)) for limit in limits], [0.025, 0.975], atol=5e-4)
    found = results.log_predictive_density(ORIGIN.assign(amount=4.0))
    assert_allclose(found, np.log(average(law.pdf(4.0))), atol=5e-3)


@pytest.mark.parametrize("alpha", [0.05, 0.002])
@pytest.mark.parametrize(("sd", "shape_sd"), [(0.15, 0.02), (0.3, 0.15), (0.3, 0.6), (3, 0.2)])
def test_many_rows_gamma_limits_and_densities_allow_for_the_unknown_shape(
    known, sd, shape_sd, alpha
):
    results = known("amount ~ x", "gamma", [1, 0, 2], [sd, 1, shape_sd])
    scores, weights = np.polynomial.hermite_e.hermegauss(20)
    shapes = np.exp(2 + shape_sd * scores)[:, None]
    law = stats.gamma(shapes, scale=np.exp(1 + sd * SCORES[::40]) / shapes)
    limits = intervals(results, ORIGIN.loc[[0] * 40], alpha)[OBS].iloc[0]
    found = [weights @ law.cdf(at) @ WEIGHTS[::40] * 40 / weights.sum() for at in limits]
    assert_allclose(special.ndtri(found), stats.norm.interval(1 - alpha), atol=0.03)
    amounts = np.geomspace(*limits, 10)
    densities = [weights @ law.pdf(at) @ WEIGHTS[::40] * 40 / weights.sum() for at in amounts]
    found = results.log_predictive_density(pd.DataFrame({"x": 0.0, "amount": np.tile(amounts, 30)}))
    assert_allclose(found[:10], np.log(densities), atol=0.02)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("negative_binomial", {}),
        ("tweedie", {}),
        ("hurdle_poisson", {"zero_formula": "~ x + (1 | g)"}),
        ("zero_inflated_poisson", {"zero_formula": "~ x"}),
        ("gaussian", {"dispersion_formula": "~ x"}),
    ],
)
def test_limits_and_densities_in_thin_groups_are_those_of_simulations(family, options):
    rng = np.random.default_rng(0)
    g, x = rng.zipf(1.3, 500) % 80, rng.normal(size=500)
    effects = rng.normal(size=(2, 80))[:, g]
    y = rng.poisson(np.exp(3 + 0.3 * x + 0.7 * effects[0]))
    y *= rng.random(500) > special.expit(x - 3 + effects[1])
    frame = pd.DataFrame({"y": y, "x": x, "g": g})
    results = bg.glm("y ~ x + (1 | g)", frame, family, **options).fit()
    new = frame.drop_duplicates("g").tail(30)
    drawn = results.simulate(new, 40_000, seed=0).to_numpy().T
    limits = intervals(results, new)[OBS].to_numpy().T
    # Each tail's probability lies between the chances of being below its limit and not above it.
    for limit, tail in zip(limits, [0.025, 0.975], strict=True):
        assert ((drawn < limit).mean(axis=0) < tail + 0.004).all()
        assert ((drawn <= limit).mean(axis=0) > tail - 0.004).all()
    if results.model.family.discrete:
        chances = (drawn == new.y.to_numpy()).mean(axis=0)
        found = np.exp(results.log_predictive_density(new))
        assert (abs(found - chances) < 4 * np.sqrt(chances / len(drawn)) + 0.01 * chances).all()


def test_a_decreasing_link_keeps_its_limits_in_order(known):
    family = bg.families.Gamma(link="inverse", shape=400.0)
    row = intervals(known("amount ~ x", family, [0.002, 0], [0.0003, 1])).iloc[0]
    means = 1 / (0.002 + 0.0003 * SCORES[14_000:-14_000])
    weights = WEIGHTS[14_000:-14_000]
    assert_allclose(row["mean"], weights @ means, rtol=1e-4)
    assert_allclose(row["mean_se"], np.sqrt(weights @ (means - weights @ means) ** 2), rtol=2e-3)
    assert row["mean_ci_lower"] < row["mean"] < row["mean_ci_upper"]
    upper = optimize.brentq(
        lambda y: weights @ stats.gamma.cdf(y, 400, scale=means / 400) - 0.975, 100, 5000
    )
    assert_allclose(row["obs_ci_upper"], upper, rtol=1e-4)


def test_binomial_limits_use_the_trials_of_the_new_rows(known):
    results = known("cbind(s, f) ~ x", "binomial", [0.5, 0], [0.4, 1])
    new = pd.DataFrame({"x": 0.0, "s": [10, 0, np.nan], "f": [40, 7, 1]})
    frame = intervals(results, new)
    for row, trials in enumerate([50, 7]):
        counts = np.arange(trials + 1)[:, None]
        cdf = stats.binom.cdf(counts, trials, special.expit(0.5 + 0.4 * SCORES[::20]))
        expected = np.searchsorted(cdf @ WEIGHTS[::20] * 20, [0.025, 0.975]) / trials
        assert_allclose(frame[OBS].iloc[row], expected)
    assert frame.iloc[2].isna().tolist() == [False] * 4 + [True] * 2
    assert intervals(results)[OBS].iloc[0].tolist() == [0, 1]
    assert 7 < results.simulate(new, 200).iloc[0].max() <= 50


def test_trials_alone_are_enough(known):
    results = known("cbind(s, n - s) ~ x", "binomial", [0.5, 0], [0.4, 1])
    new = ORIGIN.assign(n=50)
    assert intervals(results, new).equals(intervals(results, new.assign(s=3)))


def test_binary_limits_follow_the_probability(known):
    results = known("event ~ x", "binomial", [0, 1], [0.1, 0.01])
    frame = intervals(results, pd.DataFrame({"x": [-4, -3, 3, 4]}))
    assert frame[OBS].to_numpy().tolist() == [[0, 0], [0, 1], [0, 1], [1, 1]]


@pytest.mark.parametrize(
    ("formula", "family"),
    [("y ~ x", "gaussian"), ("count ~ x", "poisson"), ("amount ~ x", "gamma")],
)
def test_a_row_gives_the_same_alone_in_a_batch_or_in_pieces(data, formula, family, monkeypatch):
    results = bg.glm(formula, data, family).fit()
    new = data[:4].assign(x=[0, np.nan, 1, 4]).set_axis([7, 7, 3, 1])

    def everything(rows):
        return intervals(results, rows).assign(
            predict=results.predict(rows).to_numpy(),
            density=results.log_predictive_density(rows.assign(**guess(rows))).to_numpy(),
        )

    def guess(rows):
        return {results.model.response.name: np.ceil(results.predict(rows).to_numpy())}

    batch = everything(new)
    assert batch.index.equals(new.index)
    assert batch.isna().all(axis=1).tolist() == [False, True, False, False]
    assert_allclose(pd.concat(everything(new[at : at + 1]) for at in range(4)), batch, rtol=1e-7)
    monkeypatch.setattr(predictive, "_BUDGET", 1)
    assert_allclose(everything(new), batch, rtol=1e-7)


def test_no_rows_give_no_rows(linear, data):
    assert linear.predict(data[:0]).shape == (0,)
    assert intervals(linear, data[:0]).shape == (0, 6)
    assert linear.simulate(data[:0], 3).shape == (0, 3)


def test_rows_that_may_leave_the_domain_are_nan_with_a_warning(known):
    results = known("count ~ x", bg.families.Poisson(link="identity"), [5, 1], [0.5, 0.1])
    new = pd.DataFrame({"x": [0, -4, -20], "count": 1})
    for call in (
        results.predict,
        results.log_predictive_density,
        lambda new: intervals(results, new),
    ):
        with pytest.warns(AccuracyWarning, match=r"identity link in 2 rows \(1, 2\)") as caught:
            found = pd.DataFrame(call(new))
        assert [warning.filename for warning in caught] == [__file__]
        assert found.isna().all(axis=1).tolist() == [False, True, True]
    with pytest.warns(AccuracyWarning, match="identity link"):
        assert results.simulate(new, 10).iloc[2].isna().all()
    assert_allclose(results.predict(new, which="linear"), [5, 1, -15], atol=1e-9)


def test_exposure_and_variance_weights_come_from_the_new_rows(known, data):
    rates = known("count ~ x", "poisson", [1, 0], [0.2, 1], exposure="w")
    assert_allclose(rates.predict(ORIGIN.assign(w=3)), 3 * np.exp(1.02), rtol=1e-6)
    assert_allclose(rates.predict(ORIGIN, exposure=[3]), 3 * np.exp(1.02), rtol=1e-6)
    assert_allclose(rates.predict(exposure=2 * data.w), 2 * rates.predict(), rtol=1e-6)
    family = bg.families.Gaussian(sigma=2.0)
    weighted = known("y ~ x", family, [1, 0], [0.5, 1], var_weights="w")
    expected = stats.norm.interval(0.95, 1, np.sqrt(0.25 + 4 / 16))
    assert_allclose(intervals(weighted, ORIGIN.assign(w=16))[OBS].iloc[0], expected, atol=1e-5)
    assert_allclose(weighted.predict(ORIGIN), 1)
    with pytest.warns(bg.DataWarning, match="'w'"):
        assert intervals(weighted, ORIGIN)[OBS].isna().all(axis=None)
    for call in rates.predict, weighted.simulate:
        with pytest.raises(InputError, match="'w'"):
            call(ORIGIN)


def test_simulations_share_each_draw_of_the_parameters(known):
    results = known("y ~ x", bg.families.Gaussian(sigma=1.0), [3, 0], [2, 1])
    draws = results.simulate(pd.DataFrame({"x": [0, np.nan, 0]}), 40_000)
    assert draws.loc[1].isna().all()
    assert_allclose(np.cov(draws.loc[[0, 2]]), [[5, 4], [4, 5]], rtol=0.03)
    assert_array_equal(results.simulate(draws=3), results.simulate(draws=3))


def test_a_density_that_rests_on_few_points_warns(known):
    results = known("amount ~ x", "gamma", [1, 0, 2], [0.3, 1, 0.4])
    with pytest.warns(AccuracyWarning, match="rough in row 0"):
        results.log_predictive_density(ORIGIN.assign(amount=1e4))


def test_many_blocks_keep_their_order():
    rng = np.random.default_rng(2)
    big = pd.DataFrame({"x": rng.normal(size=150_000)})
    big["y"] = rng.random(len(big)) < special.expit(big.x)
    results = bg.glm("y ~ x", big[:20_000], "binomial").fit()
    expected = special.expit(results.params["Intercept"] + results.params["x"] * big.x)
    assert_allclose(intervals(results, big)["mean"], expected, atol=1e-3)


@dataclasses.dataclass(frozen=True)
class TwoLogits(bg.families.Family):
    """Three classes, the first being the reference: just enough of a family to predict from."""

    mean_labels = ("b", "c")

    def density(self, y, at, size):
        yield np.log(np.choose(y.astype(int), self.mean(at)))

    def mean(self, eta):
        return special.softmax([np.zeros_like(eta[0]), *eta], axis=0)


def test_several_means_give_a_column_per_class(known):
    model = known("event ~ x", "binomial", [0, 0], [1, 1]).model
    stand_in = SimpleNamespace(
        family=TwoLogits(),
        layout=Layout((0, 0), (slice(0, 2), slice(2, 4))),
        response=SimpleNamespace(levels=("a", "b", "c")),
        **{name: getattr(model, name) for name in ("rows", "table", "reader", "rows_of")},
        undefined_moments=lambda fit: {},
    )
    posterior = Gaussian(np.array([1.0, 0, -1, 0]), np.diag([0.25, 1, 1, 1]))
    results = Results(stand_in, Fit("laplace", posterior, Check(True, "Given."), None))
    new = pd.DataFrame({"x": [0, np.nan], "event": True})
    eta = np.random.default_rng(0).normal([[1], [-1]], [[0.5], [1]], (2, 200_000))
    drawn = TwoLogits().mean(eta)
    assert list(results.predict(new)) == ["a", "b", "c"]
    assert_allclose(results.predict(new), [drawn.mean(axis=1), [np.nan] * 3], atol=2e-3)
    assert_allclose(results.predict(new, which="linear").iloc[0], [1, -1], atol=1e-12)
    frame = intervals(results, new)
    assert_allclose(frame["mean_ci_upper"].iloc[0], np.quantile(drawn, 0.975, axis=1), atol=5e-3)
    assert_allclose(results.log_predictive_density(new)[0], np.log(drawn[1].mean()), atol=3e-3)


def test_a_mean_that_rests_on_a_few_draws_comes_with_a_warning():
    data = pd.DataFrame({"x": np.linspace(-1, 1, 12), "y": [0, 1, 0, 2, 1, 0, 1, 3, 0, 1, 2, 1]})
    results = bg.glm("y ~ x", data, "poisson").fit(method="importance")
    new = pd.DataFrame({"x": [np.nan, 0.0, 12.0]}, ["missing", "near", "far"])
    rates = np.exp(results.sample(20_000) @ [1, 12])
    assert stats.kurtosis(rates) > 30
    with pytest.warns(bg.AccuracyWarning, match="far tail in row far,"):
        results.get_prediction(new).summary_frame(obs=False)
    assert results.get_prediction(new[1:2]).summary_frame().notna().all(axis=None)


@pytest.mark.parametrize("family", ["binomial", "categorical"])
def test_so_does_a_probability_near_either_end(family):
    data = pd.DataFrame({"x": np.linspace(-2, 2, 60)})
    data["y"] = 1 * (2 * data["x"] + np.tile([-2.0, 0.7, -0.7, 2.0], 15) > 0)
    results = bg.glm("y ~ x", data, family, prior=bg.priors.Flat()).fit("importance")
    new = pd.DataFrame({"x": [-6, 0.5, 6]}, ["low", "middle", "high"])

    grid = np.stack(np.meshgrid(np.linspace(-3, 3, 121), np.linspace(-1, 7, 321))).reshape(2, -1)
    eta = grid[0] + np.outer(data["x"], grid[1])
    weights = special.softmax(data["y"].to_numpy() @ eta - np.logaddexp(0, eta).sum(axis=0))
    chances = special.expit(grid[0] + np.outer(new["x"], grid[1]))
    squares = (chances - (chances @ weights)[:, None]) ** 2
    assert_array_equal(squares**2 @ weights > 100 * (squares @ weights) ** 2, [True, False, True])

    with pytest.warns(bg.AccuracyWarning, match=r"far tail in 2 rows \(low, high\)"):
        frame = results.get_prediction(new).summary_frame(obs=False)
    assert_allclose(frame["mean_se"].loc["middle"], np.sqrt(squares[1] @ weights), rtol=0.05)


@pytest.mark.parametrize("alpha", [0.05, 0.5])
def test_the_warning_starts_where_a_long_run_would_miss_the_sd(alpha):
    data = pd.DataFrame({"x": np.linspace(-1, 1, 200), "y": np.tile([4, 6, 6, 4], 50)})
    results = bg.glm("y ~ x", data, "poisson").fit(method="importance")
    # The means are nearly log-normal, with these sds of their logs and a kurtosis of 23 and 3,100.
    new = pd.DataFrame({"x": np.array([0.7, 1.4]) / results.bse["x"]}, ["near", "far"])
    with pytest.warns(bg.AccuracyWarning, match="far tail in row far,"):
        frame = results.get_prediction(new).summary_frame(alpha, obs=False)
    assert frame.loc["far", "mean_se"] < 4 * frame.loc["far", "mean"]


@pytest.mark.parametrize("weighted", [False, True])
def test_one_stray_draw_does_not_decide_an_sd(weighted):
    z = stats.norm.ppf((np.arange(50_000) + 0.5) / 50_000) * (1.5 if weighted else 1)
    weights = special.softmax(-(z**2) / 2 * (1 - 1.5**-2) * weighted)
    values, sd = np.exp(0.6 * z)[:, None] * np.ones(3), stats.lognorm(0.6).std()
    values[25_000, 1:] = 200 * sd, 1e5 * sd
    drawn = DrawnMarginals(values, weights)
    assert drawn.sd[1] > 1.3 * sd
    assert_allclose(drawn.winsorised[1, :2], sd, rtol=0.005)
    # The last has the mean wrong too, which its sd must not hide.
    assert_allclose(drawn.winsorised[1, ::2], drawn.sd[::2], rtol=1e-12)


@pytest.mark.parametrize("far", [1e9, 1e300, np.inf])
def test_points_that_no_long_run_would_meet_do_not_decide_a_mean(far):
    z, law = np.linspace(-7, 7, 20_001), stats.lognorm(0.6)
    values = np.where(z > 6, far, np.exp(0.6 * z))
    with np.errstate(all="ignore"):
        found = DrawnMarginals(values[:, None], special.softmax(-(z**2) / 2)).winsorised
    assert_allclose(found[:, 0], [law.mean(), law.std()], rtol=0.002)


@pytest.mark.parametrize(("share", "mean"), [(3e-5, 0.5), (9e-4, 0.5), (2e-3, np.inf)])
def test_a_mean_is_infinite_only_if_over_a_thousandth_of_its_posterior_is(share, mean):
    values = np.r_[np.linspace(0, 1, 1000), np.inf][:, None]
    with np.errstate(all="ignore"):
        drawn = DrawnMarginals(values, np.r_[np.full(1000, (1 - share) / 1000), share])
        assert drawn.winsorised[0, 0] == pytest.approx(mean)


def test_an_effect_that_rests_on_a_few_draws_comes_with_a_warning():
    data = pd.DataFrame({"x": np.linspace(-1, 1, 12), "y": [0, 1, 0, 2, 1, 0, 1, 3, 0, 1, 2, 1]})
    results = bg.glm("y ~ x", data, "poisson").fit(method="importance")
    effects = results.get_margeff(at={"x": 12.0})
    with pytest.warns(bg.AccuracyWarning, match="'slope x' rest on a far tail"):
        frame = effects.summary_frame()
    # The limits hold, and the report has a note instead.
    pd.testing.assert_frame_equal(effects.conf_int(), frame[["lower", "upper"]])
    assert "far tail" in str(effects)


def test_predict_says_when_a_mean_comes_from_a_far_tail():
    """Two rows leave their level's spread so uncertain that its log-normal mean is infinite."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"f": ["common"] * 98 + ["rare"] * 2, "y": rng.lognormal(size=100)})
    results = bg.glm("y ~ 1", data, "log_normal", dispersion_formula="~ f").fit()
    new = pd.DataFrame({"f": [None, "common", "rare"]}, index=["blank", "first", "second"])
    with pytest.warns(bg.BayesGLMWarning) as said:
        found = results.predict(new)
    assert found["second"] > 1e4
    assert any("far tail in row second," in str(each.message) for each in said)


def test_new_responses_after_a_long_run_take_few_of_its_draws(monkeypatch):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=25), "y": rng.gamma(2, 1, 25)})
    results = bg.glm("y ~ x", data, "gamma").fit("importance", draws=60_000)
    new, sizes = pd.DataFrame({"x": [0, 1, 3.0], "y": [2, 0.5, 30]}), []
    theta, cdf = results.sample(60_000), bg.families.Gamma.cdf
    means = np.exp(theta[["Intercept", "x"]].to_numpy() @ [np.ones(3), new["x"]])
    shape = theta[["shape"]].to_numpy()
    law = stats.gamma(shape, scale=means / shape)

    def counted(family, y, eta, size=None):
        sizes.append(len(eta[0]))
        return cdf(family, y, eta, size)

    monkeypatch.setattr(bg.families.Gamma, "cdf", counted)
    limits = results.get_prediction(new).summary_frame()[OBS].to_numpy().T
    assert 1000 < max(sizes) <= 4096
    assert_allclose(
        [law.cdf(each).mean(axis=0) for each in limits], [[0.025] * 3, [0.975] * 3], atol=2e-3
    )
    wanted = np.log(law.pdf(new["y"]).mean(axis=0))
    assert_allclose(results.log_predictive_density(new), wanted, atol=0.02)


def test_a_warning_from_under_numpys_decorator_points_at_the_caller():
    with pytest.warns(AccuracyWarning) as caught:
        np.errstate(all="ignore")(bg.errors.warn)("Rough.", AccuracyWarning)
    assert caught[0].filename == __file__
