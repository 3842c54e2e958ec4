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
from bayesglm.inference.ep.tilted import Piece, Tilted

# Past this change in a precision, the first order means little.
_LARGEST_LOSS = 0.5


def tilted_excess(
    piece: Piece, tilted: Tilted, scores: Array, curvatures: Array, links: Array
) -> Array:
    """What a piece's clusters add to the covariance of K standardised directions.

    `scores` and `curvatures` are the derivatives of each row over its site at the nodes, and
    `links` holds the K x n covariances of the directions with the rows.
    """
    sizes = np.diff(piece.starts, append=len(piece.rows))
    weighted = tilted.weighted(scores)
    # Given the outer node, the rows of a cluster are independent.
    shared = weighted.sum(axis=0) / np.repeat(np.sqrt(tilted.along + 1e-300), sizes, axis=-1)
    own = tilted.weighted(curvatures + scores * scores).sum(axis=(0, 1)) - (shared**2).sum(axis=0)
    count, nodes = len(piece.rows), len(shared)
    firsts = np.r_[(piece.starts + count * np.arange(nodes)[:, None]).ravel(), shared.size]
    totals = sparse.csr_array((shared.ravel(), np.tile(np.arange(count), nodes), firsts)) @ links.T
    return (links * own) @ links.T + totals.T @ totals


def covariance_change(excess: Array) -> Array:
    """The change in a unit covariance, once the first-order changes have added up as precisions."""
    values, turns = np.linalg.eigh(excess)
    return (turns * (1 / (1 - values.clip(max=_LARGEST_LOSS)) - 1)) @ turns.T
