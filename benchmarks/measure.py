"""Time and memory of competing ways to do one job, in the same run."""

import gc
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_ENOUGH_SECONDS = 1.5


@dataclass(frozen=True)
class Contest:
    """Ways to get the same numbers; the first is ours and returns them with their sds.

    `agreement` is the largest gap allowed between our numbers and a peer's, in those sds.
    Ways whose name starts with "+" do other work, and are only timed.
    """

    ways: dict[str, Callable[[], object]]
    agreement: float


def median_seconds(work):
    """The median of up to 30 calls after the first, and what the last returned."""
    work()
    gc.collect()
    times = []
    while len(times) < 30 and (sum(times) < _ENOUGH_SECONDS or (len(times) < 5 and sum(times) < 6)):
        started = time.perf_counter()
        outcome = work()
        times.append(time.perf_counter() - started)
    return float(np.median(times)), outcome


def peak_megabytes(work):
    """The most that Python and NumPy allocate at once during a call."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def run(name, contest, memory):
    """Print a line for each way, with its time and memory as multiples of ours."""
    for index, (label, work) in enumerate(contest.ways.items()):
        seconds, outcome = median_seconds(work)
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
