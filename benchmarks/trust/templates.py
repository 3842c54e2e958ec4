"""Small models that quadrature cannot solve, with every family, term and kind of prior among them.

A template fixes the formula and the sizes. Its data are random and aimed at what is hard, and need
not come from the family that is fitted.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
from numpyro import distributions as dist
from scipy.special import expit

from bayesglm import families, glm, priors
from benchmarks.trust import densities as d
from benchmarks.trust.restated import draw, unknown


@dataclass(frozen=True)
class Template:
    """`options` go to the library, and `restated` has the priors among them again, for NumPyro.

    `slack` is 2 where the manual doubles the tolerances. `learned` reads a fit's learned scales.
    """

    terms: str
    family: object
    density: d.Family
    draw: Callable
    rows: int = 40
    levels: int = 5
    response: str = "y"
    options: dict = field(default_factory=dict)
    restated: dict = field(default_factory=dict)
    slack: float = 1.0
    learned: Callable | None = None

    def glm(self, data):
        return glm(f"{self.response} ~ {self.terms}", data, self.family, **self.options)

    @property
    def ordered(self):
        return isinstance(self.family, families.Ordinal)

    def formula_of(self, name, extras):
        key = "zero" if name == "zero" else "dispersion" if name == extras[0] else name
        return self.options.get(f"{key}_formula", "~ 1").removeprefix("~ ")

    def average(self, effects, rows):
        return jnp.average(effects, axis=1, weights=rows.get("n"))


def draw_data(template, rng):
    """Uneven groups, a thin reference level, a rare indicator, and effects from none to large."""
    n, count = template.rows, template.levels
    row, x = np.arange(n), rng.normal(0.5, 1, n)
    g = np.where(row < 3 * count, row % count, rng.geometric(0.4, n) % count)
    h = np.where(row < 3 * count, row // count, rng.integers(0, 3, n))
    f = np.where(row < rng.integers(1, 4), 0, 1 + row % 3)
    t, w, (z, v) = row // 2 * 4 // 3, 1.0 * (row < rng.integers(2, 5)), rng.random((2, n))
    others = {f"x{at}": 0.6 * x + 0.8 * rng.standard_normal(n) for at in range(1, 6)}
    signals = {
        "g": rng.standard_normal(count)[g] + 0.4 * rng.standard_normal(count)[g] * x,
        "h": rng.standard_normal(3)[h],
        "f": rng.standard_normal(4)[f],
        "t": np.convolve(rng.normal(0, 0.6, n), rng.choice([0, 0.8]) ** row)[t],
        "z": np.sin(2 * np.pi * (z + rng.random())),
        "v": 2 * (v - 0.5) * np.cos(3 * z),
        "w": w,
        "x1": others["x1"],
    }
    eta = rng.choice([0.2, 0.6]) * (x - 0.5)
    for name in sorted(signals.keys() & set(re.findall(r"\w+", template.terms))):
        eta = eta + rng.choice([0.0, 0.5, 1.0]) * signals[name]
    labels = {"g": g, "h": h, "f": f}
    labels = {name: [f"{name}{at:02}" for at in codes] for name, codes in labels.items()}
    drawn = template.draw(rng, eta)
    drawn = drawn if isinstance(drawn, dict) else {"y": drawn}
    data = pd.DataFrame(drawn | {"x": x, "z": z, "v": v, "w": w, "t": t} | others | labels)
    return data if data["y"].nunique() > 1 else draw_data(template, rng)


def _real(rng, eta):
    return rng.normal(eta)


def _outliers(rng, eta):
    """A cluster far off, with the first rows in it: half of a thin level, or all."""
    far = (rng.random(len(eta)) < rng.choice([0.05, 0.25])) | (np.arange(len(eta)) == 0)
    return rng.normal(eta, 0.5) + rng.choice([3, 6]) * far


def _positive(rng, eta):
    return np.exp(eta) * rng.gamma(rng.choice([1.5, 5]), 1, len(eta))


def _fraction(rng, eta):
    return rng.beta(6 * expit(eta), 6 * expit(-eta)).clip(1e-4, 1 - 1e-4)


def _binary(rng, eta):
    return rng.binomial(1, expit(1.5 * eta + rng.choice([-2, 0])))


def _trials(rng, eta):
    n = rng.integers(1, 12, len(eta))
    return {"y": rng.binomial(n, expit(rng.normal(eta - 1, rng.choice([0, 1])))), "n": n}


def _count(rng, eta):
    return rng.poisson(np.exp(rng.normal(eta + rng.choice([-0.5, 1]), rng.choice([0, 0.6]))))


def _classes(count):
    def drawn(rng, eta):
        """Every class occurs, and the last is rare."""
        utility = rng.logistic(eta)
        return np.digitize(utility, np.quantile(utility, [0.35, 0.65, 0.94][1 - count :]))

    return drawn


def _zeros(base):
    """With few extra zeros or none, the zero part is barely identified."""
    return lambda rng, eta: base(rng, eta) * (rng.random(len(eta)) > rng.choice([0.03, 0.15, 0.4]))


def _times(rng, eta):
    """Half of the times are censored, or four in five."""
    time = np.exp(eta) * rng.weibull(rng.choice([1.5, 3]), len(eta))
    end = rng.uniform(0.5, 1.5, len(eta))
    end *= np.quantile(time / end, rng.choice([0.2, 0.5]))
    y = np.minimum(time, end)
    return {"y": y, "event": 1 * (time < end), "entry": y * rng.uniform(0.01, 0.6, len(y))}


def _intervals(rng, eta):
    low = 2 * np.floor(_positive(rng, eta) / 2) + 0.1
    return {"y": low + 1, "low": low, "high": low + 2}


def _floored(rng, eta):
    y = _real(rng, eta)
    return (y - np.quantile(y, rng.choice([0.5, 0.8]))).clip(min=0)


def _independent(law):
    return {"slopes": lambda count, block, *_: draw("slopes", law(block.spread), count)}


def _scaled(name, law):
    return lambda count, *_: unknown(name, law) * draw(f"{name} z", dist.Normal(), count)


def _horseshoe(count, *_):
    """Centred where a scale is above the data's sd of about 0.2, as NUTS otherwise diverges."""
    scales = draw("local", dist.HalfCauchy(1.0), count)
    scales = scales * unknown("prior_scale", dist.HalfCauchy(0.3))
    width = jnp.hypot(1, scales / 0.2)
    return draw("z", dist.Normal(0.0, width)) * scales / width


