import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from bayesglm import families, links
from bayesglm.errors import InputError

THEIRS = sm.families.links
MU = np.array([0.01, 0.2, 0.5, 0.7, 0.99])
SHARED = {
    links.Identity(): THEIRS.Identity(),
    links.Log(): THEIRS.Log(),
    links.Inverse(): THEIRS.InversePower(),
    links.InverseSquared(): THEIRS.InverseSquared(),
    links.Sqrt(): THEIRS.Sqrt(),
    links.Logit(): THEIRS.Logit(),
    links.Probit(): THEIRS.Probit(),
    links.Cauchit(): THEIRS.Cauchy(),
    links.CLogLog(): THEIRS.CLogLog(),
    links.LogLog(): THEIRS.LogLog(),
}
each_link = pytest.mark.parametrize("link", [*SHARED, links.NegativeInverse()], ids=repr)


@pytest.mark.parametrize("link", SHARED, ids=repr)
def test_a_link_is_that_of_statsmodels(link):
    assert_allclose(link(MU), SHARED[link](MU), rtol=1e-12, atol=1e-15)


def test_negative_inverse_rises_with_the_mean():
    assert_allclose(links.NegativeInverse()([0.5, 4]), [-2, -0.25])


@each_link
def test_inverse_undoes_the_link(link):
    assert_allclose(link.inverse(link(MU)), MU, rtol=1e-13)
    assert link.inverse(float(link(0.3))) == pytest.approx(0.3)


@each_link
def test_derivatives_of_the_mean_match_differences(link):
    eta = link(MU)
    step = 1e-5 * np.maximum(np.abs(eta), 0.1)
    for function, derivative in [
        (link.inverse, link.inverse_deriv),
        (link.inverse_deriv, link.inverse_deriv2),
    ]:
        slope = (function(eta + step) - function(eta - step)) / (2 * step)
        assert_allclose(derivative(eta), slope, rtol=1e-7, atol=1e-10)


@each_link
def test_tail_safe_curves_agree_with_those_that_the_mean_implies(link):
    eta = link(MU)
    mean, slope, bend = link.inverse(eta), link.inverse_deriv(eta), link.inverse_deriv2(eta)
    for curve, value, sign in (link.log_mean, mean, 1), (link.log_complement, 1 - mean, -1):
        expected = np.log(value), sign * slope / value, sign * bend / value - (slope / value) ** 2
        for found, wanted in zip(curve(eta), expected, strict=True):
            assert_allclose(found + np.zeros(len(MU)), wanted, rtol=1e-10, atol=1e-13)


@pytest.mark.parametrize("link", [links.Sqrt(), links.InverseSquared()], ids=repr)
def test_a_root_has_no_mean_below_zero(link):
    assert np.isnan(link.inverse(np.array([-1.0]))).all()


def test_only_the_cauchit_link_is_heavy_tailed():
    heavy = [name for name in families.Binomial.links if families.Binomial(name).heavy_tailed]
    assert heavy == ["cauchit"]


@pytest.mark.parametrize("link", ["logit", links.Logit(), links.Log, THEIRS.Log(), 1])
def test_a_link_that_does_not_suit_the_family_is_refused(link):
    with pytest.raises(
        InputError, match=r"poisson family has no link .* 'log', 'identity', 'sqrt'"
    ):
        families.Poisson(link)
