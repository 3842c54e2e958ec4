"""Random regression problems whose parameters come from the prior that is used to fit them."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special

import bayesglm as bg


@dataclass(frozen=True)
class Recipe:
    """How to simulate one family, written without the library's own densities.

    `extra` maps each extra parameter to the mean and sd of its logarithm. With `varying`, the
    first of them depends on the first column too.
    """

    family: Callable[..., bg.families.Family]
    simulate: Callable[..., np.ndarray]
    intercept: tuple[float, float] = (0.0, 1.5)
    signal: tuple[float, float] = (0.5, 3.0)
    extra: dict[str, tuple[float, float]] = field(default_factory=dict)
    classes: int = 0
    varying: bool = False


def _binary(link, curve):
    return Recipe(
        lambda: bg.families.Binomial(link=link), lambda rng, eta: rng.binomial(1, curve(eta))
    )


def _tweedie(rng, eta, dispersion):
    root = np.exp(eta / 2)
    return rng.gamma(rng.poisson(2 * root / dispersion), dispersion * root / 2)


def _softmax(rng, eta):
    """The class with the greatest utility under Gumbel noise."""
    utility = np.c_[np.zeros(len(eta)), eta]
    return (utility + rng.gumbel(size=utility.shape)).argmax(axis=1)


RECIPES = {
    "gaussian": Recipe(
        bg.families.Gaussian,
        lambda rng, eta, sigma: rng.normal(eta, sigma),
        extra={"sigma": (0, 0.7)},
    ),
    "gaussian_log": Recipe(
        lambda **extra: bg.families.Gaussian(link="log", **extra),
        lambda rng, eta, sigma: rng.normal(np.exp(eta), sigma),
        intercept=(1.0, 0.5),
        signal=(0.2, 0.7),
        extra={"sigma": (0, 0.5)},
    ),
    "logit": _binary("logit", special.expit),
    "probit": _binary("probit", special.ndtr),
    "cloglog": _binary("cloglog", lambda eta: -np.expm1(-np.exp(eta))),
    "cauchit": _binary("cauchit", lambda eta: 0.5 + np.arctan(eta) / np.pi),
    "poisson": Recipe(
        bg.families.Poisson, lambda rng, eta: rng.poisson(np.exp(eta)), signal=(0.3, 1.5)
    ),
    "gamma": Recipe(
        bg.families.Gamma,
        lambda rng, eta, shape: rng.gamma(shape, np.exp(eta) / shape),
        signal=(0.3, 1.5),
        extra={"shape": (1.0, 0.8)},
    ),
    "student_t": Recipe(
        bg.families.StudentT,
        lambda rng, eta, sigma: eta + sigma * rng.standard_t(4, len(eta)),
        extra={"sigma": (0, 0.7)},
    ),
    "laplace": Recipe(
        bg.families.Laplace,
        lambda rng, eta, scale: rng.laplace(eta, scale),
        extra={"scale": (0, 0.7)},
    ),
    "softmax": Recipe(bg.families.Categorical, _softmax, (0.0, 0.5), (0.5, 1.5), classes=3),
    "negative_binomial": Recipe(
        bg.families.NegativeBinomial,
        lambda rng, eta, alpha: rng.poisson(rng.gamma(1 / alpha, alpha * np.exp(eta))),
        signal=(0.3, 1.5),
        extra={"alpha": (-1.0, 0.8)},
    ),
    "exponential": Recipe(
        bg.families.Exponential, lambda rng, eta: rng.exponential(np.exp(eta)), signal=(0.3, 1.5)
    ),
    "inverse_gaussian": Recipe(
        bg.families.InverseGaussian,
        lambda rng, eta, dispersion: rng.wald(np.exp(eta), 1 / dispersion),
        intercept=(0.0, 0.7),
        signal=(0.2, 0.7),
        extra={"dispersion": (-1.5, 0.7)},
    ),
    "tweedie": Recipe(
        bg.families.Tweedie, _tweedie, signal=(0.3, 1.5), extra={"dispersion": (0, 0.5)}
    ),
    "beta": Recipe(
        bg.families.Beta,
        lambda rng, eta, precision: rng.beta(*precision * special.expit([eta, -eta])).clip(
            1e-300, 1 - 1e-16
        ),
        intercept=(0.0, 0.5),
        signal=(0.2, 0.6),
        extra={"precision": (3.5, 0.5)},
    ),
    "varying_noise": Recipe(
        bg.families.Gaussian,
        lambda rng, eta, sigma: rng.normal(eta, sigma),
        extra={"sigma": (0, 0.5)},
        varying=True,
    ),
}


def _columns(rng, n_rows, count):
    """Independent, correlated, lopsided or rare-indicator columns."""
    normal = rng.standard_normal((n_rows, count))
    match rng.integers(4):
        case 0:
            return normal
        case 1:
            shared = rng.uniform(0.5, 0.95)
            return normal * (1 - shared) ** 0.5 + rng.standard_normal((n_rows, 1)) * shared**0.5
        case 2:
            return np.minimum(rng.exponential(size=normal.shape), 4.0)
        case _:
            rare = rng.random(normal.shape) < np.exp(rng.uniform(np.log(0.01), np.log(0.5), count))
            return np.where(rng.random(count) < 0.6, rare, normal)


def problem(name, rng, rows=(10, 200), columns=(2, 5)):
    """A model and the true values of its parameters; sizes are log-uniform over the ranges."""
    recipe = RECIPES[name]
    n_rows, n_columns = (round(np.exp(rng.uniform(*np.log(ends)))) for ends in (rows, columns))
    names = [f"x{index}" for index in range(1, n_columns)]
    x = _columns(rng, n_rows, len(names))
    scale = rng.uniform(*recipe.signal) / np.sqrt(len(names))
    data, truth, eta = pd.DataFrame(x, columns=names), {}, []
    for prefix in [f"{label}:" for label in range(1, recipe.classes)] or [""]:
        weights = np.r_[rng.normal(*recipe.intercept), rng.normal(0, scale, len(names))]
        truth |= zip([prefix + each for each in ["Intercept", *names]], weights, strict=True)
        eta.append(weights[0] + x @ weights[1:])
    if recipe.varying:
        ((key, law),) = recipe.extra.items()
        level, slope = rng.normal(*law, 2)
        truth |= {f"{key}:Intercept": level, f"{key}:x1": slope}
        extras, family = {key: np.exp(level + slope * x[:, 0])}, recipe.family()
        options = {"dispersion_formula": "~ x1", "prior_dispersion": bg.priors.Normal(*law)}
    else:
        extras, options = {key: rng.lognormal(*law) for key, law in recipe.extra.items()}, {}
        family = recipe.family(
            **{key: bg.priors.LogNormal(*law) for key, law in recipe.extra.items()}
        )
        truth |= extras
    data["y"] = recipe.simulate(rng, np.transpose(eta) if recipe.classes else eta[0], **extras)
    if recipe.classes and data["y"].nunique() < recipe.classes:
        # Choosing data sets by their response alone leaves every posterior as it is.
        return problem(name, rng, rows, columns)
    model = bg.glm(
        "y ~ " + " + ".join(names),
        data,
        family,
        prior=bg.priors.Normal(0, scale),
        prior_intercept=bg.priors.Normal(*recipe.intercept),
        **options,
    )
    return model, pd.Series(truth)
