"""The checks that every family passes with every one of its links; list a new family in CASES."""

import copy
import dataclasses
import itertools
import pickle
from collections.abc import Callable

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from bayesglm import families, priors
from bayesglm.data.design.response import RawResponse
from bayesglm.data.design.rows import Observations
from bayesglm.errors import DataError, InputError, PriorError, UndefinedError

ROWS = 12


@dataclasses.dataclass(frozen=True)
class Case:
    kind: type
    reference: Callable  # (mean, size, *extras) -> the distribution in scipy.stats
    means: tuple[float, float]
    extras: tuple[float, ...] = ()
    sizes: tuple[float, ...] = ()
    impossible: tuple[float, ...] = ()

    @property
    def keywords(self):
        """The extra parameters that the class takes; a zero part has only its formula."""
        return [extra.name for extra in self.kind().extras if extra.name != "zero"]


class WithZeros:
    """Zero with some probability, or else a draw from scipy.stats: a positive one if `hurdle`."""

    def __init__(self, plain, zero, hurdle):
        self.plain, self.pdf = plain, getattr(plain, "pmf", None) or plain.pdf
        self.share = (1 - zero) / (plain.sf(0) if hurdle else 1)

    def mean(self):
        return self.share * self.plain.mean()

    def var(self):
        return self.share * (self.plain.var() + self.plain.mean() ** 2) - self.mean() ** 2

    def cdf(self, y):
        return (1 - self.share * self.plain.sf(y)) * (y >= 0)

    def logpdf(self, y):
        return np.log(np.where(y > 0, self.share * self.pdf(y), self.cdf(0)))

    logpmf = logpdf

    def ppf(self, level):
        above = np.minimum((1 - level) / self.share, 1)
        return np.where(level <= self.cdf(0), 0, self.plain.isf(above))


def two_part(kind, plain, extras=(), impossible=(-1, 0.5)):
    def reference(mu, size, *values):
        return WithZeros(plain(mu, *values[:-1]), values[-1], kind.name.startswith("hurdle"))

    return Case(kind, reference, (0.3, 9), (*extras, 0.27), impossible=impossible)


def negative_binomial(mu, alpha):
    return stats.nbinom(1 / alpha, 1 / (1 + alpha * mu))


def timed(kind, law, extra):
    return Case(kind, lambda mu, size, x: law(x, scale=mu), (0.5, 4), (extra,), impossible=(-1, 0))


class CompoundPoisson:
    """The Tweedie distribution, summed term by term from scipy.stats."""

    def __init__(self, mu, size, dispersion, power):
        self.mu, self.variance = mu, dispersion / size * mu**power
        count, events = mu**2 / self.variance / (2 - power), np.arange(1, 120)[:, None]
        self.zero, self.chances = np.exp(-count), stats.poisson.pmf(events, count)
        shape = (2 - power) / (power - 1)
        self.totals = stats.gamma(events * shape, scale=mu / count / shape)

    def mean(self):
        return self.mu

    def var(self):
        return self.variance

    def logpdf(self, y):
        return np.log(np.where(y > 0, (self.chances * self.totals.pdf(y)).sum(axis=0), self.zero))

    def cdf(self, y):
        return self.zero * (y >= 0) + (self.chances * self.totals.cdf(y[..., None, :])).sum(-2)

    def ppf(self, level):
        y = np.zeros(ROWS)
        for step in 2.0 ** np.arange(4, -6, -1):
            y += step * (self.cdf(y + step) < level)
        return y


