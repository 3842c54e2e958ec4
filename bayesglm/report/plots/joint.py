"""The joint posterior of two parameters."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from bayesglm.analysis.checks.sensitivity import PRUNED
from bayesglm.analysis.parameters import quantiles_at
from bayesglm.arguments import check_probability, display_names, generator, positions_of
from bayesglm.arrays import Array
from bayesglm.errors import InputError, UndefinedError
from bayesglm.fitting.fit import FittedModel
from bayesglm.report.plots import style
from bayesglm.text import percent, probability

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# A draw is of all parameters, so a model with very many gets fewer.
_DRAWS, _MOST_VALUES = (2000, 40_000), 50_000_000
_CELLS = 128
# The smoothing kernel's sd, as a share of the posterior's. The widest is used that predicts
# held-out draws within _SLACK nats of the best.
_BANDWIDTHS = (0.8, 0.6, 0.45, 0.3, 0.2)
_SLACK = 0.004
_FEWEST_DRAWS = 200


def plot_joint(
    results: FittedModel,
    x: str,
    y: str,
    *,
    probs: float | Iterable[float] = (0.5, 0.8, 0.95),
    labels: Mapping[str, str] | None = None,
    seed: int | np.random.Generator = 0,
    ax: Axes | None = None,
    fig: Figure | None = None,
) -> Figure:
    """Plot the regions of highest posterior density for two parameters.

    Parameters
    ----------
    x, y : str
        The parameters' names.
    probs : float or list of float
        The probability inside each contour, at most 0.99.
    labels : dict, optional
        Readable names for the parameters.
    seed : int or Generator
        The contours are those of smoothed random draws.
    ax : Axes, optional
    fig : Figure, optional
        Where to draw.

    Returns
    -------
    Figure
    """
    from matplotlib.colors import to_rgba
    from matplotlib.patches import Patch

    estimates, rng = results.estimates, generator(seed)
    chosen, names = positions_of([x, y], estimates.names), display_names(labels, estimates.names)
    if x == y:
        raise InputError(f"x and y are both {x!r}. For one parameter, use plot_posterior.")
    shares = list(probs) if isinstance(probs, Iterable) else [probs]
    for share in shares:
        check_probability("Each of probs", share, "0.95")
    if not shares or max(shares) > 0.99:
        raise InputError(f"probs needs probabilities of at most 0.99; got {probs!r}.")
    shares = sorted(set(shares), reverse=True)
    count = int(np.clip(_MOST_VALUES // len(estimates.names), *_DRAWS))
    draws = estimates.sample(count, rng, chosen)
    for name, values in zip((x, y), draws.T, strict=True):
        if not np.ptp(np.quantile(values, [0.02, 0.98])) > PRUNED:
            raise UndefinedError(f"{name} is all but certain of one value, so it has no contours.")
    # A sparse prior puts mass on the axes, where there is no density to draw.
    free = draws[(draws != 0).all(axis=1)]
    if len(np.unique(free[:, 0])) < _FEWEST_DRAWS:
        raise UndefinedError(
            f"Too few draws have both {x} and {y} away from zero to give contours. "
            "Use plot_posterior."
        )
    grid, density, heights = _density(free, rng)
    levels = np.quantile(heights, 1 - np.array(shares)) + 1e-9 * np.arange(1, len(shares) + 1)

    figure, (panel,) = style.panels(1, 1, (4.8, 4.2), ax, fig)
    fills = [to_rgba(style.BLUE, a) for a in np.linspace(0.15, 0.6, len(shares))]
    panel.contourf(*grid, density, [*levels, np.inf], colors=fills)
    panel.contour(*grid, density, levels, colors=style.BLUE, linewidths=0.8)
    median = quantiles_at(results, chosen, np.array([0.5]))[0]
    (point,) = panel.plot(*median[:, None], "o", color="black", markerfacecolor="white")
    inside = grid[:, density >= levels[0]]
    ends = np.stack([inside.min(axis=1), inside.max(axis=1)], axis=1)
    ends += np.diff(ends) * [-0.1, 0.1]
    for line in panel.axvline, panel.axhline:
        line(0, color=style.GREY, linewidth=0.8, linestyle="--", zorder=0)
    panel.set(xlim=ends[0], ylim=ends[1])
    panel.set_xlabel(style.label(names[chosen[0]]), **style.PLAIN)
    panel.set_ylabel(style.label(names[chosen[1]]), **style.PLAIN)
    panel.locator_params(nbins=6)
    style.tidy(panel)
    regions = [(Patch(fc=fill), percent(p)) for fill, p in zip(fills, shares, strict=True)]
    middle = "estimate" if estimates.maximum_likelihood else "medians"
    style.legend([panel], [(point, middle), *regions[::-1]])
    notes = []
    if np.isfinite(estimates.sd[chosen]).all():
        notes.append(f"Correlation {np.corrcoef(draws.T)[0, 1]:z.2f}.")
    if len(free) < len(draws):
        chance = probability(len(free) / len(draws))
        notes.append(f"Contours assume that neither is zero, which has probability {chance}.")
    style.caption([panel], [style.trust(results), *notes])
    return figure


def _density(draws: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """A 2 x m x m grid, a smoothed density on it, and that density at each draw.

    The grid follows the draws' correlation, so that a narrow ridge is resolved, and it is
    stretched in the tails, where draws are scarce.
    """
    from scipy import ndimage

    low, center, high = np.quantile(draws, [0.02, 0.5, 0.98], axis=0)
    scaled = (draws - center) / (high - low)
    bulk = scaled[(abs(scaled) < 1.5).all(axis=1)]
    root = np.linalg.cholesky(np.cov(bulk.T) + 1e-14 * np.eye(2))
    white = np.linalg.solve(root, scaled.T)
    points = 2 * np.arcsinh(white / 2)
    ends = np.quantile(points, [0.0005, 0.9995], axis=1).T + np.array([-1, 1])
    # Weighted draws repeat, and the copies of one must stay in the same half.
    copies = np.unique(draws[:, 0], return_inverse=True)[1]
    half = (rng.random(len(draws)) < 0.5)[copies]
    one, *edges = np.histogram2d(points[0, half], points[1, half], bins=_CELLS, range=ends)
    other = np.histogram2d(points[0, ~half], points[1, ~half], bins=_CELLS, range=ends)[0]
    cell = np.diff(ends)[:, 0] / _CELLS
    middles = np.array(np.meshgrid(*((e[1:] + e[:-1]) / 2 for e in edges), indexing="ij"))
    pairs = (one, other), (other, one)
    scores = np.array(
        [
            sum((b * np.log(_smooth(a, width / cell) + 1e-7)).sum() for a, b in pairs)
            for width in _BANDWIDTHS
        ]
    )
    width = _BANDWIDTHS[np.argmax(scores >= scores.max() - _SLACK * len(draws))]
    density = _smooth(one + other, width / cell)
    density /= np.cosh(middles / 2).prod(axis=0)
    heights = ndimage.map_coordinates(
        density, (points - ends[:, :1]) / cell[:, None] - 0.5, order=1
    )
    grid = np.einsum("ab,bij->ija", root, 2 * np.sinh(middles / 2)) * (high - low) + center
    return np.moveaxis(grid, -1, 0), density, heights


def _smooth(counts: Array, widths: Array) -> Array:
    """Each cell's probability. A second pass undoes most of the blur of the first."""
    from scipy import ndimage

    blurred = ndimage.gaussian_filter(counts, widths, mode="constant")
    ratio = np.divide(counts, blurred, out=np.zeros_like(blurred), where=counts > 0)
    sharpened = blurred * ndimage.gaussian_filter(ratio, widths, mode="constant")
    return sharpened / sharpened.sum()
