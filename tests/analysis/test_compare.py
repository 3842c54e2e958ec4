"""The comparison table, what it withholds and refuses, and averages of models."""

import numpy as np
import pytest
from scipy import special

import bayesglm as bg

DATA = bg.datasets.load("warpbreaks")


def fit(formula, data=DATA, family="gaussian", **options):
    return bg.glm(formula, data, family, **options).fit()


@pytest.fixture(scope="module")
def fits():
    return {name: fit(f"breaks ~ {name}") for name in ("wool", "tension", "wool * tension")}


def test_table(fits):
    table = bg.compare(fits)
    assert list(table.index) == ["wool * tension", "tension", "wool"]
    evidence = np.array([fits[name].log_marginal_likelihood for name in table.index])
    np.testing.assert_allclose(table.log_bayes_factor, evidence - evidence.max())
    np.testing.assert_allclose(table.probability, special.softmax(evidence))
    gaps = fits["wool"].loo().pointwise.elpd - fits["wool * tension"].loo().pointwise.elpd
    assert table.elpd_diff["wool"] == pytest.approx(gaps.sum())
    assert table.diff_se["wool"] == pytest.approx(gaps.std() * np.sqrt(54))
    assert set(table.notes) == {"default priors"}
    assert bg.compare(fits, by="evidence").probability.is_monotonic_decreasing


@pytest.mark.parametrize(
    ("prior", "note"), [(bg.priors.Flat(), "improper"), (bg.priors.ZellnerG(), "ZellnerG")]
)
def test_probabilities_are_withheld(fits, prior, note):
    models = {**fits, "odd": fit("breaks ~ wool", prior=prior)}
    table = bg.compare(models)
    assert table.probability.isna().all()
    assert list(table.index[table.log_bayes_factor.isna()]) == ["odd"]
    assert note in table.notes["odd"]
    with pytest.raises(bg.UndefinedError, match=note):
        bg.average(models, weights="evidence")


def test_zellner_fits_compare_with_each_other():
    models = {x: fit(f"breaks ~ {x}", prior=bg.priors.ZellnerG(10)) for x in ("1", "tension")}
    residuals = DATA.breaks - DATA.groupby("tension").breaks.transform("mean")
    expected = 51 / 2 * np.log(11) - 53 / 2 * np.log(1 + 10 * residuals.var() / DATA.breaks.var())
    table = bg.compare(models)
    assert table.log_bayes_factor["1"] == pytest.approx(-expected, abs=1e-5)
    assert set(table.notes) == {""}


def test_maximised_and_unreliable_evidence_is_marked(fits):
    learned = {**fits, "odd": fit("breaks ~ wool", family=bg.families.Gaussian(sigma="learn"))}
    assert "maximised" in bg.compare(learned).notes["odd"]
    with pytest.warns(bg.BayesGLMWarning, match="maximised"):
        bg.average(learned, weights="evidence")
    with pytest.warns(bg.AccuracyWarning):
        rough = {**fits, "odd": fits["wool * tension"].model.fit("laplace")}
    with pytest.warns(bg.AccuracyWarning, match="Model 'odd'"):
        table = bg.compare(rough, max_refits=3)
    assert "unreliable evidence" in table.notes["odd"]
    assert table.probability.isna().all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": DATA[1:]}, "their rows"),
        ({"data": DATA.assign(wool=DATA.wool.shift())}, "missing values in 'wool'"),
        ({"formula": "np.log(breaks) ~ wool"}, "different values"),
        ({"freq_weights": np.full(54, 2)}, "freq_weights"),
        ({"family": "poisson"}, "poisson likelihood is discrete"),
    ],
)
def test_unlike_fits_are_refused(fits, changes, message):
    with pytest.raises(bg.InputError, match=message):
        bg.compare({"a": fits["wool"], "b": fits["wool"].model.replace(**changes).fit()})


def test_other_things_are_refused(fits):
    one = fits["wool"]
    for wrong in [one, one], {"a": one}, {"a": one, "b": one.model}:
        with pytest.raises(bg.InputError, match="Pass"):
            bg.compare(wrong)


def test_stacking_finds_the_best_mixture():
    models = {"a": fit("breaks ~ wool", family="gamma"), "b": fit("breaks ~ tension")}
    a, b = (np.exp(each.loo().pointwise.elpd.to_numpy()) for each in models.values())
    grid = np.linspace(0, 1, 2001)[:, None]
    best = grid[np.log(grid * a + (1 - grid) * b).sum(axis=1).argmax()].item()
    assert 0 < best < 1
    assert bg.average(models).weights["a"] == pytest.approx(best, abs=0.001)


def test_averages_are_mixtures(fits):
    mixture, new = bg.average(fits, weights="evidence"), DATA[::9]
    weights = special.softmax([each.log_marginal_likelihood for each in fits.values()])
    means = weights @ [each.predict(new) for each in fits.values()]
    density = weights @ np.exp([each.log_predictive_density(new) for each in fits.values()])
    np.testing.assert_allclose(mixture.predict(new), means)
    np.testing.assert_allclose(mixture.log_predictive_density(new), np.log(density))
    np.testing.assert_allclose(mixture.simulate(new, 20_000).mean(axis=1), means, atol=0.4)


def test_censored_fits_of_other_supports_compare():
    data = bg.datasets.load("warpbreaks")
    formula = "censored(breaks, upper=40) ~ tension"
    fits = {family: bg.glm(formula, data, family).fit() for family in ("gaussian", "weibull")}
    assert bg.compare(fits).elpd["weibull"] == fits["weibull"].loo().elpd
