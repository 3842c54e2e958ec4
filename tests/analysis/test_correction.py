"""What a correction learns from, against refits and plain averages of draws."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesglm as bg
from bayesglm.analysis.regression import Regression
from bayesglm.analysis.skews import Skews
from bayesglm.linalg.matrix import Dense
from bayesglm.posterior.draws import Draws


def test_left_out_values_are_those_of_a_process_that_never_saw_them():
    rng = np.random.default_rng(0)
    centres, noises = rng.normal(size=(40, 3)), rng.uniform(1, 3, (2, 40))
    values = np.sin(centres.T[:2]) + 0.05 * noises * rng.normal(size=(2, 40))
    learned = Regression.of(centres, values, noises, np.inf, None)
    for figure, at in np.ndindex(2, 40):
        covariance = learned.kernel.at(((centres[:, None] - centres) ** 2).sum(axis=2))
        covariance += np.diag(learned.kernel.nugget * noises[figure] ** 2)
        others, level = np.arange(40) != at, learned.level[figure, 0]
        pull = np.linalg.solve(covariance[np.ix_(others, others)], covariance[others, at])
        wanted = level + (values[figure, others] - level) @ pull
        assert learned.left_out[figure, at] == pytest.approx(wanted, abs=1e-8)


def test_a_noisy_centre_hardly_moves_its_neighbours():
    centres = np.linspace(0, 3, 30)[:, None]
    values, noises = np.sin(centres.T), np.ones((1, 30))
    values[0, 15], noises[0, 15] = 5, 1000
    found = Regression.of(centres, values, noises, np.inf, None).at(centres)
    assert found == pytest.approx(np.sin(centres.T), abs=0.01)


def test_rows_in_a_funnel_get_about_their_kurtosis():
    rng = np.random.default_rng(0)
    log_sd, z = rng.normal(0, 0.2, 200_000), rng.normal(size=(2, 200_000))
    draws = Draws(np.c_[z[0], z[1] * np.exp(log_sd), log_sd], np.full(200_000, 1 / 200_000))
    rows = Dense(np.array([[1, 1, 0.5, 0], [0, 1, 1, 1.0]]))
    found = 3 * Skews.of(draws, rows, rng).at(rows)[1][1]
    assert found == pytest.approx(stats.kurtosis(rows.dot(draws.values[:, :2])), abs=0.08)


def test_rows_of_sparse_coefficients_get_the_kurtosis_of_their_sum():
    rng = np.random.default_rng(0)
    values = rng.choice([-1.0, 1.0], (100_000, 6)) * (rng.random((100_000, 6)) < 0.15)
    draws, rows = Draws(values, np.full(100_000, 1e-5)), rng.normal(size=(6, 20))
    found = 3 * np.sinh(Skews.of(draws, Dense(rows), rng).at(Dense(rows))[1][-1])
    wanted = (1 / 0.15 - 3) * (rows**4).sum(axis=0) / (rows**2).sum(axis=0) ** 2
    assert found == pytest.approx(wanted, rel=0.1)


@pytest.mark.filterwarnings("ignore:The mean and its sd rest on a far tail")
@pytest.mark.parametrize("n_new", [200, 30_000])
def test_narrow_classes_keep_the_skew_that_an_unknown_scale_gives_them(n_new):
    def table(rows, seed):
        rng = np.random.default_rng(seed)
        x, f = rng.normal(size=rows), rng.choice(list("abc"), rows, p=[0.6, 0.3, 0.1])
        y = np.digitize(0.4 * x + rng.logistic(size=rows), [-1, 0, 1])
        return pd.DataFrame({"x": x, "f": f, "y": y})

    results = bg.glm("y ~ s(x, by=f) + f", table(10_000, 1), "ordinal").fit()
    new = table(n_new, 2).assign(x=np.linspace(-2.5, 2.5, n_new))
    frame = results.get_prediction(new).summary_frame(obs=False)[:: n_new // 100]
    found = frame.to_numpy().reshape(len(frame), 4, -1).swapaxes(0, 1)
    drawn = results.sample_predictions(new.loc[frame.index], 40_000).to_numpy()
    drawn = drawn.reshape(len(frame), -1, 40_000)
    limits = np.quantile(drawn, [0.025, 0.975], axis=2)
    assert (abs(found[2:] - limits) / drawn.std(axis=2)).max() < 0.15
