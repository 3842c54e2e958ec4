"""Work on a table's rows, shared among threads and between the posterior and its sketch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from bayesglm.analysis.predictive import Predictive, rows_per_task
from bayesglm.analysis.predictive_model import PredictiveModel
from bayesglm.arrays import Array
from bayesglm.data.design.rows import Block, Rows
from bayesglm.data.design.threads import in_order

# With fewer, the calls for each of its components keep the threads waiting for the GIL.
_SHARED_ROWS = 1024
# A stand-in leaves a few rows of each block to the posterior, and the calls cost more than they do.
_JOINED_BLOCKS = 4


def over_rows(source: PredictiveModel, rows: Rows, work: Callable[[Predictive], Array]) -> Array:
    """`work` for every row, joined along the last axis."""
    joined = _JOINED_BLOCKS if source.sketch or source.correction else 1
    return rows.tabulate(partial(on_block, source, work=work), joined)


def shared_out(source: PredictiveModel, block: Block, work: Callable[[Predictive], Array]) -> Array:
    """Costly `work` for a few rows, by the posterior itself and on every thread."""
    # The first row makes the posterior's points, which the threads then share.
    first, step = (1, rows_per_task(source)) if source.by_points else (0, _SHARED_ROWS)
    pieces = [block.take(slice(at, at + step)) for at in range(first, block.n_rows, step)]
    run = partial(on_block, replace(source, sketch=None), work=work)
    found = [run(block.take(slice(0, 1)))] if first else []
    return np.concatenate([*found, *in_order(run, pieces)], axis=-1)


# Rows outside the link's domain, or beyond floating point, come out as NaN or inf.
@np.errstate(all="ignore")
def on_block(source: PredictiveModel, block: Block, work: Callable[[Predictive], Array]) -> Array:
    """`work` for one block, by the sketch for the rows that it reaches."""
    if source.sketch is None or block.bridges:
        return work(Predictive(source, block))
    sketched = Predictive(source.sketch, block)
    near = sketched.width <= source.reach
    if source.sampled and source.family.has_edge:
        near &= ~sketched.spills()  # a smooth curve crosses a wall that no draw does
    if near.all():
        return work(sketched)
    far = sketched.distinct(np.flatnonzero(~near))
    rest = work(Predictive(source, block.take(far[0])))
    found = np.empty((*rest.shape[:-1], block.n_rows))
    found[..., ~near] = rest[..., far[1]]
    sketched.fill(found, near, work)
    return found
