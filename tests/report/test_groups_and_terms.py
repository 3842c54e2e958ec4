"""Reports on groups and curves, against plain NumPy on `sample()` and against lme4."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import bayesglm as bg
from bayesglm.errors import InputError, UndefinedError
from bayesglm.priors import HalfNormal, Normal, StudentT

TAILS = [0.025, 0.975]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def sleep():
    return bg.glm("Reaction ~ Days + (Days | Subject)", bg.datasets.load("sleepstudy")).fit()


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(3)
    x, z, g = rng.normal(size=300), rng.uniform(size=300), np.arange(300) % 15
    eta = np.sin(2 * x) * (g % 2) + z + rng.normal(size=15)[g]
    frame = pd.DataFrame({"x": x, "z": z, "g": g, "f": np.array(["a", "b"])[g % 2]})
    return frame.assign(y=eta + rng.normal(size=300) / 2, k=rng.poisson(np.exp(eta / 2)))


def assert_like(row, draws):
    sd = np.std(draws)
    assert row["mean"] == pytest.approx(np.mean(draws), abs=0.05 * sd)
    np.testing.assert_allclose(row[["lower", "upper"]], np.quantile(draws, TAILS), atol=0.15 * sd)


def test_the_summary_has_one_block(sleep):
    summary = sleep.summary(labels={"prior_scale[(0 + Days | Subject)]": "sd of slopes"})
    block = summary.sections[-1]
    assert block.title == "Groups: Subject, 18 levels"
    assert [row[0] for row in block.rows] == [
        "sd(Intercept)",
        "sd of slopes",
        "corr(Intercept, Days)",
    ]
    whole = sleep.summary_frame()
    for name in "Days", "sigma", "corr[Intercept, Days | Subject]":
        np.testing.assert_allclose(summary.table.loc[name][:5], whole.loc[name][:5])


def test_shares_with_correlated_slopes(sleep):
    draws, days = sleep.sample(20_000), np.arange(10)
    a, b = (draws[f"prior_scale[({left} | Subject)]"] for left in ("1", "0 + Days"))
    rho = draws["corr[Intercept, Days | Subject]"]
    between = a**2 + 2 * rho * a * b * days.mean() + b**2 * (days**2).mean()
    found = sleep.variance_components()
    assert_like(found.loc["Subject", "share"], between / (between + draws.sigma**2))
    assert_like(found.loc["Subject", "corr(Intercept, Days)"], rho)
    assert_like(found.loc["Subject", "sd(Days)"], b)
    assert_like(found.loc["Residual", "sd"], draws.sigma)


def test_fixed_scales_give_the_textbook_shares(data):
    prior = {"(1 | g)": Normal(0, 2), "(1 | f)": Normal(0, 1)}
    for response, family, residual in [
        ("y", bg.families.Gaussian(sigma=0.5), 0.25),
        ("I(k > 1)", "binomial", np.pi**2 / 3),
        ("I(k > 1)", bg.families.Binomial("probit"), 1.0),
        ("k", "poisson", np.log1p(1 / data.k.mean())),
    ]:
        fit = bg.glm(f"{response} ~ (1 | g) + (1 | f)", data, family, prior=prior).fit()
        shares = fit.variance_components()["mean"].xs("share", level="component")
        np.testing.assert_allclose(shares, np.array([4, 1, residual]) / (5 + residual))


def test_a_changing_noise_is_averaged_over_the_rows(data):
    fit = bg.glm("y ~ (1 | g)", data, dispersion_formula="~ z").fit()
    draws = fit.sample(20_000)
    logs = draws[["sigma:Intercept", "sigma:z"]].to_numpy() @ [np.ones(300), data.z]
    between = draws["prior_scale[(1 | g)]"] ** 2
    expected = between / (between + np.exp(2 * logs).mean(axis=1))
    assert_like(fit.variance_components().loc["g", "share"], expected)


def test_a_heavy_tailed_scale_is_not_called_an_sd(data):
    fit = bg.glm("y ~ (1 | g)", data, prior={"(1 | g)": StudentT(4, 0, HalfNormal(1))}).fit()
    assert list(fit.variance_components().index) == [("g", "scale(Intercept)")]


def test_totals_by_variable(sleep):
    found, draws = sleep.group_effects("Subject", total=True), sleep.sample(20_000)
    assert found.index.names == ["effect", "level"]
    assert_like(found.loc["Days", 335], draws["Days"] + draws["(0 + Days | Subject)[335]"])
    assert_like(found.loc["Intercept", 309], draws["Intercept"] + draws["(1 | Subject)[309]"])
    # coef(lmer(Reaction ~ Days + (Days | Subject), sleepstudy))$Subject["308", ]
    np.testing.assert_allclose(found["mean"].xs(308, level="level"), [253.66, 19.67], atol=0.6)
    alone = sleep.group_effects("(0 + Days | Subject)")
    pd.testing.assert_frame_equal(sleep.group_effects("Subject").loc["Days"], alone)


def test_refusals(sleep, data):
    with pytest.raises(InputError, match="for the groups 'Subject'"):
        sleep.plot_groups("subject")
    with pytest.raises(UndefinedError, match="no smooth term"):
        sleep.plot_terms()
    with pytest.raises(UndefinedError, match="no common coefficient 'x'"):
        bg.glm("y ~ (0 + x | g)", data).fit().group_effects(total=True)
    with pytest.raises(UndefinedError, match="no group effects"):
        bg.glm("y ~ x", data).fit().variance_components()


def test_levels_are_sorted_by_their_first_effect(sleep):
    first, second = sleep.plot_groups(total=True).axes
    medians = sleep.group_effects("Subject", total=True)["median"]
    order = medians["Intercept"].sort_values(ascending=False).index
    for ax, effect in (first, "Intercept"), (second, "Days"):
        assert [each.get_text() for each in ax.get_yticklabels()] == list(map(str, order))
        np.testing.assert_allclose(ax.lines[-1].get_xdata(), medians[effect][order])


def test_many_levels_go_by_rank():
    rng = np.random.default_rng(0)
    g = np.arange(2000) % 1000
    fit = bg.glm(
        "y ~ (1 | g)", {"g": g, "y": rng.normal(size=1000)[g] + rng.normal(size=2000)}
    ).fit()
    (ax,) = fit.plot_groups().axes
    medians = fit.group_effects("(1 | g)")["median"].sort_values(ascending=False)
    np.testing.assert_allclose(ax.lines[-1].get_xdata(), medians)
    assert ax.texts[0].get_text().split()[1] == str(medians.index[0])


def test_a_curve_is_the_prediction_less_its_average(data):
    fit = bg.glm("y ~ s(x, by=f) + z", data).fit()
    for ax, level in zip(fit.plot_terms().axes, "ab", strict=True):
        x, curve = ax.lines[-1].get_data()
        rows = data[data.f == level].assign(z=0)
        both = pd.concat([pd.DataFrame({"x": x, "f": level, "z": 0}), rows[["x", "f", "z"]]])
        draws = fit.sample_predictions(both, draws=4000).to_numpy()
        draws = draws[: len(x)] - draws[len(x) :].mean(axis=0)
        sd = draws.std(axis=1)
        assert (abs(curve - np.median(draws, axis=1)) / sd).max() < 0.1
        band = pd.DataFrame(ax.collections[0].get_paths()[0].vertices).groupby(0)[1]
        limits = np.quantile(draws, TAILS, axis=1)
        assert (abs([band.min(), band.max()] - limits) / sd).max() < 0.25
        assert len(ax.collections[1].get_segments()) == len(rows)


def test_a_curve_that_multiplies_a_number_is_its_slope(data):
    known, prior = bg.families.Gaussian(sigma=1), {"s(x, by=z)": Normal(0, 1)}
    fit = bg.glm("y ~ s(x, by=z)", data, known, prior=prior).fit()
    x, curve = fit.plot_terms().axes[0].lines[-1].get_data()
    slope = fit.predict({"x": x, "z": 1}) - fit.predict({"x": x, "z": 0})
    np.testing.assert_allclose(curve, slope, atol=1e-6)


@pytest.mark.parametrize(
    "times",
    [
        np.arange(15),
        pd.date_range("2020-01-01", periods=15, freq="QS", tz="Europe/Paris"),
        pd.date_range("2020-01-01", periods=15).date,
        pd.period_range("2020-01", periods=15, freq="Q"),
        pd.to_timedelta(np.arange(15), "h"),
    ],
)
def test_every_kind_of_time_is_plotted_or_held_at_a_new_level(data, times):
    fit = bg.glm("y ~ z + ar1(t)", data.assign(t=times[data.g])).fit()
    z, curve = fit.plot_fit("z", data=False).axes[0].lines[-1].get_data()
    np.testing.assert_allclose(curve, fit.predict({"z": z}, groups="typical"), atol=1e-3)
    along, alone = (each.axes[0] for each in (fit.plot_fit("t", data=False), fit.plot_terms()))
    residuals = fit.plot_diagnostics("t").axes[0].collections[0].get_offsets()
    assert set(residuals[:, 0].data) == set(alone.lines[-1].get_xdata())
    for ax in along, alone:
        ax.figure.canvas.draw()
        x, y = ax.lines[-1].get_data()
        np.testing.assert_allclose(np.diff(y), np.diff(fit.group_effects()["mean"]), atol=0.02)
        np.testing.assert_allclose(np.diff(x), np.diff(x).mean(), rtol=0.06)


def test_a_surfaces_contours_are_level(data):
    fit = bg.glm("y ~ te(x, z, k=4)", data).fit()
    lines, average = fit.plot_terms("te(x,z,k=4)").axes[0].collections[1], fit.predict().mean()
    drawn = [
        (level, path.vertices) for level, path in zip(lines.levels, lines.get_paths(), strict=True)
    ]
    drawn = [(level, points) for level, points in drawn if len(points)]
    assert len(drawn) > 3
    for level, points in drawn:
        found = fit.predict(pd.DataFrame(points, columns=["x", "z"])) - average
        np.testing.assert_allclose(found, level, atol=0.05)
