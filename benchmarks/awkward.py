"""Random models with awkward data. A case's number is its seed."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy import special

import bayesglm as bg
from bayesglm import families, priors

# Each family, with its first extra parameter.
FAMILIES = {
    families.Gaussian: "sigma",
    families.StudentT: "sigma",
    families.Laplace: "scale",
    families.Binomial: None,
    families.Categorical: None,
    families.Poisson: None,
    families.NegativeBinomial: "alpha",
    families.Gamma: "shape",
    families.Exponential: None,
    families.InverseGaussian: "dispersion",
    families.Tweedie: "dispersion",
    families.Beta: "precision",
}
# Those of docs/responses.md.
MORE_FAMILIES = {
    families.Ordinal: None,
    families.BetaBinomial: "precision",
    families.ZeroInflatedPoisson: None,
    families.ZeroInflatedNegativeBinomial: "alpha",
    families.HurdlePoisson: None,
    families.HurdleNegativeBinomial: "alpha",
    families.HurdleGamma: "shape",
    families.HurdleLogNormal: "sigma",
    families.Weibull: "shape",
    families.LogLogistic: "shape",
    families.LogNormal: "sigma",
}
# Above 5,000 rows a fit works from a subsample.
SIZES = 1, 2, 3, 5, 12, 12, 30, 30, 30, 80, 80, 80, 80, 300, 300, 300, 300, 300, 1000, 6000
# u and v are numbers, t counts months, and h has many levels.
TERMS = (
    *("(1 | h)", "(1 | h)", "u + (u | h)", "u + (u || h)", "(1 | g/h)", "(1 | h) + (1 | t)"),
    *("ar1(t)", "ar1(t, by=g)", "s(u, k=6)", "s(u, k=5, by=g)", "s(u, k=5, by=v)"),
    *("s(t, k=6, period=12)", "te(u, v, k=3)", "gp(u, k=12)", "rbf(u, k=5)"),
    *("h", "g * u", "u * v", "u + I(u**2)", "bs(u, df=4)", "ns(u, df=3)", "poly(u, 2)", "scale(u)"),
)
ROUTES = ("laplace", "corrected_laplace", "variational", "importance", "mcmc", "mle")
POSITIVE = (
    priors.Exponential(1.0),
    priors.HalfNormal(1.0),
    priors.HalfCauchy(1.0),
    priors.LogNormal(0.0, 1.0),
    priors.Gamma(2.0, 1.0),
    priors.InverseGamma(2.0, 1.0),
)


@dataclass(frozen=True)
class Case:
    """The arguments of `bg.glm`, the options of `fit`, and what makes the data awkward.

    Rows with `exact` false have a probability in the likelihood, and the others a density.
    """

    formula: str
    data: pd.DataFrame = field(repr=False)
    arguments: dict
    options: dict = field(default_factory=dict)
    quirks: tuple = ()

    def model(self):
        """The model, unless it is refused."""
        return bg.glm(self.formula, self.data, **self.arguments)


def pick(rng, *choices):
    """One of the choices, whatever their types."""
    return choices[rng.integers(len(choices))]


def draw_case(number):
    """The case with this number. Most are fitted with default settings; a few name their route."""
    rng = np.random.default_rng(number)
    case = draw_glm(rng, pick(rng, *SIZES), FAMILIES | MORE_FAMILIES)
    for add, rate in (with_term, 0.45), (with_limits, 0.4), (with_zero_formula, 0.5):
        if rng.random() < rate:
            case = add(case, rng)
    return replace(case, options={"method": pick(rng, *ROUTES, "ep")} if rng.random() < 0.1 else {})


def draw_glm(rng, n, kinds):
    """A model of `n` rows, from one of these kinds of family."""
    p = pick(rng, 1, 1, 2, 2, 3, 6)
    rates = {"constant": 0.08, "duplicate": 0.1, "x scale": 0.25, "x shift": 0.05}
    rates |= {"x outlier": 0.1, "y scale": 0.25, "y outlier": 0.12, "y constant": 0.04}
    rates |= {"no noise": 0.06}
    quirks = tuple(name for name, rate in rates.items() if rng.random() < rate)
    family = draw_family(rng, kinds)
    x = rng.normal(size=(n, p))
    signal = x @ rng.normal(size=p) / np.sqrt(p)
    data = pd.DataFrame(spoiled(x, quirks, rng), columns=[f"x{at}" for at in range(p)])
    terms = list(data)
    data["g"] = rng.choice(list("abc"), n)
    data["y"], response = draw_response(family, signal, quirks, rng), "y"
    if family.name == "beta_binomial" or (family.name == "binomial" and rng.random() < 0.3):
        trials = rng.integers(1, pick(rng, 5, 50, 10**9), n)
        data["y"] = rng.binomial(trials, special.expit(signal))
        data["failures"], response = trials - data["y"], "cbind(y, failures)"

    for term, rate in {"g": 0.12, "(1 | g)": 0.04, "s(x0, k=5)": 0.02, "0": 0.06}.items():
        if rng.random() < rate:
            terms.insert(0, term)
    arguments = {"family": family, "prior": draw_prior(family, p, rng)}
    if family.free_extras and rng.random() < 0.08:
        arguments["dispersion_formula"] = "~ x0"
    columns = {
        "offset": (0.12, rng.normal(size=n) * pick(rng, 0.1, 0.1, 1, 30)),
        "exposure": (0.15 * (family.link.name == "log"), rng.lognormal(0, pick(rng, 1, 6), n)),
        "freq_weights": (0.12, rng.integers(0, pick(rng, 4, 4, 10**6), n)),
        "var_weights": (0.15 * family.takes_var_weights, rng.lognormal(0, pick(rng, 1, 6), n)),
    }
    for name, (rate, values) in columns.items():
        if rng.random() < rate:
            data[name], arguments[name] = values, name
    exact = (data["y"] != 0) & (not family.discrete)
    formula = f"{response} ~ {' + '.join(terms)}"
    return Case(formula, data.assign(exact=exact), arguments, quirks=quirks)


def with_term(case, rng):
    """The case with groups, a curve, a factor or a product. Levels are uneven in size."""
    n, levels = len(case.data), pick(rng, 3, 5, 12, 40)
    data = case.data.assign(
        u=rng.gamma(4, size=n) + np.tanh(case.data["x0"]) * pick(rng, 0, 1),
        v=rng.normal(size=n),
        t=rng.integers(1, pick(rng, 8, 25), n),
        h=[f"h{at:02}" for at in rng.choice(levels, n, p=rng.dirichlet(np.ones(levels)))],
    )
    arguments = dict(case.arguments)
    if rng.random() < 0.25:  # weights shape knots, centres and priors
        data["freq_weights"], arguments["freq_weights"] = rng.integers(0, 4, n), "freq_weights"
    formula = f"{case.formula} + {pick(rng, *TERMS)}"
    return replace(case, formula=formula, data=data, arguments=arguments)


def with_limits(case, rng):
    """The case with its response censored or truncated, if it is one column of amounts."""
    family, data = case.arguments["family"], case.data
    if family.has_classes or family.name in ("binomial", "beta_binomial") or has_zero_part(family):
        return case
    y, share = data["y"], pick(rng, 0.1, 0.3, 0.45)
    low, high = y.quantile([share / 2, 1 - share], interpolation="nearest")
    seen = rng.random(len(y)) > pick(rng, 0.2, 0.8)
    entry = np.floor(y / 2) if family.discrete else y / 2
    times = ("Surv(y, seen)", {"seen": seen}), ("Surv(low, y, seen)", {"seen": seen, "low": entry})
    response, columns = pick(
        rng,
        *(times if y.min() > 0 else ()),
        ("censored(y, lower=low, upper=high)", {"seen": (low < y) & (y < high)}),
        ("interval(y, high)", {"seen": seen, "high": y.where(seen, y + (high - low))}),
        ("interval(y, high)", {"seen": seen, "high": y.where(seen)}),
        ("truncated(y, lower=low)", {"seen": True, "low": y.min()}),
    )
    data = data.assign(**{"low": low, "high": high} | columns)
    data["exact"] &= data["seen"]
    return replace(case, formula=response + case.formula.removeprefix("y"), data=data)


def with_zero_formula(case, rng):
    """The case with terms for its zeros, if its family has a part for them."""
    if not has_zero_part(case.arguments["family"]):
        return case
    terms = pick(rng, "~ x0", "~ x0", "~ g", "~ (1 | g)")
    return replace(case, arguments=case.arguments | {"zero_formula": terms})


def has_zero_part(family):
    """Whether the family takes a `zero_formula`."""
    return family.name.startswith(("hurdle", "zero"))


def spoiled(x, quirks, rng):
    """Predictors with the quirks that concern them."""
    x = x.copy()
    if "x outlier" in quirks:
        x[0, 0] = pick(rng, -1, 1) * 10.0 ** rng.integers(2, 10)
    if "x shift" in quirks:
        x[:, 0] += 10.0 ** rng.integers(3, 10)
    if "x scale" in quirks:
        x *= 10.0 ** rng.integers(-9, 10, x.shape[1])
    if "duplicate" in quirks:
        x[:, -1] = x[:, 0]
    if "constant" in quirks:
        x[:, -1] = pick(rng, 0.0, 1.0, 3.7)
    return x


def draw_family(rng, kinds):
    """A family with a link, and now and then a fixed, learned or explicit extra parameter."""
    kind = pick(rng, *kinds, families.Gaussian, families.Binomial)
    options = {"link": pick(rng, kind.links[0], pick(rng, *kind.links))}
    if kinds[kind] and rng.random() < 0.3:
        options[kinds[kind]] = pick(rng, 0.5, "learn", pick(rng, *POSITIVE))
    second = {families.StudentT: "df", families.Tweedie: "power"}.get(kind)
    if second and rng.random() < 0.15:
        options[second] = pick(rng, 1.1, 1.9, "learn")
    if kind is families.Categorical:
        options["symmetric"] = bool(rng.random() < 0.3)
    return kind(**options)


def draw_response(family, signal, quirks, rng):
    """A response that the family accepts, though it need not fit well."""
    n = len(signal)
    latent = signal + (0 if "no noise" in quirks else rng.normal(0, 0.7, n))
    if "y constant" in quirks:
        latent = np.full(n, pick(rng, -9.0, 1.0))
    scale = 10.0 ** rng.integers(-9, 10) if "y scale" in quirks else 1.0
    outlier = np.ones(n)
    if "y outlier" in quirks:
        outlier[-1] = 10.0 ** rng.integers(2, 10)
    if family.name == "binomial":
        return (latent > 0).astype(int)
    if family.name == "categorical":
        return np.array(list("uvw"))[np.digitize(latent, pick(rng, [0], [-0.5, 0.5]))]
    if family.name == "ordinal":
        return np.digitize(latent, pick(rng, [0], [-0.5, 0.5], [-2, -1, 0, 0.1, 2.5]))
    if has_zero_part(family):
        outlier *= rng.random(n) > pick(rng, 0.02, 0.3, 0.3, 0.8)
    if family.name == "beta":
        return special.expit(latent) / outlier * min(scale, 1)
    if family.discrete:
        return np.floor(np.exp(latent + 1) * np.minimum(max(scale, 0.1) * outlier, 1e12))
    if family.link.name == "identity" and family.support[0] < 0:
        return latent * scale * outlier
    zeros = (latent < -0.7) & (family.name == "tweedie")
    return np.where(zeros, 0, np.exp(latent / 2) * scale * outlier)


def draw_prior(family, p, rng):
    """The default half of the time, and otherwise any prior for coefficients."""
    if rng.random() < 0.5:
        return None
    scale, autoscale = pick(rng, 1.0, 1.0, 1e-3, 1e3), bool(rng.random() < 0.5)
    names = [f"x{at}" for at in range(p)]
    choices = [
        priors.Normal(0, scale, autoscale=autoscale),
        priors.Normal(3.0, scale, autoscale=autoscale),
        priors.StudentT(3, 0, scale, autoscale=autoscale),
        priors.Cauchy(0, scale, autoscale=autoscale),
        priors.Laplace(0, scale, autoscale=autoscale),
        priors.Flat(),
        priors.MultivariateNormal(pd.Series(0.0, names), scale**2 * (np.eye(p) + 0.5)),
        priors.Normal(0, "learn", autoscale=autoscale),
        priors.Normal(0, pick(rng, *POSITIVE), autoscale=autoscale),
        priors.ARD(),
        priors.Horseshoe(scale, autoscale=autoscale),
        priors.SpikeSlab(0.5, scale, autoscale=autoscale),
        {"x0": priors.Normal(0, scale)},
    ]
    if family.linear_gaussian:
        mean = pd.Series(0.0, ["Intercept", *names])
        choices += 2 * [priors.ZellnerG(), priors.NormalInverseGamma(mean, np.eye(p + 1), 2, 1)]
    return pick(rng, *choices)
