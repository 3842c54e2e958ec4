"""The summary's block of sds and correlations for each grouping variable."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesglm.analysis.groups import groupings
from bayesglm.fitting.spec import ModelSpec


class GroupRow(NamedTuple):
    """A parameter with its section, its name in `Summary.table`, and the name that is printed."""

    parameter: str
    title: str
    name: str
    printed: str


def group_rows(model: ModelSpec, exp: bool) -> Iterator[GroupRow]:
    """Every row of every block, whether its parameter is free or fixed."""
    for grouping in groupings(model):
        count = f"{len(grouping.terms[0].pool.levels):,}"
        title = f"Groups: {grouping.name}, {count} levels"
        if grouping.is_series:
            series = 1 + int(np.isinf(np.asarray(grouping.terms[0].pool.gaps)).sum())
            title = f"Series: {grouping.name}, {count} times" + f" in {series:,} series" * (
                series > 1
            )
        for label, parameter, terms in grouping.components:
            name = grouping.terms[terms[0]].name if label.startswith("sd") else parameter
            yield GroupRow(parameter, title + " (not exponentiated)" * exp, name, label)
