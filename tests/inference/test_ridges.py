"""Separated levels under wide or heavy-tailed priors, whose posterior follows the prior's tail."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_less
from scipy import special, stats

import bayesglm as bg
from bayesglm.analysis.means import far_tailed
from bayesglm.analysis.predictive import Predictive
from bayesglm.inference import gaussian_routes, ridges
from bayesglm.inference.hyper.dense import anchored
from bayesglm.inference.modal import find_modes
from bayesglm.posterior.draws import DrawnMarginals, Draws
from benchmarks.prediction import FIXED, table

pytestmark = pytest.mark.filterwarnings("ignore:.*far tail:bayesglm.AccuracyWarning")

TARGETS = np.array([0.05, 0.05, 0.15, 0.15])
COLUMNS = ["mean", "sd", "lower", "upper"]
PRIORS = {
    "cauchy": (bg.priors.Cauchy(0, 2.5), stats.cauchy(0, 2.5)),
    "student": (bg.priors.StudentT(3, 0, 2.5), stats.t(3, 0, 2.5)),
    "vague": (bg.priors.Normal(0, 100), stats.norm(0, 100)),
}
# Each family's log likelihood for so many events in so many rows, and its mean.
FAMILIES = {
    "binomial": (lambda k, n, eta: k * eta - n * np.logaddexp(0, eta), special.expit),
    "poisson": (lambda k, n, eta: k * eta - n * np.exp(eta.clip(max=50)), np.exp),
}
EVEN = np.linspace(-9, 9, 1801)
SLOPES, WIDTHS = 2 * np.sinh(EVEN), 2 * np.cosh(EVEN) * (EVEN[1] - EVEN[0])


def two_levels(rows, events, thin, names="az"):
    y = np.r_[np.ones(events), np.zeros(rows - events + thin)]
    return pd.DataFrame({"y": y, "f": np.repeat(list(names), [rows, thin])})


def figures(values, weights):
    drawn = DrawnMarginals(values.reshape(-1, 1), weights.ravel())
    return np.r_[drawn.mean, drawn.sd, drawn.quantile(np.array([0.025, 0.975]))[:, 0]]


def assert_within_targets(found, wanted):
    assert_array_less(abs(found - wanted) / wanted[1], TARGETS)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("prior", "method", "names"),
    [*product(PRIORS, ["auto"], ["az", "za"]), *product(PRIORS, ["mcmc"], ["az"])],
)
def test_a_level_without_events_matches_quadrature(prior, family, method, names):
    """With "za" the empty level is the reference, so the ridge moves the intercept too."""
    (ours, density), (log_likelihood, mean) = PRIORS[prior], FAMILIES[family]
    (rows, events, thin), common = (60, 20, 3), np.linspace(-3, 1, 101)[:, None]
    model = bg.glm("y ~ f", two_levels(rows, events, thin, names), family, prior=ours)
    results = model.fit(method, draws=100_000 if method == "mcmc" else None)
    logs = log_likelihood(events, rows, common) + log_likelihood(0, thin, common + SLOPES)
    intercept = results.prior_summary().loc["Intercept"]
    centred = common + SLOPES * thin / (rows + thin)
    logs += stats.norm.logpdf(centred, intercept["loc"], intercept["scale"])
    logs += density.logpdf(SLOPES) + np.log(WIDTHS * 0.04)
    weights, slopes = special.softmax(logs), SLOPES * (1 if names == "az" else -1)

    assert results.diagnostics.reliable
    found = results.summary_frame()[COLUMNS].to_numpy()[1]
    assert_within_targets(found, figures(slopes, weights.sum(axis=0)))
    found = results.get_prediction({"f": [names[1]]}).summary_frame(obs=False).to_numpy()[0]
    assert_within_targets(found, figures(mean((common + SLOPES).clip(max=20)), weights))
    assert_allclose(results.log_marginal_likelihood, special.logsumexp(logs), atol=0.05)


@pytest.mark.parametrize(("family", "scale"), [("binomial", 10), ("poisson", 10), ("poisson", 30)])
def test_sweeps_do_not_vouch_for_the_mean_of_a_level_on_a_ridge(family, scale):
    data = pd.concat([two_levels(300, 100, 1), *(two_levels(200, 90, 0, c + "z") for c in "bcd")])
    model = bg.glm("y ~ 0 + f", data, family, prior=bg.priors.Normal(0, scale))
    with pytest.warns(bg.AccuracyWarning):
        assert model.fit("ep").diagnostics.doubtful == ("f[z]",)
    log_likelihood, mean = FAMILIES[family]
    logs = log_likelihood(0, 1, SLOPES) + stats.norm.logpdf(SLOPES, 0, scale) + np.log(WIDTHS)
    found = model.fit().get_prediction({"f": ["z"]}).summary_frame(obs=False).to_numpy()[0]
    assert_within_targets(found, figures(mean(SLOPES.clip(max=20)), special.softmax(logs)))


def test_too_few_draws_for_the_mean_of_a_level_are_blamed_on_that_level():
    model = bg.glm("y ~ f", two_levels(60, 20, 3), "poisson", prior=PRIORS["vague"][0])
    with pytest.warns(bg.AccuracyWarning, match="Monte Carlo error"):
        assert "f[T.z]" in model.fit("mcmc", draws=20_000).diagnostics.doubtful


def test_levels_without_a_posterior_mean_have_the_right_quantiles():
    data = pd.concat([two_levels(60, 20, 2), two_levels(0, 0, 9, "ay")])
    results = bg.glm("y ~ 0 + f", data, "binomial", prior=PRIORS["cauchy"][0]).fit()
    assert results.diagnostics.reliable
    for name, thin in ("f[y]", 9), ("f[z]", 2):
        masses = special.expit(-SLOPES) ** thin * stats.cauchy.pdf(SLOPES, 0, 2.5) * WIDTHS
        found = results.summary_frame().loc[name, ["lower", "median", "upper"]].to_numpy(float)
        below = np.interp(found, SLOPES, (masses.cumsum() - masses / 2) / masses.sum())
        assert_allclose(special.ndtri(below), [-1.96, 0, 1.96], atol=0.1)


@pytest.mark.parametrize(
    ("family", "n_rows", "n_groups", "seed"),
    [
        ("binomial", 100, 0, 5),
        ("binomial", 300, 0, 3),
        ("binomial", 300, 15, 3),
        ("ordinal", 100, 0, 1),
    ],
)
def test_cauchy_priors_on_an_uneven_factor_need_no_chains(family, n_rows, n_groups, seed):
    formula = f"y ~ {FIXED}" + " + (1 | g)" * bool(n_groups)
    model = bg.glm(
        formula, table(family, n_rows, n_groups, seed), family, prior=PRIORS["cauchy"][0]
    )
    results = model.fit()
    assert (results.method, results.diagnostics.reliable) == ("importance", True)


def test_the_gradient_is_that_of_the_straightened_density():
    rng = np.random.default_rng(0)
    data = table("binomial", 100, 0, 5)
    task = find_modes(bg.glm("y ~ f", data, "binomial", prior=PRIORS["cauchy"][0]).problem, rng)
    task, proposal = ridges.straightened(task, gaussian_routes.proposal(task, None))
    points, steps = proposal.draw(8, rng), 1e-6 * np.eye(proposal.size)
    points[:2, task.target.pivots[0]] = -5.5, 5.5  # past the tables' ends
    wanted = [
        (task.target.evaluate(each + steps, 0)[0] - task.target.evaluate(each - steps, 0)[0]) / 2e-6
        for each in points
    ]
    assert_allclose(task.target.evaluate(points, 1)[1], wanted, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("prior", ["cauchy", "vague"])
def test_many_rows_of_a_separated_level_are_predicted_without_the_draws(prior, monkeypatch):
    data, new = table("binomial", 100, 0, 5), table("binomial", 40_000, 0, 2)
    new = new[new["f"].isin(data["f"])]
    results = bg.glm(f"y ~ {FIXED}", data, "binomial", prior=PRIORS[prior][0]).fit()
    evaluated, once_each = [], Predictive.once_each

    def counted(predictive, work):
        evaluated.append(predictive.n_rows)
        return once_each(predictive, work)

    monkeypatch.setattr(Predictive, "once_each", counted)
    frame = results.get_prediction(new).summary_frame(obs=False)
    assert sum(evaluated) < 100
    settled = ~far_tailed(frame.to_numpy().T, 0.05, stand_in=True)
    some = new[settled].groupby("f", observed=True).head(3)
    long = results.model.fit("importance", draws=400_000, seed=1)
    wanted = long.get_prediction(some).summary_frame(obs=False).to_numpy()
    for found, own in zip(frame.loc[some.index].to_numpy(), wanted, strict=True):
        assert_within_targets(found, own)


def test_empty_levels_under_a_vague_prior_leave_the_other_coefficients_their_width():
    """The rates averaged over so wide a Gaussian are huge, and once shrank it to a point."""
    data = table("poisson", 100, 12, 1)
    model = bg.glm(f"y ~ {FIXED} + (1 | g)", data, "poisson", prior=PRIORS["vague"][0])
    with np.errstate(all="ignore"):
        integral, dense = anchored(model.problem, None, np.random.default_rng(0))
        sds = np.sqrt(np.diag(dense.at(integral.peak[0]).curvature.covariance))
    seen = data[data["f"].isin(list("abcde"))].astype({"f": str})
    peer = smf.poisson(f"y ~ {FIXED} + C(g)", seen).fit(method="bfgs", maxiter=500, disp=False)
    assert_allclose(sds[7:13], peer.bse[-6:], rtol=0.2)


def test_chains_dwell_by_the_wall_of_a_separated_level_among_groups():
    """Its mean rests on one draw in fifty, which took half a million of them and still failed."""
    data = table("binomial", 100, 12, 1)
    results = bg.glm(f"y ~ {FIXED} + (1 | g)", data, "binomial", prior=PRIORS["vague"][0]).fit()
    assert results.method == "mcmc"
    assert results.diagnostics.reliable


@pytest.mark.parametrize(("family", "count"), [("binomial", 500_000), ("poisson", 30_000)])
def test_many_rows_of_rare_levels_with_slopes_of_their_own(family, count):
    """Each such row has a ridge of its own, and a correction missed its limits by several sds."""
    data, new = table(family, 300, 0, 1), table(family, count, 0, 2)
    new = new[new["f"].isin(data["f"])]
    results = bg.glm("y ~ (x0 + x1 + x2) * f", data, family).fit()
    frame = results.get_prediction(new).summary_frame(obs=False)
    rare = new[new["f"].isin(data["f"].value_counts().loc[lambda n: n < 8].index)][:300]
    drawn = results.sample_predictions(rare, 50_000).to_numpy()
    limits = frame.loc[rare.index, ["mean_ci_lower", "mean_ci_upper"]].to_numpy().T
    errors = abs(limits - np.quantile(drawn, [0.025, 0.975], axis=1)) / drawn.std(axis=1)
    assert (errors > TARGETS[-1]).mean() < 0.01
    assert errors.max() < 2 * TARGETS[-1]


@pytest.mark.filterwarnings("ignore:The prediction overflows")
def test_the_rows_that_a_sketch_leaves_get_a_correction_of_their_own(monkeypatch):
    """They are too few to show in a survey of all rows, and each took every draw."""
    data, new = table("poisson", 300, 0, 2), table("poisson", 300_000, 0, 2)
    new = new[new["f"].isin(data["f"])]
    results = bg.glm("y ~ x0 * f + x1", data, "poisson").fit()
    drawn_rows, marginals = [], Draws.marginals

    def counted(self, matrix, place):
        drawn_rows.append(matrix.shape[0])
        return marginals(self, matrix, place)

    monkeypatch.setattr(Draws, "marginals", counted)
    frame = results.get_prediction(new).summary_frame(obs=False)
    assert sum(drawn_rows) < 1500
    # An sd that rests on the far tail would forgive any limit, so logarithms are compared.
    widest = np.log(frame["mean_ci_upper"] / frame["mean_ci_lower"]).nlargest(2000).index[::10]
    logs = np.log(results.sample_predictions(new.loc[widest], 50_000).to_numpy())
    upper = np.log(frame.loc[widest, "mean_ci_upper"])
    assert_array_less(abs(upper - np.quantile(logs, 0.975, axis=1)), 0.15 * logs.std(axis=1))
