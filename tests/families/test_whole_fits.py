"""Families with an extra parameter, from formula to result."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import integrate, stats
from statsmodels.othermod.betareg import BetaModel

import bayesglm as bg
from bayesglm.errors import BayesGLMError, DataError
from bayesglm.families import Gamma, Tweedie, tweedie_series
from bayesglm.priors import LogNormal

RNG = np.random.default_rng(0)
X = RNG.normal(size=300)
MU = np.exp(0.5 + 0.4 * X)
RESPONSES = {
    "student_t": MU + RNG.standard_t(4, 300),
    "laplace": MU + RNG.laplace(size=300),
    "categorical": (np.outer(X, [0, 1, -1]) + RNG.gumbel(size=(300, 3))).argmax(axis=1),
    "negative_binomial": RNG.poisson(RNG.gamma(2, 2 * MU)),
    "exponential": RNG.exponential(MU),
    "inverse_gaussian": RNG.wald(MU, 4),
    "tweedie": RNG.gamma(RNG.poisson(MU**0.5), MU**0.5),
    "beta": RNG.beta(5 * MU / (1 + MU), 5 / (1 + MU)),
}
LOG = sm.families.links.Log()
PEERS = {
    "categorical": sm.MNLogit,
    "negative_binomial": sm.NegativeBinomial,
    "beta": BetaModel,
    "exponential": lambda y, x: sm.GLM(y, x, sm.families.Gamma(LOG)),
    "inverse_gaussian": lambda y, x: sm.GLM(y, x, sm.families.InverseGaussian(LOG)),
    "tweedie": lambda y, x: sm.GLM(y, x, sm.families.Tweedie(LOG, var_power=1.5)),
}


def model(family, y=None, **options):
    y = RESPONSES[family] if y is None else y
    return bg.glm("y ~ x", pd.DataFrame({"x": X, "y": y}), family, **options)


@pytest.mark.parametrize("name", PEERS)
def test_maximum_likelihood_matches_statsmodels(name):
    ours, peer = model(name).fit("mle"), PEERS[name](RESPONSES[name], sm.add_constant(X))
    by_bfgs = {"method": "bfgs", "gtol": 1e-8, "disp": 0}
    theirs = peer.fit(tol=1e-12) if isinstance(peer, sm.GLM) else peer.fit(**by_bfgs)
    count = len(ours.params)
    assert_allclose(ours.params, theirs.params.T.ravel()[:count], atol=1e-5)
    if not isinstance(peer, sm.GLM):
        assert_allclose(ours.bse, theirs.bse.T.ravel()[:count], rtol=1e-4)
        assert ours.llf == pytest.approx(theirs.llf)


@pytest.mark.parametrize("name", sorted(RESPONSES.keys() - {"categorical", "exponential"}))
def test_intervals_under_a_dispersion_formula_match_simulation(name):
    results, new = model(name, dispersion_formula="~ x").fit(), pd.DataFrame({"x": [-2.0, 2.0]})
    assert results.diagnostics.reliable
    limits = results.get_prediction(new).summary_frame(alpha=0.2)
    drawn = results.simulate(new, draws=10_000).to_numpy().T
    for column, level in ("obs_ci_lower", 0.1), ("obs_ci_upper", 0.9):
        limit = limits[column].to_numpy()
        assert ((drawn < limit).mean(axis=0) < level + 0.012).all()
        assert ((drawn <= limit).mean(axis=0) > level - 0.012).all()
    assert results.resid_quantile.std() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("unit", [1e-8, 1e12])
@pytest.mark.parametrize("name", ["exponential", "inverse_gaussian", "tweedie"])
def test_the_units_of_an_amount_change_no_slope(name, unit):
    plain, scaled = (model(name, RESPONSES[name] * each).fit() for each in (1, unit))
    assert_allclose(scaled.summary_frame().loc["x"], plain.summary_frame().loc["x"], atol=1e-4)


def test_huge_counts_are_gamma_amounts():
    y = np.rint(1e9 * RESPONSES["exponential"])
    counts, amounts = (model(name, y).fit() for name in ("negative_binomial", "gamma"))
    assert_allclose(counts.params, amounts.params, atol=1e-3)


def test_a_note_says_when_poisson_would_do():
    def notes(y):
        return " ".join(model("negative_binomial", y).fit().diagnostics.notes)

    assert "family='poisson' would do" in notes(np.random.default_rng(1).binomial(50, MU / 50))
    assert "poisson" not in notes(RESPONSES["negative_binomial"])
    with pytest.raises(BayesGLMError, match="always 0"):
        notes(np.zeros(300))


def test_a_fraction_of_zero_is_offered_a_way_out():
    data = pd.DataFrame({"y": [0, 0.2, 0.5, 1]})
    with pytest.raises(DataError, match=r"I\(\(y \* 3 \+ 0.5\) / 4\)"):
        bg.glm("y ~ 1", data, "beta")
    assert bg.glm("I((y * 3 + 0.5) / 4) ~ 1", data, "beta").nobs == 4


def test_an_exact_fit_gives_a_clear_error():
    family, data = Gamma(shape=LogNormal(0, 20)), pd.DataFrame({"y": np.full(8, 3.0)})
    with pytest.raises(BayesGLMError, match="fit the response exactly"):
        bg.glm("y ~ 1", data, family).fit()


@pytest.mark.parametrize("shape", [0.02, 1.0, 30.0])
def test_the_tweedie_table_is_the_series(shape):
    log_count = np.linspace(-20, 9, 200)
    exact = tweedie_series.series(log_count, np.array(shape), 2)[[0, 1, 3]]
    assert_allclose(list(tweedie_series.curve(log_count, shape)), exact, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("power", [1.1, 1.5, 1.97])
@pytest.mark.parametrize("dispersion", [1e-4, 1e-3, 0.05])
def test_the_tweedie_density_integrates_to_its_distribution(power, dispersion):
    family, eta = Tweedie(dispersion=dispersion, power=power), [np.zeros(1)]
    y = 1 + dispersion**0.5 * np.linspace(-2, 3, 401)
    mass = integrate.simpson(np.exp(family.log_density(y, eta)), x=y)
    assert mass == pytest.approx(np.diff(family.cdf(y[[0, -1]], eta)).item(), abs=1e-7)


@pytest.mark.parametrize("power", [1.1, 1.5, 1.97])
def test_the_tweedie_density_of_a_billion_events_integrates_to_one(power):
    y = 1 + 1e-9**0.5 * np.linspace(-9, 9, 101)
    density = np.exp(Tweedie(dispersion=1e-9, power=power).log_density(y, [np.zeros(1)]))
    assert np.trapezoid(density, y) == pytest.approx(1, abs=1e-8)


def test_an_inferred_power_has_its_truncated_prior():
    fitted = model(Tweedie(power=LogNormal(0, 1)), RESPONSES["tweedie"])
    prior, cut = fitted.sample_prior(4000)["power"], stats.truncnorm(0, np.log(2))
    assert stats.kstest(np.log(prior), cut.cdf).pvalue > 0.01
    density, z = fitted.prior.extras[1].prior.on_log_scale()[2], np.linspace(-25, 25, 5001)
    jet = density.evaluate(z, 2)
    assert np.exp(jet.value).sum() * 0.01 == pytest.approx(1)
    assert_allclose(np.gradient(jet.value, z), jet.gradient[0], atol=1e-5)
    assert_allclose(np.gradient(jet.gradient[0], z), jet.hessian[0][0], atol=1e-5)
    power = fitted.fit().summary_frame(alpha=0.01).loc["power"]
    assert 1.3 < power["lower"] < 1.5 < power["upper"] < 1.7
