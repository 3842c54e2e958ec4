"""Random models that nested quadrature can solve, aimed at what is hard, with default priors.

The densities and the priors are written out here again, from the manual.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special, stats
from threadpoolctl import threadpool_limits

import bayesglm as bg
from benchmarks.trust import judge
from benchmarks.trust.quadrature import COLUMNS, Model, Unresolved, solve


@dataclass(frozen=True)
class Response:
    """A family: how to draw from it, its log density, and its default priors."""

    family: object
    link: str
    draw: Callable
    log_density: Callable
    extra: str = ""
    median: float = 0.0
    slack: float = 1.0


def _binary(link, log_cdf, log_sf):
    def draw(rng, mean):
        return (rng.random(len(mean)) < mean).astype(float)

    def log_density(y, eta, _):
        return np.where(y > 0, log_cdf(eta), log_sf(eta))

    return Response(bg.families.Binomial(link=link), link, draw, log_density)


def _negative_binomial(y, eta, alpha):
    size, odds = 1 / alpha, eta + np.log(alpha)
    constant = -special.betaln(size, y + 1) - np.log(size + y)
    return constant + y * odds - (y + size) * np.logaddexp(0, odds)


def _gamma(y, eta, shape):
    ratio = np.log(shape * y) - eta
    return shape * ratio - np.exp(ratio) - np.log(y) - special.gammaln(shape)


def _beta(y, eta, precision):
    first, second = precision * special.expit(eta), precision * special.expit(-eta)
    return (first - 1) * np.log(y) + (second - 1) * np.log1p(-y) - special.betaln(first, second)


def _outlying(rng, mean):
    return mean + 0.5 * rng.standard_t(4, len(mean)) + 6 * (rng.random(len(mean)) < 0.08)


RESPONSES = {
    "logit": _binary("logit", special.log_expit, lambda eta: special.log_expit(-eta)),
    "probit": _binary("probit", special.log_ndtr, lambda eta: special.log_ndtr(-eta)),
    "cloglog": _binary(
        "cloglog", lambda eta: np.log(-np.expm1(-np.exp(eta))), lambda eta: -np.exp(eta)
    ),
    "poisson": Response(
        "poisson",
        "log",
        lambda rng, mean: rng.poisson(mean),
        lambda y, eta, _: y * eta - np.exp(eta) - special.gammaln(y + 1),
    ),
    "negative_binomial": Response(
        "negative_binomial",
        "log",
        lambda rng, mean: rng.poisson(mean * rng.gamma(2, 0.5, len(mean))),
        _negative_binomial,
        "alpha",
        0.1,
    ),
    "gamma": Response(
        "gamma", "log", lambda rng, mean: rng.gamma(1.5, mean / 1.5), _gamma, "shape", 10
    ),
    "beta": Response(
        "beta",
        "logit",
        lambda rng, mean: rng.beta(8 * mean, 8 - 8 * mean).clip(1e-4, 1 - 1e-4),
        _beta,
        "precision",
        20,
    ),
    "gaussian": Response(
        "gaussian",
        "identity",
        lambda rng, mean: rng.normal(mean),
        lambda y, eta, sigma: -(((y - eta) / sigma) ** 2) / 2 - np.log(sigma * np.sqrt(2 * np.pi)),
        "sigma",
    ),
    "student_t": Response(
        "student_t",
        "identity",
        _outlying,
        lambda y, eta, sigma: np.log(0.375 / sigma) - 2.5 * np.log1p(((y - eta) / sigma) ** 2 / 4),
        "sigma",
    ),
}
# The inverse, its derivative, and the m and s of the default priors where they are fixed.
LINKS = {
    "logit": (special.expit, lambda eta: special.expit(eta) * special.expit(-eta), 0.0, 1.0),
    "probit": (special.ndtr, stats.norm._pdf, 0.0, np.sqrt(np.pi / 8)),
    "cloglog": (
        lambda eta: -np.expm1(-np.exp(eta)),
        lambda eta: np.exp(eta - np.exp(eta)),
        np.log(np.log(2)),
        0.5 / np.log(2),
    ),
    "log": (np.exp, np.exp, None, 1.0),
    "identity": (lambda eta: eta, np.ones_like, None, None),
}
# Each kind's range of levels and of rows per level, its sds, and its mean predictors.
KINDS = {
    "groups": ((4, 250), (2, 8), (0.3, 0.7, 1.2), (-1.0, 0.0, 0.7)),
    "tiny groups": ((20, 250), (1, 3), (0.5, 1.0, 2.0), (-1.0, 0.0)),
    "rare events": ((10, 200), (2, 12), (0.3, 1.0), (-3.5, -2.5)),
    "sd near zero": ((6, 150), (2, 15), (0.0, 0.1), (-1.0, 0.5)),
    "large sd": ((10, 150), (2, 8), (2.0, 3.0), (-1.5, 0.0)),
    "few groups": ((3, 5), (3, 40), (0.0, 0.5, 1.5), (-1.0, 0.5)),
    "thin factor": ((3, 150), (1, 25), (0.3, 1.0), (-2.5, -1.0, 0.0)),
    "no levels": ((1, 1), (8, 200), (0.0,), (-2.5, -1.0, 0.0)),
    "large groups": ((3, 5), (100, 1500), (0.0, 0.0, 0.1), (-1.0, 0.5)),
}
# Large groups are drawn apart, since a further kind would renumber the cases that tests name.
USUAL_KINDS = tuple(kind for kind in KINDS if kind != "large groups")
SHARES = {"logit": 6, "poisson": 5, "probit": 1.5, "cloglog": 1.5}


def draw_case(rng, kinds=USUAL_KINDS, responses=tuple(RESPONSES)):
    """A kind, a response's name, and the data."""
    shares = np.array([SHARES.get(name, 1) for name in responses])
    kind, name = str(rng.choice(kinds)), str(rng.choice(responses, p=shares / shares.sum()))
    response, (levels, sizes, sds, bases) = RESPONSES[name], KINDS[kind]
    count = int(np.exp(rng.uniform(np.log(levels[0]), np.log(levels[1] + 1))))
    # A second inner axis multiplies the cost of the truth.
    sloped = rng.random() < (1 if count == 1 else 0.3 * (not response.extra) * (sizes[0] < 100))
    count = min(count, 60) if response.extra else count
    count = min(count, 20) if kind == "thin factor" and (sloped or response.extra) else count
    rows = rng.integers(sizes[0], rng.integers(sizes[0], sizes[1]) + 2, count)
    if kind == "thin factor":
        rows[0] = rng.integers(1, 4)
    level = np.repeat(np.arange(count), rows)
    x = rng.standard_normal(len(level)) * sloped
    sd = min(rng.choice(sds), 2.0 if response.link == "log" else 9)
    eta = rng.choice(bases) + sd * rng.standard_normal(count)[level] + 0.5 * x
    y = response.draw(rng, LINKS[response.link][0](eta * (LINKS[response.link][3] or 1)))
    if np.ptp(y) == 0 or (response.extra and len(y) < 1.3 * count + 3):
        return draw_case(rng, (kind,), (name,))
    return kind, name, pd.DataFrame({"y": y, "x": x - x.mean(), "g": [f"g{at:03}" for at in level]})


