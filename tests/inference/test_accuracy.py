"""Our convergence measures against ArviZ and against known answers."""

import warnings

import numpy as np
import pytest
from scipy import signal

from bayesglm.inference.accuracy import monte_carlo_error, nested_rhat, pareto_k


@pytest.fixture(scope="module")
def arviz():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return pytest.importorskip("arviz_stats.base").array_stats


def autoregressive(correlation, chains=256, length=400):
    noise = np.random.default_rng(0).standard_normal((chains, length + 100))
    return signal.lfilter([1], [1, -correlation], noise)[:, 100:]


@pytest.mark.parametrize("spread", [0.3, 1.0, 3.0])
def test_pareto_k(arviz, spread):
    log_weights = np.random.default_rng(1).normal(0, spread, 4000)
    assert pareto_k(log_weights) == pytest.approx(arviz.psislw(-log_weights)[1], abs=0.02)


@pytest.mark.parametrize("correlation", [0.0, 0.8])
def test_effective_size(arviz, correlation):
    draws = autoregressive(correlation)
    error = monte_carlo_error(draws.reshape(-1, 1), np.full(draws.size, 1 / draws.size), 256)[1]
    # The variance of 256 chain means is itself uncertain by 9%.
    assert error**-2 == pytest.approx(arviz.ess(draws, method="mean"), rel=0.25)


@pytest.mark.parametrize("apart", [0.0, 0.5])
def test_nested_rhat(arviz, apart):
    families = np.arange(16).repeat(4)
    draws = autoregressive(0.5, 64, 50) + apart * (families % 2)[:, None]
    expected = arviz.rhat_nested(draws, families, method="identity")
    assert nested_rhat(draws[..., None], 16)[0] == pytest.approx(expected)
