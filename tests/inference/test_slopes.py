"""Thin levels with slopes, against quadrature over each level's effects."""

import numpy as np
import pandas as pd
import pytest
from scipy import interpolate, special, stats

import bayesglm as bg
from bayesglm.priors import Flat, Normal

ALLOWED = np.array([0.05, 0.05, 0.15, 0.15])
MEANS = {"poisson": np.exp, "binomial": special.expit}
CUMULANTS = {"poisson": np.exp, "binomial": lambda eta: np.logaddexp(0, eta)}
SLOPES = ["x", "w", "v", "u"]


def table(family, rows, groups, sds, center=-1.0):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["x", "w"]).assign(one=1.0)
    data[["v", "u"]], data["center"] = np.random.default_rng(1).normal(size=(rows, 2)), center
    data["g"] = np.sort(rng.integers(groups, size=rows))
    effects = rng.normal(0, sds, (groups, len(sds)))[data["g"]]
    mean = MEANS[family](center + np.vecdot(values(data, sds), effects))
    data["y"] = rng.poisson(mean) if family == "poisson" else rng.binomial(1, mean)
    return data


def values(data, sds):
    return data[["one", *SLOPES][: len(sds)]].to_numpy()


def grid(sds, count):
    """Effects on a grid, or many on Sobol points, and their log prior weights."""
    if len(sds) > 3:
        z = 1.25 * special.ndtri(stats.qmc.Sobol(len(sds), seed=0).random(2**13))
        return (sds * z).T, special.log_softmax((z * z).sum(axis=1) * (1.25**-2 - 1) / 2)
    z = np.stack(np.meshgrid(*[np.linspace(-5.5, 5.5, count)] * len(sds))).reshape(len(sds), -1)
    return np.array(sds)[:, None] * z, special.log_softmax(-(z * z).sum(axis=0) / 2)


def posterior(family, level, sds):
    """Sobol points for one level's effects, placed by a grid, and their probabilities."""
    effects, logs = grid(sds, 31)
    mass = special.softmax(logs + log_likelihoods(family, level, effects).sum(axis=0))
    root = 1.4 * np.linalg.cholesky(np.cov(effects, aweights=mass, ddof=0))
    z = special.ndtri(stats.qmc.Sobol(len(sds), seed=0).random(2**15))
    effects = effects @ mass + z @ root.T
    logs = (z**2 - (effects / sds) ** 2).sum(axis=1) / 2
    return effects.T, special.softmax(logs + log_likelihoods(family, level, effects.T).sum(axis=0))


def log_likelihoods(family, data, effects):
    eta = data[["center"]].to_numpy() + values(data, effects) @ effects
    y = data[["y"]].to_numpy()
    return y * eta - CUMULANTS[family](eta) - special.gammaln(y + 1)


def fit(family, data, sds, known):
    names = ["(1 | g)", *(f"(0 + {name} | g)" for name in SLOPES)][: len(sds)]
    prior = {name: Normal(0, sd) for name, sd in zip(names[:known], sds, strict=False)}
    formula = "y ~ 0 + " + " + ".join(names)
    return bg.glm(formula, data, family, offset="center", prior=prior).fit("ep")


def figures(found, mass):
    order, mean = found.argsort(), mass @ found
    limits = np.interp([0.025, 0.975], mass[order].cumsum() - mass[order] / 2, found[order])
    return np.r_[mean, np.sqrt(mass @ (found - mean) ** 2), limits]


@pytest.mark.parametrize(
    ("family", "sds"),
    [("poisson", [0.8, 0.7]), ("binomial", [1.5, 1.2]), ("poisson", [0.7, 0.5, 0.5])],
)
def test_predictions_and_draws_are_skewed_along_each_row(family, sds):
    data = table(family, 400, 80, sds)
    res = fit(family, data, sds, len(sds))
    assert res.diagnostics.reliable
    draws = res.sample(40_000)
    for level, own in data[data["g"] < 12].groupby("g"):
        effects, mass = posterior(family, own, sds)
        new = pd.concat([own, own.iloc[[0, 0]].assign(x=[-1.0, 1.0])], ignore_index=True)
        found = res.get_prediction(new).summary_frame(obs=False).to_numpy()
        truth = [figures(each, mass) for each in MEANS[family](values(new, sds) @ effects - 1)]
        truth = np.array(truth)
        assert (abs(found - truth) / truth[:, 1:2] < ALLOWED).all()

        drawn = values(new, sds) @ draws.filter(like=f"[{level}]").to_numpy().T
        truth = np.array([figures(each, mass) for each in values(new, sds) @ effects])
        found = np.c_[drawn.mean(1), drawn.std(1), np.quantile(drawn, [0.025, 0.975], axis=1).T]
        assert (abs(found - truth) / truth[:, 1:2] < ALLOWED).all()


