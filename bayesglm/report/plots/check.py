"""The data against data sets simulated from the fit."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesglm.analysis.checks.predictive import PredictiveCheck, check
from bayesglm.analysis.checks.replicates import (
    MAX_ROWS,
    Replicates,
    Subsample,
    is_binary,
    lost_note,
    replicate,
)
from bayesglm.analysis.checks.statistics import membership, outcomes, probability_bins
from bayesglm.arguments import check_alpha, check_choice, generator
from bayesglm.arrays import Array
from bayesglm.errors import InputError
from bayesglm.fitting.fit import FittedModel
from bayesglm.fitting.spec import ModelSpec
from bayesglm.report.plots import style
from bayesglm.text import percent, probability

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_BARS = 30
_MOST_PANELS = 24
_BAR = "#C8C8C8"


def plot_check(
    results: FittedModel,
    kind: str = "auto",
    *,
    statistics: Any = None,
    alpha: float = 0.05,
    draws: int = 500,
    max_rows: int = MAX_ROWS,
    labels: Mapping[Any, str] | None = None,
    seed: int | np.random.Generator = 0,
    ax: Axes | None = None,
    fig: Figure | None = None,
) -> Figure:
    """Plot the data against data sets simulated from the fit.

    Parameters
    ----------
    kind : {"auto", "rootogram", "histogram", "calibration", "statistics"}
        "auto" is a rootogram for counts, calibration for a yes-or-no response or classes, and
        otherwise a histogram. "statistics" shows what `check` reports, and is the only kind for a
        censored or truncated response.
    statistics : optional
        As for `check`; it implies kind="statistics".
    alpha : float
        The probability outside the simulated ranges.
    draws, max_rows, seed
        As for `check`.
    labels : dict, optional
        A readable name for the response, or for statistics.
    ax : Axes, optional
    fig : Figure, optional
        Where to draw. Statistics and classes get a panel each.

    Returns
    -------
    Figure
    """
    check_alpha(alpha)
    model, kinds = results.model, _kinds(results.model)
    check_choice("For this response, kind", kind, ("auto", *kinds))
    if statistics is not None and kind not in ("auto", "statistics"):
        raise InputError(f"statistics= goes with kind='statistics', not with {kind!r}.")
    kind = kinds[0] if kind == "auto" else kind
    if statistics is not None or kind == "statistics":
        found = check(results, statistics, alpha=alpha, draws=draws, max_rows=max_rows, seed=seed)
        figure, axes = _panels(len(found.table), (2.6, 2.0), ax, fig)
        _statistics(axes, found, labels)
        scored = "Statistics of the quantile residuals." * model.family.limited
        style.caption(axes, [scored, Subsample.of(results, max_rows, generator(0)).note])
        return figure
    rng = generator(seed)
    sample = Subsample.of(results, max_rows, rng)
    batches = replicate(sample, draws, rng)
    name = style.label(model.response.name, labels)
    if kind == "calibration":
        bins = probability_bins(sample)
        figure, axes = _panels(len(bins) if len(bins) > 2 else 1, (3.0, 3.0), ax, fig)
        kept, note = _calibration(axes, sample, bins, batches, alpha, name)
    else:
        figure, axes = _panels(1, (6.0, 3.8), ax, fig)
        draw = _rootogram if kind == "rootogram" else _histogram
        kept, note = draw(axes[0], sample, batches, alpha)
        per_trial = model.family.discrete and model.response.size is not None
        axes[0].set_xlabel(f"{name}, per trial" if per_trial else name, **style.PLAIN)
    style.caption(axes, [note, sample.note, lost_note(draws, kept)])
    return figure


def _kinds(model: ModelSpec) -> tuple[str, ...]:
    """The plots that suit the response, the best first."""
    if model.family.limited:
        return ("statistics",)
    if model.family.has_classes or is_binary(model):
        return "calibration", "statistics"
    if model.family.discrete and model.family.support[1] == np.inf:
        return "rootogram", "histogram", "statistics"
    return "histogram", "statistics"


def _panels(
    count: int, size: tuple[float, float], ax: Axes | None, fig: Figure | None
) -> tuple[Figure, list[Axes]]:
    if count > _MOST_PANELS:
        raise InputError(
            f"This plot needs {count} panels, and one figure holds {_MOST_PANELS}. Use check(), "
            "or name a few statistics."
        )
    size = (max(size[0], 4.8), max(size[1], 3.8)) if count == 1 else size
    figure, axes = style.panels(count, math.ceil(count / math.ceil(count / 4)), size, ax, fig)
    for panel in axes:
        style.tidy(panel)
    return figure, axes


def _compare(
    measure: Callable[[Array], Array],
    sample: Subsample,
    batches: Iterator[Replicates],
    alpha: float,
) -> tuple[Array, Array, int]:
    """A measure of the data; its mean and limits in the simulations; and their number."""
    simulated = np.concatenate([measure(batch.y) for batch in batches])
    limits = np.quantile(simulated, [alpha / 2, 1 - alpha / 2], axis=0)
    return measure(sample.y[None])[0], np.vstack([simulated.mean(axis=0), limits]), len(simulated)


def _counter(cuts: Array) -> Callable[[Array], Array]:
    """How many values of each data set lie below, between and above the cuts."""
    return lambda y: np.array(
        [np.bincount(np.searchsorted(cuts, each, "right"), minlength=len(cuts) + 1) for each in y]
    )


def _bars(ax: Axes, x: Array, width: float, observed: Array, expected: Array, alpha: float) -> None:
    bars = ax.bar(x, observed, 0.9 * width, color=_BAR, linewidth=0)
    ranges = ax.vlines(x, *expected[1:], color=style.BLUE, linewidth=1.5)
    (means,) = ax.plot(x, expected[0], "o", color=style.BLUE, markersize=4, clip_on=False)
    ax.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    ax.set_ylabel("Rows")
    simulated = f"simulated: mean and {percent(1 - alpha)} range"
    style.legend([ax], [(bars[0], "observed"), ((ranges, means), simulated)])


def _rootogram(
    ax: Axes, sample: Subsample, batches: Iterator[Replicates], alpha: float
) -> tuple[int, str]:
    low, high = np.quantile(sample.y, [0.005, 0.98], method="lower").astype(int)
    low = low if low > (high - low) / 2 else 0
    width = math.ceil((high - low + 1) / _MOST_BARS)
    cuts = np.arange(low + width, high + width + 1, width)
    observed, expected, kept = _compare(_counter(cuts), sample, batches, alpha)
    _bars(ax, np.arange(len(observed)), 1, observed, expected, alpha)
    names = [f"{cut - width}" + (f"\N{EN DASH}{cut - 1}" if width > 1 else "") for cut in cuts]
    names[0] = f"\N{LESS-THAN OR EQUAL TO}{cuts[0] - 1}" if low else names[0]
    names.append(f"\N{GREATER-THAN OR EQUAL TO}{cuts[-1]}")
    step = math.ceil(len(names) * (max(map(len, names)) + 2) / 70)
    ticks = [*range(0, len(names) - step, step), len(names) - 1]
    ax.set_xticks(ticks, [names[at] for at in ticks])
    ax.set_yscale(
        "function", functions=(lambda v: np.sign(v) * abs(v) ** 0.5, lambda v: v * abs(v))
    )
    top = max(observed.max(), expected.max()) * 1.08
    rounded = {float(f"{value:.1g}") for value in np.linspace(0, top**0.5, 7) ** 2}
    ax.set_yticks(sorted(value for value in rounded if value.is_integer()))
    ax.set_ylim(0, top)
    ax.set_ylabel("Rows (square-root scale)")
    return kept, f"The last bar pools all counts of {cuts[-1]:,} or more."


def _histogram(
    ax: Axes, sample: Subsample, batches: Iterator[Replicates], alpha: float
) -> tuple[int, str]:
    if trials := _few_trials(sample):
        x = np.arange(trials + 1) / trials
        observed, expected, kept = _compare(_counter((x[1:] + x[:-1]) / 2), sample, batches, alpha)
        _bars(ax, x, 1 / trials, observed, expected, alpha)
        return kept, f"Each row has {trials} trials."
    first, low, high, last = np.quantile(sample.y, [0.002, 0.25, 0.75, 0.998], method="nearest")
    if high > low:  # outliers would squeeze the rest into a bar or two
        first, last = max(first, low - 4 * (high - low)), min(last, high + 4 * (high - low))
    count = int(np.clip(2.5 * len(sample) ** (1 / 3), 6, _MOST_BARS))
    width = (last - first) / count or 1.0
    cuts = first + width * np.arange(count + 1)
    cuts[-1] += 1e-9 * width
    if zeros := first == 0 and sample.results.model.family.support[0] == 0:
        cuts[0] = np.nextafter(0, 1)
    observed, expected, kept = _compare(_counter(cuts), sample, batches, alpha)
    x = first + width * (np.arange(count + 2) - 0.5)
    used = np.r_[observed[0] + expected[2, 0], np.ones(count), observed[-1] + expected[2, -1]] > 0
    x[[0, -1]] += [-width / 2, width / 2]
    _bars(ax, x[used], width, observed[used], expected[:, used], alpha)
    ends = [(at, side) for at, side in ((0, "below"), (-1, "above")) if used[at]]
    for at, _ in ends:
        ax.axvspan(x[at] - 0.6 * width, x[at] + 0.6 * width, color=style.FAINT, lw=0, zorder=0)
    pooled = [
        "exact zeros" if zeros and at == 0 else f"all values {side} {cuts[at]:.4g}"
        for at, side in ends
    ]
    return kept, f"Shaded columns pool {' and '.join(pooled)}." if pooled else ""


def _few_trials(sample: Subsample) -> int:
    """The number of trials, if all rows share one and each outcome can have a bar; or else 0."""
    model = sample.results.model
    size = model.rows.observed.size
    if size is None or not model.family.discrete or np.ptp(size) or size[0] > _MOST_BARS:
        return 0
    return int(size[0])


def _calibration(
    axes: list[Axes],
    sample: Subsample,
    bins: Array,
    batches: Iterator[Replicates],
    alpha: float,
    name: str,
) -> tuple[int, str]:
    averages = [inside / inside.sum(axis=0) for inside in map(membership, bins)]

    def shares(y: Array) -> Array:
        return np.hstack([a @ b for a, b in zip(outcomes(y, len(bins)), averages, strict=True)])

    observed, expected, kept = _compare(shares, sample, batches, alpha)
    levels = sample.results.model.response.levels or ()
    edges = np.cumsum([0, *(each.shape[1] for each in averages)])
    # Of two classes only the second is drawn, since the first is its mirror image.
    for code, ax in enumerate(axes, len(bins) - len(axes)):
        x = np.atleast_2d(sample.fitted)[code] @ averages[code]
        part = slice(edges[code], edges[code + 1])
        ax.axline((x[0], x[0]), slope=1, color=style.GREY, linewidth=0.8, linestyle="--")
        ranges = ax.vlines(x, *expected[1:, part], color=style.BLUE, alpha=0.35, linewidth=5)
        (points,) = ax.plot(x, observed[part], "o", color="black", markersize=4.5)
        limits = min(*ax.get_xlim(), *ax.get_ylim()), max(*ax.get_xlim(), *ax.get_ylim())
        ax.set(xlim=limits, ylim=limits, ylabel="Observed share")
        what = style.shortened(str(levels[code]), 20) if len(bins) > 1 else name
        ax.set_xlabel(f"Fitted probability of {what}", **style.PLAIN)
    style.legend(axes, [(points, "observed"), (ranges, f"{percent(1 - alpha)} of simulations")])
    return kept, "Rows are binned by fitted probability."


def _statistics(axes: list[Axes], found: PredictiveCheck, labels: Mapping[Any, str] | None) -> None:
    for ax, (name, row) in zip(axes, found.table.iterrows(), strict=True):
        values = found.replicates[name].to_numpy()
        low, high = np.quantile(values, [0.005, 0.985], method="nearest")
        distinct = np.unique(values[(values >= low) & (values <= high)])
        span = max(high, row["observed"]) - min(low, row["observed"]) or max(abs(low), 1) / 5
        step = np.diff(distinct).min() if len(distinct) > 1 else span / 25
        # Bars span a whole number of steps, so that a discrete statistic shows no false gaps.
        width = step * max(np.ceil(max((high - low) / 24, span / 80) / step), 1)
        edges = low - step / 2 + width * np.arange((high - low + step / 2) // width + 2)
        heights = np.histogram(values, edges)[0]
        bars = ax.stairs(heights, edges, fill=True, color=style.BLUE, alpha=0.35, linewidth=0)
        line = ax.axvline(row["observed"], color="black", linewidth=1.8)
        if len(distinct) == 1:
            middle = (low + row["observed"]) / 2
            ax.set_xlim(middle - 0.65 * span, middle + 0.65 * span)
        chance = probability(row["p_value"])
        title = (
            f"P(larger) {chance[0]} {chance[1:]}" if chance[0] in "<>" else f"P(larger) = {chance}"
        )
        title = "the same in every simulation" if (values == row["observed"]).all() else title
        title += ": misfit" if row["misfit"] else ""
        ax.set_title(title, fontsize="small", color=style.ORANGE if row["misfit"] else style.GREY)
        ax.set_xlabel(style.label(name, labels, 28), **style.PLAIN)
        ax.set_yticks([])
        ax.locator_params(axis="x", nbins=4)
        style.tidy(ax, keep=("bottom",))
    if len(axes) == 1:
        axes[0].set_title(title, loc="right", fontsize="small")
        axes[0].set_title("")
    style.legend(axes, [(line, "observed"), (bars, "simulated")])
