"""The posterior of `y ~ x + (1 | g)` or `y ~ x + g` by nested quadrature, in NumPy and SciPy.

Level j has the predictor v = a + u_j at x = 0. Its likelihood is tabulated on an even grid of v,
so that integrating it against Normal(a, tau) is a matrix product. The other parameters lie on
sinh-spaced grids, on which the trapezoid rule converges quickly and reaches far into the tails.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from numpy.polynomial.hermite_e import hermegauss
from scipy.interpolate import CubicSpline
from scipy.special import ndtr

COLUMNS = ["mean", "sd", "lower", "median", "upper"]
_LEVELS = np.array([0.025, 0.5, 0.975])
_MOST_POINTS = 2500


class Unresolved(Exception):
    """The grids did not pass their own check."""


@dataclass(frozen=True)
class Model:
    """A model, with its priors as log densities.

    `log_density(y, eta, extra)` is each row's, and `mean` and `mean_slope` are the inverse link and
    its derivative. `priors` has the log density of "x" if there is a slope, and that of the log of
    "extra" and of "tau" if they are unknown. Without "tau", the first level is the reference and
    the others have the sd `level_sd`. `intercept` is the mean and sd at the column means.
    """

    y: np.ndarray
    x: np.ndarray
    level: np.ndarray
    log_density: Callable
    mean: Callable
    mean_slope: Callable
    priors: dict
    intercept: tuple
    level_sd: float


@dataclass(frozen=True)
class Axis:
    """Points `center + scale * sinh(t)` for evenly spaced t."""

    center: float
    scale: float
    t: np.ndarray

    @property
    def points(self):
        return self.center + self.scale * np.sinh(self.t)

    @property
    def log_weights(self):
        return np.log(self.scale * np.cosh(self.t) * (self.t[1] - self.t[0]))

    def summary(self, masses, transform=lambda values: values):
        """The figures of a marginal, which must have died away and be smooth on the grid."""
        values = transform(self.points)
        mean, sd = _moments(values, masses)
        coarse = _moments(values[::2], masses[::2] / masses[::2].sum())
        shares = masses * (1 + ((values - mean) / sd) ** 2)
        # Too few waves for a factor's prior show as negative masses in the tails.
        strays = max(*shares[[0, -1]], -shares.clip(max=0).sum())
        if strays > 1e-3 or np.abs(np.subtract(coarse, (mean, sd))).max() > 0.06 * sd:
            raise Unresolved
        return [
            mean,
            sd,
            *transform(self.center + self.scale * np.sinh(_quantiles(self.t, masses))),
        ]


def solve(model, guesses, chosen):
    """A table of every quantity, and the log evidence; `chosen` levels get their limits too.

    `guesses` holds a centre and a width for each axis. They only place the grids, which are
    widened and refined until they pass their check.
    """
    for fineness in 1, 1.7, 2.8:
        try:
            with np.errstate(all="ignore"):
                return _solve(model, guesses, chosen, fineness)
        except Unresolved:
            continue
    raise Unresolved


def _solve(model, guesses, chosen, fineness):
    def axis(name, narrowing, reach, count):
        # Among a few groups, the intercept's tails are as long as those of their sd.
        reach = reach + (0.9 if name == "a" and pooled else 0.35) * (fineness - 1)
        t = np.linspace(-reach, reach, 2 * int(count * fineness / 2) + 1)
        return Axis(guesses[name][0], guesses[name][1] * narrowing, t)

    pooled, count = "tau" in model.priors, model.level.max() + 1
    axes = {"a": axis("a", 0.6 if pooled else 1.5, 3.9 if pooled else 2.6, 39 if pooled else 25)}
    axes |= {name: axis(name, 2.0, 2.1, 17) for name in ("x", "extra") if name in model.priors}
    a, log_outer = axes["a"].points, axes["a"].log_weights[:, None]
    tau = np.array([model.level_sd])
    if pooled:
        axes["tau"] = axis("tau", 1.0, 3.2, 27)
        log_tau = axes["tau"].points
        tau, log_outer = np.exp(log_tau), log_outer + axes["tau"].log_weights
        log_outer = log_outer + model.priors["tau"](log_tau)
    low, high, step = guesses["v"]
    v = np.arange(low, high, step := max(step / fineness**0.5, (high - low) / _MOST_POINTS))
    kernel = _kernel(v, a, tau)
    point = _kernel(v, a, np.zeros(1))

    # The prior at the column means ties a factor's levels together. Its Fourier transform unties
    # them, at the price of one more axis and complex weights.
    shares, (loc, scale) = np.bincount(model.level) / len(model.y), model.intercept
    waves = [(0.0, 1.0)]
    if pooled or count == 1:
        log_outer = log_outer - ((a[:, None] - loc) / scale) ** 2 / 2
    else:
        nodes, weights = hermegauss(int(8 * fineness) * 2)
        waves = [
            (at / scale, 2 * w / weights.sum())
            for at, w in zip(nodes, weights, strict=True)
            if at > 0
        ]
    log_outer = log_outer.ravel() - np.log(scale * np.sqrt(2 * np.pi))

    def log_masses(name):
        if name not in axes:
            return [(0.0, 0.0)]
        points = axes[name].points
        return list(zip(points, axes[name].log_weights + model.priors[name](points), strict=True))

    members = (model.level == np.arange(count)[:, None]).astype(float)
    slices = []
    for (slope, on_slope), (extra, on_extra) in product(log_masses("x"), log_masses("extra")):
        eta = v + slope * model.x[:, None]
        logs = members @ np.nan_to_num(
            model.log_density(model.y[:, None], eta, np.exp(extra)), nan=-1e9
        ).clip(-1e9)
        top = logs.max(axis=1)
        tables, effects = np.exp((logs - top[:, None]).clip(-200)), None
        if "x" in axes:
            effects = members @ model.mean_slope(eta) * slope / len(model.y)
        for wave, weight in waves:
            table = tables * np.exp(1j * wave * shares[:, None] * v) if wave else tables
            each = _integrals(table, kernel, point, pooled)
            each = np.where(np.abs(each) > 1e-250, each if wave else np.abs(each), 1e-250)
            log_joint = np.log(each).sum(axis=0) + top.sum() + log_outer + on_slope + on_extra
            log_joint = log_joint + np.log(weight) - (1j * wave * loc if wave else 0)
            slices.append((table, effects, each, log_joint))

    logs = np.array([each[-1] for each in slices])
    weights = np.exp(logs - logs.real.max())
    evidence = logs.real.max() + np.log(total := weights.sum().real)
    weights /= total
    shape = len(log_masses("x")), len(log_masses("extra")), len(waves), len(a), len(tau)
    joint, rows = weights.real.reshape(shape), {}
    for name, at in ("x", 0), ("extra", 1), ("a", 3), ("tau", 4):
        if name in axes:
            masses = joint.sum(axis=tuple(np.delete(np.arange(5), at)))
            rows[name] = axes[name].summary(masses, *(np.exp,) * (name in ("extra", "tau")))

    kept = np.abs(weights).sum(axis=0) > 1e-8
    kernel, a_of, tau_of = kernel[:, kept], np.repeat(a, len(tau))[kept], np.tile(tau, len(a))[kept]
    point = point if pooled else point[:, kept]
    on_v, products, effect = np.zeros((count, len(v))), np.zeros(count), np.zeros(4)
    ratios = np.zeros((len(chosen), len(v), kept.sum()))
    for (table, effects, each, _), weight in zip(slices, weights[:, kept], strict=True):
        if np.abs(weight).sum() < 1e-6:
            continue
        each = each[:, kept]
        share = weight / each
        spread = np.vstack([share @ kernel.T, share * a_of @ kernel.T])
        if not pooled:
            spread[[0, count]] = np.array([share[0], share[0] * a_of]) @ point.T
        on_v += (table * spread[:count]).real
        products += (table * spread[count:]).real @ v
        ratios += (table[chosen, :, None] * share[chosen, None]).real
        if effects is not None:
            own = [
                _integrals(table * effects**m, kernel, point, pooled) / each for m in (1, 2, 3, 4)
            ]
            effect += (_moments_of_total(*own) @ weight).real
    if np.abs(on_v[:, [0, -1]]).max() * len(v) > 0.02 or np.abs(on_v.sum(axis=1) - 1).max() > 2e-3:
        raise Unresolved

    (a_mean, a_sd), kurtosis = rows["a"][:2], {}
    for level, masses in enumerate(on_v):
        rows[f"mean {level}"] = [
            *_moments(model.mean(v), masses),
            *model.mean(_quantiles(v, masses)),
        ]
        if not (pooled or level):
            rows["mean 0"][2:] = model.mean(np.array(rows["a"][2:]))
        mean, sd = rows[f"mean {level}"][:2]
        kurtosis[f"mean {level}"] = ((model.mean(v) - mean) / sd) ** 4 @ masses
        mean, sd = _moments(v, masses)
        variance = sd**2 + a_sd**2 - 2 * (products[level] - mean * a_mean)
        if pooled or level:
            rows[f"level {level}"] = [mean - a_mean, np.sqrt(variance), *[np.nan] * 3]
    for level, ratio in zip(chosen, ratios, strict=True):
        own = rows[f"level {level}"]
        own[2:] = _level_limits(*own[:2], v, ratio, a_of, tau_of)
    if "x" in axes:
        mean, variance, _, fourth = _cumulants(*effect)
        rows["effect"] = [mean, np.sqrt(variance), *[np.nan] * 3]
        kurtosis["effect"] = 3 + fourth / variance**2
    return pd.DataFrame(rows, COLUMNS).T.assign(kurtosis=pd.Series(kurtosis)), float(evidence)


def _cumulants(m1, m2, m3, m4):
    third = m3 - 3 * m1 * m2 + 2 * m1**3
    return m1, m2 - m1**2, third, m4 - 4 * m1 * m3 - 3 * m2**2 + 12 * m1**2 * m2 - 6 * m1**4


def _moments_of_total(*moments):
    """Four moments of the sum over levels, which are independent at each node."""
    k1, k2, k3, k4 = np.sum(_cumulants(*moments), axis=1)
    fourth = k4 + 4 * k1 * k3 + 3 * k2**2 + 6 * k1**2 * k2 + k1**4
    return np.array([k1, k2 + k1**2, k3 + 3 * k1 * k2 + k1**3, fourth])


def _integrals(tables, kernel, point, pooled):
    """Each level's table against its prior; a reference level's is a point mass."""
    found = tables @ kernel
    if not pooled:
        found[0] = tables[0] @ point
    return found


def _kernel(v, a, tau):
    """Weights on the grid for each Normal(a, tau); a narrow one is matched in four moments."""
    step = v[1] - v[0]
    a, tau = np.repeat(a, len(tau)), np.tile(tau, len(a))
    found = (
        np.exp(-np.minimum(((v[:, None] - a) / tau) ** 2 / 2, 200))
        * step
        / (tau * np.sqrt(2 * np.pi))
    )
    narrow = np.flatnonzero(tau < 0.8 * step)
    nearest = np.rint((a[narrow] - v[0]) / step).astype(int)
    inside = (nearest >= 2) & (nearest < len(v) - 2)
    found[:, narrow], narrow, nearest = 0.0, narrow[inside], nearest[inside]
    m, s = (a[narrow] - v[nearest]) / step, (tau[narrow] / step) ** 2
    moments = [m**0, m, m**2 + s, m**3 + 3 * m * s, m**4 + 6 * m**2 * s + 3 * s**2]
    offsets = np.arange(-2, 3)
    found[nearest + offsets[:, None], narrow] = np.linalg.solve(
        np.vander(offsets, increasing=True).T, moments
    )
    return found


def _level_limits(mean, sd, v, ratios, a, tau):
    """The quantiles of u = v - a, given the likelihood at each v over each node's total."""
    if not sd > 0:
        raise Unresolved
    edges = (
        np.sinh(np.linspace(*np.arcsinh((mean + np.array([-9, 9]) * sd) / (0.3 * sd)), 401))
        * 0.3
        * sd
    )
    at = (((edges[1:] + edges[:-1])[:, None] / 2 + a - v[0]) / (v[1] - v[0])).clip(
        1, len(v) - 2.001
    )
    first, d, node = at.astype(int), at % 1, np.arange(len(a))
    cubic = [
        -d * (d - 1) * (d - 2) / 6,
        (d * d - 1) * (d - 2) / 2,
        -d * (d + 1) * (d - 2) / 2,
        d * (d * d - 1) / 6,
    ]
    values = sum(weight * ratios[first + shift, node] for shift, weight in enumerate(cubic, -1))
    masses = (values * np.diff(ndtr(edges[:, None] / tau), axis=0)).sum(axis=1).clip(min=0)
    if abs(masses.sum() - 1) > 4e-3:
        raise Unresolved
    return np.interp(_LEVELS, np.r_[0, masses.cumsum()] + (1 - masses.sum()) / 2, edges)


def _moments(values, masses):
    mean = values @ masses
    return mean, np.sqrt((values - mean) ** 2 @ masses)


def _quantiles(grid, masses):
    """From masses on an even grid, by a spline through their logs."""
    used = np.flatnonzero(masses > 1e-7 * masses.max())[[0, -1]]
    grid, masses = grid[used[0] : used[1] + 1], masses[used[0] : used[1] + 1]
    if len(grid) < 5:
        raise Unresolved
    fine = np.linspace(grid[0], grid[-1], 1000)
    density = np.exp(CubicSpline(grid, np.log(masses.clip(min=1e-8 * masses.max())))(fine))
    return np.interp(_LEVELS, (density.cumsum() - density / 2) / density.sum(), fine)
