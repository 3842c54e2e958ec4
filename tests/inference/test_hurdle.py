"""A hurdle with groups in both parts, against quadrature and its parts as models of their own."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_less
from scipy import special, stats

import bayesglm as bg
from bayesglm.priors import HalfNormal, Normal

pytestmark = pytest.mark.filterwarnings("ignore:.*far tail:bayesglm.AccuracyWarning")

PRIOR = {"x": Normal(0, 1), "(1 | g)": Normal(0, HalfNormal(1))}
CENTRE, NEW = Normal(0, 3), pd.DataFrame({"x": [-1.0, 0.5, 2.0], "g": [0, 7, 30]})


def spending(n_rows, n_groups):
    """Uneven groups, some with no positive amount."""
    rng = np.random.default_rng(0)
    g = rng.choice(n_groups, n_rows, p=(shares := 1 / np.arange(1, n_groups + 1)) / shares.sum())
    x, (amount, chance) = rng.normal(size=n_rows), rng.normal(0, 0.7, (2, n_groups))[:, g]
    positive = rng.random(n_rows) > special.expit(0.4 * x + chance)
    y = positive * rng.lognormal(0.3 * x + amount, 0.8)
    return pd.DataFrame({"x": x - x.mean(), "g": g, "y": y, "none": 1 * ~positive})


DATA = spending(1500, 80)


@pytest.fixture(scope="module")
def fits():
    """The hurdle, then the positive amounts' logarithms and the zeros."""
    whole = bg.glm(
        "y ~ 0 + x + (1 | g)",
        DATA,
        bg.families.HurdleLogNormal(sigma=0.8),
        prior=PRIOR,
        zero_formula="~ 0 + x + (1 | g)",
        prior_zero=PRIOR,
    )
    logs = bg.glm(
        "log(y) ~ 0 + x + (1 | g)",
        DATA[DATA["y"] > 0],
        bg.families.Gaussian(sigma=0.8),
        prior=PRIOR,
    )
    zeros = bg.glm("none ~ 0 + x + (1 | g)", DATA, "binomial", prior=PRIOR)
    return whole.fit(), logs.fit(), zeros.fit()


def by_quadrature(log_density, rows):
    """The log evidence, and the mean and the sd of the slope and of the groups' sd."""
    slopes, sds, z = np.linspace(0, 0.8, 41), np.linspace(0.2, 1.4, 31), np.linspace(-5, 5, 161)
    members, logs = pd.get_dummies(rows["g"]).to_numpy(float), []
    for slope in slopes:
        by_group = log_density(slope * rows["x"].to_numpy() + z[:, None]) @ members
        weights = stats.norm.logpdf(z, 0, sds[:, None])[..., None] + np.log(z[1] - z[0])
        logs.append(special.logsumexp(by_group + weights, axis=1).sum(axis=1))
    logs += stats.norm.logpdf(slopes)[:, None] + stats.halfnorm.logpdf(sds)
    mass, found = special.softmax(logs), []
    for values, own in (slopes, mass.sum(axis=1)), (sds, mass.sum(axis=0)):
        found.append([own @ values, np.sqrt(own @ values**2 - (own @ values) ** 2)])
    return special.logsumexp(logs) + np.log(0.02 * 0.04), np.array(found)


def test_both_parts_and_the_evidence_match_quadrature(fits):
    some, sign = DATA[DATA["y"] > 0], 2 * DATA["none"].to_numpy() - 1
    amounts = by_quadrature(lambda eta: stats.lognorm.logpdf(some["y"], 0.8, 0, np.exp(eta)), some)
    zeros = by_quadrature(lambda eta: special.log_expit(sign * eta), DATA)
    assert (fits[0].method, fits[0].diagnostics.reliable) == ("ep", True)
    names = ["x", "prior_scale[(1 | g)]", "zero:x", "prior_scale[zero:(1 | g)]"]
    found, truth = fits[0].summary_frame().loc[names, ["mean", "sd"]], np.r_[amounts[1], zeros[1]]
    assert_array_less(abs(found - truth) / truth[:, 1:], 0.05)
    assert fits[0].log_marginal_likelihood == pytest.approx(amounts[0] + zeros[0], abs=0.1)


def test_a_mean_is_the_product_of_independent_parts(fits):
    whole, logs, zeros = fits
    drawn = np.exp(logs.sample_predictions(NEW, 100_000, seed=1).to_numpy() + 0.32)
    drawn *= 1 - zeros.sample_predictions(NEW, 100_000, seed=2).to_numpy()
    truth = np.c_[drawn.mean(1), drawn.std(1), np.quantile(drawn, [0.025, 0.975], axis=1).T]
    found = whole.get_prediction(NEW).summary_frame(obs=False)
    assert (abs(found - truth) / truth[:, 1:2] < [0.05, 0.05, 0.15, 0.15]).all(axis=None)


def test_a_difference_across_the_parts_has_their_variances_added(fits):
    table = fits[0].summary_frame().loc[["x", "zero:x"]]
    wanted = special.ndtr(table["mean"].diff().iloc[1] / np.hypot(*table["sd"]))
    assert fits[0].prob("`zero:x` > x") == pytest.approx(wanted, abs=0.01)
    assert fits[0].cov_params(columns=["x", "zero:x"]).iloc[0, 1] == 0


@pytest.mark.parametrize("options", [{}, {"by": "g"}])
def test_left_out_densities_are_the_sums_of_the_parts(fits, options):
    whole, logs, zeros = (each.loo(**options, max_refits=0).elpd for each in fits)
    assert whole == pytest.approx(logs + zeros - np.log(DATA["y"][DATA["y"] > 0]).sum(), abs=0.1)


def test_it_is_saved_whole(fits, tmp_path):
    fits[0].save(tmp_path / "hurdle.bglm")
    loaded = bg.load(tmp_path / "hurdle.bglm")
    assert str(loaded.summary()) == str(fits[0].summary())
    assert_allclose(loaded.predict(NEW), fits[0].predict(NEW))


def test_thousands_of_groups_in_both_parts_need_no_dense_hessian():
    data = spending(60_000, 8000)
    res = bg.glm("y ~ x + (1 | g)", data, "hurdle_gamma", zero_formula="~ x + (1 | g)").fit()
    assert len(res.params) > 10_000
    assert (res.method, res.diagnostics.reliable) == ("ep", True)
    row = res.summary_frame().loc["prior_scale[zero:(1 | g)]"]
    assert abs(row["mean"] - 0.7) < 3 * row["sd"]
    assert "zero:(1 | g)" in str(res.summary())


def test_a_learned_sigma_still_leaves_two_parts(fits):
    res = fits[0].model.replace(family=bg.families.HurdleLogNormal(sigma="learn")).fit()
    assert (res.method, res.diagnostics.reliable) == ("ep", True)
    assert_allclose(res.params["zero:x"], fits[2].params["x"], atol=0.003)


def test_a_part_that_falls_short_puts_only_its_own_parameters_in_doubt():
    data = DATA.assign(f=np.where(DATA.index < 6, "rare", "usual"))
    data.loc[:5, "y"] = 0
    vague = {"f": Normal(0, 100)}
    model = bg.glm(
        "y ~ x + (1 | g)", data, "hurdle_gamma", zero_formula="~ f + (1 | g)", prior_zero=vague
    )
    with pytest.warns(bg.AccuracyWarning, match="zero:f"):
        doubtful = model.fit("ep").diagnostics.doubtful
    assert all("zero:" in name for name in doubtful)
