"""Groups in several predictors, against closed forms and a grid over the whole posterior."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_less
from scipy import special, stats

import bayesglm as bg
from bayesglm.inference.tolerances import MOST_KURTOSIS
from bayesglm.priors import HalfNormal, Normal

pytestmark = pytest.mark.filterwarnings("ignore:.*far tail:bayesglm.AccuracyWarning")

TOLERANCES = np.array([0.05, 0.05, 0.15, 0.15])
FIGURES = ["mean", "sd", "lower", "upper"]
PRIOR = {"Intercept": Normal(0, 1), "(1 | g)": Normal(0, HalfNormal(1))}


def uneven_groups(n_groups, n_rows, rng):
    shares = rng.gamma(0.7, size=n_groups)
    return np.r_[
        np.arange(n_groups), rng.choice(n_groups, n_rows - n_groups, p=shares / shares.sum())
    ]


def sightings(n_groups=60, n_rows=480, seed=0):
    """Counts with extra zeros. The first site has thirty rows more, and nothing but zeros."""
    rng = np.random.default_rng(seed)
    g = np.r_[uneven_groups(n_groups, n_rows, rng), np.zeros(30, int)]
    rate, chance = rng.normal([[0.8], [-0.8]], [[0.8], [1.2]], (2, n_groups))[:, g]
    y = rng.poisson(np.exp(rate)) * (rng.random(len(g)) > special.expit(chance))
    return pd.DataFrame({"y": y * (g > 0), "g": g, "x": rng.normal(size=len(g))})


def inflated(data, **options):
    options = {"zero_formula": "~ (1 | g)", "prior": PRIOR, "prior_zero": PRIOR} | options
    return bg.glm("y ~ (1 | g)", data, "zero_inflated_poisson", **options)


def figures(values, mass):
    order, mean = values.argsort(), mass @ values
    limits = np.interp([0.025, 0.975], mass[order].cumsum() - mass[order] / 2, values[order])
    return np.r_[mean, np.sqrt(mass @ (values - mean) ** 2), limits]


def assert_within_tolerances(found, exact):
    found, exact = np.asarray(found), np.asarray(exact)
    assert_array_less(abs(found - exact) / exact[:, [1]] / TOLERANCES, 1)


class Exact:
    """The posterior of `inflated` on grids of each predictor, and of its intercept and its sd."""

    rates, odds = np.linspace(-7, 5, 201), np.linspace(-16, 16, 161)
    axes = (
        (np.linspace(-0.4, 1.5, 38), np.linspace(0.1, 1.9, 40)),
        (np.linspace(-3, 1.6, 36), np.linspace(0.2, 4.2, 36)),
    )

    def __init__(self, data):
        self.data, self.laws, priors = data, [], []
        for eta, axes in zip((self.rates, self.odds), self.axes, strict=True):
            center, sd = (each.ravel() for each in np.meshgrid(*axes, indexing="ij"))
            self.laws.append(stats.norm.pdf(eta, center[:, None], sd[:, None]) * (eta[1] - eta[0]))
            cell = np.prod([each[1] - each[0] for each in axes])
            priors.append(stats.norm.logpdf(center) + stats.halfnorm.logpdf(sd) + np.log(cell))
        logs = np.add.outer(*priors)
        for level in np.unique(data["g"]):
            logs += np.log(self.integral(data["y"][data["g"] == level]))
        self.evidence, self.mass = special.logsumexp(logs), special.softmax(logs)
        values = [each for pair in self.axes for each in pair]
        mass = self.mass.reshape(list(map(len, values)))
        margins = [np.einsum(mass, range(4), [at]) for at in range(4)]
        assert max(each[[0, -1]].max() for each in margins) < 1e-3
        self.parameters = list(map(figures, values, margins))

    def likelihood(self, counts):
        zero, found = special.expit(self.odds), np.ones((len(self.rates), len(self.odds)))
        for y, times in zip(*np.unique(counts, return_counts=True), strict=True):
            plain = stats.poisson.pmf(y, np.exp(self.rates))[:, None]
            found *= (zero * (y == 0) + (1 - zero) * plain) ** times
        return found

    def integral(self, counts):
        return self.laws[0] @ self.likelihood(counts) @ self.laws[1].T

    def level(self, level):
        """The posterior probabilities of its two predictors."""
        counts = self.data["y"][self.data["g"] == level]
        others = self.mass / self.integral(counts)
        return self.laws[0].T @ others @ self.laws[1] * self.likelihood(counts)

    def left_out(self, rows):
        """The joint log density of some rows, given the others."""
        ratio = self.mass.copy()
        for level in np.unique(self.data["g"][rows]):
            counts = self.data["y"][self.data["g"] == level]
            ratio *= self.integral(counts.drop(rows, errors="ignore")) / self.integral(counts)
        return -np.log(ratio.sum())


@pytest.fixture(scope="module")
def exact():
    return Exact(sightings())


@pytest.fixture(scope="module")
def results(exact):
    return inflated(exact.data).fit()


def test_groups_in_the_zero_part_match_a_grid_over_the_whole_posterior(exact, results):
    assert (results.method, results.diagnostics.reliable) == ("quadrature", True)
    names = ["Intercept", "prior_scale[(1 | g)]", "zero:Intercept", "prior_scale[zero:(1 | g)]"]
    assert_within_tolerances(results.summary_frame().loc[names, FIGURES], exact.parameters)
    assert results.log_marginal_likelihood == pytest.approx(exact.evidence, abs=0.03)


def test_every_levels_mean_matches_even_one_of_zeros_alone_and_a_new_one(exact, results):
    means = np.outer(np.exp(exact.rates), special.expit(-exact.odds)).ravel()
    masses = np.array([exact.level(level).ravel() for level in range(60)])
    truth = np.array([figures(means, each) for each in masses])
    found = results.get_prediction(pd.DataFrame({"g": range(60)})).summary_frame(obs=False)
    kurtosis = np.vecdot(masses, ((means - truth[:, [0]]) / truth[:, [1]]) ** 4)
    judged = kurtosis < MOST_KURTOSIS
    assert judged.sum() > 40
    assert_within_tolerances(
        found.assign(mean_se=found["mean_se"].where(judged, truth[:, 1])), truth
    )
    new = results.get_prediction(pd.DataFrame({"g": [-1]}), which="zero").summary_frame(obs=False)
    chances = figures(special.expit(exact.odds), exact.mass.sum(axis=0) @ exact.laws[1])
    assert_within_tolerances(new, [chances])


def test_rows_are_left_out_as_by_the_grid_without_a_refit(exact, results):
    loo, data = results.loo(), exact.data
    assert loo.reliable
    assert not loo.pointwise["refitted"].any()
    sizes = data.groupby("g")["y"].transform("size")
    rows = np.r_[0, np.flatnonzero(sizes <= 2)[:10], loo.pointwise["p_loo"].nlargest(10).index]
    assert_allclose(loo.pointwise["elpd"][rows], [exact.left_out([at]) for at in rows], atol=0.04)


@pytest.mark.parametrize("by", ["g", "part"])
def test_groups_are_left_out_whether_they_are_levels_or_cut_across_them(exact, results, by):
    labels = exact.data.assign(part=np.arange(len(exact.data)) // 3)[by]
    found = results.loo(by=labels, max_refits=2).pointwise["elpd"][1:13]
    assert_allclose(
        found, [exact.left_out(labels.index[labels == at]) for at in found.index], atol=0.05
    )


def test_a_fold_of_groups_is_scored_by_the_fit_without_it(exact, results):
    folded = results.kfold(5, by="g").pointwise
    held = folded.index[folded["fold"] == 0]
    rest = Exact(exact.data[~exact.data["g"].isin(held)])
    counts = (exact.data["y"][exact.data["g"] == level] for level in held)
    truth = [np.log((rest.mass * rest.integral(each)).sum()) for each in counts]
    assert_allclose(folded["elpd"][held], truth, atol=0.02)


def test_frequencies_count_as_repeated_rows_and_none_as_a_missing_one(exact):
    table = exact.data.groupby(["g", "y"]).size().rename("n").reset_index()
    table = pd.concat([table, pd.DataFrame({"g": [3], "y": [500], "n": [0]})], ignore_index=True)
    found = inflated(table, freq_weights="n").fit("quadrature")
    assert found.log_marginal_likelihood == pytest.approx(exact.evidence, abs=0.03)
    first = exact.data.reset_index().groupby(["g", "y"])["index"].first()[:8]
    truth = [exact.left_out([at]) for at in first]
    assert_allclose(found.loo().pointwise["elpd"][:8], truth, atol=0.04)


@pytest.mark.parametrize("effects", ["1", "x", "x + z", "x + z + v"])
def test_up_to_four_correlated_effects_match_the_linear_models_closed_form(effects):
    rng = np.random.default_rng(1)
    g = uneven_groups(50, 600, rng)
    data = pd.DataFrame(rng.normal(size=(600, 4)), columns=list("xzvo")).assign(g=g)
    own = rng.normal(0, 0.8, (50, 4))[g] * np.c_[np.ones(600), data[list("xzv")]]
    data["y"] = rng.normal(
        data["o"] + own[:, : 1 + len(effects) // 4 + (effects != "1")].sum(axis=1)
    )
    model = bg.glm(f"y ~ x + ({effects} | g)", data, offset="o")
    found, closed = model.fit("quadrature"), model.fit("conjugate")
    assert found.diagnostics.reliable
    assert_within_tolerances(found.summary_frame()[FIGURES], closed.summary_frame()[FIGURES])
    means = (each.get_prediction(data[:100]).summary_frame(obs=False) for each in (found, closed))
    assert_within_tolerances(*means)
    assert found.log_marginal_likelihood == pytest.approx(closed.log_marginal_likelihood, abs=0.05)


def test_more_effects_than_a_dense_hessian_holds_give_back_their_sds():
    rng = np.random.default_rng(2)
    g = np.arange(40_800) % 5100
    utility = np.c_[np.zeros(len(g)), rng.normal(0, 0.7, (5100, 2))[g]]
    data = pd.DataFrame({"g": g, "y": (utility + rng.gumbel(size=utility.shape)).argmax(axis=1)})
    found = bg.glm("y ~ (1 | g)", data, "categorical").fit()
    assert (found.method, found.diagnostics.reliable) == ("quadrature", True)
    assert found.hyperparameters["prior_scale[(1 | g)]"] == pytest.approx(0.7, abs=0.04)


@pytest.mark.parametrize("n_groups", [260, 610])
def test_the_dense_gaussian_is_still_tried_where_quadrature_fails(n_groups, monkeypatch):
    monkeypatch.setattr("bayesglm.inference.tolerances.LEVEL_MISFIT", 0.0)
    rng = np.random.default_rng(2)
    g = np.arange(20 * n_groups) % n_groups
    utility = np.c_[np.zeros(len(g)), rng.normal(0, 0.4, (n_groups, 2))[g]]
    data = pd.DataFrame({"g": g, "y": (utility + rng.gumbel(size=utility.shape)).argmax(axis=1)})
    found = bg.glm("y ~ (1 | g)", data, "categorical").fit()
    assert (found.method, found.diagnostics.reliable) == ("corrected_laplace", True)


def test_a_saved_fit_predicts_the_same(results, tmp_path):
    results.save(tmp_path / "fit.bg")
    loaded = bg.load(tmp_path / "fit.bg")
    assert loaded.method == "quadrature"
    assert_allclose(loaded.predict(), results.predict())


def test_known_sds_match_the_linear_models_closed_form():
    data = sightings().eval("y = y + x")
    model = bg.glm("y ~ x + (1 | g)", data, prior={"(1 | g)": Normal(0.5, 2)})
    found, closed = model.fit("quadrature"), model.fit("conjugate")
    assert_within_tolerances(found.summary_frame()[FIGURES], closed.summary_frame()[FIGURES])
    assert found.log_marginal_likelihood == pytest.approx(closed.log_marginal_likelihood, abs=0.03)


def test_the_units_of_the_response_and_of_a_column_change_nothing():
    rng = np.random.default_rng(3)
    g, x = uneven_groups(80, 800, rng), rng.normal(size=800)
    center, noise = rng.normal(0, 0.6, (2, 80))[:, g]
    y, found = rng.normal(center + x, np.exp(noise + x / 4)), []
    for of_y, of_x in (1, 1), (1e4, 1e-4):
        data = pd.DataFrame({"y": y * of_y, "x": x * of_x, "g": g})
        fit = bg.glm("y ~ x + (1 | g)", data, dispersion_formula="~ x + (1 | g)").fit("quadrature")
        assert fit.diagnostics.reliable
        found.append(fit.summary_frame().loc[["x", "sigma:x"], FIGURES] * of_x / np.c_[[of_y, 1]])
    assert_within_tolerances(*found)


def test_rules_that_are_too_costly_to_refine_give_a_warning(monkeypatch):
    monkeypatch.setattr("bayesglm.inference.quadrature.choice.MOST_RULES_WORK", 1)
    with pytest.warns(bg.AccuracyWarning, match="could not be integrated"):
        found = inflated(sightings()).fit("quadrature")
    assert "zero:(1 | g)[0]" in found.diagnostics.doubtful


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ x", "poisson"),
        ("y ~ (1 | g) + (1 | h)", "poisson"),
        ("y ~ s(x) + (1 | g)", "poisson"),
        ("y ~ ar1(g)", "poisson"),
        ("y ~ (1 | g)", "student_t"),
        ("y ~ (1 | g)", bg.families.Poisson("identity")),
    ],
)
def test_a_model_that_it_cannot_serve_is_refused(formula, family):
    with pytest.raises(bg.InputError, match="method='quadrature' needs one grouping"):
        bg.glm(formula, sightings().eval("h = g // 9"), family).fit("quadrature")
