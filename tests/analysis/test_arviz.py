"""ArviZ reads what `to_arviz` gives, and agrees with our own figures."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import bayesglm as bg
from bayesglm.analysis.arviz import to_arviz

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # some versions announce the next one on import
    az = pytest.importorskip("arviz")

# ArviZ's own use of xarray and matplotlib is not under test.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


@pytest.fixture(scope="module")
def data():
    return bg.datasets.load("warpbreaks").assign(draw=np.arange(54) % 5, n=np.arange(54) % 3)


def test_summary_and_loo_agree(data):
    fit = bg.glm("breaks ~ tension + draw + I(draw**2 / 2)", data, "gamma", freq_weights="n").fit()
    drawn, expected = to_arviz(fit), fit.summary_frame()
    table = az.summary(drawn, kind="stats", round_to="none")
    assert list(table.index[:3]) == list(expected.index[:3])
    gaps = (table["mean"].to_numpy(float) - expected["mean"]) / expected["sd"]
    assert gaps.abs().max() < 0.07
    theirs = az.loo(drawn)
    elpd = theirs.elpd if hasattr(theirs, "elpd") else theirs.elpd_loo
    assert elpd == pytest.approx(fit.loo().elpd, abs=0.4)


def test_rows_belong_to_their_draws(data):
    drawn = to_arviz(bg.glm("breaks ~ 1", data[5:], "poisson").fit(), 50)
    rate = np.exp(drawn.posterior["Intercept"].to_numpy())[..., None]
    expected = stats.poisson.logpmf(data.breaks[5:], rate)
    np.testing.assert_allclose(drawn.log_likelihood["breaks"], expected)
    assert drawn.observed_data["breaks"].to_series().to_dict() == data.breaks[5:].to_dict()
    assert drawn.posterior_predictive["breaks"].dtype.kind == "i"


def test_plots(data):
    plt.switch_backend("Agg")
    drawn = to_arviz(bg.glm("breaks ~ wool", data).fit(), 50)
    az.plot_forest(drawn)
    (az.plot_ppc if az.__version__.startswith("0.") else az.plot_ppc_dist)(drawn)
    assert len(plt.get_fignums()) >= 2


def test_limits(data):
    for weights, message in (0.5, "fractional"), (1e4, "limit"):
        fit = bg.glm("breaks ~ 1", data, freq_weights=np.full(54, weights)).fit()
        with pytest.raises(bg.InputError, match=message):
            to_arviz(fit)
        assert not hasattr(to_arviz(fit, pointwise=False), "log_likelihood")
