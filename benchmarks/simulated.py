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

    `extra` maps each extra parameter to the mean and sd of its logarithm.
    """

    family: Callable[..., bg.families.Family]
    simulate: Callable[..., np.ndarray]
    intercept: tuple[float, float] = (0.0, 1.5)
    signal: tuple[float, float] = (0.5, 3.0)
    extra: dict[str, tuple[float, float]] = field(default_factory=dict)


def _binary(link, curve):
    return Recipe(
        lambda: bg.families.Binomial(link=link), lambda rng, eta: rng.binomial(1, curve(eta))
    )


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


def problem(name, rng, rows=(10, 5000), columns=(2, 50)):
    """A model and the true values of its parameters; sizes are log-uniform over the ranges."""
    recipe = RECIPES[name]
    n_rows, n_columns = (round(np.exp(rng.uniform(*np.log(ends)))) for ends in (rows, columns))
    names = [f"x{index}" for index in range(1, n_columns)]
    x = _columns(rng, n_rows, len(names))
    scale = rng.uniform(*recipe.signal) / np.sqrt(len(names))
    truth = {"Intercept": rng.normal(*recipe.intercept)}
    truth |= dict(zip(names, slopes := rng.normal(0, scale, len(names)), strict=True))
    extras = {key: rng.lognormal(*law) for key, law in recipe.extra.items()}
    data = pd.DataFrame(x, columns=names)
    data["y"] = recipe.simulate(rng, truth["Intercept"] + x @ slopes, **extras)
    model = bg.glm(
        "y ~ " + " + ".join(names),
        data,
        recipe.family(**{key: bg.priors.LogNormal(*law) for key, law in recipe.extra.items()}),
        prior=bg.priors.Normal(0, scale),
        prior_intercept=bg.priors.Normal(*recipe.intercept),
    )
    return model, pd.Series(truth | extras)
