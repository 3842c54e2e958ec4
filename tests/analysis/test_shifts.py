"""Effects of many levels from a few shifts of the predictor, against NumPy on plain draws."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayesglm as bg
from bayesglm.analysis.effects import averaging, shifts
from bayesglm.analysis.effects.variables import Variables

LEVELS, DRAWS = 16, 20_000


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 400
    frame = pd.DataFrame({"x": rng.normal(size=n), "site": rng.choice(["a", "b"], n, p=[0.7, 0.3])})
    frame["f"], frame["g"] = rng.permutation(n) % LEVELS, rng.integers(20, size=n)
    eta = frame.x + np.cos(frame.f) + 0.7 * (frame.site == "b")
    latent = eta + rng.logistic(size=n)
    return frame.assign(
        binomial=1 * (latent > 0),
        poisson=rng.poisson(np.exp(eta / 2)),
        ordinal=np.digitize(latent, [-1, 1]),
    )


def class_chances(eta, draws):
    below = [expit(cut[:, None] - eta) for cut in draws.iloc[:, -2:].to_numpy().T]
    return np.diff(below, axis=0, prepend=0, append=1)


@pytest.mark.parametrize(
    ("family", "means"),
    [
        ("binomial", lambda eta, draws: [expit(eta)]),
        ("poisson", lambda eta, draws: [np.exp(eta)]),
        ("ordinal", class_chances),
    ],
)
def test_levels_by_subgroup(data, family, means, monkeypatch):
    monkeypatch.setattr(shifts, "_MANY_ROWS", 0)
    counts, find = [], shifts.Shifts.of
    monkeypatch.setattr(shifts.Shifts, "of", lambda *at: counts.append(find(*at)) or counts[-1])
    fit = bg.glm(f"{family} ~ x + C(f)", data, family).fit()
    found = fit.get_margeff("f", by="site")
    assert counts[0].count < LEVELS

    draws = fit.sample(DRAWS)
    base = np.outer(draws.x, data.x) + np.reshape(draws.get("Intercept", 0.0), (-1, 1))
    shares = pd.get_dummies(data.site).pipe(lambda each: each / each.sum()).to_numpy(float)
    steps = [np.zeros(DRAWS), *draws.filter(like="C(f)").to_numpy().T]
    averages = np.array([np.array(means(base + at[:, None], draws)) @ shares for at in steps])
    effects = (averages[1:] - averages[0]).reshape(-1, DRAWS, 2)
    for table, values in (found, effects), (found.differences(), np.diff(effects)):
        values, frame = np.hstack(values), table.summary_frame()
        assert (abs(frame["mean"] - values.mean(axis=0)) < 0.05 * values.std(axis=0)).all()
        np.testing.assert_allclose(frame["sd"], values.std(axis=0), rtol=0.05)


@pytest.mark.parametrize(
    ("terms", "options", "adding"),
    [
        ("C(f) + x + I(x**2) + site", {}, {"f", "x", "site"}),
        ("C(f) * site + s(x)", {}, {"x"}),
        ("C(f) + x + (x | g)", {}, {"f"}),
        ("C(f) + x + offset(x)", {}, {"f"}),
        ("x + ar1(f)", {}, {"x"}),
        ("C(f) + x", {"family": "zero_inflated_poisson", "zero_formula": "~ x"}, {"f"}),
        ("C(f) + x", {"family": "categorical"}, set()),
    ],
)
def test_which_variables_move_all_rows_alike(data, terms, options, adding):
    model = bg.glm(f"ordinal ~ {terms}", data, **{"family": "poisson", **options})
    known = Variables(model)
    assert set(filter(known.adds, known.of_mean)) == adding


def test_a_noisy_sample_of_rows_beside_thin_groups_is_checked_on_all(monkeypatch):
    rng, n = np.random.default_rng(1), 3000
    frame = pd.DataFrame({"x": rng.normal(size=n), "f": np.arange(n) % 8, "g": np.arange(n) // 10})
    eta = frame.x + np.cos(frame.f) + rng.normal(size=300)[frame.g]
    frame["y"] = 1 * (eta + rng.logistic(size=n) > 0)
    fit = bg.glm("y ~ x + C(f) + (1 | g)", frame, "binomial").fit()
    monkeypatch.setattr(averaging, "SAMPLED_ROWS", 256)
    found = fit.contrast("f").summary_frame().loc["mean"]
    for level in 0, 3:
        values = fit.sample_predictions(frame.assign(f=level), 8000).mean()
        assert found["mean"].iloc[level] == pytest.approx(values.mean(), abs=0.05 * values.std())
        assert found["sd"].iloc[level] == pytest.approx(values.std(), rel=0.05)
