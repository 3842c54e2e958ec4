"""Every kind of block gives the products of its dense array."""

import numpy as np
import pytest
from scipy import sparse

from bayesglm.linalg.matrix import Dense, Mixed, Ones, Sparse

N_ROWS = 23
KINDS = ["dense", "ones", "sparse", "mixed"]


def block(kind, seed):
    rng = np.random.default_rng(seed)
    dense = Dense(rng.normal(size=(3, N_ROWS)))
    thin = Sparse(sparse.csr_array(rng.normal(size=(N_ROWS, 4)) * (rng.random((N_ROWS, 4)) < 0.4)))
    order = rng.permutation(7)
    mixed = Mixed(dense, thin, order[:3], order[3:])
    return {"dense": dense, "ones": Ones(N_ROWS), "sparse": thin, "mixed": mixed}[kind]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("batch", [(), (2,), (20,)])
def test_products_with_vectors(kind, batch):
    matrix, rng = block(kind, 0), np.random.default_rng(1)
    array = matrix.to_array()
    coefficients, values = (
        rng.normal(size=(*batch, array.shape[1])),
        rng.normal(size=(*batch, N_ROWS)),
    )
    found = np.broadcast_to(matrix.dot(coefficients), values.shape)
    np.testing.assert_allclose(found, coefficients @ array.T, atol=1e-12)
    kept = np.arange(array.shape[1]) % 3 > 0
    np.testing.assert_array_equal(matrix.masked(kept).to_array(), array * kept)
    np.testing.assert_allclose(matrix.pullback(values), values @ array)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("other_kind", [*KINDS, "same"])
def test_products_with_matrices(kind, other_kind):
    matrix, rng = block(kind, 0), np.random.default_rng(1)
    other = matrix if other_kind == "same" else block(other_kind, 2)
    x, z = matrix.to_array(), other.to_array()
    weights, middle = rng.normal(size=N_ROWS), rng.normal(size=(x.shape[1], z.shape[1]))
    for signed in weights, np.abs(weights):
        np.testing.assert_allclose(matrix.gram(signed), x.T * signed @ x, atol=1e-12)
    np.testing.assert_allclose(matrix.cross(weights, other), x.T * weights @ z, atol=1e-12)
    np.testing.assert_allclose(matrix.paired(middle, other), np.diag(x @ middle @ z.T), atol=1e-12)


@pytest.mark.parametrize("kind", ["dense", "sparse", "mixed"])
def test_only_equal_rows_share_a_hash(kind):
    rng = np.random.default_rng(0)
    values = rng.choice([0.0, -0.0, 1.0, -1.0], (400, 4)) * [1e18, 1, 1e-18, 1]
    dense, thin = Dense(values.T), Sparse(sparse.csr_array(values))
    mixed = Mixed(Dense(values.T[:2]), Sparse(sparse.csr_array(values[:, 2:])), [0, 1], [2, 3])
    hashes = {"dense": dense, "sparse": thin, "mixed": mixed}[kind].hashes(rng)
    np.testing.assert_array_equal(
        hashes == hashes[:, None], (values == values[:, None]).all(axis=2)
    )


@pytest.mark.parametrize("n_rows", [5, 3000])
def test_any_two_kinds_of_matrix_are_paired_as_their_arrays_are(n_rows):
    rng = np.random.default_rng(0)

    def thin(width):
        return Sparse(sparse.csr_array(sparse.random(n_rows, width, 0.03, random_state=width)))

    def mixed(order):
        return Mixed(
            Dense(rng.normal(size=(3, n_rows))), thin(len(order) - 3), order[:3], order[3:]
        )

    dense = Dense(rng.normal(size=(4, n_rows)))
    kinds = [Ones(n_rows), dense, thin(70), mixed(np.arange(60)), mixed(rng.permutation(90))]
    for left in kinds:
        for right in kinds:
            middle = rng.normal(size=(left.shape[1], right.shape[1]))
            wanted = ((left.to_array() @ middle) * right.to_array()).sum(axis=1)
            np.testing.assert_allclose(left.paired(middle, right), wanted, atol=1e-10)
            wanted = left.to_array().T * (weights := rng.random(n_rows)) @ right.to_array()
            np.testing.assert_allclose(left.cross(weights, right), wanted, atol=1e-10)
