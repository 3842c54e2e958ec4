"""Colours, labels and canvases that all plots share."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from bayesglm.errors import InputError
from bayesglm.results.text import one_line, wrap

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# From Okabe and Ito's palette for colour-blind readers. Line styles tell them apart in print.
BLUE = "#0072B2"
ORANGE = "#D55E00"
GREY = "#555555"
FAINT = "#F0F0F0"

# Keywords for any text that holds the user's names, which are never read as mathematics.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def panels(
    count: int, columns: int, size: tuple[float, float], ax: Axes | None, fig: Figure | None
) -> tuple[Figure, list[Axes]]:
    """The figure to return and `count` axes on it; `size` is each panel's, in inches."""
    if ax is not None:
        if fig is not None:
            raise InputError("Give ax or fig, not both.")
        if count > 1:
            raise InputError(
                f"This plot has {count} panels and ax holds one. Give fig, or name one parameter."
            )
        return ax.figure.figure, [ax]
    rows = math.ceil(count / columns)
    if fig is None:
        import matplotlib.pyplot as plt

        fig = plt.figure(figsize=(size[0] * columns, size[1] * rows + 0.4), layout="constrained")
    grid = fig.add_gridspec(rows, columns)
    return fig.figure, [fig.add_subplot(grid[at]) for at in range(count)]


def tidy(ax: Axes, *, keep: tuple[str, ...] = ("bottom", "left")) -> None:
    """Remove the sides of the frame that carry no scale."""
    for side, spine in ax.spines.items():
        spine.set_visible(side in keep)


def wrapped(name: str, width: int) -> str:
    """A name on as many lines of `width` characters as it needs."""
    return "\n".join(wrap(one_line(name), width))


def shortened(name: str, width: int) -> str:
    """A name on one line, without its middle if it is longer than `width` characters."""
    name = one_line(name)
    half = (width - 1) // 2
    return name if len(name) <= width else f"{name[:half]}\N{HORIZONTAL ELLIPSIS}{name[-half:]}"
