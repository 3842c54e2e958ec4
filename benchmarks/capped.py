"""Run numbered cases in a child process, each under a cap on CPU time and memory."""

import multiprocessing
import re
import resource
import signal
import time
import traceback
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from threadpoolctl import threadpool_limits

import bayesglm as bg

MOST_BYTES = 3 * 2**30


class Outcome(NamedTuple):
    """How a case ended. The `kind` of an error is "refused" if it is the library's own."""

    number: int
    kind: str
    cause: str
    seconds: float


def capped(work, numbers, seconds):
    """The outcome of `work(number)`, which gives a kind and a cause, for each number.

    If compiled code cannot be interrupted, the system ends the child, and a new one goes on.
    """
    context, left = multiprocessing.get_context("spawn"), list(numbers)
    while left:
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=_serve, args=(work, left, seconds, sender), daemon=True)
        child.start()
        sender.close()
        with receiver, suppress(EOFError):
            while True:
                yield receiver.recv()
                del left[0]
        child.join()
        if left and child.exitcode == -signal.SIGVTALRM:
            yield Outcome(left.pop(0), "out of time", "in compiled code", 2 * seconds)
        elif left:
            yield Outcome(left.pop(0), "failed", f"the process ended with {child.exitcode}", 0.0)


class _OutOfTime(BaseException):
    """Nothing that catches `Exception` can hide it."""


def _serve(work, numbers, seconds, sender):
    def give_up(*_):
        raise _OutOfTime

    threadpool_limits(1)
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    signal.signal(signal.SIGPROF, give_up)
    for number in numbers:
        start = time.process_time()
        signal.setitimer(signal.ITIMER_VIRTUAL, 2 * seconds)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            kind, cause = work(number)
        except _OutOfTime as error:
            kind, cause = "out of time", describe(error)
        except Exception as error:
            # The library words whatever goes wrong in a formula or a file, the cap included.
            own = isinstance(error, bg.BayesGLMError) and not _ran_out_of_memory(error)
            kind, cause = "refused" if own else "failed", describe(error)
        signal.setitimer(signal.ITIMER_PROF, 0)
        sender.send(Outcome(number, kind, cause, time.process_time() - start))


def _ran_out_of_memory(error):
    return bool(error) and (isinstance(error, MemoryError) or _ran_out_of_memory(error.__cause__))


def describe(error):
    """An error's type, the start of its message without numbers, and the function it came from."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = [each for each in frames if Path(bg.__file__).parent in Path(each.filename).parents]
    place = f" [{Path(ours[-1].filename).name}: {ours[-1].name}]" if ours else ""
    message = re.sub(r"(?<!\w)-?\d[\d.,e+-]*", "#", str(error)).partition("\n")[0]
    return f"{type(error).__name__}: {message[:80]}{place}"


def report(outcomes, listed):
    """Print the counts, then the cases of the `listed` kinds by cause."""
    counts = Counter(each.kind for each in outcomes)
    print(
        f"{len(outcomes):,} cases:", ", ".join(f"{n:,} {kind}" for kind, n in counts.most_common())
    )
    slowest = sorted(outcomes, key=lambda each: -each.seconds)[:5]
    print(f"{sum(each.seconds for each in outcomes):.0f} s of CPU time, most in", end=" ")
    print(", ".join(f"{each.number} ({each.seconds:.1f} s)" for each in slowest))
    for kind in listed:
        causes = defaultdict(list)
        for each in outcomes:
            if each.kind == kind:
                causes[each.cause].append(each.number)
        print(f"\n{kind.capitalize()}:" if causes else f"\nNone {kind}.")
        for cause, numbers in sorted(causes.items(), key=lambda item: -len(item[1])):
            print(f"{len(numbers):5}  {cause}  {' '.join(map(str, numbers[:12]))}")
