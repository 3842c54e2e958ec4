"""How time and memory grow. Each case gives its description and its work, for `alone_row`."""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.signal import lfilter

import bayesglm as bg
from benchmarks import dense, groups


def rows(n_rows, scale=1.0):
    formula, data, _ = dense.correlated(n_rows * scale, "binomial", count=20)
    about = f"logistic, 20 columns; {len(data):,} rows"
    return about, partial(dense.ours, formula, data, "binomial")


def customers(times, scale=1.0):
    return groups.alone(groups.customers, times * scale)


def series(family, scale=1.0):
    table = groups.Table(100_000, 1.0, 1, scale)
    table.data["t"] = table.data.index
    table.eta += lfilter([0.3], [1, -0.8], table.rng.standard_normal(len(table.eta)))
    job = table.job(f"{family.title()}, `ar1()` with a time per row", family, (), "x0 + ar1(t)")
    return f"{job.about}; {len(job.data):,} rows", job.ours


def wide(family, method, scale=1.0):
    rng, count = np.random.default_rng(0), round(20_000 * scale)
    x = rng.standard_normal((500, count))
    x[:, 1:] += rng.standard_normal((500, 5)) @ rng.standard_normal((5, count - 1)) / 3
    x[:, 0] = 1
    eta = x @ rng.normal(0, 0.015, count)
    y = eta + rng.standard_normal(500) if family == "gaussian" else eta + rng.logistic(size=500) > 0
    about = f"{'Gaussian' if family == 'gaussian' else 'logistic'}, {count:,} columns"
    work = partial(_from_arrays, y, x, family, bg.priors.Normal(0, "learn"), method=method)
    return f"{about}, a learned prior scale; 500 rows", work


def diagonal(scale=1.0):
    rng, size = np.random.default_rng(0), round(100_000 * scale)
    layout = rng.standard_normal(20 * size), rng.integers(size, size=20 * size)
    x = sparse.csr_array((*layout, 20 * np.arange(size + 1)), shape=(size, size))
    y = x @ rng.normal(0, 0.3, size) + rng.logistic(size=size) > 0
    about = f'logistic, {size:,} sparse columns, `hessian="diagonal"`; {size:,} rows of 20 entries'
    return about, partial(
        _from_arrays, y, x, "binomial", bg.priors.Normal(0, 1), hessian="diagonal"
    )


def _from_arrays(y, x, family, prior, **options):
    """To sds, predictions and the evidence, since nobody prints so many coefficients."""
    results = bg.GLM(y, x, family, prior=prior).fit(progress=False, **options)
    _ = results.predict(), results.log_marginal_likelihood, results.hyperparameters
    return results.params, results.bse, results.method


CASES = {
    **{f"rows_1e{power}": partial(rows, 10**power) for power in (5, 6, 7)},
    "groups_1e5": partial(customers, 1),
    "groups_1e6": partial(customers, 10),
    "series_gaussian": partial(series, "gaussian"),
    "series_poisson": partial(series, "poisson"),
    "wide_gaussian": partial(wide, "gaussian", "auto"),
    "wide_logistic": partial(wide, "binomial", "laplace"),
    "diagonal": diagonal,
}
