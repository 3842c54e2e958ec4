"""Each family's log density, mean and default priors, written out again in JAX from the manual."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import log_sigmoid, sigmoid
from jax.scipy.special import betaln, gammaln, i1e, log_ndtr, ndtr
from numpyro import distributions as dist
from scipy import stats


@dataclass(frozen=True)
class Family:
    """Functions of the linear predictor and of the logs of the extra parameters, or logit(zero).

    `unit(y)` gives the m and s of the default priors, and `extras(y)` the other parameters' priors.
    `seen` maps the columns of the data to each row's log likelihood, if that is not its density.
    """

    log_density: Callable
    mean: Callable
    unit: Callable
    extras: Callable = lambda y: {}
    log_sf: Callable | None = None
    seen: Callable | None = None

    def log_likelihood(self, rows, *at):
        return self.seen(rows, *at) if self.seen else self.log_density(rows["y"], *at)


def _identity(eta, *_):
    return eta


def _exp(eta, *_):
    return jnp.exp(eta)


def _moments(y):
    return y.mean(), y.std(ddof=1)


def _robust(y):
    return np.median(y), stats.median_abs_deviation(y, scale="normal")


def _log_of_mean(y):
    return np.log(y.mean()), 1.0


def _mean_of_log(y):
    return np.log(y).mean(), 1.0


def _noise(name):
    return lambda y: {name: dist.Exponential(1 / y.std(ddof=1))}


def _around(name, median, sd=2.5):
    return lambda y: {name: dist.LogNormal(np.log(median(y) if callable(median) else median), sd)}


def _shifted(log_pdf, log_sf=None, **rest):
    """A family of y = eta + scale * noise."""
    return Family(
        lambda y, eta, scale, *more: log_pdf((y - eta) * jnp.exp(-scale), *more) - scale,
        _identity,
        log_sf=lambda y, eta, scale: log_sf((y - eta) * jnp.exp(-scale)),
        **rest,
    )


def _time(log_pdf, log_sf, sign, mean, extras):
    """A family of log y = eta + noise / shape, or with the sign -1, eta + sigma * noise."""

    def standard(y, eta, extra):
        return (jnp.log(y) - eta) * jnp.exp(sign * extra)

    return Family(
        lambda y, eta, extra: log_pdf(standard(y, eta, extra)) + sign * extra - jnp.log(y),
        lambda eta, extra: jnp.exp(eta) * mean(jnp.exp(-sign * extra)),
        _mean_of_log,
        extras,
        lambda *at: log_sf(standard(*at)),
    )


def _normal(z):
    return -(z**2 + np.log(2 * np.pi)) / 2


def _student(z, log_df=None):
    return dist.StudentT(4.0 if log_df is None else jnp.exp(log_df)).log_prob(z)


def _binary(cdf, m, s):
    return Family(
        lambda y, eta: jnp.log(jnp.where(y, cdf(eta), 1 - cdf(eta))), cdf, lambda y: (m, s)
    )


def _poisson(y, eta):
    return y * eta - jnp.exp(eta) - gammaln(y + 1)


def _negative_binomial(y, eta, alpha):
    size, odds = jnp.exp(-alpha), eta + alpha
    return y * odds - (y + size) * jnp.logaddexp(0, odds) - betaln(size, y + 1) - jnp.log(size + y)


def _gamma(y, eta, shape):
    ratio = shape + jnp.log(y) - eta
    return jnp.exp(shape) * ratio - jnp.exp(ratio) - jnp.log(y) - gammaln(jnp.exp(shape))


def _inverse_gaussian(y, eta, dispersion):
    return -((y * jnp.exp(-eta) - 1) ** 2 / y * jnp.exp(-dispersion) + dispersion) / 2


def _tweedie(y, eta, dispersion):
    """At the power 1.5 it is a Poisson sum of exponentials, whose series is a Bessel function."""
    count, size = 2 * jnp.exp(eta / 2 - dispersion), jnp.exp(eta / 2 + dispersion) / 2
    z = 4 * jnp.sqrt(jnp.where(y > 0, y, 1)) * jnp.exp(-dispersion)
    return jnp.where(y > 0, jnp.log(i1e(z)) + z - dispersion - y / size, 0) - count


def _shapes(eta, precision):
    return jnp.exp(precision) * sigmoid(eta), jnp.exp(precision) * sigmoid(-eta)


def _beta(y, *at):
    first, second = _shapes(*at)
    return (first - 1) * jnp.log(y) + (second - 1) * jnp.log1p(-y) - _log_beta(first, second)


def _beta_binomial(rows, *at):
    first, second = _shapes(*at)
    return _log_beta(first + rows["y"], second + rows["n"] - rows["y"]) - _log_beta(first, second)


def _log_beta(first, second):
    return gammaln(first) + gammaln(second) - gammaln(first + second)


def _classes(chances, s=1.0):
    """A family whose predictor has a row for each class but one."""

    def log_density(y, eta):
        each = chances(eta)
        return jnp.log((each * (y == jnp.arange(len(each))[:, None])).sum(axis=0))

    return Family(log_density, chances, lambda y: (0.0, s))


def _ordinal(cdf, s):
    """The predictors are eta - cut."""
    return _classes(lambda eta: jnp.diff(cdf(-eta), axis=0, prepend=0.0, append=1.0), s)


def _with_zero(base, log_density, mean):
    """Add logit(zero) as the last parameter."""
    return Family(
        lambda y, *at: log_density(y, log_sigmoid(at[-1]), log_sigmoid(-at[-1]), at[:-1]),
        lambda *at: sigmoid(-at[-1]) * mean(*at[:-1]),
        _log_of_mean,
        lambda y: base.extras(y) | {"zero": dist.Normal(0.0, 2.5)},
    )


def inflated(base):
    def log_density(y, zero, rest, at):
        counted = rest + base.log_density(y, *at)
        return jnp.where(y > 0, counted, jnp.logaddexp(zero, counted))

    return _with_zero(base, log_density, base.mean)


def hurdle(base, counts=False):
    def positive(*at):
        return -jnp.expm1(base.log_density(0.0, *at)) if counts else 1.0

    def log_density(y, zero, rest, at):
        kept = base.log_density(jnp.where(y > 0, y, 1), *at) - jnp.log(positive(*at))
        return jnp.where(y > 0, rest + kept, zero)

    return _with_zero(base, log_density, lambda *at: base.mean(*at) / positive(*at))


def surviving(base, late=False):
    """Censored on the right where `event` is 0, and if `late`, seen only beyond `entry`."""

    def seen(rows, *at):
        y = rows["y"]
        found = jnp.where(rows["event"], base.log_density(y, *at), base.log_sf(y, *at))
        return found - base.log_sf(rows["entry"], *at) if late else found

    return replace(base, seen=seen)


def between(base):
    """Known only to lie between `low` and `high`."""

    def seen(rows, *at):
        low, high = (base.log_sf(rows[end], *at) for end in ("low", "high"))
        return low + jnp.log(-jnp.expm1(high - low))

    return replace(base, seen=seen)


def truncated(base, below):
    """Never seen at `below` or less."""
    return replace(
        base, seen=lambda rows, *at: base.log_density(rows["y"], *at) - base.log_sf(below, *at)
    )


def _tobit(rows, eta, sigma):
    y = rows["y"]
    return jnp.where(y > 0, GAUSSIAN.log_density(y, eta, sigma), log_ndtr(-eta * jnp.exp(-sigma)))


GAUSSIAN = _shifted(_normal, lambda z: log_ndtr(-z), unit=_moments, extras=_noise("sigma"))
TOBIT = replace(GAUSSIAN, seen=_tobit)
STUDENT = _shifted(_student, unit=_robust, extras=_noise("sigma"))
STUDENT_DF = replace(STUDENT, extras=lambda y: STUDENT.extras(y) | {"df": dist.Gamma(2.0, 0.1)})
LAPLACE = _shifted(lambda z: -jnp.abs(z), unit=_robust, extras=_noise("scale"))
LOGIT = Family(lambda y, eta: log_sigmoid((2 * y - 1) * eta), sigmoid, lambda y: (0.0, 1.0))
PROBIT = Family(lambda y, eta: log_ndtr((2 * y - 1) * eta), ndtr, lambda y: (0.0, 0.627))
CAUCHIT = _binary(lambda eta: 0.5 + jnp.arctan(eta) / np.pi, 0.0, 0.785)
LOGLOG = Family(
    lambda y, eta: jnp.where(y, -jnp.exp(-eta), jnp.log(-jnp.expm1(-jnp.exp(-eta)))),
    lambda eta: jnp.exp(-jnp.exp(-eta)),
    lambda y: (0.367, 0.721),
)
BETA = Family(_beta, lambda eta, _: sigmoid(eta), LOGIT.unit, _around("precision", 20))
BETA_BINOMIAL = replace(BETA, seen=_beta_binomial)
CATEGORICAL = _classes(lambda eta: jax.nn.softmax(jnp.pad(eta, [(1, 0), (0, 0)]), axis=0))
ORDINAL, ORDINAL_PROBIT = _ordinal(sigmoid, 1.0), _ordinal(ndtr, 0.627)
POISSON = Family(_poisson, _exp, _log_of_mean)
POSITIVE_POISSON = replace(
    POISSON, seen=lambda rows, eta: _poisson(rows["y"], eta) - jnp.log(-jnp.expm1(-jnp.exp(eta)))
)
NEGATIVE_BINOMIAL = Family(_negative_binomial, _exp, _log_of_mean, _around("alpha", 0.1))
GAMMA = Family(_gamma, _exp, _log_of_mean, _around("shape", 10))
GAMMA_INVERSE = Family(
    lambda y, eta, shape: _gamma(y, -jnp.log(eta), shape),
    lambda eta, _: 1 / eta,
    lambda y: (1 / y.mean(), 1 / y.mean()),
    GAMMA.extras,
)
EXPONENTIAL = Family(
    lambda y, eta: _gamma(y, eta, 0.0), _exp, _log_of_mean, log_sf=lambda y, eta: -y * jnp.exp(-eta)
)
INVERSE_GAUSSIAN = Family(
    _inverse_gaussian, _exp, _log_of_mean, _around("dispersion", lambda y: 0.1 / y.mean())
)
TWEEDIE = Family(_tweedie, _exp, _log_of_mean, _around("dispersion", lambda y: y.mean() ** 0.5))
WEIBULL = _time(
    lambda z: z - jnp.exp(z),
    lambda z: -jnp.exp(z),
    1,
    lambda scale: jnp.exp(gammaln(1 + scale)),
    _around("shape", 1, 1.5),
)
LOG_LOGISTIC = _time(
    lambda z: log_sigmoid(z) + log_sigmoid(-z),
    lambda z: log_sigmoid(-z),
    1,
    lambda scale: jnp.where(scale < 1, 1 / jnp.sinc(scale), jnp.inf),
    WEIBULL.extras,
)
LOG_NORMAL = _time(
    _normal,
    lambda z: log_ndtr(-z),
    -1,
    lambda scale: jnp.exp(scale**2 / 2),
    lambda y: {"sigma": dist.Exponential(1.0)},
)
