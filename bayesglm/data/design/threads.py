"""Run independent pieces of work on a thread each, with BLAS held to one thread."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Piece = TypeVar("Piece")
Outcome = TypeVar("Outcome")


class _BlasLimit:
    """BLAS's thread count belongs to the process, so concurrent fits share one limit on it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._counts: list[int] = []

    @contextmanager
    def held(self) -> Iterator[int]:
        with self._lock:
            if self._holders == 0:
                self._counts = [library.num_threads for library in _blas().lib_controllers]
                _set_threads([1] * len(self._counts))
            self._holders += 1
        try:
            yield min(self._counts or [os.cpu_count() or 1])
        finally:
            with self._lock:
                self._holders -= 1
                if self._holders == 0:
                    _set_threads(self._counts)


def _set_threads(counts: Sequence[int]) -> None:
    # threadpoolctl obeys only the thread that last set a count, until that thread leaves a limit.
    # The last holder is often another thread than the first, so an empty limit is left at once.
    for library, count in zip(_blas().lib_controllers, counts, strict=True):
        library.set_num_threads(count)
    with _blas().limit():
        pass


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


# Holds BLAS to one thread and yields the number of threads that the user allowed it.
single_threaded_blas = _BlasLimit().held

_alone: ContextVar[bool] = ContextVar("alone", default=False)
_in_a_pool: ContextVar[bool] = ContextVar("in_a_pool", default=False)


@contextmanager
def on_one_thread() -> Iterator[None]:
    """Keep `in_order` from starting threads, in a task that is itself one of many."""
    token = _alone.set(True)
    try:
        with single_threaded_blas():
            yield
    finally:
        _alone.reset(token)


def threads_are_idle() -> bool:
    """Whether the caller is not itself one of the tasks of `in_order`."""
    return not _in_a_pool.get()


def in_order(work: Callable[[Piece], Outcome], pieces: Sequence[Piece]) -> Iterator[Outcome]:
    """Yield `work(piece)` for each piece, in order, whatever the number of threads."""
    if len(pieces) == 1 or _alone.get():
        yield from map(work, pieces)
        return
    with single_threaded_blas() as threads, ThreadPoolExecutor(threads) as pool:
        # A short queue bounds the memory held by outcomes, and the wait after Ctrl-C.
        queue: deque[Future[Outcome]] = deque()
        for piece in pieces:
            (context := copy_context()).run(_in_a_pool.set, True)
            queue.append(pool.submit(context.run, work, piece))
            if len(queue) > 2 * threads:
                yield queue.popleft().result()
        while queue:
            yield queue.popleft().result()
