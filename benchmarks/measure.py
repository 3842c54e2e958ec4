"""Time and memory of competing ways to do one job, in the same run."""

import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from typing import NamedTuple

import numpy as np

import bayesglm as bg

MOST_CALLS, ENOUGH_SECONDS = 11, 2.0
# A first call also loads code. Past this, that is a small part of its time, and the call counts.
LONG_SECONDS = 10.0


@dataclass(frozen=True)
class Contest:
    """Ways to get the same numbers; the first is ours and returns them with their sds.

    `agreement` is the largest gap between our numbers and a peer's that needs no remark, in those
    sds. Ways whose name starts with "+" do other work, and are only timed. Where a peer `compiles`
    its model, no first call counts, however long it takes.
    """

    ways: dict[str, Callable[[], object]]
    agreement: float
    about: str
    compiles: bool = False


class Timed(NamedTuple):
    """The outcome of a way that keeps its own time, by the rules of `median_seconds`."""

    seconds: float
    numbers: object


def to_summary(model, compared=slice(None), **options):
    """Fit and print; return the means and sds of the `compared` parameters, and the route."""
    results = model.fit(progress=False, **options)
    table = (summary := results.summary()).table
    summary.as_text()
    return table["mean"][compared], table["sd"][compared], results.method


def median_seconds(ways, compiles=False):
    """Each way's median time after its first call, and what that call returned.

    The ways take turns, so that a slow spell of the machine falls on all of them.
    """
    outcomes, times = {}, {}
    for label, work in ways.items():
        seconds, outcome = _timed(work)
        times[label], outcomes[label] = (
            [seconds] * (seconds > LONG_SECONDS and not compiles),
            outcome,
        )
        if isinstance(outcome, Timed):
            times[label], outcomes[label] = [outcome.seconds] * MOST_CALLS, outcome.numbers
    for _ in range(MOST_CALLS):
        for label, work in ways.items():
            if len(times[label]) < MOST_CALLS and sum(times[label]) < ENOUGH_SECONDS:
                times[label].append(_timed(work)[0])
    return {label: float(np.median(each)) for label, each in times.items()}, outcomes


def peak_megabytes(work):
    """The most that Python and NumPy allocate at once during a call."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def contest_row(contest, memory=False):
    """The cells of a table's row: our route and time, and each peer's as a multiple of ours."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", bg.AccuracyWarning)
        seconds, outcomes = median_seconds(contest.ways, contest.compiles)
    (own, work), *others = contest.ways.items()
    numbers, sds, route = outcomes[own]
    cells = []
    for label, _ in others:
        cell = f"{label.removeprefix('+ ')} {figure(seconds[label] / seconds[own])}"
        if not label.startswith("+"):
            gap = np.max(
                np.abs(np.asarray(outcomes[label]) - np.asarray(numbers)) / np.asarray(sds)
            )
            cell += "" if gap <= contest.agreement else f" (differs by {gap:.1f} sd)"
        cells.append(cell)
    spent = duration(seconds[own]) + (f", {figure(peak_megabytes(work))} MB" if memory else "")
    return contest.about, _verdict(route, caught), spent, ", ".join(cells)


def alone_row(case):
    """The cells for `case()`, which gives a description and some work, in a process of its own."""
    # The child of a fork server does not inherit this process's peak.
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(_alone, case).result()


def figure(value):
    """Two significant digits."""
    rounded = float(f"{value:.2g}")
    return f"{rounded:,.0f}" if rounded >= 10 else f"{rounded:#.2g}"


def duration(seconds):
    return f"{figure(1000 * seconds)} ms" if seconds < 0.1 else f"{figure(seconds)} s"


def _timed(work):
    started = time.perf_counter()
    outcome = work()
    return time.perf_counter() - started, outcome


def _verdict(route, caught):
    return route + ", with a warning" * bool(caught)


def _alone(case):
    import resource

    about, work = case()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", bg.AccuracyWarning)
        seconds, outcomes = median_seconds({"": work})
    unit = 1e6 if sys.platform == "darwin" else 1e6 / 1024
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit
    return about, _verdict(outcomes[""][2], caught), duration(seconds[""]), f"{megabytes:,.0f} MB"
