"""Run a function on the partitions of a Dask DataFrame, on whatever scheduler is active."""

from __future__ import annotations

import io
import os
import pickle
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.arrays import Array
from bayesglm.data.design.threads import on_one_thread
from bayesglm.data.formula.frames import library_of
from bayesglm.errors import DataError
from bayesglm.progress import report, showing

_FINGERPRINTED_ROWS = 16


@dataclass(frozen=True, eq=False)
class Partitions:
    """A Dask DataFrame, and what the first pass over it found.

    Attributes
    ----------
    frame : dask.dataframe.DataFrame
    pieces : sequence of Delayed
    counts : tuple of int
        The number of complete rows in each partition.
    fingerprints : tuple of bytes
    """

    frame: Any
    pieces: Sequence[Any]
    counts: tuple[int, ...] = ()
    fingerprints: tuple[bytes, ...] = ()

    @property
    def starts(self) -> Array:
        """The position, among all complete rows, of each partition's first."""
        return np.cumsum([0, *self.counts[:-1]])

    @property
    def futures(self) -> list[Any]:
        """The partitions that a cluster holds, and that are lost when it closes."""
        graph = dict(self.pieces[0].dask)
        return [node for node in graph.values() if library_of(node) == "distributed"]

    def each(self, work: Callable[[pd.DataFrame, int], Any]) -> Iterator[Any]:
        """`work(partition, start)` for each partition with a complete row, in order."""
        used = np.flatnonzero(self.counts)
        return self.run(work, dict(zip(used, self.starts[used].tolist(), strict=True)))

    def at(self, work: Callable[[pd.DataFrame, Array], Any], positions: Array) -> Iterator[Any]:
        """`work(partition, its own positions)` wherever the sorted `positions` fall."""
        starts = self.starts
        own = np.split(positions, np.searchsorted(positions, starts[1:]))
        return self.run(work, {at: some - starts[at] for at, some in enumerate(own) if len(some)})

    def run(self, work: Callable[..., Any], arguments: Mapping[int, Any]) -> Iterator[Any]:
        """`work(partition, argument)` for the partitions that have an argument, in order."""
        from dask import delayed

        if any(future.cancelled() for future in self.futures):
            raise DataError(
                "The model's rows were persisted on a Dask cluster that has since closed or "
                "restarted. Do this while it is open, or build the model again."
            )
        packed, tasks = pack(work), []
        for at, argument in arguments.items():
            expected = self.fingerprints[at] if self.fingerprints else None
            visit = partial(_visit, packed, argument, expected, np.geterr())
            tasks.append(delayed(visit, pure=False)(self.pieces[at]))
        for done, outcome in enumerate(_in_order(tasks), 1):
            report("Passing over the partitions", done / len(tasks))
            yield outcome


def pack(work: Callable[..., Any]) -> bytes:
    """A function as bytes, without the partitions that the objects around it refer to."""
    import cloudpickle

    class Packer(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, Partitions):
                return type(None), ()
            return super().reducer_override(value)

    stream = io.BytesIO()
    Packer(stream).dump(work)
    return stream.getvalue()


def call(packed: bytes, *arguments: Any) -> Any:
    """Run a packed function as a task. The threads and the progress bar are the caller's."""
    with on_one_thread(), showing(False):
        return pickle.loads(packed)(*arguments)


def fingerprint(frame: pd.DataFrame) -> bytes:
    """The length and a few rows of a partition, which show if it changes between passes."""
    some = frame.iloc[:: len(frame) // _FINGERPRINTED_ROWS + 1]
    return np.append(pd.util.hash_pandas_object(some, index=False), np.uint64(len(frame))).tobytes()


def _visit(
    packed: bytes, argument: Any, expected: bytes | None, errors: Any, frame: pd.DataFrame
) -> Any:
    if expected is not None and fingerprint(frame) != expected:
        raise DataError(
            "The Dask DataFrame gave other rows, or another order of rows, than when the model "
            "was built. If it comes from a shuffle, a merge or random numbers, write it to Parquet "
            "or persist() it first; if its files have changed, build the model again."
        )
    with np.errstate(**errors):
        return call(packed, frame, argument)


def _in_order(tasks: list[Any]) -> Iterator[Any]:
    """The tasks' outcomes, a few at a time, so that they need not all be held."""
    from dask.base import compute, get_scheduler

    client: Any = getattr(get_scheduler(), "__self__", None)
    if hasattr(client, "compute"):
        futures = deque(client.compute(tasks))
        while futures:
            yield futures.popleft().result()
    else:
        step = 4 * (os.cpu_count() or 1)
        for first in range(0, len(tasks), step):
            yield from compute(*tasks[first : first + step])
