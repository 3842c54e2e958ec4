"""The observations that a check or a plot looks at: all of them, or a random share of very many."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from bayesglm.analysis.forecast import Forecast, Source
from bayesglm.analysis.means import expected_means
from bayesglm.arrays import Array
from bayesglm.errors import InputError

if TYPE_CHECKING:
    from bayesglm.fitting.fit import FittedModel
    from bayesglm.fitting.spec import ModelSpec


def is_binary(model: ModelSpec) -> bool:
    """Whether every response is a single success or failure."""
    family, size = model.family, model.rows.observed.size
    single = size is None or bool((size == 1).all())
    return family.counts_successes and single


def choose_rows(model: ModelSpec, most: int, rng: np.random.Generator) -> Array:
    """The row of each of at most `most` observations; a frequency weight repeats its row."""
    if isinstance(most, bool) or not isinstance(most, Integral) or most < 2:
        raise InputError(f"max_rows must be a whole number of at least 2; got {most!r}.")
    total = max(round(model.nobs), 1)
    if total <= most:
        units = np.arange(total)
    else:
        edges = np.linspace(0, total, most + 1).astype(np.int64)
        units = rng.integers(edges[:-1], edges[1:])
    if (frequency := model.rows.observed.frequency) is None:
        return units
    ends = np.cumsum(frequency)
    return np.searchsorted(ends, (units + 0.5) * ends[-1] / total)


@dataclass(frozen=True, eq=False)
class Sample:
    """Observations of a fit, by their rows."""

    results: FittedModel
    positions: Array

    @classmethod
    def of(cls, results: FittedModel, most: int, rng: np.random.Generator) -> Sample:
        """At most `most` observations."""
        return cls(results, choose_rows(results.model, most, rng))

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def note(self) -> str:
        """A sentence that says how many observations were left out; empty if none was."""
        total = round(self.results.nobs)
        return f"Uses a random {len(self):,} of {total:,} rows." if len(self) < total else ""

    @cached_property
    def y(self) -> Array:
        """The responses, on the scale of the mean; for classes, their codes."""
        observed = self.results.model.rows.observed.take(self.positions)
        assert observed.y is not None
        return self.results.model.family.on_mean_scale(observed.y, observed.size)

    @cached_property
    def fitted(self) -> Array:
        """The posterior mean responses; for classes, a row of probabilities for each."""
        return self.over(expected_means)

    def over(self, work: Callable[[Forecast], Array]) -> Array:
        """`work` for one block of observations after another, joined along the last axis."""
        model = self.results.model
        source = Source(model.family, model.layout, self.results.fit.posterior)
        step = model.rows.block_rows
        parts = (self.positions[at : at + step] for at in range(0, len(self), step))
        with np.errstate(all="ignore"):
            found = [work(Forecast(source, model.rows.take(part))) for part in parts]
        return np.concatenate(found, axis=-1)