CASES = [
    Case(
        families.Gaussian,
        lambda mu, size, sigma: stats.norm(mu, sigma / np.sqrt(size)),
        means=(0.5, 4),
        extras=(0.7,),
        sizes=(0.3, 1, 2.5),
    ),
    Case(
        families.Binomial,
        lambda mu, size: stats.binom(size, mu),
        means=(0.05, 0.9),
        sizes=(1, 4, 30),
        impossible=(-1, 0.5, 2),
    ),
    Case(families.Poisson, lambda mu, size: stats.poisson(mu), (0.3, 20), impossible=(-1, 0.5)),
    Case(
        families.Gamma,
        lambda mu, size, shape: stats.gamma(shape * size, scale=mu / (shape * size)),
        means=(0.5, 4),
        extras=(3.0,),
        sizes=(0.3, 1, 25),
        impossible=(-1, 0),
    ),
    Case(
        families.StudentT,
        lambda mu, size, sigma, df: stats.t(df, mu, sigma / np.sqrt(size)),
        means=(0.5, 4),
        extras=(0.7, 3.0),
        sizes=(0.3, 1, 2.5),
    ),
    Case(
        families.Laplace,
        lambda mu, size, scale: stats.laplace(mu, scale / np.sqrt(size)),
        means=(0.5, 4),
        extras=(0.7,),
        sizes=(0.3, 1, 2.5),
    ),
    Case(
        families.NegativeBinomial,
        lambda mu, size, alpha: stats.nbinom(1 / alpha, 1 / (1 + alpha * mu)),
        means=(0.3, 20),
        extras=(0.4,),
        impossible=(-1, 0.5),
    ),
    Case(
        families.Exponential,
        lambda mu, size: stats.gamma(size, scale=mu / size),
        means=(0.5, 4),
        sizes=(0.3, 1, 25),
        impossible=(-1, 0),
    ),
    Case(
        families.InverseGaussian,
        lambda mu, size, phi: stats.invgauss(mu * phi / size, scale=size / phi),
        means=(0.5, 4),
        extras=(0.3,),
        sizes=(0.3, 1, 25),
        impossible=(-1, 0),
    ),
    Case(families.Tweedie, CompoundPoisson, (0.5, 4), (1.2, 1.4), (0.3, 1, 2.5), impossible=(-1,)),
    Case(
        families.Beta,
        lambda mu, size, precision: stats.beta(mu * precision, (1 - mu) * precision),
        means=(0.1, 0.9),
        extras=(30.0,),
        impossible=(-1, 0, 1, 2),
    ),
    Case(
        families.BetaBinomial,
        lambda mu, size, total: stats.betabinom(np.int64(size), mu * total, (1 - mu) * total),
        means=(0.05, 0.9),
        extras=(6.0,),
        sizes=(1, 4, 30),
    ),
    timed(families.Weibull, stats.weibull_min, 1.7),
    timed(families.LogLogistic, stats.fisk, 3.5),
    timed(families.LogNormal, stats.lognorm, 0.6),
    two_part(families.ZeroInflatedPoisson, stats.poisson),
    two_part(families.ZeroInflatedNegativeBinomial, negative_binomial, (0.4,)),
    two_part(families.HurdlePoisson, stats.poisson),
    two_part(families.HurdleNegativeBinomial, negative_binomial, (0.4,)),
    two_part(families.HurdleGamma, lambda mu, k: stats.gamma(k, scale=mu / k), (3.0,), (-1,)),
    two_part(families.HurdleLogNormal, lambda mu, s: stats.lognorm(s, scale=mu), (0.6,), (-1,)),
]


class Sample:
    """Rows drawn from one family, with the predictors that produced them."""

    def __init__(self, case, link, sized, fixed):
        names = case.keywords
        chosen = itertools.compress(zip(names, case.extras, strict=False), fixed)
        self.case, self.family = case, case.kind(link, **dict.fromkeys(names) | dict(chosen))
        self.mu = np.linspace(*case.means, ROWS)
        self.size = np.resize(np.array(case.sizes, float), ROWS) if sized else None
        pairs = zip(self.family.extras, case.extras, strict=True)
        free = [extra.unconstrained([value]) for extra, value in pairs if extra.fixed is None]
        self.eta = [self.family.link(self.mu), *free]
        self.reference = self.at_mean(self.mu)
        self.y = self.reference.ppf(np.random.default_rng(0).random(ROWS))

    def at_mean(self, mu):
        return self.case.reference(mu, 1 if self.size is None else self.size, *self.case.extras)

    def evaluate(self, eta, order=2):
        return self.family.evaluate(self.y, eta, self.size, order)


SETTINGS = {
    f"{case.kind.name}-{link}{'-sized' * sized}{''.join('-fixed' * f or '-free' for f in fixed)}": (
        (case, link, sized, fixed)
    )
    for case in CASES
    for link in case.kind.links
    for sized in ([False, True] if case.sizes else [False])
    for fixed in itertools.product([False, True], repeat=len(case.keywords))
}

each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.kind.name)


@pytest.fixture(params=SETTINGS, scope="module")
def sample(request):
    return Sample(*SETTINGS[request.param])


def test_every_built_in_family_is_listed():
    exported = [getattr(families, name) for name in families.__all__]
    built_in = {kind for kind in exported if families.Family in getattr(kind, "__mro__", ())[1:]}
    # Families of classes have the same checks in files of their own.
    assert built_in == {families.Categorical, families.Ordinal, *(case.kind for case in CASES)}


def test_log_density_is_scipys(sample):
    reference = sample.reference.logpmf if sample.family.discrete else sample.reference.logpdf
    found = sample.family.log_density(sample.y, sample.eta, sample.size)
    assert_allclose(found, reference(sample.y), rtol=1e-11, atol=1e-13)