@pytest.mark.parametrize(
    ("groups", "sds", "ends"),
    [(3000, [1.5, 1.2], (0.9, 1.55)), (600, [1.5, 1.2, 1.2, 1.2, 1.2], (0.4, 2.1))],
)
def test_the_sd_of_many_thin_levels_slopes_has_no_bias(groups, sds, ends):
    data = table("binomial", 5 * groups, groups, sds)
    res = fit("binomial", data, sds, known=len(sds) - 1)
    starts = np.flatnonzero(np.diff(data["g"], prepend=-1))

    def log_evidence(sd):
        effects, log_prior = grid([*sds[:-1], sd], 29)
        by_level = np.add.reduceat(log_likelihoods("binomial", data, effects), starts)
        return special.logsumexp(by_level + log_prior, axis=1).sum()

    coarse, fine = np.linspace(*ends, 7), np.linspace(*ends, 500)
    logs = interpolate.CubicSpline(coarse, list(map(log_evidence, coarse)))(fine)
    logs += stats.expon(scale=data[SLOPES[len(sds) - 2]].std() ** -1).logpdf(fine)
    truth = figures(fine, special.softmax(logs))
    found = res.summary_frame().iloc[-1][["mean", "sd", "lower", "upper"]].to_numpy(float)
    np.testing.assert_array_less(abs(found - truth) / truth[1], ALLOWED)
    evidence = special.logsumexp(logs) + np.log(fine[1] - fine[0])
    assert res.log_marginal_likelihood == pytest.approx(evidence, abs=0.3)


def test_joint_draws_keep_the_total_rate_where_the_events_put_it():
    # Under a flat intercept it is Gamma(events).
    data = table("poisson", 15_000, 3000, [0.8, 0.8], center=-1.5)
    res = bg.glm("y ~ x + (x | g)", data, "poisson", prior={"Intercept": Flat()}).fit("ep")
    truth = stats.gamma(data["y"].sum(), scale=1 / len(data))
    found = res.average_prediction().summary_frame()[["mean", "sd", "lower", "upper"]].iloc[0]
    errors = found - [truth.mean(), truth.std(), *truth.interval(0.95)]
    np.testing.assert_array_less(abs(errors) / truth.std(), ALLOWED)


@pytest.mark.parametrize(("family", "sds"), [("poisson", [0.8, 0.7]), ("binomial", [1.5, 1.2])])
def test_a_row_that_its_levels_slope_rests_on_is_left_out_rightly(family, sds):
    data = table(family, 1500, 300, sds)
    res, (effects, log_prior) = fit(family, data, sds, 2), grid(sds, 121)
    by_row, by_level = [], []
    for _, own in data.groupby("g"):
        logs = log_likelihoods(family, own, effects)
        by_level.append(special.logsumexp(whole := log_prior + logs.sum(axis=0)))
        by_row.extend(by_level[-1] - special.logsumexp(whole - logs, axis=1))
    np.testing.assert_allclose(res.loo().pointwise["elpd"], by_row, atol=0.06)
    np.testing.assert_allclose(res.loo(by="g").pointwise["elpd"], by_level, atol=0.02)


def test_a_level_whose_rows_have_no_weight_keeps_its_prior():
    data, prior = table("poisson", 400, 80, [1, 1]), Normal(0, 0.8)
    options = {"prior": {"(1 | g)": prior, "(0 + x | g)": prior}, "freq_weights": 1 * (data.g > 0)}
    draws = bg.glm("y ~ x + (x || g)", data, "poisson", **options).fit("ep").sample(20_000)
    assert np.isfinite(draws).all(axis=None)
    np.testing.assert_allclose(draws.filter(like="[0]").std(), 0.8, rtol=0.02)
