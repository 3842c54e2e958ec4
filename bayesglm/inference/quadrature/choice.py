"""Each level's rule: the coarsest that agrees with the next, so that their errors do no harm."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.threads import in_order
from bayesglm.inference.quadrature.integrand import Frame, Integrand
from bayesglm.inference.quadrature.rules import Grid, Rule, grids, hermite_rules
from bayesglm.inference.tolerances import MOST_RULES_WORK, SETTLED_RULES

# Rows times nodes in one task of a thread.
_TASK_VALUES = 2**18
# The errors, in a level's own sds, that are allowed in turn until their total is small.
_LEVEL_ERRORS = 0.02 / 2 ** np.arange(10)


class Integrals(NamedTuple):
    """As in `Tilted`, for all levels."""

    log_mass: Array
    moments: Frame
    slopes: Array

    def errors(self, finer: Integrals) -> Array:
        """Each level's largest, in its sds or in nats."""
        center, root = self.moments.within(finer.moments)
        apart = np.dstack([center, root - np.eye(len(center.T))])
        return np.maximum(abs(apart).max(axis=(1, 2)), abs(self.log_mass - finer.log_mass))


@dataclass(frozen=True, eq=False)
class Choice:
    """Each level's rung among the `rules`, and the `offsets` of its moments from Laplace's.

    Attributes
    ----------
    errors : ndarray
        How far each level's rule was from the next.
    bias : float
        In sds, how far that shifts the other parameters; infinite until it is measured.
    """

    rungs: Array
    offsets: Frame
    errors: Array
    bias: float = np.inf

    @classmethod
    def rough(cls, depth: int, count: int) -> Choice:
        """One coarse rule at the mode of each of so many levels."""
        offsets = Frame(np.zeros((count, depth)), np.tile(np.eye(depth), (count, 1, 1)))
        return cls(np.zeros(count, int), offsets, np.zeros(count))

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        """From the coarsest to the finest."""
        return *hermite_rules(depth := len(self.offsets.center.T)), *grids(depth)

    def on_grids(self) -> Choice:
        """With no rule coarser than a grid."""
        return replace(self, rungs=self.rungs.clip(min=len(self.rules) - 2))

    def work(self, sizes: Array) -> Array:
        """Each level's rows times its nodes."""
        return sizes * np.array([len(rule.nodes) for rule in self.rules])[self.rungs]

    def refined(
        self, whole: Integrand, modes: Frame, shift: Callable[[Integrals, Integrals], float]
    ) -> Choice:
        """As far as is affordable, until the `shift` between these rules and the next is small."""

        def spanning(levels: Array) -> Frame:
            return whole.take(levels).spanning(modes.take(levels), self.rules[1])

        runs = list(batches(np.arange(len(self.rungs)), whole.sizes * len(self.rules[1].nodes)))
        moments = Frame(*map(np.concatenate, zip(*in_order(spanning, runs), strict=True)))
        found, last = replace(self, offsets=moments.within(modes)), len(self.rules) - 1
        own, finer = (found._raised(by).integrals(whole, modes) for by in (0, 1))
        for allowed in _LEVEL_ERRORS:
            while (off := ~(own.errors(finer) <= allowed) & (found.rungs < last)).any():
                if found._raised(off).work(whole.sizes).sum() > MOST_RULES_WORK:
                    break
                found = found._raised(off)
                own = found.integrals(whole, modes, own, off)
                finer = found._raised(1).integrals(whole, modes, finer, off & (found.rungs < last))
            if (bias := shift(own, finer)) < SETTLED_RULES or off.any():
                break
        return replace(found, errors=own.errors(finer), bias=bias)

    def integrals(
        self,
        whole: Integrand,
        modes: Frame,
        known: Integrals | None = None,
        anew: Array | bool = True,
    ) -> Integrals:
        """Those of all levels; or some that are `known`, with the others found `anew`."""
        log_mass, moments, slopes = known or (self.errors, modes, whole.eta)
        found = Integrals(log_mass.copy(), Frame(*map(np.copy, moments)), slopes.copy())

        def fill(task: tuple[Array, int]) -> None:
            levels, rung = task
            some, frame, rule = whole.take(levels), modes.take(levels), self.rules[rung]
            if isinstance(rule, Grid):  # such a level may have several modes
                frame = some.spanning(frame, self.rules[rung - 1])
            else:
                frame = frame.moved(self.offsets.take(levels))
            tilted = some.tilted(frame, rule, 1)
            found.log_mass[levels] = tilted.log_mass
            found.slopes[:, whole.rows_of(levels)] = tilted.slopes
            found.moments.center[levels], found.moments.root[levels] = tilted.moments

        work = self.work(whole.sizes)
        tasks = [
            (levels, rung)
            for rung in range(len(self.rules))
            for levels in batches(np.flatnonzero(anew & (self.rungs == rung)), work)
        ]
        list(in_order(fill, tasks))
        return found

    def _raised(self, by: Array | int) -> Choice:
        return replace(self, rungs=np.minimum(self.rungs + by, len(self.rules) - 1))


def batches(levels: Array, costs: Array) -> Iterator[Array]:
    """Some levels in runs that each make a thread's task, given the costs of all."""
    ends = np.flatnonzero(np.diff(costs[levels].cumsum() // _TASK_VALUES)) + 1
    return filter(len, np.split(levels, ends))
