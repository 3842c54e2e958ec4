"""Time and memory of competing ways to do one job, in the same run."""

import resource
import signal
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

MOST_CALLS, ENOUGH_SECONDS = 11, 1.0
# A first call also warms caches. Past this, that is a small part of its time, and the call counts.
LONG_SECONDS = 3.0


@dataclass(frozen=True)
class Contest:
    """Ways to get the same numbers; the first is ours and returns them with their sds.

    `agreement` is the largest gap between our numbers and a peer's that needs no remark, in those
    sds. Ways whose name starts with "+" do other work, and are only timed. Where a peer `compiles`
    its model, no first call counts or is stopped, however long it takes.
    """

    ways: dict[str, Callable[[], object]]
    agreement: float
    about: str
    compiles: bool = False


class Timed(NamedTuple):
    """The outcome of a way that keeps its own time, by the rules of `median_seconds`."""

    seconds: float
    numbers: object


class Stopped(BaseException):
    """A call reached the cap. It is no `Exception`, which a peer might catch and go on."""


def to_summary(model, compared=slice(None), **options):
    """Fit and print; return the means and sds of the `compared` parameters, and the route."""
    results = model.fit(progress=False, **options)
    table = (summary := results.summary()).table
    summary.as_text()
    return table["mean"][compared], table["sd"][compared], results.method


def median_seconds(ways, compiles=False, cap=0, enough=ENOUGH_SECONDS):
    """Each way's median time after its first call, and what that call returned.

    The ways take turns, so that a slow spell of the machine falls on all of them. With a `cap`,
    any way but the first is stopped after so many seconds, and its time is infinite.
    """
    outcomes, times = {}, {}
    caps = dict.fromkeys(ways, cap) | {next(iter(ways)): 0}
    for label, work in ways.items():
        seconds, outcomes[label] = _timed(work, 0 if compiles else caps[label])
        times[label] = [seconds] if seconds > LONG_SECONDS and not compiles else []
        if isinstance(own := outcomes[label], Timed):
            times[label], outcomes[label] = [own.seconds] * MOST_CALLS, own.numbers
    for _ in range(MOST_CALLS):
        for label, work in ways.items():
            if len(times[label]) < MOST_CALLS and sum(times[label]) < enough:
                times[label].append(_timed(work, caps[label])[0])
    return {label: float(np.median(each)) for label, each in times.items()}, outcomes


def lift_cap():
    """Stop the running call's alarm, and return its seconds, for a way that keeps its own time."""
    return signal.setitimer(signal.ITIMER_REAL, 0)[0] or np.inf


def peak_megabytes(work):
    """The most that Python and NumPy allocate at once during a call."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def contest_row(contest, memory=False, cap=0):
    """The cells of a table's row: our route and time, and each peer's as a multiple of ours."""
    seconds, outcomes, remark = _watched(contest.ways, contest.compiles, cap)
    (own, work), *others = contest.ways.items()
    numbers, sds, route = outcomes[own]
    cells = []
    for label, _ in others:
        stopped = np.isinf(seconds[label])
        ratio = figure((cap if stopped else seconds[label]) / seconds[own])
        cell = f"{label.removeprefix('+ ')} {'over ' if stopped else ''}{ratio}"
        if not (stopped or label.startswith("+")):
            gap = np.max(
                np.abs(np.asarray(outcomes[label]) - np.asarray(numbers)) / np.asarray(sds)
            )
            cell += "" if gap <= contest.agreement else f" (differs by {gap:.1f} sd)"
        cells.append(cell)
    spent = duration(seconds[own]) + (f", {figure(peak_megabytes(work))} MB" if memory else "")
    return contest.about, route + remark, spent, ", ".join(cells)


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


def _timed(work, cap):
    def stop(*_):
        raise Stopped

    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, cap)
    started = time.perf_counter()
    try:
        outcome = work()
        return time.perf_counter() - started, outcome
    except Stopped:
        return np.inf, None
    finally:
        lift_cap()


def _watched(*arguments):
    """As `median_seconds`, with a remark if our fit falls short."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", bg.AccuracyWarning)
        seconds, outcomes = median_seconds(*arguments)
    warned = any(issubclass(each.category, bg.AccuracyWarning) for each in caught)
    return seconds, outcomes, ", with a warning" * warned


def _alone(case):
    about, work = case()
    seconds, outcomes, remark = _watched({"": work})
    unit = 1e6 if sys.platform == "darwin" else 1e6 / 1024
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit
    return about, outcomes[""][2] + remark, duration(seconds[""]), f"{megabytes:,.0f} MB"
