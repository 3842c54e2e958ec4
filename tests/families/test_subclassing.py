"""A user's family or link, written the plain way, against the built-in one that it imitates."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import bayesglm as bg
from bayesglm.data.design.rows import Observations
from bayesglm.errors import PriorError, UndefinedError


class PlainLogit(bg.links.ProbabilityLink):
    def __call__(self, mu):
        return special.logit(mu)

    def inverse(self, eta):
        return special.expit(eta)

    def inverse_deriv(self, eta):
        return special.expit(eta) * special.expit(-eta)

    def inverse_deriv2(self, eta):
        return self.inverse_deriv(eta) * (1 - 2 * special.expit(eta))


class PlainPoisson(bg.families.Family):
    links = ("log",)
    support = (0, np.inf)
    discrete = True

    def density(self, y, at, size):
        (mu,) = at
        return y * np.log(mu) - mu - special.gammaln(y + 1), [y / mu - 1], [[-y / mu**2]]


@dataclass(frozen=True, kw_only=True)
class TwoScales(bg.families.Family):
    """Normal noise of sd `first * second ** 2`."""

    first: bg.families.Hyperparameter = None
    second: bg.families.Hyperparameter = None

    links = ("log",)

    def density(self, y, at, size):
        log_sd = at[1] + 2 * at[2]
        sd = np.exp(log_sd)
        z = (y - at[0]) / sd
        yield -(z**2) / 2 - log_sd
        yield [z / sd, z**2 - 1, 2 * (z**2 - 1)]
        row = [-2 * z / sd, -2 * z**2, -4 * z**2]
        yield [[-1 / sd**2, row[0], 2 * row[0]], row, [2 * entry for entry in row]]


@pytest.mark.parametrize("method", ["mle", "auto", "importance"])
@pytest.mark.parametrize(
    ("name", "own", "built_in"),
    [
        ("spector", bg.families.Binomial(PlainLogit()), "binomial"),
        ("warpbreaks", PlainPoisson(), "poisson"),
    ],
    ids=["link", "family"],
)
def test_an_imitation_gives_the_same_fit(name, own, built_in, method):
    formula, data = bg.datasets.catalog().loc[name, "formula"], bg.datasets.load(name)
    found, expected = (bg.glm(formula, data, family).fit(method) for family in (own, built_in))
    assert_allclose(found.params, expected.params, rtol=1e-5)
    assert_allclose(found.bse, expected.bse, rtol=1e-5)
    assert_allclose(found.llf, expected.llf, rtol=1e-6)
    assert_allclose(found.deviance, expected.deviance, rtol=1e-6)
    assert "plain" in str(found.summary())


@pytest.mark.parametrize(("fixed", "power"), [("first", 2), ("second", 1)])
def test_any_one_of_several_extras_can_be_fixed(fixed, power):
    y, eta, t = np.array([1.0, 3]), np.array([0.2, 0.9]), np.array([0.3])
    found = TwoScales(**{fixed: 1}).evaluate(y, [eta, t], None, 2)
    expected = bg.families.Gaussian("log").evaluate(y, [eta, power * t], None, 2)
    chain = np.array([[1], [power]])
    assert_allclose(found.value, expected.value)
    assert_allclose(found.gradient, chain * expected.gradient)
    assert_allclose(found.hessian, chain[:, None] * chain * expected.hessian)


def test_the_general_deviance_allows_for_a_response_on_the_boundary():
    y, eta = np.array([0.0, 3]), [np.array([0.5, 0.5])]
    expected = bg.families.Poisson().unit_deviance(y, eta)
    assert_allclose(PlainPoisson().unit_deviance(y, eta), expected)


def test_what_a_family_leaves_undefined_is_named():
    with pytest.raises(UndefinedError, match=r"PlainPoisson\.cdf"):
        PlainPoisson().cdf(np.ones(1), [np.ones(1)])
    with pytest.raises(PriorError, match=r"two_scales .* TwoScales\(first=\.\.\.\)"):
        TwoScales().default_prior("first", Observations(np.ones(1)))
