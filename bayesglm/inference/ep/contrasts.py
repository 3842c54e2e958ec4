"""Correct the core's covariance for contrasts among the rows of one level.

A site's precision is its row's curvature as the whole level moves. A slope or a treatment moves
the rows against each other, and meets another curvature: with a few binary rows in each of some
wide levels, its sd would be 10% too large. Stein's identity gives each level's tilted covariance
of the core to first order, and these add as precisions.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array
from bayesglm.inference.ep.tilted import Tilted, weighted

# Past this change in a precision, the first order means little.
_LARGEST_LOSS = 0.5


def tilted_excess(tilted: Tilted, links: Array) -> Array:
    """What a piece's clusters add to the covariance of K standardised directions.

    `links` holds the K x n covariances of the directions with the batch's rows.
    """
    root, count = np.sqrt(tilted.along + 1e-300), len(links)
    found, totals = np.zeros((count, count)), np.zeros((*root.shape, count))
    for nodes, weights in tilted:
        part, slopes, own = nodes.part, nodes.slopes, links[:, nodes.part.rows]
        # Given the outer node, the rows of a cluster are independent.
        shared = weighted(weights, slopes).sum(axis=0) / part.for_rows(root)
        squares = weighted(weights, nodes.curvatures + slopes * slopes).sum(axis=(0, 1))
        found += (own * (squares - (shared**2).sum(axis=0))) @ own.T
        outer, n_rows = shared.shape
        firsts = np.append(part.starts + n_rows * np.arange(outer)[:, None], shared.size)
        by_run = sparse.csr_array((shared.ravel(), np.tile(np.arange(n_rows), outer), firsts))
        totals[:, part.clusters] += (by_run @ own.T).reshape(outer, -1, count)
    totals = totals.reshape(-1, count)
    return found + totals.T @ totals


def covariance_change(excess: Array) -> Array:
    """The change in a unit covariance, once the first-order changes have added up as precisions."""
    values, turns = np.linalg.eigh(excess)
    return (turns * (1 / (1 - values.clip(max=_LARGEST_LOSS)) - 1)) @ turns.T
