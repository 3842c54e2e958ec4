import numpy as np
import pytest

from bayesglm.data.design.rows import Observations
from bayesglm.errors import PriorError
from bayesglm.families import Binomial, Gamma, Gaussian, Poisson

Y = np.array([1.0, 2, 4, 9])
SD = Y.std(ddof=1)
BINARY = np.array([0.0, 0, 0, 1])


@pytest.mark.parametrize(
    ("family", "y", "anchor"),
    [
        (Gaussian(), Y, (4, SD)),
        (Gaussian("log"), Y, (np.log(4), 1)),
        (Gamma("inverse"), Y, (0.25, 0.25)),
        (Gamma("negative_inverse"), Y, (-0.25, 0.25)),
        (Poisson("sqrt"), Y, (2, 2)),
        (Poisson(), 0 * Y, (np.log(0.5 / 4), 1)),
        (Binomial(), BINARY, (0, 1)),
        (Binomial(), np.ones(4), (0, 1)),
        (Binomial("probit"), BINARY, (0, np.sqrt(2 * np.pi) / 4)),
        (Binomial("cauchit"), BINARY, (0, np.pi / 4)),
        (Binomial("cloglog"), BINARY, (np.log(np.log(2)), 0.5 / np.log(2))),
        (Binomial("loglog"), BINARY, (-np.log(np.log(2)), 0.5 / np.log(2))),
        (Binomial("log"), BINARY, (np.log(0.25), 1)),
    ],
)
def test_anchor(family, y, anchor):
    assert family.anchor(Observations(y)) == pytest.approx(anchor)


@pytest.mark.parametrize("shift", [0, 1000])
def test_a_log_link_is_anchored_at_the_overall_rate(shift):
    exposure = np.array([10.0, 20, 30, 100])
    center, _ = Poisson().anchor(Observations(Y, offset=np.log(exposure) + shift))
    assert center + shift == pytest.approx(np.log(16 / 160))


def test_an_identity_link_is_anchored_net_of_the_offset():
    assert Gaussian().anchor(Observations(Y, offset=np.full(4, 100.0))) == pytest.approx((-96, SD))


def test_grouping_trials_does_not_move_the_anchor():
    grouped = Observations(np.array([0.0, 1]), size=np.array([1.0, 3]))
    assert Binomial("log").anchor(grouped) == pytest.approx(
        Binomial("log").anchor(Observations(BINARY))
    )


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_sigma_is_scaled_by_the_response_whatever_the_link(unit):
    for link in Gaussian.links:
        prior = Gaussian(link).default_prior("sigma", Observations(Y * unit))
        assert prior.scale / unit == pytest.approx(SD)


def test_default_priors_do_not_depend_on_the_units_of_var_weights():
    weighted = Observations(Y, size=np.full(4, 100.0))
    assert Gaussian().default_prior("sigma", weighted).scale == pytest.approx(10 * SD)
    assert np.exp(Gamma().default_prior("shape", weighted).loc) == pytest.approx(10 / 100)


def test_the_gamma_shape_prior_covers_real_data():
    prior = Gamma().default_prior("shape", Observations(Y))
    low, high = np.exp(prior.loc + np.array([-1.96, 1.96]) * prior.scale)
    assert low < 0.1 < 1000 < high


@pytest.mark.parametrize(
    ("family", "y"),
    [
        (Gaussian(), np.full(3, 0.1)),
        (Gaussian("log"), -Y),
        (Gaussian("inverse"), Y - 4),
        (Poisson("identity"), np.full(3, 2.0)),
    ],
)
def test_a_response_with_no_scale_asks_for_explicit_priors_but_has_a_start(family, y):
    with pytest.raises(PriorError, match="explicit prior"):
        family.anchor(Observations(y))
    eta = [np.array([value]) for value in family.start(Observations(y))]
    assert np.isfinite(family.log_density(y, eta)).all()


@pytest.mark.parametrize(("family", "name"), [(Gaussian("log"), "sigma"), (Gamma(), "shape")])
def test_a_constant_response_has_no_default_for_its_dispersion(family, name):
    with pytest.raises(PriorError, match=rf"always 0.1.*{name}="):
        family.default_prior(name, Observations(np.full(3, 0.1)))


def test_ratio_names():
    chosen = Binomial(), Poisson(), Gamma(), Binomial("log"), Binomial("probit"), Gaussian()
    names = [family.ratio_name for family in chosen]
    assert names == ["odds ratio", "rate ratio", "ratio", "ratio", None, None]


def test_only_the_identity_gaussian_is_linear():
    assert (Gaussian(sigma=2).linear_gaussian, Gaussian(sigma=2).known_sigma) == (True, 2)
    assert Gaussian(sigma="learn").known_sigma is None
    assert not Gaussian("log").linear_gaussian
    assert not Gamma("identity").linear_gaussian
