"""Subgroups, other populations and joint draws, against plain NumPy on `sample()`."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayesglm as bg
from bayesglm.analysis.effects import averaging, cubature
from bayesglm.errors import DataError, DataWarning, InputError

DRAWS = 8000


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(5)
    n = 400
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "arm": rng.choice(list("abc"), n),
            "g": rng.choice([f"g{at}" for at in range(12)], n),
            "site": rng.choice(["west", "east"], n, p=[0.7, 0.3]),
            "w": rng.gamma(2, size=n),
        }
    )
    frame.x += frame.site == "east"
    own = dict(zip(sorted(set(frame.g)), rng.normal(size=12), strict=True))
    eta = -0.5 + frame.x * (1 - 0.8 * (frame.arm == "b")) + (frame.arm == "c") + frame.g.map(own)
    return frame.assign(y=rng.binomial(1, expit(eta)), v=np.exp(eta / 3 + rng.normal(size=n) / 2))


@pytest.fixture(scope="module")
def fit(data):
    return bg.glm("y ~ x * arm + (1 | g)", data, "binomial").fit()


@pytest.fixture(scope="module")
def cells():
    """Few rows in many cells; four levels are unseen, two of them in both sites."""
    rng = np.random.default_rng(6)
    levels = {"g": ["g0", "g1", "g2", "new0", "new1"], "arm": list("abc"), "site": ["west", "east"]}
    frame = pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)
    frame.loc[[0, 3], "g"] = "new2", "new3"
    return frame.assign(x=rng.normal(size=30), w=rng.integers(1, 100, 30))


def predictor(fit, rows, groups="observed"):
    """Draws x rows of the predictor and of its slope in x, and draws of the groups' sd."""
    b = {name: each.to_numpy()[:, None] for name, each in fit.sample(DRAWS, seed=1).items()}
    rng, sd = np.random.default_rng(2), b["prior_scale[(1 | g)]"]
    fresh = {g: sd * rng.normal(size=sd.shape) for g in sorted(set(rows.g))}
    own = {
        "observed": [b.get(f"(1 | g)[{g}]", fresh[g]) for g in rows.g],
        "new": [fresh[min(fresh)]],
    }.get(groups, [0 * sd])
    start, slope = (
        b[first] + np.hstack([b.get(f"{prefix}arm[T.{arm}]", 0 * sd) for arm in rows.arm])
        for first, prefix in (("Intercept", ""), ("x", "x:"))
    )
    return start + slope * rows.x.to_numpy() + np.hstack(own), slope, sd


def by_site(values, rows):
    """Draws x sites, east first."""
    shares = pd.get_dummies(rows.site).mul(rows.w, axis=0)
    return values @ (shares / shares.sum()).to_numpy()


def assert_like(found, draws):
    frame, sd = found.summary_frame(), draws.std(axis=0)
    assert (abs(frame["mean"] - draws.mean(axis=0)) / sd).max() < 0.06
    np.testing.assert_allclose(frame["sd"], sd, rtol=0.06)
    limits = np.quantile(draws, [0.025, 0.975], axis=0)
    assert (abs(frame[["lower", "upper"]].T - limits) / sd).max(axis=None) < 0.2


def test_poststratification_shares_each_unseen_level(fit, cells):
    found = fit.average_prediction(cells, by="site", weights="w")
    draws = by_site(expit(predictor(fit, cells)[0]), cells)
    assert list(found.index) == ["east", "west"]
    assert_like(found, draws)
    assert_like(found.differences(), draws[:, 1:] - draws[:, :1])
    joint = found.sample(3000)
    assert list(joint) == ["east", "west"]
    assert joint.corr().iloc[0, 1] == pytest.approx(np.corrcoef(draws.T)[0, 1], abs=0.02)
    assert "has not seen 4 of the levels of g" in found.notes[0]
    assert "no fitted row has" in found.notes[1]


@pytest.mark.parametrize("other", [False, True])
def test_effects_within_subgroups(fit, data, cells, other):
    rows, options = (cells, {"data": cells}) if other else (data, {})
    eta, slope, _ = predictor(fit, rows)
    slopes = by_site(slope * expit(eta) * expit(-eta), rows)
    a, b, c = (by_site(expit(predictor(fit, rows.assign(arm=arm))[0]), rows) for arm in "abc")
    found = fit.get_margeff(["x", "arm"], by="site", weights="w", **options)
    assert list(found.index[:3]) == [("x", "east"), ("x", "west"), ("arm[T.b]", "east")]
    draws = np.hstack([slopes, b - a, c - a])
    assert_like(found, draws)
    assert_like(found.differences(), draws[:, 1::2] - draws[:, ::2])
    options = {"data": cells.drop(columns="arm")} if other else {}
    found = fit.contrast("arm", by="site", weights="w", pairs="all", **options)
    assert found.index[-1] == ("ratio", "c vs b", "west")
    assert_like(found, np.hstack([a, b, c, b - a, c - a, c - b, b / a, c / a, c / b]))


