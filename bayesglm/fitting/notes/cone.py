"""Linear algebra of separation: is there a d with A d >= 0, not all zero, and E d = 0?"""

from __future__ import annotations

import numpy as np
from scipy import linalg, sparse

from bayesglm.arrays import Array
from bayesglm.linalg.matrix import Dense

# An eigenvalue of a Gram matrix with unit diagonal counts as zero below this.
_NEGLIGIBLE = 1e-13
_NEWTON_STEPS = 20
_MOST_PRUNED = 8
# The rows are distinct and scaled already, so presolving only adds a third to the time.
_AS_GIVEN = {"presolve": False}


def null_space(gram: Array, floor: float) -> tuple[Array, Array]:
    """Orthonormal columns that span a Gram matrix's null space, once it is scaled, and the scales.

    Each variable is scaled to unit length, unless its squared length is below `floor`.
    """
    scale = np.sqrt(np.maximum(np.diag(gram), floor))
    scaled = gram / np.outer(scale, scale)
    if not linalg.lapack.dpotrf(scaled - _NEGLIGIBLE * np.eye(len(gram)))[1]:
        return np.empty((len(gram), 0)), scale
    values, vectors = np.linalg.eigh(scaled)
    return vectors[:, values <= _NEGLIGIBLE * max(values[-1], 1.0)], scale


def unconstrained(rows: Array) -> Array:
    """Columns that span the directions on which every row vanishes."""
    vectors, scale = null_space(rows.T @ rows, 1e-10 * max(len(rows), 1))
    return np.linalg.qr(vectors / scale[:, None]).Q if vectors.size else vectors


def escape(signed: Array, tied: Array) -> Array | None:
    """None if there is a quick proof that nothing separates; otherwise a rough direction that may.

    By Stiemke's lemma it is enough that positive weights make the signed rows sum to zero. A
    Newton step u on sum(exp(-A w)) gives such weights, exp(-A w) (1 - A u), once A u < 1.
    """
    within = unconstrained(tied) if len(tied) else np.eye(signed.shape[1])
    signed = _unit_rows(signed @ within if len(tied) else signed)
    if not len(signed):
        return None
    gram = signed.T @ signed
    # Curvature along directions that no row sees keeps the steps out of them.
    unseen = unconstrained(signed)
    padding = unseen @ unseen.T
    weights, last = np.ones(len(signed)), np.zeros(len(gram))
    for _ in range(_NEWTON_STEPS):
        root, step, failed = linalg.lapack.dposv(gram + padding, weights @ signed)
        if failed or np.diag(root).min() < 1e-6 * np.diag(root).max():
            break
        change, last = signed @ step, step
        if change.max() < 0.9:
            return None
        # Once the steps harm no row, they only run on along the way out.
        if change.min() > -0.02:
            break
        weights = weights * np.exp(-change / max(1.0, -change.min() / 2))
        weights /= weights.max()
        gram = Dense(signed.T).gram(weights)
    return within @ last


def separating_direction(signed: Array, tied: Array, terms: Array) -> Array | None:
    """A direction that puts as many rows as possible at 1 or more, and uses few terms.

    `terms` numbers the term of each variable; variables marked -1 may be used freely.
    """
    from scipy.optimize import linprog

    signed, tied = _distinct(_unit_rows(signed)), _distinct(_unit_rows(tied))
    n, k = signed.shape
    widest = linprog(
        np.r_[np.zeros(k), -np.ones(n)],
        sparse.hstack([sparse.csr_array(-signed), sparse.eye_array(n)]),
        np.zeros(n),
        sparse.hstack([sparse.csr_array(tied), sparse.csr_array((len(tied), n))]),
        np.zeros(len(tied)),
        bounds=[(None, None)] * k + [(0, 1)] * n,
        options=_AS_GIVEN,
    )
    if not widest.success or widest.fun > -0.5:
        return None
    reached = widest.x[k:] > 0.5

    def sparsest(allowed: Array) -> Array | None:
        found = linprog(
            np.tile(terms >= 0, 2) + 1e-6,
            np.c_[-signed, signed],
            -1.0 * reached,
            np.c_[tied, -tied],
            np.zeros(len(tied)),
            bounds=[(0, None if free else 0) for free in np.tile(allowed, 2)],
            options=_AS_GIVEN,
        )
        return found.x[:k] - found.x[k:] if found.success else None

    if (direction := sparsest(np.ones(k, bool))) is None:
        return widest.x[:k]
    used = [terms[at] for at in np.argsort(np.abs(direction)) if direction[at] and terms[at] >= 0]
    kept = set(used)
    for term in dict.fromkeys(used) if 1 < len(kept) <= _MOST_PRUNED else ():
        if (leaner := sparsest(np.isin(terms, [-1, *kept - {term}]))) is not None:
            direction, kept = leaner, kept - {term}
    return direction


def _unit_rows(rows: Array) -> Array:
    lengths = np.sqrt(np.einsum("nk,nk->n", rows, rows))
    return rows[lengths > 1e-9] / lengths[lengths > 1e-9, None]


def _distinct(rows: Array) -> Array:
    return np.unique(np.where(np.abs(rows) > 1e-12, rows, 0.0), axis=0)
