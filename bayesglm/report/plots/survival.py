"""Fitted survival curves beside the Kaplan-Meier estimate."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from bayesglm.analysis.estimand import GroupsOption
from bayesglm.analysis.new_rows import rows_for_responses
from bayesglm.analysis.survival import Survivors, kaplan_meier
from bayesglm.arguments import check_alpha
from bayesglm.arrays import Array
from bayesglm.errors import InputError
from bayesglm.fitting.fit import FittedModel
from bayesglm.report.plots import style
from bayesglm.report.plots.variables import Variables, shown
from bayesglm.text import percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_GRID = 80
_MOST_CURVES = 8
# An average over this many rows, spread evenly over their risks, is as good as one over all.
_AVERAGED_ROWS = 200


class _Series(NamedTuple):
    """A curve's name, its mean and limits, and whether each fitted row goes with it."""

    name: str
    bands: Array
    members: Array


def plot_survival(
    results: FittedModel,
    new: Any = None,
    *,
    by: Hashable | None = None,
    times: Any = None,
    alpha: float = 0.05,
    groups: GroupsOption = "observed",
    data: bool = True,
    labels: Mapping[Any, str] | None = None,
    ax: Axes | None = None,
    fig: Figure | None = None,
) -> Figure:
    """Plot survival curves with their bands, beside the Kaplan-Meier estimate.

    Parameters
    ----------
    new : DataFrame, optional
        Up to 8 rows, each of which gets a curve. By default the curve is the average over the
        fitted rows, which is what the Kaplan-Meier curve estimates.
    by : str, optional
        In place of `new`, a factor: an average for each of up to 8 levels.
    times : list of float, optional
        Where the curves are computed; by default, across the recorded times.
    alpha : float
        The probability outside each band.
    groups : str or dict
        As for `predict`.
    data : bool
        Whether to draw Kaplan-Meier curves.
    labels : dict, optional
        Readable names for columns, the response's included.
    ax : Axes, optional
    fig : Figure, optional
        Where to draw.

    Returns
    -------
    Figure
    """
    check_alpha(alpha)
    model = results.model
    observed = model.rows.observed.whole()
    assert observed.y is not None
    if new is not None and by is not None:
        raise InputError("Give new or by, not both.")
    if times is None:
        recorded, least = model.family.recorded(observed.y), model.family.support[0]
        times = np.linspace(least if np.isfinite(least) else recorded.min(), recorded.max(), _GRID)
    survivors = Survivors.at(results, times, groups)
    if new is None:
        series, note = _averages(results, survivors, by, alpha, labels)
    else:
        series, note = _of_rows(results, survivors, new, alpha, labels)

    figure, (panel,) = style.panels(1, 1, (6.0, 4.0), ax, fig)
    entries, steps, order = [], None, np.argsort(survivors.times)
    x = survivors.times[order]
    for position, (name, bands, members) in enumerate(series):
        colour, line, _ = style.look(position)
        band = panel.fill_between(x, *bands[1:, order], color=colour, alpha=0.2, linewidth=0)
        (curve,) = panel.plot(x, bands[0, order], color=colour, linestyle=line, linewidth=2)
        entries.append(((band, curve), name))
        if data and members.any() and (found := kaplan_meier(observed.take(members))):
            points = np.r_[min(x[0], found[0][0]), found[0]], np.r_[1, found[1]]
            colour = colour if len(series) > 1 else "#333333"
            (steps,) = panel.step(*points, where="post", color=colour, linewidth=0.9)
    panel.set(ylim=(0, 1.02), xlim=(x[0], x[-1]) if len(x) > 1 else None, ylabel="Survival")
    panel.set_xlabel(style.label(model.response_name, labels), **style.PLAIN)
    style.tidy(panel)
    style.legend([panel], entries + ([] if steps is None else [(steps, "Kaplan-Meier")]))
    kind = "confidence" if results.fit.maximum_likelihood else "credible"
    if data and kaplan_meier(observed) is None:
        note[1] = "There is no Kaplan-Meier curve for rows that are limited on the left."
    bands_note = f"Bands are {percent(1 - alpha)} {kind} limits."
    style.caption([panel], [bands_note, *note[: 1 + bool(data)], survivors.note])
    return figure


def _averages(
    results: FittedModel, survivors: Survivors, by: Hashable | None, alpha: float, labels: Any
) -> tuple[list[_Series], list[str]]:
    model, rows = results.model, survivors.regroup(results.model.rows)
    subsets = {"fit": np.ones(rows.n_rows, bool)}
    if by is not None:
        column = Variables(model).column(by)
        levels = column.levels or np.unique(column.values).tolist()
        if len(levels) > _MOST_CURVES:
            raise InputError(
                f"by={by!r} has {len(levels):,} values, and a plot holds {_MOST_CURVES} curves. "
                "Pass a few rows as new= instead."
            )
        subsets = {
            f"{style.label(by, labels)} = {shown(level)}": column.values
            == (code if column.levels else level)
            for code, level in enumerate(levels)
        }
    theta, frequency = results.fit.posterior.mean, rows.observed.frequency
    risks = rows.tabulate(lambda block: model.layout.predictors(block).at(theta)[0])
    series = []
    for name, members in subsets.items():
        ranked = np.flatnonzero(members)[np.argsort(risks[members])]
        ends = np.cumsum(np.ones(len(ranked)) if frequency is None else frequency[ranked])
        count = _AVERAGED_ROWS if frequency is not None else min(len(ranked), _AVERAGED_ROWS)
        block = rows.take(
            ranked[np.searchsorted(ends, (np.arange(count) + 0.5) * ends[-1] / count)]
        )
        series.append(_Series(name, survivors.bands(results, block, alpha, True)[..., 0], members))
    return series, ["Curves are averages over the fitted rows.", ""]


def _of_rows(
    results: FittedModel, survivors: Survivors, new: Any, alpha: float, labels: Any
) -> tuple[list[_Series], list[str]]:
    model, variables = results.model, Variables(results.model)
    target = rows_for_responses(survivors, new)
    if not 0 < target.rows.n_rows <= _MOST_CURVES:
        raise InputError(
            f"new has {target.rows.n_rows:,} complete rows, and a plot holds 1 to {_MOST_CURVES} "
            "curves. Pass fewer, or use by=."
        )
    frame, kept = model.reader.frame(new), slice(None) if target.kept is None else target.kept
    present = [name for name in variables.names if name in frame.counts]
    values = pd.DataFrame({name: np.asarray(frame.column(name))[kept] for name in present})
    varying = [name for name in present if values[name].nunique() > 1]
    columns = map(variables.column, varying)
    factors = [each for each in columns if each.levels and not variables.is_group(each.name)]
    bands, series = survivors.bands(results, target.rows.take(slice(None)), alpha, False), []
    for at, label in enumerate(target.index[kept]):
        members = np.full(model.rows.n_rows, bool(factors) or at == 0)
        for each in factors:
            same = np.array([level == values[each.name][at] for level in each.levels or ()])
            members &= same[each.values]
        parts = (f"{style.label(name, labels)} = {shown(values[name][at])}" for name in varying)
        name = ", ".join(parts) if 0 < len(varying) <= 2 else f"row {label}"
        series.append(_Series(name, bands[..., at], members))
    names = " and ".join(style.label(each.name, labels) for each in factors)
    among = f"the rows with the same {names}" if factors else "all rows"
    return series, ["", f"Kaplan-Meier curves are of {among}, not adjusted for other columns."]
