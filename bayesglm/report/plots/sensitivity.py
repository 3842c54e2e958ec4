"""Estimates and evidence as the prior is narrowed and widened."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from bayesglm.analysis.checks.sensitivity import NOTABLE, Sensitivity, prior_sensitivity
from bayesglm.arguments import display_names, positions_of
from bayesglm.errors import InputError
from bayesglm.fitting.fit import FittedModel
from bayesglm.report.plots import style
from bayesglm.text import percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_DEFAULT_PANELS, _MOST_PANELS = 11, 24


def plot_sensitivity(
    results: FittedModel,
    names: str | Iterable[str] | None = None,
    *,
    factors: float | Iterable[float] | Sensitivity = (0.25, 0.5, 2, 4),
    alpha: float = 0.05,
    labels: Mapping[str, str] | None = None,
    seed: int = 0,
    ax: Axes | None = None,
    fig: Figure | None = None,
) -> Figure:
    """Plot each estimate and its interval against the scale of the prior.

    Parameters
    ----------
    names : str or list of str, optional
        The parameters to show. By default the 11 that move most, and the evidence.
    factors : list of float, or Sensitivity
        As for `prior_sensitivity`; or what it returned, which saves fitting again.
    alpha, seed
        As for `prior_sensitivity`.
    labels : dict, optional
        Readable names for some of the parameters.
    ax : Axes, optional
        Where to draw a single parameter.
    fig : Figure, optional

    Returns
    -------
    Figure
    """
    known = results.estimates.names
    shown = dict(zip(known, display_names(labels, known), strict=True))
    chosen = [] if names is None else [known[at] for at in positions_of(names, known)]
    if len(chosen) > _MOST_PANELS:
        raise InputError(f"One figure holds {_MOST_PANELS} parameters; got {len(chosen)}.")
    if isinstance(factors, Sensitivity):
        found = factors
    else:
        found = prior_sensitivity(results, factors, alpha=alpha, seed=seed)
    owners, scales = found.table.index.get_level_values(0), found.evidence.index
    chosen = chosen or found.most_affected(_DEFAULT_PANELS)
    positions_of(chosen, list(owners.unique()))
    with_evidence = names is None and bool(found.evidence["change"].notna().all())
    count = len(chosen) + with_evidence
    across = 2 if count == 4 else math.ceil(count / math.ceil(count / 4))
    figure, axes = style.panels(count, across, (2.7, 2.2) if count > 1 else (4.8, 3.4), ax, fig)
    entries = {}
    for panel, name in zip(axes, chosen, strict=False):
        part, rests = found.table[owners == name], name in found.sensitive
        colour, _, marker = style.look(rests)
        band = panel.fill_between(scales, part["lower"], part["upper"], fc=colour, alpha=0.2)
        (line,) = panel.plot(scales, part["median"], marker=marker, markersize=4, color=colour)
        entries[f"moves {'over' if rests else 'at most'} {NOTABLE} sd"] = band, line
        limits = panel.get_ylim()
        panel.axhline(0, color=style.GREY, linewidth=0.8, linestyle="--")
        panel.set_ylim(limits)
        panel.set_ylabel(style.label(shown[name], width=22), **style.PLAIN)
    if with_evidence:
        axes[-1].plot(scales, found.evidence["change"], "o-", color="black", markersize=4)
        axes[-1].set_ylabel("Change in\nlog evidence")
    for panel in axes:
        panel.axvline(1, color=style.GREY, linewidth=0.6, linestyle=":", zorder=0)
        panel.set_xscale("log")
        ticks = scales[:: math.ceil(len(scales) / 6)]
        panel.set_xticks(ticks, [f"\N{MULTIPLICATION SIGN}{scale:.3g}" for scale in ticks])
        panel.minorticks_off()
        style.tidy(panel)
    for panel in axes[-across:]:
        panel.set_xlabel("Scale of the prior")
    style.legend(axes, [(handle, name) for name, handle in sorted(entries.items())])
    notes = [f"Medians with {percent(1 - found.alpha)} credible intervals."]
    if names is None and len(chosen) < owners.nunique():
        notes.append(f"The {len(chosen)} most affected of {owners.nunique():,} parameters.")
    if not found.evidence["reliable"].all():
        notes.append("Some of the fits, or their evidence, failed the accuracy check.")
    style.caption(axes, notes)
    return figure
