import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import bayesglm as bg


@pytest.fixture(scope="module")
def results():
    rng = np.random.default_rng(0)
    exog = pd.DataFrame(rng.normal(size=(400, 2)), columns=[r"$\bad$", "b"]).assign(const=1.0)
    return bg.GLM(rng.random(400) < 0.4, exog, "binomial").fit()


def test_the_curve_is_the_prediction_at_the_held_values(results):
    ax = results.plot_fit("b", at={r"$\bad$": 2}, fig=Figure()).axes[0]
    x, y = ax.lines[0].get_data()
    assert_allclose(y, results.predict(pd.DataFrame({r"$\bad$": 2, "b": x})))
    assert ax.texts[0].get_text().startswith(r"Held at $\bad$ = 2.")


def test_the_residuals_are_the_reported_ones(results):
    ax = results.plot_diagnostics("qq", fig=Figure()).axes[0]
    assert_allclose(ax.collections[1].get_offsets()[:, 1], np.sort(results.resid_quantile))


@pytest.mark.parametrize("plot", ["fit", "joint", "decision_boundary", "check", "sensitivity"])
def test_names_are_never_mathtext(results, plot):
    figure, names = Figure(), (r"$\bad$", "b") if plot == "joint" else ()
    options = {"labels": {"y": r"$\bad$"}} if plot == "check" else {}
    assert getattr(results, f"plot_{plot}")(*names, fig=figure, **options) is figure
    figure.draw_without_rendering()
    assert any(r"$\bad$" in ax.get_xlabel() + ax.get_ylabel() for ax in figure.axes)


def test_a_rare_level_with_a_vast_upper_tail_does_not_flatten_the_plot():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=100), "f": ["common"] * 98 + ["rare"] * 2})
    data.loc[98:, "x"] = -0.1, 0.1
    data["y"] = rng.poisson(3, 100)
    results = bg.glm("y ~ f * x", data, "poisson").fit()
    (ax,) = results.plot_fit("x", by="f").axes
    assert data["y"].max() < ax.get_ylim()[1] < 3 * data["y"].max()
    assert "far above" in " ".join(text.get_text().replace("\n", " ") for text in ax.texts)
    (ax,) = results.plot_fit("x").axes
    assert not any("far above" in text.get_text().replace("\n", " ") for text in ax.texts)
