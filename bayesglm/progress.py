"""A progress bar that appears only once work has lasted long enough to need one."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_DELAY_SECONDS = 2.0


class _Bar:
    def __init__(self) -> None:
        self._due = time.monotonic() + _DELAY_SECONDS
        self._shown: Any = None

    def show(self, stage: str, fraction: float) -> None:
        if time.monotonic() < self._due:
            return
        if self._shown is None:
            from tqdm import tqdm

            layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}"
            self._shown = tqdm(total=1.0, desc=stage, leave=False, bar_format=layout)
        self._shown.n = min(fraction, 1.0)
        self._shown.set_description_str(stage)
        self._due = time.monotonic() + 0.1

    def close(self) -> None:
        if self._shown is not None:
            self._shown.close()


_current: ContextVar[_Bar | None] = ContextVar("progress", default=None)


@contextmanager
def showing(wanted: bool | None) -> Iterator[None]:
    """Let `report` draw a bar; None means on a terminal, in a notebook or if one is up already."""
    if wanted is None and _current.get() is not None:
        yield
        return
    if wanted is None:
        wanted = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    bar = _Bar() if wanted else None
    token = _current.set(bar)
    try:
        yield
    finally:
        _current.reset(token)
        if bar is not None:
            bar.close()


def report(stage: str, fraction: float) -> None:
    """Say how far the current stage has come."""
    if (bar := _current.get()) is not None:
        bar.show(stage, fraction)


_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)


@contextmanager
def within(seconds: float | None) -> Iterator[None]:
    """Make `out_of_time` true once so many seconds have passed."""
    end = math.inf if seconds is None else time.monotonic() + seconds
    token = _deadline.set(min(end, _deadline.get()))
    try:
        yield
    finally:
        _deadline.reset(token)


def out_of_time() -> bool:
    """Whether work should stop at its next chance, with the best result so far."""
    return time.monotonic() > _deadline.get()