@pytest.mark.parametrize("groups", ["typical", "population", "new"])
def test_meanings_of_groups(fit, cells, groups):
    eta, slope, sd = predictor(fit, cells, groups)
    nodes, weights = np.polynomial.hermite_e.hermegauss(15 if groups == "population" else 1)
    means = expit(eta[..., None] + sd[..., None] * nodes)
    options = {"data": cells.drop(columns="g"), "by": "site", "weights": "w", "groups": groups}
    found = fit.average_prediction(**options)
    assert_like(found, by_site(means @ weights / weights.sum(), cells))
    assert f'groups="{groups}"' in str(found)
    slopes = slope * (means * (1 - means) @ weights) / weights.sum()
    assert_like(fit.get_margeff("x", **options), by_site(slopes, cells))


@pytest.mark.parametrize("groups", ["observed", "population"])
def test_sampled_rows_within_subgroups(fit, groups, monkeypatch):
    monkeypatch.setattr(averaging, "_POPULATION_THINNING", 1)
    exact = fit.average_prediction(by="site", weights="w", groups=groups).summary_frame()
    monkeypatch.setattr(averaging, "SAMPLED_ROWS", 160)  # between the sizes of the two sites
    found = fit.average_prediction(by="site", weights="w", groups=groups).summary_frame()
    assert not found.equals(exact)
    assert (found - exact).iloc[:, :5].div(exact["sd"], axis=0).abs().max(axis=None) < 0.05


def test_points_in_batches(fit, cells, monkeypatch):
    monkeypatch.setattr(cubature, "_MOST_HELD", 5)
    monkeypatch.setattr(cubature, "_BATCH_VALUES", 2**14)
    monkeypatch.setattr(cubature, "ENOUGH_DRAWS", 8192)
    a, b = (by_site(expit(predictor(fit, cells.assign(arm=arm))[0]), cells) for arm in "ab")
    found = fit.contrast("arm", ["a", "b"], data=cells, by="site", weights="w")
    assert_like(found, np.hstack([a, b, b - a, b / a]))


def test_too_few_draws_come_with_their_error(fit, monkeypatch):
    monkeypatch.setattr(cubature, "_MOST_HELD", 5)
    monkeypatch.setattr(cubature, "_BATCH_VALUES", 2**14)
    assert fit.contrast("arm").notes[-1].endswith("4,096 random draws of the posterior.")
    monkeypatch.setattr(cubature, "_MOST_VALUES", 100)
    assert "about 0.03 sd in a mean, and 0.08 in a 95% limit" in fit.contrast("arm").notes[-1]


def test_back_transform_is_the_lognormal_mean(data):
    fit = bg.glm("log(v) ~ x", data[:40]).fit()
    b = {name: each.to_numpy()[:, None] for name, each in fit.sample(DRAWS).items()}
    means = np.exp(b["Intercept"] + b["x"] * data.x[:40].to_numpy() + b["sigma"] ** 2 / 2)
    options = {"by": "site", "weights": "w", "back_transform": True}
    assert_like(fit.average_prediction(**options), by_site(means, data[:40]))
    assert_like(fit.get_margeff(**options), by_site(means * b["x"], data[:40]))
    found = fit.contrast("x", [0, 1], back_transform=True)
    zero, one = (np.exp(b["Intercept"] + b["x"] * x + b["sigma"] ** 2 / 2) for x in (0, 1))
    assert_like(found, np.hstack([zero, one, one - zero, one / zero]))
    assert "the mean of v" in str(found)


def test_estimates_of_a_saturated_model_are_the_subgroups_own(data):
    found = bg.glm("x ~ site", data).fit("mle").average_prediction(by="site")
    np.testing.assert_allclose(found.margeff, data.groupby("site").x.mean(), atol=1e-6)
    pooled = np.sqrt(((data.x - data.groupby("site").x.transform("mean")) ** 2).sum() / 398)
    expected = pooled * np.sqrt((1 / data.site.value_counts()).sum())
    assert found.differences().margeff_se["west vs east"] == pytest.approx(expected, rel=0.01)


