"""The checks and plots on each kind of response and model."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import bayesglm as bg
from bayesglm.report.plots import style

rng = np.random.default_rng(0)
x, z, noise = rng.normal(size=(3, 120))
DATA = pd.DataFrame({"x": x, "z": z, "y": x + noise, "g": rng.choice(list("abcde"), 120)}).assign(
    positive=rng.gamma(3, np.exp(x / 2)),
    count=rng.poisson(np.exp(x / 2)),
    two=np.where(2 * x + noise > 0, "yes", "no"),
    three=pd.cut(x + noise, [-9, -0.5, 0.5, 9], labels=["low", "mid", "high"]),
    won=rng.binomial(5, stats.norm.cdf(x)),
    w=rng.integers(0, 4, 120),
)


def fit(formula, family="gaussian", method="auto", **options):
    return bg.glm(formula, DATA, family, **options).fit(method)


def caption(ax):
    return " ".join(ax.texts[0].get_text().split())


MODELS = {
    "classes": lambda: fit("three ~ x", "categorical"),
    "gamma by mle": lambda: fit("positive ~ x", "gamma", "mle"),
    "weights": lambda: fit("count ~ x", "poisson", freq_weights="w"),
    "groups": lambda: fit("y ~ x + (1 | g)"),
    "dispersion": lambda: fit("y ~ x", dispersion_formula="~ z"),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_true_model_passes_and_its_curves_are_its_predictions(name):
    results = MODELS[name]()
    assert not results.check(alpha=0.002, draws=200).table["misfit"].any()
    residuals = results.plot_diagnostics("qq", fig=Figure()).axes[0].collections[1].get_offsets()
    assert stats.kstest(residuals[:, 1].data, "norm").statistic < 0.12
    held = {"groups": {"g": "a"}, "dispersion": {"z": 1.0}}.get(name, {})
    lines = results.plot_fit("x", at=held, predictive=False, fig=Figure()).axes[0].lines
    expected = results.predict(pd.DataFrame({"x": lines[0].get_xdata(), **held}))
    assert_allclose(np.squeeze([line.get_ydata() for line in lines]).T, expected)


@pytest.mark.parametrize("method", ["conjugate", "importance"])
def test_contours_of_a_normal_posterior_are_its_ellipses(method):
    results = fit("y ~ x + I(x + z)", bg.families.Gaussian(sigma=1.0), method)
    names = ["x", "I(x + z)"]
    ax = results.plot_joint(*names, probs=[0.95, 0.5], fig=Figure()).axes[0]
    root = np.linalg.cholesky(results.cov_params(names))
    for path, share in zip(ax.collections[1].get_paths(), [0.95, 0.5], strict=True):
        white = np.linalg.solve(root, (path.vertices - results.params[names].to_numpy()).T)
        assert_allclose(np.hypot(*white), stats.chi.ppf(share, 2), rtol=0.05)


def test_contours_leave_out_a_spike_and_say_so():
    results = fit("y ~ x + z", prior=bg.priors.SpikeSlab())
    text = caption(results.plot_joint("x", "z", fig=Figure()).axes[0])
    chance = float(text.split("probability ")[1].rstrip("."))
    assert chance == pytest.approx(results.inclusion_probabilities["z"], abs=0.01)


def test_two_classes_get_one_calibration_panel_and_coloured_contours():
    results = fit("two ~ x + z", "categorical")
    (ax,) = results.plot_check(draws=50, fig=Figure()).axes
    assert ax.get_xlabel() == "Fitted probability of yes"
    assert np.corrcoef(*ax.lines[-1].get_data())[0, 1] > 0.9
    ax = results.plot_decision_boundary(kind="plugin", fig=Figure()).axes[0]
    sure = [tuple(each.get_edgecolor()[0]) for each in ax.collections[:2]]
    assert sure == [to_rgba(style.BLUE), to_rgba(style.ORANGE)]


def test_few_trials_get_a_bar_for_each_outcome():
    ax = fit("cbind(won, 5 - won) ~ x", "binomial").plot_check(draws=50, fig=Figure()).axes[0]
    assert [bar.get_height() for bar in ax.patches] == np.bincount(DATA["won"]).tolist()


def test_exact_zeros_get_a_bar_of_their_own():
    ax = fit("I(positive * count) ~ x", "tweedie").plot_check(draws=50, fig=Figure()).axes[0]
    assert ax.patches[0].get_height() == (DATA["count"] == 0).sum()
    assert "exact zeros" in caption(ax)


def test_a_constant_statistic_is_a_narrow_bar():
    ax = fit("y ~ x").plot_check(statistics="zeros", draws=50, fig=Figure()).axes[0]
    assert np.diff(ax.patches[0].get_data().edges).max() < np.ptp(ax.get_xlim()) / 20


def test_the_predictive_band_is_the_predictive_interval():
    results = fit("positive ~ x + I(x**2)", "gamma")
    ax = results.plot_fit("x", fig=Figure()).axes[0]
    grid, outline = ax.lines[0].get_xdata(), ax.collections[0].get_paths()[0].vertices
    drawn = pd.DataFrame(outline).groupby(0)[1].agg(["min", "max"])
    limits = results.get_prediction({"x": grid}).summary_frame()[["obs_ci_lower", "obs_ci_upper"]]
    assert_allclose(drawn, limits, rtol=0.005)


def test_a_spike_is_a_stem_beside_the_density_of_the_slab():
    results = fit("y ~ x + z", prior=bg.priors.SpikeSlab())
    ax = results.plot_posterior("z", fig=Figure()).axes[0]
    chance = float(ax.get_title().split()[-1])
    assert chance == pytest.approx(1 - results.inclusion_probabilities["z"], abs=0.001)
    grid, density = ax.lines[0].get_data()
    mean = results.params["z"] / results.inclusion_probabilities["z"]
    assert np.trapezoid(density, grid) == pytest.approx(1, abs=0.03)
    assert np.trapezoid(grid * density, grid) == pytest.approx(mean, abs=0.01)


def test_a_pruned_column_is_drawn_only_if_named():
    unrelated = DATA["y"] - np.polyval(np.polyfit(z, noise, 1), z)
    results = bg.glm("y ~ x + z", DATA.assign(y=unrelated), prior=bg.priors.ARD()).fit()
    assert results.relevance["pruned"]["z"]
    assert "z" not in [ax.get_xlabel() for ax in results.plot_posterior(fig=Figure()).axes]
    assert results.plot_posterior("z", fig=Figure()).axes[0].get_title() == "P(zero): >0.999"
