"""A table and what it means, printed together."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import pandas as pd

from bayesglm.text import bullets, columns, left, one_line

_MOST_NAMED = 6


@dataclass(frozen=True, eq=False, repr=False)
class Findings(ABC):
    """The numbers of a check in `table`, and its conclusions in `notes`."""

    table: pd.DataFrame
    notes: tuple[str, ...]

    @abstractmethod
    def _layout(self) -> tuple[str, list[list[str]]]:
        """A title, and rows of cells with the headings first."""

    def __repr__(self) -> str:
        title, rows = self._layout()
        rows = [[one_line(cell) for cell in row] for row in rows]
        first, *others = (max(map(columns, cells)) for cells in zip(*rows, strict=True))
        lines = [
            "  ".join([left(name, first), *map(str.rjust, cells, others)]).rstrip()
            for name, *cells in rows
        ]
        return "\n".join([title, *lines, "", *bullets(self.notes)])

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


def listed(names: Sequence[str]) -> str:
    """Some names as a phrase; of many, the first few."""
    if len(names) > _MOST_NAMED:
        names = [*names[:_MOST_NAMED], f"{len(names) - _MOST_NAMED:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
