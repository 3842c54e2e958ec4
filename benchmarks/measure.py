"""Time and memory of competing ways to do one job, in the same run."""

import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_MOST_CALLS, _ENOUGH_SECONDS = 21, 15.0


@dataclass(frozen=True)
class Contest:
    """Ways to get the same numbers; the first is ours and returns them with their sds.

    `agreement` is the largest gap allowed between our numbers and a peer's, in those sds.
    Ways whose name starts with "+" do other work, and are only timed.
    """

    ways: dict[str, Callable[[], object]]
    agreement: float


def median_seconds(ways):
    """Each way's median time after its first call, and what that call returned.

    The ways take turns, so that a slow spell of the machine falls on all of them.
    """
    outcomes = {label: work() for label, work in ways.items()}
    times = {label: [] for label in ways}
    for _ in range(_MOST_CALLS):
        for label, work in ways.items():
            if sum(times[label]) < _ENOUGH_SECONDS:
                started = time.perf_counter()
                work()
                times[label].append(time.perf_counter() - started)
    return {label: float(np.median(each)) for label, each in times.items()}, outcomes


def peak_megabytes(work):
    """The most that Python and NumPy allocate at once during a call."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def run(name, contest, memory):
    """Print a line for each way, with its time and memory as multiples of ours."""
    medians, outcomes = median_seconds(contest.ways)
    for index, (label, work) in enumerate(contest.ways.items()):
        seconds, outcome = medians[label], outcomes[label]
        peak = peak_megabytes(work) if memory and label != "bambi" else np.nan
        if index == 0:
            own_seconds, own_peak, (numbers, sds) = seconds, peak, outcome
        line = f"{name:16} {label:22} {1000 * seconds:10.1f} ms {seconds / own_seconds:8.2f} x"
        if np.isfinite(peak):
            line += f" {peak:8.1f} MB {peak / own_peak:7.2f} x"
        if index and not label.startswith("+"):
            gap = np.max(np.abs(np.asarray(outcome) - np.asarray(numbers)) / np.asarray(sds))
            line += f"   gap {gap:.3f} sd" + ("" if gap <= contest.agreement else "  DISAGREES")
        print(line, flush=True)