def restated(name, data, pooled):
    """The model with its default priors, for the quadrature."""
    response, y, x = RESPONSES[name], data["y"].to_numpy(), data["x"].to_numpy()
    mean, mean_slope, m, s = LINKS[response.link]
    if response.link == "log":
        m = np.log(y.mean())
    elif name == "student_t":
        m, s = np.median(y), stats.median_abs_deviation(y, scale="normal")
    elif response.link == "identity":
        m, s = y.mean(), y.std(ddof=1)

    def log_exponential(scale):
        return lambda logs: logs - np.log(scale) - np.exp(logs) / scale

    priors = {"tau": log_exponential(s)} if pooled else {}
    if x.any():
        priors["x"] = stats.norm(0, 2.5 * s / x.std(ddof=1)).logpdf
    if response.extra == "sigma":
        priors["extra"] = log_exponential(y.std(ddof=1))
    elif response.extra:
        priors["extra"] = stats.norm(np.log(response.median), 2.5).logpdf
    level = pd.factorize(data["g"])[0]
    return Model(y, x, level, response.log_density, mean, mean_slope, priors, (m, 2.5 * s), 2.5 * s)


def fitted(kind, name, data, **options):
    """The library's fit, and its figures under the quadrature's names."""
    labels, pooled = data["g"].unique(), kind not in ("thin factor", "no levels")
    terms = ["x"] * bool(data["x"].any()) + ["(1 | g)" if pooled else "g"] * (len(labels) > 1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bg.BayesGLMWarning)
        results = bg.glm(f"y ~ {' + '.join(terms)}", data, RESPONSES[name].family).fit(**options)
        table = results.summary_frame()[COLUMNS]
        means = results.get_prediction(pd.DataFrame({"g": labels, "x": 0.0})).summary_frame(
            obs=False
        )
        effect = results.get_margeff("x").summary_frame()[COLUMNS] if "x" in terms else None
    names = {"Intercept": "a", "prior_scale[(1 | g)]": "tau", RESPONSES[name].extra: "extra"}
    for at, label in enumerate(labels):
        names[f"(1 | g)[{label}]" if pooled else f"g[T.{label}]"] = f"level {at}"
    means = means[["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]]
    means = means.set_axis(["mean", "sd", "lower", "upper"], axis=1).rename(lambda at: f"mean {at}")
    parts = [table.rename(names), means, *([] if effect is None else [effect.set_axis(["effect"])])]
    return results, pd.concat(parts)


def truth(kind, name, data, found):
    """The true figures and log evidence. The fit's figures only say where to put the grids."""
    model = restated(name, data, kind not in ("thin factor", "no levels"))
    guesses = {}
    for key in {"a", *model.priors}:
        low, middle, high = found.loc[key, ["lower", "median", "upper"]]
        if key in ("tau", "extra"):
            low, middle, high = np.log([low, middle, high])
        guesses[key] = (
            middle,
            (high - low) / 4 if key != "tau" else (2 * (high - middle) + middle - low) / 6,
        )
    levels = found.filter(like="level ", axis=0)
    centers = np.r_[0, levels["mean"]] + found.loc["a", "mean"]
    widths = np.hypot(np.r_[0, levels["sd"]], found.loc["a", "sd"])
    low, high = (centers - 11 * widths).min(), (centers + 11 * widths).max()
    # The grid must follow each level's likelihood, and its posterior.
    extra = (
        found.loc[
            "extra",
            "lower" if "sigma" in RESPONSES[name].extra or name == "negative_binomial" else "upper",
        ]
        if "extra" in guesses
        else 1.0
    )
    eta = (
        centers[1 - (len(levels) == model.level.max()) :][model.level]
        + np.array([[-0.05], [0], [0.05]]) * widths.min()
    )
    bends = np.abs([1, -2, 1] @ model.log_density(model.y, eta, extra)) / (0.05 * widths.min()) ** 2
    step = min(
        0.5 / np.sqrt(np.bincount(model.level, bends).max()),
        0.4 * widths.min(),
        0.25 * model.level_sd / 2.5,
    )
    guesses["v"] = low, high, step
    order = levels["mean"].sort_values().index.str.removeprefix("level ").astype(int)
    chosen = np.unique(order[[0, len(order) // 2, -1]]) if len(order) else np.zeros(0, int)
    return solve(model, guesses, chosen)


def trial(index, seed=0, kinds=USUAL_KINDS, responses=tuple(RESPONSES), **options):
    """One model's verdict; without its errors if the quadrature fails its own check."""
    kind, name, data = draw_case(np.random.default_rng([seed, index]), kinds, responses)
    line = {"index": index, "kind": kind, "response": name, "rows": len(data)}
    with threadpool_limits(1):
        results, found = fitted(kind, name, data, progress=False, **options)
        try:
            return line | judge.verdict(results, found, *truth(kind, name, data, found))
        except Unresolved:
            return line