def test_derivatives_match_differences(sample):
    jet, step = sample.evaluate(sample.eta), 1e-6
    assert len(jet.gradient) == len(jet.hessian) == len(sample.eta)
    for a in range(len(sample.eta)):
        up, down = (
            sample.evaluate([eta + shift * (a == b) for b, eta in enumerate(sample.eta)])
            for shift in (step, -step)
        )
        pairs = [(jet.gradient[a], up.value - down.value)]
        pairs += zip(jet.hessian[a], map(np.subtract, up.gradient, down.gradient), strict=True)
        if a == 0 and not sample.family.smooth:
            del pairs[1]  # the curvature at a kink is an average over responses
        for exact, change in pairs:
            assert_allclose(exact + np.zeros(ROWS), change / (2 * step), rtol=1e-6, atol=1e-7)


def test_only_the_order_asked_for_is_returned(sample):
    plain, first, second = (sample.evaluate(sample.eta, order) for order in range(3))
    assert (plain.gradient, plain.hessian, first.hessian) == ((), (), ())
    assert_array_equal(plain.value, second.value)
    assert_array_equal(first.gradient[0], second.gradient[0])


def test_a_batch_equals_its_members(sample):
    factors = np.array([[0.9], [1.0], [1.1]])
    eta = [factors * predictor for predictor in sample.eta]
    before = copy.deepcopy(eta)
    batch = sample.evaluate(eta)

    def flat(jet):
        terms = jet.value, *jet.gradient, *itertools.chain(*jet.hessian)
        return np.array(np.broadcast_arrays(*terms))

    assert batch.value.shape == (3, ROWS)
    for member in range(3):
        alone = sample.evaluate([predictor[member] for predictor in eta])
        assert_allclose(flat(batch)[:, member], flat(alone), rtol=1e-12)
    for now, then in zip(eta, before, strict=True):
        assert_array_equal(now, then)


def test_moments_are_scipys(sample):
    family, size = sample.family, sample.size
    unit = family.on_mean_scale(np.ones(ROWS), size)
    assert_allclose(family.mean(sample.eta), unit * sample.reference.mean(), rtol=1e-12)
    assert_allclose(family.variance(sample.eta, size), unit**2 * sample.reference.var(), rtol=1e-12)


def test_cdf_is_scipys_inside_and_outside_the_support(sample):
    y = sample.y + np.array([[-100], [-1], [0], [0.5], [100]])
    found = sample.family.cdf(y, sample.eta, sample.size)
    assert_allclose(found, sample.reference.cdf(y), rtol=1e-10, atol=1e-300)


def test_the_upper_tail_and_its_inverse_agree_with_the_cdf(sample):
    family, eta, size = sample.family, sample.eta, sample.size
    assert_allclose(family.sf(sample.y, eta, size), 1 - sample.reference.cdf(sample.y), atol=1e-12)
    if size is None and not family.counts_successes:
        slack = 0.04 if family.name == "tweedie" else 0  # the steps of its reference's search
        assert_allclose(family.median(eta), sample.reference.ppf(0.5), rtol=1e-9, atol=slack)


def test_draws_follow_the_distribution(sample):
    draws, rng = 4000, np.random.default_rng(1)
    eta = [np.tile(predictor, (draws, 1)) for predictor in sample.eta]
    y = sample.family.sample(eta, sample.size, rng)
    assert y.shape == (draws, ROWS)
    for level in 0.1, 0.5, 0.9:
        cut = sample.reference.ppf(level)
        assert_allclose((y <= cut).mean(axis=0), sample.reference.cdf(cut), atol=2.25 / draws**0.5)


def test_deviance_is_a_multiple_of_the_loss_against_a_perfect_fit(sample):
    family, y, size = sample.family, sample.y, sample.size
    if "zero" in family.predictions:
        with pytest.raises(UndefinedError, match="no agreed deviance"):
            family.unit_deviance(y, sample.eta, size)
        return
    highest = np.nextafter(family.support[1], 0) if family.extras else np.inf
    perfect = sample.at_mean(np.minimum(family.on_mean_scale(y, size) + 1e-60, highest))
    best = perfect.logpmf(y) if family.discrete else perfect.logpdf(y)
    loss = 2 * np.maximum(best - family.log_density(y, sample.eta, size), 0)
    deviance = family.unit_deviance(y, sample.eta, size)
    dispersion = deviance.sum() / loss.sum() if family.extras else 1
    assert_allclose(deviance, dispersion * loss, rtol=1e-8, atol=1e-12)


def test_extreme_predictors_give_finite_numbers_or_leave_the_domain(sample):
    sizes = np.array([1e-12, 5, 40, 150])
    eta = [np.r_[-sizes, sizes][:, None] + np.zeros(ROWS), *sample.eta[1:]]
    jet, inside = sample.evaluate(eta), ~np.isnan(sample.family.mean(eta))
    assert inside.any()
    assert (jet.value[~inside] == -np.inf).all()
    for term in jet.value, *jet.gradient, *itertools.chain(*jet.hessian):
        assert np.isfinite(np.broadcast_to(term, inside.shape)[inside]).all()


