import io
from itertools import pairwise

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import bayesglm as bg
from bayesglm.errors import InputError

matplotlib.use("Agg")


def linear(columns):
    rng = np.random.default_rng(0)
    exog = pd.DataFrame(rng.normal(size=(300, len(columns))), columns=columns).assign(const=1.0)
    family = bg.families.Gaussian(sigma=1.0)
    return bg.GLM(rng.normal(size=300), exog, family, prior=bg.priors.Normal(0, 0.1)).fit()


@pytest.mark.parametrize("exp", [False, True])
def test_the_forest_draws_the_reported_intervals(exp):
    results, figure = linear(["a", "b"]), Figure()
    ax = figure.subplots()
    assert results.plot_coefficients(alpha=0.1, exp=exp, labels={"a": "Age"}, ax=ax) is figure
    assert [label.get_text() for label in ax.get_yticklabels()] == ["Age", "b"]
    limits = results.conf_int(0.1).loc[["a", "b"]]
    drawn = np.array(ax.collections[0].get_segments())[..., 0]
    assert_allclose(drawn, np.exp(limits) if exp else limits)
    assert not plt.get_fignums()


def test_two_hundred_labels_do_not_overlap():
    figure = linear([f"column_{at}" for at in range(200)]).plot_coefficients()
    figure.draw_without_rendering()
    labels = [ax.get_yticklabels() for ax in figure.axes]
    assert sum(map(len, labels)) == 200
    for panel in labels:
        assert panel[0].get_fontsize() >= 7
        boxes = [label.get_window_extent() for label in panel]
        assert all(upper.y0 >= lower.y1 for upper, lower in pairwise(boxes))


def test_the_curves_are_the_prior_and_posterior_densities():
    results = linear(["a", "b"])
    curves = {
        line.get_label(): line.get_data() for line in results.plot_posterior("b").axes[0].lines
    }
    x, density = curves["posterior"]
    assert_allclose(density, stats.norm.pdf(x, results.params["b"], results.bse["b"]), rtol=1e-6)
    x, density = curves["prior"]
    assert_allclose(density, stats.norm.pdf(x, 0, 0.1))


def test_a_density_from_draws_follows_their_histogram():
    results = bg.glm("GRADE ~ GPA", bg.datasets.load("spector"), "binomial").fit("importance")
    x, density = results.plot_posterior("GPA").axes[0].lines[0].get_data()
    heights, edges = np.histogram(results.sample(50_000)["GPA"], 25, density=True)
    drawn = np.interp((edges[1:] + edges[:-1]) / 2, x, density, 0, 0)
    assert_allclose(drawn, heights, atol=0.08 * heights.max())


@pytest.mark.parametrize("plot", ["plot_coefficients", "plot_posterior"])
def test_names_are_never_read_as_mathematics(plot):
    figure = Figure()
    assert getattr(linear([r"cost $\oops{$", "b"]), plot)(fig=figure) is figure
    figure.savefig(io.BytesIO(), format="png")


def test_bad_requests_are_refused_before_a_figure_is_made():
    results = linear(["a", "b"])
    with pytest.raises(InputError, match="3 panels"):
        results.plot_posterior(ax=Figure().subplots())
    with pytest.raises(InputError, match="'c'"):
        results.plot_coefficients(["c"])
    with pytest.raises(InputError, match="300"):
        results.plot_coefficients(["a"] * 301)
    assert not plt.get_fignums()
