"""Do awkward models give finite, consistent results or one of the library's own errors?

python -m benchmarks.stress [--cases 2000] [--first 0] [--seconds 90] [--jobs 1]
python -m benchmarks.stress --case 17    # one case, with its data and any traceback
"""

import argparse
import re
import signal
import tempfile
import time
import traceback
import warnings
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import bayesglm as bg
from benchmarks.awkward import draw_case


class OutOfTime(BaseException):
    """A case used up its CPU time. Nothing that catches `Exception` can hide it."""


@dataclass(frozen=True)
class Outcome:
    """How a case ended: "reliable", "flagged", "refused" or "failed", and why."""

    number: int
    kind: str
    cause: str
    seconds: float


def exercise(case, folder):
    """Fit, report, predict, save and load; return whether the fit called itself reliable."""
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("error")
        warnings.simplefilter("always", bg.BayesGLMWarning)
        results = case.model().fit(**case.options, progress=False)
        warned = any(each.category is bg.AccuracyWarning for each in given)
        assert results.diagnostics.reliable or warned, "an unreliable fit gave no warning"
        frame = results.summary_frame()
        check_estimates(frame, results.diagnostics)
        assert results.summary().as_text()

        new = case.data.head(3)
        given.clear()
        predicted = results.predict(new)
        assert given or np.isfinite(predicted).all(axis=None), "a mean is not finite, in silence"
        check_means(predicted, results.model.family)
        given.clear()
        intervals = results.get_prediction(new).summary_frame()
        assert given or np.isfinite(intervals).all(axis=None), "a limit is not finite, in silence"
        check_intervals(intervals, predicted)

        results.save(folder / "fit.bglm")
        loaded = bg.load(folder / "fit.bglm")
        assert loaded.summary_frame().equals(frame), "loading changed the estimates"
        assert loaded.predict(new).equals(predicted), "loading changed the predictions"
    return results.diagnostics.reliable


def check_estimates(frame, diagnostics):
    """Estimates are finite and in order, unless a note says why not."""
    explained = not diagnostics.reliable or any("NaN" in note for note in diagnostics.notes)
    limits, moments = frame[["lower", "median", "upper"]], frame[["mean", "sd"]]
    assert limits.notna().all(axis=None), "a quantile is NaN"
    assert explained or np.isfinite(limits).all(axis=None), "a quantile is infinite, in silence"
    assert explained or np.isfinite(moments).all(axis=None), "a moment is not finite, in silence"
    assert in_order(*limits.to_numpy().T), "the quantiles are out of order"
    assert not (frame["sd"] < 0).any(), "an sd is negative"
    assert frame["prob_positive"].between(0, 1).all(), "prob_positive is not a probability"
    # No distribution has its median more than one sd from its mean.
    gap = (frame["mean"] - frame["median"]).abs() - 1e-9 * frame["median"].abs()
    assert not diagnostics.reliable or not (gap > 1.05 * frame["sd"]).any(), "a mean is astray"


def check_means(predicted, family):
    """Means lie in the family's range, and class probabilities sum to one."""
    if predicted.ndim == 2:
        assert np.allclose(predicted.dropna().sum(axis=1), 1), "probabilities do not sum to one"
    else:
        low, high = family.support
        assert in_order(low, predicted.to_numpy(), high), "a mean is outside the family's range"


def check_intervals(intervals, predicted):
    """Limits are in order, around the mean that `predict` gave."""
    same = np.allclose(intervals["mean"], predicted, rtol=1e-6, atol=0, equal_nan=True)
    close = not (abs(intervals["mean"] - predicted) > 1e-6 * intervals["mean_se"]).any(axis=None)
    assert same or close, "predict and get_prediction disagree"
    for kind in "mean", "obs":
        if f"{kind}_ci_lower" in intervals:
            ends = (intervals[f"{kind}_ci_{end}"].to_numpy() for end in ("lower", "upper"))
            assert in_order(*ends), f"the {kind} limits are out of order"


def in_order(*values):
    """Whether each value is at most the next, up to rounding; NaN is let through."""
    pairs = pairwise(values)
    return not any(np.any((a > b) & ~np.isclose(a, b, rtol=1e-9, atol=0)) for a, b in pairs)


def run(number, seconds):
    """The outcome of one case, which may use so many seconds of CPU time."""

    def give_up(*_):
        raise OutOfTime

    start = time.process_time()
    signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
            reliable = exercise(draw_case(number), Path(folder))
        kind, cause = "reliable" if reliable else "flagged", ""
    except bg.BayesGLMError as error:
        kind, cause = "refused", describe(error)
    except (Exception, OutOfTime) as error:
        kind, cause = "failed", describe(error)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return Outcome(number, kind, cause, time.process_time() - start)


def describe(error):
    """An error's type, the start of its message without numbers, and the function it came from."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = [each for each in frames if Path(bg.__file__).parent in Path(each.filename).parents]
    place = f" [{Path(ours[-1].filename).name}: {ours[-1].name}]" if ours else ""
    message = re.sub(r"-?\d[\d.,e+-]*", "#", str(error)).partition("\n")[0]
    return f"{type(error).__name__}: {message[:70]}{place}"


def report(outcomes):
    """Print the counts, then the refusals and failures by cause."""
    counts = Counter(each.kind for each in outcomes)
    kinds = "reliable", "flagged", "refused", "failed"
    print(f"{len(outcomes):,} cases:", ", ".join(f"{counts[kind]:,} {kind}" for kind in kinds))
    slowest = sorted(outcomes, key=lambda each: -each.seconds)[:8]
    print("Most CPU time:", ", ".join(f"{each.number} ({each.seconds:.1f} s)" for each in slowest))
    for kind in "refused", "failed":
        causes = defaultdict(list)
        for each in outcomes:
            if each.kind == kind:
                causes[each.cause].append(each.number)
        print(f"\n{kind.capitalize()}:" if causes else f"\nNone {kind}.")
        for cause, numbers in sorted(causes.items(), key=lambda item: -len(item[1])):
            print(f"{len(numbers):5}  {cause}  {' '.join(map(str, numbers[:6]))}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=90, help="CPU time that makes a hang")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--case", type=int, help="rerun one case, and let its error through")
    options = parser.parse_args()
    if options.case is not None:
        case = draw_case(options.case)
        with pd.option_context("display.width", 100), tempfile.TemporaryDirectory() as folder:
            print(case, case.data.head(8), sep="\n")
            print("reliable" if exercise(case, Path(folder)) else "flagged")
        return
    numbers = range(options.first, options.first + options.cases)
    outcomes = []
    with ProcessPoolExecutor(options.jobs) as pool:
        for outcome in pool.map(partial(run, seconds=options.seconds), numbers):
            outcomes.append(outcome)
            if outcome.kind == "failed" or len(outcomes) % 100 == 0:
                print(f"{outcome.number}: {outcome.kind} {outcome.cause}", flush=True)
    report(outcomes)
    raise SystemExit(any(each.kind == "failed" for each in outcomes))


if __name__ == "__main__":
    main()
