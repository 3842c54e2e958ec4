"""Block-arrow algebra against dense matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from bayesglm.linalg.arrow import ArrowPrecision, Partition
from bayesglm.linalg.levels import recoloured
from bayesglm.linalg.matrix import Dense
from bayesglm.posterior.arrow import ArrowGaussian

WIDTH, LEVELS = 4, 7


@pytest.fixture(params=[(1, False, False), (1, True, False), (3, False, False), (2, False, True)])
def case(request):
    """A design with one level in each row, its precision in both forms, and their partition."""
    (depth, chained, thin), rng = request.param, np.random.default_rng(0)
    order = rng.permutation(WIDTH + depth * LEVELS)
    partition = Partition.of(len(order), order[WIDTH:].reshape(depth, LEVELS))
    core, levels = partition.core, partition.levels
    design, level = np.zeros((40, len(order))), np.arange(40) % LEVELS
    design[:, core] = rng.normal(size=(40, WIDTH))
    design[np.arange(40), levels[:, level]] = rng.normal(size=(depth, 40))
    whole, chain = design.T @ design + np.eye(len(order)), None
    if chained:
        chain = rng.uniform(-0.5, 0.5, LEVELS - 1)
        whole[levels[0, 1:], levels[0, :-1]] = whole[levels[0, :-1], levels[0, 1:]] = chain
    border = [whole[np.ix_(each, core)] for each in levels]
    border = tuple(map(sparse.csr_array, border) if thin else border)
    blocks = whole[levels[:, None], levels]
    return (
        design,
        whole,
        ArrowPrecision(whole[np.ix_(core, core)], border, blocks, chain),
        partition,
    )


@pytest.mark.parametrize("couplings", [0, 2])
def test_the_solution_and_the_determinant(case, couplings):
    _, whole, precision, partition = case
    vector, *coupling = np.random.default_rng(1).normal(size=(1 + couplings, len(whole)))
    coupling = np.reshape(coupling, (couplings, len(whole)))
    solution, covariance, log_determinant = precision.solved(partition, vector, coupling)
    whole = whole + coupling.T @ coupling
    assert_allclose(solution, np.linalg.solve(whole, vector))
    assert_allclose(covariance.core, np.linalg.inv(whole)[np.ix_(partition.core, partition.core)])
    assert log_determinant == pytest.approx(np.linalg.slogdet(whole).logabsdet)


def test_variances_of_coefficients_rows_and_draws(case):
    design, whole, precision, partition = case
    size, inverse = len(whole), np.linalg.inv(whole)
    covariance = precision.solved(partition, np.zeros(size), np.empty((0, size)))[1]
    assert_allclose(covariance.variances, np.diag(inverse))
    assert_allclose(covariance.times(np.eye(size)), inverse, atol=1e-12)
    posterior = ArrowGaussian(np.zeros(size), covariance)
    for rows in design, design[1:] - design[:-1]:
        found = posterior.marginals(Dense(rows.T), slice(0, size))
        assert_allclose(found.sd**2, np.diag(rows @ inverse @ rows.T))
    root = posterior.from_normals(np.eye(size))
    assert_allclose(root.T @ root, inverse, atol=1e-12)


def test_an_indefinite_precision_is_refused(case):
    _, whole, precision, partition = case
    flipped = ArrowPrecision(-precision.core, precision.border, precision.blocks, precision.chain)
    with pytest.raises(np.linalg.LinAlgError):
        flipped.solved(partition, np.zeros(len(whole)), np.empty((0, len(whole))))


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_recoloured_values_have_the_covariance_that_was_asked_for(depth):
    roots = np.random.default_rng(depth).normal(size=(2, 5, depth, depth + 1))
    before, after = np.moveaxis(roots @ roots.mT, 1, -1)
    found = recoloured(roots[0].T, before, (after - before)[None])
    np.testing.assert_allclose(np.einsum("mal,mbl->abl", found, found), after)
    assert abs(recoloured(roots[0].T, before, -2 * before[None])).max() < 1e-100