def test_absurd_predictors_never_give_nan_or_a_warning(sample):
    absurd = np.array([-1e300, -1e5, -800, 0, 800, 1e5, 1e300])
    grids = np.meshgrid(*[absurd] * len(sample.eta))
    eta = [grid.reshape(-1, 1) for grid in grids]
    eta[0] = eta[0] + np.zeros(ROWS)
    family, y, size = sample.family, sample.y, sample.size
    assert not np.isnan(sample.evaluate(eta).value).any()
    undefined = np.isnan(family.mean(eta))
    for found in (
        family.variance(eta, size),
        family.cdf(y, eta, size),
        family.sample(eta, size, np.random.default_rng(0)),
        *([] if "zero" in family.predictions else [family.unit_deviance(y, eta, size)]),
    ):
        assert np.isnan(found[undefined]).all()


@pytest.mark.parametrize("offset", [None, np.linspace(-30, 50, ROWS)], ids=["plain", "offset"])
def test_the_start_has_positive_likelihood(sample, offset):
    for y in sample.y, np.full(ROWS, sample.y.min()):
        start = sample.family.start(Observations(y, sample.size, None, offset))
        eta = [np.array([value]) for value in start]
        eta[0] = eta[0] + (np.zeros(ROWS) if offset is None else offset)
        assert len(eta) == len(sample.eta)
        assert np.isfinite(sample.family.log_density(y, eta, sample.size)).all()


def test_defaults_treat_frequency_weights_as_repeated_rows(sample):
    frequency, family = np.arange(ROWS) % 3, sample.family
    weighted = Observations(sample.y, sample.size, frequency * 1.0, np.linspace(0, 0.01, ROWS))
    repeated = dataclasses.replace(weighted, frequency=None).take(np.arange(ROWS).repeat(frequency))
    assert_allclose(family.anchor(weighted), family.anchor(repeated))
    assert_allclose(family.start(weighted), family.start(repeated))
    for name in sample.case.keywords:
        left, right = (family.default_prior(name, rows) for rows in (weighted, repeated))
        assert_allclose(*(prior.quantile(np.array([0.1, 0.9])) for prior in (left, right)))


def test_families_are_immutable_values(sample):
    family = sample.family
    restored = pickle.loads(pickle.dumps(family))
    assert restored == family == family.replace()
    assert hash(restored) == hash(family)
    assert_array_equal(
        restored.log_density(sample.y, sample.eta, sample.size),
        family.log_density(sample.y, sample.eta, sample.size),
    )
    with pytest.raises(AttributeError):
        family.link = family.links[0]


@each_case
def test_a_name_stands_for_the_family_with_its_first_link(case):
    assert families.resolve(case.kind.name) == case.kind(link=case.kind.links[0])


@each_case
def test_bad_links_and_keywords_are_refused(case):
    with pytest.raises(InputError, match=f"no link 'lgo'. Choose from '{case.kind.links[0]}'"):
        case.kind(link="lgo")
    with pytest.raises(TypeError, match="colour"):
        case.kind(colour=1)


@each_case
def test_an_extra_parameter_is_a_number_a_prior_or_learned(case):
    for name, number in zip(case.keywords, case.extras, strict=False):
        assert name not in [free.name for free in case.kind(**{name: number}).free_extras]
        for value in None, "learn", priors.Exponential(1.0):
            assert name in [free.name for free in case.kind(**{name: value}).free_extras]
        for value in 0, -1, np.nan, np.inf, True, "Learn", [1.0, 2.0], np.ones(2):
            with pytest.raises(InputError, match=f"{name} must be"):
                case.kind(**{name: value})
        with pytest.raises(PriorError, match=name):
            case.kind(**{name: priors.Normal(0, 1)})


@each_case
def test_a_response_outside_the_support_is_refused_by_name_and_row(case):
    valid = 1.0 if case.kind.discrete else 0.5

    if case.kind is families.BetaBinomial:
        with pytest.raises(DataError, match=r"Write cbind\(successes, failures\)"):
            case.kind().read(RawResponse("outcome", np.ones(2), None, [0, 1]), None)
        return

    def read(value):
        raw = RawResponse("outcome", np.array([valid, value]), None, ["first", "second"])
        return case.kind().read(raw, None)

    assert_array_equal(read(valid).y, [valid, valid])
    for value in case.impossible:
        with pytest.raises(DataError, match=rf"'outcome' must .* row second \({value}\)"):
            read(value)