def _spike_slab(count, *_):
    return draw("included", dist.Bernoulli(0.4), count) * draw("slab", dist.Normal(), count)


def _located(count, *_):
    spread = _scaled("prior_scale", dist.HalfNormal(0.5))(count)
    return unknown("prior_loc", dist.Normal(0.0, 1.0)) + spread


def _zellner(count, block, log_sigma):
    slopes = draw("slopes", FLAT, count)
    squares = jnp.mean((block.values @ slopes) ** 2)
    numpyro.factor("g", -squares * jnp.exp(-2 * log_sigma) / 2 - count * log_sigma)
    return slopes


def _conjugate(count, _, log_sigma):
    return jnp.exp(log_sigma) * np.linalg.cholesky(COVARIANCE) @ draw("z", dist.Normal(), count)


def _given(count, block, *_):
    return block.details * draw("z", dist.Normal(), count)


def _prior(prior, restated, slack=1.0, **more):
    return {"options": {"prior": prior} | more, "restated": restated, "slack": slack}


def _formulas(**formulas):
    return {"options": {f"{name}_formula": f"~ {terms}" for name, terms in formulas.items()}}


T, WIDE, SURV = Template, "x + x1 + x2 + x3 + x4 + x5", "Surv(y, event)"
FLAT = dist.ImproperUniform(dist.constraints.real, (), ())
COVARIANCE = np.array([[1.0, 1.2], [1.2, 4.0]])
TEMPLATES = {
    # Terms
    "crossed": T("x + (1 | g) + (1 | h)", "binomial", d.LOGIT, _binary, 60, 10),
    "nested": T("x + (1 | g/h)", "poisson", d.POISSON, _count, 36, 4),
    "correlated": T("x + (x | g)", "gaussian", d.GAUSSIAN, _real, 36),
    "correlated-binary": T("x + (x | g)", families.Binomial("probit"), d.PROBIT, _binary, 48, 8),
    "slopes": T("x + (1 | g) + (0 + x | g)", "gamma", d.GAMMA, _positive, 30, 4),
    "ar1": T("x + ar1(t)", "poisson", d.POISSON, _count),
    "thin-slopes": T("x + (x | g)", "poisson", d.POISSON, _count, 360, 100),
    "long-ar1": T("x + ar1(t)", "binomial", d.LOGIT, _binary, 450),
    "smooth": T("x + s(z)", "binomial", d.LOGIT, _binary, 60),
    "cyclic": T("x + s(z, period=1)", "negative_binomial", d.NEGATIVE_BINOMIAL, _count),
    "surface": T("x + te(z, v, k=4)", "gaussian", d.GAUSSIAN, _real, 50),
    "gp": T("x + gp(z)", "poisson", d.POISSON, _count, 30),
    "rbf": T("x + rbf(z)", "beta", d.BETA, _fraction, 30),
    "dispersion": T("x + f", "gaussian", d.GAUSSIAN, _real, **_formulas(dispersion="x + (1 | g)")),
    "dispersion-counts": T(
        "x + w", "negative_binomial", d.NEGATIVE_BINOMIAL, _count, **_formulas(dispersion="x")
    ),
    "dispersion-levels": T(
        "x + (1 | g)", "gaussian", d.GAUSSIAN, _real, 400, 7, **_formulas(dispersion="x + g")
    ),
    "inflated-levels": T(
        "x + (1 | g)",
        "zero_inflated_poisson",
        d.inflated(d.POISSON),
        _zeros(_count),
        400,
        6,
        **_formulas(zero="g"),
    ),
    "dispersion-groups": T(
        "x + w + (1 | g)", "gaussian", d.GAUSSIAN, _real, 400, 60, **_formulas(dispersion="(1 | g)")
    ),
    "inflated-groups": T(
        "x + (1 | g)",
        "zero_inflated_poisson",
        d.inflated(d.POISSON),
        _zeros(_count),
        500,
        60,
        **_formulas(zero="x + (1 | g)"),
    ),
    "categorical-groups": T("x + w + (1 | g)", "categorical", d.CATEGORICAL, _classes(3), 400, 60),
    # Families
    "student": T("x + w", "student_t", d.STUDENT, _outliers, 20),
    "student-df": T("x + (1 | g)", families.StudentT(df=None), d.STUDENT_DF, _outliers, 30),
    "laplace": T("x + f", "laplace", d.LAPLACE, _outliers, 24),
    "cauchit": T("x + w", families.Binomial("cauchit"), d.CAUCHIT, _binary),
    "beta-binomial": T(
        "x + (1 | g)", "beta_binomial", d.BETA_BINOMIAL, _trials, 24, response="cbind(y, n - y)"
    ),
    "ordinal": T("x + (1 | g)", families.Ordinal(), d.ORDINAL, _classes(4), 40, 12),
    "ordinal-thin": T("x + f", families.Ordinal("probit"), d.ORDINAL_PROBIT, _classes(4), 30),
    "categorical": T("x + w + (1 | g)", "categorical", d.CATEGORICAL, _classes(3), 40, 4),
    "inverse-gaussian": T("x + f", "inverse_gaussian", d.INVERSE_GAUSSIAN, _positive, 24),
    "inverse-link": T("x + w", families.Gamma("inverse"), d.GAMMA_INVERSE, _positive, 30),
    "tweedie": T("x + (1 | g)", "tweedie", d.TWEEDIE, _zeros(_positive), 30),
    "inflated": T(
        "x + (1 | g)",
        "zero_inflated_poisson",
        d.inflated(d.POISSON),
        _zeros(_count),
        **_formulas(zero="x"),
    ),
    "inflated-overdispersed": T(
        "x + w", "zero_inflated_negative_binomial", d.inflated(d.NEGATIVE_BINOMIAL), _zeros(_count)
    ),
    "hurdle": T(
        "x + f",
        "hurdle_poisson",
        d.hurdle(d.POISSON, True),
        _zeros(_count),
        **_formulas(zero="(1 | g)"),
    ),
    "hurdle-overdispersed": T(
        "x", "hurdle_negative_binomial", d.hurdle(d.NEGATIVE_BINOMIAL, True), _zeros(_count)
    ),
    "hurdle-gamma": T(
        "x + (1 | g)",
        "hurdle_gamma",
        d.hurdle(d.GAMMA),
        _zeros(_positive),
        30,
        **_formulas(zero="x + w"),
    ),
    "hurdle-groups": T(
        "x + (1 | g)",
        "hurdle_poisson",
        d.hurdle(d.POISSON, True),
        _zeros(_count),
        500,
        12,
        **_formulas(zero="x + (1 | g)"),
    ),
    "hurdle-log-normal": T("x + w", "hurdle_log_normal", d.hurdle(d.LOG_NORMAL), _zeros(_positive)),
    # Censoring and truncation
    "weibull": T("x + (1 | g)", "weibull", d.surviving(d.WEIBULL), _times, 50, response=SURV),
    "log-logistic": T(
        "x + w", "log_logistic", d.surviving(d.LOG_LOGISTIC), _times, 60, response=SURV
    ),
    "late-entry": T(
        "x + f",
        "exponential",
        d.surviving(d.EXPONENTIAL, True),
        _times,
        response="Surv(entry, y, event)",
    ),
    "interval": T(
        "x + w",
        "log_normal",
        d.between(d.LOG_NORMAL),
        _intervals,
        30,
        response="interval(low, high)",
    ),
    "tobit": T("x + (1 | g)", "gaussian", d.TOBIT, _floored, response="censored(y, lower=0)"),
    "truncated": T(
        "x",
        "gaussian",
        d.truncated(d.GAUSSIAN, 0.0),
        _positive,
        30,
        response="truncated(y, lower=0)",
    ),
    "truncated-counts": T(
        "x + f",
        "poisson",
        d.POSITIVE_POISSON,
        lambda *at: 1 + _count(*at),
        30,
        response="truncated(y, lower=1)",
    ),
    # Priors
    "student-prior": T(
        "x + f",
        "binomial",
        d.LOGIT,
        _binary,
        30,
        **_prior(
            priors.StudentT(7, 0, 2.5, autoscale=True),
            _independent(lambda spread: dist.StudentT(7.0, 0.0, 2.5 / spread)),
            2,
        ),
    ),
    "cauchy-prior": T(
        "x + x1 + (1 | g)",
        "poisson",
        d.POISSON,
        _count,
        24,
        **_prior(priors.Cauchy(0, 0.1), _independent(lambda _: dist.Cauchy(0.0, 0.1)), 2),
    ),
    "lasso": T(
        WIDE,
        "binomial",
        d.LOGIT,
        _binary,
        **_prior(priors.Laplace(0, 0.5), _independent(lambda _: dist.Laplace(0.0, 0.5)), 2),
    ),
    "bounded": T(
        "x + x1 + w + (1 | g)",
        "poisson",
        d.POISSON,
        _count,
        30,
        **_prior(priors.Normal(0, 1, lower=0), _independent(lambda _: dist.HalfNormal(1.0))),
    ),
    "uniform": T(
        "x + f",
        "binomial",
        d.LOGIT,
        _binary,
        30,
        **_prior(priors.Flat(lower=-1, upper=3), _independent(lambda _: dist.Uniform(-1.0, 3.0))),
    ),
    "joint": T(
        "x + w",
        families.Gamma(shape=priors.InverseGamma(3, 6)),
        d.GAMMA,
        _positive,
        15,
        **_prior(
            priors.MultivariateNormal([0, 0], COVARIANCE),
            {
                "slopes": lambda *_: np.linalg.cholesky(COVARIANCE) @ draw("z", dist.Normal(), 2),
                "shape": dist.InverseGamma(3.0, 6.0),
            },
        ),
    ),
    "flat": T(
        "x + x1",
        "gamma",
        d.GAMMA,
        _positive,
        12,
        **_prior(priors.Flat(), _independent(lambda _: FLAT)),
    ),
    "zellner": T(
        WIDE,
        "gaussian",
        d.GAUSSIAN,
        _real,
        12,
        **_prior(
            priors.ZellnerG(),
            {"slopes": _zellner, "Intercept": FLAT, "sigma": dist.LogNormal(0.0, 1e3)},
        ),
    ),
    "conjugate": T(
        "x + w",
        "gaussian",
        d.GAUSSIAN,
        _real,
        12,
        **_prior(
            priors.NormalInverseGamma([0, 0], COVARIANCE, 2, 3),
            {
                "slopes": _conjugate,
                "sigma": dist.TransformedDistribution(
                    dist.InverseGamma(2.0, 3.0), dist.transforms.PowerTransform(0.5)
                ),
            },
        ),
    ),
    "learned": T(
        WIDE,
        families.Binomial("loglog"),
        d.LOGLOG,
        _binary,
        **_prior(priors.Normal(0, "learn"), {"slopes": _given}),
        learned=lambda results: results.hyperparameters["prior_scale"],
    ),
    "ard": T(
        WIDE,
        "poisson",
        d.POISSON,
        _count,
        24,
        **_prior(priors.ARD(), {"slopes": _given}, 2),
        learned=lambda results: results.relevance["scale"],
    ),
    "hierarchical": T(
        WIDE,
        "binomial",
        d.LOGIT,
        _binary,
        **_prior(priors.Normal(priors.Normal(0, 1), priors.HalfNormal(0.5)), {"slopes": _located}),
    ),
    "half-cauchy": T(
        "x + (1 | g)",
        "binomial",
        d.LOGIT,
        _binary,
        48,
        8,
        **_prior(
            {"(1 | g)": priors.Normal(0, priors.HalfCauchy(1))},
            {"(1 | g)": _scaled("prior_scale[(1 | g)]", dist.HalfCauchy(1.0))},
            2,
        ),
    ),
    "horseshoe": T(
        WIDE,
        "poisson",
        d.POISSON,
        _count,
        24,
        **_prior(priors.Horseshoe(0.3), {"slopes": _horseshoe}, 2),
    ),
    "spike-slab": T(
        WIDE,
        "binomial",
        d.LOGIT,
        _binary,
        **_prior(priors.SpikeSlab(0.4, 1.0), {"slopes": _spike_slab}, 2),
    ),
}
