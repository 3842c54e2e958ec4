"""Maximum likelihood against statsmodels, for every family and link that both libraries have."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import bayesglm as bg

THEIR_LINKS = {
    "identity": "Identity",
    "log": "Log",
    "inverse": "InversePower",
    "sqrt": "Sqrt",
    "logit": "Logit",
    "probit": "Probit",
    "cloglog": "CLogLog",
    "loglog": "LogLog",
    "cauchit": "Cauchy",
}
MEAN_RANGE = {"gaussian": (2, 5), "binomial": (0.2, 0.6), "poisson": (3, 9), "gamma": (2, 5)}
ROWS = 300


def settings():
    for name in MEAN_RANGE:
        family = bg.families.resolve(name)
        weights = {"binomial": ["trials"], "poisson": []}.get(name, ["var_weights"])
        for link in filter(THEIR_LINKS.get, family.links):
            options = ["offset", "freq_weights", *weights, *["exposure"] * (link == "log")]
            for chosen in [], *([option] for option in options), options:
                yield pytest.param(name, link, chosen, id="-".join([name, link, *chosen]))


def simulated(family):
    rng = np.random.default_rng(0)
    low, high = family.link(MEAN_RANGE[family.name])
    x, group = rng.random(ROWS), rng.choice(["a", "b"], ROWS)
    eta = low + (high - low) * (0.7 * x + 0.3 * (group == "b"))
    mu, trials = family.link.inverse(eta), rng.integers(1, 9, ROWS)
    y = {
        "gaussian": lambda: rng.normal(mu, 0.4),
        "binomial": lambda: rng.binomial(1, mu),
        "poisson": lambda: rng.poisson(mu),
        "gamma": lambda: rng.gamma(6, mu / 6),
    }[family.name]()
    successes = rng.binomial(trials, mu / max(1, mu.max()))
    return pd.DataFrame(
        {
            "y": y,
            "successes": successes,
            "failures": trials - successes,
            "x": x,
            "group": group,
            "offset": (high - low) * rng.uniform(-0.1, 0.1, ROWS),
            "exposure": rng.uniform(0.8, 1.1, ROWS),
            "freq_weights": rng.integers(1, 4, ROWS),
            "var_weights": rng.uniform(0.5, 2, ROWS),
        }
    )


def statsmodels_fit(formula, data, family, vectors):
    with warnings.catch_warnings():  # it warns of any link that can leave the family's domain
        warnings.simplefilter("ignore")
        link = getattr(sm.families.links, THEIR_LINKS[family.link.name])()
        theirs = getattr(sm.families, type(family).__name__)(link)
        model = sm.GLM.from_formula(formula, data, family=theirs, **vectors)
        start = None
        if family == bg.families.Binomial("log"):  # its own start gives probabilities above one
            start = [np.log(model.endog.mean()), 0, 0]
        return model.fit(start, tol_criterion="params", tol=1e-11)


@pytest.mark.parametrize(("name", "link", "options"), list(settings()))
def test_coefficients_are_those_of_statsmodels(name, link, options):
    family = bg.families.resolve(name).replace(link=link)
    data = simulated(family)
    formula = f"{'successes + failures' if 'trials' in options else 'y'} ~ x + group"
    vectors = {option: data[option] for option in options if option != "trials"}
    theirs = statsmodels_fit(formula, data, family, vectors)
    ours = bg.glm(formula, data, family, **vectors).fit(method="mle")
    assert theirs.converged
    assert_allclose(ours.params[theirs.params.index], theirs.params, rtol=1e-6)
    assert_allclose(ours.deviance, theirs.deviance, rtol=1e-8)
    if family.discrete:  # elsewhere statsmodels does not maximise over the dispersion
        assert_allclose(ours.llf, theirs.llf, rtol=1e-8)


def test_negative_inverse_mirrors_inverse():
    data, formula = bg.datasets.load("clotting"), "time ~ log(concentration) * lot"
    inverse, negative = (
        bg.glm(formula, data, bg.families.Gamma(link)).fit(method="mle").params
        for link in ("inverse", "negative_inverse")
    )
    assert_allclose(negative, -inverse, rtol=1e-6)
    first = data.query("lot == 'one'")
    theirs = statsmodels_fit(
        "time ~ np.log(concentration)", first, bg.families.Gamma("inverse"), {}
    )
    assert_allclose(inverse[["Intercept", "log(concentration)"]], theirs.params, rtol=1e-6)
