"""The levels of group terms, sorted, with their intervals."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesglm.analysis.effects.variables import shown
from bayesglm.analysis.groups import chosen_terms, level_effects, level_names
from bayesglm.arguments import check_alpha
from bayesglm.arrays import Array
from bayesglm.fitting.fit import FittedModel
from bayesglm.report.plots import style
from bayesglm.report.plots.intervals import Panel, marks_of, plot_intervals

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot_groups(
    results: FittedModel,
    term: str | None = None,
    *,
    total: bool = False,
    alpha: float = 0.05,
    labels: Mapping[Any, str] | None = None,
    ax: Axes | None = None,
    fig: Figure | None = None,
) -> Figure:
    """Plot each level's effect with its intervals, in a panel for each group term.

    Up to 60 levels are named, in the order of their first effect. More are shown by rank.

    Parameters
    ----------
    term, total, alpha
        As in `group_effects`. By default `ar1()` is left to `plot_terms`, if there are other terms.
    labels : dict, optional
        Readable names for some effects, grouping variables or levels.
    ax : Axes, optional
    fig : Figure, optional
        Where to draw; `ax` holds one term.

    Returns
    -------
    Figure
    """
    check_alpha(alpha)
    model, terms = results.model, chosen_terms(results.model, term)[0]
    tails, panels = np.array([alpha / 2, 0.25, 0.5, 0.75, 1 - alpha / 2]), []
    orders: dict[str, Array] = {}
    for each in [x for x in terms if x.pool.gaps is None] or terms:
        pool, classes = each.pool, model.family.mean_labels[: len(each.reported)]
        found = level_effects(results, each, total).quantile(tails)
        names = [(labels or {}).get(level) or shown(level) for level in level_names(each)]
        what = f"{style.label(pool.effect, labels)} by {style.label(pool.grouping, labels)}"
        if each.name not in model.reader.columns[0].pools or pool.gaps is not None:
            what = each.name
        for label, own in zip(classes, np.split(found, len(classes), axis=1), strict=True):
            order = orders.setdefault(pool.grouping, np.argsort(-own[2], kind="stable"))
            title = f"{label}: {what}" if len(classes) > 1 else what
            panels.append(
                Panel(title, [names[at] for at in order], own[:, order], None if total else 0)
            )
    caption = [
        style.trust(results),
        "Each level's own coefficient"
        if total
        else "Each level's departure from the typical group",
        "" if model.family.link.name == "identity" else f", on the {model.family.link.name} scale",
    ]
    if any(each.name not in model.reader.columns[0].pools for each in terms):
        caption[2] = ", on the scale of its formula's linear predictor"
    marks = marks_of(alpha, results.fit.maximum_likelihood)
    return plot_intervals(panels, [caption[0], f"{caption[1]}{caption[2]}.", marks], ax, fig)