def test_classes_and_several_variables(data):
    fit = bg.glm("arm ~ x", data[:100], "categorical").fit()
    found = fit.average_prediction(by=["site", "y"])
    assert found.index.names == ["class", "site", "y"]
    expected = fit.predict().groupby([data.site[:100], data.y[:100]]).mean()
    np.testing.assert_allclose(found.margeff, expected.T.to_numpy().ravel(), atol=0.002)


def test_vectors_follow_their_rows_past_missing_values(data):
    holed = data.assign(x=data.x.where(data.index % 7 > 0))
    fit = bg.glm("y ~ x", holed, "binomial").fit()
    expected = fit.average_prediction(holed.dropna(), "site", "w").summary_frame()
    for by, weights in ("site", "w"), (data.site[::-1], data.w.to_numpy()):
        pd.testing.assert_frame_equal(
            fit.average_prediction(None, by, weights).summary_frame(), expected
        )
    with pytest.warns(DataWarning, match="of the weight are left out"):
        found = fit.average_prediction(holed, "site", "w")
    pd.testing.assert_frame_equal(found.summary_frame(), expected)


def test_a_subgroup_without_one_arm_is_named(data):
    some = data[(data.site == "west") | (data.arm != "c")]
    fit = bg.glm("y ~ arm + site", some, "binomial").fit()
    for options in {}, {"data": data}:
        assert "subgroups 'east', no fitted" in " ".join(
            fit.contrast("arm", by="site", **options).notes
        )
    assert not fit.contrast("arm", ["a", "b"], by="site").notes


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"by": "sit"}, DataError, "site"),
        ({"weights": [1, 2]}, DataError, "one value for each"),
        ({"weights": "x"}, DataError, "not negative"),
        ({"weights": "site"}, DataError, "must hold numbers"),
        ({"weights": np.zeros(400)}, DataError, "No row is left"),
        ({"by": "x", "values": list(range(20))}, InputError, "the limit is 10,000"),
        ({"pairs": "each"}, InputError, "pairs must be"),
    ],
)
def test_refusals(fit, options, error, words):
    with pytest.raises(error, match=words):
        fit.contrast("x", **options)


def test_the_plot_draws_the_table(fit):
    found = fit.contrast("arm", ["a", "b"], by="site")
    figure = found.plot(labels={"east": "$East$"})
    assert [ax.get_xlabel() for ax in figure.axes][2:] == ["Differences: b vs a", "Ratios: b vs a"]
    assert [each.get_text() for each in figure.axes[2].get_yticklabels()] == ["$East$", "west"]
    medians = found.summary_frame()["median"]["difference"]
    np.testing.assert_allclose(figure.axes[2].lines[-1].get_xdata(), medians)
    assert 'groups="observed"' in figure.get_supxlabel()
    plt.close(figure)


@pytest.mark.filterwarnings("ignore::bayesglm.BayesGLMWarning")
@pytest.mark.parametrize(("family", "mean"), [("binomial", expit), ("poisson", np.exp)])
def test_subgroups_that_are_almost_alike_differ_as_all_rows_do(family, mean, monkeypatch):
    """The counts have a level of one row, whose vast mean must not excuse the others' errors."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=12_300), "f": rng.choice(list("abc"), 12_300)})
    frame["y"] = rng.binomial(1, expit(frame.x - (frame.f == "b")))
    if family == "poisson":
        frame.loc[0, ["x", "f", "y"]] = 0.0, "d", 0
    prior = bg.priors.Normal(0, 5)
    fit = bg.glm("y ~ 0 + f + f:x", frame[:300], family, prior=prior).fit("mcmc", draws=12_000)
    new, halves = frame[300:], np.arange(12_000) % 2
    draws = pd.DataFrame(fit.fit.posterior.values, columns=fit.names)
    steps = []
    for level in "ab":
        slopes = draws[f"f[{level}]:x"].to_numpy()[:, None]
        eta = (
            draws[[f"f[{level}]"]].to_numpy() + slopes * new.x[halves == at].to_numpy()
            for at in (0, 1)
        )
        steps.append(np.diff([mean(each).mean(axis=1) for each in eta], axis=0)[0])
    if family == "binomial":  # which a calibrated sample serves, without reading all rows
        monkeypatch.setattr(averaging, "_MOST_NOISE", None)
    found = fit.contrast("f", data=new, by=halves).differences().summary_frame().loc["mean"][:2]
    assert (abs(found["mean"] - np.mean(steps, axis=1)) < 0.03 * found["sd"]).all()
    assert np.allclose(found["sd"], np.std(steps, axis=1), rtol=0.02, atol=0)
