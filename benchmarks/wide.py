"""Time and peak memory of fits with very many parameters: python -m benchmarks.wide [CASE ...]

Each case runs in a process of its own, so that its peak memory is its own, data included.
"""

import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
from scipy import sparse

import bayesglm as bg


def wide(family, method):
    """500 rows and 20,000 columns, with a learned prior scale."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((500, 20_000))
    x[:, 1:] += rng.standard_normal((500, 5)) @ rng.standard_normal((5, 19_999)) / 3
    x[:, 0] = 1
    eta = x @ rng.normal(0, 0.015, 20_000)
    y = eta + rng.standard_normal(500) if family == "gaussian" else eta + rng.logistic(size=500) > 0
    return y, x, {"family": family, "prior": bg.priors.Normal(0, "learn")}, {"method": method}


def large_sparse():
    """100,000 x 100,000 with 20 entries a row, logistic, under Normal(0, 1) priors."""
    rng, size = np.random.default_rng(0), 100_000
    layout = rng.standard_normal(20 * size), rng.integers(size, size=20 * size)
    x = sparse.csr_array((*layout, 20 * np.arange(size + 1)), shape=(size, size))
    y = x @ rng.normal(0, 0.3, size) + rng.logistic(size=size) > 0
    return y, x, {"family": "binomial", "prior": bg.priors.Normal(0, 1)}, {"hessian": "diagonal"}


CASES = {
    "wide_gaussian": partial(wide, "gaussian", "auto"),
    "wide_logistic": partial(wide, "binomial", "laplace"),
    "sparse_diagonal": large_sparse,
}


def measure(name):
    """Seconds from arrays to sds, predictions and evidence, and the peak resident megabytes."""
    warnings.simplefilter("ignore", bg.BayesGLMWarning)
    y, x, options, how = CASES[name]()
    started = time.perf_counter()
    res = bg.GLM(y, x, **options).fit(**how)
    _ = res.bse, res.predict(), res.log_marginal_likelihood, res.hyperparameters
    seconds = time.perf_counter() - started
    unit = 1e6 if sys.platform == "darwin" else 1e6 / 1024
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def main():
    for name in sys.argv[1:] or CASES:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            seconds, megabytes = pool.submit(measure, name).result()
        print(f"{name:16} {seconds:8.2f} s {megabytes:8.0f} MB", flush=True)


if __name__ == "__main__":
    main()
